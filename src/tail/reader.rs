//! The read state of one file and its stream. It holds no file descriptor.

use std::cell::Cell;
use std::io;

use super::cursor::{Chunk, Cursor, Fingerprint, TAIL_LENGTH};
use super::handle::Handle;
use super::sink::{PartialLine, Sink, StreamId};
use crate::common::buffer::ReadBuffer;

/// The maximum that one call reads from one file.
pub(super) const SLICE_BYTES: u64 = 2 << 20;
/// No text starts with these bytes, not even UTF-16 without a BOM.
const HOLE_PREFIX: &[u8] = &[0; 4];
pub(super) const BOM_LENGTH: usize = 4;

thread_local! {
    static READ_BUFFER: Cell<ReadBuffer> = Cell::default();
}

#[derive(Clone)]
pub(super) struct Reader {
    pub position: Fingerprint,
    /// The file's first bytes, which identify a copy that ends before `position`.
    pub head: Vec<u8>,
    /// The BOM to use if `head` is empty or a hole: a writer that leaves a hole does not repeat its BOM.
    pub fallback_bom: Vec<u8>,
    /// At most a hole precedes `position`, so a truncation is undetectable and no copy can be identified.
    pub is_at_start: bool,
    stream: Option<StreamId>,
    replay: Option<Replay>,
}

/// The partial line before the position, which the sink lost when the previous process exited.
#[derive(Clone, Copy)]
struct Replay {
    partial_line: PartialLine,
    next_offset: u64,
}

/// The input of [`Reader::read_slice`].
pub(super) struct Slice<'a> {
    pub file: &'a Handle,
    pub file_size: u64,
    /// The reader's position, verified against `file`.
    pub cursor: Cursor,
    pub stream_name: Option<&'a str>,
    pub max_head_length: usize,
}

pub(super) enum SliceResult {
    CaughtUp,
    More,
    Diverged,
}

impl Reader {
    pub(super) fn new(position: Fingerprint, head: &[u8], fallback_bom: &[u8], partial_line: PartialLine) -> Self {
        let next_offset = position.offset.saturating_sub(partial_line.byte_count);
        Self {
            position,
            head: head.to_vec(),
            fallback_bom: fallback_bom.to_vec(),
            is_at_start: position.offset == 0,
            stream: None,
            replay: (next_offset < position.offset).then_some(Replay { partial_line, next_offset }),
        }
    }

    pub(super) fn from_cursor(cursor: &Cursor, max_head_length: usize) -> Self {
        Self::new(cursor.to_fingerprint(), take_prefix(cursor.head(), max_head_length), &[], PartialLine::default())
    }

