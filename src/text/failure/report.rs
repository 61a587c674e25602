//! The lines that were selected from a failed command's output, and their text in a notice.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::keyword::KeywordSizes;
use super::rank::RankedLine;
use crate::text::quote::QUOTE_PREFIX;

const GAP_MARKER: &str = "\n…";
/// For fewer omitted lines of a template, the gap marker is enough.
const MIN_OMITTED_COUNT: u64 = 3;

/// Stored as JSON in `watches.record`, so every later release must read it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FailureReport {
    /// The number of non-blank lines in the whole output.
    pub line_count: u64,
    /// Best first.
    lines: Vec<ReportLine>,
    /// Some lines were not classified, so `group_count` is a lower bound.
    has_partial_counts: bool,
    search_pattern: String,
    search_context: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct ReportLine {
    text: String,
    /// In the output. A line is adjacent to the one that ends at its `offset`.
    offset: u64,
    end_offset: u64,
    repeat_count: u64,
    /// Identifies the lines of one template.
    group_id: Option<u64>,
    /// The number of lines in the output that have this template.
    group_count: u64,
}

impl FailureReport {
    pub(super) fn new(
        ranked: Vec<RankedLine>,
        line_count: u64,
        has_partial_counts: bool,
        keyword_sizes: &KeywordSizes,
        max_bytes: usize,
    ) -> Self {
        let lines = ranked.into_iter().map(|RankedLine { text, offset, end_offset, repeat_count, group, .. }| {
            let (group_id, group_count) = (group.map(|(id, _)| id), group.map_or(0, |(_, count)| count));
            ReportLine { text, offset, end_offset, repeat_count, group_id, group_count }
        });
        let mut report = Self { line_count, lines: lines.collect(), has_partial_counts, ..Self::default() };
        let omitted = report.lines.split_off(report.count_fitting_lines(max_bytes));
        let evidence = omitted.iter().chain(&report.lines).filter(|line| line.group_id.is_some());
        (report.search_pattern, report.search_context) = keyword_sizes.build_search(evidence.map(|line| &*line.text));
        report
    }

    /// At most `max_bytes` of notice lines, each after a newline.
    pub(crate) fn render(&self, max_bytes: usize) -> String {
        self.render_best_lines(self.count_fitting_lines(max_bytes))
    }

    /// The `pattern` and `context` of the search that finds most of what was left out, or `None` if the report has the
    /// whole output. The pattern has no text from the source.
    pub(crate) fn get_search(&self) -> Option<(&str, usize)> {
        let is_partial = self.lines.iter().map(|line| line.repeat_count).sum::<u64>() < self.line_count;
        (is_partial && !self.search_pattern.is_empty()).then_some((&self.search_pattern, self.search_context))
    }

    fn count_fitting_lines(&self, max_bytes: usize) -> usize {
        // A further line can remove a marker, so the length is only nearly monotonic. The result fits in any case.
        let (mut low, mut high) = (0, self.lines.len());
        while low < high {
            let middle = (low + high).div_ceil(2);
            if self.render_best_lines(middle).len() <= max_bytes { low = middle } else { high = middle - 1 }
        }
        low
    }

    fn render_best_lines(&self, line_count: usize) -> String {
        let mut lines: Vec<_> = self.lines[..line_count].iter().collect();
        lines.sort_by_key(|line| line.offset);
        // For each group, the number of its lines that are shown and the offset of the last one.
        let mut groups: HashMap<u64, (u64, u64)> = HashMap::new();
        for line in &lines {
            if let Some(id) = line.group_id {
                let group = groups.entry(id).or_default();
                *group = (group.0 + line.repeat_count, line.offset);
            }
        }
        let (mut text, mut end_offset) = (String::new(), 0);
        let bound = if self.has_partial_counts { "at least " } else { "" };
        let is_complete = lines.iter().map(|line| line.repeat_count).sum::<u64>() >= self.line_count;
        for line in lines {
            if line.offset > end_offset && !is_complete {
                text += GAP_MARKER;
            }
            end_offset = line.end_offset;
            text.extend(["\n", QUOTE_PREFIX, &line.text]);
            let last_of_group = line.group_id.map(|id| groups[&id]).filter(|(_, offset)| *offset == line.offset);
            match last_of_group.map_or(0, |(shown_count, _)| line.group_count.saturating_sub(shown_count)) {
                ..MIN_OMITTED_COUNT if line.repeat_count > 1 => text += &format!("\n({} times)", line.repeat_count),
                ..MIN_OMITTED_COUNT => {}
                omitted_count => text += &format!("\n({bound}{} more like it)", omitted_count + line.repeat_count - 1),
            }
        }
        text
    }
}
