//! The `wait_for` tool. A wait is a watch whose source is a list of conditions, each of which a `probe` observes.
//! A `call` opens the probes, the `task` applies their observations to the wait's `progress`, and `render` reports it.

pub(super) mod arguments;
pub(super) mod call;
pub(super) mod event_source;
pub(super) mod observation;
mod output;
mod probe;
mod probe_set;
pub(super) mod progress;
pub(super) mod render;
pub(super) mod result;
mod task;
#[cfg(test)]
mod tests;
pub(super) mod tool;
pub(super) mod view;
