//! Suspends and resumes one session's goal. Only a goal that was suspended here is ever resumed.

use std::sync::Arc;

use parking_lot::Mutex;

use super::repository;
use crate::common::diagnostics::LogError;
use crate::host::{ActiveGoal, AgentLoop, Console, Host, SessionId};
use crate::store::{Save, Store};
use crate::wake::STORE_TIMEOUT;

pub(super) struct GoalSuspension {
    host: Host,
    store: Store,
    session: SessionId,
    suspended_goal: Arc<Mutex<Option<String>>>,
}

impl GoalSuspension {
    pub(super) fn new(host: Host, store: Store, session: SessionId) -> Self {
        Self { host, store, session, suspended_goal: Arc::default() }
    }

    pub(super) async fn load_suspension(&self) {
        let (session, current) = (self.session.clone(), self.suspended_goal.clone());
        let apply = async move |stored: Option<String>| {
            let mut current = current.lock();
            *current = current.take().or(stored);
        };
        self.store.restore_state(move |db| repository::get_suspended_goal(db, &session), apply).await;
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspended_goal.lock().is_some()
    }

    /// False for a goal that the host disarmed, for example after an error. Only its user may resume that.
    pub(super) fn is_controlled(&self, goal: &ActiveGoal) -> bool {
        goal.is_armed || self.suspended_goal.lock().as_ref() == Some(&goal.id)
    }

    pub(super) async fn suspend_goal(&self, goal: ActiveGoal) {
        self.replace_goal(Some(goal.id));
        if goal.is_armed {
            self.store.flush(STORE_TIMEOUT).await;
            self.host.disarm_goal(self.session.clone()).await.log_error("suspend a goal");
        }
    }

    /// Does nothing unless a goal is suspended.
    pub(super) async fn resume_goal(&self) {
        if let Some(goal) = self.replace_goal(None)
            && let Err(error) = self.host.rearm_goal(self.session.clone(), goal).await
        {
            self.host.warn(format!("the goal of session {} was not resumed after its wait: {error}", self.session));
        }
    }

    /// Leaves the goal disarmed, for its user to resume.
    pub(super) fn clear_suspension(&self) {
        self.replace_goal(None);
    }

    fn replace_goal(&self, goal: Option<String>) -> Option<String> {
        let mut current = self.suspended_goal.lock();
        if *current != goal {
            let (session, goal) = (self.session.clone(), goal.clone());
            let key = format!("goal {session}");
            self.store
                .save([Save::replace(key, move |db| repository::set_suspended_goal(db, &session, goal.as_deref()))]);
        }
        std::mem::replace(&mut current, goal)
    }
}
