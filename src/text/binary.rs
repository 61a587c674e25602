//! Finds the regions of a byte stream that are binary data, and the text inside them.
//!
//! NULs and invalid bytes occur in text too, so the evidence is a variety of control bytes that text has no use for.

use memchr::{memchr, memrchr};

use super::mixed_encoding::{find_utf16_line, starts_as_utf16le};

/// Data is binary if a window of this size has this many different unused control bytes, and a NUL or an invalid byte.
const WINDOW_BYTES: usize = 256;
const MIN_DISTINCT_CONTROLS: u32 = 4;

/// How far binary data extends on each side of its control bytes, if it is not UTF-8.
const MARGIN_BYTES: usize = 64;

/// A region ends at this many bytes with no control byte. An executable's help text must not end it.
const MIN_TEXT_BYTES: usize = 256;
const MIN_TEXT_BYTES_IN_BINARY_FILE: usize = 16 * 1024;

/// Random data often has shorter runs of text.
const MIN_STRING_BYTES: usize = 4;
const MIN_MESSAGE_BYTES: usize = 16;

/// A line with raw bytes is text if it has at most this size, and starts with this much ASCII text.
const MAX_LOG_LINE_BYTES: usize = 1024;
const MIN_LOG_PREFIX_BYTES: usize = 8;

/// A binary region that is being read.
#[derive(Clone, Copy)]
pub(super) struct BinaryRegion {
    /// The stream starts with it, so text inside it is data and not part of a log.
    pub is_file: bool,
    pub is_utf8: bool,
}

/// Where the binary data in some bytes ends.
pub(super) enum RegionEnd {
    /// Text starts at this offset.
    Text(usize),
    /// More bytes are needed to classify those from this offset.
    Undecided(usize),
}

impl BinaryRegion {
    /// The length of the text that precedes the data on its first line, if it is long enough not to be random.
    pub(super) fn get_leading_text_length(self, bytes: &[u8], is_line_open: bool) -> usize {
        let length = list_strings(bytes).next().map_or(0, str::len);
        let min_length = if self.is_file { MIN_MESSAGE_BYTES } else { MIN_STRING_BYTES };
        if length >= min_length || is_line_open { length } else { 0 }
    }

    pub(super) fn find_end(self, bytes: &[u8], is_final: bool) -> RegionEnd {
        let min_text_bytes = if self.is_file { MIN_TEXT_BYTES_IN_BINARY_FILE } else { MIN_TEXT_BYTES };
        let mut start = 0;
        while let Some(last) = bytes[start..].iter().take(min_text_bytes).rposition(|&byte| is_separator(byte)) {
            start += last + 1;
        }
        let is_long = bytes.len() - start >= min_text_bytes;
        let text_start = start + if self.is_utf8 { find_invalid_end(&bytes[start..]) } else { 0 };
        let text = &bytes[text_start..];
        let is_complete =
            if text.ends_with(b"\n") { text.len() >= 3 } else { is_final && text.len() >= MIN_MESSAGE_BYTES };
        if is_long || (is_complete && (!self.is_utf8 || str::from_utf8(text).is_ok())) {
            RegionEnd::Text(text_start)
        } else {
            RegionEnd::Undecided(if is_final { bytes.len() } else { start })
        }
    }

    /// Whether `string`, from inside the region, is a part of the log around it.
    pub(super) fn is_log_text(self, string: &str) -> bool {
        let has_whole_line =
            string.split_inclusive('\n').skip(1).any(|line| line.len() > MIN_STRING_BYTES && line.ends_with('\n'));
        !self.is_file && (has_whole_line || (string.len() >= MIN_MESSAGE_BYTES && string.contains('\n')))
    }
}

