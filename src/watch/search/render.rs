//! The text of a search's result. As in a notice, every line from the source starts with `> `, and no other line does.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::time_range::format_time;
use crate::common::time::UnixMillis;
use crate::history::{DropReason, Dropped, Gap, GapReason, Match, SearchResult, StoredLine};
use crate::text::record::{select_record_lines, shorten_line};
use crate::text::template::{TemplateRow, render_row};
use crate::text::{Line, QUOTE_PREFIX, truncate_start};

const MAX_MATCH_LINE_BYTES: usize = 2000;
const MAX_CONTEXT_LINE_BYTES: usize = 400;
const MAX_FILE_BYTES: usize = 80;
const MAX_LISTED_GAPS: usize = 3;
/// An upper bound of what a line costs besides its text and file: a time, a marker of omitted lines, and its prefix.
const LINE_OVERHEAD: usize = 40;

/// Writes each time with only the parts that differ from the previous one.
pub(super) struct ResultRenderer {
    zone: TimeZone,
    previous_time: Option<ZonedDateTime>,
    previous_index: Option<u64>,
}

impl ResultRenderer {
    pub(super) fn new(zone: TimeZone) -> Self {
        Self { zone, previous_time: None, previous_index: None }
    }

    /// A match with as much of its context as fits in `max_bytes`. If `marks_gaps`, `…` stands for omitted lines.
    pub(super) fn render_match(&mut self, found: &Match, marks_gaps: bool, max_bytes: usize) -> String {
        let Match { line, matched, before, after } = found;
        let lines: Vec<_> = before.iter().chain([line]).chain(after).collect();
        let format_line = |(index, StoredLine { file, text, .. }): (usize, &&StoredLine)| {
            let file = file.as_ref().map_or_default(|file| format!("{}: ", truncate_start(file, MAX_FILE_BYTES)));
            let (matched, limit) = if index == before.len() {
                (matched.clone(), MAX_MATCH_LINE_BYTES)
            } else {
                (0..0, MAX_CONTEXT_LINE_BYTES)
            };
            file + &shorten_line(&Line::new(text, matched), limit)
        };
        let texts: Vec<_> = lines.iter().enumerate().map(format_line).collect();
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        let mut selected = select_record_lines(&texts, before.len(), LINE_OVERHEAD, max_bytes);
        selected.sort_unstable();
        let mut output = String::new();
        for index in selected {
            let StoredLine { index: line_index, time, .. } = *lines[index];
            let is_adjacent = self.previous_index.replace(line_index).is_none_or(|last| last + 1 == line_index);
            let is_new_second =
                self.previous_time.as_ref().is_none_or(|last| last.timestamp().as_second() != time.0.div_euclid(1000));
            let gap = if marks_gaps && !is_adjacent { "\n…" } else { "" };
            let time = if is_new_second { format!("\n{}", self.format_next_time(time, "%T")) } else { String::new() };
            output.extend([gap, &time, "\n", QUOTE_PREFIX, texts[index]]);
        }
        output
    }

    pub(super) fn render_minute(&mut self, (time, count): (UnixMillis, u64)) -> String {
        format!("\n{} {count}", self.format_next_time(time, "%R"))
    }

    pub(super) fn render_template(&mut self, row: &TemplateRow, times: Option<(UnixMillis, UnixMillis)>) -> String {
        let mut text = render_row(row, MAX_CONTEXT_LINE_BYTES);
        if let Some((first, last)) = times {
            text += &format!(" at {}", self.format_next_time(first, "%T"));
            if first.0 / 1000 != last.0 / 1000 {
                text += &format!(" to {}", self.format_next_time(last, "%T"));
            }
        }
        text
    }

    /// What the history covers, and each reason why `result` may be incomplete.
    pub(super) fn render_coverage(&self, result: &SearchResult) -> String {
        let format = |time: UnixMillis| format_time(&self.to_zoned_datetime(time));
        let mut notes = Vec::new();
        if let Some((first, last)) = result.time_range {
            notes.push(format!(
                "The history has {} line(s), read from {} to {}.",
                result.line_count,
                format(first),
                format(last)
            ));
        }
        if let Some(Dropped { line_count, last_time, reason }) = result.dropped {
            let key = match reason {
                DropReason::WatchSize => "maxHistoryBytesPerWatch",
                DropReason::TotalSize => "maxHistoryBytes",
                DropReason::Age => "maxHistoryAgeMs",
            };
            notes.push(format!("Its oldest {line_count} line(s), up to {}, were dropped ({key}).", format(last_time)));
        }
        for &Gap { reason, line_count, first_time, last_time } in result.gaps.iter().take(MAX_LISTED_GAPS) {
            let cause = match reason {
                GapReason::Overflow => "they arrived faster than they could be written",
                GapReason::WriteFailed => "they could not be written",
                GapReason::Damaged => "their file is damaged",
            };
            let lines = if line_count > 0 { format!("{line_count} line(s)") } else { "Lines".into() };
            notes.push(format!("{lines} from {} to {} are missing: {cause}.", format(first_time), format(last_time)));
        }
        if let count @ 1.. = result.gaps.len().saturating_sub(MAX_LISTED_GAPS) {
            notes.push(format!("It has {count} later gap(s)."));
        }
        if let count @ 1.. = result.ungrouped_count {
            notes.push(format!("{count} line(s) are in no row, as there are too many templates; narrow the search."));
        }
        if let count @ 1.. = result.step_limit_count {
            notes.push(format!("The pattern hit its step limit, leaving {count} line(s) undecided; simplify it."));
        }
        if let Some(time) = result.unsearched_from {
            notes.push(format!("The search timed out; continue it with start_time {}.", format(time)));
        }
        notes.iter().flat_map(|note| ["\n", note]).collect()
    }

    fn format_next_time(&mut self, time: UnixMillis, clock_format: &str) -> String {
        let time = self.to_zoned_datetime(time);
        let is_same_day = self.previous_time.as_ref().is_some_and(|last| last.date() == time.date());
        let date = if is_same_day { String::new() } else { time.strftime("%F ").to_string() };
        date + &self.previous_time.insert(time).strftime(clock_format).to_string()
    }

    fn to_zoned_datetime(&self, time: UnixMillis) -> ZonedDateTime {
        Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX).to_zoned_datetime(self.zone.clone())
    }
}
