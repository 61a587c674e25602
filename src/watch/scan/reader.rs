//! Scans a source's streams, each with its own scanner, so that their lines never interleave.

use std::sync::Arc;
use std::time::Instant;

use super::collector::{Collector, Recording, ScanOutput};
use super::flush_timer::{FlushTimer, FlushTrigger};
use crate::tail::{PartialLine, Sink, StreamId, Warning};
use crate::text::failure::FailureReport;
use crate::text::secrets::{mask_partial_text, mask_string};
use crate::text::{self, Encoding, Filter, LineSink, ScanWarning, Scanner};
use crate::watch::arguments::{ScanOptions, SourceKind, WatchArguments};
use crate::watch::notice::{Batch, CONTEXT_DELAY};
use crate::watch::source::{ReadStatus, Source, SourceCheckpoint, SourceSink};

const MAX_LAST_LINES: usize = 10;

struct StreamScanner {
    id: StreamId,
    scanner: Scanner,
    file: Option<Arc<str>>,
    timer: FlushTimer,
    /// The hash of the unfinished line that `job_output` last received.
    partial_hash: Option<u64>,
}

impl StreamScanner {
    fn push(&mut self, chunk: &[u8], now: Instant, has_pattern: bool, collector: &mut Collector) {
        if self.timer.is_idle(now) {
            self.scanner.mark_idle();
        }
        let generation = self.scanner.get_generation();
        self.scan(collector, |scanner, collector| scanner.push(chunk, collector));
        if self.scanner.get_generation() != generation {
            self.timer = FlushTimer::default();
        }
        self.timer.record_output(now, &self.scanner, has_pattern);
    }

    fn flush_if_due(&mut self, now: Instant, collector: &mut Collector) {
        let Some(trigger) = self.timer.find_due_trigger(now) else { return };
        let match_count = collector.output.batch.match_count;
        if collector.recording.has_full_job_output {
            self.copy_partial_line(collector);
        }
        match trigger {
            FlushTrigger::Check => self.scan(collector, Scanner::flush_new_lines),
            FlushTrigger::Idle | FlushTrigger::Update => self.scan(collector, Scanner::flush_partial_line),
        }
        self.timer.record_flush(now, trigger, collector.output.batch.match_count != match_count, &self.scanner);
    }

    /// Shows a prompt or a progress bar in `job_output`, although its line has not ended.
    fn copy_partial_line(&mut self, collector: &mut Collector) {
        let Some(line) = self.scanner.get_last_lines().pop().filter(|_| self.scanner.has_partial_line()) else {
            return;
        };
        if self.partial_hash.replace(text::hash_line(&line)) != self.partial_hash {
            collector.output.job_output.push_line(None, &mask_partial_text(&line));
        }
    }

    fn scan(&mut self, collector: &mut Collector, operation: impl FnOnce(&mut Scanner, &mut Collector)) {
        collector.file.clone_from(&self.file);
        operation(&mut self.scanner, collector);
        collector.output.line_count += self.scanner.take_line_count();
    }
}

struct ScanSink {
    encoding: Option<Encoding>,
    /// Ordered by their latest output, oldest first.
    streams: Vec<StreamScanner>,
    collector: Collector,
    /// The lines of a polled command's latest run. Such a source keeps no stream open.
    last_run: Option<Vec<String>>,
    now: Instant,
}

impl ScanSink {
    fn remove_stream(&mut self, id: StreamId) -> Option<StreamScanner> {
        self.streams.extract_if(.., |stream| stream.id == id).next()
    }
}

impl SourceSink for ScanSink {
    fn get_partial_line(&self, id: StreamId) -> PartialLine {
        self.streams.iter().find(|stream| stream.id == id).map_or_default(|stream| PartialLine {
            byte_count: stream.scanner.get_buffered_bytes(),
            is_emitted: stream.timer.has_flushed && !stream.scanner.has_partial_line(),
        })
    }

    fn count_bytes(&mut self, byte_count: u64) {
        self.collector.output.byte_count += byte_count;
    }

    fn report_loss(&mut self, message: String) {
        self.collector.output.batch.warnings.push(text::sanitize_line(&message));
    }

    fn report_scan_warning(&mut self, warning: ScanWarning) {
        self.collector.push_warning(warning);
    }

