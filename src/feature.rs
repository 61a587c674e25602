//! The interface between the engine and a feature. Each feature is one row of the bundle.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::sync::watch;

use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::host::{Content, HostEvent, RowDeclaration, SessionId, ToolCall, WatchId};

/// A feature lives as long as the process, whether or not its row is loaded.
pub(crate) trait Feature: Send + Sync {
    fn row_id(&self) -> &'static str;

    fn config_schema(&self) -> &'static Value;

    /// The tools for which the engine calls [`Self::call_tool`] and [`Self::render_result`].
    fn tool_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// Validates and applies `config` when the row starts or is edited. An error leaves the feature unchanged.
    fn configure(self: Arc<Self>, config: Value) -> Result<RowDeclaration, UserError>;

    /// The row did not start: its config is invalid, and it has no previous one.
    fn handle_config_error(&self, _error: &UserError) {}

    /// The row has stopped. [`Self::configure`] follows if it is reloading, otherwise [`Self::unload`].
    fn suspend(&self) {}

    /// The row was disabled or removed.
    fn unload(&self);

    /// Runs on the host's thread, so it must not block.
    fn handle_event(self: Arc<Self>, event: &HostEvent);

    /// Called when the host loads a session. The engine awaits the returned futures in the order of its features.
    fn restore_session(self: Arc<Self>, _session: &SessionId, _is_root: bool) -> BoxFuture<'static, ()> {
        async {}.boxed()
    }

    /// The session's live watches or waits, in a stable order. One that has left the list has no wake still to come,
    /// other than a message that is pending in the outbox.
    fn list_subscriptions<'a>(&'a self, _session: &'a SessionId) -> BoxFuture<'a, Vec<Subscription>> {
        async { Vec::new() }.boxed()
    }

    fn call_tool(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, Result<Value, UserError>> {
        async move { bail!("dsh-watch has no tool named {}.", call.tool) }.boxed()
    }

    /// Converts the value of [`Self::call_tool`] into what the model reads.
    fn render_result(&self, _tool: &str, value: Value) -> Result<Vec<Content>, UserError> {
        Ok(vec![Content::Text { text: value.to_string() }])
    }

    /// Resolves when the feature has no work that the host's exit would interrupt.
    fn wait_for_shutdown(&self) -> BoxFuture<'_, ()> {
        async {}.boxed()
    }
}

/// Something that will wake a session: a live watch or wait. Its texts are not sanitized.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subscription {
    pub id: String,
    pub condition: String,
    /// The agent's note to itself.
    pub note: Option<String>,
    /// It waits for one outcome, rather than following a stream indefinitely.
    pub has_end: bool,
    pub has_fired: bool,
    /// It follows a running command or job, whose exit will be reported.
    pub follows_process: bool,
    /// It cannot wake the session until its cause is removed.
    pub is_paused: bool,
    /// The user's config armed it, and not the agent.
    pub is_from_config: bool,
}

/// A validated `event` condition of `wait_for`, which the events feature stores as a wait.
pub(crate) struct EventRequest {
    pub session: SessionId,
    /// The key of the wait's watch, which must have been saved.
    pub owner: WatchId,
    /// Unique to the condition, and the same after a restart.
    pub key: WatchId,
    pub type_pattern: String,
    pub conditions: Map<String, Value>,
    pub lookback_s: Option<u64>,
    pub created_at: UnixMillis,
    pub has_timeout: bool,
    pub is_resumed: bool,
}

/// A feature's current config. It is empty while the row is not loaded. Clones share the value.
pub(crate) struct ConfigCell<C>(watch::Sender<Option<Arc<C>>>);

impl<C> ConfigCell<C> {
    pub(crate) fn get(&self) -> Option<Arc<C>> {
        self.0.borrow().clone()
    }

    pub(crate) fn set(&self, config: Option<C>) {
        self.0.send_replace(config.map(Arc::new));
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Option<Arc<C>>> {
        self.0.subscribe()
    }
}

impl<C> Default for ConfigCell<C> {
    fn default() -> Self {
        Self(watch::Sender::default())
    }
}

impl<C> Clone for ConfigCell<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
