//! The state of the host's process and agents, for a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::host::ids::{JobId, SessionId};

/// How this process was started.
#[derive(Clone, Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LaunchInfo {
    /// The executable and, unless it is the single-file build, Node's flags and dsh's script.
    pub program: Vec<String>,
    pub args: Vec<String>,
    pub cwd: String,
    /// The inherited environment, without values from `.env` files, so that edits to those take effect.
    pub env: BTreeMap<String, String>,
    pub listener: Option<ListenerInfo>,
    /// Whether `execve` is available.
    pub can_exec: bool,
}

#[derive(Clone, Debug, Deserialize, TS)]
pub(crate) struct ListenerInfo {
    pub host: String,
    pub port: u16,
    pub origin: String,
    /// The config of the web server's row.
    #[ts(type = "unknown")]
    pub config: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailedRow {
    pub id: String,
    /// The missing services, if they are the only cause.
    #[serde(default)]
    pub waiting_for: Vec<String>,
}

/// What to do once the host has shut down.
#[derive(Debug, Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum Handoff {
    Exec { argv: Vec<String>, env: BTreeMap<String, String> },
    Spawn { argv: Vec<String>, env: BTreeMap<String, String> },
    Exit { code: u8 },
}

/// A loaded agent, with the state that a shutdown discards.
#[derive(Clone, Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentView {
    pub session: SessionId,
    pub title: Option<String>,
    /// A subagent's parent session.
    pub owner: Option<SessionId>,
    pub busy: bool,
    pub archived: bool,
    pub queues: Queues,
    /// The id of its goal, if that is active and armed.
    pub armed_goal: Option<String>,
    pub jobs: Vec<JobView>,
}

/// The complete messages in an agent's inbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Queues {
    #[ts(type = "{ id: string; source: { kind: string } }[]")]
    pub next_step: Vec<Value>,
    #[ts(type = "{ id: string; source: { kind: string } }[]")]
    pub next_turn: Vec<Value>,
}

/// A job that has not ended.
#[derive(Clone, Debug, Deserialize, TS)]
pub(crate) struct JobView {
    pub id: JobId,
    pub label: String,
}
