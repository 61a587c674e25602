//! Authenticated requests to one API, through the host's `fetch` and within the API's rate limits.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::fmt::rfc2822::DateTimeParser;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::error::PullError;
use super::source::{Api, Credential, PullSource};
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::host::version::ADDON_VERSION;
use crate::host::{BodyEnd, Crypto, FetchError, FetchRequest, FetchResponse, Host, HostError, RedirectMode, fetch_url};
use crate::text::secrets::mask_string;
use crate::text::{sanitize_and_truncate, sanitize_line};

/// 800 requests a minute. GitHub's secondary limit is 900.
const MIN_REQUEST_INTERVAL: Duration = Duration::from_millis(75);
const HEADERS_TIMEOUT_MS: u64 = 20_000;
const BODY_TIMEOUT_MS: u64 = 120_000;
const MAX_REDIRECTS: usize = 3;
/// GitHub's rule for a rate limit whose response has no time.
const DEFAULT_RATE_LIMIT_DELAY: Duration = Duration::from_mins(1);
/// GitHub's primary limit is reset hourly.
pub(super) const MAX_SERVER_DELAY: Duration = Duration::from_secs(3601);
const MAX_MESSAGE_BYTES: usize = 200;
/// GitHub rejects a JWT that was issued in the future, or that expires in over 10 minutes.
const JWT_BACKDATING_S: i64 = 60;
const JWT_LIFETIME_S: i64 = 300;

/// Converts between the server's clock and this machine's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ServerClock {
    /// Local time minus server time.
    offset_ms: i64,
}

impl ServerClock {
    /// `date` is truncated to a second, and was read between `sent_at` and `received_at`. If the clocks certainly differ,
    /// the largest possible offset is used, so that no event seems to precede a wait that it followed.
    fn from_date(date: UnixMillis, sent_at: UnixMillis, received_at: UnixMillis) -> Self {
        let offsets = sent_at.0 - date.0 - 999..=received_at.0 - date.0;
        Self { offset_ms: if offsets.contains(&0) { 0 } else { *offsets.end() } }
    }

    pub(super) fn to_local(self, time: UnixMillis) -> UnixMillis {
        UnixMillis(time.0 + self.offset_ms)
    }

    pub(super) fn to_server(self, time: UnixMillis) -> UnixMillis {
        UnixMillis(time.0 - self.offset_ms)
    }
}

pub(super) struct ApiRequest {
    pub url: Url,
    /// The method is POST if there is a body, and otherwise GET.
    pub body: Option<Value>,
    pub etag: Option<String>,
    pub max_body_bytes: usize,
}

impl ApiRequest {
    pub(super) fn new(url: Url, max_body_bytes: usize) -> Self {
        Self { url, body: None, etag: None, max_body_bytes }
    }
}

/// A complete response with the status 2xx or 304.
pub(super) struct ApiResponse {
    pub content: FetchResponse,
    pub requested_at: UnixMillis,
    pub clock: ServerClock,
}

impl ApiResponse {
    pub(super) async fn parse_json<T: DeserializeOwned + Send + 'static>(self) -> Result<T, PullError> {
        let parsed = run_blocking(move || Ok(parse_body(&self.content))).await;
        parsed.ok().flatten().ok_or(PullError::InvalidResponse)
    }
}

fn parse_body<T: DeserializeOwned>(response: &FetchResponse) -> Option<T> {
    // A serde error can quote its input, so it is not kept.
    serde_json::from_slice(&response.decode_body().ok()?).ok()
}

pub(super) struct ApiClient {
    host: Host,
    source: Arc<PullSource>,
    next_request_at: Instant,
    /// Set by a successful response that leaves no quota.
    quota_reset_at: Option<Instant>,
    clock: ServerClock,
    /// The server's `x-poll-interval`.
    pub min_poll_interval: Duration,
}

impl ApiClient {
    pub(super) fn new(host: Host, source: Arc<PullSource>) -> Self {
        let (next_request_at, clock) = (Instant::now(), ServerClock::default());
        Self { host, source, next_request_at, quota_reset_at: None, clock, min_poll_interval: Duration::ZERO }
    }

