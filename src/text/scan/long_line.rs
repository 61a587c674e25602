//! Searches a line of any length in bounded memory, in overlapping windows.

use std::borrow::Cow;
use std::ops::Range;

use regex_syntax::is_word_byte;

use crate::text::filter::Search;
use crate::text::line::{Line, LineRole, LineSink, is_blank};
use crate::text::truncate::to_preview;

/// A line of up to this length is searched as a whole.
pub(crate) const WINDOW_BYTES: usize = 256 * 1024;

/// The overlap of consecutive windows. A match of up to about this length is found at any offset.
pub(crate) const OVERLAP_BYTES: usize = 16 * 1024;

/// Marks each truncated end of a window, so that `^` and `$` do not match there. Sanitized text never contains it.
const SENTINEL: char = '\0';

/// A copy of a line that passed, or of one window of it.
#[derive(Clone)]
pub(super) struct OwnedLine {
    pub text: String,
    pub matched: Range<usize>,
    is_truncated_start: bool,
    is_truncated_end: bool,
    pub role: LineRole,
}

impl OwnedLine {
    pub(super) fn new(Line { text, matched, is_truncated_start, is_truncated_end, role, .. }: Line<'_>) -> Self {
        Self { text: text.into(), matched, is_truncated_start, is_truncated_end, role }
    }

    pub(super) fn as_line(&self, is_partial: bool) -> Line<'_> {
        let Self { ref text, ref matched, is_truncated_start, is_truncated_end, role } = *self;
        Line {
            text,
            matched: matched.clone(),
            is_partial,
            is_truncated_start,
            is_truncated_end,
            role,
            ..Line::default()
        }
    }
}

/// The result of searching the earlier windows of a line.
#[derive(Default)]
enum WindowMatch {
    #[default]
    Pending,
    Matched(OwnedLine),
    Excluded,
    Until(OwnedLine),
}

/// The latest window of a line that has not ended.
#[derive(Default)]
pub(super) struct SlidingWindow {
    /// Starts with [`SENTINEL`] once the window has moved.
    text: String,
    result: WindowMatch,
    /// The preview of the line, saved when the window first moves.
    preview: Option<String>,
    /// The offset in `text` up to which the sink has received the line.
    sent_end: usize,
}

