//! The arguments of `watch`, and their validation.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, IntoStaticStr};

use crate::common::error::{UserError, bail};
use crate::common::fs::expand_home;
use crate::host::schema::{coerce_value, get_schema, non_blank, parse_input};
use crate::host::{JobId, ProviderKind, SandboxMode};
use crate::tail::StartPosition;
use crate::text::condition::LineConditions;
use crate::text::regex::PatternError;
use crate::text::secrets::mask_string;
use crate::text::{self, Encoding, Filter, Pattern};

/// A quarter of a default notice.
const MAX_NOTE_BYTES: usize = 1000;
/// The `pattern` of a call that has `ready`. It does not match "0 errors", even with `ignore_case`.
const DEFAULT_ERROR_PATTERN: &str = r"[Ee]rror(:| TS)|ERROR\b|⨯";

/// The doc comments of the fields are what the model reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WatchArguments {
    /// Needed only for browser.
    #[serde(default)]
    pub source: SourceKind,
    /// Shell command to run and watch. Keep it in the foreground.
    pub command: Option<String>,
    /// File or glob to follow. It may not exist yet, and may be rotated.
    pub path: Option<String>,
    /// A background job that is already running.
    pub job_id: Option<String>,
    /// Job id of a running watch to change; give only what changes.
    #[serde(skip_serializing)]
    pub edit: Option<String>,
    pub workdir: Option<String>,
    /// JavaScript regex; only matching lines wake you. Default: every line, or none if until is given.
    pub pattern: Option<String>,
    /// Conditions on the fields of a JSON or logfmt line, or on pattern's named groups: {"level":["error","fatal"],
    /// "res.ms":{"gt":500}}. Operators: gt, gte, lt, lte, ne, regex, exists.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Map<String, Value>>,
    /// new: wake only for a new kind of matching line, or a spike. Default: every match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_on: Option<WakeOn>,
    /// Wake only at this many matches within within_s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_s: Option<u64>,
    /// Regex of lines to ignore.
    pub exclude: Option<String>,
    /// Regex; a match wakes you at once and stops the matching. Match failure as well as success.
    pub until: Option<String>,
    /// Wait for the Nth match of until or ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until_count: Option<u64>,
    /// Regex; its first match wakes you, and pattern (default: errors) goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<String>,
    pub ignore_case: Option<bool>,
    /// Lines around each match. Default: its block.
    #[schemars(range(max = 50))]
    pub context: Option<usize>,
    /// Default: start for a job, otherwise end.
    pub from: Option<FromArgument>,
    /// Run the command at this interval and report only what changed.
    #[schemars(range(max = 31_536_000))]
    pub every_s: Option<u64>,
    /// Wake once if nothing matches for this long; 0 is never.
    pub quiet_s: Option<u64>,
    /// Stop matching after this long.
    pub timeout_s: Option<u64>,
    /// Notices before only until or an exit wakes you; 0 is no limit.
    pub max_events: Option<u64>,
    /// Wake only at the command's exit.
    pub exit_only: Option<bool>,
    /// Give the command a terminal, if it buffers or needs one.
    pub tty: Option<bool>,
    /// Run the command again after a host restart, if that is safe. Default: only with every_s.
    pub persist: Option<bool>,
    /// If not UTF-8, such as gbk.
    pub encoding: Option<String>,
    /// Name in notices.
    pub label: Option<String>,
    /// Why you wait and what to do when it fires; returned to you then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// With justification, as for the shell tool: only after a sandbox denial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_permissions: Option<SandboxPermissions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub justification: Option<String>,
    /// Not an argument: whether Auto review allowed the call that had these arguments.
    #[serde(skip)]
    pub is_reviewed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SandboxPermissions {
    WorkspaceWrite,
    DangerFullAccess,
}

