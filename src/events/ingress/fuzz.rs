//! Fuzz target: a request is either rejected, or gives an event that every later stage can render as JSON.

use std::collections::HashSet;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::de::IgnoredAny;

use super::compression::Compression;
use super::decode::decode_any_body;
use super::form::parse_query;
use super::{bearer, headers};
use crate::events::senders::fuzz::check_presets;
use crate::json::{self, Document, PathCache};

const MAX_BODY_BYTES: usize = 8 << 10;
const MAX_TRUNCATED_BYTES: usize = 120;

/// `input` is headers, a blank line, and a body.
pub(crate) fn check_request(input: &[u8]) {
    let (head, bytes) = input.split_at(memchr::memmem::find(input, b"\n\n").unwrap_or(0));
    let parse_header = |line: &[u8]| {
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value[1..].trim_ascii()).ok())
    };
    let head: HeaderMap = head.split(|byte| *byte == b'\n').filter_map(parse_header).collect();
    let bytes = bytes.trim_prefix(b"\n\n");
    let _must_not_panic = headers::get_bearer_token(&head);
    let compression = Compression::from_headers(&head).ok().flatten().or_else(|| Compression::from_content(bytes));
    let decompressed = compression.and_then(|compression| compression.decompress(bytes, MAX_BODY_BYTES).ok());
    assert!(decompressed.as_ref().is_none_or(|bytes| bytes.len() <= MAX_BODY_BYTES));
    let bytes = decompressed.as_deref().unwrap_or(bytes);

    let plain = bearer::convert_body(&head, bytes).into_iter().flat_map(|converted| converted.events);
    let bodies = check_presets(&head, bytes).into_iter().chain(plain).map(|event| event.body);
    let callback = [decode_any_body(&head, bytes), str::from_utf8(bytes).ok().and_then(parse_query)];
    let texts: HashSet<_> = bodies.chain(callback.into_iter().flatten()).map(|body| body.as_str().to_owned()).collect();
    texts.into_iter().for_each(|text| check_document(&Document::from_valid_json(text)));
}

fn check_document(document: &Document) {
    assert!(
        !document
            .as_str()
            .contains(|character: char| character.is_control() || matches!(character, '\u{2028}' | '\u{2029}'))
    );
    for text in
        [document.as_str().into(), json::format_multiline(document), json::format_indented(document, usize::MAX)]
    {
        assert_eq!(Document::parse(&text).unwrap(), *document);
    }
    assert!(PathCache::new(document).get_nodes("a.b").iter().all(|node| Document::parse(node.as_str()).is_ok()));
    let has_value = |nodes: &[json::Node<'_>]| !nodes.is_empty();
    let preserved: Vec<json::PreservedPath> =
        json::Path::iter_readings("a.b").map(|path| (path, &has_value as _)).collect();
    let truncated = json::truncate_json(document, &preserved, Some("https://api.github.com/"), MAX_TRUNCATED_BYTES);
    let truncated = truncated.as_str();
    assert!(
        truncated.len() <= MAX_TRUNCATED_BYTES && serde_json::from_str::<IgnoredAny>(truncated).is_ok(),
        "{truncated}"
    );
}
