//! Sends plain text to the searcher, and text that is redrawn to a screen.

use std::mem;

use memchr::{memchr, memrchr};

use super::line_search::LineSearcher;
use super::partial_line::PartialLine;
use super::screen::{MAX_ROW_BYTES, Output, Screen};
use crate::text::ansi::Control;
use crate::text::filter::{Filter, Search};
use crate::text::line::LineSink;

/// How much of the latest plain text is kept, in case it is the first frame of a display.
const MAX_RECENT_BYTES: usize = 8 * 1024;
/// By how much that text may exceed the limit, so that appending a short line does not move all of it.
const RECENT_SLACK_BYTES: usize = 1024;

pub(super) struct Terminal {
    pub searcher: LineSearcher,
    pub screen: Option<Box<Screen>>,
    /// The end of the complete lines before `screen`.
    recent_text: String,
    has_pattern: bool,
    /// The stream has been idle since the last flush, so clearing the screen starts new output and is no redraw.
    was_idle: bool,
    /// Changes when all unfinished text has ended.
    pub generation: u64,
}

impl Terminal {
    pub(super) fn new(filter: &Filter) -> Self {
        let (searcher, has_pattern) = (LineSearcher::new(filter), filter.is_selective());
        Self { searcher, screen: None, recent_text: String::new(), has_pattern, was_idle: false, generation: 0 }
    }

    pub(super) fn set_filter(&mut self, filter: &Filter) {
        self.has_pattern = filter.is_selective();
        self.searcher.context.set_filter(filter);
        self.screen.iter_mut().for_each(|screen| screen.has_pattern = self.has_pattern);
    }

    /// `offset` is the raw offset of the line in which `text` starts, or of an earlier one.
    pub(super) fn push(&mut self, mut text: &str, offset: u64, search: &mut Search<impl LineSink>) {
        while let Some(screen) = self.screen.as_mut().filter(|_| !text.is_empty()) {
            let line;
            (line, text) = text.split_at(memchr(b'\n', text.as_bytes()).unwrap_or(text.len()));
            if let Some(long_line) = screen.write(line.trim_end_matches('\r'), offset) {
                self.close_screen(search);
                self.searcher.push(&long_line, search);
            } else if let Some(rest) = text.strip_prefix('\n') {
                text = rest;
                if !screen.end_row(&mut Output { searcher: &mut self.searcher, search }) {
                    self.close_screen(search);
                }
            }
        }
        if !text.is_empty() {
            self.push_plain(text, search);
        }
    }

    pub(super) fn apply_control(&mut self, control: Control, offset: u64, search: &mut Search<impl LineSink>) {
        let is_clear = matches!(control, Control::ClearScreen | Control::Position { row: 0, column: 0 });
        if is_clear && mem::take(&mut self.was_idle) {
            self.finish(search);
        }
        if self.screen.is_none() && control != Control::EraseRight {
            self.open_screen(offset, search);
        }
        let Some(screen) = &mut self.screen else { return };
        let is_horizontal = matches!(
            control,
            Control::CarriageReturn
                | Control::Column(_)
                | Control::MoveColumns(_)
                | Control::EraseRight
                | Control::EraseRow
                | Control::EraseBelow
        );
        if !is_horizontal && !screen.is_multi_row() {
            screen.add_earlier_rows(get_complete_lines(&mem::take(&mut self.recent_text)), search);
        }
        screen.apply_control(control, &mut Output { searcher: &mut self.searcher, search });
    }

    pub(super) fn flush(&mut self, search: &mut Search<impl LineSink>) {
        let searcher = &mut self.searcher;
        match &mut self.screen {
            Some(screen) => screen.flush(&mut Output { searcher, search }),
            None => searcher.partial_line.flush(&mut searcher.context, search),
        }
    }

    pub(super) fn flush_new(&mut self, search: &mut Search<impl LineSink>) {
        self.was_idle = false;
        let searcher = &mut self.searcher;
        match &mut self.screen {
            Some(screen) => screen.flush_new(&mut Output { searcher, search }),
            None => searcher.partial_line.flush_new_match(self.has_pattern, &mut searcher.context, search),
        }
    }

    pub(super) fn mark_idle(&mut self) {
        self.was_idle = true;
        self.searcher.context.mark_idle();
        self.screen.iter_mut().for_each(|screen| screen.expire_frames());
    }

    /// Ends all unfinished text.
    pub(super) fn finish(&mut self, search: &mut Search<impl LineSink>) {
        self.close_screen(search);
        self.searcher.flush_gap(search.sink);
        if self.searcher.partial_line.get_preview().is_some() {
            self.searcher.line_count += 1;
            self.searcher.end_partial_line(search);
        }
        self.searcher.partial_line = PartialLine::default();
        self.recent_text = String::new();
    }

    fn push_plain(&mut self, text: &str, search: &mut Search<impl LineSink>) {
        if let Some(last) = memrchr(b'\n', text.as_bytes()) {
            if last <= MAX_RECENT_BYTES {
                let line_start = self.searcher.partial_line.get_text().unwrap_or_default();
                append_recent_text(&mut self.recent_text, line_start);
            }
            append_recent_text(&mut self.recent_text, &text[..=last]);
            self.generation += 1;
        }
        self.searcher.push(text, search);
    }

    /// The partial line becomes the screen's first text, unless it is too long for a row.
    fn open_screen(&mut self, offset: u64, search: &mut Search<impl LineSink>) {
        let is_long = self.searcher.partial_line.get_text().is_none_or(|text| text.len() > MAX_ROW_BYTES);
        if is_long {
            self.searcher.end_partial_line(search);
        }
        let line = mem::take(&mut self.searcher.partial_line);
        let mut screen = Screen::new(self.has_pattern, self.generation == 0, line.reported_hash);
        screen.write(line.get_text().unwrap_or_default(), offset);
        if is_long {
            screen.mark_line_end();
        }
        self.screen = Some(Box::new(screen));
    }

    fn close_screen(&mut self, search: &mut Search<impl LineSink>) {
        if let Some(screen) = self.screen.take() {
            let rows = screen.finish(&mut Output { searcher: &mut self.searcher, search });
            append_recent_text(&mut self.recent_text, &rows);
            self.generation += 1;
        }
    }
}

fn append_recent_text(recent_text: &mut String, text: &str) {
    let text = slice_end(text, MAX_RECENT_BYTES);
    if recent_text.len() + text.len() > MAX_RECENT_BYTES + RECENT_SLACK_BYTES {
        let kept_bytes = slice_end(recent_text, MAX_RECENT_BYTES.saturating_sub(text.len())).len();
        recent_text.drain(..recent_text.len() - kept_bytes);
    }
    recent_text.push_str(text);
}

/// The shortest suffix of `text` that has at least `min_bytes`, or all of it.
fn slice_end(text: &str, min_bytes: usize) -> &str {
    &text[text.floor_char_boundary(text.len().saturating_sub(min_bytes))..]
}

/// Omits the first line if its start may have been dropped.
fn get_complete_lines(recent_text: &str) -> &str {
    if recent_text.len() < MAX_RECENT_BYTES {
        return recent_text;
    }
    slice_end(recent_text, MAX_RECENT_BYTES).split_once('\n').map_or("", |(_, lines)| lines)
}
