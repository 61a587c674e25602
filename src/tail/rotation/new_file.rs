//! A listed file whose content is not accounted for, and the order in which files were written.

use std::cmp::Ordering;

use crate::tail::handle::FileKey;
use crate::tail::rotated_name::RotatedName;
use crate::tail::scope::RotationOrigin;
use crate::tail::tracked_file::Candidate;

pub(super) struct NewFile {
    pub key: FileKey,
    pub entry: Candidate,
    pub origins: Vec<RotationOrigin>,
}

impl NewFile {
    pub(super) fn has_rotation_suffix(&self) -> bool {
        self.origins.iter().any(|(_, name)| name.is_rotation_suffix())
    }
}

/// Oldest first: rotated files in the order of their series, then the logs themselves.
pub(super) fn compare_by_age(left: &[RotationOrigin], right: &[RotationOrigin]) -> Ordering {
    let compare_names = |left: &&RotatedName, right: &&RotatedName| {
        right.is_rotation_suffix().cmp(&left.is_rotation_suffix()).then_with(|| left.compare_by_age(right))
    };
    match [left, right].map(|origins| origins.iter().map(|(_, name)| name).min_by(compare_names)) {
        [Some(left), Some(right)] => compare_names(&left, &right),
        [left, right] => left.is_none().cmp(&right.is_none()),
    }
}

/// Whether the names prove that the file with the origins `left` was rotated after the one with `right`.
pub(super) fn is_newer_in_series(left: &[RotationOrigin], right: &[RotationOrigin]) -> bool {
    left.iter().any(|(log, name)| right.iter().any(|(other_log, other)| log == other_log && name.is_newer_than(other)))
}
