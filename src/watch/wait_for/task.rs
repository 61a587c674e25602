//! The task that applies a wait's observations and its deadline, until the wait ends or is stopped.

use std::sync::Arc;

use futures_util::{StreamExt, future::OptionFuture};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::progress::{ConditionProgress, WaitProgress};
use super::render::{format_job_lines, render_cancellation};
use super::{observation::ConditionState, probe_set::ProbeSet};
use crate::common::time::UnixMillis;
use crate::wake::{Delivery, Urgency};
use crate::watch::end_reason::{EndReason, WaitOutcome};
use crate::watch::runtime::{CLOCK_CHECK_INTERVAL, StopReason, Watch};
use crate::watch::state::WatchState;

pub(super) struct WaitTask {
    pub watch: Arc<Watch>,
    pub notify: Arc<Notify>,
    pub probes: ProbeSet,
    /// Receives the observations, so that they are sanitized without the watch's lock.
    pub progress: WaitProgress,
}

impl WaitTask {
    /// Returns when the probes are closed. A wait that ends stops its own job.
    pub(super) async fn run(mut self) -> StopReason {
        // `timeout_s` on the monotonic clock, so that setting the wall clock back does not extend it.
        let remaining = self.watch.read_state(|state| state.get_remaining_time(UnixMillis::now()));
        let expiry = remaining.and_then(|time| Instant::now().checked_add(time));
        let mut holds = std::mem::take(&mut self.probes.timeout_holds);
        let reason = loop {
            if let Some(reason) = self.watch.get_stop_reason() {
                break reason;
            }
            let remaining = self.watch.read_state(|state| state.get_remaining_time(UnixMillis::now()));
            let is_due =
                remaining.is_some_and(|time| time.is_zero()) || expiry.is_some_and(|time| time <= Instant::now());
            if is_due && holds.is_empty() {
                self.handle_deadline().await;
                continue;
            }
            let check_at = remaining.map(|time| Instant::now() + time.min(CLOCK_CHECK_INTERVAL));
            tokio::select! {
                report = self.probes.receive_report() => {
                    report.apply(&mut self.progress);
                    self.publish_progress(None);
                }
                () = self.notify.notified() => {}
                Some(()) = OptionFuture::from(check_at.into_iter().chain(expiry).min().map(sleep_until)), if !is_due => {}
                _ = holds.next(), if is_due => {}
            }
        };
        if reason == StopReason::Killed {
            self.report_ended_jobs();
        }
        self.probes.close(reason != StopReason::Suspended || self.watch.read_state(WatchState::has_ended)).await;
        reason
    }

    /// The host sent no completion notice for a job that ended while a probe observed it.
    fn report_ended_jobs(&self) {
        let Self { watch, progress, .. } = self;
        let is_ended_job = |(index, condition): (usize, &ConditionProgress)| {
            condition.state != ConditionState::Pending
                && progress.call["conditions"][index]["job_id"].as_str().is_some_and(|id| !id.is_empty())
        };
        if let Some(job) = watch.read_state(|state| state.job.clone())
            && progress.conditions.iter().enumerate().any(is_ended_job)
        {
            let text = render_cancellation(progress, &job, watch.context.config().max_notice_bytes);
            watch.context.outbox.enqueue(&watch.session, Delivery::new(text, Urgency::Passive));
        }
    }

    async fn handle_deadline(&mut self) {
        self.probes.collect_deadline_observations(&mut self.progress).await;
        self.publish_progress(Some(WaitOutcome::TimedOut));
    }

    /// Copies `progress` to the watch. That ends with the outcome of its conditions, or else with `fallback`.
    pub(super) fn publish_progress(&self, fallback: Option<WaitOutcome>) {
        let Self { watch, progress, .. } = self;
        // The host's shutdown ends the jobs and processes that the probes observe.
        if watch.get_stop_reason().is_some() {
            return;
        }
        let previous = watch.read_state(|state| state.wait.as_ref().map_or_default(|wait| wait.conditions.clone()));
        let (mut lines, mut needs_save) = (Vec::new(), false);
        for (index, (old, new)) in previous.iter().zip(&progress.conditions).enumerate() {
            needs_save |= (old.state, &old.checkpoint) != (new.state, &new.checkpoint);
            if (old.state, &old.summary, &old.output) != (new.state, &new.summary, &new.output) {
                lines.extend(format_job_lines(index, new));
            }
        }
        let end_reason = progress.get_outcome().or(fallback).map(EndReason::WaitEnded);
        lines.extend(end_reason.as_ref().map(EndReason::to_string));
        watch.record_lines(&lines);
        let merge = |state: &mut WatchState| {
            state.wait.iter_mut().for_each(|wait| wait.merge_conditions(&progress.conditions));
        };
        if needs_save || end_reason.is_some() {
            watch.update_state(|state| {
                merge(state);
                end_reason.into_iter().for_each(|reason| state.close(reason));
            });
        } else {
            watch.update_state_lazily(merge);
        }
    }
}
