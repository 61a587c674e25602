//! Tests of detection and of the notices, with a real database and a simulated clock.

use std::time::Duration;

use rusqlite::Connection;

use super::detection::ListenerReport;
use super::listener::{Listener, ListenerKind, ListenerSet, StopCause};
use super::queue::{forward_gaps, render_notice, report_source_gap};
use super::tracker::has_slept;
use crate::common::time::UnixMillis;
use crate::events::repository::cursors::{self, Cursor};
use crate::events::repository::{gaps, owned_waits, waits};
use crate::events::wait::{UNASSIGNED_SESSION, WaitSpec, WaitState};
use crate::store;

const DAY_S: u64 = 24 * 3600;
const DEDICATED: &str = "127.0.0.1:7411";
const WEB: &str = "127.0.0.1:3080";

fn create_listener(address: &str, kind: ListenerKind) -> Listener {
    Listener { address: address.into(), kind, is_advertised: true, is_continuous: false }
}

fn create_dedicated() -> Listener {
    create_listener(DEDICATED, ListenerKind::Dedicated)
}

struct Harness {
    db: Connection,
    now: UnixMillis,
    host_started_at: UnixMillis,
    listeners: ListenerSet,
    /// The addresses that other hosts serve.
    locked_addresses: Vec<&'static str>,
}

impl Harness {
    /// A host that serves `listeners`, and a session `s` that waits for `ci.*`.
    fn new(listeners: &[Listener]) -> Self {
        let (db, now) = (store::open_in_memory(), "2027-01-01T00:00:00Z".parse::<jiff::Timestamp>().unwrap());
        let now = UnixMillis(now.as_millisecond());
        let mut harness =
            Self { db, now, host_started_at: now, listeners: ListenerSet::default(), locked_addresses: vec![] };
        harness.boot_host(listeners);
        harness.register_wait("s", "ci", "ci.*");
        harness.advance_clock(60);
        harness.report_listeners(harness.listeners.clone());
        harness
    }

