//! The templates that a watch's notices have shown.

use std::collections::{HashSet, VecDeque};

use crate::text::template::TemplateRow;

/// Bounds the stored record to about 5 kB.
const MAX_TEMPLATES: usize = 512;

#[derive(Clone, Debug, Default)]
pub(crate) struct ShownTemplates {
    /// The high halves of row keys, the most recently shown last.
    pub keys: VecDeque<u32>,
}

fn shorten_key(key: u64) -> u32 {
    (key >> u32::BITS) as u32
}

impl ShownTemplates {
    /// Tests whether a row, or a row with a wildcard that includes it, was shown.
    pub(super) fn build_predicate(&self) -> impl Fn(&TemplateRow) -> bool {
        let keys: HashSet<_> = self.keys.iter().copied().collect();
        move |row| {
            let is_shown = |key| keys.contains(&shorten_key(key));
            !keys.is_empty() && (is_shown(row.get_key()) || row.list_wildcard_keys().any(is_shown))
        }
    }

    /// Stricter than [`Self::build_predicate`], because it decides a wake: only a wildcard for a name includes `row`.
    pub(crate) fn contains_row(&self, row: &TemplateRow) -> bool {
        let is_shown = |key| self.keys.contains(&shorten_key(key));
        let has_wildcard = || row.list_wildcards().any(|wildcard| wildcard.is_name && is_shown(wildcard.key));
        !self.keys.is_empty() && (is_shown(row.get_key()) || has_wildcard())
    }

    pub(crate) fn insert_rows<'a>(&mut self, rows: impl IntoIterator<Item = &'a TemplateRow>) {
        let keys: Vec<_> = rows.into_iter().take(MAX_TEMPLATES).map(|row| shorten_key(row.get_key())).collect();
        let key_set: HashSet<_> = keys.iter().collect();
        self.keys.retain(|key| !key_set.contains(key));
        self.keys.extend(&keys);
        self.keys.drain(..self.keys.len().saturating_sub(MAX_TEMPLATES));
    }
}
