//! The services and features that the control interfaces read and act on.

use std::sync::Arc;

use super::host_record;
use super::stored_work::list_stored_work;
use crate::browser::Browser;
use crate::common::error::UserError;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::events::EventManager;
use crate::events::view::{SourceReport, get_source_report};
use crate::host::Profile;
use crate::restart::RestartManager;
use crate::store::Store;
use crate::wake::Outbox;
use crate::wake::view::CreditView;
use crate::watch::WatchManager;

pub(crate) struct Control {
    pub profile: Profile,
    pub store: Store,
    pub outbox: Arc<Outbox>,
    pub watches: Arc<WatchManager>,
    pub events: Arc<EventManager>,
    pub restarts: Arc<RestartManager>,
    pub browser: Arc<Browser>,
}

impl Control {
    /// The credits of the loaded sessions, and of those that stay unloaded because they are archived or overdue.
    pub(super) async fn list_credits(&self) -> Vec<CreditView> {
        self.outbox.list_credits(self.store.read(list_stored_work).await.unwrap_or_default())
    }

    pub(super) async fn get_source_report(&self) -> Result<SourceReport, UserError> {
        let profile = self.profile.clone();
        let errors =
            run_blocking(move || Ok(host_record::collect_source_errors(&host_record::read_records(&profile)))).await?;
        Ok(self.store.read(move |db| get_source_report(db, errors)).await?)
    }

    pub(super) async fn get_other_hosts_start(&self) -> Result<Option<UnixMillis>, UserError> {
        let profile = self.profile.clone();
        run_blocking(move || Ok(host_record::get_other_hosts_start(&host_record::read_records(&profile)))).await
    }
}
