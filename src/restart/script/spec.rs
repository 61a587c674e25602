//! The input and the output of the script renderers, and their shared helpers.

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) const WAKE_LOG: &str = "dsh-restart-wake.log";
pub(super) const OUTPUT_LOG: &str = "dsh-restart-host.out.log";
pub(super) const ERROR_LOG: &str = "dsh-restart-err.log";

/// The case-insensitive prefix of the variables that a script uses internally.
pub(super) const RESERVED_PREFIX: &str = "DSH_WAKE_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScriptKind {
    /// Replaces the old host, and keeps its pid and its terminal.
    Exec,
    DetachedSh,
    /// Detaches itself and returns, so run it with `spawnSync`. On Windows, Node's `detached` option gives PowerShell
    /// no console, and it then exits before it runs the script.
    DetachedPowerShell,
}

impl ScriptKind {
    /// Without the dot.
    pub(crate) fn get_extension(self) -> &'static str {
        match self {
            Self::Exec | Self::DetachedSh => "sh",
            Self::DetachedPowerShell => "ps1",
        }
    }
}

/// How to start the new host. Not `Debug`, because `env` contains secrets.
pub(crate) struct ScriptSpec {
    /// The program, as an absolute path, and then its arguments.
    pub argv: Vec<String>,
    pub cwd: String,
    /// The new host's whole environment.
    pub env: BTreeMap<String, String>,
    pub old_pid: u32,
    /// The address and port that must be free first.
    pub listen_address: Option<(String, u16)>,
    pub boot: String,
    pub reason: String,
    pub log_directory: PathBuf,
    /// The new host deletes this file to signal that it has started.
    pub script_path: PathBuf,
    pub retry_policy: RetryPolicy,
}

#[derive(Clone)]
pub(crate) struct Script {
    pub path: PathBuf,
    /// The file's exact content.
    pub text: String,
    /// The command that runs the file.
    pub argv: Vec<String>,
    /// The whole environment to run it with.
    pub env: BTreeMap<String, String>,
}

/// The limits of a detached script.
#[derive(Clone, Copy)]
pub(crate) struct RetryPolicy {
    /// Applies to the wait for the old host's exit, and separately to the wait for the port.
    pub timeout_seconds: u32,
    pub max_attempts: u32,
    pub delay_seconds: u32,
}

pub(crate) const RETRY_POLICY: RetryPolicy = RetryPolicy { timeout_seconds: 30, max_attempts: 3, delay_seconds: 2 };

impl ScriptSpec {
    pub(super) fn get_log_path(&self, name: &str) -> String {
        self.log_directory.join(name).to_string_lossy().into_owned()
    }

    /// A comment line that distinguishes this script's file from a later restart's at the same path.
    pub(super) fn format_signature(&self) -> String {
        format!("# dsh-watch wake script, boot {}", escape_controls(&self.boot))
    }

    /// The address at which a client on this machine reaches `listen_address`.
    pub(super) fn get_local_address(&self) -> Option<(&str, u16)> {
        let (address, port) = self.listen_address.as_ref()?;
        let address = match address.trim_matches(['[', ']']) {
            "" | "0.0.0.0" => "127.0.0.1",
            "::" => "::1",
            address => address,
        };
        Some((address, *port))
    }
}

pub(super) fn format_alias(index: usize) -> String {
    format!("{RESERVED_PREFIX}{index}")
}

pub(super) fn is_reserved_name(name: &str) -> bool {
    name.to_ascii_uppercase().starts_with(RESERVED_PREFIX)
}

/// Escapes control characters, so that text cannot split or forge a log line.
pub(super) fn escape_controls(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
