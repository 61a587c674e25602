//! One file's turn in the read queue.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::cursor::Cursor;
use super::error::OpenError;
use super::file_set::FileSet;
use super::fs_watcher::FileEvents;
use super::handle::{FileKey, Handle};
use super::reader::{Reader, Slice, SliceResult};
use super::reupload::ReuploadCheck;
use super::scope::Scope;
use super::sink::Sink;
use super::tracked_file::{FileRole, FileStatus};
use super::warning::Warning;
use super::write_history::{MAX_RERUN_PREFIX_BYTES, RewriteCheck};

/// A write to a memory-mapped log causes no event, and need not change the file's size or times.
pub(super) const PADDED_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct ReadStep<'a> {
    pub files: &'a mut FileSet,
    pub scope: &'a dyn Scope,
    pub now: Instant,
}

pub(super) enum StepResult {
    /// Nothing was delivered to the sink.
    Idle,
    Read(SliceResult),
    /// The file at this real path has new bytes.
    NeedsAuthorization(PathBuf),
}

impl ReadStep<'_> {
    /// Reads at most one slice of the file `key`.
    pub(super) fn read_file(&mut self, key: FileKey, sink: &mut dyn Sink) -> StepResult {
        let Some(handle) = self.get_handle(key) else { return StepResult::Idle };
        match self.read_handle(&handle, sink) {
            Ok(result) => {
                if !matches!(result, StepResult::Idle) {
                    self.files.keep_open(handle, self.now);
                }
                let is_padded = self.files.table.get(key).is_some_and(|file| file.history.is_padded);
                if is_padded && self.files.handles.get(key).is_some() {
                    self.files.queue.schedule_check(key, self.now + PADDED_POLL_INTERVAL);
                }
                result
            }
            Err(cause) => {
                let error = self.files.table.get(key).map(|file| OpenError::from_io(&file.entry.path, cause));
                self.files.warnings.errors.extend(error);
                // A stale network handle recovers only when the file is opened again.
                self.files.close_file(key);
                StepResult::Idle
            }
        }
    }

    /// Returns `None` if the file is not to be read, or needs a rescan first.
    fn get_handle(&mut self, key: FileKey) -> Option<Handle> {
        let files = &mut *self.files;
        let file = files.table.get_mut(key)?;
        let cached = files.handles.get(key).cloned();
        if file.is_removed() || (file.is_lingering() && cached.is_some()) {
            return cached.filter(|_| file.should_read());
        }
        let stat = self.scope.stat_file(&file.entry.path);
        if !file.should_read() {
            if file.role != FileRole::Followed && stat != file.entry.stat {
                files.stale_directories.extend(file.entry.get_directory());
            }
            return None;
        }
        let result = match cached.filter(|handle| stat.is_some_and(|stat| stat.id == Some(handle.id))) {
            Some(handle) => Ok(Some(handle)),
            None => files.opener.open(&file.entry.path),
        };
        match result {
            Ok(Some(handle)) if handle.key == key && file.status == FileStatus::Present => {
                file.entry.stat = stat;
                files.handles.try_insert(&handle, self.now);
                return Some(handle);
            }
            Err(error @ OpenError::Unreadable { .. }) => files.warnings.errors.push(error),
            _ => files.invalidate_file(key),
        }
        None
    }

    fn read_handle(&mut self, handle: &Handle, sink: &mut dyn Sink) -> io::Result<StepResult> {
        let (key, options) = (handle.key, self.scope.get_options());
        let Some((cursor, file_size)) = self.find_unread_bytes(handle)? else { return Ok(StepResult::Idle) };
        let files = &mut *self.files;
        let unnamed = files.table.get(key).filter(|file| options.is_glob && !file.reader.has_stream());
        let stream_name = unnamed.map(|file| files.table.get_relative_name(file));
        let Some(file) = files.table.get_mut(key) else { return Ok(StepResult::Idle) };
        if options.is_glob && !file.is_removed() {
            // The path that is authorized must be that of the open file.
            let Some(real_path) = fs::canonicalize(&file.entry.path).ok().filter(|path| handle.is_at(path)) else {
                files.invalidate_file(key);
                return Ok(StepResult::Idle);
            };
            file.entry.real_path = real_path;
            self.scope.mark_recent(&file.entry.path);
        }
        if options.is_glob && !file.is_authorized() {
            return Ok(StepResult::NeedsAuthorization(file.entry.real_path.clone()));
        }
        let (stream_name, max_head_length) = (stream_name.as_deref(), options.max_head_length);
        let slice = Slice { file: handle, file_size, cursor, stream_name, max_head_length };
        file.reader.read_slice(slice, sink).map(StepResult::Read)
    }

    /// Returns the verified read position and the size of the content, or `None` if nothing is to be read now.
    fn find_unread_bytes(&mut self, handle: &Handle) -> io::Result<Option<(Cursor, u64)>> {
        let (files, key) = (&mut *self.files, handle.key);
        let Some(file) = files.table.get_mut(key) else { return Ok(None) };
        let is_current = file.entry.is_match && !file.is_removed();
        let events = if is_current { self.scope.take_file_events(&file.entry.path) } else { FileEvents::default() };
        let position = file.reader.position;
        let stat = file.padding_scan.stat_content(handle, position.offset, events.has_write, self.now)?;
        if let Some(time) = file.padding_scan.get_next_deadline() {
            files.queue.schedule_check(key, time);
        }
        // A lingering file is polled often, so its content is verified only when its size changes.
        if file.is_lingering() && file.size == stat.size && !file.reader.is_behind(stat.size) {
            return Ok(None);
        }
        let Some(mut cursor) = position.to_cursor(handle, stat.size)? else {
            files.invalidate_file(key);
            return Ok(None);
        };
        if !file.reader.is_at_start && !file.history.is_padded {
            files.warnings.losses.push_loss(&file.entry.path, key, position, file.size.saturating_sub(stat.file_size));
        }
        file.size = stat.size;
        let read_offset = if is_current && !file.reader.is_at_start { position.offset } else { 0 };
        match file.history.check_rewrite(stat, read_offset, events, self.now) {
            RewriteCheck::NotRewritten => {}
            RewriteCheck::TooLarge => {
                files.warnings.push(Warning::RewriteSkipped { path: file.entry.path.clone(), byte_count: read_offset });
            }
            RewriteCheck::PossibleRerun => {
                files.warnings.push(Warning::PrefixSkipped { path: file.entry.path.clone(), byte_count: read_offset });
            }
            RewriteCheck::UndecidedUntil(time) => {
                files.queue.schedule_check(key, time);
                return Ok(None);
            }
            RewriteCheck::Rewritten => {
                // The file is read in its next turn, after its previous stream has been closed.
                files.warnings.end_stream(file);
                (file.reader, file.history, file.size) = (file.reader.to_restarted(), Default::default(), stat.size);
                files.queue.push(file);
                return Ok(None);
            }
        }
        if is_current && position.offset == 0 {
            match files.reuploads.check_file(&file.entry.path, handle, stat.size, self.now)? {
                ReuploadCheck::Unrelated => {}
                ReuploadCheck::UndecidedUntil(time) => {
                    files.queue.schedule_check(key, time);
                    return Ok(None);
                }
                ReuploadCheck::Reuploaded { key: previous_key, cursor: end } => {
                    let (path, byte_count) = (file.entry.path.clone(), end.offset());
                    if byte_count == stat.size {
                        files.warnings.push(Warning::RewriteSkipped { path, byte_count });
                    } else if byte_count <= MAX_RERUN_PREFIX_BYTES {
                        files.warnings.push(Warning::PrefixSkipped { path, byte_count });
                    }
                    files.warnings.losses.cancel_loss(previous_key, end.to_fingerprint());
                    file.reader = Reader::after_closed_stream(handle, &end, self.scope.get_options().max_head_length)?;
                    cursor = end;
                }
            }
        }
        if !file.reader.is_behind(stat.size) || (file.was_rotated_empty && self.divert_copy(handle)?) {
            return Ok(None);
        }
        Ok(Some((cursor, stat.size)))
    }

    /// `cp` onto an empty rotated file is indistinguishable from a late write to it. Returns whether the content of
    /// `handle` may be a copy of its log, in which case a rescan decides.
    fn divert_copy(&mut self, handle: &Handle) -> io::Result<bool> {
        let (files, end) = (&mut *self.files, Cursor::at_end(handle)?.to_fingerprint());
        let Some(file) = files.table.get(handle.key) else { return Ok(false) };
        let origins = if file.is_removed() { Vec::new() } else { self.scope.get_origins(&file.entry.path) };
        let mut logs = origins.iter().filter_map(|(log, _)| files.table.get_by_path(log));
        let changed_key = logs.clone().find(|log| !files.is_intact(log)).map(|log| log.key);
        let is_copy =
            changed_key.is_none() && logs.any(|log| files.open_file(log).is_some_and(|log| end.matches_file(&log)));
        if let Some(file) = files.table.get_mut(handle.key) {
            file.was_rotated_empty = false;
            file.role = if is_copy { FileRole::SuspectedCopy } else { file.role };
        }
        let is_diverted = is_copy || changed_key.is_some();
        changed_key.into_iter().chain(is_diverted.then_some(handle.key)).for_each(|key| files.invalidate_file(key));
        Ok(is_diverted)
    }
}
