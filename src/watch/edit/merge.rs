//! Merges the fields of a call into a watch's arguments.

use serde_json::{Map, Value, json};

use super::transition::Edit;
use crate::common::error::{UserError, bail};
use crate::host::schema::non_blank;
use crate::text::secrets::mask_string;
use crate::watch::arguments::{SourceKind, WatchArguments, to_duration};
use crate::watch::state::{Phase, Readiness, WatchState};

/// They select the source and its permissions, so an edit may only repeat them.
const SOURCE_FIELDS: [&str; 11] = [
    "source",
    "command",
    "path",
    "job_id",
    "workdir",
    "from",
    "every_s",
    "tty",
    "encoding",
    "sandbox_permissions",
    "justification",
];
/// A repeated call that omits these keeps them, like [`SOURCE_FIELDS`].
const RETAINED_FIELDS: [&str; 2] = ["label", "persist"];
/// For these, 0 or false differs from the default.
const FIELDS_WITH_ZERO: [&str; 4] = ["context", "quiet_s", "max_events", "persist"];

pub(crate) struct EditCall {
    /// The call's arguments, without `edit`.
    pub fields: Map<String, Value>,
    /// The call has no `edit`, and repeats the watch's command. Its omitted fields take their defaults.
    pub is_repeated: bool,
    /// The session's working directory.
    pub directory: String,
    /// Whether Auto review allowed the call.
    pub is_reviewed: bool,
}

impl EditCall {
    /// Validates the watch's arguments after the edit. It compiles the patterns, so it must not run on the host's thread.
    pub(crate) fn compile_edit(&self, state: &WatchState) -> Result<Edit, UserError> {
        let old = &state.arguments;
        let mut arguments = WatchArguments::from_call(self.merge_fields(state).into())?;
        arguments.resolve_paths(&self.directory)?;
        if let Some(field) = find_changed_source_field(old, &arguments) {
            let job = state.job.as_ref().map_or("the watch", |job| job.as_str());
            let alternative = if self.is_repeated { ", or give another `label` to run a second copy" } else { "" };
            bail!("`{field}` of a running watch cannot be changed; job_kill {job} and call watch again{alternative}.");
        }
        arguments.justification.clone_from(&old.justification);
        // The reviewer has seen the source only if this call or the earlier, reviewed ones named it.
        arguments.is_reviewed = self.is_reviewed && (self.is_repeated || old.is_reviewed);
        let mut options = arguments.compile_options()?;
        if non_blank(&arguments.label) == non_blank(&old.label) {
            // A file's default label is its path as the first call gave it.
            options.label.clone_from(&state.label);
        }
        let (restarts_timeout, restarts_event_budget) =
            (self.is_repeated || self.has_field("timeout_s"), self.is_repeated || self.has_field("max_events"));
        Ok(Edit { arguments, options, restarts_timeout, restarts_event_budget })
    }

    fn has_field(&self, name: &str) -> bool {
        self.fields.get(name).is_some_and(|value| !value.is_null())
    }

    fn merge_fields(&self, state: &WatchState) -> Map<String, Value> {
        let mut merged = to_fields(&state.arguments);
        let is_source_field = |name: &str| SOURCE_FIELDS.contains(&name);
        if self.is_repeated {
            merged.retain(|name, _| is_source_field(name) || RETAINED_FIELDS.contains(&name.as_str()));
        }
        // A field that has matched already gives way to one that it cannot be combined with.
        let sets_field = |name| self.fields.get(name).is_some_and(has_effect);
        if state.readiness != Readiness::Waiting && (sets_field("until") || sets_field("exit_only")) {
            merged.retain(|name, _| name != "ready" && name != "until_count");
        }
        if matches!(state.phase, Phase::AwaitingExit(_)) && sets_field("ready") {
            merged.retain(|name, _| name != "until" && name != "until_count");
        }
        // `until_count` belongs to the pattern that has met it.
        let (old, is_count_met) = (&state.arguments, state.until_match_count >= state.arguments.get_until_count());
        let (awaited_name, awaited_pattern) = old.get_awaited_field();
        if is_count_met && sets_field(awaited_name) && self.fields[awaited_name] != json!(awaited_pattern) {
            merged.shift_remove("until_count");
        }
        // As in a first call, `match` replaces the default `pattern` of `ready` instead of narrowing it.
        if sets_field("match") && old.has_default_pattern() {
            merged.shift_remove("pattern");
        }
        for (name, value) in &self.fields {
            let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
            let is_kept_if_blank = is_source_field(name) || (self.is_repeated && name == "label");
            if !(value.is_null() || (is_blank && is_kept_if_blank)) {
                merged.insert(name.clone(), value.clone());
            }
        }
        // A field that only qualifies a cleared one is cleared with it.
        for (qualifier, fields) in [("until_count", &["until", "ready"][..]), ("within_s", &["min_count"])] {
            if !self.has_field(qualifier) && !fields.iter().any(|name| merged.get(*name).is_some_and(has_effect)) {
                merged.shift_remove(qualifier);
            }
        }
        merged
    }
}

/// The fields of `arguments` that an edit can change and that are set, as JSON.
pub(crate) fn format_settings(arguments: &WatchArguments) -> String {
    let mut fields = to_fields(arguments);
    fields.retain(|name, value| {
        !SOURCE_FIELDS.contains(&name.as_str()) && (has_effect(value) || FIELDS_WITH_ZERO.contains(&name.as_str()))
    });
    mask_string(Value::from(fields).to_string())
}

fn to_fields(arguments: &WatchArguments) -> Map<String, Value> {
    let Value::Object(mut fields) = json!(arguments) else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

fn has_effect(value: &Value) -> bool {
    ![Value::Null, json!(""), json!(0), json!(false), json!({})].contains(value)
}

fn find_changed_source_field(old: &WatchArguments, new: &WatchArguments) -> Option<&'static str> {
    let differs = |old, new| non_blank(old).map(str::trim) != non_blank(new).map(str::trim);
    let changes = [
        ("source", old.source != new.source),
        ("command", differs(&old.command, &new.command)),
        ("path", differs(&old.path, &new.path)),
        ("job_id", differs(&old.job_id, &new.job_id)),
        ("workdir", differs(&old.workdir, &new.workdir)),
        ("from", old.source != SourceKind::Command && old.get_start_position() != new.get_start_position()),
        ("every_s", to_duration(old.every_s) != to_duration(new.every_s)),
        ("tty", (old.tty == Some(true)) != (new.tty == Some(true))),
        ("encoding", differs(&old.encoding, &new.encoding)),
        ("sandbox_permissions", old.sandbox_permissions != new.sandbox_permissions),
    ];
    changes.into_iter().find_map(|(field, is_changed)| is_changed.then_some(field))
}
