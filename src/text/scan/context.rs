//! Reports a match with its context: a number of lines on each side, or the other lines of its record.
//!
//! A *gap* is a run of lines that did not pass. It can have any size, and only its two ends are read.

use std::borrow::Cow;

use super::record_tracker::{MAX_RECORD_LINES, RecordTracker};
use crate::text::filter::Filter;
use crate::text::line::{Line, LineRole, LineSink, rsplit_ascii, rsplit_segments};
use crate::text::record::split_prefix;
use crate::text::truncate::to_preview;

const MAX_CONTEXT_LINES: usize = 50;

/// How far before a match its record can start.
pub(in crate::text) const MAX_LEADING_BYTES: usize = 256 * 1024;

/// End the backward search for a record's start: the sum of `get_miss_score` since the last frame, and in total.
const MAX_RUN_SCORE: usize = 104;
const MAX_TOTAL_SCORE: usize = 160;

/// A gap is appended to the buffer without a search while both fit in this size, or in twice the last search's result.
const MIN_BUFFER_BYTES: usize = 2048;

pub(super) struct Context {
    mode: Mode,
    tracker: RecordTracker,
    /// The latest lines that `tracker` has not received, each with its newline.
    buffer: String,
    max_buffer_bytes: usize,
    /// Lines before `buffer` were dropped.
    has_skipped_lines: bool,
}

#[derive(Clone, Copy)]
enum Mode {
    /// There is no pattern, so a gap has only excluded lines.
    AllLines,
    Count {
        per_side: usize,
        remaining: usize,
    },
    Record,
}

impl Context {
    pub(super) fn new(filter: &Filter) -> Self {
        let mode = match filter.context {
            _ if !filter.is_selective() => Mode::AllLines,
            Some(count) => Mode::Count { per_side: count.min(MAX_CONTEXT_LINES), remaining: 0 },
            None => Mode::Record,
        };
        let tracker = RecordTracker::new(matches!(mode, Mode::Record));
        Self { mode, tracker, buffer: String::new(), max_buffer_bytes: MIN_BUFFER_BYTES, has_skipped_lines: false }
    }

    /// Keeps the lines that may precede a match, and the open records unless the mode changes.
    pub(super) fn set_filter(&mut self, filter: &Filter) {
        let Self { mode, tracker, .. } = Self::new(filter);
        match (&mut self.mode, mode) {
            (Mode::AllLines, Mode::AllLines) | (Mode::Record, Mode::Record) => {}
            (Mode::Count { per_side, remaining }, Mode::Count { per_side: count, .. }) => {
                (*per_side, *remaining) = (count, count.min(*remaining));
            }
            _ => (self.mode, self.tracker) = (mode, tracker),
        }
    }

    pub(super) fn is_incomplete(&self) -> bool {
        match self.mode {
            Mode::Count { remaining, .. } => remaining > 0,
            Mode::AllLines | Mode::Record => self.tracker.expects_more(),
        }
    }

    pub(super) fn mark_idle(&mut self) {
        self.tracker.mark_idle();
    }

    /// Handles a `gap` that no match is known to follow. Each of its lines has its newline.
    pub(super) fn push_gap(&mut self, gap: &str, sink: &mut impl LineSink) {
        let rest = self.report_trailing_lines(gap, sink);
        if self.buffer.len() + rest.len() <= self.max_buffer_bytes {
            return self.buffer.push_str(rest);
        }
        let (lines, has_skipped_lines) = collect_leading_lines(self.mode, &self.buffer, rest);
        let mut buffer = String::with_capacity(lines.iter().map(|line| line.len() + 1).sum());
        buffer.extend(lines.iter().rev().flat_map(|line| [line, "\n"]));
        self.max_buffer_bytes = MIN_BUFFER_BYTES.max(2 * buffer.len());
        self.has_skipped_lines |= has_skipped_lines;
        self.buffer = buffer;
    }

