//! The position of a secret in a text, and its replacement by a marker.

use std::borrow::Cow;
use std::ops::Range;

/// A marker is `[`, the kind of secret, and this. It needs no escaping in JSON, and no rule matches it.
pub(super) const MARKER_SUFFIX: &str = " masked by dsh-watch]";

/// `range` has no line break, and does not split an escape sequence.
#[derive(Debug)]
pub(super) struct Span {
    pub range: Range<usize>,
    pub kind: &'static str,
}

/// Sorts `spans` and joins those that overlap. Of equal ranges, the kind of the earliest in `spans` is kept.
pub(super) fn merge_spans(spans: &mut Vec<Span>) {
    spans.sort_by_key(|span| span.range.start);
    spans.dedup_by(|next, previous| {
        let is_overlapping = next.range.start < previous.range.end;
        if is_overlapping {
            previous.range.end = previous.range.end.max(next.range.end);
        }
        is_overlapping
    });
}

pub(super) fn replace_spans<'a>(text: &'a str, spans: &[Span]) -> Cow<'a, str> {
    if spans.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut masked, mut copy_start) = (String::with_capacity(text.len() + 64), 0);
    for Span { range, kind } in spans {
        masked.extend([&text[copy_start..range.start], "[", kind, MARKER_SUFFIX]);
        copy_start = range.end;
    }
    Cow::Owned(masked + &text[copy_start..])
}

/// The offset in the masked text that corresponds to `offset`. Inside a secret it is the marker's end if `is_end`, and
/// otherwise its start.
pub(super) fn map_offset(spans: &[Span], offset: usize, is_end: bool) -> usize {
    let (mut added_bytes, mut removed_bytes) = (0, 0);
    for Span { range, kind } in spans.iter().take_while(|span| span.range.start < offset) {
        let marker_bytes = 1 + kind.len() + MARKER_SUFFIX.len();
        if offset < range.end {
            return range.start + added_bytes - removed_bytes + if is_end { marker_bytes } else { 0 };
        }
        added_bytes += marker_bytes;
        removed_bytes += range.len();
    }
    offset + added_bytes - removed_bytes
}

/// The length of the longest prefix of `bytes` whose bytes all satisfy `predicate`.
pub(super) fn count_prefix(bytes: &[u8], predicate: impl Fn(u8) -> bool) -> usize {
    bytes.iter().position(|byte| !predicate(*byte)).unwrap_or(bytes.len())
}

/// The length of the longest suffix of `bytes` whose bytes all satisfy `predicate`.
pub(super) fn count_suffix(bytes: &[u8], predicate: impl Fn(u8) -> bool) -> usize {
    bytes.iter().rev().position(|byte| !predicate(*byte)).unwrap_or(bytes.len())
}

/// Whether `value` is a variable, a template field or another tool's mask, and not a secret.
pub(super) fn is_placeholder(value: &str) -> bool {
    const PREFIXES: [&str; 8] = ["${", "$(", "{{", "#{", "%(", "%2a%2a", "your_", "your-"];
    const WORDS: [&str; 11] =
        ["%s", "%v", "redacted", "masked", "hidden", "filtered", "undefined", "null", "none", "pass", "password"];
    let starts_with = |prefix: &str| value.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    let is_enclosed = |(open, close)| value.starts_with(open) && value.ends_with(close);
    let is_name = |name: &str, is_letter: fn(&u8) -> bool| {
        name.as_bytes().first().is_some_and(is_letter)
            && name.bytes().all(|byte| is_letter(&byte) || byte == b'_' || byte.is_ascii_digit())
    };
    let is_variable = |name: &str| {
        is_name(name, u8::is_ascii_uppercase) || name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    };
    value.chars().all(|character| "*xX•.…#_-".contains(character))
        || PREFIXES.into_iter().any(starts_with)
        || WORDS.iter().any(|word| value.eq_ignore_ascii_case(word))
        || [('<', '>'), ('[', ']'), ('{', '}'), ('%', '%')].into_iter().any(is_enclosed)
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.strip_prefix("$env:").is_some_and(is_variable)
        || (value.ends_with("PASSWORD") || value.ends_with("TOKEN")) && is_name(value, u8::is_ascii_uppercase)
}

/// Whether `bytes` consists mostly of words, as an identifier or a path does and a generated value does not.
pub(super) fn is_identifier(bytes: &[u8]) -> bool {
    let count_bytes = |predicate: fn(&u8) -> bool| bytes.iter().filter(|byte| predicate(byte)).count();
    let is_same_word = |left: &u8, right: &u8| left.is_ascii_alphabetic() && right.is_ascii_lowercase();
    let is_word = |word: &&[u8]| (3 + usize::from(word[0].is_ascii_uppercase())..=16).contains(&word.len());
    let word_bytes: usize = bytes.chunk_by(is_same_word).filter(is_word).map(<[u8]>::len).sum();
    let is_inner_digit = |[left, right]: &&[u8; 2]| left.is_ascii_digit() && right.is_ascii_alphabetic();
    word_bytes * 3 >= count_bytes(u8::is_ascii_alphanumeric) * 2
        && count_bytes(|byte| b"aeiouAEIOU".contains(byte)) * 4 >= count_bytes(u8::is_ascii_alphabetic)
        && bytes.array_windows().filter(is_inner_digit).count() <= 1
}
