//! The rows that a program can still redraw, and the rules for when their frames are reported.
//!
//! A screen starts as one row, which ends at the next newline. A vertical cursor movement adds the rows before it.

use std::collections::VecDeque;
use std::mem;

use super::cursor::Cursor;
use super::frame::{Frame, FrameStatus, Transition};
use super::frame_history::{FrameHistory, MAX_AGE};
use super::line_search::{LineSearcher, MAX_LAST_LINES};
use crate::text::ansi::Control;
use crate::text::filter::Search;
use crate::text::line::{LineRole, LineSink, hash_line, is_blank};
use crate::text::progress::{TextKind, differs_only_in_digits, has_words, is_line_text, is_spinner_step};
use crate::text::truncate::to_preview;

/// A longer line is not redrawn.
pub(super) const MAX_ROW_BYTES: usize = 8 * 1024;
/// Also the number of newlines with no cursor movement after which a screen ends.
const MAX_ROWS: usize = 200;
/// The height of a watch's terminal, from whose top an absolute position counts.
const HEIGHT: usize = 50;
/// The most errors that one row collects before they are reported.
const MAX_PENDING_LINES: usize = 256;

/// Where a screen tests its text and reports its lines.
pub(super) struct Output<'a, 'f, S> {
    pub searcher: &'a mut LineSearcher,
    pub search: &'a mut Search<'f, S>,
}

#[derive(Default)]
struct Row {
    text: String,
    /// `None` if `text` does not pass the filter.
    frame: Option<Frame>,
    /// `text` does not pass, and the searcher has not received it as possible context.
    is_unsent: bool,
    /// The row has had other text.
    is_overwritten: bool,
    /// The hash of the row's last text that was sent for [`LineSink::push_text`]. It outlives that text.
    sent_hash: Option<u64>,
}

impl Row {
    /// Sends the text as a complete line, unless it is blank or a redraw has only repeated it.
    fn send_text(&mut self, searcher: &mut LineSearcher) {
        let hash = hash_line(&self.text);
        if !is_blank(&self.text) && self.sent_hash.replace(hash) != Some(hash) {
            searcher.push_row(&self.text);
        }
    }
}

/// What a carriage return means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// It may end a line or a frame.
    Unknown,
    /// It has ended a line.
    Lines,
    SingleRow,
    MultiRow,
}

pub(super) struct Screen {
    mode: Mode,
    pub has_pattern: bool,
    /// No newline precedes this screen, so the stream's lines may all end in a carriage return.
    is_stream_start: bool,
    rows: VecDeque<Row>,
    /// The index in `rows` of the cursor's row.
    row_index: usize,
    cursor: Cursor,
    saved_position: Option<(usize, usize)>,
    /// The row that was drawn last, until a redraw begins.
    last_drawn_row: Option<usize>,
    history: FrameHistory,
    frame_count: u64,
    /// The last text that did not pass the filter and was classified as progress. Its later frames are not classified.
    progress_text: Option<String>,
    /// Likewise, the last such text that was erased and has no log level.
    erased_text: Option<String>,
    /// The hash of the text that was reported for the first draft, while it was a partial line.
    initial_hash: Option<u64>,
    /// The draft has been committed before, so its next frame only extends the row's.
    is_extending: bool,
    /// The number of newlines since the last vertical movement.
    newline_count: usize,
    /// A carriage return has counted the cursor's row as a line, so a newline must not.
    is_counted: bool,
}

impl Screen {
    /// `reported_hash` is the hash of what was reported of the line that the first write continues.
    pub(super) fn new(has_pattern: bool, is_stream_start: bool, reported_hash: Option<u64>) -> Self {
        Self {
            mode: Mode::Unknown,
            has_pattern,
            is_stream_start,
            rows: [Row::default()].into(),
            row_index: 0,
            cursor: Cursor::default(),
            saved_position: None,
            last_drawn_row: None,
            history: FrameHistory::default(),
            frame_count: 0,
            progress_text: None,
            erased_text: None,
            initial_hash: reported_hash,
            is_extending: false,
            newline_count: 0,
            is_counted: false,
        }
    }

    /// Records that the screen starts at the end of a line, so that its first carriage return is that line's.
    pub(super) fn mark_line_end(&mut self) {
        self.mode = Mode::Lines;
    }

