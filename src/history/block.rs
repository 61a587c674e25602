//! A block: lines that are compressed together. Its text has no blank line and no CR, and each line ends in LF.
//! Its runs give the time and the file of each line.

use std::cell::OnceCell;
use std::ops::Range;

use memchr::{memchr_iter, memchr2_iter};

use super::encoding::{compress, push_sized, push_varint, take_sized, take_varint};
use super::frame::{EncodedFrame, Header, Section};
use super::query::Gap;
use crate::common::time::UnixMillis;

/// Consecutive lines with one time and one file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    /// The row after the run's last. A row is the position of a line in its block.
    pub end_row: u32,
    pub time: UnixMillis,
    /// 0 for no file, or else 1 more than an index in `Runs::files`.
    file_number: u32,
}

#[derive(Default)]
pub(super) struct Runs {
    pub runs: Vec<Run>,
    files: Vec<String>,
}

impl Runs {
    pub(super) fn get_run(&self, row: u32) -> &Run {
        &self.runs[self.runs.partition_point(|run| run.end_row <= row)]
    }

    pub(super) fn get_file(&self, run: &Run) -> Option<&str> {
        Some(&self.files[(run.file_number as usize).checked_sub(1)?])
    }

    /// Splits the ascending `rows` by run.
    pub(super) fn split_rows<'a>(&'a self, mut rows: &'a [u32]) -> impl Iterator<Item = (UnixMillis, &'a [u32])> {
        self.runs.iter().filter_map(move |run| {
            let count = rows.iter().take_while(|row| **row < run.end_row).count();
            rows.split_off(..count).filter(|rows| !rows.is_empty()).map(|rows| (run.time, rows))
        })
    }

    fn get_line_count(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.end_row)
    }

    fn push_run(&mut self, line_count: u32, time: UnixMillis, file: Option<&str>) {
        let file_number = file.map_or(0, |file| {
            let index = self.files.iter().rposition(|known| known == file).unwrap_or_else(|| {
                self.files.push(file.into());
                self.files.len() - 1
            });
            index as u32 + 1
        });
        let end_row = self.get_line_count() + line_count;
        self.runs.pop_if(|last| (last.time, last.file_number) == (time, file_number));
        self.runs.push(Run { end_row, time, file_number });
    }

    fn encode(&self, min_time: UnixMillis) -> Vec<u8> {
        let mut bytes = Vec::new();
        push_varint(&mut bytes, self.files.len() as u64);
        self.files.iter().for_each(|file| push_sized(&mut bytes, file.as_bytes()));
        let (mut row, mut time) = (0, min_time);
        for run in &self.runs {
            push_varint(&mut bytes, (run.end_row - row).into());
            push_varint(&mut bytes, run.time.0.wrapping_sub(time.0) as u64);
            push_varint(&mut bytes, run.file_number.into());
            (row, time) = (run.end_row, run.time);
        }
        bytes
    }

    pub(super) fn decode(mut bytes: &[u8], header: &Header) -> Option<Self> {
        let file_count = take_varint(&mut bytes)?;
        let files = (0..file_count).map(|_| Some(str::from_utf8(take_sized(&mut bytes)?).ok()?.to_owned()));
        let mut decoded = Self { files: files.collect::<Option<_>>()?, runs: Vec::with_capacity(bytes.len() / 3) };
        let (mut end_row, mut time) = (0_u32, header.min_time);
        while !bytes.is_empty() {
            end_row = end_row.checked_add(take_varint(&mut bytes)?.try_into().ok()?)?;
            time.0 = time.0.wrapping_add(take_varint(&mut bytes)? as i64);
            let file_number = take_varint(&mut bytes).filter(|number| *number <= file_count)? as u32;
            decoded.runs.push(Run { end_row, time, file_number });
        }
        (u64::from(end_row) == header.line_count).then_some(decoded)
    }
}

#[derive(Default)]
pub(super) struct BlockText {
    bytes: Vec<u8>,
    /// The offset of each LF. A search for a pattern does not need them.
    line_ends: OnceCell<Vec<u32>>,
}

impl BlockText {
    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn as_mut_buffer(&mut self) -> &mut Vec<u8> {
        self.line_ends.take();
        &mut self.bytes
    }

    /// Empty if the text has no such row.
    pub(super) fn get_line(&self, row: u32) -> &str {
        let ends = self.line_ends.get_or_init(|| memchr_iter(b'\n', &self.bytes).map(|end| end as u32).collect());
        let Some(&end) = ends.get(row as usize) else { return "" };
        self.get_text(row.checked_sub(1).map_or(0, |previous| ends[previous as usize] as usize + 1)..end as usize)
    }

    pub(super) fn get_text(&self, range: Range<usize>) -> &str {
        simdutf8::basic::from_utf8(&self.bytes[range]).unwrap_or_default()
    }
}

/// Converts lines and gaps to frames.
pub(super) struct FrameBuilder {
    max_text_bytes: usize,
    text: Vec<u8>,
    runs: Runs,
    frames: Vec<EncodedFrame>,
}

impl FrameBuilder {
    pub(super) fn new(max_text_bytes: usize) -> Self {
        Self { max_text_bytes, text: Vec::new(), runs: Runs::default(), frames: Vec::new() }
    }

    pub(super) fn push_lines(&mut self, time: UnixMillis, file: Option<&str>, lines: &str) {
        let bytes = lines.as_bytes();
        let (mut start, mut line_count) = (0, 0);
        for end in memchr2_iter(b'\n', b'\r', bytes).chain([bytes.len()]) {
            let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
            if line.trim_ascii_start().is_empty() {
                continue;
            }
            self.text.extend_from_slice(line);
            self.text.push(b'\n');
            line_count += 1;
            if self.text.len() >= self.max_text_bytes {
                self.runs.push_run(std::mem::take(&mut line_count), time, file);
                self.finish_block();
            }
        }
        if line_count > 0 {
            self.runs.push_run(line_count, time, file);
        }
    }

    pub(super) fn push_gap(&mut self, gap: Gap) {
        self.finish_block();
        self.frames.push(EncodedFrame::from_gap(gap));
    }

    pub(super) fn push_frames(&mut self, frames: Vec<EncodedFrame>) {
        self.finish_block();
        self.frames.extend(frames);
    }

    pub(super) fn finish(mut self) -> Vec<EncodedFrame> {
        self.finish_block();
        self.frames
    }

    fn finish_block(&mut self) {
        let block_runs = std::mem::take(&mut self.runs);
        let times = block_runs.runs.iter().map(|run| run.time);
        let Some((min_time, max_time)) = times.clone().min().zip(times.max()) else { return };
        let (runs, mut text) = (compress(&block_runs.encode(min_time)), compress(&self.text));
        text.shrink_to_fit();
        let header = Header {
            line_count: block_runs.get_line_count().into(),
            min_time,
            max_time,
            text_bytes: self.text.len() as u32,
            runs: Section::from_bytes(&runs),
            text: Section::from_bytes(&text),
            ..Header::default()
        };
        self.frames.push(EncodedFrame { header, runs, text });
        self.text.clear();
    }
}
