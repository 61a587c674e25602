//! The timeouts and the byte budget of a `BodyReader`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderMap;
use tokio::time::sleep;

use super::super::body::{BodyReader, SMALL_BODY_BYTES};
use super::*;

const CHUNK_BYTES: usize = SMALL_BODY_BYTES;
const MAX_CHUNKS: usize = 16;

/// Yields each of `chunk_count` chunks after `interval`, and counts them in `yielded_count`.
struct Upload<'a> {
    chunk_count: usize,
    chunk_bytes: usize,
    interval: Duration,
    stalls_at_end: bool,
    yielded_count: &'a AtomicUsize,
}

impl Transport for Upload<'_> {
    async fn read_chunk(&mut self) -> Result<Option<Bytes>, RequestError> {
        if self.chunk_count == 0 {
            return if self.stalls_at_end { std::future::pending().await } else { Ok(None) };
        }
        sleep(self.interval).await;
        self.chunk_count -= 1;
        self.yielded_count.fetch_add(1, Ordering::Relaxed);
        Ok(Some(vec![0; self.chunk_bytes].into()))
    }
}

fn create_upload(chunk_count: usize, interval_ms: u64) -> Upload<'static> {
    static IGNORED_COUNT: AtomicUsize = AtomicUsize::new(0);
    let interval = Duration::from_millis(interval_ms);
    Upload { chunk_count, chunk_bytes: CHUNK_BYTES, interval, stalls_at_end: false, yielded_count: &IGNORED_COUNT }
}

/// Its budget equals the size limit.
fn create_reader(max_pending: usize) -> BodyReader {
    BodyReader::new(MAX_CHUNKS * CHUNK_BYTES, max_pending, MAX_CHUNKS * CHUNK_BYTES)
}

async fn read_size(reader: &BodyReader, mut upload: Upload<'_>) -> Result<usize, RequestError> {
    Ok(reader.read_and_decode(&HeaderMap::new(), &mut upload, |body| Ok(body.bytes.len())).await?.0)
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_completes_but_a_stall_or_a_trickle_times_out() {
    let (reader, timeout) = (create_reader(8), Err(RequestError::BodyTimeout(Duration::from_secs(15))));
    assert_eq!(read_size(&reader, create_upload(MAX_CHUNKS, 14_000)).await, Ok(MAX_CHUNKS * CHUNK_BYTES));
    assert_eq!(read_size(&reader, create_upload(2, 16_000)).await, timeout);
    assert_eq!(read_size(&reader, Upload { chunk_bytes: 1, ..create_upload(100, 1000) }).await, timeout);
}

#[tokio::test(start_paused = true)]
async fn concurrent_large_bodies_all_complete_within_the_budget() {
    const UPLOAD_COUNT: usize = 20;
    let (reader, yielded_count) = (create_reader(64), AtomicUsize::new(0));
    let store_upload = || async {
        let mut upload = Upload { yielded_count: &yielded_count, ..create_upload(MAX_CHUNKS, 10) };
        let _lease = reader.read_and_decode(&HeaderMap::new(), &mut upload, |_| Ok(())).await.unwrap();
        // A slow store must delay the others, and not evict them.
        sleep(Duration::from_secs(20)).await;
        yielded_count.fetch_sub(MAX_CHUNKS, Ordering::Relaxed)
    };
    let max_held_chunks = join_all((0..UPLOAD_COUNT).map(|_| store_upload())).await.into_iter().max().unwrap();
    // The budget, the overdraft, and each upload's free chunk and the one that waits.
    assert!(max_held_chunks <= 2 * MAX_CHUNKS + 2 * UPLOAD_COUNT, "{max_held_chunks}");
}

#[tokio::test(start_paused = true)]
async fn stalled_large_bodies_are_evicted_and_delay_no_small_body() {
    let reader = create_reader(64);
    let create_stalled = || Upload { stalls_at_end: true, ..create_upload(MAX_CHUNKS, 1) };
    let stalled = join_all((0..6).map(|_| read_size(&reader, create_stalled())));
    let send_bodies = async {
        sleep(Duration::from_millis(500)).await;
        let small = tokio::time::timeout(Duration::from_millis(5), read_size(&reader, create_upload(1, 1))).await;
        let large =
            tokio::time::timeout(Duration::from_secs(10), read_size(&reader, create_upload(MAX_CHUNKS, 1))).await;
        (small, large)
    };
    let (stalled, sizes) = tokio::join!(stalled, send_bodies);
    assert_eq!(sizes, (Ok(Ok(CHUNK_BYTES)), Ok(Ok(MAX_CHUNKS * CHUNK_BYTES))));
    assert!(stalled.contains(&Err(RequestError::Overloaded)) && stalled.iter().all(Result::is_err));
}

#[tokio::test(start_paused = true)]
async fn newer_stalled_requests_do_not_evict_an_upload_that_makes_progress() {
    let reader = &create_reader(8);
    let stalled = (0..100).map(|index| async move {
        sleep(Duration::from_millis(index * 100)).await;
        read_size(reader, Upload { stalls_at_end: true, ..create_upload(0, 0) }).await
    });
    let (size, _) = tokio::join!(read_size(reader, create_upload(MAX_CHUNKS, 500)), join_all(stalled));
    assert_eq!(size, Ok(MAX_CHUNKS * CHUNK_BYTES));
}

#[tokio::test]
async fn only_a_small_body_is_decoded_on_the_thread_of_the_runtime() {
    let reader = create_reader(8);
    for (chunk_count, is_inline) in [(1, true), (2, false)] {
        let (headers, mut upload) = (HeaderMap::new(), create_upload(chunk_count, 0));
        let decoded = reader.read_and_decode(&headers, &mut upload, |_| Ok(std::thread::current().id())).await;
        assert_eq!(decoded.unwrap().0 == std::thread::current().id(), is_inline);
    }
}
