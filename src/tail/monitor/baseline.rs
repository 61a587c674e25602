//! The matches at the start of a wait for a change.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::snapshot::{Match, hash_numbers};
use crate::tail::handle::get_inode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Created,
    Modified,
    Replaced,
}

/// It is stored, so it has only hashes: a glob may have 10,000 matches. The key is that of a match's path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Baseline(BTreeMap<String, Hashes>);

/// Of the inode, the version, the change time and the attributes.
type Hashes = [u32; 4];

impl Baseline {
    pub(super) fn new<'a>(matches: impl Iterator<Item = (&'a PathBuf, &'a Match)>) -> Self {
        Self(matches.map(|(path, found)| (hash_path(path), hash_match(found))).collect())
    }

    pub(super) fn find_change(&self, path: &Path, found: &Match) -> Option<Change> {
        let Some(&previous) = self.0.get(&hash_path(path)) else { return Some(Change::Created) };
        let current = hash_match(found);
        let [is_same_inode, is_same_version, is_same_change_time, has_same_attributes] =
            std::array::from_fn(|index| previous[index] == current[index]);
        // `cp -p` can leave only the change time different. So does `chmod`, which is no change of content.
        let is_rewritten = !is_same_version || (found.stat.is_file && !is_same_change_time && has_same_attributes);
        if is_same_inode { is_rewritten.then_some(Change::Modified) } else { Some(Change::Replaced) }
    }

    pub(super) fn count_removed<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> usize {
        let keys: HashSet<_> = paths.map(|path| hash_path(path)).collect();
        self.0.keys().filter(|key| !keys.contains(*key)).count()
    }
}

fn hash_path(path: &Path) -> String {
    format!("{:x}", xxh3_64(path.as_os_str().as_encoded_bytes()))
}

fn hash_match(found: &Match) -> Hashes {
    let (seconds, nanoseconds) = found.stat.changed_at;
    let change_time = hash_numbers(&[seconds.cast_unsigned(), nanoseconds.cast_unsigned()]);
    let inode = hash_numbers(&[found.stat.id.map_or_default(get_inode)]);
    [inode, found.version, change_time, found.attributes].map(|hash| hash as u32)
}
