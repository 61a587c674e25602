//! The cancellation of a wait by the user.

use rusqlite::{Connection, Result};

use super::matching::registration::cancel_waits;
use super::repository::queue::{self, QueueStatus};
use super::repository::waits;
use super::wait::{Wait, WaitState, quote_wait_id};
use crate::common::time::UnixMillis;
use crate::host::SessionId;
use crate::wake::repository::insert_delivery;
use crate::wake::{Delivery, Urgency};

/// Cancels a wait, revokes its callback URL, and stores a passive message that reports this to its session. `None` if the
/// wait is not an active, registered one.
pub(super) fn cancel_wait(db: &Connection, seq: i64) -> Result<Option<(SessionId, Delivery, QueueStatus)>> {
    let is_cancellable = |wait: &Wait| wait.state == WaitState::Active && wait.owner.is_none() && !wait.is_declared;
    let Some(wait) = waits::get(db, seq)?.filter(is_cancellable) else { return Ok(None) };
    waits::revoke_callback(db, seq)?;
    let (session, now) = (wait.session, UnixMillis::now());
    let id = quote_wait_id(&wait.spec.id);
    let withdrawn = match cancel_waits(db, &session, Some(&[wait.spec.id]), now)?.withdrawn_count {
        0 => String::new(),
        count => format!(" Queued events that will not be delivered: {count}."),
    };
    let text =
        format!("[RELAY] The user cancelled your wait {id}; do not register it again unless they ask.{withdrawn}");
    let delivery = Delivery::new(text, Urgency::Passive);
    insert_delivery(db, &session, &delivery, now)?;
    queue::get_status(db, &session).map(|status| Some((session, delivery, status)))
}
