//! Detects escapes and control characters in UTF-8 text, at memory bandwidth.
//!
//! This reads every byte of a log. Each `test_*` function is arithmetic that returns zero for an allowed byte, because
//! the compiler vectorises that. It compiles comparisons to a jump table, which is ten times slower.

pub(super) const ESC: u8 = 0x1B;

/// What a text may contain. `Controls` includes escapes, and a carriage return that no newline follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ControlCharKind {
    None,
    Escapes,
    Controls,
}

pub(super) fn classify_controls(bytes: &[u8]) -> ControlCharKind {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn classify_with_avx2(bytes: &[u8]) -> ControlCharKind {
            classify_inline(bytes)
        }
        // SAFETY: this processor has AVX2.
        return unsafe { classify_with_avx2(bytes) };
    }
    classify_inline(bytes)
}

/// The offset of the first ASCII control character, or of a lead byte that a multi-byte control character has.
pub(super) fn find_possible_control(bytes: &[u8]) -> Option<usize> {
    let is_candidate = |&byte: &u8| test_ascii_control(byte, 0) != 0 || matches!(byte, 0xC2 | 0xE2 | 0xEF);
    let is_plain = |block: &&[u8; 16]| block.iter().fold(0, |bits, &byte| bits | test_plain(byte, 0)) == 0;
    let skipped = 16 * bytes.as_chunks().0.iter().take_while(is_plain).count();
    bytes[skipped..].iter().position(is_candidate).map(|offset| skipped + offset)
}

#[inline(always)]
fn classify_inline(bytes: &[u8]) -> ControlCharKind {
    let Some(&last) = bytes.last() else { return ControlCharKind::None };
    for (block, shifted) in bytes.chunks(8192).zip(bytes[1..].chunks(8192)) {
        if block.iter().zip(shifted).fold(0, |bits, (&byte, &next)| bits | test_plain(byte, next)) != 0 {
            return classify_non_plain(bytes);
        }
    }
    if test_plain(last, 0) == 0 { ControlCharKind::None } else { classify_non_plain(bytes) }
}

/// A multi-byte control character is recognised by its last two bytes.
#[inline(always)]
fn classify_non_plain(bytes: &[u8]) -> ControlCharKind {
    let last = bytes[bytes.len() - 1];
    let mut controls = test_ascii_control(last, 0).min(last ^ ESC);
    let mut min_distance = u8::MAX;
    for (&previous, &byte) in bytes.iter().zip(&bytes[1..]) {
        controls |= test_ascii_control(previous, byte).min(previous ^ ESC);
        let c1_distance = (previous ^ 0xC2) | byte.saturating_sub(0x9F);
        let separator_distance = (previous ^ 0x80) | test_range(byte, 0xA8, 0xA9); // U+2028, U+2029
        let bom_distance = (previous ^ 0xBB) | (byte ^ 0xBF);
        min_distance = min_distance.min(c1_distance.min(separator_distance).min(bom_distance));
    }
    if controls != 0 || min_distance == 0 {
        return ControlCharKind::Controls;
    }
    memchr::memchr(ESC, bytes).map_or(ControlCharKind::None, |_| ControlCharKind::Escapes)
}

/// Zero for printable ASCII, tab and newline, and for a carriage return if `next` is a newline.
fn test_plain(byte: u8, next: u8) -> u8 {
    test_range(byte, b' ', b'~').min(test_range(byte, b'\t', b'\n')).min((byte ^ b'\r') | (next ^ b'\n'))
}

/// Zero for plain bytes, and for the bytes of multi-byte characters.
fn test_ascii_control(byte: u8, next: u8) -> u8 {
    test_plain(byte, next).min(0x80_u8.saturating_sub(byte))
}

/// Zero if `byte` is in `low..=high`.
fn test_range(byte: u8, low: u8, high: u8) -> u8 {
    byte.wrapping_sub(low).saturating_sub(high - low)
}
