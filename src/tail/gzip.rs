//! Reads at any offset of a gzip file's content, in constant memory. Reading backwards restarts the decompression.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use super::padding::{complete_code_unit, trim_padding};

/// Every read is verified against the first bytes, so they are cached.
const CACHED_HEAD_LENGTH: u64 = 4096;
/// Limits the decompressed size, because an archive is measured during a rescan, while no other file is read.
pub(super) const MAX_ARCHIVE_BYTES: u64 = if cfg!(test) { 4 << 20 } else { 128 << 20 };

/// The number of bytes that the archives of one rescan have decompressed to measure their sizes.
#[derive(Clone, Debug, Default)]
pub(super) struct DecompressionBudget(Arc<AtomicU64>);

impl DecompressionBudget {
    /// Returns whether the total is still within the limit, which leaves room for others after one oversized archive.
    fn charge_bytes(&self, byte_count: u64) -> bool {
        self.0.fetch_add(byte_count, Ordering::Relaxed) + byte_count <= 2 * MAX_ARCHIVE_BYTES
    }
}

#[derive(Debug)]
pub(super) struct GzipReader<R> {
    /// Stays at the start of the compressed bytes.
    source: R,
    decoder: MultiGzDecoder<R>,
    head: Vec<u8>,
    /// The decoder's latest output, from the offset `window_start`.
    window: Vec<u8>,
    window_start: u64,
    size: Option<u64>,
    budget: DecompressionBudget,
    is_oversized: bool,
}

impl<R: Read + Clone> GzipReader<R> {
    pub(super) fn new(source: R, budget: DecompressionBudget) -> io::Result<Self> {
        let (mut decoder, mut head) = (MultiGzDecoder::new(source.clone()), Vec::new());
        decoder.by_ref().take(CACHED_HEAD_LENGTH).read_to_end(&mut head)?;
        Ok(Self {
            source,
            decoder,
            window: head.clone(),
            head,
            window_start: 0,
            size: None,
            budget,
            is_oversized: false,
        })
    }

    /// Whether `get_size` failed because of [`MAX_ARCHIVE_BYTES`] or the budget.
    pub(super) fn is_oversized(&self) -> bool {
        self.is_oversized
    }

    /// The size of the content without the NUL padding of a preallocated log. The first call decompresses all of it,
    /// and so fails if the file is incomplete, corrupt or oversized.
    pub(super) fn get_size(&mut self) -> io::Result<u64> {
        if let Some(size) = self.size {
            return Ok(size);
        }
        let (mut decoder, mut buffer) = (MultiGzDecoder::new(self.source.clone()), vec![0; 64 << 10]);
        let (mut total_size, mut content_size) = (0, 0);
        while let count @ 1.. = decoder.read(&mut buffer)? {
            self.is_oversized |=
                total_size + count as u64 > MAX_ARCHIVE_BYTES || !self.budget.charge_bytes(count as u64);
            if self.is_oversized {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            if let content @ [_, ..] = trim_padding(&buffer[..count]) {
                content_size = total_size + content.len() as u64;
            }
            total_size += count as u64;
        }
        Ok(*self.size.insert(complete_code_unit(content_size, &self.head).min(total_size)))
    }

    /// Fills `buffer` from `offset`, stopping short only at the end of the content. Returns the byte count.
    pub(super) fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        if offset + buffer.len() as u64 <= CACHED_HEAD_LENGTH {
            return self.head.get(offset as usize..).unwrap_or_default().read(buffer);
        }
        if offset < self.window_start {
            self.restart_decoder();
        }
        self.move_window(offset, buffer.len()).inspect_err(|_| self.restart_decoder())?;
        self.window.as_slice().read(buffer)
    }

    fn restart_decoder(&mut self) {
        (self.decoder, self.window, self.window_start) = (MultiGzDecoder::new(self.source.clone()), Vec::new(), 0);
    }

    fn move_window(&mut self, offset: u64, min_length: usize) -> io::Result<()> {
        let distance = offset - self.window_start;
        let drained_length = distance.min(self.window.len() as u64);
        self.window.drain(..drained_length as usize);
        let skipped_length = io::copy(&mut self.decoder.by_ref().take(distance - drained_length), &mut io::sink())?;
        self.window_start += drained_length + skipped_length;
        let missing_length = min_length.saturating_sub(self.window.len());
        self.decoder.by_ref().take(missing_length as u64).read_to_end(&mut self.window).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    #[test]
    fn reads_at_random_offsets_return_the_content_of_all_members() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (content, mut compressed) = (Vec::from_iter((0..30_001).map(|_| rng.u8(b'a'..b'e'))), Vec::new());
        for member in content.chunks(12_000) {
            GzEncoder::new(member, Compression::fast()).read_to_end(&mut compressed).unwrap();
        }
        let mut reader = GzipReader::new(compressed.as_slice(), DecompressionBudget::default()).unwrap();
        assert_eq!(reader.get_size().unwrap(), 30_001);
        for _ in 0..100 {
            let (offset, mut buffer) = (rng.usize(..32_000), vec![0; rng.usize(..6000)]);
            let count = reader.read_at(offset as u64, &mut buffer).unwrap();
            assert!(buffer[..count].iter().eq(content.iter().skip(offset).take(buffer.len())), "offset {offset}");
        }
        assert!(
            GzipReader::new(&compressed[..compressed.len() - 1], DecompressionBudget::default())
                .unwrap()
                .get_size()
                .is_err()
        );
    }
}
