//! Separates content from the NUL padding of a preallocated log.

pub(super) const SAMPLE_LENGTH: usize = 512;

pub(super) fn trim_padding(mut bytes: &[u8]) -> &[u8] {
    // Whole chunks are compared first, which is several times faster.
    while let Some(rest) = bytes.strip_suffix(&[0; 256]) {
        bytes = rest;
    }
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |index| index + 1)]
}

/// In UTF-16LE, the last code unit can end with a NUL. `end` is the offset after the last byte that is not a NUL, and `head` is the start of the file. Returns the size of
/// the content, if a NUL follows `end`.
pub(super) fn complete_code_unit(end: u64, head: &[u8]) -> u64 {
    let sample = &head[..end.min(head.len().min(SAMPLE_LENGTH) as u64) as usize];
    let has_ascii_code_unit = sample.as_chunks().0.iter().any(|&[low, high]| low != 0 && high == 0);
    if has_ascii_code_unit || sample.starts_with(b"\xFF\xFE") { end.next_multiple_of(2) } else { end }
}
