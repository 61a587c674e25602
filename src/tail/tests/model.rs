//! Seeded random sequences of file operations, run against a path and against a glob.
//!
//! Every line is unique. No line may be delivered twice, and each must be delivered by the next read unless an
//! operation made it unreadable. A rewrite with the same content delivers its lines again, or a warning if it is large.
//! Otherwise only the deletion of an
//! unread line, or the destruction of a file around a restart, may cause a warning.
//! `TAIL_MODEL_SEEDS=3000` runs more sequences.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::harness::*;
use crate::tail::linger::LINGER_TIMEOUT;
use crate::tail::loss_tracker::LOSS_GRACE_PERIOD;
use crate::tail::write_history::{MAX_REWRITTEN_LOG_BYTES, SETTLE_DELAY};

const STEP_COUNT: usize = 80;
const OTHER_LOG: &str = "other.log";
/// Matches only symlinks to the logs.
const SYMLINK_GLOB: &str = "links/*.log";
const GLOBS: &[&str] = &[
    "*.log",
    "*",
    "*.log*",
    #[cfg(unix)]
    SYMLINK_GLOB,
];

#[derive(Clone, Copy, Debug)]
enum Operation {
    Write,
    /// A write through a handle that was opened before a rename rotation.
    LateWrite,
    Rotate,
    Copytruncate,
    Truncate,
    Delete,
    /// An atomic replacement with new content.
    Replace,
    /// An atomic replacement with the old content plus new lines.
    Rewrite,
    /// Extends the log with NULs, which later writes fill in place.
    Preallocate,
    /// Gzips every rotated file.
    Compress,
    /// Writes the same content again: in place or by a rename, and perhaps during a downtime.
    RewriteIdentical,
    /// A truncation, and then the old content plus new lines, in parts.
    Reupload,
    /// A write and a deletion between two reads, with their events.
    WriteAndDelete,
    Read,
    /// A copytruncate with a read between the copy and the truncation.
    InterruptedCopytruncate,
    WaitForLingerTimeout,
    RenameAndRestore,
    Restart,
}

use Operation::*;

/// Each operation with its relative frequency. These can also happen while no tailer is running.
const FILE_OPERATIONS: &[(Operation, usize)] = &[
    (Write, 5),
    (LateWrite, 1),
    (Rotate, 2),
    (Copytruncate, 2),
    (Truncate, 1),
    (Delete, 1),
    (Replace, 1),
    (Rewrite, 1),
    (Preallocate, 1),
    (Compress, 1),
];
const TAILER_OPERATIONS: &[(Operation, usize)] = &[
    (Read, 5),
    (InterruptedCopytruncate, 1),
    (WaitForLingerTimeout, 1),
    (RenameAndRestore, 1),
    (Restart, 2),
    (RewriteIdentical, 1),
    (Reupload, 1),
    (WriteAndDelete, 1),
];

struct Model {
    rng: Rng,
    directory: TestDirectory,
    /// `None` follows the path `LOG`.
    glob: Option<&'static str>,
    /// `None` during a downtime.
    harness: Option<Harness>,
    write_count: usize,
    /// The log of each write, by its number. Late writes are absent, because they have no defined order.
    ordered_writes: HashMap<usize, &'static str>,
    /// The lines that the next read must deliver.
    expected_lines: HashSet<String>,
    /// The lines that the next read may deliver.
    optional_lines: HashSet<String>,
    /// Whether a path's tailer has the file at the path open. A glob guarantees no open handle.
    is_log_open: bool,
    /// The rotated files whose late writes must be delivered.
    rotated_writers: Vec<File>,
    /// Whether a file was truncated or unlinked since the last read.
    has_destroyed_file: bool,
    /// Whether a file returned to its path since the last read.
    has_restored_file: bool,
    /// The text that is readable only through the tailer's handles.
    unlinked_text: String,
    operations: Vec<(Operation, &'static str)>,
}

impl Model {
    fn new(seed: u64, is_glob: bool) -> Self {
        let (mut rng, directory) = (Rng::with_seed(seed), TestDirectory::with_log("history\n"));
        directory.append("app.log.1", "older history\n");
        // Enough to evict the logs from a glob's handle cache.
        let idle_count = rng.usize(..2) * 14;
        (0..idle_count).for_each(|index| directory.append(&format!("idle{index}.log"), "history\n"));
        let glob = rng.choice(GLOBS).copied().filter(|_| is_glob);
        #[cfg(unix)]
        if glob == Some(SYMLINK_GLOB) {
            fs::create_dir(directory.join("links")).unwrap();
            for name in (0..idle_count).map(|index| format!("idle{index}.log")).chain([LOG.into(), OTHER_LOG.into()]) {
                std::os::unix::fs::symlink(directory.join(&name), directory.join("links").join(name)).unwrap();
            }
        }
        Self {
            harness: Some(glob.map_or_else(|| directory.follow_path(LOG), |glob| directory.follow_glob(glob))),
            rng,
            directory,
            glob,
            write_count: 0,
            ordered_writes: HashMap::new(),
            expected_lines: HashSet::new(),
            optional_lines: HashSet::new(),
            is_log_open: !is_glob,
            rotated_writers: Vec::new(),
            has_destroyed_file: false,
            has_restored_file: false,
            unlinked_text: String::new(),
            operations: Vec::new(),
        }
    }

