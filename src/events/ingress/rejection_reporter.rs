//! Reports each refused request to the intake, which counts it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::response::RequestError;
use crate::events::intake::Intake;
use crate::events::rejection::RejectionCause::{Interrupted, Overloaded, RateLimited, StoreFailed, TooLarge};
use crate::events::rejection::{BEARER_SOURCE, CALLBACK_SOURCE, Rejection, RejectionCause, UNKNOWN_SOURCE};
use crate::text::sanitize_line;

const WARNING_INTERVAL: Duration = Duration::from_mins(1);

pub(super) struct RejectionReporter {
    intake: Arc<dyn Intake>,
    /// When each cause was last written to standard error for each configured source.
    warned_at: Mutex<BTreeMap<(String, RejectionCause), Instant>>,
}

/// Reports its request as interrupted if it is dropped before [`Self::finish_request`].
pub(super) struct RequestGuard<'a> {
    reporter: &'a RejectionReporter,
    source: &'a str,
    is_finished: bool,
}

impl RejectionReporter {
    pub(super) fn new(intake: Arc<dyn Intake>) -> Self {
        Self { intake, warned_at: Mutex::default() }
    }

    pub(super) fn start_request<'a>(&'a self, source: &'a str) -> RequestGuard<'a> {
        RequestGuard { reporter: self, source, is_finished: false }
    }

    /// `source` must be a configured name or a constant, so that the number of counts is bounded.
    pub(super) fn report_rejection(&self, source: &str, error: &RequestError) {
        let rejection = Rejection { source: source.into(), cause: error.get_cause(), message: error.to_string() };
        if ![BEARER_SOURCE, CALLBACK_SOURCE, UNKNOWN_SOURCE].contains(&source) {
            self.warn_operator(&rejection);
        }
        self.intake.record_rejection(rejection);
    }

    /// GitHub does not retry a delivery, so the operator must learn of a rejection.
    fn warn_operator(&self, Rejection { source, cause, message }: &Rejection) {
        let (mut warned_at, key) = (self.warned_at.lock(), (source.clone(), *cause));
        if warned_at.get(&key).is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            warned_at.insert(key, Instant::now());
            // The other messages name their own fix.
            let has_operator_fix = matches!(cause, TooLarge | RateLimited | Overloaded | Interrupted | StoreFailed);
            let fix = if has_operator_fix { cause.describe_fix() } else { "" };
            let line =
                format!("a delivery for the source {source} was rejected, and may not be resent: {message} {fix}");
            self.intake.report_warning(sanitize_line(line.trim_end()));
        }
    }
}

impl RequestGuard<'_> {
    pub(super) fn finish_request(mut self, error: Option<&RequestError>) {
        self.is_finished = true;
        error.inspect(|error| self.reporter.report_rejection(self.source, error));
    }
}

impl Drop for RequestGuard<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.reporter.report_rejection(self.source, &RequestError::Interrupted);
        }
    }
}
