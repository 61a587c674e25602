//! An offset in a file, with enough of the preceding content to verify that a file still contains that content.

use std::io;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::content_stat::ContentStat;
use super::handle::Handle;
use crate::common::diagnostics::LogError;

// Stored fingerprints depend on both lengths.
pub(super) const HEAD_LENGTH: usize = 512;
pub(super) const TAIL_LENGTH: usize = 4096;

/// A [`Cursor`] with its content hashed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Fingerprint {
    pub offset: u64,
    pub hash: u64,
}

impl Fingerprint {
    /// Rebuilds the cursor, if `file`, whose size is `size`, has the fingerprinted content.
    pub(super) fn to_cursor(self, file: &Handle, size: u64) -> io::Result<Option<Cursor>> {
        if size < self.offset {
            return Ok(None);
        }
        Ok(Some(Cursor::at_offset(file, self.offset)?).filter(|cursor| cursor.to_fingerprint() == self))
    }

    pub(super) fn find_in(self, file: &Handle) -> Option<Cursor> {
        file.get_size().and_then(|size| self.to_cursor(file, size)).log_error("verify a file's fingerprint")?
    }

    pub(super) fn matches_file(self, file: &Handle) -> bool {
        self.find_in(file).is_some()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Cursor {
    offset: u64,
    /// The file's first bytes, up to `offset`. Not hashed, so that a shorter copy can be compared with them.
    head: Vec<u8>,
    /// A hash of the last bytes before `offset`.
    tail_hash: u64,
}

pub(super) enum Chunk<'a> {
    Bytes(&'a [u8]),
    End,
    /// The file no longer contains the bytes that were read before.
    Diverged,
}

impl Cursor {
    pub(super) fn at_start() -> Self {
        Self { offset: 0, head: Vec::new(), tail_hash: xxh3_64(&[]) }
    }

    /// If the file shrinks during the call, the result does not match the file, so the truncation is detected later.
    pub(super) fn at_offset(file: &Handle, offset: u64) -> io::Result<Self> {
        let mut buffer = [0; TAIL_LENGTH];
        let head = file.read_at(0, &mut buffer[..clamp_length(offset, HEAD_LENGTH)])?.to_vec();
        let tail_length = clamp_length(offset, TAIL_LENGTH);
        let tail_hash = xxh3_64(file.read_at(offset - tail_length as u64, &mut buffer[..tail_length])?);
        Ok(Self { offset, head, tail_hash })
    }

    pub(super) fn at_end(file: &Handle) -> io::Result<Self> {
        Self::at_offset(file, ContentStat::from_handle(file, 0)?.size)
    }

    pub(super) fn to_fingerprint(&self) -> Fingerprint {
        Fingerprint { offset: self.offset, hash: xxh3_64_with_seed(&self.head, self.tail_hash) }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn head(&self) -> &[u8] {
        &self.head
    }

    /// Reads towards the offset `end`, and moves past the bytes that it returns.
    pub(super) fn read_chunk<'a>(&mut self, file: &Handle, end: u64, buffer: &'a mut [u8]) -> io::Result<Chunk<'a>> {
        // One read covers the previous tail and the new bytes, so no truncation can occur between check and use.
        let overlap = clamp_length(self.offset, TAIL_LENGTH);
        let start = self.offset - overlap as u64;
        let length = clamp_length(end.max(self.offset) - start, buffer.len());
        let bytes = file.read_at(start, &mut buffer[..length])?;
        if bytes.len() < overlap || xxh3_64(&bytes[..overlap]) != self.tail_hash {
            return Ok(Chunk::Diverged);
        }
        if bytes.len() == overlap {
            return Ok(Chunk::End);
        }
        // A read is not atomic: a file that is truncated and rewritten during it yields old pages, then new ones.
        let is_intact = has_bytes_at(file, start, &bytes[..bytes.len().min(2 * TAIL_LENGTH)])?
            && has_bytes_at(file, 0, &self.head)?;
        if !is_intact && file.get_size()? > self.offset {
            return Ok(Chunk::Diverged);
        }
        if start == 0 {
            self.head = bytes[..bytes.len().min(HEAD_LENGTH)].to_vec();
        }
        self.tail_hash = xxh3_64(&bytes[bytes.len().saturating_sub(TAIL_LENGTH)..]);
        self.offset = start + bytes.len() as u64;
        Ok(Chunk::Bytes(&bytes[overlap..]))
    }
}

fn has_bytes_at(file: &Handle, offset: u64, bytes: &[u8]) -> io::Result<bool> {
    Ok(file.read_at(offset, &mut [0; 2 * TAIL_LENGTH][..bytes.len()])? == bytes)
}

fn clamp_length(length: u64, max_length: usize) -> usize {
    length.min(max_length as u64) as usize
}
