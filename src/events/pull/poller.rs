//! Polls one source: stores each batch with the cursor, schedules the next step, and reports failures and losses.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::batch::{Batch, Gap};
use super::client::{ApiClient, MAX_SERVER_DELAY};
use super::error::PullError;
use super::github::GithubReader;
use super::source::{Api, PullSource};
use super::svix::SvixReader;
use crate::common::backoff::Backoff;
use crate::common::time::UnixMillis;
use crate::events::delivery::deadlines::DeadlineScheduler;
use crate::events::event::IntakeError;
use crate::events::gap::report_source_gap;
use crate::events::intake::Intake;
use crate::events::repository::cursors::{self, Cursor, Failure, Loss, Position};
use crate::events::wait::DEFAULT_LOOKBACK_S;
use crate::host::Host;
use crate::store::Store;

const BACKOFF: Backoff = Backoff { initial: Duration::from_secs(1), factor: 2, max: Duration::from_mins(5) };
/// A permanent error is reported after this many failures, because an API can return one spuriously.
const MAX_UNREPORTED_REJECTIONS: u32 = 3;
/// How long another error lasts before it is reported to the operator, and to the waits. Events are only delayed by it.
const WARNING_DELAY: Duration = Duration::from_mins(1);
const GAP_DELAY: Duration = Duration::from_hours(1);
/// Limits the polls that held timeouts request.
const MIN_REQUESTED_POLL_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct PullContext {
    pub host: Host,
    pub store: Store,
    pub intake: Arc<dyn Intake>,
    pub scheduler: Arc<DeadlineScheduler>,
}

enum Reader {
    Github(Box<GithubReader>),
    Svix(SvixReader),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NextStep {
    Now,
    /// A held timeout shortens the delay.
    After(Duration),
    RateLimited(Duration),
}

/// The failures since the last progress, in this process.
struct FailureStreak {
    count: u32,
    started_at: Instant,
    is_printed: bool,
}

/// The arguments of [`report_source_gap`].
struct GapReport {
    from: UnixMillis,
    to: UnixMillis,
    cause: String,
}

pub(super) struct Poller {
    context: PullContext,
    source: Arc<PullSource>,
    client: ApiClient,
    reader: Reader,
    cursor: Cursor,
    streak: Option<FailureStreak>,
}

impl Poller {
    /// Stores a new source's cursor before any request, so that no event is lost until the first one succeeds.
    pub(super) async fn open(context: PullContext, source: Arc<PullSource>) -> Result<Self, IntakeError> {
        let opened = source.clone();
        let cursor = context.store.write_durably(move |db| open_cursor(db, &opened, UnixMillis::now())).await?;
        let reader = match source.api {
            Api::Github => Reader::Github(Box::new(GithubReader::new(source.clone(), context.store.clone()))),
            Api::SvixIterator | Api::SvixOffset { .. } => Reader::Svix(SvixReader::new(source.clone(), &cursor)),
        };
        let client = ApiClient::new(context.host.clone(), source.clone());
        Ok(Self { context, source, client, reader, cursor, streak: None })
    }

    /// Returns only if the store fails, after which the cursor in memory is ahead of the stored one.
    pub(super) async fn run_loop(mut self, mut credential_updates: watch::Receiver<()>) -> IntakeError {
        let mut poll_requests = self.context.scheduler.hold.subscribe_poll_requests();
        let mut next_step = self.get_first_step().await;
        loop {
            if let NextStep::After(delay) | NextStep::RateLimited(delay) = next_step {
                let earliest = Instant::now() + MIN_REQUESTED_POLL_DELAY.max(self.client.min_poll_interval);
                let requested = async {
                    sleep_until(earliest).await;
                    poll_requests.changed().await
                };
                tokio::select! {
                    () = sleep(delay) => {}
                    Ok(()) = requested, if matches!(next_step, NextStep::After(_)) => {}
                    Ok(()) = credential_updates.changed(), if self.cursor.failure.is_some() => {}
                }
                poll_requests.mark_unchanged();
            }
            credential_updates.mark_unchanged();
            next_step = match self.run_step().await {
                Ok(next_step) => next_step,
                Err(error) => return error,
            };
        }
    }

    /// A stored rate limit still applies, unless the credential has changed.
    pub(super) async fn get_first_step(&mut self) -> NextStep {
        match self.cursor.failure {
            Some(Failure { retry_at: Some(time), credential_checksum, .. })
                if credential_checksum == self.client.compute_credential_checksum().await =>
            {
                NextStep::RateLimited(time.duration_since(UnixMillis::now()).min(MAX_SERVER_DELAY))
            }
            _ => NextStep::Now,
        }
    }

