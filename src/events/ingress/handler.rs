//! Handles one request, from its head to its response.

use std::ops::ControlFlow;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, Method, Response};
use subtle::ConstantTimeEq;

use super::bearer::{self, BearerEvents};
use super::body::{Body, BodyReader, Transport};
use super::callback;
use super::headers::get_bearer_token;
use super::pending_limiter::PendingLimiter;
use super::rate_limiter::RateLimiter;
use super::rejection_reporter::RejectionReporter;
use super::response::{
    RequestError, build_error_response, build_json_response, build_probe_response, build_receipt_response,
};
use super::route::{EVENTS_PATH, Route, parse_route};
use super::token::BearerToken;
use crate::events::config::EventsConfig;
use crate::events::intake::Intake;
use crate::events::rejection::{BEARER_SOURCE, CALLBACK_SOURCE, UNKNOWN_SOURCE};
use crate::events::senders::error::DenialCause;
use crate::events::senders::handshake::answer_challenge;
use crate::events::senders::{HeadCheck, Outcome, SenderSet};

const MAX_CALLBACK_TOKEN_BYTES: usize = 256;
/// The capacity of each [`PendingLimiter`].
pub(super) const MAX_PENDING: usize = 512;
/// The byte budget of each [`BodyReader`].
const BODY_BUDGET_BYTES: usize = 64 << 20;

type RequestResult = Result<Response<String>, RequestError>;

pub(super) struct RequestHandler {
    token: BearerToken,
    intake: Arc<dyn Intake>,
    senders: SenderSet,
    rate_limiter: RateLimiter,
    /// Reading a body holds no permit of `rate_limiter`, or a few stalled senders would block all others.
    authenticated_bodies: BodyReader,
    unverified_bodies: BodyReader,
    callback_lookups: PendingLimiter,
    pub reporter: RejectionReporter,
}

impl RequestHandler {
    pub(super) fn new(config: &EventsConfig, token: BearerToken, intake: Arc<dyn Intake>) -> Self {
        let create_reader =
            |max_pending| BodyReader::new(config.ingress_max_body_bytes, max_pending, BODY_BUDGET_BYTES);
        Self {
            token,
            senders: config.senders.clone(),
            rate_limiter: RateLimiter::new(config.global_events_per_minute, config.global_concurrent_events),
            authenticated_bodies: create_reader(MAX_PENDING.max(config.global_concurrent_events)),
            unverified_bodies: create_reader(MAX_PENDING),
            callback_lookups: PendingLimiter::new(MAX_PENDING),
            reporter: RejectionReporter::new(intake.clone()),
            intake,
        }
    }

    /// Reads the body at most once, and only if `head` is valid.
    pub(super) async fn handle_request(&self, head: Parts, transport: impl Transport) -> Response<String> {
        let head = Arc::new(head);
        let route = parse_route(head.uri.path());
        let guard = self.reporter.start_request(self.get_source_name(route));
        let result = match route {
            None => Err(RequestError::UnknownPath),
            Some(Route::Bearer) => self.accept_bearer(&head, transport).await,
            Some(Route::Signed(name)) => self.accept_signed(name, &head, transport).await,
            Some(Route::Callback(token)) => self.accept_callback(token, &head, transport).await,
        };
        guard.finish_request(result.as_ref().err());
        result.unwrap_or_else(build_error_response)
    }

