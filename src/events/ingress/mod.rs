//! The HTTP ingress: authenticates requests and converts them to events.
//!
//! `handler` serves one request, from the host's web server or from the dedicated `server`. A sender authenticates with
//! the bearer token, a signature or a callback URL, and only then counts against the rate limits. Pending requests are
//! bounded separately for each stage, so that unauthenticated ones cannot evict authenticated ones.
//! Every route reads its body through `body`, and parses it with `decode`.

mod bearer;
mod body;
mod byte_budget;
mod callback;
mod compression;
pub(super) mod decode;
pub(super) mod endpoint;
mod form;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod handler;
pub(super) mod headers;
mod host_transport;
mod listener;
pub(super) mod listener_lock;
mod pending_limiter;
mod rate_limiter;
mod rejection_reporter;
mod response;
pub(super) mod route;
mod server;
#[cfg(test)]
mod tests;
pub(super) mod token;

pub(crate) use route::EVENTS_PATH;
