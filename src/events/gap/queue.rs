//! Adds gaps to the sessions' stored notices, and renders a notice. Each function runs in its caller's transaction.

use rusqlite::{Connection, Result};

use super::notice::{Gap, GapNotice};
use crate::common::time::UnixMillis;
use crate::events::pull::coverage::PullCoverage;
use crate::events::repository::{gaps, waits};
use crate::events::wait::{UNASSIGNED_SESSION, Wait};
use crate::host::SessionId;
use crate::wake::Delivery;
use crate::wake::repository::insert_delivery;

pub(super) const SENDER_KEY: &str = "gaps";

/// Queues a notice for the waits that events of the pull source `source` can match. `cause` is a sanitized sentence.
pub(crate) fn report_source_gap(
    db: &Connection,
    source: &str,
    from: UnixMillis,
    to: UnixMillis,
    cause: &str,
    now: UnixMillis,
) -> Result<()> {
    // The note of an earlier timeout has said that the source was lagging.
    queue_gap(db, &Gap { source: Some(source.into()), timed_out_since: now, ..Gap::new(from, to, cause.into(), now) })
}

pub(super) fn queue_gap(db: &Connection, gap: &Gap) -> Result<()> {
    let coverage = PullCoverage::read(db)?;
    for session in waits::list_referenced_sessions(db, gap.timed_out_since)? {
        let mut notice = gaps::get_notice(db, &session)?;
        let find_newest = |limit| {
            let is_concerned = |wait: &Wait| gap.concerns_wait(wait, &coverage) && !notice.is_timeout_reported(wait);
            gaps::list_waits(db, &session, gap.timed_out_since, limit).map(|waits| waits.into_iter().find(is_concerned))
        };
        // The newest wait usually decides, and a session can have thousands.
        if let Some(wait) = find_newest(1)?.map_or_else(|| find_newest(i64::MAX), |wait| Ok(Some(wait)))? {
            notice.push_gap(gap.clone(), &wait);
            gaps::replace_notice(db, &session, notice)?;
        }
    }
    Ok(())
}

/// For waits that move from `source` to `target`, which must then be told of their unreported gaps.
pub(crate) fn forward_gaps(db: &Connection, source: &SessionId, target: &SessionId) -> Result<()> {
    let (source_notice, mut notice) = (gaps::get_notice(db, source)?, gaps::get_notice(db, target)?);
    if source_notice.gaps.is_empty() {
        return Ok(());
    }
    notice.add_missing_gaps(source_notice.gaps);
    if source.as_str() == UNASSIGNED_SESSION {
        gaps::replace_notice(db, source, GapNotice::default())?;
    }
    gaps::replace_notice(db, target, notice)
}

/// Removes the unreported gaps that say that `address` is still not served.
pub(super) fn withdraw_open_gaps(db: &Connection, address: &str) -> Result<()> {
    for gaps::PendingNotice { session, .. } in gaps::list_pending_notices(db)? {
        let mut notice = gaps::get_notice(db, &session)?;
        notice.gaps.retain(|gap| gap.unserved_address.as_deref() != Some(address));
        gaps::replace_notice(db, &session, notice)?;
    }
    Ok(())
}

/// Dequeues the gaps of `session` into a delivery, which is stored and returned. `None` if they concern no wait any more.
pub(super) fn render_notice(db: &Connection, session: &SessionId, now: UnixMillis) -> Result<Option<Delivery>> {
    let mut notice = gaps::get_notice(db, session)?;
    let Some(timed_out_since) = notice.gaps.iter().map(|gap| gap.timed_out_since).min() else { return Ok(None) };
    let waits = gaps::list_waits(db, session, timed_out_since, i64::MAX)?;
    let delivery = notice.take_message(&waits, &PullCoverage::read(db)?, now);
    let delivery = delivery.map(|delivery| delivery.with_sender(SENDER_KEY.into()));
    gaps::replace_notice(db, session, notice)?;
    delivery.iter().try_for_each(|delivery| insert_delivery(db, session, delivery, now))?;
    Ok(delivery)
}
