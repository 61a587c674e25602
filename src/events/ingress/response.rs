//! HTTP responses. The status codes and error codes are compatible with Relay's.

use std::time::Duration;

use http::header::{ACCEPT_ENCODING, ALLOW, CACHE_CONTROL, CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::decode::DecodeError;
use super::route::{CALLBACK_PATH, EVENTS_PATH};
use crate::events::event::{IntakeError, Receipt};
use crate::events::rejection::RejectionCause;
use crate::events::senders::error::{DenialCause, SenderError};
use crate::json::JsonError;

const ALLOWED_METHODS: HeaderValue = HeaderValue::from_static("POST, PUT");

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum RequestError {
    #[error("The request is not valid HTTP/1.1, or its head is too large.")]
    MalformedHttp,
    #[error("Unknown path; post to {EVENTS_PATH}, {EVENTS_PATH}/<source> or {CALLBACK_PATH}/<token>.")]
    UnknownPath,
    #[error("No signed source has this name; add it to the `sources` setting, or post to {EVENTS_PATH}.")]
    UnknownSource,
    #[error("{}", IntakeError::UnknownCallback)]
    UnknownCallback,
    #[error("{}", SenderError::MethodNotAllowed)]
    MethodNotAllowed,
    #[error("{1}")]
    Forbidden(DenialCause, String),
    #[error("{0}")]
    MissingSecret(String),
    #[error("The Content-Encoding is not supported; send gzip, deflate or an uncompressed body.")]
    UnsupportedEncoding,
    #[error("{0}")]
    Invalid(String),
    #[error("The body is incomplete; check Content-Length and send it again.")]
    IncompleteBody,
    #[error("The uncompressed body exceeds the limit of {max_bytes} bytes; send less, such as a link to the data.")]
    TooLarge { max_bytes: usize },
    /// The body is too deep, or has too many events.
    #[error("{0}")]
    TooComplex(String),
    #[error("The upload stalled for {} seconds; check Content-Length and send it again.", .0.as_secs())]
    BodyTimeout(Duration),
    #[error("{}", IntakeError::IdConflict)]
    IdConflict,
    #[error(
        "{conflict_count} of the events reuse an id with different content; use unique ids. The others are stored."
    )]
    BatchConflict { conflict_count: usize, receipt: Box<Value> },
    #[error("The body has more events than the limit of {per_minute} a minute; send smaller batches.")]
    BatchExceedsRate { per_minute: u32 },
    #[error("The limit of {per_minute} events a minute is exceeded; send this one again in {retry_after_s} s.")]
    RateLimited { per_minute: u32, retry_after_s: u64, retries_only_server_errors: bool },
    #[error("Too many requests are in progress; send this one again in 1 s.")]
    Overloaded,
    #[error("The connection was closed before the response, because too many were open or the listener stopped.")]
    Interrupted,
    #[error("The event could not be stored; send it again in 1 s.")]
    Unavailable,
}

impl RequestError {
    /// Alertmanager and other senders drop a request that gets any 4xx status.
    pub(super) fn into_retryable(mut self) -> Self {
        if let Self::RateLimited { retries_only_server_errors, .. } = &mut self {
            *retries_only_server_errors = true;
        }
        self
    }

    pub(super) fn get_cause(&self) -> RejectionCause {
        match self {
            Self::MalformedHttp => RejectionCause::MalformedHttp,
            Self::UnknownPath => RejectionCause::UnknownPath,
            Self::UnknownSource => RejectionCause::UnknownSource,
            Self::UnknownCallback => RejectionCause::UnknownCallback,
            Self::MethodNotAllowed => RejectionCause::WrongMethod,
            Self::Forbidden(DenialCause::MissingCredentials, _) => RejectionCause::MissingCredentials,
            Self::Forbidden(DenialCause::WrongToken, _) => RejectionCause::WrongToken,
            Self::Forbidden(DenialCause::WrongSignature, _) => RejectionCause::WrongSignature,
            Self::Forbidden(DenialCause::StaleTimestamp, _) => RejectionCause::StaleTimestamp,
            Self::MissingSecret(_) => RejectionCause::MissingSecret,
            Self::UnsupportedEncoding => RejectionCause::UnsupportedEncoding,
            Self::Invalid(_) | Self::TooComplex(_) => RejectionCause::InvalidBody,
            Self::IncompleteBody | Self::BodyTimeout(_) => RejectionCause::IncompleteBody,
            Self::TooLarge { .. } => RejectionCause::TooLarge,
            Self::IdConflict | Self::BatchConflict { .. } => RejectionCause::IdConflict,
            Self::BatchExceedsRate { .. } | Self::RateLimited { .. } => RejectionCause::RateLimited,
            Self::Overloaded => RejectionCause::Overloaded,
            Self::Interrupted => RejectionCause::Interrupted,
            Self::Unavailable => RejectionCause::StoreFailed,
        }
    }

