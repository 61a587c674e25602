//! The declarations of `dsh_restart` and `/restart`, and the tool's result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::plan::Plan;
use crate::host::{CommandDeclaration, RowDeclaration, ToolDeclaration};

pub(super) const NAME: &str = "dsh_restart";
pub(crate) const COMMAND: &str = "restart";

const DESCRIPTION: &str = "Restart the dsh host, as a plugin install or upgrade needs. The user may be asked, and the \
    profile is trial-booted first. Your turn then ends, and a RESTART-CONTINUE message resumes it. Background jobs \
    are lost; file watches resume. Call it alone, and once.";

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// Shown to the user and to every continued session.
    pub reason: String,
    /// An additional session to continue.
    pub session_id: Option<String>,
    /// Only return the plan and the wake script.
    pub dry_run: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Restarting,
    DryRun,
    Refused,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Report {
    pub status: Status,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
}

impl Report {
    pub(super) fn render_text(self) -> String {
        let plan = self.plan.filter(|_| self.status == Status::DryRun).map(|plan| format!("\n\n{:#}", json!(plan)));
        let script = self.script.map(|script| format!("\n\nThe wake script:\n{}", script.trim_prefix('\u{feff}')));
        std::iter::once(self.message).chain(plan).chain(script).collect()
    }
}

pub(super) fn declare_row() -> RowDeclaration {
    let command = CommandDeclaration {
        name: COMMAND,
        description: "Restart the host, and continue the interrupted sessions",
        hint: "[reason]",
    };
    let tools = vec![ToolDeclaration::new::<Arguments, Report>(NAME, DESCRIPTION)];
    RowDeclaration { tools, commands: vec![command], ..RowDeclaration::default() }
}
