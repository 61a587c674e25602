//! Follows the current record of each source in a stream, and reports the other lines of a record that has a match.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::record_buffer::RecordBuffer;
use crate::text::line::{Line, LineRole, LineSink};
use crate::text::record::{LineKind, Link, ParsedLine, RecordState};
use crate::text::truncate::to_preview;

/// A longer record is split.
pub(in crate::text) const MAX_RECORD_LINES: usize = 4096;
const MAX_SOURCES: usize = 16;
/// A record ends after this many consecutive lines of other sources.
const MAX_INTERLEAVED_LINES: u64 = 200;
/// How much of a record's first line is searched for a level.
const MAX_HEADING_BYTES: usize = 160;
/// After this many lines with the same indentation, further ones are entries of a log or rows of a table.
const MAX_SIBLINGS: usize = 4;

#[derive(Default)]
struct Record {
    source: String,
    id: u64,
    state: RecordState,
    heading: String,
    line_count: usize,
    /// The number of its latest line in the stream.
    last_line_number: u64,
    /// It has a match, so its further lines are reported.
    has_match: bool,
    has_until_match: bool,
    /// The indentation of its first line, and that of its latest match.
    heading_indent: usize,
    match_indent: usize,
    /// The indentation of the source's latest line, and the number of lines directly before it that have the same.
    last_indent: usize,
    sibling_count: usize,
    /// Its first line is one of many siblings, so the next sibling ends it.
    is_list_item: bool,
    /// Its latest line is a continuation that was reported as context.
    has_trailing_context: bool,
    /// The stream was idle after its latest line.
    is_stale: bool,
    buffer: RecordBuffer,
}

impl Record {
    /// Returns whether `line` starts a record although it is indented.
    fn track_siblings(&mut self, line: &ParsedLine<'_>) -> bool {
        if line.kind == LineKind::Blank {
            return false;
        }
        let is_indented = line.kind == LineKind::Indented;
        let is_sibling = std::mem::replace(&mut self.last_indent, line.indent) == line.indent && is_indented;
        self.sibling_count = if is_sibling { self.sibling_count + 1 } else { 0 };
        let is_detail = || {
            (self.has_match && line.indent > self.match_indent)
                || (line.indent > self.heading_indent && (self.state.expects_more || has_severe_word(&self.heading)))
        };
        is_indented
            && ((self.is_list_item && line.indent <= self.heading_indent)
                || (self.sibling_count >= MAX_SIBLINGS && self.state.is_block() && !is_detail()))
    }
}

pub(super) struct RecordTracker {
    /// If false, the tracker only sets `is_continuation`.
    reports_context: bool,
    records: Vec<Record>,
    /// The index in `records` of the latest line's source. A line with no source of its own has this one.
    current_index: usize,
    line_number: u64,
    /// The record of the last reported line.
    reported_id: u64,
    /// `is_continuation` of the last match, and the state before it, for a match whose line is still growing.
    last_match: (bool, Option<RecordState>),
}

impl RecordTracker {
    pub(super) fn new(reports_context: bool) -> Self {
        let (records, last_match) = (Vec::new(), (false, None));
        Self { reports_context, records, current_index: 0, line_number: 0, reported_id: 0, last_match }
    }

    /// Ends all records, because lines were skipped.
    pub(super) fn reset(&mut self) {
        self.records.clear();
    }

    pub(super) fn mark_idle(&mut self) {
        self.records.iter_mut().for_each(|record| record.is_stale = true);
    }

    /// Whether the next line may be context of an earlier match.
    pub(super) fn has_open_match(&self) -> bool {
        self.records.iter().any(|record| record.has_match && self.is_recent(record))
    }

    /// Whether a record that has a match is likely to continue.
    pub(super) fn expects_more(&self) -> bool {
        self.records.iter().any(|record| {
            let is_growing = record.state.expects_more || (record.state.is_block() && record.has_trailing_context);
            // Nothing is read after an `until` match, so any line that may continue its record is awaited.
            record.has_match && (is_growing || record.has_until_match) && !record.is_stale && self.is_recent(record)
        })
    }

    /// Reports `line`, after the lines of its record that have not been reported.
    pub(super) fn report_line(&mut self, line: Line<'_>, sink: &mut impl LineSink) {
        let preview = to_preview(line.text);
        let parsed = ParsedLine::new(&preview);
        let (link, previous_state) = self.advance(&parsed, true);
        let (reports_context, record) = (self.reports_context, &mut self.records[self.current_index]);
        let is_included = reports_context && record.state.includes_tentative_match();
        if link == Link::Tentative && parsed.kind != LineKind::Blank && !is_included {
            record.buffer.keep_last_block();
            record.id = self.line_number;
            if !record.state.includes_tentative_match() {
                record.state = RecordState::from_first_line(&parsed);
            }
        }
        record.has_match |= reports_context || line.role == LineRole::Until;
        record.has_until_match |= line.role == LineRole::Until;
        (record.has_trailing_context, record.match_indent) = (false, parsed.indent);
        record.buffer.keep_tail();
        self.report_buffer(sink);
        let id = self.records[self.current_index].id;
        let is_continuation = std::mem::replace(&mut self.reported_id, id) == id;
        self.last_match = (is_continuation, previous_state.filter(|_| link != Link::Start));
        sink.push_line(Line { is_continuation, ..line });
    }