    /// Makes the next flush test the draft again, if it did not pass the filter.
    pub(super) fn recheck_draft(&mut self) {
        self.cursor.is_dirty |= self.cursor.draft.is_some() && self.rows[self.row_index].frame.is_none();
    }

    pub(super) fn is_multi_row(&self) -> bool {
        self.mode == Mode::MultiRow
    }

    /// Adds the `lines` before the cursor's row, which have been scanned already.
    pub(super) fn add_earlier_rows(&mut self, lines: &str, search: &mut Search<impl LineSink>) {
        for text in lines.lines().rev().take(MAX_ROWS - 1) {
            let mut frame = self.create_frame(text, search);
            frame.iter_mut().for_each(|frame| frame.mark_reported(hash_line(text)));
            self.rows.push_front(Row { text: text.into(), frame, sent_hash: Some(hash_line(text)), ..Row::default() });
            self.row_index += 1;
        }
        (self.mode, self.last_drawn_row) = (Mode::MultiRow, Some(self.row_index));
    }

    /// Writes `text`, which has no newline. If the row gets too long, removes its text and returns that.
    pub(super) fn write(&mut self, text: &str, offset: u64) -> Option<String> {
        if !text.is_empty() {
            self.cursor.write(text, &self.rows[self.row_index].text, offset);
        }
        let long_line = self.cursor.draft.take_if(|draft| draft.len() > MAX_ROW_BYTES)?;
        if self.is_extending {
            let row = &mut self.rows[self.row_index];
            row.sent_hash = Some(hash_line(&row.text));
        }
        Some(long_line)
    }

    /// Handles a newline. Returns false if the screen has ended.
    pub(super) fn end_row(&mut self, output: &mut Output<impl LineSink>) -> bool {
        self.move_to_column(0, output);
        self.count_line(output);
        self.send_row(self.row_index, output);
        if !self.is_multi_row() {
            self.flush_last_row(output);
        } else if self.has_pattern {
            // A match wakes the agent at once, so the updates above it add no wake.
            let is_new = self.rows[self.row_index].frame.as_ref().is_some_and(|frame| frame.status == FrameStatus::New);
            self.report_frames(
                if is_new { FrameStatus::Updated } else { FrameStatus::New },
                self.row_index + 1,
                output,
            );
            self.send_context(output);
        } else {
            let mut above = self.rows.range(..self.row_index).filter_map(|row| row.frame.as_ref());
            if !self.rows[self.row_index].is_overwritten && !above.any(Frame::is_pending) {
                self.report_frames(FrameStatus::New, self.row_index + 1, output);
            }
        }
        self.move_to_row(self.row_index + 1, output);
        (self.newline_count, self.is_counted) = (self.newline_count + 1, false);
        self.is_multi_row() && self.newline_count < MAX_ROWS
    }

    pub(super) fn apply_control(&mut self, control: Control, output: &mut Output<impl LineSink>) {
        if control == Control::CarriageReturn {
            return self.return_carriage(output);
        }
        let column = self.cursor.get_column();
        let (row_index, top_index) = (self.row_index, self.rows.len().saturating_sub(HEIGHT));
        let (target_row, target_column) = match control {
            Control::Column(column) => (row_index, column),
            Control::MoveColumns(count) => (row_index, column.saturating_add_signed(count)),
            Control::MoveRows(count) => (row_index.saturating_add_signed(count), column),
            Control::MoveLines(count) => (row_index.saturating_add_signed(count), 0),
            Control::ClearScreen | Control::Position { row: 0, column: 0 } => return self.clear_rows(output),
            Control::Position { row, column } => (top_index + row.min(HEIGHT - 1), column),
            Control::SaveCursor => return self.saved_position = Some((row_index, column)),
            Control::RestoreCursor => self.saved_position.unwrap_or((row_index, column)),
            _ => return self.erase_text(control, output),
        };
        if target_row == row_index && self.cursor.is_past_draft(target_column) {
            return self.cursor.set_column(target_column);
        }
        self.expect_redraws();
        self.move_to_column(target_column, output);
        if target_row != row_index {
            self.newline_count = 0;
            self.move_to_row(target_row, output);
        }
    }

