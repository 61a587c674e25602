//! Permissions and approval requests.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Debug, Deserialize, TS)]
pub(crate) struct Permission {
    sandbox: Option<String>,
    approval: Option<String>,
}

impl Permission {
    /// Both conditions are required: subagents always have the policy `never`, and the Auto preset has no sandbox but asks.
    pub(crate) fn is_full_access(&self) -> bool {
        self.sandbox.as_deref() == Some("danger-full-access") && self.is_approval_disabled()
    }

    /// The host rejects every approval request without showing it to the user.
    pub(crate) fn is_approval_disabled(&self) -> bool {
        self.approval.as_deref() == Some("never")
    }
}

/// Plain text, in each language of the UI.
#[derive(Debug, Serialize, TS)]
pub(crate) struct ApprovalPrompt {
    pub en: String,
    pub zh: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ApprovalResponse {
    AllowedOnce,
    Rejected,
    Cancelled,
    Unavailable,
}
