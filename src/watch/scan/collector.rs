//! Collects the scanners' results for one read of a source.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::history_buffer::HistoryBuffer;
use super::job_output::JobOutputBuffer;
use super::until_counter::UntilCounter;
use crate::text::condition::LineSample;
use crate::text::failure::FailureCollector;
use crate::text::secrets::{LineMasker, mask_secrets};
use crate::text::{self, Filter, Line, LineRole, LineSink, ScanWarning};
use crate::watch::notice::{Batch, LINE_OVERHEAD};
use crate::watch::source::SourceCheckpoint;

const MAX_JOB_OUTPUT_LINE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct ScanOutput {
    pub batch: Batch,
    pub job_output: JobOutputBuffer,
    pub history: HistoryBuffer,
    pub warnings: BTreeMap<WarningKind, String>,
    /// The position in the source after `batch`.
    pub checkpoint: Option<SourceCheckpoint>,
    pub byte_count: u64,
    pub line_count: u64,
    /// If true, `batch` ends with the line that matched `until` and its context.
    pub has_until_match: bool,
    pub has_ready_match: bool,
    /// The matches of `until` or `ready`. A redrawn or continued line counts once.
    pub until_match_count: u64,
    /// More context of the last match is likely to follow.
    pub awaits_context: bool,
    /// A message that a polled command's exit status changed. It wakes the agent regardless of the filter.
    pub exit_change: Option<String>,
    /// A message that lines are gone from a polled command's output. `batch` counts it as one match.
    pub removal_message: Option<String>,
}

/// Each kind is reported once per watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WarningKind {
    Undecodable,
    Binary,
    StepLimit,
}

impl ScanOutput {
    pub(crate) fn add_warning(&mut self, warning: ScanWarning) {
        match warning {
            ScanWarning::Undecodable { encoding } => {
                let advice = "if text is garbled or missed, arm the watch again with `encoding` (such as gbk)";
                let message = format!("Some bytes are not {encoding} and were replaced; {advice}.");
                self.warnings.insert(WarningKind::Undecodable, message);
            }
            ScanWarning::MixedEncodings { expected, found } => self.batch.warnings.push(format!(
                "Lines in {found} were appended to text in {expected}, as happens when PowerShell's `>>` and another \
                 program write to one file. Each line is decoded in its own encoding; other tools may show it garbled."
            )),
            ScanWarning::Binary => {
                let message = "Binary data is not shown; text in or after it is still matched. If the source is \
                    compressed, watch a command that decompresses it.";
                self.warnings.insert(WarningKind::Binary, message.into());
            }
            ScanWarning::Unsearched { lines } => self.batch.step_limit_count += lines,
            ScanWarning::StepLimit => {
                self.batch.step_limit_count += 1;
                let message = "Matches may be missed; arm the watch again with a simpler pattern.";
                self.warnings.insert(WarningKind::StepLimit, message.into());
            }
        }
    }
}

/// Which lines are kept, besides the reported ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Recording {
    /// The history gets every line, because the source keeps no copy of them.
    pub has_full_history: bool,
    /// `job_output` gets every line, as it does for any background command.
    pub has_full_job_output: bool,
}

#[derive(Default)]
pub(super) struct Collector {
    pub output: ScanOutput,
    pub filter: Arc<Filter>,
    pub until_counter: UntilCounter,
    /// The last lines, if the filter has conditions.
    pub sample: LineSample,
    pub recording: Recording,
    pub masker: LineMasker,
    /// The file that is being scanned, for a glob.
    pub file: Option<Arc<str>>,
    /// Without `pattern` no line has the role `Context`, so this many bytes after the `until` match count as context.
    pub until_context_bytes: usize,
    /// The context of the `until` match has ended, so further lines are not added to the batch.
    pub is_past_until: bool,
    /// The role `Until` means `ready`, even for a pending line that is reported after the filter has changed.
    pub has_ready: bool,
    /// Set until `ready` has matched.
    pub filter_after_ready: Option<Arc<Filter>>,
    /// A change of encoding has been reported, which a polled command would otherwise cause in each run.
    pub has_mixed_encodings: bool,
    /// Set if the source can fail, and no pattern says which of its lines matter.
    pub failure: Option<FailureCollector>,
}

impl Collector {
    /// A match of `until` that does not fire is an ordinary match if it passes the filter, and otherwise context.
    fn count_until_match<'a>(&mut self, line: Line<'a>) -> Line<'a> {
        self.output.until_match_count += u64::from(self.until_counter.count_line(&line));
        if self.until_counter.is_complete {
            return line;
        }
        let mut warnings = Vec::new();
        let passes = self.filter.test_lines(&[line.text.into()], &mut warnings) == [true];
        warnings.into_iter().for_each(|warning| self.push_warning(warning));
        if passes {
            Line { role: LineRole::Match, ..line }
        } else {
            Line { role: LineRole::Context, matched: 0..0, ..line }
        }
    }
}

impl LineSink for Collector {
    fn push_line(&mut self, line: Line<'_>) {
        let line = if line.role == LineRole::Until { self.count_until_match(line) } else { line };
        let mut buffer = String::new();
        let line = self.masker.mask_line(line, &mut buffer);
        let (output, file) = (&mut self.output, self.file.as_deref());
        if !self.recording.has_full_job_output {
            output.job_output.push_line(file, &text::truncate_around_match(&line, MAX_JOB_OUTPUT_LINE_BYTES));
        }
        if !self.recording.has_full_history {
            output.history.push_line(&self.file, &line);
        }
        if output.has_until_match && line.role != LineRole::Context {
            self.until_context_bytes = self.until_context_bytes.saturating_sub(line.text.len() + LINE_OVERHEAD);
            self.is_past_until |= self.until_context_bytes == 0;
        }
        if line.role == LineRole::Until {
            output.has_ready_match |= self.filter_after_ready.is_some();
            output.has_until_match |= !self.has_ready;
        }
        if !self.is_past_until {
            output.batch.push(&line, line.replaced_hash, file);
        }
    }

    fn push_text(&mut self, lines: &str) {
        if self.filter.conditions.is_some() {
            self.sample.push_text(lines);
        }
        if self.recording.has_full_history {
            let lines = mask_secrets(lines);
            self.failure.iter_mut().for_each(|failure| failure.push_lines(&lines));
            self.output.history.push_lines(&self.file, &lines);
            if self.recording.has_full_job_output {
                self.output.job_output.push_lines(&lines);
            }
        }
    }

    fn push_warning(&mut self, warning: ScanWarning) {
        let is_mixed = matches!(warning, ScanWarning::MixedEncodings { .. });
        if !(is_mixed && std::mem::replace(&mut self.has_mixed_encodings, true)) {
            self.output.add_warning(warning);
        }
    }
}
