//! Ends the waits whose deadline has passed.

use rusqlite::{Connection, Result};

use crate::common::time::UnixMillis;
use crate::events::pull::coverage::PullCoverage;
use crate::events::pull::hold::TimeoutHold;
use crate::events::repository::{queue, waits};
use crate::events::wait::{EntryDetail, Relation, WaitState};

/// Times out one batch of the waits whose deadline is not after `now`, except those in `hold`. With `down_since`, the
/// entries are due from the start of the downtime, so that a long downtime defers them. Otherwise they are due at `now`,
/// even after a clock jump. Returns the number of waits that timed out.
pub(crate) fn expire_waits(
    db: &Connection,
    now: UnixMillis,
    down_since: Option<UnixMillis>,
    hold: &TimeoutHold,
) -> Result<usize> {
    let (mut expired, coverage) = (waits::list_expired(db, now)?, PullCoverage::read(db)?);
    hold.remove_held(&mut expired, &coverage);
    for wait in &expired {
        waits::deactivate(db, wait.seq, WaitState::TimedOut, now)?;
        let deadline = wait.deadline.unwrap_or(now);
        let (time, lag) = (deadline.to_iso_string(), coverage.describe_lag(&wait.spec.type_pattern, deadline));
        let note = format!("This wait timed out at {time}, and has ended. Follow its on_timeout, if it has one.{lag}");
        let due_at = down_since.map_or(now, |since| since.max(wait.created_at).min(deadline));
        queue::insert(
            db,
            &wait.session,
            None,
            EntryDetail::new(Relation::TimedOut, &[wait], Some(note)),
            true,
            due_at,
        )?;
    }
    Ok(expired.len())
}
