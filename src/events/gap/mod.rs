//! Tells a session when an event for one of its waits may have been lost.
//!
//! `tracker` reports this host's listeners, and `detection` compares them with the stored ones. `queue` adds each gap to
//! the `notice` of the sessions that it concerns, and `notifier` passes those to the outbox.

mod detection;
pub(super) mod listener;
pub(super) mod notice;
pub(super) mod notifier;
mod queue;
#[cfg(test)]
mod tests;
pub(super) mod tracker;

pub(super) use queue::{forward_gaps, report_source_gap};
