//! The config of the `dsh-watch-restart` row.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Config {
    /// How the new host is started. By default `exec` where that is possible, and otherwise `detached`.
    pub mode: Option<Mode>,
    /// The host's exit code in mode `exit`.
    pub exit_code: u8,
    /// Whether a daemon may restart its host without approval.
    pub allow_unattended: bool,
    /// Whether idle sessions also receive the RESTART-CONTINUE message.
    pub wake_all: bool,
    /// Whether turns that a crash interrupted are continued.
    pub resume_after_crash: bool,
    /// The maximum number of restarts within `restartWindowMs`.
    #[schemars(range(min = 1))]
    pub max_restarts: u32,
    /// The time window of `maxRestarts`.
    pub restart_window_ms: u64,
    /// How long the restart waits for other running turns to end.
    #[schemars(range(max = 3_600_000))]
    pub grace_ms: u64,
    /// The ids of rows that are allowed to fail in the trial boot.
    pub ignore_rows: Vec<String>,
    /// The timeout of the trial boot.
    #[schemars(range(min = 1000, max = 3_600_000))]
    pub preflight_timeout_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: None,
            exit_code: 75,
            allow_unattended: false,
            wake_all: false,
            resume_after_crash: true,
            max_restarts: 3,
            restart_window_ms: 600_000,
            grace_ms: 5000,
            ignore_rows: Vec::new(),
            preflight_timeout_ms: 90_000,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    Exec,
    Detached,
    Exit,
}
