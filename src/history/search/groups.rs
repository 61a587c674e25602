//! Counts matches by minute or by template.

use std::collections::BTreeMap;

use super::selector::{LazyBlock, SelectError};
use crate::common::time::UnixMillis;
use crate::history::template_index::TemplateMap;
use crate::text::template::TemplateId;

pub(in crate::history) const MAX_TEMPLATE_GROUPS: usize = 5000;

pub(super) fn truncate_to_minute(time: UnixMillis) -> UnixMillis {
    UnixMillis(time.0 - time.0.rem_euclid(60_000))
}

#[derive(Clone, Copy)]
pub(super) struct TemplateCount {
    pub count: u64,
    pub first_index: u64,
    pub min_time: UnixMillis,
    pub max_time: UnixMillis,
}

impl TemplateCount {
    const EMPTY: Self =
        Self { count: 0, first_index: u64::MAX, min_time: UnixMillis(i64::MAX), max_time: UnixMillis(i64::MIN) };

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.first_index = self.first_index.min(other.first_index);
        self.min_time = self.min_time.min(other.min_time);
        self.max_time = self.max_time.max(other.max_time);
    }
}

#[derive(Default)]
pub(super) struct Groups {
    pub minutes: BTreeMap<UnixMillis, u64>,
    templates: TemplateMap<TemplateCount>,
}

impl Groups {
    pub(super) fn add_to_minute(&mut self, time: UnixMillis, count: u64) {
        let minute = truncate_to_minute(time);
        match self.minutes.last_entry().filter(|last| *last.key() == minute) {
            Some(mut last) => *last.get_mut() += count,
            None => *self.minutes.entry(minute).or_default() += count,
        }
    }

    pub(super) fn count_minutes(&mut self, block: &mut LazyBlock<'_>, rows: &[u32]) -> Result<(), SelectError> {
        block.load_runs()?.split_rows(rows).for_each(|(time, rows)| self.add_to_minute(time, rows.len() as u64));
        Ok(())
    }

    pub(super) fn count_templates(&mut self, block: &mut LazyBlock<'_>, rows: &[u32]) -> Result<(), SelectError> {
        let (column, first_index) = (block.load_column(rows)?, block.frame.header.first_index);
        let mut counts = vec![TemplateCount::EMPTY; column.ids.len()];
        for (time, rows) in block.load_runs()?.split_rows(rows) {
            for &row in rows {
                let first_index = first_index + u64::from(row);
                let line = TemplateCount { count: 1, first_index, min_time: time, max_time: time };
                counts[column.codes[row as usize] as usize].merge(line);
            }
        }
        for (id, count) in column.ids.into_iter().zip(counts).filter(|(_, count)| count.count > 0) {
            if let Some(total) = self.templates.get_mut(&id) {
                total.merge(count);
            } else if self.templates.len() < MAX_TEMPLATE_GROUPS {
                self.templates.insert(id, count);
            }
        }
        Ok(())
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.minutes.into_iter().for_each(|(minute, count)| self.add_to_minute(minute, count));
        for (id, count) in other.templates {
            self.templates.entry(id).or_insert(TemplateCount::EMPTY).merge(count);
        }
    }

    /// In the order of their first matches.
    pub(super) fn list_templates(&self) -> Vec<(TemplateId, TemplateCount)> {
        let mut templates: Vec<_> = self.templates.iter().map(|(id, count)| (*id, *count)).collect();
        templates.sort_unstable_by_key(|(_, count)| count.first_index);
        templates.truncate(MAX_TEMPLATE_GROUPS);
        templates
    }
}
