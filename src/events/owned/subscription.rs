//! One owned wait, while this process runs its owner.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::{Notify, watch};

use super::status::{NO_EVENT_SUMMARY, OwnedWaitStatus, read_status};
use crate::common::time::UnixMillis;
use crate::events::delivery::deadlines::DeadlineScheduler;
use crate::events::ingress::endpoint::Endpoint;
use crate::events::ingress::route::format_callback_url;
use crate::events::matching::registration::{OwnedWaitRequest, register_owned_wait};
use crate::events::pull::coverage::PullCoverage;
use crate::events::repository::owned_waits;
use crate::events::secret_monitor::describe_secret_errors;
use crate::events::wait::{Wait, WaitState};
use crate::store::{Store, StoreError};

pub(crate) struct OwnedWaitSubscription {
    pub(super) store: Store,
    pub(super) scheduler: Arc<DeadlineScheduler>,
    pub(super) endpoint: watch::Receiver<Option<Arc<Endpoint>>>,
    pub(super) secret_errors: watch::Receiver<BTreeMap<String, String>>,
    pub(super) payload_directory: Arc<Path>,
    pub(super) request: Arc<OwnedWaitRequest>,
    pub(super) on_change: Arc<Notify>,
    pub(super) callback_token: Option<String>,
}

impl OwnedWaitSubscription {
    /// Registers the wait if the store does not have it, as after its replacement.
    pub(super) async fn query_status(&mut self) -> Result<OwnedWaitStatus, StoreError> {
        let (request, directory) = (self.request.clone(), self.payload_directory.clone());
        let describe_wait = move |db: &Connection, wait: Wait| {
            Ok((read_status(db, &wait, &directory)?, wait.callback_token.filter(|_| wait.state == WaitState::Active)))
        };
        let read = self.store.read({
            let (request, describe_wait) = (request.clone(), describe_wait.clone());
            move |db| {
                owned_waits::find(db, &request.owner, &request.spec.id)?.map(|wait| describe_wait(db, wait)).transpose()
            }
        });
        let (status, callback_token) = match read.await? {
            Some(stored) => stored,
            None => {
                let token = self.callback_token.clone();
                let write = self.store.write_durably(move |db| {
                    describe_wait(db, register_owned_wait(db, &request, token.as_deref(), UnixMillis::now())?)
                });
                write.await.inspect(|_| self.scheduler.request_poll())?
            }
        };
        self.callback_token = callback_token;
        Ok(status)
    }

    /// The status is pending while the store fails.
    pub(crate) async fn read_status(&mut self) -> OwnedWaitStatus {
        let mut status = self.query_status().await.unwrap_or_else(|error| {
            // The store logs the error. The scheduler's next poll signals `on_change` if the wait is not active.
            OwnedWaitStatus { summary: format!("{NO_EVENT_SUMMARY}; {error}"), ..OwnedWaitStatus::default() }
        });
        if status.outcome.is_some() {
            return status;
        }
        let (coverage, type_pattern) =
            (self.store.read(PullCoverage::read).await.ok(), &*self.request.spec.type_pattern);
        let mut notes = coverage.as_ref().map_or_default(|coverage| coverage.describe_failures(&[type_pattern]));
        if let Err(cause) = self.get_base_url()
            && !coverage.is_some_and(|coverage| coverage.is_covered(type_pattern, UnixMillis::now()))
        {
            notes.push(format!("This host receives no events over HTTP. {cause}"));
        }
        notes.extend(describe_secret_errors(&self.secret_errors.borrow(), &[type_pattern]));
        status.summary.extend((!notes.is_empty()).then(|| format!(". {}", notes.join(" "))));
        status
    }

    /// Resolves when [`Self::read_status`] may have a new result.
    pub(crate) async fn wait_for_change(&mut self) {
        tokio::select! {
            () = self.on_change.notified() => {}
            Ok(()) = self.endpoint.changed() => {}
            Ok(()) = self.secret_errors.changed() => {}
        }
    }

    /// Once polled, resolves when no pull source is still fetching the events that occurred before `deadline`.
    pub(crate) fn create_timeout_hold(&self, deadline: UnixMillis) -> impl Future<Output = ()> + use<> {
        let (hold, store, request) = (self.scheduler.hold.clone(), self.store.clone(), self.request.clone());
        // `deadline` is in the future if the clock was set back.
        async move { hold.wait_for_release(&store, &request.spec.type_pattern, deadline.min(UnixMillis::now())).await }
    }

    /// `None` once the wait has its event.
    pub(crate) fn describe_callback(&self) -> Option<String> {
        let token = self.callback_token.clone()?;
        match self.get_base_url() {
            Ok(base) => format_callback_url(Some(&base), Some(token)).map(|url| {
                format!("A POST to this callback URL also satisfies it, if it is empty or passes `match`: {url}")
            }),
            Err(cause) => Some(format!("There is no callback URL. {cause}")),
        }
    }

    fn get_base_url(&self) -> Result<String, String> {
        let endpoint = self.endpoint.borrow().clone();
        endpoint.map_or_else(
            || Err("The row dsh-watch-events is not running.".into()),
            |endpoint| endpoint.base_url.clone(),
        )
    }
}
