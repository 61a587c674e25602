//! Unwraps the records of Docker's json-file driver and of CRI runtimes, and joins those that hold parts of one line.
//!
//! It works on bytes, because a runtime may split a line inside a character.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem;

use memchr::memchr;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// A stream is not examined further if it has no record in this many lines or bytes.
const MAX_PROBE_LINES: usize = 8;
const MAX_PROBE_BYTES: u64 = 128 * 1024;
/// A record holds 16 KiB, which escapes can make six times as long.
const MAX_RECORD_BYTES: usize = 256 * 1024;
/// An unfinished line is ended when this much of the other pipe's output waits for it.
const MAX_QUEUED_BYTES: usize = 256 * 1024;
const MAX_BOUNDARIES: usize = 1024;

const DOCKER_START: &[u8] = b"{\"log\":\"";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pipe {
    Stdout,
    Stderr,
}

/// Any other key means that the line is an application's own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DockerRecord<'a> {
    #[serde(borrow)]
    log: Cow<'a, str>,
    stream: Pipe,
    #[serde(rename = "time")]
    _time: IgnoredAny,
    #[serde(rename = "attrs", default)]
    _attributes: IgnoredAny,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Format {
    #[default]
    Unknown,
    Plain,
    Wrapped,
}

/// A point between two lines of the input at which no line of the output is unfinished.
#[derive(Clone, Copy, Default)]
struct Boundary {
    input_offset: u64,
    output_offset: u64,
}

#[derive(Default)]
pub(super) struct Unwrapper {
    format: Format,
    line_count: usize,
    /// The start of a line that may be a record.
    partial_record: Vec<u8>,
    /// The current line of the input is known not to be a record.
    is_in_plain_line: bool,
    /// The pipe whose line is unfinished in the output.
    open_pipe: Option<Pipe>,
    /// The other pipe's text, which follows that line.
    queue: Vec<u8>,
    input_offset: u64,
    output_offset: u64,
    /// The boundaries from which a scanner may have to resume. If there is none, that is the start.
    boundaries: VecDeque<Boundary>,
}

