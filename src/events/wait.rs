//! A wait, and the rules by which it matches events. No I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::common::diagnostics::LogError;
use crate::common::time::UnixMillis;
use crate::host::{SessionId, WatchId};
use crate::json::{self, PathCache};
use crate::text::condition::Condition;
use crate::text::sanitize_and_truncate;
use crate::text::secrets::mask_secrets;

pub(super) const DEFAULT_LOOKBACK_S: u64 = 300;
const MAX_QUOTED_ID_BYTES: usize = 200;
/// Holds the declared waits and their queue while no session can receive them. A trigger of schema version 3 names it.
pub(super) const UNASSIGNED_SESSION: &str = "(unassigned)";

/// The immutable part of a wait, as its session registered it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WaitSpec {
    /// Empty until the registration, if the caller gave none.
    pub id: String,
    /// An event type in which `*` matches any text.
    pub type_pattern: String,
    /// Paths into the event, each with a scalar, a list of allowed scalars, or operators.
    pub conditions: Map<String, Value>,
    pub timeout_s: Option<u64>,
    pub is_repeating: bool,
    pub lookback_s: Option<u64>,
    pub is_exclusive: bool,
    /// The fields that are only returned to the agent with the event, such as `continuation`.
    pub notes: Map<String, Value>,
}

impl WaitSpec {
    pub(super) fn matches_type(&self, kind: &str) -> bool {
        let mut parts = self.type_pattern.split('*');
        let Some(rest) = kind.strip_prefix(parts.next().unwrap_or_default()) else { return false };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|rest| rest.ends_with(last))
    }

    #[cfg(test)]
    pub(super) fn matches(&self, kind: &str, body: &mut PathCache<'_>) -> bool {
        self.matches_type(kind) && find_unsatisfied(&self.compile_conditions(), body).is_none()
    }

    /// Whether a sender's ping can match, which would wake a wait for all of its events needlessly.
    pub(super) fn accepts_ping(&self) -> bool {
        !self.type_pattern.contains('*')
    }

    /// Like [`Self::matches_type`], for a stored `kind`, whose secrets are masked.
    pub(super) fn matches_stored_type(&self, kind: &str) -> bool {
        self.matches_type(kind) || mask_secrets(&self.type_pattern) == kind
    }

    /// A registration has validated `conditions`. One that no longer compiles is omitted, so that no event is missed.
    pub(super) fn compile_conditions(&self) -> Vec<Condition> {
        let compile_condition = |(path, expected): (&String, &Value)| {
            // The error quotes the wait, which must not be logged.
            Condition::compile(path, expected, false)
                .map_err(|_| "invalid condition")
                .log_error("compile a stored wait")
        };
        self.conditions.iter().filter_map(compile_condition).collect()
    }

    /// Like [`Self::compile_conditions`], for a stored event. A value also matches its masked form.
    pub(super) fn compile_masked_conditions(&self) -> Vec<Condition> {
        let mut conditions = self.compile_conditions();
        conditions.iter_mut().for_each(Condition::add_masked_values);
        conditions
    }

    /// The fields under the names of the tool's parameters.
    pub(super) fn to_json(&self) -> Value {
        let fields = json::remove_nulls(json!({
            "wait_id": self.id,
            "expected_event": self.type_pattern,
            "match": (!self.conditions.is_empty()).then_some(&self.conditions),
            "timeout_s": self.timeout_s,
            "repeat": self.is_repeating.then_some(true),
            "lookback_s": self.lookback_s,
            "exclusive": self.is_exclusive,
        }));
        fields.into_iter().chain(self.notes.clone()).collect()
    }
}

/// The first of `conditions` that `body` does not satisfy.
pub(super) fn find_unsatisfied<'c>(conditions: &'c [Condition], body: &mut PathCache<'_>) -> Option<&'c Condition> {
    conditions.iter().find(|condition| !condition.matches_nodes(body.get_nodes(condition.get_path())))
}

/// The snake_case variant names are stored in `waits.state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum WaitState {
    Active,
    Cancelled,
    Consumed,
    Superseded,
    TimedOut,
}

