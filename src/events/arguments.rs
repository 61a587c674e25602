//! The arguments of `relay_register_waits` and the entries of the config's `waits`, and their validation. The model reads
//! the doc comments of the fields.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::event::MAX_NAME_BYTES;
use super::wait::{WaitSpec, quote_wait_id};
use crate::common::error::{UserError, bail};
use crate::host::schema;
use crate::text::{condition::validate_conditions, sanitize_line};

const MAX_WAITS_PER_CALL: usize = 1000;
const MAX_SUMMARY_CHARS: usize = 8000;
const MAX_SPEC_CHARS: usize = 64_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RegisterArguments {
    pub waits: Vec<WaitArguments>,
    #[serde(default)]
    pub task_summary: String,
    #[serde(default)]
    pub keep_existing: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WaitArguments {
    #[serde(default)]
    wait_id: String,
    /// The event's type; * matches any text, as in ci.*
    expected_event: String,
    /// Dotted paths into the event, each with a value, a list, or {gt,gte,lt,lte,ne,regex,exists}.
    #[serde(rename = "match")]
    conditions: Option<Map<String, Value>>,
    /// Be woken after this long if no event came.
    #[schemars(range(min = 1, max = 315_360_000))]
    timeout_s: Option<u64>,
    /// Stay active after an event.
    repeat: Option<bool>,
    /// Also match events received this long before the wait. Default 300.
    #[schemars(range(max = 2_592_000))]
    lookback_s: Option<u64>,
    /// No other session may get the same event.
    #[serde(default)]
    exclusive: bool,
    phase: Option<String>,
    caused_by: Option<String>,
    prior_exchange: Option<String>,
    actors: Option<Vec<String>>,
    entities: Option<Vec<String>>,
    /// Notes to yourself, returned with the event.
    continuation: Option<Continuation>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Continuation {
    next_action: String,
    success_condition: String,
    on_failure: String,
    on_timeout: String,
    constraints: Vec<String>,
    artifacts: Vec<Artifact>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Artifact {
    kind: String,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl From<WaitArguments> for WaitSpec {
    fn from(wait: WaitArguments) -> Self {
        Self {
            id: if wait.wait_id.trim().is_empty() { String::new() } else { wait.wait_id },
            type_pattern: wait.expected_event.trim().into(),
            conditions: wait.conditions.unwrap_or_default(),
            timeout_s: wait.timeout_s,
            is_repeating: wait.repeat.unwrap_or_default(),
            lookback_s: wait.lookback_s,
            is_exclusive: wait.exclusive,
            notes: crate::json::remove_nulls(json!({
                "phase": wait.phase, "caused_by": wait.caused_by, "prior_exchange": wait.prior_exchange,
                "actors": wait.actors, "entities": wait.entities, "continuation": wait.continuation,
            })),
        }
    }
}

/// Returns the waits, `task_summary` and `keep_existing`.
pub(super) fn parse_registration(arguments: Value) -> Result<(Vec<WaitSpec>, String, bool), UserError> {
    if let Some(field) = ["monitors", "monitor_rearms"].into_iter().find(|field| arguments.get(field).is_some()) {
        bail!("`{field}` is not supported; use the watch tool to follow a file or a command.");
    }
    let RegisterArguments { waits, task_summary, keep_existing } = schema::parse_input(arguments)?;
    if !(1..=MAX_WAITS_PER_CALL).contains(&waits.len()) {
        bail!("`waits` must have 1 to {MAX_WAITS_PER_CALL} waits; to remove all waits, call relay_cancel_waits.");
    }
    if task_summary.chars().count() > MAX_SUMMARY_CHARS {
        bail!("`task_summary` exceeds {MAX_SUMMARY_CHARS} characters; write long notes to a file and give its path.");
    }
    let (specs, mut ids) = (Vec::from_iter(waits.into_iter().map(WaitSpec::from)), HashSet::new());
    for (index, spec) in specs.iter().enumerate() {
        if !spec.id.is_empty() && !ids.insert(&spec.id) {
            bail!("`waits[{index}].wait_id` is used twice in this call; give each wait a unique id.");
        }
        validate_spec(spec, &format!("waits[{index}]"))?;
    }
    Ok((specs, task_summary, keep_existing))
}

/// An entry repeats by default. Its default id is its `expected_event`, which is the same after a restart or an edit.
pub(super) fn parse_declared_waits(entries: Vec<WaitArguments>) -> Result<Vec<WaitSpec>, UserError> {
    let mut indexes = HashMap::new();
    let parse_entry = |(index, entry): (usize, WaitArguments)| {
        let mut spec = WaitSpec::from(WaitArguments { repeat: entry.repeat.or(Some(true)), ..entry });
        validate_spec(&spec, &format!("waits[{index}]"))?;
        if spec.id.is_empty() {
            spec.id.clone_from(&spec.type_pattern);
        }
        if let Some(other) = indexes.insert(spec.id.clone(), index) {
            let id = quote_wait_id(&spec.id);
            bail!("`waits[{index}]` has the same id as `waits[{other}]`, {id}; give each a unique `wait_id`.");
        }
        Ok(spec)
    };
    entries.into_iter().enumerate().map(parse_entry).collect()
}

fn validate_spec(spec: &WaitSpec, field: &str) -> Result<(), UserError> {
    if !(1..=MAX_NAME_BYTES).contains(&spec.type_pattern.len()) {
        bail!("`{field}.expected_event` must be an event type of 1 to {MAX_NAME_BYTES} bytes, such as \"ci.*\".");
    }
    if let Err(error) = validate_conditions(&spec.conditions, false) {
        bail!("`{field}.match` cannot be used: {}.", sanitize_line(&error.to_string()));
    }
    if spec.to_json().to_string().chars().count() > MAX_SPEC_CHARS {
        bail!("`{field}` exceeds {MAX_SPEC_CHARS} characters; write long notes to a file and give its path.");
    }
    Ok(())
}
