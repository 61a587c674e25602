//! Tells a delivery to a callback URL from a probe, and converts it.

use http::request::Parts;
use http::{HeaderMap, Method};

use super::decode::decode_any_body;
use super::form::parse_query;
use super::headers::{get_content_length, get_text};
use crate::events::matching::callback::CallbackRequest;
use crate::events::senders::decode_binary_cloud_event;
use crate::json::{Document, Fields};

/// In order of preference. Each is the same in a sender's retries.
const IDEMPOTENCY_HEADERS: [&str; 5] = ["idempotency-key", "webhook-id", "svix-id", "x-github-delivery", "ce-id"];
/// Parts of the User-Agent of link previews and crawlers, in lower case.
const PREVIEW_AGENTS: [&str; 6] = ["bot", "preview", "crawler", "spider", "facebookexternalhit", "whatsapp"];
/// Prefixes of the parameters that link trackers add.
const TRACKING_PARAMETERS: [&str; 3] = ["utm_", "fbclid", "gclid"];

/// Whether `head` only tests the URL. A GET with data is a delivery, because some senders have no other method.
pub(super) fn is_probe(head: &Parts) -> bool {
    match head.method {
        Method::GET if get_content_length(&head.headers).is_some_and(|byte_count| byte_count > 0) => false,
        Method::GET => !has_payload_query(head) || is_link_preview(head),
        Method::HEAD | Method::OPTIONS => true,
        _ => false,
    }
}

/// A CloudEvent in binary mode has its type in `headers`, so it gets the structured form.
pub(super) fn decode_body(headers: &HeaderMap, bytes: &[u8]) -> Option<Document> {
    decode_binary_cloud_event(headers, bytes).and_then(Result::ok).or_else(|| decode_any_body(headers, bytes))
}

pub(super) fn build_request(token: String, head: &Parts, body: Option<Document>) -> CallbackRequest {
    let header_key = IDEMPOTENCY_HEADERS.iter().find_map(|name| get_text(&head.headers, name)).map(String::from);
    let idempotency_key = header_key.or_else(|| get_cloud_event_id(body.as_ref()?));
    CallbackRequest { token, body, query: head.uri.query().and_then(parse_query), idempotency_key }
}

fn get_cloud_event_id(body: &Document) -> Option<String> {
    let fields = Fields::new(body);
    fields.get_scalar("specversion").and_then(|_| fields.get_scalar("id"))
}

fn has_payload_query(head: &Parts) -> bool {
    let is_tracking = |pair: &str| TRACKING_PARAMETERS.iter().any(|prefix| pair.starts_with(prefix));
    head.uri.query().unwrap_or_default().split('&').any(|pair| !pair.is_empty() && !is_tracking(pair))
}

fn is_link_preview(head: &Parts) -> bool {
    let agent = get_text(&head.headers, "user-agent").unwrap_or_default().to_ascii_lowercase();
    // UptimeRobot delivers its alerts with GET.
    let agent = agent.replace("robot", "");
    PREVIEW_AGENTS.iter().any(|part| agent.contains(part))
        || ["sec-purpose", "purpose", "x-purpose"].iter().any(|name| head.headers.contains_key(*name))
}
