//! Lines on their way to the history. An unfinished line is held, so that only its last state is recorded. No I/O.

use std::collections::HashMap;
use std::sync::Arc;

use crate::common::time::UnixMillis;
use crate::text::{Line, hash_line};

/// Consecutive lines of one file, each with its LF.
#[derive(Debug, Default)]
pub(crate) struct HistoryRun {
    pub file: Option<Arc<str>>,
    pub text: String,
    /// The `replaced_hash` of the first line.
    replaced_hash: Option<u64>,
    /// The run is one unfinished line.
    is_partial: bool,
}

#[derive(Debug, Default)]
pub(crate) struct HistoryBuffer {
    runs: Vec<HistoryRun>,
}

impl HistoryBuffer {
    pub(super) fn push_line(&mut self, file: &Option<Arc<str>>, line: &Line<'_>) {
        let Line { text, replaced_hash, is_partial, .. } = *line;
        if is_partial || replaced_hash.is_some() {
            self.runs.push(HistoryRun { file: file.clone(), text: [text, "\n"].concat(), replaced_hash, is_partial });
        } else {
            self.open_run(file).extend([text, "\n"]);
        }
    }

    /// `lines` are complete.
    pub(crate) fn push_lines(&mut self, file: &Option<Arc<str>>, lines: &str) {
        self.open_run(file).push_str(lines);
    }

    fn open_run(&mut self, file: &Option<Arc<str>>) -> &mut String {
        let last = self.runs.pop_if(|last| last.file == *file && !last.is_partial);
        &mut self.runs.push_mut(last.unwrap_or_else(|| HistoryRun { file: file.clone(), ..HistoryRun::default() })).text
    }
}

/// The unfinished line of each file, with the time at which it was read.
#[derive(Default)]
pub(crate) struct PartialLineBuffer {
    lines: HashMap<Option<Arc<str>>, (UnixMillis, HistoryRun)>,
}

impl PartialLineBuffer {
    /// Returns the runs to record: those of `buffer` that are complete, and each held line that a different one follows.
    pub(crate) fn push_runs(&mut self, buffer: HistoryBuffer, now: UnixMillis) -> Vec<(UnixMillis, HistoryRun)> {
        let mut runs = Vec::new();
        for run in buffer.runs {
            let is_replaced = |held: &HistoryRun| run.replaced_hash == held.text.strip_suffix('\n').map(hash_line);
            runs.extend(self.lines.remove(&run.file).filter(|(_, held)| !is_replaced(held)));
            if run.is_partial {
                self.lines.insert(run.file.clone(), (now, run));
            } else {
                runs.push((now, run));
            }
        }
        runs
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Oldest first.
    pub(crate) fn take_runs(&mut self) -> Vec<(UnixMillis, HistoryRun)> {
        let mut runs = Vec::from_iter(std::mem::take(&mut self.lines).into_values());
        runs.sort_by_key(|(time, run)| (*time, run.file.clone()));
        runs
    }
}
