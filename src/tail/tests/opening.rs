use super::harness::*;
use crate::tail::reader::SLICE_BYTES;
use crate::tail::warning_queue::ERROR_GRACE_PERIOD;

fn get_open_error(path: PathBuf) -> String {
    let message = Harness::open(TailTarget::Path(&path), StartPosition::End, None).err().unwrap().to_string();
    message.strip_prefix(path.to_str().unwrap()).expect("it names the path").to_owned()
}

#[test]
fn following_starts_at_the_end_and_passes_the_head() {
    let directory = TestDirectory::with_log("\u{feff}old\n");
    let mut harness = directory.follow_path(LOG);
    assert_eq!(harness.read_lines(), NO_LINES);
    directory.append(LOG, "new\n");
    assert_eq!(harness.read_lines(), ["new"]);
    assert_eq!(harness.sink.starts, [(b"\xEF\xBB\xBFo".to_vec(), 7)]);
    assert_eq!(harness.next_poll_at, None);
}

#[test]
fn a_file_in_a_directory_that_does_not_exist_yet_is_read_from_its_start() {
    let directory = TestDirectory::new();
    let mut harness = directory.follow_path("a/b/app.log");
    assert_eq!(harness.read_lines(), NO_LINES);
    assert!(!harness.has_file());
    fs::create_dir_all(directory.join("a/b")).unwrap();
    directory.append("a/b/app.log", "first\n");
    assert_eq!(harness.read_lines(), ["first"]);
    assert!(harness.has_file());
    assert_eq!(harness.sink.starts, [(Vec::new(), 0)]);
}

#[test]
fn a_backlog_is_read_in_bounded_slices() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    let lines = generate_lines("line", 50_000);
    directory.append(LOG, &join_lines(&lines));
    assert_eq!(harness.read(), Progress::More);
    assert_eq!(harness.sink.lines.len() as u64, SLICE_BYTES / 100);
    assert!(harness.read_lines() == lines);
}

#[test]
fn a_directory_is_rejected() {
    assert_eq!(get_open_error(TestDirectory::new().join("")), " is a directory; give the path of a file inside it.");
}

#[cfg(unix)]
#[test]
fn an_excluded_file_is_rejected_through_a_symlink() {
    let directory = TestDirectory::new();
    fs::create_dir_all(directory.join("dsh-watch/web")).unwrap();
    directory.append("dsh-watch/web/state.sqlite", "");
    std::os::unix::fs::symlink("dsh-watch/web/state.sqlite", directory.join(LOG)).unwrap();
    let error = Harness::open(TailTarget::Path(&directory.join(LOG)), StartPosition::End, None).err().unwrap();
    assert!(error.to_string().contains("dsh-watch database"));
}

#[cfg(unix)]
#[test]
fn special_files_are_rejected_by_kind() {
    let directory = TestDirectory::new();
    assert!(std::process::Command::new("mkfifo").arg(directory.join("fifo")).status().unwrap().success());
    let _listener = std::os::unix::net::UnixListener::bind(directory.join("socket")).unwrap();
    assert!(get_open_error(directory.join("fifo")).starts_with(" is a FIFO, "));
    assert!(get_open_error(directory.join("socket")).starts_with(" is a socket, "));
    assert!(get_open_error("/dev/null".into()).starts_with(" is a device, "));
}

#[cfg(unix)]
#[test]
fn an_unreadable_path_is_rejected_with_its_cause() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let directory = TestDirectory::with_log("");
    symlink("loop", directory.join("loop")).unwrap();
    assert!(get_open_error(directory.join("loop")).starts_with(" cannot be read ("));
    assert!(get_open_error(directory.join("app.log/inner")).ends_with("uses a file as a directory."));
    fs::set_permissions(directory.join(LOG), fs::Permissions::from_mode(0o000)).unwrap();
    // Root may read anything.
    if File::open(directory.join(LOG)).is_err() {
        assert!(get_open_error(directory.join(LOG)).contains("give this user read access"));
    }
}

#[test]
fn a_path_that_stops_being_a_file_is_reported_once_per_outage() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    for outage in ["one", "two"] {
        directory.remove(LOG);
        fs::create_dir(directory.join(LOG)).unwrap();
        assert_eq!(harness.read_lines(), NO_LINES);
        assert!(harness.next_poll_at.is_some());
        let (_, warnings) = harness.advance_time(ERROR_GRACE_PERIOD).read_with_warnings();
        assert!(matches!(&warnings[..], [only] if only.contains("app.log is now a directory")), "{warnings:?}");
        assert_eq!(harness.advance_time(ERROR_GRACE_PERIOD).read_lines(), NO_LINES);
        fs::remove_dir(directory.join(LOG)).unwrap();
        directory.append(LOG, &format!("{outage}\n"));
        assert_eq!(harness.read_lines(), [outage]);
    }
}

#[test]
fn a_transient_error_is_not_reported() {
    let directory = TestDirectory::new();
    let mut harness = directory.follow_path(LOG);
    fs::create_dir(directory.join(LOG)).unwrap();
    assert_eq!(harness.read_lines(), NO_LINES);
    fs::remove_dir(directory.join(LOG)).unwrap();
    assert_eq!(harness.advance_time(ERROR_GRACE_PERIOD).read_lines(), NO_LINES);
    assert_eq!(harness.next_poll_at, None);
}

#[test]
fn starting_at_the_beginning_reads_the_file_but_not_its_rotated_ones() {
    let directory = TestDirectory::with_log("there\n");
    directory.append("app.log.1", "older\n");
    assert_eq!(
        Harness::open(TailTarget::Path(&directory.join(LOG)), StartPosition::Beginning, None).unwrap().read_lines(),
        ["there"]
    );
}
