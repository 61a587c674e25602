//! Finds the bodies of PEM and PGP private keys, in a text and in a stream.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

use super::span::{Span, count_prefix, count_suffix, is_identifier, replace_spans};

/// Ends the label of every private key's header.
pub(super) const KEY_LABEL: &str = "PRIVATE KEY";
const KIND: &str = "private key";
/// The length of `-----BEGIN ENCRYPTED PRIVATE KEY`, with a margin.
const MAX_HEADER_BYTES: usize = 40;
/// A key has ended after this many lines without base64. An encrypted key has three before its body.
const MAX_OTHER_LINES: u8 = 6;
/// Every line of a body but the last is at least this long.
const MIN_FULL_LINE_BYTES: usize = 40;
/// The rest of a body line that starts with this many bytes is still a full line.
const MAX_WORD_BYTES: usize = 20;
const MAX_WITHHELD_BYTES: usize = 16 << 10;

static LABEL_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(KEY_LABEL));

/// `label_end` is the offset after [`KEY_LABEL`]. Returns the end of the text that was examined.
pub(super) fn find_key_body(text: &str, label_end: usize, is_partial: bool, spans: &mut Vec<Span>) -> usize {
    if !is_header(&text.as_bytes()[..label_end]) {
        return label_end;
    }
    let mut body = KeyBody { is_partial, ..KeyBody::default() };
    body.find_lines(text, label_end, spans).unwrap_or(text.len())
}

