//! The directories that a glob can match in, and the candidate files in them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use file_id::FileId;

use super::change_tracker::{ChangeTracker, PathAliases};
use super::link_targets::LinkTargets;
use super::listing::{Listing, is_editor_backup, read_directory};
use super::pattern::{GlobPattern, MatchState};
use crate::common::diagnostics::LogError;
use crate::tail::database::has_database_name;
use crate::tail::error::{GlobLimit, OpenError};
use crate::tail::file_table::FileTable;
use crate::tail::fs_watcher::resolve_link_target;
use crate::tail::handle::FileStat;
use crate::tail::rotated_name::{RotatedName, has_rotation_suffix, is_archive};
use crate::tail::tracked_file::Candidate;

const MAX_LISTING_ATTEMPTS: usize = 3;

pub(super) struct DirectoryTree {
    pattern: Arc<GlobPattern>,
    tracker: Arc<ChangeTracker>,
    directories: BTreeMap<PathBuf, Directory>,
    link_targets: LinkTargets,
    /// The real paths of directories that appeared or were replaced since the last `publish_paths`.
    replaced_directories: Vec<PathBuf>,
}

#[derive(Default)]
struct Directory {
    match_state: MatchState,
    /// `None` until the directory is listed.
    id: Option<DirectoryId>,
    subdirectories: HashSet<PathBuf>,
    /// The files that the tracker polls, with the target of each that is a symlink.
    files: HashMap<PathBuf, Option<PathBuf>>,
}

#[derive(PartialEq)]
struct DirectoryId {
    real_path: PathBuf,
    file_id: Option<FileId>,
    created_at: Option<SystemTime>,
}

impl DirectoryTree {
    pub(super) fn new(pattern: Arc<GlobPattern>, tracker: Arc<ChangeTracker>) -> Self {
        Self {
            pattern,
            tracker,
            directories: BTreeMap::new(),
            link_targets: LinkTargets::default(),
            replaced_directories: Vec::new(),
        }
    }

    pub(super) fn get_root(&self) -> &Path {
        &self.pattern.root
    }

