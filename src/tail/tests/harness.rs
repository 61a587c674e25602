//! A temporary directory, a recording sink, and a driver for the tailer.

use std::collections::BTreeMap;
pub(super) use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
pub(super) use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
pub(super) use std::time::Duration;
use std::time::Instant;

use flate2::{Compression, write::GzEncoder};
use tempfile::TempDir;

pub(super) use crate::tail::error::OpenError;
pub(super) use crate::tail::fs_watcher::FsEvent;
pub(super) use crate::tail::{Checkpoint, FsWatcher, Progress, Sink, StartPosition, StreamId, TailTarget, Warning};
use crate::tail::{PartialLine, TailOptions, Tailer};

pub(super) const LOG: &str = "app.log";
/// A path and a glob that both cover `LOG`.
pub(super) const TARGETS: [&str; 2] = [LOG, "*.log"];
pub(super) const NO_LINES: [&str; 0] = [];
/// A poll interval so long that only an event can cause a notification.
pub(super) const NO_POLL: Duration = Duration::from_hours(1);

/// Splits streams into lines, and checks the order of calls.
#[derive(Default)]
pub(super) struct Recorder {
    /// Each open stream's partial line.
    pub open: BTreeMap<StreamId, Vec<u8>>,
    pub starts: Vec<(Vec<u8>, u64)>,
    pub lines: Vec<String>,
    pub warnings: Vec<String>,
    /// The byte count of each [`Warning::PrefixSkipped`], which can depend on whether two file times are equal.
    pub skipped_prefixes: Vec<u64>,
    pub is_partial_line_emitted: bool,
    pub replayed: Vec<String>,
    pub names: Vec<String>,
}

impl Sink for Recorder {
    fn open_stream(&mut self, stream: StreamId, head: &[u8], offset: u64) {
        assert!(self.open.insert(stream, Vec::new()).is_none(), "opened twice");
        self.starts.push((head.to_vec(), offset));
    }

    fn set_stream_name(&mut self, _: StreamId, name: &str) {
        self.names.push(name.to_owned());
    }

    fn push_bytes(&mut self, stream: StreamId, chunk: &[u8]) {
        assert!(!chunk.is_empty());
        let pending = self.open.get_mut(&stream).expect("bytes of a stream that is not open");
        pending.extend(chunk);
        if let Some(end) = memchr::memrchr(b'\n', pending) {
            self.lines.extend(String::from_utf8_lossy(&pending[..=end]).lines().map(str::to_owned));
            pending.drain(..=end);
        }
    }

    fn finish_replay(&mut self, stream: StreamId) {
        self.replayed.push(String::from_utf8_lossy(&self.open[&stream]).into_owned());
    }

    fn close_stream(&mut self, stream: StreamId) {
        let pending = self.open.remove(&stream).expect("closed a stream that is not open");
        self.lines.extend(String::from_utf8_lossy(&pending).lines().map(str::to_owned));
    }

    fn report_warning(&mut self, warning: Warning) {
        match warning {
            Warning::PrefixSkipped { byte_count, .. } => self.skipped_prefixes.push(byte_count),
            _ => self.warnings.push(warning.to_string()),
        }
    }
}

pub(super) struct TestDirectory(pub TempDir);

impl TestDirectory {
    pub(super) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(super) fn with_log(text: &str) -> Self {
        let directory = Self::new();
        directory.append(LOG, text);
        directory
    }

    pub(super) fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn open_writer(&self, name: &str) -> File {
        File::options().create(true).append(true).open(self.join(name)).unwrap()
    }

    pub(super) fn append(&self, name: &str, text: &str) {
        write_text(&self.open_writer(name), text);
    }

    /// Creates the parent directories first.
    pub(super) fn append_nested(&self, name: &str, text: &str) {
        fs::create_dir_all(self.join(name).parent().unwrap()).unwrap();
        self.append(name, text);
    }

    pub(super) fn overwrite(&self, name: &str, text: &str) {
        fs::write(self.join(name), text).unwrap();
    }

    pub(super) fn rename(&self, from: &str, to: &str) {
        fs::rename(self.join(from), self.join(to)).unwrap();
    }

    pub(super) fn remove(&self, name: &str) {
        fs::remove_file(self.join(name)).unwrap();
    }

    pub(super) fn copy(&self, from: &str, to: &str) {
        fs::write(self.join(to), fs::read(self.join(from)).unwrap()).unwrap();
    }

    pub(super) fn replace_file(&self, name: &str, text: &str) {
        self.overwrite(".staged", text);
        self.rename(".staged", name);
    }

    pub(super) fn replace_log(&self, text: &str) {
        self.replace_file(LOG, text);
    }

