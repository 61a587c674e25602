//! Selects lines by pattern and conditions, and handles patterns that reach the step limit.

use std::ops::Range;

use super::condition::{LineConditions, LineSample};
use super::line::{Line, LineRole, LineSink, ScanWarning, rsplit_segments};
use super::regex::{Pattern, StepLimit};

/// The maximum number of `StepLimit` warnings in one push. Further lines are counted in `Unsearched`.
pub(super) const MAX_STEP_LIMIT_WARNINGS: u32 = 3;

/// A pattern that reaches the step limit this often is skipped until the next push, which bounds the CPU time.
pub(super) const MAX_STEP_LIMITS: u32 = 16;

/// A line passes if it matches `pattern`, satisfies `conditions` and does not match `exclude`.
#[derive(Debug, Default)]
pub(crate) struct Filter {
    pub pattern: Option<Pattern>,
    pub conditions: Option<LineConditions>,
    pub exclude: Option<Pattern>,
    /// A line that matches `until` passes regardless of the other fields.
    pub until: Option<Pattern>,
    /// The number of lines to report on each side of a match, at most 50. `None` reports the match's record.
    pub context: Option<usize>,
}

impl Filter {
    /// Whether `pattern` or `conditions` selects the lines. Otherwise every line that is not excluded passes.
    pub(crate) fn is_selective(&self) -> bool {
        self.pattern.is_some() || self.conditions.is_some()
    }

    /// Sentences about the paths of `conditions` that cannot match the lines of `sample`.
    pub(crate) fn describe_fields(&self, sample: &LineSample) -> Option<String> {
        sample.describe_fields(self.conditions.as_ref()?)
    }

    /// Whether each of `lines` matches `pattern` and `conditions`, and not `exclude`.
    pub(crate) fn test_lines(&self, lines: &[String], warnings: &mut Vec<ScanWarning>) -> Vec<bool> {
        let mut search = Search::new(self, warnings);
        let results = lines.iter().map(|line| search.find_last_match(line).is_some()).collect();
        search.finish();
        results
    }

    /// Whether each of `lines` matches `exclude`. A line on which it reaches the step limit does not.
    pub(crate) fn test_excluded(&self, lines: &[String]) -> Vec<bool> {
        let mut limit_count = 0;
        let mut is_match = |exclude, line| matches!(try_find(exclude, line, &mut limit_count), Ok(Some(_)));
        lines.iter().map(|line| self.exclude.as_ref().is_some_and(|exclude| is_match(exclude, line.as_str()))).collect()
    }

    /// The index of the first of `lines` that matches `until`, and the matched range.
    pub(crate) fn find_until(
        &self,
        lines: &[impl AsRef<str>],
        warnings: &mut Vec<ScanWarning>,
    ) -> Option<(usize, Range<usize>)> {
        let mut search = Search::new(self, warnings);
        let found = lines.iter().enumerate().find_map(|(index, line)| Some((index, search.find_until(line.as_ref())?)));
        search.finish();
        found
    }
}

impl LineSink for Vec<ScanWarning> {
    fn push_line(&mut self, _line: Line<'_>) {}

    fn push_warning(&mut self, warning: ScanWarning) {
        self.push(warning);
    }
}

/// Applies a filter for the duration of one call to a scanner.
pub(super) struct Search<'a, S> {
    filter: &'a Filter,
    pub sink: &'a mut S,
    pattern_limits: u32,
    exclude_limits: u32,
    until_limits: u32,
    warnings: u32,
    unsearched_lines: u64,
}

impl<'a, S: LineSink> Search<'a, S> {
    pub(super) fn new(filter: &'a Filter, sink: &'a mut S) -> Self {
        Self { filter, sink, pattern_limits: 0, exclude_limits: 0, until_limits: 0, warnings: 0, unsearched_lines: 0 }
    }

