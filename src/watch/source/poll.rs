//! `every_s`: a command that runs at an interval, as a [`Source`] of the lines that changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpoint::{PollBaseline, SourceCheckpoint};
use super::diff::RunDiff;
use super::line_key::undo_time_changes;
use super::process::{ProcessHandle, ProcessOutput};
use super::run_output::{RunOutput, UTF8_BOM};
use super::traits::{ReadStatus, Source, SourceSink};
use crate::host::ProcessExit;
use crate::tail::StreamId;
use crate::text::time::CommandHints;
use crate::text::{Encoding, Filter, Scanner, hash_line};
use crate::watch::{arguments::ScanOptions, end_reason::EndReason};

pub(crate) type FinishedRun = (RunOutput, ProcessExit);

struct CurrentRun {
    started_at: Instant,
    /// One per pipe. They only decode and split lines, and have no filter.
    scanners: BTreeMap<u32, Scanner>,
    output: RunOutput,
}

pub(crate) struct PollSource {
    process: Arc<ProcessHandle>,
    interval: Duration,
    filter: Arc<Filter>,
    encoding: Option<Encoding>,
    hints: CommandHints,
    current_run: Option<CurrentRun>,
    /// `None` once the watch is stopping.
    next_run_at: Option<Instant>,
    pub baseline: Option<PollBaseline>,
    /// The lines of `baseline`, for an edit of the filter. `None` until the first run in this process.
    baseline_lines: Option<Vec<String>>,
    /// The sandbox denied the last run, which need not change its exit code.
    was_denied: bool,
}

impl PollSource {
    pub(crate) fn new(process: Arc<ProcessHandle>, interval: Duration, options: &ScanOptions) -> Self {
        let (filter, encoding, next_run_at) = (options.filter.clone(), options.encoding, Some(Instant::now()));
        let hints = CommandHints::new(process.get_command_line());
        let (current_run, baseline, baseline_lines, was_denied) = Default::default();
        Self {
            process,
            interval,
            filter,
            encoding,
            hints,
            current_run,
            next_run_at,
            baseline,
            baseline_lines,
            was_denied,
        }
    }

    /// Starts a run if one is due. Returns the run that has just finished, if any, and the number of bytes read.
    pub(crate) fn advance_run(&mut self, now: Instant) -> (Option<FinishedRun>, u64) {
        if self.current_run.is_none() && self.next_run_at.is_some_and(|due| due <= now) {
            let output = RunOutput::new(self.filter.clone());
            self.current_run = Some(CurrentRun { started_at: now, scanners: BTreeMap::new(), output });
            self.process.spawn();
        }
        let Some(CurrentRun { scanners, output, .. }) = &mut self.current_run else { return (None, 0) };
        let ProcessOutput { chunks, has_gap, exit, .. } = self.process.take_output();
        output.has_gap |= has_gap;
        for (pipe, chunk) in &chunks {
            scanners.entry(*pipe).or_insert_with(|| Scanner::new(Arc::default(), self.encoding)).push(chunk, output);
        }
        let byte_count = chunks.iter().map(|(_, chunk)| chunk.len() as u64).sum();
        let Some(exit) = exit else { return (None, byte_count) };
        let Some(mut run) = self.current_run.take() else { return (None, byte_count) };
        run.scanners.values_mut().for_each(|scanner| scanner.finish(&mut run.output));
        run.output.compute_fingerprints(self.hints);
        run.output.denial_hint = self.process.get_denial_hint();
        // If the run exceeded `interval`, count from its end, so that a slow command never runs back to back.
        let due = Some(run.started_at + self.interval).filter(|due| *due > now).unwrap_or(now + self.interval);
        self.next_run_at = self.next_run_at.and(Some(due));
        (Some((run.output, exit)), byte_count)
    }

    /// Makes this run the baseline, and returns the previous baseline.
    pub(crate) fn replace_baseline(&mut self, output: &RunOutput, exit: ProcessExit) -> Option<PollBaseline> {
        self.was_denied = output.denial_hint.is_some();
        self.baseline_lines = Some(output.lines.clone());
        let (lines, line_keys) = (output.fingerprints.as_slice().into(), output.line_keys.clone());
        self.baseline.replace(PollBaseline {
            exit,
            lines,
            line_keys,
            is_truncated: output.is_truncated || output.has_gap,
        })
    }

