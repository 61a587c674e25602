//! A restart request, and the plan that is made for it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::config::{Config, Mode};
use super::script::Script;
use crate::host::{CallHandle, LaunchInfo, SessionId};

pub(super) struct RestartRequest {
    pub reason: String,
    /// The caller, followed by the `session_id` argument. Empty for a request from the settings page.
    pub sessions: Vec<SessionId>,
    /// None if a user made the request.
    pub call: Option<CallHandle>,
    /// The config at the time of the request.
    pub config: Arc<Config>,
}

impl RestartRequest {
    pub(super) fn get_calling_agent(&self) -> Option<&SessionId> {
        self.call.and(self.sessions.first())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Plan {
    pub boot: String,
    pub mode: Mode,
    pub command: Vec<String>,
    pub cwd: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    pub log: String,
    /// The sessions that will be continued.
    pub sessions: Vec<String>,
    pub lost: Vec<String>,
}

pub(super) struct PreparedRestart {
    pub request: RestartRequest,
    pub plan: Plan,
    pub launch: LaunchInfo,
    /// None if a supervisor starts the new host.
    pub script: Option<Script>,
}
