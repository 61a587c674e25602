//! Reads the end of what the followed files already contain, without changing their read positions.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::SystemTime;

use super::file_set::FileSet;
use super::handle::{FileKey, FileOpener};
use super::reader::BOM_LENGTH;
use super::tracked_file::TrackedFile;
use crate::common::diagnostics::LogError;

pub(crate) struct RecentFile {
    /// The path relative to the glob's root. `None` for a single path.
    pub name: Option<String>,
    /// The caller must authorize it for a glob.
    pub real_path: PathBuf,
    pub modified_at: Option<SystemTime>,
    opener: FileOpener,
    key: FileKey,
    end_offset: u64,
}

/// The last bytes of a file.
#[derive(Default)]
pub(crate) struct FileSuffix {
    /// The file's first bytes, where a BOM would be.
    pub head: Vec<u8>,
    /// The offset of `bytes` in the file.
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl RecentFile {
    /// Up to `max_count` matches that have content, most recently written first.
    pub(super) fn list_matches(files: &FileSet, max_count: usize) -> Vec<Self> {
        let is_listed = |file: &&TrackedFile| file.entry.is_match && file.should_read() && file.size > 0;
        let mut listed: Vec<_> = files.table.iter_present().filter(is_listed).collect();
        listed.sort_unstable_by_key(|file| (Reverse(file.entry.get_mtime()), &file.entry.path));
        let to_recent = |file: &TrackedFile| Self {
            name: files.is_glob.then(|| files.table.get_relative_name(file)),
            real_path: file.entry.real_path.clone(),
            modified_at: file.entry.get_mtime(),
            opener: files.opener,
            key: file.key,
            end_offset: Some(file.reader.position.offset).filter(|offset| *offset > 0).unwrap_or(file.size),
        };
        listed.into_iter().take(max_count).map(to_recent).collect()
    }

    /// Up to `max_bytes` that precede the file's end when it was listed. `None` if it is deleted or unreadable. Blocks.
    pub(crate) fn read_suffix(&self, max_bytes: u64) -> Option<FileSuffix> {
        let handle = self.opener.open_if_key(&self.real_path, self.key)?;
        let read_range = |offset, length| {
            handle.read_at(offset, &mut vec![0; length]).map(<[u8]>::to_vec).log_error("read the end of a file")
        };
        let offset = self.end_offset.saturating_sub(max_bytes);
        let bytes = read_range(offset, (self.end_offset - offset) as usize)?;
        Some(FileSuffix { head: read_range(0, BOM_LENGTH)?, offset, bytes })
    }
}
