//! What earlier rescans know about compressed rotated files, so that an old one is not read as new.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64;

use crate::tail::handle::{FileStat, get_inode};

/// Bounds the size of a checkpoint. Any other archive is judged by its modification time alone.
const MAX_LISTED_ARCHIVES: usize = 256;

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(in crate::tail) struct ArchiveHistory {
    /// The modification time of the newest archive that was listed.
    pub(super) newest_mtime: Option<SystemTime>,
    /// An archive with an earlier modification time has only lines from before the watch was armed.
    pub(super) armed_at: Option<SystemTime>,
    /// The [`hash_identity`] of each listed archive, most recent first.
    pub(super) listed_ids: Arc<Vec<u32>>,
}

impl ArchiveHistory {
    pub(in crate::tail) fn is_recorded(&self) -> bool {
        self.newest_mtime.is_some()
    }

    /// Whether `archive` was not listed before, and is newer than those that were. `None` if nothing was recorded.
    pub(in crate::tail) fn is_new(&self, archive: FileStat) -> Option<bool> {
        Some(archive.modified_at > Some(self.newest_mtime?) && !self.listed_ids.contains(&hash_identity(&archive)))
    }

    pub(in crate::tail) fn get_arming_time(&self) -> Option<SystemTime> {
        self.armed_at
    }

    pub(in crate::tail) fn record_archives(&mut self, mut archives: Vec<FileStat>, now: SystemTime) {
        archives.sort_by_key(|archive| Reverse(archive.modified_at));
        let newest_mtime = archives.first().and_then(|archive| archive.modified_at).unwrap_or(SystemTime::UNIX_EPOCH);
        // Capped, because an archive that is dated in the future would hide new ones.
        self.newest_mtime = self.newest_mtime.max(Some(newest_mtime.min(now)));
        self.armed_at.get_or_insert(now);
        let mut ids: Vec<_> = archives.iter().take(MAX_LISTED_ARCHIVES).map(hash_identity).collect();
        if ids.iter().any(|id| !self.listed_ids.contains(id)) {
            // The others may be in directories that were not listed.
            let other_ids: Vec<_> = self.listed_ids.iter().filter(|id| !ids.contains(id)).copied().collect();
            ids.extend(other_ids);
            ids.truncate(MAX_LISTED_ARCHIVES);
            self.listed_ids = Arc::new(ids);
        }
    }
}

/// Includes the size, because an inode can be reused and an archive can be listed while it is incomplete.
fn hash_identity(archive: &FileStat) -> u32 {
    let created_at = archive.created_at.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    let fields = [archive.id.map_or(0, get_inode), created_at.unwrap_or_default().as_nanos() as u64, archive.size];
    xxh3_64(fields.map(u64::to_le_bytes).as_flattened()) as u32
}
