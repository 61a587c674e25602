//! Reads a source through the watch's filter. Each read yields one [`ScanOutput`].

mod collector;
mod flush_timer;
mod history_buffer;
mod job_output;
mod reader;
#[cfg(test)]
mod tests;
mod until_counter;

pub(super) use collector::{ScanOutput, WarningKind};
pub(super) use history_buffer::{HistoryBuffer, HistoryRun, PartialLineBuffer};
pub(super) use job_output::JobOutputBuffer;
pub(super) use reader::SourceReader;
