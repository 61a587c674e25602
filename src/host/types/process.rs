//! Child processes, and the providers and the sandbox that they run under.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::Display;
use ts_rs::TS;

/// What the tools of a session's agent run under now.
#[derive(Clone, Copy, Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExecutionEnvironment {
    pub shell: ProviderKind,
    pub fs: ProviderKind,
    /// None if the shell provider confines nothing.
    pub sandbox_mode: Option<SandboxMode>,
    /// Whether the Auto preset's reviewer decides on each call of the model.
    pub is_auto_reviewed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ProviderKind {
    /// One of the host's own local providers, unmodified.
    Stock,
    Custom,
    Missing,
}

/// Ordered from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SandboxMode {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

impl SandboxMode {
    pub(crate) fn is_confined(self) -> bool {
        self != Self::DangerFullAccess
    }
}

#[derive(Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ConfinedArgv {
    pub argv: Vec<String>,
    /// What stderr contains, in any case, after this sandbox has denied an operation.
    pub denial_signatures: Vec<String>,
}

/// A command for the shell provider to run.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShellRequest {
    pub command: String,
    pub workdir: String,
    pub env: BTreeMap<String, String>,
    pub dsh_env: BTreeMap<String, String>,
    pub stdout_max_bytes: u32,
    pub sandbox_mode: Option<SandboxMode>,
}

#[derive(Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShellRead {
    /// Stdout and stderr.
    pub streams: Vec<ShellOutput>,
    pub exit: Option<ProcessExit>,
    /// The sandbox mode that denied the command.
    pub denied_mode: Option<SandboxMode>,
}

#[derive(Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ShellOutput {
    pub text: String,
    pub next_offset: u64,
    /// The provider dropped output between the requested offset and `text`.
    pub lossy: bool,
}

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProcessSpec {
    pub argv: Vec<String>,
    pub cwd: String,
    pub env: BTreeMap<String, String>,
    /// The delay between SIGTERM and SIGKILL.
    pub grace_ms: u32,
    /// Whether standard input is a pipe that stays open, instead of being empty.
    pub keeps_stdin_open: bool,
    /// If None, stdout and stderr are pipes.
    pub terminal: Option<Terminal>,
}

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Terminal {
    pub rows: u16,
    pub cols: u16,
    pub terminal_type: String,
}

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(untagged)]
pub(crate) enum ProcessExit {
    Code { code: i64 },
    Signal { signal: String },
    NeverStarted { error: String },
}
