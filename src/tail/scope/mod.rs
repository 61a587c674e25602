//! Enumerates the candidate files of a single path or of a glob, and reports which of them may have changed.

mod change_tracker;
mod directory_tree;
mod glob;
mod link_targets;
mod listing;
mod path;
mod pattern;
mod traits;

pub(super) use glob::GlobScope;
pub(super) use listing::{Listing, read_directory};
pub(super) use path::PathScope;
pub(crate) use pattern::is_glob;
pub(super) use pattern::{GlobPattern, MatchState};
pub(crate) use traits::StartPosition;
pub(super) use traits::{RotationOrigin, ScanReason, Scope};
