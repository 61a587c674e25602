//! Follows each loaded session's turns, and acts on its subscriptions at each step and at the end of each turn.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;

use super::goal::GoalSuspension;
use super::listing::{FORK_NOTICE, render_context, render_exit_report, render_reminder, render_subagent_report};
use super::policy::{SUBSCRIBING_TOOLS, TurnActivity, can_wake, keeps_run_open, should_remind, should_suspend_goal};
use crate::common::diagnostics::LogError;
use crate::feature::{Feature, Subscription};
use crate::host::{ActiveGoal, AgentLoop, Agents, Console, Host, HostEvent, SessionId, Step, TurnEnd};
use crate::store::Store;
use crate::wake::{Delivery, Outbox, Urgency};

pub(crate) struct SubscriptionTracker {
    host: Host,
    store: Store,
    outbox: Arc<Outbox>,
    features: Vec<Arc<dyn Feature>>,
    sessions: Mutex<HashMap<SessionId, Arc<TrackedSession>>>,
}

struct TrackedSession {
    id: SessionId,
    is_root: bool,
    goal: GoalSuspension,
    state: Mutex<SessionState>,
}

#[derive(Default)]
struct SessionState {
    parent: Option<SessionId>,
    turn: TurnActivity,
    /// The agent was told which subscriptions keep its one-shot run open.
    was_reminded: bool,
    /// The text that the host has for the model's context.
    context: String,
    /// The last list that was read, for a report after the session has been disposed.
    subscriptions: Vec<Subscription>,
}

impl TrackedSession {
    /// The subscriptions that the agent itself armed.
    fn take_agent_subscriptions(&self) -> Option<Vec<Subscription>> {
        let mut subscriptions = std::mem::take(&mut self.state.lock().subscriptions);
        subscriptions.retain(|subscription| !subscription.is_from_config);
        (!subscriptions.is_empty()).then_some(subscriptions)
    }
}

impl SubscriptionTracker {
    pub(crate) fn new(host: Host, store: Store, outbox: Arc<Outbox>, features: Vec<Arc<dyn Feature>>) -> Arc<Self> {
        Arc::new(Self { host, store, outbox, features, sessions: Mutex::default() })
    }

