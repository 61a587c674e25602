//! Waits and events: a session registers a wait, and a matching external event or a timeout wakes it.
//!
//! `ingress` authenticates a request and passes its event to `intake`. `matching` stores the event and, in the same
//! transaction, adds an entry to the queue of each matching session. A timeout or a conflict is a queue entry too.
//! `delivery` renders a session's queue as one message at its next step. `manager` connects these parts.

mod arguments;
mod config;
mod declared;
mod delivery;
mod event;
mod event_writer;
mod gap;
pub(crate) mod ingress;
mod intake;
mod manager;
mod matching;
pub(crate) mod owned;
pub(crate) mod pull;
pub(crate) mod rejection;
mod rejection_recorder;
mod relay_import;
mod repository;
mod secret;
mod secret_monitor;
mod senders;
mod service;
mod source_config;
mod subscriptions;
#[cfg(test)]
mod tests;
mod tool;
mod user_actions;
pub(crate) mod view;
mod wait;

pub(crate) use ingress::endpoint::Endpoint;
pub(crate) use ingress::token::{TOKEN_VARIABLE, read_token};
pub(crate) use manager::EventManager;
