//! The template of each line of a segment. It is a cache: a search computes what is missing, damaged or outdated.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;
use std::path::Path;

use super::block::BlockText;
use super::encoding::{compress, compute_checksum, decompress, push_sized, push_varint, take_sized, take_varint};
use super::frame::Header;
use crate::text::template::{TEMPLATE_VERSION, TemplateId};

const INDEX_VERSION: u64 = 1;
/// A block with more templates has no column, which bounds the index.
const MAX_BLOCK_TEMPLATES: usize = 1024;

/// For keys that are hashes already.
#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_u64((*byte).into()));
    }

    fn write_u32(&mut self, value: u32) {
        self.write_u64(value.into());
    }

    fn write_u64(&mut self, value: u64) {
        self.0 = (self.0 ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }
}

pub(super) type TemplateMap<T> = HashMap<TemplateId, T, BuildHasherDefault<IdHasher>>;

/// The templates of one block.
#[derive(Default)]
pub(super) struct Column {
    pub ids: Vec<TemplateId>,
    /// For each row, an index in `ids`.
    pub codes: Vec<u32>,
}

impl Column {
    /// The codes of other rows than `rows` are meaningless.
    pub(super) fn compute(text: &BlockText, line_count: usize, rows: impl Iterator<Item = u32>) -> Self {
        let mut column = Self { ids: Vec::new(), codes: vec![0; line_count] };
        let mut codes_by_id = TemplateMap::default();
        for row in rows {
            let id = TemplateId::from_line(text.get_line(row));
            column.codes[row as usize] = *codes_by_id.entry(id).or_insert_with(|| {
                column.ids.push(id);
                column.ids.len() as u32 - 1
            });
        }
        column
    }

    /// Empty if there are too many templates. A code has one byte if that is enough, and otherwise two.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if self.ids.len() <= MAX_BLOCK_TEMPLATES {
            push_sized(&mut bytes, &Vec::from_iter(self.ids.iter().flat_map(|id| id.0.to_le_bytes())));
            let width = if self.ids.len() <= 256 { 1 } else { 2 };
            let codes = self.codes.iter().flat_map(|code| code.to_le_bytes().into_iter().take(width));
            bytes.extend(compress(&Vec::from_iter(codes)));
        }
        bytes
    }

    fn decode(mut bytes: &[u8], line_count: u64) -> Option<Self> {
        let ids = take_sized(&mut bytes)?.as_chunks().0.iter().map(|id| TemplateId(u64::from_le_bytes(*id)));
        let (ids, mut packed): (Vec<_>, _) = (ids.collect(), Vec::new());
        decompress(bytes, &mut packed)?;
        let codes: Vec<u32> = if ids.len() <= 256 {
            packed.iter().map(|code| (*code).into()).collect()
        } else {
            packed.as_chunks().0.iter().map(|code| u16::from_le_bytes(*code).into()).collect()
        };
        let max_code = codes.iter().copied().fold(0, u32::max);
        (codes.len() as u64 == line_count && (max_code as usize) < ids.len()).then_some(Self { ids, codes })
    }
}

/// Identifies a block's content: its first index, its line count and the checksum of its text.
type BlockKey = [u64; 3];

fn get_block_key(header: &Header) -> BlockKey {
    [header.first_index, header.line_count, header.text.checksum.into()]
}

#[derive(Default)]
pub(super) struct TemplateIndex {
    bytes: Vec<u8>,
    columns: HashMap<BlockKey, Range<usize>>,
}

impl TemplateIndex {
    /// Empty if the file is not usable.
    pub(super) fn read(path: &Path) -> Self {
        std::fs::read(path).ok().and_then(Self::decode).unwrap_or_default()
    }

    pub(super) fn get_encoded_column(&self, header: &Header) -> Option<&[u8]> {
        Some(&self.bytes[self.columns.get(&get_block_key(header))?.clone()])
    }

    pub(super) fn get_column(&self, header: &Header) -> Option<Column> {
        Column::decode(self.get_encoded_column(header)?, header.line_count)
    }

    pub(super) fn encode(columns: &[(Header, Vec<u8>)]) -> Vec<u8> {
        let mut bytes = Vec::new();
        push_varint(&mut bytes, INDEX_VERSION);
        push_varint(&mut bytes, TEMPLATE_VERSION.into());
        for (header, column) in columns {
            get_block_key(header).into_iter().for_each(|value| push_varint(&mut bytes, value));
            push_sized(&mut bytes, column);
        }
        bytes.extend(compute_checksum(&bytes).to_le_bytes());
        bytes
    }

    fn decode(bytes: Vec<u8>) -> Option<Self> {
        let (content, checksum) = bytes.split_last_chunk()?;
        let mut rest = content;
        let versions = (take_varint(&mut rest)?, take_varint(&mut rest)?);
        if versions != (INDEX_VERSION, TEMPLATE_VERSION.into()) || compute_checksum(content).to_le_bytes() != *checksum
        {
            return None;
        }
        let mut columns = HashMap::new();
        while !rest.is_empty() {
            let key = [take_varint(&mut rest)?, take_varint(&mut rest)?, take_varint(&mut rest)?];
            let length = take_sized(&mut rest)?.len();
            let end = content.len() - rest.len();
            columns.insert(key, end - length..end);
        }
        Some(Self { bytes, columns })
    }
}
