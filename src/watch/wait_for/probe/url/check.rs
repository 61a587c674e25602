//! One attempt of a URL condition: the request, its redirects and the test of the response.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::StatusCode;
use url::Url;

use super::body::{BodyResult, BodyTest, decode_body, format_preview};
use super::request::{build_headers, describe_error, format_url, is_http, parse_retry_after, remove_credentials};
use crate::common::backoff::Backoff;
use crate::common::error::UserError;
use crate::common::{task::run_blocking, time::UnixMillis};
use crate::host::{BodyEnd, FetchError, FetchRequest, FetchResponse, Host, RedirectMode, SessionId, fetch_url};
use crate::text::truncate_end;
use crate::watch::runtime::Authorizer;
use crate::watch::wait_for::probe::connect::{PortStatus, get_port_status, is_loopback};
use crate::watch::wait_for::probe::observation::create_observation;
use crate::watch::wait_for::probe::polling::{Attempt, AttemptKind, Check};
use crate::watch::wait_for::probe::traits::{ConditionState, Observation};

/// Grows with each request that times out, so that a server that is only slow can respond.
const RESPONSE_TIMEOUT: Backoff = Backoff { initial: Duration::from_secs(10), factor: 2, max: Duration::from_mins(2) };
const MAX_BODY_MIB: usize = 4;
const BODY_TIMEOUT_MS: u64 = 10_000;
/// The limits for a body that is only shown. An endless body must not delay a condition on the status.
const PREVIEW_BYTES: usize = 16 << 10;
const PREVIEW_TIMEOUT_MS: u64 = 200;
/// A longer body, in base64, is requested no more often than a remote URL.
const MAX_FREQUENT_BODY_BYTES: usize = 256 << 10;
const MAX_REDIRECT_COUNT: usize = 10;
const MAX_QUOTED_URL_BYTES: usize = 120;

pub(super) struct Expectation {
    pub status: Option<u16>,
    pub body: BodyTest,
}

impl Expectation {
    fn evaluate_response(&self, response: &FetchResponse) -> Result<Observation, UserError> {
        let body = decode_body(&response.decode_body()?, response.get_header("content-type").unwrap_or_default());
        let mut summary = format_status(response.status);
        if !self.status.map_or((200..300).contains(&response.status), |status| status == response.status) {
            return Ok(Observation {
                output: format_preview(&body),
                ..create_observation(ConditionState::Pending, summary)
            });
        }
        let BodyResult { mismatch, output } = self.body.test_body(&body);
        let Some(mismatch) = mismatch else {
            return Ok(Observation { output, ..create_observation(ConditionState::Met, summary) });
        };
        summary += &match response.body_end {
            BodyEnd::Complete => String::new(),
            BodyEnd::SizeLimit => format!("; only the body's first {MAX_BODY_MIB} MiB were read"),
            BodyEnd::Timeout => "; the body did not end in time, so only its start was read".into(),
            BodyEnd::Interrupted => "; the connection failed before the body's end".into(),
        };
        Ok(Observation { output, ..create_observation(ConditionState::Pending, format!("{summary}; {mismatch}")) })
    }
}

fn format_status(status: u16) -> String {
    let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    format!("HTTP {status}{}", reason.map_or_default(|reason| format!(" {reason}")))
}

fn is_loopback_url(url: &Url) -> bool {
    url.host().is_some_and(|host| is_loopback(&host.to_owned()))
}

pub(super) struct UrlCheck {
    host: Host,
    session: SessionId,
    url: Url,
    expectation: Arc<Expectation>,
    /// The last request was refused.
    was_refused: bool,
    timeout_count: u32,
    /// The recent redirect targets that the guards have allowed.
    allowed_targets: VecDeque<Url>,
}

impl UrlCheck {
    pub(super) fn new(host: Host, session: SessionId, url: Url, expectation: Arc<Expectation>) -> Self {
        let (was_refused, timeout_count, allowed_targets) = Default::default();
        Self { host, session, url, expectation, was_refused, timeout_count, allowed_targets }
    }

    /// A connect costs far less than a request, and the host never uses a proxy for loopback. On Windows only Node's
    /// sockets are configured to fail immediately.
    async fn is_still_refused(&self) -> bool {
        let (Some(host), Some(port)) = (self.url.host(), self.url.port_or_known_default()) else { return false };
        let can_connect = self.was_refused && !cfg!(windows) && is_loopback_url(&self.url);
        can_connect && get_port_status(&host.to_owned(), port).await == PortStatus::Refused
    }

