//! Queues what watches append, and writes it on a thread that exists only while it has work.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use memchr::memchr_iter;
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};

use super::appender::{AppendProgress, Tail, append_frames};
use super::block::FrameBuilder;
use super::catalog::{WatchInfo, has_info, write_info};
use super::frame::EncodedFrame;
use super::layout::{WriteLock, get_watch_directory};
use super::limits::{HistoryLimits, MAX_BLOCK_TEXT_BYTES};
use super::optimizer::Optimizer;
use super::query::{Gap, GapReason};
use super::retention;
use crate::common::diagnostics::LogError;
use crate::common::time::UnixMillis;

/// The queue is written after this delay, or once it has `BATCH_BYTES`.
const FLUSH_DELAY: Duration = Duration::from_millis(500);
const BATCH_BYTES: usize = 1 << 20;
/// Beyond this backlog, a thread that appends compresses its own lines, so that a source which is faster than the
/// writer is neither lost nor held in memory.
const MAX_UNCOMPRESSED_BYTES: usize = 3 << 20;
/// Includes the batch that is being written.
const MAX_QUEUE_BYTES: usize = 64 << 20;
const THREAD_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// The total size is checked whenever this fraction of its limit has been written.
const PRUNES_PER_TOTAL_LIMIT: u64 = 16;
/// A watch's last segment is compacted once it has not changed for this long.
const COMPACTION_DELAY: Duration = Duration::from_mins(10);
/// A smaller segment gains too little from compaction or an index.
const MIN_OPTIMIZED_BYTES: u64 = 16 << 10;

/// The destination of a writer's lines.
pub(super) struct Target {
    directory: Arc<Path>,
    info: WatchInfo,
    opened_at: UnixMillis,
    tail: Mutex<Option<Tail>>,
}

enum Item {
    Lines { time: UnixMillis, file: Option<String>, text: String },
    Gap(Gap),
    Frames(Vec<EncodedFrame>),
}

fn encode_items(items: impl IntoIterator<Item = Item>, limits: &HistoryLimits) -> Vec<EncodedFrame> {
    let mut builder = FrameBuilder::new(limits.get_block_text_bytes());
    for item in items {
        match item {
            Item::Lines { time, file, text } => builder.push_lines(time, file.as_deref(), &text),
            Item::Gap(gap) => builder.push_gap(gap),
            Item::Frames(frames) => builder.push_frames(frames),
        }
    }
    builder.finish()
}

/// What is queued for one watch.
struct Batch {
    target: Arc<Target>,
    /// The targets whose `info` is not stored yet.
    new_targets: Vec<Arc<Target>>,
    items: Vec<Item>,
    /// The size of the `Item::Lines` at the end of `items`.
    uncompressed_bytes: usize,
}

#[derive(Default)]
struct State {
    limits: HistoryLimits,
    batches: HashMap<Arc<Path>, Batch>,
    max_queue_bytes: usize,
    queued_bytes: usize,
    writing_bytes: usize,
    /// The lines that failed writes lost. The next write to the directory stores the gap.
    unwritten_gaps: HashMap<Arc<Path>, Gap>,
    /// The numbers of times that the queue was taken, was written, and must be written for a flush.
    taken_count: u64,
    written_count: u64,
    requested_count: u64,
    is_running: bool,
}

pub(super) struct Recorder {
    pub root: PathBuf,
    pub optimizer: Arc<Optimizer>,
    state: Mutex<State>,
    /// Shared by the threads that have taken lines from the queue to compress them.
    compression: RwLock<()>,
    on_queued: Condvar,
    on_written: Condvar,
}

impl Recorder {
    pub(super) fn new(root: PathBuf) -> Self {
        let optimizer = Arc::new(Optimizer::new(root.clone()));
        Self {
            root,
            optimizer,
            state: Mutex::new(State { max_queue_bytes: MAX_QUEUE_BYTES, ..State::default() }),
            compression: RwLock::default(),
            on_queued: Condvar::new(),
            on_written: Condvar::new(),
        }
    }

    pub(super) fn set_limits(&self, limits: HistoryLimits) {
        self.state.lock().limits = limits;
    }

