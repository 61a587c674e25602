use super::harness::*;
use crate::tail::linger::LINGER_TIMEOUT;

#[test]
fn a_replacement_with_the_same_first_line_is_read_whole() {
    let old = format!("starting\n{}\n", "o".repeat(90));
    let new = ["starting".to_owned(), "n".repeat(90), "e".repeat(99), "w".repeat(99)];
    assert_eq!((old.len(), join_lines(&new).len()), (100, 300));
    for replace in [TestDirectory::replace_log, |directory: &TestDirectory, text: &str| directory.overwrite(LOG, text)]
    {
        let directory = TestDirectory::with_log(&old);
        let mut harness = directory.follow_path(LOG);
        replace(&directory, &join_lines(&new));
        assert_eq!(harness.read_lines(), new);
    }
}

#[test]
fn an_atomic_rewrite_that_only_adds_repeats_nothing() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "A\nha");
    directory.replace_log("history\nA\nhalf\n");
    assert_eq!(harness.read_lines(), ["A", "half"]);
    directory.replace_log("history\nA\nhalf\nB\n");
    directory.replace_log("history\nA\nhalf\nB\nC\n");
    assert_eq!(harness.read_lines(), ["B", "C"]);
}

#[test]
fn a_save_that_keeps_a_backup_repeats_nothing() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.rename(LOG, "app.log~");
    directory.append(LOG, "history\nA\n");
    assert_eq!(harness.read_lines(), ["A"]);
}

#[test]
fn a_writer_that_holds_the_replaced_file_is_still_read() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    let old = directory.open_writer(LOG);
    directory.replace_log("history\nA\n");
    assert_eq!(harness.read_lines(), ["A"]);
    write_text(&old, "B\n");
    assert_eq!(harness.read_lines(), ["B"]);
}

#[test]
fn deletion_drains_the_file_and_recreation_is_read_from_its_start() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "last\n");
    directory.remove(LOG);
    directory.append(LOG, "a new file that is longer\n");
    assert_eq!(harness.read_lines(), ["last", "a new file that is longer"]);
}

#[test]
fn a_deleted_file_is_closed_and_its_reused_inode_is_a_new_file() {
    let directory = TestDirectory::new();
    let mut harness = directory.follow_path(LOG);
    for _ in 0..3 {
        directory.append(LOG, "DONE\n");
        assert_eq!(harness.read_lines(), ["DONE"]);
        directory.remove(LOG);
        harness.read_lines();
        harness.advance_time(LINGER_TIMEOUT).read_lines();
        assert_eq!((harness.sink.open.len(), harness.next_poll_at), (0, None));
    }
}

#[test]
fn a_parent_directory_can_be_removed_and_recreated() {
    let directory = TestDirectory::new();
    let mut harness = directory.follow_path("logs/app.log");
    for round in ["one", "two", "three"] {
        fs::create_dir(directory.join("logs")).unwrap();
        directory.append("logs/app.log", &format!("{round}\n"));
        assert_eq!(harness.read_lines(), [round]);
        directory.append("logs/app.log", "last\n");
        fs::remove_dir_all(directory.join("logs")).unwrap();
        assert_eq!(harness.read_lines(), ["last"]);
    }
}

#[cfg(unix)]
mod symlinks {
    use super::*;

    fn replace_symlink(directory: &TestDirectory, link: &str, target: &str) {
        std::os::unix::fs::symlink(target, directory.join("staged")).unwrap();
        directory.rename("staged", link);
    }

    #[test]
    fn a_repointed_link_drains_one_target_and_follows_the_other() {
        for (link, one, two, path) in
            [("now.log", "a/app.log", "b/app.log", "now.log"), ("now", "a", "b", "now/app.log")]
        {
            let directory = TestDirectory::new();
            ["a", "b"].iter().for_each(|name| fs::create_dir(directory.join(name)).unwrap());
            directory.append("a/app.log", "starting\n");
            directory.append("b/app.log.1", "history\n");
            replace_symlink(&directory, link, one);
            let mut harness = directory.follow_path(path);
            directory.append("a/app.log", "A\n");
            directory.append("b/app.log", "starting\nB\n");
            replace_symlink(&directory, link, two);
            assert_eq!(harness.read_lines(), ["A", "starting", "B"]);
            replace_symlink(&directory, link, one);
            directory.append("a/app.log", "C\n");
            assert_eq!(harness.read_lines(), ["C"]);
        }
    }

    #[test]
    fn the_copy_is_searched_for_beside_the_target() {
        let (directory, links) = (TestDirectory::with_log("history\n"), TestDirectory::new());
        replace_symlink(&links, "now", directory.join(LOG).to_str().unwrap());
        let mut harness = links.follow_path("now");
        directory.append(LOG, "unread\n");
        directory.copytruncate();
        assert_eq!(harness.read_lines(), ["unread"]);
    }
}

#[test]
fn a_staged_file_that_a_rescan_has_seen_is_read_once_it_replaces_the_log() {
    for is_glob in [false, true] {
        let directory = TestDirectory::with_log("");
        let mut harness = if is_glob { directory.follow_glob("*.log") } else { directory.follow_path(LOG) };
        directory.append("app.log.new", "staged\n");
        assert_eq!(harness.read_lines(), NO_LINES);
        directory.rename("app.log.new", LOG);
        assert_eq!(harness.read_lines(), ["staged"]);
    }
}

#[test]
fn a_backup_of_a_deleted_log_is_not_followed() {
    for backup in ["app-2.log", "app.log.bak"] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_path(LOG);
        directory.copy(LOG, backup);
        assert_eq!(harness.read_lines(), NO_LINES);
        directory.remove(LOG);
        assert_eq!(harness.read_lines(), NO_LINES);
        directory.append(backup, "unauthorized\n");
        assert_eq!(harness.read_lines(), NO_LINES);
        let json = harness.into_json();
        directory.append(LOG, "A\n");
        directory.rename(LOG, "app.log-20250101");
        directory.append(LOG, "B\n");
        assert_eq!(directory.resume_path(&json).read_lines(), ["A", "B"]);
    }
}
