//! Authorizes a command, and resolves the sandbox mode and the environment that it runs with.

use std::path::PathBuf;

use super::authorize::Authorizer;
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::host::{CallHandle, ExecutionEnvironment, Host, ProviderKind, SessionId, Tools};
use crate::watch::arguments::CommandSpec;
use crate::watch::source::{CommandPlan, PrivatePath, SandboxGrant};

pub(crate) struct CommandPlanner<'a> {
    pub host: &'a Host,
    pub session: &'a SessionId,
    pub call: CallHandle,
    pub is_model_call: bool,
    pub environment: ExecutionEnvironment,
    /// Whether the session's files are on this machine.
    pub is_local: bool,
}

impl CommandPlanner<'_> {
    pub(crate) async fn plan_command(&self, command: CommandSpec) -> Result<CommandPlan, UserError> {
        let (host, ExecutionEnvironment { shell, sandbox_mode, .. }) = (self.host, self.environment);
        let authorizer = Authorizer { host, session: self.session, call: Some(self.call) };
        let shell_tool = authorizer.authorize_command(&command).await?;
        command.check_provider(shell)?;
        let wider_mode = command.requested_mode.filter(|mode| sandbox_mode.is_some_and(|current| current < *mode));
        if command.requested_mode.is_some() && sandbox_mode.is_none() {
            bail!("This session's shell has no sandbox; remove `sandbox_permissions`.");
        }
        // A narrower mode applies too, because the guards were told that the command is confined to it.
        let grant = SandboxGrant { session_mode: sandbox_mode, granted_mode: command.requested_mode.or(sandbox_mode) };
        if self.is_local && shell == ProviderKind::Stock {
            self.check_workdir(&command.workdir, grant).await?;
        }
        if let Some(mode) = wider_mode {
            let call = self.is_model_call.then_some(self.call);
            Authorizer { call, ..authorizer }.authorize_escalation(&command, mode).await?;
        }
        Ok(CommandPlan { command, shell_tool, tool_env: host.get_shell_environment(self.call).await?, grant })
    }

    /// For the stock shell provider. Bubblewrap would silently run the command elsewhere if it cannot see `workdir`.
    async fn check_workdir(&self, workdir: &str, grant: SandboxGrant) -> Result<(), UserError> {
        let path = PathBuf::from(workdir);
        if !run_blocking(move || Ok(path.is_dir())).await? {
            bail!("`workdir` {workdir} is not a directory; create it, or name another.");
        }
        let private_path = PrivatePath::find(self.host, self.session, grant.granted_mode, workdir).await?;
        if let Some(private_path) = private_path.filter(|path| !path.is_mount_point()) {
            let directory = private_path.mount_point.display();
            bail!("`workdir` {workdir} is hidden by the sandbox, which has its own {directory}; use the workspace.");
        }
        Ok(())
    }
}
