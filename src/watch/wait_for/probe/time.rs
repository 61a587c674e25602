//! A point in time.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Timestamp, civil};

use super::traits::{Condition, Probe, ProbeContext};
use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;
use crate::text::{sanitize_line, truncate_end};
use crate::watch::runtime::CLOCK_CHECK_INTERVAL;
use crate::watch::wait_for::arguments::{ConditionArguments, Mode, WaitForArguments};
use crate::watch::wait_for::observation::{ConditionState, Observation};

const MAX_QUOTED_BYTES: usize = 80;

enum TimeCondition {
    After { seconds: u64 },
    At { text: String, time: UnixMillis },
}

struct TimeProbe {
    due_at: UnixMillis,
    created_at: UnixMillis,
    has_observed: bool,
}

pub(super) fn parse_condition(arguments: &ConditionArguments) -> Result<Box<dyn Condition>, UserError> {
    Ok(Box::new(TimeCondition::parse(arguments)?))
}

/// Refuses a time that `mode` "all" could never reach.
pub(super) fn check_timeout(
    condition: &ConditionArguments,
    wait: &WaitForArguments,
    created_at: UnixMillis,
) -> Result<(), UserError> {
    let is_time = condition.after_s.is_some() || condition.at.is_some();
    let is_required = wait.mode != Some(Mode::Any) || wait.conditions.len() == 1;
    let Some(timeout_s) = wait.timeout_s.filter(|_| is_time && is_required) else { return Ok(()) };
    let delay = TimeCondition::parse(condition)?.get_due_time(created_at).duration_since(created_at);
    if delay > Duration::from_secs(timeout_s) {
        let seconds = delay.as_millis().div_ceil(1000);
        bail!(
            "It holds in {seconds} s, after `timeout_s` ({timeout_s}) has ended the wait; raise or remove `timeout_s`."
        );
    }
    Ok(())
}

impl TimeCondition {
    fn parse(arguments: &ConditionArguments) -> Result<Self, UserError> {
        let Some(text) = arguments.at.as_deref().map(str::trim) else {
            return Ok(Self::After { seconds: arguments.after_s.unwrap_or_default() });
        };
        let time = parse_time(text, TimeZone::system).map_err(|reason| {
            UserError(sanitize_line(&format!("`at` {:?} {reason}.", truncate_end(text, MAX_QUOTED_BYTES))))
        })?;
        Ok(Self::At { text: text.into(), time: UnixMillis(time.as_millisecond()) })
    }

    fn get_due_time(&self, created_at: UnixMillis) -> UnixMillis {
        match self {
            Self::After { seconds } => created_at + Duration::from_secs(*seconds),
            Self::At { time, .. } => *time,
        }
    }
}

impl Condition for TimeCondition {
    fn describe(&self) -> String {
        match self {
            Self::After { seconds } => format!("after {seconds} s"),
            Self::At { text, .. } => format!("at {text}"),
        }
    }

    fn open(self: Box<Self>, context: ProbeContext) -> BoxFuture<'static, Result<Box<dyn Probe>, UserError>> {
        let created_at = context.created_at;
        let probe = TimeProbe { due_at: self.get_due_time(created_at), created_at, has_observed: false };
        async { Ok(Box::new(probe) as Box<dyn Probe>) }.boxed()
    }
}

impl TimeProbe {
    fn get_observation(&self, now: UnixMillis) -> Observation {
        let (due, call) = (format_time(self.due_at), format_time(self.created_at));
        let (state, summary) = if self.due_at < self.created_at {
            (ConditionState::Met, format!("{due} was already in the past at the call ({call})"))
        } else if self.due_at <= now {
            (ConditionState::Met, format!("reached at {due}"))
        } else {
            (ConditionState::Pending, format!("due at {due}"))
        };
        Observation { state, summary, ..Observation::default() }
    }
}

