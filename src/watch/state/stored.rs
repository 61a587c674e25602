//! The JSON format of `watches.record`. Every later release must read it: never change a key or a tag, and give each
//! new field `#[serde(default)]`. Queries in `repository` also name the keys `standing` and `wait`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::stats::WatchStats;
use super::storage_macros::{Convert, stored_enum, stored_primitives, stored_struct};
use super::watch_state::{Pause, Phase, Readiness, WatchState};
use crate::common::time::UnixMillis;
use crate::host::{JobId, ProcessExit};
use crate::tail::Checkpoint;
use crate::text::LineRole;
use crate::text::failure::FailureReport;
use crate::text::template::{Example, Severity, TemplateGrouper, TemplateId, TemplateRow};
use crate::watch::arguments::{FromArgument, SandboxPermissions, SourceKind, WakeOn, WatchArguments};
use crate::watch::notice::{Alert, AlertReason, Batch, BatchEntry, MessageList, Record, ShownTemplates, Summary};
use crate::watch::source::{PollBaseline, SourceCheckpoint};
use crate::watch::trigger::{
    IdleTimer, KnownTemplates, MatchCounter, NoveltyTrigger, OpenAlert, Storm, TemplateRate, WakeQuota,
};
use crate::watch::wait_for::progress::{ConditionProgress, WaitProgress};
use crate::watch::wait_for::{arguments::Mode, observation::ConditionState};
use crate::watch::{end_reason::EndReason, end_reason::WaitOutcome, scan::WarningKind};

/// The record is saved every second, so it has only about as many rows as a notice can show.
const MAX_STORED_ROWS: usize = 128;
const MAX_STORED_EXAMPLE_BYTES: usize = 24 << 10;
const MAX_STORED_KNOWN_ROWS: usize = 12;

stored_primitives! {
    values: bool, i64, u32, u64, usize, String, Range<usize>, UnixMillis, JobId, Checkpoint, FailureReport, Value, Map<String, Value>, Arc<[(u64, bool)]>,
        (UnixMillis, String), (UnixMillis, u64, u64), (u64, u64), (UnixMillis, u64), [UnixMillis; 5], f64;
    collections: Vec, VecDeque, BTreeSet
}

stored_struct! { StoredWatch for WatchState {
    "arguments" => arguments: StoredArguments,
    "label" => label: String,
    "standing" => auto_arm_entry: Option<String>,
    "phase" => phase: StoredPhase,
    #[serde(default, skip_serializing_if = "is_default")] "readiness" => readiness: StoredReadiness,
    "events_left" => remaining_events: Option<u64>,
    "batch" => batch: StoredBatch,
    "place" => checkpoint: Option<StoredCheckpoint>,
    "last_gists" => last_fingerprints: BTreeSet<u64>,
    #[serde(default, skip_serializing_if = "is_default")] "shown" => shown_templates: StoredShownTemplates,
    "deadline" => deadline: Option<UnixMillis>,
    "silence" => idle_timer: StoredIdleTimer,
    "last_lines" => last_lines: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "failure" => failure: Option<FailureReport>,
    "job" => job: Option<JobId>,
    "known_job" => reported_job: Option<JobId>,
    "pause" => pause: Option<StoredPause>,
    "asides" => status_messages: StoredMessages,
    "has_changed_status" => has_exit_change: bool,
    "cautions" => reported_warnings: BTreeSet<StoredWarningKind>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")] "has_fired" => has_fired: bool,
    #[serde(default)] "activity" => stats: StoredStats,
    #[serde(default, skip_serializing_if = "is_default")] "until_matches" => until_match_count: u64,
    #[serde(default, skip_serializing_if = "is_default")] "counter" => match_counter: StoredMatchCounter,
    #[serde(default, skip_serializing_if = "Option::is_none")] "novelty" => novelty: Option<Box<StoredNovelty>>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "removal" => held_removal_message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "wait" => wait: Option<Box<StoredWait>>,
} skip exemption_quota }

stored_struct! { StoredWait for WaitProgress {
    "call" => call: Value,
    "mode" => mode: StoredMode,
    "created_at" => created_at: UnixMillis,
    "directory" => directory: String,
    "conditions" => conditions: Vec<StoredCondition>,
    #[serde(default, skip_serializing_if = "is_default")] "has_unreported_loss" => has_unreported_loss: bool,
}}

stored_enum! { StoredMode for Mode {
    "all" => All,
    "any" => Any,
}}

