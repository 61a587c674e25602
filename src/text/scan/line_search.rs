//! Finds the passing lines in sanitized text. Complete lines are searched in place, a block at a time.

use std::collections::VecDeque;

use memchr::{memchr, memchr_iter, memrchr};

use super::context::Context;
use super::long_line::WINDOW_BYTES;
use super::partial_line::PartialLine;
use crate::text::decode::MAX_CHUNK_BYTES;
use crate::text::filter::{Filter, Search};
use crate::text::line::{Line, LineSink, hash_line, rsplit_ascii, rsplit_segments};
use crate::text::secrets::mask_partial_text;
use crate::text::truncate::to_preview;

/// The capacity of `LineSearcher::last_lines`.
pub(super) const MAX_LAST_LINES: usize = 10;

// Guarantees that a line longer than a window always goes through `PartialLine`, however it was chunked.
const _: () = assert!(MAX_CHUNK_BYTES < WINDOW_BYTES);

pub(super) struct LineSearcher {
    pub partial_line: PartialLine,
    pub context: Context,
    /// Previews of the last complete lines, oldest first.
    pub last_lines: VecDeque<String>,
    /// Lines from [`Self::skip_line`] that `context` has not received yet. It is faster on many lines at a time.
    gap: String,
    /// Lines from [`Self::push_row`] that the sink has not received yet.
    rows: String,
    /// The number of lines that have ended since the last `Scanner::take_line_count`.
    pub line_count: u64,
}

impl LineSearcher {
    pub(super) fn new(filter: &Filter) -> Self {
        let context = Context::new(filter);
        Self {
            partial_line: PartialLine::default(),
            context,
            last_lines: VecDeque::new(),
            gap: String::new(),
            rows: String::new(),
            line_count: 0,
        }
    }

    pub(super) fn push(&mut self, text: &str, search: &mut Search<impl LineSink>) {
        self.flush_gap(search.sink);
        self.flush_rows(search.sink);
        let Some((first, last)) = memchr(b'\n', text.as_bytes()).zip(memrchr(b'\n', text.as_bytes())) else {
            return self.partial_line.push(text, search);
        };
        self.partial_line.push(text[..first].trim_end_matches('\r'), search);
        self.end_partial_line(search);

        let block = &text[first + 1..last + 1];
        self.line_count += 1 + memchr_iter(b'\n', block.as_bytes()).count() as u64;
        search.sink.push_text(block);
        search_block(block, &mut self.context, search);
        self.record_last_lines(block);
        self.partial_line.push(&text[last + 1..], search);
    }

    pub(super) fn end_partial_line(&mut self, search: &mut Search<impl LineSink>) {
        self.flush_rows(search.sink);
        if let Some(preview) = self.partial_line.finish(&mut self.context, search) {
            self.record_line(&preview);
        }
    }

    /// Reports a line that is known to pass, with its context.
    pub(super) fn report_line(&mut self, line: Line<'_>, sink: &mut impl LineSink) {
        self.flush_gap(sink);
        self.last_lines.pop_back_if(|last| line.replaced_hash == Some(hash_line(last)));
        self.record_line(&to_preview(line.text));
        self.context.report_match("", line, sink);
    }

    /// Handles a line that is known not to pass. It may be context.
    pub(super) fn skip_line(&mut self, text: &str) {
        self.gap.extend([text, "\n"]);
    }

    /// Handles the final text of a screen's row, whether it passes or not.
    pub(super) fn push_row(&mut self, text: &str) {
        self.rows.extend([text, "\n"]);
    }

    pub(super) fn flush_rows(&mut self, sink: &mut impl LineSink) {
        if !self.rows.is_empty() {
            sink.push_text(&std::mem::take(&mut self.rows));
        }
    }

    pub(super) fn flush_gap(&mut self, sink: &mut impl LineSink) {
        if !self.gap.is_empty() {
            let gap = std::mem::take(&mut self.gap);
            self.context.push_gap(&gap, sink);
            self.record_last_lines(&gap);
        }
    }

    pub(super) fn get_last_lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.last_lines.iter().cloned().collect();
        lines.extend(self.partial_line.get_preview().map(|preview| mask_partial_text(&preview).into()));
        lines.split_off(lines.len().saturating_sub(MAX_LAST_LINES))
    }

    fn record_last_lines(&mut self, block: &str) {
        let segments = rsplit_ascii(block, b'\n').filter_map(|line| rsplit_segments(line).next());
        let mut lines = [None; MAX_LAST_LINES];
        lines.iter_mut().zip(segments).for_each(|(slot, line)| *slot = Some(line));
        for line in lines.into_iter().rev().flatten() {
            self.record_line(&to_preview(line));
        }
    }

    fn record_line(&mut self, preview: &str) {
        let is_full = self.last_lines.len() == MAX_LAST_LINES;
        let mut buffer = self.last_lines.pop_front_if(|_| is_full).unwrap_or_default();
        preview.clone_into(&mut buffer);
        self.last_lines.push_back(buffer);
    }
}

/// `block` consists of complete lines, each with its newline.
fn search_block(block: &str, context: &mut Context, search: &mut Search<impl LineSink>) {
    // The next candidate of each pattern is cached, so that neither pattern searches a byte twice.
    let (mut next_match, mut next_until) = (search.find_candidate(block), search.find_until_candidate(block));
    let mut gap_start = 0;
    while let Some(offset) = next_match.into_iter().chain(next_until).min() {
        let (before, after) = block.as_bytes().split_at(offset);
        let start = memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let Some(end) = memchr(b'\n', after).map(|newline| offset + newline) else { break };
        let (segments, rest) = (&block[start..end], &block[end + 1..]);

        let mut matched = None;
        if next_until.is_some_and(|offset| offset <= end) {
            matched = search.find_last_until(segments);
            next_until = search.find_until_candidate(rest).map(|offset| end + 1 + offset);
        }
        if next_match.is_some_and(|offset| offset <= end) {
            matched = matched.or_else(|| search.find_last_match(segments));
            // Matching lines are often consecutive, and prefiltering the next line would then search it twice.
            let candidate = if matched.is_some() && !rest.is_empty() { Some(0) } else { search.find_candidate(rest) };
            next_match = candidate.map(|offset| end + 1 + offset);
        }
        if let Some(line) = matched {
            context.report_match(&block[gap_start..start], line, search.sink);
            gap_start = end + 1;
        }
    }
    context.push_gap(&block[gap_start..], search.sink);
}
