//! Truncates text to a byte limit. Secrets are masked first, because a part of one cannot be recognized.

use std::borrow::Cow;

use super::ansi::sanitize_line;
use super::line::Line;
use super::secrets::{mask_prefix, mask_secrets};

const ELLIPSIS: &str = "…";
pub(super) const MAX_PREVIEW_BYTES: usize = 400;

/// The part of `line` around its match that fits in `max_bytes`, including a `…` at each truncated end. The
/// caller masks `line`.
pub(crate) fn truncate_around_match<'a>(line: &Line<'a>, max_bytes: usize) -> Cow<'a, str> {
    let Line { text, matched, .. } = line;
    if text.len() <= max_bytes && !line.is_truncated_start && !line.is_truncated_end {
        return Cow::Borrowed(text);
    }
    let get_marker = |is_truncated| if is_truncated { ELLIPSIS } else { "" };
    let Some(budget) = max_bytes.checked_sub(2 * ELLIPSIS.len()) else {
        return Cow::Borrowed(get_marker(max_bytes >= ELLIPSIS.len()));
    };

    let centered_start = matched.start.saturating_sub(budget.saturating_sub(matched.len()) / 2);
    let budget_at_end = budget + ELLIPSIS.len() - get_marker(line.is_truncated_end).len();
    let mut start = text.ceil_char_boundary(centered_start.min(text.len().saturating_sub(budget_at_end)));
    if start <= ELLIPSIS.len() && !line.is_truncated_start {
        start = 0; // The ellipsis would be at least as long as the text that it replaces.
    }

    let prefix = get_marker(start > 0 || line.is_truncated_start);
    let (rest, budget) = (&text[start..], max_bytes - prefix.len());
    Cow::Owned(if rest.len() + get_marker(line.is_truncated_end).len() <= budget {
        [prefix, rest, get_marker(line.is_truncated_end)].concat()
    } else {
        [prefix, &rest[..rest.floor_char_boundary(budget - ELLIPSIS.len())], ELLIPSIS].concat()
    })
}

/// The start of a line that is reported although it did not match. It is masked only if it is truncated.
pub(super) fn to_preview(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_PREVIEW_BYTES { text.into() } else { truncate_end(text, MAX_PREVIEW_BYTES).into() }
}

/// The start of `text`, in at most `max_bytes`.
pub(crate) fn truncate_end(text: &str, max_bytes: usize) -> String {
    truncate_around_match(&Line::new(&mask_prefix(text, max_bytes), 0..0), max_bytes).into_owned()
}

/// The end of `text`, in at most `max_bytes`.
pub(crate) fn truncate_start(text: &str, max_bytes: usize) -> String {
    let text = mask_secrets(text);
    truncate_around_match(&Line::new(&text, text.len()..text.len()), max_bytes).into_owned()
}

/// Untrusted `text` as a single line of at most `max_bytes`, without control characters.
pub(crate) fn sanitize_and_truncate(text: &str, max_bytes: usize) -> String {
    truncate_end(&sanitize_line(text), max_bytes)
}