    /// Follows a redirect only within the source's origin, because each request carries the token.
    pub(super) async fn send_request(&mut self, mut request: ApiRequest) -> Result<ApiResponse, PullError> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(&request).await?;
            if !matches!(response.content.status, 301 | 302 | 307 | 308) {
                return self.check_response(response);
            }
            let target = response.content.get_header("location").and_then(|location| request.url.join(location).ok());
            request.url = target.filter(|url| url.origin() == self.source.url.origin()).ok_or(PullError::Redirect)?;
        }
        Err(PullError::Redirect)
    }

    async fn send_once(&mut self, request: &ApiRequest) -> Result<ApiResponse, PullError> {
        if let Some(reset_at) = self.quota_reset_at.take().filter(|time| *time > Instant::now()) {
            return Err(PullError::RateLimited(reset_at - Instant::now()));
        }
        sleep_until(self.next_request_at).await;
        self.next_request_at = Instant::now() + MIN_REQUEST_INTERVAL;
        let is_github = self.source.api == Api::Github;
        let headers = [
            ("authorization", Some(format!("Bearer {}", self.get_token().await?))),
            ("accept", Some(if is_github { "application/vnd.github+json" } else { "application/json" }.into())),
            ("user-agent", Some(format!("dsh-watch/{ADDON_VERSION}"))),
            ("content-type", request.body.as_ref().map(|_| "application/json".into())),
            ("if-none-match", request.etag.clone()),
        ];
        let request = FetchRequest {
            method: if request.body.is_some() { "POST" } else { "GET" }.into(),
            url: request.url.to_string(),
            headers: headers.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(),
            body: request.body.as_ref().map(Value::to_string),
            redirect: RedirectMode::Manual,
            timeout_ms: HEADERS_TIMEOUT_MS,
            body_timeout_ms: BODY_TIMEOUT_MS,
            max_body_bytes: request.max_body_bytes,
        };
        let requested_at = UnixMillis::now();
        let content = match fetch_url(&self.host, request).await {
            Ok(Ok(content)) => content,
            Ok(Err(FetchError::Timeout)) => return Err(to_network_error("it timed out")),
            Ok(Err(FetchError::BlockedPort)) => return Err(to_network_error("fetch does not allow that port")),
            Ok(Err(FetchError::Network { message, .. })) => return Err(to_network_error(&message)),
            // A shutdown is not a failure of the source.
            Err(HostError::Closed) => std::future::pending().await,
            Err(error) => return Err(to_network_error(&error.to_string())),
        };
        if let Some(date) = content.get_header("date").and_then(parse_http_date) {
            self.clock = ServerClock::from_date(date, requested_at, UnixMillis::now());
        }
        Ok(ApiResponse { content, requested_at, clock: self.clock })
    }

    fn check_response(&mut self, response: ApiResponse) -> Result<ApiResponse, PullError> {
        let content = &response.content;
        let server_now = self.clock.to_server(UnixMillis::now());
        let get_seconds = |name| content.get_header(name)?.trim().parse().ok().map(Duration::from_secs);
        let reset_delay = get_seconds("x-ratelimit-reset")
            .filter(|_| content.get_header("x-ratelimit-remaining") == Some("0"))
            .map(|time| (UnixMillis(1000) + time).duration_since(server_now).min(MAX_SERVER_DELAY));
        if matches!(content.status, 200..300 | 304) {
            self.quota_reset_at = reset_delay.map(|delay| Instant::now() + delay);
            self.min_poll_interval = get_seconds("x-poll-interval").unwrap_or_default().min(MAX_SERVER_DELAY);
            return match content.body_end {
                BodyEnd::Complete => Ok(response),
                BodyEnd::SizeLimit => Err(PullError::TooLarge),
                BodyEnd::Timeout | BodyEnd::Interrupted => Err(to_network_error("the response is incomplete")),
            };
        }
        let body: Value = parse_body(content).unwrap_or_default();
        let get_text = |key| body[key].as_str().map(sanitize_message);
        let (status, message) =
            (content.status, get_text("message").or_else(|| get_text("detail")).unwrap_or_default());
        let retry_delay = get_seconds("retry-after")
            .or_else(|| Some(parse_http_date(content.get_header("retry-after")?)?.duration_since(server_now)));
        // Only its message distinguishes GitHub's secondary limit from a missing permission.
        let is_limited = status == 429 || (status == 403 && message.to_lowercase().contains("rate limit"));
        let delay = retry_delay.max(reset_delay.filter(|_| matches!(status, 403 | 429)));
        Err(match delay.or(is_limited.then_some(DEFAULT_RATE_LIMIT_DELAY)) {
            Some(delay) => PullError::RateLimited(delay.min(MAX_SERVER_DELAY)),
            None => PullError::Status { status, code: get_text("code").unwrap_or_default(), message },
        })
    }

    /// `None` if the credential is not set.
    pub(super) async fn compute_credential_checksum(&self) -> Option<u16> {
        let (Credential::Token(secret) | Credential::GithubApp { private_key: secret, .. }) = &self.source.credential;
        Some(xxh3_64(secret.resolve().await.ok()?.as_bytes()) as u16)
    }

    async fn get_token(&self) -> Result<String, PullError> {
        let (app_id, private_key) = match &self.source.credential {
            Credential::GithubApp { id, private_key } => (id, private_key.resolve().await?),
            Credential::Token(token) => {
                let token = token.resolve().await?;
                // `fetch` would quote an invalid header in its error.
                let is_valid = token.bytes().all(|byte| byte.is_ascii_graphic());
                return is_valid.then(|| token.to_string()).ok_or(PullError::MalformedToken);
            }
        };
        let now_s = self.clock.to_server(UnixMillis::now()).0 / 1000;
        let claims = json!({"iat": now_s - JWT_BACKDATING_S, "exp": now_s + JWT_LIFETIME_S, "iss": app_id.to_string()});
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
        let content = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        // An environment file often has the key on one line.
        match self.host.sign_rs256(private_key.replace("\\n", "\n"), content.clone()).await {
            Ok(signature) => Ok(format!("{content}.{signature}")),
            Err(error) => Err(PullError::Signing(sanitize_message(&error.to_string()))),
        }
    }
}

fn to_network_error(cause: &str) -> PullError {
    PullError::Network(sanitize_message(cause))
}

/// A server or a proxy can quote the token. It is masked first, because a truncated token would not be recognized.
fn sanitize_message(text: &str) -> String {
    sanitize_and_truncate(&mask_string(sanitize_line(text)), MAX_MESSAGE_BYTES)
}

fn parse_http_date(text: &str) -> Option<UnixMillis> {
    DateTimeParser::new().parse_timestamp(text).ok().map(|time| UnixMillis(time.as_millisecond()))
}

/// `base` followed by the path `segments`, which are percent-encoded.
pub(super) fn join_url(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    url.path_segments_mut().expect("an HTTP URL has a path").extend(segments);
    url
}
