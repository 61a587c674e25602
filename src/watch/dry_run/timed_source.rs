//! Finite input as a [`Source`] whose lines arrive on a virtual clock.

use std::io::{self, BufRead, ErrorKind, Read};
use std::time::{Duration, Instant};

use encoding_rs::{Decoder, UTF_8, UTF_16LE};

use crate::common::time::UnixMillis;
use crate::host::ProcessExit;
use crate::tail::StreamId;
use crate::text::time::LogClock;
use crate::text::{Encoding, starts_as_utf16le};
use crate::watch::end_reason::EndReason;
use crate::watch::source::{ReadStatus, Source, SourceSink};

/// The size of one read. A longer line is read in parts, and only the first is searched for a timestamp.
const CHUNK_BYTES: usize = 64 << 10;
const NO_TIMESTAMP_CAUSE: &str = "no line has a timestamp, such as 2027-01-02T15:04:05Z, at its start or in a `time` \
    field. Give --interval-ms to replay its lines at a fixed rate";

/// Converts the input to UTF-8, so that its newlines and timestamps can be found. Other UTF-8 input is left as it is,
/// valid or not, for the scanner to judge.
struct Utf8Input {
    input: Box<dyn Read + Send>,
    decoder: Option<Decoder>,
    has_ended: bool,
    buffer: Vec<u8>,
    offset: usize,
}

impl Utf8Input {
    fn new(mut input: Box<dyn Read + Send>, encoding: Option<Encoding>) -> io::Result<Self> {
        let mut head = Vec::new();
        input.by_ref().take(4).read_to_end(&mut head)?;
        let declared = encoding.and_then(|encoding| encoding_rs::Encoding::for_label(encoding.name().as_bytes()));
        let fallback = if starts_as_utf16le(&head) { UTF_16LE } else { declared.unwrap_or(UTF_8) };
        let (encoding, bom_length) = encoding_rs::Encoding::for_bom(&head).unwrap_or((fallback, 0));
        let decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        let input = Box::new(io::Cursor::new(head.split_off(bom_length)).chain(input));
        Ok(Self { input, decoder, has_ended: false, buffer: Vec::new(), offset: 0 })
    }

    /// Appends a line that ends in LF, CRLF or CR to the empty `line`, or about [`CHUNK_BYTES`] of a longer one.
    fn read_line_bytes(&mut self, line: &mut Vec<u8>) -> io::Result<()> {
        while line.len() < CHUNK_BYTES && !line.ends_with(b"\n") {
            let available = self.fill_buf()?;
            let length = match line.last() {
                Some(b'\r') => usize::from(available.starts_with(b"\n")),
                _ => memchr::memchr2(b'\n', b'\r', available).map_or(available.len(), |offset| offset + 1),
            };
            if length == 0 {
                break;
            }
            line.extend(&available[..length]);
            self.consume(length);
        }
        Ok(())
    }
}

impl BufRead for Utf8Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.offset == self.buffer.len() && !self.has_ended {
            self.buffer.clear();
            self.offset = 0;
            self.has_ended = self.input.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.buffer)? < CHUNK_BYTES;
            if let Some(decoder) = &mut self.decoder {
                let capacity = decoder.max_utf8_buffer_length(self.buffer.len()).ok_or(ErrorKind::OutOfMemory)?;
                let mut text = String::with_capacity(capacity);
                let _all_read = decoder.decode_to_string(&self.buffer, &mut text, self.has_ended);
                self.buffer = text.into_bytes();
            }
        }
        Ok(&self.buffer[self.offset..])
    }

    fn consume(&mut self, byte_count: usize) {
        self.offset += byte_count;
    }
}

impl Read for Utf8Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|byte_count| self.consume(*byte_count))
    }
}

pub(super) struct TimedSource {
    input: Utf8Input,
    start: Instant,
    /// If set, lines arrive at this interval, and their timestamps are ignored.
    interval: Option<Duration>,
    clock: LogClock,
    /// The next line, or a part of it. It is empty at the end of the input.
    next_line: Vec<u8>,
    /// From `start` to the arrival of `next_line`.
    next_offset: Duration,
    chunk: Vec<u8>,
    stream: Option<StreamId>,
}

impl TimedSource {
    /// The first line arrives at `start`. The source yields UTF-8, whatever `encoding` is.
    pub(super) fn new(
        input: Box<dyn Read + Send>,
        encoding: Option<Encoding>,
        interval: Option<Duration>,
        start: Instant,
    ) -> io::Result<Self> {
        let (input, clock) = (Utf8Input::new(input, encoding)?, LogClock::new(UnixMillis::now()));
        let (next_line, next_offset, chunk, stream) = Default::default();
        let mut source = Self { input, start, interval, clock, next_line, next_offset, chunk, stream };
        source.read_next_line()?;
        Ok(source)
    }

    /// The timestamp of the first line, if it has one.
    pub(super) fn get_start_time(&self) -> Option<UnixMillis> {
        self.clock.start
    }

    fn read_next_line(&mut self) -> io::Result<()> {
        let (is_first, is_after_newline) =
            (self.next_line.is_empty(), matches!(self.next_line[..], [.., b'\n' | b'\r']));
        self.next_line.clear();
        self.input.read_line_bytes(&mut self.next_line)?;
        match self.interval {
            None if is_first || is_after_newline => self.next_offset = self.clock.advance_to_line(&self.next_line),
            Some(interval) if is_after_newline => self.next_offset += interval,
            _ => {}
        }
        Ok(())
    }

    fn collect_due_lines(&mut self, now: Instant) -> io::Result<ReadStatus> {
        while !self.next_line.is_empty() {
            if self.next_offset > now - self.start {
                return Ok(ReadStatus::Idle(Some(self.start + self.next_offset)));
            }
            if self.chunk.len() >= CHUNK_BYTES {
                return Ok(ReadStatus::More);
            }
            self.chunk.extend(&self.next_line);
            self.read_next_line()?;
        }
        let is_empty = self.stream.is_none() && self.chunk.is_empty();
        Ok(ReadStatus::Ended(match is_empty || self.interval.is_some() || self.clock.start.is_some() {
            true => EndReason::Exited(ProcessExit::Code { code: 0 }),
            false => EndReason::Refused(NO_TIMESTAMP_CAUSE.into()),
        }))
    }
}

impl Source for TimedSource {
    fn read(&mut self, now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        self.chunk.clear();
        let status = self.collect_due_lines(now);
        if !self.chunk.is_empty() {
            sink.push(&mut self.stream, &self.chunk);
        }
        status.unwrap_or_else(|error| ReadStatus::Ended(EndReason::Refused(error.to_string())))
    }

    fn get_status(&self) -> String {
        "The file is still being followed.".into()
    }
}
