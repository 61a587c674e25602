//! The scanner, which connects decoding, stripping and searching.

pub(super) mod context;
mod cursor;
mod frame;
mod frame_history;
mod line_search;
pub(super) mod long_line;
mod partial_line;
pub(super) mod record_buffer;
pub(super) mod record_tracker;
mod screen;
mod terminal;

use std::sync::Arc;

use self::context::Context;
use self::terminal::Terminal;
use super::ansi::{Stripper, sanitize_line};
use super::container::Unwrapper;
use super::decode::{DecodedText, Decoder, Encoding};
use super::filter::{Filter, Search};
use super::line::LineSink;
use super::secrets::{PrivateKeyFilter, mask_string};

/// Finds the lines of one byte stream that pass a filter. Blank lines are dropped.
///
/// A line that is unfinished or being redrawn is *pending*: it is reported when it ends, or by a flush. The result does
/// not depend on how the stream is chunked, except where its encoding changes and at the edges of binary data.
pub(crate) struct Scanner {
    filter: Arc<Filter>,
    unwrapper: Unwrapper,
    decoder: Decoder,
    stripper: Stripper,
    key_filter: PrivateKeyFilter,
    terminal: Terminal,
}

#[derive(Clone, Copy)]
enum Operation<'a> {
    Push(&'a [u8]),
    FlushNew,
    Flush,
    Finish,
}

impl Scanner {
    /// Reads a stream from its first byte. The encoding is that of a BOM, or else `encoding`, or else UTF-8.
    pub(crate) fn new(filter: Arc<Filter>, encoding: Option<Encoding>) -> Self {
        Self::starting_at(filter, encoding, &[], 0)
    }

    /// Reads a file from any `offset`. `head` is the file's first four bytes, or as many as it has.
    pub(crate) fn starting_at(filter: Arc<Filter>, encoding: Option<Encoding>, head: &[u8], offset: u64) -> Self {
        let decoder = Decoder::new(encoding, head, offset);
        let (unwrapper, stripper, key_filter) = Default::default();
        Self { terminal: Terminal::new(&filter), filter, unwrapper, decoder, stripper, key_filter }
    }

    /// Applies to the lines that have not ended yet.
    pub(crate) fn set_filter(&mut self, filter: Arc<Filter>) {
        self.terminal.set_filter(&filter);
        self.filter = filter;
    }

    /// Makes the next flush test the unfinished line again, after [`Self::set_filter`].
    pub(crate) fn recheck_partial_line(&mut self) {
        match &mut self.terminal.screen {
            Some(screen) => screen.recheck_draft(),
            None => self.terminal.searcher.partial_line.recheck_text(&self.filter),
        }
    }

    /// Reports the lines that `bytes` completes.
    pub(crate) fn push(&mut self, bytes: &[u8], sink: &mut impl LineSink) {
        self.scan(Operation::Push(bytes), sink);
    }

    /// Whether [`Self::flush_partial_line`] may report a line.
    pub(crate) fn has_partial_line(&self) -> bool {
        self.terminal.searcher.partial_line.has_unflushed_text
            || self.get_pending_offset().is_some()
            || self.key_filter.has_withheld_word()
            || self.decoder.has_undecided_bytes()
            || self.unwrapper.has_withheld_bytes()
    }

    /// Reports every pending line that passes. Such a line is reported again only if it changes.
    pub(crate) fn flush_partial_line(&mut self, sink: &mut impl LineSink) {
        self.scan(Operation::Flush, sink);
    }

    /// Reports the pending lines that are not updates of a reported line. Call it about once a second.
    pub(crate) fn flush_new_lines(&mut self, sink: &mut impl LineSink) {
        self.scan(Operation::FlushNew, sink);
    }

    /// Whether a later [`Self::flush_new_lines`] may report a line, even if nothing more is pushed.
    pub(crate) fn has_new_lines(&self) -> bool {
        self.terminal.screen.as_ref().is_some_and(|screen| screen.has_new_frames())
    }

    /// Whether the stream moves the cursor between rows.
    pub(crate) fn is_redrawing_rows(&self) -> bool {
        self.terminal.screen.as_ref().is_some_and(|screen| screen.is_multi_row())
    }

    /// A number that changes when all pending lines have ended.
    pub(crate) fn get_generation(&self) -> u64 {
        self.terminal.generation
    }

