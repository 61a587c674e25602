//! The first pass of a search: counts the matches of every block, on several threads.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::groups::{Groups, truncate_to_minute};
use super::selector::{LazyBlock, SelectError, Selector};
use crate::common::time::UnixMillis;
use crate::history::block::BlockText;
use crate::history::frame::Header;
use crate::history::layout::{SegmentPath, get_modified_time};
use crate::history::query::{GapReason, GroupBy, Query};
use crate::history::segment::SegmentReader;
use crate::history::template_index::TemplateIndex;

const MAX_THREADS: usize = 4;

pub(super) enum Outcome {
    Matches(u64),
    Gap(GapReason),
    Unsearched,
    /// Bytes that are no frame. The span has no indices.
    UnreadableBytes,
}

/// A frame, and what the search found in it.
pub(super) struct Span {
    pub indices: Range<u64>,
    pub min_time: UnixMillis,
    pub max_time: UnixMillis,
    pub outcome: Outcome,
}

#[derive(Default)]
pub(super) struct Scan {
    /// Oldest first.
    pub spans: Vec<Span>,
    pub groups: Groups,
    pub step_limit_count: u64,
}

pub(super) fn scan_segments(segments: &[SegmentPath], query: &Query) -> io::Result<Scan> {
    let (deadline, next_segment) = (Instant::now().checked_add(query.timeout), AtomicUsize::new(0));
    let run_worker = || {
        let selector = Selector::new(query, deadline);
        let mut worker = Worker { query, selector, scan: Scan::default() };
        let mut text = BlockText::default();
        while let Some(segment) = segments.get(next_segment.fetch_add(1, Ordering::Relaxed)) {
            worker.scan_segment(segment, &mut text)?;
        }
        io::Result::Ok(Scan { step_limit_count: worker.selector.step_limit_count, ..worker.scan })
    };
    let thread_count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(segments.len());
    std::thread::scope(|scope| {
        let spawn_worker = |_| std::thread::Builder::new().spawn_scoped(scope, run_worker).ok();
        let threads: Vec<_> = (1..thread_count).filter_map(spawn_worker).collect();
        let mut total = run_worker()?;
        for thread in threads {
            let scan = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            total.spans.extend(scan.spans);
            total.groups.merge(scan.groups);
            total.step_limit_count += scan.step_limit_count;
        }
        total.spans.sort_by_key(|span| (span.indices.start, span.indices.end));
        Ok(total)
    })
}

struct Worker<'a> {
    query: &'a Query,
    selector: Selector<'a>,
    scan: Scan,
}

impl Worker<'_> {
    fn scan_segment(&mut self, segment: &SegmentPath, text: &mut BlockText) -> io::Result<()> {
        let (mut reader, list) = match SegmentReader::open(&segment.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            result => result?,
        };
        let query = self.query;
        let is_in_range = |header: &Header| query.overlaps_times(header.min_time, header.max_time);
        let needs_index = (query.template.is_some() || query.group_by == Some(GroupBy::Template))
            && list.frames.iter().any(|frame| is_in_range(&frame.header));
        let index = if needs_index { TemplateIndex::read(&segment.get_index_path()) } else { TemplateIndex::default() };
        for frame in &list.frames {
            let header = &frame.header;
            if frame.follows_damage {
                self.push_unreadable_bytes(header.first_index, header.min_time);
            }
            let outcome = match header.gap_reason {
                Some(reason) => Outcome::Gap(reason),
                None if !is_in_range(header) => Outcome::Matches(0),
                None => match self.count_matches(&mut LazyBlock::new(frame, &mut reader, &index, text)) {
                    Ok(count) => Outcome::Matches(count),
                    Err(SelectError::Damaged) => Outcome::Gap(GapReason::Damaged),
                    Err(SelectError::Interrupted) => Outcome::Unsearched,
                },
            };
            let (min_time, max_time) = (header.min_time, header.max_time);
            self.scan.spans.push(Span { indices: header.get_indices(), min_time, max_time, outcome });
        }
        if list.ends_in_damage {
            let time = segment.path.metadata().map_or_else(|_| UnixMillis::now(), |file| get_modified_time(&file));
            self.push_unreadable_bytes(list.get_end_index().unwrap_or(segment.first_index), time);
        }
        Ok(())
    }

    fn push_unreadable_bytes(&mut self, index: u64, time: UnixMillis) {
        let outcome = Outcome::UnreadableBytes;
        self.scan.spans.push(Span { indices: index..index, min_time: time, max_time: time, outcome });
    }

    fn count_matches(&mut self, block: &mut LazyBlock<'_>) -> Result<u64, SelectError> {
        let (query, groups) = (self.query, &mut self.scan.groups);
        let Header { line_count, min_time, max_time, .. } = block.frame.header;
        let is_unfiltered = query.pattern.is_none() && query.template.is_none();
        let is_whole_block = is_unfiltered && query.includes_time(min_time) && query.includes_time(max_time);
        match query.group_by {
            None if is_whole_block => return Ok(line_count),
            Some(GroupBy::Minute) if is_whole_block && truncate_to_minute(min_time) == truncate_to_minute(max_time) => {
                groups.add_to_minute(min_time, line_count);
                return Ok(line_count);
            }
            _ => {}
        }
        let rows = self.selector.select_rows(block)?;
        match query.group_by.filter(|_| !rows.is_empty()) {
            Some(GroupBy::Minute) => groups.count_minutes(block, &rows)?,
            Some(GroupBy::Template) => groups.count_templates(block, &rows)?,
            None => {}
        }
        Ok(rows.len() as u64)
    }
}
