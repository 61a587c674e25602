//! Background jobs.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use ts_rs::TS;

use crate::common::time::UnixMillis;

#[derive(Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobRead {
    pub label: String,
    pub status: String,
    pub detail: Option<String>,
    pub started_at: UnixMillis,
    pub chunks: Vec<JobChunk>,
    /// The offset of the next read.
    pub next: u64,
    /// The host has evicted chunks before `chunks` from memory.
    pub lossy: bool,
    spill_paths: Vec<String>,
}

impl JobRead {
    /// The file with the complete output of `channel`, if the host writes one.
    pub(crate) fn find_spill_path(&self, channel: &str) -> Option<&String> {
        self.spill_paths.iter().find(|path| path.ends_with(&format!("-{channel}.log")))
    }
}

#[derive(Debug, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobChunk {
    pub text: String,
    pub channel: String,
    /// The host dropped output immediately before this chunk.
    pub gap_before: bool,
}

#[derive(Debug, Serialize, TS)]
pub(crate) struct JobOutcome {
    pub status: JobStatus,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum JobStatus {
    Completed,
    Failed,
    Killed,
}