    fn run_random_operation(&mut self) {
        let weights = FILE_OPERATIONS.iter().chain(TAILER_OPERATIONS.iter().filter(|_| self.harness.is_some()));
        let choices: Vec<_> = weights.flat_map(|&(operation, weight)| std::iter::repeat_n(operation, weight)).collect();
        let log = if self.glob.is_some() && self.rng.u8(..3) == 0 { OTHER_LOG } else { LOG };
        let content = fs::read_to_string(self.directory.join(log)).ok();
        let operation = match self.rng.choice(choices).unwrap() {
            operation @ (LateWrite | Read | WaitForLingerTimeout | Restart) => operation,
            _ if content.is_none() => Write,
            // If the file is unlinked before it is listed again, nothing shows that it had returned.
            Rewrite | Replace | Delete | Compress if self.has_restored_file => Write,
            operation => operation,
        };
        self.operations.push((operation, log));
        self.run_operation(operation, log, &content.unwrap_or_default());
    }

    fn run_operation(&mut self, operation: Operation, log: &'static str, padded_content: &str) {
        let content = padded_content.split_once('\0').map_or(padded_content, |(content, _)| content);
        let is_padded = content != padded_content;
        match operation {
            Write => {
                let text = self.generate_text(Some(log));
                self.directory.write_in_place(log, content.len() as u64, text.as_bytes(), 0);
            }
            LateWrite if self.rotated_writers.is_empty() => {}
            LateWrite => {
                let text = self.generate_text(None);
                write_text(self.rng.choice(&self.rotated_writers).unwrap(), &text);
            }
            Rotate => {
                // A glob cannot attribute a file that was empty when it was rotated.
                let is_followed = if self.glob.is_some() { !content.is_empty() } else { self.is_log_open };
                // No event reports writes to the rotated files of a symlink's target.
                let is_followed = is_followed && self.glob != Some(SYMLINK_GLOB);
                self.vacate_path();
                self.rotated_writers.extend((is_followed && !is_padded).then(|| self.directory.open_writer(log)));
                self.directory.rename(log, &self.directory.shift_rotated_files(log));
            }
            Copytruncate | InterruptedCopytruncate => {
                self.directory.copy(log, &self.directory.shift_rotated_files(log));
                if matches!(operation, InterruptedCopytruncate) {
                    self.read_and_check();
                }
                self.directory.overwrite(log, "");
            }
            Truncate => {
                self.has_destroyed_file = true;
                self.allow_missing(content);
                self.directory.overwrite(log, "");
            }
            Delete => {
                self.record_unlink(content);
                self.directory.remove(log);
            }
            Replace => {
                self.record_unlink(content);
                let text = self.generate_text(Some(log));
                self.directory.replace_file(log, &text);
            }
            Rewrite => {
                let text = content.to_owned() + &self.generate_text(Some(log));
                self.directory.replace_file(log, &text);
                // An empty file has no content by which to identify its rewrite.
                self.has_destroyed_file = true;
                self.vacate_path();
            }
            Preallocate => self.directory.write_in_place(log, 0, b"", self.rng.u64(..40_000)),
            Compress => {
                self.rotated_writers.clear();
                self.directory.compress_rotated_files(log, true);
            }
            RewriteIdentical if is_padded => {}
            RewriteIdentical if content.len() as u64 > MAX_REWRITTEN_LOG_BYTES => self.rewrite_large_log(log, content),
            RewriteIdentical => self.rewrite_identical(log, content),
            Reupload => self.reupload_log(log, content),
            WriteAndDelete => self.write_and_delete(log, padded_content),
            Read => self.read_and_check(),
            WaitForLingerTimeout => {
                self.read_and_check();
                self.harness.as_mut().unwrap().advance_time(LINGER_TIMEOUT);
                self.read_and_check();
                self.rotated_writers.retain(|_| self.glob.is_some());
            }
            RenameAndRestore => {
                self.read_and_check();
                self.directory.rename(log, "elsewhere");
                self.read_and_check();
                self.directory.rename("elsewhere", log);
                self.vacate_path();
                self.has_restored_file = true;
                if self.rng.bool() {
                    self.read_and_check();
                }
            }
            Restart => self.restart_tailer(),
        }
    }

