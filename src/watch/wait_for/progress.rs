//! The state machine of one wait: observations go in, and an outcome comes out. No I/O and no clock.

use serde_json::Value;

use super::arguments::Mode;
use super::observation::{ConditionState, Observation};
use super::output::clean_output;
use crate::common::time::UnixMillis;
use crate::host::WatchId;
use crate::text::sanitize_and_truncate;
use crate::watch::end_reason::WaitOutcome;

const MAX_DESCRIPTION_BYTES: usize = 300;
const MAX_SUMMARY_BYTES: usize = 500;
/// The field of a condition's checkpoint that has the key of the watch that its `job_id` names.
pub(super) const WATCH_KEY_FIELD: &str = "watch";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WaitProgress {
    /// The arguments of the model's call, with which the wait is resumed.
    pub call: Value,
    pub mode: Mode,
    pub created_at: UnixMillis,
    /// The session's working directory at `created_at`.
    pub directory: String,
    pub conditions: Vec<ConditionProgress>,
    /// A condition became impossible without ending the wait, and no notice has reported that.
    pub has_unreported_loss: bool,
}

/// Its texts are sanitized and masked.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ConditionProgress {
    pub description: String,
    pub state: ConditionState,
    /// Empty before the first observation, and if it would only repeat `description`.
    pub summary: String,
    pub output: String,
    pub checkpoint: Option<Value>,
    /// When `state` left `Pending`.
    pub ended_at: Option<UnixMillis>,
}

impl ConditionProgress {
    pub(crate) fn new(description: &str) -> Self {
        Self { description: sanitize_and_truncate(description, MAX_DESCRIPTION_BYTES), ..Self::default() }
    }

    /// This condition after `observation`, which describes the time `observed_at`. Only a pending condition changes.
    pub(crate) fn with_observation(&self, observation: Observation, observed_at: UnixMillis) -> Self {
        if self.state != ConditionState::Pending {
            return self.clone();
        }
        let Observation { state, summary, output, checkpoint } = observation;
        Self {
            description: self.description.clone(),
            state,
            summary: sanitize_and_truncate(self.remove_repetition(&summary, state), MAX_SUMMARY_BYTES),
            output: clean_output(&output),
            checkpoint: checkpoint.or_else(|| self.checkpoint.clone()),
            ended_at: (state != ConditionState::Pending).then_some(observed_at),
        }
    }

    /// `summary` without a first word that its line repeats: `failed (exit code: 1)` becomes `exit code: 1`.
    fn remove_repetition<'a>(&self, summary: &'a str, state: ConditionState) -> &'a str {
        let known_word = match state {
            ConditionState::Met => self.description.rsplit(' ').next().unwrap_or_default(),
            state => state.into(),
        };
        match summary.strip_prefix(known_word) {
            Some("") => "",
            detail => detail.and_then(|detail| detail.strip_prefix(" (")?.strip_suffix(')')).unwrap_or(summary),
        }
    }
}

impl WaitProgress {
    /// `None` while the conditions have not decided the wait.
    pub(crate) fn get_outcome(&self) -> Option<WaitOutcome> {
        let outcomes = [WaitOutcome::Met, WaitOutcome::Failed, WaitOutcome::Impossible];
        outcomes.into_iter().find(|outcome| match self.iter_decisive(*outcome).count() {
            count if self.needs_every_condition(*outcome) => count == self.conditions.len(),
            count => count > 0,
        })
    }

    /// When the conditions decided the wait.
    pub(crate) fn get_decision_time(&self) -> Option<UnixMillis> {
        let outcome = self.get_outcome()?;
        let times = self.iter_decisive(outcome).filter_map(|condition| condition.ended_at);
        if self.needs_every_condition(outcome) { times.max() } else { times.min() }
    }

    /// The keys of the watches and waits that its conditions name.
    pub(crate) fn list_watch_keys(&self) -> Vec<WatchId> {
        let checkpoints = self.conditions.iter().filter_map(|condition| condition.checkpoint.as_ref());
        checkpoints.filter_map(|checkpoint| checkpoint[WATCH_KEY_FIELD].as_str()).map(WatchId::from).collect()
    }

    /// Takes the newer state of each of `conditions` that is still pending here.
    pub(crate) fn merge_conditions(&mut self, conditions: &[ConditionProgress]) {
        let pairs = self.conditions.iter_mut().zip(conditions);
        for (current, newer) in pairs.filter(|(current, _)| current.state == ConditionState::Pending) {
            self.has_unreported_loss |= newer.state == ConditionState::Impossible;
            current.clone_from(newer);
        }
    }

    fn needs_every_condition(&self, outcome: WaitOutcome) -> bool {
        matches!((self.mode, outcome), (Mode::All, WaitOutcome::Met) | (Mode::Any, WaitOutcome::Impossible))
    }

    fn iter_decisive(&self, outcome: WaitOutcome) -> impl Iterator<Item = &ConditionProgress> {
        self.conditions.iter().filter(move |condition| condition.state == get_decisive_state(outcome))
    }
}

/// The state of the conditions that explain `outcome`.
pub(super) fn get_decisive_state(outcome: WaitOutcome) -> ConditionState {
    match outcome {
        WaitOutcome::Met => ConditionState::Met,
        WaitOutcome::Failed => ConditionState::Failed,
        WaitOutcome::Impossible => ConditionState::Impossible,
        WaitOutcome::TimedOut => ConditionState::Pending,
    }
}

/// The `ProbeContext::key` of the condition at `index` of the wait `watch`.
pub(crate) fn get_condition_key(watch: &WatchId, index: usize) -> WatchId {
    format!("{watch}-{index}").into()
}
