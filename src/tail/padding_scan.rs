//! Finds content after a run of NULs in a preallocated log, which the binary search for the content's end can miss.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use super::content_stat::ContentStat;
use super::handle::Handle;
use super::padding::trim_padding;

/// The padding can be gigabytes long, so at most this much of it is read in each [`SCAN_INTERVAL`].
pub(super) const SCAN_SLICE_BYTES: u64 = 2 << 20;
pub(super) const SCAN_INTERVAL: Duration = Duration::from_millis(20);
const BLOCK_LENGTH: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
pub(super) struct PaddingScan {
    modified_at: Option<SystemTime>,
    /// The file was written after the latest pass started.
    needs_pass: bool,
    /// Where the pass in progress continues.
    next_offset: Option<u64>,
    next_slice_at: Option<Instant>,
    /// The offset after the last content that a pass found.
    content_end: u64,
}

impl PaddingScan {
    /// Returns the stat of `file`. If it has no content after `read_offset`, first scans a slice of its padding.
    pub(super) fn stat_content(
        &mut self,
        file: &Handle,
        read_offset: u64,
        has_write_event: bool,
        now: Instant,
    ) -> io::Result<ContentStat> {
        let stat = ContentStat::from_handle(file, read_offset.max(self.content_end))?;
        if !stat.is_padded() {
            *self = Self::default();
            return Ok(stat);
        }
        self.needs_pass |= has_write_event || stat.modified_at != self.modified_at;
        self.modified_at = stat.modified_at;
        if !self.has_work() || self.next_slice_at.is_some_and(|time| now < time) {
            return Ok(stat);
        }
        self.next_slice_at = Some(now + SCAN_INTERVAL);
        if stat.size > read_offset {
            return Ok(stat);
        }
        self.scan_slice(file, stat)?;
        if self.content_end > stat.size { ContentStat::from_handle(file, self.content_end) } else { Ok(stat) }
    }

    pub(super) fn get_next_deadline(&self) -> Option<Instant> {
        self.next_slice_at.filter(|_| self.has_work())
    }

    fn has_work(&self) -> bool {
        self.needs_pass || self.next_offset.is_some()
    }

    fn scan_slice(&mut self, file: &Handle, stat: ContentStat) -> io::Result<()> {
        self.needs_pass &= self.next_offset.is_some();
        let (mut offset, mut buffer) = (self.next_offset.take().unwrap_or(0).max(stat.size), vec![0; BLOCK_LENGTH]);
        for _ in 0..SCAN_SLICE_BYTES / BLOCK_LENGTH as u64 {
            let Some(data_offset) = file.find_data(offset) else { return Ok(()) };
            let block = file.read_at(data_offset, &mut buffer)?;
            if let content @ [_, ..] = trim_padding(block) {
                self.content_end = data_offset + content.len() as u64;
            }
            if block.len() < BLOCK_LENGTH {
                return Ok(());
            }
            offset = data_offset + BLOCK_LENGTH as u64;
        }
        self.next_offset = Some(offset);
        Ok(())
    }
}
