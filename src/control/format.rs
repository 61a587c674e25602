//! Watches, waits and credits as lines of text, for `/watches` and `dsh-watch status`. No I/O and no clock.

use crate::common::time::UnixMillis;
use crate::events::view::WaitView;
use crate::wake::view::{CreditView, DelayReason};
use crate::watch::view::{ConditionView, WaitProgressView, WatchStatus, WatchView};

const MAX_OUTPUT_LINES: usize = 3;
const UNASSIGNED_NOTE: &str = "its events are held until a conversation is prompted, or the daemon starts";

pub(crate) const ARCHIVED_NOTE: &str = "This session is archived, so its messages are held until it is restored.";

pub(crate) fn get_watch_id(watch: &WatchView) -> &str {
    watch.job.as_ref().map_or(watch.key.as_str(), |job| job.as_str())
}

fn describe_status(status: WatchStatus) -> &'static str {
    match status {
        WatchStatus::Listening => "listening",
        WatchStatus::AwaitingEnd => "waiting for its end",
        WatchStatus::AwaitingExit => "no longer listening; its command is still running",
        WatchStatus::Paused => "paused",
        WatchStatus::Ended => "ended; its last notice is pending",
        WatchStatus::Dormant => "not running; it resumes with its session",
    }
}

pub(crate) fn format_watch(watch: &WatchView, now: UnixMillis) -> String {
    if let Some(wait) = &watch.wait {
        return format_condition_wait(watch, wait, now);
    }
    let state = describe_status(watch.state);
    let subject = watch.subject.as_ref().map_or_default(|subject| format!(" {subject}"));
    let mut lines =
        vec![format!("{} ({}): {state}", get_watch_id(watch), watch.label), format!("{}{subject}", watch.source)];
    let patterns =
        [("pattern", &watch.pattern), ("exclude", &watch.exclude), ("until", &watch.until), ("ready", &watch.ready)];
    lines.extend(patterns.iter().filter_map(|(name, pattern)| Some(format!("{name} /{}/", pattern.as_ref()?))));
    lines.extend(watch.pause_reason.clone());
    let mut counts = format!("{} read, {} matched", watch.activity.lines, watch.activity.matches);
    counts.extend((watch.held > 0).then(|| format!(", {} not sent yet", watch.held)));
    counts.extend(watch.deadline.map(|deadline| format!("; times out {}", format_relative_time(deadline, now))));
    lines.push(counts);
    lines.extend(
        watch
            .activity
            .last_match
            .iter()
            .map(|(at, text)| format!("last match {}: {text}", format_relative_time(*at, now))),
    );
    lines.join("\n  ")
}

fn format_condition_wait(watch: &WatchView, wait: &WaitProgressView, now: UnixMillis) -> String {
    let subject = match wait.conditions.len() {
        1 => "1 condition".into(),
        count => format!("{} of {count} conditions", wait.mode),
    };
    let mut lines = vec![match watch.state {
        WatchStatus::Listening => format!("{}: waiting for {subject}", get_watch_id(watch)),
        status => format!("{} ({subject}): {}", get_watch_id(watch), describe_status(status)),
    }];
    lines.extend(watch.pause_reason.clone());
    for ConditionView { description, state, summary, output } in &wait.conditions {
        let separator = if summary.is_empty() { "" } else { ": " };
        lines.push(format!("{state}: {description}{separator}{summary}"));
        let omitted_count = output.lines().count().saturating_sub(MAX_OUTPUT_LINES);
        lines.extend((omitted_count > 0).then(|| format!("  ({omitted_count} earlier line(s) omitted)")));
        lines.extend(output.lines().skip(omitted_count).map(|line| format!("  > {line}")));
    }
    lines.push(format_wait_times(wait.created_at, watch.deadline, now));
    lines.extend(wait.note.as_ref().map(|note| format!("note: {note}")));
    lines.join("\n  ")
}

fn format_wait_times(created_at: UnixMillis, deadline: Option<UnixMillis>, now: UnixMillis) -> String {
    let deadline =
        deadline.map_or("no deadline".into(), |time| format!("times out {}", format_relative_time(time, now)));
    format!("set {}; {deadline}", format_relative_time(created_at, now))
}

