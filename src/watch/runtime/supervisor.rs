//! Reconciles each loaded session's watches with the store and the config, and decides what follows a task's exit.
//! A watch is always resumed through the host's tool pipeline, so the session's current policy applies.

use std::mem::DropGuard;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use xxhash_rust::xxh3::xxh3_64;

use super::auto_arm::{diff_auto_arm, get_auto_arm_entries, get_entry_path, parse_entry};
use super::session::{CallOrigin, ReconcileProgress, Retry, SessionTable, SessionWatches};
use super::task::{SourceExit, WatchTask};
use super::{context::WatchContext, registry::WatchRegistry};
use super::{job_state::StopReason, watch::Watch};
use crate::common::error::{UserError, bail};
use crate::common::{task::run_blocking, time::UnixMillis};
use crate::host::{Console, HostError, JobOutcome, JobStatus, Jobs, SessionId, Tools, WatchId};
use crate::text::{sanitize_line, secrets::mask_string};
use crate::wake::{Delivery, Urgency};
use crate::watch::state::{Phase, WatchState, repository};
use crate::watch::wait_for::tool::TOOL_NAME as WAIT_TOOL_NAME;
use crate::watch::{end_reason::EndReason, source::ProcessHandle, tool::TOOL_NAME};

const REPLACED_MESSAGE: &str = "It was armed again while the store was unreadable, so lines may have been missed.";
const INVALID_ARGUMENTS_ADVICE: &str = "Arm it again, and check what it missed since the host stopped.";
const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);
pub(crate) const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_mins(1);
/// A command that ran at least this long restarts with the initial backoff.
const BACKOFF_RESET_UPTIME: Duration = Duration::from_mins(1);

pub(crate) struct Supervisor {
    pub context: Arc<WatchContext>,
    pub registry: WatchRegistry,
    table: Mutex<SessionTable>,
}

impl Supervisor {
    pub(crate) fn new(context: Arc<WatchContext>) -> Self {
        Self { context, registry: WatchRegistry::default(), table: Mutex::default() }
    }

    /// Called when the row starts, and so registers the tool.
    pub(crate) fn enable(self: &Arc<Self>) {
        let mut table = self.table.lock();
        (table.generation, table.is_tool_registered) = (table.generation + 1, true);
        table.sessions.values().for_each(|session| drop(tokio::spawn(self.clone().reconcile(session.clone()))));
    }

    pub(crate) fn disable(&self) {
        self.table.lock().is_tool_registered = false;
    }

