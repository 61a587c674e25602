//! The state machine of one watch: scan output and time go in, and notices come out. No I/O and no clock.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use super::stats::WatchStats;
use crate::common::time::UnixMillis;
use crate::host::{JobId, WatchId, schema::non_blank};
use crate::text::failure::FailureReport;
use crate::text::template::TemplateRow;
use crate::wake::Urgency;
use crate::watch::arguments::{SourceKind, WatchArguments, to_duration};
use crate::watch::end_reason::{EndReason, WaitOutcome};
use crate::watch::notice::{Batch, MessageList, Notice, SearchFilter, ShownTemplates};
use crate::watch::scan::{ScanOutput, WarningKind};
use crate::watch::trigger::{IdleTimeout, IdleTimer, MatchCounter, NoveltyTrigger, QuotaClass, Threshold, WakeQuota};
use crate::watch::wait_for::progress::{WaitProgress, get_condition_key};
use crate::watch::wait_for::{observation::ConditionState, render::WaitNotice};
use crate::watch::{config::Config, source::SourceCheckpoint};

const BUDGET_SPENT_MESSAGE: &str = "max_events is spent, so later lines are held. The watch goes on";
const READY_MESSAGE: &str = "`ready` matched. The watch goes on, and wakes you when `pattern` matches.";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Each match causes a notice.
    #[default]
    Active,
    /// Lines are buffered until `until` matches or the command exits.
    Buffering,
    /// Matching has stopped and the command is still running. Holds the reason until a notice has reported it.
    AwaitingExit(Option<EndReason>),
    /// The last notice is pending.
    Closing(EndReason),
    Closed,
}

/// The progress of the `ready` argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Readiness {
    #[default]
    Waiting,
    /// No notice has reported the match yet.
    Matched,
    Reported,
}

#[derive(Clone, Debug)]
pub(crate) struct Pause {
    pub reason: String,
    pub(super) is_reported: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WatchState {
    /// Its paths are absolute, so that they do not depend on the session's working directory.
    pub arguments: WatchArguments,
    pub label: String,
    /// The `autoArm` entry that started the watch, as JSON.
    pub auto_arm_entry: Option<String>,
    pub phase: Phase,
    pub readiness: Readiness,
    /// `None` is no limit.
    pub remaining_events: Option<u64>,
    /// The lines before `checkpoint` that no notice has reported.
    pub batch: Batch,
    pub checkpoint: Option<SourceCheckpoint>,
    /// The fingerprints of the last notice that was not a duplicate.
    pub(super) last_fingerprints: BTreeSet<u64>,
    pub(super) shown_templates: ShownTemplates,
    pub deadline: Option<UnixMillis>,
    pub(super) idle_timer: IdleTimer,
    /// The source's last lines, matched or not, for the next notice.
    pub last_lines: Vec<String>,
    /// Why a command that has no pattern failed, for the next notice.
    pub failure: Option<FailureReport>,
    pub job: Option<JobId>,
    /// The job id that was last reported to the agent.
    pub reported_job: Option<JobId>,
    pub pause: Option<Pause>,
    /// Messages about the watch itself. They wake the agent in [`Phase::Buffering`] too.
    pub status_messages: MessageList,
    /// One of `status_messages` is a change of a polled command's exit status, which counts against `max_events`.
    pub(super) has_exit_change: bool,
    pub(super) reported_warnings: BTreeSet<WarningKind>,
    /// A notice has reported a match, or that there was none for too long.
    pub has_fired: bool,
    pub stats: WatchStats,
    /// The matches of `until` or `ready` that count towards `until_count`.
    pub until_match_count: u64,
    /// For `min_count`. With `wake_on: "new"` it counts only alerts.
    pub(super) match_counter: MatchCounter,
    /// With `wake_on: "new"`, it receives the lines in place of `batch`. It is kept if an edit changes `wake_on`.
    pub(super) novelty: Option<Box<NoveltyTrigger>>,
    /// The latest [`ScanOutput::removal_message`] that did not wake the agent, for the next notice.
    pub(super) held_removal_message: Option<String>,
    /// Bounds how often a new template in `batch` is exempt from the outbox's throttle.
    pub(super) exemption_quota: WakeQuota,
    /// For [`SourceKind::Wait`], in place of `batch` and `checkpoint`.
    pub wait: Option<Box<WaitProgress>>,
}

impl WatchState {
    pub(crate) fn new(arguments: WatchArguments, label: String, config: &Config, now: UnixMillis) -> Self {
        let default_max_events = if arguments.wakes_on_new() { 0 } else { config.default_max_events };
        let max_events = arguments.max_events.unwrap_or(default_max_events);
        Self {
            deadline: to_duration(arguments.timeout_s).map(|timeout| now + timeout),
            phase: if arguments.buffers_lines() { Phase::Buffering } else { Phase::Active },
            arguments,
            label,
            batch: Batch::new(config.max_notice_bytes),
            remaining_events: (max_events > 0).then_some(max_events),
            idle_timer: IdleTimer { last_match_at: now, last_byte_at: now, ..IdleTimer::default() },
            ..Self::default()
        }
    }