    pub(super) fn iter_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.directories.keys().cloned()
    }

    /// Records that `path` was created, removed or renamed. Returns the directory to list, if the glob is affected.
    pub(super) fn invalidate_entry(&mut self, path: &Path) -> Option<PathBuf> {
        if let Some(directory) = self.directories.get(path) {
            // Its OS watch may have ended, even if it was recreated with the same id.
            self.replaced_directories.extend(directory.id.as_ref().map(|id| id.real_path.clone()));
        }
        if path == self.get_root() {
            return Some(path.to_owned());
        }
        let (parent, name) = (path.parent()?, path.file_name()?);
        let Directory { match_state, files, subdirectories, .. } = self.directories.get(parent)?;
        let is_affected = files.contains_key(path)
            || subdirectories.contains(path)
            || self.pattern.matches(match_state, name)
            || self.is_rotated_match(match_state, name)
            || (self.pattern.enter_directory(match_state, name, false).is_some() && path.is_dir());
        is_affected.then(|| parent.to_owned())
    }

    /// The path under which the log at `path` is tracked: that of its symlink, if only the symlink is a match.
    pub(super) fn resolve_log(&self, path: PathBuf) -> PathBuf {
        let is_match = || path.starts_with(self.get_root()) && self.pattern.matches_path(&path);
        self.link_targets.get_link(&path).filter(|_| !is_match()).cloned().unwrap_or(path)
    }

    /// Lists `pending`, the directories that have appeared below them, and the rotated files of their symlinks' targets.
    pub(super) fn list_directories(&mut self, mut pending: BTreeSet<PathBuf>, table: &FileTable) -> Listing {
        let link_directories = pending.iter().flat_map(|path| self.link_targets.iter_link_directories(path));
        pending.extend(link_directories.map(Path::to_owned).collect::<Vec<_>>());
        let mut listing = Listing::default();
        self.walk_directories(pending, table, &mut listing);
        let files = self.directories.values().flat_map(|directory| &directory.files);
        let link_targets = LinkTargets::new(files.filter_map(|(link, target)| Some((link, target.as_ref()?))));
        let previous = std::mem::replace(&mut self.link_targets, link_targets);
        let targets =
            previous.iter_target_directories(&listing).chain(self.link_targets.iter_target_directories(&listing));
        let targets: BTreeSet<_> = targets.cloned().collect();
        let unlisted = targets.iter().filter(|path| !listing.directories.contains(*path)).cloned().collect();
        self.walk_directories(unlisted, table, &mut listing);
        for path in targets {
            let result = self.link_targets.list_rotated_files(&path, table, &mut listing);
            result.log_error("list the rotated files of a symlink's target");
        }
        listing
    }

    fn walk_directories(&mut self, mut pending: BTreeSet<PathBuf>, table: &FileTable, listing: &mut Listing) {
        if pending.contains(self.get_root()) {
            let create_root = || Directory { match_state: self.pattern.start.clone(), ..Directory::default() };
            self.directories.entry(self.pattern.root.clone()).or_insert_with(create_root);
        }
        while let Some(path) = pending.pop_first() {
            if !self.directories.contains_key(&path) {
                listing.directories.insert(path);
                continue;
            }
            match self.list_directory(&path, table, listing) {
                Ok(subdirectories) => pending.extend(subdirectories),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => self.remove_directory(&path, listing),
                Err(cause) if path == self.get_root() => listing.root_error = Some(OpenError::from_io(&path, cause)),
                Err(cause) => listing.errors.push(OpenError::from_io(&path, cause)),
            }
        }
    }

    /// Adds a file that the pattern does not match.
    pub(super) fn add_file(&mut self, path: &Path) -> Option<Candidate> {
        let (directory, stat) = (self.directories.get_mut(path.parent()?)?, Some(FileStat::from_path(path)?));
        let real_path = directory.id.as_ref()?.real_path.join(path.file_name()?);
        directory.files.insert(path.to_owned(), None);
        self.tracker.record_file(path, stat);
        Some(Candidate { path: path.to_owned(), real_path, stat, is_watched: true, ..Candidate::default() })
    }

    /// Gives the tracker the real paths that events will name. Returns whether the OS watches must be updated.
    pub(super) fn publish_paths(&mut self) -> bool {
        let mut aliases = PathAliases::default();
        for (path, directory) in &self.directories {
            if let Some(id) = &directory.id {
                aliases.directories.entry(id.real_path.clone()).or_default().insert(path.clone());
            }
            for (link, target) in directory.files.iter().filter_map(|(link, target)| Some((link, target.clone()?))) {
                aliases.symlinks.entry(target).or_default().insert(link.clone());
            }
        }
        self.tracker.set_aliases(aliases, std::mem::take(&mut self.replaced_directories))
    }

    /// Returns the subdirectories that must be listed too.
    fn list_directory(&mut self, path: &Path, table: &FileTable, listing: &mut Listing) -> io::Result<Vec<PathBuf>> {
        self.tracker.record_directory(path, FileStat::from_path(path));
        let id = DirectoryId::from_path(path)?;
        let max_entries = (GlobLimit::Entries as usize).saturating_sub(listing.entry_count) + 1;
        let entries = read_directory(path, MAX_LISTING_ATTEMPTS, |entries| entries.take(max_entries).collect())?;
        listing.entry_count += entries.len();
        if listing.entry_count > GlobLimit::Entries as usize {
            listing.exceeded_limit = Some(GlobLimit::Entries);
            return Ok(Vec::new());
        }
        let match_state = self.directories[path].match_state.clone();
        let mut directory = Directory { match_state, ..Directory::default() };
        let mut pending = Vec::new();
        for entry in entries {
            let (name, path, Ok(kind)) = (entry.file_name(), entry.path(), entry.file_type()) else { continue };
            let is_symlink = kind.is_symlink();
            if kind.is_dir() || (is_symlink && path.is_dir()) {
                if let Some(state) = self.pattern.enter_directory(&directory.match_state, &name, is_symlink) {
                    pending.extend(self.add_directory(&path, state, listing).then(|| path.clone()));
                    directory.subdirectories.insert(path);
                }
                continue;
            }
            if is_archive(&path) {
                let (state, original) = (&directory.match_state, path.file_stem().unwrap_or_default());
                if kind.is_file() && (self.pattern.matches(state, original) || self.is_rotated_match(state, original)) {
                    let (real_path, stat) = (id.real_path.join(name), FileStat::from_path(&path));
                    listing.archives.push(Candidate { path, real_path, stat, ..Candidate::default() });
                }
                continue;
            }
            if is_editor_backup(&path) || has_database_name(&path) {
                continue;
            }
            let is_match = self.pattern.matches(&directory.match_state, &name);
            let is_tracked = || table.get_by_path(&path).is_some();
            if !(is_match || (kind.is_file() && (is_tracked() || self.is_rotated_match(&directory.match_state, &name))))
            {
                listing.other_files.extend(kind.is_file().then_some(path));
                continue;
            }
            if listing.candidates.len() >= GlobLimit::Files as usize && !is_tracked() {
                listing.exceeded_limit = Some(GlobLimit::Files);
                continue;
            }
            let metadata = if is_symlink { fs::metadata(&path) } else { entry.metadata() }.ok();
            let stat = metadata.map(|metadata| FileStat::from_metadata(&path, &metadata));
            let target = is_symlink.then(|| resolve_link_target(&path)).flatten();
            // A dangling symlink is polled and watched too: its target may be in the middle of a rotation.
            self.tracker.record_file(&path, stat);
            directory.files.insert(path.clone(), target.clone());
            if stat.is_some_and(|stat| stat.is_file) {
                let candidate = Candidate {
                    path: path.clone(),
                    is_live: is_match && !has_rotation_suffix(&name.to_string_lossy()),
                    real_path: target.unwrap_or_else(|| id.real_path.join(name)),
                    stat,
                    is_match,
                    is_watched: true,
                    is_symlink,
                    is_preexisting: false,
                };
                listing.candidates.insert(path, candidate);
            }
        }
        self.replace_directory(path, Directory { id: Some(id), ..directory }, listing);
        Ok(pending)
    }

    fn replace_directory(&mut self, path: &Path, directory: Directory, listing: &mut Listing) {
        let previous = self.directories.remove(path).unwrap_or_default();
        if previous.id != directory.id {
            self.replaced_directories.extend(directory.id.as_ref().map(|id| id.real_path.clone()));
        }
        for removed in previous.subdirectories.difference(&directory.subdirectories) {
            self.remove_directory(removed, listing);
        }
        let is_removed =
            |file: &&PathBuf| !directory.files.contains_key(*file) && !directory.subdirectories.contains(*file);
        previous.files.keys().filter(is_removed).for_each(|file| self.tracker.remove_path(file));
        self.directories.insert(path.to_owned(), directory);
        listing.directories.insert(path.to_owned());
    }

    /// Returns whether the directory is new or was replaced.
    fn add_directory(&mut self, path: &Path, match_state: MatchState, listing: &mut Listing) -> bool {
        if self.directories.len() >= GlobLimit::Directories as usize && !self.directories.contains_key(path) {
            listing.exceeded_limit = Some(GlobLimit::Directories);
            return false;
        }
        let directory = self.directories.entry(path.to_owned()).or_default();
        let is_unchanged = directory.match_state == match_state
            && directory.id.as_ref().is_some_and(|id| DirectoryId::from_path(path).is_ok_and(|current| current == *id));
        directory.match_state = match_state;
        !is_unchanged
    }

    fn remove_directory(&mut self, path: &Path, listing: &mut Listing) {
        let directory = self.directories.remove(path).unwrap_or_default();
        directory.subdirectories.iter().for_each(|subdirectory| self.remove_directory(subdirectory, listing));
        directory.files.keys().for_each(|file| self.tracker.remove_path(file));
        if !listing.candidates.contains_key(path) {
            self.tracker.remove_path(path);
        }
        listing.directories.insert(path.to_owned());
    }

    fn is_rotated_match(&self, match_state: &MatchState, name: &OsStr) -> bool {
        RotatedName::parse_all(&name.to_string_lossy()).any(|(log, _)| self.pattern.matches(match_state, log.as_ref()))
    }
}

impl DirectoryId {
    fn from_path(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        let file_id = FileStat::from_metadata(path, &metadata).id;
        Ok(Self { real_path: fs::canonicalize(path)?, file_id, created_at: metadata.created().ok() })
    }
}
