//! A file that exists, has changed or is gone.

mod condition;
mod probe;
mod summary;

pub(super) use condition::parse_condition;