    #[cfg(test)]
    pub(super) fn set_max_queue_bytes(&self, max_bytes: usize) {
        self.state.lock().max_queue_bytes = max_bytes;
    }

    pub(super) fn open_target(self: &Arc<Self>, info: WatchInfo) -> Arc<Target> {
        let directory = get_watch_directory(&self.root, &info.session, &info.key).into();
        let target = Arc::new(Target { directory, info, opened_at: UnixMillis::now(), tail: Mutex::default() });
        let mut state = self.state.lock();
        if state.limits.is_recording() {
            let batch = self.open_batch(&mut state, &target);
            batch.target = target.clone();
            batch.new_targets.push(target.clone());
        }
        target
    }

    pub(super) fn append(self: &Arc<Self>, target: &Arc<Target>, time: UnixMillis, file: Option<&str>, text: String) {
        let mut state = self.state.lock();
        if text.is_empty() || !state.limits.is_recording() {
            return;
        }
        if state.queued_bytes + state.writing_bytes >= state.max_queue_bytes {
            let line_count = memchr_iter(b'\n', text.as_bytes()).count().max(1) as u64;
            let gap = Gap { reason: GapReason::Overflow, line_count, first_time: time, last_time: time };
            let Batch { items, uncompressed_bytes, .. } = self.open_batch(&mut state, target);
            *uncompressed_bytes = 0;
            match items.last_mut() {
                Some(Item::Gap(last)) => last.merge(gap),
                _ => items.push(Item::Gap(gap)),
            }
            return;
        }
        let byte_count = size_of::<Item>() + text.len() + file.map_or(0, str::len);
        state.queued_bytes += byte_count;
        let batch = self.open_batch(&mut state, target);
        batch.items.push(Item::Lines { time, file: file.map(String::from), text });
        batch.uncompressed_bytes += byte_count;
        if state.queued_bytes >= BATCH_BYTES {
            self.on_queued.notify_one();
        }
    }

    pub(super) fn compress_backlog(self: &Arc<Self>, target: &Arc<Target>) {
        let state = &mut self.state.lock();
        let has_block = |batch: &Batch| batch.uncompressed_bytes >= MAX_BLOCK_TEXT_BYTES;
        let has_backlog = state.queued_bytes + state.writing_bytes >= MAX_UNCOMPRESSED_BYTES;
        if !(has_backlog && state.batches.get(&target.directory).is_some_and(has_block)) {
            return;
        }
        let Some(_guard) = self.compression.try_read() else { return };
        let Batch { items, uncompressed_bytes, .. } = self.open_batch(state, target);
        let start = items.iter().rposition(|item| !matches!(item, Item::Lines { .. })).map_or(0, |index| index + 1);
        let (lines, byte_count) = (items.split_off(start), std::mem::take(uncompressed_bytes));
        state.queued_bytes -= byte_count;
        let limits = state.limits;
        let frames = MutexGuard::unlocked(state, || {
            self.optimizer.pause();
            encode_items(lines, &limits)
        });
        state.queued_bytes += frames.iter().map(|frame| frame.header.get_frame_bytes() as usize).sum::<usize>();
        let batch = self.open_batch(state, target);
        batch.items.push(Item::Frames(frames));
        batch.uncompressed_bytes = 0;
    }

    pub(super) fn flush(&self) {
        let compression_guard = self.compression.write();
        let mut state = self.state.lock();
        drop(compression_guard);
        let count = state.taken_count + u64::from(!state.batches.is_empty());
        state.requested_count = count.max(state.requested_count);
        self.on_queued.notify_one();
        self.on_written.wait_while(&mut state, |state| state.is_running && state.written_count < count);
    }

    pub(super) fn get_unwritten_gap(&self, directory: &Path) -> Option<Gap> {
        self.state.lock().unwritten_gaps.get(directory).copied()
    }

