//! Finds long runs of token characters. Every token format has one, and ordinary text has few.

use std::ops::Range;

pub(super) const MIN_RUN_BYTES: usize = 20;
const BLOCK_BYTES: usize = 64;

/// A character of base64url. It has no branches, so that loops over it are vectorized.
#[inline(always)]
pub(super) fn is_token_byte(byte: u8) -> bool {
    ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte.wrapping_sub(b'0') < 10) | (byte == b'_') | (byte == b'-')
}

/// Calls `visit` with each maximal run of at least [`MIN_RUN_BYTES`] token bytes, in order.
pub(super) fn visit_runs(bytes: &[u8], mut visit: impl FnMut(Range<usize>)) {
    let (blocks, remainder) = bytes.as_chunks::<BLOCK_BYTES>();
    let mut last_block = [0; BLOCK_BYTES];
    last_block[..remainder.len()].copy_from_slice(remainder);
    let (mut previous_bits, mut was_in_run, mut run_start) = (0, false, 0);
    for (index, block) in blocks.iter().chain([&last_block]).enumerate() {
        let bits = classify_block(block);
        // Each step keeps a bit only if the bit that is `shift` before it is set. The shifts add up to 19.
        let mut window = u128::from(bits) << 64 | u128::from(previous_bits);
        window &= window << 1;
        window &= window << 2;
        window &= window << 4;
        window &= window << 8;
        window &= window << (MIN_RUN_BYTES - 16);
        let run_bits = (window >> 64) as u64;
        let mut edges = run_bits ^ (run_bits << 1 | u64::from(was_in_run));
        while edges != 0 {
            let offset = index * BLOCK_BYTES + edges.trailing_zeros() as usize;
            if was_in_run {
                visit(run_start..offset);
            } else {
                run_start = offset + 1 - MIN_RUN_BYTES;
            }
            was_in_run = !was_in_run;
            edges &= edges - 1;
        }
        previous_bits = bits;
    }
}

/// Bit `n` of the result is set if `block[n]` is a token byte.
#[inline]
fn classify_block(block: &[u8; BLOCK_BYTES]) -> u64 {
    let (mut flags, mut bits, mut index) = ([0; BLOCK_BYTES], 0, 0);
    while index < BLOCK_BYTES {
        flags[index] = is_token_byte(block[index]) as u8;
        index += 1;
    }
    for (index, word) in flags.as_chunks::<8>().0.iter().enumerate() {
        // The product gathers the low bit of each byte in its top byte.
        bits |= (u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (index * 8);
    }
    bits
}
