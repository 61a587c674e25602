//! The error type at the edge of a feature.

/// A rendered message that tells a model or a person what failed and what to do. Code never inspects the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UserError(pub String);

/// Returns early with a [`UserError`]. Takes the arguments of `format!`.
macro_rules! bail {
    ($($argument:tt)*) => {
        return Err($crate::common::error::UserError(format!($($argument)*)).into())
    };
}
pub(crate) use bail;
