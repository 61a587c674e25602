//! A queued query, and the future of its result.

use std::panic::Location;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::error::{StoreError, StoreErrorKind};

/// `finish` sends the result after the transaction of its batch has ended.
pub(super) trait Query: Send {
    fn run(&mut self, db: &Connection) -> rusqlite::Result<()>;
    fn finish(self: Box<Self>, outcome: Result<(), StoreError>);
}

pub(super) struct Responder<T> {
    /// Where the task was submitted, for the diagnostic log.
    location: &'static Location<'static>,
    sender: oneshot::Sender<Result<T, StoreError>>,
}

impl<T> Responder<T> {
    #[track_caller]
    pub(super) fn new(path: Arc<Path>) -> (Self, PendingQuery<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self { location: Location::caller(), sender }, PendingQuery { receiver, path })
    }

    pub(super) fn send_result(self, result: Result<T, StoreError>) {
        let location = self.location;
        let result = result.inspect_err(|error| tracing::warn!(%location, error = %error.kind, "store query failed"));
        // The caller may have dropped the receiver.
        let _ = self.sender.send(result);
    }
}

pub(super) struct QueryTask<F, T> {
    pub query: Option<F>,
    pub value: Option<T>,
    pub responder: Responder<T>,
}

impl<T: Send, F: FnOnce(&Connection) -> rusqlite::Result<T> + Send> Query for QueryTask<F, T> {
    fn run(&mut self, db: &Connection) -> rusqlite::Result<()> {
        self.value = self.query.take().map(|query| query(db)).transpose()?;
        Ok(())
    }

    fn finish(self: Box<Self>, outcome: Result<(), StoreError>) {
        let Self { value, responder, .. } = *self;
        responder.send_result(outcome.map(|()| value.expect("a query that succeeded has run")));
    }
}

/// The result of a query. The query is already queued, so dropping this does not cancel it.
pub(crate) struct PendingQuery<T> {
    receiver: oneshot::Receiver<Result<T, StoreError>>,
    path: Arc<Path>,
}

impl<T> Future for PendingQuery<T> {
    type Output = Result<T, StoreError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.receiver)
            .poll(context)
            .map(|result| result.unwrap_or_else(|_| Err(StoreErrorKind::Internal.with_path(&self.path))))
    }
}
