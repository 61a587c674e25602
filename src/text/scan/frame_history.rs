//! The frames that were erased or overwritten, among which a new frame finds the one that it continues.
//!
//! Programs move their status rows as they print lines above them, so frames are paired by text and not by row.

use std::collections::VecDeque;

use super::frame::{Frame, FrameStatus, Transition};
use crate::text::progress::TextKind;

const MAX_FRAMES: usize = 128;
/// A line that returns after this many checks is new again.
pub(super) const MAX_AGE: u32 = 5;
/// How many times a progress display with the same match can be new because its words changed.
const MAX_VARIANTS: u32 = 4;

struct RemovedFrame {
    frame: Frame,
    row: usize,
    /// The value of `FrameHistory::redraw_count` when it was removed.
    redraw_count: u64,
    /// It was removed with the whole screen. A program that then prints the same line has often run again.
    is_cleared: bool,
}

#[derive(Default)]
pub(super) struct FrameHistory {
    /// Oldest first.
    frames: VecDeque<RemovedFrame>,
    redraw_count: u64,
    variant_count: u32,
}

impl FrameHistory {
    /// Called when the program starts to replace what it drew last.
    pub(super) fn begin_redraw(&mut self) {
        self.redraw_count += 1;
    }

    pub(super) fn push(&mut self, frame: Frame, row: usize, is_cleared: bool) {
        self.frames.push_back(RemovedFrame { frame, row, redraw_count: self.redraw_count, is_cleared });
    }

    pub(super) fn pop_latest(&mut self) -> Option<Frame> {
        self.frames.pop_back_if(|removed| removed.redraw_count == self.redraw_count).map(|removed| removed.frame)
    }

    /// Drops the oldest frames past the limit. Returns false if one of those must be reported first.
    pub(super) fn trim(&mut self) -> bool {
        while self.frames.len() > MAX_FRAMES {
            if self.frames.pop_front_if(|oldest| !(oldest.frame.is_retained && oldest.frame.is_pending())).is_none() {
                return false;
            }
        }
        true
    }

    pub(super) fn add_age(&mut self, age: u32) {
        self.frames.iter_mut().for_each(|removed| removed.frame.age = removed.frame.age.saturating_add(age));
    }

    /// The frames that have yet to be reported.
    pub(super) fn iter_pending(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter().map(|removed| &removed.frame).filter(|frame| frame.is_retained && frame.is_pending())
    }

    pub(super) fn iter_pending_mut(&mut self) -> impl Iterator<Item = &mut Frame> {
        self.frames.iter_mut().map(|removed| &mut removed.frame).filter(|frame| frame.is_retained && frame.is_pending())
    }

    /// Links `frame`, which is drawn in `row`, to the frame that it continues, if there is one.
    pub(super) fn link_frame(&mut self, frame: &mut Frame, row: usize, transition: Transition) {
        let is_latest = |removed: &RemovedFrame| removed.redraw_count == self.redraw_count;
        let has_same_match =
            |other: &Frame| other.age < MAX_AGE && other.get_matched_text() == frame.get_matched_text();
        let is_continued = |removed: &RemovedFrame| {
            let other = &removed.frame;
            let is_returning =
                || has_same_match(other) && (frame.kind.is_progress || other.line.text == frame.line.text);
            other.template == frame.template && (is_latest(removed) || is_returning())
        };
        let candidates = self.frames.iter().enumerate().filter(|(_, removed)| is_continued(removed));
        let best = candidates.min_by_key(|(_, removed)| {
            (!is_latest(removed), removed.frame.line.text != frame.line.text, removed.row.abs_diff(row))
        });
        if let Some((index, is_adjacent)) =
            best.map(|(index, removed)| (index, is_latest(removed) && !removed.is_cleared))
            && let Some(previous) = self.frames.remove(index)
        {
            frame.continue_frame(previous.frame, transition);
            if !is_adjacent {
                frame.status = frame.status.max(FrameStatus::Updated);
            }
            return;
        }

        let is_progress = frame.kind.is_progress && !frame.kind.is_severe;
        if frame.has_pattern && is_progress && self.frames.iter().any(|removed| has_same_match(&removed.frame)) {
            let is_same_bar = |removed: &RemovedFrame| {
                let TextKind { is_progress, is_severe, .. } = removed.frame.kind;
                is_latest(removed) && removed.row == row && is_progress && !is_severe && has_same_match(&removed.frame)
            };
            let index = self.frames.iter().rposition(is_same_bar);
            self.limit_variants(frame);
            let index = index.filter(|_| frame.status == FrameStatus::Updated);
            if let Some(previous) = index.and_then(|index| self.frames.remove(index)) {
                return frame.overwrite_frame(previous.frame);
            }
        }
        // In a notice, as on the screen, it replaces a frame that was overwritten, preferably in its own row.
        let is_obsolete = |removed: &&mut RemovedFrame| {
            removed.frame.reported_hash.is_some() && !removed.frame.is_retained && !removed.is_cleared
        };
        let obsolete = self.frames.iter_mut().filter(is_obsolete).min_by_key(|removed| removed.row.abs_diff(row));
        if let Some(RemovedFrame { frame: previous, .. }) = obsolete {
            frame.reported_hash = previous.reported_hash.take();
            previous.status = previous.status.max(FrameStatus::Updated);
        }
    }

    /// Makes `frame` an update once the words of its line have changed too often.
    pub(super) fn limit_variants(&mut self, frame: &mut Frame) {
        self.variant_count = self.variant_count.saturating_add(1);
        frame.status = if self.variant_count <= MAX_VARIANTS { FrameStatus::New } else { FrameStatus::Updated };
    }
}