    /// Await the returned future after the features have restored the session.
    pub(crate) fn restore_session(self: Arc<Self>, id: &SessionId, is_root: bool) -> BoxFuture<'static, ()> {
        let goal = GoalSuspension::new(self.host.clone(), self.store.clone(), id.clone());
        let session = Arc::new(TrackedSession { id: id.clone(), is_root, goal, state: Mutex::default() });
        self.sessions.lock().insert(id.clone(), session.clone());
        async move {
            let lineage = self.host.get_lineage(session.id.clone()).await.unwrap_or_default();
            session.state.lock().parent = lineage.parent;
            if lineage.inherited_tools.iter().any(|tool| SUBSCRIBING_TOOLS.contains(&tool.as_str())) {
                self.notify_fork(&session.id).await;
            }
            session.goal.load_suspension().await;
            // With no subscription left, a wake or a user message resumes the goal. Opening the session must not.
            if session.goal.is_suspended() && self.list_subscriptions(&session).await.iter().any(can_wake) {
                tokio::spawn(self.resume_goal_when_unsubscribed(session));
            }
        }
        .boxed()
    }

    pub(crate) fn handle_event(self: &Arc<Self>, event: &HostEvent) {
        match event {
            HostEvent::ToolCalled { session, tool } if let Some(session) = self.get_session(session) => {
                session.state.lock().turn.record_call(tool);
            }
            HostEvent::AgentStatus { session, busy: false }
                if let Some(session) = self.get_session(session).filter(|session| session.goal.is_suspended()) =>
            {
                tokio::spawn(self.clone().resume_goal_when_unsubscribed(session));
            }
            HostEvent::TurnEnded { session, end: TurnEnd::Stopped } if !self.outbox.is_closing() => {
                self.get_session(session).iter().for_each(|session| session.goal.clear_suspension());
            }
            HostEvent::TurnSuspended { session } if let Some(session) = self.get_session(session) => {
                session.state.lock().turn = TurnActivity::default();
            }
            HostEvent::AgentDisposed { session } => {
                let removed = self.sessions.lock().remove(session);
                removed.iter().for_each(|session| self.report_stopped_subscriptions(session));
            }
            HostEvent::Closing { .. } => {
                self.sessions.lock().values().for_each(|session| self.report_stopped_subscriptions(session));
            }
            _ => {}
        }
    }

    pub(crate) fn begin_step(&self, step: &Step) {
        let Some(session) = self.get_session(&step.session) else { return };
        let turn = &mut session.state.lock().turn;
        if step.first {
            *turn = TurnActivity::default();
            turn.is_goal_round = step.dequeued.iter().any(|message| message.kind == "goal");
        }
        turn.has_step_called_tool = false;
    }

    /// Call it after the step's notices were rendered, because a notice can end its watch.
    pub(crate) async fn update_context(&self, id: &SessionId) {
        let Some(session) = self.get_session(id) else { return };
        let context = render_context(&self.list_subscriptions(&session).await, self.is_one_shot(&session));
        if std::mem::replace(&mut session.state.lock().context, context.clone()) != context {
            self.host.set_context(id.clone(), context);
        }
    }

    /// Returns whether the turn must stay open. Otherwise the agent becomes idle, and `goal` is suspended or resumed.
    pub(crate) async fn handle_turn_stopping(&self, id: &SessionId, goal: Option<ActiveGoal>) -> bool {
        let Some(session) = self.get_session(id) else { return false };
        if self.is_one_shot(&session) && self.keep_run_open(&session).await {
            return true;
        }
        let Some(goal) = goal.filter(|goal| session.goal.is_controlled(goal)) else {
            session.goal.clear_suspension();
            return false;
        };
        let subscriptions = self.list_subscriptions(&session).await;
        if should_suspend_goal(&subscriptions, &session.state.lock().turn) {
            session.goal.suspend_goal(goal).await;
        } else {
            session.goal.resume_goal().await;
        }
        false
    }

    /// Resolves when the agent of a suspended turn is woken, or has nothing left to wait for.
    pub(crate) async fn wait_for_subscriptions(&self, id: &SessionId) {
        if let Some(session) = self.get_session(id) {
            self.wait_until_unsubscribed(&session, keeps_run_open).await;
        }
    }

    /// Returns whether a one-shot run must stay open, and reminds its agent if that may be unintended.
    async fn keep_run_open(&self, session: &TrackedSession) -> bool {
        // The list comes first: a subscription that leaves it has a pending message by then.
        let mut awaited = self.list_subscriptions(session).await;
        awaited.retain(keeps_run_open);
        let activity = self.outbox.subscribe_activity(&session.id);
        let has_urgent_message = activity.is_some_and(|activity| activity.borrow().urgency == Urgency::Now);
        let state = &mut *session.state.lock();
        // After a tool such as `structured_output` has concluded the turn, the agent can do nothing more.
        if state.turn.has_step_called_tool {
            return false;
        }
        if !has_urgent_message && !awaited.is_empty() && should_remind(&awaited, &state.turn, state.was_reminded) {
            state.was_reminded = true;
            self.outbox.enqueue(&session.id, Delivery::new(render_reminder(&awaited), Urgency::Now));
        }
        has_urgent_message || !awaited.is_empty()
    }

    /// A subscription can end without a wake, for example when the user stops it.
    async fn resume_goal_when_unsubscribed(self: Arc<Self>, session: Arc<TrackedSession>) {
        if self.wait_until_unsubscribed(&session, can_wake).await && !self.outbox.is_closing() {
            session.goal.resume_goal().await;
        }
    }

    /// Returns true once no subscription `is_awaited` and no wake is pending, or false once the agent is not idle.
    async fn wait_until_unsubscribed(&self, session: &TrackedSession, is_awaited: fn(&Subscription) -> bool) -> bool {
        let Some(mut changes) = self.outbox.subscribe_activity(&session.id) else { return false };
        loop {
            let activity = *changes.borrow_and_update();
            if !activity.is_idle {
                return false;
            }
            if activity.urgency == Urgency::Passive
                && !self.list_subscriptions(session).await.iter().any(is_awaited)
                && changes.has_changed().is_ok_and(|has_changed| !has_changed)
            {
                return true;
            }
            if changes.changed().await.is_err() {
                return false;
            }
        }
    }

    async fn notify_fork(&self, id: &SessionId) {
        let notice = Delivery::new_with_key(FORK_NOTICE.into(), Urgency::Passive, &format!("fork-{id}"));
        let logged = self.host.find_logged_messages(id.clone(), vec![notice.id.clone()]).await;
        if logged.log_error("read a fork's log").is_some_and(|logged| logged.is_empty()) {
            self.outbox.enqueue(id, notice);
        }
    }

    /// Reports the subscriptions that end with a one-shot run: to a subagent's parent, or to the operator.
    fn report_stopped_subscriptions(&self, session: &TrackedSession) {
        if !self.is_one_shot(session) {
            return;
        }
        let Some(subscriptions) = session.take_agent_subscriptions() else { return };
        match session.state.lock().parent.as_ref().filter(|_| !session.is_root) {
            Some(parent) => {
                let report = render_subagent_report(&session.id, &subscriptions);
                self.outbox.enqueue(parent, Delivery::new(report, Urgency::Passive));
            }
            None => drop(self.host.warn(render_exit_report(&subscriptions))),
        }
    }

    async fn list_subscriptions(&self, session: &TrackedSession) -> Vec<Subscription> {
        let lists = join_all(self.features.iter().map(|feature| feature.list_subscriptions(&session.id))).await;
        let subscriptions = lists.concat();
        session.state.lock().subscriptions.clone_from(&subscriptions);
        subscriptions
    }

    fn is_one_shot(&self, session: &TrackedSession) -> bool {
        !session.is_root || self.outbox.is_headless_host()
    }

    fn get_session(&self, id: &SessionId) -> Option<Arc<TrackedSession>> {
        self.sessions.lock().get(id).cloned()
    }
}
