//! Reports whether a path or a glob's match exists, has changed or is gone, without reading its content.

mod baseline;
mod completion;
mod listener;
mod path_monitor;
mod snapshot;
#[cfg(test)]
mod tests;

pub(crate) use baseline::{Baseline, Change};
pub(crate) use completion::WriteState;
pub(crate) use path_monitor::{MonitorOptions, PathGoal, PathMonitor, PathReport, PathStatus, ReportedFile};
pub(crate) use snapshot::FileKind;
