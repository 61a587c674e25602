//! Converts the body of a request with the bearer token to events.

use std::sync::LazyLock;

use http::HeaderMap;

use super::decode::{Payload, decode_payload};
use super::headers::get_text;
use super::response::RequestError::{self, Invalid};
use crate::events::event::{DEFAULT_SOURCE, IncomingEvent, MAX_NAME_BYTES};
use crate::events::senders::{Sender, decode_binary_cloud_event};
use crate::events::source_config::SenderKind;
use crate::json::Document;

static ALERTMANAGER: LazyLock<Sender> = LazyLock::new(|| Sender::from_kind("alertmanager", SenderKind::Alertmanager));

pub(super) struct BearerEvents {
    pub events: Vec<IncomingEvent>,
    /// The body is an array or NDJSON.
    pub is_batch: bool,
    pub is_alertmanager: bool,
}

pub(super) fn convert_body(headers: &HeaderMap, bytes: &[u8]) -> Result<BearerEvents, RequestError> {
    let payload = match decode_binary_cloud_event(headers, bytes) {
        Some(event) => Payload::Value(event?),
        None => decode_payload(headers, bytes)?,
    };
    let is_batch = payload.is_batch();
    if !is_batch && matches!(&payload, Payload::Value(body) if is_alertmanager_body(body)) {
        let mut events = ALERTMANAGER.convert_delivery(headers, bytes)?;
        // A configured source may have the same name.
        events.iter_mut().for_each(|event| event.source = DEFAULT_SOURCE.into());
        return Ok(BearerEvents { events, is_batch, is_alertmanager: true });
    }
    let key = get_text(headers, "idempotency-key");
    if key.is_some_and(|key| key.len() > MAX_NAME_BYTES) {
        return Err(Invalid(format!("Idempotency-Key exceeds {MAX_NAME_BYTES} bytes; shorten it.")));
    }
    let convert_document = |(index, document)| {
        let mut event = IncomingEvent::from_body(document).map_err(|error| {
            Invalid(if is_batch {
                format!("Nothing was stored; the event at index {index} is invalid. {error}")
            } else {
                error.0
            })
        })?;
        if [&event.source_event_id, &event.fingerprint, &event.event_id].iter().all(|id| id.is_none()) {
            event.source_event_id = key.map(|key| if is_batch { format!("{key}#{index}") } else { key.into() });
        }
        Ok(event)
    };
    let events = payload.into_documents()?.into_iter().enumerate().map(convert_document);
    Ok(BearerEvents { events: events.collect::<Result<_, RequestError>>()?, is_batch, is_alertmanager: false })
}

/// Grafana's body has these members too.
fn is_alertmanager_body(body: &Document) -> bool {
    let (mut has_alerts, mut has_status) = (false, false);
    for (key, value) in body.root().iter_members() {
        match key.as_str() {
            "\"type\"" => return false,
            "\"alerts\"" => has_alerts = value.is_array(),
            "\"status\"" => has_status = value.is_scalar(),
            _ => {}
        }
    }
    has_alerts && has_status
}
