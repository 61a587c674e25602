//! The output of one run of a polled command: its sanitized lines, and which of them pass the watch's filter.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::line_key::{LineKey, compute_line_keys};
use super::process::LOST_OUTPUT_MESSAGE;
use crate::text::time::CommandHints;
use crate::text::{Filter, Line, LineSink, ScanWarning, hash_line};

/// Only this much of one run is compared with the next.
const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 2 << 20;
/// How far back the earlier frame of a redrawn line is searched for.
const MAX_REDRAWN_LINES: usize = 100;
/// As the head of a stream of decoded lines, it overrides the watch's `encoding`.
pub(super) const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Default)]
pub(crate) struct RunOutput {
    pub lines: Vec<String>,
    /// For each of `lines`, its hash and whether it passes the filter.
    pub(super) fingerprints: Vec<(u64, bool)>,
    pub(super) line_keys: Vec<LineKey>,
    /// The index of the first of `lines` that matches `until`, and the matched range.
    pub until_match: Option<(usize, Range<usize>)>,
    /// From decoding, and from matching the lines past the limits.
    pub warnings: Vec<ScanWarning>,
    /// From matching `lines`. The reader reports these itself for each line that is pushed to it.
    pub line_warnings: Vec<ScanWarning>,
    /// Set if the sandbox denied the run.
    pub denial_hint: Option<String>,
    pub(super) is_truncated: bool,
    /// The shell provider dropped part of the output.
    pub(super) has_gap: bool,
    byte_count: usize,
    pub(super) filter: Arc<Filter>,
    has_until_past_limits: bool,
}

impl RunOutput {
    pub(super) fn new(filter: Arc<Filter>) -> Self {
        Self { filter, ..Self::default() }
    }

    /// Call it when the run has ended.
    pub(super) fn compute_fingerprints(&mut self, hints: CommandHints) {
        let passes = self.filter.test_lines(&self.lines, &mut self.line_warnings);
        self.line_keys = compute_line_keys(&self.lines, &passes, &self.filter, hints);
        self.fingerprints = self.lines.iter().map(|line| xxh3_64(line.as_bytes())).zip(passes).collect();
    }

    /// Only for the first run. The reader matches the changed lines of a later run.
    pub(crate) fn search_until(&mut self) {
        self.until_match = self.filter.find_until(&self.lines, &mut self.line_warnings);
    }

    /// Whether each of `lines` matches `exclude`.
    pub(crate) fn test_excluded(&self) -> Vec<bool> {
        self.filter.test_excluded(&self.lines)
    }

    /// Whether a line matches `pattern`, if there is one, and does not match `exclude`.
    pub(crate) fn has_passing_line(&self) -> bool {
        self.fingerprints.iter().any(|(_, passes)| *passes)
    }

    pub(crate) fn get_truncation_warning(&self) -> Option<String> {
        let message = "Only the first 10,000 lines or 2 MB of each run are compared; make the command print less.";
        self.has_gap.then_some(LOST_OUTPUT_MESSAGE).or(self.is_truncated.then_some(message)).map(Into::into)
    }
}

impl LineSink for RunOutput {
    /// Past the limits, only the first line that matches `until` is kept.
    fn push_line(&mut self, line: Line<'_>) {
        let mut recent_lines = self.lines.iter_mut().rev().take(MAX_REDRAWN_LINES);
        if let Some(frame) = line.replaced_hash.and_then(|hash| recent_lines.find(|text| hash_line(text) == hash)) {
            return *frame = line.text.into();
        }
        self.is_truncated |= self.lines.len() >= MAX_LINES || self.byte_count >= MAX_BYTES;
        if self.is_truncated {
            if self.has_until_past_limits || self.filter.find_until(&[line.text], &mut self.warnings).is_none() {
                return;
            }
            self.has_until_past_limits = true;
        }
        self.byte_count += line.text.len();
        self.lines.push(line.text.into());
    }

    fn push_warning(&mut self, warning: ScanWarning) {
        self.warnings.push(warning);
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;
    use crate::text::Pattern;

    const BACKTRACKING_PATTERN: &str = r"^(a+)+\1$";

    fn compile_pattern(source: &str) -> Option<Pattern> {
        Some(Pattern::new(source, false).unwrap())
    }

    fn collect_output<'a>(filter: Filter, lines: impl IntoIterator<Item = &'a str>) -> RunOutput {
        let mut output = RunOutput::new(Arc::new(filter));
        lines.into_iter().for_each(|text| output.push_line(Line::new(text, 0..0)));
        output.compute_fingerprints(CommandHints::default());
        output.search_until();
        output
    }

    #[test]
    fn a_later_frame_replaces_the_earlier_one() {
        let mut output = collect_output(Filter::default(), ["web: pulling", "db: ready"]);
        output.push_line(Line { replaced_hash: Some(hash_line("web: pulling")), ..Line::new("web: ready", 0..0) });
        assert_eq!(output.lines, ["web: ready", "db: ready"]);
    }

    #[test]
    fn context_and_excluded_lines_are_kept_but_do_not_pass() {
        let (pattern, exclude) = (compile_pattern("down"), compile_pattern("test"));
        let filter = Filter { pattern, conditions: None, exclude, until: None, context: Some(1) };
        let output = collect_output(filter, ["web up", "db down", "test down", "queue up"]);
        let passes: Vec<_> = output.fingerprints.iter().map(|line| line.1).collect();
        assert_eq!((output.lines.len(), passes), (4, vec![false, true, false, false]));
        assert_eq!(output.test_excluded(), [false, false, true, false]);
    }

    #[test]
    fn a_line_that_matches_only_until_does_not_pass() {
        let filter =
            Filter { pattern: compile_pattern("pending"), until: compile_pattern("done"), ..Filter::default() };
        let output = collect_output(filter, ["pending", "done"]);
        assert_eq!((output.fingerprints[0].1, output.fingerprints[1].1), (true, false));
    }

    #[test]
    fn only_the_first_until_match_is_kept_past_the_line_limit() {
        let lines = std::iter::repeat_n("pending", MAX_LINES + 5).chain(["is done", "done again"]);
        let output = collect_output(Filter { until: compile_pattern("done"), ..Filter::default() }, lines);
        assert!(output.is_truncated);
        assert_eq!(output.until_match, Some((MAX_LINES, 3..7)));
        assert_eq!(output.lines[MAX_LINES..], ["is done"]);
    }

    #[test]
    fn step_limits_are_reported_before_and_past_the_line_limit() {
        let line = "a".repeat(60) + "!";
        let lines = [&*line].into_iter().chain(std::iter::repeat_n("x", MAX_LINES)).chain([&*line]);
        let output =
            collect_output(Filter { until: compile_pattern(BACKTRACKING_PATTERN), ..Filter::default() }, lines);
        assert_matches!(output.line_warnings[..], [ScanWarning::StepLimit]);
        assert_matches!(output.warnings[..], [ScanWarning::StepLimit]);
    }
}
