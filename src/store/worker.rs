//! The thread that owns the connection. Each write transaction first applies the whole backlog of saves, so the file
//! always holds the state of one instant.

use std::mem::{replace, take};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::backlog::Backlog;
use super::database::{Database, Opened, get_retry_delay};
use super::error::{StoreError, StoreErrorKind, is_store_failure};
use super::query::{Query, Responder};
use super::save::Save;
use super::spool::SpoolSet;
use super::verify::{BUSY_TIMEOUT, LOCK_ATTEMPT_TIMEOUT};

const MAX_BATCH_SIZE: usize = 512;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(250);

pub(super) enum Task {
    Read(Box<dyn Query>),
    /// Survives a process crash, and if `is_durable` also a power failure.
    Write {
        query: Box<dyn Query>,
        is_durable: bool,
    },
    Save(Vec<Save>, Responder<()>),
    /// Succeeds once the earlier saves are committed or spooled.
    Flush(Responder<()>),
    AdoptSpools,
}

pub(crate) enum StoreEvent {
    /// The first of consecutive failures.
    Failed(StoreError),
    /// It can be read again. Writes may still fail.
    Reopened,
    /// A write has succeeded after a failure.
    Recovered,
    /// Its files were deleted or moved, and were written again from the open connection.
    Recreated,
    /// Another database is now at its path, and is used.
    Replaced,
}

type Outcomes = Vec<Result<(), StoreError>>;
/// The `task_id` and the error of each save that is invalid.
type RejectedSaves = Vec<(u64, rusqlite::Error)>;

pub(super) struct Worker {
    path: Arc<Path>,
    database: Database,
    /// An in-memory connection, which records saves while the store cannot be opened.
    scratch: Connection,
    backlog: Backlog,
    spools: SpoolSet,
    /// Whether the spool has every change of `backlog`.
    is_spooled: bool,
    /// The writes for the next transaction. They stay here while it waits for the lock.
    writes: Vec<Box<dyn Query>>,
    is_durable: bool,
    /// Each with the `task_id` of its changes.
    save_responders: Vec<(u64, Responder<()>)>,
    last_task_id: u64,
    flush_responders: Vec<Responder<()>>,
    /// Set while the last transaction has failed.
    retry_at: Option<Instant>,
    busy_since: Option<Instant>,
    is_failing: bool,
    is_unreadable: bool,
    has_reported_query_error: bool,
    on_event: Box<dyn Fn(StoreEvent) + Send>,
}

impl Worker {
    pub(super) fn new(path: Arc<Path>, on_event: Box<dyn Fn(StoreEvent) + Send>) -> rusqlite::Result<Self> {
        Ok(Self {
            database: Database::new(path.clone()),
            scratch: Connection::open_in_memory()?,
            backlog: Backlog::default(),
            spools: SpoolSet::new(&path),
            is_spooled: false,
            writes: Vec::new(),
            is_durable: false,
            save_responders: Vec::new(),
            last_task_id: 0,
            flush_responders: Vec::new(),
            retry_at: None,
            busy_since: None,
            is_failing: false,
            is_unreadable: false,
            has_reported_query_error: false,
            on_event,
            path,
        })
    }

    pub(super) fn run(mut self, tasks: &Receiver<Task>) {
        loop {
            let delay = self.get_commit_time().map(|time| time.saturating_duration_since(Instant::now()));
            let first = match delay.map_or_else(|| Ok(tasks.recv()?), |delay| tasks.recv_timeout(delay)) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let (mut reads, previous_task_id) = (Vec::new(), self.last_task_id);
            for task in first.into_iter().chain(tasks.try_iter().take(MAX_BATCH_SIZE)) {
                // Reads stay out of the writes' transactions, so that they succeed while the store is locked or full.
                if !matches!(task, Task::Read(_)) {
                    self.run_reads(take(&mut reads));
                } else if reads.is_empty() && self.busy_since.is_none() {
                    self.commit_if_due();
                }
                match task {
                    Task::Read(query) => reads.push(query),
                    Task::Write { query, is_durable } => {
                        self.writes.push(query);
                        self.is_durable |= is_durable;
                    }
                    Task::Save(saves, responder) => self.push_saves(saves, responder),
                    Task::Flush(responder) => self.flush_responders.push(responder),
                    Task::AdoptSpools if self.connect().is_ok() => self.adopt_spools(),
                    Task::AdoptSpools => {}
                }
            }
            self.run_reads(reads);
            self.commit_if_due();
            // A save that waits for the retry delay must already survive a crash.
            if self.last_task_id != previous_task_id {
                self.spool_backlog();
            }
        }
    }

