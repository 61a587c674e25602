//! The lifecycle of each row: started, stopped for a reload, or unloaded.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::common::error::UserError;
use crate::feature::Feature;
use crate::host::{Console, Host, RowDeclaration, schema};

/// A config edit stops a row and starts it again. A row that stays stopped for this long was disabled or removed.
const RELOAD_GRACE_PERIOD: Duration = Duration::from_secs(5);

struct LoadedRow {
    config: Value,
    unload_timer: Option<AbortHandle>,
}

pub(super) struct Rows {
    host: Host,
    loaded: Mutex<HashMap<&'static str, LoadedRow>>,
    /// Notified when a row has started or was unloaded.
    pub on_change: Arc<Notify>,
}

impl Rows {
    pub(super) fn new(host: Host) -> Self {
        Self { host, loaded: Mutex::default(), on_change: Arc::default() }
    }

    /// If `config` is invalid and the row is loaded, the row keeps its previous config.
    pub(super) fn start_row(&self, feature: &Arc<dyn Feature>, mut config: Value) -> Result<RowDeclaration, UserError> {
        let previous = self.loaded.lock().remove(feature.row_id());
        previous.iter().flat_map(|row| &row.unload_timer).for_each(AbortHandle::abort);
        for key in schema::find_unknown_keys(&config, feature.config_schema()) {
            self.host.warn(format!("the config key `{key}` is unknown and has no effect; correct or remove it."));
        }
        let declaration = match (feature.clone().configure(config.clone()), previous) {
            (Err(error), Some(previous)) => {
                self.host.warn(format!("{error} The last good config stays in force."));
                config = previous.config;
                feature.clone().configure(config.clone())?
            }
            (result, _) => result.inspect_err(|error| feature.handle_config_error(error))?,
        };
        tracing::debug!(row = feature.row_id(), "row started");
        self.loaded.lock().insert(feature.row_id(), LoadedRow { config, unload_timer: None });
        self.on_change.notify_one();
        Ok(declaration)
    }

    pub(super) fn stop_row(&'static self, feature: &'static Arc<dyn Feature>) {
        feature.suspend();
        let mut loaded = self.loaded.lock();
        let Some(row) = loaded.get_mut(feature.row_id()) else { return };
        let unload_timer = tokio::spawn(async move {
            tokio::time::sleep(RELOAD_GRACE_PERIOD).await;
            self.loaded.lock().remove(feature.row_id());
            feature.unload();
            tracing::debug!(row = feature.row_id(), "row unloaded");
            self.on_change.notify_one();
        });
        row.unload_timer = Some(unload_timer.abort_handle());
    }
}
