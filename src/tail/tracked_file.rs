//! The state of one file that a tailer knows.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::checkpoint::{SavedFile, SavedRole};
use super::cursor::Cursor;
use super::handle::{FileKey, FileStat};
use super::padding_scan::PaddingScan;
use super::reader::Reader;
use super::sink::PartialLine;
use super::write_history::WriteHistory;

/// A regular file that a scope has listed.
#[derive(Clone, Default)]
pub(super) struct Candidate {
    pub path: PathBuf,
    pub real_path: PathBuf,
    /// `None` for a file from a checkpoint, until it is listed.
    pub stat: Option<FileStat>,
    /// The path is the followed path, or matches the glob.
    pub is_match: bool,
    /// It is a match, and is not a rotated file of another log.
    pub is_live: bool,
    /// File system events or the scope's poll report writes to it.
    pub is_watched: bool,
    pub is_symlink: bool,
    /// It was last written before the previous rescan, or its directory is new to the scope. So even if it is not
    /// tracked, it was not rotated since then.
    pub is_preexisting: bool,
}

impl Candidate {
    /// A file that is neither a match nor watched.
    pub(super) fn from_real_path(path: &Path, stat: FileStat) -> Self {
        Self { path: path.to_owned(), real_path: path.to_owned(), stat: Some(stat), ..Self::default() }
    }

    pub(super) fn get_directory(&self) -> Option<PathBuf> {
        self.path.parent().map(Path::to_owned)
    }

    pub(super) fn get_size(&self) -> u64 {
        self.stat.map_or(0, |stat| stat.size)
    }

    pub(super) fn get_mtime(&self) -> Option<SystemTime> {
        self.stat?.modified_at
    }
}

