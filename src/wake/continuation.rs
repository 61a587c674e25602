//! Prompts an agent to continue a turn that was interrupted when the host stopped.

use std::sync::Arc;

use super::delivery::{Delivery, has_continuation_prefix, has_plugin_prefix};
use super::dispatcher::Dispatcher;
use crate::common::time::UnixMillis;
use crate::host::{Agents, HostError, SessionId, Turn};
use crate::store::Writer;
use crate::text::sanitize_line;

const MAX_LISTED_ITEMS: usize = 8;

/// The stored record that shows that a turn may have been interrupted.
#[derive(Clone, Copy, Debug)]
pub(super) enum Interruption {
    /// A row of `open_turns`, which a clean stop deletes. The caller limits consecutive continuations.
    Crash,
    /// The session's `has_open_wake`, which a clean stop keeps.
    OpenWake { active_at: UnixMillis },
}

/// Returns whether a continuation is pending. The message id depends only on the turn, so a turn is continued once.
pub(super) async fn continue_turn(
    dispatcher: &Arc<Dispatcher>,
    id: &SessionId,
    interruption: Interruption,
    persist: impl FnOnce(&dyn Writer) -> rusqlite::Result<()> + Send + 'static,
) -> Result<bool, HostError> {
    let turn = dispatcher.host.get_last_turn(id.clone()).await?;
    if dispatcher.state.lock().is_continuing(id) {
        return Ok(true);
    }
    let Some((text, turn)) = turn.and_then(|turn| Some((render_prompt(&turn, interruption)?, turn))) else {
        return Ok(false);
    };
    let mut delivery = Delivery::new_continuation(text, &format!("{}-{id}", turn.number));
    if let Interruption::OpenWake { active_at } = interruption {
        delivery = dispatcher.defer_if_overdue(id, delivery, active_at);
    }
    dispatcher.enqueue_with(id, delivery, persist);
    Ok(true)
}

/// None if `turn` must not be continued.
fn render_prompt(turn: &Turn, interruption: Interruption) -> Option<String> {
    // A continuation does not count as a wake. Otherwise a turn that crashes the host would repeat indefinitely.
    let is_wake = turn.messages.iter().any(has_plugin_prefix) && !turn.messages.iter().any(has_continuation_prefix);
    let (verb, lost_work) = match interruption {
        Interruption::Crash => ("crashed", " Background jobs and subagents were lost."),
        Interruption::OpenWake { .. } => is_wake.then_some(("stopped", ""))?,
    };
    let warning = format_unknown_outcomes(turn).map_or_default(|warning| format!("\n{warning}"));
    turn.end.is_interrupted().then(|| {
        format!("[watch] The host {verb} in the middle of your last turn. Continue from the messages above.{lost_work}{warning}")
    })
}

/// The warning about tool calls that were running when `turn` was interrupted.
pub(crate) fn format_unknown_outcomes(turn: &Turn) -> Option<String> {
    let tools = format_list(turn.list_interrupted_tools().filter(|_| turn.end.is_interrupted()).map(sanitize_line))?;
    Some(format!("The outcome of your last call to {tools} is unknown; check what it did before you repeat it."))
}

/// Joins the first [`MAX_LISTED_ITEMS`] of `items` and counts the others. None if `items` is empty.
pub(crate) fn format_list(mut items: impl Iterator<Item: ToString>) -> Option<String> {
    let listed: Vec<_> = items.by_ref().take(MAX_LISTED_ITEMS).map(|item| item.to_string()).collect();
    let suffix = Some(items.count()).filter(|count| *count > 0).map_or_default(|count| format!(" (+{count})"));
    (!listed.is_empty()).then(|| listed.join(", ") + &suffix)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OPEN_WAKE: Interruption = Interruption::OpenWake { active_at: UnixMillis(0) };

    fn create_turn(end: &str, message_id: &str) -> Turn {
        let failed_calls = json!([{"tool": "bash", "code": "TOOL_OUTCOME_UNKNOWN"}]);
        let turn = json!({"number": 1, "end": {"kind": end}, "messages": [message_id], "reply": "", "failedCalls": failed_calls});
        serde_json::from_value(turn).unwrap()
    }

    #[test]
    fn a_crash_continues_any_interrupted_turn_and_an_open_wake_only_a_wake() {
        for (end, message_id, expected) in [
            ("interrupted", "dsh-watch-1", [true, true]),
            ("interrupted", "user-1", [true, false]),
            ("interrupted", "dsh-watch-continue-1", [true, false]),
            ("aborted", "dsh-watch-1", [false, false]),
            ("completed", "dsh-watch-1", [false, false]),
        ] {
            let turn = create_turn(end, message_id);
            let actual =
                [Interruption::Crash, OPEN_WAKE].map(|interruption| render_prompt(&turn, interruption).is_some());
            assert_eq!(actual, expected, "{end} {message_id}");
        }
    }

    #[test]
    fn the_prompt_names_the_cause_and_the_interrupted_tools() {
        let turn = create_turn("interrupted", "dsh-watch-1");
        for (interruption, cause) in [(Interruption::Crash, "The host crashed"), (OPEN_WAKE, "The host stopped")] {
            let prompt = render_prompt(&turn, interruption).unwrap();
            assert!(prompt.contains(cause) && prompt.contains("last call to bash is unknown"), "{prompt}");
        }
    }

    #[test]
    fn a_long_list_ends_with_the_omitted_count() {
        assert_eq!(format_list(0..0), None);
        assert_eq!(format_list(0..8).unwrap(), "0, 1, 2, 3, 4, 5, 6, 7");
        assert_eq!(format_list(0..10).unwrap(), "0, 1, 2, 3, 4, 5, 6, 7 (+2)");
    }
}
