//! Matches events with waits. A function that takes a `Connection` runs in one transaction, so a race has one outcome.

pub(super) mod apply;
pub(super) mod callback;
pub(super) mod decision;
pub(super) mod declaration;
pub(super) mod explain;
mod lookback;
pub(super) mod plugin_router;
pub(super) mod registration;
pub(super) mod timeouts;