impl Probe for TimeProbe {
    fn observe(&mut self) -> BoxFuture<'_, Observation> {
        async {
            if !std::mem::replace(&mut self.has_observed, true) {
                return self.get_observation(UnixMillis::now());
            }
            while UnixMillis::now() < self.due_at {
                tokio::time::sleep(self.due_at.duration_since(UnixMillis::now()).min(CLOCK_CHECK_INTERVAL)).await;
            }
            self.get_observation(self.due_at)
        }
        .boxed()
    }

    fn observe_at_deadline(&mut self) -> BoxFuture<'_, Option<Observation>> {
        async { Some(self.get_observation(UnixMillis::now())) }.boxed()
    }

    fn get_occurrence_time(&self) -> Option<UnixMillis> {
        Some(self.due_at.max(self.created_at))
    }
}

fn format_time(time: UnixMillis) -> String {
    format!("{:.0}", Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX))
}

/// The error continues a sentence that begins with `text`.
fn parse_time(text: &str, get_host_zone: impl Fn() -> TimeZone) -> Result<Timestamp, String> {
    let annotated = match text.rsplit_once(' ') {
        Some((time, zone)) if zone.starts_with(|first: char| first.is_ascii_alphabetic()) && zone != "Z" => {
            format!("{}[{zone}]", time.trim_end())
        }
        Some((time, zone)) if zone.starts_with(['+', '-', '[', 'Z']) => format!("{}{zone}", time.trim_end()),
        _ => text.into(),
    };
    let format_example = |local| format_zoned_time(local, &get_host_zone());
    let pieces = Pieces::parse(&annotated).ok();
    let Some((local, pieces)) = pieces.and_then(|pieces| Some((pieces.date().to_datetime(pieces.time()?), pieces)))
    else {
        let now = format_example(get_host_zone().to_datetime(Timestamp::now()));
        return Err(format!(
            "is not a date and time with a zone; write it like {now:?}, which is now, or use `after_s`"
        ));
    };
    // The database has `EST` and `CET`, but not with the meaning that they have in a sentence.
    let is_abbreviation =
        |zone: &TimeZone| zone.iana_name().is_some_and(|name| name.len() <= 3 && !["UTC", "GMT"].contains(&name));
    let Some(zone) = pieces.to_time_zone().ok().filter(|zone| !zone.as_ref().is_some_and(is_abbreviation)) else {
        return Err(format!(
            "has an unknown time zone; give an offset or an IANA name, as in {:?}",
            format_example(local)
        ));
    };
    let offset = match (pieces.offset(), zone) {
        (Some(PiecesOffset::Numeric(offset)), Some(zone)) => check_offset(local, offset.offset(), &zone)?,
        (Some(offset), _) => offset.to_numeric_offset(),
        (None, Some(zone)) => find_offset(local, &zone)?,
        (None, None) => return Err(format!("has no time zone; for this machine's, write {:?}", format_example(local))),
    };
    offset.to_timestamp(local).map_err(|_| "is out of range; give an earlier date".into())
}

fn find_offset(local: civil::DateTime, zone: &TimeZone) -> Result<Offset, String> {
    let (problem, before, after) = match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => return Ok(offset),
        AmbiguousOffset::Gap { before, after } => ("does not occur, because the clocks skip it", before, after),
        AmbiguousOffset::Fold { before, after } => ("occurs twice, because the clocks go back", before, after),
    };
    let [before, after] = [before, after].map(|offset| format_zoned_time(local, &TimeZone::fixed(offset)));
    Err(format!("{problem}; write {before:?} or {after:?}"))
}

fn check_offset(local: civil::DateTime, offset: Offset, zone: &TimeZone) -> Result<Offset, String> {
    if offset.to_timestamp(local).is_ok_and(|time| zone.to_offset(time) != offset) {
        return Err("has an offset that its time zone does not have at that time; remove one of them".into());
    }
    Ok(offset)
}

