//! The primitives of the stored format: integers, checksums and compression.

use xxhash_rust::xxh3::xxh3_64;

pub(super) fn compute_checksum(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

/// An LZ4 block after its uncompressed length.
pub(super) fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(bytes)
}

/// Replaces the content of `output`.
pub(super) fn decompress(mut bytes: &[u8], output: &mut Vec<u8>) -> Option<()> {
    let length = u32::from_le_bytes(take_array(&mut bytes)?) as usize;
    // LZ4 expands its input by a factor of less than 256.
    (length / 256 <= bytes.len()).then(|| output.resize(length, 0))?;
    (lz4_flex::block::decompress_into(bytes, output).ok()? == length).then_some(())
}

pub(super) fn take_array<const LENGTH: usize>(bytes: &mut &[u8]) -> Option<[u8; LENGTH]> {
    bytes.split_off(..LENGTH)?.try_into().ok()
}

/// Unsigned LEB128.
pub(super) fn push_varint(output: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub(super) fn push_sized(output: &mut Vec<u8>, bytes: &[u8]) {
    push_varint(output, bytes.len() as u64);
    output.extend_from_slice(bytes);
}

pub(super) fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_varint(bytes)?).ok()?;
    bytes.split_off(..length)
}
