//! The interface between a wait and its conditions.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::host::{CallHandle, ExecutionEnvironment, SessionId, WatchId};
use crate::watch::runtime::{Authorizer, WatchContext};
pub(crate) use crate::watch::wait_for::observation::{ConditionState, Observation};

/// A validated condition, which has had no effect yet.
pub(crate) trait Condition: Send {
    /// Names the condition in a few words, such as `port 5173 open`. The caller sanitizes and masks the text.
    fn describe(&self) -> String;

    /// Authorizes the condition. Nothing runs before the first [`Probe::observe`]. An error refuses the whole call.
    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>>;
}

/// Observes one condition. Its futures run on the runtime's one thread, so they must not block.
pub(crate) trait Probe: Send {
    /// The first call returns the present state as soon as it is known. Each later call resolves when the observation
    /// differs from the last one. It is not called again once the state is not `Pending`, and is dropped unfinished only
    /// before [`Self::observe_at_deadline`] or [`Self::close`].
    fn observe(&mut self) -> BoxFuture<'_, Observation>;

    /// A future that is first polled at the wait's deadline, and delays [`Self::observe_at_deadline`] until it resolves.
    fn take_timeout_hold(&mut self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Observes once more, at once, when the wait's deadline has passed. `None` keeps the last observation.
    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        async { None }.boxed()
    }

    /// When the condition left `Pending`, if that can be long before it was observed.
    fn get_occurrence_time(&self) -> Option<UnixMillis> {
        None
    }

    /// Text for the call's result only, such as a callback URL. It is not masked, truncated or stored.
    fn get_instructions(&self) -> Option<String> {
        None
    }

    /// Releases what dropping cannot. `is_final` is false if the wait will be resumed.
    fn close(self: Box<Self>, _is_final: bool) -> BoxFuture<'static, ()> {
        async {}.boxed()
    }
}

pub(crate) struct ProbeContext {
    pub services: Arc<WatchContext>,
    pub session: SessionId,
    /// The key of the wait's watch.
    pub wait_key: WatchId,
    /// Unique to this condition, and the same after a restart.
    pub key: WatchId,
    /// Valid only during [`Condition::open`].
    pub call: CallHandle,
    /// False if the wait is being resumed.
    pub is_model_call: bool,
    pub environment: ExecutionEnvironment,
    /// Whether the session's files and processes are on this machine.
    pub is_local: bool,
    /// The session's working directory at the model's call.
    pub directory: String,
    /// The time of the model's call.
    pub created_at: UnixMillis,
    /// When the wait times out.
    pub deadline: Option<UnixMillis>,
    /// The last stored [`Observation::checkpoint`].
    pub checkpoint: Option<Value>,
}

impl ProbeContext {
    pub(super) fn create_authorizer(&self) -> Authorizer<'_> {
        Authorizer { host: &self.services.host, session: &self.session, call: Some(self.call) }
    }
}
