//! How a turn ended.

use serde::Deserialize;
use ts_rs::TS;

use crate::host::ids::MessageId;

/// A turn that has ended.
#[derive(Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Turn {
    pub number: u64,
    #[ts(as = "RawTurnEnd")]
    pub end: TurnEnd,
    /// The messages that the turn received.
    pub messages: Vec<MessageId>,
    /// The text of its last assistant message that has text.
    pub reply: String,
    failed_calls: Vec<FailedCall>,
}

#[derive(Debug, Deserialize, TS)]
struct FailedCall {
    tool: String,
    code: String,
}

impl Turn {
    /// The tools whose calls had started and did not finish.
    pub(crate) fn list_interrupted_tools(&self) -> impl Iterator<Item = &str> {
        let interrupted =
            self.failed_calls.iter().filter(|call| matches!(call.code.as_str(), "ABORTED" | "TOOL_OUTCOME_UNKNOWN"));
        interrupted.map(|call| call.tool.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "RawTurnEnd")]
pub(crate) enum TurnEnd {
    Completed,
    /// The answer reached the model's limit, and any tool call in it was not run.
    Truncated,
    /// The user or a parent agent cancelled it.
    Stopped,
    /// The host or the agent was shut down.
    Shutdown,
    /// The process died.
    Interrupted,
    /// A hook rejected its step.
    Blocked,
    Failed {
        error: String,
    },
}

impl TurnEnd {
    /// Whether the turn ended because the host or the agent stopped.
    pub(crate) fn is_interrupted(&self) -> bool {
        matches!(self, Self::Interrupted | Self::Shutdown)
    }
}

/// The `reason` of the host's `turn/end` event.
#[derive(Deserialize, TS)]
pub(crate) struct RawTurnEnd {
    kind: String,
    #[ts(optional)]
    reason: Option<AbortCause>,
    #[ts(optional)]
    error: Option<TurnError>,
}

#[derive(Deserialize, TS)]
struct AbortCause {
    kind: String,
    #[ts(optional)]
    reason: Option<String>,
}

#[derive(Deserialize, TS)]
struct TurnError {
    message: String,
}

impl From<RawTurnEnd> for TurnEnd {
    fn from(RawTurnEnd { kind, reason, error }: RawTurnEnd) -> Self {
        match kind.as_str() {
            "aborted" => match reason {
                Some(AbortCause { kind, .. }) if kind == "disposed" => Self::Shutdown,
                // For example an expired login. No user cancelled the turn, so the wake is retried.
                Some(AbortCause { kind, reason }) if kind == "hook" => Self::Failed { error: reason.unwrap_or(kind) },
                _ => Self::Stopped,
            },
            "max-tokens" => Self::Truncated,
            "interrupted" => Self::Interrupted,
            "blocked" => Self::Blocked,
            "error" => Self::Failed { error: error.map_or_default(|error| error.message) },
            _ => Self::Completed,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_user_or_parent_cancellation_is_stopped() {
        let parse_end = |cause| TurnEnd::deserialize(json!({"kind": "aborted", "reason": cause})).unwrap();
        assert_eq!(
            [parse_end(json!({"kind": "user"})), parse_end(json!({"kind": "disposed"}))],
            [TurnEnd::Stopped, TurnEnd::Shutdown]
        );
        assert_eq!(
            parse_end(json!({"kind": "hook", "reason": "signed-out"})),
            TurnEnd::Failed { error: "signed-out".into() }
        );
    }
}
