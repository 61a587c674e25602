//! Keeps the waits that the config declares up to date, and selects the one session that receives their events: the
//! daemon's, or else the root session that was prompted last.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::config::EventsConfig;
use super::delivery::deadlines::DeadlineScheduler;
use super::delivery::dispatcher::Dispatcher;
use super::matching::declaration::{DeclarationChanges, apply_declarations, move_declared_waits};
use crate::common::diagnostics::LogError;
use crate::common::task::spawn_and_wait;
use crate::common::time::UnixMillis;
use crate::feature::ConfigCell;
use crate::host::{Agents, App, Console, Host, SessionId, Step};
use crate::store::{PendingQuery, Store};
use crate::wake::repository::list_prompted_sessions;
use crate::wake::{Outbox, STORE_TIMEOUT};

const NO_LISTENER_WARNING: &str = "the config declares `waits`, but this host receives no events over HTTP; set `ingressListen` on the row dsh-watch-events.";

pub(super) struct DeclaredWaits {
    host: Host,
    store: Store,
    outbox: Arc<Outbox>,
    config: ConfigCell<EventsConfig>,
    dispatcher: Arc<Dispatcher>,
    scheduler: Arc<DeadlineScheduler>,
    state: Mutex<HostState>,
    /// Held from the selection of a session to the move, so that an earlier selection cannot undo a later one.
    assignment_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct HostState {
    /// `None` until the host is ready, and throughout a trial boot.
    app: Option<App>,
    root_sessions: HashSet<SessionId>,
    daemon_session: Option<SessionId>,
    prompted_session: Option<SessionId>,
}

impl DeclaredWaits {
    pub(super) fn new(
        host: Host,
        store: Store,
        outbox: Arc<Outbox>,
        config: ConfigCell<EventsConfig>,
        dispatcher: Arc<Dispatcher>,
        scheduler: Arc<DeadlineScheduler>,
    ) -> Arc<Self> {
        let (state, assignment_lock) = Default::default();
        Arc::new(Self { host, store, outbox, config, dispatcher, scheduler, state, assignment_lock })
    }

    /// Call it before the ingress and the pull sources start.
    pub(super) fn start(self: &Arc<Self>, app: App) {
        self.state.lock().app = Some(app);
        self.apply_config();
        let (waits, mut unassigned_seq) = (self.clone(), self.dispatcher.unassigned_seq.subscribe());
        // After the deletion of their session, the store has moved the waits to the placeholder.
        tokio::spawn(async move {
            while unassigned_seq.changed().await.is_ok() {
                waits.clone().assign_waits(None).await;
            }
        });
    }

    /// Submits its write before it returns, so that every later event is matched against the current config.
    pub(super) fn apply_config(self: &Arc<Self>) {
        let Some((app, config)) = self.state.lock().app.zip(self.config.get()) else { return };
        let needs_listener = config.declared_waits.iter().any(|spec| !config.can_pull(&spec.type_pattern));
        if app == App::None && needs_listener && config.ingress_listen.is_none() {
            self.host.warn(NO_LISTENER_WARNING.into());
        }
        let (waits, mut first_write) = (self.clone(), Some(self.submit_declarations()));
        tokio::spawn(async move {
            let write = waits.store.retry_query(|_| first_write.take().unwrap_or_else(|| waits.submit_declarations()));
            write.await.into_iter().for_each(|changes| waits.publish_changes(changes));
            waits.scheduler.request_poll();
            waits.assign_waits(None).await;
        });
    }

    /// The returned future moves the waits to `session` if that is the daemon's.
    pub(super) fn add_session(
        self: &Arc<Self>,
        session: &SessionId,
        is_root: bool,
    ) -> impl Future<Output = ()> + use<> {
        let is_daemon = self.outbox.get_journal(session).is_some();
        let mut state = self.state.lock();
        state.root_sessions.extend(is_root.then(|| session.clone()));
        if is_daemon {
            state.daemon_session = Some(session.clone());
        }
        let waits = self.clone();
        async move {
            if is_daemon {
                spawn_and_wait(waits.assign_waits(None), STORE_TIMEOUT, "assign the declared waits").await;
            }
        }
    }

    pub(super) fn remove_session(&self, session: &SessionId) {
        self.state.lock().root_sessions.remove(session);
    }

    /// Call it before the step's messages are rendered, so that held events join the user's prompt.
    pub(super) async fn handle_step(self: &Arc<Self>, Step { session, dequeued, .. }: &Step) {
        if dequeued.iter().any(|message| message.kind == "user") && self.state.lock().root_sessions.contains(session) {
            self.state.lock().prompted_session = Some(session.clone());
            if self.is_in_use() {
                let assignment = self.clone().assign_waits(Some(session.clone()));
                spawn_and_wait(assignment, STORE_TIMEOUT, "assign the declared waits").await;
            }
        }
    }

    /// `prompted` is a root session that has just received a user message.
    pub(super) async fn assign_waits(self: Arc<Self>, prompted: Option<SessionId>) {
        if !self.is_in_use() {
            return;
        }
        let _guard = self.assignment_lock.lock().await;
        let target = match prompted {
            // Until this host has opened the daemon's session, or if another host has it, the waits are not moved.
            _ if self.outbox.has_daemon_session() => self.state.lock().daemon_session.clone(),
            Some(session) => Some(session),
            None => self.find_prompted_session().await,
        };
        let Some(target) = target else { return };
        let write = self.store.retry_query(|store| {
            let target = target.clone();
            store.write(move |db| move_declared_waits(db, &target, UnixMillis::now()))
        });
        write.await.into_iter().for_each(|changes| self.publish_changes(changes));
    }

    /// Entries that were removed from the config may still have held events.
    fn is_in_use(&self) -> bool {
        self.config.get().is_some_and(|config| !config.declared_waits.is_empty())
            || self.dispatcher.unassigned_seq.borrow().is_some()
    }

    /// The root session that was prompted last, of those that are neither archived nor deleted.
    async fn find_prompted_session(&self) -> Option<SessionId> {
        let stored = self.store.retry_query(|store| store.read(|db| list_prompted_sessions(db, UnixMillis(0)))).await?;
        let latest = self.state.lock().prompted_session.clone();
        for session in latest.into_iter().chain(stored) {
            if self.host.is_open_root(session.clone()).await.log_error("find a session for the declared waits")? {
                return Some(session);
            }
        }
        None
    }

    fn submit_declarations(&self) -> PendingQuery<DeclarationChanges> {
        let config = self.config.get();
        self.store.write_durably(move |db| match config {
            Some(config) => apply_declarations(db, &config.declared_waits, UnixMillis::now()),
            None => Ok(DeclarationChanges::default()),
        })
    }

    fn publish_changes(&self, DeclarationChanges { queues, notices }: DeclarationChanges) {
        queues.into_iter().for_each(|(session, status)| self.dispatcher.resume_queue(&session, status));
        notices.into_iter().for_each(|(session, notice)| self.outbox.enqueue_stored(&session, notice));
    }
}