/// The start of the first line of `bytes` that has binary data.
pub(super) fn find_binary_start(bytes: &[u8], is_utf8: bool, is_stream_start: bool) -> Option<usize> {
    let mut offset = 0;
    loop {
        offset += find_unused_control(&bytes[offset..])?;
        let window = &bytes[offset..bytes.len().min(offset + WINDOW_BYTES)];
        let controls = window.iter().filter(|&&byte| is_unused_control(byte)).fold(0_u32, |set, byte| set | 1 << byte);
        let is_invalid = || str::from_utf8(window).is_err_and(|error| error.error_len().is_some());
        if controls.count_ones() >= MIN_DISTINCT_CONTROLS && (window.contains(&0) || is_invalid()) {
            let Some(end) = find_log_line_end(bytes, offset, is_utf8) else { break };
            offset = end;
        } else {
            offset += window.len().div_ceil(2);
        }
    }
    let find_line_start = |offset| memrchr(b'\n', &bytes[..offset]).map_or(0, |newline| newline + 1);
    let line_start = find_line_start(offset);
    // Chinese text in UTF-16 has every control byte.
    let is_utf16 = starts_as_utf16le(&bytes[line_start..])
        || find_utf16_line(bytes, is_stream_start).is_some_and(|(start, _)| start <= offset);
    // The data may have a newline before its first control byte.
    let margin_start = offset.saturating_sub(MARGIN_BYTES);
    let margin_start = margin_start
        + bytes[margin_start..offset]
            .iter()
            .take(if margin_start > 0 { 3 } else { 0 })
            .take_while(|&&byte| byte & 0xC0 == 0x80)
            .count();
    let valid_length = bytes[margin_start..offset].utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
    (!is_utf16).then(|| if is_utf8 { find_line_start(margin_start + valid_length) } else { line_start })
}

/// The end of the line around `offset`, if that is a log's line which quotes a few raw bytes, such as a bad request.
/// It is read as text, so that a pattern can match across those bytes and the lines around it are unaffected.
fn find_log_line_end(bytes: &[u8], offset: usize, is_utf8: bool) -> Option<usize> {
    let search_start = offset.saturating_sub(MAX_LOG_LINE_BYTES);
    let start = memrchr(b'\n', &bytes[search_start..offset]).map_or(search_start, |newline| search_start + newline + 1);
    let end = offset + 1 + memchr(b'\n', &bytes[offset..bytes.len().min(start + MAX_LOG_LINE_BYTES)])?;
    let starts_as_text = |start: usize| {
        let head = bytes.get(start..start + MIN_LOG_PREFIX_BYTES);
        head.is_some_and(|head| head.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t' | 0x1B)))
    };
    let next = &bytes[end..bytes.len().min(end + MARGIN_BYTES)];
    let is_invalid = is_utf8 && str::from_utf8(next).is_err_and(|error| error.error_len().is_some());
    let is_next_text = starts_as_text(end) || !(is_invalid || next.iter().any(|&byte| is_separator(byte)));
    (starts_as_text(start) && is_next_text).then_some(end)
}

/// The runs of text in binary `bytes` that are long enough to be searched.
pub(super) fn list_searchable_strings(bytes: &[u8]) -> impl Iterator<Item = &str> {
    list_strings(bytes).filter(|string| string.len() >= MIN_STRING_BYTES)
}

pub(super) fn find_unused_control(bytes: &[u8]) -> Option<usize> {
    let is_text =
        |block: &&[u8; 32]| !block.iter().fold(false, |has_control, &byte| has_control | is_unused_control(byte));
    let skipped = 32 * bytes.as_chunks().0.iter().take_while(is_text).count();
    bytes[skipped..].iter().position(|&byte| is_unused_control(byte)).map(|offset| skipped + offset)
}

fn list_strings(bytes: &[u8]) -> impl Iterator<Item = &str> {
    let split_run = |run| <[u8]>::utf8_chunks(run).map(|chunk| chunk.valid()).chain([""]);
    bytes.split(|&byte| is_separator(byte)).flat_map(split_run)
}

/// The offset after the last invalid byte in the margin at the start of `bytes`.
fn find_invalid_end(bytes: &[u8]) -> usize {
    let (mut offset, mut end) = (0, 0);
    for chunk in bytes[..bytes.len().min(MARGIN_BYTES + 4)].utf8_chunks() {
        offset += chunk.valid().len();
        if offset >= MARGIN_BYTES || chunk.invalid().is_empty() {
            break;
        }
        offset += chunk.invalid().len();
        end = offset;
    }
    end
}

/// A C0 control other than NUL, ESC and those from BEL to SI.
fn is_unused_control(byte: u8) -> bool {
    (byte.wrapping_sub(1) < 6) | ((byte.wrapping_sub(0x10) < 0x10) & (byte != 0x1B))
}

fn is_separator(byte: u8) -> bool {
    byte == 0 || is_unused_control(byte)
}
