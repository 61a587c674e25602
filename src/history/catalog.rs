//! The JSON files beside a watch's segments: which watch it is, and what was dropped.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::layout::{Replacement, get_modified_time, get_session_directory, list_directories, list_segments};
use super::query::{DropReason, Dropped};
use crate::common::time::UnixMillis;

const INFO_FILE: &str = "watch.json";
const DROPPED_FILE: &str = "dropped.json";
const MAX_JOB_IDS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct WatchInfo {
    pub key: String,
    pub session: String,
    pub label: String,
    pub subject: String,
    /// Empty if the watch has no job yet.
    pub job_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredWatch {
    pub key: String,
    pub session: String,
    pub label: String,
    pub subject: String,
    /// Each job id with the time at which the watch got it, oldest first. A host reuses ids after a restart.
    pub job_ids: Vec<(String, UnixMillis)>,
    /// The time of the last write.
    pub last_time: UnixMillis,
}

#[derive(Serialize, Deserialize)]
struct InfoRecord {
    key: String,
    session: String,
    label: String,
    subject: String,
    job_ids: Vec<(String, UnixMillis)>,
}

#[derive(Serialize, Deserialize)]
struct DroppedRecord {
    line_count: u64,
    last_time: UnixMillis,
    reason: DropReason,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    Replacement::write(path, &serde_json::to_vec(value)?)?.commit()
}

pub(super) fn has_info(directory: &Path) -> bool {
    directory.join(INFO_FILE).exists()
}

/// Stores `info`, and retains the earlier job ids.
pub(super) fn write_info(directory: &Path, info: &WatchInfo, time: UnixMillis) -> io::Result<()> {
    let path = directory.join(INFO_FILE);
    let WatchInfo { key, session, label, subject, job_id } = info.clone();
    let mut job_ids = read_json(&path).map_or_else(Vec::new, |record: InfoRecord| record.job_ids);
    if !job_id.is_empty() {
        job_ids.retain(|(known, _)| *known != job_id);
        job_ids.push((job_id, time));
        job_ids.drain(..job_ids.len().saturating_sub(MAX_JOB_IDS));
    }
    write_json(&path, &InfoRecord { key, session, label, subject, job_ids })
}

pub(super) fn read_dropped(directory: &Path) -> Option<Dropped> {
    let DroppedRecord { line_count, last_time, reason } = read_json(&directory.join(DROPPED_FILE))?;
    Some(Dropped { line_count, last_time, reason })
}

pub(super) fn write_dropped(directory: &Path, Dropped { line_count, last_time, reason }: Dropped) -> io::Result<()> {
    write_json(&directory.join(DROPPED_FILE), &DroppedRecord { line_count, last_time, reason })
}

fn read_watch(directory: &Path) -> Option<StoredWatch> {
    let path = directory.join(INFO_FILE);
    let InfoRecord { key, session, label, subject, job_ids } = read_json(&path)?;
    let last_segment = list_segments(directory).ok()?.pop().map(|segment| segment.path);
    let times = last_segment.iter().chain([&path]).filter_map(|path| Some(get_modified_time(&path.metadata().ok()?)));
    Some(StoredWatch { key, session, label, subject, job_ids, last_time: times.max()? })
}

pub(super) fn list_watches(root: &Path, session: Option<&str>) -> io::Result<Vec<StoredWatch>> {
    let sessions = session.map_or_else(|| list_directories(root), |id| Ok(vec![get_session_directory(root, id)]))?;
    let mut watches = Vec::new();
    for session_directory in sessions {
        watches.extend(list_directories(&session_directory)?.iter().filter_map(|directory| read_watch(directory)));
    }
    watches.retain(|watch| session.is_none_or(|session| watch.session == session));
    watches.sort_by(|left, right| (right.last_time, &right.key).cmp(&(left.last_time, &left.key)));
    Ok(watches)
}
