//! Bounds the cost of a fallback poll of many paths.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::handle::FileStat;

/// Paths that are polled in turn, each with its last stat.
#[derive(Default)]
pub(super) struct RoundRobin {
    pub stats: BTreeMap<PathBuf, Option<FileStat>>,
    last_path: PathBuf,
}

impl RoundRobin {
    pub(super) fn take_next(&mut self, count: usize) -> Vec<(PathBuf, Option<FileStat>)> {
        let later = self.stats.range::<Path, _>((Bound::Excluded(self.last_path.as_path()), Bound::Unbounded));
        let sample = later.chain(&self.stats).take(count.min(self.stats.len()));
        let sampled: Vec<_> = sample.map(|(path, stat)| (path.clone(), *stat)).collect();
        if let Some((last_path, _)) = sampled.last() {
            self.last_path.clone_from(last_path);
        }
        sampled
    }
}
