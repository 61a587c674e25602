//! The conditions of a wait, for the page, the slash command and `dsh-watch status`.

use serde::Serialize;
use ts_rs::TS;

use super::progress::{ConditionProgress, WaitProgress};
use crate::common::time::UnixMillis;
use crate::text::sanitize_line;

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WaitProgressView {
    #[ts(type = "'all' | 'any'")]
    pub mode: &'static str,
    pub note: Option<String>,
    pub created_at: UnixMillis,
    pub conditions: Vec<ConditionView>,
}

#[derive(Debug, Serialize, TS)]
pub(crate) struct ConditionView {
    pub description: String,
    #[ts(type = "'pending' | 'met' | 'failed' | 'impossible'")]
    pub state: String,
    /// The last observation. Empty before the first.
    pub summary: String,
    /// Untrusted lines that belong to the observation, such as a response's body.
    pub output: String,
}

impl WaitProgressView {
    pub(crate) fn new(progress: &WaitProgress, note: Option<&str>) -> Self {
        let to_view = |ConditionProgress { description, state, summary, output, .. }: &ConditionProgress| {
            let (description, summary, output) = (description.clone(), summary.clone(), output.clone());
            ConditionView { description, state: state.to_string(), summary, output }
        };
        Self {
            mode: progress.mode.into(),
            note: note.map(sanitize_line),
            created_at: progress.created_at,
            conditions: progress.conditions.iter().map(to_view).collect(),
        }
    }
}
