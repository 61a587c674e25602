//! Registers and cancels a session's waits.

use std::collections::HashSet;

use rusqlite::{Connection, Result};

use super::lookback::{LookbackResult, match_recent_events};
use crate::common::id::generate_id;
use crate::common::time::UnixMillis;
use crate::events::repository::{declared_waits, owned_waits, queue, waits};
use crate::events::wait::{Relation, Wait, WaitSpec, WaitState};
use crate::host::{SessionId, WatchId};

/// Few, because each message repeats the id. It grows if it is taken.
const MIN_GENERATED_ID_DIGITS: usize = 3;

pub(crate) struct Registration {
    pub waits: Vec<Wait>,
    pub replaced_ids: Vec<String>,
    /// The repeating waits that stay active although `keep_existing` is false.
    pub kept_ids: Vec<String>,
    pub lookback: LookbackResult,
    pub active_count: u32,
}

pub(crate) struct Cancellation {
    pub wait_ids: Vec<String>,
    /// The number of queued events that will not be delivered.
    pub withdrawn_count: usize,
    pub active_count: u32,
}

/// The `event` condition of a `wait_for`.
#[derive(Clone)]
pub(crate) struct OwnedWaitRequest {
    pub session: SessionId,
    pub owner: WatchId,
    /// Its id is unique in the store.
    pub spec: WaitSpec,
    /// The time of the model's call, from which the lookback is measured.
    pub created_at: UnixMillis,
}

/// Returns the stored wait if there is one. A new wait gets `callback_token`, if that is given.
pub(crate) fn register_owned_wait(
    db: &Connection,
    OwnedWaitRequest { session, owner, spec, created_at }: &OwnedWaitRequest,
    callback_token: Option<&str>,
    now: UnixMillis,
) -> Result<Wait> {
    if let Some(wait) = owned_waits::find(db, owner, &spec.id)? {
        return Ok(wait);
    }
    let wait = Wait { owner: Some(owner.clone()), ..waits::insert(db, session, spec.clone(), "", *created_at)? };
    owned_waits::set_owner(db, wait.seq, owner)?;
    callback_token.map(|token| owned_waits::set_callback(db, wait.seq, token)).transpose()?;
    match_recent_events(db, std::slice::from_ref(&wait), now)?;
    Ok(waits::get(db, wait.seq)?.unwrap_or(wait))
}

/// Replaces the waits that have the id of one in `specs` and, unless `keep_existing`, those that do not repeat. No id in
/// `specs` may be that of an active declared wait.
pub(crate) fn register_waits(
    db: &Connection,
    session: &SessionId,
    mut specs: Vec<WaitSpec>,
    task_summary: &str,
    keep_existing: bool,
    now: UnixMillis,
) -> Result<Registration> {
    let mut existing = if keep_existing {
        specs.iter().filter_map(|spec| waits::find_active(db, session, &spec.id).transpose()).collect::<Result<_>>()?
    } else {
        waits::list_active(db, session)?
    };
    existing.retain(|wait| wait.owner.is_none() && !wait.is_declared);
    let ids = assign_ids(db, session, &mut specs, &existing)?;
    let (replaced, kept): (Vec<_>, Vec<_>) =
        existing.into_iter().partition(|wait| !wait.spec.is_repeating || ids.contains(&wait.spec.id));
    let replaced_ids = deactivate_waits(db, replaced, WaitState::Superseded, now)?;
    let waits = specs.into_iter().map(|spec| waits::insert(db, session, spec, task_summary, now));
    let waits = waits.collect::<Result<Vec<_>>>()?;
    let (lookback, kept_ids) =
        (match_recent_events(db, &waits, now)?, kept.into_iter().map(|wait| wait.spec.id).collect());
    Ok(Registration { waits, replaced_ids, kept_ids, lookback, active_count: waits::count_active(db, session)? })
}

/// Gives an id to each of `specs` that has none, and returns all of their ids. A repeating wait that is otherwise equal to
/// one in `existing` gets its id, so that an agent that repeats its call does not accumulate copies.
fn assign_ids(
    db: &Connection,
    session: &SessionId,
    specs: &mut [WaitSpec],
    existing: &[Wait],
) -> Result<HashSet<String>> {
    let mut ids: HashSet<_> = specs.iter().map(|spec| spec.id.clone()).collect();
    for spec in specs.iter_mut().filter(|spec| spec.id.is_empty()) {
        let is_equal = |old: &&WaitSpec| {
            (old.is_repeating && old.type_pattern == spec.type_pattern && old.conditions == spec.conditions)
                && !ids.contains(&old.id)
                && WaitSpec { id: String::new(), ..(*old).clone() } == *spec
        };
        spec.id = match existing.iter().map(|wait| &wait.spec).find(is_equal) {
            Some(old) => old.id.clone(),
            None => generate_wait_id(db, session, &ids)?,
        };
        ids.insert(spec.id.clone());
    }
    Ok(ids)
}

/// No stored wait of `session` has the id, because a new wait would inherit that wait's callback URL.
fn generate_wait_id(db: &Connection, session: &SessionId, reserved: &HashSet<String>) -> Result<String> {
    let mut digit_count = MIN_GENERATED_ID_DIGITS;
    loop {
        let id = format!("w{:.digit_count$}", generate_id());
        if !reserved.contains(&id) && !waits::is_id_used(db, session, &id)? {
            return Ok(id);
        }
        digit_count += 1;
    }
}

/// Cancels all of the session's waits if `ids` is `None`. Declared waits and their events stay.
pub(crate) fn cancel_waits(
    db: &Connection,
    session: &SessionId,
    ids: Option<&[String]>,
    now: UnixMillis,
) -> Result<Cancellation> {
    let declared_seqs = declared_waits::list_seqs(db)?;
    let is_selected = |seq: &i64, id: &String| !declared_seqs.contains(seq) && ids.is_none_or(|ids| ids.contains(id));
    let mut selected = waits::list_active(db, session)?;
    selected.retain(|wait| is_selected(&wait.seq, &wait.spec.id));
    let wait_ids = deactivate_waits(db, selected, WaitState::Cancelled, now)?;
    let mut withdrawn_count = 0;
    for queue::QueueEntry { seq, detail, .. } in queue::list_queued(db, session, i64::MAX)? {
        if (ids.is_none() || !detail.waits.is_empty()) && detail.waits.iter().all(|(seq, id)| is_selected(seq, id)) {
            queue::dequeue(db, seq, None)?;
            withdrawn_count += usize::from(detail.relation == Relation::Matched);
        }
    }
    Ok(Cancellation { wait_ids, withdrawn_count, active_count: waits::count_active(db, session)? })
}

/// Returns the ids of the waits.
fn deactivate_waits(db: &Connection, active: Vec<Wait>, state: WaitState, now: UnixMillis) -> Result<Vec<String>> {
    active.into_iter().map(|wait| waits::deactivate(db, wait.seq, state, now).map(|()| wait.spec.id)).collect()
}
