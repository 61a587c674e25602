use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::store::verify::open_read_only;

const V1: &str = "CREATE TABLE owners (id INTEGER PRIMARY KEY); CREATE TABLE notes (owner REFERENCES owners, text);";
const V2: &str = "ALTER TABLE notes ADD COLUMN seen DEFAULT 0;";
const BROKEN: &str = "DROP TABLE notes; this is not SQL;";

fn create_v1_file() -> (TempDir, PathBuf, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("profile/state.sqlite");
    open_database(&path, &[V1])
        .unwrap()
        .execute_batch("INSERT INTO owners VALUES (1); INSERT INTO notes VALUES (1, '一');")
        .unwrap();
    let backup = directory.path().join("profile/state.sqlite.backup-v1-to-v2.sqlite");
    (directory, path, backup)
}

fn read_notes(path: &Path) -> (i32, String) {
    let query = "SELECT user_version, group_concat(text) FROM notes, pragma_user_version";
    open_read_only(path).unwrap().query_row(query, [], |row| row.try_into()).unwrap()
}

fn get_open_error(path: &Path, migrations: &[&str]) -> String {
    open_database(path, migrations).unwrap_err().with_path(path).to_string()
}

#[test]
fn a_missing_or_empty_file_is_created_with_no_backup() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("empty"), []).unwrap();
    for name in ["missing", "empty"] {
        open_database(&directory.path().join(name), &[V1, V2])
            .unwrap()
            .execute("INSERT INTO notes (seen) VALUES (1)", [])
            .unwrap();
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
}

#[test]
fn a_file_whose_creation_was_interrupted_is_created_again() {
    let directory = tempfile::tempdir().unwrap();
    let [in_progress, interrupted] = ["in_progress", "interrupted"].map(|name| directory.path().join(name));
    let db = Connection::open(&in_progress).unwrap();
    // With so small a cache, pages reach the file before the commit.
    db.execute_batch("PRAGMA cache_size = 1; BEGIN; CREATE TABLE half AS SELECT zeroblob(200000)").unwrap();
    for suffix in ["", "-journal"] {
        fs::copy(format!("{}{suffix}", in_progress.display()), format!("{}{suffix}", interrupted.display())).unwrap();
    }
    assert!(inspect_database(&interrupted, &[V1], false).is_err_and(|error| error.needs_rollback()));
    open_database(&interrupted, &[V1]).unwrap().execute("INSERT INTO owners VALUES (1)", []).unwrap();
}

#[cfg(unix)]
#[test]
fn the_directory_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let (_directory, path, _) = create_v1_file();
    assert_eq!(path.parent().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn an_older_schema_is_backed_up_and_upgraded() {
    let (_directory, path, backup) = create_v1_file();
    open_database(&path, &[V1, V2]).unwrap();
    assert_eq!([read_notes(&path), read_notes(&backup)], [(2, "一".into()), (1, "一".into())]);
}

#[test]
fn a_failed_upgrade_rolls_back_and_names_the_backup() {
    let (_directory, path, backup) = create_v1_file();
    for migration in [BROKEN, "DELETE FROM owners;"] {
        assert!(get_open_error(&path, &[V1, migration]).contains(backup.to_str().unwrap()));
        assert_eq!(read_notes(&path), (1, "一".into()));
    }
}

#[test]
fn a_retry_reuses_the_backup_only_while_it_matches() {
    let (_directory, path, backup) = create_v1_file();
    let previous = backup.with_added_extension("previous");
    get_open_error(&path, &[V1, BROKEN]);
    get_open_error(&path, &[V1, BROKEN]);
    assert!(!previous.exists());
    open_database(&path, &[V1]).unwrap().execute("UPDATE notes SET text = '二'", []).unwrap();
    open_database(&path, &[V1, V2]).unwrap();
    assert_eq!([read_notes(&backup), read_notes(&previous)], [(1, "二".into()), (1, "一".into())]);
}

#[test]
fn a_file_that_cannot_be_trusted_is_rejected_unchanged() {
    fn execute_sql(path: &Path, sql: &str) {
        Connection::open(path).unwrap().execute_batch(sql).unwrap();
    }
    fn overwrite_page(path: &Path) {
        let mut bytes = fs::read(path).unwrap();
        bytes[4096..8192].fill(0xAB);
        fs::write(path, bytes).unwrap();
    }
    type Corrupt = fn(&Path);
    let cases: [(Corrupt, &str); 5] = [
        (|path| execute_sql(path, "PRAGMA user_version = 9"), "newer dsh-watch. Install that version again"),
        (
            |path| execute_sql(path, "PRAGMA application_id = 0; PRAGMA user_version = 0"),
            "not a dsh-watch database. Stop dsh",
        ),
        (|path| execute_sql(path, "PRAGMA foreign_keys = OFF; DELETE FROM owners"), "foreign keys. Stop dsh"),
        (|path| fs::write(path, "just some text, and quite enough of it").unwrap(), "not a database. Stop dsh"),
        (overwrite_page, "restore a backup"),
    ];
    for (corrupt_file, expected) in cases {
        let (_directory, path, backup) = create_v1_file();
        corrupt_file(&path);
        let before = fs::read(&path).unwrap();
        for migrations in [&[V1][..], &[V1, V2]] {
            let message = get_open_error(&path, migrations);
            assert!(message.contains(expected), "{message}");
        }
        assert!(fs::read(&path).unwrap() == before && !backup.exists());
    }
}

#[test]
fn a_large_file_with_a_corrupt_index_is_not_upgraded_and_leaves_no_copy() {
    let (_directory, path, backup) = create_v1_file();
    let sql = "INSERT INTO notes VALUES (1, zeroblob(3000000)); CREATE INDEX by_owner ON notes (owner);
        PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = 'CREATE INDEX by_owner ON notes (text)' WHERE name = 'by_owner'";
    Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    let before = fs::read(&path).unwrap();
    assert!(get_open_error(&path, &[V1, V2]).contains("it is corrupt"));
    assert!(fs::read(&path).unwrap() == before);
    assert!(!backup.exists() && !backup.with_added_extension("partial").exists());
}