    fn report_change(&mut self, message: String) {
        self.collector.output.batch.match_count += 1;
        self.collector.output.removal_message = Some(message);
    }

    fn mark_unchanged_lines(&mut self, hashes: Vec<u64>) {
        self.collector.until_counter.unchanged_hashes = hashes;
    }

    fn finish_run(&mut self, lines: Vec<String>, exit_change: Option<String>) {
        self.collector.until_counter.unchanged_hashes = Vec::new();
        self.last_run = Some(lines);
        self.collector.output.exit_change = exit_change;
    }
}

impl Sink for ScanSink {
    fn open_stream(&mut self, id: StreamId, head: &[u8], offset: u64) {
        let scanner = Scanner::starting_at(self.collector.filter.clone(), self.encoding, head, offset);
        self.streams.push(StreamScanner { id, scanner, file: None, timer: FlushTimer::default(), partial_hash: None });
    }

    fn push_bytes(&mut self, id: StreamId, chunk: &[u8]) {
        let Some(mut stream) = self.remove_stream(id) else { return };
        stream.push(chunk, self.now, self.collector.filter.is_selective(), &mut self.collector);
        self.collector.output.byte_count += chunk.len() as u64;
        self.collector.output.awaits_context = stream.scanner.awaits_context();
        self.streams.push(stream);
    }

    fn set_stream_name(&mut self, id: StreamId, name: &str) {
        if let Some(stream) = self.streams.iter_mut().rfind(|stream| stream.id == id) {
            stream.file = Some(text::sanitize_line(name).into());
        }
    }

    fn finish_replay(&mut self, id: StreamId) {
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.id == id) {
            let mut discarded = Collector::default();
            stream.scan(&mut discarded, Scanner::flush_partial_line);
            self.collector.until_counter.adopt_lines(discarded.until_counter);
            stream.timer.record_flush(self.now, FlushTrigger::Idle, true, &stream.scanner);
        }
    }

    fn close_stream(&mut self, id: StreamId) {
        if let Some(mut stream) = self.remove_stream(id) {
            stream.scan(&mut self.collector, Scanner::finish);
        }
    }

    fn report_warning(&mut self, warning: Warning) {
        self.report_loss(warning.to_string());
    }
}

pub(crate) struct SourceReader {
    pub source: Box<dyn Source>,
    sink: ScanSink,
}

impl SourceReader {
    pub(crate) fn new(source: Box<dyn Source>, filter: Arc<Filter>, encoding: Option<Encoding>) -> Self {
        let (streams, collector) = (Vec::new(), Collector { filter, ..Collector::default() });
        Self { source, sink: ScanSink { encoding, streams, collector, last_run: None, now: Instant::now() } }
    }

    /// Reads a bounded amount from the source. May block.
    pub(crate) fn read(&mut self, now: Instant, notice_bytes: usize) -> (ScanOutput, ReadStatus) {
        let sink = &mut self.sink;
        sink.now = now;
        sink.collector.output.batch = Batch::new(notice_bytes);
        sink.collector.until_context_bytes = if sink.collector.filter.is_selective() { 0 } else { notice_bytes / 4 };
        let mut status = self.source.read(now, sink);
        let ScanOutput { has_until_match, awaits_context, .. } = sink.collector.output;
        // Matching stops after this read, so it must include the rest of the stack trace.
        if has_until_match && awaits_context && matches!(status, ReadStatus::Idle(_) | ReadStatus::More) {
            std::thread::sleep(CONTEXT_DELAY);
            status = self.source.read(now, sink);
        }
        for stream in &mut sink.streams {
            match &mut status {
                ReadStatus::More | ReadStatus::NeedsAuthorization(_) => {}
                ReadStatus::Ended(_) => stream.scan(&mut sink.collector, Scanner::finish),
                ReadStatus::Idle(next_poll_at) => {
                    stream.flush_if_due(now, &mut sink.collector);
                    *next_poll_at = next_poll_at.iter().copied().chain(stream.timer.get_deadline()).min();
                }
            }
        }
        let output = std::mem::take(&mut sink.collector.output);
        sink.collector.is_past_until = false;
        if output.has_ready_match {
            self.skip_ready();
        }
        (ScanOutput { checkpoint: self.get_checkpoint(), ..output }, status)
    }