    /// The returned future resumes the session's watches.
    pub(crate) fn add_session(self: Arc<Self>, id: SessionId, is_root: bool) -> BoxFuture<'static, ()> {
        let session = Arc::new(SessionWatches { id, is_root, progress: Default::default(), retries: Mutex::default() });
        self.table.lock().sessions.insert(session.id.clone(), session.clone());
        self.reconcile(session)
    }

    pub(crate) fn remove_session(&self, id: &SessionId) {
        self.table.lock().sessions.remove(id);
        self.registry.remove_where(|watch| watch.session == *id);
    }

    /// The host kills an archived session's jobs. As in a restart, `watch` resumes later or reports its end.
    pub(crate) fn stop_for_archive(self: &Arc<Self>, watch: Arc<Watch>) {
        if !watch.read_state(WatchState::can_resume) {
            return watch.stop(StopReason::Ended(EndReason::SessionArchived));
        }
        watch.stop(StopReason::Suspended);
        let Some(session) = self.table.lock().sessions.get(&watch.session).cloned() else { return };
        let supervisor = self.clone();
        tokio::spawn(async move {
            watch.wait_until_stopped().await;
            supervisor.reconcile(session).await;
        });
    }

    /// Registers `watch` as running, unless its session has reached its limit. The caller must call `end_job` later.
    pub(crate) fn admit_watch(
        &self,
        watch: &Arc<Watch>,
        notify: Arc<Notify>,
        process: Option<Arc<ProcessHandle>>,
    ) -> Result<(), UserError> {
        let limit = self.context.config().max_listeners_per_owner;
        if !self.registry.try_admit(watch, limit, || watch.begin_job(notify, process)) {
            bail!(
                "This session already has {limit} watches (maxListenersPerOwner), counting each wait_for; end one with job_kill first."
            );
        }
        // The user may have stopped a resumed watch before it had a job.
        if watch.read_state(WatchState::has_ended) {
            watch.stop(StopReason::Ended(EndReason::StoppedByUser));
        }
        Ok(())
    }

    pub(crate) fn take_call_origin(&self, call: &WatchId) -> CallOrigin {
        self.table.lock().own_calls.remove(call).unwrap_or_default()
    }

    fn reconcile(self: Arc<Self>, session: Arc<SessionWatches>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut progress = session.progress.lock().await;
            if self.get_generation(&session).is_none() {
                return;
            }
            if self.context.outbox.is_archived(&session.id) {
                return drop(tokio::spawn(self.reconcile_when_unarchived(session.clone())));
            }
            if !progress.has_loaded_store {
                self.load_stored_watches(&session, &mut progress).await;
            }
            if !progress.is_deferred {
                self.apply_auto_arm(&session, &mut progress).await;
            }
            let is_deferred = |watch: &Watch| progress.is_deferred && watch.read_state(WatchState::is_deferrable);
            let mut watches = self.registry.list_by_session(&session.id);
            // A wait's condition may be the end of a watch.
            watches
                .sort_by_cached_key(|watch| watch.read_state(|state| state.wait.as_ref().map(|wait| wait.created_at)));
            for watch in watches.into_iter().filter(|watch| !watch.is_running() && !is_deferred(watch)) {
                self.resume_watch(&session, watch).await;
            }
        })
    }

    async fn reconcile_when_unarchived(self: Arc<Self>, session: Arc<SessionWatches>) {
        let (outbox, suspended_at) = (&self.context.outbox, UnixMillis::now());
        outbox.wait_until_unarchived(&session.id).await;
        if outbox.is_overdue(&session.id, suspended_at) {
            self.defer_reconcile(&session, &mut *session.progress.lock().await);
        }
        self.reconcile(session).await;
    }

    /// Resumes the session's watches at its next turn.
    fn defer_reconcile(self: &Arc<Self>, session: &Arc<SessionWatches>, progress: &mut ReconcileProgress) {
        progress.is_deferred = true;
        let (supervisor, deferred) = (self.clone(), session.clone());
        let resume = async move {
            deferred.progress.lock().await.is_deferred = false;
            supervisor.reconcile(deferred).await;
        };
        self.context.outbox.defer_until_turn(&session.id, resume.boxed());
    }

    async fn load_stored_watches(self: &Arc<Self>, session: &Arc<SessionWatches>, progress: &mut ReconcileProgress) {
        let (context, id) = (&self.context, session.id.clone());
        let mut rows = match context.store.read(move |db| repository::list_by_session(db, &id)).await {
            Err(error) if error.kind.is_store_failure() || error.kind.is_transient() => {
                self.schedule_retry(session, "store".into());
                return;
            }
            result => result.unwrap_or_default(),
        };
        progress.has_loaded_store = true;
        rows.retain(|row| self.registry.get(&row.key).is_none());
        let is_deferrable = |row: &&repository::WatchRow| row.state.as_ref().ok().is_none_or(WatchState::is_deferrable);
        let alive_at = rows.iter().filter(is_deferrable).map(|row| row.alive_at).max();
        for repository::WatchRow { key, state, .. } in rows {
            let format_error = |error| format!("the stored watch {key} cannot be read, and is skipped: {error}");
            let Ok(state) = state.map_err(|error| context.host.warn(format_error(error))) else { continue };
            let is_replaced = state.auto_arm_entry.as_ref().is_some_and(|entry| progress.armed_entries.contains(entry));
            let watch = Watch::new(context.clone(), key, session.id.clone(), state);
            if is_replaced {
                watch.close(EndReason::Refused(REPLACED_MESSAGE.into()));
            }
            self.registry.insert_if_absent(watch);
        }
        if alive_at.is_some_and(|time| context.outbox.is_overdue(&session.id, time)) {
            self.defer_reconcile(session, progress);
        }
    }

    /// Ends the watches whose `autoArm` entry was removed, and arms the entries that were added.
    async fn apply_auto_arm(self: &Arc<Self>, session: &Arc<SessionWatches>, progress: &mut ReconcileProgress) {
        let entries = if session.is_root { get_auto_arm_entries(&self.context.config()) } else { Vec::new() };
        let get_entry = |state: &WatchState| state.auto_arm_entry.clone().filter(|_| !state.has_ended());
        let watches = self.registry.list_by_session(&session.id).into_iter();
        let watches = watches.filter_map(|watch| Some((watch.read_state(get_entry)?, watch))).collect();
        let (obsolete, missing) = diff_auto_arm(&entries, watches, &mut progress.armed_entries);
        let mut missing: Vec<_> = missing.into_iter().map(|entry| (entry, None)).collect();
        for (old_entry, watch) in obsolete {
            watch.stop(StopReason::Suspended);
            watch.wait_until_stopped().await;
            // An edited entry with the same `path` continues from its predecessor's checkpoint.
            let (old_path, state) = (get_entry_path(&old_entry), watch.read_state(Clone::clone));
            let is_same_file = |entry: &String| old_path.is_some() && get_entry_path(entry) == old_path;
            match missing.iter_mut().find(|(entry, predecessor)| predecessor.is_none() && is_same_file(entry)) {
                Some((_, predecessor)) => *predecessor = Some(watch),
                None if state.pause.is_some() && entries.iter().any(is_same_file) => {}
                None if state.reported_job.is_none() && !state.batch.has_pending_output() => drop(watch.discard()),
                None => drop(watch.close(EndReason::RemovedFromConfig)),
            }
        }
        for (entry, predecessor) in missing {
            if !self.arm_entry(session, entry, predecessor).await {
                progress.armed_entries.remove(entry);
            }
        }
    }

    /// Resumes `old` under `entry`, or starts a new watch. Returns false if a later reconciliation must try again.
    async fn arm_entry(self: &Arc<Self>, session: &Arc<SessionWatches>, entry: &str, old: Option<Arc<Watch>>) -> bool {
        let origin = CallOrigin { auto_arm_entry: Some(entry.into()), resumed_watch: old.clone() };
        let error = match self.call_tool(session, TOOL_NAME, parse_entry(entry), origin).await {
            Ok(was_called) => return was_called,
            Err(error) => error,
        };
        if let Some(watch) = old {
            // Pausing keeps its checkpoint until the entry is corrected.
            watch.update_state(|state| state.pause("its autoArm entry was edited, and is refused.".into()));
        }
        let WatchContext { host, outbox, .. } = &*self.context;
        let message = sanitize_line(&format!("The autoArm watch {entry} was not armed: {error}"));
        host.warn(format!("session {}: {message}", session.id));
        // The sender id is stored. The message replaces its earlier copy, so that repeated loads do not queue many.
        let key = WatchId::from(format!("standing-{:x}", xxh3_64(entry.as_bytes())));
        let delivery = Delivery::new(format!("[watch] {message}"), Urgency::Passive).with_sender(key.to_sender_id());
        outbox.withdraw_messages(&session.id, &key.to_sender_id());
        outbox.enqueue(&session.id, delivery);
        self.retry_if_daemon(session, key, &message).is_none()
    }

    async fn resume_watch(self: &Arc<Self>, session: &Arc<SessionWatches>, watch: Arc<Watch>) {
        let state = watch.read_state(Clone::clone);
        if state.wait.is_some() && state.job.is_none() {
            // The host stopped before the call returned, so the agent is not waiting.
            return drop(watch.discard());
        }
        if state.has_ended() {
            return watch.publish_output();
        }
        if let Some(wait) = state.wait {
            return self.resume_wait(session, watch, wait.call).await;
        }
        if !state.can_resume() {
            return drop(watch.close(EndReason::HostStopped));
        }
        let entries = get_auto_arm_entries(&self.context.config());
        let is_obsolete = state.auto_arm_entry.as_ref().is_some_and(|entry| !entries.contains(entry));
        if is_obsolete || session.retries.lock().get(&watch.key).is_some_and(|retry| retry.due_at > Instant::now()) {
            return;
        }
        // Null fields are omitted, so that guards see the arguments as a model would send them.
        let mut arguments = json!(state.arguments);
        arguments.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let is_auto_armed = state.auto_arm_entry.is_some();
        let origin = CallOrigin { auto_arm_entry: state.auto_arm_entry, resumed_watch: Some(watch.clone()) };
        if let Err(error) = self.call_tool(session, TOOL_NAME, arguments, origin).await {
            // An earlier release may have accepted arguments that this one refuses, so no retry could succeed. An
            // `autoArm` watch is paused instead, which keeps its checkpoint until its entry is corrected.
            let validation = run_blocking(move || state.arguments.compile_options().map(drop)).await;
            if let (Err(cause), false) = (validation, is_auto_armed) {
                return drop(watch.close(EndReason::Refused(format!("{cause} {INVALID_ARGUMENTS_ADVICE}"))));
            }
            let reason = sanitize_line(&error.to_string());
            self.retry_if_daemon(session, watch.key.clone(), &format!("watch {} is paused ({reason})", state.label));
            watch.update_state(|state| state.pause(reason));
        }
    }

    /// A refusal ends the wait, and so wakes the agent: a paused wait could miss its deadline.
    async fn resume_wait(&self, session: &SessionWatches, watch: Arc<Watch>, call: Value) {
        let origin = CallOrigin { auto_arm_entry: None, resumed_watch: Some(watch.clone()) };
        if let Err(error) = self.call_tool(session, WAIT_TOOL_NAME, call, origin).await {
            watch.close(EndReason::Refused(mask_string(sanitize_line(&error.to_string()))));
        }
    }

    /// Returns `Ok(false)` if the row or the session was unloaded, which is not a denial.
    async fn call_tool(
        &self,
        session: &SessionWatches,
        tool: &str,
        call: Value,
        origin: CallOrigin,
    ) -> Result<bool, HostError> {
        let Some(generation) = self.get_generation(session) else { return Ok(false) };
        let id = DropGuard::new(WatchId::random(), |id| drop(self.take_call_origin(&id)));
        self.table.lock().own_calls.insert(id.clone(), origin);
        match self.context.host.execute_tool(session.id.clone(), id.clone(), tool.into(), call).await {
            Err(_) if self.get_generation(session) != Some(generation) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// The row's generation, or `None` if the tool cannot be called for this load of the session.
    fn get_generation(&self, session: &SessionWatches) -> Option<u64> {
        let (is_closing, table) = (self.context.outbox.is_closing(), self.table.lock());
        let is_current = table.sessions.get(&session.id).is_some_and(|current| std::ptr::eq(&**current, session));
        (table.is_tool_registered && is_current && !is_closing).then_some(table.generation)
    }

    pub(super) async fn supervise_task(self: Arc<Self>, task: WatchTask) {
        let (watch, started_at) = (task.watch.clone(), Instant::now());
        let result = task.run().await.map(|exit| self.handle_source_exit(&watch, exit, started_at.elapsed()));
        self.complete_job(&watch, result).await;
    }

    /// Applies the end of its task to `watch`, and completes its job.
    pub(crate) async fn complete_job(&self, watch: &Arc<Watch>, result: Result<JobOutcome, StopReason>) {
        let is_killed = matches!(result, Err(StopReason::Killed));
        let outcome = match result {
            Err(StopReason::Killed) => JobOutcome { status: JobStatus::Killed, detail: "disarmed".into() },
            Err(StopReason::Suspended) => JobOutcome { status: JobStatus::Killed, detail: "suspended".into() },
            Err(StopReason::Ended(reason)) => {
                watch.close(reason.clone());
                reason.to_job_outcome()
            }
            Ok(outcome) => outcome,
        };
        // Save first: another process may load the session once its jobs have completed. The store logs a failure.
        let _ = watch.update_state(|_| ()).await;
        tracing::debug!(key = %watch.key, status = ?outcome.status, "watch job completed");
        // After a kill by someone other than the agent, the host notifies the agent itself.
        self.context.host.complete_job(watch.key.clone(), outcome, !is_killed);
        watch.end_job();
    }

    /// Restarts a daemon's `autoArm` command, and closes any other watch.
    fn handle_source_exit(self: &Arc<Self>, watch: &Arc<Watch>, exit: SourceExit, uptime: Duration) -> JobOutcome {
        let (outcome, SourceExit { reason, last_lines, is_filtered, failure }) = (exit.reason.to_job_outcome(), exit);
        let (label, should_restart) = watch.read_state(|state| {
            let is_unexpected = outcome.status != JobStatus::Completed || state.arguments.persist == Some(true);
            (state.label.clone(), is_unexpected && state.auto_arm_entry.is_some() && !state.has_ended())
        });
        let session = self.table.lock().sessions.get(&watch.session).cloned().filter(|_| should_restart);
        let retry = session.and_then(|session| {
            if uptime >= BACKOFF_RESET_UPTIME {
                session.retries.lock().remove(&watch.key);
            }
            self.retry_if_daemon(&session, watch.key.clone(), &format!("watch {label} ended ({})", outcome.detail))
        });
        match retry {
            // The journal has every exit; the agent is notified only of the first in a series.
            Some(Retry { failure_count: 2.., .. }) => {}
            Some(_) => drop(watch.update_state(|state| {
                state.status_messages.push(format!("{reason} It is restarted automatically."));
                state.last_lines = if is_filtered { last_lines } else { Vec::new() };
            })),
            None => drop(watch.update_state(|state| {
                let has_unreported_lines = is_filtered || state.phase == Phase::AwaitingExit(None);
                // A command can exit with 0 without doing its work, and only its output says why.
                let has_never_matched = state.arguments.has_pattern() && state.stats.matches == 0;
                if has_unreported_lines && (reason.is_failure() || has_never_matched || state.phase == Phase::Buffering)
                {
                    state.last_lines = last_lines;
                }
                // If the output is short and every line is reported, a selection would only repeat earlier notices.
                state.failure = failure.filter(|report| has_unreported_lines || report.get_search().is_some());
                state.close(reason);
            })),
        }
        outcome
    }

    /// No user reloads a daemon's session, so its failures are journaled and retried. `None` for other sessions.
    fn retry_if_daemon(self: &Arc<Self>, session: &Arc<SessionWatches>, key: WatchId, failure: &str) -> Option<Retry> {
        let write_journal = self.context.outbox.get_journal(&session.id)?;
        let retry = self.schedule_retry(session, key);
        write_journal(&format!("{failure}; restarting it in {} s", retry.delay.as_secs()));
        Some(retry)
    }

    fn schedule_retry(self: &Arc<Self>, session: &Arc<SessionWatches>, key: WatchId) -> Retry {
        let retry = session.record_failure(&key, Instant::now());
        let (supervisor, session) = (self.clone(), session.clone());
        tokio::spawn(async move {
            if let Some(watch) = supervisor.registry.get(&key) {
                watch.wait_until_stopped().await;
            }
            tokio::time::sleep_until(retry.due_at.into()).await;
            // A later failure has its own timer.
            if session.retries.lock().get(&key).is_none_or(|latest| *latest == retry) {
                supervisor.reconcile(session).await;
            }
        });
        retry
    }

    /// Updates `alive_at` of the running watches, from which downtime is measured, and requests the load of sessions
    /// whose watches no process is running.
    pub(crate) async fn run_heartbeat(self: Arc<Self>) {
        let (context, mut stale_before) = (&self.context, UnixMillis(i64::MAX));
        loop {
            let resume_window = Duration::from_millis(context.config().resume_window_ms);
            let interval = (resume_window / 4).clamp(MIN_HEARTBEAT_INTERVAL, MAX_HEARTBEAT_INTERVAL);
            let running = self.registry.list_all().into_iter().filter(|watch| watch.is_running());
            let keys: Vec<_> = running.map(|watch| watch.key.clone()).collect();
            let cutoff = context.outbox.get_resume_cutoff();
            if self.table.lock().is_tool_registered {
                let orphaned = context.store.write(move |db| {
                    repository::mark_alive(db, &keys, UnixMillis::now())?;
                    repository::delete_expired(db, UnixMillis::now())?;
                    repository::list_sessions_alive_between(db, cutoff, stale_before)
                });
                orphaned.await.iter().flatten().for_each(|session| context.outbox.request_load(session));
            }
            // After the first iteration, a watch is orphaned only if it has missed a heartbeat.
            stale_before = UnixMillis::now() - interval;
            tokio::time::sleep(interval).await;
        }
    }
}
