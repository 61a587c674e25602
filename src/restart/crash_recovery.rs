//! Detects turns that a crash interrupted. A long-lived host stores each open turn, and a clean stop deletes the rows.

use std::time::Duration;

use super::context::RestartContext;
use super::repository::{self, OpenTurnRow};
use super::root_sessions::TurnState;
use crate::common::time::UnixMillis;
use crate::host::{HostEvent, SessionId};
use crate::store::{Save, Writer};

/// A turn whose last heartbeat is older than this is not continued.
const MAX_TURN_AGE: Duration = Duration::from_hours(2);
/// Limits a crash loop that the turn itself causes.
const MAX_CONSECUTIVE_CONTINUATIONS: u32 = 3;
const HEARTBEAT_INTERVAL: Duration = Duration::from_mins(1);

/// `turn_change` is the session whose turn `event` opened (true) or closed (false).
pub(super) fn handle_event(context: &RestartContext, event: &HostEvent, turn_change: Option<(&SessionId, bool)>) {
    if let HostEvent::Closing { crashed: false } = event {
        context.roots.borrow().keys().for_each(|session| record_turn(context, session, false));
    }
    // A host that shuts down after a fatal error also ends its turns. Their rows must remain.
    if let Some((session, is_open)) = turn_change.filter(|_| !context.outbox.is_closing()) {
        record_turn(context, session, is_open);
    }
}

pub(super) async fn load_crashed_sessions(context: &RestartContext) {
    let sessions = context
        .store
        .retry_query(|store| store.read(|db| repository::list_open_turns(db, UnixMillis::now() - MAX_TURN_AGE)))
        .await;
    for session in sessions.iter().flatten().filter(|session| is_enabled(context, session)) {
        context.outbox.request_load(session);
    }
}

pub(super) async fn run_heartbeat(context: &RestartContext) -> ! {
    loop {
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        for (session, root) in context.roots.borrow().iter() {
            if root.turn_state == TurnState::Running && !context.outbox.is_closing() {
                record_turn(context, session, true);
            }
        }
    }
}

pub(super) async fn continue_turn(context: &RestartContext, session: SessionId, row: OpenTurnRow) {
    if context.outbox.is_continuing(&session) {
        return;
    }
    let is_eligible = is_enabled(context, &session)
        && row.alive_at >= UnixMillis::now() - MAX_TURN_AGE
        && row.times_continued < MAX_CONSECUTIVE_CONTINUATIONS;
    let (id, count) = (session.clone(), row.times_continued + 1);
    let persist = move |db: &dyn Writer| repository::set_continuation_count(db, &id, count);
    if !is_eligible || !context.outbox.continue_after_crash(&session, persist).await {
        save_turn(context, session, false);
    }
}

fn record_turn(context: &RestartContext, session: &SessionId, is_open: bool) {
    if is_enabled(context, session) {
        save_turn(context, session.clone(), is_open);
    }
}

fn save_turn(context: &RestartContext, session: SessionId, is_open: bool) {
    // An opening must not supersede a deletion, which also resets `times_continued`.
    let key = format!("turn {session} open={is_open}");
    let write = if is_open { repository::touch_open_turn } else { repository::delete_open_turn };
    context.store.save([Save::replace(key, move |db| write(db, &session))]);
}

fn is_enabled(context: &RestartContext, session: &SessionId) -> bool {
    context.outbox.is_auto_loaded(session) && context.config.get().is_some_and(|config| config.resume_after_crash)
}
