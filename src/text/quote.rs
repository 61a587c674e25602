//! Marks untrusted lines as data in text that a model reads.

use std::fmt::Display;

/// Starts each line of untrusted text, so that it cannot be taken for a header or for the user's words.
pub(crate) const QUOTE_PREFIX: &str = "> ";

/// The leading `lines` that fit in `remaining_bytes`, which is decremented. Each is returned after a newline and
/// [`QUOTE_PREFIX`], and must be sanitized already.
pub(crate) fn quote_lines(lines: impl IntoIterator<Item: Display>, remaining_bytes: &mut usize) -> Vec<String> {
    take_within_budget(lines.into_iter().map(|line| format!("\n{QUOTE_PREFIX}{line}")), remaining_bytes)
}

/// The leading `parts` that fit in `remaining_bytes`, which is decremented.
pub(crate) fn take_within_budget(parts: impl Iterator<Item = String>, remaining_bytes: &mut usize) -> Vec<String> {
    parts
        .take_while(|part| remaining_bytes.checked_sub(part.len()).map(|rest| *remaining_bytes = rest).is_some())
        .collect()
}
