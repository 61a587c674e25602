//! The arguments of `wait_for`, and the validation that is common to all kinds of condition.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::IntoStaticStr;

use crate::common::error::{UserError, bail};
use crate::host::schema::{get_schema, parse_call};
use crate::watch::arguments::validate_note;

/// Each condition's outcome must fit in the one notice.
pub(crate) const MAX_CONDITION_COUNT: usize = 20;
/// Ten years.
const MAX_DURATION_SECONDS: u64 = 315_360_000;

/// The doc comments of the fields are what the model reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WaitForArguments {
    /// Up to 20, each with one of path, port, url, pid, job_id, command, event, after_s, at.
    pub conditions: Vec<ConditionArguments>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_DURATION_SECONDS))]
    pub timeout_s: Option<u64>,
    /// Returned to you.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(extend("synonyms" = {"all": ["and", "every"], "any": ["or", "first", "race"]}))]
pub(crate) enum Mode {
    #[default]
    All,
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConditionArguments {
    /// File or glob, once complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Of path or port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<TargetState>,
    /// Answers 2xx, or status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100, max = 599))]
    pub status: Option<u16>,
    /// Regex on url's body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// Fields of url's JSON or event.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Map<String, Value>>,
    /// Has exited.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = u32::MAX))]
    pub pid: Option<u32>,
    /// Has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// Rerun until it exits 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 31_536_000))]
    pub every_s: Option<u64>,
    /// Type; gets a callback URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 2_592_000))]
    pub lookback_s: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_DURATION_SECONDS))]
    pub after_s: Option<u64>,
    /// ISO time with offset or zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
}

// The awaited state of a path or a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(extend("synonyms" = {
    "exists": ["exist", "present", "created", "ready"],
    "changed": ["change", "modified", "updated"],
    "gone": ["absent", "missing", "deleted", "removed", "exited", "ended"],
    "open": ["opened", "listening", "up"],
    "closed": ["close", "down"],
}))]
pub(crate) enum TargetState {
    Exists,
    Changed,
    Gone,
    Open,
    Closed,
}

/// Displayed as the field that selects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ConditionKind {
    Path,
    Port,
    Url,
    Pid,
    JobId,
    Command,
    Event,
    AfterS,
    At,
}

impl ConditionKind {
    const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    fn get_option_names(self) -> &'static [&'static str] {
        match self {
            Self::Path => &["state"],
            Self::Port => &["host", "state", "every_s"],
            Self::Url => &["status", "pattern", "match", "every_s"],
            Self::Command => &["every_s"],
            Self::Event => &["match", "lookback_s"],
            Self::Pid | Self::JobId | Self::AfterS | Self::At => &[],
        }
    }
}

impl WaitForArguments {
    /// Afterwards each condition has one kind and only that kind's fields, and no field is blank or a placeholder.
    pub(crate) fn from_call(call: Value) -> Result<Self, UserError> {
        check_nesting(&call)?;
        let mut arguments: Self = parse_call(call)?;
        match arguments.conditions.len() {
            0 => bail!(r#"`conditions` is empty; give at least one, such as {{"port":5173}} or {{"after_s":60}}."#),
            count if count > MAX_CONDITION_COUNT => bail!(
                "`conditions` has {count} items, and the limit is {MAX_CONDITION_COUNT}; combine some in a glob or a `command`."
            ),
            _ => {}
        }
        arguments.note.take_if(|note| note.trim().is_empty());
        validate_note(&arguments.note)?;
        for (index, condition) in arguments.conditions.iter_mut().enumerate() {
            condition.normalize_fields().map_err(|error| add_condition_index(index, &error))?;
        }
        Ok(arguments)
    }
}

impl ConditionArguments {
    pub(crate) fn get_kind(&self) -> Result<ConditionKind, UserError> {
        let names = self.get_field_names();
        let is_given = |kind: &ConditionKind| names.iter().any(|name| name == <&str>::from(kind));
        match ConditionKind::ALL.iter().copied().filter(is_given).collect::<Vec<_>>()[..] {
            [kind] => Ok(kind),
            [] => bail!("It names nothing to wait for; give {}.", format_alternatives(ConditionKind::ALL)),
            [first, second @ (ConditionKind::AfterS | ConditionKind::At), ..] if first != ConditionKind::AfterS => {
                bail!(
                    "It has both `{first}` and `{second}`; give each its own item of `conditions`, or use `timeout_s` for a time limit."
                )
            }
            [first, second, ..] => {
                bail!("It has both `{first}` and `{second}`; give each its own item of `conditions`.")
            }
        }
    }

