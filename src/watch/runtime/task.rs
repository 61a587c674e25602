//! The task that reads a watch's source until the source ends or the watch is stopped.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};

use super::authorize::Authorizer;
use super::job_state::{AppliedEdit, EditRequest, StopReason};
use super::watch::Watch;
use super::{baseline::MAX_BASELINE_FILES, recent_lines::MAX_RECENT_FILES};
use crate::common::time::UnixMillis;
use crate::host::ProcessExit;
use crate::text::{self, failure::FailureReport};
use crate::watch::{
    end_reason::EndReason, notice::Debouncer, scan::SourceReader, source::ReadStatus, state::WatchState,
};

/// A service manager signals the host and its children together. If a child exits first, the task waits this long for
/// the host's shutdown before it reports the exit.
pub(crate) const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_millis(250);
/// Timers use the wall clock, which unlike the monotonic clock advances while the machine is suspended.
pub(crate) const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The maximum time on the blocking thread, which delays lines that are already debouncing.
const MAX_READ_SLICE: Duration = Duration::from_millis(10);
/// A shell's exit codes for a child that SIGINT or SIGTERM terminated.
const SIGNAL_EXIT_CODES: [i64; 2] = [130, 143];

pub(crate) struct WatchTask {
    pub(super) watch: Arc<Watch>,
    pub(super) notify: Arc<Notify>,
    pub(super) reader: SourceReader,
    /// Dropped once the source's backlog has been read and published.
    pub(super) catch_up_signal: Option<oneshot::Sender<()>>,
    pub(super) has_reported_denial: bool,
}

/// A source that ended without being stopped.
pub(super) struct SourceExit {
    pub reason: EndReason,
    pub last_lines: Vec<String>,
    pub is_filtered: bool,
    pub failure: Option<FailureReport>,
}

impl WatchTask {
    /// Returns how the source ended, or why the watch was stopped first.
    pub(super) async fn run(self) -> Result<SourceExit, StopReason> {
        let watch = self.watch.clone();
        // A separate tokio task, so that a panic ends only this watch and is reported.
        let exit = tokio::spawn(self.read_until_end()).await.ok().flatten();
        match &exit {
            _ if watch.get_stop_reason().is_some() => {}
            Some(exit) if is_signal_exit(&exit.reason) => tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await,
            Some(_) => {
                if let Some(hint) = watch.get_process().and_then(|process| process.get_denial_hint()) {
                    watch.update_state(|state| state.status_messages.push(hint));
                }
            }
            None => {
                // The panic's message is not logged, because it may quote a line.
                tracing::error!(key = %watch.key, "a watch task panicked");
                watch.stop(StopReason::Ended(EndReason::InternalError));
            }
        }
        watch.get_stop_reason().map_or(exit.ok_or(StopReason::Suspended), Err)
    }

    /// Returns `None` if the watch was stopped or the reader panicked.
    async fn read_until_end(mut self) -> Option<SourceExit> {
        let (watch, start) = (self.watch.clone(), Instant::now());
        let is_command = watch.read_state(|state| state.arguments.owns_process());
        let mut debouncer = Debouncer::new(is_command, watch.context.config().poll_interval(), start);
        // `timeout_s` on the monotonic clock, so that setting the wall clock back does not extend it.
        let get_expiry =
            || watch.read_state(|state| state.get_remaining_time(UnixMillis::now())).map(|time| Instant::now() + time);
        let mut expiry = get_expiry();
        let mut end_reason = None;
        while watch.get_stop_reason().is_none() || self.reader.source.begin_shutdown() {
            if expiry.take_if(|time| *time <= Instant::now()).is_some() {
                watch.update_state(|state| state.deadline = state.deadline.min(Some(UnixMillis::now())));
            }
            let request = watch.take_edit_request();
            let (output, status);
            ((output, status), self) = tokio::task::spawn_blocking(move || (self.read_slice(), self)).await.ok()?;
            if let Some(awaits_context) = output {
                debouncer.record_output(Instant::now(), awaits_context);
            }
            let caught_up = self.catch_up_signal.take_if(|_| matches!(status, ReadStatus::Idle(_)));
            let is_due = debouncer.take_due(Instant::now()) || (caught_up.is_some() && !is_command);
            if is_due && !matches!(status, ReadStatus::Ended(_)) {
                watch.publish_output();
            }
            drop(caught_up);
            // After a read, so that the output from before the call is tested against the old patterns.
            if let Some(request) = request.filter(|_| !matches!(status, ReadStatus::Ended(_))) {
                self = tokio::task::spawn_blocking(move || self.apply_edit(request)).await.ok()?;
                expiry = get_expiry();
                self.notify.notify_one();
            }
            match status {
                ReadStatus::More => {}
                ReadStatus::Ended(reason) => {
                    end_reason = Some(reason);
                    break;
                }
                ReadStatus::NeedsAuthorization(path) => self.authorize_path(&path).await,
                ReadStatus::Idle(next_poll_at) => {
                    let get_delay = |due: UnixMillis| due.duration_since(UnixMillis::now()).min(CLOCK_CHECK_INTERVAL);
                    let timer = watch.read_state(WatchState::get_next_timer).map(|due| Instant::now() + get_delay(due));
                    match [next_poll_at, debouncer.get_deadline(), timer, expiry].into_iter().flatten().min() {
                        Some(time) => drop(tokio::time::timeout_at(time.into(), self.notify.notified()).await),
                        None => self.notify.notified().await,
                    }
                }
            }
        }
        // Closing a file can block, on a network file system or if it was deleted.
        tokio::task::spawn_blocking(move || end_reason.map(|reason| self.into_exit(reason))).await.ok()?
    }

