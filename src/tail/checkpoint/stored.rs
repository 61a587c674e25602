//! The stored form of a checkpoint. Later releases must keep reading every version.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::archive_history::ArchiveHistory;
use super::legacy::LegacyCheckpoint;
use super::snapshot::{Checkpoint, FileRecord, PathState, SavedFile, SavedRole};
use super::stored_values::{StoredFingerprint, StoredKey, StoredPartialLine, UnixNanos, decode_latin1, encode_latin1};
use crate::tail::cursor::Fingerprint;
use crate::tail::reader::BOM_LENGTH;
use crate::tail::sink::PartialLine;
use crate::text::secrets::find_first_secret;

#[derive(Deserialize, Serialize)]
#[serde(tag = "version")]
enum StoredCheckpoint {
    #[serde(rename = "1")]
    V1 {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<StoredPathState>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        archive_mtime: Option<UnixNanos>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        armed_at: Option<UnixNanos>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        archive_ids: Vec<u32>,
        files: Vec<StoredFile>,
    },
    #[serde(untagged, skip_serializing)]
    Legacy(LegacyCheckpoint),
}

#[derive(Deserialize, Serialize)]
struct StoredPathState {
    log: String,
    directory_mtime: Option<UnixNanos>,
    min_mtime: Option<UnixNanos>,
}

#[derive(Deserialize, Serialize)]
struct StoredFile {
    name: String,
    key: StoredKey,
    #[serde(with = "StoredFingerprint")]
    position: Fingerprint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mtime: Option<UnixNanos>,
    #[serde(default, skip_serializing_if = "is_default")]
    head: String,
    #[serde(default, skip_serializing_if = "is_default")]
    bom: String,
    #[serde(default, skip_serializing_if = "is_default", with = "StoredPartialLine")]
    partial_line: PartialLine,
    #[serde(default = "get_default_role", skip_serializing_if = "is_default_role", with = "StoredRole")]
    role: SavedRole,
    #[serde(default, skip_serializing_if = "is_default")]
    removed: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "SavedRole", rename_all = "snake_case")]
enum StoredRole {
    Live,
    Draining,
    Drained,
    Finished,
    SuspectedCopy,
    Ignored,
}

impl Serialize for Checkpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let path = self.path_state.as_ref().map(|state| StoredPathState {
            log: state.log.to_string_lossy().into_owned(),
            directory_mtime: state.directory_mtime.map(Into::into),
            min_mtime: state.min_mtime.map(Into::into),
        });
        let files = self.iter_files().map(StoredFile::from);
        StoredCheckpoint::V1 {
            path,
            archive_mtime: self.archives.newest_mtime.map(Into::into),
            armed_at: self.archives.armed_at.map(Into::into),
            archive_ids: self.archives.listed_ids.to_vec(),
            files: files.collect(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (path, archives, files) = match StoredCheckpoint::deserialize(deserializer)? {
            StoredCheckpoint::V1 { path, archive_mtime, armed_at, archive_ids, files } => {
                let (newest_mtime, armed_at) = (archive_mtime.map(Into::into), armed_at.map(Into::into));
                (path, ArchiveHistory { newest_mtime, armed_at, listed_ids: archive_ids.into() }, files)
            }
            StoredCheckpoint::Legacy(legacy) => return Ok(legacy.into()),
        };
        let path_state = path.map(|state| PathState {
            log: state.log.into(),
            directory_mtime: state.directory_mtime.map(Into::into),
            min_mtime: state.min_mtime.map(Into::into),
        });
        let files = files.into_iter().map(SavedFile::from);
        let mut checkpoint = Self::new(path_state, files);
        checkpoint.archives = archives;
        Ok(checkpoint)
    }
}

impl Serialize for FileRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        StoredFile::from(&*self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for FileRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredFile::deserialize(deserializer).map(|file| Self(SavedFile::from(file).into()))
    }
}

impl From<&SavedFile> for StoredFile {
    fn from(file: &SavedFile) -> Self {
        // Any prefix of the head identifies a copy, and the next read restores the rest.
        let head_length = find_first_secret(&file.head).map_or(file.head.len(), |offset| offset.max(BOM_LENGTH));
        Self {
            name: file.name.clone(),
            key: StoredKey { inode: file.key.inode, created_at: file.key.created_at.map(Into::into) },
            position: file.position,
            mtime: file.modified_at.map(Into::into),
            head: encode_latin1(&file.head[..head_length]),
            bom: encode_latin1(&file.fallback_bom),
            partial_line: file.partial_line,
            role: file.role,
            removed: file.is_removed,
        }
    }
}

impl From<StoredFile> for SavedFile {
    fn from(file: StoredFile) -> Self {
        Self {
            name: file.name,
            key: file.key.into(),
            position: file.position,
            modified_at: file.mtime.map(Into::into),
            head: decode_latin1(&file.head),
            fallback_bom: decode_latin1(&file.bom),
            partial_line: file.partial_line,
            role: file.role,
            is_removed: file.removed,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn get_default_role() -> SavedRole {
    SavedRole::Live
}

fn is_default_role(role: &SavedRole) -> bool {
    *role == SavedRole::Live
}
