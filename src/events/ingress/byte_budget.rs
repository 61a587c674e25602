//! Bounds the total size of the bodies in memory. Bytes are reserved as they arrive, so a declared size reserves nothing.
//!
//! When the budget is exhausted, one body may exceed it, so that partial bodies cannot deadlock, and the others wait.
//! A body is evicted when they have waited for its sender for `MAX_CAUSED_DELAY` in total.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

const MAX_CAUSED_DELAY: Duration = Duration::from_secs(2);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct ByteBudget {
    bytes: Semaphore,
    overdraft: Semaphore,
    contention: Mutex<ContentionClock>,
}

/// Runs while any reservation waits for the budget.
struct ContentionClock {
    waiter_count: usize,
    elapsed: Duration,
    updated_at: Instant,
}

/// Counts as a waiter until it is dropped.
struct Waiter<'a>(&'a ByteBudget);

/// Releases its bytes when dropped.
pub(super) struct Reservation<'a> {
    budget: &'a ByteBudget,
    bytes: Option<SemaphorePermit<'a>>,
    overdraft: Option<SemaphorePermit<'a>>,
    caused_delay: Duration,
}

impl ByteBudget {
    pub(super) fn new(capacity_bytes: usize) -> Self {
        let clock = ContentionClock { waiter_count: 0, elapsed: Duration::ZERO, updated_at: Instant::now() };
        Self { bytes: Semaphore::new(capacity_bytes), overdraft: Semaphore::new(1), contention: Mutex::new(clock) }
    }

    pub(super) fn create_reservation(&self) -> Reservation<'_> {
        Reservation { budget: self, bytes: None, overdraft: None, caused_delay: Duration::ZERO }
    }

    /// Adds `waiter_change` to the number of waiters, and returns the total time in which there was one.
    fn update_clock(&self, waiter_change: isize) -> Duration {
        let (mut clock, now) = (self.contention.lock(), Instant::now());
        let interval = now - std::mem::replace(&mut clock.updated_at, now);
        if clock.waiter_count > 0 {
            clock.elapsed += interval;
        }
        clock.waiter_count = clock.waiter_count.strict_add_signed(waiter_change);
        clock.elapsed
    }

    fn add_waiter(&self) -> Waiter<'_> {
        self.update_clock(1);
        Waiter(self)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.update_clock(-1);
    }
}

impl Reservation<'_> {
    pub(super) async fn reserve_bytes(&mut self, byte_count: usize) {
        if byte_count == 0 || self.overdraft.is_some() {
            return;
        }
        let budget = self.budget;
        let _waiter = budget.add_waiter();
        tokio::select! {
            biased;
            Ok(permit) = budget.bytes.acquire_many(byte_count.try_into().unwrap_or(u32::MAX)) => match &mut self.bytes {
                Some(reserved) => reserved.merge(permit),
                None => self.bytes = Some(permit),
            },
            Ok(permit) = budget.overdraft.acquire() => self.overdraft = Some(permit),
        }
    }

    /// Awaits `read`, which depends on the sender. Returns `None` if the reservation is evicted first.
    pub(super) async fn wait_for_sender<T>(&mut self, read: impl Future<Output = T>) -> Option<T> {
        if self.bytes.is_none() && self.overdraft.is_none() {
            return Some(read.await);
        }
        let (budget, earlier_delay, start) = (self.budget, self.caused_delay, self.budget.update_clock(0));
        let get_caused_delay = || earlier_delay + (budget.update_clock(0) - start);
        let eviction = async {
            while let Some(remaining) = MAX_CAUSED_DELAY.checked_sub(get_caused_delay()) {
                tokio::time::sleep(remaining.max(MIN_POLL_INTERVAL)).await;
            }
        };
        let output = tokio::select! {
            biased;
            output = read => Some(output),
            () = eviction => None,
        };
        self.caused_delay = get_caused_delay();
        output
    }
}