    fn into_exit(self, reason: EndReason) -> SourceExit {
        let (reader, max_bytes) = (self.reader, self.watch.context.config().max_notice_bytes);
        let failure = reason.is_failure().then(|| reader.get_failure_report(max_bytes)).flatten();
        SourceExit { reason, last_lines: reader.get_last_lines(), is_filtered: reader.is_filtered(), failure }
    }

    fn apply_edit(mut self, EditRequest { edit, reply }: EditRequest) -> Self {
        if let Some(applied) = self.watch.apply_edit(&edit, &mut self.reader) {
            let list_files = |max_count| self.reader.source.list_recent_files(max_count);
            let (recent_files, baseline_files) = (list_files(MAX_RECENT_FILES), list_files(MAX_BASELINE_FILES));
            let _call_was_cancelled = reply.send(AppliedEdit { recent_files, baseline_files, ..applied });
        }
        self
    }

    async fn authorize_path(&mut self, path: &Path) {
        let watch = &self.watch;
        let authorizer = Authorizer { host: &watch.context.host, session: &watch.session, call: None };
        let result = authorizer.authorize_file(path).await;
        let can_continue = self.reader.source.apply_authorization(result.is_ok());
        let (Err(error), path) = (result, path.display()) else { return };
        if !can_continue {
            watch.stop(StopReason::Ended(EndReason::Refused(format!("Its path now leads to {path}: {error}"))));
        } else if !std::mem::replace(&mut self.has_reported_denial, true) {
            let message = format!("{path} is not followed, nor is any other file that is refused: {error}");
            watch.update_state(|state| state.status_messages.push(text::sanitize_line(&message)));
        }
    }

    /// Reads until there is output, for at most [`MAX_READ_SLICE`]: a backlog without matches is faster on one thread.
    /// If there was output, the first value says whether more of its context is likely to follow.
    fn read_slice(&mut self) -> (Option<bool>, ReadStatus) {
        let (start, notice_bytes) = (Instant::now(), self.watch.context.config().max_notice_bytes);
        loop {
            match self.read_once(notice_bytes) {
                (None, ReadStatus::More)
                    if start.elapsed() < MAX_READ_SLICE && self.watch.get_stop_reason().is_none() => {}
                result => return result,
            }
        }
    }

    fn read_once(&mut self, notice_bytes: usize) -> (Option<bool>, ReadStatus) {
        let Self { watch, reader, .. } = self;
        // Before the read, so that it never comes between a match and its wake.
        watch.compress_history_backlog();
        let (scan, status) = reader.read(Instant::now(), notice_bytes);
        let has_output = scan.batch.has_lines() || scan.batch.has_pending_output() || !scan.warnings.is_empty();
        let output = has_output.then_some(scan.awaits_context);
        let (has_until_match, has_exit_change) = (scan.has_until_match, scan.exit_change.is_some());
        watch.apply_scan(scan);
        if has_exit_change {
            watch.update_state(|state| state.explain_exit_change(reader.get_last_lines()));
        } else if has_until_match && !matches!(status, ReadStatus::Ended(_)) {
            watch.update_state(|_| ());
        }
        // Timers fire only when the source is idle, so that an unread line that arrived in time still prevents them.
        if matches!(status, ReadStatus::Idle(_))
            && watch.read_state(WatchState::get_next_timer).is_some_and(|due| due <= UnixMillis::now())
        {
            let source_status = reader.get_status();
            watch.update_state(|state| state.fire_timer(UnixMillis::now(), &source_status, reader.get_last_lines()));
        }
        (output, status)
    }
}

fn is_signal_exit(reason: &EndReason) -> bool {
    matches!(reason, EndReason::Exited(ProcessExit::Signal { .. }))
        || matches!(reason, EndReason::Exited(ProcessExit::Code { code }) if SIGNAL_EXIT_CODES.contains(code))
}