stored_struct! { StoredCondition for ConditionProgress {
    "description" => description: String,
    "state" => state: StoredConditionState,
    #[serde(default, skip_serializing_if = "is_default")] "summary" => summary: String,
    #[serde(default, skip_serializing_if = "is_default")] "output" => output: String,
    #[serde(default, skip_serializing_if = "Option::is_none")] "checkpoint" => checkpoint: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "ended_at" => ended_at: Option<UnixMillis>,
}}

stored_enum! { StoredConditionState for ConditionState {
    "pending" => Pending,
    "met" => Met,
    "failed" => Failed,
    "impossible" => Impossible,
}}

stored_enum! { StoredWaitOutcome for WaitOutcome {
    "met" => Met,
    "failed" => Failed,
    "impossible" => Impossible,
    "timed_out" => TimedOut,
}}

stored_struct! { #[serde(deny_unknown_fields)] StoredArguments for WatchArguments {
    "source" => source: StoredSourceKind,
    "command" => command: Option<String>,
    "path" => path: Option<String>,
    "job_id" => job_id: Option<String>,
    "workdir" => workdir: Option<String>,
    "pattern" => pattern: Option<String>,
    "exclude" => exclude: Option<String>,
    "until" => until: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "ready" => ready: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "match" => conditions: Option<Map<String, Value>>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "wake_on" => wake_on: Option<StoredWakeOn>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "min_count" => min_count: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "within_s" => within_s: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "until_count" => until_count: Option<u64>,
    "ignore_case" => ignore_case: Option<bool>,
    "context" => context: Option<usize>,
    "from" => from: Option<StoredFromArgument>,
    "every_s" => every_s: Option<u64>,
    "quiet_s" => quiet_s: Option<u64>,
    "timeout_s" => timeout_s: Option<u64>,
    "max_events" => max_events: Option<u64>,
    "exit_only" => exit_only: Option<bool>,
    "tty" => tty: Option<bool>,
    "persist" => persist: Option<bool>,
    "encoding" => encoding: Option<String>,
    "label" => label: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "note" => note: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    "sandbox_permissions" => sandbox_permissions: Option<StoredSandboxPermissions>,
    #[serde(default, skip_serializing_if = "Option::is_none")] "justification" => justification: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")] "is_reviewed" => is_reviewed: bool,
} skip edit }

stored_enum! { StoredSandboxPermissions for SandboxPermissions {
    "workspace-write" => WorkspaceWrite,
    "danger-full-access" => DangerFullAccess,
}}

stored_enum! { StoredSourceKind for SourceKind {
    "command" => Command,
    "file" => File,
    "job" => Job,
    "browser" => Browser,
    "wait" => Wait,
}}

stored_enum! { StoredWakeOn for WakeOn {
    "match" => Match,
    "new" => New,
}}

stored_enum! { StoredFromArgument for FromArgument {
    "start" => Start,
    "end" => End,
}}

stored_enum! { StoredPhase for Phase {
    "speaking" => Active,
    "muted" => Buffering,
    "deaf" => AwaitingExit(reason: Option<StoredEndReason>),
    "closing" => Closing(reason: StoredEndReason),
    "closed" => Closed,
}}

stored_enum! { #[derive(Default, PartialEq)] StoredReadiness for Readiness {
    #[default] "waiting" => Waiting,
    "matched" => Matched,
    "reported" => Reported,
}}

stored_enum! { StoredEndReason for EndReason {
    "exited" => Exited(exit: StoredExit),
    "spent" => MaxEventsReached,
    "runs_on" => Detached(reason: Box<StoredEndReason>),
    "found" => UntilMatched,
    "timed_out" => TimedOut,
    "job_ended" => JobEnded { "status" => status: String, "detail" => detail: Option<String> },
    "unloaded" => Unloaded,
    "lost" => HostStopped,
    "archived" => SessionArchived,
    "unconfigured" => RemovedFromConfig,
    "refused" => Refused(reason: String),
    "stopped" => StoppedByUser,
    "crashed" => InternalError,
    "wait_ended" => WaitEnded(outcome: StoredWaitOutcome),
}}

stored_enum! { #[serde(untagged)] StoredExit for ProcessExit {
    "code" => Code { "code" => code: i64 },
    "signal" => Signal { "signal" => signal: String },
    "error" => NeverStarted { "error" => error: String },
}}

stored_struct! { StoredBatch for Batch {
    "capacity" => capacity: usize,
    "head" => head: Vec<StoredBatchEntry>,
    "left_out" => omitted_count: u64,
    "tail" => tail: VecDeque<StoredBatchEntry>,
    "head_bytes" => head_bytes: usize,
    "tail_bytes" => tail_bytes: usize,
    "matches" => match_count: u64,
    "gists" => line_fingerprints: BTreeSet<u64>,
    "remarks" => warnings: StoredMessages,
    "undecided" => step_limit_count: u64,
    #[serde(default, skip_serializing_if = "is_empty_summary")] "templates" => omitted: StoredSummary,
    #[serde(default, skip_serializing_if = "Option::is_none")] "started_at" => started_at: Option<UnixMillis>,
} skip reusable_buffer }

