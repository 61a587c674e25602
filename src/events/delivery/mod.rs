//! Moves queue entries to the outbox, times out waits, and deletes old history.

pub(super) mod deadlines;
pub(super) mod dispatcher;
pub(super) mod owner_notifier;
pub(super) mod render;
pub(super) mod retention;
