//! The durable, compressed record of each watch's output, and searches of it.
//!
//! A watch's lines are numbered from 0 and stored in segments, which are files of checksummed frames. The `recorder`
//! appends frames, the `optimizer` merges small ones and indexes templates, and `retention` deletes whole segments.
//! See `docs/architecture.md` for the format.

mod appender;
mod block;
mod catalog;
mod encoding;
mod export;
mod frame;
mod layout;
mod limits;
mod optimizer;
mod query;
mod recorder;
mod retention;
mod search;
mod segment;
mod template_index;
#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::catalog::{StoredWatch, WatchInfo};
pub(crate) use self::limits::HistoryLimits;
pub(crate) use self::query::{
    DropReason, Dropped, Gap, GapReason, GroupBy, Match, Query, SearchPattern, SearchResult, StoredLine, TemplateGroup,
};
use self::recorder::{Recorder, Target};
use crate::common::time::UnixMillis;

/// Several processes may share one directory.
#[derive(Clone)]
pub(crate) struct History {
    recorder: Arc<Recorder>,
}

impl History {
    /// Does no I/O and starts no thread.
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self { recorder: Arc::new(Recorder::new(directory)) }
    }

    pub(crate) fn set_limits(&self, limits: HistoryLimits) {
        self.recorder.set_limits(limits);
    }

    /// Deletes what exceeds the limits. Blocks.
    pub(crate) fn prune(&self) {
        self.recorder.prune(UnixMillis::now());
    }

    /// Blocks until everything that was appended is written and searchable.
    pub(crate) fn flush(&self) {
        self.recorder.flush();
    }

    /// Continues the history of `info.key` in `info.session`, if it has one. Does not block.
    pub(crate) fn open_writer(&self, info: WatchInfo) -> HistoryWriter {
        HistoryWriter { recorder: self.recorder.clone(), target: self.recorder.open_target(info) }
    }

    /// The watches of `session`, or of all sessions, most recently written first. Blocks.
    pub(crate) fn list_watches(&self, session: Option<&str>) -> io::Result<Vec<StoredWatch>> {
        catalog::list_watches(&self.recorder.root, session)
    }

    /// Passes the lines from `start_time` to before `end_time` to `visit`, in order, in blocks. Each ends in LF. Blocks.
    pub(crate) fn read_text(
        &self,
        watch: &StoredWatch,
        start_time: Option<UnixMillis>,
        end_time: Option<UnixMillis>,
        visit: &mut dyn FnMut(&str),
    ) -> io::Result<()> {
        let directory = layout::get_watch_directory(&self.recorder.root, &watch.session, &watch.key);
        export::read_text(&directory, &Query { start_time, end_time, ..Query::default() }, visit)
    }

    /// Blocks. Call [`Self::flush`] first to include the last second.
    pub(crate) fn search(&self, watch: &StoredWatch, query: &Query) -> io::Result<SearchResult> {
        let directory = layout::get_watch_directory(&self.recorder.root, &watch.session, &watch.key);
        search::search_directory(&directory, query, self.recorder.get_unwritten_gap(&directory))
    }
}

/// Holds no open file, and never blocks on the disk.
#[derive(Clone)]
pub(crate) struct HistoryWriter {
    recorder: Arc<Recorder>,
    target: Arc<Target>,
}

impl HistoryWriter {
    /// `text` is complete lines. Blank ones are not stored. Only queues them.
    pub(crate) fn append(&self, time: UnixMillis, file: Option<&str>, text: String) {
        self.recorder.append(&self.target, time, file, text);
    }

    /// Compresses the queued lines on this thread, if the writer has a backlog. Call it between appends, on their thread.
    pub(crate) fn compress_backlog(&self) {
        self.recorder.compress_backlog(&self.target);
    }
}