    /// Reports a longer state of the last reported line.
    pub(super) fn repeat_line(&self, line: Line<'_>, sink: &mut impl LineSink) {
        sink.push_line(Line { is_continuation: self.last_match.0, ..line });
    }

    /// Replaces the last reported line, which was incomplete, with its final `preview`.
    pub(super) fn complete_line(&mut self, preview: &str) {
        let (parsed, Some(record)) = (ParsedLine::new(preview), self.records.get_mut(self.current_index)) else {
            return;
        };
        match self.last_match.1 {
            Some(state) if parsed.kind != LineKind::Blank => {
                record.state = state;
                record.state.advance(&parsed, || true);
            }
            _ => record.state = RecordState::from_first_line(&parsed),
        }
    }

    /// Handles the `preview` of a line that did not pass the filter.
    pub(super) fn push_line(&mut self, preview: &str, sink: &mut impl LineSink) {
        let parsed = ParsedLine::new(preview);
        let (link, _) = self.advance(&parsed, false);
        let record = &mut self.records[self.current_index];
        if !self.reports_context || parsed.kind == LineKind::Blank {
            return;
        }
        record.buffer.push_line(preview);
        if record.has_match && link == Link::Continue {
            record.has_trailing_context = true;
            self.report_buffer(sink);
        }
    }

    #[cfg(test)]
    pub(super) fn get_buffered_bytes(&self) -> usize {
        self.records.iter().map(|record| record.buffer.get_buffered_bytes()).sum()
    }

    fn is_recent(&self, record: &Record) -> bool {
        self.line_number - record.last_line_number <= MAX_INTERLEAVED_LINES
    }

    /// Makes the record of `line` the current one. Also returns its state before `line`.
    fn advance(&mut self, line: &ParsedLine<'_>, is_reported: bool) -> (Link, Option<RecordState>) {
        self.select_source(line.prefix.source);
        let starts_record = self.records[self.current_index].track_siblings(line);
        let record = &self.records[self.current_index];
        let is_late = record.is_stale && line.kind == LineKind::Indented && !record.state.expects_more;
        let is_open = (1..MAX_RECORD_LINES).contains(&record.line_count) && self.is_recent(record) && !is_late;
        self.line_number += 1;
        let record = &mut self.records[self.current_index];
        let previous_state = is_open.then_some(record.state);
        let link = if !is_open || starts_record {
            record.state = RecordState::from_first_line(line);
            Link::Start
        } else if line.kind == LineKind::Blank {
            Link::Tentative
        } else {
            let follows_match = record.has_match && !is_reported;
            record.state.advance(line, || follows_match || has_severe_word(&record.heading))
        };
        match link {
            Link::Start => {
                record.buffer.clear();
                line.text[..line.text.floor_char_boundary(MAX_HEADING_BYTES)].clone_into(&mut record.heading);
            }
            Link::Split => record.buffer.keep_last_block(),
            _ if self.reports_context && line.is_section_start() => record.buffer.start_section(),
            _ => {}
        }
        if matches!(link, Link::Start | Link::Split) {
            (record.id, record.line_count) = (self.line_number, 0);
            (record.has_match, record.has_until_match, record.has_trailing_context) = (false, false, false);
            let is_next_item = record.is_list_item && line.indent == record.heading_indent;
            record.is_list_item = is_next_item || record.sibling_count >= MAX_SIBLINGS;
            record.heading_indent = line.indent;
        } else if line.indent == 0 && line.kind != LineKind::Blank {
            record.buffer.start_block();
        }
        record.line_count += 1;
        (record.last_line_number, record.is_stale) = (self.line_number, false);
        (link, previous_state)
    }

    fn select_source(&mut self, source: &str) {
        if source.is_empty() && !self.records.is_empty() {
            return;
        }
        self.current_index = self.records.iter().position(|record| record.source == source).unwrap_or_else(|| {
            if self.records.len() < MAX_SOURCES {
                self.records.reserve_exact(1);
                self.records.push(Record::default());
            }
            let oldest = self.records.iter_mut().enumerate().min_by_key(|(_, record)| record.last_line_number);
            oldest.map_or(0, |(index, record)| {
                source.clone_into(&mut record.source);
                (record.line_count, record.last_indent, record.is_list_item) = (0, 0, false);
                index
            })
        });
    }

    fn report_buffer(&mut self, sink: &mut impl LineSink) {
        let record = &mut self.records[self.current_index];
        record.buffer.drain_lines(|text| {
            let is_continuation = std::mem::replace(&mut self.reported_id, record.id) == record.id;
            sink.push_line(Line { role: LineRole::Context, is_continuation, ..Line::new(text, 0..0) });
        });
    }
}

/// Whether a trace directly after `heading` is likely to explain it.
fn has_severe_word(heading: &str) -> bool {
    static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let words = ["error", "warn", "fatal", "fail", "severe", "critical", "exception", "错误", "失败", "异常"];
        AhoCorasick::builder().ascii_case_insensitive(true).build(words).expect("the words are tested")
    });
    WORDS.is_match(heading)
}
