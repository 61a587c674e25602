use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use rusqlite::{Connection, params};
use tempfile::TempDir;

use super::*;
use crate::common::time::UnixMillis;

const TIMEOUT: Duration = Duration::from_secs(60);

struct Harness {
    _directory: TempDir,
    path: PathBuf,
    store: Store,
    events: mpsc::Receiver<StoreEvent>,
}

async fn open_store() -> Harness {
    let (directory, (sender, events)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let path = directory.path().join("profile/state.sqlite");
    let store = Store::open(path.clone(), move |event| drop(sender.send(event))).unwrap();
    add_session(&store, "first").await.unwrap();
    Harness { _directory: directory, path, store, events }
}

fn add_session(store: &Store, id: &str) -> PendingQuery<usize> {
    let id = id.to_owned();
    store.write(move |db| db.execute("INSERT INTO sessions (id, active_at) VALUES (?, 0)", [id]))
}

fn save_session(store: &Store, id: &str) -> PendingQuery<()> {
    let id = id.to_owned();
    store.save([Save::append(move |db| db.write("INSERT INTO sessions (id, active_at) VALUES (?, 0)", params![id]))])
}

fn list_sessions(db: &Connection) -> rusqlite::Result<String> {
    let sql = "SELECT group_concat(substr(id, 1, 9), ' ' ORDER BY rowid) FROM sessions";
    db.prepare_cached(sql)?.query_row([], |row| row.get(0))
}

fn read_file_sessions(path: &Path) -> String {
    list_sessions(&verify::open_read_only(path).unwrap()).unwrap()
}

fn lock_store(path: &Path) -> Connection {
    let db = Connection::open(path).unwrap();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    db
}

async fn limit_pages(store: &Store, page_count: i32) {
    store.read(move |db| db.pragma_update(None, "max_page_count", page_count)).await.unwrap();
}

#[tokio::test]
async fn a_query_that_fails_or_panics_is_rolled_back_and_later_queries_succeed() {
    let Harness { store, .. } = &open_store().await;
    let before = add_session(store, "a");
    let failed = store.write(|db| db.execute_batch("INSERT INTO sessions (id, active_at) VALUES ('b', 0); nonsense"));
    let after = add_session(store, "c");
    assert_eq!((before.await.unwrap(), failed.await.is_err(), after.await.unwrap()), (1, true, 1));
    assert!(store.write::<()>(|_| panic!("on purpose")).await.is_err());
    assert!(store.save([Save::append(|_| panic!("on purpose"))]).await.is_err());
    save_session(store, "first");
    save_session(store, "d");
    assert_eq!(store.read(list_sessions).await.unwrap(), "first a c d");
}

#[tokio::test]
async fn on_a_full_disk_writes_fail_and_saves_are_committed_in_order_when_space_is_free() {
    let Harness { store, path, events, .. } = &open_store().await;
    limit_pages(store, 1).await;
    assert!(save_session(store, &"s".repeat(100_000)).await.is_err());
    assert!(save_session(store, "small").await.is_err());
    assert!(add_session(store, "refused").await.is_err());
    assert_eq!(read_file_sessions(path), "first");
    assert_eq!(store.read(list_sessions).await.unwrap(), "first sssssssss small");
    limit_pages(store, 100_000).await;
    let [failed, recovered] = [(); 2].map(|()| events.recv_timeout(TIMEOUT).unwrap());
    assert!(matches!(failed, StoreEvent::Failed(error) if error.to_string().contains("disk is full")));
    assert!(matches!(recovered, StoreEvent::Recovered));
    assert_eq!(read_file_sessions(path), "first sssssssss small");
}

#[tokio::test]
async fn a_write_waits_for_a_lock_without_blocking_reads_or_flushes() {
    let Harness { store, path, .. } = &open_store().await;
    assert_eq!(store.read(list_sessions).await.unwrap(), "first");
    let lock = lock_store(path);
    let (saved, written) = (save_session(store, "saved"), add_session(store, "written"));
    store.flush(TIMEOUT).await;
    assert_eq!(store.read(list_sessions).await.unwrap(), "first saved");
    drop(lock);
    assert!(saved.await.is_ok() && written.await.is_ok());
    assert_eq!(store.read(list_sessions).await.unwrap(), "first saved written");
}

#[tokio::test]
async fn saves_survive_an_exit_while_the_store_is_locked() {
    let Harness { store, path, events, _directory } = open_store().await;
    let lock = lock_store(&path);
    save_session(&store, "spooled");
    store.save([Save::replace("mark", |db| metadata::set_timestamp(db, "mark", UnixMillis(1)))]);
    store.flush_before_exit(TIMEOUT).await;
    drop(store);
    // The channel closes when the worker has exited.
    events.iter().for_each(drop);
    let store = Store::open(path.clone(), |_| {}).unwrap();
    store.save([Save::replace("mark", |db| metadata::set_timestamp(db, "mark", UnixMillis(2)))]);
    assert_eq!(store.read(list_sessions).await.unwrap(), "first spooled");
    drop(lock);
    add_session(&store, "last").await.unwrap();
    assert_eq!(read_file_sessions(&path), "first spooled last");
    assert_eq!(store.read(|db| metadata::get_timestamp(db, "mark")).await.unwrap(), Some(UnixMillis(2)));
}

#[cfg(unix)]
#[tokio::test]
async fn deleted_or_moved_files_are_recreated_with_all_rows() {
    let faults: [fn(&Path) -> std::io::Result<()>; 5] = [
        |path| fs::remove_dir_all(path.parent().unwrap()),
        |path| fs::rename(path.parent().unwrap(), path.parent().unwrap().with_extension("old")),
        |path| fs::remove_file(path),
        |path| fs::remove_file(path.with_file_name("state.sqlite-wal")),
        |path| fs::remove_file(path.with_file_name("state.sqlite-shm")),
    ];
    for inject_fault in faults {
        let Harness { store, path, events, .. } = &open_store().await;
        inject_fault(path).unwrap();
        add_session(store, "second").await.unwrap();
        assert_eq!(read_file_sessions(path), "first second");
        assert!(matches!(events.try_recv(), Ok(StoreEvent::Recreated)));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_deletion_during_a_transaction_does_not_lose_it_and_a_second_store_follows() {
    let Harness { store, path, .. } = &open_store().await;
    let second = Store::open(path.clone(), |_| {}).unwrap();
    add_session(&second, "a").await.unwrap();
    let directory = path.parent().unwrap().to_owned();
    let write = store.write(move |db| {
        fs::remove_dir_all(directory).unwrap();
        db.execute("INSERT INTO sessions (id, active_at) VALUES ('b', 0)", [])
    });
    write.await.unwrap();
    add_session(&second, "c").await.unwrap();
    assert_eq!(read_file_sessions(path), "first a b c");
}

#[cfg(unix)]
#[tokio::test]
async fn a_database_that_replaces_the_file_is_used_without_the_old_log() {
    let Harness { store, path, .. } = &open_store().await;
    let (replacement, backup) = (store.subscribe_replacement(), path.with_file_name("backup"));
    verify::open_read_only(path).unwrap().execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
    add_session(store, "replaced").await.unwrap();
    fs::rename(backup, path).unwrap();
    add_session(store, "second").await.unwrap();
    assert_eq!(read_file_sessions(path), "first second");
    assert!(replacement.has_changed().unwrap());
}

#[tokio::test]
async fn a_rejected_file_is_left_unchanged_and_the_saves_follow_its_removal() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("state.sqlite");
    fs::write(&path, "not a database, but long enough to be read as one").unwrap();
    let store = Store::open(path.clone(), |_| {}).unwrap();
    assert!(save_session(&store, "saved").await.is_err());
    let (sender, restored) = tokio::sync::oneshot::channel();
    store.restore_state(list_sessions, async |sessions| sender.send(sessions).unwrap()).await;
    assert!(fs::read_to_string(&path).unwrap().starts_with("not a database"));
    fs::remove_file(&path).unwrap();
    assert_eq!(restored.await.unwrap(), "saved");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_locks_survive_a_read_of_the_files_in_this_process() {
    use std::os::fd::AsRawFd;
    let Harness { store, path, .. } = &open_store().await;
    let (path, shm) = (path.clone(), path.with_file_name("state.sqlite-shm"));
    let is_locked = |path: &Path, l_start| {
        fs::read(path).unwrap();
        let file = fs::File::open(path).unwrap();
        let mut lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
        // SAFETY: `lock` is valid, and the descriptor is open.
        assert_eq!(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock) }, 0);
        i32::from(lock.l_type) != libc::F_UNLCK
    };
    // The database's shared lock, the log's write lock, and the lock that marks the index as in use.
    let locks = store.write(move |_| Ok([is_locked(&path, 0x4000_0002), is_locked(&shm, 120), is_locked(&shm, 128)]));
    assert_eq!(locks.await.unwrap(), [true; 3]);
}

#[tokio::test]
async fn concurrent_creation_of_the_file_succeeds_for_all() {
    let directory = tempfile::tempdir().unwrap();
    let stores: Vec<_> = (0..6).map(|_| Store::open(directory.path().join("state.sqlite"), |_| {}).unwrap()).collect();
    let writes: Vec<_> = stores.iter().enumerate().map(|(id, store)| add_session(store, &id.to_string())).collect();
    for write in writes {
        assert_eq!(write.await.unwrap(), 1);
    }
    assert_eq!(stores[0].read(list_sessions).await.unwrap().split(' ').count(), 6);
}

#[tokio::test]
async fn an_invalid_save_is_rolled_back_reported_and_fails_only_its_caller() {
    let Harness { store, path, events, .. } = &open_store().await;
    let before = save_session(store, "a");
    let invalid = store.save([Save::append(|db| {
        db.write("DELETE FROM sessions", &[])?;
        db.write("INSERT INTO sessions (id, active_at) VALUES ('b', NULL)", &[])
    })]);
    let after = save_session(store, "c");
    assert_eq!([before.await.is_ok(), invalid.await.is_ok(), after.await.is_ok()], [true, false, true]);
    assert_eq!(read_file_sessions(path), "first a c");
    assert!(matches!(events.try_recv(), Ok(StoreEvent::Failed(error)) if error.to_string().contains("NOT NULL")));
}

#[tokio::test]
async fn a_save_is_spooled_before_the_next_retry() {
    let Harness { store, path, events, _directory } = open_store().await;
    limit_pages(&store, 1).await;
    assert!(save_session(&store, &"s".repeat(100_000)).await.is_err());
    save_session(&store, "unflushed");
    drop(store);
    events.iter().for_each(drop);
    let store = Store::open(path, |_| {}).unwrap();
    assert_eq!(store.read(list_sessions).await.unwrap(), "first sssssssss unflushed");
}

#[tokio::test]
async fn reads_see_a_running_process_s_spooled_deletion_until_it_is_committed() {
    let Harness { store, path, .. } = &open_store().await;
    add_session(store, "ended").await.unwrap();
    let lock = lock_store(path);
    store.save([Save::replace("ended", |db| db.write("DELETE FROM sessions WHERE id = 'ended'", &[]))]);
    store.flush(TIMEOUT).await;
    let second = Store::open(path.clone(), |_| {}).unwrap();
    assert_eq!(second.read(list_sessions).await.unwrap(), "first");
    drop(lock);
    add_session(store, "ended").await.unwrap();
    assert_eq!(second.read(list_sessions).await.unwrap(), "first ended");
}

#[test]
fn no_database_is_created_while_another_host_holds_the_location_lock() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("state.sqlite");
    let lock = location::lock_location(&path).unwrap().unwrap();
    let mut database = database::Database::new(path.as_path().into());
    assert!(database.connect(Duration::ZERO).is_err_and(|error| error.kind.is_busy()) && !path.exists());
    lock.unlock().unwrap();
    assert!(database.connect(TIMEOUT).is_ok() && path.exists());
}

