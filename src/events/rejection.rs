//! A request that the ingress refused, and the count of such requests for one source and cause.

use std::time::Duration;

use serde::Serialize;
use ts_rs::TS;

use crate::common::time::UnixMillis;

/// The sources of requests that name no configured source. A configured name has no parentheses.
pub(crate) const BEARER_SOURCE: &str = "(bearer)";
pub(crate) const CALLBACK_SOURCE: &str = "(callback)";
pub(crate) const UNKNOWN_SOURCE: &str = "(unknown)";
/// A count is deleted when it has not changed for this long.
pub(super) const COUNT_RETENTION: Duration = Duration::from_hours(7 * 24);

/// The snake_case variant names are stored in `rejections.cause`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, TS, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum RejectionCause {
    MalformedHttp,
    UnknownPath,
    UnknownSource,
    UnknownCallback,
    WrongMethod,
    MissingCredentials,
    WrongToken,
    WrongSignature,
    StaleTimestamp,
    MissingSecret,
    UnsupportedEncoding,
    InvalidBody,
    IncompleteBody,
    TooLarge,
    IdConflict,
    RateLimited,
    Overloaded,
    Interrupted,
    HostUnavailable,
    StoreFailed,
}

impl RejectionCause {
    /// What the operator can do. The error's own message addresses the sender.
    pub(crate) fn describe_fix(self) -> &'static str {
        match self {
            Self::MalformedHttp => "`ingressListen` serves plain HTTP/1.1; use an http:// URL, or a TLS proxy.",
            Self::UnknownPath => "Correct the sender's URL. On a public address, scanners also cause this.",
            Self::UnknownSource => "Correct the name in the sender's URL, or add that name to `sources`.",
            Self::UnknownCallback => "Register a wait, and give its URL to the sender; use `repeat` for a lasting one.",
            Self::WrongMethod => "Make the sender use POST.",
            Self::MissingCredentials => "Give the sender its secret or token, and check the source's `kind`.",
            Self::WrongToken => "Give the sender the current token.",
            Self::WrongSignature => "Give the sender and the source the same secret; a proxy must not change the body.",
            Self::StaleTimestamp => "Synchronize the clocks of this machine and the sender.",
            Self::MissingSecret => "Set the variable or credential that the source's `secretEnv` names.",
            Self::UnsupportedEncoding => "Make the sender use gzip, deflate or no compression.",
            Self::InvalidBody => "Correct the body, or add the sender to `sources` with its `kind`.",
            Self::IncompleteBody => "Check the sender's timeout, and any proxy or tunnel before this host.",
            Self::TooLarge => "Raise `ingressMaxBodyBytes`, or make the sender send less.",
            Self::IdConflict => "Make the sender give each event a unique id.",
            Self::RateLimited => "Raise `globalEventsPerMinute`, and resend the events.",
            Self::Overloaded => {
                "Resend the events. Raise `globalConcurrentEvents`, or send fewer large bodies at once."
            }
            Self::Interrupted => "Resend the events. If it recurs, limit the connections per client in a proxy.",
            Self::HostUnavailable => "Resend the events. Use `ingressListen`, which holds requests during a restart.",
            Self::StoreFailed => "Fix the store, which `dsh-watch doctor` checks, and resend the events.",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rejection {
    /// A configured name or one of the constants, never text from the request.
    pub source: String,
    pub cause: RejectionCause,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RejectionCount {
    pub source: String,
    pub cause: RejectionCause,
    pub count: i64,
    pub first_at: UnixMillis,
    pub last_at: UnixMillis,
    /// The error of the last request.
    pub message: String,
    pub fix: &'static str,
}

impl RejectionCount {
    pub(super) fn new(Rejection { source, cause, message }: Rejection, now: UnixMillis) -> Self {
        Self { source, cause, count: 1, first_at: now, last_at: now, message, fix: cause.describe_fix() }
    }
}
