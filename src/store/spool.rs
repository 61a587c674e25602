//! A copy of the backlog on disk, so that it survives an exit or a crash while the store is locked or the disk is full.
//!
//! Each process locks one spool, `spool/<index>.{0,1}`, whose space is allocated in advance. Snapshots alternate between
//! the two files, so a torn write leaves the previous one. A spool that is not locked belongs to an exited process.
//!
//! The store has a random id for each spool, and a snapshot applies only to a store with the id that it names. The id
//! changes with a process's first commit and with the commit of a snapshot. A snapshot is therefore never applied twice,
//! to a new store, or to a backup from before its process started.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::backlog::Backlog;
use super::save::{Change, Effect, Writer};
use crate::common::diagnostics::LogError;
use crate::common::fs::open_private_file;
use crate::common::time::UnixMillis;

/// Per file. A larger snapshot needs free space.
const RESERVED_BYTES: u64 = 128 << 10;
/// The row of `marks` with the id for the spools that have none of their own yet.
const DEFAULT_ID_KEY: &str = "store id";

/// What a snapshot keeps when a full one does not fit, most complete first. States are dropped before messages, because
/// a checkpoint without the notice before it would lose lines.
const FALLBACK_FILTERS: [fn(&Change) -> bool; 3] = [
    |change| change.is_removal() || !matches!(change.effect, Effect::Replace(_)) || change.count_bytes() <= 4 << 10,
    |change| change.is_removal() || !matches!(change.effect, Effect::Replace(_)),
    Change::is_removal,
];

/// Stored as JSON, after its length and its hash, which are little-endian `u64`s.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Snapshot<C> {
    /// Increases with each snapshot of a spool.
    written_at: UnixMillis,
    /// `None` if the store had no commit yet.
    store_id: Option<i64>,
    changes: Vec<C>,
}

struct Spool {
    index: usize,
    /// A separate file, because on Windows other processes cannot read a locked one.
    _lock: File,
    files: [File; 2],
    next_file_index: usize,
    written_at: UnixMillis,
    has_changes: bool,
    is_reserved: bool,
    store_id: Option<i64>,
    /// The id that the next commit stores, if it must change.
    next_store_id: Option<i64>,
}

impl Spool {
    /// Returns `None` if it is locked.
    fn open(directory: &Path, index: usize) -> io::Result<Option<(Self, Option<Snapshot<Change>>)>> {
        let open_file = |path: PathBuf| open_private_file(&path).and_then(|_| File::options().write(true).open(&path));
        let files = [open_file(get_file_path(directory, index, 0))?, open_file(get_file_path(directory, index, 1))?];
        let lock = open_file(directory.join(format!("{index}.lock")))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            result => result?,
        }
        let (file_index, snapshot) = read_newest_snapshot(directory, index)?.unzip();
        let mut spool = Self {
            index,
            _lock: lock,
            files,
            next_file_index: file_index.map_or(0, |newest| 1 - newest),
            written_at: snapshot.as_ref().map_or(UnixMillis(0), |snapshot| snapshot.written_at),
            has_changes: snapshot.as_ref().is_some_and(|snapshot| !snapshot.changes.is_empty()),
            is_reserved: false,
            store_id: None,
            next_store_id: Some(generate_store_id()),
        };
        spool.reserve_space();
        Ok(Some((spool, snapshot)))
    }

    fn reserve_space(&mut self) {
        let extend_file = |mut file: &File| {
            let size = file.seek(SeekFrom::End(0))?;
            file.write_all(&vec![0; RESERVED_BYTES.saturating_sub(size) as usize])
        };
        self.is_reserved = self.is_reserved
            || self.files.iter().try_for_each(extend_file).log_error("reserve the spool's space").is_some();
    }

    fn write_snapshot(&mut self, changes: Vec<&Change>) -> io::Result<()> {
        let (written_at, has_changes) = (UnixMillis::now().max(UnixMillis(self.written_at.0 + 1)), !changes.is_empty());
        let json = serde_json::to_vec(&Snapshot { written_at, store_id: self.store_id, changes })?;
        let file = &mut self.files[self.next_file_index];
        file.rewind()?;
        file.write_all(&[&(json.len() as u64).to_le_bytes()[..], &xxh3_64(&json).to_le_bytes(), &json].concat())?;
        (self.next_file_index, self.written_at, self.has_changes) = (1 - self.next_file_index, written_at, has_changes);
        if has_changes {
            self.next_store_id.get_or_insert_with(generate_store_id);
        }
        Ok(())
    }
}

