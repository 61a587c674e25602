//! A *frame* is one state of a row that can be redrawn. A frame that continues an earlier one replaces it.

use super::long_line::OwnedLine;
use crate::text::line::{Line, LineRole, hash_line};
use crate::text::progress::{TextKind, hash_identity, hash_template, is_spinner_step};

/// Up to this many consecutive frames that differ only in their numbers may be separate lines. More are a counter.
const MAX_DISTINCT_RUN: u32 = 8;
/// The maximum number of `Bounded` frames that one frame retains: the first half and the last half.
const MAX_RETAINED_FRAMES: usize = 200;

/// How a frame follows the one that it continues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transition {
    /// After a carriage return that may be a line terminator.
    Return,
    RowRedraw,
    /// In a display of several rows.
    ScreenRedraw,
}

/// Whether a frame is still reported after another has continued it. With a pattern, one that is not is counted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Retention {
    Never,
    /// Unless its run exceeds [`MAX_DISTINCT_RUN`].
    ShortRun,
    /// Up to [`MAX_RETAINED_FRAMES`] between two reports, so that a fast counter does not force a report.
    Bounded,
    Always,
}

/// Whether a frame has yet to be reported, in ascending order of urgency.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FrameStatus {
    Reported,
    /// It continues a line that was reported.
    Updated,
    New,
}

/// An unreported frame that is no longer on the screen.
pub(super) struct RemovedLine {
    pub sequence: u64,
    line: OwnedLine,
    retention: Retention,
    replaced_hash: Option<u64>,
    replaced_count: u64,
}

impl RemovedLine {
    pub(super) fn as_line(&self) -> Line<'_> {
        Line { replaced_hash: self.replaced_hash, replaced_count: self.replaced_count, ..self.line.as_line(false) }
    }
}

/// A frame that passes the filter.
pub(super) struct Frame {
    pub line: OwnedLine,
    pub kind: TextKind,
    pub template: u64,
    pub status: FrameStatus,
    /// It is reported even if an unrelated frame overwrites it.
    pub is_retained: bool,
    /// It has lasted since the last check.
    pub is_stable: bool,
    /// It was drawn again, unchanged, since it was reported.
    pub is_redrawn: bool,
    /// The number of checks since it was drawn.
    pub age: u32,
    /// The hash of the reported line that it replaces, which is its own once it is reported.
    pub reported_hash: Option<u64>,
    /// A scanner that starts at this raw offset reads this frame, `earlier` and the counted frames again.
    pub offset: u64,
    /// Orders frames by when their text was first drawn.
    sequence: u64,
    /// Unreported frames that this one continues and does not replace.
    pub earlier: Vec<RemovedLine>,
    /// The number of unreported frames that this one replaces. It is reported only if `has_pattern`.
    replaced_count: u64,
    pub has_pattern: bool,
    /// The number of consecutive frames with `template`, and the hash of the last one that was reported.
    run_length: u32,
    run_hash: Option<u64>,
}

impl Frame {
    pub(super) fn new(line: Line<'_>, has_pattern: bool, offset: u64, sequence: u64) -> Self {
        let kind = TextKind::new(line.text);
        Self {
            kind,
            template: hash_template(line.text) ^ u64::from(line.role == LineRole::Until),
            status: FrameStatus::New,
            is_retained: has_pattern || kind.has_level || line.role == LineRole::Until,
            is_stable: false,
            is_redrawn: false,
            age: 0,
            reported_hash: None,
            offset,
            sequence,
            earlier: Vec::new(),
            replaced_count: 0,
            has_pattern,
            run_length: 1,
            run_hash: None,
            line: OwnedLine::new(line),
        }
    }

    pub(super) fn is_pending(&self) -> bool {
        self.status != FrameStatus::Reported
    }

    pub(super) fn count_lines(&self) -> usize {
        1 + self.earlier.len()
    }

    pub(super) fn get_matched_text(&self) -> &str {
        &self.line.text[self.line.matched.clone()]
    }

    /// Records that the line was reported as the text with `hash` before it became a frame.
    pub(super) fn mark_reported(&mut self, hash: u64) {
        let is_same = hash == hash_line(&self.line.text);
        if is_same || self.line.role != LineRole::Until {
            self.status = if is_same { FrameStatus::Reported } else { FrameStatus::Updated };
        }
        self.reported_hash = Some(hash);
    }

