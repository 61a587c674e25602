//! Decides whether a navigation or an action is permitted, and on what basis.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::host::{ApprovalPrompt, ApprovalResponse, Approvals, CallHandle, Host, SessionId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ts_rs::TS, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Decision {
    AllowedOnce,
    FullAccess,
    AllowedOrigin,
    Rejected,
    Cancelled,
    #[default]
    Unavailable,
}

impl Decision {
    pub(crate) fn is_granted(self) -> bool {
        matches!(self, Self::AllowedOnce | Self::FullAccess | Self::AllowedOrigin)
    }
}

pub(crate) struct ApprovalResult {
    pub decision: Decision,
    /// The session's approval policy is `never`, so the user was not prompted.
    pub prompts_disabled: bool,
}

/// `is_origin_allowed`: `allowOrigins` covers every URL of the request. A failed host call denies the request.
pub(crate) async fn decide_approval(
    host: &Host,
    session: &SessionId,
    call: CallHandle,
    prompt: ApprovalPrompt,
    is_origin_allowed: bool,
) -> ApprovalResult {
    let decision = match host.get_permission(session.clone()).await {
        Err(_) => Decision::Unavailable,
        Ok(permission) if permission.is_full_access() => Decision::FullAccess,
        Ok(_) if is_origin_allowed => Decision::AllowedOrigin,
        Ok(permission) if permission.is_approval_disabled() => {
            return ApprovalResult { decision: Decision::Rejected, prompts_disabled: true };
        }
        Ok(_) => match host.request_approval(call, prompt, None).await {
            Ok(ApprovalResponse::AllowedOnce) => Decision::AllowedOnce,
            Ok(ApprovalResponse::Rejected) => Decision::Rejected,
            Ok(ApprovalResponse::Cancelled) => Decision::Cancelled,
            Ok(ApprovalResponse::Unavailable) | Err(_) => Decision::Unavailable,
        },
    };
    ApprovalResult { decision, prompts_disabled: false }
}
