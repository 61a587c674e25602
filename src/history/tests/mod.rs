mod durability;
mod format;
mod model;
mod retention;
mod search;

use std::path::PathBuf;

use tempfile::TempDir;

use super::layout::{SegmentPath, get_watch_directory, list_segments};
use super::*;

struct Harness {
    root: TempDir,
    history: History,
    writer: HistoryWriter,
    limits: HistoryLimits,
}

fn create_info(key: &str, job_id: &str) -> WatchInfo {
    let (key, job_id) = (key.into(), job_id.into());
    WatchInfo { key, job_id, session: "session".into(), label: "build".into(), subject: "make".into() }
}

/// Lines of 33 bytes that do not compress.
fn generate_lines(seed: u64, count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| format!("{:032x}\n", random.u128(..))).collect()
}

fn create_pattern_query(source: &str) -> Query {
    Query { pattern: Some(SearchPattern::new(source, false).unwrap()), ..Query::default() }
}

fn get_texts(result: &SearchResult) -> Vec<&str> {
    result.matches.iter().map(|found| found.line.text.as_str()).collect()
}

impl Harness {
    fn new() -> Self {
        Self::with_limits(HistoryLimits::default())
    }

    fn with_limits(limits: HistoryLimits) -> Self {
        Self::open(tempfile::tempdir().unwrap(), limits)
    }

    fn open(root: TempDir, limits: HistoryLimits) -> Self {
        let history = History::new(root.path().join("history"));
        history.set_limits(limits);
        let writer = history.open_writer(create_info("key", "watch-1"));
        Self { root, history, writer, limits }
    }

    /// Continues as a new process would.
    fn restart(self) -> Self {
        self.wait_until_idle();
        Self::open(self.root, self.limits)
    }

    fn wait_until_idle(&self) {
        self.history.flush();
        self.history.recorder.optimizer.wait_until_idle();
    }

    fn write(&self, time: i64, text: &str) {
        self.writer.append(UnixMillis(time), None, text.into());
        self.history.flush();
    }

    /// Compacts and indexes every segment.
    fn optimize(&self) {
        self.history.flush();
        self.list_segments().into_iter().for_each(|segment| self.history.recorder.optimizer.schedule(segment, true));
        self.wait_until_idle();
    }

    fn get_directory(&self) -> PathBuf {
        get_watch_directory(&self.history.recorder.root, "session", "key")
    }

    fn list_segments(&self) -> Vec<SegmentPath> {
        list_segments(&self.get_directory()).unwrap()
    }

    fn search(&self, query: &Query) -> SearchResult {
        self.search_key("key", query)
    }

    fn search_key(&self, key: &str, query: &Query) -> SearchResult {
        self.history.flush();
        let watches = self.history.list_watches(Some("session")).unwrap();
        self.history.search(watches.iter().find(|watch| watch.key == key).unwrap(), query).unwrap()
    }

    fn read_all(&self) -> SearchResult {
        self.search(&Query { limit: usize::MAX, max_page_bytes: usize::MAX, ..Query::default() })
    }
}