    fn get_field_names(&self) -> Vec<String> {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else { return Vec::new() };
        fields.into_iter().map(|(name, _)| name).collect()
    }

    fn normalize_fields(&mut self) -> Result<(), UserError> {
        let Self { path, host, url, job_id, command, event, at, .. } = self;
        for (name, field) in [
            ("path", path),
            ("host", host),
            ("url", url),
            ("job_id", job_id),
            ("command", command),
            ("event", event),
            ("at", at),
        ] {
            field.take_if(|text| text.trim().is_empty());
            if field.as_ref().is_some_and(|text| text.contains('\0')) {
                bail!("`{name}` contains a NUL character; remove it.");
            }
        }
        let kind = self.get_kind()?;
        self.lookback_s.take_if(|seconds| *seconds == 0 && kind != ConditionKind::Event);
        self.state = self.state.map(|state| resolve_state(kind, state)).transpose()?.flatten();
        let is_foreign =
            |name: &&String| *name != <&str>::from(kind) && !kind.get_option_names().contains(&name.as_str());
        match self.get_field_names().iter().find(is_foreign) {
            Some(name) => Err(describe_foreign_field(kind, name)),
            None => Ok(()),
        }
    }
}

/// Prefixes an error with the condition that it is about.
pub(crate) fn add_condition_index(index: usize, error: &UserError) -> UserError {
    UserError(format!("`conditions[{index}]`: {error}"))
}

/// Explains a field at the wrong level, which the schema would only report as unknown.
fn check_nesting(call: &Value) -> Result<(), UserError> {
    let condition_fields = &get_schema::<ConditionArguments>()["properties"];
    let mut names = call.as_object().into_iter().flat_map(Map::keys);
    if let Some(name) = names.find(|name| condition_fields.get(name).is_some()) {
        bail!(r#"`{name}` is a field of a condition; give it as {{"conditions":[{{"{name}":…}}]}}."#);
    }
    for (index, condition) in call["conditions"].as_array().into_iter().flatten().enumerate() {
        if let Some(name) = ["mode", "timeout_s", "note"].into_iter().find(|name| condition.get(name).is_some()) {
            bail!("`conditions[{index}]`: `{name}` applies to the whole wait; move it beside `conditions`.");
        }
    }
    Ok(())
}

/// Translates `state` to the terms of `kind`. `None` if it only repeats what the kind always waits for.
fn resolve_state(kind: ConditionKind, state: TargetState) -> Result<Option<TargetState>, UserError> {
    use TargetState::{Changed, Closed, Exists, Gone, Open};
    let name = <&str>::from(state);
    match (kind, state) {
        (ConditionKind::Path, Exists | Changed | Gone) => Ok(Some(state)),
        (ConditionKind::Port, Open | Exists) => Ok(Some(Open)),
        (ConditionKind::Port, Closed | Gone) => Ok(Some(Closed)),
        (ConditionKind::Pid | ConditionKind::JobId, Gone | Closed) | (ConditionKind::Url, Open | Exists) => Ok(None),
        (ConditionKind::Path, _) => bail!(r#"`state` of a path must be "exists", "changed" or "gone", not "{name}"."#),
        (ConditionKind::Port, _) => bail!(r#"`state` of a port must be "open" or "closed", not "{name}"."#),
        _ => Err(describe_foreign_field(kind, "state")),
    }
}

fn describe_foreign_field(kind: ConditionKind, name: &str) -> UserError {
    let owners: Vec<_> = ConditionKind::ALL.iter().filter(|owner| owner.get_option_names().contains(&name)).collect();
    let alternative = match (kind, name) {
        (ConditionKind::Path | ConditionKind::JobId, "pattern" | "match") => {
            " To wait for a line, call watch with `until`."
        }
        (ConditionKind::Command, "pattern" | "match") => {
            " Make the command exit 0 only on a match, or call watch with `every_s` and `until`."
        }
        _ => "",
    };
    UserError(format!("`{name}` applies to {}, not to `{kind}`; remove it.{alternative}", format_alternatives(&owners)))
}

fn format_alternatives(names: &[impl Display]) -> String {
    let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    match &names[..] {
        [rest @ .., last] if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalize_call(call: Value) -> Result<Value, String> {
        WaitForArguments::from_call(call).map(|arguments| json!(arguments)).map_err(|error| error.0)
    }

    #[test]
    fn placeholders_count_as_omitted() {
        let condition = json!({
            "path": "", "port": 5173, "host": " ", "state": "", "url": null, "status": 0, "pattern": "", "match": {},
            "pid": 0, "job_id": "", "command": "", "every_s": 0, "event": "", "lookback_s": 0, "after_s": "0", "at": "",
        });
        let call = json!({"conditions": [condition], "mode": "", "timeout_s": 0, "note": " "});
        assert_eq!(normalize_call(call), Ok(json!({"conditions": [{"port": 5173}]})));
    }

    #[test]
    fn unambiguous_variants_are_converted() {
        for (condition, expected) in [
            (json!({"port": "5173", "state": "Listening"}), json!({"port": 5173, "state": "open"})),
            (json!({"port": 80, "state": "gone"}), json!({"port": 80, "state": "closed"})),
            (json!({"pid": " 42 ", "state": "exited"}), json!({"pid": 42})),
            (json!({"path": "123", "state": "deleted"}), json!({"path": "123", "state": "gone"})),
            (json!({"after_s": 60.0}), json!({"after_s": 60})),
            (json!({"event": "a", "lookback_s": 0}), json!({"event": "a", "lookback_s": 0})),
            (
                json!({"event": "a", "match": r#"{"id":"7","b":""}"#}),
                json!({"event": "a", "match": {"id": "7", "b": ""}}),
            ),
        ] {
            for conditions in [json!([condition]), json!(json!([condition]).to_string()), condition] {
                let call = json!({"conditions": conditions, "mode": "first"});
                assert_eq!(normalize_call(call), Ok(json!({"conditions": [expected], "mode": "any"})));
            }
        }
    }

    #[test]
    fn an_invalid_condition_is_refused_with_its_index_and_the_fix() {
        for (condition, expected) in [
            (
                json!({"host": "db"}),
                "give `path`, `port`, `url`, `pid`, `job_id`, `command`, `event`, `after_s` or `at`.",
            ),
            (json!({"path": "a", "port": 1}), "both `path` and `port`; give each its own item"),
            (json!({"path": "a", "after_s": 1}), "use `timeout_s` for a time limit"),
            (json!({"pid": 1, "host": "db"}), "`host` applies to `port`, not to `pid`; remove it."),
            (json!({"path": "a", "pattern": "b"}), "call watch with `until`"),
            (json!({"port": 1, "match": {"a": 1}}), "`match` applies to `url` or `event`, not to `port`"),
            (json!({"pid": 1, "state": "exists"}), "`state` applies to `path` or `port`, not to `pid`"),
            (json!({"path": "a", "state": "closed"}), r#"must be "exists", "changed" or "gone", not "closed"."#),
            (json!({"port": 70_000}), "must be a whole number from 1 to 65535, not 70000."),
            (json!({"port": "http"}), r#"from 1 to 65535, not "http"."#),
            (json!({"pid": 1_u64 << 32}), "must be a whole number from 1 to 4294967295"),
            (json!({"command": "a\0"}), "`command` contains a NUL character"),
            (json!({"port": 1, "timeout_s": 5}), "`timeout_s` applies to the whole wait"),
        ] {
            let error = normalize_call(json!({"conditions": [{"port": 1}, condition]})).unwrap_err();
            assert!(error.starts_with("`conditions[1]") && error.contains(expected), "{error}");
        }
    }

    #[test]
    fn an_invalid_call_is_refused_with_the_fix() {
        let build_conditions = |count| vec![json!({"port": 1}); count];
        assert!(normalize_call(json!({"conditions": build_conditions(MAX_CONDITION_COUNT)})).is_ok());
        for (call, expected) in [
            (json!({}), "`conditions` is missing"),
            (json!({"conditions": []}), "`conditions` is empty"),
            (json!({"conditions": build_conditions(21)}), "has 21 items, and the limit is 20"),
            (json!({"port": 1}), r#"give it as {"conditions":[{"port":…}]}."#),
            (json!({"conditions": build_conditions(1), "note": "a".repeat(1001)}), "`note` exceeds 1000 bytes"),
        ] {
            let error = normalize_call(call).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
