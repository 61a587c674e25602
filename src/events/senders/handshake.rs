//! Answers the requests with which a sender verifies a URL. They are not events.

use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderValue, Method, Response};
use serde_json::json;

use crate::json::{Document, Fields};

/// A larger body is an event.
const MAX_CHALLENGE_BODY_BYTES: usize = 8 << 10;

/// The response to any well-known handshake, for a URL whose sender is not described. With no `body`, only the
/// handshakes that are complete in `head` are detected.
pub(crate) fn answer_challenge(head: &Parts, body: Option<&Document>) -> Option<Response<String>> {
    // WebSub and Meta; Dropbox; Microsoft Graph, which uses POST.
    let is_challenge = |name: &str| {
        (head.method == Method::GET && matches!(name, "hub.challenge" | "challenge")) || name == "validationToken"
    };
    let mut parameters = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    match parameters.find(|(name, _)| is_challenge(name)) {
        Some((_, value)) => Some(build_text_reply(value.into())),
        None if is_ping(head) => Some(build_text_reply(String::new())),
        None => answer_cloudevents_validation(head).or_else(|| answer_body_challenge(body?)),
    }
}

/// GitHub and Gitee send a ping as soon as a webhook is created.
fn is_ping(head: &Parts) -> bool {
    let has_header = |name: &str, expected: &str| head.headers.get(name).is_some_and(|value| value == expected);
    has_header("x-github-event", "ping") || has_header("x-gitee-ping", "true")
}

fn answer_body_challenge(body: &Document) -> Option<Response<String>> {
    (body.as_str().len() <= MAX_CHALLENGE_BODY_BYTES).then_some(())?;
    // Event Grid sends an array of one event.
    let first_item = body.root().iter_items().next().map(|item| Document::from_valid_json(item.as_str().into()));
    let fields = Fields::new(first_item.as_ref().unwrap_or(body));
    let has_field = |name, expected: &str| fields.get_scalar(name).is_some_and(|value| value == expected);
    if has_field("eventType", "Microsoft.EventGrid.SubscriptionValidationEvent") {
        let code = fields.get_scalar("data.validationCode")?;
        return Some(build_json_reply(json!({ "validationResponse": code }).to_string()));
    }
    if has_field("ssl_check", "1") {
        return Some(build_text_reply(String::new()));
    }
    // Slack and Feishu give a type, and monday.com sends only the challenge.
    let is_challenge = has_field("type", "url_verification") || body.root().iter_members().count() == 1;
    fields.get_scalar("challenge").filter(|_| is_challenge).map(build_challenge_reply)
}

/// The abuse protection of the CloudEvents webhook specification, which involves no authentication.
pub(super) fn answer_cloudevents_validation(head: &Parts) -> Option<Response<String>> {
    let origin = head.headers.get("webhook-request-origin").filter(|_| head.method == Method::OPTIONS)?;
    let mut response = build_text_reply(String::new());
    response.headers_mut().insert("webhook-allowed-origin", origin.clone());
    response.headers_mut().insert("webhook-allowed-rate", HeaderValue::from_static("*"));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
    Some(response)
}

pub(super) fn build_challenge_reply(challenge: String) -> Response<String> {
    build_json_reply(json!({ "challenge": challenge }).to_string())
}

pub(super) fn build_json_reply(body: String) -> Response<String> {
    build_reply(body, "application/json; charset=utf-8")
}

pub(super) fn build_text_reply(body: String) -> Response<String> {
    build_reply(body, "text/plain; charset=utf-8")
}

fn build_reply(body: String, content_type: &'static str) -> Response<String> {
    let mut response = Response::new(body);
    // `body` can be the client's own text, which a browser must not interpret on the origin of the web UI.
    let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