    fn build_request(&self, target: &Url) -> FetchRequest {
        let timeout_ms = RESPONSE_TIMEOUT.get_delay(self.timeout_count).as_secs() * 1000;
        let (max_body_bytes, body_timeout_ms) = match self.expectation.body.is_empty() {
            true => (PREVIEW_BYTES, PREVIEW_TIMEOUT_MS),
            false => (MAX_BODY_MIB << 20, BODY_TIMEOUT_MS),
        };
        FetchRequest {
            method: "GET".into(),
            url: remove_credentials(target).into(),
            headers: build_headers(&self.url, target),
            body: None,
            redirect: RedirectMode::Manual,
            timeout_ms,
            body_timeout_ms,
            max_body_bytes,
        }
    }

    fn find_redirect_target(&self, url: &Url, response: &FetchResponse) -> Option<Url> {
        let is_redirect = matches!(response.status, 301..=303 | 307 | 308);
        let location = response.get_header("location").filter(|_| is_redirect)?;
        url.join(location).ok().filter(|target| is_http(target) && self.expectation.status != Some(response.status))
    }

    async fn authorize_redirect(&mut self, target: &Url) -> Result<(), UserError> {
        Authorizer { host: &self.host, session: &self.session, call: None }.authorize_url(target.as_str()).await?;
        self.allowed_targets.truncate(MAX_REDIRECT_COUNT);
        self.allowed_targets.push_front(target.clone());
        Ok(())
    }

    /// Updates `attempt.kind` and `attempt.retry_after`. `url` becomes the last URL that was requested.
    async fn follow_redirects(&mut self, url: &mut Url, attempt: &mut Attempt) -> Result<Observation, UserError> {
        for _ in 0..=MAX_REDIRECT_COUNT {
            if !is_loopback_url(url) {
                attempt.kind = AttemptKind::RemoteRequest;
            }
            let response = match fetch_url(&self.host, self.build_request(url)).await? {
                Ok(response) => response,
                Err(error) => return Ok(self.record_error(&error, *url == self.url)),
            };
            let retry_after = response.get_header("retry-after");
            attempt.retry_after =
                retry_after.and_then(|value| parse_retry_after(value, UnixMillis::now())).unwrap_or_default();
            let Some(target) = self.find_redirect_target(url, &response) else {
                if response.get_encoded_body_size() > MAX_FREQUENT_BODY_BYTES {
                    attempt.kind = AttemptKind::RemoteRequest;
                }
                let expectation = self.expectation.clone();
                return run_blocking(move || expectation.evaluate_response(&response)).await;
            };
            if !self.allowed_targets.contains(&target) {
                // A hook may run a process, and the target may differ in each response.
                attempt.kind = AttemptKind::RemoteRequest;
                if let Err(error) = self.authorize_redirect(&target).await {
                    let summary = format!("{}; its target is not allowed: {error}", format_status(response.status));
                    let output = truncate_end(&format_url(&target), MAX_QUOTED_URL_BYTES);
                    return Ok(Observation { output, ..create_observation(ConditionState::Pending, summary) });
                }
            }
            *url = target;
        }
        attempt.kind = AttemptKind::RemoteRequest;
        Ok(create_observation(ConditionState::Pending, format!("more than {MAX_REDIRECT_COUNT} redirects")))
    }

    fn record_error(&mut self, error: &FetchError, is_initial_url: bool) -> Observation {
        self.was_refused = is_initial_url && error.is_connection_refused();
        self.timeout_count += u32::from(*error == FetchError::Timeout);
        let is_permanent = is_initial_url && *error == FetchError::BlockedPort;
        let state = if is_permanent { ConditionState::Impossible } else { ConditionState::Pending };
        create_observation(state, describe_error(error))
    }
}

impl Check for UrlCheck {
    fn run_attempt(&mut self) -> BoxFuture<'_, Attempt> {
        Box::pin(async move {
            if self.is_still_refused().await {
                let observation = create_observation(ConditionState::Pending, "connection refused");
                return Attempt::new(observation, AttemptKind::LoopbackConnect);
            }
            self.was_refused = false;
            let mut url = self.url.clone();
            let mut attempt = Attempt::new(Observation::default(), AttemptKind::LoopbackRequest);
            let result = self.follow_redirects(&mut url, &mut attempt).await;
            attempt.observation = result.unwrap_or_else(|error| create_observation(ConditionState::Pending, error.0));
            if url != self.url {
                let target = truncate_end(&format_url(&url), MAX_QUOTED_URL_BYTES);
                attempt.observation.summary += " (after a redirect)";
                attempt.observation.output.insert_str(0, &format!("{target}\n"));
            }
            if self.was_refused && attempt.kind == AttemptKind::LoopbackRequest && !cfg!(windows) {
                attempt.kind = AttemptKind::LoopbackConnect;
            }
            attempt
        })
    }

    fn describe_unfinished(&self) -> Observation {
        create_observation(ConditionState::Pending, "no response")
    }
}