    /// A reader that continues from `cursor`, where an earlier stream was closed. If that was inside a line, the start
    /// of the line is replayed.
    pub(super) fn after_closed_stream(file: &Handle, cursor: &Cursor, max_head_length: usize) -> io::Result<Self> {
        let (mut buffer, length) = ([0; TAIL_LENGTH], cursor.offset().min(TAIL_LENGTH as u64));
        let tail = file.read_at(cursor.offset() - length, &mut buffer[..length as usize])?;
        let line = tail.rsplit(|&byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or(tail);
        // In UTF-16LE, a NUL completes the line terminator.
        let is_utf16 = line.len() % 2 == 1 && line.starts_with(&[0]);
        let partial_line = PartialLine { byte_count: (line.len() - usize::from(is_utf16)) as u64, is_emitted: true };
        Ok(Self::new(cursor.to_fingerprint(), take_prefix(cursor.head(), max_head_length), &[], partial_line))
    }

    /// A reader for the same file after a truncation.
    pub(super) fn to_restarted(&self) -> Self {
        Self::new(Cursor::at_start().to_fingerprint(), &[], self.get_bom(), PartialLine::default())
    }

    pub(super) fn get_bom(&self) -> &[u8] {
        find_bom(&self.head).unwrap_or(&self.fallback_bom)
    }

    /// Whether a file of `size` bytes has bytes for the sink.
    pub(super) fn is_behind(&self, size: u64) -> bool {
        self.position.offset < size || self.replay.is_some()
    }

    pub(super) fn has_stream(&self) -> bool {
        self.stream.is_some()
    }

    /// Returns the stream that the caller must close, if one is open.
    pub(super) fn take_stream(&mut self) -> Option<StreamId> {
        self.replay = None;
        self.stream.take()
    }

    pub(super) fn get_partial_line(&self, query_sink: impl Fn(StreamId) -> PartialLine) -> PartialLine {
        self.replay.map(|replay| replay.partial_line).or_else(|| self.stream.map(query_sink)).unwrap_or_default()
    }

    /// Delivers up to [`SLICE_BYTES`] new bytes to `sink`.
    pub(super) fn read_slice(&mut self, mut slice: Slice, sink: &mut dyn Sink) -> io::Result<SliceResult> {
        let mut buffer = READ_BUFFER.take();
        let offset = slice.cursor.offset();
        let result = self.read_chunks(&mut slice, buffer.get_aligned(offset), sink);
        READ_BUFFER.set(buffer);
        self.position = slice.cursor.to_fingerprint();
        take_prefix(slice.cursor.head(), slice.max_head_length).clone_into(&mut self.head);
        if find_bom(&self.head).is_some() {
            self.fallback_bom.clear();
        }
        result
    }

    fn read_chunks(&mut self, slice: &mut Slice, buffer: &mut [u8], sink: &mut dyn Sink) -> io::Result<SliceResult> {
        if let Some(result) = self.replay_partial_line(slice, buffer, sink)? {
            return Ok(result);
        }
        if self.is_at_start
            && let Some(data_offset) = slice.file.find_data(0)
            && (slice.cursor.offset() + 1..slice.file_size).contains(&data_offset)
        {
            slice.cursor = Cursor::at_offset(slice.file, data_offset)?;
        }
        let end = slice.file_size.min(slice.cursor.offset() + SLICE_BYTES);
        while slice.cursor.offset() < end {
            let mut chunk = match slice.cursor.read_chunk(slice.file, end, buffer)? {
                Chunk::Bytes(chunk) => chunk,
                Chunk::End => return Ok(SliceResult::CaughtUp),
                Chunk::Diverged => return Ok(SliceResult::Diverged),
            };
            // A writer without O_APPEND keeps its offset through a truncation, which leaves NULs up to that offset.
            if self.is_at_start && slice.cursor.head().starts_with(HOLE_PREFIX) {
                let Some(text_start) = chunk.iter().position(|&byte| byte != 0) else { continue };
                chunk = &chunk[text_start..];
            }
            self.is_at_start = false;
            self.deliver_chunk(slice, slice.cursor.offset() - chunk.len() as u64, chunk, sink);
        }
        Ok(if end < slice.file_size { SliceResult::More } else { SliceResult::CaughtUp })
    }

    /// Delivers up to one slice of the partial line again. Returns `None` once all of it has been delivered.
    fn replay_partial_line(
        &mut self,
        slice: &Slice,
        buffer: &mut [u8],
        sink: &mut dyn Sink,
    ) -> io::Result<Option<SliceResult>> {
        let mut byte_count = 0;
        while let Some(Replay { partial_line, next_offset }) = self.replay {
            if byte_count >= SLICE_BYTES {
                return Ok(Some(SliceResult::More));
            }
            let length = (self.position.offset - next_offset).min(buffer.len() as u64);
            let chunk = slice.file.read_at(next_offset, &mut buffer[..length as usize])?;
            if chunk.len() as u64 != length || self.position.to_cursor(slice.file, slice.file.get_size()?)?.is_none() {
                return Ok(Some(SliceResult::Diverged));
            }
            let stream = self.deliver_chunk(slice, next_offset, chunk, sink);
            byte_count += length;
            let next_offset = next_offset + length;
            self.replay = (next_offset < self.position.offset).then_some(Replay { partial_line, next_offset });
            if self.replay.is_none() && partial_line.is_emitted {
                sink.finish_replay(stream);
            }
        }
        Ok(None)
    }

    fn deliver_chunk(&mut self, slice: &Slice, offset: u64, chunk: &[u8], sink: &mut dyn Sink) -> StreamId {
        let stream = *self.stream.get_or_insert_with(|| {
            let stream = StreamId::generate();
            let bom = find_bom(slice.cursor.head()).unwrap_or(&self.fallback_bom);
            sink.open_stream(stream, if offset > 0 { bom } else { &[] }, offset);
            if let Some(name) = slice.stream_name {
                sink.set_stream_name(stream, name);
            }
            stream
        });
        sink.push_bytes(stream, chunk);
        stream
    }
}

/// The bytes of `head` where a BOM would be, unless `head` is empty or a hole.
fn find_bom(head: &[u8]) -> Option<&[u8]> {
    (!head.is_empty() && !head.starts_with(HOLE_PREFIX)).then(|| take_prefix(head, BOM_LENGTH))
}

fn take_prefix(bytes: &[u8], max_length: usize) -> &[u8] {
    &bytes[..bytes.len().min(max_length)]
}
