//! A watch's running job, and the requests to stop or to edit it that its task has yet to handle.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, oneshot, watch};

use crate::watch::edit::{Edit, EditEffect};
use crate::watch::{end_reason::EndReason, source::ProcessHandle};
use crate::{common::time::UnixMillis, store::PendingQuery, tail::RecentFile};

/// Why a task must stop before its source ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StopReason {
    /// The job ends, and the watch stays stored to be resumed.
    Suspended,
    Ended(EndReason),
    /// `job_kill`: no further notice may be delivered. It overrides the other reasons.
    Killed,
}

pub(super) struct EditRequest {
    pub edit: Edit,
    pub reply: oneshot::Sender<AppliedEdit>,
}

pub(super) struct AppliedEdit {
    pub effect: EditEffect,
    pub saved: PendingQuery<()>,
    pub recent_files: Vec<RecentFile>,
    pub baseline_files: Vec<RecentFile>,
    pub recent_output: RecentOutput,
}

/// The last output before an edit.
pub(super) enum RecentOutput {
    /// A poll's history lacks the lines that did not change.
    LastRun(String),
    /// The times at which the history got it.
    History(Range<UnixMillis>),
}

/// Exists from the start of the watch's job to its end.
pub(super) struct JobState {
    pub process: Option<Arc<ProcessHandle>>,
    pub started_at: Instant,
    /// Wakes the task when the source has output or the watch must stop.
    notify: Arc<Notify>,
    stop_reason: Option<StopReason>,
    /// The task applies it between two reads.
    edit_request: Option<EditRequest>,
    /// Dropping it wakes the receivers of [`Self::subscribe_end`].
    end_signal: watch::Sender<()>,
}

impl JobState {
    pub(super) fn new(notify: Arc<Notify>, process: Option<Arc<ProcessHandle>>) -> Self {
        let (stop_reason, edit_request, end_signal) = Default::default();
        Self { process, started_at: Instant::now(), notify, stop_reason, edit_request, end_signal }
    }

    pub(super) fn notify_task(&self) {
        self.notify.notify_one();
    }

    pub(super) fn subscribe_end(&self) -> watch::Receiver<()> {
        self.end_signal.subscribe()
    }

    pub(super) fn request_edit(&mut self, request: EditRequest) {
        self.edit_request = Some(request);
        self.notify_task();
    }

    pub(super) fn take_edit_request(&mut self) -> Option<EditRequest> {
        self.edit_request.take()
    }

    pub(super) fn get_stop_reason(&self) -> Option<&StopReason> {
        self.stop_reason.as_ref()
    }

    pub(super) fn request_stop(&mut self, reason: StopReason) {
        match (&self.stop_reason, &reason) {
            (Some(StopReason::Killed), _) | (Some(StopReason::Ended(_)), StopReason::Ended(_)) => {}
            _ => self.stop_reason = Some(reason),
        }
        if !matches!(&self.stop_reason, Some(StopReason::Ended(reason)) if reason.keeps_process_running()) {
            self.process.iter().for_each(|process| process.terminate());
        }
        self.notify_task();
    }
}
