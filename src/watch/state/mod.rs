//! The persistent state of a watch: the state machine, its stored JSON format, and the queries.

mod file_rows;
#[cfg(test)]
mod golden_tests;
#[cfg(test)]
mod novelty_tests;
pub(super) mod repository;
mod stats;
mod storage_macros;
mod stored;
#[cfg(test)]
mod tests;
mod watch_state;

pub(super) use file_rows::FileRowTracker;
pub(super) use stats::WatchStats;
pub(super) use watch_state::{Phase, Readiness, WatchState};
