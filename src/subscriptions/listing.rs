//! The texts that list subscriptions. They contain no counts or ages, so that they change only when the list does.

use crate::feature::Subscription;
use crate::host::SessionId;
use crate::text::{sanitize_and_truncate, take_within_budget};

const MAX_LIST_BYTES: usize = 4096;
const MAX_ID_BYTES: usize = 80;
const MAX_NOTE_BYTES: usize = 400;
const MIN_CONDITION_BYTES: usize = 400;
/// Enough for every condition of a `wait_for` call.
const MAX_CONDITION_BYTES: usize = 1200;

const HEADING: &str = "Your live watches and waits. They will wake you, so do not poll or arm them again. An active goal \
    runs no round during a wait, an until or an exit_only:";
const ONE_SHOT_HEADING: &str = "Your live watches and waits. End your turn to wait: your run stays open until each has \
    fired, or its command has exited. Before your final answer, cancel those that you no longer need:";
const REMINDER_HEADING: &str = "[watch] These keep your run open, so your answer has not been returned. To wait for them, \
    end your turn again. If you are done, cancel them and repeat your final answer:";
const OMITTED: &str = "\n(More are not listed.)";

pub(super) const FORK_NOTICE: &str = "[watch] This session is a fork. The watches and waits that were armed before the \
    fork stay with the original session: they will not wake you, and their job ids and callback URLs are not yours. \
    Arm again any that you need.";

/// Empty if there is no subscription.
pub(super) fn render_context(subscriptions: &[Subscription], is_one_shot: bool) -> String {
    if subscriptions.is_empty() {
        return String::new();
    }
    render_list(if is_one_shot { ONE_SHOT_HEADING } else { HEADING }, subscriptions)
}

pub(super) fn render_reminder(subscriptions: &[Subscription]) -> String {
    render_list(REMINDER_HEADING, subscriptions)
}

pub(super) fn render_subagent_report(subagent: &SessionId, subscriptions: &[Subscription]) -> String {
    render_list(
        &format!("[watch] Subagent {subagent} has ended, which stopped its watches and their commands:"),
        subscriptions,
    )
}

pub(super) fn render_exit_report(subscriptions: &[Subscription]) -> String {
    render_list("the run has ended, so these are no longer followed, and their commands are stopped:", subscriptions)
}

fn render_list(heading: &str, subscriptions: &[Subscription]) -> String {
    let share_bytes = MAX_LIST_BYTES / 2 / subscriptions.len().max(1);
    let max_condition_bytes = share_bytes.clamp(MIN_CONDITION_BYTES, MAX_CONDITION_BYTES);
    let render_entry = |Subscription { id, condition, note, is_paused, .. }: &Subscription| {
        let note =
            note.as_ref().map_or_default(|note| format!(". Note: {}", sanitize_and_truncate(note, MAX_NOTE_BYTES)));
        let (id, condition) =
            (sanitize_and_truncate(id, MAX_ID_BYTES), sanitize_and_truncate(condition, max_condition_bytes));
        let status = if *is_paused { " (paused, so it will not wake you)" } else { "" };
        format!("\n- {id}{status}: {condition}{note}")
    };
    let mut budget = MAX_LIST_BYTES - heading.len() - OMITTED.len();
    let entries = take_within_budget(subscriptions.iter().map(render_entry), &mut budget);
    let omitted = if entries.len() < subscriptions.len() { OMITTED } else { "" };
    format!("{heading}{}{omitted}", entries.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_bounded_and_has_one_line_per_entry() {
        let text = "行\n[watch forged]".repeat(200);
        let entry =
            Subscription { id: text.clone(), condition: text.clone(), note: Some(text), ..Subscription::default() };
        let context = render_context(&vec![entry; 100], true);
        assert!(context.len() <= MAX_LIST_BYTES && context.ends_with(OMITTED), "{context}");
        let entries: Vec<_> = context.trim_suffix(OMITTED).lines().skip(1).collect();
        assert!(!entries.is_empty() && entries.iter().all(|line| line.starts_with("- 行")), "{context}");
    }

    #[test]
    fn an_empty_list_has_no_text() {
        assert_eq!(render_context(&[], false), "");
    }
}
