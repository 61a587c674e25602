//! Registers and releases owned waits.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::watch;

use super::subscription::OwnedWaitSubscription;
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::events::config::EventsConfig;
use crate::events::delivery::deadlines::DeadlineScheduler;
use crate::events::delivery::owner_notifier::OwnerNotifier;
use crate::events::ingress::endpoint::EndpointManager;
use crate::events::matching::registration::OwnedWaitRequest;
use crate::events::repository::owned_waits;
use crate::events::wait::WaitSpec;
use crate::feature::{ConfigCell, EventRequest};
use crate::host::{SessionId, WatchId};
use crate::store::{Store, Writer};
use crate::wake::Outbox;

pub(crate) struct OwnedWaitRegistry {
    pub(in crate::events) store: Store,
    pub(in crate::events) outbox: Arc<Outbox>,
    pub(in crate::events) config: ConfigCell<EventsConfig>,
    pub(in crate::events) scheduler: Arc<DeadlineScheduler>,
    pub(in crate::events) endpoints: Arc<EndpointManager>,
    pub(in crate::events) secret_errors: watch::Receiver<BTreeMap<String, String>>,
    pub(in crate::events) notifier: Arc<OwnerNotifier>,
    pub(in crate::events) payload_directory: Arc<Path>,
}

impl OwnedWaitRegistry {
    /// Never fails for a resumed condition, whose status reports a store or an ingress that does not work.
    pub(crate) async fn subscribe(&self, condition: EventRequest) -> Result<OwnedWaitSubscription, UserError> {
        let EventRequest { session, owner, key, type_pattern, conditions, lookback_s, created_at, .. } = condition;
        let spec = WaitSpec { id: key.to_string(), type_pattern, conditions, lookback_s, ..WaitSpec::default() };
        let mut subscription = OwnedWaitSubscription {
            store: self.store.clone(),
            scheduler: self.scheduler.clone(),
            endpoint: self.endpoints.subscribe(),
            secret_errors: self.secret_errors.clone(),
            payload_directory: self.payload_directory.clone(),
            on_change: self.notifier.add_listener(spec.id.clone()),
            request: Arc::new(OwnedWaitRequest { session, owner, spec, created_at }),
            callback_token: None,
        };
        if condition.is_resumed {
            return Ok(subscription);
        }
        let Some(config) = self.config.get() else {
            bail!(
                "`event` needs the row dsh-watch-events, which is not loaded. Ask the user to enable it, or wait for a `path`, `url` or `command`."
            );
        };
        let base_url = self.endpoints.wait_for_endpoint().await.and_then(|endpoint| endpoint.base_url.clone());
        if let Err(cause) = base_url
            && self.outbox.is_headless_host()
            && !condition.has_timeout
            && !config.can_pull(&subscription.request.spec.type_pattern)
        {
            bail!("No event can reach this run, so it would stay open forever. {cause} Or set `timeout_s`.");
        }
        subscription.query_status().await?;
        Ok(subscription)
    }

    /// Ends the wait of the condition `key`. Unless `is_reported`, its event is available to lookback again.
    pub(crate) fn release_wait(
        db: &dyn Writer,
        session: &SessionId,
        key: &WatchId,
        is_reported: bool,
        has_timed_out: bool,
    ) -> rusqlite::Result<()> {
        owned_waits::release(db, session, &key.to_string(), is_reported, has_timed_out, UnixMillis::now())
    }
}