#[derive(Clone)]
pub(super) struct TrackedFile {
    pub key: FileKey,
    /// Where the file was last listed.
    pub entry: Candidate,
    pub status: FileStatus,
    pub role: FileRole,
    pub authorization: Authorization,
    pub reader: Reader,
    pub history: WriteHistory,
    pub padding_scan: PaddingScan,
    /// The size at the last read or rescan. Only a read excludes the padding.
    pub size: u64,
    pub backlog: Option<Backlog>,
    /// It was empty when it was rotated and has not been read since, so its first bytes may be a copy of its log.
    pub was_rotated_empty: bool,
    /// It comes from a checkpoint, and lines may be lost if the first rescan does not find it.
    pub is_required: bool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum FileStatus {
    Present,
    /// It was truncated or left its path. A rescan must locate its unread bytes.
    NeedsRescan,
    /// Only during a rescan: the state before a truncation of a file that was then also moved.
    Truncated,
    /// It is deleted or outside the scope. Its position is kept in case it returns.
    Removed,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum FileRole {
    Followed,
    /// A rotated file that was read and then closed. It is followed again if it becomes a match.
    Finished,
    /// Named like a rotated file, and so far a prefix of its log. Each rescan classifies it again.
    SuspectedCopy,
    /// Never read. It is tracked so that it is not mistaken for a newly rotated file.
    Ignored,
}

#[derive(Clone, PartialEq)]
pub(super) enum Authorization {
    Unchecked,
    /// Valid while the file has this real path.
    Allowed(PathBuf),
    Denied,
}

/// The bytes that a file had when it was rotated. Newer files wait for them, but not for later writes.
#[derive(Clone, Copy)]
pub(super) struct Backlog {
    /// Backlogs are read in ascending order of this number.
    pub sequence: u64,
    pub end_offset: u64,
}

impl TrackedFile {
    pub(super) fn new(key: FileKey, entry: Candidate, role: FileRole, reader: Reader) -> Self {
        Self {
            key,
            size: entry.get_size(),
            entry,
            status: FileStatus::Present,
            role,
            authorization: Authorization::Unchecked,
            reader,
            backlog: None,
            history: WriteHistory::default(),
            padding_scan: PaddingScan::default(),
            was_rotated_empty: false,
            is_required: false,
        }
    }

    pub(super) fn from_saved(saved: &SavedFile, path: PathBuf) -> Self {
        let is_live = saved.role == SavedRole::Live;
        let entry = Candidate { real_path: path.clone(), path, is_match: is_live, is_live, ..Candidate::default() };
        let role = match saved.role {
            SavedRole::Live | SavedRole::Draining | SavedRole::Drained => FileRole::Followed,
            SavedRole::Finished => FileRole::Finished,
            SavedRole::SuspectedCopy => FileRole::SuspectedCopy,
            SavedRole::Ignored => FileRole::Ignored,
        };
        let reader = Reader::new(saved.position, &saved.head, &saved.fallback_bom, saved.partial_line);
        Self {
            status: if saved.is_removed { FileStatus::Removed } else { FileStatus::Present },
            history: WriteHistory::from_saved(saved.modified_at),
            was_rotated_empty: saved.role == SavedRole::Drained && saved.position.offset == 0,
            is_required: is_live || saved.role == SavedRole::Draining,
            ..Self::new(saved.key, entry, role, reader)
        }
    }

    pub(super) fn to_saved(&self, name: String, partial_line: PartialLine) -> SavedFile {
        let has_unreported_bytes =
            self.count_unread_bytes() > 0 || (partial_line.byte_count > 0 && !partial_line.is_emitted);
        let role = match self.role {
            FileRole::Followed if self.entry.is_live && !self.is_removed() => SavedRole::Live,
            FileRole::Followed if has_unreported_bytes => SavedRole::Draining,
            FileRole::Followed => SavedRole::Drained,
            FileRole::Finished => SavedRole::Finished,
            FileRole::SuspectedCopy => SavedRole::SuspectedCopy,
            FileRole::Ignored => SavedRole::Ignored,
        };
        let reader = &self.reader;
        // Only a file that can be truncated with unread bytes needs its head.
        let (head, fallback_bom) = match role {
            SavedRole::Live | SavedRole::Draining => (reader.head.clone(), reader.fallback_bom.clone()),
            _ => (Vec::new(), reader.get_bom().to_vec()),
        };
        let position = if reader.is_at_start { Cursor::at_start().to_fingerprint() } else { reader.position };
        SavedFile {
            name,
            key: self.key,
            position,
            modified_at: self.history.modified_at.filter(|_| self.role == FileRole::Followed),
            head,
            fallback_bom,
            partial_line,
            role,
            is_removed: self.is_removed(),
        }
    }

    /// Continues the position and the stream in the file `key`, which has the content that was read so far.
    pub(super) fn into_moved(self, key: FileKey, entry: &Candidate) -> Self {
        let role = if entry.is_match { FileRole::Followed } else { self.role };
        let mut history =
            if key == self.key || entry.path == self.entry.path { self.history } else { Default::default() };
        history.is_replaced |= key != self.key && entry.path == self.entry.path;
        Self {
            history,
            padding_scan: if key == self.key { self.padding_scan } else { PaddingScan::default() },
            authorization: self.authorization,
            backlog: self.backlog,
            was_rotated_empty: self.was_rotated_empty && key == self.key,
            ..Self::new(key, entry.clone(), role, self.reader)
        }
    }

    pub(super) fn is_removed(&self) -> bool {
        self.status == FileStatus::Removed
    }

    pub(super) fn should_read(&self) -> bool {
        self.role == FileRole::Followed && self.authorization != Authorization::Denied
    }

    /// Any content matches offset 0, so without a handle the file cannot be told from one that reuses its key. A denied
    /// file is assumed to be the same, which is the safe error.
    pub(super) fn is_unidentifiable(&self) -> bool {
        self.reader.is_at_start && self.authorization != Authorization::Denied
    }

    pub(super) fn is_authorized(&self) -> bool {
        matches!(&self.authorization, Authorization::Allowed(real_path) if *real_path == self.entry.real_path)
    }

    /// No event reports writes to the file, so it is polled through its handle until it has been idle for a timeout.
    pub(super) fn is_lingering(&self) -> bool {
        self.is_removed() || !self.entry.is_watched
    }

    pub(super) fn count_unread_bytes(&self) -> u64 {
        if self.should_read() { self.size.saturating_sub(self.reader.position.offset) } else { 0 }
    }
}
