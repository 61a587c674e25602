//! The interface to dsh: the calls that Rust makes on it, and the events and requests that it sends.
//!
//! Each trait in `calls` is implemented by one adapter of the shim, whose types are generated from these declarations.

mod calls;
mod error;
mod events;
mod fetch;
mod ids;
mod profile;
mod rpc;
pub(crate) mod schema;
mod types;
pub(crate) mod typescript;
pub(crate) mod version;

pub(crate) use calls::*;
pub(crate) use error::HostError;
pub(crate) use events::{App, HostEvent, HostRequest};
pub(crate) use fetch::fetch_url;
pub(crate) use ids::{CallHandle, JobId, MessageId, SenderId, SessionId, WatchId, text_ids};
pub(crate) use profile::Profile;
pub(crate) use rpc::{Host, RpcChannel};
pub(crate) use types::*;
