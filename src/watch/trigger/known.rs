//! The templates that a watch with `wake_on: "new"` has shown, or found in its baseline.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::rate::TemplateRate;
use crate::common::time::UnixMillis;
use crate::text::template::TemplateRow;

const MAX_TEMPLATES: usize = 4096;
const MAX_WILDCARD_CANDIDATES: usize = 8192;
/// Changes of the rates alone are saved at this interval, or less often if there are many templates.
const MIN_SAVE_INTERVAL: Duration = Duration::from_mins(1);
const SAVE_INTERVAL_PER_TEMPLATE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub(crate) struct KnownTemplates {
    /// By row key.
    pub rates: BTreeMap<u64, TemplateRate>,
    /// For the low half of each wildcard key, how many known templates it includes.
    pub wildcard_counts: BTreeMap<u32, usize>,
    /// Changes whenever the templates must be saved.
    pub revision: u64,
    pub revised_at: UnixMillis,
}

impl KnownTemplates {
    /// The key of `row`, or of a template with a wildcard that includes it, if one is known.
    pub(super) fn find_key(&self, row: &TemplateRow) -> Option<u64> {
        let is_known = |key: &u64| self.rates.contains_key(key);
        Some(row.get_key())
            .filter(is_known)
            .or_else(|| row.list_wildcard_keys().find(is_known))
            .or_else(|| row.find_key_without_ids().filter(is_known))
    }

    /// Has no effect if `row` is known.
    pub(super) fn insert_row(&mut self, row: &TemplateRow, rate: TemplateRate) {
        if self.find_key(row).is_some() {
            return;
        }
        for wildcard in row.list_wildcards() {
            let key = wildcard.key;
            let count = self.wildcard_counts.entry(key as u32).or_default();
            *count += 1;
            if *count >= wildcard.get_strict_min_values() {
                self.wildcard_counts.remove(&(key as u32));
                self.rates.insert(key, rate.clone());
            }
        }
        self.mark_revised(rate.last_seen_at);
        self.rates.insert(row.get_key(), rate);
        self.evict_entries();
    }

    pub(super) fn mark_revised(&mut self, now: UnixMillis) {
        (self.revision, self.revised_at) = (self.revision + 1, now);
    }

    pub(super) fn revise_if_due(&mut self, now: UnixMillis) {
        let interval = MIN_SAVE_INTERVAL.max(SAVE_INTERVAL_PER_TEMPLATE * self.rates.len() as u32);
        if !(self.revised_at..self.revised_at + interval).contains(&now) {
            self.mark_revised(now);
        }
    }

    /// Keeps the templates that recurred, and then the recent ones.
    fn evict_entries(&mut self) {
        if self.rates.len() > MAX_TEMPLATES {
            let mut entries = Vec::from_iter(std::mem::take(&mut self.rates));
            let has_recurred = |rate: &TemplateRate| !rate.max_gap.is_zero() || rate.baseline_count > 1;
            entries.sort_by_key(|(_, rate)| Reverse(rate.last_seen_at));
            // The newest are kept in any case, because they have had no time to recur.
            entries[MAX_TEMPLATES / 8..].sort_by_key(|(_, rate)| !has_recurred(rate));
            self.rates.extend(entries.into_iter().take(MAX_TEMPLATES * 3 / 4));
        }
        if self.wildcard_counts.len() > MAX_WILDCARD_CANDIDATES {
            self.wildcard_counts.retain(|_, count| *count > 1);
            if self.wildcard_counts.len() > MAX_WILDCARD_CANDIDATES / 2 {
                self.wildcard_counts.clear();
            }
        }
    }
}
