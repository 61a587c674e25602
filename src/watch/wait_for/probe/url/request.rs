//! The headers of a probe's request, and the text of its errors. No I/O.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::common::time::UnixMillis;
use crate::host::FetchError;

const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);
const HEADERS: [(&str, &str); 3] = [
    ("user-agent", concat!("dsh-watch/", env!("CARGO_PKG_VERSION"))),
    ("cache-control", "no-cache"),
    // A persistent connection would occupy a single-threaded server.
    ("connection", "close"),
];

pub(super) fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// `fetch` rejects a URL that has credentials.
pub(super) fn remove_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL without a host, which has no credentials.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

/// The user name is masked too, because it is often a token.
pub(super) fn format_url(url: &Url) -> String {
    let text = remove_credentials(url).to_string();
    if has_credentials(url) { text.replacen("://", "://***@", 1) } else { text }
}

/// The credentials of `initial_url` are sent only to its own origin.
pub(super) fn build_headers(initial_url: &Url, target: &Url) -> Vec<(String, String)> {
    let mut headers = Vec::from(HEADERS.map(|(name, value)| (name.into(), value.into())));
    if has_credentials(initial_url) && initial_url.origin() == target.origin() {
        let pair = format!("{}:{}", initial_url.username(), initial_url.password().unwrap_or_default());
        let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
        headers.push(("authorization".into(), format!("Basic {encoded}")));
    }
    headers
}

/// `value` is a number of seconds or an HTTP date.
pub(super) fn parse_retry_after(value: &str, now: UnixMillis) -> Option<Duration> {
    let parse_date = || Some(UnixMillis(DateTimeParser::new().parse_timestamp(value).ok()?.as_millisecond()));
    let delay = value.parse().ok().map(Duration::from_secs).or_else(|| Some(parse_date()?.duration_since(now)))?;
    Some(delay.min(MAX_RETRY_AFTER))
}

pub(super) fn describe_error(error: &FetchError) -> String {
    match error {
        FetchError::Timeout => "the request timed out".into(),
        FetchError::BlockedPort => "fetch blocks this port number; use `port`, or `command` with curl -f".into(),
        FetchError::Network { .. } if error.is_connection_refused() => "connection refused".into(),
        FetchError::Network { code: Some(code), message } if !message.contains(code) => format!("{message} ({code})"),
        FetchError::Network { message, .. } => message.clone(),
    }
}