impl From<SandboxPermissions> for SandboxMode {
    fn from(permissions: SandboxPermissions) -> Self {
        match permissions {
            SandboxPermissions::WorkspaceWrite => Self::WorkspaceWrite,
            SandboxPermissions::DangerFullAccess => Self::DangerFullAccess,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WakeOn {
    Match,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FromArgument {
    Start,
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum SourceKind {
    #[default]
    Command,
    File,
    Job,
    Browser,
    // For `wait_for` only. A doc comment here would turn the schema into a `oneOf`, which the host refuses.
    #[serde(skip)]
    Wait,
}

/// The validated arguments that select a source.
pub(crate) enum SourceSpec {
    Command(CommandSpec),
    File { path: String, start: StartPosition },
    Job { id: JobId, start: StartPosition },
    Browser { start: StartPosition },
}

pub(crate) struct CommandSpec {
    pub line: String,
    pub workdir: String,
    pub tty: bool,
    pub interval: Option<Duration>,
    /// Whether its output is in another encoding than UTF-8.
    pub needs_raw_bytes: bool,
    pub requested_mode: Option<SandboxMode>,
    pub justification: Option<String>,
}

impl CommandSpec {
    /// A custom provider offers only decoded text from pipes.
    pub(super) fn check_provider(&self, shell: ProviderKind) -> Result<(), UserError> {
        match shell {
            ProviderKind::Missing => bail!("This session has no shell provider; watch a background job instead."),
            ProviderKind::Custom if self.tty => bail!("This session's shell provider has no terminal; remove `tty`."),
            ProviderKind::Custom if self.needs_raw_bytes => {
                bail!("This session's shell provider returns only UTF-8; remove `encoding`, and pipe through iconv.")
            }
            _ => Ok(()),
        }
    }
}

/// The validated arguments that apply to every source.
pub(crate) struct ScanOptions {
    pub filter: Arc<Filter>,
    /// Replaces `filter` once `ready` has matched.
    pub filter_after_ready: Option<Arc<Filter>>,
    /// The match of `until` or `ready` that fires, from 1.
    pub until_count: u64,
    pub encoding: Option<Encoding>,
    pub label: String,
}

impl WatchArguments {
    /// Parses the arguments of a call, infers `source` and applies the defaults. An empty string counts as omitted.
    pub(super) fn from_call(mut call: Value) -> Result<Self, UserError> {
        coerce_value(&mut call, get_schema::<Self>());
        let has_source = !call["source"].is_null();
        let mut arguments: Self = parse_input(call)?;
        if non_blank(&arguments.edit).is_some() {
            bail!("`edit` applies only to a running watch of an agent; remove it.");
        }
        if !has_source {
            arguments.source = arguments.infer_source()?;
        }
        arguments.apply_ready_defaults();
        Ok(arguments)
    }

    /// The fields of `call`, converted to their types. Unlike [`Self::from_call`] it keeps the empty ones, with which
    /// an edit clears a field.
    pub(super) fn coerce_fields(call: &Value) -> Map<String, Value> {
        let (mut fields, schemas) =
            (call.as_object().cloned().unwrap_or_default(), &get_schema::<Self>()["properties"]);
        fields.iter_mut().for_each(|(name, value)| coerce_value(value, &schemas[name]));
        fields
    }

    /// A server is followed for as long as it runs, and only its errors matter.
    pub(super) fn apply_ready_defaults(&mut self) {
        if self.has_ready() {
            if !self.has_pattern() {
                self.pattern = Some(DEFAULT_ERROR_PATTERN.into());
            }
            self.max_events.get_or_insert(0);
        }
    }

    /// Validates all arguments. It compiles the patterns, so it must not run on the host's thread.
    pub(super) fn compile_options(&self) -> Result<ScanOptions, UserError> {
        let source = self.to_source_spec()?;
        validate_note(&self.note)?;
        if self.has_ready() && (self.has_until() || self.exit_only == Some(true) || to_duration(self.every_s).is_some())
        {
            bail!("`ready` cannot be used with `until`, `exit_only` or `every_s`; use `until` to wait for one line.");
        }
        self.check_triggers()?;
        let (until_field, until) = self.get_awaited_field();
        let filter = Filter {
            until: self.compile_pattern(until_field, until, Pattern::for_matching)?,
            ..self.compile_filter()?
        };
        let filter_after_ready = self.has_ready().then(|| self.compile_filter().map(Arc::new)).transpose()?;
        let excludes_all = |exclude: &Pattern| exclude.matches_every_line() || self.exclude == self.pattern;
        if filter.exclude.as_ref().is_some_and(excludes_all) && !self.has_until() && self.exit_only != Some(true) {
            bail!("`exclude` matches every line that could wake you; narrow it, and check it for a stray `|`.");
        }
        let label = text::sanitize_line(non_blank(&self.label).unwrap_or_else(|| match &source {
            SourceSpec::Command(command) => command.line.split_whitespace().next().unwrap_or_default(),
            SourceSpec::File { path, .. } => path,
            SourceSpec::Job { id, .. } => id.as_str(),
            SourceSpec::Browser { .. } => self.source.into(),
        }));
        Ok(ScanOptions {
            label: mask_string(label),
            filter: Arc::new(filter),
            filter_after_ready,
            until_count: self.get_until_count(),
            encoding: self.parse_encoding()?,
        })
    }

    pub(super) fn to_source_spec(&self) -> Result<SourceSpec, UserError> {
        for (field, value) in [("command", &self.command), ("path", &self.path), ("workdir", &self.workdir)] {
            if value.as_ref().is_some_and(|text| text.contains('\0')) {
                bail!("`{field}` contains a NUL character; remove it.");
            }
        }
        let (source, workdir) = (self.source, non_blank(&self.workdir));
        let (command, path, job) = (non_blank(&self.command), non_blank(&self.path), non_blank(&self.job_id));
        let (tty, exit_only) = (self.tty == Some(true), self.exit_only == Some(true));
        let interval = to_duration(self.every_s);
        let source_fields = [
            ("command", SourceKind::Command, command.is_some()),
            ("workdir", SourceKind::Command, workdir.is_some()),
            ("tty", SourceKind::Command, tty),
            ("exit_only", SourceKind::Command, exit_only),
            ("every_s", SourceKind::Command, interval.is_some()),
            ("sandbox_permissions", SourceKind::Command, self.sandbox_permissions.is_some()),
            ("path", SourceKind::File, path.is_some()),
            ("job_id", SourceKind::Job, job.is_some()),
        ];
        if let Some((field, kind, _)) = source_fields.iter().find(|(_, kind, is_set)| *is_set && *kind != source) {
            bail!("`{field}` is for source \"{kind}\"; remove it to watch a {source}.");
        }
        if exit_only && interval.is_some() {
            bail!("`exit_only` cannot be used with `every_s`, which never exits; use `until` instead.");
        }
        let require = |field, value: Option<&str>| match value {
            Some(value) => Ok(value.to_owned()),
            None => Err(UserError(format!("`{field}` is missing; source \"{source}\" needs one."))),
        };
        let start = self.get_start_position();
        Ok(match source {
            SourceKind::Command => SourceSpec::Command(CommandSpec {
                line: require("command", command)?,
                workdir: workdir.unwrap_or_default().into(),
                tty,
                interval,
                needs_raw_bytes: self.parse_encoding()?.is_some_and(|encoding| encoding.name() != "UTF-8"),
                requested_mode: self.sandbox_permissions.map(Into::into),
                justification: non_blank(&self.justification).map(Into::into),
            }),
            SourceKind::File => SourceSpec::File { path: require("path", path)?, start },
            SourceKind::Job => SourceSpec::Job { id: require("job_id", job)?.trim().into(), start },
            SourceKind::Browser => SourceSpec::Browser { start },
            SourceKind::Wait => bail!("A wait has conditions, and no source; call wait_for."),
        })
    }

    /// A job defaults to its start, because the line may have been written before the call.
    pub(super) fn get_start_position(&self) -> StartPosition {
        match (self.from, self.source) {
            (Some(FromArgument::Start), _) | (None, SourceKind::Job) => StartPosition::Beginning,
            _ => StartPosition::End,
        }
    }

    /// Makes `workdir` or `path` absolute. Symlinks are not resolved, so that a change of their target is detected.
    pub(super) fn resolve_paths(&mut self, cwd: &str) -> Result<(), UserError> {
        let field = match self.source {
            SourceKind::Command => &mut self.workdir,
            SourceKind::File => &mut self.path,
            SourceKind::Job | SourceKind::Browser | SourceKind::Wait => return Ok(()),
        };
        let path = non_blank(field).unwrap_or(".");
        let Some(path) = expand_home(Path::new(path)) else {
            bail!("The home directory in {path} is unknown; give an absolute path.")
        };
        *field = Some(Path::new(cwd).join(path).components().collect::<PathBuf>().to_string_lossy().into());
        Ok(())
    }

    /// Whether the watch has a process that keeps running after matching has stopped.
    pub(super) fn owns_process(&self) -> bool {
        self.source == SourceKind::Command && to_duration(self.every_s).is_none()
    }

    /// Whether lines are buffered until `until` matches or the command exits, and wake nobody before that.
    pub(super) fn buffers_lines(&self) -> bool {
        self.exit_only == Some(true) || (!self.has_pattern() && self.has_until() && !self.has_trigger())
    }

    pub(super) fn wakes_on_new(&self) -> bool {
        self.wake_on == Some(WakeOn::New)
    }

    /// `None` for 0 and 1, which do not restrict the wakes.
    pub(super) fn get_min_count(&self) -> Option<u64> {
        self.min_count.filter(|count| *count > 1)
    }

    pub(super) fn get_until_count(&self) -> u64 {
        self.until_count.unwrap_or(0).max(1)
    }

    /// How a message names the arguments that select lines.
    pub(super) fn get_selector_name(&self) -> &'static str {
        match (non_empty(&self.pattern), self.has_conditions()) {
            (Some(_), true) => "`pattern` with `match`",
            (None, true) => "`match`",
            (_, false) => "`pattern`",
        }
    }

    /// Whether `pattern` or `match` selects lines.
    pub(super) fn has_pattern(&self) -> bool {
        non_empty(&self.pattern).is_some() || self.has_conditions()
    }

    /// Whether `pattern` is the one that `ready` implies.
    pub(super) fn has_default_pattern(&self) -> bool {
        self.pattern.as_deref() == Some(DEFAULT_ERROR_PATTERN)
    }

    fn has_conditions(&self) -> bool {
        self.conditions.as_ref().is_some_and(|conditions| !conditions.is_empty())
    }

    pub(super) fn has_until(&self) -> bool {
        non_empty(&self.until).is_some()
    }

    /// The name and the value of the argument that is the filter's `until`.
    pub(super) fn get_awaited_field(&self) -> (&'static str, &Option<String>) {
        if self.has_ready() { ("ready", &self.ready) } else { ("until", &self.until) }
    }

    pub(super) fn has_ready(&self) -> bool {
        non_empty(&self.ready).is_some()
    }

    /// Whether the awaited wake depends on a pattern, so that output alone does not show that it will come.
    pub(super) fn awaits_match(&self) -> bool {
        let is_filtered = self.has_pattern() || non_empty(&self.exclude).is_some();
        self.has_until() || (is_filtered && self.exit_only != Some(true))
    }

    /// Whether only some of the matching lines wake the agent.
    fn has_trigger(&self) -> bool {
        self.wakes_on_new() || self.get_min_count().is_some()
    }

    fn infer_source(&self) -> Result<SourceKind, UserError> {
        let fields =
            [(&self.command, SourceKind::Command), (&self.path, SourceKind::File), (&self.job_id, SourceKind::Job)];
        let Some(source) = fields.into_iter().find_map(|(field, source)| non_blank(field).and(Some(source))) else {
            bail!(
                "`source` is missing; give `command`, `path`, `job_id` or source \"browser\", or `edit` with a job id."
            )
        };
        Ok(source)
    }

    fn check_triggers(&self) -> Result<(), UserError> {
        if self.get_until_count() > 1 && !self.has_until() && !self.has_ready() {
            bail!(
                "`until_count` needs `until` or `ready`; to wake at that many matches of `pattern`, use `min_count`."
            );
        }
        if to_duration(self.within_s).is_some() && self.min_count.unwrap_or(0) == 0 {
            bail!("`within_s` needs `min_count`; for a time limit use `timeout_s`, and for no match use `quiet_s`.");
        }
        if self.exit_only == Some(true) && self.has_trigger() {
            bail!(
                "`exit_only` cannot be used with `min_count` or wake_on \"new\"; remove it, as an exit always wakes you."
            );
        }
        Ok(())
    }

    fn compile_filter(&self) -> Result<Filter, UserError> {
        Ok(Filter {
            pattern: self.compile_pattern("pattern", &self.pattern, Pattern::for_matching)?,
            exclude: self.compile_pattern("exclude", &self.exclude, Pattern::for_excluding)?,
            conditions: LineConditions::compile(
                self.conditions.as_ref(),
                non_empty(&self.pattern),
                self.ignore_case == Some(true),
            )
            .map_err(|error| UserError(text::sanitize_line(&format!("`match` cannot be used: {error}."))))?,
            until: None,
            context: self.context,
        })
    }

    fn compile_pattern(
        &self,
        field: &str,
        source: &Option<String>,
        compile: fn(&str, bool) -> Result<Pattern, PatternError>,
    ) -> Result<Option<Pattern>, UserError> {
        let compiled = non_empty(source).map(|source| compile(source, self.ignore_case == Some(true))).transpose();
        compiled.map_err(|error| UserError(text::sanitize_line(&format!("`{field}` cannot be used: {error}."))))
    }

    fn parse_encoding(&self) -> Result<Option<Encoding>, UserError> {
        let Some(label) = non_blank(&self.encoding) else { return Ok(None) };
        let Some(encoding) = Encoding::for_label(label) else {
            bail!("`encoding` {label:?} is unknown; use a WHATWG label such as utf-8, gbk, big5 or utf-16le.")
        };
        if self.tty == Some(true) && encoding.name() != "UTF-8" {
            bail!("`encoding` cannot be used with `tty`, whose output the host reads as UTF-8; remove one of them.");
        }
        Ok(Some(encoding))
    }
}

pub(super) fn validate_note(note: &Option<String>) -> Result<(), UserError> {
    if note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
        bail!("`note` exceeds {MAX_NOTE_BYTES} bytes; write long notes to a file and give its path.");
    }
    Ok(())
}

/// Unlike other fields, a pattern that consists of spaces is not omitted.
fn non_empty(pattern: &Option<String>) -> Option<&str> {
    pattern.as_deref().filter(|source| !source.is_empty())
}

/// Treats 0 as omitted, because models often send 0 for a field that they do not want to set.
pub(super) fn to_duration(seconds: Option<u64>) -> Option<Duration> {
    seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs)
}
