//! Compacts and indexes segments, on a low-priority thread that exists only while it has work.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::block::{BlockText, FrameBuilder};
use super::layout::{Replacement, SegmentPath, WriteLock, ignore_not_found};
use super::limits::MAX_BLOCK_TEXT_BYTES;
use super::segment::{Frame, FrameList, SegmentReader};
use super::template_index::{Column, TemplateIndex};
use crate::common::diagnostics::LogError;

/// A segment is compacted if it has this many frames, and their mean length is less than `MIN_MEAN_TEXT_BYTES`.
const MIN_FRAGMENT_COUNT: usize = 32;
const MIN_MEAN_TEXT_BYTES: u64 = 16 << 10;
/// The index entry of a smaller block would cost more than it saves.
const MIN_INDEXED_LINES: u64 = 16;
const PAUSE_DURATION: Duration = Duration::from_millis(100);

#[derive(Default)]
struct State {
    /// Each segment, with whether to compact it.
    pending: BTreeMap<SegmentPath, bool>,
    is_running: bool,
    paused_until: Option<Instant>,
}

pub(super) struct Optimizer {
    root: PathBuf,
    state: Mutex<State>,
    on_idle: Condvar,
}

impl Optimizer {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, state: Mutex::default(), on_idle: Condvar::new() }
    }

    pub(super) fn schedule(self: &Arc<Self>, segment: SegmentPath, may_compact: bool) {
        let mut state = self.state.lock();
        *state.pending.entry(segment).or_default() |= may_compact;
        if !state.is_running {
            let optimizer = self.clone();
            let thread = std::thread::Builder::new().name("history-index".into()).spawn(move || optimizer.run());
            state.is_running = thread.log_error("start the history's indexer").is_some();
        }
    }

    /// Leaves the CPU to a source that writes fast.
    pub(super) fn pause(&self) {
        self.state.lock().paused_until = Some(Instant::now() + PAUSE_DURATION);
    }

    #[cfg(test)]
    pub(super) fn wait_until_idle(&self) {
        self.on_idle.wait_while(&mut self.state.lock(), |state| state.is_running);
    }

    fn run(&self) {
        lower_thread_priority();
        while let Some((segment, may_compact)) = self.take_segment() {
            ignore_not_found(self.optimize_segment(&segment, may_compact)).log_error("index a history");
        }
    }

    fn take_segment(&self) -> Option<(SegmentPath, bool)> {
        let mut state = self.state.lock();
        let next = state.pending.pop_first();
        state.is_running = next.is_some();
        self.on_idle.notify_all();
        next
    }

    fn wait_while_paused(&self) {
        let get_delay = || self.state.lock().paused_until?.checked_duration_since(Instant::now());
        while let Some(delay) = get_delay() {
            std::thread::sleep(delay);
        }
    }

    fn optimize_segment(&self, segment: &SegmentPath, may_compact: bool) -> io::Result<()> {
        self.wait_while_paused();
        if may_compact {
            compact_segment(&self.root, &segment.path)?;
        }
        let (mut reader, list) = SegmentReader::open(&segment.path)?;
        let previous = TemplateIndex::read(&segment.get_index_path());
        let mut text = BlockText::default();
        let encode_column = |frame: &Frame| {
            let header = frame.header;
            if let Some(column) = previous.get_encoded_column(&header) {
                return Some((header, column.to_vec()));
            }
            self.wait_while_paused();
            reader.read_text(frame, &mut text)?;
            Some((header, Column::compute(&text, header.line_count as usize, 0..header.line_count as u32).encode()))
        };
        let is_indexed =
            |frame: &&Frame| frame.header.gap_reason.is_none() && frame.header.line_count >= MIN_INDEXED_LINES;
        let columns: Vec<_> = list.frames.iter().filter(is_indexed).filter_map(encode_column).collect();
        // The segment may have been dropped, or the whole directory deleted.
        segment.path.metadata()?;
        Replacement::write(&segment.get_index_path(), &TemplateIndex::encode(&columns))?.commit()
    }
}

/// Merges the small frames that a slow source writes, which compress badly.
fn compact_segment(root: &Path, path: &Path) -> io::Result<()> {
    let original = path.metadata()?;
    let (mut reader, list) = SegmentReader::open(path)?;
    let text_bytes: u64 = list.frames.iter().map(|frame| u64::from(frame.header.text_bytes)).sum();
    if list.frames.len() < MIN_FRAGMENT_COUNT || text_bytes / list.frames.len() as u64 >= MIN_MEAN_TEXT_BYTES {
        return Ok(());
    }
    let Some(bytes) = merge_frames(&mut reader, &list) else { return Ok(()) };
    drop(reader);
    let replacement = Replacement::write(path, &bytes)?;
    // The modification time is the segment's age.
    let file = File::options().write(true).open(&replacement.temporary_path)?;
    file.set_modified(original.modified()?)?;
    file.sync_all()?;
    let _lock = WriteLock::acquire(root)?;
    let get_version = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
    if get_version(&path.metadata()?) == get_version(&original) { replacement.commit() } else { Ok(()) }
}

/// None if the segment is damaged, which searches must continue to report.
fn merge_frames(reader: &mut SegmentReader, list: &FrameList) -> Option<Vec<u8>> {
    if list.ends_in_damage || list.frames.iter().any(|frame| frame.follows_damage) {
        return None;
    }
    let (mut builder, mut text) = (FrameBuilder::new(MAX_BLOCK_TEXT_BYTES), BlockText::default());
    for frame in &list.frames {
        if let Some(reason) = frame.header.gap_reason {
            builder.push_gap(frame.header.to_gap(reason));
            continue;
        }
        let runs = reader.read_runs(frame)?;
        reader.read_text(frame, &mut text)?;
        for row in 0..frame.header.line_count as u32 {
            let run = runs.get_run(row);
            builder.push_lines(run.time, runs.get_file(run), text.get_line(row));
        }
    }
    let (mut bytes, mut next_index) = (Vec::new(), list.frames.first()?.header.first_index);
    for frame in builder.finish() {
        bytes.extend(frame.to_bytes(next_index));
        next_index += frame.header.line_count;
    }
    (Some(next_index) == list.get_end_index()).then_some(bytes)
}

fn lower_thread_priority() {
    // SAFETY: takes no pointer. On Linux, the id 0 is the calling thread.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::setpriority(libc::PRIO_PROCESS, 0, 10);
    }
    // SAFETY: takes no pointer, and changes only the calling thread.
    #[cfg(target_os = "macos")]
    unsafe {
        libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_UTILITY, 0);
    }
}
