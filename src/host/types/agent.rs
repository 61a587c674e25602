//! An agent's goal and ancestry.

use serde::Deserialize;
use ts_rs::TS;

use crate::host::ids::SessionId;

/// A goal that is neither paused, blocked nor complete.
#[derive(Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ActiveGoal {
    pub id: String,
    /// Whether the host starts another round when the agent becomes idle.
    pub is_armed: bool,
}

#[derive(Debug, Default, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Lineage {
    /// The session that started this subagent, or from which this one was forked.
    pub parent: Option<SessionId>,
    /// The tools that were called in the history that a fork inherited.
    pub inherited_tools: Vec<String>,
}
