//! Utilities with no knowledge of the product, the host or the store.

pub(crate) mod backoff;
pub(crate) mod buffer;
pub(crate) mod diagnostics;
pub(crate) mod error;
pub(crate) mod fs;
pub(crate) mod id;
pub(crate) mod listener;
pub(crate) mod multiset;
pub(crate) mod shell;
pub(crate) mod task;
pub(crate) mod time;
