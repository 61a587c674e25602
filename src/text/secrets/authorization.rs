//! Finds the credentials in an `Authorization` header, written as HTTP, JSON, a dictionary or a variable.

use super::runs::is_token_byte;
use super::span::{Span, count_prefix, is_identifier, is_placeholder};

const KIND: &str = "credential";
const SCHEMES: [&str; 12] =
    ["bearer", "basic", "token", "digest", "negotiate", "ntlm", "apikey", "api-key", "key", "bot", "oauth", "dpop"];
/// The parameters that hold the secret in schemes such as Digest, OAuth and AWS4-HMAC-SHA256.
const SECRET_PARAMETERS: [&str; 3] = ["signature", "response", "token"];
const MAX_PARAMETER_COUNT: usize = 12;
const MAX_SEPARATOR_BYTES: usize = 12;
/// Limits the search for [`BEARER_SCHEME`] after a header's name.
const MAX_SCHEME_DISTANCE_BYTES: usize = 40;
const BEARER_SCHEME: &str = "Bearer";
const MAX_VALUE_BYTES: usize = 16 << 10;
/// Without a known scheme, a shorter value is more likely a status or an id.
const MIN_BARE_VALUE_BYTES: usize = 20;

/// `name_end` is the offset after the header's name. Returns the end of the text that was examined.
pub(super) fn find_credentials(text: &str, name_end: usize, spans: &mut Vec<Span>) -> usize {
    let mut cursor = Cursor { text: &text[..text.floor_char_boundary(name_end + MAX_VALUE_BYTES)], offset: name_end };
    let span_count = spans.len();
    let header_end = parse_header(&mut cursor, spans);
    if spans.len() > span_count {
        return header_end;
    }
    cursor.offset = name_end;
    header_end.max(find_bearer_token(&mut cursor, spans).unwrap_or(name_end))
}

/// Accepts any separator before the scheme, such as a table's padding or `&quot;`. Returns the end of the value.
fn find_bearer_token(cursor: &mut Cursor<'_>, spans: &mut Vec<Span>) -> Option<usize> {
    let rest = cursor.get_rest();
    let rest = &rest[..rest.len().min(MAX_SCHEME_DISTANCE_BYTES)];
    let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
    cursor.offset += memchr::memmem::find(line, BEARER_SCHEME.as_bytes())? + BEARER_SCHEME.len();
    if cursor.take_while(|byte| matches!(byte, b' ' | b'\t')).is_empty() {
        return None;
    }
    let value = cursor.take_value();
    if value.len() >= MIN_BARE_VALUE_BYTES && is_credential(value) && !is_identifier(value.as_bytes()) {
        spans.push(Span { range: cursor.offset - value.len()..cursor.offset, kind: KIND });
    }
    Some(cursor.offset)
}

/// `cursor` is after the header's name. Returns the end of the text that was examined.
fn parse_header(cursor: &mut Cursor<'_>, spans: &mut Vec<Span>) -> usize {
    let name_end = cursor.offset;
    let mut separator = cursor.take_separator();
    // HAR files and DevTools write `{"name": "Authorization", "value": "…"}`.
    if cursor.get_rest().starts_with(b"value") {
        cursor.offset += "value".len();
        separator = cursor.take_separator();
    }
    // `::` continues a module's path or a test's name.
    if !separator.contains([':', '=', ',']) || separator.starts_with("::") {
        return name_end;
    }
    let mut value = cursor.take_value();
    let has_scheme = SCHEMES.iter().any(|scheme| value.eq_ignore_ascii_case(scheme));
    if !has_scheme && !separator.contains([':', '=']) {
        return name_end;
    }
    let is_custom_scheme = value.bytes().any(|byte| byte.is_ascii_uppercase()) && !is_bare_credential(value);
    if (has_scheme || is_custom_scheme) && cursor.get_rest().starts_with(b" ") {
        cursor.take_while(|byte| byte == b' ');
        let start = cursor.offset;
        if find_parameters(cursor, spans) {
            return cursor.offset;
        }
        cursor.offset = start;
        value = cursor.take_value();
    } else if has_scheme {
        return name_end;
    }
    if if has_scheme { is_credential(value) } else { is_bare_credential(value) } {
        spans.push(Span { range: cursor.offset - value.len()..cursor.offset, kind: KIND });
    }
    cursor.offset
}

