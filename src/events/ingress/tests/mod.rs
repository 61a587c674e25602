//! A fake intake, and helpers that post requests to a handler that uses it.

mod bearer;
mod bodies;
mod callbacks;
mod limits;
mod listener;
mod rejections;
mod server;
mod signed;
mod uploads;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Request, Response};
use hyper::body::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::body::Transport;
use super::handler::RequestHandler;
use super::response::RequestError;
use super::route::{CALLBACK_PATH, EVENTS_PATH};
use super::token::BearerToken;
use crate::events::config::EventsConfig;
use crate::events::event::{IncomingEvent, IntakeError, Receipt};
use crate::events::intake::{BatchResult, ExtraWrite, Intake};
use crate::events::matching::callback::{CallbackReceipt, CallbackRequest};
use crate::events::rejection::Rejection;
use crate::events::senders::SenderSet;
use crate::json::Document;

const TOKEN: (&str, &str) = ("authorization", "Bearer secret");
const FORGED: (&str, &str) = ("x-hub-signature-256", "sha256=00");
const EVENT: &str = r#"{"type":"ci.passed"}"#;
const GITHUB: &str = "/api/relay/events/gh";
const CALLBACK: &str = "/api/relay/callback/live";
/// The secrets of the two published test vectors.
const GITHUB_SECRET: &str = "It's a Secret to Everybody";
const STANDARD_SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

type Headers<'a> = &'a [(&'a str, &'a str)];

#[derive(Default)]
struct FakeIntake {
    events: Mutex<Vec<IncomingEvent>>,
    callbacks: Mutex<Vec<CallbackRequest>>,
    rejections: Mutex<Vec<Rejection>>,
    warnings: Mutex<Vec<String>>,
    error: Mutex<Option<IntakeError>>,
    /// While a test holds the write lock, every store operation blocks.
    store_lock: RwLock<()>,
}

impl FakeIntake {
    async fn store_event(&self) -> Result<Receipt, IntakeError> {
        drop(self.store_lock.read().await);
        let receipt =
            Receipt { accepted: true, duplicate: false, event_id: "e1".into(), state: "resolved", deliveries: vec![] };
        self.error.lock().clone().map_or(Ok(receipt), Err)
    }
}

impl Intake for FakeIntake {
    fn report_warning(&self, line: String) {
        self.warnings.lock().push(line);
    }

    fn record_rejection(&self, rejection: Rejection) {
        self.rejections.lock().push(rejection);
    }

    /// An event whose id is `conflict` fails alone.
    fn accept_events(&self, events: Vec<IncomingEvent>, _: Option<ExtraWrite>) -> BoxFuture<'_, BatchResult> {
        let conflicts = Vec::from_iter(events.iter().map(|event| event.event_id.as_deref() == Some("conflict")));
        self.events.lock().extend(events);
        async move {
            let receipt = self.store_event().await?;
            let get_result = |is_conflict| if is_conflict { Err(IntakeError::IdConflict) } else { Ok(receipt.clone()) };
            Ok(conflicts.into_iter().map(get_result).collect())
        }
        .boxed()
    }

    fn has_callback(&self, token: String) -> BoxFuture<'_, Result<bool, IntakeError>> {
        async move { Ok(token == "live") }.boxed()
    }

    fn accept_callback(&self, request: CallbackRequest) -> BoxFuture<'_, Result<CallbackReceipt, IntakeError>> {
        self.callbacks.lock().push(request);
        async { Ok(CallbackReceipt { receipt: self.store_event().await?, message: None }) }.boxed()
    }
}

/// With `None`, the body never arrives.
struct FakeTransport(Option<Vec<u8>>);

impl Transport for FakeTransport {
    async fn read_chunk(&mut self) -> Result<Option<Bytes>, RequestError> {
        let Some(bytes) = &mut self.0 else { return std::future::pending().await };
        Ok((!bytes.is_empty()).then(|| std::mem::take(bytes).into()))
    }
}

struct Harness {
    handler: Arc<RequestHandler>,
    intake: Arc<FakeIntake>,
}

impl Harness {
    fn new() -> Self {
        Self::with_config(|_| ())
    }

    fn with_config(edit_config: impl FnOnce(&mut EventsConfig)) -> Self {
        let sources = json!({
            "gh": {"kind": "github", "secret": GITHUB_SECRET},
            "shop": {"kind": "standard-webhooks", "secret": STANDARD_SECRET},
        });
        let senders = SenderSet::from_json(sources).unwrap();
        let mut config = EventsConfig { ingress_token: Some("secret".into()), senders, ..EventsConfig::default() };
        edit_config(&mut config);
        let value = config.ingress_token.clone().unwrap_or_default();
        let token = BearerToken { value, location_hint: "It is in the token file.".into(), file: None };
        let intake = Arc::new(FakeIntake::default());
        Self { handler: Arc::new(RequestHandler::new(&config, token, intake.clone())), intake }
    }

    async fn post_request(&self, path: &str, headers: Headers<'_>, body: impl AsRef<[u8]>) -> Response<String> {
        self.handler.handle_request(build_head(path, headers), FakeTransport(Some(body.as_ref().to_vec()))).await
    }

    async fn send_request(&self, method: &str, path: &str, headers: Headers<'_>, body: &str) -> Response<String> {
        let mut head = build_head(path, headers);
        head.method = method.parse().unwrap();
        self.handler.handle_request(head, FakeTransport(Some(body.into()))).await
    }

    async fn post_event(&self) -> Response<String> {
        self.post_request(EVENTS_PATH, &[TOKEN], EVENT).await
    }

    async fn post_without_body(&self, path: &str, headers: Headers<'_>) -> Response<String> {
        self.handler.handle_request(build_head(path, headers), FakeTransport(None)).await
    }

    fn pop_last_event(&self) -> IncomingEvent {
        self.intake.events.lock().pop().unwrap()
    }
}

fn build_head(path: &str, headers: Headers) -> Parts {
    let request = headers.iter().fold(Request::post(path), |request, &(name, value)| request.header(name, value));
    request.body(()).unwrap().into_parts().0
}

#[track_caller]
fn assert_rejected(response: &Response<String>, status: u16, code: &str, expected_text: &str) {
    let body: Value = serde_json::from_str(response.body()).unwrap();
    assert_eq!((response.status().as_u16(), body["error"].as_str()), (status, Some(code)), "{body}");
    assert!(body["message"].as_str().unwrap().contains(expected_text), "{body}");
}
