//! Decodes a byte stream to UTF-8, and tracks the raw offset at which the last line ended.

use encoding_rs::{CoderResult, UTF_8, UTF_16BE, UTF_16LE};
use memchr::{memchr, memchr_iter, memrchr, memrchr2_iter};

use super::binary::{BinaryRegion, RegionEnd, find_binary_start, find_unused_control, list_searchable_strings};
use super::control_scan::{ControlCharKind, classify_controls};
use super::line::ScanWarning;
use super::mixed_encoding::{LineEncoding, classify_line, find_utf16_line, starts_as_utf16le};

/// The maximum size of a decoded chunk: small enough to stay in the CPU cache through all stages.
pub(super) const MAX_CHUNK_BYTES: usize = 64 * 1024;

const BOMS: [&[u8]; 3] = [b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF"];

/// The maximum number of bytes that follow the first byte of a character.
const MAX_CONTINUATION_BYTES: u64 = 3;

/// How many of a chunk's last carriage returns are decoded one at a time, so that their offsets are known.
const MAX_TRACKED_RETURNS: usize = 16;

/// A text encoding of the WHATWG Encoding Standard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Encoding(&'static encoding_rs::Encoding);

impl Encoding {
    /// `None` for an unknown `label`, and for the labels of the standard's "replacement" encoding.
    pub(crate) fn for_label(label: &str) -> Option<Self> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self)
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.name()
    }
}

pub(super) struct DecodedText<'a> {
    pub text: &'a str,
    pub controls: ControlCharKind,
    /// The raw offset after the last newline or carriage return before `text`.
    pub line_start: u64,
    /// `text` is a string inside binary data, which is of interest only if it matches a pattern.
    pub is_embedded: bool,
}

/// Complete lines of a chunk that are already UTF-8.
struct Utf8Block<'a> {
    start: usize,
    text: &'a str,
    controls: ControlCharKind,
}

/// Decodes one stream. A BOM is emitted as U+FEFF, which the next stage strips at any position.
pub(super) struct Decoder {
    inner: encoding_rs::Decoder,
    /// The encoding of lines that are appended to UTF-16.
    byte_encoding: &'static encoding_rs::Encoding,
    /// All bytes of the stream, while they are a proper prefix of a BOM.
    bom_prefix: Option<Vec<u8>>,
    /// The bytes after `position`, while they may start a line in either UTF-16 or `byte_encoding`, or may be either
    /// text or the rest of `binary_region`.
    undecided: Vec<u8>,
    binary_region: Option<BinaryRegion>,
    has_skipped_binary: bool,
    /// Where decoding started. Like `position` and `line_start`, an offset from the first byte of the stream.
    start_offset: u64,
    position: u64,
    line_start: u64,
    /// 1 if UTF-16 code units start at odd offsets.
    unit_parity: u64,
    previous_byte: u8,
    has_replaced: bool,
    has_changed_encoding: bool,
    /// Each kind is added once.
    pub warnings: Vec<ScanWarning>,
}

