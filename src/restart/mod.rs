//! `dsh_restart` and `/restart`: restarts the host, and continues every session that the restart interrupted.
//!
//! `manager` takes a request through `prepare`, `approval` and `preflight`, and `shutdown` then ends the process. In
//! the next process, `recovery` continues the sessions. `crash_recovery` continues turns that a crash interrupted.

mod approval;
mod command_line;
mod config;
mod context;
mod crash_recovery;
mod impact;
mod ingress;
mod manager;
mod paths;
mod plan;
pub(crate) mod preflight;
mod prepare;
mod recovery;
mod repository;
mod root_sessions;
mod script;
mod shutdown;
#[cfg(unix)]
mod socket_handoff;
pub(crate) mod tool;
pub(crate) mod view;

pub(crate) use ingress::Ingress;
pub(crate) use manager::RestartManager;
