//! The notice for an input whose lines all arrive at once.

use std::time::Instant;

use serde::Serialize;

use super::setup::{DryRun, Input, InputSource, create_read_error};
use crate::common::error::UserError;
use crate::common::time::UnixMillis;
use crate::watch::{end_reason::EndReason, source::ReadStatus};

#[derive(Serialize)]
pub(crate) struct ScanResult {
    /// `None` if the agent would not be woken.
    pub notice: Option<String>,
    pub lines: u64,
    pub matches: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

pub(crate) fn scan_input(run: &DryRun, input: Input) -> Result<ScanResult, UserError> {
    let (now, max_bytes) = (UnixMillis::now(), run.config.max_notice_bytes);
    let mut reader = run.create_reader(InputSource::new(run.sample_input(input)), run.options.encoding);
    let mut state = run.create_state(now);
    while state.is_matching() {
        let (scan, status) = reader.read(Instant::now(), max_bytes);
        state.apply_scan(scan, now);
        match status {
            ReadStatus::Ended(EndReason::Refused(cause)) => return Err(create_read_error(&state.label, cause)),
            ReadStatus::Ended(_) => break,
            _ => {}
        }
    }
    let (notice, warning) = (state.take_notice(max_bytes), run.describe_fields());
    Ok(ScanResult { notice, warning, lines: state.stats.lines, matches: state.stats.matches })
}
