//! Finds the new file that continues a missing one: a copy of it, or a rewrite that starts with its content.
//!
//! Content alone is not sufficient, because two logs may start with the same bytes: the names must also be related.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::new_file::NewFile;
use crate::tail::content_stat::ContentStat;
use crate::tail::cursor::Cursor;
use crate::tail::file_set::FileSet;
use crate::tail::handle::{FileKey, Handle};
use crate::tail::tracked_file::{Candidate, FileRole, TrackedFile};

pub(super) struct SuccessorSearch<'a> {
    /// Each new file, oldest first, under its own path and under each log that it may be a rotated file of.
    candidates_by_log: HashMap<&'a Path, Vec<&'a NewFile>>,
    by_key: HashMap<FileKey, &'a NewFile>,
    claimed_keys: HashSet<FileKey>,
    is_resuming: bool,
}

impl<'a> SuccessorSearch<'a> {
    pub(super) fn new(new_files: &'a [NewFile], is_resuming: bool) -> Self {
        let (mut candidates_by_log, mut by_key) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for new_file in new_files {
            by_key.insert(new_file.key, new_file);
            for log in new_file.origins.iter().map(|(log, _)| log).chain([&new_file.entry.path]) {
                candidates_by_log.entry(log.as_path()).or_default().push(new_file);
            }
        }
        Self { candidates_by_log, by_key, claimed_keys: HashSet::new(), is_resuming }
    }

    /// Missing files claim successors in ascending order of this value, which puts the strongest evidence first.
    pub(super) fn get_priority(file: &TrackedFile) -> impl Ord + use<> {
        (file.reader.is_at_start, file.role == FileRole::Followed, !file.entry.is_live)
    }

    /// The current entry of the missing file `key`, if it was listed again.
    pub(super) fn find_entry(&self, key: FileKey, files: &FileSet) -> Option<Candidate> {
        let new_entry = self.by_key.get(&key).map(|new_file| &new_file.entry);
        new_entry.or_else(|| files.table.get(key).map(|file| &file.entry)).cloned()
    }

    /// Searches `logs` and their rotated files for one that `is_allowed`. No new file is returned twice.
    pub(super) fn claim_successor(
        &mut self,
        missing: &TrackedFile,
        logs: &[PathBuf],
        is_allowed: impl Fn(&NewFile) -> bool,
        files: &FileSet,
    ) -> Option<&'a NewFile> {
        let successor = if missing.reader.is_at_start && files.handles.get(missing.key).is_none() {
            self.by_key.get(&missing.key).copied().filter(|new_file| !self.claimed_keys.contains(&new_file.key))
        } else {
            self.find_by_content(missing, logs, is_allowed, files)
        };
        successor.inspect(|successor| _ = self.claimed_keys.insert(successor.key))
    }

    fn find_by_content(
        &self,
        missing: &TrackedFile,
        logs: &[PathBuf],
        is_allowed: impl Fn(&NewFile) -> bool,
        files: &FileSet,
    ) -> Option<&'a NewFile> {
        let is_followed = missing.role == FileRole::Followed;
        if !(is_followed || self.is_resuming) {
            return None;
        }
        let is_eligible = |candidate: &&NewFile| {
            let has_same_size = candidate.entry.get_size() == missing.reader.position.offset;
            let may_have_grown = is_followed && !(self.is_resuming && candidate.entry.is_preexisting);
            !self.claimed_keys.contains(&candidate.key)
                && is_allowed(candidate)
                && (has_same_size || may_have_grown)
                && (!candidate.entry.is_live || candidate.entry.path == missing.entry.path || missing.entry.is_live)
        };
        (logs.iter().filter_map(|log| self.candidates_by_log.get(log.as_path())))
            .flat_map(|candidates| candidates.iter().copied().filter(is_eligible))
            .filter_map(|candidate| Some((candidate, files.opener.open_if_key(&candidate.entry.path, candidate.key)?)))
            .filter(|(candidate, handle)| is_continuation(missing, &candidate.entry.path, handle, files))
            // The oldest, unless it is only a backup of a later one: the later ones may just start with the same bytes.
            .reduce(|best, later| if is_prefix(&best.1, &later.1) { later } else { best })
            .map(|(candidate, _)| candidate)
    }
}

/// Whether `handle`, which is at `path`, continues from the position of `missing`.
fn is_continuation(missing: &TrackedFile, path: &Path, handle: &Handle, files: &FileSet) -> bool {
    let position = missing.reader.position;
    if !position.matches_file(handle) {
        return false;
    }
    // An empty file is a prefix of any file, so it proves nothing.
    let is_comparable = |old: &&Handle| position.matches_file(old) && has_content(old);
    let Some(old) = files.handles.get(missing.key).filter(is_comparable) else { return !missing.reader.is_at_start };
    // After a rotation, a new file that starts like the old one is still new. After a save, it is the same text.
    let mut editor_backup = missing.entry.path.clone().into_os_string();
    editor_backup.push("~");
    let was_rotated = old.is_deleted() == Some(false) && !old.is_at(editor_backup.as_ref());
    !(path == missing.entry.path && was_rotated) && is_prefix(old, handle)
}

/// Whether the file `new_key` is known to have been created while `old`, whose path it has taken, still existed. The
/// opposite order does not prove a deletion: it also results from two saves between reads.
pub(super) fn is_atomic_save(new_key: FileKey, old: &Handle) -> bool {
    old.is_deleted() == Some(false)
        || new_key
            .created_at
            .zip(old.get_change_time())
            .is_some_and(|(created_at, unlinked_at)| created_at < unlinked_at)
}

pub(super) fn has_content(file: &Handle) -> bool {
    ContentStat::from_handle(file, 0).is_ok_and(|stat| stat.size > 0)
}

pub(super) fn is_prefix(short: &Handle, long: &Handle) -> bool {
    Cursor::at_end(short).is_ok_and(|end| end.to_fingerprint().matches_file(long))
}
