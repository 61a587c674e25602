//! Shortens an example line: first its header, then its long values, then its end. Its match is always kept.

use std::borrow::Cow;
use std::ops::Range;

use super::header::find_header;
use super::structured::is_structured;
use super::words::is_ideograph;
use crate::text::record::shorten_line;
use crate::text::{Line, truncate_start};

const ELLIPSIS: &str = "…";
/// A message keeps this many words that are not values, so that a reader can still tell what happened.
const MIN_WORDS: usize = 9;
const IDEOGRAPHS_PER_WORD: usize = 3;
/// The most that `MIN_WORDS` may take, and the least that a JSON or logfmt record gets.
pub(super) const READABLE_BYTES: usize = 200;
/// An omission of fewer bytes is not worth its ellipsis.
const MIN_SAVED_BYTES: usize = 12;
const MAX_VALUE_BYTES: usize = 24;
const MATCH_CONTEXT_BYTES: usize = 48;

pub(super) struct Abbreviation<'a> {
    line: Line<'a>,
    is_structured: bool,
    /// What is kept of the header, such as the level.
    label: String,
    detail_start: usize,
    message_start: usize,
    /// The message with its long values shortened, and the match in it.
    condensed: (String, Range<usize>),
    min_bytes: usize,
}

impl<'a> Abbreviation<'a> {
    pub(super) fn new(text: &'a str, matched: Range<usize>) -> Self {
        let matched = if text.get(matched.clone()).is_some() { matched } else { 0..0 };
        let is_structured = is_structured(text);
        let mut header = find_header(text);
        let is_labelled = header.labels.iter().any(|label| label.contains(&matched.start));
        if !matched.is_empty() && matched.start < header.message_start && !is_labelled {
            if matched.start >= header.detail_start {
                header.message_start = header.detail_start;
            } else {
                header.labels.push(matched.start..matched.end.min(header.detail_start));
                header.labels.sort_by_key(|label| label.start);
            }
        }
        if is_structured || header.message_start < MIN_SAVED_BYTES {
            header = Default::default();
        }
        let labels: Vec<_> = header.labels.into_iter().map(|label| &text[label]).collect();
        let condensed = condense_values(text, header.message_start, &matched);
        Self {
            line: Line::new(text, matched),
            is_structured,
            label: labels.join(ELLIPSIS),
            detail_start: header.detail_start,
            message_start: header.message_start,
            min_bytes: find_words_end(&condensed.0),
            condensed,
        }
    }

    /// Equal for lines that can share a prefix.
    pub(super) fn get_prefix_key(&self) -> String {
        let without_pid = self.label.split_once('[').filter(|(name, _)| !name.is_empty());
        without_pid.map_or(&*self.label, |(name, _)| name).into()
    }

    /// The line in about `max_bytes`, or in more if less would not be readable. Unless `has_label`, an omitted header is
    /// only an ellipsis.
    pub(super) fn render(&self, max_bytes: usize, has_label: bool) -> Cow<'a, str> {
        let text = self.line.text;
        if text.len() <= max_bytes {
            return text.into();
        }
        if self.is_structured {
            return shorten_line(&self.line, max_bytes.max(READABLE_BYTES));
        }
        let prefix = match self.message_start {
            0 => String::new(),
            _ if has_label && !self.label.is_empty() => format!("{ELLIPSIS}{} {ELLIPSIS}", self.label),
            _ => ELLIPSIS.into(),
        };
        let mut suffixes = [self.detail_start, self.message_start].into_iter().map(|start| &text[start..]);
        if let Some(suffix) = suffixes.find(|suffix| suffix.len() <= max_bytes) {
            return (prefix + suffix).into();
        }
        let (message, matched) = &self.condensed;
        let mut end = message.floor_char_boundary(max_bytes.max(self.min_bytes));
        let mut distant_match = Cow::Borrowed("");
        if matched.start > end + MATCH_CONTEXT_BYTES {
            end = message.floor_char_boundary((max_bytes / 2).max(self.min_bytes));
            let rest = Line::new(&message[end..], matched.start - end..matched.end - end);
            let rest = Line { is_truncated_start: true, ..rest };
            distant_match = shorten_line(&rest, (max_bytes / 2).max(2 * MATCH_CONTEXT_BYTES));
        } else {
            let match_end = matched.end.min(matched.start + MATCH_CONTEXT_BYTES);
            if match_end > end {
                end = message.floor_char_boundary(match_end + MATCH_CONTEXT_BYTES / 2);
            }
            if message.len() - end < MIN_SAVED_BYTES {
                end = message.len();
            } else {
                distant_match = ELLIPSIS.into();
            }
        }
        [&prefix, &message[..end], &distant_match].concat().into()
    }

    /// The line in at most `max_bytes`, even if that is not readable.
    pub(super) fn truncate(&self, max_bytes: usize) -> String {
        let readable = self.render(0, true);
        let found = &self.line.text[self.line.matched.clone()];
        let matched = readable.find(found).map_or(0..0, |start| start..start + found.len());
        shorten_line(&Line::new(&readable, matched), max_bytes).into_owned()
    }
}

