//! The stored values that all checkpoint versions share. Their JSON must not change.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::tail::cursor::Fingerprint;
use crate::tail::handle::FileKey;
use crate::tail::sink::PartialLine;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(super) struct UnixNanos(u64);

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(super) struct StoredKey {
    pub inode: u64,
    #[serde(rename = "born")]
    pub created_at: Option<UnixNanos>,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "Fingerprint")]
pub(super) struct StoredFingerprint {
    offset: u64,
    hash: u64,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "PartialLine")]
pub(super) struct StoredPartialLine {
    #[serde(rename = "bytes")]
    byte_count: u64,
    #[serde(rename = "shown")]
    is_emitted: bool,
}

impl From<SystemTime> for UnixNanos {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl From<UnixNanos> for SystemTime {
    fn from(nanos: UnixNanos) -> Self {
        UNIX_EPOCH + Duration::from_nanos(nanos.0)
    }
}

impl From<StoredKey> for FileKey {
    fn from(key: StoredKey) -> Self {
        Self { inode: key.inode, created_at: key.created_at.map(Into::into) }
    }
}

/// One character for each byte, which for most logs is their text.
pub(super) fn encode_latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub(super) fn decode_latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}
