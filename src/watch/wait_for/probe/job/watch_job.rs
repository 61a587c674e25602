//! Follows a watch or another wait by its key, because its job id changes when it is resumed.

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::watch::Receiver;

use super::outcome::{classify_watch_end, create_unknown_outcome};
use crate::host::{JobId, WatchId};
use crate::watch::runtime::SHUTDOWN_GRACE_PERIOD;
use crate::watch::source::{WatchEnd, WatchStatus};
use crate::watch::wait_for::observation::create_observation;
use crate::watch::wait_for::probe::traits::{ConditionState, Observation, Probe, ProbeContext};
use crate::watch::wait_for::progress::WATCH_KEY_FIELD;

pub(super) struct WatchProbe {
    key: WatchId,
    status: Receiver<WatchStatus>,
    has_observed: bool,
}

impl WatchProbe {
    pub(super) fn find(context: &ProbeContext, job: &JobId) -> Option<Self> {
        let statuses = &context.services.statuses;
        let stored_key = context.checkpoint.as_ref().and_then(|checkpoint| checkpoint[WATCH_KEY_FIELD].as_str());
        let key = stored_key.map(WatchId::from).or_else(|| statuses.find_key(&context.session, job))?;
        let status = statuses.subscribe(&key)?;
        // The host's job has the outcome of a watch that was closed without a reason.
        let is_discarded = status.borrow().end == Some(WatchEnd::Discarded);
        (!is_discarded).then_some(Self { key, status, has_observed: false })
    }

    fn get_observation(&self) -> Observation {
        let WatchStatus { end, awaits_line, .. } = &*self.status.borrow();
        let observation = match end {
            None => create_observation(ConditionState::Pending, "still running"),
            Some(WatchEnd::Reason(reason)) => classify_watch_end(reason, *awaits_line),
            Some(WatchEnd::Detached) => create_observation(ConditionState::Met, "its matching has ended"),
            Some(WatchEnd::Discarded) => create_observation(ConditionState::Failed, "killed"),
        };
        Observation { checkpoint: Some(json!({WATCH_KEY_FIELD: self.key})), ..observation }
    }
}

impl Probe for WatchProbe {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        Box::pin(async move {
            let is_first = !std::mem::replace(&mut self.has_observed, true);
            if !is_first && self.status.wait_for(|status| status.end.is_some()).await.is_err() {
                // The session is being unloaded, which also suspends this wait.
                tokio::time::sleep(SHUTDOWN_GRACE_PERIOD).await;
                return create_unknown_outcome();
            }
            self.get_observation()
        })
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        Box::pin(async move { Some(self.get_observation()) })
    }
}
