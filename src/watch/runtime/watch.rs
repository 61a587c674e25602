//! One watch of a loaded session: its state, which it keeps in sync with the store, and its job, if it has one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::job_state::{AppliedEdit, EditRequest, JobState, RecentOutput, StopReason};
use super::{context::WatchContext, history_recorder::HistoryRecorder};
use crate::common::time::UnixMillis;
use crate::history::{HistoryWriter, WatchInfo};
use crate::host::{JobId, Jobs, SessionId, WatchId};
use crate::store::{PendingQuery, Save};
use crate::text::secrets::mask_secrets;
use crate::wake::{Delivery, MessageSource, Urgency};
use crate::watch::edit::Edit;
use crate::watch::end_reason::EndReason;
use crate::watch::scan::{JobOutputBuffer, ScanOutput, SourceReader};
use crate::watch::source::{ProcessHandle, StatusPublisher, WatchEnd, WatchStatus};
use crate::watch::state::{FileRowTracker, Phase, Readiness, WatchState, repository};

/// The minimum time between saves that only reading causes. After a crash, a file is read again from the last save.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
/// The maximum age of a line that `job_output` does not have yet. Each append runs on the host's thread.
const JOB_OUTPUT_DELAY: Duration = Duration::from_millis(100);
/// The maximum time for which an unfinished line is withheld from the history, in case it changes.
const PARTIAL_LINE_DELAY: Duration = Duration::from_secs(10);

struct WatchInner {
    state: WatchState,
    job: Option<JobState>,
    job_output: JobOutputBuffer,
    is_job_flush_scheduled: bool,
    history: HistoryRecorder,
    is_partial_flush_scheduled: bool,
    file_rows: FileRowTracker,
    saved_at: Instant,
    is_save_scheduled: bool,
    /// A task publishes the pending notice again when the wait that covers this watch ends.
    is_release_scheduled: bool,
}

impl WatchInner {
    fn is_live(&self) -> bool {
        !self.state.has_ended() && self.job.as_ref().is_some_and(|job| job.get_stop_reason().is_none())
    }
}

pub(crate) struct Watch {
    pub key: WatchId,
    pub session: SessionId,
    pub context: Arc<WatchContext>,
    /// Held from reading the arguments until their edit is applied, so that concurrent edits all take effect.
    pub(super) edit_lock: tokio::sync::Mutex<()>,
    inner: Mutex<WatchInner>,
    status: StatusPublisher,
}

/// `closed_end` is the end of a watch in [`Phase::Closed`], which has no reason.
fn to_status(state: &WatchState, closed_end: WatchEnd) -> WatchStatus {
    let end = match &state.phase {
        Phase::Active | Phase::Buffering => None,
        Phase::Closing(reason) | Phase::AwaitingExit(Some(reason)) => Some(WatchEnd::Reason(reason.clone())),
        Phase::AwaitingExit(None) => Some(WatchEnd::Detached),
        Phase::Closed => Some(closed_end),
    };
    let jobs = [state.job.clone(), state.reported_job.clone()];
    let awaits_ready = state.arguments.has_ready() && state.readiness == Readiness::Waiting;
    let awaits_line = state.arguments.has_until() || awaits_ready;
    let covered_keys =
        state.wait.as_ref().filter(|_| state.pause.is_none()).map_or_default(|wait| wait.list_watch_keys());
    WatchStatus { jobs, awaits_line, end, covered_keys }
}

impl Watch {
    pub(crate) fn new(context: Arc<WatchContext>, key: WatchId, session: SessionId, state: WatchState) -> Arc<Self> {
        let (job_output, saved_at) = (JobOutputBuffer::default(), Instant::now());
        let status = context.statuses.add_watch(key.clone(), session.clone(), to_status(&state, WatchEnd::Discarded));
        let inner = Mutex::new(WatchInner {
            state,
            job: None,
            job_output,
            is_job_flush_scheduled: false,
            history: HistoryRecorder::default(),
            is_partial_flush_scheduled: false,
            file_rows: FileRowTracker::default(),
            saved_at,
            is_save_scheduled: false,
            is_release_scheduled: false,
        });
        Arc::new(Self { key, session, context, edit_lock: Default::default(), inner, status })
    }

    pub(crate) fn read_state<T>(&self, read: impl FnOnce(&WatchState) -> T) -> T {
        read(&self.inner.lock().state)
    }