    /// Frees the name `<log>.1` as logrotate does, and returns it.
    pub(super) fn shift_rotated_files(&self, log: &str) -> String {
        for (index, (name, extension)) in self.list_rotated_files(log).into_iter().enumerate().rev() {
            self.rename(&format!("{name}{extension}"), &format!("{log}.{}{extension}", index + 2));
        }
        format!("{log}.1")
    }

    /// The names of the rotated files of `log`, newest first, each with its archive extension.
    fn list_rotated_files(&self, log: &str) -> Vec<(String, &'static str)> {
        let find_file = |name: String| {
            let extension =
                ["", ".gz"].into_iter().find(|extension| self.join(&format!("{name}{extension}")).exists())?;
            Some((name, extension))
        };
        (1..).map_while(|index| find_file(format!("{log}.{index}"))).collect()
    }

    /// `gzip` keeps the modification time, and most logging libraries do not.
    pub(super) fn compress_file(&self, name: &str, keeps_mtime: bool) {
        let mut encoder = GzEncoder::new(self.open_writer(&format!("{name}.gz")), Compression::fast());
        encoder.write_all(&fs::read(self.join(name)).unwrap()).unwrap();
        let archive = encoder.finish().unwrap();
        if keeps_mtime {
            archive.set_modified(self.join(name).metadata().unwrap().modified().unwrap()).unwrap();
        }
        wait_for_clock_tick();
        self.remove(name);
    }

    pub(super) fn compress_rotated_files(&self, log: &str, keeps_mtime: bool) {
        let uncompressed = self.list_rotated_files(log).into_iter().filter(|(_, extension)| extension.is_empty());
        uncompressed.rev().for_each(|(name, _)| self.compress_file(&name, keeps_mtime));
    }

    /// First extends the file with NULs to `min_size`.
    pub(super) fn write_in_place(&self, name: &str, offset: u64, bytes: &[u8], min_size: u64) {
        let mut file = File::options().create(true).truncate(false).write(true).open(self.join(name)).unwrap();
        if file.metadata().unwrap().len() < min_size {
            file.set_len(min_size).unwrap();
        }
        file.seek(SeekFrom::Start(offset)).unwrap();
        file.write_all(bytes).unwrap();
    }

    /// The same names, content and modification times, under other inodes.
    pub(super) fn move_to_another_disk(&self) {
        let names: Vec<_> = fs::read_dir(self.join("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        for name in names.iter().map(|name| name.to_str().unwrap()) {
            self.copy(name, "staged");
            self.open_writer("staged").set_modified(self.join(name).metadata().unwrap().modified().unwrap()).unwrap();
            self.rename("staged", name);
        }
    }

    pub(super) fn rotate_log(&self) {
        self.rename(LOG, &self.shift_rotated_files(LOG));
    }

    pub(super) fn copytruncate(&self) {
        self.copy(LOG, &self.shift_rotated_files(LOG));
        self.overwrite(LOG, "");
    }

    pub(super) fn follow_path(&self, name: &str) -> Harness {
        Harness::open(TailTarget::Path(&self.join(name)), StartPosition::End, None).unwrap()
    }

    pub(super) fn resume_path(&self, json: &str) -> Harness {
        Harness::open(TailTarget::Path(&self.join(LOG)), StartPosition::End, serde_json::from_str(json).unwrap())
            .unwrap()
    }

    pub(super) fn open_glob(
        &self,
        pattern: &str,
        start: StartPosition,
        checkpoint: Option<Checkpoint>,
        watcher: &FsWatcher,
        poll_interval: Duration,
    ) -> Result<Harness, OpenError> {
        let target = TailTarget::Glob { pattern: &self.join(pattern), literal_prefix: self.0.path() };
        Harness::with_options(TailOptions {
            target,
            start,
            checkpoint,
            exclusion: exclude_store,
            watcher,
            poll_interval,
        })
    }

    pub(super) fn follow_glob_from(&self, pattern: &str, start: StartPosition) -> Harness {
        self.open_glob(pattern, start, None, &FsWatcher::new_poll_only(), NO_POLL).unwrap()
    }

    pub(super) fn follow_glob(&self, pattern: &str) -> Harness {
        self.follow_glob_from(pattern, StartPosition::End)
    }

    /// `target` is `LOG` or a glob.
    pub(super) fn follow_target(&self, target: &str) -> Harness {
        if target == LOG { self.follow_path(LOG) } else { self.follow_glob(target) }
    }

    pub(super) fn resume_target(&self, target: &str, json: &str) -> Harness {
        if target == LOG { self.resume_path(json) } else { self.resume_glob(target, json) }
    }

    pub(super) fn resume_glob(&self, pattern: &str, json: &str) -> Harness {
        let checkpoint = serde_json::from_str(json).unwrap();
        self.open_glob(pattern, StartPosition::End, checkpoint, &FsWatcher::new_poll_only(), NO_POLL).unwrap()
    }
}

fn exclude_store(path: &Path) -> Option<&'static str> {
    path.ends_with("state.sqlite").then_some("live dsh-watch database")
}

