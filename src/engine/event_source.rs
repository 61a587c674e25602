//! Connects the `event` conditions of `wait_for` to the events feature.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::events::owned::{OwnedWaitOutcome, OwnedWaitRegistry, OwnedWaitStatus, OwnedWaitSubscription};
use crate::feature::EventRequest;
use crate::host::{SessionId, WatchId};
use crate::store::Writer;
use crate::watch::{ConditionState, EventSource, EventSubscription, Observation};

impl EventSource for Arc<OwnedWaitRegistry> {
    fn subscribe(&self, request: EventRequest) -> BoxFuture<'_, Result<Box<dyn EventSubscription>, UserError>> {
        Box::pin(async {
            Ok(Box::new(OwnedWaitRegistry::subscribe(self, request).await?) as Box<dyn EventSubscription>)
        })
    }

    fn release_condition(
        &self,
        db: &dyn Writer,
        session: &SessionId,
        key: &WatchId,
        is_reported: bool,
        has_timed_out: bool,
    ) -> rusqlite::Result<()> {
        OwnedWaitRegistry::release_wait(db, session, key, is_reported, has_timed_out)
    }
}

impl EventSubscription for OwnedWaitSubscription {
    fn read_observation(&mut self) -> BoxFuture<'_, (Observation, Option<UnixMillis>)> {
        Box::pin(async {
            let OwnedWaitStatus { outcome, summary, output } = self.read_status().await;
            let state = match outcome {
                None => ConditionState::Pending,
                Some((OwnedWaitOutcome::Received, _)) => ConditionState::Met,
                Some((OwnedWaitOutcome::Conflict, _)) => ConditionState::Failed,
            };
            (Observation { state, summary, output, ..Observation::default() }, outcome.map(|(_, time)| time))
        })
    }

    fn wait_for_change(&mut self) -> BoxFuture<'_, ()> {
        self.wait_for_change().boxed()
    }

    fn create_timeout_hold(&self, deadline: UnixMillis) -> BoxFuture<'static, ()> {
        self.create_timeout_hold(deadline).boxed()
    }

    fn describe_callback(&self) -> Option<String> {
        self.describe_callback()
    }
}
