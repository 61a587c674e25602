//! Appends a watch's output to its history, and withholds unfinished lines in case they change.

use super::history_window::HistoryWindow;
use crate::common::time::UnixMillis;
use crate::history::{History, HistoryWriter, WatchInfo};
use crate::watch::scan::{HistoryBuffer, HistoryRun, PartialLineBuffer};

#[derive(Default)]
pub(super) struct HistoryRecorder {
    /// Open while the watch has a job.
    writer: Option<HistoryWriter>,
    info: WatchInfo,
    window: HistoryWindow,
    partial_lines: PartialLineBuffer,
}

impl HistoryRecorder {
    pub(super) fn open_writer(&mut self, history: &History, info: WatchInfo) {
        self.writer = Some(history.open_writer(info.clone()));
        (self.info, self.window) = (info, HistoryWindow::starting_at(UnixMillis::now()));
    }

    pub(super) fn close_writer(&mut self) {
        self.flush_partial_lines();
        self.writer = None;
    }

    pub(super) fn get_writer(&self) -> Option<HistoryWriter> {
        self.writer.clone()
    }

    pub(super) fn get_subject(&self) -> &str {
        &self.info.subject
    }

    pub(super) fn set_label(&mut self, history: &History, label: &str) {
        if self.info.label != label {
            self.info.label = label.into();
            self.writer = Some(history.open_writer(self.info.clone()));
        }
    }

    /// The time from which the history must be read for its last lines.
    pub(super) fn get_window_start(&self) -> UnixMillis {
        self.window.get_start_time()
    }

    pub(super) fn record_lines(&mut self, lines: HistoryBuffer, now: UnixMillis) {
        let runs = self.partial_lines.push_runs(lines, now);
        self.append_runs(runs);
    }

    pub(super) fn has_partial_lines(&self) -> bool {
        !self.partial_lines.is_empty()
    }

    pub(super) fn flush_partial_lines(&mut self) {
        let runs = self.partial_lines.take_runs();
        self.append_runs(runs);
    }

    fn append_runs(&mut self, runs: Vec<(UnixMillis, HistoryRun)>) {
        runs.iter().for_each(|(time, run)| self.window.record_append(*time, run.text.len()));
        if let Some(writer) = &self.writer {
            runs.into_iter().for_each(|(time, run)| writer.append(time, run.file.as_deref(), run.text));
        }
    }
}
