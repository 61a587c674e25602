use crate::tail::is_glob;
use crate::tail::tests::harness::*;

#[test]
fn patterns_match_as_in_a_shell() {
    let directory = TestDirectory::new();
    for name in ["a.log", "b.txt", ".h.log", "x/c.log", "x/y/d.log", ".git/e.log", "[id]/f.txt", "dir.log/g"] {
        directory.append_nested(name, &format!("{name}\n"));
    }
    let cases: [(_, &[&str]); 9] = [
        ("*.log", &["a.log"]),
        (".*.log", &[".h.log"]),
        ("*/*.log", &["x/c.log"]),
        ("**/*.log", &["a.log", "x/c.log", "x/y/d.log"]),
        ("x/**", &["x/c.log", "x/y/d.log"]),
        ("?.{log,t{x,y}t}", &["a.log", "b.txt"]),
        ("{x/y,.git}/*.log", &[".git/e.log", "x/y/d.log"]),
        ("[!a].*", &["b.txt"]),
        ("[id]/*", &["[id]/f.txt"]),
    ];
    for (pattern, expected) in cases {
        let mut harness = directory.follow_glob_from(pattern, StartPosition::Beginning);
        assert_eq!(harness.tailer.count_matches(), expected.len(), "{pattern}");
        assert_eq!(harness.read_sorted_lines(), expected, "{pattern}");
    }
}

#[test]
fn what_exists_or_lies_in_the_prefix_is_not_a_glob() {
    let directory = TestDirectory::new();
    directory.append_nested("[a]/b[1].log", "");
    let check_is_glob = |name| is_glob(&directory.join(name), &directory.join("[a]"));
    assert!(check_is_glob("[a]/*.log") && check_is_glob("[a]/b[2].log") && check_is_glob("[a]/{x/y,z}"));
    assert!(!check_is_glob("[a]/b[1].log") && !check_is_glob("[a]/missing.log") && !check_is_glob("[a]/b[.log"));
}

#[test]
fn malformed_and_oversized_patterns_are_rejected() {
    let directory = TestDirectory::new();
    let get_open_error = |pattern| {
        directory.open_glob(pattern, StartPosition::End, None, &FsWatcher::new_poll_only(), NO_POLL).err().unwrap()
    };
    assert!(matches!(get_open_error("[z-a].log"), OpenError::InvalidGlob { .. }));
    assert!(matches!(get_open_error("*/../a"), OpenError::InvalidGlob { .. }));
    let mut early = directory.follow_glob("**/*.log");
    (0..2001).for_each(|index| fs::create_dir(directory.join(&index.to_string())).unwrap());
    assert!(get_open_error("**/*.log").to_string().contains("2,000 directories"));
    assert_eq!(early.read_with_warnings().1.len(), 1);
    assert_eq!(early.read_lines(), NO_LINES);
}

#[test]
fn new_files_are_read_whole_and_named_relative_to_the_root() {
    let directory = TestDirectory::new();
    directory.append_nested("logs/old.log", "history\n");
    let mut harness = directory.follow_glob("logs/**/*.log");
    directory.append_nested("logs/x/new.log", "first\n");
    assert_eq!(harness.read_lines(), ["first"]);
    assert_eq!(harness.sink.names.iter().map(PathBuf::from).collect::<Vec<_>>(), [PathBuf::from("x/new.log")]);
}

#[test]
fn authorization_is_requested_once_and_only_for_files_with_new_bytes() {
    let directory = TestDirectory::with_log("history\n");
    directory.append("silent.log", "history\n");
    let mut harness = directory.follow_glob("*.log");
    for line in ["one", "two"] {
        directory.append(LOG, &format!("{line}\n"));
        directory.append("secret.log", "hush\n");
        assert_eq!(harness.read_lines(), [line]);
    }
    directory.rename("secret.log", "plain.log");
    assert_eq!(harness.read_lines(), NO_LINES);
    assert_eq!(harness.authorization_requests.len(), 2);
}

#[cfg(unix)]
#[test]
fn links_are_followed_once_and_authorized_by_their_targets() {
    let directory = TestDirectory::with_log("app\n");
    directory.append_nested("far/secret", "hush\n");
    for (target, link) in [(LOG, "alias.log"), ("far/secret", "innocent.log"), (".", "loop"), ("/", "root.log")] {
        std::os::unix::fs::symlink(target, directory.join(link)).unwrap();
    }
    let mut harness = directory.follow_glob_from("**/*.log", StartPosition::Beginning);
    assert_eq!(harness.read_lines(), ["app"]);
    assert_eq!(harness.sink.names, [LOG]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_thousand_files_use_at_most_thirteen_descriptors() {
    let directory = TestDirectory::new();
    let append_to_all = |text| (0..1000).for_each(|index| directory.append(&format!("{index}.log"), text));
    append_to_all("history\n");
    let mut harness = directory.follow_glob("*.log");
    append_to_all("one, ");
    assert_eq!(harness.read_lines(), NO_LINES);
    append_to_all("two\n");
    assert_eq!(harness.read_lines(), ["one, two"; 1000]);
    let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    assert!(targets.filter(|target| target.starts_with(directory.0.path())).count() <= 13);
}

#[test]
fn a_denied_file_stays_denied_after_it_leaves_the_scope_and_returns() {
    let (directory, outside) = (TestDirectory::new(), TestDirectory::new());
    let mut harness = directory.follow_glob("*.log");
    directory.append("secret.log", "private\n");
    assert_eq!(harness.read_lines(), NO_LINES);
    fs::rename(directory.join("secret.log"), outside.join("secret.log")).unwrap();
    assert_eq!(harness.read_lines(), NO_LINES);
    fs::rename(outside.join("secret.log"), directory.join("plain.log")).unwrap();
    assert_eq!(harness.read_lines(), NO_LINES);
}
