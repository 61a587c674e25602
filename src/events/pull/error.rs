//! Why a request of a pull source failed.

use std::time::Duration;

use super::source::{Api, Credential, PullSource};
use crate::events::secret::SecretError;
use crate::store::StoreError;

/// Text from a server is sanitized and masked before it is put in a variant.
#[derive(Debug, thiserror::Error)]
pub(super) enum PullError {
    #[error("{0}")]
    Secret(#[from] SecretError),
    #[error("Its token has a space or a character that is not ASCII.")]
    MalformedToken,
    #[error("Its private key cannot sign: {0}.")]
    Signing(String),
    #[error("The request failed: {0}.")]
    Network(String),
    #[error("The API responded with HTTP {status}{}.", if message.is_empty() { String::new() } else { format!(" {message:?}") })]
    Status {
        status: u16,
        /// Svix's error code.
        code: String,
        message: String,
    },
    #[error("The API's rate limit allows no request for {} s.", .0.as_secs())]
    RateLimited(Duration),
    #[error("The API redirects to another origin or in a loop, and the redirect was not followed.")]
    Redirect,
    #[error("The response is too large.")]
    TooLarge,
    #[error("A delivery has no payload.")]
    MissingPayload,
    #[error("The response is not in the API's format.")]
    InvalidResponse,
    #[error("{0}")]
    Store(#[from] StoreError),
}

impl PullError {
    /// Whether only a change by the user is likely to end it.
    pub(super) fn is_permanent(&self) -> bool {
        matches!(
            self,
            Self::Secret(_)
                | Self::MalformedToken
                | Self::Signing(_)
                | Self::Redirect
                | Self::Status { status: 401 | 403 | 404 | 410, .. }
        )
    }

    pub(super) fn describe_fix(&self, source: &PullSource) -> String {
        let key = format!("sources.{}.pull", source.name);
        let is_app = matches!(source.credential, Credential::GithubApp { .. });
        match self {
            Self::Signing(_) | Self::Status { status: 401, .. } if is_app => {
                format!("Check `appId` and the private key in `{key}`; the key is the app's whole .pem file.")
            }
            Self::Secret(_) => "Its events are fetched once that is corrected.".into(),
            Self::MalformedToken | Self::Status { status: 401, .. } => format!("Give `{key}` a valid token."),
            Self::Status { status: 403 | 404 | 410, .. } if source.api == Api::Github => {
                format!("Check `{key}.url`, and that the token has read access to that owner's webhooks.")
            }
            Self::Status { status: 403 | 404 | 410, .. } => {
                format!("Check `{key}.url`, and that the token is an API key of that polling endpoint.")
            }
            Self::Redirect | Self::InvalidResponse => format!("Check `{key}.url`, and any proxy."),
            Self::RateLimited(_) => format!("It is retried then. If this recurs, raise `{key}.intervalMs`."),
            _ => "It is retried automatically.".into(),
        }
    }
}
