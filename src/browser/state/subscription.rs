//! A watch's subscription to a session's error log. While one exists, the page is not closed for being idle.

use std::sync::Arc;

use tokio::sync::Notify;

use super::session_state::{BLANK_URL, SharedState};

pub(crate) struct ErrorSubscription {
    state: SharedState,
    read_count: u64,
    _notify: Arc<Notify>,
}

impl ErrorSubscription {
    pub(crate) fn new(state: SharedState, notify: Arc<Notify>, from_start: bool) -> Self {
        let mut read_count = 0;
        state.send_modify(|state| {
            state.errors.subscribe(&notify);
            read_count = if from_start { 0 } else { state.errors.total_count };
        });
        Self { state, read_count, _notify: notify }
    }

    /// The unread errors as lines, and the number that were evicted before they were read.
    pub(crate) fn take_errors(&mut self) -> (String, u64) {
        let errors = &self.state.borrow().errors;
        let (evicted_count, entries) = errors.read_from(std::mem::replace(&mut self.read_count, errors.total_count));
        (entries.flat_map(|entry| [entry, "\n"]).collect(), evicted_count)
    }

    pub(crate) fn get_status(&self) -> String {
        let state = self.state.borrow();
        match state.tabs.last().filter(|tab| tab.url != BLANK_URL) {
            Some(tab) => format!("The page {} is open.", state.quote_masked(&tab.url)),
            None => "No page is open.".into(),
        }
    }
}
