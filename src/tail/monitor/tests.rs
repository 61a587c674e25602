use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempDir;

use super::completion::{Evidence, QUIET_PERIOD, WriteEvent, get_write_state, has_kept_open_name, is_named_marker};
use super::*;
use crate::tail::{FsWatcher, is_glob};

const HOUR: Duration = Duration::from_hours(1);
/// Only limits the duration of a failing test.
const TIMEOUT: Duration = Duration::from_secs(30);

struct Harness {
    monitor: PathMonitor,
    notifications: Receiver<()>,
}

impl Harness {
    /// Only an event can cause a notification.
    fn open(root: &Path, name: &str, goal: PathGoal) -> Self {
        Self::open_with(root, name, goal, None, &FsWatcher::new(), HOUR)
    }

    fn open_with(
        root: &Path,
        name: &str,
        goal: PathGoal,
        baseline: Option<Baseline>,
        watcher: &FsWatcher,
        poll_interval: Duration,
    ) -> Self {
        let (path, (sender, notifications)) = (root.join(name), channel());
        let literal_prefix = is_glob(&path, root).then_some(root);
        let options =
            MonitorOptions { path: &path, literal_prefix, goal, baseline, started_at: None, watcher, poll_interval };
        Self { monitor: PathMonitor::open(options, move || _ = sender.send(())).unwrap(), notifications }
    }

    /// The report after `delay` with no further change.
    fn report_after(&mut self, delay: Duration) -> PathReport {
        let now = Instant::now();
        self.monitor.refresh(now);
        self.monitor.create_report(now + delay)
    }

    /// Refreshes only when notified, or when the last report asked for it.
    #[track_caller]
    fn wait_until_met(&mut self) -> PathStatus {
        let deadline = Instant::now() + TIMEOUT;
        let mut report = self.monitor.create_report(Instant::now());
        while !report.is_met {
            let timeout = report.next_poll_at.unwrap_or(deadline).saturating_duration_since(Instant::now());
            _ = self.notifications.recv_timeout(timeout);
            assert!(Instant::now() < deadline, "{report:?}");
            report = self.report_after(Duration::ZERO);
        }
        report.status
    }
}

fn create_root() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().canonicalize().unwrap();
    (directory, root)
}

fn write_old_file(path: &Path, content: &str) {
    fs::write(path, content).unwrap();
    File::options().write(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + HOUR).unwrap();
}

#[track_caller]
fn expect_file(status: PathStatus) -> ReportedFile {
    let PathStatus::Found(file) = status else { panic!("{status:?}") };
    file
}

#[test]
fn markers_and_renamed_files_need_no_quiet_period() {
    let get_state = |name: &str, size, event| {
        let last_event = Some((event, Duration::ZERO));
        let evidence = Evidence {
            is_empty: size == 0,
            is_named_marker: is_named_marker(name.as_ref(), size),
            last_event,
            ..Evidence::default()
        };
        get_write_state(evidence, || Some(false))
    };
    let complete = (WriteState::Complete, Duration::ZERO);
    for (name, size) in [("any", 0), ("out/DONE", 3), ("_SUCCESS", 1), ("build.ok", 3), ("server.pid", 6)] {
        assert_eq!(get_state(name, size, WriteEvent::Closed), complete, "{name}");
    }
    assert_eq!(get_state("model.bin", 1 << 30, WriteEvent::Renamed), complete);
    for (name, size) in [("rows.csv", 3), ("done.txt", 3), ("DONE", 10_000)] {
        assert_eq!(get_state(name, size, WriteEvent::Closed), (WriteState::Recent, QUIET_PERIOD), "{name}");
    }
}