    fn get_status_and_code(&self) -> (StatusCode, &'static str) {
        use RequestError::*;
        match self {
            MalformedHttp | Invalid(_) | IncompleteBody => (StatusCode::BAD_REQUEST, "invalid_event"),
            Forbidden(..) => (StatusCode::FORBIDDEN, "forbidden"),
            UnknownPath | UnknownSource | UnknownCallback => (StatusCode::NOT_FOUND, "not_found"),
            MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            BodyTimeout(_) => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            IdConflict | BatchConflict { .. } => (StatusCode::CONFLICT, "event_conflict"),
            TooLarge { .. } | TooComplex(_) | BatchExceedsRate { .. } => {
                (StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large")
            }
            UnsupportedEncoding => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_content_encoding"),
            RateLimited { retries_only_server_errors: true, .. } => (StatusCode::SERVICE_UNAVAILABLE, "rate_limited"),
            RateLimited { .. } => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
            Overloaded | Interrupted => (StatusCode::SERVICE_UNAVAILABLE, "temporarily_overloaded"),
            Unavailable | MissingSecret(_) => (StatusCode::SERVICE_UNAVAILABLE, "temporarily_unavailable"),
        }
    }
}

impl From<IntakeError> for RequestError {
    fn from(error: IntakeError) -> Self {
        match error {
            IntakeError::IdConflict => Self::IdConflict,
            IntakeError::UnknownCallback => Self::UnknownCallback,
            // The store's message contains file paths, which must not reach the sender.
            IntakeError::Unavailable(_) => Self::Unavailable,
        }
    }
}

impl From<DecodeError> for RequestError {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::TooManyEvents | DecodeError::Json(JsonError::TooDeep) => Self::TooComplex(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl From<SenderError> for RequestError {
    fn from(error: SenderError) -> Self {
        match error {
            SenderError::MethodNotAllowed => Self::MethodNotAllowed,
            SenderError::Secret(_) => Self::MissingSecret(error.to_string()),
            SenderError::Denied(cause, message) => Self::Forbidden(cause, message),
            SenderError::Invalid(message) => Self::Invalid(message),
            SenderError::Json(error) => DecodeError::Json(error).into(),
            SenderError::Decode(error) => error.into(),
        }
    }
}

/// The receipt of a batch has the receipt of each event in `events`, and their totals under the keys of a single one.
pub(super) fn build_receipt_response(
    mut results: Vec<Result<Receipt, IntakeError>>,
    is_batch: bool,
) -> Result<Response<String>, RequestError> {
    if !is_batch && results.len() == 1 {
        return Ok(build_json_response(&results.remove(0)?));
    }
    let receipts = Vec::from_iter(results.iter().flatten());
    let conflict_count = results.len() - receipts.len();
    let describe_result = |result: &Result<Receipt, IntakeError>| match result {
        Ok(receipt) => json!(receipt),
        Err(error) => json!({"accepted": false, "message": error.to_string()}),
    };
    let receipt = json!({
        "accepted": conflict_count == 0,
        "duplicate": !results.is_empty() && results.iter().all(|result| result.as_ref().is_ok_and(|receipt| receipt.duplicate)),
        "state": if receipts.iter().any(|receipt| receipt.state == "dispatched") { "dispatched" } else { "resolved" },
        "deliveries": Vec::from_iter(receipts.iter().flat_map(|receipt| &receipt.deliveries)),
        "events": Value::from_iter(results.iter().map(describe_result)),
    });
    match conflict_count {
        0 => Ok(build_json_response(&receipt)),
        _ => Err(RequestError::BatchConflict { conflict_count, receipt: receipt.into() }),
    }
}

/// For a request that only tests whether the URL exists.
pub(super) fn build_probe_response() -> Response<String> {
    let message = "This URL works. Nothing was stored; to send an event, use POST, such as `curl -X POST`.";
    let mut response = build_json_response(&json!({"accepted": false, "message": message}));
    response.headers_mut().insert(ALLOW, ALLOWED_METHODS);
    response
}

pub(super) fn build_error_response(error: RequestError) -> Response<String> {
    use RequestError::*;
    let (status, code) = error.get_status_and_code();
    // The message can quote the request, so only the code is logged.
    tracing::debug!(code, "rejected an ingress request");
    let mut body = json!({ "error": code, "message": error.to_string() });
    if let BatchConflict { receipt, .. } = &error {
        receipt.as_object().into_iter().flatten().for_each(|(key, value)| body[key] = value.clone());
    }
    let mut response = build_json_response(&body);
    *response.status_mut() = status;
    response.headers_mut().extend(match error {
        MethodNotAllowed => Some((ALLOW, ALLOWED_METHODS)),
        UnsupportedEncoding => Some((ACCEPT_ENCODING, HeaderValue::from_static("gzip, deflate"))),
        BodyTimeout(_) => Some((CONNECTION, HeaderValue::from_static("close"))),
        RateLimited { retry_after_s, .. } => Some((RETRY_AFTER, retry_after_s.into())),
        Overloaded | Unavailable | MissingSecret(_) => Some((RETRY_AFTER, 1.into())),
        _ => None,
    });
    response
}

pub(super) fn build_json_response(body: &impl Serialize) -> Response<String> {
    let mut response = Response::new(serde_json::to_string(body).expect("a response has only string keys") + "\n");
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
