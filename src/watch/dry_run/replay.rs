//! Replays an input on a virtual clock, with the steps of a watch's task and the wake limits of the outbox.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::setup::{DryRun, Input, create_read_error};
use super::timed_source::TimedSource;
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::wake::{WakeDecision, WakeSimulator};
use crate::watch::{
    end_reason::EndReason, notice::Debouncer, scan::SourceReader, source::ReadStatus, state::WatchState,
};

#[derive(Clone, Copy, Default)]
pub(crate) struct ReplayOptions {
    /// If set, lines arrive at this interval, and their timestamps are ignored.
    pub interval: Option<Duration>,
    /// Notices are listed until they have this many bytes together. Later ones are only counted.
    pub max_listed_bytes: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReplayedNotice {
    /// From the first line.
    pub elapsed_ms: u64,
    /// The number of lines that had been read.
    pub line: u64,
    pub text: String,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReplayResult {
    pub wakes: usize,
    /// Of all notices.
    pub bytes: usize,
    pub lines: u64,
    pub matches: u64,
    /// From the first line to the last that was read.
    pub duration_ms: u64,
    pub notices: Vec<ReplayedNotice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

struct Replay {
    reader: SourceReader,
    state: WatchState,
    debouncer: Debouncer,
    simulator: WakeSimulator,
    max_notice_bytes: usize,
    max_listed_bytes: usize,
    start: (Instant, UnixMillis),
    now: Instant,
    /// `None` once the input or the matching has ended.
    next_read_at: Option<Instant>,
    /// Such as that of a wrong encoding, which explains a count of 0 matches.
    warnings: BTreeSet<String>,
    result: ReplayResult,
}

pub(crate) fn replay_input(run: &DryRun, input: Input, options: ReplayOptions) -> Result<ReplayResult, UserError> {
    let (now, config) = (Instant::now(), &run.config);
    let source = TimedSource::new(run.sample_input(input), run.options.encoding, options.interval, now)
        .map_err(|error| create_read_error(&run.options.label, error))?;
    let start_time = source.get_start_time().unwrap_or_else(UnixMillis::now);
    let mut replay = Replay {
        reader: run.create_reader(source, None),
        state: run.create_state(start_time),
        debouncer: Debouncer::new(false, config.poll_interval(), now),
        simulator: WakeSimulator::new(config.to_wake_policy().budget, now),
        max_notice_bytes: config.max_notice_bytes,
        max_listed_bytes: options.max_listed_bytes,
        start: (now, start_time),
        now,
        next_read_at: Some(now),
        warnings: BTreeSet::new(),
        result: ReplayResult::default(),
    };
    while let Some(time) = replay.run_step()? {
        replay.now = time;
    }
    let stats = &replay.state.stats;
    let warning = replay.warnings.into_iter().chain(run.describe_fields()).reduce(|text, next| text + "\n" + &next);
    Ok(ReplayResult { lines: stats.lines, matches: stats.matches, warning, ..replay.result })
}

impl Replay {
    /// Does all that is due now. Returns the time of the next step, or `None` if nothing is left to report.
    fn run_step(&mut self) -> Result<Option<Instant>, UserError> {
        while self.next_read_at.is_some_and(|time| time <= self.now) {
            self.read_source()?;
        }
        let time = self.get_wall_time();
        let is_timer_due = self.get_next_timer().is_some_and(|due| due <= self.now);
        if is_timer_due {
            self.state.fire_timer(time, &self.reader.source.get_status(), self.reader.get_last_lines());
        }
        if self.debouncer.take_due(self.now) || is_timer_due || !self.state.is_matching() {
            self.publish_output();
        }
        let recheck_at = self.deliver_notices();
        let deadlines = [self.next_read_at, self.debouncer.get_deadline(), self.get_next_timer(), recheck_at];
        Ok(deadlines.into_iter().flatten().min().map(|time| time.max(self.now)))
    }

    fn read_source(&mut self) -> Result<(), UserError> {
        let (scan, status) = self.reader.read(self.now, self.max_notice_bytes);
        if scan.batch.has_lines() || scan.batch.has_pending_output() || !scan.warnings.is_empty() {
            self.debouncer.record_output(self.now, scan.awaits_context);
        }
        self.warnings.extend(scan.warnings.values().cloned());
        self.state.apply_scan(scan, self.get_wall_time());
        self.result.duration_ms = self.get_elapsed_ms();
        self.next_read_at = match status {
            ReadStatus::Ended(EndReason::Refused(cause)) => {
                let warnings: String = self.warnings.iter().flat_map(|warning| ["\n", warning]).collect();
                bail!("{} cannot be replayed: {cause}.{warnings}", self.state.label)
            }
            _ if !self.state.is_matching() => None,
            ReadStatus::Ended(_) => None,
            ReadStatus::Idle(time) => time,
            ReadStatus::More | ReadStatus::NeedsAuthorization(_) => Some(self.now),
        };
        Ok(())
    }

    fn publish_output(&mut self) {
        if let Some(urgency) = self.state.get_urgency() {
            self.simulator.mark_pending(urgency, self.state.is_duplicate(), self.state.has_new_template());
        }
    }

    /// Returns when a wake that is delayed may be due. The agent calls a tool in each turn, which is the costlier case.
    fn deliver_notices(&mut self) -> Option<Instant> {
        loop {
            match self.simulator.run_turn(self.now, true) {
                WakeDecision::Wake => {}
                WakeDecision::RecheckAt(time) => return Some(time),
                WakeDecision::Idle => return None,
            }
            let Some(text) = self.state.take_notice(self.max_notice_bytes) else { continue };
            self.result.wakes += 1;
            self.result.bytes += text.len();
            if self.result.bytes <= self.max_listed_bytes {
                let (elapsed_ms, line) = (self.get_elapsed_ms(), self.state.stats.lines);
                self.result.notices.push(ReplayedNotice { elapsed_ms, line, text });
            }
        }
    }

    /// After the input's end, a timer fires only to show the alerts that the input has caused.
    fn get_next_timer(&self) -> Option<Instant> {
        let due = self.state.get_next_timer()?;
        (self.next_read_at.is_some() || self.state.has_deferred_alerts())
            .then(|| self.start.0 + due.duration_since(self.start.1))
    }

    fn get_wall_time(&self) -> UnixMillis {
        self.start.1 + (self.now - self.start.0)
    }

    fn get_elapsed_ms(&self) -> u64 {
        (self.now - self.start.0).as_millis() as u64
    }
}
