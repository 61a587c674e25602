//! The requests in flight, and the subset that the current action waits for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The wait for something that may never arrive: the rest of a body, a WebSocket reply or a popup.
const RESPONSE_TIMEOUT: Duration = Duration::from_millis(1200);
/// The wait for response headers is limited only by `capMs`.
const HEADERS_TIMEOUT: Duration = Duration::from_hours(24);
const MAX_REQUESTS: usize = 5000;
/// Requests of these types stay open or do not change the page.
const UNAWAITED_TYPES: [&str; 5] = ["EventSource", "Media", "Ping", "Prefetch", "CSPViolationReport"];

#[derive(Default)]
pub(crate) struct NetworkTracker {
    /// The method and URL of each request in flight, by id.
    descriptions: HashMap<String, String>,
    /// When to stop waiting for each request that the action started, by id.
    deadlines: HashMap<String, Instant>,
    is_action_running: bool,
    /// Counts the events after which the page may change.
    pub activity_count: u64,
}

impl NetworkTracker {
    pub(crate) fn set_action_running(&mut self, is_running: bool) {
        self.is_action_running = is_running;
        self.deadlines.clear();
    }

    pub(super) fn start_request(&mut self, id: &str, resource_type: Option<&str>, description: String, now: Instant) {
        // The requests of a closed tab never finish.
        if self.descriptions.len() == MAX_REQUESTS {
            self.descriptions.clear();
        }
        self.descriptions.insert(id.into(), description);
        if self.is_action_running && resource_type.is_some_and(|name| !UNAWAITED_TYPES.contains(&name)) {
            self.deadlines.insert(id.into(), now + HEADERS_TIMEOUT);
        }
    }

    /// Returns the request's description.
    pub(super) fn receive_headers(&mut self, id: &str, now: Instant) -> Option<&String> {
        if self.deadlines.contains_key(id) {
            self.expect_response(id, now);
        }
        self.descriptions.get(id)
    }

    pub(super) fn expect_response(&mut self, id: &str, now: Instant) {
        if self.is_action_running {
            self.deadlines.insert(id.into(), now + RESPONSE_TIMEOUT);
        }
    }

    /// Returns the request's description.
    pub(super) fn finish_request(&mut self, id: &str) -> Option<String> {
        self.activity_count += u64::from(self.deadlines.remove(id).is_some());
        self.descriptions.remove(id)
    }

    /// Called when the document that made the requests is replaced or closed.
    pub(super) fn clear_deadlines(&mut self) {
        self.deadlines.clear();
        self.activity_count += 1;
    }

    /// None if no deadline is later than `now`.
    pub(crate) fn get_last_deadline(&self, now: Instant) -> Option<Instant> {
        self.deadlines.values().copied().max().filter(|deadline| *deadline > now)
    }
}
