//! A checkpoint in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::archive_history::ArchiveHistory;
use crate::tail::cursor::Fingerprint;
use crate::tail::handle::FileKey;
use crate::tail::sink::PartialLine;

const SHARD_COUNT: usize = 64;

/// Two checkpoints share every shard that did not change between them, so cloning and comparing them is cheap.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Checkpoint {
    shards: Arc<[Arc<Shard>; SHARD_COUNT]>,
    /// `None` for a glob.
    pub(in crate::tail) path_state: Option<Arc<PathState>>,
    pub(in crate::tail) archives: ArchiveHistory,
}

type Shard = BTreeMap<FileKey, Arc<SavedFile>>;

/// Where the rotated files of a single path are, and which of them are too old to be new.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(in crate::tail) struct PathState {
    /// The path with symlinks resolved: rotation happens beside a symlink's target.
    pub log: PathBuf,
    /// The directory's modification time at the last rescan.
    pub directory_mtime: Option<SystemTime>,
    /// Rotated files with an earlier modification time are omitted from the checkpoint, and are never read.
    pub min_mtime: Option<SystemTime>,
}

/// One file of a checkpoint, which can be stored apart from the others.
pub(crate) struct FileRecord(pub(super) Arc<SavedFile>);

#[derive(Clone, Debug, Eq, PartialEq)]
pub(in crate::tail) struct SavedFile {
    /// Relative to the scope's root, or absolute if the file is outside it.
    pub name: String,
    pub key: FileKey,
    pub position: Fingerprint,
    /// As of the last read.
    pub modified_at: Option<SystemTime>,
    pub head: Vec<u8>,
    pub fallback_bom: Vec<u8>,
    pub partial_line: PartialLine,
    pub role: SavedRole,
    /// The file was no longer at `name`.
    pub is_removed: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::tail) enum SavedRole {
    /// A followed file that is the current file of its log.
    Live,
    /// A followed, rotated file with bytes that were not yet reported.
    Draining,
    /// A followed, rotated file that was read to its end.
    Drained,
    Finished,
    SuspectedCopy,
    Ignored,
}

impl Checkpoint {
    pub(in crate::tail) fn new(path_state: Option<PathState>, files: impl IntoIterator<Item = SavedFile>) -> Self {
        let shards = Arc::new(std::array::repeat(Arc::default()));
        let mut checkpoint = Self { shards, path_state: path_state.map(Arc::new), archives: ArchiveHistory::default() };
        files.into_iter().for_each(|file| checkpoint.set_file(file.key, Some(file)));
        checkpoint
    }

    pub(crate) fn is_glob(&self) -> bool {
        self.path_state.is_none()
    }

    /// Returns the whole checkpoint, and leaves this one without files.
    pub(crate) fn take_files(&mut self) -> Self {
        let shards = std::mem::replace(&mut self.shards, Self::new(None, []).shards);
        Self { shards, ..self.clone() }
    }

    /// Each file, with a unique id.
    pub(crate) fn iter_records(&self) -> impl Iterator<Item = (String, FileRecord)> {
        self.shards.iter().flat_map(|shard| shard.iter()).map(|(key, file)| (format_id(*key), FileRecord(file.clone())))
    }

    /// Each file that differs from `previous`, with its id. The record is `None` if only `previous` has the file.
    pub(crate) fn iter_changed_records(&self, previous: &Self) -> impl Iterator<Item = (String, Option<FileRecord>)> {
        let shards = self.shards.iter().zip(previous.shards.iter()).filter(|(new, old)| !Arc::ptr_eq(new, old));
        shards.flat_map(|(new, old)| {
            let changed = new.iter().filter(|(key, file)| old.get(key) != Some(file));
            let removed = old.keys().filter(|key| !new.contains_key(key)).map(|key| (format_id(*key), None));
            changed.map(|(key, file)| (format_id(*key), Some(FileRecord(file.clone())))).chain(removed)
        })
    }

    pub(crate) fn add_record(&mut self, FileRecord(file): FileRecord) {
        self.set_file(file.key, Some(Arc::unwrap_or_clone(file)));
    }

    pub(in crate::tail) fn iter_files(&self) -> impl Iterator<Item = &SavedFile> {
        self.shards.iter().flat_map(|shard| shard.values()).map(Arc::as_ref)
    }

    pub(in crate::tail) fn set_file(&mut self, key: FileKey, file: Option<SavedFile>) {
        // Hashed, because some file systems allocate inode numbers in strides.
        let index = xxhash_rust::xxh3::xxh3_64(&key.inode.to_le_bytes()) as usize % SHARD_COUNT;
        if self.shards[index].get(&key).map(Arc::as_ref) != file.as_ref() {
            let shard = Arc::make_mut(&mut Arc::make_mut(&mut self.shards)[index]);
            match file {
                Some(file) => shard.insert(key, Arc::new(file)),
                None => shard.remove(&key),
            };
        }
    }
}

fn format_id(key: FileKey) -> String {
    let created_at = key.created_at.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    format!("{}-{}", key.inode, created_at.unwrap_or_default().as_nanos())
}