    /// Reports the new frames that are due. Call it about once a second.
    pub(super) fn flush_new(&mut self, output: &mut Output<impl LineSink>) {
        self.commit_draft(output);
        let row_index = self.row_index;
        // Without a pattern, a frame must last before it is reported, and the cursor's row must stop changing.
        let is_due = |index: usize, frame: &Frame| {
            frame.status == FrameStatus::New && (frame.is_retained || (frame.is_stable && index != row_index))
        };
        let has_due_frame = self.history.iter_pending().any(|frame| frame.status == FrameStatus::New)
            || self.rows.iter().enumerate().any(|(index, row)| row.frame.iter().any(|frame| is_due(index, frame)));
        if has_due_frame {
            self.report_frames_where(FrameStatus::Updated, output, |index, frame| {
                let is_line = frame.status == FrameStatus::New && !frame.kind.is_progress && index != row_index;
                frame.is_pending() && (frame.is_retained || frame.is_stable || is_line)
            });
        }
        self.add_age(1);
        self.rows.iter_mut().filter_map(|row| row.frame.as_mut()).for_each(|frame| frame.is_stable = true);
    }

    /// Reports every frame that has yet to be reported.
    pub(super) fn flush(&mut self, output: &mut Output<impl LineSink>) {
        self.commit_draft(output);
        // Unchanged rows that follow a changed one are reported again, to keep the order of the screen.
        let mut has_reported = false;
        self.report_frames_where(FrameStatus::Updated, output, |_, frame| {
            has_reported |= frame.is_pending();
            frame.is_pending() || (has_reported && frame.is_redrawn && !frame.is_retained)
        });
    }

    /// Ends the screen, and returns the rows above the cursor, each with a newline.
    pub(super) fn finish(mut self, output: &mut Output<impl LineSink>) -> String {
        self.move_to_column(0, output);
        (0..self.rows.len()).for_each(|index| self.send_row(index, output));
        self.flush_last_row(output);
        if self.is_multi_row() {
            output.searcher.flush_gap(output.search.sink);
            output.searcher.last_lines = self.get_last_lines(output.searcher).into();
        }
        if !self.rows[self.row_index].text.is_empty() {
            self.count_line(output);
        }
        self.rows.range(..self.row_index).flat_map(|row| [&row.text, "\n"]).collect()
    }

    /// Makes lines that disappear and then return count as new.
    pub(super) fn expire_frames(&mut self) {
        self.add_age(MAX_AGE);
    }

    /// The raw offset from which all text that has yet to be reported can be read again, if there is any.
    pub(super) fn get_pending_offset(&self) -> Option<u64> {
        let draft_offset = self.cursor.is_dirty.then_some(self.cursor.offset);
        self.iter_pending().map(|frame| frame.offset).chain(draft_offset).min()
    }

    /// Whether a later [`Self::flush_new`] may report a frame, even if nothing more is written.
    pub(super) fn has_new_frames(&self) -> bool {
        self.is_multi_row() && self.iter_pending().any(|frame| frame.status == FrameStatus::New && frame.age < 2)
    }

    /// Previews of the last rows. If there is one row, they follow the searcher's last lines.
    pub(super) fn get_last_lines(&self, searcher: &LineSearcher) -> Vec<String> {
        let draft = self.cursor.draft.as_ref().filter(|draft| !is_blank(draft));
        let texts = self.rows.iter().enumerate().map(|(index, row)| match draft {
            Some(draft) if index == self.row_index => draft,
            _ => &row.text,
        });
        let mut lines: Vec<_> =
            texts.filter(|text| !is_blank(text)).map(|text| to_preview(text).into_owned()).collect();
        if !self.is_multi_row() || lines.is_empty() {
            let mut earlier = searcher.get_last_lines();
            let reported_hash = self.rows[self.row_index].frame.as_ref().and_then(|frame| frame.reported_hash);
            earlier.pop_if(|last| {
                lines.first().is_some_and(|line| line == last || reported_hash == Some(hash_line(last)))
            });
            lines = [earlier, lines].concat();
        }
        lines.split_off(lines.len().saturating_sub(MAX_LAST_LINES))
    }

