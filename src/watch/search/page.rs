//! One page of a search's results, within a byte limit.

/// Results are matches, templates or minutes.
pub(super) struct Page {
    pub text: String,
    /// The index of the first result that is not on this page or an earlier one.
    pub next_offset: u64,
}

impl Page {
    /// Takes the leading `results` that fit in `max_bytes`. The first, whose index is `offset`, is always taken, so
    /// that paging advances.
    pub(super) fn new(results: impl Iterator<Item = String>, offset: u64, max_bytes: usize) -> Self {
        let mut page = Self { text: String::new(), next_offset: offset };
        for result in results {
            if !page.text.is_empty() && page.text.len() + result.len() > max_bytes {
                break;
            }
            page.text.push_str(&result);
            page.next_offset += 1;
        }
        page
    }
}

/// A negative `offset` counts from the end of `total` results.
pub(super) fn resolve_offset(offset: i64, total: u64) -> u64 {
    u64::try_from(offset).unwrap_or(total.saturating_add_signed(offset))
}
