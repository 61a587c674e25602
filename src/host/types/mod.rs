//! The values that cross between Rust and the shim.

mod agent;
mod approval;
mod declaration;
mod fetch;
mod http;
mod job;
mod lifecycle;
mod message;
mod process;
mod turn;

pub(crate) use agent::*;
pub(crate) use approval::*;
pub(crate) use declaration::*;
pub(crate) use fetch::*;
pub(crate) use http::*;
pub(crate) use job::*;
pub(crate) use lifecycle::*;
pub(crate) use message::*;
pub(crate) use process::*;
pub(crate) use turn::*;