    fn iter_pending(&self) -> impl Iterator<Item = &Frame> {
        let visible = self.rows.iter().filter_map(|row| row.frame.as_ref());
        self.history.iter_pending().chain(visible.filter(|frame| frame.is_pending()))
    }

    fn add_age(&mut self, age: u32) {
        self.history.add_age(age);
        for frame in self.rows.iter_mut().filter_map(|row| row.frame.as_mut()) {
            frame.age = frame.age.saturating_add(age);
        }
    }

    fn expect_redraws(&mut self) {
        if !self.is_multi_row() {
            self.mode = Mode::SingleRow;
        }
    }

    fn is_redrawing(&self) -> bool {
        matches!(self.mode, Mode::SingleRow | Mode::MultiRow)
    }

    fn return_carriage(&mut self, output: &mut Output<impl LineSink>) {
        let has_draft = self.cursor.draft.is_some();
        self.move_to_column(0, output);
        let row = &self.rows[self.row_index];
        if self.is_redrawing() {
            return;
        }
        if !has_draft {
            // Only a program that redraws starts a line with a carriage return.
            return if row.text.is_empty() && self.mode == Mode::Unknown {
                self.expect_redraws()
            };
        }
        let is_line = match &row.frame {
            Some(frame) => frame.kind.is_record && frame.status == FrameStatus::New,
            None if self.mode == Mode::Lines => true,
            None if self.progress_text.as_ref().is_some_and(|text| differs_only_in_digits(text, &row.text)) => false,
            None => {
                self.progress_text = (!is_line_text(&row.text)).then(|| row.text.clone());
                self.progress_text.is_none()
            }
        };
        if is_line {
            self.mode = Mode::Lines;
            self.count_line(output);
            self.send_row(self.row_index, output);
            self.report_frames(FrameStatus::Updated, self.rows.len(), output);
            self.send_context(output);
        }
    }

    fn move_to_column(&mut self, column: usize, output: &mut Output<impl LineSink>) {
        self.commit_draft(output);
        (self.cursor.draft, self.is_extending) = (None, false);
        self.cursor.set_column(column);
        let row = &self.rows[self.row_index];
        if row
            .frame
            .as_ref()
            .is_some_and(|frame| frame.line.role == LineRole::Until && frame.status == FrameStatus::New)
        {
            self.report_frames(FrameStatus::Updated, self.row_index + 1, output);
        }
    }

    fn move_to_row(&mut self, index: usize, output: &mut Output<impl LineSink>) {
        self.rows.resize_with(self.rows.len().max(index + 1), Row::default);
        let excess = self.rows.len().saturating_sub(MAX_ROWS);
        if self.rows.range(..excess).any(|row| row.frame.as_ref().is_some_and(Frame::is_pending)) {
            self.report_frames(FrameStatus::Updated, excess, output);
        }
        (0..excess).for_each(|index| self.send_row(index, output));
        self.rows.drain(..excess);
        self.row_index = index.saturating_sub(excess);
        self.last_drawn_row = self.last_drawn_row.map(|row| row.saturating_sub(excess));
        self.saved_position = self.saved_position.map(|(row, column)| (row.saturating_sub(excess), column));
    }

    fn erase_text(&mut self, control: Control, output: &mut Output<impl LineSink>) {
        let column = self.cursor.get_column();
        if control == Control::EraseRow || column == 0 {
            self.expect_redraws();
            self.move_to_column(column, output);
            self.remove_row(self.row_index, false, output);
        }
        if control == Control::EraseBelow {
            (self.row_index + 1..self.rows.len()).for_each(|index| self.remove_row(index, false, output));
        }
    }

    fn clear_rows(&mut self, output: &mut Output<impl LineSink>) {
        self.move_to_column(0, output);
        for index in 0..self.rows.len() {
            if let Some(frame) = &mut self.rows[index].frame {
                frame.is_retained |= frame.status == FrameStatus::New && !frame.kind.is_progress;
            }
            self.send_row(index, output);
            self.remove_row(index, true, output);
        }
        (self.rows, self.row_index, self.newline_count) = ([Row::default()].into(), 0, 0);
    }

