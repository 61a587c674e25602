//! Reads, decompresses and decodes request bodies, with bounded memory and no long computation on the runtime's thread.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use hyper::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::byte_budget::{ByteBudget, Reservation};
use super::compression::Compression;
use super::headers::get_content_length;
use super::pending_limiter::PendingLimiter;
use super::response::RequestError;
use crate::common::diagnostics::LogError;

/// A body of up to this size needs no budget and is decoded inline, so large bodies cannot delay it.
pub(super) const SMALL_BODY_BYTES: usize = 64 << 10;
/// A read times out when the sender is this far behind `MIN_BYTES_PER_SECOND`, as after this long with no byte.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_BYTES_PER_SECOND: f64 = 1024.0;

/// The transport of one request, whose head has been received.
pub(super) trait Transport: Send {
    /// The bytes that have arrived, or `None` at the end of the body.
    fn read_chunk(&mut self) -> impl Future<Output = Result<Option<Bytes>, RequestError>> + Send;

    fn mark_authenticated(&self) {}
}

pub(super) struct Body {
    pub bytes: Vec<u8>,
    /// The body as it was sent, if that was compressed.
    pub compressed: Option<Bytes>,
}

/// Accounts for the memory of a decoded body. It must be held until the events are stored.
pub(super) struct BodyLease<'a> {
    _reservation: Reservation<'a>,
    _decompression: Option<OwnedSemaphorePermit>,
}

/// Requests compete only with those that use the same reader.
pub(super) struct BodyReader {
    max_body_bytes: usize,
    pending: PendingLimiter,
    budget: ByteBudget,
    /// Each has one permit. They are separate so that decompression bombs delay only large compressed bodies.
    small_decompression: Arc<Semaphore>,
    large_decompression: Arc<Semaphore>,
    large_decoding: Arc<Semaphore>,
}

impl BodyReader {
    pub(super) fn new(max_body_bytes: usize, max_pending: usize, budget_bytes: usize) -> Self {
        let [small_decompression, large_decompression, large_decoding] = [(); 3].map(|()| Arc::new(Semaphore::new(1)));
        let (pending, budget) = (PendingLimiter::new(max_pending), ByteBudget::new(budget_bytes));
        Self { max_body_bytes, pending, budget, small_decompression, large_decompression, large_decoding }
    }

    pub(super) async fn read_and_decode<T: Send + 'static>(
        &self,
        headers: &HeaderMap,
        transport: &mut impl Transport,
        decode: impl FnOnce(Body) -> Result<T, RequestError> + Send + 'static,
    ) -> Result<(T, BodyLease<'_>), RequestError> {
        let declared = Compression::from_headers(headers)?;
        self.check_size(get_content_length(headers).unwrap_or(0))?;
        let mut reservation = self.budget.create_reservation();
        let bytes = self.read_bytes(transport, &mut reservation).await?;
        let wire_bytes = bytes.len();
        let (body, permit) = match declared.or_else(|| Compression::from_content(&bytes)).filter(|_| wire_bytes > 0) {
            Some(compression) => self.decompress_body(compression, bytes.into()).await?,
            None => (Body { bytes, compressed: None }, None),
        };
        let decoded = if wire_bytes.max(body.bytes.len()) <= SMALL_BODY_BYTES {
            decode(body)?
        } else {
            self.run_exclusively(&self.large_decoding, move || decode(body)).await?.0
        };
        Ok((decoded, BodyLease { _reservation: reservation, _decompression: permit }))
    }

    fn check_size(&self, byte_count: usize) -> Result<(), RequestError> {
        (byte_count <= self.max_body_bytes).ok_or(RequestError::TooLarge { max_bytes: self.max_body_bytes })
    }

    /// Each chunk takes a new slot of `pending`, so a stalled sender is evicted before one that makes progress.
    async fn read_bytes(
        &self,
        transport: &mut impl Transport,
        reservation: &mut Reservation<'_>,
    ) -> Result<Vec<u8>, RequestError> {
        let (mut bytes, mut remaining) = (Vec::new(), IDLE_TIMEOUT);
        loop {
            let started_at = Instant::now();
            let read = self.pending.run_operation(reservation.wait_for_sender(transport.read_chunk()));
            let read = timeout(remaining, read).await.map_err(|_| RequestError::BodyTimeout(IDLE_TIMEOUT))?;
            let Some(chunk) = read.flatten().ok_or(RequestError::Overloaded)?? else { return Ok(bytes) };
            let earned = Duration::from_secs_f64(chunk.len() as f64 / MIN_BYTES_PER_SECOND);
            remaining = IDLE_TIMEOUT.min(remaining.saturating_sub(started_at.elapsed()) + earned);
            let total_bytes = bytes.len() + chunk.len();
            self.check_size(total_bytes)?;
            let reserve = reservation.reserve_bytes(total_bytes.saturating_sub(SMALL_BODY_BYTES).min(chunk.len()));
            self.pending.run_operation(reserve).await.ok_or(RequestError::Overloaded)?;
            // Retaining a one-byte chunk would retain a whole read buffer.
            bytes.extend_from_slice(&chunk);
        }
    }

    /// The budget does not cover a large result, so the permit that limits their number is returned with it.
    async fn decompress_body(
        &self,
        compression: Compression,
        compressed: Bytes,
    ) -> Result<(Body, Option<OwnedSemaphorePermit>), RequestError> {
        let create_task = |max_bytes| {
            let compressed = compressed.clone();
            move || Ok(Body { bytes: compression.decompress(&compressed, max_bytes)?, compressed: Some(compressed) })
        };
        if compressed.len() <= SMALL_BODY_BYTES {
            let task = create_task(SMALL_BODY_BYTES.min(self.max_body_bytes));
            match self.run_exclusively(&self.small_decompression, task).await {
                Err(RequestError::TooLarge { .. }) => {}
                result => return result.map(|(body, _)| (body, None)),
            }
        }
        let (body, permit) = self.run_exclusively(&self.large_decompression, create_task(self.max_body_bytes)).await?;
        Ok((body, Some(permit)))
    }

    /// Runs `task` on a blocking thread, which holds the permit of `semaphore` even if this future is dropped.
    async fn run_exclusively<T: Send + 'static>(
        &self,
        semaphore: &Arc<Semaphore>,
        task: impl FnOnce() -> Result<T, RequestError> + Send + 'static,
    ) -> Result<(T, OwnedSemaphorePermit), RequestError> {
        let permit = self.pending.run_operation(semaphore.clone().acquire_owned()).await;
        let permit = permit.and_then(Result::ok).ok_or(RequestError::Overloaded)?;
        let result = tokio::task::spawn_blocking(move || Ok((task()?, permit))).await;
        // A panic's message can quote the body.
        result.map_err(|_| "it panicked").log_error("decode a body").unwrap_or(Err(RequestError::Unavailable))
    }
}
