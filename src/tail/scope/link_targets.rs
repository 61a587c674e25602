//! The targets of a glob's symlinks. Rotation happens beside a symlink's target, which may be outside the glob.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use super::listing::{Listing, is_editor_backup, read_directory};
use crate::tail::file_table::FileTable;
use crate::tail::handle::FileStat;
use crate::tail::rotated_name::{RotatedName, is_archive, strip_archive_extension};
use crate::tail::tracked_file::Candidate;

const MAX_LISTING_ATTEMPTS: usize = 3;

#[derive(Default)]
pub(super) struct LinkTargets {
    /// For each real directory, the targets in it, each with the path of its symlink.
    links_by_directory: BTreeMap<PathBuf, HashMap<PathBuf, PathBuf>>,
}

impl LinkTargets {
    /// `links` yields each symlink with its target.
    pub(super) fn new<'a>(links: impl Iterator<Item = (&'a PathBuf, &'a PathBuf)>) -> Self {
        let mut links_by_directory = BTreeMap::<_, HashMap<_, _>>::new();
        for (link, target) in links {
            if let Some(directory) = target.parent() {
                links_by_directory.entry(directory.to_owned()).or_default().insert(target.clone(), link.clone());
            }
        }
        Self { links_by_directory }
    }

    pub(super) fn get_link(&self, target: &Path) -> Option<&PathBuf> {
        self.links_by_directory.get(target.parent()?)?.get(target)
    }

    /// The directories of the symlinks that lead into `directory`.
    pub(super) fn iter_link_directories(&self, directory: &Path) -> impl Iterator<Item = &Path> {
        self.links_by_directory.get(directory).into_iter().flat_map(HashMap::values).filter_map(|link| link.parent())
    }

    /// The directories that the symlinks in the directories of `listing` lead into.
    pub(super) fn iter_target_directories(&self, listing: &Listing) -> impl Iterator<Item = &PathBuf> {
        let directories = self.links_by_directory.iter();
        directories.filter(|(_, links)| links.values().any(|link| listing.covers_file(link))).map(|(path, _)| path)
    }

    /// Adds the rotated files of the targets in `directory` to `listing`.
    pub(super) fn list_rotated_files(
        &self,
        directory: &Path,
        table: &FileTable,
        listing: &mut Listing,
    ) -> io::Result<()> {
        let Some(links) = self.links_by_directory.get(directory) else { return Ok(()) };
        for entry in read_directory(directory, MAX_LISTING_ATTEMPTS, Iterator::collect)? {
            let path = entry.path();
            let original = strip_archive_extension(&path);
            let name = original.file_name().unwrap_or_default().to_string_lossy();
            let is_rotated = RotatedName::parse_all(&name).any(|(log, _)| links.contains_key(&directory.join(log)));
            if (is_rotated || table.get_by_path(&path).is_some())
                && !is_editor_backup(&path)
                && let Ok(metadata) = entry.metadata()
                && metadata.is_file()
            {
                let candidate = Candidate::from_real_path(&path, FileStat::from_metadata(&path, &metadata));
                if is_archive(&path) {
                    listing.archives.push(candidate);
                } else {
                    listing.candidates.entry(path).or_insert(candidate);
                }
            }
        }
        Ok(())
    }
}
