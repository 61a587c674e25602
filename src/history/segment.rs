//! Reads a segment: a file of frames that is only appended to, or replaced whole.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use memchr::memmem;

use super::block::{BlockText, Runs};
use super::encoding::{compute_checksum, decompress};
use super::frame::{HEADER_BYTES, Header, MAGIC, Section};

const READ_BUFFER_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub header: Header,
    offset: u64,
    /// Bytes that are no frame precede this one.
    pub follows_damage: bool,
}

#[derive(Default)]
pub(super) struct FrameList {
    pub frames: Vec<Frame>,
    /// The file's length without a last frame that is incomplete.
    pub complete_bytes: u64,
    pub ends_in_damage: bool,
}

impl FrameList {
    pub(super) fn get_end_index(&self) -> Option<u64> {
        self.frames.last().map(|frame| frame.header.get_indices().end)
    }
}

pub(super) struct SegmentReader {
    file: BufReader<File>,
    /// None after a failed read.
    position: Option<u64>,
    compressed: Vec<u8>,
}

impl SegmentReader {
    pub(super) fn open(path: &Path) -> io::Result<(Self, FrameList)> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let file = BufReader::with_capacity(READ_BUFFER_BYTES, file);
        let mut reader = Self { file, position: Some(0), compressed: Vec::new() };
        let frames = reader.list_frames(length)?;
        Ok((reader, frames))
    }

    /// None if the runs are damaged.
    pub(super) fn read_runs(&mut self, frame: &Frame) -> Option<Runs> {
        let mut bytes = Vec::new();
        self.read_section(frame.offset + HEADER_BYTES as u64, frame.header.runs, &mut bytes)?;
        Runs::decode(&bytes, &frame.header)
    }

    /// None if the text is damaged.
    pub(super) fn read_text(&mut self, frame: &Frame, text: &mut BlockText) -> Option<()> {
        let offset = frame.offset + HEADER_BYTES as u64 + u64::from(frame.header.runs.length);
        self.read_section(offset, frame.header.text, text.as_mut_buffer())
    }

    fn read_section(&mut self, offset: u64, section: Section, output: &mut Vec<u8>) -> Option<()> {
        let bytes = self.read_bytes(offset, section.length as usize).ok()?;
        (compute_checksum(bytes) == section.checksum).then(|| decompress(bytes, output))?
    }

    fn read_bytes(&mut self, offset: u64, length: usize) -> io::Result<&[u8]> {
        match self.position.take() {
            Some(position) => self.file.seek_relative(offset as i64 - position as i64)?,
            None => _ = self.file.seek(SeekFrom::Start(offset))?,
        }
        if self.compressed.len() < length {
            self.compressed.resize(length, 0);
        }
        self.file.read_exact(&mut self.compressed[..length])?;
        self.position = Some(offset + length as u64);
        Ok(&self.compressed[..length])
    }

    fn list_frames(&mut self, length: u64) -> io::Result<FrameList> {
        let mut list = FrameList::default();
        while list.complete_bytes + HEADER_BYTES as u64 <= length {
            let offset = list.complete_bytes;
            let bytes = match self.read_bytes(offset, HEADER_BYTES) {
                // A writer removed an incomplete frame.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                result => result?,
            };
            match Header::decode(bytes) {
                Some(header) if offset + header.get_frame_bytes() > length => break,
                Some(header) => {
                    let follows_damage = std::mem::take(&mut list.ends_in_damage);
                    list.frames.push(Frame { header, offset, follows_damage });
                    list.complete_bytes += header.get_frame_bytes();
                }
                None => {
                    let rest = self.read_bytes(offset, (length - offset) as usize)?;
                    let is_header = |start: &usize| Header::decode(&rest[*start..]).is_some();
                    list.complete_bytes += memmem::find_iter(rest, &MAGIC).find(is_header).unwrap_or(rest.len()) as u64;
                    list.ends_in_damage = true;
                }
            }
        }
        Ok(list)
    }
}
