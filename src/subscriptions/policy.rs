//! Decides whether an agent that ends its turn is waiting. No I/O.

use std::collections::HashSet;

use crate::feature::Subscription;

/// The tools that create a subscription.
pub(super) const SUBSCRIBING_TOOLS: [&str; 3] = ["watch", CONDITION_TOOL, "relay_register_waits"];
/// Its subscription has an end, so calling it does not show that the agent waits for one that has none.
const CONDITION_TOOL: &str = "wait_for";
/// Tools that only report on what the agent waits for.
const STATUS_TOOLS: [&str; 6] = ["get_goal", "job_list", "job_output", "list_agents", "todo_write", "watch_search"];
/// Runs a program whose nested tool calls are reported separately.
const PROGRAM_TOOL: &str = "run_code";

/// What the agent has done since its turn began, or was last suspended.
#[derive(Debug, Default)]
pub(super) struct TurnActivity {
    pub is_goal_round: bool,
    called_tools: HashSet<String>,
    is_last_call_subscribing: bool,
    /// The latest step called a tool. If the turn then stops, that tool has concluded it.
    pub has_step_called_tool: bool,
}

impl TurnActivity {
    pub(super) fn record_call(&mut self, tool: &str) {
        self.called_tools.insert(tool.into());
        self.is_last_call_subscribing = SUBSCRIBING_TOOLS.contains(&tool) && tool != CONDITION_TOOL;
        self.has_step_called_tool = true;
    }

    fn has_worked(&self) -> bool {
        let is_work = |tool: &str| match tool {
            PROGRAM_TOOL => self.called_tools.len() == 1,
            _ => !STATUS_TOOLS.contains(&tool) && !SUBSCRIBING_TOOLS.contains(&tool),
        };
        self.called_tools.iter().any(|tool| is_work(tool))
    }
}

pub(super) fn can_wake(subscription: &Subscription) -> bool {
    !subscription.is_paused
}

/// An agent waits for any subscription that has an end. One with no end may run beside other work, so the agent is
/// taken to wait for it only after a round in which it found nothing else to do.
pub(super) fn should_suspend_goal(subscriptions: &[Subscription], turn: &TurnActivity) -> bool {
    let is_idle_round = turn.is_goal_round && !turn.has_worked();
    subscriptions.iter().any(|subscription| can_wake(subscription) && (subscription.has_end || is_idle_round))
}

/// Whether `subscription` keeps a one-shot run open: until its end, its process's exit, or else its first notice.
pub(super) fn keeps_run_open(subscription: &Subscription) -> bool {
    let Subscription { has_end, has_fired, follows_process, is_from_config, .. } = *subscription;
    can_wake(subscription) && !is_from_config && (has_end || follows_process || !has_fired)
}

/// Whether a one-shot agent may have given its final answer, unaware that a subscription with no end keeps its run open.
pub(super) fn should_remind(subscriptions: &[Subscription], turn: &TurnActivity, was_reminded: bool) -> bool {
    let has_end = subscriptions.iter().any(|subscription| keeps_run_open(subscription) && subscription.has_end);
    !has_end && !turn.is_last_call_subscribing && (!was_reminded || turn.has_worked())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_turn(is_goal_round: bool, tools: &[&str]) -> TurnActivity {
        let mut turn = TurnActivity { is_goal_round, ..TurnActivity::default() };
        tools.iter().for_each(|tool| turn.record_call(tool));
        turn
    }

    #[test]
    fn a_subscription_with_an_end_suspends_a_goal_after_any_turn() {
        let finite = [Subscription { has_end: true, ..Subscription::default() }];
        for turn in [create_turn(false, &[]), create_turn(true, &["bash"])] {
            assert!(should_suspend_goal(&finite, &turn));
        }
        assert!(!should_suspend_goal(&[], &create_turn(true, &[])));
    }

    #[test]
    fn a_subscription_with_no_end_suspends_a_goal_only_after_an_idle_round() {
        let should_suspend =
            |is_round, tools| should_suspend_goal(&[Subscription::default()], &create_turn(is_round, tools));
        for tools in [&[][..], &["get_goal", "job_output"], &["watch"], &["wait_for"], &["run_code", "get_goal"]] {
            assert!(should_suspend(true, tools) && !should_suspend(false, tools), "{tools:?}");
        }
        for tools in [&["bash"][..], &["get_goal", "edit"], &["run_code"], &["run_code", "bash"]] {
            assert!(!should_suspend(true, tools), "{tools:?}");
        }
    }

    #[test]
    fn a_paused_subscription_is_not_waited_for() {
        let paused = Subscription { has_end: true, is_paused: true, ..Subscription::default() };
        assert!(!keeps_run_open(&paused) && !should_suspend_goal(&[paused], &create_turn(true, &[])));
    }

    #[test]
    fn a_reminder_is_sent_once_unless_the_agent_works_again() {
        let remind =
            |tools, was_reminded| should_remind(&[Subscription::default()], &create_turn(false, tools), was_reminded);
        assert!(!remind(&["bash", "watch"], false) && !remind(&[], true) && !remind(&["job_output"], true));
        assert!(remind(&[], false) && remind(&["watch", "bash"], false) && remind(&["bash"], true));
    }

    #[test]
    fn a_wait_that_returned_at_once_does_not_prevent_the_reminder() {
        let turn = create_turn(false, &["watch", "wait_for"]);
        let (stream, wait) = (Subscription::default(), Subscription { has_end: true, ..Subscription::default() });
        assert!(should_remind(std::slice::from_ref(&stream), &turn, false));
        assert!(!should_remind(&[stream, wait], &turn, false));
    }

    #[test]
    fn a_run_stays_open_for_an_outcome_or_a_first_notice() {
        let keeps_open = |has_end, has_fired, is_from_config| {
            keeps_run_open(&Subscription { has_end, has_fired, is_from_config, ..Subscription::default() })
        };
        assert!(keeps_open(true, true, false) && keeps_open(false, false, false));
        assert!(!keeps_open(false, true, false) && !keeps_open(false, false, true));
    }
}
