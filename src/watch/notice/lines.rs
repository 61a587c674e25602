//! Writes a batch's lines in their order.

use super::batch::Batch;
use super::entry::{BatchEntry, LINE_OVERHEAD};
use crate::text::{QUOTE_PREFIX, take_within_budget, truncate_start};

pub(super) const MAX_LABEL_BYTES: usize = 80;
/// Long lines are truncated to share a notice, but each gets at least this fraction of it.
pub(super) const MAX_SHARES: usize = 4;
/// A line that is truncated to less than this is not useful.
pub(super) const MIN_LINE_BYTES: usize = 16;
pub(super) const SEARCH_TOOL: &str = "watch_search";

/// All of `batch`, with `max_line_bytes` for each line, if that fits in `budget` bytes.
pub(super) fn render_all_lines(batch: &Batch, max_line_bytes: usize, budget: usize) -> Option<String> {
    let render = || batch.iter().map(|entry| render_entry(entry, max_line_bytes)).collect::<String>();
    (batch.omitted_count == 0).then(render).filter(|text| text.len() <= budget)
}

/// The first lines of `batch` in a third of `budget` bytes, and its last lines in the rest.
pub(super) fn render_first_and_last_lines(batch: &Batch, budget: usize) -> String {
    let entries: Vec<_> = batch.iter().collect();
    let mut budget = budget - format_omitted(batch.count_lines(), SEARCH_TOOL).len();
    let share = (budget / entries.len().min(MAX_SHARES)).max(budget.min(MIN_LINE_BYTES * 5));
    let (first, last) = if batch.omitted_count > 0 {
        entries.split_at(batch.get_head_lines().len())
    } else {
        (&entries[..], &entries[..])
    };
    let render = |entry: &&BatchEntry| render_entry(entry, share);

    // The newest line gets its space first, so that it is always shown.
    let mut newest_first = last.iter().rev().map(render);
    let mut tail = take_within_budget(newest_first.by_ref().take(1), &mut budget);
    let mut head_budget = (budget / 3).max(share).min(budget);
    budget -= head_budget;
    let head = take_within_budget(first.iter().take(entries.len() - 1).map(render), &mut head_budget);
    budget += head_budget;
    if !tail.is_empty() {
        tail.extend(take_within_budget(newest_first.take(entries.len() - 1 - head.len()), &mut budget));
    }
    tail.reverse();

    let omitted = &entries[head.len()..entries.len() - tail.len()];
    let omitted_count = batch.omitted_count + omitted.iter().map(|entry| entry.repeat_count).sum::<u64>();
    let note = if omitted_count > 0 { format_omitted(omitted_count, SEARCH_TOOL) } else { String::new() };
    head.concat() + &note + &tail.concat()
}

/// An entry in about `max_bytes`. Its note is on a separate, unquoted line, so that the source cannot forge it.
pub(super) fn render_entry(entry: &BatchEntry, max_bytes: usize) -> String {
    let note = match entry {
        BatchEntry { is_partial: true, .. } => "\n(unfinished: no newline yet)".into(),
        BatchEntry { repeat_count: count @ 2.., .. } => format!("\n({count} times)"),
        _ => String::new(),
    };
    let max_file_bytes = MAX_LABEL_BYTES.min(max_bytes / 3);
    let file = entry.file.as_ref().map_or_default(|file| format!("{}: ", truncate_start(file, max_file_bytes)));
    let max_text_bytes = max_bytes.saturating_sub(LINE_OVERHEAD + file.len() + note.len()).max(MIN_LINE_BYTES);
    format!("\n{QUOTE_PREFIX}{file}{}{note}", entry.truncate_text(max_text_bytes))
}

pub(super) fn format_omitted(line_count: u64, search_call: &str) -> String {
    format!("\n({} left out; see {search_call})", format_line_count(line_count))
}

pub(super) fn format_line_count(count: u64) -> String {
    if count == 1 { "1 line".into() } else { format!("{count} lines") }
}
