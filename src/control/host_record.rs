//! The record that each host of a profile writes to `hosts/<pid>.json`. The host locks `<pid>.lock` while it runs.
//! The record contains no secret, and remains until the next host starts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use crate::browser::Browser;
use crate::common::diagnostics::LogError;
use crate::common::error::UserError;
use crate::common::fs::{is_locked, open_private_file};
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::events::{Endpoint, EventManager};
use crate::host::{Host, Lifecycle, Profile, version};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HostRecord {
    pub pid: u32,
    /// Derived from the lock when the record is read.
    #[serde(skip_deserializing)]
    pub is_running: bool,
    pub started_at: UnixMillis,
    pub dsh: String,
    pub addon: String,
    pub failed_rows: Vec<String>,
    /// None while the row is not loaded.
    pub ingress: Option<IngressRecord>,
    /// Why the secret of a source is unusable, by its name.
    #[serde(default)]
    pub source_errors: BTreeMap<String, String>,
    pub has_browser: bool,
    pub chrome_path: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct IngressRecord {
    pub local_url: Option<String>,
    pub public_url: Option<String>,
    /// Why it has no address, or not the configured one.
    pub problem: Option<String>,
    /// `ingressListen` is set.
    #[serde(default)]
    pub has_listen_address: bool,
    /// None if the token is configured.
    pub token_file: Option<PathBuf>,
}

impl From<&Endpoint> for IngressRecord {
    fn from(endpoint: &Endpoint) -> Self {
        Self {
            local_url: endpoint.local_url.clone(),
            public_url: endpoint.base_url.clone().ok(),
            problem: endpoint.listen_error.clone(),
            has_listen_address: endpoint.has_listen_address,
            token_file: endpoint.token_file.clone(),
        }
    }
}

fn get_directory(profile: &Profile) -> PathBuf {
    profile.get_state_directory().join("hosts")
}

/// Running hosts first, and then the newest first.
pub(crate) fn read_records(profile: &Profile) -> Vec<HostRecord> {
    let read_record = |path: PathBuf| {
        let record = serde_json::from_slice(&fs::read(&path).log_error("read a host record")?)
            .log_error("parse a host record")?;
        Some(HostRecord { is_running: is_running(&path), ..record })
    };
    let mut records: Vec<_> = list_records(&get_directory(profile)).filter_map(read_record).collect();
    records.sort_by_key(|record| std::cmp::Reverse((record.is_running, record.started_at)));
    records
}

/// The earliest start time of the running hosts, excluding this process.
pub(crate) fn get_other_hosts_start(hosts: &[HostRecord]) -> Option<UnixMillis> {
    hosts.iter().filter(|host| host.is_running && host.pid != std::process::id()).map(|host| host.started_at).min()
}

/// The source errors of all running hosts.
pub(crate) fn collect_source_errors(hosts: &[HostRecord]) -> BTreeMap<String, String> {
    hosts.iter().filter(|host| host.is_running).flat_map(|host| host.source_errors.clone()).collect()
}

fn list_records(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"))
}

fn is_running(path: &Path) -> bool {
    File::open(path.with_extension("lock")).is_ok_and(|lock| is_locked(&lock))
}

/// Removes the records of ended hosts, and takes the lock for the record at `path`.
fn lock_record(path: &Path) -> io::Result<File> {
    for ended in path.parent().into_iter().flat_map(list_records).filter(|other| !is_running(other)) {
        fs::remove_file(&ended)
            .and(fs::remove_file(ended.with_extension("lock")))
            .log_error("remove a stale host record");
    }
    open_private_file(&path.with_extension("lock"))?;
    // Windows cannot lock an append-only handle.
    let lock = File::open(path.with_extension("lock"))?;
    lock.try_lock().or_else(|_| {
        // A reader holds the lock briefly.
        std::thread::sleep(std::time::Duration::from_millis(100));
        lock.try_lock()
    })?;
    Ok(lock)
}

fn write_record(path: &Path, record: &HostRecord) -> io::Result<()> {
    let temporary_path = path.with_extension("tmp");
    File::create(&temporary_path)?.write_all(&serde_json::to_vec(record)?)?;
    fs::rename(temporary_path, path)
}

/// Rewrites this host's record whenever a row, the ingress or a source error changes, or the state directory recovers.
pub(crate) async fn publish_record(
    host: Host,
    profile: Profile,
    mut store_recovery: watch::Receiver<()>,
    events: Arc<EventManager>,
    browser: Arc<Browser>,
    started_at: UnixMillis,
    rows_changed: Arc<Notify>,
) -> Result<(), UserError> {
    let path = Arc::new(get_directory(&profile).join(format!("{}.json", std::process::id())));
    let (mut endpoint, mut secret_errors) = (events.subscribe_endpoint(), events.subscribe_secret_errors());
    let mut lock: Option<File> = None;
    loop {
        let ingress = endpoint.borrow_and_update().as_deref().map(IngressRecord::from);
        let source_errors = secret_errors.borrow_and_update().clone();
        let record = HostRecord {
            pid: std::process::id(),
            is_running: false,
            started_at,
            dsh: host.get_version().await?,
            addon: version::ADDON_VERSION.into(),
            failed_rows: host.list_failed_rows().await?.into_iter().map(|row| row.id).collect(),
            ingress,
            source_errors,
            has_browser: browser.is_loaded(),
            chrome_path: browser.get_chrome_path(),
        };
        let path = path.clone();
        lock = run_blocking(move || {
            // The store reports an unwritable directory to the user.
            let lock =
                lock.filter(|_| is_running(&path)).or_else(|| lock_record(&path).log_error("lock the host record"));
            lock.as_ref().and_then(|_| write_record(&path, &record).log_error("write the host record"));
            Ok(lock)
        })
        .await?;
        tokio::select! {
            _ = endpoint.changed() => {}
            _ = secret_errors.changed() => {}
            _ = store_recovery.changed() => {}
            () = rows_changed.notified() => {}
        }
    }
}