    pub(crate) fn is_matching(&self) -> bool {
        matches!(self.phase, Phase::Active | Phase::Buffering)
    }

    pub(crate) fn awaits_ready(&self) -> bool {
        self.arguments.has_ready() && self.readiness != Readiness::Reported
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Closing(_) | Phase::Closed)
    }

    pub(crate) fn has_wait_timed_out(&self) -> bool {
        matches!(self.phase, Phase::Closing(EndReason::WaitEnded(WaitOutcome::TimedOut)))
    }

    pub(crate) fn is_event_budget_spent(&self) -> bool {
        self.remaining_events == Some(0)
    }

    /// Running a command again may have side effects, so that requires `persist` or an `autoArm` entry. A poll is
    /// repeated anyway, so `persist` is its default.
    pub(crate) fn can_resume(&self) -> bool {
        match self.arguments.source {
            SourceKind::File | SourceKind::Wait => true,
            SourceKind::Command => {
                self.arguments.persist.unwrap_or(!self.arguments.owns_process()) || self.auto_arm_entry.is_some()
            }
            SourceKind::Job | SourceKind::Browser => false,
        }
    }

    /// Whether it waits for its session's next turn after a long downtime. A wait may be due later, so it resumes.
    pub(crate) fn is_deferrable(&self) -> bool {
        self.wait.is_none()
    }

    /// The end that the next notice reports, unless that notice also has a match that would wake the agent by itself.
    pub(crate) fn get_deferrable_end(&self) -> Option<&EndReason> {
        let (Phase::Closing(reason) | Phase::AwaitingExit(Some(reason))) = &self.phase else { return None };
        let arguments = &self.arguments;
        let wakes_on_match = (arguments.has_pattern() || arguments.wakes_on_new()) && !arguments.buffers_lines();
        let has_matches = wakes_on_match && self.count_held_matches() > self.until_match_count;
        (!has_matches && self.readiness != Readiness::Matched).then_some(reason)
    }

    /// When the last notice of a wait became due. `None` for other notices, which can grow until they are rendered.
    pub(crate) fn get_final_notice_time(&self, now: UnixMillis) -> Option<UnixMillis> {
        let wait = self.wait.as_ref().filter(|_| self.has_ended())?;
        [wait.get_decision_time(), self.deadline, Some(now)].into_iter().flatten().min()
    }

    /// The key of each `event` condition of the ended wait `key`, and whether its last notice or its call's result shows
    /// the event.
    pub(crate) fn list_event_conditions(&self, key: &WatchId) -> Vec<(WatchId, bool)> {
        let Some(wait) = &self.wait else { return Vec::new() };
        let is_killed = self.phase == Phase::Closed && self.job.is_some();
        let events =
            wait.conditions.iter().enumerate().filter(|(index, _)| wait.call["conditions"][index]["event"].is_string());
        let is_reported = |state| !is_killed && state != ConditionState::Pending;
        events.map(|(index, condition)| (get_condition_key(key, index), is_reported(condition.state))).collect()
    }