/// Returns false if `cursor` is not at a list of `name=value` parameters.
fn find_parameters(cursor: &mut Cursor<'_>, spans: &mut Vec<Span>) -> bool {
    for index in 0..MAX_PARAMETER_COUNT {
        let name = cursor.take_while(is_token_byte).to_ascii_lowercase();
        // An `=` that no value follows is base64 padding.
        let value_start = cursor.get_rest().strip_prefix(b"=").map(|rest| rest.strip_prefix(b"\\").unwrap_or(rest));
        let first_byte = value_start.and_then(|rest| rest.strip_prefix(b"\"").unwrap_or(rest).first());
        if name.len() > 24 || !first_byte.is_some_and(|byte| is_token_byte(*byte) || b"/+%".contains(byte)) {
            return index > 0;
        }
        cursor.take_while(|byte| b"=\\\"".contains(&byte));
        let value = cursor.take_while(|byte| byte.is_ascii_graphic() && !b",\\\"'".contains(&byte));
        if SECRET_PARAMETERS.iter().any(|suffix| name.ends_with(suffix)) && is_credential(value) {
            spans.push(Span { range: cursor.offset - value.len()..cursor.offset, kind: KIND });
        }
        cursor.take_while(|byte| b"\\\", ".contains(&byte));
    }
    true
}

/// Rejects words, as in `Bearer undefined` and `Basic authentication failed`, which explain a failure.
fn is_credential(value: &str) -> bool {
    let is_lowercase_word = value.len() < 16 && value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    let is_constant_name = value.contains('_') && value.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    value.len() >= 4 && !is_lowercase_word && !is_constant_name && !is_placeholder(value)
}

fn is_bare_credential(value: &str) -> bool {
    value.len() >= MIN_BARE_VALUE_BYTES
        && value.bytes().any(|byte| byte.is_ascii_digit())
        && value.bytes().any(|byte| byte.is_ascii_alphabetic())
        && !value.starts_with('/')
        && !value.contains("://")
        && !value.contains("-HMAC-")
        && !is_identifier(value.as_bytes())
        && !is_placeholder(value)
}

struct Cursor<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Cursor<'a> {
    fn get_rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// `predicate` must accept only ASCII.
    fn take_while(&mut self, predicate: impl Fn(u8) -> bool) -> &'a str {
        self.take_bytes(count_prefix(self.get_rest(), predicate))
    }

    fn take_bytes(&mut self, byte_count: usize) -> &'a str {
        self.offset += byte_count;
        &self.text[self.offset - byte_count..self.offset]
    }

    fn take_separator(&mut self) -> &'a str {
        let rest = &self.get_rest()[..self.get_rest().len().min(MAX_SEPARATOR_BYTES)];
        let mut length = count_prefix(rest, |byte| b"\"'`\\ \t:=>[],".contains(&byte));
        // A backslash that does not escape a quote starts another escape sequence.
        length -= usize::from(rest[..length].ends_with(b"\\"));
        // Python writes bytes as `b'…'`.
        length += if rest[length..].starts_with(b"b'") { 2 } else { 0 };
        self.take_bytes(length)
    }

    fn take_value(&mut self) -> &'a str {
        let rest = self.get_rest();
        let mut length = 0;
        loop {
            length += count_prefix(&rest[length..], |byte| is_token_byte(byte) || b".~+/=:|%!".contains(&byte));
            if !rest[length..].starts_with(b"\\/") {
                break;
            }
            length += 2;
        }
        let trimmed = self.text[self.offset..self.offset + length].trim_end_matches(['.', ':', '!']);
        self.take_bytes(trimmed.len())
    }
}
