//! Runs finite input through the watch pipeline, to show what an agent would receive.

mod field_sample;
mod replay;
mod scan;
mod setup;
#[cfg(test)]
mod tests;
mod timed_source;

pub(crate) use replay::{ReplayOptions, ReplayResult, replay_input};
pub(crate) use scan::scan_input;
pub(crate) use setup::{DryRun, Input};