    /// Records that the stream was idle for longer than a display waits between frames.
    pub(crate) fn mark_idle(&mut self) {
        self.terminal.mark_idle();
    }

    /// Whether more context lines of the last match are expected: its `context` count or its record is incomplete.
    pub(crate) fn awaits_context(&self) -> bool {
        self.terminal.searcher.context.is_incomplete()
    }

    /// Ends the stream: a last line needs no newline.
    pub(crate) fn finish(&mut self, sink: &mut impl LineSink) {
        self.scan(Operation::Finish, sink);
        (self.stripper, self.key_filter) = Default::default();
        self.terminal.searcher.context = Context::new(&self.filter);
    }

    /// Previews of the last ten lines, passing or not, oldest first. Includes a partial line.
    pub(crate) fn get_last_lines(&self) -> Vec<String> {
        let Terminal { searcher, screen, .. } = &self.terminal;
        let lines = screen.as_ref().map_or_else(|| searcher.get_last_lines(), |screen| screen.get_last_lines(searcher));
        lines.into_iter().map(mask_string).collect()
    }

    /// The number of lines read since the last call.
    pub(crate) fn take_line_count(&mut self) -> u64 {
        std::mem::take(&mut self.terminal.searcher.line_count)
    }

    /// The number of raw bytes since the start of the first pending line, or else since the last line end. A scanner
    /// that starts that many bytes back loses nothing.
    pub(crate) fn get_buffered_bytes(&self) -> u64 {
        self.unwrapper.get_buffered_bytes(self.get_unwrapped_buffered_bytes())
    }

    #[cfg(test)]
    pub(super) fn get_memory_bytes(&self) -> usize {
        self.terminal.searcher.partial_line.get_capacity() + self.terminal.searcher.context.get_buffered_bytes()
    }

    fn get_unwrapped_buffered_bytes(&self) -> u64 {
        self.decoder.get_end_offset() - self.get_pending_offset().unwrap_or(u64::MAX).min(self.decoder.line_start())
    }

    fn get_pending_offset(&self) -> Option<u64> {
        self.terminal.screen.as_ref()?.get_pending_offset()
    }

    fn scan(&mut self, operation: Operation<'_>, sink: &mut impl LineSink) {
        let Self { filter, unwrapper, decoder, stripper, key_filter, terminal } = self;
        let mut search = Search::new(filter, sink);
        // Not a field, to save memory: hundreds of scanners may exist, nearly all of them idle.
        let mut scratch = String::new();
        let mut search_text = |DecodedText { text, controls, line_start, is_embedded }: DecodedText<'_>| {
            if is_embedded {
                for line in text.lines().map(sanitize_line) {
                    if search.is_explicit_match(&line) {
                        terminal.push(&(line + "\n"), line_start, &mut search);
                    }
                }
                return;
            }
            stripper.strip(text, controls, &mut scratch, |text, control| {
                terminal.push(&key_filter.filter_text(text, control.is_some()), line_start, &mut search);
                control.into_iter().for_each(|control| terminal.apply_control(control, line_start, &mut search));
                terminal.screen.is_some()
            });
        };
        let bytes = match operation {
            Operation::Push(bytes) => unwrapper.push(bytes),
            _ => unwrapper.flush(matches!(operation, Operation::Finish)).into(),
        };
        decoder.push(&bytes, &mut search_text);
        match operation {
            Operation::Push(_) => {}
            Operation::FlushNew | Operation::Flush => decoder.flush(&mut search_text),
            Operation::Finish => decoder.finish(&mut search_text),
        }
        if matches!(operation, Operation::FlushNew | Operation::Flush) && key_filter.has_withheld_word() {
            terminal.push(&key_filter.filter_text("", true), decoder.line_start(), &mut search);
        }
        match operation {
            Operation::Push(_) => {}
            Operation::FlushNew => terminal.flush_new(&mut search),
            Operation::Flush => terminal.flush(&mut search),
            Operation::Finish => {
                terminal.push(&key_filter.filter_text("", true), decoder.line_start(), &mut search);
                terminal.finish(&mut search);
            }
        }
        terminal.searcher.flush_gap(search.sink);
        terminal.searcher.flush_rows(search.sink);
        search.finish();
        decoder.warnings.drain(..).for_each(|warning| sink.push_warning(warning));
        self.unwrapper.trim_boundaries(self.get_unwrapped_buffered_bytes());
    }
}
