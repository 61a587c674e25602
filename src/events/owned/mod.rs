//! The waits that are `event` conditions of a `wait_for`. Their owner reports their event, so they send no message.

mod registry;
mod status;
mod subscription;

pub(crate) use registry::OwnedWaitRegistry;
#[cfg(test)]
pub(super) use status::read_status;
pub(crate) use status::{OwnedWaitOutcome, OwnedWaitStatus};
pub(crate) use subscription::OwnedWaitSubscription;
