//! The config of the `dsh-watch-daemon` row.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::common::error::UserError;

/// The row's config, or the error that prevented the row from starting.
pub(super) type ConfigResult = Result<Config, UserError>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Config {
    /// The agent's instructions; required. They are in its system prompt, so compaction cannot drop them. A new or
    /// changed brief also opens a turn.
    pub brief: String,
    /// How often an idle session's log is written to disk.
    #[schemars(range(min = 1000, max = 31_536_000_000u64))]
    #[serde(default = "get_default_flush_interval")]
    pub flush_interval_ms: u64,
    /// Whether the journal is written to standard output.
    #[serde(default = "get_true")]
    pub journal: bool,
    /// Whether a boot resumes the previous boot's session instead of creating a new one.
    #[serde(default = "get_true")]
    pub resume: bool,
}

fn get_default_flush_interval() -> u64 {
    300_000
}

fn get_true() -> bool {
    true
}