impl Decoder {
    /// Starts decoding at `offset`. `head` is the first bytes of the stream.
    pub(super) fn new(encoding: Option<Encoding>, head: &[u8], offset: u64) -> Self {
        let configured = encoding.map_or(UTF_8, |encoding| encoding.0);
        let bom_encoding = encoding_rs::Encoding::for_bom(head).map(|(encoding, _)| encoding);
        let encoding = bom_encoding.unwrap_or(if starts_as_utf16le(head) { UTF_16LE } else { configured });
        let bom_prefix = head.get(..offset.try_into().unwrap_or(usize::MAX)).filter(|head| is_bom_prefix(head));
        let start_offset = if bom_prefix.is_some() { 0 } else { offset };
        Self {
            inner: encoding.new_decoder_without_bom_handling(),
            byte_encoding: if configured.is_ascii_compatible() { configured } else { UTF_8 },
            start_offset,
            position: start_offset,
            bom_prefix: bom_prefix.map(<[u8]>::to_vec),
            undecided: Vec::new(),
            binary_region: None,
            has_skipped_binary: false,
            line_start: offset,
            unit_parity: 0,
            previous_byte: u8::MAX,
            has_replaced: false,
            has_changed_encoding: false,
            warnings: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(DecodedText<'_>)) {
        while let Some(head) = &mut self.bom_prefix
            && let Some((&byte, rest)) = bytes.split_first()
        {
            // Bytes that are no BOM stay with their chunk, where a line in another encoding can be detected.
            if !BOMS.iter().any(|bom| bom.starts_with(head) && bom[head.len()] == byte) {
                self.undecided = self.bom_prefix.take().unwrap_or_default();
                break;
            }
            head.push(byte);
            bytes = rest;
            if !is_bom_prefix(head) {
                self.resolve_bom(emit);
            }
        }
        for chunk in bytes.chunks(MAX_CHUNK_BYTES) {
            match std::mem::take(&mut self.undecided) {
                undecided if undecided.is_empty() => self.decode_chunk(chunk, false, emit),
                undecided => self.decode_chunk(&[&undecided, chunk].concat(), false, emit),
            }
        }
    }

    pub(super) fn has_undecided_bytes(&self) -> bool {
        !self.undecided.is_empty()
    }

    /// Decodes the bytes whose encoding was undecided.
    pub(super) fn flush(&mut self, emit: &mut impl FnMut(DecodedText<'_>)) {
        let undecided = std::mem::take(&mut self.undecided);
        self.decode_chunk(&undecided, true, emit);
    }

    /// Ends the stream. An incomplete last character is a decoding error.
    pub(super) fn finish(&mut self, emit: &mut impl FnMut(DecodedText<'_>)) {
        self.resolve_bom(emit);
        self.flush(emit);
        self.reset_decoder(self.inner.encoding(), emit);
        self.line_start = self.position;
    }

    /// The raw offset after the last byte that was pushed.
    pub(super) fn get_end_offset(&self) -> u64 {
        self.position + (self.bom_prefix.as_ref().map_or(0, Vec::len) + self.undecided.len()) as u64
    }

    /// The raw offset after the last newline or carriage return.
    pub(super) fn line_start(&self) -> u64 {
        self.line_start
    }

    fn resolve_bom(&mut self, emit: &mut impl FnMut(DecodedText<'_>)) {
        let Some(head) = self.bom_prefix.take() else { return };
        if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&head) {
            self.inner = encoding.new_decoder_without_bom_handling();
        }
        self.decode(&head, emit);
    }

    /// Decodes `chunk`, except for binary data. Unless `is_final`, may leave its end in `undecided`.
    fn decode_chunk(&mut self, mut chunk: &[u8], is_final: bool, emit: &mut impl FnMut(DecodedText<'_>)) {
        while !chunk.is_empty() {
            if let Some(region) = self.binary_region {
                chunk = self.skip_binary(region, chunk, is_final, emit);
                continue;
            }
            let block = self.find_utf8_block(chunk);
            let Some(start) = self.find_binary_start(chunk, block.as_ref()) else {
                return self.decode_text(chunk, block, is_final, emit);
            };
            self.decode_text(&chunk[..start], None, true, emit);
            chunk = self.enter_binary(&chunk[start..], emit);
        }
    }

    fn find_binary_start(&self, chunk: &[u8], block: Option<&Utf8Block<'_>>) -> Option<usize> {
        let is_text = block.is_some_and(|Utf8Block { start, text, controls }| {
            let edges = [&chunk[..*start], &chunk[start + text.len()..]];
            *controls != ControlCharKind::Controls && edges.into_iter().all(|edge| find_unused_control(edge).is_none())
        });
        if is_text || self.is_utf16() {
            return None;
        }
        find_binary_start(chunk, self.inner.encoding() == UTF_8, self.position == 0)
    }

    /// Ends the line on which the binary data in `bytes` starts. Returns the rest of `bytes`.
    fn enter_binary<'a>(&mut self, bytes: &'a [u8], emit: &mut impl FnMut(DecodedText<'_>)) -> &'a [u8] {
        let encoding = self.inner.encoding();
        let region = BinaryRegion { is_file: self.position == self.start_offset, is_utf8: encoding == UTF_8 };
        let (text, rest) = bytes.split_at(region.get_leading_text_length(bytes, self.position > self.line_start));
        self.decode(text, emit);
        self.inner = encoding.new_decoder_without_bom_handling();
        if self.position > self.line_start {
            self.emit_string("\n", false, emit);
        }
        if !std::mem::replace(&mut self.has_skipped_binary, true) {
            self.warnings.push(ScanWarning::Binary);
        }
        // The edges of the data may have invalid bytes, which do not indicate a wrong encoding.
        (self.binary_region, self.has_replaced) = (Some(region), true);
        rest
    }

    /// Skips the leading `bytes` that are in `region`, and returns the text after them.
    fn skip_binary<'a>(
        &mut self,
        region: BinaryRegion,
        bytes: &'a [u8],
        is_final: bool,
        emit: &mut impl FnMut(DecodedText<'_>),
    ) -> &'a [u8] {
        let (data, text) = match region.find_end(bytes, is_final) {
            RegionEnd::Text(end) => {
                self.binary_region = None;
                bytes.split_at(end)
            }
            RegionEnd::Undecided(end) => {
                self.undecided = bytes[end..].into();
                (&bytes[..end], &[][..])
            }
        };
        for string in list_searchable_strings(data) {
            let is_embedded = !region.is_log_text(string);
            self.emit_string(string, is_embedded, emit);
            if !is_embedded && !string.ends_with('\n') {
                self.emit_string("\n", false, emit);
            }
        }
        self.position += data.len() as u64;
        self.line_start = self.position;
        text
    }

    fn emit_string(&self, text: &str, is_embedded: bool, emit: &mut impl FnMut(DecodedText<'_>)) {
        let controls = if is_embedded { ControlCharKind::Controls } else { classify_controls(text.as_bytes()) };
        emit(DecodedText { text, controls, line_start: self.line_start, is_embedded });
    }

    /// Decodes each part of `chunk` in its own encoding. `block` is the result of [`Self::find_utf8_block`].
    fn decode_text(
        &mut self,
        mut chunk: &[u8],
        block: Option<Utf8Block<'_>>,
        is_final: bool,
        emit: &mut impl FnMut(DecodedText<'_>),
    ) {
        // Only a NUL indicates UTF-16, and `controls` saves a search for one.
        let has_no_nul = |block: &Utf8Block<'_>| {
            block.controls != ControlCharKind::Controls && chunk.get(block.start + block.text.len()) != Some(&0)
        };
        if let Some(block) = block
            && (has_no_nul(&block) || find_utf16_line(chunk, false).is_none())
        {
            return self.decode_around(chunk, &block, emit);
        }
        while !chunk.is_empty() {
            let encoding = self.inner.encoding();
            let change = if self.is_utf16() {
                match self.find_byte_line(chunk, is_final) {
                    Some((start, LineEncoding::Undecided)) => {
                        self.undecided = chunk[start..].into();
                        return self.decode(&chunk[..start], emit);
                    }
                    found => found.map(|(start, _)| (start, self.byte_encoding)),
                }
            } else {
                find_utf16_line(chunk, self.position == 0).filter(|_| encoding.is_ascii_compatible())
            };
            let Some((start, found)) = change else { return self.decode(chunk, emit) };
            self.decode(&chunk[..start], emit);
            if self.position > 0 && !std::mem::replace(&mut self.has_changed_encoding, true) {
                self.warnings.push(ScanWarning::MixedEncodings { expected: encoding.name(), found: found.name() });
            }
            self.reset_decoder(found, emit);
            // Consuming a byte guarantees progress, whatever the other detector would decide.
            self.decode(&chunk[start..=start], emit);
            chunk = &chunk[start + 1..];
        }
    }

    /// After a newline the decoder buffers nothing, so complete lines that are already UTF-8 can bypass it.
    fn find_utf8_block<'a>(&self, chunk: &'a [u8]) -> Option<Utf8Block<'a>> {
        let encoding = Some(self.inner.encoding()).filter(|encoding| encoding.is_ascii_compatible())?;
        let (start, end) = (memchr(b'\n', chunk)? + 1, memrchr(b'\n', chunk)? + 1);
        let lines = Some(&chunk[start..end]).filter(|lines| encoding == UTF_8 || lines.is_ascii())?;
        Some(Utf8Block { start, text: simdutf8::basic::from_utf8(lines).ok()?, controls: classify_controls(lines) })
    }

    fn decode_around(&mut self, chunk: &[u8], block: &Utf8Block<'_>, emit: &mut impl FnMut(DecodedText<'_>)) {
        let Utf8Block { start, text, controls } = *block;
        self.decode(&chunk[..start], emit);
        emit(DecodedText { text, controls, line_start: self.line_start, is_embedded: false });
        self.position += text.len() as u64;
        self.line_start = self.position;
        self.decode(&chunk[start + text.len()..], emit);
    }

    /// The start of the first line in a UTF-16 `chunk` that is not known to be UTF-16.
    fn find_byte_line(&mut self, chunk: &[u8], is_final: bool) -> Option<(usize, LineEncoding)> {
        let is_little_endian = self.inner.encoding() == UTF_16LE;
        // An odd `start_offset` is inside a code unit, unless an odd number of bytes in another encoding precede it.
        if self.position == self.start_offset && self.position % 2 == 1 {
            match chunk {
                [_] if !is_final => return Some((0, LineEncoding::Undecided)),
                [b'\r' | b' '..=b'~', 0, ..] | [0xFF, 0xFE, ..] if is_little_endian => self.unit_parity = 1,
                [0, ..] if !is_little_endian => self.unit_parity = 1,
                _ => {}
            }
        }
        let is_line_start = self.position == self.line_start || self.position == BOMS[1].len() as u64;
        let ends = memchr_iter(b'\n', chunk).map(|offset| offset + 1 + usize::from(is_little_endian));
        let starts = [1].into_iter().chain(ends).filter(|&end| self.read_ascii_unit(chunk, end) == Some(b'\n'));
        (is_line_start.then_some(0).into_iter().chain(starts).filter(|&start| start < chunk.len()))
            .map(|start| (start, classify_line(&chunk[start..], is_little_endian, is_final)))
            .find(|(_, encoding)| *encoding != LineEncoding::Utf16)
    }

    /// Ends the text so far, and continues in `encoding`. encoding_rs panics if a decoder is used after its end.
    fn reset_decoder(&mut self, encoding: &'static encoding_rs::Encoding, emit: &mut impl FnMut(DecodedText<'_>)) {
        if self.transcode(&[], true, emit) {
            self.report_replacement();
        }
        self.inner = encoding.new_decoder_without_bom_handling();
        self.unit_parity = self.position % 2;
    }

    /// Decodes `bytes`, which are in one encoding.
    fn decode(&mut self, bytes: &[u8], emit: &mut impl FnMut(DecodedText<'_>)) {
        let mut start = 0;
        for end in self.list_last_line_ends(bytes).into_iter().rev() {
            self.decode_piece(&bytes[start..end], emit);
            (start, self.line_start) = (end, self.position);
        }
        self.decode_piece(&bytes[start..], emit);
    }

    fn decode_piece(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(DecodedText<'_>)) {
        let Some(&last_byte) = bytes.last() else { return };
        let start = self.position;
        (self.position, self.previous_byte) = (start + bytes.len() as u64, last_byte);

        // `start_offset` may be inside a character, so errors in the first bytes do not indicate a wrong encoding.
        if self.start_offset > 0 && start - self.start_offset < MAX_CONTINUATION_BYTES {
            let length = bytes.len().min((MAX_CONTINUATION_BYTES - (start - self.start_offset)) as usize);
            let leading_bytes = bytes.split_off(..length).unwrap_or_default();
            let is_half_unit = self.is_utf16() && start == self.start_offset && start % 2 != self.unit_parity;
            self.transcode(leading_bytes.get(usize::from(is_half_unit)..).unwrap_or_default(), false, emit);
        }
        if self.transcode(bytes, false, emit) {
            self.report_replacement();
        }
    }

    fn report_replacement(&mut self) {
        if !std::mem::replace(&mut self.has_replaced, true) {
            self.warnings.push(ScanWarning::Undecodable { encoding: self.inner.encoding().name() });
        }
    }

    /// Returns whether any invalid bytes were replaced.
    fn transcode(&mut self, mut bytes: &[u8], is_last: bool, emit: &mut impl FnMut(DecodedText<'_>)) -> bool {
        let capacity = self.inner.max_utf8_buffer_length(bytes.len()).unwrap_or(MAX_CHUNK_BYTES);
        let mut text = String::with_capacity(capacity.min(MAX_CHUNK_BYTES));
        let mut has_replaced = false;
        loop {
            let (result, read_count, replaced) = self.inner.decode_to_string(bytes, &mut text, is_last);
            has_replaced |= replaced;
            self.emit_string(&text, false, emit);
            if result == CoderResult::InputEmpty {
                return has_replaced;
            }
            bytes = &bytes[read_count..];
            text.clear();
        }
    }

    /// The offsets in `bytes` just past the last newline and the carriage returns after it, in descending order.
    fn list_last_line_ends(&self, bytes: &[u8]) -> Vec<usize> {
        let trailing_bytes = usize::from(self.inner.encoding() == UTF_16LE);
        let candidates = memrchr2_iter(b'\n', b'\r', bytes).map(|offset| offset + 1 + trailing_bytes);
        let mut ends = Vec::new();
        // In UTF-16LE, the first byte may complete a code unit.
        for end in candidates.chain((trailing_bytes == 1).then_some(1)) {
            let unit = self.read_ascii_unit(bytes, end);
            ends.extend(matches!(unit, Some(b'\n' | b'\r')).then_some(end));
            if unit == Some(b'\n') || ends.len() == MAX_TRACKED_RETURNS {
                break;
            }
        }
        ends
    }

    /// The code unit that ends at offset `end` of `bytes`, if one does and it fits in a byte.
    fn read_ascii_unit(&self, bytes: &[u8], end: usize) -> Option<u8> {
        let last = *bytes.get(end - 1)?;
        if !self.is_utf16() {
            return Some(last);
        }
        let first = end.checked_sub(2).map_or(self.previous_byte, |index| bytes[index]);
        let (low, high) = if self.inner.encoding() == UTF_16LE { (first, last) } else { (last, first) };
        (high == 0 && (self.position + end as u64) % 2 == self.unit_parity).then_some(low)
    }

    fn is_utf16(&self) -> bool {
        [UTF_16LE, UTF_16BE].contains(&self.inner.encoding())
    }
}

fn is_bom_prefix(head: &[u8]) -> bool {
    BOMS.iter().any(|bom| bom.len() > head.len() && bom.starts_with(head))
}
