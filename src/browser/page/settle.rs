//! Waits for the documents, requests, timers and animations that an action started.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout_at};

use super::handle::Page;
use super::outline::Outline;
use super::read_outline::read_outline;
use crate::browser::config::{Settle, SettleTiming};
use crate::browser::error::{CdpError, PageError, PageResult, log_page_error};
use crate::browser::state::{DialogPolicy, SessionState, Tab, World};

/// Defined by `injected/activity.js`.
const ACTIVITY_API: &str = "window[Symbol.for('dsh-watch')]";
/// If settling takes longer, the outline is sampled once, to capture a message that is shown and then removed.
const SAMPLE_DELAY: Duration = Duration::from_millis(250);
/// The wait for a new document's execution context to be reported.
const CONTEXT_RETRY_DELAY: Duration = Duration::from_millis(20);

pub(crate) struct SettleResult {
    pub is_settled: bool,
    pub is_network_busy: bool,
    pub duration: Duration,
    pub interim_outline: Option<Outline>,
}

/// [`wait_until_settled`] waits for the requests and timers that start after this call.
pub(crate) fn begin_action(page: &Page, dialog_policy: DialogPolicy) {
    page.state.send_modify(|state| {
        state.dialog_policy = dialog_policy;
        state.network.set_action_running(true);
    });
    notify_documents(page, "beginAction");
}

pub(crate) async fn wait_until_settled(page: &Page) -> SettleResult {
    let (started_at, mut interim_outline) = (Instant::now(), None);
    let sample_outline = async {
        sleep(SAMPLE_DELAY).await;
        interim_outline = log_page_error(read_outline(page).await, "sample the outline");
        std::future::pending().await
    };
    let is_settled = tokio::select! {
        is_settled = wait_for_idle(page) => is_settled,
        never = sample_outline => never,
    };
    let is_network_busy = !is_settled && get_network_deadline(&page.state.borrow()).is_some();
    notify_documents(page, "endAction");
    SettleResult { is_settled, is_network_busy, duration: started_at.elapsed(), interim_outline }
}

async fn wait_for_idle(page: &Page) -> bool {
    let load_deadline = Instant::now() + page.config.get_timeout();
    let Settle::Enabled(SettleTiming { grace_ms, idle_ms, cap_ms }) = page.config.settle else {
        return page.wait_for_load(load_deadline).await;
    };
    let mut deadline = Instant::now() + Duration::from_millis(cap_ms);
    sleep(Duration::from_millis(grace_ms.min(cap_ms))).await;
    while Instant::now() < deadline && page.read_tab(|_| ()).is_ok() {
        let load_started_at = Instant::now();
        if !page.wait_for_load(load_deadline).await {
            return false;
        }
        deadline += load_started_at.elapsed();
        let activity_count = page.state.borrow().network.activity_count;
        match timeout_at(deadline.into(), wait_for_idle_documents(page, idle_ms)).await {
            Ok(Ok(true)) => {}
            Ok(Err(PageError::Cdp(CdpError::TargetLost))) => {
                sleep(CONTEXT_RETRY_DELAY).await;
                continue;
            }
            Ok(result) => return log_page_error(result, "wait for idle documents").unwrap_or(false),
            Err(_deadline) => return false,
        }
        let network_deadline = get_network_deadline(&page.state.borrow());
        let has_new_activity = page.state.borrow().network.activity_count != activity_count;
        if let Some(busy_until) = network_deadline {
            let has_changed = |state: &SessionState| {
                get_network_deadline(state) != network_deadline || !state.tabs.last().is_some_and(Tab::is_ready)
            };
            page.wait_until(busy_until.min(deadline), has_changed).await;
        } else if !has_new_activity && page.read_tab(Tab::is_ready) == Ok(true) {
            return true;
        }
    }
    page.wait_for_load(load_deadline).await;
    false
}

/// Waits for every document, but only the main one's result counts. A document whose script fails counts as idle.
async fn wait_for_idle_documents(page: &Page, idle_ms: u64) -> PageResult<bool> {
    let expression = &format!("{ACTIVITY_API}.waitForIdle({idle_ms})");
    let results = get_main_worlds(page).into_iter().map(|(world, is_main_frame)| async move {
        match page.evaluate::<bool>(&world, expression, false).await {
            Ok(is_idle) => Ok(is_idle || !is_main_frame),
            Err(error) if is_main_frame && error.is_page_unavailable() => Err(error),
            error => Ok(log_page_error(error, "wait for an idle document").unwrap_or(true)),
        }
    });
    Ok(try_join_all(results).await?.into_iter().all(|is_idle| is_idle))
}

fn get_network_deadline(state: &SessionState) -> Option<Instant> {
    state.network.get_last_deadline(Instant::now())
}

fn notify_documents(page: &Page, method: &str) {
    let expression = format!("{ACTIVITY_API}.{method}()");
    for (world, _) in get_main_worlds(page) {
        page.connection.send(Some(&world.session), world.build_evaluate_command(&expression));
    }
}

/// The main world of each frame, and whether the frame is the main frame.
fn get_main_worlds(page: &Page) -> Vec<(World, bool)> {
    let state = page.state.borrow();
    let Some(tab) = state.tabs.last() else { return Vec::new() };
    tab.frames.iter().filter_map(|frame| Some((frame.main_world.clone()?, frame.id == tab.id))).collect()
}
