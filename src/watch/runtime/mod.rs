//! Runs watches. A tool `call` leads to a `start` or an `edit`, a `task` reads each source, and the `supervisor` reconciles each loaded
//! session with the store and the config.

mod authorize;
mod auto_arm;
mod baseline;
mod call;
mod context;
mod edit;
mod history_recorder;
mod history_window;
mod job_state;
mod lookup;
mod open_source;
mod plan_command;
mod recent_lines;
mod registry;
mod session;
mod start;
mod supervisor;
mod task;
mod watch;

pub(super) use authorize::Authorizer;
pub(super) use call::handle_call;
pub(super) use context::WatchContext;
pub(super) use job_state::StopReason;
pub(super) use plan_command::CommandPlanner;
pub(super) use supervisor::{MAX_HEARTBEAT_INTERVAL, Supervisor};
pub(super) use task::{CLOCK_CHECK_INTERVAL, SHUTDOWN_GRACE_PERIOD};
pub(super) use watch::Watch;
