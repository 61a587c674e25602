//! Finds where a stream changes between UTF-16 and a byte encoding. Windows PowerShell's `>>` appends UTF-16 to any
//! file, and other programs append UTF-8 to a file that it created.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use memchr::{memchr, memmem, memrchr_iter};

use super::control_scan::ESC;

/// CJK text in UTF-16 can also be valid UTF-8, but not for this many bytes before a newline byte.
const UNAMBIGUOUS_LINE_BYTES: usize = 32;
/// The most bytes of a line that are examined.
const MAX_PROBE_BYTES: usize = 256;

/// The encoding of a line in a UTF-16 stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineEncoding {
    Utf16,
    Bytes,
    /// More bytes are needed.
    Undecided,
}

/// Classifies the line that starts `bytes`. The result is never `Undecided` if `is_final`.
pub(super) fn classify_line(bytes: &[u8], is_little_endian: bool, is_final: bool) -> LineEncoding {
    let text = &bytes[..bytes.iter().take(MAX_PROBE_BYTES).take_while(|&&byte| is_text_byte(byte)).count()];
    if text.len() < bytes.len().min(3) {
        return LineEncoding::Utf16;
    }
    let valid_length = Encoding::utf8_valid_up_to(text);
    for index in (3..text.len()).filter(|&index| text[index] == b'\n') {
        let (line, rest) = (&text[..index], &bytes[index + 1..]);
        // The byte is in `上` (U+4E0A) as often as in a newline, but as a high byte only in Gurmukhi and Gujarati.
        let is_high_byte = (index % 2 == 1) == is_little_endian;
        if !is_high_byte && rest.first() == Some(&0) {
            return LineEncoding::Utf16;
        }
        let is_crlf = index > 3 && memchr(b'\r', line) == Some(index - 1);
        let is_unambiguous = (is_high_byte && line[index - 2] != b'\n') || index >= UNAMBIGUOUS_LINE_BYTES;
        if is_crlf || (index <= valid_length && (is_unambiguous || starts_as_utf16le(rest))) {
            return LineEncoding::Bytes;
        }
    }
    let is_valid = valid_length + 3 >= text.len();
    if text.len() == MAX_PROBE_BYTES && is_valid {
        return LineEncoding::Bytes;
    }
    if text.len() < bytes.len() {
        return LineEncoding::Utf16;
    }
    if !is_final {
        return LineEncoding::Undecided;
    }
    let is_line = text.ends_with(b"\n") && text.len() > 1 && (text.len() % 2 == 1 || text.len() >= 8);
    let has_words = text.len() >= 8 && text.contains(&b' ');
    if valid_length == text.len() && (is_line || has_words) { LineEncoding::Bytes } else { LineEncoding::Utf16 }
}

/// The start and the encoding of the first UTF-16 line in `bytes`, which are in a byte encoding up to there.
pub(super) fn find_utf16_line(bytes: &[u8], is_stream_start: bool) -> Option<(usize, &'static Encoding)> {
    memmem::find_iter(bytes, b"\n\0").find_map(|end| {
        let before = &bytes[..end];
        let mut line_starts = memrchr_iter(b'\n', before).map(|newline| newline + 1).take(4);
        let start = line_starts.find(|start| (end - start) % 2 == 0).unwrap_or(end % 2);
        let line = &before[start..];
        let ends_as_utf16 = line.ends_with(b"\r\0") || line.last_chunk::<4>().is_some_and(|end| starts_as_utf16le(end));
        if !ends_as_utf16 && !starts_as_utf16le(line) {
            return None;
        }
        // A long run with no NUL is an unterminated line in the byte encoding, or lines before one.
        let first_nul = start + memchr(0, line).unwrap_or(line.len());
        let prefix = &bytes[start..first_nul];
        let is_byte_text = prefix.len() > 4 && prefix.iter().all(|&byte| is_text_byte(byte));
        let is_foreign = is_byte_text
            && (str::from_utf8(prefix).is_ok() || (prefix.len() > UNAMBIGUOUS_LINE_BYTES && prefix.contains(&b'\n')));
        let find_bom = |bom: &[u8]| memmem::find(&bytes[start.saturating_sub(1)..first_nul], bom);
        Some(match (find_bom(b"\xFF\xFE"), find_bom(b"\xFE\xFF")) {
            (Some(offset), _) => (start.saturating_sub(1) + offset, UTF_16LE),
            (_, Some(offset)) => (start.saturating_sub(1) + offset, UTF_16BE),
            _ if is_stream_start && start == 1 && bytes[0] == 0 => (0, UTF_16BE),
            _ if is_foreign => (first_nul - (end - first_nul) % 2, UTF_16LE),
            _ => (start, UTF_16LE),
        })
    })
}

/// Whether `bytes` start with the BOM of UTF-16LE, or with two ASCII characters in that encoding.
pub(crate) fn starts_as_utf16le(bytes: &[u8]) -> bool {
    matches!(bytes, [0xFF, 0xFE, ..] | [b' '..=b'~', 0, b' '..=b'~', 0, ..])
}

fn is_text_byte(byte: u8) -> bool {
    byte >= b' ' || matches!(byte, b'\t' | b'\n' | b'\r' | ESC)
}
