//! Why a sender's request is refused.

use crate::events::ingress::decode::DecodeError;
use crate::events::secret::SecretError;
use crate::json::JsonError;

/// No message contains a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SenderError {
    #[error("Only POST and PUT are accepted; with curl, add `-X POST` or a body.")]
    MethodNotAllowed,
    /// The message omits the cause, because it is sent to a client that is not authenticated.
    #[error("The `secretEnv` of this source has no valid value; run `dsh-watch doctor` for the cause.")]
    Secret(#[from] SecretError),
    #[error("{1}")]
    Denied(DenialCause, String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum DenialCause {
    MissingCredentials,
    WrongToken,
    WrongSignature,
    StaleTimestamp,
}
