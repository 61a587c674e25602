//! The `agent/pre-step` hook, which renders the pending messages and adds them to the model request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::time::timeout_at;

use super::delivery::{Delivery, DeliveryOutcome, create_transient_notice, has_plugin_prefix};
use super::dispatcher::{Dispatcher, STORE_TIMEOUT};
use super::mailbox::{DelayNotice, Mailbox};
use super::repository;
use crate::common::diagnostics::LogError;
use crate::common::task::spawn_and_wait;
use crate::common::time::UnixMillis;
use crate::host::{Message, SessionId, Step, StepChange};

/// How long a step waits for the deferred tasks. Their later output is delivered outside the digest.
const DEFERRED_TASK_TIMEOUT: Duration = Duration::from_secs(10);
const DIGEST_HEADING: &str = "[watch] This session was inactive for a long time, so these were held until now:";

pub(super) async fn handle_step(dispatcher: &Arc<Dispatcher>, step: &Step) -> StepChange {
    let (id, dequeued) = (&step.session, &step.dequeued);
    let (placeholders, other_ids): (Vec<_>, Vec<_>) =
        dequeued.iter().map(|message| message.id.clone()).partition(has_plugin_prefix);
    // The restart would interrupt a new turn, so its prompt is kept for the next host. A goal's round cannot be kept.
    if step.first && dispatcher.state.lock().is_draining && dequeued.iter().all(|message| message.kind != "goal") {
        return StepChange::Requeue { keep: other_ids };
    }
    if let Some((mut barrier, deadline)) = dispatcher.update_session(id, |session| session.restore_barrier.clone()) {
        timeout_at(deadline.into(), barrier.changed()).await.log_error("restore a session before its step");
    }
    if dequeued.iter().any(|message| message.kind == "user") {
        dispatcher.update_mailbox(id, |mailbox| mailbox.handle_user_message(Instant::now()));
    }
    run_deferred_tasks(dispatcher, id).await;
    dispatcher.render_sources(id, |mailbox| mailbox.take_due_sources(Instant::now())).await;
    let (due, delay_notice) = dispatcher.update_mailbox(id, Mailbox::begin_step).unwrap_or_default();
    if !due.is_empty() {
        dispatcher.store.flush(STORE_TIMEOUT).await;
    } else if !placeholders.is_empty() && other_ids.is_empty() {
        // Skipping a later step would end a suspended turn, and with it a one-shot run, so its placeholder is sent.
        return if step.first { StepChange::Skip } else { StepChange::Edit { remove: Vec::new(), add: Vec::new() } };
    }
    let delay_text = delay_notice.filter(|_| !due.is_empty()).map(|notice| match notice {
        DelayNotice::RateLimited => format!("[watch] {} notice(s) waited for wake credit.", due.len()),
        DelayNotice::DailyLimit(limit) => format!(
            "[watch] This session has had its {limit} wakes for the day (maxWakesPerDay), so the watch that caused most of them now sends hourly digests. Narrow its pattern, or end it."
        ),
    });
    let notices = due.into_iter().map(|delivery| Message::new_notice(delivery.id, delivery.text));
    let add = delay_text.map(create_transient_notice).into_iter().chain(notices).collect();
    StepChange::Edit { remove: placeholders, add }
}

/// If tasks were deferred, runs them and merges every pending message into one digest.
async fn run_deferred_tasks(dispatcher: &Arc<Dispatcher>, id: &SessionId) {
    let tasks = dispatcher.update_session(id, |session| std::mem::take(&mut session.deferred_tasks));
    let Some(tasks) = tasks.filter(|tasks| !tasks.is_empty()) else { return };
    spawn_and_wait(join_all(tasks), DEFERRED_TASK_TIMEOUT, "run the deferred tasks").await;

    let deliveries = dispatcher.take_all_deliveries(id).await;
    let urgency = deliveries.iter().map(|delivery| delivery.urgency).max();
    let (ids, texts): (Vec<_>, Vec<_>) = deliveries.into_iter().map(|delivery| (delivery.id, delivery.text)).unzip();
    if let Some(urgency) = urgency {
        let digest = Delivery::new(format!("{DIGEST_HEADING}\n\n{}", texts.join("\n\n")), urgency);
        dispatcher.enqueue_with(id, digest, move |db| {
            repository::finalize_deliveries(db, &ids, DeliveryOutcome::Digested, UnixMillis::now())
        });
    }
}
