//! Buffers closed streams and warnings until a sink is available, and limits repeated warnings.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use super::error::{GlobLimit, OpenError};
use super::loss_tracker::LossTracker;
use super::sink::{Sink, StreamId};
use super::tracked_file::TrackedFile;
use super::warning::Warning;

/// How long an error of the only path must last to be reported, and its retry interval. A rotator creates the file
/// before it sets the owner.
pub(super) const ERROR_GRACE_PERIOD: Duration = Duration::from_secs(1);
const MAX_REPORTED_ENTRY_ERRORS: usize = 3;

#[derive(Default)]
pub(super) struct WarningQueue {
    closed_streams: Vec<StreamId>,
    warnings: Vec<Warning>,
    pub losses: LossTracker,
    /// The errors of the current read.
    pub errors: Vec<OpenError>,
    path_health: PathHealth,
    reported_entry_errors: HashSet<String>,
    is_limit_reported: bool,
}

#[derive(Clone, Copy, Default)]
enum PathHealth {
    #[default]
    Readable,
    FailingSince(Instant),
    Reported,
}

impl WarningQueue {
    pub(super) fn push(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }

    pub(super) fn push_limit(&mut self, glob: &Path, limit: GlobLimit) {
        if !std::mem::replace(&mut self.is_limit_reported, true) {
            self.push(Warning::LimitExceeded { glob: glob.to_owned(), limit });
        }
    }

    /// Queues the losses whose grace period has ended. Returns the end of the next one.
    pub(super) fn report_losses(&mut self) -> Option<Instant> {
        self.losses.take_due(&mut self.warnings);
        self.losses.get_next_deadline()
    }

    /// Closes the stream of `file`, from which no more can be read, and reports its unread bytes as lost.
    pub(super) fn end_stream(&mut self, file: &mut TrackedFile) {
        self.closed_streams.extend(file.reader.take_stream());
        self.losses.push_loss(&file.entry.path, file.key, file.reader.position, file.count_unread_bytes());
        (file.size, file.backlog, file.is_required) = (0, None, false);
    }

    /// Reports `errors` of the only path once per outage. Returns when to retry.
    pub(super) fn report_path_errors(&mut self, now: Instant) -> Option<Instant> {
        let error = self.errors.drain(..).next();
        let retry_at = error.is_some().then(|| now + ERROR_GRACE_PERIOD);
        self.path_health = match (error, self.path_health) {
            (None, _) => PathHealth::Readable,
            (Some(_), PathHealth::Readable) => PathHealth::FailingSince(now),
            (Some(error), PathHealth::FailingSince(start)) if now >= start + ERROR_GRACE_PERIOD => {
                self.push(Warning::PathUnavailable(error));
                PathHealth::Reported
            }
            (Some(_), unchanged) => unchanged,
        };
        retry_at
    }

    /// Reports the first few distinct `errors` of a glob. A special file is not an error: it is not a match.
    pub(super) fn report_entry_errors(&mut self) {
        for error in self.errors.drain(..).filter(|error| matches!(error, OpenError::Unreadable { .. })) {
            let reported = &mut self.reported_entry_errors;
            if reported.len() < MAX_REPORTED_ENTRY_ERRORS && reported.insert(error.to_string()) {
                self.warnings.push(Warning::EntryUnavailable(error));
            }
        }
    }

    pub(super) fn flush(&mut self, sink: &mut dyn Sink) {
        self.closed_streams.drain(..).for_each(|stream| sink.close_stream(stream));
        self.warnings.drain(..).for_each(|warning| sink.report_warning(warning));
    }
}