fn format_zoned_time(local: civil::DateTime, zone: &TimeZone) -> String {
    if let Some(name) = zone.iana_name() {
        return format!("{local:.0}[{name}]");
    }
    let offset = match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
    };
    format!("{:.0}", Pieces::from(local).with_offset(offset))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse_in_shanghai(text: &str) -> Result<String, String> {
        parse_time(text, || TimeZone::get("Asia/Shanghai").unwrap()).map(|time| time.to_string())
    }

    #[test]
    fn each_notation_of_a_zone_is_accepted() {
        for text in [
            "2027-03-01T01:00:00Z",
            "2027-03-01 01:00 Z",
            "2027-03-01 01:00 UTC",
            "2027-03-01T09:00:00+08:00",
            "2027-03-01 09:00 +0800",
            "2027-03-01T09:00[Asia/Shanghai]",
            "2027-03-01T09:00 [Asia/Shanghai]",
            "2027-03-01 09:00 Asia/Shanghai",
            "2027-03-01T09:00+08:00[Asia/Shanghai]",
            "2027-03-01T01:00Z[Asia/Shanghai]",
        ] {
            assert_eq!(parse_in_shanghai(text).as_deref(), Ok("2027-03-01T01:00:00Z"), "{text}");
        }
        let second_occurrence = parse_in_shanghai("2026-11-01T01:30-05:00[America/New_York]");
        assert_eq!(second_occurrence.as_deref(), Ok("2026-11-01T06:30:00Z"));
    }

    #[test]
    fn an_ambiguous_time_is_refused_with_the_fix() {
        for (text, expected) in [
            ("2027-03-01 09:00", r#"no time zone; for this machine's, write "2027-03-01T09:00:00[Asia/Shanghai]""#),
            ("09:00", r#"[Asia/Shanghai]", which is now, or use `after_s`"#),
            ("2027-03-01[Asia/Shanghai]", "is not a date and time"),
            ("2027-02-30T09:00Z", "is not a date and time"),
            ("2027-03-01 09:00 CST", "has an unknown time zone"),
            ("2027-07-01 09:00 EST", "has an unknown time zone"),
            ("2027-03-01T09:00+01:00[Asia/Shanghai]", "has an offset that its time zone does not have"),
            ("2026-03-08T02:30[America/New_York]", "the clocks skip it"),
            ("2026-11-01T01:30[America/New_York]", r#""2026-11-01T01:30:00-04:00" or "2026-11-01T01:30:00-05:00""#),
            ("9999-12-31T23:59Z", "is out of range"),
        ] {
            let error = parse_in_shanghai(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn a_required_time_after_the_timeout_is_refused() {
        let check = |condition: Value, mode: &str| {
            let call = json!({"conditions": [condition, {"port": 1}], "mode": mode, "timeout_s": 60});
            let wait = WaitForArguments::from_call(call).unwrap();
            check_timeout(&wait.conditions[0], &wait, UnixMillis(0)).map_err(|error| error.0)
        };
        assert_eq!(check(json!({"after_s": 60}), "all"), Ok(()));
        assert_eq!(check(json!({"after_s": 61}), "any"), Ok(()));
        for condition in [json!({"after_s": 61}), json!({"at": "1970-01-01T00:01:01Z"})] {
            assert!(check(condition, "all").unwrap_err().starts_with("It holds in 61 s, after `timeout_s` (60)"));
        }
    }

    #[test]
    fn a_delay_counts_from_the_call() {
        let created_at = UnixMillis(10_000);
        let due_at = TimeCondition::After { seconds: 60 }.get_due_time(created_at);
        let probe = TimeProbe { due_at, created_at, has_observed: false };
        assert_eq!(probe.get_observation(UnixMillis(69_999)).state, ConditionState::Pending);
        assert_eq!(probe.get_observation(UnixMillis(70_000)).state, ConditionState::Met);
    }

    #[tokio::test]
    async fn a_past_time_holds_at_once_and_is_reported_as_past() {
        let mut probe = TimeProbe { due_at: UnixMillis(0), created_at: UnixMillis(5000), has_observed: false };
        let Observation { state, summary, .. } = probe.observe().await;
        assert_eq!(state, ConditionState::Met);
        assert_eq!(summary, "1970-01-01T00:00:00Z was already in the past at the call (1970-01-01T00:00:05Z)");
    }

    #[tokio::test]
    async fn a_later_observation_resolves_at_the_due_time() {
        let created_at = UnixMillis::now();
        let mut probe = TimeProbe { due_at: created_at + Duration::from_millis(20), created_at, has_observed: true };
        assert_eq!(probe.observe().await.state, ConditionState::Met);
        assert!(UnixMillis::now() >= probe.due_at);
    }
}