stored_struct! { StoredBatchEntry for BatchEntry {
    #[serde(skip_serializing_if = "Option::is_none")] "file" => file: Option<String>,
    "text" => text: String,
    "matched" => matched: Range<usize>,
    "times" => repeat_count: u64,
    "unfinished" => is_partial: bool,
    #[serde(default, skip_serializing_if = "is_default")] "role" => role: StoredRole,
    #[serde(default, skip_serializing_if = "is_default")] "is_continuation" => is_continuation: bool,
    #[serde(default, skip_serializing_if = "is_default")] "template_id" => template_id: Option<u64>,
} skip replaced_hash }

stored_enum! { #[derive(Default, PartialEq)] StoredRole for LineRole {
    #[default] "match" => Match,
    "context" => Context,
    "until" => Until,
}}

stored_struct! { #[derive(Default)] StoredSummary for Summary {
    "leading" => leading: StoredRecord,
    "rows" => grouper: Vec<StoredRow>,
    "until" => until_rows: Vec<StoredRow>,
    "open" => open: StoredRecord,
    "has_closed_record" => has_closed_record: bool,
}}

fn is_empty_summary(summary: &StoredSummary) -> bool {
    !summary.has_closed_record && summary.open.entries.is_empty()
}

stored_struct! { #[derive(Default)] StoredRecord for Record {
    "entries" => entries: Vec<StoredBatchEntry>,
    "omitted" => omitted_count: u64,
    "bytes" => byte_count: usize,
}}

impl Convert<Vec<StoredRow>> for TemplateGrouper {
    fn convert(self) -> Vec<StoredRow> {
        self.into_top_rows(MAX_STORED_ROWS, MAX_STORED_EXAMPLE_BYTES).convert()
    }
}

impl Convert<TemplateGrouper> for Vec<StoredRow> {
    fn convert(self) -> TemplateGrouper {
        let mut grouper = TemplateGrouper::default();
        self.into_iter().for_each(|row| grouper.push_row(row.convert()));
        grouper
    }
}

impl Convert<u64> for TemplateId {
    fn convert(self) -> u64 {
        self.0
    }
}

impl Convert<TemplateId> for u64 {
    fn convert(self) -> TemplateId {
        TemplateId(self)
    }
}

stored_struct! { StoredRow for TemplateRow {
    "id" => id: u64,
    #[serde(default, skip_serializing_if = "is_default")] "cause" => cause_hash: u64,
    "count" => count: u64,
    "lines" => line_count: u64,
    "severity" => severity: StoredSeverity,
    "example" => example: StoredExample,
    #[serde(default, skip_serializing_if = "is_default")] "has_wildcard" => has_wildcard: bool,
    #[serde(default, skip_serializing_if = "is_default")] "has_other_files" => has_other_files: bool,
}}

stored_struct! { StoredExample for Example {
    #[serde(default, skip_serializing_if = "is_default")] "file" => file: Option<String>,
    "lines" => lines: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")] "match_index" => match_index: usize,
    "matched" => matched: Range<usize>,
    #[serde(default, skip_serializing_if = "is_default")] "omitted" => omitted_count: u64,
}}

stored_enum! { StoredSeverity for Severity {
    "info" => Info,
    "warning" => Warning,
    "error" => Error,
    "fatal" => Fatal,
}}

stored_struct! { #[derive(Default, PartialEq)] StoredShownTemplates for ShownTemplates {
    "keys" => keys: VecDeque<u32>,
}}

stored_struct! { #[derive(Default, PartialEq)] StoredMatchCounter for MatchCounter {
    "samples" => samples: VecDeque<(UnixMillis, u64)>,
    "last_full_at" => last_full_at: Option<UnixMillis>,
    "is_reached" => is_reached: bool,
}}

stored_struct! { StoredNovelty for NoveltyTrigger {
    "observed_at" => observed_at: UnixMillis,
    "open" => open_record: StoredRecord,
    "open_alert" => open_alert: Option<StoredOpenAlert>,
    "new_rows" => new_rows: Vec<StoredRow>,
    "rate_alerts" => rate_alerts: Vec<StoredAlert>,
    "known_rows" => known_rows: StoredKnownRows,
    "lines" => line_count: u64,
    "matches" => match_count: u64,
    "started_at" => started_at: Option<UnixMillis>,
    "storm_end" => storm_end: Option<UnixMillis>,
    "digests" => digest_count: u32,
    "quota" => quota: StoredQuota,
    "deferred_until" => deferred_until: UnixMillis,
} skip known skip resumption skip is_last_record_reported }

