//! Converts a form or a query to a JSON object. A repeated name becomes an array, and a JSON object or array is embedded.

use std::collections::HashMap;
use std::convert::Infallible;

use encoding_rs::{Encoding, UTF_8};
use futures_util::{FutureExt, stream};
use http::HeaderMap;
use percent_encoding::percent_decode_str;

use super::headers::get_text;
use crate::json::Document;

const MAX_FIELDS: usize = 10_000;
/// GitHub, Slack and Travis send their JSON as a form with only this field.
const PAYLOAD_FIELD: &str = "payload";

/// `None` if `query` has no parameter.
pub(super) fn parse_query(query: &str) -> Option<Document> {
    build_object(query.split('&').filter(|pair| !pair.is_empty()).map(|pair| decode_pair(pair, UTF_8)))
}

/// `None` if `text` is not a form, since `curl -d` sends the form type for any body.
pub(super) fn parse_urlencoded(text: &str, encoding: &'static Encoding) -> Option<Document> {
    let text = text.trim();
    if !text.contains('=') {
        return parse_container(&decode_component(text, encoding));
    }
    let is_pair = |pair: &str| {
        pair.split_once('=').is_some_and(|(name, _)| !name.is_empty() && !name.contains([' ', '\t', '{', '"']))
    };
    let pairs = text.split('&').filter(|pair| !pair.is_empty());
    (!text.contains(char::is_control) && pairs.clone().all(is_pair)).then_some(())?;
    build_object(pairs.map(|pair| decode_pair(pair, encoding))).map(unwrap_payload)
}

/// `None` if `bytes` is not a multipart form.
pub(super) fn parse_multipart(headers: &HeaderMap, bytes: &[u8]) -> Option<Document> {
    let boundary = multer::parse_boundary(get_text(headers, "content-type")?).ok()?;
    let mut form = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(bytes.to_vec())]), boundary);
    let mut fields = Vec::new();
    // The stream is always ready.
    while let Some(field) = form.next_field().now_or_never()?.ok()?.filter(|_| fields.len() <= MAX_FIELDS) {
        let name = field.name().unwrap_or_default().to_owned();
        let content = field.bytes().now_or_never()?.ok()?;
        let text = str::from_utf8(&content).ok().filter(|text| !text.contains('\0'));
        fields.push((name, text.map_or_else(|| format!("[{} bytes of binary data]", content.len()), String::from)));
    }
    build_object(fields.into_iter()).map(unwrap_payload)
}

fn decode_pair(pair: &str, encoding: &'static Encoding) -> (String, String) {
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    (decode_component(name, encoding), decode_component(value, encoding))
}

/// `form_urlencoded` decodes only UTF-8.
fn decode_component(text: &str, encoding: &'static Encoding) -> String {
    let text = text.replace('+', " ");
    let bytes = Vec::from_iter(percent_decode_str(&text));
    // Unescaped characters were already decoded with the body.
    let encoding = if text.is_ascii() { encoding.output_encoding() } else { UTF_8 };
    encoding.decode_without_bom_handling(&bytes).0.into_owned()
}

fn parse_container(text: &str) -> Option<Document> {
    text.starts_with(['{', '[']).then(|| Document::parse(text).ok()).flatten()
}

/// `None` if there are no `fields`, or more than `MAX_FIELDS`, or if the object is too deep.
fn build_object(fields: impl Iterator<Item = (String, String)>) -> Option<Document> {
    let (mut members, mut indexes) = (Vec::<(String, Vec<Document>)>::new(), HashMap::new());
    for (field_count, (name, value)) in fields.enumerate() {
        (field_count < MAX_FIELDS).then_some(())?;
        let index = *indexes.entry(name.clone()).or_insert(members.len());
        members.extend((index == members.len()).then(|| (name, Vec::new())));
        members[index].1.push(parse_container(&value).unwrap_or_else(|| Document::from_text(&value)));
    }
    (!members.is_empty()).then_some(())?;
    let merge_values =
        |values: Vec<_>| <[_; 1]>::try_from(values).map_or_else(|all| Document::from_items(&all), |[one]| one);
    let object = Document::from_members(members.into_iter().map(|(name, values)| (name, merge_values(values))));
    Document::parse(object.as_str()).ok()
}

fn unwrap_payload(form: Document) -> Document {
    let members = Vec::from_iter(form.root().iter_members().take(2));
    match members[..] {
        [(name, value)] if name.to_text() == PAYLOAD_FIELD && !value.is_scalar() => {
            Document::from_valid_json(value.as_str().into())
        }
        _ => form,
    }
}
