//! Writes a batch that does not fit: one row for each template, a count of the rest, and the latest lines.

use std::cmp::Reverse;

use super::batch::Batch;
use super::lines::{SEARCH_TOOL, format_omitted, render_entry};
use super::shown::ShownTemplates;
use crate::text::template::{RowLayout, Severity, TemplateRow, render_rows};
use crate::text::{LineRole, take_within_budget};

const LEGEND: &str = "\nBy template (#id ×count follows each example; … omits a prefix as above):";
const LATEST_HEADING: &str = "\nLatest, also counted above:";
/// With fewer bytes than this, there is no room for a row.
pub(super) const MIN_OVERFLOW_BYTES: usize = 150;
/// With fewer bytes than this, the legend and the arguments of the search would displace the rows.
pub(super) const MIN_LEGEND_BYTES: usize = 600;
const MAX_LATEST_LINE_BYTES: usize = 200;
/// Without a pattern the lines are a program's narrative, so the latest ones get this fraction of the notice.
const UNFILTERED_LATEST_DIVISOR: usize = 4;
/// A template with at least this many occurrences is not rare.
const FREQUENT_COUNT: u64 = 10;
/// A layout is costly, so only about as many rows get one as could fit if each had this size.
const BYTES_PER_CANDIDATE: usize = 20;
const MIN_CANDIDATES: usize = 32;

/// At most `budget` bytes, which is at least `MIN_OVERFLOW_BYTES`.
pub(super) fn render_overflow(batch: &Batch, search_call: &str, shown: &mut ShownTemplates, budget: usize) -> String {
    let has_legend = budget >= MIN_LEGEND_BYTES.max(search_call.len() * 3);
    let (legend, search_call) = if has_legend { (LEGEND, search_call) } else { ("", SEARCH_TOOL) };
    let line_count = batch.count_lines();
    let budget = budget - legend.len() - format_omitted(line_count, search_call).len();

    let is_unfiltered = batch.iter().any(|entry| entry.role == LineRole::Match && entry.matched.is_empty());
    let latest_line_bytes = MAX_LATEST_LINE_BYTES.min(budget.saturating_sub(LATEST_HEADING.len()) / 2);
    let min_latest_bytes = if is_unfiltered { budget / UNFILTERED_LATEST_DIVISOR } else { 0 };
    let newest_bytes = batch.iter().next_back().map_or(0, |entry| render_entry(entry, latest_line_bytes).len());
    let latest_bytes = (LATEST_HEADING.len() + newest_bytes).max(min_latest_bytes);

    let (until_rows, rows) = batch.to_rows();
    let mut ranked = rank_rows(&rows, shown, (budget / BYTES_PER_CANDIDATE).max(MIN_CANDIDATES));
    for row in until_rows.iter().rev() {
        let layout = ranked.insert_mut(0, RowLayout::new(row, 0));
        layout.min_bytes = budget / 16;
    }
    let (text, shown_rows) = render_rows(&ranked, budget.saturating_sub(latest_bytes));
    let rest = match line_count - shown_rows.iter().map(|row| row.line_count).sum::<u64>() {
        0 => format!("\n(for every line: {search_call})"),
        omitted_count => format_omitted(omitted_count, search_call),
    };
    shown.insert_rows(shown_rows);
    let latest = render_latest(batch, latest_line_bytes, budget - text.len());
    [legend, &text, &rest, &latest].concat()
}

/// New templates come first, then severe ones, then rare ones. Among equals, short rows leave room for more.
fn rank_rows<'a>(rows: &'a [TemplateRow], shown: &ShownTemplates, max_rows: usize) -> Vec<RowLayout<'a>> {
    let (severity_count, is_shown) = (Severity::Fatal as u8 + 1, shown.build_predicate());
    let get_section = |row| u8::from(is_shown(row)) * severity_count + severity_count - row.severity as u8;
    let mut candidates: Vec<_> = rows.iter().map(|row| (row, get_section(row))).collect();
    candidates.sort_by_key(|(row, section)| (*section, row.count >= FREQUENT_COUNT, row.example.get_line().len()));
    promote_rows(&mut candidates, |candidate| *candidate);
    candidates.truncate(max_rows);
    // `rows` is in the order of first occurrences, which breaks ties.
    candidates.sort_by_key(|(row, _)| rows.element_offset(row));

    let mut ranked: Vec<_> = candidates.into_iter().map(|(row, section)| RowLayout::new(row, section)).collect();
    ranked.sort_by_cached_key(|layout| (layout.section, layout.row.count >= FREQUENT_COUNT, layout.measure_line()));
    promote_rows(&mut ranked, |layout| (layout.row, layout.section));
    ranked
}

/// Two rows get space whatever their rank: the most severe, which new ones must not displace if it is known, and the
/// most frequent, which accounts for the overflow. `get_row` gives an item's row and section.
fn promote_rows<'a, T>(ranked: &mut [T], get_row: impl Fn(&T) -> (&'a TemplateRow, u8)) {
    let counts = ranked.iter().map(|item| get_row(item).0.count).enumerate();
    if let Some((index @ 1.., FREQUENT_COUNT..)) = counts.min_by_key(|(_, count)| Reverse(*count)) {
        ranked[1..=index].rotate_right(1);
    }
    let severities = ranked.iter().map(get_row).map(|(row, section)| (row.severity, section)).enumerate();
    if let Some((index, _)) = severities.min_by_key(|(_, key)| Reverse(*key)) {
        ranked[index.min(1)..=index].rotate_right(1);
    }
}

/// The last lines that fit in `budget`. The newest is shortened to `min_line_bytes` if it must be.
fn render_latest(batch: &Batch, min_line_bytes: usize, budget: usize) -> String {
    let mut budget = budget.saturating_sub(LATEST_HEADING.len());
    let line_bytes = (budget / 4).max(min_line_bytes);
    let entry_count = if batch.omitted_count > 0 { batch.tail.len() } else { usize::MAX };
    let newest_first = batch.iter().rev().take(entry_count).map(|entry| render_entry(entry, line_bytes));
    let mut lines = take_within_budget(newest_first, &mut budget);
    lines.reverse();
    if lines.is_empty() { String::new() } else { format!("{LATEST_HEADING}{}", lines.concat()) }
}
