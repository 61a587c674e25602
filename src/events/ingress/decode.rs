//! Decodes a decompressed body to JSON documents. The content decides the format, because clients often mislabel it.

use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use serde_json::value::RawValue;

use super::form::{parse_multipart, parse_urlencoded};
use super::headers::{get_charset, get_media_type};
use crate::events::event::MAX_BATCH_EVENTS;
use crate::json::{Document, JsonError};

/// A larger binary body is replaced by its size, because JSON escapes would multiply it by up to six.
const MAX_BINARY_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("The `charset` is unknown; send UTF-8.")]
    UnknownCharset,
    #[error("The body is not valid {0}; send UTF-8, or declare its encoding with `charset` in Content-Type.")]
    MalformedText(&'static str),
    #[error("The body is empty; send JSON, such as {{\"type\":\"ci.passed\"}}.")]
    Empty,
    #[error("The body has more than {MAX_BATCH_EVENTS} events; send them in several requests.")]
    TooManyEvents,
    #[error(transparent)]
    Json(#[from] JsonError),
}

pub(super) enum Payload {
    /// One JSON value, or the fields of a form.
    Value(Document),
    /// NDJSON, or concatenated objects.
    Sequence(Vec<Document>),
}

impl Payload {
    pub(super) fn is_batch(&self) -> bool {
        !matches!(self, Self::Value(value) if !value.root().is_array())
    }

    /// One document per event.
    pub(super) fn into_documents(self) -> Result<Vec<Document>, DecodeError> {
        match self {
            Self::Value(array) if array.root().is_array() => {
                collect_batch(array.root().iter_items().map(|item| Ok(Document::from_valid_json(item.as_str().into()))))
            }
            Self::Value(value) => Ok(vec![value]),
            Self::Sequence(documents) => Ok(documents),
        }
    }
}

/// One document for a JSON value or a form, and one per item for a top-level array or NDJSON.
pub(crate) fn decode_documents(headers: &HeaderMap, bytes: &[u8]) -> Result<Vec<Document>, DecodeError> {
    decode_payload(headers, bytes)?.into_documents()
}

pub(super) fn decode_payload(headers: &HeaderMap, bytes: &[u8]) -> Result<Payload, DecodeError> {
    let media_type = get_media_type(headers).unwrap_or_default();
    if media_type == "multipart/form-data"
        && let Some(fields) = parse_multipart(headers, bytes)
    {
        return Ok(Payload::Value(fields));
    }
    // A byte order mark overrides the declared encoding.
    let (text, encoding, is_malformed) = get_encoding(headers).ok_or(DecodeError::UnknownCharset)?.decode(bytes);
    (!is_malformed).ok_or(DecodeError::MalformedText(encoding.name()))?;
    (!text.trim().is_empty()).ok_or(DecodeError::Empty)?;
    parse_json(&text).or_else(|error| {
        let fields = (media_type == "application/x-www-form-urlencoded").then(|| parse_urlencoded(&text, encoding));
        fields.flatten().map(Payload::Value).ok_or(error)
    })
}

/// Decodes any body to one document: NDJSON to an array, and what is neither JSON nor a form to a string.
/// Returns `None` for a blank body.
pub(super) fn decode_any_body(headers: &HeaderMap, bytes: &[u8]) -> Option<Document> {
    let decode_lossily = || get_encoding(headers).unwrap_or(UTF_8).decode(bytes).0;
    let payload = decode_payload(headers, bytes).or_else(|error| match error {
        DecodeError::UnknownCharset | DecodeError::MalformedText(_) => parse_json(&decode_lossily()),
        error => Err(error),
    });
    let document = payload.ok().and_then(|payload| match payload {
        Payload::Value(value) => Some(value),
        // The array adds a level, so its depth is checked again.
        Payload::Sequence(items) => Document::parse(Document::from_items(&items).as_str()).ok(),
    });
    document.or_else(|| {
        let text = decode_lossily();
        if bytes.len() > MAX_BINARY_BYTES && is_binary(&text) {
            return Some(Document::from_text(&format!("[{} bytes of binary data]", bytes.len())));
        }
        (!text.trim().is_empty()).then(|| Document::from_text(&text))
    })
}

fn parse_json(text: &str) -> Result<Payload, DecodeError> {
    match Document::parse(text) {
        Err(JsonError::Syntax(_)) if text.trim_start().starts_with('{') => {
            let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
            collect_batch(values.map(|value| Document::parse(value?.get()))).map(Payload::Sequence)
        }
        result => Ok(Payload::Value(result?)),
    }
}

fn collect_batch(documents: impl Iterator<Item = Result<Document, JsonError>>) -> Result<Vec<Document>, DecodeError> {
    let batch = documents.take(MAX_BATCH_EVENTS + 1).collect::<Result<Vec<_>, _>>()?;
    if batch.len() > MAX_BATCH_EVENTS { Err(DecodeError::TooManyEvents) } else { Ok(batch) }
}

/// Whether over an eighth of the characters are undecodable, or are control characters other than whitespace.
fn is_binary(text: &str) -> bool {
    let is_unprintable = |character: &char| {
        *character == char::REPLACEMENT_CHARACTER || (character.is_control() && !character.is_ascii_whitespace())
    };
    text.chars().filter(is_unprintable).count() > text.chars().count() / 8
}

fn get_encoding(headers: &HeaderMap) -> Option<&'static Encoding> {
    get_charset(headers).map_or(Some(UTF_8), |label| Encoding::for_label_no_replacement(label.as_bytes()))
}