    /// Returns whether the state changed.
    pub(crate) fn apply_scan(&mut self, mut scan: ScanOutput, now: UnixMillis) -> bool {
        if !self.is_matching() {
            return false;
        }
        let has_output = scan.byte_count > 0 || scan.batch.has_pending_output() || !scan.warnings.is_empty();
        let has_changed = has_output || scan.checkpoint != self.checkpoint;
        if let Some(novelty) = &mut self.novelty {
            novelty.record_resumption(self.idle_timer.last_byte_at, now);
        }
        if let Some(message) = scan.removal_message.take() {
            self.record_removal(message, &mut scan.batch, now);
        }
        self.idle_timer.record_bytes(scan.byte_count, now);
        self.stats.record_scan(scan.line_count, &scan.batch, now);
        // A line that is buffered from the start resets the idle timer only if `quiet_s` is set and `until` is not.
        let (is_spent, arguments) = (self.is_event_budget_spent(), &self.arguments);
        let resets_timer = !arguments.buffers_lines() || (arguments.quiet_s.is_some() && !arguments.has_until());
        if scan.batch.match_count > 0 && resets_timer {
            self.idle_timer.record_match(now);
        }
        self.add_batch(mem::take(&mut scan.batch), scan.has_until_match || scan.has_ready_match, now);
        let arguments = &self.arguments;
        self.checkpoint = scan.checkpoint;
        if let Some(message) = scan.exit_change {
            let messages = if is_spent { &mut self.batch.warnings } else { &mut self.status_messages };
            messages.push(message);
            self.has_exit_change |= !is_spent;
        }
        // `Phase::Buffering` does not report the batch, so promote its warnings to `status_messages`: lost or
        // undecodable input may have hidden the `until` match. A poll's batch also lists its changes there, and those
        // count against `max_events`.
        let is_promoted = self.phase == Phase::Buffering && arguments.exit_only != Some(true);
        if is_promoted && !(is_spent && to_duration(arguments.every_s).is_some()) {
            self.status_messages.append(mem::take(&mut self.batch.warnings));
        }
        let messages = if is_promoted { &mut self.status_messages } else { &mut self.batch.warnings };
        let new_warnings = scan.warnings.into_iter().filter(|(kind, _)| self.reported_warnings.insert(*kind));
        new_warnings.for_each(|(_, message)| messages.push(message));
        if scan.has_ready_match {
            self.readiness = Readiness::Matched;
        }
        if scan.has_until_match {
            self.stop_matching(EndReason::UntilMatched);
        }
        has_changed
    }

    /// A removed line is not a new template, and does not count towards `min_count`.
    fn record_removal(&mut self, message: String, batch: &mut Batch, now: UnixMillis) {
        if !self.arguments.wakes_on_new() && self.get_threshold().is_none() {
            self.held_removal_message = None;
            return batch.warnings.push(message);
        }
        batch.match_count -= 1;
        self.held_removal_message = Some(message);
        if self.arguments.wakes_on_new() {
            // A digest reports it at the latest.
            self.get_or_create_novelty(now).started_at.get_or_insert(now);
        }
    }

    fn get_or_create_novelty(&mut self, now: UnixMillis) -> &mut NoveltyTrigger {
        self.novelty.get_or_insert_with(|| NoveltyTrigger::new(now).into())
    }

    fn add_batch(&mut self, mut batch: Batch, has_awaited_match: bool, now: UnixMillis) {
        let mut count = batch.match_count;
        let is_late_context =
            count == 0 && self.novelty.as_ref().is_some_and(|novelty| novelty.is_last_record_reported);
        let is_sent_as_lines = has_awaited_match || is_late_context || self.phase != Phase::Active;
        if self.arguments.wakes_on_new() && batch.has_lines() && !is_sent_as_lines {
            let novelty = self.novelty.get_or_insert_with(|| NoveltyTrigger::new(now).into());
            count = novelty.record_batch(&batch, &self.shown_templates, now);
            batch = Batch { warnings: batch.warnings, step_limit_count: batch.step_limit_count, ..Batch::default() };
        }
        if let Some(threshold) = self.get_threshold().filter(|_| count > 0) {
            self.match_counter.record_matches(count, threshold, now);
        }
        if batch.has_lines() {
            self.batch.started_at.get_or_insert(now);
        }
        self.batch.append(batch);
    }

    /// Makes the templates of `rows` known to `wake_on: "new"`.
    pub(crate) fn learn_baseline(&mut self, rows: &[TemplateRow], now: UnixMillis) {
        self.get_or_create_novelty(now).learn_baseline(rows, now);
    }