    /// Applies `update`, saves the state, and publishes any resulting notice.
    pub(crate) fn update_state(self: &Arc<Self>, update: impl FnOnce(&mut WatchState)) -> PendingQuery<()> {
        let mut inner = self.inner.lock();
        // The command's exit may replace an `until` match that has not been published.
        self.status.publish_status(to_status(&inner.state, WatchEnd::Discarded));
        let had_ended = inner.state.has_ended();
        update(&mut inner.state);
        let mut saves =
            if !had_ended && inner.state.has_ended() { self.prepare_releases(&inner.state) } else { Vec::new() };
        saves.extend(self.prepare_save(&mut inner));
        let saved = self.context.store.save(saves);
        self.publish_locked(&mut inner);
        saved
    }

    /// Ends the watch with a last notice. The caller must stop its job, if it has one.
    pub(crate) fn close(self: &Arc<Self>, reason: EndReason) -> PendingQuery<()> {
        self.update_state(|state| state.close(reason))
    }

    /// Ends the watch without a notice.
    pub(crate) fn discard(self: &Arc<Self>) -> PendingQuery<()> {
        let saved = self.update_state(|state| state.phase = Phase::Closed);
        self.context.outbox.withdraw_messages(&self.session, &self.key.to_sender_id());
        saved
    }

    pub(super) fn apply_scan(self: &Arc<Self>, mut scan: ScanOutput) {
        let (mut inner, now) = (self.inner.lock(), UnixMillis::now());
        self.record_output(&mut inner, &mut scan, now);
        inner.state.until_match_count += scan.until_match_count;
        if inner.state.apply_scan(scan, now) {
            self.schedule_save(&mut inner);
        }
    }

    /// Applies an `update` that causes no notice and that a crash may lose.
    pub(crate) fn update_state_lazily(self: &Arc<Self>, update: impl FnOnce(&mut WatchState)) {
        let mut inner = self.inner.lock();
        update(&mut inner.state);
        self.schedule_save(&mut inner);
    }

