//! Explains a missed match: the closest waits of an event, or the closest event of a wait.

use rusqlite::{Connection, Result};
use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use super::callback::{build_path_cache, find_stored_mismatch, is_addressed_to};
use crate::events::repository::events::{self, EventRow};
use crate::events::repository::waits;
use crate::events::wait::{Wait, WaitState};
use crate::host::SessionId;
use crate::json::{self, PathCache};
use crate::text;

const MAX_WAITS: i64 = 2000;
const MAX_SCANNED_EVENTS: i64 = 2000;
const MAX_COMPARED_EVENTS: usize = 20;
const MAX_MISMATCHES: usize = 5;
const MAX_SAMPLE_VALUES: usize = 5;
const MAX_VALUE_BYTES: usize = 100;

/// The variants are ordered from the closest match to the furthest.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(crate) enum MismatchCause {
    /// The wait matches, but had already ended.
    Ended {
        #[ts(type = "'consumed' | 'timed_out' | 'superseded' | 'cancelled'")]
        state: &'static str,
    },
    /// The wait matches, but was registered more than `lookback_s` after the event.
    Late,
    Differs {
        path: String,
        expected: Vec<String>,
        found: Vec<String>,
    },
    OtherType {
        expected: String,
    },
}

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Mismatch {
    session: SessionId,
    wait_id: String,
    cause: MismatchCause,
}

pub(crate) fn find_closest_waits(db: &Connection, event: &EventRow) -> Result<Vec<Mismatch>> {
    let mut body = build_path_cache(event);
    let explain_wait = |wait: Wait| {
        Some(Mismatch { cause: find_cause(&wait, event, &mut body)?, session: wait.session, wait_id: wait.spec.id })
    };
    let mut mismatches = Vec::from_iter(waits::list_newest(db, MAX_WAITS)?.into_iter().filter_map(explain_wait));
    mismatches.sort_by(|a, b| a.cause.cmp(&b.cause));
    mismatches.truncate(MAX_MISMATCHES);
    Ok(mismatches)
}

/// The recent event that came closest to the active `wait`. Without a cause, it matches and was not given to `wait`.
pub(crate) fn find_closest_event(db: &Connection, wait: &Wait) -> Result<Option<(EventRow, Option<MismatchCause>)>> {
    let recent = events::list_recent(db, wait.get_lookback_start(), MAX_SCANNED_EVENTS)?;
    let same_type = recent.iter().filter(|(_, kind, _)| wait.spec.matches_stored_type(kind));
    let (conditions, mut closest) = (wait.spec.compile_masked_conditions(), None);
    for (seq, ..) in same_type.take(MAX_COMPARED_EVENTS) {
        let event = events::get(db, *seq, true)?;
        if !is_addressed_to(&event, wait) {
            continue;
        }
        let mut body = build_path_cache(&event);
        let failed_count = conditions
            .iter()
            .filter(|condition| !condition.matches_nodes(body.get_nodes(condition.get_path())))
            .count();
        if closest.as_ref().is_none_or(|(min_count, _)| failed_count < *min_count) {
            let cause = find_difference(wait, &event, &mut body);
            closest = Some((failed_count, (event, cause)));
        }
    }
    match (closest, recent.iter().find(|(_, kind, _)| !wait.spec.matches_stored_type(kind))) {
        (None, Some((seq, ..))) => {
            let cause = MismatchCause::OtherType { expected: wait.spec.type_pattern.clone() };
            Ok(Some((events::get(db, *seq, false)?, Some(cause))))
        }
        (closest, _) => Ok(closest.map(|(_, closest)| closest)),
    }
}

/// `None` if `wait` is unrelated to the event.
fn find_cause(wait: &Wait, event: &EventRow, body: &mut PathCache<'_>) -> Option<MismatchCause> {
    use MismatchCause::*;
    is_addressed_to(event, wait).then_some(())?;
    let is_late = wait.created_at > event.received_at;
    let had_ended = wait.state != WaitState::Active && wait.updated_at <= event.received_at;
    let was_open = !is_late && !had_ended;
    if !wait.spec.matches_type(&event.kind) {
        return was_open.then(|| OtherType { expected: wait.spec.type_pattern.clone() });
    }
    match find_difference(wait, event, body) {
        Some(difference) => was_open.then_some(difference),
        None if is_late => Some(Late),
        // The deadline may have passed before the event, and the timeout been recorded after it.
        None if had_ended || wait.state == WaitState::TimedOut => Some(Ended { state: wait.state.into() }),
        None => None,
    }
}

fn find_difference(wait: &Wait, event: &EventRow, body: &mut PathCache<'_>) -> Option<MismatchCause> {
    let conditions = wait.spec.compile_masked_conditions();
    let condition = find_stored_mismatch(event, body, &conditions)?;
    let path = condition.get_path();
    let expected = match &wait.spec.conditions[path] {
        Value::Array(values) => sample_values(values.iter().filter_map(json::to_canonical_string)),
        value => sample_values([json::to_canonical_string(value).unwrap_or_else(|| value.to_string())]),
    };
    let mut found = sample_values(body.collect_forms(path));
    if found.is_empty() {
        found = sample_values(body.get_nodes(path).iter().map(|node| node.as_str().into()));
    }
    Some(MismatchCause::Differs { path: path.into(), expected, found })
}

fn sample_values(values: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort();
    values.into_iter().take(MAX_SAMPLE_VALUES).map(|value| text::truncate_end(&value, MAX_VALUE_BYTES)).collect()
}
