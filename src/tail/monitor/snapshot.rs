//! What a path or a glob names at one moment. Unlike a tailer's listing, it has directories, archives and databases.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::tail::error::{GlobLimit, OpenError};
use crate::tail::fs_watcher::resolve_link_target;
use crate::tail::handle::{FileStat, get_inode};
use crate::tail::scope::{GlobPattern, MatchState, read_directory};

const MAX_LISTING_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    Regular {
        size: u64,
    },
    Directory,
    /// A socket, a FIFO or a device.
    Special,
}

pub(super) struct Match {
    pub real_path: PathBuf,
    pub kind: FileKind,
    pub stat: FileStat,
    /// A hash of the identity, size and modification time. It is stored.
    pub version: u64,
    /// A hash of the mode, owner and link count. It is stored.
    pub attributes: u64,
}

/// Which entries of a watched directory matter.
pub(super) enum EntryFilter {
    All,
    Pattern(MatchState),
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub matches: BTreeMap<PathBuf, Match>,
    /// If set, `matches` may be incomplete.
    pub error: Option<OpenError>,
    /// By real path.
    pub directories: HashMap<PathBuf, (Option<FileStat>, Vec<EntryFilter>)>,
    /// The real paths of the literal path and of symlinks' targets, whether or not they exist.
    pub targets: Vec<PathBuf>,
}

impl Snapshot {
    /// `path` is a match even if it is also a `pattern`, so that any name can be awaited before it exists. With
    /// `includes_entries`, the version of a directory at `path` covers its entries.
    pub(super) fn take(path: &Path, pattern: Option<&GlobPattern>, includes_entries: bool) -> Self {
        let mut snapshot = Self::default();
        if let Some(pattern) = pattern {
            if let Err(limit) = snapshot.walk_pattern(pattern) {
                snapshot.error = Some(OpenError::LimitExceeded { path: path.to_owned(), limit });
            }
            if path.symlink_metadata().is_err() {
                return snapshot;
            }
        }
        snapshot.add_link(path);
        if includes_entries && let Err(cause) = snapshot.add_entry_versions(path) {
            snapshot.record_error(path, cause);
        }
        snapshot
    }

    fn walk_pattern(&mut self, pattern: &GlobPattern) -> Result<(), GlobLimit> {
        let mut pending = vec![(pattern.root.clone(), pattern.start.clone())];
        let (mut directory_count, mut entry_count) = (0, 0);
        while let Some((directory, state)) = pending.pop() {
            let (real_directory, entries) = match self.list_directory(&directory, EntryFilter::Pattern(state.clone())) {
                Ok(listing) => listing,
                Err(cause) => {
                    self.record_error(&directory, cause);
                    continue;
                }
            };
            (directory_count, entry_count) = (directory_count + 1, entry_count + entries.len());
            for entry in entries {
                let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else { continue };
                match (pattern.matches(&state, &name), kind.is_symlink()) {
                    (true, true) => self.add_link(&entry.path()),
                    (true, false) => self.add_match(&entry.path(), real_directory.join(&name)),
                    (false, _) => {}
                }
                if kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()) {
                    let state = pattern.enter_directory(&state, &name, kind.is_symlink());
                    pending.extend(state.map(|state| (entry.path(), state)));
                }
            }
            let counts = [
                (directory_count, GlobLimit::Directories),
                (entry_count, GlobLimit::Entries),
                (self.matches.len(), GlobLimit::Files),
            ];
            if let Some((_, limit)) = counts.into_iter().find(|&(count, limit)| count > limit as usize) {
                return Err(limit);
            }
        }
        Ok(())
    }

    /// Returns the real path of `directory`, and its entries.
    fn list_directory(&mut self, directory: &Path, filter: EntryFilter) -> io::Result<(PathBuf, Vec<DirEntry>)> {
        let real_path = fs::canonicalize(directory)?;
        self.add_directory(&real_path).push(filter);
        let collect = |entries: fs::ReadDir| entries.take(GlobLimit::Entries as usize + 1).collect();
        Ok((real_path, read_directory(directory, MAX_LISTING_ATTEMPTS, collect)?))
    }

    fn add_directory(&mut self, real_path: &Path) -> &mut Vec<EntryFilter> {
        let entry = self.directories.entry(real_path.to_owned());
        &mut entry.or_insert_with(|| (FileStat::from_path(real_path), Vec::new())).1
    }

    /// Adds a path that may be missing, or may lead outside the listed directories.
    fn add_link(&mut self, path: &Path) {
        let real_path = resolve_link_target(path).unwrap_or_else(|| path.to_owned());
        if let Some(directory) = real_path.parent() {
            self.add_directory(directory);
        }
        self.targets.push(real_path);
        // That was the first missing entry, if `path` has appeared only since.
        self.add_match(path, fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
    }

    fn add_match(&mut self, path: &Path, real_path: PathBuf) {
        match fs::metadata(path) {
            Ok(metadata) => drop(self.matches.insert(path.to_owned(), Match::new(path, real_path, &metadata))),
            Err(cause) => self.record_error(path, cause),
        }
    }

    fn add_entry_versions(&mut self, path: &Path) -> io::Result<()> {
        if self.matches.get(path).is_none_or(|found| found.kind != FileKind::Directory) {
            return Ok(());
        }
        let (_, entries) = self.list_directory(path, EntryFilter::All)?;
        let Some(directory) = self.matches.get_mut(path) else { return Ok(()) };
        for entry in entries {
            let Ok(metadata) = entry.metadata() else { continue };
            let stat = FileStat::from_metadata(&entry.path(), &metadata);
            let version = xxh3_64_with_seed(entry.file_name().as_encoded_bytes(), hash_version(&stat));
            directory.version = directory.version.wrapping_add(version);
        }
        Ok(())
    }

    fn record_error(&mut self, path: &Path, cause: io::Error) {
        if !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            self.error.get_or_insert(OpenError::from_io(path, cause));
        }
    }
}

impl Match {
    fn new(path: &Path, real_path: PathBuf, metadata: &Metadata) -> Self {
        let stat = FileStat::from_metadata(path, metadata);
        let kind = match metadata.file_type() {
            kind if kind.is_file() => FileKind::Regular { size: stat.size },
            kind if kind.is_dir() => FileKind::Directory,
            _ => FileKind::Special,
        };
        Self { real_path, kind, stat, version: hash_version(&stat), attributes: hash_attributes(metadata) }
    }
}

pub(super) fn hash_numbers(numbers: &[u64]) -> u64 {
    xxh3_64(&numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>())
}

/// The device is omitted, because a reboot may renumber it.
fn hash_version(stat: &FileStat) -> u64 {
    let to_nanos = |time: Option<SystemTime>| Some(time?.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64);
    let numbers = [stat.id.map(get_inode), to_nanos(stat.created_at), to_nanos(stat.modified_at), Some(stat.size)];
    hash_numbers(&numbers.map(Option::unwrap_or_default))
}

#[cfg(unix)]
fn hash_attributes(metadata: &Metadata) -> u64 {
    use std::os::unix::fs::MetadataExt;
    hash_numbers(&[metadata.mode().into(), metadata.uid().into(), metadata.gid().into(), metadata.nlink()])
}

#[cfg(not(unix))]
fn hash_attributes(metadata: &Metadata) -> u64 {
    metadata.permissions().readonly().into()
}
