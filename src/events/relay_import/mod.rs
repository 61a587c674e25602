//! Imports a Relay database's active waits and undelivered events, once per profile.

mod copy;
mod payload;
mod read;
#[cfg(test)]
mod tests;

pub(super) use copy::{dequeue_logged_entries, run_import};
