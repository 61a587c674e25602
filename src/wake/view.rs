//! The read models of wake credits and recent messages.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;
use ts_rs::TS;

use super::archive::Archive;
pub(crate) use super::mailbox::DelayReason;
pub(crate) use super::repository::{MessageView, is_session_archived, list_pending_wake_times, list_recent_messages};
use super::state::OutboxState;
use crate::common::time::UnixMillis;
use crate::host::SessionId;

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreditView {
    pub session: SessionId,
    pub credits: u32,
    pub max_credits: u32,
    pub delay_reason: Option<DelayReason>,
    pub delayed_until: Option<UnixMillis>,
}

/// Lists the loaded sessions, then the unloaded ones whose `stored_work` is held in the archive or overdue.
pub(super) fn list_credits(
    state: &OutboxState,
    archive: &Archive,
    stored_work: Vec<(SessionId, UnixMillis)>,
) -> Vec<CreditView> {
    let (budget, now) = (state.policy.budget, Instant::now());
    let get_stored_reason = |(id, time): (SessionId, UnixMillis)| match archive.contains(&id) {
        true => Some((id, DelayReason::Archived)),
        false => {
            (state.is_overdue(&id, time) && !state.sessions.contains_key(&id)).then_some((id, DelayReason::Prompt))
        }
    };
    let stored_reasons: BTreeMap<_, _> = stored_work.into_iter().filter_map(get_stored_reason).collect();
    let loaded = state.sessions.iter().map(|(id, session)| {
        let reason = stored_reasons.get(id).copied();
        let reason = reason.or((!session.deferred_tasks.is_empty()).then_some(DelayReason::Prompt));
        let delay = session.mailbox.get_delay(budget, now).or(reason.map(|reason| (reason, None)));
        (id.clone(), session.mailbox.bucket.count_credits(budget, now), delay)
    });
    let unloaded = stored_reasons.iter().filter(|(id, _)| !state.sessions.contains_key(id));
    let sessions = loaded.chain(unloaded.map(|(id, reason)| (id.clone(), budget.burst, Some((*reason, None)))));
    let views = sessions.map(|(session, credits, delay)| CreditView {
        session,
        credits,
        max_credits: budget.burst,
        delay_reason: delay.map(|(reason, _)| reason),
        delayed_until: delay.and_then(|(_, until)| until).map(|until| UnixMillis::now() + (until - now)),
    });
    views.collect()
}