    fn advance_and_check(&mut self, duration: Duration) {
        let lines = self.harness.as_mut().unwrap().read_through(duration);
        self.check_lines(lines);
    }

    fn rewrite_identical(&mut self, log: &'static str, content: &str) {
        self.read_and_check();
        let json = self.rng.bool().then(|| self.harness.take().unwrap().into_json());
        wait_for_clock_tick();
        // On Windows, an appended log's modification time is not evidence.
        if cfg!(windows) || content.is_empty() || self.rng.bool() {
            self.directory.replace_file(log, content);
            self.vacate_path();
        } else {
            if json.is_none() && self.rng.bool() {
                self.directory.overwrite(log, "");
                self.read_and_check();
            }
            self.directory.overwrite(log, content);
        }
        self.expected_lines.extend(content.lines().map(str::to_owned));
        if let Some(json) = json {
            let mut harness = self.directory.resume_target(self.glob.unwrap_or(LOG), &json);
            let (lines, warnings) = harness.read_with_warnings();
            assert!(warnings.len() <= usize::from(content.is_empty()), "{warnings:?}");
            self.harness = Some(harness);
            self.check_lines(lines);
        }
        self.advance_and_check(SETTLE_DELAY);
    }

    fn rewrite_large_log(&mut self, log: &'static str, content: &str) {
        self.read_and_check();
        wait_for_clock_tick();
        self.directory.replace_file(log, content);
        self.vacate_path();
        let (lines, warnings) = self.harness.as_mut().unwrap().read_with_warnings();
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        self.check_lines(lines);
    }

    fn reupload_log(&mut self, log: &'static str, content: &str) {
        self.read_and_check();
        self.directory.overwrite(log, "");
        self.advance_and_check(Duration::from_millis(150));
        let (first, second) = content.split_at(self.rng.usize(..=content.len()));
        self.directory.append(log, first);
        self.advance_and_check(Duration::from_millis(150));
        let text = self.generate_text(Some(log));
        self.directory.append(log, &format!("{second}{text}"));
        self.read_and_check();
    }

    /// The lines must be delivered or reported as lost, but not both.
    fn write_and_delete(&mut self, log: &'static str, padded_content: &str) {
        self.advance_and_check(LOSS_GRACE_PERIOD);
        self.advance_and_check(LOSS_GRACE_PERIOD * 2);
        self.run_operation(Write, log, padded_content);
        self.directory.remove(log);
        self.vacate_path();
        let harness = self.harness.as_mut().unwrap();
        harness.inject_events(&self.directory, log, &[|path| FsEvent::Written(path), |path| FsEvent::Deleted(path)]);
        let lines = harness.read_lines();
        let (_, warnings) = harness.advance_time(LOSS_GRACE_PERIOD).read_with_warnings();
        assert_eq!(warnings.len(), usize::from(lines.is_empty()), "{warnings:?}");
        self.expected_lines.retain(|_| !lines.is_empty());
        self.check_lines(lines);
    }