    fn schedule_save(self: &Arc<Self>, inner: &mut WatchInner) {
        if !std::mem::replace(&mut inner.is_save_scheduled, true) {
            // The minimum delay usually lets a notice save the state first.
            let due = (inner.saved_at + SAVE_INTERVAL).max(Instant::now() + SAVE_INTERVAL / 10);
            let watch = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep_until(due.into()).await;
                let mut inner = watch.inner.lock();
                if inner.is_save_scheduled {
                    watch.context.store.save(watch.prepare_save(&mut inner));
                }
            });
        }
    }

    pub(crate) fn open_history(&self, label: &str, subject: &str, job: &JobId) {
        let (key, session, job_id) = (self.key.to_string(), self.session.to_string(), job.to_string());
        let (label, subject) = (mask_secrets(label).into(), mask_secrets(subject).into());
        let info = WatchInfo { key, session, label, subject, job_id };
        self.inner.lock().history.open_writer(&self.context.history, info);
    }

    /// The command, the absolute path or the job, masked.
    pub(super) fn get_subject(&self) -> String {
        self.inner.lock().history.get_subject().into()
    }

    /// The time since its job started; zero if it has none.
    pub(super) fn get_uptime(&self) -> Duration {
        self.inner.lock().job.as_ref().map_or_default(|job| job.started_at.elapsed())
    }

    /// Passes `edit` to the task. The receiver fails if the watch ends first.
    pub(super) fn request_edit(&self, edit: Edit) -> oneshot::Receiver<AppliedEdit> {
        let (reply, receiver) = oneshot::channel();
        if let Some(job) = &mut self.inner.lock().job {
            job.request_edit(EditRequest { edit, reply });
        }
        receiver
    }

    pub(super) fn take_edit_request(&self) -> Option<EditRequest> {
        self.inner.lock().job.as_mut()?.take_edit_request()
    }

    /// Applies `edit` to the state and to `reader`, and saves the state. Returns `None` if the watch is ending.
    pub(super) fn apply_edit(self: &Arc<Self>, edit: &Edit, reader: &mut SourceReader) -> Option<AppliedEdit> {
        let (mut inner, now) = (self.inner.lock(), UnixMillis::now());
        if inner.is_live() && edit.erases_outcome(&inner.state) {
            self.enqueue_notice(&mut inner);
        }
        if !inner.is_live() {
            return None;
        }
        let effect = edit.apply_to_state(&mut inner.state, &self.context.config(), now);
        let WatchInner { history, state, .. } = &mut *inner;
        history.set_label(&self.context.history, &state.label);
        if inner.state.get_urgency().is_none() {
            self.context.outbox.clear_pending(&self.session, &self.key.to_sender_id());
        }
        let history_times = inner.history.get_window_start()..now + Duration::from_millis(1);
        // The reader runs the patterns, which must not hold the lock that the host's thread takes.
        drop(inner);
        edit.apply_to_reader(reader, effect, Instant::now());
        let recent_output = reader.get_last_run().map_or(RecentOutput::History(history_times), RecentOutput::LastRun);
        let checkpoint = reader.get_checkpoint();
        let saved = self.update_state(|state| state.checkpoint = checkpoint);
        Some(AppliedEdit { effect, saved, recent_files: Vec::new(), baseline_files: Vec::new(), recent_output })
    }

    /// Records `lines` that are not scanned: the first run of a polled command, or a wait's observations.
    pub(crate) fn record_lines(self: &Arc<Self>, lines: &[String]) {
        let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        let text = mask_secrets(&text).into_owned();
        let job_output = JobOutputBuffer { text: text.clone(), gap_before: false };
        let mut scan = ScanOutput { job_output, ..ScanOutput::default() };
        scan.history.push_lines(&None, &text);
        self.record_output(&mut self.inner.lock(), &mut scan, UnixMillis::now());
    }

    /// Appends the withheld unfinished lines to the history, so that a search finds them.
    pub(crate) fn flush_partial_lines(&self) {
        self.inner.lock().history.flush_partial_lines();
    }

    /// Blocks while it compresses, without the lock that a notice needs.
    pub(super) fn compress_history_backlog(&self) {
        let history = self.inner.lock().history.get_writer();
        history.iter().for_each(HistoryWriter::compress_backlog);
    }

    /// Appends the buffered lines to the job's output, and marks the next notice as pending in the outbox.
    pub(super) fn publish_output(self: &Arc<Self>) {
        self.publish_locked(&mut self.inner.lock());
    }

    pub(super) fn begin_job(&self, notify: Arc<Notify>, process: Option<Arc<ProcessHandle>>) {
        self.inner.lock().job = Some(JobState::new(notify, process));
    }

    pub(crate) fn end_job(&self) {
        let mut inner = self.inner.lock();
        inner.history.close_writer();
        inner.job = None;
    }

    pub(crate) fn is_running(&self) -> bool {
        self.inner.lock().job.is_some()
    }

    /// Whether it is running, and is not about to end or to be suspended.
    pub(super) fn is_live(&self) -> bool {
        self.inner.lock().is_live()
    }

    /// Whether its last notice was rendered and its job has ended.
    pub(super) fn is_finished(&self) -> bool {
        let inner = self.inner.lock();
        inner.state.phase == Phase::Closed && inner.job.is_none()
    }

    pub(crate) fn notify_task(&self) {
        self.inner.lock().job.iter().for_each(JobState::notify_task);
    }

    pub(crate) fn get_process(&self) -> Option<Arc<ProcessHandle>> {
        self.inner.lock().job.as_ref()?.process.clone()
    }

    pub(crate) fn stop(self: &Arc<Self>, reason: StopReason) {
        if reason == StopReason::Killed {
            self.discard();
        }
        if let Some(job) = &mut self.inner.lock().job {
            job.request_stop(reason);
        }
    }

    pub(crate) fn get_stop_reason(&self) -> Option<StopReason> {
        self.inner.lock().job.as_ref()?.get_stop_reason().cloned()
    }

    /// Resolves when the watch has no job.
    pub(crate) async fn wait_until_stopped(&self) {
        let Some(mut end) = self.inner.lock().job.as_ref().map(JobState::subscribe_end) else { return };
        let _closed = end.changed().await;
    }

    /// Moves the lines of `scan` to the history and to the job's output. Neither blocks.
    fn record_output(self: &Arc<Self>, inner: &mut WatchInner, scan: &mut ScanOutput, now: UnixMillis) {
        inner.history.record_lines(std::mem::take(&mut scan.history), now);
        if inner.history.has_partial_lines() && !std::mem::replace(&mut inner.is_partial_flush_scheduled, true) {
            let watch = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(PARTIAL_LINE_DELAY).await;
                watch.inner.lock().is_partial_flush_scheduled = false;
                watch.flush_partial_lines();
            });
        }
        inner.job_output.append(std::mem::take(&mut scan.job_output));
        if !inner.job_output.text.is_empty() && !std::mem::replace(&mut inner.is_job_flush_scheduled, true) {
            let watch = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(JOB_OUTPUT_DELAY).await;
                let mut inner = watch.inner.lock();
                inner.is_job_flush_scheduled = false;
                watch.flush_job_output(&mut inner);
            });
        }
    }

    fn enqueue_notice(&self, inner: &mut WatchInner) {
        // The agent may call `job_output` as soon as it has the notice.
        self.flush_job_output(inner);
        let due_at = inner.state.get_final_notice_time(UnixMillis::now());
        let end_reason =
            if let Phase::Closing(reason) = &inner.state.phase { reason.clone() } else { EndReason::MaxEventsReached };
        if let Some(urgency) = inner.state.get_urgency()
            && let Some(text) = inner.state.take_notice(self.context.config().max_notice_bytes)
        {
            // The notice and the checkpoint after it are saved in one transaction, so a crash keeps both or neither.
            let mut notice = Delivery::new(text, urgency).with_sender(self.key.to_sender_id());
            if let Some(due_at) = due_at {
                notice = self.context.outbox.defer_if_overdue(&self.session, notice, due_at);
            }
            self.context.outbox.enqueue_with(&self.session, notice, self.prepare_save(inner));
            self.status.publish_status(to_status(&inner.state, WatchEnd::Reason(EndReason::MaxEventsReached)));
            // A notice can set a timer, for new templates that did not fit.
            if inner.state.get_next_timer().is_some() {
                inner.job.iter().for_each(JobState::notify_task);
            }
            if let (Phase::Closed, Some(job)) = (&inner.state.phase, &mut inner.job) {
                job.request_stop(StopReason::Ended(end_reason));
            }
        }
    }

    fn publish_locked(self: &Arc<Self>, inner: &mut WatchInner) {
        self.status.publish_status(to_status(&inner.state, WatchEnd::Discarded));
        self.flush_job_output(inner);
        if self.defer_to_covering_wait(inner) {
            let sender = self.key.to_sender_id();
            self.context.outbox.mark_pending(&self.session, sender, self.clone(), Urgency::Passive, false);
        } else if inner.state.get_final_notice_time(UnixMillis::now()).is_some() {
            self.enqueue_notice(inner);
        } else if let Some(urgency) = inner.state.get_urgency() {
            let (sender, is_duplicate) = (self.key.to_sender_id(), inner.state.is_duplicate());
            self.context.outbox.mark_pending(&self.session, sender, self.clone(), urgency, is_duplicate);
            if inner.state.has_new_template() {
                self.context.outbox.exempt_from_throttle(&self.session, &self.key.to_sender_id());
            }
        }
        if let (Phase::Closing(reason), Some(job)) = (&inner.state.phase, &mut inner.job)
            && (reason.keeps_process_running() || inner.state.wait.is_some())
        {
            job.request_stop(StopReason::Ended(reason.clone()));
        }
    }

    /// Whether the pending notice joins the wake of a wait that names this watch. The notice stays in the stored state
    /// until a request includes it, so it wakes the agent after all if that wait ends without a wake.
    fn defer_to_covering_wait(self: &Arc<Self>, inner: &mut WatchInner) -> bool {
        let Some(reason) = inner.state.get_deferrable_end() else { return false };
        // A wait observes only the first end, so it would not report a command that fails after its `until` match.
        if reason.is_failure() && self.status.get_end() != Some(WatchEnd::Reason(reason.clone())) {
            return false;
        }
        let Some(mut wait) = self.context.statuses.find_covering_wait(&self.key) else { return false };
        if !std::mem::replace(&mut inner.is_release_scheduled, true) {
            let watch = Arc::downgrade(self);
            tokio::spawn(async move {
                let has_ended = wait.wait_for(|status| status.end.is_some()).await.is_ok();
                if let Some(watch) = watch.upgrade().filter(|_| has_ended) {
                    let mut inner = watch.inner.lock();
                    inner.is_release_scheduled = false;
                    watch.publish_locked(&mut inner);
                }
            });
        }
        true
    }

    /// Queue the result before unlocking `inner`, so that saves stay in order.
    fn prepare_save(&self, inner: &mut WatchInner) -> Vec<Save> {
        (inner.saved_at, inner.is_save_scheduled) = (Instant::now(), false);
        let (key, session, mut state) = (self.key.clone(), self.session.clone(), inner.state.clone());
        let mut saves = inner.file_rows.extract_saves(&key, &mut state);
        saves.push(Save::replace(format!("watch {key}"), move |db| {
            repository::save(db, &key, &session, state, UnixMillis::now())
        }));
        saves
    }

    /// Releases the `event` conditions of a wait that has just ended.
    fn prepare_releases(&self, state: &WatchState) -> Vec<Save> {
        let has_timed_out = state.has_wait_timed_out();
        let prepare_release = |(key, is_reported)| {
            let (context, session) = (self.context.clone(), self.session.clone());
            Save::append(move |db| context.events.release_condition(db, &session, &key, is_reported, has_timed_out))
        };
        state.list_event_conditions(&self.key).into_iter().map(prepare_release).collect()
    }

    fn flush_job_output(&self, inner: &mut WatchInner) {
        let JobOutputBuffer { text, gap_before } = std::mem::take(&mut inner.job_output);
        if !text.is_empty() {
            self.context.host.append_to_job(self.key.clone(), text, gap_before);
        }
    }
}

impl MessageSource for Watch {
    fn render_message(&self) -> BoxFuture<'static, ()> {
        self.enqueue_notice(&mut self.inner.lock());
        Box::pin(async {})
    }
}