    fn spool_backlog(&mut self) {
        self.is_spooled = self.is_spooled || self.backlog.is_empty() || self.spools.write_backlog(&self.backlog);
    }

    /// `None` if there is nothing to commit. Only saves wait for the retry delay.
    fn get_commit_time(&self) -> Option<Instant> {
        let is_awaited = !self.writes.is_empty() || !self.flush_responders.is_empty();
        let has_saves = !self.backlog.is_empty() || !self.save_responders.is_empty();
        (is_awaited || has_saves).then(|| self.retry_at.filter(|_| !is_awaited).unwrap_or_else(Instant::now))
    }

    fn push_saves(&mut self, saves: Vec<Save>, responder: Responder<()>) {
        let recorded = self.catch_errors(|worker| {
            let changes = saves.into_iter().map(|save| save.record_change(&worker.scratch));
            changes.collect::<Result<Vec<_>, _>>().map_err(|error| worker.to_store_error(error))
        });
        match recorded {
            Ok(changes) => {
                self.last_task_id += 1;
                for mut change in changes {
                    change.task_id = self.last_task_id;
                    self.backlog.push_change(change);
                }
                self.is_spooled = false;
                self.save_responders.push((self.last_task_id, responder));
            }
            Err(error) => responder.send_result(Err(error)),
        }
    }

    fn run_reads(&mut self, mut reads: Vec<Box<dyn Query>>) {
        if reads.is_empty() {
            return;
        }
        let outcomes = self.catch_errors(|worker| {
            worker.connect()?;
            worker.run_read_transaction(&mut reads).map_err(|error| worker.to_store_error(error))
        });
        self.is_unreadable |= outcomes.as_ref().is_err_and(|error| error.kind.is_store_failure());
        self.finish_queries(reads, outcomes);
    }

    fn run_read_transaction(&mut self, reads: &mut [Box<dyn Query>]) -> rusqlite::Result<Outcomes> {
        let db = self.database.connection();
        db.busy_timeout(BUSY_TIMEOUT)?;
        let mut transaction = db.transaction()?;
        let foreign = self.spools.list_foreign_removals(&transaction);
        if !self.backlog.is_empty() || !foreign.is_empty() {
            self.backlog.overlay_changes(&transaction, &foreign)?;
        }
        let outcomes = run_queries(&mut transaction, reads, &self.path)?;
        transaction.rollback()?;
        if take(&mut self.is_unreadable) {
            (self.on_event)(StoreEvent::Reopened);
        }
        Ok(outcomes)
    }

    fn commit_if_due(&mut self) {
        if self.get_commit_time().is_none_or(|time| time > Instant::now()) {
            return;
        }
        if self.backlog.is_empty() && self.writes.is_empty() {
            return self.respond_to_saves(&Ok(()));
        }
        let (started_at, mut writes, mut has_lock) = (Instant::now(), take(&mut self.writes), false);
        let mut reconnect_error = None;
        let outcomes = self.catch_errors(|worker| {
            worker.connect()?;
            let result = worker.run_write_transaction(&mut writes, &mut has_lock);
            let (outcomes, rejected) = result.map_err(|error| worker.to_store_error(error))?;
            let committed = take(&mut worker.backlog);
            worker.spools.finish_commit();
            // If the files were deleted during the transaction, they are recreated before it is acknowledged.
            match worker.connect() {
                Ok(Some(Opened::Replaced)) => {
                    committed.iter().for_each(|change| worker.backlog.push_change(change.clone()));
                    return Err(StoreErrorKind::Moved.with_path(&worker.path));
                }
                // A commit cannot be undone. Like the earlier ones, it is in the copy that a later attempt makes.
                result => reconnect_error = result.err(),
            }
            worker.has_reported_query_error = false;
            worker.reject_saves(rejected);
            Ok(outcomes)
        });
        if let Err(error) = &outcomes {
            self.spool_backlog();
            if self.is_spooled {
                self.flush_responders.drain(..).for_each(|responder| responder.send_result(Ok(())));
            }
            let is_waiting = error.kind.is_busy() && !has_lock && !self.is_failing;
            if is_waiting && self.busy_since.get_or_insert(started_at).elapsed() < BUSY_TIMEOUT {
                self.writes = writes;
                return;
            }
            self.retry_at = Some(Instant::now() + get_retry_delay(started_at, error).max(MIN_RETRY_DELAY));
        } else {
            self.handle_commit(reconnect_error);
        }
        (self.busy_since, self.is_durable) = (None, false);
        let result = outcomes.as_ref().map(drop).map_err(Clone::clone);
        self.finish_queries(writes, outcomes);
        self.respond_to_saves(&result);
    }

