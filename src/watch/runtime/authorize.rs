//! Checks a source against the guards and hooks of the agent's equivalent tool, so that a watch gains no permission.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::error::{UserError, bail};
use crate::common::shell::{quote_posix, quote_powershell};
use crate::host::{ApprovalPrompt, ApprovalResponse, Approvals, CallHandle, Host, JobId, Processes, ProviderKind};
use crate::host::{Network, SandboxMode, SessionId, Tools, VisibleTool};
use crate::watch::arguments::CommandSpec;

/// The host's shell tools; a profile has one of them.
const SHELL_TOOLS: [&str; 2] = ["bash", "pwsh"];
const BACKGROUND: &str = "run_in_background";
const DESCRIPTION: &str = "Run under watch";

#[derive(Clone, Copy)]
pub(crate) struct Authorizer<'a> {
    pub host: &'a Host,
    pub session: &'a SessionId,
    /// If `None`, the user cannot be prompted, so a hook that requires approval denies.
    pub call: Option<CallHandle>,
}

impl Authorizer<'_> {
    /// Returns the name of the shell tool that may run `command`.
    pub(crate) async fn authorize_command(&self, command: &CommandSpec) -> Result<String, UserError> {
        let error = "A command watch needs the shell tool, which this agent does not have; watch a file instead.";
        let shell = self.require_tool(&SHELL_TOOLS, error).await?;
        if !shell.parameters.iter().any(|name| name == BACKGROUND) {
            bail!("This agent's shell tool may not run background commands, so watch may not; watch a file instead.");
        }
        let CommandSpec { line, workdir, requested_mode, justification, .. } = command;
        let mut arguments = json!({"description": DESCRIPTION, "command": line, "workdir": workdir, BACKGROUND: true});
        if let (Some(mode), Some(justification)) = (requested_mode, justification) {
            (arguments["sandbox_permissions"], arguments["justification"]) = (json!(mode), json!(justification));
        }
        self.check_permission(&shell, arguments).await.map(|()| shell.name)
    }

    /// Asks the user to let `command` run in `mode`, which is wider than the session's. An approval is not stored.
    pub(crate) async fn authorize_escalation(&self, command: &CommandSpec, mode: SandboxMode) -> Result<(), UserError> {
        let Some(justification) = &command.justification else {
            bail!("`justification` is missing; `sandbox_permissions` needs one sentence for the user.")
        };
        let Some(call) = self.call else {
            bail!("`sandbox_permissions` needs the user's approval each time the watch starts; call watch to ask them.")
        };
        if self.host.get_permission(self.session.clone()).await?.is_approval_disabled() {
            bail!("`sandbox_permissions` needs the user's approval, which this session cannot request; remove it.");
        }
        let seconds = command.interval.map(|interval| interval.as_secs());
        let interval_en = seconds.map_or_default(|seconds| format!(" every {seconds} s"));
        let interval_zh = seconds.map_or_default(|seconds| format!("每 {seconds} 秒"));
        let (line, workdir) = (&command.line, &command.workdir);
        let prompt = ApprovalPrompt {
            en: format!("Run `{line}` in {workdir}{interval_en} with {mode} permissions: {justification}"),
            zh: format!("以 {mode} 权限在 {workdir} 中{interval_zh}运行 `{line}`：{justification}"),
        };
        match self.host.request_approval(call, prompt, None).await? {
            ApprovalResponse::AllowedOnce => Ok(()),
            ApprovalResponse::Rejected => bail!("The user rejected {mode} for this command; do not work around that."),
            ApprovalResponse::Cancelled => bail!("The request for {mode} was cancelled, so the command was not run."),
            ApprovalResponse::Unavailable => bail!("{mode} needs the user's approval, and no user can be asked."),
        }
    }

    pub(crate) async fn authorize_file(&self, path: &Path) -> Result<(), UserError> {
        let environment = self.host.get_execution_environment(self.session.clone());
        let error = "A file watch needs the read tool or the shell tool, and this agent has neither.";
        let tool = self.require_tool(&[&["read"][..], &SHELL_TOOLS].concat(), error).await?;
        let environment = environment.await?;
        // Files are read from the host's disk, which would bypass a provider that maps, filters or refuses them.
        if environment.fs != ProviderKind::Stock || (tool.name != "read" && environment.shell != ProviderKind::Stock) {
            bail!("This session reads files through a custom provider; use source \"command\" with tail -F instead.");
        }
        let path = path.to_string_lossy();
        let arguments = match tool.name.as_str() {
            "read" => json!({"file_path": path}),
            "pwsh" => json!({"description": DESCRIPTION, "command": format!("cat {}", quote_powershell(&path))}),
            _ => json!({"description": DESCRIPTION, "command": format!("cat {}", quote_posix(&path))}),
        };
        self.check_permission(&tool, arguments).await
    }

    pub(crate) async fn authorize_port(&self, host: &str, port: u16) -> Result<(), UserError> {
        let posix = format!("nc -z {} {port}", quote_posix(host));
        self.authorize_connection(posix, format!("Test-NetConnection {} -Port {port}", quote_powershell(host))).await
    }

    pub(crate) async fn authorize_url(&self, url: &str) -> Result<(), UserError> {
        self.authorize_connection(format!("curl {}", quote_posix(url)), format!("curl {}", quote_powershell(url))).await
    }

    /// `web_fetch` is not an equivalent: it connects only to the public addresses that it has resolved itself.
    async fn authorize_connection(&self, posix_command: String, pwsh_command: String) -> Result<(), UserError> {
        let uses_host_network = self.host.uses_host_network(self.session.clone());
        let error = "`port` and `url` need the shell tool, which this agent does not have.";
        let shell = self.require_tool(&SHELL_TOOLS, error).await?;
        let command = if shell.name == "pwsh" { pwsh_command } else { posix_command };
        if !uses_host_network.await? {
            bail!(
                "This session's shell has a custom provider or sandbox, whose network may differ from the host's; \
                 use a `command` condition with curl -f or nc -z instead."
            );
        }
        self.check_permission(&shell, json!({"description": DESCRIPTION, "command": command})).await
    }

    pub(crate) async fn authorize_job(&self, job: &JobId) -> Result<(), UserError> {
        let error = "A job watch needs the job_output tool, which this agent does not have.";
        self.check_permission(&self.require_tool(&["job_output"], error).await?, json!({"job_id": job})).await
    }

    pub(crate) async fn authorize_browser(&self) -> Result<(), UserError> {
        let error = "A browser watch needs the browser_snapshot tool, which this agent does not have.";
        self.check_permission(&self.require_tool(&["browser_snapshot"], error).await?, json!({})).await
    }

    /// The first of `names` that the agent has. Fails with `error` if it has none.
    async fn require_tool(&self, names: &[&str], error: &str) -> Result<VisibleTool, UserError> {
        let names = names.iter().map(ToString::to_string).collect();
        self.host.find_first_tool(self.session.clone(), names).await?.ok_or_else(|| UserError(error.into()))
    }

    async fn check_permission(&self, tool: &VisibleTool, arguments: Value) -> Result<(), UserError> {
        Ok(self.host.check_tool_call(self.session.clone(), self.call, tool.name.clone(), arguments).await?)
    }
}
