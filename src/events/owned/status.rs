//! The state of an owned wait, as text for its owner's notice.

use std::path::Path;

use rusqlite::{Connection, Result};
use serde_json::json;

use crate::common::time::UnixMillis;
use crate::events::delivery::render::fit_event;
use crate::events::matching::explain::{MismatchCause, find_closest_event};
use crate::events::repository::events::{self, EventRow};
use crate::events::repository::owned_waits;
use crate::events::wait::{Relation, Wait};
use crate::json::{PathCache, remove_nulls};
use crate::text::truncate_end;

const MAX_EVENT_BYTES: usize = 1500;
/// A notice that several conditions share may truncate a longer event, so its matched fields are also listed before it.
const MAX_SHORT_EVENT_BYTES: usize = 200;
const MAX_QUOTED_NAME_BYTES: usize = 60;
pub(super) const NO_EVENT_SUMMARY: &str = "no matching event";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OwnedWaitOutcome {
    Received,
    /// An event matched, but an exclusive wait of another session did too.
    Conflict,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct OwnedWaitStatus {
    /// With the time at which the wait got it. `None` while the wait is active.
    pub outcome: Option<(OwnedWaitOutcome, UnixMillis)>,
    /// One line, in which the sender's text is quoted.
    pub summary: String,
    /// Untrusted text.
    pub output: String,
}

/// Saves an event that exceeds `MAX_EVENT_BYTES` in `directory`.
pub(crate) fn read_status(db: &Connection, wait: &Wait, directory: &Path) -> Result<OwnedWaitStatus> {
    let Some((event_seq, detail)) = owned_waits::find_reservation(db, wait.seq)? else {
        return describe_closest_event(db, wait);
    };
    let event = events::get(db, event_seq, true)?;
    let mut summary = describe_event(&event);
    if detail.relation == Relation::Conflict {
        summary += " also matched an exclusive wait of another session, so no session received it; narrow `match`";
        let outcome = Some((OwnedWaitOutcome::Conflict, wait.updated_at));
        return Ok(OwnedWaitStatus { outcome, summary, output: String::new() });
    }
    if event.received_at < wait.created_at {
        let age_s = wait.created_at.duration_since(event.received_at).as_secs();
        summary += &format!(", which came {age_s} s before this wait; check that it is not stale");
    }
    let mut fields = json!({"summary": event.summary.as_ref().map(|text| truncate_end(text, MAX_EVENT_BYTES / 5))});
    if event.body.as_str().len() > MAX_SHORT_EVENT_BYTES && !wait.spec.conditions.is_empty() {
        fields["matched"] = format_matched_fields(wait, &event).into();
    }
    let body = fit_event(event, std::slice::from_ref(wait), MAX_EVENT_BYTES, directory, &mut fields);
    // The paths precede the body, so that they survive a further truncation.
    let lines =
        remove_nulls(fields).into_iter().map(|(key, text)| format!("{key}: {}\n", text.as_str().unwrap_or_default()));
    let output = lines.chain([body.as_str().into()]).collect();
    Ok(OwnedWaitStatus { outcome: Some((OwnedWaitOutcome::Received, wait.updated_at)), summary, output })
}

/// Each path of the wait's `match` with the first value that satisfies it. `None` if there is no such value.
fn format_matched_fields(wait: &Wait, event: &EventRow) -> Option<String> {
    let (mut body, mut fields) = (PathCache::new(&event.body), Vec::new());
    for condition in wait.spec.compile_masked_conditions() {
        let path = condition.get_path();
        let value = body.get_nodes(path).iter().find(|node| condition.matches_nodes(std::slice::from_ref(node)));
        fields.extend(value.map(|node| format!("{path} = {}", truncate_end(node.as_str(), MAX_QUOTED_NAME_BYTES))));
    }
    (!fields.is_empty()).then(|| truncate_end(&fields.join(", "), MAX_EVENT_BYTES / 5))
}

fn describe_closest_event(db: &Connection, wait: &Wait) -> Result<OwnedWaitStatus> {
    let (summary, output) = match find_closest_event(db, wait)? {
        None => (NO_EVENT_SUMMARY.into(), String::new()),
        Some((event, Some(MismatchCause::Differs { path, expected, found }))) => (
            format!("{NO_EVENT_SUMMARY}; the closest, {}, differs at {}", describe_event(&event), quote_name(&path)),
            json!({"path": path, "expected": expected, "found": found}).to_string(),
        ),
        Some((event, Some(_))) => {
            (format!("{NO_EVENT_SUMMARY}; the latest has another type: {}", describe_event(&event)), String::new())
        }
        Some((event, None)) => {
            let cause = "matches, but was delivered earlier or routed elsewhere";
            (format!("no new event; {} {cause}", describe_event(&event)), String::new())
        }
    };
    Ok(OwnedWaitStatus { outcome: None, summary, output })
}

fn describe_event(event: &EventRow) -> String {
    format!("{} from {} (id {})", quote_name(&event.kind), quote_name(&event.source), quote_name(&event.id))
}

fn quote_name(name: &str) -> String {
    json!(truncate_end(name, MAX_QUOTED_NAME_BYTES)).to_string()
}
