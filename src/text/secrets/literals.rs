//! One search for the literals that start a secret: a header's or parameter's name, a key's label, and known values.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::RwLock;
use regex_automata::MatchKind;
use regex_automata::util::prefilter::Prefilter;

use super::authorization::find_credentials;
use super::private_key::{KEY_LABEL, find_key_body};
use super::span::{MARKER_SUFFIX, Span};
use super::url::{PARAMETER_SUFFIX, find_password_parameter};

const HEADER_NAMES: [&str; 3] = ["Authorization", "authorization", "AUTHORIZATION"];
/// Masking a shorter value would also hide ordinary words and numbers.
const MIN_VALUE_BYTES: usize = 8;
/// A shorter start of a known value is not masked at the end of a partial text.
const MIN_PARTIAL_VALUE_BYTES: usize = 6;

struct Literals {
    /// Each encoding of each known value, with its kind.
    values: BTreeMap<String, &'static str>,
    /// Built by the first search after `values` has changed.
    searcher: OnceLock<Prefilter>,
}

static LITERALS: RwLock<Literals> = RwLock::new(Literals { values: BTreeMap::new(), searcher: OnceLock::new() });

/// Masks `value` as a `kind` until the process ends, because a replaced secret may still be valid elsewhere.
pub(crate) fn register_secret(value: &str, kind: &'static str) {
    let value = value.trim();
    // Masking a part of a marker would not be idempotent.
    let is_in_marker =
        MARKER_SUFFIX.contains(value) || ["password", "credential"].contains(&value) || kind.contains(value);
    if value.len() < MIN_VALUE_BYTES || is_in_marker || value.contains(['\n', '\r']) {
        return;
    }
    let json = serde_json::Value::from(value).to_string();
    let url_encoded: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    let mut literals = LITERALS.write();
    for encoding in [value, &json[1..json.len() - 1], &url_encoded.replace('+', "%20"), &url_encoded] {
        if literals.values.insert(encoding.into(), kind).is_none() {
            literals.searcher = OnceLock::new();
        }
    }
}

pub(super) fn find_literal_secrets(text: &str, is_partial: bool, spans: &mut Vec<Span>) {
    let literals = LITERALS.read();
    let searcher = literals.searcher.get_or_init(|| build_searcher(&literals.values));
    let (mut offset, mut header_end, mut key_end, mut parameter_end) = (0, 0, 0, 0);
    while let Some(found) = searcher.find(text.as_bytes(), (offset..text.len()).into()) {
        offset = found.end;
        let literal = &text[found.range()];
        if let Some(&kind) = literals.values.get(literal) {
            spans.push(Span { range: found.range(), kind });
        } else if literal == PARAMETER_SUFFIX {
            if offset > parameter_end {
                parameter_end = find_password_parameter(text, offset, spans);
            }
        } else if literal != KEY_LABEL && offset >= header_end {
            header_end = find_credentials(text, offset, spans);
        } else if literal == KEY_LABEL && offset > key_end {
            key_end = find_key_body(text, offset, is_partial, spans);
        }
    }
    for (value, &kind) in literals.values.iter().filter(|_| is_partial) {
        let is_suffix = |length: &usize| value.get(..*length).is_some_and(|prefix| text.ends_with(prefix));
        let length = (MIN_PARTIAL_VALUE_BYTES..value.len()).rfind(is_suffix);
        spans.extend(length.map(|length| Span { range: text.len() - length..text.len(), kind }));
    }
}

fn build_searcher(values: &BTreeMap<String, &'static str>) -> Prefilter {
    let mut needles: Vec<_> =
        values.keys().map(String::as_str).chain(HEADER_NAMES).chain([KEY_LABEL, PARAMETER_SUFFIX]).collect();
    // Longest first, because one value can be a prefix of another.
    needles.sort_by_key(|needle| Reverse(needle.len()));
    Prefilter::new(MatchKind::LeftmostFirst, &needles).expect("no needle is empty")
}
