//! Finds the passwords in URLs.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::runs::is_token_byte;
use super::span::{Span, count_prefix, count_suffix, is_identifier, is_placeholder};
use super::token::is_random;

/// The path of a wait's callback URL. The agent must be able to use that URL, so no part of it is masked.
pub(crate) const CALLBACK_PATH: &str = "/api/relay/callback";
/// Ends `password=` and `Password=`.
pub(super) const PARAMETER_SUFFIX: &str = "assword=";
const MAX_PARAMETER_OFFSET_BYTES: usize = 512;
const MAX_BASE_URL_BYTES: usize = 256;
const MAX_USERINFO_BYTES: usize = 2048;
const MAX_DSN_BYTES: usize = 256;
const KIND: &str = "password";

static CALLBACK_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(CALLBACK_PATH));

/// Whether `rest` is the remainder of a callback URL's base, followed by [`CALLBACK_PATH`].
pub(super) fn is_before_callback_path(rest: &[u8]) -> bool {
    let rest = &rest[..rest.len().min(MAX_BASE_URL_BYTES)];
    let is_base_byte = |byte: &u8| is_token_byte(*byte) || b".:/@[]".contains(byte);
    CALLBACK_FINDER.find(rest).is_some_and(|start| rest[..start].iter().all(is_base_byte))
}

/// Finds the value of a URL's `password` parameter, as in JDBC. `start` is the offset after [`PARAMETER_SUFFIX`].
/// Returns the end of the text that was examined.
pub(super) fn find_password_parameter(text: &str, start: usize, spans: &mut Vec<Span>) -> usize {
    let bytes = text.as_bytes();
    let before = &bytes[start.saturating_sub(MAX_PARAMETER_OFFSET_BYTES)..start - PARAMETER_SUFFIX.len()];
    let [before @ .., b'?' | b'&' | b';', b'p' | b'P'] = before else { return start };
    if find_authority_start(&before[before.len() - count_suffix(before, is_url_byte)..]).is_none() {
        return start;
    }
    let end = start + count_prefix(&bytes[start..], |byte| is_url_byte(byte) && !b"&;'\\[<".contains(&byte));
    let password = text[start..end].trim_end_matches([',', '.', ':', ')', ']', '>']);
    if !is_placeholder(password) {
        spans.push(Span { range: start..start + password.len(), kind: KIND });
    }
    end
}

pub(super) fn find_passwords(text: &str, is_partial: bool, spans: &mut Vec<Span>) {
    let bytes = text.as_bytes();
    let mut searched_end = 0;
    for at_sign in memchr::memchr_iter(b'@', bytes).chain(is_partial.then_some(bytes.len())) {
        let Some(before) = bytes.get(searched_end.max(at_sign.saturating_sub(MAX_USERINFO_BYTES))..at_sign) else {
            continue;
        };
        let word = &before[before.len() - count_suffix(before, is_url_byte)..];
        // The data source name of Go's MySQL driver has no scheme.
        let find_dsn_start = || {
            let before = &bytes[at_sign.saturating_sub(MAX_DSN_BYTES)..at_sign];
            let is_dsn = bytes[at_sign..].starts_with(b"@tcp(");
            is_dsn.then(|| at_sign - count_suffix(before, |byte| is_url_byte(byte) && !b"'(".contains(&byte)))
        };
        let start = find_authority_start(word).map(|start| at_sign - word.len() + start).or_else(find_dsn_start);
        let span = start.and_then(|start| match_userinfo(text, start, is_partial));
        searched_end = span.as_ref().map_or(at_sign, |span| span.range.end.max(at_sign)) + 1;
        spans.extend(span);
    }
}

fn is_url_byte(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'"' | b'`' | 0x7F)
}

/// The offset after the last `://` in `word`. JSON may escape the slashes.
fn find_authority_start(word: &[u8]) -> Option<usize> {
    memchr::memrchr_iter(b':', word).find_map(|colon| match word[colon + 1..] {
        [b'/', b'/', ..] => Some(colon + 3),
        [b'\\', b'/', b'\\', b'/', ..] => Some(colon + 5),
        _ => None,
    })
}

/// Accepts the unescaped `@`, `/`, `?` and `#` that real connection strings have in their passwords.
fn match_userinfo(text: &str, start: usize, is_partial: bool) -> Option<Span> {
    let rest = &text.as_bytes()[start..text.len().min(start + MAX_USERINFO_BYTES)];
    let colon = count_prefix(rest, |byte| is_url_byte(byte) && !b":/\\?#[,'".contains(&byte));
    let (user, rest) = (&rest[..colon], rest[colon..].strip_prefix(b":")?);
    let port_digits = count_prefix(rest, |byte| byte.is_ascii_digit());
    let is_port = match rest.get(port_digits) {
        Some(b'/') => port_digits > 1,
        Some(b'\\') => true,
        // Chinese text follows a port without a space.
        Some(byte) => (1..=5).contains(&port_digits) && (!byte.is_ascii() || b"?#,;:)]'|>".contains(byte)),
        None => true,
    };
    if is_port {
        return None;
    }
    let start = start + colon + 1;
    let mut length = count_prefix(rest, |byte| is_url_byte(byte) && byte != b'@');
    if rest.get(length) == Some(&b'@') {
        let host = &rest[length..];
        let host = &host[..count_prefix(host, |byte| is_url_byte(byte) && !b"/\\?,;'<>()".contains(&byte))];
        // `docker://image:tag@sha256:…` has a digest.
        if host.starts_with(b"@sha256:") {
            return None;
        }
        length += memchr::memrchr(b'@', host)?;
    } else if !is_partial || start + length < text.len() {
        return None;
    }
    let password = text.get(start..start + length)?;
    let is_secret = !is_placeholder(password) && !password.contains("\\n") && !password.contains("://");
    (is_secret && !is_path(user, password)).then_some(Span { range: start..start + length, kind: KIND })
}

/// Whether `user:password` is really a host and a path, as in `git@github.com:org/repo@v1` or `host:$PORT/@vite`.
fn is_path(user: &[u8], password: &str) -> bool {
    let bytes = password.as_bytes();
    let is_base64 = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte));
    let has_uppercase = bytes.iter().any(u8::is_ascii_uppercase);
    if !password.contains('/') || is_base64 && has_uppercase && is_random(bytes) && !is_identifier(bytes) {
        return false;
    }
    let is_host = user.contains(&b'.') && (user.starts_with(b"git@") || !user.contains(&b'@'));
    password.trim_start_matches(|character: char| character.is_ascii_digit()).starts_with('/')
        || password.split('@').next().is_some_and(|path| path.ends_with('/'))
        || matches!(user, b"host" | b"localhost")
        || is_host && (!has_uppercase || password.ends_with(".git") || is_identifier(bytes))
}
