//! Determines what happened to the tracked files when a directory changes.
//!
//! `rescan` runs the steps in order: `detect`, `identify`, `continuation`, `admission`, `lost_files` and `backlog_order`.
//! `successor` finds the file that continues a missing one, `classify` decides whether any other new file is read, and
//! `archives` makes both decisions for compressed files.

mod admission;
mod archives;
mod backlog_order;
mod classify;
mod continuation;
mod detect;
mod identify;
mod lost_files;
mod memory;
mod missing_files;
mod new_file;
mod rescan;
mod state;
mod successor;

pub(super) use memory::RotationMemory;
pub(super) use rescan::rescan_directories;