fn generate_store_id() -> i64 {
    uuid::Uuid::new_v4().as_u64_pair().1.cast_signed()
}

fn format_id_key(index: usize) -> String {
    format!("{DEFAULT_ID_KEY} for spool {index}")
}

fn read_store_id(db: &Connection, index: usize) -> rusqlite::Result<Option<i64>> {
    let mut select = db.prepare_cached("SELECT at FROM main.marks WHERE name IN (?1, ?2) ORDER BY name = ?2")?;
    select.query_row([&format_id_key(index), DEFAULT_ID_KEY], |row| row.get(0)).optional()
}

/// Returns it with the index of its file.
fn read_newest_snapshot(directory: &Path, index: usize) -> io::Result<Option<(usize, Snapshot<Change>)>> {
    let mut snapshots = Vec::new();
    for file_index in 0..2 {
        let bytes = fs::read(get_file_path(directory, index, file_index))?;
        snapshots.extend(parse_snapshot(&bytes).map(|snapshot| (file_index, snapshot)));
    }
    Ok(snapshots.into_iter().max_by_key(|(_, snapshot)| snapshot.written_at))
}

/// Calls `write` with ever fewer of the changes until it succeeds. Returns whether it wrote all of them.
fn write_with_fallback(backlog: &Backlog, mut write: impl FnMut(Vec<&Change>) -> bool) -> bool {
    if write(backlog.iter().collect()) {
        return true;
    }
    for filter in FALLBACK_FILTERS {
        let changes: Vec<_> = backlog.iter().filter(|change| filter(change)).collect();
        if changes.is_empty() || write(changes) {
            break;
        }
    }
    false
}

fn get_directory(store_path: &Path) -> PathBuf {
    store_path.with_file_name("spool")
}

/// True for any store that a host has opened.
pub(super) fn has_spool(store_path: &Path) -> bool {
    get_file_path(&get_directory(store_path), 0, 0).exists()
}

fn get_file_path(directory: &Path, index: usize, file_index: usize) -> PathBuf {
    directory.join(format!("{index}.{file_index}"))
}

