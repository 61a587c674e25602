//! Records a restart, waits for the running turns, and stops the host.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::config::Mode;
use super::context::RestartContext;
use super::impact::AffectedSession;
use super::ingress::export_sockets;
use super::plan::PreparedRestart;
use super::root_sessions::{RootMap, TurnState};
use super::{paths, repository};
use crate::common::error::{UserError, bail};
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::host::{Agents, Console, Handoff, Lifecycle};
use crate::store::{PendingQuery, Save};
use crate::text::secrets::mask_string;
use crate::wake::{Delivery, Urgency};

/// The caller's turn ends with its call, unless parallel tool calls are still running.
const CALLER_TIMEOUT: Duration = Duration::from_secs(30);
/// Lets the response to `/restart` reach the page.
const RESPONSE_DELAY: Duration = Duration::from_millis(200);

pub(super) struct Shutdown {
    context: Arc<RestartContext>,
    restart: PreparedRestart,
    /// The number of the caller's turns that ended before the one that requested the restart.
    ended_turn_count: u64,
}

impl Shutdown {
    /// Records `restart` and blocks new turns. From then on, any later boot continues the sessions.
    pub(super) async fn begin(context: Arc<RestartContext>, restart: PreparedRestart) -> Result<Self, UserError> {
        let PreparedRestart { request, plan, .. } = &restart;
        let affected = context.list_affected(&context.host.list_agents().await?, request);
        let (boot, reason, caller) = (plan.boot.clone(), request.reason.clone(), request.sessions.first().cloned());
        let query = context.store.write_durably(move |db| {
            repository::insert_restart(db, &boot, &reason, caller.as_ref())?;
            repository::replace_continuations(db, &boot, affected, Some(UnixMillis::now()))
        });
        query.await.map_err(|error| UserError(format!("The restart could not be recorded. {error}")))?;
        tracing::debug!(boot = plan.boot, mode = ?plan.mode, "restart recorded");
        context.outbox.set_draining(true);
        let caller = request.sessions.first().and_then(|caller| context.roots.get(caller));
        Ok(Self { context, restart, ended_turn_count: caller.unwrap_or_default().ended_turn_count })
    }

    /// Returns only if the restart is cancelled.
    pub(super) async fn run(self, exit_lock: &Mutex<()>) {
        let RestartContext { host, store, outbox, .. } = &*self.context;
        self.wait_for_turns().await;
        // A signal is stopping the host, which must then not start again.
        if outbox.is_closing() {
            return;
        }
        let Err(error) = self.stop_host(exit_lock).await else { return std::future::pending().await };
        outbox.set_draining(false);
        let boot = self.restart.plan.boot;
        store.save([Save::append(move |db| repository::replace_continuations(db, &boot, Vec::new(), None))]);
        host.warn(format!("the restart was cancelled: {error}"));
        let text = format!("[restart] The host was NOT restarted after all. {error}");
        // A session whose prompt was requeued while the outbox was draining needs a new turn too.
        let requeued =
            host.list_agents().await.into_iter().flatten().filter(|agent| !agent.queues.next_turn.is_empty());
        let caller = self.restart.request.sessions.first();
        let others = requeued.map(|agent| agent.session).filter(|session| Some(session) != caller);
        for session in others.chain(caller.cloned()) {
            outbox.enqueue(&session, Delivery::new(text.clone(), Urgency::Now));
        }
    }

    async fn wait_for_turns(&self) {
        let (roots, request, count) = (&self.context.roots, &self.restart.request, self.ended_turn_count);
        if let Some(caller) = request.get_calling_agent() {
            let has_turn_ended = |roots: &RootMap| roots.get(caller).is_none_or(|root| root.ended_turn_count > count);
            roots.wait_until(CALLER_TIMEOUT, has_turn_ended).await;
            // With the tool's result on disk, the model does not repeat the call.
            let _ = self.context.host.flush_session(caller.clone()).await;
        } else {
            tokio::time::sleep(RESPONSE_DELAY).await;
        }
        let grace_period = Duration::from_millis(request.config.grace_ms);
        roots.wait_until(grace_period, |roots| roots.values().all(|root| root.turn_state != TurnState::Running)).await;
    }