    fn advance_clock(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    fn register_wait(&self, session: &str, id: &str, type_pattern: &str) -> i64 {
        let spec = WaitSpec {
            id: id.into(),
            type_pattern: type_pattern.into(),
            timeout_s: Some(999 * DAY_S),
            ..WaitSpec::default()
        };
        waits::insert(&self.db, &session.into(), spec, "", self.now).unwrap().seq
    }

    fn report_listeners(&mut self, current: ListenerSet) -> Vec<String> {
        let has_changed = current != self.listeners;
        let previous = std::mem::replace(&mut self.listeners, current.clone()).served;
        let report =
            ListenerReport { previous, current, has_changed, time: self.now, host_started_at: self.host_started_at };
        report.apply(&self.db, |address| self.locked_addresses.contains(&address), self.now).unwrap()
    }

    /// The previous host has crashed, unless it was stopped.
    fn boot_host(&mut self, listeners: &[Listener]) -> Vec<String> {
        (self.host_started_at, self.listeners) = (self.now, ListenerSet::default());
        self.report_listeners(ListenerSet { served: listeners.into(), unbound_address: None })
    }

    fn stop_listeners(&mut self, cause: StopCause) {
        for listener in std::mem::take(&mut self.listeners).served {
            gaps::save_listener(&self.db, &listener, cause, self.now).unwrap();
        }
    }

    fn restart_host(&mut self, downtime_s: u64, listeners: &[Listener]) {
        self.stop_listeners(StopCause::Restarted);
        self.advance_clock(downtime_s);
        self.boot_host(listeners);
    }

    /// For each pending notice, its session and the seconds until it wakes the agent.
    fn list_wake_delays(&self) -> Vec<(String, Option<u64>)> {
        let get_delay = |time: UnixMillis| time.duration_since(self.now).as_secs();
        let notices = gaps::list_pending_notices(&self.db).unwrap().into_iter();
        notices.map(|notice| (notice.session.to_string(), notice.wake_at.map(get_delay))).collect()
    }

    fn take_message(&self, session: &str) -> Option<String> {
        render_notice(&self.db, &session.into(), self.now).unwrap().map(|delivery| delivery.text)
    }
}

#[test]
fn a_stop_is_reported_once_with_its_times_and_waits() {
    let mut harness = Harness::new(&[create_dedicated()]);
    harness.register_wait("s", "deploy", "deploy.done");
    harness.stop_listeners(StopCause::Stopped);
    harness.advance_clock(120);
    harness.boot_host(&[create_dedicated()]);
    harness.register_wait("s", "later", "later");
    harness.register_wait("other", "later", "later");
    assert_eq!(harness.list_wake_delays(), [("s".into(), Some(10))]);

    let expected = r#"[RELAY LISTENING GAP] An event that you wait for may have been lost:
- From 2027-01-01T00:01:00.000Z to 2027-01-01T00:03:00.000Z. The host was not running.
Waits: "ci.*" (wait_id "ci"), "deploy.done" (wait_id "deploy").
Check the state at the sender, or have it redeliver. A wait that has not timed out is still active."#;
    assert_eq!(harness.take_message("s").unwrap(), expected);
    let stored: String = harness.db.query_row("SELECT text FROM deliveries", [], |row| row.get(0)).unwrap();
    harness.advance_clock(60);
    harness.report_listeners(harness.listeners.clone());
    assert_eq!((&*stored, harness.take_message("s"), harness.list_wake_delays()), (expected, None, vec![]));
}

#[test]
fn a_crash_starts_at_about_the_last_heartbeat_and_omits_the_timeouts_of_the_crashed_host() {
    let mut harness = Harness::new(&[create_dedicated()]);
    let [early, late] = ["early", "late"].map(|id| harness.register_wait("s", id, id));
    harness.advance_clock(30);
    waits::deactivate(&harness.db, early, WaitState::TimedOut, harness.now).unwrap();
    harness.advance_clock(100);
    waits::deactivate(&harness.db, late, WaitState::TimedOut, harness.now).unwrap();
    harness.boot_host(&[create_dedicated()]);
    let message = harness.take_message("s").unwrap();
    assert!(message.contains("From about 2027-01-01T00:01:00.000Z to 2027-01-01T00:03:10.000Z. The host had crashed"));
    assert!(message.contains(r#"Waits: "ci.*" (wait_id "ci"), "late" (wait_id "late", timed out)."#), "{message}");
}

#[test]
fn a_wait_for_is_reported_while_it_waits_or_if_it_timed_out() {
    let mut harness = Harness::new(&[create_dedicated()]);
    harness.db.execute("INSERT INTO watches VALUES ('w', 's', 0, '{}')", []).unwrap();
    for id in ["active", "expired", "killed"] {
        let spec = WaitSpec { id: id.into(), type_pattern: id.into(), ..WaitSpec::default() };
        let wait = waits::insert(&harness.db, &"s".into(), spec, "", harness.now).unwrap();
        owned_waits::set_owner(&harness.db, wait.seq, &"w".into()).unwrap();
    }
    harness.restart_host(5, &[create_dedicated()]);
    for (id, has_timed_out) in [("expired", true), ("killed", false)] {
        owned_waits::release(&harness.db, &"s".into(), id, false, has_timed_out, harness.now).unwrap();
    }
    let message = harness.take_message("s").unwrap();
    assert!(message.contains(r#", "active" (wait_for), "expired" (wait_for, timed out)."#), "{message}");
}

#[test]
fn a_gap_follows_a_declared_wait_to_its_session_and_is_listed_once() {
    let mut harness = Harness::new(&[create_dedicated()]);
    harness.register_wait(UNASSIGNED_SESSION, "alerts", "alert.*");
    harness.restart_host(5, &[create_dedicated()]);
    harness.register_wait("new", "later", "later");
    harness.db.execute("UPDATE waits SET session = 'new' WHERE id = 'alerts'", []).unwrap();
    for source in [UNASSIGNED_SESSION, "s"] {
        forward_gaps(&harness.db, &source.into(), &"new".into()).unwrap();
    }
    let message = harness.take_message("new").unwrap();
    assert!(message.contains(r#"Waits: "alert.*" (wait_id "alerts")."#) && message.matches("\n- ").count() == 1);
    assert_eq!(harness.list_wake_delays(), [("s".into(), Some(10))]);
}

#[test]
fn every_session_with_an_active_wait_is_referenced() {
    let harness = Harness::new(&[]);
    harness.register_wait("other", "ci", "ci.*");
    assert_eq!(waits::list_referenced_sessions(&harness.db, harness.now).unwrap(), ["other".into(), "s".into()]);
}

#[test]
fn a_wait_that_has_had_its_event_needs_no_notice() {
    let mut harness = Harness::new(&[create_dedicated()]);
    harness.restart_host(5, &[create_dedicated()]);
    waits::deactivate(&harness.db, 1, WaitState::Consumed, harness.now).unwrap();
    assert_eq!((harness.take_message("s"), harness.list_wake_delays()), (None, vec![]));
}

#[test]
fn there_is_no_gap_before_the_first_listener_or_while_another_host_serves_the_address() {
    let mut harness = Harness::new(&[]);
    harness.restart_host(60, &[create_dedicated()]);
    harness.locked_addresses = vec![DEDICATED];
    harness.advance_clock(3600);
    harness.boot_host(&[]);
    harness.report_listeners(ListenerSet { served: Vec::new(), unbound_address: Some(DEDICATED.into()) });
    assert_eq!(harness.list_wake_delays(), []);
}

#[test]
fn a_handoff_leaves_a_gap_only_for_the_waits_that_may_use_the_web_server() {
    let web = create_listener(WEB, ListenerKind::Web);
    let listeners =
        [Listener { is_continuous: true, ..create_dedicated() }, Listener { is_advertised: false, ..web.clone() }];
    let mut harness = Harness::new(&listeners);
    harness.restart_host(3, &listeners);
    assert_eq!(harness.list_wake_delays(), []);

    gaps::set_web_use_time(&harness.db, harness.now).unwrap();
    harness.restart_host(3, &listeners);
    assert!(harness.take_message("s").unwrap().contains("The host was restarting."));
    harness.advance_clock(8 * DAY_S);
    harness.restart_host(3, &listeners);
    assert_eq!(harness.list_wake_delays(), []);

    // The first wait's callback URL names the web server.
    let mut harness = Harness::new(&[web]);
    harness.report_listeners(ListenerSet { served: listeners.to_vec(), unbound_address: None });
    harness.advance_clock(1);
    harness.register_wait("other", "ci", "ci.*");
    harness.restart_host(3, &listeners);
    assert_eq!(harness.list_wake_delays(), [("s".into(), Some(10))]);
}

#[test]
fn a_new_address_is_named_and_the_old_one_is_forgotten() {
    let mut harness = Harness::new(&[create_listener("127.0.0.1:1111", ListenerKind::Ephemeral)]);
    harness.advance_clock(1);
    assert_eq!(harness.boot_host(&[create_dedicated()]), ["127.0.0.1:1111"]);
    assert_eq!(harness.list_wake_delays(), [("s".into(), Some(10))]);
    let message = harness.take_message("s").unwrap();
    assert!(message.contains("URLs with 127.0.0.1:1111 no longer work; the address is now 127.0.0.1:7411."));
    assert_eq!(gaps::list_listeners(&harness.db).unwrap().len(), 1);
}

#[test]
fn the_exit_of_one_host_with_port_0_wakes_no_session_while_another_runs() {
    let create_ephemeral = |address| [create_listener(address, ListenerKind::Ephemeral)];
    let mut harness = Harness::new(&create_ephemeral("127.0.0.1:1111"));
    harness.locked_addresses = vec!["127.0.0.1:1111"];
    harness.boot_host(&create_ephemeral("127.0.0.1:2222"));
    harness.restart_host(1, &create_ephemeral("127.0.0.1:3333"));
    assert_eq!(harness.list_wake_delays(), [("s".into(), None)]);
    assert!(harness.take_message("s").unwrap().contains("URLs with 127.0.0.1:2222 no longer work"));
}

/// The next host cannot bind the address.
fn open_gap(harness: &mut Harness) {
    harness.restart_host(5, &[]);
    harness.report_listeners(ListenerSet { served: Vec::new(), unbound_address: Some(DEDICATED.into()) });
}

#[test]
fn a_gap_that_has_not_ended_is_reported_to_a_timeout_at_once_and_to_other_waits_when_it_ends() {
    let mut harness = Harness::new(&[create_dedicated()]);
    let seq = harness.register_wait("s", "short", "short");
    open_gap(&mut harness);
    assert_eq!((harness.take_message("s"), harness.list_wake_delays()), (None, vec![("s".into(), Some(600))]));

    waits::deactivate(&harness.db, seq, WaitState::TimedOut, harness.now).unwrap();
    let message = harness.take_message("s").unwrap();
    assert!(message.contains("- Since 2027-01-01T00:01:00.000Z, nothing listens on 127.0.0.1:7411"), "{message}");
    assert!(message.contains(r#"Waits: "short" (wait_id "short", timed out)."#));
    assert_eq!(harness.take_message("s"), None);

    harness.advance_clock(60);
    harness.report_listeners(ListenerSet { served: vec![create_dedicated()], unbound_address: None });
    let message = harness.take_message("s").unwrap();
    assert!(message.contains(r#"Waits: "ci.*" (wait_id "ci")."#) && !message.contains("Since"), "{message}");
    assert_eq!(harness.list_wake_delays(), []);
}

#[test]
fn a_gap_that_does_not_end_is_reported_once_despite_further_boots() {
    let mut harness = Harness::new(&[create_dedicated()]);
    open_gap(&mut harness);
    harness.advance_clock(600);
    assert!(harness.take_message("s").unwrap().contains("nothing listens"));
    open_gap(&mut harness);
    assert_eq!(harness.list_wake_delays(), []);
}

#[test]
fn undelivered_gaps_make_one_bounded_message_whose_wake_is_not_postponed() {
    let mut harness = Harness::new(&[create_dedicated()]);
    for _ in 0..50 {
        harness.restart_host(1, &[create_dedicated()]);
    }
    assert_eq!(harness.list_wake_delays(), [("s".into(), Some(0))]);
    let message = harness.take_message("s").unwrap();
    assert_eq!(message.matches("\n- ").count(), 4);
    assert!(message.contains("47 times from 2027-01-01T00:01:03.000Z to 2027-01-01T00:01:50.000Z"), "{message}");
}

#[test]
fn repeated_gaps_wake_with_a_backoff_until_the_session_has_a_new_wait() {
    let mut harness = Harness::new(&[create_dedicated()]);
    let restart_and_wake = |harness: &mut Harness| {
        harness.restart_host(0, &[create_dedicated()]);
        let delay = harness.list_wake_delays()[0].1.unwrap();
        harness.advance_clock(delay);
        harness.take_message("s").map(|_| delay).unwrap()
    };
    let delays = [(); 10].map(|()| restart_and_wake(&mut harness));
    assert_eq!(delays, [10, 60, 240, 960, 3840, 15_360, 61_440, 245_760, 7 * DAY_S, 7 * DAY_S]);
    harness.advance_clock(1);
    harness.register_wait("s", "new", "new");
    harness.advance_clock(1);
    assert_eq!([(); 2].map(|()| restart_and_wake(&mut harness)), [10, 60]);
    harness.advance_clock(8 * DAY_S);
    assert_eq!([(); 2].map(|()| restart_and_wake(&mut harness)), [10, 60]);
}

#[test]
fn a_notice_is_due_from_the_start_of_a_downtime_so_that_the_resume_window_applies() {
    let mut harness = Harness::new(&[create_dedicated()]);
    let stopped_at = harness.now;
    harness.restart_host(3 * DAY_S, &[create_dedicated()]);
    assert_eq!(gaps::list_pending_notices(&harness.db).unwrap()[0].due_at, stopped_at + Duration::from_secs(10));
}

#[test]
fn refusals_of_a_failed_store_are_one_gap_from_the_first() {
    let mut harness = Harness::new(&[create_dedicated()]);
    for _ in 0..2 {
        gaps::insert_rejection_time(&harness.db, harness.now).unwrap();
        harness.advance_clock(1);
    }
    for _ in 0..2 {
        harness.report_listeners(harness.listeners.clone());
    }
    let message = harness.take_message("s").unwrap();
    assert!(message.contains(":\n- From 2027-01-01T00:01:00.000Z to 2027-01-01T00:01:02.000Z. The store failed"));
    assert_eq!(message.matches("\n- ").count(), 1);
}

#[test]
fn a_pull_source_covers_its_own_waits_and_reports_its_own_gaps() {
    let mut harness = Harness::new(&[create_dedicated()]);
    cursors::replace(&harness.db, "ci", &Cursor::default()).unwrap();
    harness.register_wait("any", "any", "*");
    harness.register_wait("other", "other", "deploy.*");
    harness.restart_host(5, &[create_dedicated()]);
    assert_eq!(["s", "any", "other"].map(|session| harness.take_message(session).is_some()), [false, true, true]);

    report_source_gap(&harness.db, "ci", UnixMillis(0), harness.now, "It has expired.", harness.now).unwrap();
    let has_cause = |session| harness.take_message(session).is_some_and(|text| text.contains("Z. It has expired.\n"));
    assert_eq!(["s", "any", "other"].map(has_cause), [true, true, false]);
}

#[test]
fn a_sleep_is_a_step_of_the_wall_clock_or_a_late_heartbeat() {
    for (wall_s, monotonic_s, expected) in
        [(60, 60, false), (5, 1, false), (0, 60, false), (30, 1, true), (600, 600, true)]
    {
        assert_eq!(has_slept(Duration::from_secs(wall_s), Duration::from_secs(monotonic_s)), expected, "{wall_s}");
    }
}