    /// The number of matches that no notice has reported.
    pub(crate) fn count_held_matches(&self) -> u64 {
        self.batch.match_count + self.novelty.as_ref().map_or(0, |novelty| novelty.match_count)
    }

    fn get_threshold(&self) -> Option<Threshold> {
        Threshold::from_arguments(&self.arguments)
    }

    fn is_count_reached(&self) -> bool {
        self.match_counter.is_reached || self.get_threshold().is_none()
    }

    /// When the alerts of `novelty` may wake the agent, and when its digest is due.
    fn get_novelty_times(&self) -> [Option<UnixMillis>; 2] {
        self.novelty.as_ref().filter(|_| self.phase == Phase::Active).map_or_default(|novelty| {
            [novelty.get_alert_time().filter(|_| self.is_count_reached()), novelty.get_digest_time()]
        })
    }

    /// Whether `time`, one of [`Self::get_novelty_times`], has come.
    fn is_novelty_due(&self, time: &Option<UnixMillis>) -> bool {
        time.zip(self.novelty.as_ref()).is_some_and(|(time, novelty)| time <= novelty.observed_at)
    }

    /// Whether alerts wait for a timer, because they did not fit in a notice or their quota is spent.
    pub(crate) fn has_deferred_alerts(&self) -> bool {
        let [alert_time, _] = self.get_novelty_times();
        alert_time.is_some() && !self.is_novelty_due(&alert_time)
    }

    /// Whether the next notice has an alert or a template that was not shown, which the outbox must not hold back.
    pub(crate) fn has_new_template(&self) -> bool {
        let has_quota = |class| self.exemption_quota.get_available_time(class) <= self.idle_timer.last_byte_at;
        self.is_novelty_due(&self.get_novelty_times()[0]) || self.list_new_classes().into_iter().any(has_quota)
    }

    /// The classes of the templates in `batch` that were not shown, if `batch` wakes the agent.
    fn list_new_classes(&self) -> Vec<QuotaClass> {
        if self.phase != Phase::Active || self.batch.match_count == 0 || !self.is_count_reached() {
            return Vec::new();
        }
        self.batch.list_new_severities(&self.shown_templates).into_iter().map(QuotaClass::Template).collect()
    }

    /// Records that the call's result showed a matching line.
    pub(crate) fn record_initial_match(&mut self, now: UnixMillis) {
        if self.phase == Phase::Active && self.arguments.awaits_match() {
            self.idle_timer.record_match(now);
        }
    }

    /// Adds a poll's `last_lines` to the next notice, if that reports a change of its exit status.
    pub(crate) fn explain_exit_change(&mut self, last_lines: Vec<String>) {
        if self.has_exit_change {
            self.last_lines = last_lines;
        }
    }

    /// The time until `deadline`, capped at `timeout_s` in case the clock was set back.
    pub(crate) fn get_remaining_time(&self, now: UnixMillis) -> Option<Duration> {
        Some(self.deadline?.duration_since(now).min(to_duration(self.arguments.timeout_s)?))
    }

    /// The earliest time at which [`Self::fire_timer`] has an effect.
    pub(crate) fn get_next_timer(&self) -> Option<UnixMillis> {
        let novelty_times = self.get_novelty_times().into_iter().filter(|time| !self.is_novelty_due(time));
        novelty_times.chain([self.get_next_timeout()]).flatten().min()
    }

    /// The earlier of `timeout_s` and the idle timeout.
    fn get_next_timeout(&self) -> Option<UnixMillis> {
        let timeout = match self.arguments.quiet_s {
            None if self.awaits_ready() => IdleTimeout::UntilFirstMatch,
            None if self.arguments.wakes_on_new() => IdleTimeout::Disabled,
            None if self.remaining_events.is_none_or(|count| count == 0) => IdleTimeout::Disabled,
            None if self.arguments.awaits_match() => IdleTimeout::UntilFirstMatch,
            None => IdleTimeout::BetweenReads,
            quiet_s => to_duration(quiet_s).map_or(IdleTimeout::Disabled, IdleTimeout::BetweenMatches),
        };
        self.deadline.into_iter().chain(self.idle_timer.get_deadline(timeout)).min().filter(|_| self.is_matching())
    }

