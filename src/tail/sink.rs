//! The receiver of a tailer's output.

use std::sync::atomic::{AtomicU64, Ordering};

use super::warning::Warning;

/// Identifies a run of contiguous bytes: one file, from the first byte read until it is truncated, replaced or closed.
///
/// Unique within the process, so several tailers can share a sink.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct StreamId(u64);

impl StreamId {
    pub(crate) fn generate() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self(NEXT_ID.fetch_add(1, Ordering::Relaxed))
    }
}

/// The unterminated last line of a stream, which the sink has buffered.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct PartialLine {
    pub byte_count: u64,
    /// The sink has already reported this text.
    pub is_emitted: bool,
}

/// Receives what a tailer reads. Streams overlap: a rotated file stays open beside its successor.
pub(crate) trait Sink {
    /// Called just before a stream's first bytes, so a file that yields none has no stream.
    ///
    /// If `offset` is above 0, `head` is up to four bytes from the start of the file, where a BOM would be.
    fn open_stream(&mut self, stream: StreamId, head: &[u8], offset: u64);

    /// Called for a glob right after the stream opens. `name` is the file's path relative to the glob's root.
    fn set_stream_name(&mut self, _stream: StreamId, _name: &str) {}

    /// `chunk` is never empty, and may end at any byte.
    fn push_bytes(&mut self, stream: StreamId, chunk: &[u8]);

    /// After a resume, a stream opens at the start of its partial line. If that line had been emitted, this is called
    /// once its bytes have been delivered again, and before any later byte.
    fn finish_replay(&mut self, _stream: StreamId) {}

    /// Not called when the tailer is dropped.
    fn close_stream(&mut self, stream: StreamId);

    /// An ordinary rotation produces no warning.
    fn report_warning(&mut self, warning: Warning);
}
