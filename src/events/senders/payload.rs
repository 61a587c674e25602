//! Decodes a sender's body to one document per event.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use percent_encoding::percent_decode;

use super::error::SenderError;
use crate::events::ingress::decode::decode_documents;
use crate::events::ingress::headers::{get_media_type, get_text};
use crate::events::source_config::BodyFormat;
use crate::json::Document;

pub(super) fn decode_payload(
    format: BodyFormat,
    headers: &HeaderMap,
    bytes: &[u8],
) -> Result<Vec<Document>, SenderError> {
    if format == BodyFormat::Cloudevents
        && let Some(event) = decode_binary_cloud_event(headers, bytes)
    {
        return Ok(vec![event?]);
    }
    if let Some(payload) = extract_payload_field(format, bytes) {
        return Ok(vec![Document::parse(&payload)?]);
    }
    // Without the Content-Type, the body is not read as a form.
    let headers = if format == BodyFormat::Json { &HeaderMap::new() } else { headers };
    Ok(decode_documents(headers, bytes)?)
}

/// The decoded value of a form whose only field is `payload`, whatever the Content-Type.
pub(super) fn extract_payload_field(format: BodyFormat, bytes: &[u8]) -> Option<Cow<'_, str>> {
    (format == BodyFormat::JsonOrForm && bytes.starts_with(b"payload=") && !bytes.contains(&b'&')).then_some(())?;
    form_urlencoded::parse(bytes).next().map(|(_, value)| value)
}

/// `None` if the request is not a CloudEvent in binary mode.
pub(crate) fn decode_binary_cloud_event(headers: &HeaderMap, bytes: &[u8]) -> Option<Result<Document, SenderError>> {
    let is_structured = || get_media_type(headers).is_some_and(|name| name.starts_with("application/cloudevents"));
    (headers.contains_key("ce-id") && !is_structured()).then(|| build_cloud_event(headers, bytes))
}

/// Converts a CloudEvent in binary mode to its structured form, so that one `match` works for both.
fn build_cloud_event(headers: &HeaderMap, bytes: &[u8]) -> Result<Document, SenderError> {
    let attributes = headers.iter().filter_map(|(name, value)| {
        let text = percent_decode(value.as_bytes()).decode_utf8_lossy();
        Some((name.as_str().strip_prefix("ce-")?, Document::from_text(&text)))
    });
    let content_type = get_text(headers, "content-type").map(|text| ("datacontenttype", Document::from_text(text)));
    let data = (!bytes.is_empty()).then(|| match str::from_utf8(bytes) {
        Ok(text) => ("data", Document::parse(text).unwrap_or_else(|_| Document::from_text(text))),
        Err(_) => ("data_base64", Document::from_text(&BASE64_STANDARD.encode(bytes))),
    });
    // The envelope adds a level, so its depth is checked again.
    Ok(Document::parse(Document::from_members(attributes.chain(content_type).chain(data)).as_str())?)
}
