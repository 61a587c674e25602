//! Edits of a running watch: the arguments that a call yields, and their effect on the state and the reader. No I/O.

mod describe;
mod merge;
#[cfg(test)]
mod tests;
mod transition;

pub(super) use describe::{describe_effect, describe_repeated_call};
pub(super) use merge::{EditCall, format_settings};
pub(super) use transition::{Edit, EditEffect};
