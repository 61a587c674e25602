//! Follows a path, or every file that matches a glob, and delivers each new byte once to a [`Sink`].
//!
//! A [`Tailer`] tracks files by identity and content, so a lost or spurious file system event only costs time. A write
//! updates one file's state. Any other change (a new name, a missing file, a truncation) causes a rescan of the
//! directory, which applies the rules in `rotation`. `scope` enumerates the candidate files, and holds all that differs
//! between a path and a glob. A [`Checkpoint`] lets another process resume.

mod checkpoint;
mod content_stat;
mod cursor;
mod database;
mod error;
mod file_set;
mod file_table;
mod fs_watcher;
mod gzip;
mod handle;
mod handle_cache;
mod linger;
mod loss_tracker;
mod monitor;
mod padding;
mod padding_scan;
mod read_queue;
mod read_step;
mod reader;
mod recent_file;
mod reupload;
mod rotated_name;
mod rotation;
mod round_robin;
mod scope;
mod sink;
mod tailer;
#[cfg(test)]
mod tests;
mod tracked_file;

mod warning;
mod warning_queue;
mod write_history;
mod writers;

pub(crate) use checkpoint::{Checkpoint, FileRecord};
pub(crate) use fs_watcher::FsWatcher;
pub(crate) use monitor::{
    Baseline, Change, FileKind, MonitorOptions, PathGoal, PathMonitor, PathReport, PathStatus, ReportedFile, WriteState,
};
pub(crate) use recent_file::{FileSuffix, RecentFile};
pub(crate) use scope::{StartPosition, is_glob};
pub(crate) use sink::{PartialLine, Sink, StreamId};
pub(crate) use tailer::{Progress, TailOptions, TailTarget, Tailer};
pub(crate) use warning::Warning;