    pub(super) fn prune(&self, now: UnixMillis) {
        let limits = self.state.lock().limits;
        for stat in retention::prune(&self.root, &limits, now).log_error("prune the history").unwrap_or_default() {
            let is_inactive = !stat.is_last || now.duration_since(stat.modified_time) > COMPACTION_DELAY;
            if is_inactive && !stat.has_current_index && stat.byte_count >= MIN_OPTIMIZED_BYTES {
                self.optimizer.schedule(stat.segment, true);
            }
        }
    }

    fn open_batch<'a>(self: &Arc<Self>, state: &'a mut State, target: &Arc<Target>) -> &'a mut Batch {
        if !state.is_running {
            let recorder = self.clone();
            let thread = std::thread::Builder::new().name("history-write".into()).spawn(move || recorder.run());
            state.is_running = thread.log_error("start the history's writer").is_some();
        } else if state.batches.is_empty() {
            self.on_queued.notify_one();
        }
        let create_batch =
            || Batch { target: target.clone(), new_targets: Vec::new(), items: Vec::new(), uncompressed_bytes: 0 };
        state.batches.entry(target.directory.clone()).or_insert_with(create_batch)
    }

    fn run(&self) {
        let mut unpruned_bytes = 0;
        let mut state = self.state.lock();
        loop {
            self.on_queued.wait_while_for(&mut state, |state| state.batches.is_empty(), THREAD_IDLE_TIMEOUT);
            if state.batches.is_empty() {
                state.is_running = false;
                return;
            }
            let can_wait =
                |state: &mut State| state.queued_bytes < BATCH_BYTES && state.requested_count <= state.taken_count;
            self.on_queued.wait_while_for(&mut state, can_wait, FLUSH_DELAY);
            let (batches, limits) = (std::mem::take(&mut state.batches), state.limits);
            state.writing_bytes = std::mem::take(&mut state.queued_bytes);
            state.taken_count += 1;
            let is_busy = state.writing_bytes >= BATCH_BYTES;
            MutexGuard::unlocked(&mut state, || {
                if is_busy {
                    self.optimizer.pause();
                }
                if limits.is_recording() {
                    unpruned_bytes += batches.into_values().map(|batch| self.write_batch(batch, &limits)).sum::<u64>();
                }
                if unpruned_bytes > limits.max_total_bytes / PRUNES_PER_TOTAL_LIMIT {
                    unpruned_bytes = 0;
                    self.prune(UnixMillis::now());
                }
            });
            state.writing_bytes = 0;
            state.written_count += 1;
            self.on_written.notify_all();
        }
    }

    /// Returns the number of bytes written.
    fn write_batch(&self, mut batch: Batch, limits: &HistoryLimits) -> u64 {
        let directory = batch.target.directory.clone();
        let items = self.get_unwritten_gap(&directory).map(Item::Gap).into_iter().chain(batch.items.drain(..));
        let (frames, mut progress) = (encode_items(items, limits), AppendProgress::default());
        self.write_frames(&batch, &frames, limits, &mut progress).log_error("write a history");

        let lost = frames[progress.frame_count..].iter().map(|frame| frame.header.to_gap(GapReason::WriteFailed));
        let gap = lost.reduce(|mut gap, next| {
            gap.merge(next);
            gap
        });
        match gap {
            Some(gap) => self.state.lock().unwritten_gaps.insert(directory, gap),
            None => self.state.lock().unwritten_gaps.remove(&directory),
        };
        progress.segments.into_iter().for_each(|(segment, is_complete)| self.optimizer.schedule(segment, is_complete));
        progress.byte_count
    }

    fn write_frames(
        &self,
        Batch { target, new_targets, .. }: &Batch,
        frames: &[EncodedFrame],
        limits: &HistoryLimits,
        progress: &mut AppendProgress,
    ) -> io::Result<()> {
        let lock = WriteLock::acquire(&self.root)?;
        let missing = (new_targets.is_empty() && !has_info(&target.directory)).then_some(target);
        for target in new_targets.iter().chain(missing) {
            write_info(&target.directory, &target.info, target.opened_at).log_error("describe a history");
        }
        if frames.is_empty() {
            return Ok(());
        }
        append_frames(&target.directory, &mut target.tail.lock(), frames, limits, &lock, progress)
    }
}
