//! Verifies a signature and its timestamp.

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::error::{DenialCause, SenderError};
use super::request::{Location, RequestView};
use super::template::{Segment, Template};
use crate::common::error::{UserError, bail};
use crate::events::source_config::{Algorithm, SenderDescription, SignatureEncoding};

const DEFAULT_TOLERANCE_S: u32 = 300;
/// A larger Unix time is in milliseconds. In seconds it would be after the year 5000.
const MAX_UNIX_SECONDS: f64 = 1e11;

pub(super) struct SignatureScheme {
    pub locator: Template,
    prefix: String,
    content: Template,
    algorithm: Algorithm,
    encoding: SignatureEncoding,
    timestamp: Option<Template>,
    tolerance_s: u32,
}

/// The signatures of one request, and what they sign.
pub(super) struct SignedContent<'s> {
    algorithm: Algorithm,
    signatures: Vec<Vec<u8>>,
    segments: Vec<Segment<'s>>,
}

impl SignatureScheme {
    /// `key` is the source's path in the config. `None` if `description` has no `signature`.
    pub(super) fn new(key: &str, description: &SenderDescription) -> Result<Option<Self>, UserError> {
        let parse_field = |name, text, extra| Template::parse_variable(&format!("{key}.{name}"), text, extra);
        let Some(locator) = parse_field("signature", &description.signature, &[])? else { return Ok(None) };
        let timestamp = parse_field("timestamp", &description.timestamp, &["signature.<name>"])?;
        let extra_locations = ["signature.<name>", "body", "timestamp", "secret"];
        let content = match parse_field("signedContent", &description.signed_content, &extra_locations)? {
            Some(content) => content,
            None => Template::parse(key, "{body}", &extra_locations)?,
        };
        if timestamp.is_none() && content.iter_locations().any(|location| *location == Location::Timestamp) {
            bail!("`{key}.signedContent` has `{{timestamp}}`; set `{key}.timestamp` to where the sender puts it.");
        }
        let algorithm = description.algorithm.unwrap_or_default();
        if algorithm == Algorithm::Sha256 && !content.requires_secret() {
            bail!(
                "`{key}.algorithm` sha256 has no key; add `{{secret}}` to `{key}.signedContent`, or use hmac-sha256."
            );
        }
        let (prefix, encoding) = (description.signature_prefix.clone(), description.encoding.unwrap_or_default());
        let tolerance_s = description.tolerance_s.unwrap_or(DEFAULT_TOLERANCE_S);
        Ok(Some(Self {
            locator,
            prefix: prefix.unwrap_or_default(),
            content,
            algorithm,
            encoding,
            timestamp,
            tolerance_s,
        }))
    }

    /// Whether the body must be parsed before its signature can be verified.
    pub(super) fn reads_body(&self) -> bool {
        let signs_timestamp = self.content.iter_locations().any(|location| *location == Location::Timestamp);
        self.locator.reads_body() || self.content.reads_body() || (signs_timestamp && self.has_timestamp_in_body())
    }

    pub(super) fn has_timestamp_in_body(&self) -> bool {
        self.timestamp.as_ref().is_some_and(Template::reads_body)
    }

    /// Makes every check that needs no key. `None` if the request has no signature.
    pub(super) fn parse_request(
        &self,
        view: &mut RequestView,
        now: Timestamp,
    ) -> Result<Option<SignedContent<'_>>, SenderError> {
        view.signature = self.locator.render(view);
        let Some(list) = &view.signature else { return Ok(None) };
        let is_separator = |character| matches!(character, ' ' | ',' | ';') && !self.prefix.contains(character);
        let signatures = Vec::from_iter(list.split(is_separator).filter_map(|entry| self.decode_signature(entry)));
        if signatures.is_empty() {
            let Self { locator, prefix, encoding, .. } = self;
            let message = format!("`{}` has no signature of the form `{prefix}<{encoding}>`.", locator.text);
            return Err(SenderError::Denied(DenialCause::WrongSignature, message));
        }
        self.check_timestamp(view, now)?;
        let segments = self.content.resolve_segments(view);
        if segments.iter().any(|segment| matches!(segment, Segment::Missing)) {
            let content =
                self.content.text.replace("{timestamp}", self.timestamp.as_ref().map_or("", |time| &time.text));
            let message = format!("The request lacks a value of the signed content, `{}`.", content.escape_debug());
            return Err(SenderError::Denied(DenialCause::MissingCredentials, message));
        }
        Ok(Some(SignedContent { algorithm: self.algorithm, signatures, segments }))
    }

    /// A missing timestamp passes: if it is signed, the signature then fails.
    pub(super) fn check_timestamp(&self, view: &mut RequestView, now: Timestamp) -> Result<(), SenderError> {
        let Some(locator) = &self.timestamp else { return Ok(()) };
        view.timestamp = locator.render(view);
        let is_fresh = |seconds: f64| (seconds - now.as_second() as f64).abs() <= self.tolerance_s.into();
        if view.timestamp.as_deref().is_none_or(|text| parse_unix_seconds(text).is_some_and(is_fresh)) {
            return Ok(());
        }
        let fix = "check both clocks, or raise `toleranceS`";
        let message = format!("`{}` is not a time within {} s of now; {fix}.", locator.text, self.tolerance_s);
        Err(SenderError::Denied(DenialCause::StaleTimestamp, message))
    }

    fn decode_signature(&self, entry: &str) -> Option<Vec<u8>> {
        // Gitee documents a URL-encoded signature, and sends a plain one.
        let text = percent_decode_str(entry.trim_prefix(self.prefix.as_str())).decode_utf8().ok()?;
        match self.encoding {
            SignatureEncoding::Hex => hex::decode(&*text).ok().filter(|bytes| !bytes.is_empty()),
            SignatureEncoding::Base64 => decode_base64(&text),
        }
    }
}

impl SignedContent<'_> {
    pub(super) fn is_signed_with(&self, key: &[u8], body: &[u8]) -> bool {
        let chunks = self.segments.iter().map(|segment| match segment {
            Segment::Text(text) => text.as_bytes(),
            Segment::Values(values) => values[0].as_bytes(),
            Segment::RawBody => body,
            Segment::Secret => key,
            Segment::Missing => &[],
        });
        let expected = match self.algorithm {
            Algorithm::HmacSha256 => compute_mac::<Hmac<Sha256>>(key, chunks),
            Algorithm::HmacSha1 => compute_mac::<Hmac<Sha1>>(key, chunks),
            Algorithm::HmacSha512 => compute_mac::<Hmac<Sha512>>(key, chunks),
            Algorithm::Sha256 => chunks.fold(Sha256::new(), Digest::chain_update).finalize().to_vec(),
        };
        self.signatures.iter().any(|signature| signature.ct_eq(&expected).into())
    }
}

fn compute_mac<'a, M: Mac + KeyInit>(key: &[u8], chunks: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
    chunks.fold(mac, Mac::chain_update).finalize().into_bytes().to_vec()
}

/// Accepts both alphabets, with or without padding. `None` for an empty result.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let text = text.trim_end_matches('=');
    let bytes = BASE64_STANDARD_NO_PAD.decode(text).or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text));
    bytes.ok().filter(|bytes| !bytes.is_empty())
}

/// `text` is Unix seconds, Unix milliseconds or RFC 3339.
fn parse_unix_seconds(text: &str) -> Option<f64> {
    match text.parse::<f64>() {
        Ok(number) => Some(if number > MAX_UNIX_SECONDS { number / 1000.0 } else { number }),
        Err(_) => text.parse::<Timestamp>().ok().map(|time| time.as_second() as f64),
    }
}
