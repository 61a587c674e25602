use crate::tail::linger::LINGER_TIMEOUT;
use crate::tail::tests::harness::*;

#[test]
fn a_renamed_file_is_not_read_again_and_its_late_writes_are_read() {
    for (pattern, name) in [("*", "app.log.1"), ("*.log", "app.log.1"), ("*.log", "other.log"), ("*.log", "aside")] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_glob(pattern);
        directory.append(LOG, "before\n");
        directory.rename(LOG, name);
        directory.append(LOG, "after\n");
        assert_eq!(harness.read_lines(), ["before", "after"]);
        directory.append(name, "late\n");
        assert_eq!(harness.read_lines(), ["late"]);
    }
}

#[test]
fn a_copy_seen_while_it_is_made_yields_only_what_was_unread() {
    for pattern in ["app.log*", "*.log"] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_glob(pattern);
        for part in ["", "hist", "ory\n"] {
            directory.append("app.log.1", part);
            assert_eq!(harness.read_lines(), NO_LINES);
        }
        directory.append("app.log.1", "unread\n");
        directory.overwrite(LOG, "new\n");
        assert_eq!(harness.read_lines(), ["unread", "new"]);
    }
}

#[test]
fn archives_are_skipped() {
    let directory = TestDirectory::new();
    let mut harness = directory.follow_glob("*");
    directory.append("app.log.1.gz", "packed\n");
    assert_eq!(harness.read_lines(), NO_LINES);
}

#[test]
fn new_files_that_begin_alike_are_both_read() {
    let directory = TestDirectory::new();
    let mut harness = directory.follow_glob("*");
    directory.append("a.log", "banner\n");
    directory.append("b.log", "banner\n");
    assert_eq!(harness.read_lines(), ["banner", "banner"]);
    // Under a name that a copy might have, it is not read until it differs.
    directory.append("a-2.log", "banner\n");
    assert_eq!(harness.read_lines(), NO_LINES);
    directory.append("a-2.log", "own\n");
    assert_eq!(harness.read_lines(), ["banner", "own"]);
    // Or until it is clear that no rotation is in progress.
    directory.append("a-3.log", "banner\n");
    assert_eq!(harness.read_lines(), NO_LINES);
    harness.now += Duration::from_secs(5);
    harness.read_to_end();
    assert_eq!(harness.sink.lines, ["banner"]);
}

#[test]
fn a_file_moved_out_of_scope_lingers() {
    let directory = TestDirectory::with_log("history\n");
    directory.append_nested("old/keep", "");
    let mut harness = directory.follow_glob("*.log");
    directory.rename(LOG, "old/app.log");
    assert_eq!(harness.read_lines(), NO_LINES);
    directory.append("old/app.log", "late\nunfinished");
    assert_eq!(harness.read_lines(), ["late"]);
    harness.now += LINGER_TIMEOUT;
    assert_eq!(harness.read_lines(), ["unfinished"]);
    directory.rename("old/app.log", LOG);
    assert_eq!(harness.read_lines(), NO_LINES);
}

#[test]
#[cfg_attr(windows, ignore = "Windows renames no directory that has an open file")]
fn a_renamed_directory_is_not_read_again() {
    let directory = TestDirectory::new();
    directory.append_nested("a/x/app.log", "history\n");
    let mut harness = directory.follow_glob("**/*.log");
    directory.rename("a", "b");
    directory.append("b/x/app.log", "new\n");
    assert_eq!(harness.read_lines(), ["new"]);
}

#[test]
fn a_copy_of_a_log_that_was_just_replaced_is_not_read() {
    let cases: [(fn(&TestDirectory), _); 3] = [
        (|directory| directory.replace_log("history\nA\nB\n"), "app-20250101.log"),
        (|directory| directory.overwrite(LOG, "B\n"), "app-20250101.log"),
        (
            |directory| {
                directory.rotate_log();
                directory.append(LOG, "B\n");
            },
            "app.log.1",
        ),
    ];
    for (replace_log, copy) in cases {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_glob("*.log");
        directory.append(LOG, "A\n");
        assert_eq!(harness.read_lines(), ["A"]);
        replace_log(&directory);
        directory.copy(LOG, copy);
        assert_eq!(harness.read_lines(), ["B"]);
        assert_eq!(harness.advance_time(Duration::from_secs(5)).read_lines(), NO_LINES);
    }
}