    /// Reports the context in the `gap` before `line`, and then `line`.
    pub(super) fn report_match(&mut self, gap: &str, line: Line<'_>, sink: &mut impl LineSink) {
        let rest = self.report_trailing_lines(gap, sink);
        if !rest.is_empty() || !self.buffer.is_empty() || self.has_skipped_lines {
            let (lines, has_skipped_lines) = collect_leading_lines(self.mode, &self.buffer, rest);
            if std::mem::take(&mut self.has_skipped_lines) || has_skipped_lines {
                self.tracker.reset();
            }
            for text in lines.iter().rev() {
                match self.mode {
                    Mode::Count { .. } => self.tracker.report_line(create_context_line(text), sink),
                    Mode::AllLines | Mode::Record => self.tracker.push_line(text, sink),
                }
            }
            self.buffer.clear();
        }
        if let Mode::Count { per_side, remaining } = &mut self.mode {
            *remaining = *per_side;
        }
        self.tracker.report_line(line, sink);
    }

    /// Reports a longer state of the last match.
    pub(super) fn repeat_match(&self, line: Line<'_>, sink: &mut impl LineSink) {
        self.tracker.repeat_line(line, sink);
    }

    /// Handles the final `preview` of the last match, which was reported before it ended.
    pub(super) fn complete_match(&mut self, preview: &str) {
        self.tracker.complete_line(preview);
    }

    #[cfg(test)]
    pub(super) fn get_buffered_bytes(&self) -> usize {
        self.buffer.len() + self.tracker.get_buffered_bytes()
    }

    /// Reads the leading lines of `gap` that may be context of an earlier match. Returns the remaining lines.
    fn report_trailing_lines<'t>(&mut self, mut gap: &'t str, sink: &mut impl LineSink) -> &'t str {
        while !gap.is_empty() {
            match self.mode {
                Mode::Count { remaining: 0, .. } => break,
                Mode::Record if !self.tracker.has_open_match() => break,
                _ => {}
            }
            let segments;
            (segments, gap) = gap.split_once('\n').unwrap_or((gap, ""));
            let Some(text) = get_line_preview(segments) else { continue };
            if let Mode::Count { remaining, .. } = &mut self.mode {
                *remaining -= 1;
                self.tracker.report_line(create_context_line(&text), sink);
            } else {
                self.tracker.push_line(&text, sink);
            }
        }
        gap
    }
}

/// The last lines of `buffer` and `gap` that could be context of a match directly after them, newest first, and whether
/// there are more.
fn collect_leading_lines<'t>(mode: Mode, buffer: &'t str, gap: &'t str) -> (Vec<Cow<'t, str>>, bool) {
    let (mut lines, mut byte_count, mut run_score, mut total_score) = (Vec::with_capacity(64), 0, 0, 0);
    for line in rsplit_ascii(gap, b'\n').chain(rsplit_ascii(buffer, b'\n')).filter_map(get_line_preview) {
        let is_past_limit = if let Mode::Count { per_side, .. } = mode {
            lines.len() == per_side
        } else {
            let score = get_miss_score(&line);
            run_score = if score == 0 { 0 } else { run_score + score };
            total_score += if score > 1 { score } else { 0 };
            byte_count += line.len() + 1;
            run_score > MAX_RUN_SCORE
                || total_score > MAX_TOTAL_SCORE
                || byte_count > MAX_LEADING_BYTES
                || lines.len() + 1 == MAX_RECORD_LINES
        };
        if is_past_limit {
            return (lines, true);
        }
        lines.push(line);
    }
    (lines, false)
}

/// How unlikely it is that a record which includes later lines started before `line`. This runs on each chunk of a log
/// with no match, so it tests a few bytes and does not classify the line.
fn get_miss_score(line: &str) -> usize {
    let (prefix, body) = split_prefix(line);
    let text = body.trim_ascii_start();
    match text.as_bytes() {
        [b'a', b't', b' ', ..] | [b'F', b'i', b'l', b'e', b' ', b'"', ..] | [b'E' | b'>', b' ', b' ', ..] => 0,
        [b'|' | b'^' | b'~', ..] | [b'#', b'0'..=b'9', ..] => 0,
        [b'f' | b'/', ..] if body.starts_with('\t') => 0,
        [b'=', ..] if text.starts_with("=== RUN") && text.contains('/') => 0,
        _ if text.is_empty() || text.len() < body.len() || text.ends_with(')') => 1,
        // It may be from another source.
        _ if !prefix.source.is_empty() => 3,
        _ => 8,
    }
}

fn get_line_preview(segments: &str) -> Option<Cow<'_, str>> {
    rsplit_segments(segments).next().map(to_preview)
}

fn create_context_line(text: &str) -> Line<'_> {
    Line { role: LineRole::Context, ..Line::new(text, 0..0) }
}
