//! The position from which a source resumes in a later process.

use std::sync::Arc;

use super::line_key::LineKey;
use crate::host::ProcessExit;
use crate::tail::Checkpoint;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SourceCheckpoint {
    Poll(PollBaseline),
    File(Checkpoint),
}

/// The last run of a polled command, which the next run is compared with.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PollBaseline {
    pub exit: ProcessExit,
    /// Each line's hash, and whether it passes the filter.
    pub lines: Arc<[(u64, bool)]>,
    /// One for each of `lines`, or none if they are compared exactly.
    pub line_keys: Vec<LineKey>,
    pub is_truncated: bool,
}
