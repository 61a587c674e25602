//! Deletes the events, ended waits and payload files that are older than `retentionDays`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;

use super::render::format_payload_name;
use crate::common::diagnostics::LogError;
use crate::common::time::UnixMillis;
use crate::events::config::EventsConfig;
use crate::events::pull::coverage::PullCoverage;
use crate::events::repository::events::{PRUNE_BATCH_SIZE, prune_history};
use crate::events::repository::owned_waits;
use crate::feature::ConfigCell;
use crate::store::Store;

const PRUNE_INTERVAL: Duration = Duration::from_hours(1);

pub(crate) async fn run_retention(store: Store, config: ConfigCell<EventsConfig>, payload_directory: PathBuf) {
    loop {
        // While the row is not loaded the user's `retentionDays` is unknown, so nothing is deleted.
        if let Some(retention) = config.get().map(|config| Duration::from_hours(24) * config.retention_days) {
            let now = UnixMillis::now();
            let prune_batch = move |db: &Connection| {
                prune_history(db, PullCoverage::read(db)?.limit_prune_cutoff(now - retention, now))
            };
            while store.write(prune_batch).await.ok() == Some(PRUNE_BATCH_SIZE) {}
            if let Ok(reserved) = store.read(owned_waits::list_all_reserved_events).await {
                let names = Vec::from_iter(reserved.into_iter().map(|(time, seq)| format_payload_name(time, seq)));
                let directory = payload_directory.clone();
                tokio::task::spawn_blocking(move || prune_files(&directory, retention, &names))
                    .await
                    .log_error("prune payloads");
            }
        }
        tokio::time::sleep(PRUNE_INTERVAL).await;
    }
}

fn prune_files(directory: &Path, retention: Duration, reserved_names: &[String]) {
    let entries = directory.exists().then(|| fs::read_dir(directory).log_error("list the payload directory")).flatten();
    for entry in entries.into_iter().flatten().filter_map(|entry| entry.log_error("list a payload file")) {
        let modified = entry.metadata().and_then(|file| file.modified()).log_error("read a payload file's metadata");
        let is_reserved = reserved_names.iter().any(|name| entry.path().file_stem() == Some(name.as_ref()));
        if !is_reserved && modified.is_some_and(|time| time.elapsed().is_ok_and(|age| age > retention)) {
            fs::remove_file(entry.path()).log_error("remove a payload file");
        }
    }
}