pub(crate) fn format_wait(wait: &WaitView, now: UnixMillis) -> String {
    let mut first =
        format!("{}: waiting for {}{}", wait.id, if wait.repeats { "every " } else { "" }, wait.expected_event);
    first.extend(wait.conditions.iter().map(|conditions| format!(" with {conditions}")));
    let queued = if wait.queued > 0 { format!("; {} event(s) not sent yet", wait.queued) } else { String::new() };
    let mut lines = vec![first, format_wait_times(wait.created_at, wait.deadline, now) + &queued, wait.summary.clone()];
    if wait.is_declared {
        let url = wait.callback_url.as_ref().map_or_default(|url| format!("; callback URL {url}"));
        lines.push(format!("declared in the config{url}"));
        lines.extend(wait.is_unassigned.then(|| UNASSIGNED_NOTE.into()));
    }
    lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n  ")
}

pub(crate) fn format_credits(credits: &CreditView, now: UnixMillis) -> String {
    let mut text = format!("Wake credits: {} of {}.", credits.credits, credits.max_credits);
    if let Some(reason) = credits.delay_reason {
        let cause = match reason {
            DelayReason::Archived => "the session is archived, so they are held until it is restored",
            DelayReason::Busy => "the agent is busy, and reads it at its next step",
            DelayReason::CatchingUp => "other sessions are catching up first",
            DelayReason::Prompt => "the downtime exceeded resumeWindowMs, so they wait for your next message",
            DelayReason::Retry => "the last wake failed",
            DelayReason::Stopped => "you stopped the agent",
            DelayReason::Repeat => "it repeats what the agent has ignored",
            DelayReason::DailyLimit => "maxWakesPerDay is reached",
            DelayReason::Credit => "there is no credit",
        };
        text += &format!(" Notices are delayed: {cause}.");
    }
    text.extend(credits.delayed_until.map(|time| format!(" The next wake is {}.", format_relative_time(time, now))));
    text
}

pub(crate) fn format_relative_time(time: UnixMillis, now: UnixMillis) -> String {
    let duration = match time.0.abs_diff(now.0) / 1000 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    if time > now { format!("in {duration}") } else { format!("{duration} ago") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_wait_view(state: WatchStatus) -> WatchView {
        let conditions = [("met", "path DONE exists", "", ""), ("pending", "url /health", "status 503", "a\nb\nc\nd")];
        let to_view = |(state, description, summary, output): (&str, &str, &str, &str)| ConditionView {
            description: description.into(),
            state: state.into(),
            summary: summary.into(),
            output: output.into(),
        };
        let (note, conditions) = (Some("publish".into()), conditions.map(to_view).into());
        WatchView {
            key: "key".into(),
            session: "session".into(),
            job: Some("wait_for-1".into()),
            label: String::new(),
            source: "wait",
            subject: None,
            pattern: None,
            exclude: None,
            until: None,
            ready: None,
            state,
            pause_reason: None,
            is_auto_armed: false,
            owns_process: false,
            is_elsewhere: false,
            deadline: Some(UnixMillis(60_000)),
            notices_left: None,
            held: 0,
            activity: Default::default(),
            wait: Some(WaitProgressView { mode: "all", note, created_at: UnixMillis(0), conditions }),
        }
    }

    #[test]
    fn a_wait_shows_each_condition_with_its_last_observation() {
        let expected = [
            "wait_for-1: waiting for all of 2 conditions",
            "met: path DONE exists",
            "pending: url /health: status 503",
            "  (1 earlier line(s) omitted)",
            "  > b",
            "  > c",
            "  > d",
            "set 10 s ago; times out in 50 s",
            "note: publish",
        ];
        assert_eq!(format_watch(&create_wait_view(WatchStatus::Listening), UnixMillis(10_000)), expected.join("\n  "));
    }

    #[test]
    fn a_dormant_wait_is_not_shown_as_waiting() {
        let text = format_watch(&create_wait_view(WatchStatus::Dormant), UnixMillis(0));
        assert!(text.starts_with("wait_for-1 (all of 2 conditions): not running;"), "{text}");
    }
}
