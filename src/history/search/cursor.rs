//! Reads lines by index. An index stays valid when its segment is compacted.

use std::collections::VecDeque;
use std::ops::Range;

use super::selector::{LazyBlock, Selector};
use crate::history::block::{BlockText, Runs};
use crate::history::frame::Header;
use crate::history::layout::SegmentPath;
use crate::history::query::{Gap, GapReason, StoredLine};
use crate::history::segment::{Frame, SegmentReader};
use crate::history::template_index::TemplateIndex;

/// The context of a match may be on both sides of a boundary.
const MAX_CACHED_SEGMENTS: usize = 2;
const MAX_CACHED_BLOCKS: usize = 3;

struct OpenSegment {
    position: usize,
    reader: SegmentReader,
    frames: Vec<Frame>,
    index: Option<TemplateIndex>,
}

struct Block {
    header: Header,
    runs: Runs,
    text: BlockText,
}

pub(super) struct Cursor<'a> {
    segments: &'a [SegmentPath],
    open_segments: VecDeque<OpenSegment>,
    blocks: VecDeque<Block>,
    /// The blocks that could not be read.
    pub gaps: Vec<Gap>,
}

/// Moves the entry that `is_match` accepts, or else a new one, to the front of `cache`.
fn find_or_load<T>(
    cache: &mut VecDeque<T>,
    capacity: usize,
    is_match: impl Fn(&T) -> bool,
    load: impl FnOnce() -> Option<T>,
) -> Option<&mut T> {
    let cached = cache.iter().position(is_match);
    if cached != Some(0) {
        let entry = cached.and_then(|position| cache.remove(position)).or_else(load)?;
        cache.truncate(capacity - 1);
        cache.push_front(entry);
    }
    cache.front_mut()
}

/// The segment and the frame that hold the line `index`.
fn find_frame<'a>(
    segments: &[SegmentPath],
    cache: &'a mut VecDeque<OpenSegment>,
    index: u64,
) -> Option<(&'a mut OpenSegment, Frame)> {
    let position = segments.partition_point(|segment| segment.first_index <= index).checked_sub(1)?;
    let open_segment = || {
        let (reader, list) = SegmentReader::open(&segments[position].path).ok()?;
        Some(OpenSegment { position, reader, frames: list.frames, index: None })
    };
    let segment = find_or_load(cache, MAX_CACHED_SEGMENTS, |segment| segment.position == position, open_segment)?;
    let frame = *segment.frames.get(segment.frames.partition_point(|frame| frame.header.get_indices().end <= index))?;
    (frame.header.first_index <= index && frame.header.gap_reason.is_none()).then_some((segment, frame))
}

impl<'a> Cursor<'a> {
    pub(super) fn new(segments: &'a [SegmentPath]) -> Self {
        Self { segments, open_segments: VecDeque::new(), blocks: VecDeque::new(), gaps: Vec::new() }
    }

    /// None if the line is lost, dropped or not written yet.
    pub(super) fn read_line(&mut self, index: u64) -> Option<StoredLine> {
        let load_block = || {
            let (segment, frame) = find_frame(self.segments, &mut self.open_segments, index)?;
            let mut text = BlockText::default();
            let runs = segment.reader.read_text(&frame, &mut text).and_then(|()| segment.reader.read_runs(&frame));
            let gap = frame.header.to_gap(GapReason::Damaged);
            if runs.is_none() && !self.gaps.contains(&gap) {
                self.gaps.push(gap);
            }
            Some(Block { header: frame.header, runs: runs?, text })
        };
        let has_line = |block: &Block| block.header.get_indices().contains(&index);
        let Block { header, runs, text } = find_or_load(&mut self.blocks, MAX_CACHED_BLOCKS, has_line, load_block)?;
        let row = (index - header.first_index) as u32;
        let run = runs.get_run(row);
        let file = runs.get_file(run).map(String::from);
        Some(StoredLine { index, time: run.time, file, text: text.get_line(row).into() })
    }

    /// The matching lines among `indices`, which are all in one block.
    pub(super) fn select_indices(&mut self, indices: &Range<u64>, selector: &mut Selector<'_>) -> Option<Vec<u64>> {
        let (segment, frame) = find_frame(self.segments, &mut self.open_segments, indices.start)?;
        let path = &self.segments[segment.position];
        let index = segment.index.get_or_insert_with(|| TemplateIndex::read(&path.get_index_path()));
        let mut text = BlockText::default();
        let rows = selector.select_rows(&mut LazyBlock::new(&frame, &mut segment.reader, index, &mut text)).ok()?;
        let all = rows.into_iter().map(|row| frame.header.first_index + u64::from(row));
        Some(all.filter(|index| indices.contains(index)).collect())
    }
}
