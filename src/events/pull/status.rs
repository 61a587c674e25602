//! The state of each pull source, for the page, `status` and `doctor`.

use std::time::Duration;

use rusqlite::{Connection, Result};
use serde::Serialize;
use ts_rs::TS;

use crate::common::time::UnixMillis;
use crate::events::repository::cursors::{self, Cursor, Failure, Loss};

const LOSS_RETENTION: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PullStatus {
    pub source: String,
    pub url: String,
    /// `None` before the first success.
    pub synced_through: Option<UnixMillis>,
    pub failure: Option<PullProblem>,
    /// The latest one, for 7 days.
    pub loss: Option<PullProblem>,
}

#[derive(Clone, Debug, Serialize, TS)]
pub(crate) struct PullProblem {
    pub since: UnixMillis,
    pub message: String,
    pub fix: String,
}

pub(crate) fn list_statuses(db: &Connection, now: UnixMillis) -> Result<Vec<PullStatus>> {
    let to_status = |(source, cursor): (String, Cursor)| {
        let loss = cursor.loss.filter(|loss| loss.detected_at > now - LOSS_RETENTION);
        PullStatus {
            source,
            url: cursor.url,
            synced_through: Some(cursor.synced_through).filter(|time| *time > cursor.started_at),
            failure: cursor.failure.map(|Failure { since, message, fix, .. }| PullProblem { since, message, fix }),
            loss: loss.map(|Loss { detected_at: since, message, fix }| PullProblem { since, message, fix }),
        }
    };
    Ok(cursors::list(db)?.into_iter().map(to_status).collect())
}
