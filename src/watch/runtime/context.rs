//! The services that all watches share.

use std::sync::Arc;

use crate::watch::config::Config;
use crate::watch::source::{OpenExternalSource, RouteTable, StatusTable};
use crate::watch::wait_for::event_source::EventSource;
use crate::{feature::ConfigCell, history::History, host::Host, store::Store, tail::FsWatcher, wake::Outbox};

pub(crate) struct WatchContext {
    pub host: Host,
    pub store: Store,
    pub history: History,
    pub outbox: Arc<Outbox>,
    pub fs_watcher: FsWatcher,
    pub open_browser: OpenExternalSource,
    pub events: Box<dyn EventSource>,
    pub routes: RouteTable,
    pub statuses: StatusTable,
    /// Not cleared when the row unloads, because the last notices are rendered after that.
    pub config: ConfigCell<Config>,
}

impl WatchContext {
    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.get().unwrap_or_default()
    }
}
