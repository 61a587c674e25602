//! What a probe reports about its condition.

use serde_json::Value;
use strum::{Display, IntoStaticStr};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum ConditionState {
    #[default]
    Pending,
    Met,
    /// It has ended, but not in success, as a job that failed. That satisfies `any`, and ends `all` early.
    Failed,
    /// It can no longer be observed, as a job that a restart ended.
    Impossible,
}

/// The wait sanitizes, masks and truncates the texts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Observation {
    pub state: ConditionState,
    /// One line in the plugin's own words, such as `connection refused`. It has no elapsed time or attempt count.
    pub summary: String,
    /// Untrusted text that gives the cause, such as a response's body or a command's last lines.
    pub output: String,
    /// What the probe needs after a restart. It is stored, so its format must stay readable.
    pub checkpoint: Option<Value>,
}

pub(super) fn create_observation(state: ConditionState, summary: impl Into<String>) -> Observation {
    Observation { state, summary: summary.into(), ..Observation::default() }
}
