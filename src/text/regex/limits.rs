//! Limits on the size of a pattern.

/// In UTF-16 code units.
pub(super) const MAX_LENGTH: usize = 4096;
/// The nesting depth of groups. Every stage after parsing recurses over the AST, so this bounds its stack use.
pub(super) const MAX_DEPTH: usize = 50;
/// The AST's leaf count with minimum repetitions unrolled. Far above it, one attempt would exhaust a line's steps.
pub(super) const MAX_UNROLLED_SIZE: u32 = 100_000;