/// `text` from `start`, with long paths, numbers and padding shortened, and the new range of `matched`.
fn condense_values(text: &str, mut start: usize, matched: &Range<usize>) -> (String, Range<usize>) {
    let is_value_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./\\".contains(byte);
    let (mut condensed, mut new_match) = (String::new(), 0..0);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text.as_bytes()[start..];
        let repeat_count = rest.iter().take_while(|byte| **byte == rest[0] && !byte.is_ascii_alphanumeric()).count();
        let is_padding = first.is_ascii() && repeat_count > ELLIPSIS.len();
        let is_in_value = |(index, byte): &(usize, &u8)| is_value_byte(byte) && !rest[*index..].starts_with(b"....");
        let length = if is_padding { repeat_count } else { rest.iter().enumerate().take_while(is_in_value).count() };
        let range = start..start + length.max(first.len_utf8());
        let part = &text[range.clone()];
        if range.contains(&matched.start) {
            let new_start = condensed.len() + matched.start - start;
            new_match = new_start..new_start + matched.len();
        }
        if range.start < matched.end && matched.start < range.end {
            condensed.push_str(part);
        } else if is_padding {
            condensed.push_str(if first.is_whitespace() { " " } else { ELLIPSIS });
        } else {
            condensed.push_str(&shorten_value(part));
        }
        start = range.end;
    }
    (condensed, new_match)
}

/// A path keeps its file name, and an identifier its end.
fn shorten_value(value: &str) -> Cow<'_, str> {
    if value.len() <= MAX_VALUE_BYTES {
        return value.into();
    }
    match value.trim_end_matches(['/', '\\']).rfind(['/', '\\']) {
        Some(offset) if offset >= MIN_SAVED_BYTES => format!("{ELLIPSIS}{}", &value[offset..]).into(),
        None if value.bytes().filter(u8::is_ascii_digit).count() * 3 > value.len() => {
            truncate_start(value, MAX_VALUE_BYTES / 2).into()
        }
        _ => value.into(),
    }
}

/// The length of the start of `message` that has `MIN_WORDS`.
fn find_words_end(message: &str) -> usize {
    let (mut weight, mut end) = (0, 0);
    for token in message.split_inclusive(' ') {
        let is_word = token.contains(|next: char| next.is_alphabetic() && !is_ideograph(next))
            && !token.contains(|next: char| next.is_ascii_digit() || next == '/');
        weight += usize::from(is_word) * IDEOGRAPHS_PER_WORD + token.chars().filter(|next| is_ideograph(*next)).count();
        if weight >= MIN_WORDS * IDEOGRAPHS_PER_WORD {
            return (end + token.trim_end().len()).min(READABLE_BYTES);
        }
        end += token.len();
    }
    end.min(READABLE_BYTES)
}
