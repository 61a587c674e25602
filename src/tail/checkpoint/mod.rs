//! The state that another process needs to resume a tailer.
//!
//! `snapshot` has the in-memory types, which can change freely. `stored` and `legacy` define the JSON in users' stores.

mod archive_history;
mod legacy;
mod snapshot;
mod stored;
mod stored_values;

pub(super) use archive_history::ArchiveHistory;
pub(crate) use snapshot::{Checkpoint, FileRecord};
pub(super) use snapshot::{PathState, SavedFile, SavedRole};
