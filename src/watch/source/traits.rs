//! The interface between a source and the scanner that consumes its bytes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::checkpoint::SourceCheckpoint;
use crate::tail::{PartialLine, RecentFile, Sink, StreamId};
use crate::text::{Filter, ScanWarning};
use crate::watch::end_reason::EndReason;

/// A source notifies its watch's task when it may have bytes to read. Dropping it releases all its resources.
pub(crate) trait Source: Send {
    /// Pushes a bounded amount of unread bytes into `sink`. May block.
    fn read(&mut self, now: Instant, sink: &mut dyn SourceSink) -> ReadStatus;

    /// One sentence for the model on whether the source is still active. May block.
    fn get_status(&self) -> String;

    /// The position after all that `sink` has received, or `None` if the source cannot resume in another process.
    fn get_checkpoint(&self, _sink: &dyn SourceSink) -> Option<SourceCheckpoint> {
        None
    }

    /// Up to `max_count` of the source's files that already have content, most recently written first.
    fn list_recent_files(&self, _max_count: usize) -> Vec<RecentFile> {
        Vec::new()
    }

    /// Receives the decision on [`ReadStatus::NeedsAuthorization`]. Returns whether the watch can continue.
    fn apply_authorization(&mut self, is_allowed: bool) -> bool {
        is_allowed
    }

    /// Applies an edit of the watch.
    fn set_filter(&mut self, _filter: Arc<Filter>) {}

    /// Called when the watch is stopping. Returns true while the source has a live process and must still be read.
    fn begin_shutdown(&mut self) -> bool {
        false
    }
}

pub(crate) enum ReadStatus {
    /// More bytes are available now.
    More,
    /// Nothing to read until the source notifies the task, or until the given time.
    Idle(Option<Instant>),
    Ended(EndReason),
    /// The agent's permission checks must allow this file before the next read.
    NeedsAuthorization(PathBuf),
}

/// Receives a source's byte streams, and the results that only a polled command has.
pub(crate) trait SourceSink: Sink {
    /// The incomplete last line of stream `id`, which a checkpoint must not skip.
    fn get_partial_line(&self, id: StreamId) -> PartialLine;

    /// Counts bytes that the source read without pushing them into a stream.
    fn count_bytes(&mut self, byte_count: u64);

    /// Reports in the next notice that input was lost or could not be read.
    fn report_loss(&mut self, message: String);

    fn report_scan_warning(&mut self, warning: ScanWarning);

    /// Reports a change that has no line to show. It counts as one match.
    fn report_change(&mut self, message: String);

    /// Gives the `hash_line` of each line of the next stream that the previous run of a polled command had too.
    fn mark_unchanged_lines(&mut self, _hashes: Vec<u64>) {}

    /// Receives the complete output of one run of a polled command, with a message if its exit status changed.
    fn finish_run(&mut self, lines: Vec<String>, exit_change: Option<String>);

    /// Appends `bytes` to `stream`, and opens the stream first if it is `None`.
    fn push(&mut self, stream: &mut Option<StreamId>, bytes: &[u8]) {
        let id = *stream.get_or_insert_with(|| {
            let id = StreamId::generate();
            self.open_stream(id, &[], 0);
            id
        });
        self.push_bytes(id, bytes);
    }
}