impl SlidingWindow {
    /// The preview of the line, unless it is blank.
    pub(super) fn get_preview(&self) -> Option<Cow<'_, str>> {
        let text = self.text.trim_start_matches(SENTINEL);
        self.preview.as_deref().map(Cow::Borrowed).or_else(|| (!is_blank(text)).then(|| to_preview(text)))
    }

    /// The whole line, unless the window has moved.
    pub(super) fn get_text(&self) -> Option<&str> {
        (!self.text.starts_with(SENTINEL)).then_some(&self.text)
    }

    /// The part of the line that [`LineSink::push_text`] has not received.
    pub(super) fn get_unsent_text(&self) -> &str {
        &self.text[self.sent_end..]
    }

    pub(super) fn push(&mut self, mut text: &str, search: &mut Search<impl LineSink>) {
        loop {
            let head;
            (head, text) = text.split_at(text.floor_char_boundary(WINDOW_BYTES - self.text.len()));
            if self.text.len() + head.len() >= WINDOW_BYTES / 2 {
                // Doubling the capacity would exceed `WINDOW_BYTES`.
                self.text.reserve_exact(WINDOW_BYTES + SENTINEL.len_utf8() - self.text.len());
            }
            self.text.push_str(head);
            if text.is_empty() {
                return;
            }
            self.advance(search);
        }
    }

    /// The line to report, if the line read so far passes the filter.
    pub(super) fn find_passing_line(&self, search: &mut Search<impl LineSink>) -> Option<OwnedLine> {
        if let Some(line) = self.find_first_until(search) {
            return Some(line);
        }
        let line = match &self.result {
            WindowMatch::Until(line) => return Some(line.clone()),
            WindowMatch::Pending => self.find_first_match(search)?,
            WindowMatch::Matched(line) => line.clone(),
            WindowMatch::Excluded => return None,
        };
        (!self.is_excluded(search)).then_some(line)
    }

    #[cfg(test)]
    pub(super) fn get_capacity(&self) -> usize {
        let (WindowMatch::Matched(line) | WindowMatch::Until(line)) = &self.result else { return self.text.capacity() };
        self.text.capacity() + line.text.capacity()
    }

    fn advance(&mut self, search: &mut Search<impl LineSink>) {
        self.preview = self.get_preview().map(Cow::into_owned);
        self.text.push(SENTINEL);
        if let Some(line) = self.find_first_until(search) {
            self.result = WindowMatch::Until(line);
        }
        if matches!(self.result, WindowMatch::Pending | WindowMatch::Matched(_)) && self.is_excluded(search) {
            self.result = WindowMatch::Excluded;
        }
        if matches!(self.result, WindowMatch::Pending)
            && let Some(line) = self.find_first_match(search)
        {
            self.result = WindowMatch::Matched(line);
        }
        self.text.pop();

        // Start the next window at the end of a word, because `\b` would match at a sentinel inside one.
        let overlap_start = self.text.floor_char_boundary(WINDOW_BYTES - OVERLAP_BYTES);
        let word_len = self.text[overlap_start..].bytes().take(256).position(|byte| !is_word_byte(byte));
        let window_start = overlap_start + word_len.unwrap_or(0);

        // A piece ends at a delimiter, so that it does not split a token that must be masked or searched for.
        let delimiter = memchr::memchr3(b' ', b',', b'"', &self.text.as_bytes()[window_start..]);
        let piece_end = window_start + delimiter.map_or(0, |offset| offset + 1);
        search.sink.push_text(&[&self.text[self.sent_end..piece_end], "\n"].concat());
        self.sent_end = piece_end - window_start + SENTINEL.len_utf8();
        self.text.replace_range(..window_start, SENTINEL.encode_utf8(&mut [0]));
    }

    fn find_first_match(&self, search: &mut Search<impl LineSink>) -> Option<OwnedLine> {
        self.copy_first_match(LineRole::Match, |text| search.find_match(text))
    }

    /// `None` if an earlier window has matched `until`.
    fn find_first_until(&self, search: &mut Search<impl LineSink>) -> Option<OwnedLine> {
        if matches!(self.result, WindowMatch::Until(_)) {
            return None;
        }
        self.copy_first_match(LineRole::Until, |text| search.find_until(text))
    }

    fn copy_first_match(&self, role: LineRole, find: impl FnMut(&str) -> Option<Range<usize>>) -> Option<OwnedLine> {
        let text = self.text.trim_matches(SENTINEL);
        if is_blank(text) {
            return None;
        }
        let matched = self.find_between_sentinels(find)?;
        let (is_truncated_start, is_truncated_end) = (self.text.starts_with(SENTINEL), self.text.ends_with(SENTINEL));
        Some(OwnedLine { text: text.into(), matched, is_truncated_start, is_truncated_end, role })
    }

    fn is_excluded(&self, search: &mut Search<impl LineSink>) -> bool {
        self.find_between_sentinels(|text| search.find_excluded(text)).is_some()
    }

    /// The returned range is relative to the text without its sentinels.
    fn find_between_sentinels(&self, mut find: impl FnMut(&str) -> Option<Range<usize>>) -> Option<Range<usize>> {
        let mut found = find(&self.text)?;
        if let Some(text) = self.text.strip_prefix(SENTINEL) {
            // A class such as `[^ -~]` matches the sentinel itself.
            found = if found.end <= 1 { find(text)? } else { found.start.saturating_sub(1)..found.end - 1 };
        }
        // A match near the end is left to the next window, which includes the text that follows it.
        if self.text.ends_with(SENTINEL) && found.start >= WINDOW_BYTES - OVERLAP_BYTES / 2 {
            return None;
        }
        Some(found.start..found.end.min(self.text.trim_matches(SENTINEL).len()))
    }
}
