//! The exit of a process.

mod condition;
mod namespace;
mod process;

pub(super) use condition::parse_condition;
