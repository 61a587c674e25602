//! What an `event` condition needs from the events feature. The engine implements it.

use futures_util::future::BoxFuture;

use super::observation::Observation;
use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::feature::EventRequest;
use crate::host::{SessionId, WatchId};
use crate::store::Writer;

pub(crate) trait EventSource: Send + Sync {
    /// The condition is stored, and receives its event with or without a subscription, until it is released.
    fn subscribe(&self, request: EventRequest) -> BoxFuture<'_, Result<Box<dyn EventSubscription>, UserError>>;

    /// Belongs in the transaction that ends the wait. Unless `is_reported`, a later wait can get the condition's event.
    /// Deleting the wait's watch also releases its conditions, as unreported.
    fn release_condition(
        &self,
        db: &dyn Writer,
        session: &SessionId,
        key: &WatchId,
        is_reported: bool,
        has_timed_out: bool,
    ) -> rusqlite::Result<()>;
}

pub(crate) trait EventSubscription: Send {
    /// The present state, and the time at which the condition left `Pending`.
    fn read_observation(&mut self) -> BoxFuture<'_, (Observation, Option<UnixMillis>)>;

    /// Resolves when the state may have changed.
    fn wait_for_change(&mut self) -> BoxFuture<'_, ()>;

    /// Once polled, resolves when no event that occurred before `deadline` is still being fetched.
    fn create_timeout_hold(&self, deadline: UnixMillis) -> BoxFuture<'static, ()>;

    /// The callback URL, or why there is none.
    fn describe_callback(&self) -> Option<String>;
}
