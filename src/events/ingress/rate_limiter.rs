//! Limits the rate of authenticated events, and the concurrency of their requests.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

use super::pending_limiter::PendingLimiter;
use super::response::RequestError;

const MINUTE: Duration = Duration::from_mins(1);
/// GitHub closes the connection after ten seconds.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_QUEUED_REQUESTS: usize = 1024;

/// A token bucket with a capacity of `per_minute`, and a semaphore.
pub(super) struct RateLimiter {
    per_minute: u32,
    /// When the bucket is full again. Each event adds `MINUTE / per_minute`.
    full_at: Mutex<Instant>,
    permits: Semaphore,
    queue: PendingLimiter,
}

impl RateLimiter {
    pub(super) fn new(per_minute: u32, concurrency: usize) -> Self {
        let permits = Semaphore::new(concurrency.min(Semaphore::MAX_PERMITS));
        let queue = PendingLimiter::new(MAX_QUEUED_REQUESTS);
        Self { per_minute: per_minute.max(1), full_at: Mutex::new(Instant::now()), permits, queue }
    }

    /// Waits up to `QUEUE_TIMEOUT` for a permit, because a sender may not retry. A timeout consumes no token.
    pub(super) async fn wait_for_permit(&self, event_count: usize) -> Result<SemaphorePermit<'_>, RequestError> {
        let Ok(Some(Ok(permit))) = timeout(QUEUE_TIMEOUT, self.queue.run_operation(self.permits.acquire())).await
        else {
            return Err(RequestError::Overloaded);
        };
        self.consume_tokens(event_count).map(|()| permit)
    }

    fn consume_tokens(&self, event_count: usize) -> Result<(), RequestError> {
        let per_minute = self.per_minute;
        let event_count = u32::try_from(event_count).ok().filter(|count| *count <= per_minute);
        let event_count = event_count.ok_or(RequestError::BatchExceedsRate { per_minute })?;
        let (now, mut full_at) = (Instant::now(), self.full_at.lock());
        let next_full_at = now.max(*full_at) + MINUTE / per_minute * event_count;
        let retry_after_s = next_full_at.saturating_duration_since(now + MINUTE).as_secs_f64().ceil() as u64;
        if retry_after_s > 0 {
            return Err(RequestError::RateLimited { per_minute, retry_after_s, retries_only_server_errors: false });
        }
        *full_at = next_full_at;
        Ok(())
    }
}