    /// Moves the row's frame to the history.
    fn remove_row(&mut self, index: usize, is_cleared: bool, output: &mut Output<impl LineSink>) {
        if self.rows[index].text.is_empty() {
            return;
        }
        if self.last_drawn_row.take_if(|last| index <= *last).is_some() {
            self.history.begin_redraw();
        }
        self.send_overwritten_row(index, output);
        let empty_row = Row { is_overwritten: true, sent_hash: self.rows[index].sent_hash, ..Row::default() };
        if let Some(frame) = mem::replace(&mut self.rows[index], empty_row).frame {
            self.history.push(frame, index, is_cleared);
            while !self.history.trim() {
                self.report_frames(FrameStatus::Updated, 0, output);
            }
        }
    }

    fn create_frame(&mut self, text: &str, search: &mut Search<impl LineSink>) -> Option<Frame> {
        let line = search.find_last_until(text).or_else(|| search.find_last_match(text))?;
        self.frame_count += 1;
        Some(Frame::new(line, self.has_pattern, self.cursor.offset, self.frame_count))
    }

    /// Makes the draft the text of its row.
    fn commit_draft(&mut self, output: &mut Output<impl LineSink>) {
        let is_dirty = mem::take(&mut self.cursor.is_dirty);
        let Some(text) = self.cursor.draft.clone().filter(|_| is_dirty) else { return };
        let index = self.row_index;
        if is_blank(&text) {
            return if self.is_redrawing() {
                self.remove_row(index, false, output)
            };
        }
        let mut frame = self.create_frame(&text, output.search);
        let is_extending = mem::take(&mut self.is_extending);
        if let Some(frame) = &mut frame
            && let Some(previous) = self.rows[index].frame.take_if(|_| is_extending)
        {
            let (has_new_words, is_until) = (previous.template != frame.template, frame.line.role == LineRole::Until);
            frame.replace(previous);
            if has_new_words && is_until {
                frame.status = FrameStatus::New;
            } else if has_new_words && frame.status != FrameStatus::New {
                self.history.limit_variants(frame);
            }
        } else if self.is_redrawing() {
            self.link_redrawn_frame(frame.as_mut(), output);
        } else {
            self.link_segment(frame.as_mut(), output);
            // The same text after a line terminator is another line.
            self.rows[index].sent_hash = None;
        }
        if let Some((frame, hash)) = frame.as_mut().zip(self.initial_hash.take()) {
            frame.mark_reported(hash);
        }
        let is_full = frame.as_ref().is_some_and(|frame| frame.count_lines() >= MAX_PENDING_LINES);
        self.rows[index] = Row { text, is_unsent: frame.is_none(), frame, ..self.rows[index] };
        (self.last_drawn_row, self.is_counted) = (Some(index), false);
        if is_full {
            self.report_frames(FrameStatus::Updated, index + 1, output);
        }
        self.is_extending = true;
    }

    fn link_redrawn_frame(&mut self, frame: Option<&mut Frame>, output: &mut Output<impl LineSink>) {
        let index = self.row_index;
        let is_unchanged = frame.as_ref().is_some_and(|frame| frame.line.text == self.rows[index].text);
        self.remove_row(index, false, output);
        let Some(frame) = frame else { return };
        let transition = match self.mode {
            Mode::Unknown | Mode::Lines => Transition::Return,
            Mode::SingleRow => Transition::RowRedraw,
            Mode::MultiRow => Transition::ScreenRedraw,
        };
        // A window onto a log scrolls by drawing each line again in a higher row.
        let mut below = self.rows.range_mut(index + 1..).filter(|row| !is_unchanged && row.text == frame.line.text);
        match below.find_map(|row| row.frame.take()) {
            Some(previous) => frame.replace(previous),
            None => self.history.link_frame(frame, index, transition),
        }
    }

