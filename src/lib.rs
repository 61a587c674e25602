//! dsh-watch: an agent can stop, spend nothing, and be sure that it is woken.
//!
//! The modules are in layers, and each imports only from lower ones. See `docs/architecture.md`.

mod binding;
mod browser;
mod cli;
mod common;
mod control;
mod daemon;
mod engine;
mod events;
mod feature;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod history;
mod host;
mod json;
#[cfg(test)]
mod layer_tests;
mod restart;
mod store;
mod subscriptions;
mod tail;
mod text;
mod wake;
mod watch;