    /// Reports that `timeout_s` or the idle timeout has passed, if one has. Makes a digest or a deferred alert due.
    pub(crate) fn fire_timer(&mut self, now: UnixMillis, source_status: &str, last_lines: Vec<String>) {
        self.novelty.iter_mut().for_each(|novelty| novelty.fire_timer(&self.shown_templates, now));
        if self.get_next_timeout().is_none_or(|due| due > now) {
            return;
        }
        self.last_lines = last_lines;
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.stop_matching(EndReason::TimedOut);
        } else {
            self.status_messages.push(self.idle_timer.report_timeout(source_status, now));
        }
    }

    /// Whether the next notice has only matches that the last one had, apart from their timestamps.
    pub(crate) fn is_duplicate(&self) -> bool {
        let has_messages = !self.status_messages.items.is_empty() || !self.batch.warnings.items.is_empty();
        let fingerprints = self.batch.get_fingerprints().filter(|_| self.phase == Phase::Active && !has_messages);
        fingerprints.is_some_and(|fingerprints| fingerprints.is_subset(&self.last_fingerprints))
    }

    /// Never terminates a command, because it may be the user's dev server.
    fn stop_matching(&mut self, reason: EndReason) {
        let owns_process = self.arguments.owns_process();
        self.phase = if owns_process { Phase::AwaitingExit(Some(reason)) } else { Phase::Closing(reason) };
    }

    /// Takes the arguments and limits of `new`, a later call for the same source. Keeps the batch and the checkpoint.
    pub(crate) fn update_arguments(&mut self, new: Self) {
        // The call starts another process, whose readiness the agent now waits for.
        let is_new_process = new.arguments.owns_process() && self.readiness == Readiness::Reported;
        if is_new_process || self.arguments.ready != new.arguments.ready {
            self.readiness = Readiness::Waiting;
        }
        (self.arguments, self.label, self.phase) = (new.arguments, new.label, new.phase);
        (self.remaining_events, self.deadline) = (new.remaining_events, new.deadline);
    }

    /// Takes the `arguments` of an edit. `is_rearmed`: what the watch waits for has changed, or its matching had stopped.
    pub(crate) fn replace_arguments(&mut self, arguments: WatchArguments, is_rearmed: bool, now: UnixMillis) {
        if is_rearmed || arguments.quiet_s != self.arguments.quiet_s {
            let timer = &mut self.idle_timer;
            (timer.last_match_at, timer.is_reported, timer.is_cancelled) = (now, false, false);
            timer.has_matched &= !is_rearmed;
            self.reported_warnings.remove(&WarningKind::StepLimit);
        }
        let previous_threshold = self.get_threshold();
        self.arguments = arguments;
        if self.get_threshold() != previous_threshold {
            (self.match_counter.last_full_at, self.match_counter.is_reached) = (None, false);
            if let Some(threshold) = self.get_threshold().filter(|_| self.count_held_matches() > 0) {
                self.match_counter.record_matches(0, threshold, now);
            }
        }
    }

    /// Makes the next notice the last one. Has no effect if the watch has already ended.
    pub(crate) fn close(&mut self, reason: EndReason) {
        if !self.has_ended() {
            self.phase = Phase::Closing(reason);
        }
    }

    pub(crate) fn pause(&mut self, reason: String) {
        self.pause.get_or_insert(Pause { reason, is_reported: false });
    }

    /// The urgency of the next notice, or `None` if there is nothing to report.
    pub(crate) fn get_urgency(&self) -> Option<Urgency> {
        let has_matches = self.batch.match_count > 0 && self.is_count_reached();
        let has_alerts = self.novelty.as_ref().is_some_and(|novelty| novelty.get_alert_time().is_some());
        let has_output = has_matches
            || !self.batch.warnings.items.is_empty()
            || (self.has_ended() && has_alerts && self.is_count_reached())
            || self.get_novelty_times().iter().any(|time| self.is_novelty_due(time));
        Some(match &self.phase {
            Phase::Closed => return None,
            Phase::Closing(EndReason::RemovedFromConfig) if has_output => Urgency::Credit,
            Phase::Closing(EndReason::StoppedByUser | EndReason::RemovedFromConfig) => Urgency::Passive,
            // A kill is deliberate, so it needs no wake.
            Phase::Closing(EndReason::JobEnded { status, .. }) if status == "killed" && !has_output => Urgency::Passive,
            Phase::Closing(_) | Phase::AwaitingExit(Some(_)) => Urgency::Now,
            _ if self.pause.as_ref().is_some_and(|pause| !pause.is_reported) => Urgency::Now,
            _ if self.readiness == Readiness::Matched => Urgency::Now,
            _ if !self.status_messages.items.is_empty() => Urgency::Credit,
            Phase::Active if has_output => Urgency::Credit,
            // The rest of a record whose match has been reported.
            Phase::Active if self.batch.has_lines() && self.batch.match_count == 0 => Urgency::Passive,
            _ if self.wait.as_ref().is_some_and(|wait| wait.has_unreported_loss) => Urgency::Passive,
            _ => self.get_previous_job_id().map(|_| Urgency::Passive)?,
        })
    }

    /// Renders the next notice, and removes its content from the state.
    pub(crate) fn take_notice(&mut self, max_bytes: usize) -> Option<String> {
        let job = &self.get_urgency().and(self.job.clone())?;
        if self.wait.is_some() {
            return self.take_wait_notice(job, max_bytes);
        }
        let is_ready_notice = self.readiness == Readiness::Matched;
        let messages = &mut self.take_status_messages();
        if self.batch.match_count > 0 && !self.is_duplicate() {
            self.last_fingerprints = self.batch.get_fingerprints().cloned().unwrap_or_default();
        }
        self.exemption_quota.record_wake(self.list_new_classes(), self.idle_timer.last_byte_at);
        let (has_alert, is_count_reached) =
            (self.is_novelty_due(&self.get_novelty_times()[0]), self.is_count_reached());
        let is_buffering = self.phase == Phase::Buffering && !is_ready_notice;
        let novelty = self.novelty.as_mut().filter(|_| !is_buffering);
        let mut report = novelty.and_then(|novelty| novelty.take_report(&self.shown_templates));
        let threshold = self.get_threshold().filter(|_| is_count_reached && self.phase == Phase::Active);
        messages.extend(threshold.map(Threshold::format_message));
        let batch = &match self.phase {
            _ if is_buffering => {
                let mut batch = Batch::default();
                mem::swap(&mut batch.step_limit_count, &mut self.batch.step_limit_count);
                batch
            }
            _ => mem::replace(&mut self.batch, Batch::new(max_bytes)),
        };
        messages.extend(self.held_removal_message.take());
        // With `wake_on: "new"`, `batch` has the lines that were read together with a match of `until` or `ready`.
        let batch_rows = if self.arguments.wakes_on_new() { batch.to_strict_rows() } else { Vec::new() };
        if let Some(novelty) = &self.novelty {
            self.shown_templates.insert_rows(batch_rows.iter().filter(|row| novelty.is_known(row)));
        }
        let has_matches = has_alert || (batch.match_count > 0 && is_count_reached);
        let is_event = mem::take(&mut self.has_exit_change) || (has_matches && !is_ready_notice);
        let was_spent_before_ready = is_ready_notice && self.is_event_budget_spent();
        let reason;
        (reason, self.phase) = match mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Closing(reason) => (Some(reason), Phase::Closed),
            Phase::AwaitingExit(reason) => (reason.map(Box::new).map(EndReason::Detached), Phase::AwaitingExit(None)),
            phase if !(was_spent_before_ready || is_event && self.decrement_event_budget()) => (None, phase),
            _ if self.arguments.has_until() || self.awaits_ready() => {
                let field = self.arguments.get_awaited_field().0;
                messages.push(format!("{BUDGET_SPENT_MESSAGE}, and wakes you when `{field}` matches."));
                (None, Phase::Buffering)
            }
            // The command's later lines are buffered for its exit notice.
            _ if self.arguments.owns_process() => {
                (Some(EndReason::Detached(EndReason::MaxEventsReached.into())), Phase::Buffering)
            }
            _ => (Some(EndReason::MaxEventsReached), Phase::Closed),
        };
        let has_fired = is_event || is_ready_notice || self.idle_timer.is_reported || reason.is_some();
        let is_first = has_fired && !mem::replace(&mut self.has_fired, true);
        let match_count = batch.match_count + report.as_ref().map_or(0, |report| report.match_count);
        let is_first_match = is_event && self.stats.matches == match_count;
        report.iter_mut().for_each(|report| report.can_defer = !self.has_ended());
        let note = non_blank(&self.arguments.note)
            .filter(|_| is_first || is_first_match || is_ready_notice || reason.is_some());
        let filter = SearchFilter {
            pattern: self.arguments.pattern.as_deref().filter(|_| self.arguments.has_pattern()),
            ignore_case: self.arguments.ignore_case == Some(true),
            has_full_history: self.arguments.source != SourceKind::File,
        };
        let failure = self.failure.take();
        let (label, last_lines) = (&self.label, &mem::take(&mut self.last_lines));
        let text = Notice {
            label,
            job,
            batch,
            messages,
            end_reason: reason.as_ref(),
            note,
            last_lines,
            failure: failure.as_ref(),
        }
        .render_for_watch(max_bytes, filter, &mut self.shown_templates, report.as_mut());
        let has_deferred_alerts = report.as_ref().is_some_and(|report| !report.deferred_alerts.is_empty());
        if let Some((novelty, report)) = self.novelty.as_mut().zip(report) {
            novelty.finish_report(report);
        }
        if !batch_rows.is_empty() && !self.has_ended() {
            let now = self.idle_timer.last_byte_at;
            let novelty = self.novelty.get_or_insert_with(|| NoveltyTrigger::new(now).into());
            novelty.defer_omitted_rows(batch_rows, &self.shown_templates, now);
        }
        match threshold {
            _ if has_deferred_alerts || is_buffering => {}
            // The templates that were counted are now known, so the next alerts are another burst.
            _ if self.arguments.wakes_on_new() => self.match_counter = MatchCounter::default(),
            Some(threshold) => self.match_counter.acknowledge_burst(threshold),
            None => {}
        }
        Some(text)
    }

    fn take_wait_notice(&mut self, job: &JobId, max_bytes: usize) -> Option<String> {
        let end_reason = if let Phase::Closing(reason) = &self.phase { Some(reason.clone()) } else { None };
        // The last notice does not report a new job id, so it uses the one that the agent has.
        let job = &self.reported_job.clone().filter(|_| end_reason.is_some()).unwrap_or_else(|| job.clone());
        let messages = &self.take_status_messages();
        let (progress, note) = (self.wait.as_mut()?, non_blank(&self.arguments.note));
        let text = WaitNotice { progress, job, messages, end_reason: end_reason.as_ref(), note }.render(max_bytes);
        progress.has_unreported_loss = false;
        if end_reason.is_some() {
            self.phase = Phase::Closed;
        }
        Some(text)
    }

    /// Takes `status_messages`, preceded by a change of job id and a pause if they have not been reported.
    fn take_status_messages(&mut self) -> Vec<String> {
        let mut messages = Vec::new();
        if let Some(previous) = self.get_previous_job_id().filter(|_| !self.has_ended()) {
            messages.push(format!("Resumed under this job id, in place of {previous}."));
        }
        self.reported_job.clone_from(&self.job);
        if let Some(pause) = self.pause.as_mut().filter(|pause| !pause.is_reported) {
            pause.is_reported = true;
            messages.push(format!("Paused, and will be tried again: {}", pause.reason));
        }
        if self.readiness == Readiness::Matched {
            self.readiness = Readiness::Reported;
            messages.push(if self.phase == Phase::Active { READY_MESSAGE } else { "`ready` matched." }.into());
        }
        messages.append(&mut self.status_messages.items);
        messages
    }

    fn get_previous_job_id(&self) -> Option<&JobId> {
        self.reported_job.as_ref().filter(|_| self.reported_job != self.job)
    }

    /// Counts a notice against `max_events`, and returns whether the limit is reached.
    fn decrement_event_budget(&mut self) -> bool {
        self.remaining_events = self.remaining_events.map(|count| count.saturating_sub(1));
        self.idle_timer.is_cancelled |=
            self.is_event_budget_spent() && !self.arguments.has_until() && !self.awaits_ready();
        self.is_event_budget_spent()
    }
}
