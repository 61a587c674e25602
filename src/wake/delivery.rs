//! A message to an agent whose id and text are final.

use strum::{EnumString, IntoStaticStr};

use crate::host::{Message, MessageId, SenderId};

/// A message with this prefix that a step dequeues from the host's inbox is always a placeholder.
const ID_PREFIX: &str = "dsh-watch-";
const CONTINUATION_PREFIX: &str = "dsh-watch-continue-";

/// Whether a message wakes an idle agent. The variants' names are persisted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Urgency {
    /// Never wakes the agent, and joins its next request.
    Passive,
    /// Wakes the agent and spends a credit.
    Credit,
    /// Wakes the agent without a credit.
    Now,
}

/// How a delivery ended. The variants' names are persisted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, serde::Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum DeliveryOutcome {
    Delivered,
    /// Its text was merged into a digest, which is a separate delivery.
    Digested,
    /// Its sender withdrew it.
    Withdrawn,
    /// The user deleted it from the queue.
    Dismissed,
    /// Only in rows that 0.3.0 stored. A message for an archived session now stays pending.
    SessionArchived,
    SessionGone,
    /// Its session was not loaded within the retention period.
    Expired,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Delivery {
    pub id: MessageId,
    /// A model request contains at most one message per sender.
    pub sender: SenderId,
    pub text: String,
    pub urgency: Urgency,
}

impl Delivery {
    pub(crate) fn new(text: String, urgency: Urgency) -> Self {
        let sender = SenderId::random();
        Self { id: format!("{ID_PREFIX}{sender}").into(), sender, text, urgency }
    }

    /// A prompt to continue after an interruption. The id depends only on `key`, so a repeat is deduplicated.
    pub(crate) fn new_continuation(text: String, key: &str) -> Self {
        Self { id: format!("{CONTINUATION_PREFIX}{key}").into(), ..Self::new(text, Urgency::Now) }
    }

    /// A message whose id depends only on `key`, so that the session's log shows whether it was delivered.
    pub(crate) fn new_with_key(text: String, urgency: Urgency, key: &str) -> Self {
        Self { id: format!("{ID_PREFIX}{key}").into(), ..Self::new(text, urgency) }
    }

    pub(crate) fn with_sender(self, sender: SenderId) -> Self {
        Self { sender, ..self }
    }

    pub(super) fn can_wake(&self) -> bool {
        self.urgency > Urgency::Passive
    }
}

/// A message that is neither stored nor retried.
pub(super) fn create_transient_notice(text: String) -> Message {
    Message::new_notice(format!("{ID_PREFIX}{}", SenderId::random()).into(), text)
}

pub(super) fn has_plugin_prefix(id: &MessageId) -> bool {
    id.as_str().starts_with(ID_PREFIX)
}

pub(super) fn has_continuation_prefix(id: &MessageId) -> bool {
    id.as_str().starts_with(CONTINUATION_PREFIX)
}
