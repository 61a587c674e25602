//! After a restart, gives each affected session its continuation message, its queued prompts and its goal.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::SetOnce;

use super::context::RestartContext;
use super::repository::{self, PendingContinuation};
use super::{crash_recovery, paths};
use crate::common::diagnostics::LogError;
use crate::common::time::UnixMillis;
use crate::host::{AgentLoop, Agents, App, Console, Lifecycle, SessionId, Turn};
use crate::store::Save;
use crate::text::sanitize_line;
use crate::wake::{Delivery, Urgency, format_list, format_unknown_outcomes};

/// The state of this host when it became ready.
pub(super) struct BootInfo {
    pub app: App,
    pub failed_row_ids: Vec<String>,
}

pub(super) struct RestartRecovery {
    context: Arc<RestartContext>,
    boot: SetOnce<BootInfo>,
    /// The boot id of the restart that this process began. Its continuations are for the next process.
    pub next_boot: Mutex<Option<String>>,
}

impl RestartRecovery {
    pub(super) fn new(context: Arc<RestartContext>) -> Arc<Self> {
        Arc::new(Self { context, boot: SetOnce::new(), next_boot: Mutex::default() })
    }

    pub(super) async fn wait_for_boot(&self) -> &BootInfo {
        self.boot.wait().await
    }

    pub(super) async fn recover_after_boot(self: Arc<Self>, app: App) {
        let RestartContext { host, store, outbox, profile, .. } = &*self.context;
        let failed_row_ids = host.list_failed_rows().await.into_iter().flatten().map(|row| row.id).collect();
        self.boot.set(BootInfo { app, failed_row_ids }).log_error("record the boot");
        if !matches!(app, App::Web | App::None) {
            return;
        }
        let load_sessions = async {
            let cutoff = outbox.get_resume_cutoff();
            let sessions =
                store.retry_query(|store| store.read(move |db| repository::list_sessions_to_wake(db, cutoff)));
            sessions.await.iter().flatten().for_each(|session| outbox.request_load(session));
            crash_recovery::load_crashed_sessions(&self.context).await;
        };
        let confirm_boots = async {
            let (profile, now) = (profile.clone(), UnixMillis::now());
            let boots = store.retry_query(|store| store.write(move |db| repository::complete_restarts(db, now))).await;
            let confirm = move || boots.iter().flatten().for_each(|boot| paths::confirm_boot(&profile, boot));
            tokio::task::spawn_blocking(confirm).await.log_error("confirm the boot");
        };
        let heartbeat = async {
            crash_recovery::run_heartbeat(&self.context).await;
        };
        tokio::join!(confirm_boots, load_sessions, heartbeat);
    }

    /// Queues its query before it returns, so that no turn of this process can change the rows first.
    pub(super) fn restore_session(self: Arc<Self>, session: SessionId) -> impl Future<Output = ()> {
        let id = session.clone();
        let read_rows =
            move |db: &Connection| Ok((repository::list_continuations(db, &id)?, repository::get_open_turn(db, &id)?));
        self.context.store.clone().restore_state(read_rows, move |(continuations, open_turn)| async move {
            let next_boot = self.next_boot.lock().clone();
            for pending in continuations.into_iter().filter(|pending| Some(&pending.boot) != next_boot.as_ref()) {
                self.continue_session(&session, pending).await;
            }
            if let Some(open_turn) = open_turn {
                self.wait_for_boot().await;
                crash_recovery::continue_turn(&self.context, session, open_turn).await;
            }
        })
    }

    /// Each step is idempotent, because a failure or a crash repeats all of them at the session's next load.
    async fn continue_session(&self, session: &SessionId, pending: PendingContinuation) {
        let RestartContext { host, store, outbox, .. } = &*self.context;
        let boot_info = self.wait_for_boot().await;
        let Ok(turn) = host.get_last_turn(session.clone()).await else { return };
        if let Some((text, urgency)) = render_message(&pending, turn.as_ref(), boot_info) {
            let delivery =
                Delivery { urgency, ..Delivery::new_continuation(text, &format!("{}-{session}", pending.boot)) };
            let logged = host.find_logged_messages(session.clone(), vec![delivery.id.clone()]).await;
            if logged.is_ok_and(|logged| logged.is_empty()) {
                outbox.enqueue(session, outbox.defer_if_overdue(session, delivery, pending.stopped_at));
            }
        }
        if let Err(error) = host.requeue_messages(session.clone(), pending.continuation.queues).await {
            host.warn(format!("the queued prompts of session {session} are not restored until its next load: {error}"));
            return;
        }
        if let Some(goal) = pending.continuation.armed_goal.filter(|_| !outbox.is_overdue(session, pending.stopped_at))
            && let Err(error) = host.rearm_goal(session.clone(), goal).await
        {
            host.warn(format!("the goal of session {session} was not re-armed: {error}"));
        }
        let session = session.clone();
        store.save([Save::append(move |db| repository::delete_continuation(db, &pending.boot, &session))]);
    }
}

/// None if the session needs no wake and lost no work.
fn render_message(
    pending: &PendingContinuation,
    turn: Option<&Turn>,
    boot_info: &BootInfo,
) -> Option<(String, Urgency)> {
    let PendingContinuation { boot, reason, continuation, .. } = pending;
    let lost_work = format_list(continuation.lost_work.iter()).map(|work| format!("Lost in the restart: {work}."));
    if !continuation.needs_wake {
        return Some((format!("[restart] The host was restarted. {}", lost_work?), Urgency::Passive));
    }
    let header = format!(
        "RESTART-CONTINUE [boot={boot}] host is UP. pid={} | Please continue your work. DECISION RECORD: {reason}",
        std::process::id()
    );
    let failed_rows = format_list(boot_info.failed_row_ids.iter().map(|id| sanitize_line(id)));
    let failed_rows = failed_rows.map(|ids| format!("Rows that failed to load: {ids}."));
    let lines = [Some(header), lost_work, turn.and_then(format_unknown_outcomes), failed_rows];
    Some((lines.into_iter().flatten().collect::<Vec<_>>().join("\n"), Urgency::Now))
}
