//! How a watch's command is started, so that its output is prompt and in order, and it never outlives the host.

use std::collections::BTreeMap;

use super::sandbox::SandboxGrant;
use crate::host::{Host, HostError, ProcessSpec, Processes, SandboxMode, ShellRequest, Terminal};
use crate::watch::arguments::CommandSpec;

const GRACE_PERIOD_MS: u32 = 3000;
/// How much unread stdout a custom provider retains. Each read of the host's executors copies all of it.
const PROVIDER_BUFFER_BYTES: u32 = 2 << 20;

/// The shell tool's overrides, and `PYTHONUNBUFFERED`, because Python does not use C's `stdout`.
const ENVIRONMENT: [(&str, &str); 5] =
    [("NO_COLOR", "1"), ("TERM", "dumb"), ("PAGER", "cat"), ("GIT_PAGER", "cat"), ("PYTHONUNBUFFERED", "1")];

/// Sets Perl's autoflush unless stdout is a file. Only `-M` can run code from `PERL5OPT`; `-M-6` is `no 6`, which has no
/// effect and loads no module.
const PERL_AUTOFLUSH_OPTION: &str = "-M-6;BEGIN{$|=!-f(STDOUT)}";

/// Standard input is a pipe that the host never writes to, so it closes when the command or the host exits, even on
/// SIGKILL; a detached reader then kills the process group. The sleep lets the last stage of a pipeline finish writing.
/// Only a single pipe keeps stdout and stderr in order.
const PIPE_PROLOGUE: &str = r#"exec 3<&0 </dev/null 2>&1
( { read -r _ <&3; sleep 0.2; kill -KILL -- -$$; } >/dev/null 2>&1 & )"#;

/// The equivalent for `tty`. `[ -t 3 ]` fails once the host has exited; the command may ignore the SIGHUP.
const TERMINAL_PROLOGUE: &str = r#"exec 3<&0
( { trap '' HUP; while [ -t 3 ]; do sleep 1; done; kill -KILL -- -$$; } >/dev/null 2>&1 & )"#;

/// Makes C's `stdout` line-buffered. `$2` is the path of the preload library, which is empty if it could not be
/// installed. `stdbuf` is tested first because some builds of it cannot load their own library.
const LINE_BUFFERING_SCRIPT: &str = cfg_select! {
    target_os = "linux" => r#"if [ -r "$2" ]; then export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}$2"
elif stdbuf -oL true 2>/dev/null; then exec stdbuf -oL bash -c "$1"; fi"#,
    // Apple's C library reads it. The system's programs cannot be preloaded.
    _ => "export STDBUF1=L",
};

/// An authorized command.
pub(crate) struct CommandPlan {
    pub command: CommandSpec,
    /// The name of the agent's shell tool.
    pub shell_tool: String,
    /// The variables that this tool adds.
    pub tool_env: BTreeMap<String, String>,
    pub grant: SandboxGrant,
}

impl CommandPlan {
    /// For the stock provider. `argv` is not confined yet.
    pub(super) async fn build_process_spec(&self, host: &Host) -> Result<ProcessSpec, HostError> {
        let CommandSpec { line, workdir, tty, .. } = &self.command;
        let argv = match self.shell_tool.as_str() {
            // Windows puts a process without a terminal in a job object, which is terminated with the host.
            "pwsh" => host.get_powershell_argv(line.clone()).await?,
            _ => build_bash_argv(line, *tty, get_preload_path().await),
        };
        let mut env = get_local_env();
        env.extend(self.tool_env.clone());
        // 500 columns, so that programs do not wrap or truncate the lines that a pattern must match.
        let terminal = tty.then(|| Terminal { rows: 50, cols: 500, terminal_type: "dumb".into() });
        let (cwd, keeps_stdin_open) = (workdir.clone(), self.shell_tool != "pwsh");
        Ok(ProcessSpec { argv, cwd, env, grace_ms: GRACE_PERIOD_MS, keeps_stdin_open, terminal })
    }

    /// The number of the pipe that carries the stderr of a process from [`Self::build_process_spec`].
    pub(super) fn get_error_pipe(&self) -> u32 {
        (self.shell_tool == "pwsh" && !self.command.tty).into()
    }

    /// For a custom provider. The command is not wrapped, because the provider may apply its own policy to it.
    pub(super) fn build_shell_request(&self, sandbox_mode: Option<SandboxMode>) -> ShellRequest {
        ShellRequest {
            command: self.command.line.clone(),
            workdir: self.command.workdir.clone(),
            env: get_default_env(),
            dsh_env: self.tool_env.clone(),
            stdout_max_bytes: PROVIDER_BUFFER_BYTES,
            sandbox_mode,
        }
    }
}

fn get_default_env() -> BTreeMap<String, String> {
    ENVIRONMENT.map(|(name, value)| (name.into(), value.into())).into()
}

/// For a process that inherits the host's environment.
fn get_local_env() -> BTreeMap<String, String> {
    let inherited_options = std::env::var("PERL5OPT").map_or_default(|options| options + " ");
    let mut env = get_default_env();
    env.insert("PERL5OPT".into(), inherited_options + PERL_AUTOFLUSH_OPTION);
    env
}

async fn get_preload_path() -> Option<String> {
    cfg_select! {
        target_os = "linux" => crate::common::task::run_blocking(|| Ok(super::preload::install_library())).await.ok()?,
        _ => None,
    }
}

/// The wrapper runs inside the sandbox, so the sandbox's own programs do not load the library.
fn build_bash_argv(line: &str, has_terminal: bool, preload_path: Option<String>) -> Vec<String> {
    let prologue = if has_terminal { TERMINAL_PROLOGUE } else { PIPE_PROLOGUE };
    let wrapper = format!("{prologue}\nexec 3<&-\n{LINE_BUFFERING_SCRIPT}\nexec bash -c \"$1\"");
    // Node's pipes are sockets, and bash reads ~/.bashrc if its input is a socket.
    ["bash", "--norc", "-c", &wrapper, "bash", line, &preload_path.unwrap_or_default()].map(String::from).into()
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
