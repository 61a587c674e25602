//! The tailer on a real directory, with a clock that the test advances.

mod compression;
#[cfg(target_os = "linux")]
mod databases;
mod glob;
mod harness;
mod migration;
mod model;
mod opening;
mod preallocation;
mod replacement;
mod resuming;
mod rewriting;
mod rotation;
mod truncation;