    /// `log` is `None` for a late write.
    fn generate_text(&mut self, log: Option<&'static str>) -> String {
        self.write_count += 1;
        self.ordered_writes.extend(log.map(|log| (self.write_count, log)));
        let max_line_count = if self.rng.u8(..8) == 0 { 120 } else { 4 };
        // Lines of one length let a file regrow to exactly its previous size.
        let lines = if self.rng.bool() {
            generate_lines(&self.write_count.to_string(), self.rng.usize(1..max_line_count))
        } else {
            (0..self.rng.usize(1..max_line_count))
                .map(|index| format!("{} {index} {}", self.write_count, "x".repeat(self.rng.usize(..150))))
                .collect()
        };
        self.expected_lines.extend(lines.iter().cloned());
        join_lines(&lines)
    }

    fn allow_missing(&mut self, text: &str) {
        self.optional_lines.extend(text.lines().filter_map(|line| self.expected_lines.take(line)));
    }

    /// For a path, late writes are guaranteed only to the file that left the path last.
    fn vacate_path(&mut self) {
        self.is_log_open = false;
        self.rotated_writers.retain(|_| self.glob.is_some());
    }

    fn record_unlink(&mut self, content: &str) {
        self.has_destroyed_file = true;
        self.unlinked_text += content;
        if !self.is_log_open {
            self.allow_missing(content);
        }
        self.vacate_path();
    }

    fn restart_tailer(&mut self) {
        let mut json = self.harness.take().unwrap().into_json();
        let unlinked_text = std::mem::take(&mut self.unlinked_text);
        self.allow_missing(&unlinked_text);
        self.is_log_open = false;
        let mut harness = loop {
            (0..self.rng.usize(..8)).for_each(|_| self.run_random_operation());
            let directory = &self.directory;
            let harness =
                self.glob.map_or_else(|| directory.resume_path(&json), |glob| directory.resume_glob(glob, &json));
            if self.rng.u8(..4) > 0 {
                break harness;
            }
            json = harness.into_json();
        };
        self.operations.push((Read, "after the restart"));
        let (lines, warnings) = harness.read_with_warnings();
        self.harness = Some(harness);
        assert!(warnings.len() <= usize::from(self.has_destroyed_file), "{warnings:?}");
        for log in [LOG, OTHER_LOG] {
            let numbers = lines.iter().filter_map(|line| line.split(' ').next()?.parse().ok());
            assert!(numbers.filter(|number| self.ordered_writes.get(number) == Some(&log)).is_sorted(), "out of order");
        }
        self.check_lines(lines);
    }

    fn read_and_check(&mut self) {
        let lines = self.harness.as_mut().unwrap().read_lines();
        self.check_lines(lines);
    }

    fn check_lines(&mut self, lines: Vec<String>) {
        for line in lines {
            assert!(self.expected_lines.remove(&line) || self.optional_lines.remove(&line), "unexpected: {line}");
        }
        assert!(self.expected_lines.is_empty(), "lost: {:?}", self.expected_lines.iter().min());
        self.optional_lines.clear();
        self.unlinked_text.clear();
        self.has_destroyed_file = false;
        self.has_restored_file = false;
        self.is_log_open = self.glob.is_none() && self.directory.join(LOG).exists();
    }
}

#[test]
fn random_operations_lose_and_repeat_no_readable_line() {
    let seed_count = std::env::var("TAIL_MODEL_SEEDS").map_or(30, |count| count.parse().unwrap());
    for (seed, is_glob) in (0..seed_count).flat_map(|seed| [(seed, false), (seed, true)]) {
        let mut model = Model::new(seed, is_glob);
        let result = catch_unwind(AssertUnwindSafe(|| {
            (0..STEP_COUNT).for_each(|_| model.run_random_operation());
            model.read_and_check();
        }));
        assert!(result.is_ok(), "seed {seed}, glob {:?}: {:?}", model.glob, model.operations);
    }
}