    async fn stop_host(&self, exit_lock: &Mutex<()>) -> Result<(), UserError> {
        let (context, PreparedRestart { request, plan, launch, script }) = (&self.context, &self.restart);
        let affected = context.list_affected(&context.host.list_agents().await?, request);
        let (profile, program, file) = (context.profile.clone(), launch.program[0].clone(), script.clone());
        let log_entry = format_log_entry(&self.restart, &affected);
        run_blocking(move || {
            if !Path::new(&program).is_file() {
                bail!("{program} no longer exists, so the new host could not start.");
            }
            let result = file.map_or(Ok(()), |script| paths::append_private_file(&script.path, &script.text));
            result.and_then(|()| paths::log_decision(&profile, &log_entry)).map_err(|error| {
                UserError(format!("Cannot write to {}: {error}.", paths::get_directory(&profile).display()))
            })
        })
        .await?;
        self.write_continuations(affected).await?;

        // In another mode, connections that the kernel queued would be reset by the exit.
        let sockets = context.ingress.suspend_serving().await.filter(|_| plan.mode == Mode::Exec);
        let mut exported_descriptors = None;
        let handoff = match script.clone() {
            Some(mut script) if plan.mode == Mode::Exec => {
                exported_descriptors = sockets.as_ref().and_then(|sockets| export_sockets(sockets, &mut script.env));
                Handoff::Exec { argv: script.argv, env: script.env }
            }
            Some(script) => Handoff::Spawn { argv: script.argv, env: script.env },
            None => Handoff::Exit { code: request.config.exit_code },
        };
        let _exit_guard = exit_lock.lock().await;
        // A prompt may have arrived since, so the host lists the agents again in the tick in which it begins to stop.
        let agents = context.host.stop_host(handoff).await.inspect_err(|_| context.ingress.resume_serving(sockets))?;
        // They stay open until the `execve`.
        std::mem::forget(exported_descriptors);
        // The restart can no longer be cancelled, so this is a save. The shutdown flushes it.
        let (boot, affected, now) = (plan.boot.clone(), context.list_affected(&agents, request), UnixMillis::now());
        context.store.save([Save::append(move |db| repository::replace_continuations(db, &boot, affected, Some(now)))]);
        Ok(())
    }

    fn write_continuations(&self, affected: Vec<AffectedSession>) -> PendingQuery<()> {
        let (store, boot) = (&self.context.store, self.restart.plan.boot.clone());
        store.write_durably(move |db| repository::replace_continuations(db, &boot, affected, Some(UnixMillis::now())))
    }
}

/// The entry lets a user continue the sessions manually if the new host never starts.
fn format_log_entry(PreparedRestart { request, plan, .. }: &PreparedRestart, affected: &[AffectedSession]) -> String {
    let (time, pid) = (UnixMillis::now().to_iso_string(), std::process::id());
    let mut log_entry = format!("{time} restart boot={} pid={pid} mode={:?}", plan.boot, plan.mode);
    let mut push_line = |depth: usize, text: String| {
        let indent = format!("\n{}", "  ".repeat(depth));
        log_entry += &format!("{indent}{}", text.replace('\n', &format!("{indent}  ")));
    };
    let requester = if request.call.is_some() { "the agent of" } else { "the user, in" };
    let caller = request.sessions.first().map_or("Settings", |caller| caller.as_str());
    push_line(1, format!("requested by {requester} {caller}"));
    push_line(1, format!("reason: {}", request.reason));
    push_line(1, format!("command: {:?} in {}", plan.command, plan.cwd));
    for AffectedSession { display_name, continuation, .. } in affected {
        let status = if continuation.needs_wake { "continued" } else { "not woken" };
        push_line(1, format!("session {display_name}: {status}"));
        continuation.lost_work.iter().for_each(|work| push_line(2, format!("lost: {work}")));
        continuation.armed_goal.iter().for_each(|goal| push_line(2, format!("armed goal: {goal}")));
        for message in continuation.queues.next_step.iter().chain(&continuation.queues.next_turn) {
            let blocks = message["content"].as_array().into_iter().flatten();
            let text: String = blocks.filter_map(|block| block["text"].as_str()).collect();
            push_line(2, format!("queued: {text}"));
        }
    }
    mask_string(log_entry)
}
