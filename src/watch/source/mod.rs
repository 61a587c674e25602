//! The inputs of a watch: a file or glob, a command, a polled command, a job, or another feature's lines.

mod checkpoint;
mod command;
mod diff;
mod external;
mod file;
mod job;
mod line_key;
mod poll;
#[cfg(target_os = "linux")]
mod preload;
mod private_mount;
mod process;
mod process_spec;
mod routes;
mod run_output;
mod sandbox;
mod shell_cursor;
mod traits;
mod watch_status;

pub(super) use checkpoint::{PollBaseline, SourceCheckpoint};
pub(super) use command::CommandSource;
pub(crate) use external::ExternalSource;
pub(super) use external::{ExternalSourceAdapter, OpenExternalSource};
pub(super) use file::{find_literal_prefix, open_file_source};
pub(super) use job::JobSource;
pub(super) use poll::{FinishedRun, PollSource};
pub(super) use private_mount::{PrivatePath, iter_ancestor_pids, list_descendant_pids, resolve_real_path};
pub(super) use process::ProcessHandle;
pub(super) use process_spec::CommandPlan;
pub(super) use routes::{RouteGuard, RouteTable};
pub(super) use run_output::RunOutput;
pub(super) use sandbox::SandboxGrant;
pub(super) use traits::{ReadStatus, Source, SourceSink};
pub(super) use watch_status::{StatusPublisher, StatusTable, WatchEnd, WatchStatus};
