//! A buffer for sequential reads of a file.

const READ_BUFFER_BYTES: usize = 256 << 10;
const PAGE_BYTES: usize = 4096;

/// Some processors copy out of the page cache four times slower unless both sides have the same alignment.
#[derive(Default)]
pub(crate) struct ReadBuffer(Vec<u8>);

impl ReadBuffer {
    /// [`READ_BUFFER_BYTES`] bytes that have the same alignment as `file_offset`.
    pub(crate) fn get_aligned(&mut self, file_offset: u64) -> &mut [u8] {
        self.0.resize(READ_BUFFER_BYTES + 2 * PAGE_BYTES, 0);
        let start = self.0.as_ptr().align_offset(PAGE_BYTES) + (file_offset % PAGE_BYTES as u64) as usize;
        &mut self.0[start..][..READ_BUFFER_BYTES]
    }
}