    /// Takes over the state of `previous`, all of which this frame replaces.
    pub(super) fn replace(&mut self, previous: Self) {
        let is_same = self.line.text == previous.line.text;
        self.status = if is_same { previous.status } else { previous.status.max(FrameStatus::Updated) };
        self.is_stable = previous.is_stable && (is_same || (self.status == FrameStatus::New && !self.kind.is_progress));
        self.is_redrawn = is_same;
        self.sequence = if is_same { previous.sequence } else { self.sequence };
        self.is_retained |= previous.is_retained && previous.is_pending();
        if !previous.earlier.is_empty() || (self.has_pattern && previous.replaced_count > 0) {
            self.offset = previous.offset;
        }
        self.replaced_count = previous.replaced_count;
        (self.earlier, self.reported_hash) = (previous.earlier, previous.reported_hash);
        (self.run_length, self.run_hash) = (previous.run_length, previous.run_hash);
        // The first `until` match ends the watch.
        if previous.line.role == LineRole::Until {
            self.status = FrameStatus::Reported;
        }
    }

    /// Continues `previous`, which has the same template, and retains or counts it.
    pub(super) fn continue_frame(&mut self, mut previous: Self, transition: Transition) {
        let is_changed = self.line.text != previous.line.text;
        let retention = self.get_retention(&previous, transition);
        previous.run_length = previous.run_length.saturating_add(u32::from(is_changed));
        if is_changed && previous.run_length == MAX_DISTINCT_RUN + 1 {
            let removed = previous.earlier.extract_if(.., |line| line.retention == Retention::ShortRun);
            previous.replaced_count += removed.count() as u64;
            if retention <= Retention::ShortRun && !self.kind.is_severe {
                previous.reported_hash = previous.reported_hash.or(previous.run_hash);
            }
        }
        if retention < Retention::ShortRun
            || (retention == Retention::ShortRun && previous.run_length > MAX_DISTINCT_RUN)
        {
            return self.overwrite_frame(previous);
        }
        let replaced_hash = previous.reported_hash.take();
        previous.run_hash = replaced_hash.or(previous.run_hash);
        if previous.is_pending() {
            if retention == Retention::Bounded && previous.earlier.len() >= MAX_RETAINED_FRAMES {
                previous.earlier.remove(MAX_RETAINED_FRAMES / 2);
                previous.replaced_count += 1;
            }
            let (sequence, line) = (previous.sequence, previous.line.clone());
            previous.earlier.push(RemovedLine { sequence, line, retention, replaced_hash, replaced_count: 0 });
        }
        previous.status = previous.status.max(FrameStatus::Updated);
        self.replace(previous);
    }

    /// Like [`Self::replace`], and counts `previous` if its text is then never reported.
    pub(super) fn overwrite_frame(&mut self, mut previous: Self) {
        previous.replaced_count += u64::from(previous.is_pending() && previous.line.text != self.line.text);
        self.replace(previous);
    }

    fn get_retention(&self, previous: &Self, transition: Transition) -> Retention {
        let (before, after) = (&previous.line.text, &self.line.text);
        let is_progress = self.kind.is_progress || previous.kind.is_progress;
        let has_other_identity = || hash_identity(before) != hash_identity(after);
        if previous.line.role == LineRole::Until {
            return Retention::Never;
        }
        if before == after {
            let is_repeated_line = self.has_pattern && transition == Transition::Return && !is_progress;
            return if is_repeated_line { Retention::Bounded } else { Retention::Never };
        }
        if self.kind.is_severe {
            return if has_other_identity() { Retention::Always } else { Retention::Never };
        }
        if self.kind.is_bar || previous.kind.is_bar || is_spinner_step(before, after) {
            return Retention::Never;
        }
        match (self.has_pattern, transition, is_progress) {
            (false, Transition::Return, false) | (true, Transition::ScreenRedraw, false) => Retention::ShortRun,
            (false, ..) | (true, Transition::ScreenRedraw, true) => Retention::Never,
            (true, _, false) => Retention::Bounded,
            (true, Transition::Return, true) if has_other_identity() => Retention::Bounded,
            _ if self.get_matched_text() != previous.get_matched_text() || has_other_identity() => Retention::ShortRun,
            _ => Retention::Never,
        }
    }

    /// Marks the frame as reported, and returns the line to report.
    pub(super) fn take_report(&mut self, is_partial: bool) -> Line<'_> {
        (self.status, self.is_redrawn) = (FrameStatus::Reported, false);
        let replaced_hash = self.reported_hash.replace(hash_line(&self.line.text));
        let replaced_count = std::mem::take(&mut self.replaced_count) * u64::from(self.has_pattern);
        Line { replaced_hash, replaced_count, ..self.line.as_line(is_partial) }
    }

    /// Like [`Self::take_report`], for a frame that was removed. Also returns `earlier`.
    pub(super) fn take_removed_lines(&mut self) -> Vec<RemovedLine> {
        let Line { replaced_hash, replaced_count, .. } = self.take_report(false);
        let (sequence, line, retention) = (self.sequence, self.line.clone(), Retention::Always);
        self.earlier.push(RemovedLine { sequence, line, retention, replaced_hash, replaced_count });
        std::mem::take(&mut self.earlier)
    }
}