    /// An offset in the first of the complete `lines` that may match. Patterns also treat `\r` as a line terminator.
    pub(super) fn find_candidate(&self, lines: &str) -> Option<usize> {
        let offset = match (&self.filter.pattern, &self.filter.conditions) {
            (Some(pattern), _) => pattern.find_candidate(lines.as_bytes()),
            (None, Some(conditions)) => conditions.find_candidate(lines),
            (None, None) => Some(0),
        };
        offset.filter(|&offset| offset < lines.len())
    }

    /// Like [`Self::find_candidate`], for `until`.
    pub(super) fn find_until_candidate(&self, lines: &str) -> Option<usize> {
        self.filter.until.as_ref()?.find_candidate(lines.as_bytes()).filter(|&offset| offset < lines.len())
    }

    /// The last of `segments` that matches `until`.
    pub(super) fn find_last_until<'t>(&mut self, segments: &'t str) -> Option<Line<'t>> {
        rsplit_segments(segments)
            .find_map(|segment| Some(Line { role: LineRole::Until, ..Line::new(segment, self.find_until(segment)?) }))
    }

    /// The last of `segments` that matches `pattern` and `conditions`, and not `exclude`.
    pub(super) fn find_last_match<'t>(&mut self, segments: &'t str) -> Option<Line<'t>> {
        rsplit_segments(segments).find_map(|segment| {
            let matched = self.find_match(segment)?;
            self.find_excluded(segment).is_none().then(|| Line::new(segment, matched))
        })
    }

    /// Whether `text` matches a pattern that the filter has.
    pub(super) fn is_explicit_match(&mut self, text: &str) -> bool {
        self.find_until(text).is_some() || (self.filter.is_selective() && self.find_last_match(text).is_some())
    }

    pub(super) fn find_match(&mut self, text: &str) -> Option<Range<usize>> {
        let Filter { pattern, conditions, .. } = self.filter;
        let mut matched = None;
        if let Some(pattern) = pattern {
            let result = try_find(pattern, text, &mut self.pattern_limits);
            matched = Some(result.inspect_err(|_| self.report_step_limit(true)).ok()??);
        }
        let Some(conditions) = conditions else { return matched.or(Some(0..0)) };
        let result = count_step_limit(&mut self.pattern_limits, || conditions.find(text, matched));
        result.inspect_err(|_| self.report_step_limit(true)).ok()?
    }

    pub(super) fn find_until(&mut self, text: &str) -> Option<Range<usize>> {
        let until = self.filter.until.as_ref()?;
        try_find(until, text, &mut self.until_limits).inspect_err(|_| self.report_step_limit(true)).ok()?
    }

    /// A line on which `exclude` reaches the step limit is not excluded.
    pub(super) fn find_excluded(&mut self, text: &str) -> Option<Range<usize>> {
        let exclude = self.filter.exclude.as_ref()?;
        try_find(exclude, text, &mut self.exclude_limits).inspect_err(|_| self.report_step_limit(false)).ok()?
    }

    pub(super) fn finish(self) {
        if self.unsearched_lines > 0 {
            self.sink.push_warning(ScanWarning::Unsearched { lines: self.unsearched_lines });
        }
    }

    /// After [`MAX_STEP_LIMIT_WARNINGS`] warnings, only counts the line, and only if `may_miss_match`.
    fn report_step_limit(&mut self, may_miss_match: bool) {
        if self.warnings < MAX_STEP_LIMIT_WARNINGS {
            self.warnings += 1;
            self.sink.push_warning(ScanWarning::StepLimit);
        } else {
            self.unsearched_lines += u64::from(may_miss_match);
        }
    }
}

fn try_find(pattern: &Pattern, text: &str, limit_count: &mut u32) -> Result<Option<Range<usize>>, StepLimit> {
    count_step_limit(limit_count, || pattern.find(text))
}

/// Skips `search` once `limit_count` has reached [`MAX_STEP_LIMITS`].
fn count_step_limit<T>(limit_count: &mut u32, search: impl FnOnce() -> Result<T, StepLimit>) -> Result<T, StepLimit> {
    if *limit_count == MAX_STEP_LIMITS {
        return Err(StepLimit);
    }
    search().inspect_err(|_| *limit_count += 1)
}