/// `bytes` ends with [`KEY_LABEL`].
fn is_header(bytes: &[u8]) -> bool {
    let bytes = &bytes[bytes.len().saturating_sub(MAX_HEADER_BYTES)..];
    let label_bytes = count_suffix(bytes, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ');
    let (before, label) = bytes.split_at(bytes.len() - label_bytes);
    before.ends_with(b"-") && label.trim_ascii_start().starts_with(b"BEGIN ")
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// The state after a header. A body's lines may have a log's prefix, or be JSON strings.
#[derive(Default)]
struct KeyBody {
    other_line_count: u8,
    /// The last line had a full line of base64, so the next may have a short one.
    is_after_full_line: bool,
    /// The header's own line is not masked, because a pattern must see it, and it is recognized without state.
    skips_line: bool,
    is_partial: bool,
}

impl KeyBody {
    /// Searches `text` from `offset`. Returns the offset at which the key has ended, if it has.
    fn find_lines(&mut self, text: &str, mut offset: usize, spans: &mut Vec<Span>) -> Option<usize> {
        let bytes = text.as_bytes();
        while let Some(rest @ [first, ..]) = bytes.get(offset..) {
            let length = count_base64(rest);
            if length == 0 {
                offset += count_escape_bytes(rest).max(1);
                if *first == b'\n' {
                    (self.skips_line, self.other_line_count) = (false, self.other_line_count + 1);
                    self.is_after_full_line &= self.other_line_count == 1;
                    if self.other_line_count > MAX_OTHER_LINES {
                        return Some(offset);
                    }
                }
                continue;
            }
            let (run, after) = rest.split_at(length);
            if run == b"END" {
                return Some(offset + length);
            }
            if !self.skips_line && self.is_body_line(run, after) {
                (self.other_line_count, self.is_after_full_line) = (0, length >= MIN_FULL_LINE_BYTES);
                let is_separator = |gap: &str| matches!(gap, " " | "\\n" | "\\r\\n" | "\\\\n");
                let is_adjacent = |span: &&mut Span| text.get(span.range.end..offset).is_some_and(is_separator);
                match spans.last_mut().filter(is_adjacent) {
                    Some(span) => span.range.end = offset + length,
                    None => spans.push(Span { range: offset..offset + length, kind: KIND }),
                }
            }
            offset += length;
        }
        None
    }

    fn is_body_line(&self, run: &[u8], after: &[u8]) -> bool {
        let uppercase_count = run.iter().filter(|byte| byte.is_ascii_uppercase()).count();
        // About 40% of base64 is uppercase; paths, hashes and class names have less.
        let is_random = uppercase_count * 6 >= run.len();
        if run.len() >= MIN_FULL_LINE_BYTES || self.is_partial && after.is_empty() && run.len() >= 8 {
            // An error message can quote a header, and be followed by the name of a test or a class.
            return is_random && (self.is_after_full_line || !is_identifier(run));
        }
        let is_line_end = matches!(after, [] | [b'\n' | b'\r' | b'\\' | b'"' | b'\'' | b'-' | b' ', ..]);
        let has_lowercase = run.iter().any(u8::is_ascii_lowercase);
        let is_last_line = run.ends_with(b"=") || run.len() >= 8 && is_random && has_lowercase;
        self.is_after_full_line && run.len().is_multiple_of(4) && is_line_end && is_last_line
    }
}

/// The length of the escape sequence at the start of `bytes`. In nested JSON it has several backslashes.
fn count_escape_bytes(bytes: &[u8]) -> usize {
    let backslash_count = count_prefix(bytes, |byte| byte == b'\\');
    match bytes.get(backslash_count).filter(|_| backslash_count > 0) {
        Some(b'n' | b'r' | b't' | b'b' | b'f') => backslash_count + 1,
        Some(b'u') => backslash_count + 1 + count_prefix(&bytes[backslash_count + 1..], is_base64).min(4),
        Some(b'/') => backslash_count - backslash_count % 2,
        _ => backslash_count,
    }
}

/// The length of the base64 at the start of `bytes`. JSON may escape its slashes.
fn count_base64(bytes: &[u8]) -> usize {
    let mut length = count_prefix(bytes, is_base64);
    while bytes[length..].starts_with(b"\\/") {
        length += 1 + count_prefix(&bytes[length + 1..], is_base64);
    }
    length
}

/// Masks the lines after a header in a stream. The result does not depend on how the stream is chunked.
#[derive(Default)]
pub(super) struct KeyStream {
    /// The last [`MAX_HEADER_BYTES`] of the stream, because a header can span chunks.
    tail: Vec<u8>,
    body: Option<KeyBody>,
    /// A run of base64 in `body` that has not ended.
    withheld: String,
}

impl KeyStream {
    pub(super) fn is_in_key(&self) -> bool {
        self.body.is_some()
    }

    /// Whether the withheld text is more likely the last word of a prompt than the start of a body line.
    pub(super) fn has_withheld_word(&self) -> bool {
        let is_case_change = |[left, right]: &[u8; 2]| left.is_ascii_lowercase() && right.is_ascii_uppercase();
        (1..=MAX_WORD_BYTES).contains(&self.withheld.len())
            && !self.withheld.as_bytes().array_windows().any(is_case_change)
    }

    pub(super) fn mask_chunk<'a>(&mut self, chunk: &'a str, is_last: bool) -> Cow<'a, str> {
        if self.body.is_none() && self.find_header_end(chunk.as_bytes(), 0).is_none() {
            self.append_tail(chunk.as_bytes());
            return chunk.into();
        }
        let text = std::mem::take(&mut self.withheld) + chunk;
        let run_bytes = count_suffix(text.as_bytes(), |byte| is_base64(byte) || byte == b'\\');
        let complete_end = if is_last || run_bytes > MAX_WITHHELD_BYTES { text.len() } else { text.len() - run_bytes };
        let (mut spans, mut offset, mut end) = (Vec::new(), 0, text.len());
        loop {
            if let Some(body) = &mut self.body {
                let Some(key_end) = body.find_lines(&text[..complete_end], offset, &mut spans) else {
                    end = complete_end.max(offset);
                    break;
                };
                (self.body, offset) = (None, key_end);
            }
            let Some(header_end) = self.find_header_end(text.as_bytes(), offset) else { break };
            (self.body, offset) = (Some(KeyBody { skips_line: true, ..KeyBody::default() }), header_end);
        }
        self.withheld = text[end..].into();
        self.append_tail(&text.as_bytes()[..end]);
        replace_spans(&text[..end], &spans).into_owned().into()
    }

    /// The end of the first header that ends after `offset` in `bytes`, which follow `tail`.
    fn find_header_end(&self, bytes: &[u8], offset: usize) -> Option<usize> {
        let head = &bytes[..bytes.len().min(MAX_HEADER_BYTES)];
        if offset < head.len() && head.contains(&b'Y') {
            let joined = [&self.tail, head].concat();
            let mut ends = memmem::find_iter(&joined, KEY_LABEL).map(|start| start + KEY_LABEL.len());
            if let Some(end) = ends.find(|end| *end > self.tail.len() + offset && is_header(&joined[..*end])) {
                return Some(end - self.tail.len());
            }
        }
        let mut ends = LABEL_FINDER.find_iter(&bytes[offset..]).map(|start| offset + start + KEY_LABEL.len());
        ends.find(|end| is_header(&bytes[..*end]))
    }

    fn append_tail(&mut self, bytes: &[u8]) {
        let bytes = &bytes[bytes.len().saturating_sub(MAX_HEADER_BYTES)..];
        self.tail.drain(..(self.tail.len() + bytes.len()).saturating_sub(MAX_HEADER_BYTES));
        self.tail.extend_from_slice(bytes);
    }
}
