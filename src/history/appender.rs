//! Appends frames to a watch's last segment, and starts new segments.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::catalog::read_dropped;
use super::frame::{EncodedFrame, Header};
use super::layout::{SegmentPath, WriteLock, list_segments};
use super::limits::HistoryLimits;
use super::retention::trim_watch;
use super::segment::SegmentReader;
use crate::common::diagnostics::LogError;
use crate::common::fs::open_private_file;
use crate::common::time::UnixMillis;

/// A segment is the unit of work of a search thread and of the indexer, however well it compresses.
const MAX_SEGMENT_TEXT_BYTES: u64 = 64 << 20;
/// A search finds the templates of this many lines in about 20 ms.
const MAX_UNINDEXED_LINES: u64 = 20_000;

/// The state of a watch's last segment.
pub(super) struct Tail {
    segment: SegmentPath,
    byte_count: u64,
    text_bytes: u64,
    first_time: Option<UnixMillis>,
    next_index: u64,
    unindexed_line_count: u64,
}

impl Tail {
    fn new(segment: SegmentPath) -> Self {
        let next_index = segment.first_index;
        Self { segment, byte_count: 0, text_bytes: 0, first_time: None, next_index, unindexed_line_count: 0 }
    }

    /// Returns `cached` unless the files have changed. Removes the incomplete frame that a killed writer leaves.
    fn load(directory: &Path, cached: Option<Self>) -> io::Result<Self> {
        let Some(segment) = list_segments(directory)?.pop() else {
            let first_index = read_dropped(directory).map_or(0, |dropped| dropped.line_count);
            return Ok(Self::new(SegmentPath::new(directory, first_index)));
        };
        let length = segment.path.metadata()?.len();
        if let Some(cached) = cached.filter(|cached| cached.segment == segment && cached.byte_count == length) {
            return Ok(cached);
        }
        let (_, list) = SegmentReader::open(&segment.path)?;
        if list.complete_bytes < length {
            File::options().write(true).open(&segment.path)?.set_len(list.complete_bytes)?;
        }
        let mut tail = Self::new(segment);
        list.frames.iter().for_each(|frame| tail.count_frame(&frame.header));
        Ok(Self {
            byte_count: list.complete_bytes,
            next_index: list.get_end_index().unwrap_or(tail.next_index),
            ..tail
        })
    }

    fn count_frame(&mut self, header: &Header) {
        self.byte_count += header.get_frame_bytes();
        self.text_bytes += u64::from(header.text_bytes);
        self.first_time.get_or_insert(header.min_time);
        self.next_index += header.line_count;
        self.unindexed_line_count += header.line_count;
    }

    fn has_capacity(&self, header: &Header, limits: &HistoryLimits) -> bool {
        self.first_time.is_none_or(|first_time| {
            self.byte_count + header.get_frame_bytes() <= limits.get_segment_bytes()
                && self.text_bytes < MAX_SEGMENT_TEXT_BYTES
                && header.max_time.duration_since(first_time) <= limits.get_segment_duration()
        })
    }
}

#[derive(Default)]
pub(super) struct AppendProgress {
    pub frame_count: usize,
    pub byte_count: u64,
    /// The segments to index, each with whether it is complete.
    pub segments: Vec<(SegmentPath, bool)>,
}

/// `progress` is valid after an error too.
pub(super) fn append_frames(
    directory: &Path,
    cached_tail: &mut Option<Tail>,
    frames: &[EncodedFrame],
    limits: &HistoryLimits,
    lock: &WriteLock,
    progress: &mut AppendProgress,
) -> io::Result<()> {
    let mut tail = Tail::load(directory, cached_tail.take())?;
    let mut file = open_private_file(&tail.segment.path)?;
    for frame in frames {
        if !tail.has_capacity(&frame.header, limits) {
            let next = Tail::new(SegmentPath::new(directory, tail.next_index));
            progress.segments.push((std::mem::replace(&mut tail, next).segment, true));
            file = open_private_file(&tail.segment.path)?;
            let max_bytes = limits.max_watch_bytes - limits.get_segment_bytes();
            trim_watch(directory, max_bytes, lock).log_error("trim a history");
        }
        file.write_all(&frame.to_bytes(tail.next_index))?;
        tail.count_frame(&frame.header);
        progress.frame_count += 1;
        progress.byte_count += frame.header.get_frame_bytes();
    }
    if tail.unindexed_line_count >= MAX_UNINDEXED_LINES {
        tail.unindexed_line_count = 0;
        progress.segments.push((tail.segment.clone(), false));
    }
    *cached_tail = Some(tail);
    Ok(())
}