stored_struct! { StoredOpenAlert for OpenAlert {
    "severity" => severity: StoredSeverity,
    "count" => count: u64,
}}

stored_struct! { StoredAlert for Alert {
    "key" => key: u64,
    "row" => row: StoredRow,
    "reason" => reason: StoredAlertReason,
}}

stored_enum! { StoredAlertReason for AlertReason {
    "new" => New,
    "jump" => Jump { "earlier_per_minute" => earlier_per_minute: f64, "count" => count: u64, "span_ms" => span: u64 },
    "return" => Return { "absence_ms" => absence: u64 },
}}

/// The most frequent rows, which are those that a digest shows.
#[derive(serde::Serialize, serde::Deserialize)]
struct StoredKnownRows(Vec<StoredRow>);

impl Convert<StoredKnownRows> for TemplateGrouper {
    fn convert(self) -> StoredKnownRows {
        let mut rows = self.into_unmerged_rows();
        rows.sort_by_key(|row| Reverse(row.count));
        rows.truncate(MAX_STORED_KNOWN_ROWS);
        StoredKnownRows(rows.convert())
    }
}

impl Convert<TemplateGrouper> for StoredKnownRows {
    fn convert(self) -> TemplateGrouper {
        self.0.convert()
    }
}

stored_struct! { StoredQuota for WakeQuota {
    "full_at" => full_at: [UnixMillis; 5],
    "last_wake_at" => last_wake_at: UnixMillis,
}}

stored_struct! { StoredKnownTemplates for KnownTemplates {
    "rates" => rates: BTreeMap<u64, StoredRate>,
    "wildcards" => wildcard_counts: BTreeMap<u32, usize>,
} skip revision skip revised_at }

stored_struct! { StoredRate for TemplateRate {
    "first" => first_seen_at: UnixMillis,
    "last" => last_seen_at: UnixMillis,
    #[serde(default, skip_serializing_if = "is_default")] "gap_ms" => max_gap: u64,
    "window" => window_start: UnixMillis,
    #[serde(default, skip_serializing_if = "is_default")] "count" => window_count: u64,
    #[serde(default, skip_serializing_if = "is_default")] "usual" => usual_per_minute: f64,
    #[serde(default, skip_serializing_if = "is_default")] "baseline" => baseline_count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")] "storm" => storm: Option<StoredStorm>,
}}

stored_struct! { StoredStorm for Storm {
    "alerted_at" => alerted_at: UnixMillis,
    "last_high_at" => last_high_at: UnixMillis,
    "peak" => peak_per_minute: f64,
    "repeats" => repeat_count: u32,
}}

impl Convert<u64> for Duration {
    fn convert(self) -> u64 {
        self.as_millis() as u64
    }
}

impl Convert<Duration> for u64 {
    fn convert(self) -> Duration {
        Duration::from_millis(self)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

stored_struct! { #[serde(transparent)] StoredMessages for MessageList {
    "items" => items: Vec<String>,
}}

stored_enum! { StoredCheckpoint for SourceCheckpoint {
    "poll" => Poll(baseline: StoredBaseline),
    #[serde(untagged)] "file" => File(checkpoint: Checkpoint),
}}

stored_struct! { StoredBaseline for PollBaseline {
    "exit" => exit: StoredExit,
    "lines" => lines: Arc<[(u64, bool)]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] "keys" => line_keys: Vec<(u64, u64)>,
    "is_cut" => is_truncated: bool,
}}

stored_struct! { StoredIdleTimer for IdleTimer {
    "last_match" => last_match_at: UnixMillis,
    "last_byte" => last_byte_at: UnixMillis,
    "bytes" => byte_count: u64,
    "has_matched" => has_matched: bool,
    "told" => is_reported: bool,
    "is_over" => is_cancelled: bool,
}}

stored_struct! { StoredPause for Pause {
    "reason" => reason: String,
    "told" => is_reported: bool,
}}

stored_enum! { #[derive(PartialEq, Eq, PartialOrd, Ord)] StoredWarningKind for WarningKind {
    "undecodable" => Undecodable,
    "binary" => Binary,
    "step_limit" => StepLimit,
}}

stored_struct! { #[derive(Default)] StoredStats for WatchStats {
    "lines" => lines: u64,
    "matches" => matches: u64,
    "lastMatch" => last_match: Option<(UnixMillis, String)>,
    "minutes" => minutes: VecDeque<(UnixMillis, u64, u64)>,
}}
