//! Parses request headers.

use http::HeaderMap;

/// `None` if the header is missing, blank or not ASCII.
pub(crate) fn get_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim()).filter(|text| !text.is_empty())
}

pub(crate) fn get_bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(http::header::AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
    Some(token.trim_ascii()).filter(|token| scheme.eq_ignore_ascii_case(b"bearer ") && !token.is_empty())
}

/// The content type in lower case, without its parameters.
pub(crate) fn get_media_type(headers: &HeaderMap) -> Option<String> {
    Some(get_text(headers, "content-type")?.split(';').next()?.trim().to_ascii_lowercase())
}

pub(super) fn get_charset(headers: &HeaderMap) -> Option<&str> {
    let mut parameters = get_text(headers, "content-type")?.split(';').filter_map(|part| part.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Some(label.trim().trim_matches('"'))
}

pub(super) fn get_content_length(headers: &HeaderMap) -> Option<usize> {
    get_text(headers, "content-length")?.parse().ok()
}