impl Unwrapper {
    /// Returns the next bytes of the unwrapped stream. Lines that are no records are unchanged.
    pub(super) fn push<'a>(&mut self, mut bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.format == Format::Plain {
            return Cow::Borrowed(bytes);
        }
        let mut output = Vec::with_capacity(bytes.len());
        while !bytes.is_empty() {
            let is_line_start = self.partial_record.is_empty() && !self.is_in_plain_line;
            let is_probed = self.line_count >= MAX_PROBE_LINES || self.input_offset > MAX_PROBE_BYTES;
            if self.format == Format::Unknown && is_probed && (is_line_start || self.is_in_plain_line) {
                *self = Self { format: Format::Plain, ..Self::default() };
                output.extend(bytes);
                break;
            }
            let piece;
            (piece, bytes) = bytes.split_at(memchr(b'\n', bytes).map_or(bytes.len(), |offset| offset + 1));
            self.push_piece(piece, &mut output);
        }
        self.output_offset += output.len() as u64;
        Cow::Owned(output)
    }

    /// Whether [`Self::flush`] would return bytes.
    pub(super) fn has_withheld_bytes(&self) -> bool {
        !self.queue.is_empty() || (self.format == Format::Unknown && !self.partial_record.is_empty())
    }

    /// Returns the text that waits for the end of another line. Unless `is_final`, a partial record still waits.
    pub(super) fn flush(&mut self, is_final: bool) -> Vec<u8> {
        let mut output = Vec::new();
        if !self.partial_record.is_empty() && (is_final || self.format == Format::Unknown) {
            let line = mem::take(&mut self.partial_record);
            self.is_in_plain_line = !self.unwrap_record(&line, &mut output);
            if self.is_in_plain_line {
                self.write_plain_text(&line, &mut output);
            }
        }
        if !self.queue.is_empty() {
            self.end_open_line(&mut output);
        }
        self.output_offset += output.len() as u64;
        if is_final {
            self.open_pipe = None;
            self.boundaries = [Boundary { input_offset: self.input_offset, output_offset: self.output_offset }].into();
        }
        output
    }

    /// The number of input bytes from which the last `output_bytes` of the output can be produced again.
    pub(super) fn get_buffered_bytes(&self, output_bytes: u64) -> u64 {
        if self.format != Format::Wrapped {
            return output_bytes + self.partial_record.len() as u64;
        }
        self.input_offset - self.find_boundary(output_bytes).map_or(0, |index| self.boundaries[index].input_offset)
    }

    /// Records that no more than the last `output_bytes` of the output will have to be produced again.
    pub(super) fn trim_boundaries(&mut self, output_bytes: u64) {
        self.boundaries.drain(..self.find_boundary(output_bytes).unwrap_or(0));
        if self.boundaries.len() > MAX_BOUNDARIES {
            self.boundaries.drain(1..self.boundaries.len() - MAX_BOUNDARIES / 2);
        }
        self.boundaries.shrink_to(MAX_PROBE_LINES);
    }

    fn find_boundary(&self, output_bytes: u64) -> Option<usize> {
        let offset = self.output_offset.saturating_sub(output_bytes);
        self.boundaries.iter().rposition(|boundary| boundary.output_offset <= offset)
    }

    /// `piece` has no newline except as its last byte.
    fn push_piece(&mut self, piece: &[u8], output: &mut Vec<u8>) {
        let is_line_end = piece.ends_with(b"\n");
        self.input_offset += piece.len() as u64;
        if self.is_in_plain_line {
            output.extend(piece);
        } else {
            let mut line = Cow::Borrowed(piece);
            if !self.partial_record.is_empty() {
                self.partial_record.extend(piece);
                line = Cow::Owned(mem::take(&mut self.partial_record));
            }
            let is_candidate = line.len() <= MAX_RECORD_BYTES && can_start_record(&line);
            if is_candidate && !is_line_end {
                return self.partial_record = line.into_owned();
            }
            if !(is_candidate && self.unwrap_record(&line[..line.len() - 1], output)) {
                self.write_plain_text(&line, output);
            }
        }
        self.is_in_plain_line = !is_line_end;
        self.line_count += usize::from(is_line_end);
        if is_line_end && self.open_pipe.is_none() {
            let output_offset = self.output_offset + output.len() as u64;
            self.boundaries.push_back(Boundary { input_offset: self.input_offset, output_offset });
        }
    }

    /// Returns false if `line`, which has no newline, is not a record.
    fn unwrap_record(&mut self, line: &[u8], output: &mut Vec<u8>) -> bool {
        if line.starts_with(DOCKER_START) {
            let Ok(record) = serde_json::from_slice::<DockerRecord<'_>>(line) else { return false };
            self.write_text(record.stream, record.log.as_bytes(), false, output);
        } else {
            let Some((pipe, is_full, text)) = parse_cri_record(line) else { return false };
            self.write_text(pipe, text, is_full, output);
        }
        self.format = Format::Wrapped;
        true
    }

    fn write_text(&mut self, pipe: Pipe, text: &[u8], adds_newline: bool, output: &mut Vec<u8>) {
        let is_queued = self.open_pipe.is_some_and(|open_pipe| open_pipe != pipe);
        let target = if is_queued { &mut self.queue } else { &mut *output };
        target.extend(text);
        target.extend(adds_newline.then_some(b'\n'));
        if is_queued {
            if self.queue.len() > MAX_QUEUED_BYTES {
                self.end_open_line(output);
            }
        } else if adds_newline || text.ends_with(b"\n") {
            self.write_queue(pipe, output);
        } else if !text.is_empty() {
            self.open_pipe = Some(pipe);
        }
    }

    fn write_plain_text(&mut self, text: &[u8], output: &mut Vec<u8>) {
        while self.open_pipe.is_some() {
            self.end_open_line(output);
        }
        output.extend(text);
    }

    fn end_open_line(&mut self, output: &mut Vec<u8>) {
        if let Some(pipe) = self.open_pipe {
            output.push(b'\n');
            self.write_queue(pipe, output);
        }
    }

    /// Follows the end of a line of `pipe`.
    fn write_queue(&mut self, pipe: Pipe, output: &mut Vec<u8>) {
        let other_pipe = if pipe == Pipe::Stdout { Pipe::Stderr } else { Pipe::Stdout };
        self.open_pipe = self.queue.last().is_some_and(|&byte| byte != b'\n').then_some(other_pipe);
        output.append(&mut mem::take(&mut self.queue));
    }
}

/// Whether `bytes` are a record or the start of one, as far as its first fields show.
fn can_start_record(bytes: &[u8]) -> bool {
    let overlaps = |bytes: &[u8], start: &[u8]| bytes.starts_with(start) || start.starts_with(bytes);
    let is_date = bytes
        .iter()
        .zip(b"0000-00-00T")
        .all(|(&byte, &shape)| byte == shape || (shape == b'0' && byte.is_ascii_digit()));
    let rest = &bytes[bytes.iter().take(40).take_while(|byte| matches!(byte, b'+'..=b':' | b'T' | b'Z')).count()..];
    overlaps(bytes, DOCKER_START) || (is_date && (overlaps(rest, b" stdout ") || overlaps(rest, b" stderr ")))
}

/// `<time> <pipe> <P or F> <text>`. `F` marks the last part of a line.
fn parse_cri_record(line: &[u8]) -> Option<(Pipe, bool, &[u8])> {
    let mut fields = line.splitn(4, |&byte| byte == b' ').skip(1);
    let pipe = if fields.next()? == b"stdout" { Pipe::Stdout } else { Pipe::Stderr };
    let ([tag @ (b'P' | b'F')] | [tag @ (b'P' | b'F'), b':', ..]) = fields.next()? else { return None };
    Some((pipe, *tag == b'F', fields.next().unwrap_or_default()))
}
