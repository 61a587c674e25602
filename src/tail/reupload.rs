//! Recognizes a file that is truncated or deleted, and then written again with its previous content and more.
//!
//! While the new content may be a prefix of the previous one, it is not read. If it then grows past the previous end,
//! only the rest is new. Otherwise all of it is, unless it is a large log with the same content.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cursor::{Cursor, Fingerprint, HEAD_LENGTH};
use super::handle::{FileKey, Handle};
use super::tracked_file::TrackedFile;
use super::write_history::{MAX_REWRITTEN_LOG_BYTES, SETTLE_DELAY};

/// How long the path may be empty or missing before the upload starts.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the upload may pause.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(1);
/// A file that grows too slowly to reach its previous size in this time is a new log with the same first lines.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct ReuploadTracker {
    by_path: HashMap<PathBuf, PreviousContent>,
}

struct PreviousContent {
    key: FileKey,
    position: Fingerprint,
    head: Vec<u8>,
    removed_at: Instant,
    upload: Option<Upload>,
}

struct Upload {
    started_at: Instant,
    size: u64,
    resized_at: Instant,
    completed_at: Option<Instant>,
}

pub(super) enum ReuploadCheck {
    Unrelated,
    UndecidedUntil(Instant),
    /// The file starts with the previous content of the file `key`, which ends at `cursor` and is not delivered again.
    Reuploaded {
        key: FileKey,
        cursor: Cursor,
    },
}

impl ReuploadTracker {
    /// Records the content of `file`, which was truncated or, if `is_deleted`, deleted.
    pub(super) fn record_content(&mut self, file: &TrackedFile, is_deleted: bool, now: Instant) {
        if !file.entry.is_match || file.is_removed() {
            return;
        }
        // A deleted log is followed by a new run, unless it is too large for a run to repeat it exactly.
        if is_deleted && file.reader.position.offset <= MAX_REWRITTEN_LOG_BYTES {
            self.by_path.remove(&file.entry.path);
        } else if !file.reader.is_at_start {
            let (position, head) = (file.reader.position, file.reader.head.clone());
            let previous = PreviousContent { key: file.key, position, head, removed_at: now, upload: None };
            self.by_path.insert(file.entry.path.clone(), previous);
        }
    }

    /// `file` is at `path`, and has `size` bytes, none of which has been read.
    pub(super) fn check_file(
        &mut self,
        path: &Path,
        file: &Handle,
        size: u64,
        now: Instant,
    ) -> io::Result<ReuploadCheck> {
        let Some(previous) = self.by_path.get_mut(path).filter(|_| size > 0) else {
            return Ok(ReuploadCheck::Unrelated);
        };
        let check = previous.compare_with_file(file, size, now)?;
        if !matches!(check, ReuploadCheck::UndecidedUntil(_)) {
            self.by_path.remove(path);
        }
        Ok(check)
    }

    pub(super) fn prune_expired(&mut self, now: Instant) {
        self.by_path.retain(|_, previous| match &previous.upload {
            Some(upload) => now < upload.started_at + 2 * UPLOAD_TIMEOUT,
            None => now < previous.removed_at + START_TIMEOUT,
        });
    }
}

impl PreviousContent {
    fn compare_with_file(&mut self, file: &Handle, size: u64, now: Instant) -> io::Result<ReuploadCheck> {
        let upload = self.upload.get_or_insert(Upload { started_at: now, size, resized_at: now, completed_at: None });
        if upload.size != size {
            (upload.size, upload.resized_at) = (size, now);
        }
        let deadline = match self.position.to_cursor(file, size)? {
            Some(cursor) => {
                let deadline = *upload.completed_at.get_or_insert(now) + SETTLE_DELAY;
                if size > cursor.offset() || (now >= deadline && size > MAX_REWRITTEN_LOG_BYTES) {
                    return Ok(ReuploadCheck::Reuploaded { key: self.key, cursor });
                }
                deadline
            }
            None if size < self.position.offset && starts_like(file, size, &self.head)? => {
                let allowed_time = UPLOAD_TIMEOUT.mul_f64(size as f64 / self.position.offset as f64);
                upload.resized_at.min(upload.started_at + allowed_time) + STALL_TIMEOUT
            }
            None => now,
        };
        Ok(if now < deadline { ReuploadCheck::UndecidedUntil(deadline) } else { ReuploadCheck::Unrelated })
    }
}

fn starts_like(file: &Handle, size: u64, head: &[u8]) -> io::Result<bool> {
    let length = size.min(head.len().min(HEAD_LENGTH) as u64) as usize;
    Ok(length > 0 && file.read_at(0, &mut [0; HEAD_LENGTH][..length])? == &head[..length])
}