#[test]
fn an_open_file_is_polled_until_its_quiet_period_ends() {
    for (name, expected_seconds) in [("model.bin", 60), ("build.log", 60), ("server.pid", 10), ("app.sqlite", 10)] {
        let mut evidence = Evidence { is_kept_open: has_kept_open_name(name.as_ref()), ..Evidence::default() };
        while let (WriteState::Recent | WriteState::Open, delay) = get_write_state(evidence, || Some(true)) {
            evidence.unchanged_for += delay;
        }
        assert_eq!(get_write_state(evidence, || Some(true)).0, WriteState::Idle, "{name}");
        assert_eq!(evidence.unchanged_for, Duration::from_secs(expected_seconds), "{name}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_without_a_close_implies_a_writer_that_is_not_visible() {
    let last_event = Some((WriteEvent::Written, QUIET_PERIOD));
    let evidence = Evidence { last_event, unchanged_for: QUIET_PERIOD, ..Evidence::default() };
    assert_eq!(get_write_state(evidence, || Some(false)).0, WriteState::Recent);
    assert_eq!(get_write_state(Evidence { unchanged_for: HOUR, ..evidence }, || Some(false)).0, WriteState::Complete);
}

#[test]
fn a_modification_time_is_not_trusted_if_writers_are_unknown() {
    let evidence = Evidence { age: HOUR, ..Evidence::default() };
    assert_eq!(get_write_state(evidence, || None).0, WriteState::Recent);
    assert_eq!(get_write_state(Evidence { unchanged_for: HOUR, ..evidence }, || None).0, WriteState::Complete);
}

#[test]
fn events_report_a_marker_below_missing_directories() {
    for pattern in ["输出/a/DONE", "输出/*/DONE", "**/D{ONE,EAD}"] {
        let (_directory, root) = create_root();
        let mut harness = Harness::open(&root, pattern, PathGoal::Exists);
        assert!(matches!(harness.report_after(HOUR).status, PathStatus::Missing { .. }));
        fs::create_dir_all(root.join("输出/a")).unwrap();
        fs::write(root.join("输出/a/DONE"), "").unwrap();
        assert_eq!(expect_file(harness.wait_until_met()).path, root.join("输出/a/DONE"));
    }
}

#[test]
fn the_poll_reports_a_match_without_events() {
    for pattern in ["a/DONE", "*/DONE"] {
        let (_directory, root) = create_root();
        fs::create_dir(root.join("a")).unwrap();
        let (watcher, interval) = (FsWatcher::new_poll_only(), Duration::from_millis(5));
        let mut harness = Harness::open_with(&root, pattern, PathGoal::Exists, None, &watcher, interval);
        harness.notifications.recv_timeout(TIMEOUT).unwrap();
        fs::write(root.join("a/DONE"), "").unwrap();
        assert_eq!(expect_file(harness.wait_until_met()).kind, FileKind::Regular { size: 0 });
    }
}

#[test]
fn old_files_archives_databases_and_names_with_wildcards_hold_at_once() {
    let (_directory, root) = create_root();
    for (name, pattern) in [("a.tar.gz", "*.gz"), ("b.sqlite", "b.*"), ("c[1]{x}.txt", "c[1]{x}.txt")] {
        let mut earlier = Harness::open(&root, pattern, PathGoal::Exists);
        write_old_file(&root.join(name), "content");
        assert_eq!(expect_file(earlier.report_after(HOUR).status).path, root.join(name));
        let report = Harness::open(&root, pattern, PathGoal::Exists).report_after(Duration::ZERO);
        assert_eq!(expect_file(report.status).path, root.join(name));
    }
    write_old_file(&root.join("old.sqlite"), "content");
    assert!(Harness::open(&root, "old.sqlite", PathGoal::Exists).report_after(Duration::ZERO).is_met);
}

// On Windows, the handles of this process do not count.
#[cfg(unix)]
#[test]
fn a_file_that_is_open_at_the_call_holds_after_its_close_or_a_long_quiet_period() {
    for size in [0, 1 << 20] {
        let (_directory, root) = create_root();
        let file = File::create(root.join("download")).unwrap();
        file.set_len(size).unwrap();
        let mut harness = Harness::open(&root, "download", PathGoal::Exists);
        assert_eq!(expect_file(harness.report_after(QUIET_PERIOD).status).state, WriteState::Open);
        let report = harness.report_after(HOUR);
        assert_eq!((report.is_met, expect_file(report.status).state), (true, WriteState::Idle));
        drop(file);
        assert_eq!(expect_file(harness.wait_until_met()).state, WriteState::Complete);
    }
}

#[test]
fn each_append_restarts_the_quiet_period() {
    let (_directory, root) = create_root();
    let mut harness = Harness::open(&root, "rows.csv", PathGoal::Exists);
    let mut now = Instant::now();
    for _ in 0..3 {
        let mut file = File::options().create(true).append(true).open(root.join("rows.csv")).unwrap();
        file.write_all(b"row\n").unwrap();
        // Only the virtual clock may end the quiet period.
        file.set_modified(SystemTime::now() + HOUR).unwrap();
        drop(file);
        harness.monitor.refresh(now);
        now += Duration::from_secs(1);
        assert!(!harness.monitor.create_report(now).is_met);
    }
    assert!(harness.monitor.create_report(now + HOUR).is_met);
}

#[test]
fn a_stored_baseline_detects_each_kind_of_change() {
    let (_directory, root) = create_root();
    let resolve = |name| root.join(name);
    let get_status = |change: &dyn Fn()| {
        write_old_file(&resolve("a.txt"), "old");
        let stored = serde_json::to_value(Harness::open(&root, "*.txt", PathGoal::Changed).monitor.baseline()).unwrap();
        change();
        let baseline = serde_json::from_value(stored).unwrap();
        let report =
            Harness::open_with(&root, "*.txt", PathGoal::Changed, baseline, &FsWatcher::new(), HOUR).report_after(HOUR);
        assert_eq!(report.is_met, report.status != PathStatus::Unchanged);
        report.status
    };
    let get_change = |change: &dyn Fn()| expect_file(get_status(change)).change;
    assert_eq!(get_status(&|| fs::write(resolve("other"), "").unwrap()), PathStatus::Unchanged);
    assert_eq!(get_change(&|| fs::write(resolve("a.txt"), "new").unwrap()), Some(Change::Modified));
    assert_eq!(get_change(&|| fs::rename(resolve("other"), resolve("a.txt")).unwrap()), Some(Change::Replaced));
    assert_eq!(get_change(&|| fs::write(resolve("b.txt"), "").unwrap()), Some(Change::Created));
    assert_eq!(get_status(&|| fs::remove_file(resolve("b.txt")).unwrap()), PathStatus::Removed { count: 1 });
    assert_eq!(get_status(&|| fs::hard_link(resolve("a.txt"), resolve("link")).unwrap()), PathStatus::Unchanged);
}

#[test]
fn a_directory_changes_when_an_entry_is_rewritten() {
    let (_directory, root) = create_root();
    fs::create_dir(root.join("out")).unwrap();
    write_old_file(&root.join("out/a"), "old");
    let mut harness = Harness::open(&root, "out", PathGoal::Changed);
    assert_eq!(harness.report_after(HOUR).status, PathStatus::Unchanged);
    fs::write(root.join("out/a"), "new").unwrap();
    assert!(!harness.report_after(Duration::ZERO).is_met);
    assert!(harness.report_after(HOUR).is_met);
}

#[test]
fn a_glob_is_gone_only_when_every_match_is() {
    let (_directory, root) = create_root();
    let paths = ["a.lock", "b.lock"].map(|name| root.join(name));
    paths.iter().for_each(|path| fs::write(path, "").unwrap());
    let mut harness = Harness::open(&root, "*.lock", PathGoal::Gone);
    fs::remove_file(&paths[0]).unwrap();
    assert_eq!(expect_file(harness.report_after(HOUR).status).path, paths[1]);
    fs::remove_file(&paths[1]).unwrap();
    assert_eq!(harness.wait_until_met(), PathStatus::Missing { has_directory: true, is_dangling_link: false });
}

#[test]
fn an_excluded_match_is_indistinguishable_from_no_match() {
    let (_directory, root) = create_root();
    write_old_file(&root.join("secret.key"), "content");
    for goal in [PathGoal::Exists, PathGoal::Changed, PathGoal::Gone] {
        let [excluded_report, missing_report] = ["s*.key", "t*.key"].map(|pattern| {
            let mut harness = Harness::open(&root, pattern, goal);
            harness.monitor.exclude_match(root.join("secret.key"));
            harness.report_after(HOUR)
        });
        assert_eq!(excluded_report, missing_report, "{goal:?}");
    }
}

#[cfg(unix)]
#[test]
fn a_symlink_is_followed_to_its_real_path() {
    let (_directory, root) = create_root();
    std::os::unix::fs::symlink("other/target", root.join("link")).unwrap();
    let mut harness = Harness::open(&root, "link", PathGoal::Exists);
    assert_eq!(harness.report_after(HOUR).status, PathStatus::Missing { has_directory: true, is_dangling_link: true });
    fs::create_dir(root.join("other")).unwrap();
    fs::write(root.join("other/target"), "").unwrap();
    assert_eq!(expect_file(harness.wait_until_met()).real_path, root.join("other/target"));
}

#[cfg(unix)]
#[test]
fn an_error_is_not_taken_for_gone() {
    let (_directory, root) = create_root();
    std::os::unix::fs::symlink("cycle", root.join("cycle")).unwrap();
    for pattern in ["cycle/lock", "cycle/*.lock"] {
        let report = Harness::open(&root, pattern, PathGoal::Gone).report_after(HOUR);
        assert!(!report.is_met && matches!(report.status, PathStatus::Unreadable(_)), "{report:?}");
    }
}
