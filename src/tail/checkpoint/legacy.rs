//! Migration from the two unversioned checkpoint formats of release 0.3.0.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::snapshot::{Checkpoint, PathState, SavedFile, SavedRole};
use super::stored_values::{StoredFingerprint, StoredKey, StoredPartialLine, UnixNanos, decode_latin1};
use crate::tail::cursor::{Cursor, Fingerprint};
use crate::tail::reader::BOM_LENGTH;
use crate::tail::rotated_name::has_rotation_suffix;
use crate::tail::sink::PartialLine;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LegacyCheckpoint {
    File {
        #[serde(rename = "places")]
        open_files: Vec<OpenFile>,
        #[serde(rename = "bookmarks")]
        closed_files: Vec<KnownFile>,
        #[serde(rename = "history")]
        siblings: Siblings,
    },
    Glob {
        files: Vec<GlobFile>,
    },
}

#[derive(Deserialize)]
struct Position(#[serde(with = "StoredFingerprint")] Fingerprint);

#[derive(Deserialize)]
pub(super) struct OpenFile {
    file: StoredKey,
    role: OpenFileRole,
    /// `None` until the file has yielded content.
    read: Option<Position>,
    #[serde(rename = "held", with = "StoredPartialLine")]
    partial_line: PartialLine,
    bom: String,
    /// The file that this one may be a rewrite of.
    replaces: Option<StoredKey>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OpenFileRole {
    Live { head: String },
    Draining,
    Lingering,
    Copy,
}

#[derive(Deserialize)]
pub(super) struct KnownFile {
    file: StoredKey,
    #[serde(alias = "end")]
    read: Position,
    name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Siblings {
    log: PathBuf,
    #[serde(rename = "folder_modified")]
    directory_mtime: Option<UnixNanos>,
    #[serde(rename = "horizon")]
    min_mtime: Option<UnixNanos>,
    files: Vec<KnownFile>,
}

#[derive(Deserialize)]
pub(super) struct GlobFile {
    name: String,
    file: StoredKey,
    read: Position,
    head: String,
    #[serde(default, rename = "held", with = "StoredPartialLine")]
    partial_line: PartialLine,
    #[serde(default, rename = "standing")]
    role: GlobFileRole,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum GlobFileRole {
    #[default]
    Followed,
    MaybeCopy,
    History,
}

impl From<LegacyCheckpoint> for Checkpoint {
    fn from(legacy: LegacyCheckpoint) -> Self {
        match legacy {
            LegacyCheckpoint::File { open_files, closed_files, siblings } => {
                migrate_path(&open_files, &closed_files, &siblings)
            }
            LegacyCheckpoint::Glob { files } => Self::new(None, files.into_iter().map(migrate_glob_file)),
        }
    }
}

fn migrate_path(open_files: &[OpenFile], closed_files: &[KnownFile], siblings: &Siblings) -> Checkpoint {
    let log_name = siblings.log.file_name().unwrap_or_default().to_string_lossy();
    // Only `siblings` has names. A file without one is saved as removed from the log's path, and is found by its key.
    let create_file = |key: StoredKey, position, role| {
        let name = siblings.files.iter().find(|sibling| sibling.file == key).and_then(|sibling| sibling.name.clone());
        let name = name.filter(|_| role != SavedRole::Live);
        SavedFile {
            is_removed: name.is_none() && role != SavedRole::Live,
            name: name.unwrap_or_else(|| log_name.to_string()),
            key: key.into(),
            position,
            modified_at: None,
            head: Vec::new(),
            fallback_bom: Vec::new(),
            partial_line: PartialLine::default(),
            role,
        }
    };
    let ignored = siblings.files.iter().map(|sibling| create_file(sibling.file, sibling.read.0, SavedRole::Ignored));
    let closed = closed_files.iter().rev().map(|closed| create_file(closed.file, closed.read.0, SavedRole::Finished));
    // An unread rewrite is omitted, so that the rescan can find it as the successor of the file that it replaced.
    let open = open_files.iter().filter(|open| open.read.is_some() || open.replaces.is_none()).map(|open| {
        let is_reported = open.partial_line.byte_count == 0 || open.partial_line.is_emitted;
        let (role, head) = match &open.role {
            OpenFileRole::Live { head } => (SavedRole::Live, decode_latin1(head)),
            OpenFileRole::Lingering if is_reported => (SavedRole::Drained, Vec::new()),
            _ => (SavedRole::Draining, Vec::new()),
        };
        let position = open.read.as_ref().map_or_else(|| Cursor::at_start().to_fingerprint(), |read| read.0);
        let file = create_file(open.file, position, role);
        SavedFile { head, fallback_bom: decode_latin1(&open.bom), partial_line: open.partial_line, ..file }
    });
    let path_state = PathState {
        log: siblings.log.clone(),
        directory_mtime: siblings.directory_mtime.map(Into::into),
        min_mtime: siblings.min_mtime.map(Into::into),
    };
    // A later entry replaces an earlier one with the same key.
    let mut checkpoint = Checkpoint::new(Some(path_state), ignored.chain(closed).chain(open));
    checkpoint.archives.newest_mtime = siblings.directory_mtime.map(Into::into);
    checkpoint
}

fn migrate_glob_file(file: GlobFile) -> SavedFile {
    let is_rotated = has_rotation_suffix(&Path::new(&file.name).file_name().unwrap_or_default().to_string_lossy());
    let head = decode_latin1(&file.head);
    SavedFile {
        name: file.name,
        key: file.file.into(),
        position: file.read.0,
        modified_at: None,
        // After a truncation, `head` had the previous content's first bytes.
        fallback_bom: head.iter().copied().take(BOM_LENGTH).collect(),
        head,
        partial_line: file.partial_line,
        role: match file.role {
            GlobFileRole::Followed if is_rotated => SavedRole::Drained,
            GlobFileRole::Followed => SavedRole::Live,
            GlobFileRole::MaybeCopy => SavedRole::SuspectedCopy,
            GlobFileRole::History => SavedRole::Ignored,
        },
        is_removed: false,
    }
}
