//! The read model of a watch, for the page, the slash command and `dsh-watch status`.

use rusqlite::Connection;
use serde::Serialize;
use ts_rs::TS;

use super::state::repository::{self, WatchRow};
use super::state::{self, Phase, WatchStats};
use super::{arguments::WatchArguments, end_reason::EndReason, runtime::MAX_HEARTBEAT_INTERVAL};
use crate::common::time::UnixMillis;
use crate::host::{JobId, SessionId, WatchId, schema::non_blank};
use crate::text;

pub(crate) use super::state::repository::list_last_alive_times;
pub(crate) use super::wait_for::view::{ConditionView, WaitProgressView};

const MAX_FIELD_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum WatchStatus {
    Listening,
    /// Only `until`, its timeout or its command's exit wakes the agent.
    AwaitingEnd,
    /// Matching has stopped, and the command is still running.
    AwaitingExit,
    Paused,
    /// It has ended, and its last notice has not been delivered.
    Ended,
    /// No host is running it. It resumes with its session.
    Dormant,
}

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WatchView {
    pub key: WatchId,
    pub session: SessionId,
    pub job: Option<JobId>,
    pub label: String,
    #[ts(type = "'command' | 'file' | 'job' | 'browser' | 'wait'")]
    pub source: &'static str,
    /// Its command, path or job.
    pub subject: Option<String>,
    pub pattern: Option<String>,
    pub exclude: Option<String>,
    pub until: Option<String>,
    pub ready: Option<String>,
    pub state: WatchStatus,
    pub pause_reason: Option<String>,
    /// `autoArm` arms it again when its session is next loaded.
    pub is_auto_armed: bool,
    /// Stopping it terminates a process.
    pub owns_process: bool,
    /// Another process runs it.
    pub is_elsewhere: bool,
    pub deadline: Option<UnixMillis>,
    pub notices_left: Option<u64>,
    /// The number of matches that no notice has reported.
    pub held: u64,
    pub activity: WatchStats,
    /// Only for a `wait_for` call.
    pub wait: Option<WaitProgressView>,
}

impl WatchView {
    /// `None` if the watch is closed, or was ended by the user or the config.
    pub(super) fn new(key: &WatchId, session: &SessionId, state: &state::WatchState, is_running: bool) -> Option<Self> {
        let status = match state.phase {
            Phase::Closed | Phase::Closing(EndReason::StoppedByUser | EndReason::RemovedFromConfig) => return None,
            Phase::Closing(_) => WatchStatus::Ended,
            _ if state.pause.is_some() => WatchStatus::Paused,
            _ if !is_running => WatchStatus::Dormant,
            Phase::Active => WatchStatus::Listening,
            Phase::Buffering => WatchStatus::AwaitingEnd,
            Phase::AwaitingExit(_) => WatchStatus::AwaitingExit,
        };
        let format_field = |field| non_blank(field).map(|text| text::sanitize_and_truncate(text, MAX_FIELD_BYTES));
        let WatchArguments { source, command, path, job_id, pattern, exclude, until, ready, .. } = &state.arguments;
        Some(Self {
            key: key.clone(),
            session: session.clone(),
            job: state.job.clone(),
            label: text::truncate_end(&state.label, MAX_FIELD_BYTES),
            source: source.into(),
            subject: [command, path, job_id].into_iter().find_map(format_field),
            pattern: format_field(pattern),
            exclude: format_field(exclude),
            until: format_field(until),
            ready: format_field(ready),
            state: status,
            pause_reason: state.pause.as_ref().map(|pause| pause.reason.clone()),
            is_auto_armed: state.auto_arm_entry.is_some(),
            owns_process: is_running && state.arguments.owns_process(),
            is_elsewhere: false,
            deadline: state.deadline,
            notices_left: state.remaining_events,
            held: state.count_held_matches(),
            activity: state.stats.clone(),
            wait: state.wait.as_ref().map(|wait| WaitProgressView::new(wait, non_blank(&state.arguments.note))),
        })
    }
}

/// `others_since` is the start time of the oldest other running host, if there is one.
pub(super) fn is_running_elsewhere(row: &WatchRow, others_since: Option<UnixMillis>) -> bool {
    others_since.is_some_and(|since| row.alive_at >= since.max(UnixMillis::now() - MAX_HEARTBEAT_INTERVAL * 2))
}

/// The watches in the store. Every root session has the `autoArm` watches, so those are listed only while they run.
pub(crate) fn list_stored_views(db: &Connection, others_since: Option<UnixMillis>) -> rusqlite::Result<Vec<WatchView>> {
    let to_view = |row: WatchRow| {
        let is_elsewhere = is_running_elsewhere(&row, others_since);
        let view = WatchView::new(&row.key, &row.session, &row.state.ok()?, is_elsewhere)?;
        (is_elsewhere || !view.is_auto_armed).then_some(WatchView { is_elsewhere, ..view })
    };
    Ok(repository::list_all(db)?.into_iter().filter_map(to_view).collect())
}