    /// The name under which a refused request is counted.
    pub(super) fn get_source_name<'a>(&self, route: Option<Route<'a>>) -> &'a str {
        match route {
            Some(Route::Bearer) => BEARER_SOURCE,
            Some(Route::Callback(_)) => CALLBACK_SOURCE,
            Some(Route::Signed(name)) if self.senders.get(name).is_some() => name,
            _ => UNKNOWN_SOURCE,
        }
    }

    async fn accept_bearer(&self, head: &Arc<Parts>, mut transport: impl Transport) -> RequestResult {
        match head.method {
            Method::POST | Method::PUT => self.check_token(&head.headers)?,
            Method::OPTIONS => return Ok(answer_challenge(head, None).unwrap_or_else(build_probe_response)),
            _ => return Err(RequestError::MethodNotAllowed),
        }
        transport.mark_authenticated();
        let shared_head = head.clone();
        let decode = move |body: Body| bearer::convert_body(&shared_head.headers, &body.bytes);
        let (BearerEvents { events, is_batch, is_alertmanager }, _lease) =
            self.authenticated_bodies.read_and_decode(&head.headers, &mut transport, decode).await?;
        // An unsigned event could otherwise use a signed event's id first, and cause its rejection.
        if let Some(name) = events.iter().map(|event| &event.source).find(|name| self.senders.get(name).is_some()) {
            let fix = format!("give another `source`, or sign the body and post it to {EVENTS_PATH}/{name}");
            return Err(RequestError::Invalid(format!("`{name}` is a signed source; {fix}.")));
        }
        let permit = self.rate_limiter.wait_for_permit(events.len()).await;
        let _permit = permit.map_err(|error| if is_alertmanager { error.into_retryable() } else { error })?;
        build_receipt_response(self.intake.accept_events(events, None).await?, is_batch)
    }

    async fn accept_signed(&self, name: &str, head: &Arc<Parts>, mut transport: impl Transport) -> RequestResult {
        let sender = self.senders.get(name).ok_or(RequestError::UnknownSource)?;
        let verification = match sender.check_head(head, jiff::Timestamp::now()).await? {
            HeadCheck::Reply(response) => return Ok(response),
            HeadCheck::ReadBody(verification) => verification,
        };
        let reader = if verification.is_authenticated() {
            transport.mark_authenticated();
            &self.authenticated_bodies
        } else {
            &self.unverified_bodies
        };
        let (shared_sender, shared_head) = (sender.clone(), head.clone());
        let verify = move |Body { bytes, compressed }| {
            Ok(shared_sender.verify_body(&shared_head, &verification, &bytes, compressed.as_deref())?)
        };
        let (outcome, _lease) = reader.read_and_decode(&head.headers, &mut transport, verify).await?;
        let events = match outcome {
            Outcome::Reply(response) => return Ok(response),
            Outcome::Events(events) => events,
        };
        transport.mark_authenticated();
        let _permit = self.rate_limiter.wait_for_permit(events.len()).await.map_err(RequestError::into_retryable)?;
        let receipt = build_receipt_response(self.intake.accept_events(events, None).await?, false)?;
        Ok(sender.build_reply().unwrap_or(receipt))
    }

    async fn accept_callback(&self, token: &str, head: &Arc<Parts>, mut transport: impl Transport) -> RequestResult {
        let find_callback = || self.callback_lookups.run_operation(self.intake.has_callback(token.into()));
        if token.len() > MAX_CALLBACK_TOKEN_BYTES || !find_callback().await.ok_or(RequestError::Overloaded)?? {
            return Err(RequestError::UnknownCallback);
        }
        transport.mark_authenticated();
        if let Some(response) =
            answer_challenge(head, None).or_else(|| callback::is_probe(head).then(build_probe_response))
        {
            return Ok(response);
        }
        matches!(head.method, Method::GET | Method::POST | Method::PUT | Method::PATCH)
            .ok_or(RequestError::MethodNotAllowed)?;
        let (token, shared_head) = (token.to_owned(), head.clone());
        let decode = move |Body { bytes, .. }| {
            let body = callback::decode_body(&shared_head.headers, &bytes);
            Ok(match answer_challenge(&shared_head, body.as_ref()) {
                Some(response) => ControlFlow::Break(response),
                None => ControlFlow::Continue(callback::build_request(token, &shared_head, body)),
            })
        };
        let (decoded, _lease) =
            self.authenticated_bodies.read_and_decode(&head.headers, &mut transport, decode).await?;
        let request = match decoded {
            ControlFlow::Break(response) => return Ok(response),
            ControlFlow::Continue(request) => request,
        };
        let _permit = self.rate_limiter.wait_for_permit(1).await?;
        Ok(build_json_response(&self.intake.accept_callback(request).await?))
    }

    fn check_token(&self, headers: &HeaderMap) -> Result<(), RequestError> {
        let (cause, message) = match get_bearer_token(headers) {
            Some(token) if token.ct_eq(self.token.value.as_bytes()).into() => return Ok(()),
            Some(_) => (DenialCause::WrongToken, "The bearer token is wrong."),
            None => {
                (DenialCause::MissingCredentials, "The request has no token; send `Authorization: Bearer <token>`.")
            }
        };
        Err(RequestError::Forbidden(cause, format!("{message} {}", self.token.location_hint)))
    }
}
