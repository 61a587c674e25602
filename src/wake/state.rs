//! The outbox's in-memory state, which one mutex guards.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::AbortHandle;

use super::mailbox::{Activity, Mailbox};
use super::throttle::DAY;
use super::token_bucket::WakeBudget;
use crate::common::time::UnixMillis;
use crate::host::{App, SessionId};

/// A sender with pending output. Its message is rendered just before the model request, so that it is up to date.
pub(crate) trait MessageSource: Send + Sync {
    /// Enqueues all pending output, at the latest when the future resolves.
    fn render_message(&self) -> BoxFuture<'static, ()>;
}

pub(super) type SharedSource = Arc<dyn MessageSource>;

/// Writes one entry for the operator of a daemon session.
pub(crate) type JournalWriter = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct WakePolicy {
    pub budget: WakeBudget,
    /// After a longer downtime, a session's messages are deferred until its next turn.
    pub resume_window: Duration,
}

impl Default for WakePolicy {
    fn default() -> Self {
        Self { budget: WakeBudget::default(), resume_window: DAY }
    }
}

pub(super) struct LoadedSession {
    pub mailbox: Mailbox<SharedSource>,
    /// A channel that closes when the session's stored state is restored, and the deadline until which steps wait.
    pub restore_barrier: (watch::Receiver<()>, Instant),
    /// Tasks that run at the next step, whatever causes it.
    pub deferred_tasks: Vec<BoxFuture<'static, ()>>,
    pub catch_up_permit: Option<OwnedSemaphorePermit>,
    /// The last persisted `(credits_spent, has_open_wake, daily wake count)`, used to skip redundant writes.
    pub last_saved: (u32, bool, Option<u32>),
    pub recheck_timer: Option<(Instant, AbortHandle)>,
    /// Sent after every update of the session, even if its value is the same.
    pub activity: watch::Sender<Activity>,
}

impl LoadedSession {
    /// Any deferred task, even an empty one, makes the next step collect a digest.
    pub(super) fn request_digest(&mut self) {
        self.deferred_tasks.push(async {}.boxed());
    }
}

#[derive(Default)]
pub(super) struct OutboxState {
    pub policy: WakePolicy,
    /// `None` until the host is ready.
    pub app: Option<App>,
    pub is_closing: bool,
    /// The host is about to restart, so no new turn is opened.
    pub is_draining: bool,
    pub sessions: HashMap<SessionId, LoadedSession>,
    pub daemon_sessions: HashMap<SessionId, JournalWriter>,
}

impl OutboxState {
    pub(super) fn is_web_host(&self) -> bool {
        self.app.is_some_and(App::is_web)
    }

    pub(super) fn get_resume_cutoff(&self) -> UnixMillis {
        UnixMillis::now() - self.policy.resume_window
    }

    pub(super) fn is_overdue(&self, id: &SessionId, due_at: UnixMillis) -> bool {
        due_at < self.get_resume_cutoff() && !self.daemon_sessions.contains_key(id)
    }

    pub(super) fn is_continuing(&self, id: &SessionId) -> bool {
        self.sessions.get(id).is_some_and(|session| session.mailbox.has_continuation())
    }
}
