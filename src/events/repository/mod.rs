//! All SQL of this feature, on the tables `routes` (the wait index), `waits`, `events` and `arrivals` (the queues).

pub(super) mod cursors;
pub(super) mod declared_waits;
mod event_id;
pub(super) mod events;
pub(super) mod gaps;
pub(super) mod late_callbacks;
pub(super) mod owned_waits;
pub(super) mod queue;
pub(super) mod rejections;
pub(super) mod search;
mod stored;
mod wait_index;
pub(super) mod waits;
