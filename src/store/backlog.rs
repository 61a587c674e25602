//! The saves that are not committed yet, in order. Its size depends on the live state, not on an outage's duration.

use std::collections::{BTreeMap, HashMap};

use rusqlite::{Connection, Result};

use super::error::is_store_failure;
use super::migrations::SAVED_TABLES;
use super::save::{Change, Effect};

/// Limits the rows that were both inserted and finalized since the last commit.
const MAX_HISTORY_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Backlog {
    changes: BTreeMap<u64, Change>,
    /// The sequence number of each key's `Replace` or `Insert`.
    seq_by_key: HashMap<String, u64>,
    next_seq: u64,
    history_bytes: usize,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Change> {
        self.changes.values()
    }

    pub(super) fn push_change(&mut self, change: Change) {
        match &change.effect {
            Effect::Append => {}
            Effect::Insert(key) if self.seq_by_key.contains_key(key) => return,
            Effect::Replace(key) | Effect::Insert(key) => {
                if let Some(superseded) = self.seq_by_key.insert(key.clone(), self.next_seq) {
                    self.changes.remove(&superseded);
                }
            }
            Effect::Finalize(key) => {
                if let Some(inserted) = self.seq_by_key.remove(key) {
                    self.history_bytes += self.changes[&inserted].count_bytes() + change.count_bytes();
                    if self.history_bytes > MAX_HISTORY_BYTES {
                        self.changes.remove(&inserted);
                        return;
                    }
                }
            }
        }
        self.changes.insert(self.next_seq, change);
        self.next_seq += 1;
    }

    pub(super) fn prepend_changes(&mut self, older: Vec<Change>) {
        let newer = std::mem::take(self).changes.into_values();
        older.into_iter().chain(newer).for_each(|change| self.push_change(change));
    }

    /// Must run in a transaction. Returns the `task_id` and the error of each change that it skips as invalid.
    pub(super) fn apply_changes(&self, db: &Connection) -> Result<Vec<(u64, rusqlite::Error)>> {
        apply_valid_changes(db, self.iter())
    }

    /// Makes the open transaction's queries see the changes without a write to the file: temporary copies of the
    /// tables, which take precedence in name resolution, receive them. The caller must roll the transaction back.
    /// `foreign` are other processes' changes, which are applied first.
    pub(super) fn overlay_changes(&self, db: &Connection, foreign: &[&Change]) -> Result<()> {
        for (table, condition) in SAVED_TABLES {
            let sql = "SELECT sql FROM main.sqlite_schema WHERE name = ?";
            let definition: String = db.query_row(sql, [table], |row| row.get(0))?;
            db.execute_batch(&definition.replacen("CREATE TABLE", "CREATE TEMP TABLE", 1))?;
            let rowids = format!("SELECT rowid FROM main.{table} WHERE {condition}");
            db.execute_batch(&format!(
                "INSERT INTO temp.{table} SELECT * FROM main.{table} WHERE rowid IN ({rowids}) ORDER BY rowid"
            ))?;
        }
        apply_valid_changes(db, foreign.iter().copied().chain(self.iter())).map(drop)
    }
}

/// An invalid change is skipped, because it would block all later ones.
fn apply_valid_changes<'a>(
    db: &Connection,
    changes: impl Iterator<Item = &'a Change>,
) -> Result<Vec<(u64, rusqlite::Error)>> {
    let mut rejected = Vec::new();
    for change in changes {
        match change.apply(db) {
            Err(error) if is_store_failure(&error) => return Err(error),
            Err(error) => {
                tracing::warn!(%error, effect = ?change.effect, "failed to apply a save");
                rejected.push((change.task_id, error));
            }
            Ok(()) => {}
        }
    }
    Ok(rejected)
}

#[cfg(test)]
mod tests {
    use rusqlite::params;

    use super::*;
    use crate::store::Save;

    #[test]
    fn coalescing_gives_the_live_state_of_all_saves_in_bounded_memory() {
        let read_live_rows = |db: &Connection| -> Vec<(String, i64)> {
            let mut select = db.prepare("SELECT name, at FROM marks WHERE at >= 0 ORDER BY name").unwrap();
            select.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
        };
        let (expected, actual) = (crate::store::open_in_memory(), crate::store::open_in_memory());
        let (mut backlog, mut random, mut open_rows) = (Backlog::default(), fastrand::Rng::with_seed(1), Vec::new());
        for index in 0..10_000 {
            let key = format!("state {}", random.u8(..10));
            let save = match random.u8(..4) {
                0 => Save::replace(key.clone(), move |db| {
                    db.write("REPLACE INTO marks VALUES (?, ?)", params![key, index])
                }),
                1 => Save::replace(key.clone(), move |db| db.write("DELETE FROM marks WHERE name = ?", params![key])),
                _ if open_rows.len() < 5 => {
                    let key = open_rows.push_mut(format!("row {index}")).clone();
                    Save::insert(key.clone(), move |db| db.write("INSERT INTO marks VALUES (?, 0)", params![key]))
                }
                _ => {
                    let key = open_rows.swap_remove(random.usize(..5));
                    Save::finalize(key.clone(), move |db| {
                        db.write("UPDATE marks SET at = -1 WHERE name = ?", params![key])
                    })
                }
            };
            let change = save.record_change(&expected).unwrap();
            change.apply(&expected).unwrap();
            backlog.push_change(change);
            assert!(backlog.seq_by_key.len() <= 15);
            if index == 100 || index == 9999 {
                assert!(backlog.iter().map(Change::count_bytes).sum::<usize>() < MAX_HISTORY_BYTES + 2000);
                std::mem::take(&mut backlog).apply_changes(&actual).unwrap();
                assert_eq!(read_live_rows(&actual), read_live_rows(&expected));
            }
        }
    }
}
