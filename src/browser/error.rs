//! The browser's errors. This is the only file that matches Chrome's error text, for which CDP has no distinct codes.

use serde::Deserialize;

use super::quote::quote_text;
use crate::common::diagnostics::LogError;
use crate::common::error::UserError;
use crate::text::sanitize_line;

/// The `errorText` of a navigation that commits no document, such as a download or an HTTP 204 response.
pub(super) const NAVIGATION_ABORTED: &str = "net::ERR_ABORTED";
/// Substrings of the messages for a command whose execution context, target or CDP session no longer exists.
const TARGET_LOST_PATTERNS: [&str; 4] = ["ontext", "navigated", "closed", "Session"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum CdpError {
    #[error("The browser exited.")]
    Closed,
    #[error("The page navigated or closed during the operation.")]
    TargetLost,
    #[error("The browser returned an error: {0}.")]
    Protocol(String),
    #[error("The browser returned an invalid response: {0}.")]
    InvalidResponse(String),
}

impl CdpError {
    pub(super) fn from_message(message: String) -> Self {
        let is_target_lost = TARGET_LOST_PATTERNS.iter().any(|pattern| message.contains(pattern));
        if is_target_lost { Self::TargetLost } else { Self::Protocol(message) }
    }
}

/// Why an element cannot be acted on. Deserialized from the class of the same name in `injected/error.js`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "camelCase")]
pub(super) enum ActionabilityError {
    #[error("No element matches it; call browser_snapshot to list the elements.")]
    Missing,
    #[error("Its element is gone or was renamed; take a new browser_snapshot.")]
    StaleRef,
    #[error("It is not valid CSS; use a ref from browser_snapshot to pick an element by its text.")]
    BadSelector,
    #[error("It is ambiguous; use a ref or a narrower selector. It matches\n> {}", sanitize_line(.0))]
    Ambiguous(String),
    #[error("The element is not visible.")]
    Hidden,
    #[error("The element is covered by\n> {}", sanitize_line(.0))]
    Covered(String),
    #[error("The element is disabled.")]
    Disabled,
    #[error("The field is read-only.")]
    ReadOnly,
    #[error("The element does not accept text. Click it, or give a checkbox \"true\" or \"false\".")]
    NotText,
    #[error("The element is not a <select>; click it, and then its option.")]
    NotSelect,
    #[error("It has no such option that is enabled. Its options are\n> {}", sanitize_line(.0))]
    NoOption(String),
    #[error("The element is not in a form; click the page's own button, or press Enter.")]
    NoForm,
    #[error("The field's type is {}; use a value like 12.5, 2027-01-31, 13:45 or 2027-01-31T13:45.", sanitize_line(.0))]
    Format(String),
    #[error("The form is not valid:\n> {}", sanitize_line(.0))]
    Invalid(String),
    #[error("The element cannot be focused, or lost the focus.")]
    Unfocused,
    #[error("The focus is on an element, which would receive the key.")]
    FocusElsewhere,
    #[error("The page navigated.")]
    Navigated,
    #[error("The element was replaced or removed.")]
    Replaced,
    #[error("The element was renamed to {}.", quote_text(.0, 120))]
    Renamed(String),
    #[error("The element's role or destination changed.")]
    Altered,
    #[error("The element moved away from the pointer.")]
    Moved,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
pub(super) enum PageError {
    #[error(transparent)]
    Cdp(#[from] CdpError),
    #[error(transparent)]
    Actionability(#[from] ActionabilityError),
    #[error("The page did not respond.")]
    Timeout,
    /// Holds the exception, already quoted.
    #[error("A script failed in the page: {0}.")]
    Script(String),
    #[error("The click did not reach the element's document.")]
    ClickNotDelivered,
    #[error("`value` must be one key, such as Enter, Tab, Escape, ArrowDown, a or Control+A; use fill for text.")]
    UnknownKey,
}

pub(super) type PageResult<T> = Result<T, PageError>;

impl PageError {
    /// False if the page responded, even with an error.
    pub(super) fn is_page_unavailable(&self) -> bool {
        matches!(self, Self::Timeout | Self::Cdp(CdpError::Closed | CdpError::TargetLost))
    }
}

impl From<PageError> for UserError {
    fn from(error: PageError) -> Self {
        Self(error.to_string())
    }
}

/// Discards an error, and logs only its variant, because its message can quote the page. `TargetLost` is expected.
#[track_caller]
pub(super) fn log_page_error<T>(result: Result<T, impl Into<PageError>>, operation: &'static str) -> Option<T> {
    match result.map_err(Into::into) {
        Err(PageError::Cdp(CdpError::TargetLost)) => None,
        result => result.map_err(<&str>::from).log_error(operation),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_actionability_error_is_deserialized_and_its_detail_stays_on_one_line() {
        let parse = |value| serde_json::from_value::<ActionabilityError>(value).unwrap();
        assert_eq!(parse(json!({"kind": "readOnly"})), ActionabilityError::ReadOnly);
        assert_eq!(parse(json!({"kind": "covered", "detail": "a\nb"})).to_string().lines().count(), 2);
    }

    #[test]
    fn a_lost_target_is_distinguished_from_other_protocol_errors() {
        for message in
            ["uniqueContextId not found", "Inspected target navigated or closed", "Session with given id not found."]
        {
            assert_eq!(CdpError::from_message(message.into()), CdpError::TargetLost);
        }
        assert_eq!(
            CdpError::from_message("Invalid cookie fields".into()),
            CdpError::Protocol("Invalid cookie fields".into())
        );
    }
}
