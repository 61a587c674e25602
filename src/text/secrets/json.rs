//! Masks JSON, which stays valid.

use std::borrow::Cow;

use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::mask::{find_secrets, mask_secrets};
use super::span::{MARKER_SUFFIX, Span};

/// `json` must be valid. Everything but its secrets is preserved, including the order of keys and the digits of numbers.
/// A string that is one secret gets its digest after the marker, so that distinct values stay distinct.
pub(crate) fn mask_json(json: &str) -> Cow<'_, str> {
    let is_valid = |text: &str| serde_json::from_str::<&RawValue>(text).is_ok();
    let mut spans = find_secrets(json, false);
    let masked = replace_json_spans(json, &spans);
    if spans.is_empty() || is_valid(&masked) {
        return masked;
    }
    // A known value can be a number, or overlap a quote or an escape sequence. Those occurrences are left unmasked.
    let (mut bytes, mut is_in_string) = (json.bytes().enumerate(), false);
    let mut is_content = vec![false; json.len() + 1];
    while let Some((index, byte)) = bytes.next() {
        is_content[index] = is_in_string;
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.nth(if json[index..].starts_with("\\u") { 4 } else { 0 }),
            _ => {}
        }
    }
    spans.retain(|span| is_content[span.range.start] && is_content[span.range.end]);
    replace_json_spans(json, &spans)
}

/// The form that the string `value` has in the result of [`mask_json`].
pub(crate) fn mask_json_string(value: &str) -> String {
    serde_json::from_str(&mask_json(&Value::from(value).to_string())).expect("masking keeps a JSON string valid")
}

/// Identifies `secret` without revealing it.
pub(crate) fn compute_short_digest(secret: &str) -> String {
    hex::encode(&Sha256::digest(secret)[..8])
}

fn replace_json_spans<'a>(json: &'a str, spans: &[Span]) -> Cow<'a, str> {
    if spans.is_empty() {
        return Cow::Borrowed(json);
    }
    let (mut masked, mut copy_start) = (String::with_capacity(json.len()), 0);
    for Span { range, kind } in spans {
        masked.extend([&json[copy_start..range.start], "[", kind, MARKER_SUFFIX]);
        let before = &json[..range.start];
        if before.ends_with('"') && !before.ends_with("\\\"") && json[range.end..].starts_with('"') {
            masked.extend([" ", &compute_short_digest(&json[range.clone()])]);
        }
        copy_start = range.end;
    }
    Cow::Owned(masked + &json[copy_start..])
}

/// Masks each string in `value`, other than keys.
pub(crate) fn mask_strings(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask_secrets(text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_strings),
        Value::Object(members) => members.values_mut().for_each(mask_strings),
        _ => {}
    }
}
