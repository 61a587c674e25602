//! The sentences that the result of an edit adds to the watch's subject. Each starts with the period before it.

use std::time::Duration;

use super::{merge::format_settings, transition::EditEffect};
use crate::watch::arguments::WatchArguments;

/// For a call that repeats the command of a watch, whose job has run for `uptime`.
pub(crate) fn describe_repeated_call(
    old: &WatchArguments,
    new: &WatchArguments,
    job_id: &str,
    uptime: Duration,
) -> String {
    let mut text = if new.owns_process() {
        format!(
            ". This command is still running, so it was not started again: its output and its exit are those of the \
             run that started {} s ago. For a new run, job_kill {job_id} and repeat the call",
            uptime.as_secs()
        )
    } else {
        ". This command is already polled, so no second poll was started".into()
    };
    text += ". To run a second copy, give another `label`";
    let old_settings = format_settings(old);
    if old_settings != format_settings(new) {
        text += &format!(". This call replaced the earlier settings, {old_settings}");
    }
    text
}

pub(crate) fn describe_effect(effect: EditEffect, arguments: &WatchArguments) -> String {
    let (field, count) = (arguments.get_awaited_field().0, effect.until_match_count);
    let mut text = String::new();
    if effect.is_revived {
        text += ". Its matching had stopped, and goes on from now";
    }
    if effect.is_past_ready {
        text += ". `ready` has already matched, and will not wake you again";
    } else if count >= arguments.get_until_count() {
        text += &format!(
            ". `{field}` has already matched {count} time(s), and only a further match wakes you; if that was the \
             outcome that you wait for, continue"
        );
    } else if count > 0 {
        text += &format!(". `{field}` has matched {count} time(s) so far");
    }
    text
}