pub(super) struct Harness {
    pub tailer: Tailer,
    pub sink: Recorder,
    pub notifications: Receiver<()>,
    pub now: Instant,
    pub next_poll_at: Option<Instant>,
    /// A file with "secret" in its name is denied.
    pub authorization_requests: Vec<PathBuf>,
}

impl Harness {
    /// Uses no OS watcher, because the number of inotify instances is limited.
    pub(super) fn open(
        target: TailTarget,
        start: StartPosition,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Self, OpenError> {
        let watcher = &FsWatcher::new_poll_only();
        Self::with_options(TailOptions {
            target,
            start,
            checkpoint,
            exclusion: exclude_store,
            watcher,
            poll_interval: NO_POLL,
        })
    }

    fn with_options(options: TailOptions) -> Result<Self, OpenError> {
        let (sender, notifications) = channel();
        Ok(Self {
            tailer: Tailer::open(options, move || _ = sender.send(()))?,
            sink: Recorder::default(),
            notifications,
            now: Instant::now(),
            next_poll_at: None,
            authorization_requests: Vec::new(),
        })
    }

    pub(super) fn has_file(&self) -> bool {
        self.tailer.count_matches() > 0
    }

    pub(super) fn create_checkpoint(&self) -> Checkpoint {
        let Recorder { open, is_partial_line_emitted, .. } = &self.sink;
        self.tailer.create_checkpoint(|stream| PartialLine {
            byte_count: open[&stream].len() as u64,
            is_emitted: *is_partial_line_emitted,
        })
    }

    /// Closes every file, and returns the checkpoint.
    pub(super) fn into_json(self) -> String {
        self.to_json()
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(&self.create_checkpoint()).unwrap()
    }

    pub(super) fn read(&mut self) -> Progress {
        self.tailer.read(self.now, &mut self.sink)
    }

    pub(super) fn read_to_end(&mut self) {
        self.next_poll_at = loop {
            match self.read() {
                Progress::More => {}
                Progress::CaughtUp { next_poll_at } => break next_poll_at,
                Progress::NeedsAuthorization(path) => {
                    self.tailer.apply_authorization(!path.file_name().unwrap().to_string_lossy().contains("secret"));
                    self.authorization_requests.push(path);
                }
            }
        };
    }

    /// Returns the new lines and the new warnings, without waiting for events.
    pub(super) fn read_with_warnings(&mut self) -> (Vec<String>, Vec<String>) {
        self.tailer.invalidate_all();
        self.read_to_end();
        (std::mem::take(&mut self.sink.lines), std::mem::take(&mut self.sink.warnings))
    }

    /// Returns the new lines, and asserts that there is no warning.
    #[track_caller]
    pub(super) fn read_lines(&mut self) -> Vec<String> {
        let (lines, warnings) = self.read_with_warnings();
        assert_eq!(warnings, NO_LINES);
        lines
    }

    #[track_caller]
    pub(super) fn read_sorted_lines(&mut self) -> Vec<String> {
        let mut lines = self.read_lines();
        lines.sort();
        lines
    }

    /// Returns the lines of one read now and one after `duration`.
    #[track_caller]
    pub(super) fn read_through(&mut self, duration: Duration) -> Vec<String> {
        [self.read_lines(), self.advance_time(duration).read_lines()].concat()
    }

    /// Sends a glob the events that the OS would send for the file `name`.
    pub(super) fn inject_events(&self, directory: &TestDirectory, name: &str, events: &[fn(&Path) -> FsEvent]) {
        let path = fs::canonicalize(directory.0.path()).unwrap().join(name);
        events.iter().for_each(|create_event| self.tailer.inject_event(create_event(&path)));
    }

    pub(super) fn advance_time(&mut self, duration: Duration) -> &mut Self {
        self.now += duration;
        self
    }
}

/// Returns once a write gets a later modification time than every earlier write.
pub(super) fn wait_for_clock_tick() {
    let file = tempfile::tempfile().unwrap();
    let write_and_get_mtime = || {
        write_text(&file, "x");
        file.metadata().unwrap().modified().unwrap()
    };
    let start = write_and_get_mtime();
    while write_and_get_mtime() == start {
        std::thread::yield_now();
    }
}

pub(super) fn write_text(mut file: &File, text: &str) {
    file.write_all(text.as_bytes()).unwrap();
}

/// Distinct lines of 100 bytes, including the newline.
pub(super) fn generate_lines(label: &str, count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{:.<99}", format!("{label} {index}"))).collect()
}

pub(super) fn join_lines(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}
