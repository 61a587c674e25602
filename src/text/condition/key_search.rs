//! Finds a path's values by a literal search for its last key, without parsing the text before them.

use memchr::memchr2;
use memchr::memmem::Finder;

use super::field::Field;
use super::line_fields::split_value;
use super::predicate::Condition;
use crate::json::Node;

/// The line of a longer value is parsed instead, so that overlapping values cannot take quadratic time.
const MAX_TESTED_BYTES: usize = 256;

#[derive(Debug)]
pub(super) struct KeySearch(Finder<'static>);

impl KeySearch {
    /// Searches for the ASCII word that ends `path`, which no JSON encoder escapes. `None` if `path` ends otherwise.
    pub(super) fn new(path: &str) -> Option<Self> {
        let start = path.trim_end_matches(|last: char| last.is_ascii_alphanumeric() || last == '_').len();
        let is_index = path[start..].bytes().all(|byte| byte.is_ascii_digit());
        (!is_index).then(|| Self(Finder::new(&path[start..]).into_owned()))
    }

    /// An offset in the first of `lines` that may satisfy `condition`, which must not require absence.
    pub(super) fn find_candidate(&self, lines: &str, condition: &Condition) -> Option<usize> {
        let (bytes, mut from, mut line_end) = (lines.as_bytes(), 0, 0);
        loop {
            let start = from + self.0.find(&bytes[from..])?;
            let key_end = start + self.0.needle().len();
            from = start + 1;
            if !matches!(bytes.get(key_end), Some(b'=' | b'"' | b'\'')) {
                continue;
            }
            if line_end < key_end {
                line_end = memchr2(b'\n', b'\r', &bytes[key_end..]).map_or(bytes.len(), |length| key_end + length);
            }
            let is_candidate = strip_separator(&lines[key_end..line_end]).is_some_and(|(text, is_json)| {
                split_field(text, is_json)
                    .is_none_or(|(field, _)| field.as_str().len() > MAX_TESTED_BYTES || may_satisfy(condition, field))
            });
            if is_candidate {
                return Some(start);
            }
        }
    }

    /// The values in `text` whose key ends with the word, at any depth.
    pub(super) fn list_fields<'a>(&self, text: &'a str) -> Vec<Field<'a>> {
        let (mut fields, mut rest) = (Vec::new(), text);
        while let Some(start) = self.0.find(rest.as_bytes()) {
            let is_whole_word = !rest[..start].ends_with(|last: char| last.is_ascii_alphanumeric() || last == '_');
            rest = &rest[start + self.0.needle().len()..];
            if is_whole_word && let Some((value, is_json)) = strip_separator(rest) {
                let Some((field, after)) = split_field(value, is_json) else { break };
                fields.push(field);
                rest = after;
            }
        }
        fields
    }
}

/// The text after the separator that follows a key, and whether that separator is JSON's.
fn strip_separator(text: &str) -> Option<(&str, bool)> {
    match text.strip_prefix('=') {
        Some(value) => Some((value, false)),
        None => Some((text.strip_prefix(['"', '\''])?.trim_ascii_start().strip_prefix(':')?, true)),
    }
}

fn split_field(text: &str, is_json: bool) -> Option<(Field<'_>, &str)> {
    if is_json {
        Node::split_first(text).map(|(node, rest)| (Field::Json(node), rest))
    } else {
        Some(split_value(text))
    }
}

/// An object or an array may hold the path's values under the same key. A regex is left to the caller, which counts its
/// step limits.
fn may_satisfy(condition: &Condition, field: Field<'_>) -> bool {
    condition.has_regex()
        || matches!(field, Field::Json(node) if !node.is_scalar())
        || !matches!(condition.find_accepted([field]), Ok(None))
}