#[derive(Clone, Debug)]
pub(crate) struct Wait {
    pub seq: i64,
    pub session: SessionId,
    pub state: WaitState,
    pub spec: WaitSpec,
    pub task_summary: String,
    pub callback_token: Option<String>,
    pub deadline: Option<UnixMillis>,
    pub created_at: UnixMillis,
    /// The end time, if `state` is not `Active`.
    pub updated_at: UnixMillis,
    /// The `wait_for` that has this wait as a condition, until that ends.
    pub owner: Option<WatchId>,
    /// The config declares it, so only an edit of the config can remove it.
    pub is_declared: bool,
}

impl Wait {
    /// The wait matches only events that were received after this time.
    pub(super) fn get_lookback_start(&self) -> UnixMillis {
        self.created_at - Duration::from_secs(self.spec.lookback_s.unwrap_or(DEFAULT_LOOKBACK_S))
    }

    /// False after `deadline`, even if the timeout has not been recorded yet.
    pub(super) fn is_open(&self, now: UnixMillis) -> bool {
        self.state == WaitState::Active && self.deadline.is_none_or(|deadline| deadline > now)
    }

    /// The form in which another plugin or a file receives the wait.
    pub(super) fn to_snapshot(&self, include_summary: bool) -> Value {
        let mut snapshot = self.spec.to_json();
        snapshot["status"] = <&str>::from(self.state).into();
        snapshot["created_at"] = self.created_at.to_iso_string().into();
        if include_summary && !self.task_summary.is_empty() {
            snapshot["task_summary"] = self.task_summary.as_str().into();
        }
        snapshot
    }

    /// The form in a message, which has no empty note. If `has_event`, the event shows what the wait expected.
    pub(super) fn to_description(&self, has_event: bool, include_summary: bool) -> Value {
        let mut description = if has_event { json!({"wait_id": self.spec.id}) } else { self.to_snapshot(false) };
        let Value::Object(fields) = &mut description else { return description };
        fields.retain(|key, _| !self.spec.notes.contains_key(key));
        fields.extend(self.iter_notes());
        if include_summary && !self.task_summary.is_empty() {
            fields.insert("task_summary".into(), self.task_summary.as_str().into());
        }
        description
    }

    pub(super) fn has_notes(&self) -> bool {
        !self.task_summary.is_empty() || self.iter_notes().next().is_some()
    }

    fn iter_notes(&self) -> impl Iterator<Item = (String, Value)> {
        self.spec.notes.iter().filter_map(remove_empty_values)
    }
}

/// `None` if the member's value is empty, or is an object whose members are.
fn remove_empty_values((key, value): (&String, &Value)) -> Option<(String, Value)> {
    let value = match value {
        Value::Object(members) => members.iter().filter_map(remove_empty_values).collect(),
        value => value.clone(),
    };
    (![json!(null), json!(""), json!([]), json!({})].contains(&value)).then(|| (key.clone(), value))
}

pub(super) fn quote_wait_id(id: &str) -> String {
    json!(sanitize_and_truncate(id, MAX_QUOTED_ID_BYTES)).to_string()
}

/// The result of `listWaits`. `waits` must be sorted by session.
pub(super) fn group_by_session(waits: &[Wait]) -> Value {
    let describe_session = |waits: &[Wait]| {
        let newest_summary = waits.iter().max_by_key(|wait| wait.seq).map(|wait| &wait.task_summary);
        let snapshots: Vec<_> = waits.iter().map(|wait| wait.to_snapshot(true)).collect();
        json!({"session_id": waits[0].session, "task_summary": newest_summary, "context": {}, "waits": snapshots})
    };
    waits.chunk_by(|a, b| a.session == b.session).map(describe_session).collect()
}

/// Why a queue entry exists. The serialized names appear in messages and are stored in `arrivals.detail`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Relation {
    Matched,
    TimedOut,
    Conflict,
}

/// The content of a queue entry, other than its event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EntryDetail {
    pub relation: Relation,
    /// The `seq` and id of each wait.
    pub waits: Vec<(i64, String)>,
    pub note: Option<String>,
    /// The reasons that a plugin's router gave.
    pub evidence: Vec<String>,
}

impl EntryDetail {
    pub(super) fn new(relation: Relation, waits: &[&Wait], note: Option<String>) -> Self {
        let waits = waits.iter().map(|wait| (wait.seq, wait.spec.id.clone())).collect();
        Self { relation, waits, note, evidence: Vec::new() }
    }

    pub(super) fn list_wait_ids(&self) -> Vec<String> {
        self.waits.iter().map(|(_, id)| id.clone()).collect()
    }
}