    /// Handles text after a carriage return that may have ended a line.
    fn link_segment(&mut self, frame: Option<&mut Frame>, output: &mut Output<impl LineSink>) {
        let (index, has_lines) = (self.row_index, self.mode == Mode::Lines);
        let is_continued = |previous: &mut Frame| {
            frame.as_ref().is_some_and(|frame| {
                frame.template == previous.template
                    && (!frame.kind.is_record || is_spinner_step(&previous.line.text, &frame.line.text))
            })
        };
        if let Some(previous) = self.rows[index].frame.take_if(is_continued) {
            if !previous.kind.is_progress {
                self.send_row(index, output);
            }
            if let Some(frame) = frame {
                frame.continue_frame(previous, Transition::Return);
            }
            return;
        }
        if let Some(previous) = &mut self.rows[index].frame {
            if !previous.kind.is_progress || previous.kind.is_record {
                self.mode = Mode::Lines;
                self.count_line(output);
                self.send_row(index, output);
                return self.report_frames(FrameStatus::Updated, index + 1, output);
            }
            // Where lines end in carriage returns, one that has a percentage is still a line.
            let is_other_bar = frame.as_ref().is_some_and(|frame| frame.kind.is_progress);
            previous.is_retained |= has_lines || (self.is_stream_start && !is_other_bar);
        }
        self.link_redrawn_frame(frame.filter(|frame| !frame.kind.is_record), output);
    }

    /// Reports all frames at the end of the screen. A single row that was erased keeps its last frame.
    fn flush_last_row(&mut self, output: &mut Output<impl LineSink>) {
        if !self.is_multi_row() && self.row_index == 0 && self.rows[0].text.is_empty() {
            self.rows[0].frame =
                self.history.pop_latest().filter(|frame| frame.is_retained || has_words(&frame.line.text));
        }
        self.flush(output);
        self.send_context(output);
    }

    fn send_row(&mut self, index: usize, output: &mut Output<impl LineSink>) {
        self.rows[index].send_text(output.searcher);
    }

    /// Sends a row that is about to be erased, if it has a log level. Other text is taken to be progress.
    fn send_overwritten_row(&mut self, index: usize, output: &mut Output<impl LineSink>) {
        let row = &mut self.rows[index];
        let has_level = match &row.frame {
            Some(frame) => frame.kind.has_level,
            None if self.erased_text.as_ref().is_some_and(|text| differs_only_in_digits(text, &row.text)) => false,
            None => {
                self.erased_text = (!TextKind::new(&row.text).has_level).then(|| row.text.clone());
                self.erased_text.is_none()
            }
        };
        if has_level {
            row.send_text(output.searcher);
        }
    }

    fn count_line(&mut self, output: &mut Output<impl LineSink>) {
        output.searcher.line_count += u64::from(!mem::replace(&mut self.is_counted, true));
    }

    fn send_context(&mut self, output: &mut Output<impl LineSink>) {
        let row = &mut self.rows[self.row_index];
        if mem::take(&mut row.is_unsent) {
            output.searcher.skip_line(&row.text);
        }
    }

    /// Reports the frames with at least `min_status`, in the history and in the first `row_count` rows.
    fn report_frames(&mut self, min_status: FrameStatus, row_count: usize, output: &mut Output<impl LineSink>) {
        self.report_frames_where(min_status, output, |index, frame| index < row_count && frame.status >= min_status);
    }

    /// Reports the history's frames with at least `min_status`, and the rows whose index and frame `is_due` accepts.
    /// Lines that are no longer on the screen come first, in the order in which they were drawn.
    fn report_frames_where(
        &mut self,
        min_status: FrameStatus,
        output: &mut Output<impl LineSink>,
        mut is_due: impl FnMut(usize, &Frame) -> bool,
    ) {
        let partial_row = self.is_extending.then_some(self.row_index);
        let visible = self.rows.iter_mut().enumerate().filter_map(|(index, row)| Some((index, row.frame.as_mut()?)));
        let mut due: Vec<_> = visible.filter(|(index, frame)| is_due(*index, frame)).collect();
        let removed = self.history.iter_pending_mut().filter(|frame| frame.status >= min_status);
        let mut lines: Vec<_> = removed.flat_map(Frame::take_removed_lines).collect();
        due.iter_mut().for_each(|(_, frame)| lines.append(&mut frame.earlier));
        lines.sort_by_key(|line| line.sequence);
        let visible_lines = due.into_iter().map(|(index, frame)| frame.take_report(partial_row == Some(index)));
        lines.iter().for_each(|line| output.searcher.report_line(line.as_line(), output.search.sink));
        visible_lines.for_each(|line| output.searcher.report_line(line, output.search.sink));
    }
}