    fn report_run(&mut self, (output, exit): FinishedRun, sink: &mut dyn SourceSink) {
        let is_newly_denied = output.denial_hint.is_some() && !self.was_denied;
        let previous = self.replace_baseline(&output, exit.clone());
        let previous_run = previous.as_ref().map_or_default(|run| (&run.lines[..], &run.line_keys[..]));
        let fingerprints = undo_time_changes(previous_run, (&output.fingerprints, &output.line_keys));
        let RunDiff { reported, unchanged, removed_count } = RunDiff::new(previous_run.0, &fingerprints);
        if !reported.is_empty() {
            let text: String = reported.into_iter().flat_map(|index| [&output.lines[index], "\n"]).collect();
            let stream = StreamId::generate();
            sink.mark_unchanged_lines(unchanged.into_iter().map(|index| hash_line(&output.lines[index])).collect());
            sink.open_stream(stream, UTF8_BOM, UTF8_BOM.len() as u64);
            sink.push_bytes(stream, text.as_bytes());
            sink.close_stream(stream);
        }
        if removed_count > 0 && (self.filter.is_selective() || self.filter.until.is_none()) {
            let total = output.lines.len();
            sink.report_change(format!("{removed_count} line(s) are gone from its output, which now has {total}."));
        }
        let was_truncated = previous.as_ref().is_some_and(|run| run.is_truncated);
        if let Some(warning) = output.get_truncation_warning().filter(|_| !was_truncated) {
            sink.report_loss(warning);
        }
        output.warnings.into_iter().for_each(|warning| sink.report_scan_warning(warning));
        let has_changed = is_newly_denied || exit != previous.map_or(ProcessExit::Code { code: 0 }, |run| run.exit);
        let hint = output.denial_hint.map_or_default(|hint| format!(" {hint}"));
        let exit_change =
            has_changed.then(|| format!("Its exit status has changed. {}{hint}", EndReason::Exited(exit)));
        sink.finish_run(output.lines, exit_change);
    }
}

impl Source for PollSource {
    fn read(&mut self, now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        let (finished, byte_count) = self.advance_run(now);
        // A run without output counts as one byte, so that it resets the default idle timer.
        sink.count_bytes(byte_count.max(finished.is_some().into()));
        if let Some(run) = finished.filter(|_| self.next_run_at.is_some()) {
            self.report_run(run, sink);
        }
        match (&self.current_run, self.next_run_at) {
            (Some(_), _) => ReadStatus::Idle(None),
            (None, Some(due)) => ReadStatus::Idle(Some(due)),
            (None, None) => ReadStatus::More,
        }
    }

    fn get_status(&self) -> String {
        match (&self.current_run, &self.baseline) {
            (Some(run), _) => format!("Its current run has taken {} s so far.", run.started_at.elapsed().as_secs()),
            (None, Some(last)) => format!("It is still being run. {}", EndReason::Exited(last.exit.clone())),
            (None, None) => "It has not been run yet.".into(),
        }
    }

    fn get_checkpoint(&self, _sink: &dyn SourceSink) -> Option<SourceCheckpoint> {
        self.baseline.clone().map(SourceCheckpoint::Poll)
    }

    fn set_filter(&mut self, filter: Arc<Filter>) {
        self.current_run.iter_mut().for_each(|run| run.output.filter = filter.clone());
        if let Some((baseline, lines)) = self.baseline.as_mut().zip(self.baseline_lines.clone()) {
            let mut output = RunOutput::new(filter.clone());
            output.lines = lines;
            output.compute_fingerprints(self.hints);
            (baseline.lines, baseline.line_keys) = (output.fingerprints.into(), output.line_keys);
        }
        self.filter = filter;
    }

    fn begin_shutdown(&mut self) -> bool {
        self.next_run_at = None;
        self.current_run.is_some()
    }
}
