//! Webhook senders: one verifier, which a description configures. A preset is one such description.
//!
//! `sender` takes a request through its stages: `authentication`, `payload`, `handshake` and `mapping`. Each stage finds
//! its inputs with a `template`, which reads from a `request`.

mod authentication;
mod cipher;
pub(super) mod error;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
pub(super) mod handshake;
mod mapping;
mod payload;
mod presets;
mod request;
mod sender;
mod set;
mod signature;
mod template;
#[cfg(test)]
mod tests;

pub(crate) use payload::decode_binary_cloud_event;
pub(crate) use sender::{HeadCheck, Outcome, Sender};
pub(crate) use set::SenderSet;
