//! Masks a text, a line or a stream, unless the user has disabled masking.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use super::span::{self, Span, map_offset, replace_spans};
use super::{literals, private_key, token, url};
use crate::text::line::{Line, hash_line};

/// A secret that starts before a cut is recognized from this many bytes after the cut.
const LOOKAHEAD_BYTES: usize = 2048;
/// The most masked lines whose later states [`LineMasker`] can identify.
const MAX_REPLACEABLE_LINES: usize = 64;

static IS_ENABLED: AtomicBool = AtomicBool::new(true);

/// Applies to the whole process. Only the user's config may set `is_enabled` to false.
pub(crate) fn set_masking_enabled(is_enabled: bool) {
    IS_ENABLED.store(is_enabled, Ordering::Relaxed);
}

fn is_masking_enabled() -> bool {
    IS_ENABLED.load(Ordering::Relaxed)
}

/// `text`, of any number of lines, with a marker in place of each secret. The number of lines does not change.
pub(crate) fn mask_secrets(text: &str) -> Cow<'_, str> {
    replace_spans(text, &find_secrets(text, false))
}

/// Like [`mask_secrets`], for `text` that may end inside a secret.
pub(crate) fn mask_partial_text(text: &str) -> Cow<'_, str> {
    replace_spans(text, &find_secrets(text, true))
}

/// Like [`mask_secrets`], and does not copy `text` if it has no secret.
pub(crate) fn mask_string(text: String) -> String {
    let spans = find_secrets(&text, false);
    if spans.is_empty() { text } else { replace_spans(&text, &spans).into_owned() }
}

/// A masked prefix of `text` that is longer than `min_bytes`, or all of it. The rest of a long `text` is not searched.
pub(crate) fn mask_prefix(text: &str, min_bytes: usize) -> Cow<'_, str> {
    let prefix = &text[..text.ceil_char_boundary(min_bytes.saturating_add(LOOKAHEAD_BYTES))];
    let masked = Some(prefix).filter(|prefix| prefix.len() < text.len()).map(mask_partial_text);
    masked.filter(|masked| masked.len() > min_bytes + LOOKAHEAD_BYTES / 2).unwrap_or_else(|| mask_secrets(text))
}

/// The offset of the first secret in `bytes`, which is the start of a file in an encoding that extends ASCII.
pub(crate) fn find_first_secret(bytes: &[u8]) -> Option<usize> {
    let to_valid_text = |chunk: std::str::Utf8Chunk<'_>| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len());
    find_secrets(&String::from_iter(bytes.utf8_chunks().map(to_valid_text)), true).first().map(|span| span.range.start)
}

/// `line` with its secrets masked and `matched` adjusted. `buffer` holds the text if it has changed.
pub(crate) fn mask_line<'a>(line: Line<'a>, buffer: &'a mut String) -> Line<'a> {
    let spans = find_secrets(line.text, line.is_partial || line.is_truncated_end);
    if spans.is_empty() {
        return line;
    }
    *buffer = replace_spans(line.text, &spans).into_owned();
    let start = map_offset(&spans, line.matched.start, false);
    let end = if line.matched.is_empty() { start } else { map_offset(&spans, line.matched.end, true) };
    Line { text: buffer, matched: start..end, ..line }
}

/// Masks the lines of a stream, so that each `replaced_hash` is the hash of the earlier line's masked text.
#[derive(Default)]
pub(crate) struct LineMasker {
    /// The hashes of the latest masked lines, before and after masking.
    hashes: VecDeque<(u64, u64)>,
}

impl LineMasker {
    pub(crate) fn mask_line<'a>(&mut self, mut line: Line<'a>, buffer: &'a mut String) -> Line<'a> {
        let map_hash = |hash| self.hashes.iter().rfind(|(original, _)| *original == hash).map_or(hash, |pair| pair.1);
        line.replaced_hash = line.replaced_hash.map(map_hash);
        let original = line.text;
        let line = mask_line(line, buffer);
        if !std::ptr::eq(original, line.text) {
            if self.hashes.len() == MAX_REPLACEABLE_LINES {
                self.hashes.pop_front();
            }
            self.hashes.push_back((hash_line(original), hash_line(line.text)));
        }
        line
    }
}

/// A stage of a scanner that masks the body lines of private keys, which cannot be recognized one line at a time.
#[derive(Default)]
pub(crate) struct PrivateKeyFilter(private_key::KeyStream);

impl PrivateKeyFilter {
    /// Returns the text that replaces `text`. Inside a key, a trailing run of base64 is withheld until it ends or
    /// `is_last` is true.
    pub(crate) fn filter_text<'a>(&mut self, text: &'a str, is_last: bool) -> Cow<'a, str> {
        if is_masking_enabled() || self.0.is_in_key() { self.0.mask_chunk(text, is_last) } else { text.into() }
    }

    /// Whether a flush must release the withheld text, so that a pattern can match an unfinished line.
    pub(crate) fn has_withheld_word(&self) -> bool {
        self.0.has_withheld_word()
    }
}

/// The spans are sorted and disjoint. If `is_partial`, a secret that may continue after `text` is included.
pub(super) fn find_secrets(text: &str, is_partial: bool) -> Vec<Span> {
    let mut spans = Vec::new();
    if !is_masking_enabled() {
        return spans;
    }
    token::find_tokens(text, is_partial, &mut spans);
    url::find_passwords(text, is_partial, &mut spans);
    literals::find_literal_secrets(text, is_partial, &mut spans);
    if !spans.is_empty() {
        spans.retain(|span| !url::is_before_callback_path(&text.as_bytes()[span.range.end..]));
        span::merge_spans(&mut spans);
    }
    spans
}