    pub(super) async fn run_step(&mut self) -> Result<NextStep, IntakeError> {
        let (mut batch, synced_through) = (Batch::default(), self.cursor.synced_through);
        let result = match &mut self.reader {
            Reader::Github(reader) => reader.read_batch(&mut self.client, &mut self.cursor, &mut batch).await,
            Reader::Svix(reader) => reader.read_batch(&mut self.client, &mut self.cursor, &mut batch).await,
        };
        let (now, mut warnings) = (UnixMillis::now(), Vec::new());
        if result.is_ok() || !batch.events.is_empty() {
            self.cursor.progressed_at = now;
        }
        // A listing that succeeds does not end a streak of failed requests for payloads.
        if batch.is_last || (self.cursor.synced_through > synced_through && !batch.events.is_empty()) {
            self.cursor.failure = None;
            if self.streak.take().is_some_and(|streak| streak.is_printed) {
                warnings.push(format!("The source {} is being fetched again.", self.source.name));
            }
        }
        let mut reports = Vec::from_iter(self.record_gaps(&batch.gaps, now, &mut warnings));
        let next_step = match result {
            Ok(()) if batch.is_last => NextStep::After(self.source.interval.max(self.client.min_poll_interval)),
            Ok(()) => NextStep::Now,
            Err(PullError::Store(error)) => return Err(error.into()),
            Err(error) => {
                let checksum = match error {
                    PullError::RateLimited(_) => self.client.compute_credential_checksum().await,
                    _ => None,
                };
                self.record_failure(&error, checksum, now, &mut reports, &mut warnings)
            }
        };

        let (name, cursor) = (self.source.name.clone(), self.cursor.clone());
        let write_cursor = move |db: &Connection| {
            for GapReport { from, to, cause } in reports {
                report_source_gap(db, &name, from, to, &cause, now)?;
            }
            cursors::replace(db, &name, &cursor)
        };
        tracing::debug!(source = self.source.name, event_count = batch.events.len(), ?next_step, "pulled a batch");
        if batch.events.is_empty() {
            self.context.store.write(write_cursor).await?;
        } else {
            // An event's own error is a reused id, which is a duplicate whose payload the API has serialized again.
            self.context.intake.accept_events(batch.events, Some(Box::new(write_cursor))).await?;
        }
        warnings.into_iter().for_each(|line| self.context.intake.report_warning(line));
        self.context.scheduler.request_poll();
        Ok(next_step)
    }

    /// Combines the gaps of one batch.
    fn record_gaps(&mut self, gaps: &[Gap], now: UnixMillis, warnings: &mut Vec<String>) -> Option<GapReport> {
        let (first, others) = gaps.split_first()?;
        let from = others.iter().map(|gap| gap.from).fold(first.from, UnixMillis::min);
        let to = others.iter().map(|gap| gap.to).fold(first.to, UnixMillis::max);
        let mut cause = format!("The source {} {}", self.source.name, first.cause);
        cause.extend((!others.is_empty()).then(|| format!(" {} more were skipped too.", others.len())));
        let (start, end) = (from.to_iso_string(), to.to_iso_string());
        let message = match from == to {
            true => format!("{cause} It was sent at {start}."),
            false => format!("{cause} Events from {start} to {end} may be lost."),
        };
        let fix = first.cause.describe_fix();
        warnings.push(format!("{message} {fix}"));
        self.cursor.loss = Some(Loss { detected_at: now, message, fix: fix.into() });
        Some(GapReport { from, to, cause })
    }

    fn record_failure(
        &mut self,
        error: &PullError,
        credential_checksum: Option<u16>,
        now: UnixMillis,
        reports: &mut Vec<GapReport>,
        warnings: &mut Vec<String>,
    ) -> NextStep {
        let streak =
            self.streak.get_or_insert(FailureStreak { count: 0, started_at: Instant::now(), is_printed: false });
        let backoff = BACKOFF.get_delay(streak.count);
        streak.count += 1;
        let limit = if let PullError::RateLimited(delay) = error { Some(backoff.max(*delay)) } else { None };
        let is_rejected = error.is_permanent() && streak.count >= MAX_UNREPORTED_REJECTIONS;
        let elapsed = streak.started_at.elapsed();
        let previous = self.cursor.failure.take();
        let mut failure = Failure {
            since: previous.as_ref().map_or(now, |failure| failure.since),
            message: format!("The source {} cannot be fetched. {error}", self.source.name),
            fix: error.describe_fix(&self.source),
            retry_at: limit.map(|delay| now + delay),
            credential_checksum,
            is_reported_to_waits: previous.is_some_and(|failure| failure.is_reported_to_waits),
        };
        let text = format!("{} {}", failure.message, failure.fix);
        if !streak.is_printed && (is_rejected || elapsed + limit.unwrap_or_default() >= WARNING_DELAY) {
            streak.is_printed = true;
            warnings.push(text.clone());
        }
        if !failure.is_reported_to_waits && (is_rejected || elapsed >= GAP_DELAY) {
            failure.is_reported_to_waits = true;
            reports.push(GapReport { from: self.cursor.synced_through, to: now, cause: text });
        }
        self.cursor.failure = Some(failure);
        limit.map_or(NextStep::After(backoff), NextStep::RateLimited)
    }
}

/// A cursor for another URL keeps its times, so that correcting the URL or renaming a repository loses no event.
fn open_cursor(db: &Connection, source: &PullSource, now: UnixMillis) -> rusqlite::Result<Cursor> {
    let started_at = now - Duration::from_secs(DEFAULT_LOOKBACK_S);
    let new_cursor = || Cursor { started_at, synced_through: started_at, ..Cursor::default() };
    let mut cursor = cursors::find(db, &source.name)?.unwrap_or_else(new_cursor);
    let has_other_consumer = matches!(&source.api, Api::SvixOffset { consumer_id: id @ Some(_) }
        if cursor.position.consumer_id.is_some() && *id != cursor.position.consumer_id);
    if cursor.url != source.url.as_str() || has_other_consumer {
        cursor = Cursor { url: source.url.to_string(), position: Position::default(), failure: None, ..cursor };
        cursors::replace(db, &source.name, &cursor)?;
    }
    Ok(cursor)
}
