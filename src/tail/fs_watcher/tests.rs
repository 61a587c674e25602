use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use notify::event::Flag;
use notify::{Event, EventKind};
use tempfile::TempDir;

use super::watcher::{FsWatcher, Subscription};

/// Long enough that only an event can cause a notification.
const NO_POLL: Duration = Duration::from_secs(3600);
/// Only limits the duration of a failing test.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Each notification carries the file's content at that moment.
struct NotifySpy {
    notifications: Receiver<String>,
    _subscription: Subscription,
}

impl NotifySpy {
    fn subscribe(watcher: &FsWatcher, path: &Path, poll_interval: Duration) -> Self {
        let (sender, notifications) = channel();
        let file = path.to_owned();
        let on_change = move || drop(sender.send(fs::read_to_string(&file).unwrap_or_default()));
        let _subscription = watcher.subscribe(path.to_owned(), poll_interval, on_change);
        notifications.recv_timeout(TIMEOUT).expect("no initial notification");
        Self { notifications, _subscription }
    }

    #[track_caller]
    fn wait_for_text(&self, content: &str) {
        while self.notifications.recv_timeout(TIMEOUT).expect("no notification") != content {}
    }

    /// More writes than there can be notifications left over from an earlier change.
    #[track_caller]
    fn assert_detects_writes(&self, path: &Path) {
        let mut content = fs::read_to_string(path).unwrap_or_default();
        for _ in 0..12 {
            append(path);
            content.push('x');
            self.wait_for_text(&content);
        }
    }
}

fn append(path: &Path) {
    File::options().create(true).append(true).open(path).unwrap().write_all(b"x").unwrap();
}

fn create_directory() -> (TempDir, PathBuf) {
    let directory = TempDir::new().unwrap();
    let log = directory.path().join("app.log");
    (directory, log)
}

#[test]
fn events_follow_the_path_through_creation_rotation_and_deletion() {
    let (_directory, log) = create_directory();
    let spy = NotifySpy::subscribe(&FsWatcher::new(), &log, NO_POLL);
    spy.assert_detects_writes(&log);
    fs::rename(&log, log.with_extension("log.1")).unwrap();
    spy.assert_detects_writes(&log);
    fs::remove_file(&log).unwrap();
    spy.wait_for_text("");
    spy.assert_detects_writes(&log);
}

#[test]
fn events_come_from_directories_that_are_created_and_recreated_later() {
    let (directory, _) = create_directory();
    let log = directory.path().join("a/b/c/app.log");
    let spy = NotifySpy::subscribe(&FsWatcher::new(), &log, NO_POLL);
    for _ in 0..20 {
        fs::create_dir_all(log.parent().unwrap()).unwrap();
        spy.assert_detects_writes(&log);
        fs::remove_dir_all(directory.path().join("a")).unwrap();
    }
}

#[cfg(unix)]
#[test]
fn events_come_from_wherever_symlinks_lead() {
    let ((links, _), (targets, _)) = (create_directory(), create_directory());
    let replace_symlink = |link: &Path, target: &Path| {
        std::os::unix::fs::symlink(target, link.with_file_name("staged")).unwrap();
        fs::rename(link.with_file_name("staged"), link).unwrap();
    };
    let spy = NotifySpy::subscribe(&FsWatcher::new(), &links.path().join("current/app.log"), NO_POLL);
    for release in ["one", "two"] {
        let release = targets.path().join(release);
        fs::create_dir(&release).unwrap();
        replace_symlink(&links.path().join("current"), &release);
        for name in ["../a.log", "b.log"] {
            replace_symlink(&release.join("app.log"), Path::new(name));
            spy.assert_detects_writes(&release.join(name));
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn other_files_and_reads_do_not_notify() {
    let (_directory, log) = create_directory();
    let (sibling, later) = (log.with_file_name("busy.log"), log.with_file_name("later.log"));
    append(&log);
    append(&sibling);
    let watcher = FsWatcher::new();
    let [idle, busy, created] = [&log, &sibling, &later].map(|path| NotifySpy::subscribe(&watcher, path, NO_POLL));
    fs::read(&log).unwrap();
    // Events are ordered, so any notification for the idle file would have arrived before these.
    busy.assert_detects_writes(&sibling);
    created.assert_detects_writes(&later);
    assert_eq!(idle.notifications.try_iter().count(), 0);
}

#[test]
fn an_overflow_or_a_watcher_error_notifies_every_subscriber() {
    let (directory, _) = create_directory();
    let watcher = FsWatcher::new();
    for event in [Some(Event::new(EventKind::Other).set_flag(Flag::Rescan)), None] {
        let spies = ["a", "b"].map(|name| NotifySpy::subscribe(&watcher, &directory.path().join(name), NO_POLL));
        watcher.registry.notify_subscribers(event.as_ref());
        spies.iter().for_each(|spy| spy.wait_for_text(""));
    }
}

#[test]
fn the_poll_alone_continues_and_notifies_only_for_a_change() {
    let (_directory, log) = create_directory();
    let sibling = log.with_file_name("idle.log");
    append(&sibling);
    let watcher = FsWatcher::new_poll_only();
    let [spy, idle] = [&log, &sibling].map(|path| NotifySpy::subscribe(&watcher, path, Duration::from_millis(2)));
    spy.assert_detects_writes(&log);
    fs::remove_file(&log).unwrap();
    spy.wait_for_text("");
    assert_eq!(idle.notifications.try_iter().count(), 0);
}

#[test]
fn a_dropped_or_panicking_subscriber_does_not_affect_the_others() {
    let (_directory, log) = create_directory();
    append(&log);
    let watcher = FsWatcher::new();
    let _panicking = watcher.subscribe(log.clone(), NO_POLL, || std::panic::resume_unwind(Box::new(())));
    let [dropped, retained] = [(); 2].map(|()| NotifySpy::subscribe(&watcher, &log, NO_POLL));
    drop(dropped);
    retained.assert_detects_writes(&log);
}

#[test]
fn the_threads_end_with_the_last_subscription_and_return_with_the_next() {
    let (_directory, log) = create_directory();
    let watcher = FsWatcher::new();
    for _ in 0..2 {
        NotifySpy::subscribe(&watcher, &log, NO_POLL).assert_detects_writes(&log);
        let start = std::time::Instant::now();
        while Arc::strong_count(&watcher.registry) > 1 {
            assert!(start.elapsed() < TIMEOUT, "a thread is still running");
            thread::yield_now();
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn touch_is_reported_as_a_metadata_change_and_not_as_a_write() {
    let (_directory, log) = create_directory();
    append(&log);
    let (sender, notifications) = channel();
    let subscription = FsWatcher::new().subscribe(log.clone(), NO_POLL, move || _ = sender.send(()));
    notifications.recv_timeout(TIMEOUT).expect("no initial notification");
    let time = std::time::SystemTime::now();
    File::open(&log).unwrap().set_times(fs::FileTimes::new().set_accessed(time).set_modified(time)).unwrap();
    loop {
        notifications.recv_timeout(TIMEOUT).expect("no metadata event");
        let events = subscription.take_file_events();
        assert!(!events.has_write);
        if events.has_metadata_change {
            break;
        }
    }
}