    /// No query has run unless `has_lock` is set.
    fn run_write_transaction(
        &mut self,
        writes: &mut [Box<dyn Query>],
        has_lock: &mut bool,
    ) -> rusqlite::Result<(Outcomes, RejectedSaves)> {
        let db = self.database.connection();
        db.busy_timeout(LOCK_ATTEMPT_TIMEOUT)?;
        db.pragma_update(None, "synchronous", if self.is_durable { "FULL" } else { "NORMAL" })?;
        let mut transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        *has_lock = true;
        let rejected = self.backlog.apply_changes(&transaction)?;
        self.spools.mark_committed(&transaction)?;
        let outcomes = run_queries(&mut transaction, writes, &self.path)?;
        transaction.commit().map(|()| (outcomes, rejected))
    }

    fn reject_saves(&mut self, rejected: RejectedSaves) {
        for (task_id, error) in rejected {
            let error = self.to_store_error(error);
            self.report_error(&error);
            for (_, responder) in self.save_responders.extract_if(.., |(id, _)| *id == task_id) {
                responder.send_result(Err(error.clone()));
            }
        }
    }

    fn handle_commit(&mut self, reconnect_error: Option<StoreError>) {
        (self.retry_at, self.is_unreadable) = (None, false);
        if let Some(error) = reconnect_error {
            self.report_error(&error);
        } else if take(&mut self.is_failing) {
            self.adopt_spools();
            (self.on_event)(StoreEvent::Recovered);
        }
    }

    fn connect(&mut self) -> Result<Option<Opened>, StoreError> {
        let opened = self.database.connect(if self.is_failing { Duration::ZERO } else { BUSY_TIMEOUT })?;
        let event = match opened {
            None => return Ok(None),
            Some(Opened::SameFile) => None,
            Some(Opened::Recreated) => Some(StoreEvent::Recreated),
            Some(Opened::Replaced) => Some(StoreEvent::Replaced),
        };
        if let Some(event) = event {
            // The spool may or may not have moved with the store.
            self.spools.clear_snapshots();
            (self.spools, self.is_spooled) = (SpoolSet::new(&self.path), false);
            (self.on_event)(event);
        }
        self.adopt_spools();
        Ok(opened)
    }

    fn adopt_spools(&mut self) {
        let changes = self.spools.adopt_changes(self.database.connection());
        if !changes.is_empty() {
            self.backlog.prepend_changes(changes);
            self.is_spooled = false;
        }
    }

    fn finish_queries(&mut self, queries: Vec<Box<dyn Query>>, outcomes: Result<Outcomes, StoreError>) {
        let query_error = outcomes.iter().flatten().find_map(|outcome| outcome.as_ref().err());
        if let Some(error) = outcomes.as_ref().err().or(query_error) {
            self.database.handle_query_error(error);
            self.report_error(error);
        }
        let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); queries.len()]);
        queries.into_iter().zip(outcomes).for_each(|(query, outcome)| query.finish(outcome));
    }

    fn report_error(&mut self, error: &StoreError) {
        let is_store_failure = error.kind.is_store_failure();
        let is_reported = if is_store_failure { &mut self.is_failing } else { &mut self.has_reported_query_error };
        if !replace(is_reported, true) {
            (self.on_event)(StoreEvent::Failed(error.clone()));
        }
    }

    fn respond_to_saves(&mut self, result: &Result<(), StoreError>) {
        let responders = self.save_responders.drain(..).map(|(_, responder)| responder);
        let responders = responders.chain(self.flush_responders.drain(..));
        responders.for_each(|responder| responder.send_result(result.clone()));
    }

    /// Converts a panic to an error.
    fn catch_errors<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let result = catch_unwind(AssertUnwindSafe(|| work(self)));
        result.unwrap_or_else(|_| Err(StoreErrorKind::Internal.with_path(&self.path)))
    }

    fn to_store_error(&self, error: rusqlite::Error) -> StoreError {
        StoreErrorKind::from(error).with_path(&self.path)
    }
}

/// A query's own error rolls back only that query. A failure of the store ends the transaction.
fn run_queries(
    transaction: &mut Transaction,
    queries: &mut [Box<dyn Query>],
    path: &Path,
) -> rusqlite::Result<Outcomes> {
    let run_query = |query: &mut Box<dyn Query>| {
        let savepoint = transaction.savepoint()?;
        match query.run(&savepoint).and_then(|()| savepoint.commit()) {
            Err(error) if is_store_failure(&error) || transaction.is_autocommit() => Err(error),
            outcome => Ok(outcome.map_err(|error| StoreErrorKind::from(error).with_path(path))),
        }
    };
    queries.iter_mut().map(run_query).collect()
}
