//! Computes what each root session loses in a restart, and whether it must be continued. It does no I/O.

use serde_json::Value;

use super::root_sessions::{RootMap, TurnState};
use crate::host::{AgentView, JobId, Queues, SessionId};
use crate::text::sanitize_and_truncate;

const MAX_NAME_BYTES: usize = 100;
/// The kinds of queued message that their senders regenerate: a goal's next round, and the outbox's placeholder.
const REGENERATED_KINDS: [&str; 2] = ["goal", "dsh-watch"];

/// What a session receives after the restart.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Continuation {
    /// Whether the session receives the RESTART-CONTINUE message.
    pub needs_wake: bool,
    pub lost_work: Vec<String>,
    pub queues: Queues,
    pub armed_goal: Option<String>,
}

pub(super) struct AffectedSession {
    pub session: SessionId,
    pub display_name: String,
    pub continuation: Continuation,
}

pub(super) struct RestartImpact<'a> {
    pub agents: &'a [AgentView],
    /// These sessions are continued regardless of their state.
    pub requested: &'a [SessionId],
    pub wake_all: bool,
    pub roots: &'a RootMap,
    pub is_job_persistent: &'a dyn Fn(&JobId) -> bool,
}

impl RestartImpact<'_> {
    pub(super) fn list_affected(&self) -> Vec<AffectedSession> {
        let roots = self.agents.iter().filter(|agent| agent.owner.is_none() && !agent.archived);
        let loaded = roots.map(|root| AffectedSession {
            session: root.session.clone(),
            display_name: format_name(root),
            continuation: self.build_continuation(root),
        });
        let unloaded = self.requested.iter().filter(|id| self.find_agent(id).is_none()).map(|id| AffectedSession {
            session: id.clone(),
            display_name: sanitize_and_truncate(id.as_str(), MAX_NAME_BYTES),
            continuation: Continuation { needs_wake: true, ..Continuation::default() },
        });
        loaded.chain(unloaded).filter(|affected| affected.continuation != Continuation::default()).collect()
    }

    fn build_continuation(&self, root: &AgentView) -> Continuation {
        let mut lost_work = Vec::new();
        for agent in self.agents.iter().filter(|agent| self.find_root(agent) == &root.session) {
            if agent.owner.is_some() && agent.busy {
                lost_work.push(format!("subagent {}", format_name(agent)));
            }
            for job in agent.jobs.iter().filter(|job| agent.owner.is_some() || !(self.is_job_persistent)(&job.id)) {
                lost_work.push(format!("job {} ({})", job.id, sanitize_and_truncate(&job.label, MAX_NAME_BYTES)));
            }
        }
        let is_kept = |message: &Value| !REGENERATED_KINDS.iter().any(|kind| message["source"]["kind"] == *kind);
        let mut queues = root.queues.clone();
        queues.next_step.retain(is_kept);
        queues.next_turn.retain(is_kept);
        // Context that a plugin injected for the next step does not need a turn.
        let has_input =
            !queues.next_turn.is_empty() || queues.next_step.iter().any(|message| message["source"]["kind"] == "user");
        let is_interrupted = match self.roots.get(&root.session).map_or_default(|root| root.turn_state) {
            TurnState::Running => true,
            TurnState::Idle => has_input || root.armed_goal.is_some() || !lost_work.is_empty(),
            // `lost_work` is reported with the next user message.
            TurnState::Stopped => false,
        };
        let needs_wake = is_interrupted || self.wake_all || self.requested.contains(&root.session);
        Continuation { needs_wake, lost_work, queues, armed_goal: root.armed_goal.clone() }
    }

    fn find_root<'a>(&'a self, agent: &'a AgentView) -> &'a SessionId {
        let ancestors = std::iter::successors(Some(agent), |agent| self.find_agent(agent.owner.as_ref()?));
        &ancestors.take(self.agents.len()).last().unwrap_or(agent).session
    }

    fn find_agent(&self, session: &SessionId) -> Option<&AgentView> {
        self.agents.iter().find(|agent| agent.session == *session)
    }
}

fn format_name(agent: &AgentView) -> String {
    let title = agent.title.as_ref().map(|title| sanitize_and_truncate(title, MAX_NAME_BYTES));
    title.map_or_else(|| agent.session.to_string(), |title| format!("{title:?} ({})", agent.session))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::restart::root_sessions::RootSession;

    fn create_agent(session: &str, fields: Value) -> AgentView {
        let mut view = json!({
            "session": session, "busy": false, "archived": false, "jobs": [], "queues": {"nextStep": [], "nextTurn": []}
        });
        view.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        serde_json::from_value(view).unwrap()
    }

    fn create_queues(queue: &str, kind: &str) -> Value {
        let mut queues = json!({"nextStep": [], "nextTurn": []});
        queues[queue] = json!([{"id": "m", "source": {"kind": kind}}]);
        json!({"queues": queues})
    }

    #[test]
    fn only_sessions_that_lose_work_are_woken() {
        let agents = [
            create_agent("caller", json!({})),
            create_agent("running", json!({})),
            create_agent("idle", json!({"jobs": [{"id": "watch-1", "label": "a file"}]})),
            create_agent("queued", create_queues("nextTurn", "user")),
            create_agent("stopped", create_queues("nextTurn", "user")),
            create_agent("injected", create_queues("nextStep", "working-directory")),
            create_agent("stale", create_queues("nextTurn", "goal")),
            create_agent("archived", json!({"archived": true, "jobs": [{"id": "bash-2", "label": "x"}]})),
            create_agent("parent", json!({})),
            create_agent("child", json!({"owner": "parent"})),
            create_agent(
                "grandchild",
                json!({"owner": "child", "busy": true, "jobs": [{"id": "bash-1", "label": "make\nall"}]}),
            ),
        ];
        let roots = RootMap::from(
            [("running", TurnState::Running), ("stopped", TurnState::Stopped)]
                .map(|(session, turn_state)| (session.into(), RootSession { turn_state, ended_turn_count: 0 })),
        );
        let requested = ["caller", "unloaded"].map(SessionId::from);
        let is_job_persistent = |job: &JobId| job.as_str() == "watch-1";
        let mut impact = RestartImpact {
            agents: &agents,
            requested: &requested,
            wake_all: false,
            roots: &roots,
            is_job_persistent: &is_job_persistent,
        };

        let affected = impact.list_affected();
        let woken: Vec<_> =
            affected.iter().map(|entry| (entry.session.as_str(), entry.continuation.needs_wake)).collect();
        let expected = ["caller", "running", "queued", "stopped", "injected", "parent", "unloaded"];
        assert_eq!(woken, expected.map(|session| (session, !matches!(session, "stopped" | "injected"))));
        assert_eq!(affected[5].continuation.lost_work, ["subagent grandchild", "job bash-1 (make all)"]);

        impact.wake_all = true;
        assert_eq!(impact.list_affected().iter().filter(|entry| entry.continuation.needs_wake).count(), 9);
    }
}