fn parse_snapshot(bytes: &[u8]) -> Option<Snapshot<Change>> {
    let (length, bytes) = bytes.split_first_chunk()?;
    let (hash, bytes) = bytes.split_first_chunk()?;
    let json = bytes.get(..usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    let json = (xxh3_64(json) == u64::from_le_bytes(*hash)).then_some(json)?;
    serde_json::from_slice(json).map_err(|error| format!("{:?}", error.classify())).log_error("parse the spool")
}

pub(super) struct SpoolSet {
    directory: PathBuf,
    /// The spools that this process has locked: its own, and then those whose changes it has adopted.
    spools: Vec<Spool>,
    /// The removals that running processes had spooled at the last adoption, with each spool's index.
    foreign_snapshots: Vec<(usize, Snapshot<Change>)>,
}

impl SpoolSet {
    pub(super) fn new(store_path: &Path) -> Self {
        Self { directory: get_directory(store_path), spools: Vec::new(), foreign_snapshots: Vec::new() }
    }

    /// Locks a spool for this process if it has none. Returns the uncommitted changes of exited processes, oldest first.
    pub(super) fn adopt_changes(&mut self, db: &Connection) -> Vec<Change> {
        let mut adopted = Vec::new();
        self.foreign_snapshots.clear();
        for index in 0.. {
            if !self.spools.is_empty() && !get_file_path(&self.directory, index, 0).exists() {
                break;
            }
            let Some(store_id) = read_store_id(db, index).log_error("read the store's id") else { break };
            if let Some(spool) = self.spools.iter_mut().find(|spool| spool.index == index) {
                spool.store_id = store_id;
                continue;
            }
            let Some(opened) = Spool::open(&self.directory, index).log_error("open a spool") else { break };
            let Some((spool, snapshot)) = opened else {
                self.read_foreign_snapshot(index);
                continue;
            };
            adopted.extend(snapshot.filter(|snapshot| snapshot.store_id == store_id));
            if spool.has_changes || self.spools.is_empty() {
                self.spools.push(Spool { store_id, ..spool });
            }
        }
        adopted.sort_by_key(|snapshot| snapshot.written_at);
        adopted.into_iter().flat_map(|snapshot| snapshot.changes).collect()
    }

    /// The deletions and finalizations that running processes have yet to commit. Reads must see them, or a session
    /// that moves to this process would repeat finished work.
    pub(super) fn list_foreign_removals(&mut self, db: &Connection) -> Vec<&Change> {
        self.foreign_snapshots.retain(|(index, snapshot)| read_store_id(db, *index) == Ok(snapshot.store_id));
        self.foreign_snapshots.iter().flat_map(|(_, snapshot)| &snapshot.changes).collect()
    }

    /// Returns whether all of `backlog` is now on disk.
    pub(super) fn write_backlog(&mut self, backlog: &Backlog) -> bool {
        let Some(own) = self.spools.first_mut() else { return false };
        let is_written =
            write_with_fallback(backlog, |changes| own.write_snapshot(changes).log_error("write the spool").is_some());
        if is_written {
            self.clear_from(1);
        }
        is_written
    }

    /// Call it in the backlog's transaction, so that a snapshot that outlives the commit is not applied again.
    pub(super) fn mark_committed(&self, db: &Connection) -> rusqlite::Result<()> {
        for spool in &self.spools {
            let Some(store_id) = spool.next_store_id else { continue };
            db.write("INSERT OR IGNORE INTO marks VALUES (?, ?)", params![DEFAULT_ID_KEY, generate_store_id()])?;
            db.write("REPLACE INTO marks VALUES (?, ?)", params![format_id_key(spool.index), store_id])?;
        }
        Ok(())
    }

    /// Call it when the transaction of [`Self::mark_committed`] has been committed.
    pub(super) fn finish_commit(&mut self) {
        for spool in &mut self.spools {
            spool.store_id = spool.next_store_id.take().or(spool.store_id);
            spool.reserve_space();
        }
        self.clear_snapshots();
    }

    pub(super) fn clear_snapshots(&mut self) {
        self.clear_from(0);
    }

    fn read_foreign_snapshot(&mut self, index: usize) {
        let newest = read_newest_snapshot(&self.directory, index).log_error("read another process's spool");
        if let Some((_, mut snapshot)) = newest.flatten() {
            snapshot.changes.retain(Change::is_removal);
            self.foreign_snapshots.extend((!snapshot.changes.is_empty()).then_some((index, snapshot)));
        }
    }

    fn clear_from(&mut self, start: usize) {
        for spool in self.spools.iter_mut().skip(start).filter(|spool| spool.has_changes) {
            spool.write_snapshot(Vec::new()).log_error("clear a spool");
        }
        let own_index = self.spools.first().map(|own| own.index);
        self.spools.retain(|spool| spool.has_changes || Some(spool.index) == own_index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Save, metadata, open_in_memory};

    /// Writes one snapshot per value, and returns each snapshot's changes.
    fn write_snapshots(spools: &mut SpoolSet, db: &Connection, values: &[i64]) -> Vec<Vec<Change>> {
        assert_eq!(spools.adopt_changes(db), []);
        let write_snapshot = |&value: &i64| {
            let mut backlog = Backlog::default();
            let save = Save::append(move |db| metadata::set_timestamp(db, "key", UnixMillis(value)));
            backlog.push_change(save.record_change(db).unwrap());
            assert!(spools.write_backlog(&backlog));
            backlog.iter().cloned().collect()
        };
        values.iter().map(write_snapshot).collect()
    }

    fn commit_backlog(spools: &mut SpoolSet, db: &Connection) {
        spools.adopt_changes(db);
        spools.mark_committed(db).unwrap();
        spools.finish_commit();
    }

    fn unlock_spools(spools: SpoolSet) {
        // Closing is not enough while another test's child process, between fork and exec, has the descriptor.
        spools.spools.iter().for_each(|spool| spool._lock.unlock().unwrap());
    }

    #[test]
    fn a_snapshot_is_not_adopted_by_a_new_store_or_a_backup() {
        let (directory, db) = (tempfile::tempdir().unwrap(), open_in_memory());
        let [path, backup] = ["state.sqlite", "backup"].map(|name| directory.path().join(name));
        let mut spools = SpoolSet::new(&path);
        commit_backlog(&mut spools, &db);
        unlock_spools(spools);
        db.execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
        let mut spools = SpoolSet::new(&path);
        commit_backlog(&mut spools, &db);
        let changes = write_snapshots(&mut spools, &db, &[1]).remove(0);
        unlock_spools(spools);
        for (db, expected) in [(open_in_memory(), vec![]), (Connection::open(backup).unwrap(), vec![]), (db, changes)] {
            let mut spools = SpoolSet::new(&path);
            assert_eq!(spools.adopt_changes(&db), expected);
            unlock_spools(spools);
        }
    }

    #[test]
    fn a_snapshot_that_does_not_fit_drops_states_then_messages_and_keeps_removals() {
        let (db, mut backlog) = (open_in_memory(), Backlog::default());
        let write_text = |size| move |db: &dyn Writer| db.write("INSERT", params!["x".repeat(size)]);
        let saves = [
            Save::replace("large state", write_text(200_000)),
            Save::replace("small state", write_text(2000)),
            Save::insert("message".into(), write_text(1000)),
            Save::replace("ended", |db| db.write("DELETE FROM watches", &[])),
            Save::finalize("delivered".into(), write_text(1)),
        ];
        saves.into_iter().for_each(|save| backlog.push_change(save.record_change(&db).unwrap()));
        for (capacity, dropped_count) in [(300_000, 0), (128_000, 1), (2000, 2), (500, 3)] {
            let mut written = Vec::new();
            let is_complete = write_with_fallback(&backlog, |changes| {
                written = changes.into_iter().cloned().collect();
                written.iter().map(Change::count_bytes).sum::<usize>() <= capacity
            });
            assert!(written.iter().eq(backlog.iter().skip(dropped_count)), "capacity {capacity}");
            assert_eq!(is_complete, dropped_count == 0);
        }
    }

    #[test]
    fn a_failed_reservation_is_retried_after_a_commit() {
        let (directory, db) = (tempfile::tempdir().unwrap(), open_in_memory());
        let mut spools = SpoolSet::new(&directory.path().join("state.sqlite"));
        spools.adopt_changes(&db);
        spools.spools[0].files[1].set_len(10).unwrap();
        spools.spools[0].is_reserved = false;
        commit_backlog(&mut spools, &db);
        assert_eq!(directory.path().join("spool/0.1").metadata().unwrap().len(), RESERVED_BYTES);
    }

    #[test]
    fn a_torn_snapshot_leaves_the_previous_one() {
        let (directory, db) = (tempfile::tempdir().unwrap(), open_in_memory());
        let path = directory.path().join("state.sqlite");
        let mut spools = SpoolSet::new(&path);
        let snapshots = write_snapshots(&mut spools, &db, &[1, 2, 3]);
        unlock_spools(spools);
        File::options().write(true).open(directory.path().join("spool/0.0")).unwrap().set_len(30).unwrap();
        assert_eq!(SpoolSet::new(&path).adopt_changes(&db), snapshots[1]);
    }

    #[test]
    fn only_an_uncommitted_snapshot_of_an_exited_process_is_adopted() {
        let (directory, db) = (tempfile::tempdir().unwrap(), open_in_memory());
        let [mut committed, mut uncommitted, mut running, mut adopter] =
            [(); 4].map(|()| SpoolSet::new(&directory.path().join("state.sqlite")));
        commit_backlog(&mut committed, &db);
        write_snapshots(&mut committed, &db, &[1]);
        let expected = write_snapshots(&mut uncommitted, &db, &[2, 3]).pop().unwrap();
        write_snapshots(&mut running, &db, &[4]);
        committed.mark_committed(&db).unwrap();
        [committed, uncommitted].into_iter().for_each(unlock_spools);
        assert_eq!(adopter.adopt_changes(&db), expected);
    }
}
