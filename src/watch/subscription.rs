//! A live watch, as a subscription.

use serde_json::json;

use super::arguments::{SourceKind, WatchArguments, to_duration};
use super::state::WatchState;
use super::wait_for::observation::ConditionState;
use super::wait_for::progress::{ConditionProgress, WaitProgress};
use crate::common::time::UnixMillis;
use crate::feature::Subscription;
use crate::host::schema::non_blank;
use crate::text::truncate_end;

/// Keeps a long command from displacing the patterns.
const MAX_SUBJECT_BYTES: usize = 160;
/// Shared equally by the conditions of a wait.
const MAX_CONDITIONS_BYTES: usize = 760;

/// `None` if the watch has ended, or has no job yet.
pub(super) fn to_subscription(state: &WatchState) -> Option<Subscription> {
    let job = state.job.as_ref().filter(|_| !state.has_ended())?;
    let note = non_blank(&state.arguments.note).map(Into::into);
    let common =
        Subscription { id: job.to_string(), note, is_paused: state.pause.is_some(), ..Subscription::default() };
    if let Some(wait) = &state.wait {
        return Some(Subscription { condition: describe_wait(wait, state.deadline), has_end: true, ..common });
    }
    let WatchArguments { source, command, path, job_id, pattern, until, every_s, exit_only, .. } = &state.arguments;
    let subject = [command, path, job_id].into_iter().find_map(non_blank);
    let mut condition = source.to_string();
    condition.extend(subject.map(|subject| format!(" {}", json!(truncate_end(subject, MAX_SUBJECT_BYTES)))));
    let exit_only = *exit_only == Some(true);
    if state.is_matching() {
        condition.extend(to_duration(*every_s).map(|interval| format!(", every {} s", interval.as_secs())));
        let pattern = non_blank(pattern).filter(|_| !state.is_event_budget_spent());
        condition.extend(pattern.map(|pattern| format!(", pattern /{pattern}/")));
        let WatchArguments { conditions, within_s, until_count, .. } = &state.arguments;
        let conditions = conditions.as_ref().filter(|conditions| !conditions.is_empty());
        condition.extend(conditions.map(|conditions| format!(", match {}", json!(conditions))));
        condition.extend(state.arguments.wakes_on_new().then_some(", wake_on new"));
        condition.extend(state.arguments.get_min_count().map(|count| format!(", min_count {count}")));
        condition.extend(to_duration(*within_s).map(|window| format!(" within {} s", window.as_secs())));
        condition.extend(non_blank(until).map(|until| format!(", until /{until}/")));
        condition.extend(until_count.filter(|count| *count > 1).map(|count| format!(", until_count {count}")));
        let ready = non_blank(&state.arguments.ready).filter(|_| state.awaits_ready());
        condition.extend(ready.map(|ready| format!(", ready /{ready}/")));
        condition.extend(exit_only.then_some(", exit_only"));
        condition.extend(state.deadline.map(|deadline| format!(", times out at {}", deadline.to_iso_string())));
    } else {
        condition += ", only its exit is reported";
    }
    let awaits_one_notice = state.arguments.max_events == Some(1) && state.remaining_events == Some(1);
    let awaits_outcome = exit_only || awaits_one_notice || non_blank(until).is_some() || state.awaits_ready();
    let is_from_config = state.auto_arm_entry.is_some();
    Some(Subscription {
        condition,
        has_end: !is_from_config && state.is_matching() && awaits_outcome,
        has_fired: state.has_fired,
        follows_process: state.is_matching() && (state.arguments.owns_process() || *source == SourceKind::Job),
        is_from_config,
        ..common
    })
}

/// It omits the observations, so that the model's context changes only when a condition ends.
fn describe_wait(wait: &WaitProgress, deadline: Option<UnixMillis>) -> String {
    let max_bytes = MAX_CONDITIONS_BYTES / wait.conditions.len().max(1);
    let describe_condition = |ConditionProgress { description, state, .. }: &ConditionProgress| {
        let state = if *state == ConditionState::Pending { String::new() } else { format!(" ({state})") };
        truncate_end(description, max_bytes) + &state
    };
    let conditions: Vec<_> = wait.conditions.iter().map(describe_condition).collect();
    let deadline = deadline.map_or_default(|deadline| format!(", times out at {}", deadline.to_iso_string()));
    format!("wait_for {}{deadline}: {}", <&str>::from(wait.mode), conditions.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::wait_for::arguments::MAX_CONDITION_COUNT;

    #[test]
    fn a_wait_lists_its_conditions_without_their_observations() {
        let conditions = vec![
            ConditionProgress { state: ConditionState::Met, ..ConditionProgress::new("path DONE exists") },
            ConditionProgress { summary: "connection refused".into(), ..ConditionProgress::new("port 80 open") },
        ];
        assert_eq!(
            describe_wait(&WaitProgress { conditions, ..WaitProgress::default() }, Some(UnixMillis(0))),
            "wait_for all, times out at 1970-01-01T00:00:00.000Z: path DONE exists (met); port 80 open"
        );
    }

    #[test]
    fn a_long_condition_does_not_displace_the_others() {
        let condition =
            ConditionProgress { state: ConditionState::Impossible, ..ConditionProgress::new(&"a".repeat(300)) };
        let wait = WaitProgress { conditions: vec![condition; MAX_CONDITION_COUNT], ..WaitProgress::default() };
        let text = describe_wait(&wait, Some(UnixMillis(0)));
        assert!(text.len() <= 1200 && text.matches("(impossible)").count() == MAX_CONDITION_COUNT, "{text}");
    }
}
