//! A frame, the unit of a segment file: a header, and then a block's compressed runs and text. A gap has only a header.

use std::ops::Range;

use super::encoding::{compute_checksum, take_array};
use super::query::{Gap, GapReason};
use crate::common::time::UnixMillis;

/// The last byte is the version of the format. The first occurs in no UTF-8 text.
pub(super) const MAGIC: [u8; 4] = *b"\xffDW\x01";
pub(super) const HEADER_BYTES: usize = 64;
/// The index in this array is the stored kind.
const KINDS: [Option<GapReason>; 4] =
    [None, Some(GapReason::Overflow), Some(GapReason::WriteFailed), Some(GapReason::Damaged)];

/// A compressed part of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Section {
    pub length: u32,
    pub checksum: u32,
}

impl Section {
    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        Self { length: bytes.len() as u32, checksum: compute_checksum(bytes) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Header {
    pub gap_reason: Option<GapReason>,
    /// The number of lines that the watch had before this frame, lost and dropped ones included.
    pub first_index: u64,
    pub line_count: u64,
    pub min_time: UnixMillis,
    pub max_time: UnixMillis,
    /// The uncompressed length of the text.
    pub text_bytes: u32,
    pub runs: Section,
    pub text: Section,
}

impl Header {
    pub(super) fn get_indices(&self) -> Range<u64> {
        self.first_index..self.first_index + self.line_count
    }

    pub(super) fn get_frame_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + u64::from(self.runs.length) + u64::from(self.text.length)
    }

    pub(super) fn to_gap(self, reason: GapReason) -> Gap {
        Gap { reason, line_count: self.line_count, first_time: self.min_time, last_time: self.max_time }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let kind = KINDS.iter().position(|kind| *kind == self.gap_reason).unwrap_or_default() as u32;
        let Self { runs, text, .. } = self;
        let mut bytes = MAGIC.to_vec();
        for value in [self.first_index, self.line_count, self.min_time.0 as u64, self.max_time.0 as u64] {
            bytes.extend(value.to_le_bytes());
        }
        for value in [kind, self.text_bytes, runs.length, runs.checksum, text.length, text.checksum] {
            bytes.extend(value.to_le_bytes());
        }
        bytes.extend(compute_checksum(&bytes).to_le_bytes());
        bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (fields, checksum) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
        let mut rest = fields.strip_prefix(&MAGIC)?;
        (compute_checksum(fields) == u32::from_le_bytes(*checksum)).then_some(())?;
        let mut take_u64 = || take_array(&mut rest).map(u64::from_le_bytes);
        let (first_index, line_count, min_time, max_time) = (take_u64()?, take_u64()?, take_u64()?, take_u64()?);
        let mut take_u32 = || take_array(&mut rest).map(u32::from_le_bytes);
        Some(Self {
            first_index,
            line_count,
            min_time: UnixMillis(min_time as i64),
            max_time: UnixMillis(max_time as i64),
            gap_reason: *KINDS.get(take_u32()? as usize)?,
            text_bytes: take_u32()?,
            runs: Section { length: take_u32()?, checksum: take_u32()? },
            text: Section { length: take_u32()?, checksum: take_u32()? },
        })
    }
}

/// A frame that is ready to write, except for `header.first_index`.
pub(super) struct EncodedFrame {
    pub header: Header,
    pub runs: Vec<u8>,
    pub text: Vec<u8>,
}

impl EncodedFrame {
    pub(super) fn from_gap(gap: Gap) -> Self {
        let header = Header {
            gap_reason: Some(gap.reason),
            line_count: gap.line_count,
            min_time: gap.first_time,
            max_time: gap.last_time,
            ..Header::default()
        };
        Self { header, runs: Vec::new(), text: Vec::new() }
    }

    pub(super) fn to_bytes(&self, first_index: u64) -> Vec<u8> {
        [&Header { first_index, ..self.header }.encode()[..], &self.runs, &self.text].concat()
    }
}