    pub(crate) fn get_checkpoint(&self) -> Option<SourceCheckpoint> {
        self.source.get_checkpoint(&self.sink)
    }

    /// Applies `ready` and `until_count` of `options`. The filter's `until` has matched `match_count` times before.
    pub(crate) fn set_until(&mut self, options: &ScanOptions, match_count: u64) {
        let collector = &mut self.sink.collector;
        collector.has_ready = options.filter_after_ready.is_some();
        collector.filter_after_ready.clone_from(&options.filter_after_ready);
        collector.until_counter.set_counts(options.until_count, match_count);
    }

    /// Stops searching for `ready`.
    pub(crate) fn skip_ready(&mut self) {
        if let Some(filter) = self.sink.collector.filter_after_ready.take() {
            self.set_filter(filter);
        }
    }

    /// Applies to the lines that have not ended yet.
    pub(crate) fn set_filter(&mut self, filter: Arc<Filter>) {
        self.source.set_filter(filter.clone());
        self.sink.streams.iter_mut().for_each(|stream| stream.scanner.set_filter(filter.clone()));
        self.sink.collector.filter = filter;
    }

    /// Schedules a test of each unfinished line, such as a prompt, although no more of it may be written.
    pub(crate) fn recheck_partial_lines(&mut self, now: Instant) {
        let has_pattern = self.sink.collector.filter.is_selective();
        for StreamScanner { scanner, timer, .. } in &mut self.sink.streams {
            if timer.is_idle(now) {
                scanner.mark_idle();
            }
            scanner.recheck_partial_line();
            if scanner.has_partial_line() {
                timer.record_output(now, scanner, has_pattern);
            }
        }
    }

    /// Keeps the unreported lines that the history, `job_output` and a failure's notice need for this kind of source.
    pub(crate) fn enable_recording(&mut self, arguments: &WatchArguments) {
        let (collector, source) = (&mut self.sink.collector, arguments.source);
        collector.recording = Recording {
            has_full_history: source != SourceKind::File,
            has_full_job_output: source == SourceKind::Command,
        };
        let can_fail = arguments.owns_process() || source == SourceKind::Job;
        collector.failure =
            (can_fail && !arguments.has_pattern()).then(|| collector.failure.take().unwrap_or_default());
    }

    pub(crate) fn get_failure_report(&self, max_bytes: usize) -> Option<FailureReport> {
        Some(self.sink.collector.failure.as_ref()?.to_report(max_bytes))
    }

    /// One sentence on the source, and any on the paths of `match` that its last lines lack. May block.
    pub(crate) fn get_status(&self) -> String {
        let Collector { filter, sample, .. } = &self.sink.collector;
        self.source.get_status() + &filter.describe_fields(sample).map_or_default(|text| format!(" {text}"))
    }

    /// The output of a polled command's latest run, unmasked, if this reader has read one.
    pub(crate) fn get_last_run(&self) -> Option<String> {
        Some(self.sink.last_run.as_ref()?.iter().flat_map(|line| [line, "\n"]).collect())
    }

    /// Whether the filter can drop lines.
    pub(crate) fn is_filtered(&self) -> bool {
        self.sink.collector.filter.is_selective() || self.sink.collector.filter.exclude.is_some()
    }

    /// The last lines, matched or not, of the two most recently active streams, so that stdout cannot displace stderr.
    pub(crate) fn get_last_lines(&self) -> Vec<String> {
        let ScanSink { streams, last_run, .. } = &self.sink;
        let latest = &streams[streams.len().saturating_sub(2)..];
        let get_lines = |stream: &StreamScanner| {
            let lines = stream.scanner.get_last_lines();
            let skipped_count = lines.len().saturating_sub(MAX_LAST_LINES / latest.len());
            let prefix = stream.file.as_ref().map_or_default(|file| format!("{file}: "));
            lines.into_iter().skip(skipped_count).map(move |line| format!("{prefix}{line}"))
        };
        let lines = last_run.as_ref().map(|lines| lines[lines.len().saturating_sub(MAX_LAST_LINES)..].to_vec());
        let lines = lines.unwrap_or_else(|| latest.iter().flat_map(get_lines).collect());
        lines.into_iter().map(mask_string).collect()
    }
}
