//! Compares a host's listeners with the stored ones, and queues the gaps that this shows.

use std::cmp::Reverse;
use std::time::Duration;

use rusqlite::{Connection, Result};

use super::listener::{Listener, ListenerRow, ListenerSet, StopCause};
use super::notice::Gap;
use super::queue::{queue_gap, withdraw_open_gaps};
use crate::common::time::UnixMillis;
use crate::events::repository::gaps;
use crate::text::sanitize_line;

/// A gap is reported when it ends. One that lasts this long is also reported before, because it may never end.
const OPEN_GAP_DELAY: Duration = Duration::from_mins(10);
/// For this long after the web server accepted an event, any wait may depend on it, even with `ingressListen`.
const WEB_USE_PERIOD: Duration = Duration::from_hours(7 * 24);

/// The listeners of one host at one time.
#[derive(Clone)]
pub(super) struct ListenerReport {
    /// Those of its last report that have not stopped since.
    pub previous: Vec<Listener>,
    pub current: ListenerSet,
    /// False for a heartbeat.
    pub has_changed: bool,
    pub time: UnixMillis,
    pub host_started_at: UnixMillis,
}

impl ListenerReport {
    /// `is_locked` tells whether a host serves an address. Returns the addresses that are no longer tracked.
    pub(super) fn apply(
        &self,
        db: &Connection,
        is_locked: impl Fn(&str) -> bool,
        now: UnixMillis,
    ) -> Result<Vec<String>> {
        let ListenerSet { served, unbound_address } = &self.current;
        let find_served = |address: &str| served.iter().find(|listener| listener.address == address);
        let mut rows = gaps::list_listeners(db)?;
        rows.retain(|row| self.previous.iter().all(|listener| listener.address != row.address));
        let is_foreign = |row: &mut ListenerRow| find_served(&row.address).is_none() && is_locked(&row.address);
        let has_other_host = rows.extract_if(.., is_foreign).count() > 0;
        // While another host runs, a stopped one may only be restarting, and may return to its address.
        let replaces_others = self.has_changed && !served.is_empty() && !has_other_host;

        let (mut ended, mut removed, mut abandoned) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let (mut gap, listener) = (self.build_gap(db, &row, now)?, find_served(&row.address));
            let is_unbound = unbound_address.as_ref() == Some(&row.address);
            let is_abandoned = row.is_ephemeral && (has_other_host || !served.is_empty());
            if listener.is_none() && (is_unbound || !(replaces_others || is_abandoned)) {
                if !row.is_gap_queued {
                    gap.cause += if is_unbound { " The address cannot be bound." } else { "" };
                    let (unserved_address, wake_at) = (Some(sanitize_line(&row.address)), Some(now + OPEN_GAP_DELAY));
                    queue_gap(db, &Gap { unserved_address, wake_at, ..gap })?;
                    gaps::mark_gap_queued(db, &row.address)?;
                }
                continue;
            }
            if row.is_gap_queued {
                withdraw_open_gaps(db, &sanitize_line(&row.address))?;
            }
            if listener.is_none() {
                gaps::delete_listener(db, &row.address)?;
                abandoned.extend((gap.created_before > UnixMillis(0)).then(|| row.address.clone()));
                removed.push(row.address);
                // Most waits were given the address of a host that is still running.
                if !replaces_others {
                    (gap.wake_at, gap.created_before) = (None, row.alive_at);
                }
            }
            ended.extend(listener.is_none_or(|listener| !listener.is_continuous).then_some(gap));
        }
        // The listeners of a host stop together, so the widest gap represents them all.
        let widest = ended.into_iter().max_by_key(|gap| (gap.wake_at.is_some(), gap.created_before, Reverse(gap.from)));
        if let Some(mut gap) = widest.filter(|gap| gap.created_before > UnixMillis(0)) {
            gap.cause.extend((!abandoned.is_empty()).then(|| self.describe_move(&abandoned)));
            queue_gap(db, &gap)?;
        }
        if let Some(from) = gaps::take_rejection_time(db)? {
            queue_gap(db, &Gap::new(from, now, "The store failed, so events were refused with HTTP 503.".into(), now))?;
        }
        served.iter().try_for_each(|listener| gaps::save_listener(db, listener, StopCause::Crashed, self.time))?;
        Ok(removed)
    }

    /// The gap from the end of `row` to this report.
    fn build_gap(&self, db: &Connection, row: &ListenerRow, now: UnixMillis) -> Result<Gap> {
        let &ListenerRow { alive_at, advertised_at, stop_cause, is_gap_queued, .. } = row;
        let mut gap = Gap::new(alive_at.min(self.time), self.time, stop_cause.as_str().into(), now);
        if stop_cause == StopCause::Crashed {
            // The host may have been listening when a wait timed out after its last heartbeat.
            (gap.is_approximate, gap.timed_out_since) = (true, gap.from.max(self.host_started_at));
        }
        if advertised_at < alive_at && gaps::get_web_use_time(db)? < Some(alive_at - WEB_USE_PERIOD) {
            gap.created_before = advertised_at;
        }
        // Otherwise a host has run during the gap.
        gap.is_downtime = !is_gap_queued && alive_at < self.host_started_at;
        if is_gap_queued && !matches!(stop_cause, StopCause::Unloaded | StopCause::Reconfigured) {
            gap.cause += " After that, no host could listen.";
        }
        Ok(gap)
    }

    fn describe_move(&self, old_addresses: &[String]) -> String {
        let advertised = self.current.served.iter().find(|listener| listener.is_advertised);
        let new_address = advertised.map_or_default(|listener| format!("; the address is now {}", listener.address));
        let old_addresses = old_addresses.join(" or ");
        format!(" {}", sanitize_line(&format!("URLs with {old_addresses} no longer work{new_address}.")))
    }
}
