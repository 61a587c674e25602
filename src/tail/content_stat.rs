//! The size of a file's content, which excludes the NUL padding of a preallocated log.

use std::io;
use std::time::SystemTime;

use super::handle::Handle;
use super::padding::{SAMPLE_LENGTH, complete_code_unit, trim_padding};

/// A run of NULs inside the content that is at least this long can be mistaken for the padding, until
/// `padding_scan` finds what follows it.
const BLOCK_LENGTH: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(super) struct ContentStat {
    pub size: u64,
    /// Includes the padding.
    pub file_size: u64,
    pub modified_at: Option<SystemTime>,
    pub accessed_at: Option<SystemTime>,
}

impl ContentStat {
    /// The bytes before `read_offset` count as content.
    pub(super) fn from_handle(file: &Handle, read_offset: u64) -> io::Result<Self> {
        let metadata = file.get_metadata()?;
        let file_size = if file.is_archive() { file.get_size()? } else { metadata.len() };
        let has_padding =
            file_size > read_offset && !file.is_archive() && file.read_at(file_size - 1, &mut [0])? == [0];
        let size = if has_padding { find_content_end(file, read_offset, file_size)? } else { file_size };
        Ok(Self { size, file_size, modified_at: metadata.modified().ok(), accessed_at: metadata.accessed().ok() })
    }

    pub(super) fn is_padded(&self) -> bool {
        self.size < self.file_size
    }
}

/// A binary search for the last block that is not all NULs, because the padding can be gigabytes long.
fn find_content_end(file: &Handle, read_offset: u64, file_size: u64) -> io::Result<u64> {
    let start = if read_offset == 0 { file.find_data(0).unwrap_or(0).min(file_size - 1) } else { read_offset };
    let mut buffer = vec![0; BLOCK_LENGTH];
    let (mut low, mut high) = (0, (file_size - start).div_ceil(BLOCK_LENGTH as u64));
    let (mut index, mut end) = (high - 1, read_offset);
    while low < high {
        let offset = start + index * BLOCK_LENGTH as u64;
        let block = file.read_at(offset, &mut buffer[..(file_size - offset).min(BLOCK_LENGTH as u64) as usize])?;
        let content = trim_padding(block);
        if content.is_empty() {
            high = index;
        } else {
            end = offset + content.len() as u64;
            low = index + 1;
        }
        index = low.midpoint(high);
    }
    Ok(complete_code_unit(end, file.read_at(0, &mut buffer[..SAMPLE_LENGTH])?).min(file_size))
}
