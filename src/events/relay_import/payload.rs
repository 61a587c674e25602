//! Reconstructs an event from the payload that Relay stored.

use sha2::{Digest, Sha256};

use crate::events::event::IncomingEvent;
use crate::json::{Document, Fields, JsonError};

/// The error is a clause that describes the payload's defect.
pub(super) fn parse_event(json: &str, source: String, fingerprint: String) -> Result<IncomingEvent, &'static str> {
    let original = recover_original_body(json, &source, &fingerprint);
    let body = Document::parse(original.as_deref().unwrap_or(json)).map_err(|error| match error {
        JsonError::Syntax(_) => "its payload is not JSON",
        JsonError::TooDeep => "its payload is nested too deeply",
    })?;
    let fields = Fields::new(&body);
    if fields.get_scalar("__relay_retention_redacted").is_some() {
        return Err("Relay has erased its payload");
    }
    // Relay's service accepted events with no type, for a router to assign.
    let kind = fields.get_scalar("type").or_else(|| fields.get_scalar("event_type")).unwrap_or("untyped".into());
    let fingerprint = original.is_none().then_some(fingerprint);
    Ok(IncomingEvent { fingerprint, ..IncomingEvent::new(kind, source, body) })
}

/// The body as it was sent, if Relay generated `fingerprint`.
///
/// Relay hashed the source and the body, then appended `source` (if missing) and `fingerprint`. With those members
/// removed, a resend of the body is a duplicate and not a conflict.
fn recover_original_body(json: &str, source: &str, fingerprint: &str) -> Option<String> {
    let members = json.strip_suffix(&format!(r#","fingerprint":"{fingerprint}"}}"#))?;
    let mut bodies =
        [members, members.trim_suffix(r#","source":"webhook""#)].into_iter().map(|text| format!("{text}}}"));
    bodies.find(|body| hex::encode(Sha256::digest(format!("{source}\0{body}"))) == fingerprint)
}
