//! Helpers that build a sender from its config, and send it requests.

mod custom;
mod handshakes;
mod presets;
mod resends;
mod secrets;
mod vectors;

use std::sync::Arc;

use futures_util::FutureExt;
use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use http::{Request, Response};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::Sha256;

use super::error::{DenialCause, SenderError};
use super::{HeadCheck, Outcome, Sender, SenderSet};
use crate::events::event::IncomingEvent;

const SECRET: &str = "senders-test-secret";
const BEARER: (&str, &str) = ("authorization", "Bearer senders-test-secret");
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
const NOW_S: i64 = 1_800_000_000;

type Headers<'a> = &'a [(&'a str, &'a str)];
type SendResult = Result<Outcome, SenderError>;

/// The source is named `s`. Its secret defaults to `SECRET`.
fn build_sender(mut source: Value) -> Arc<Sender> {
    source.as_object_mut().unwrap().entry("secret").or_insert(SECRET.into());
    SenderSet::from_json(json!({ "s": source })).unwrap().get("s").unwrap().clone()
}

fn build_preset(kind: &str) -> Arc<Sender> {
    build_sender(json!({ "kind": kind }))
}

fn build_head(method: &str, uri: &str, headers: Headers) -> Parts {
    let request = Request::builder().method(method).uri(uri);
    headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).body(()).unwrap().into_parts().0
}

fn send_request(sender: &Sender, head: &Parts, body: impl AsRef<[u8]>, now_s: i64) -> SendResult {
    match sender.check_head(head, Timestamp::from_second(now_s).unwrap()).now_or_never().unwrap()? {
        HeadCheck::Reply(reply) => Ok(Outcome::Reply(reply)),
        HeadCheck::ReadBody(verification) => sender.verify_body(head, &verification, body.as_ref(), None),
    }
}

fn post_request(sender: &Sender, headers: Headers, body: impl AsRef<[u8]>) -> SendResult {
    send_request(sender, &build_head("POST", "/", headers), body, NOW_S)
}

fn compute_hmac(key: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key.as_ref()).unwrap().chain_update(content).finalize().into_bytes().to_vec()
}

fn sign_hex(content: impl AsRef<[u8]>) -> String {
    hex::encode(compute_hmac(SECRET, content))
}

fn post_to_github(event: &str, delivery: &str, body: &str) -> SendResult {
    let signature = format!("sha256={}", sign_hex(body));
    let headers = [("x-hub-signature-256", &*signature), ("x-github-event", event), ("x-github-delivery", delivery)];
    post_request(&build_preset("github"), &headers, body)
}

fn post_to_slack(content_type: (&str, &str), body: &str) -> SendResult {
    let (timestamp, signature) = (NOW_S.to_string(), format!("v0={}", sign_hex(format!("v0:{NOW_S}:{body}"))));
    let headers = [content_type, ("x-slack-request-timestamp", &timestamp), ("x-slack-signature", &signature)];
    post_request(&build_preset("slack"), &headers, body)
}

fn encode_payload_form(payload: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair("payload", payload).finish()
}

#[track_caller]
fn expect_events(result: SendResult) -> Vec<IncomingEvent> {
    let Ok(Outcome::Events(events)) = result else { panic!("expected events, not {result:?}") };
    events
}

#[track_caller]
fn expect_event(result: SendResult) -> IncomingEvent {
    let [event] = expect_events(result).try_into().unwrap();
    event
}

#[track_caller]
fn expect_reply(result: SendResult) -> Response<String> {
    let Ok(Outcome::Reply(reply)) = result else { panic!("expected a reply, not {result:?}") };
    reply
}

#[track_caller]
fn assert_denied(result: SendResult, expected: DenialCause) {
    assert!(matches!(result, Err(SenderError::Denied(cause, _)) if cause == expected), "{result:?}");
}

#[track_caller]
fn assert_event(event: &IncomingEvent, kind: &str, id: Option<&str>, summary: &str) {
    let actual = (&*event.kind, event.source_event_id.as_deref(), event.summary.as_deref().unwrap_or_default());
    assert_eq!(actual, (kind, id, summary));
}
