//! Messages to an agent, in the host's own shape, and the step at which they join a request.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::declaration::Content;
use crate::host::ids::{MessageId, SessionId};

/// The host truncates its own summaries to this length.
const MAX_SUMMARY_CHARS: usize = 120;

#[derive(Clone, Debug, Serialize, TS)]
pub(crate) struct Message {
    id: MessageId,
    role: &'static str,
    content: Vec<Content>,
    source: SourceInfo,
}

#[derive(Clone, Debug, Serialize, TS)]
struct SourceInfo {
    kind: &'static str,
    form: &'static str,
    summary: String,
}

impl Message {
    /// The source is fixed here because an empty `kind`, or the retired `plugin`, corrupts the session's log.
    pub(crate) fn new_notice(id: MessageId, text: String) -> Self {
        let summary = text.lines().next().unwrap_or_default().chars().take(MAX_SUMMARY_CHARS).collect();
        let source = SourceInfo { kind: "dsh-watch", form: "notice", summary };
        Self { id, role: "user", content: vec![Content::Text { text }], source }
    }
}

/// A model request that is about to be made.
#[derive(Debug, Deserialize, TS)]
pub(crate) struct Step {
    pub session: SessionId,
    /// The messages that the step took from the agent's inbox.
    pub dequeued: Vec<DequeuedMessage>,
    /// Whether this is the first step of its turn.
    pub first: bool,
}

#[derive(Debug, Deserialize, TS)]
pub(crate) struct DequeuedMessage {
    pub id: MessageId,
    /// The message's `source.kind`.
    pub kind: String,
}

#[derive(Debug, Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum StepChange {
    Edit {
        remove: Vec<MessageId>,
        add: Vec<Message>,
    },
    /// The step has no messages, and makes no request.
    Skip,
    /// As `Skip`, and the messages in `keep` return to the front of the inbox.
    Requeue {
        keep: Vec<MessageId>,
    },
}
