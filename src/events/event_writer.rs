//! Stores the events of concurrent requests in one query, so that they share a savepoint and a [`WaitMatcher`].

use std::mem::take;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::Shared;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::event::{IncomingEvent, IntakeError};
use super::matching::apply::{Accepted, accept_with_matcher};
use super::matching::plugin_router::RouterResult;
use super::repository::waits::WaitMatcher;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::store::{PendingQuery, Store};

/// Up to this total size, bodies are hashed and masked with no change of thread, so calls keep their order.
const MAX_INLINE_BYTES: usize = 1 << 20;

pub(crate) type ExtraWrite = Box<dyn FnOnce(&Connection) -> rusqlite::Result<()> + Send>;
type EventResults = Vec<Result<Accepted, IntakeError>>;
/// The events of each request of a batch. `None` once its query has started.
type BatchRequests = Mutex<Option<Vec<Arc<[IncomingEvent]>>>>;
/// Each request takes the item at its index.
type BatchWrite = Shared<PendingQuery<Arc<Mutex<Vec<EventResults>>>>>;

pub(super) struct EventWriter {
    store: Store,
    /// Its query owns the requests, so no request joins a batch that has failed without running.
    last_batch: Mutex<Option<(Weak<BatchRequests>, BatchWrite)>>,
}

impl EventWriter {
    pub(super) fn new(store: Store) -> Self {
        Self { store, last_batch: Mutex::default() }
    }

    /// Resolves after an fsync. `routed` is empty, or has the router's result for each of `events`.
    pub(super) async fn write_events(
        &self,
        events: Vec<IncomingEvent>,
        routed: Vec<Option<RouterResult>>,
        extra_write: Option<ExtraWrite>,
    ) -> Result<EventResults, IntakeError> {
        let events = precompute_contents(events).await?;
        if routed.is_empty() && extra_write.is_none() {
            let (index, write) = self.join_batch(events.clone());
            match write.await {
                Ok(results) => return Ok(take(&mut results.lock()[index])),
                Err(error) if error.kind.is_store_failure() => return Err(error.into()),
                // The batch was rolled back, possibly because of another request, so this one is retried alone.
                Err(_) => {}
            }
        }
        let write = self.store.write_durably(move |db| {
            let results = accept_events(db, &mut WaitMatcher::new(db), &events, routed)?;
            extra_write.map(|write| write(db)).transpose()?;
            Ok(results)
        });
        Ok(write.await?)
    }

    /// Adds `events` to the batch whose query has not started, or else submits a new one. Returns their index in it.
    fn join_batch(&self, events: Arc<[IncomingEvent]>) -> (usize, BatchWrite) {
        let mut last_batch = self.last_batch.lock();
        if let Some((requests, write)) = &*last_batch
            && let Some(requests) = requests.upgrade()
            && let Some(requests) = &mut *requests.lock()
        {
            requests.push(events);
            return (requests.len() - 1, write.clone());
        }
        let requests = Arc::new(Mutex::new(Some(vec![events])));
        let weak_requests = Arc::downgrade(&requests);
        let write = self.store.write_durably(move |db| {
            let (requests, mut matcher) = (requests.lock().take().unwrap_or_default(), WaitMatcher::new(db));
            let results = requests.iter().map(|events| accept_events(db, &mut matcher, events, Vec::new()));
            Ok(Arc::new(Mutex::new(results.collect::<rusqlite::Result<_>>()?)))
        });
        (0, last_batch.insert((weak_requests, write.shared())).1.clone())
    }
}

async fn precompute_contents(mut events: Vec<IncomingEvent>) -> Result<Arc<[IncomingEvent]>, IntakeError> {
    let is_inline = events.iter().map(|event| event.body.as_str().len()).sum::<usize>() <= MAX_INLINE_BYTES;
    let precompute = move || {
        events.iter_mut().for_each(IncomingEvent::precompute_content);
        Ok(events.into())
    };
    let result = if is_inline { precompute() } else { run_blocking(precompute).await };
    result.map_err(|error| IntakeError::Unavailable(error.0))
}

fn accept_events(
    db: &Connection,
    matcher: &mut WaitMatcher<'_>,
    events: &[IncomingEvent],
    routed: Vec<Option<RouterResult>>,
) -> rusqlite::Result<EventResults> {
    let (mut routed, now) = (routed.into_iter(), UnixMillis::now());
    events.iter().map(|event| accept_with_matcher(db, matcher, event, routed.next().flatten(), now)).collect()
}
