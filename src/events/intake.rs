//! Accepts events. An event and its queue entries are durable before its sender gets a receipt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::{BoxFuture, join_all};

use super::config::EventsConfig;
use super::delivery::dispatcher::Dispatcher;
use super::delivery::owner_notifier::OwnerNotifier;
use super::event::{IncomingEvent, IntakeError, Receipt};
use super::event_writer::EventWriter;
pub(crate) use super::event_writer::ExtraWrite;
use super::gap::tracker::GapTracker;
use super::matching::apply::Accepted;
use super::matching::callback::{self, CallbackReceipt, CallbackRequest};
use super::matching::plugin_router::{RouterResult, call_router};
use super::rejection::{Rejection, RejectionCause};
use super::rejection_recorder::RejectionRecorder;
use crate::common::time::UnixMillis;
use crate::feature::ConfigCell;
use crate::host::{Console, Host};
use crate::store::{Store, StoreError};

const MAX_CONCURRENT_ROUTER_CALLS: usize = 8;

/// The outer error means that nothing was stored.
pub(crate) type BatchResult = Result<Vec<Result<Receipt, IntakeError>>, IntakeError>;

/// The destination of the ingress's authenticated requests.
pub(crate) trait Intake: Send + Sync {
    /// Writes `line` to the host's standard error.
    fn report_warning(&self, line: String);

    /// Counts a refused request.
    fn record_rejection(&self, rejection: Rejection);

    /// Stores `events` in order, and runs `extra_write`, in one transaction. One event's error affects no other.
    fn accept_events(&self, events: Vec<IncomingEvent>, extra_write: Option<ExtraWrite>) -> BoxFuture<'_, BatchResult>;

    fn accept_event(&self, event: IncomingEvent) -> BoxFuture<'_, Result<Receipt, IntakeError>> {
        Box::pin(async { self.accept_events(vec![event], None).await?.remove(0) })
    }

    /// Whether the URL with this callback token accepts requests. Read-only.
    fn has_callback(&self, token: String) -> BoxFuture<'_, Result<bool, IntakeError>>;

    fn accept_callback(&self, request: CallbackRequest) -> BoxFuture<'_, Result<CallbackReceipt, IntakeError>>;
}

impl From<StoreError> for IntakeError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub(super) struct StoreIntake {
    host: Host,
    store: Store,
    config: ConfigCell<EventsConfig>,
    dispatcher: Arc<Dispatcher>,
    owners: Arc<OwnerNotifier>,
    gaps: Arc<GapTracker>,
    writer: EventWriter,
    has_router: AtomicBool,
    rejections: Arc<RejectionRecorder>,
}

impl StoreIntake {
    pub(super) fn new(
        host: Host,
        store: Store,
        config: ConfigCell<EventsConfig>,
        dispatcher: Arc<Dispatcher>,
        owners: Arc<OwnerNotifier>,
        gaps: Arc<GapTracker>,
    ) -> Self {
        let rejections = RejectionRecorder::new(store.clone());
        let writer = EventWriter::new(store.clone());
        Self { rejections, host, store, config, dispatcher, owners, gaps, writer, has_router: AtomicBool::new(false) }
    }

    pub(super) fn set_router_present(&self, is_present: bool) {
        self.has_router.store(is_present, Ordering::Relaxed);
    }

    /// The result for each of `events`, or an empty list if there is no router.
    async fn route_events(&self, events: &[IncomingEvent]) -> Vec<Option<RouterResult>> {
        let mut results = Vec::new();
        if !self.has_router.load(Ordering::Relaxed) {
            return results;
        }
        let attempts = self.config.get().unwrap_or_default().routing_failure_limit;
        for chunk in events.chunks(MAX_CONCURRENT_ROUTER_CALLS) {
            let routed =
                join_all(chunk.iter().map(|event| call_router(&self.host, &self.store, event, attempts))).await;
            let has_failed = routed.iter().all(|result| matches!(result, Some(Err(_))));
            results.extend(routed);
            // Each further call could take the router's whole timeout.
            if has_failed {
                results.resize_with(events.len(), || Some(Err("it failed for earlier events of this request".into())));
                break;
            }
        }
        results
    }

    fn dispatch_entries(&self, Accepted { receipt, backlogs, owned_waits }: Accepted) -> Receipt {
        owned_waits.iter().for_each(|(session, id)| self.owners.notify_owner(session, id));
        backlogs.iter().for_each(|backlog| self.dispatcher.notify_session(backlog));
        tracing::debug!(duplicate = receipt.duplicate, entry_count = backlogs.len(), "accepted an event");
        if self.config.get().is_some_and(|config| config.debug) {
            self.host.warn(serde_json::json!(receipt).to_string());
        }
        receipt
    }
}

impl Intake for StoreIntake {
    fn report_warning(&self, line: String) {
        self.host.warn(line);
    }

    fn record_rejection(&self, rejection: Rejection) {
        if rejection.cause == RejectionCause::StoreFailed {
            self.gaps.record_store_rejection();
        }
        self.rejections.record_rejection(rejection);
    }

    fn accept_events(&self, events: Vec<IncomingEvent>, extra_write: Option<ExtraWrite>) -> BoxFuture<'_, BatchResult> {
        Box::pin(async move {
            if events.is_empty() && extra_write.is_none() {
                return Ok(Vec::new());
            }
            let routed = self.route_events(&events).await;
            let results = self.writer.write_events(events, routed, extra_write).await?;
            Ok(results.into_iter().map(|result| Ok(self.dispatch_entries(result?))).collect())
        })
    }

    fn has_callback(&self, token: String) -> BoxFuture<'_, Result<bool, IntakeError>> {
        let read = self.store.read(move |db| callback::find_wait(db, &token, UnixMillis::now()));
        Box::pin(async { Ok(read.await?.is_some()) })
    }

    fn accept_callback(&self, request: CallbackRequest) -> BoxFuture<'_, Result<CallbackReceipt, IntakeError>> {
        let write = self.store.write_durably(move |db| callback::accept_callback(db, request, UnixMillis::now()));
        Box::pin(async {
            let (accepted, message) = write.await??;
            Ok(CallbackReceipt { receipt: self.dispatch_entries(accepted), message })
        })
    }
}
