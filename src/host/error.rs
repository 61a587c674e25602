//! The failure of a host call.

use crate::common::error::UserError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum HostError {
    /// The message of the exception that the host threw.
    #[error("{0}")]
    Exception(String),
    #[error("the host is shutting down")]
    Closed,
    #[error("unexpected response from dsh: {0}")]
    InvalidResponse(String),
}

impl From<HostError> for UserError {
    fn from(error: HostError) -> Self {
        Self(error.to_string())
    }
}
