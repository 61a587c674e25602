//! A router that another plugin has registered. Its decision replaces exact matching.

use std::time::Duration;

use rusqlite::{Connection, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::decision::RoutingDecision;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::events::event::{Disposition, IncomingEvent};
use crate::events::repository::events::find_previous;
use crate::events::repository::waits::{self, list_all_active};
use crate::events::wait::group_by_session;
use crate::host::{Host, Plugins, SessionId};
use crate::json::truncate_json;
use crate::store::Store;
use crate::text::secrets::mask_secrets;

/// Covers all attempts for one event, during which the sender waits for its response.
const ROUTER_TIMEOUT: Duration = Duration::from_secs(20);
/// The host parses the event on its event loop.
const MAX_ROUTED_BODY_BYTES: usize = 1 << 20;
const MAX_EVIDENCE_ITEMS: usize = 8;
const MAX_EVIDENCE_CHARS: usize = 500;

/// The router's response, or the cause of its failure.
pub(crate) type RouterResult = Result<RouterResponse, String>;

#[derive(Deserialize)]
pub(crate) struct RouterResponse {
    disposition: RouterAction,
    #[serde(default)]
    summary: String,
    #[serde(default)]
    evidence: Vec<String>,
    #[serde(default)]
    deliveries: Vec<RouterDelivery>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum RouterAction {
    Deliver,
    Escalate,
    Dismiss,
}

#[derive(Deserialize)]
struct RouterDelivery {
    session_id: SessionId,
    #[serde(default)]
    wait_ids: Vec<String>,
}

impl RouterResponse {
    /// Validates the response against the current waits. The inner error is the reason why it is invalid.
    pub(super) fn into_decision(self, db: &Connection, now: UnixMillis) -> Result<Result<RoutingDecision, String>> {
        let Self { disposition, summary, evidence, deliveries } = self;
        if matches!(disposition, RouterAction::Deliver) == deliveries.is_empty() {
            return Ok(Err("`deliveries` must be non-empty if and only if `disposition` is `deliver`".into()));
        }
        let mut selected = Vec::new();
        for RouterDelivery { session_id, wait_ids } in &deliveries {
            if wait_ids.is_empty() && (deliveries.len() > 1 || waits::count_active(db, session_id)? == 0) {
                return Ok(Err(format!("`wait_ids` is empty for {session_id}")));
            }
            for id in wait_ids {
                match waits::find_active(db, session_id, id)?.filter(|wait| wait.is_open(now)) {
                    Some(wait) => selected.push(wait),
                    None => return Ok(Err(format!("the wait {id:?} of {session_id} is not active"))),
                }
            }
        }
        let RoutingDecision { disposition: selected_disposition, mut sessions, .. } =
            RoutingDecision::from_waits(selected);
        if selected_disposition == Disposition::Conflict {
            return Ok(Err("`deliveries` has several sessions, and one of the waits is exclusive".into()));
        }
        deliveries.into_iter().for_each(|delivery| _ = sessions.entry(delivery.session_id).or_default());
        let disposition = match disposition {
            RouterAction::Deliver => Disposition::Matched,
            RouterAction::Escalate => Disposition::Escalated,
            RouterAction::Dismiss => Disposition::Dismissed,
        };
        let truncate_text = |text: &String| format!("{:.MAX_EVIDENCE_CHARS$}", mask_secrets(text));
        let evidence = evidence.iter().take(MAX_EVIDENCE_ITEMS).map(truncate_text).collect();
        Ok(Ok(RoutingDecision { disposition, sessions, note: Some(truncate_text(&summary)), evidence }))
    }
}

/// Returns `None` without calling the router if `event` is already stored or no wait is active. `max_attempts` is the
/// maximum number of calls.
pub(crate) async fn call_router(
    host: &Host,
    store: &Store,
    event: &IncomingEvent,
    max_attempts: u32,
) -> Option<RouterResult> {
    let copy = event.clone();
    let read = store.read(move |db| find_previous(db, &copy)?.is_none().then(|| list_all_active(db)).transpose());
    let active = read.await.ok()?.filter(|waits| !waits.is_empty())?;
    let document = event.body.clone();
    let parse_body = move || {
        let is_oversized = document.as_str().len() > MAX_ROUTED_BODY_BYTES;
        let document = if is_oversized { truncate_json(&document, &[], None, MAX_ROUTED_BODY_BYTES) } else { document };
        Ok(serde_json::from_str::<Value>(document.as_str()))
    };
    let body = run_blocking(parse_body).await.ok()?;
    let body = body.inspect_err(|error| tracing::warn!(column = error.column(), "failed to parse an event"));
    let record = json!({"type": event.kind, "source": event.source, "source_event_id": event.source_event_id});
    let request = json!({"event": body.ok(), "eventRecord": record, "sessions": group_by_session(&active)});
    let call_with_retries = async {
        let mut result = Err(String::new());
        for _ in 0..max_attempts {
            let response = host.route_event(request.clone()).await.map_err(|error| error.to_string());
            result = response.and_then(|value| serde_json::from_value(value.0).map_err(|error| error.to_string()));
            if result.is_ok() {
                break;
            }
        }
        result
    };
    let result = tokio::time::timeout(ROUTER_TIMEOUT, call_with_retries).await;
    Some(result.unwrap_or_else(|_| Err(format!("it timed out after {} s", ROUTER_TIMEOUT.as_secs()))))
}