#[test]
fn a_failed_recreation_leaves_no_partial_copy() {
    let (directory, db) = (tempfile::tempdir().unwrap(), open_in_memory());
    let path = directory.path().join("state.sqlite");
    // `VACUUM` fails in a transaction.
    db.execute_batch("BEGIN").unwrap();
    assert!(location::recreate_database(&db, &location::StoreFileIds::read(&path).unwrap(), &path).is_err());
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn a_commit_is_acknowledged_and_applied_once_if_the_recreation_after_it_fails() {
    let Harness { store, path, .. } = &open_store().await;
    let directory = path.parent().unwrap().to_owned();
    let lock = lock_store(path);
    store.save([Save::append(|db| db.write("UPDATE sessions SET id = id || '+'", &[]))]);
    let write = store.write(move |db| {
        fs::remove_dir_all(&directory).unwrap();
        fs::write(directory, "not a directory").unwrap();
        db.execute("INSERT INTO sessions (id, active_at) VALUES ('b', 0)", [])
    });
    lock.execute_batch("ROLLBACK").unwrap();
    write.await.unwrap();
    assert!(add_session(store, "refused").await.is_err());
    fs::remove_file(path.parent().unwrap()).unwrap();
    store.retry_query(|store| add_session(store, "c")).await.unwrap();
    assert_eq!(read_file_sessions(path), "first+ b c");
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_overwritten_or_truncated_in_place_counts_as_replaced() {
    for (is_truncated, expected) in [(false, "first second"), (true, "second")] {
        let Harness { store, path, events, _directory } = open_store().await;
        let backup = path.with_file_name("backup");
        verify::open_read_only(&path).unwrap().execute("VACUUM INTO ?", [backup.to_str()]).unwrap();
        // A second boot, which recovers the log.
        drop(store);
        events.iter().for_each(drop);
        let store = Store::open(path.clone(), |_| {}).unwrap();
        let replacement = store.subscribe_replacement();
        add_session(&store, "replaced").await.unwrap();
        fs::write(&path, if is_truncated { Vec::new() } else { fs::read(backup).unwrap() }).unwrap();
        add_session(&store, "second").await.unwrap();
        assert_eq!(read_file_sessions(&path), expected);
        assert!(replacement.has_changed().unwrap());
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_checkpoint_or_a_new_modification_time_is_not_a_replacement() {
    let Harness { store, path, events, .. } = &open_store().await;
    let other = Connection::open(path).unwrap();
    for mode in ["PASSIVE", "TRUNCATE", "RESTART"] {
        other.execute_batch(&format!("PRAGMA wal_checkpoint({mode})")).unwrap();
        add_session(store, mode).await.unwrap();
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        store.read(list_sessions).await.unwrap();
    }
    assert_eq!(read_file_sessions(path), "first PASSIVE TRUNCATE RESTART");
    assert!(events.try_recv().is_err());
}
