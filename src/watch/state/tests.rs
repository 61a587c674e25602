use std::time::Duration;

use serde_json::{Value, json};

use super::repository;
use super::storage_macros::Convert;
use super::stored::StoredWatch;
use super::watch_state::WatchState;
use crate::common::time::UnixMillis;
use crate::host::SessionId;
use crate::text::{Line, ScanWarning};
use crate::watch::{arguments::WatchArguments, config::Config, notice::Batch, scan::ScanOutput};

fn to_timestamp(seconds: u64) -> UnixMillis {
    UnixMillis(0) + Duration::from_secs(seconds)
}

fn create_state(mut arguments: Value) -> WatchState {
    arguments.as_object_mut().unwrap().entry("source").or_insert("command".into());
    let arguments: WatchArguments = serde_json::from_value(arguments).unwrap();
    WatchState {
        job: Some("job".into()),
        ..WatchState::new(arguments, "app".into(), &Config::default(), to_timestamp(0))
    }
}

/// Applies a scan of 10 bytes, in which `matches` passed the filter.
fn scan_matches(state: &mut WatchState, matches: &[&str], seconds: u64) {
    let mut batch = Batch::new(4096);
    matches.iter().for_each(|text| batch.push(&Line::new(text, 0..0), None, None));
    state.apply_scan(ScanOutput { batch, byte_count: 10, ..ScanOutput::default() }, to_timestamp(seconds));
}

fn advance_time(state: &mut WatchState, seconds: u64) -> Option<String> {
    state.fire_timer(to_timestamp(seconds), "It is running.", vec!["refused".into()]);
    state.take_notice(4096)
}

#[test]
fn the_default_idle_timeout_fires_once_while_unmatched_bytes_keep_coming() {
    for arguments in [
        json!({"pattern": "ready"}),
        json!({"until": "ready"}),
        json!({"exclude": "retry"}),
        json!({"until": "ready", "every_s": 1}),
    ] {
        let mut state = create_state(arguments);
        let is_notified = |second: &u64| {
            scan_matches(&mut state, &[], *second);
            advance_time(&mut state, *second).is_some()
        };
        assert_eq!((1..3000).filter(is_notified).collect::<Vec<_>>(), [900]);
    }
}

#[test]
fn a_match_in_the_first_run_disables_the_default_idle_timeout_unless_lines_are_buffered() {
    let timers = [json!({"pattern": "up", "every_s": 1}), json!({"until": "up", "every_s": 1})].map(|arguments| {
        let mut state = create_state(arguments);
        state.record_initial_match(to_timestamp(1));
        state.get_next_timer()
    });
    assert_eq!(timers, [None, Some(to_timestamp(900))]);
}

#[test]
fn with_exit_only_the_default_idle_timeout_fires_once_after_900_seconds_without_bytes() {
    let mut state = create_state(json!({"pattern": "error", "exit_only": true}));
    scan_matches(&mut state, &[], 100);
    assert_eq!(advance_time(&mut state, 999), None);
    assert_eq!(
        advance_time(&mut state, 1000).unwrap(),
        "[watch app · job]\nNo match for 1000 s. 10 bytes have been read, the last 900 s ago. It is running. The watch goes on.\nIts last lines:\n> refused"
    );
    scan_matches(&mut state, &[], 2000);
    assert_eq!(state.get_next_timer(), None);
}

#[test]
fn the_default_idle_timeout_is_disabled_by_a_match_or_by_max_events_0_or_quiet_s_0() {
    let mut matched = create_state(json!({}));
    scan_matches(&mut matched, &["line"], 1);
    let timers = [matched, create_state(json!({"max_events": 0})), create_state(json!({"quiet_s": 0}))]
        .map(|state| state.get_next_timer());
    assert_eq!(timers, [None; 3]);
}

#[test]
fn buffered_lines_do_not_disable_the_default_idle_timeout() {
    let mut state = create_state(json!({"until": "ready"}));
    scan_matches(&mut state, &["starting"], 5);
    assert_eq!((state.get_urgency(), state.get_next_timer()), (None, Some(to_timestamp(900))));
}

#[test]
fn quiet_s_ignores_unmatched_bytes_and_is_rearmed_only_by_a_match() {
    let mut state = create_state(json!({"pattern": "beat", "quiet_s": 60}));
    scan_matches(&mut state, &[], 59);
    assert!(advance_time(&mut state, 60).is_some());
    assert_eq!(state.get_next_timer(), None);
    scan_matches(&mut state, &["beat"], 500);
    assert_eq!(state.get_next_timer(), Some(to_timestamp(560)));
}

#[test]
fn quiet_s_fires_while_buffered_lines_do_not_match_until() {
    let mut state = create_state(json!({"until": "ready", "quiet_s": 60}));
    scan_matches(&mut state, &["retrying"], 59);
    assert!(advance_time(&mut state, 60).unwrap().contains("No match for 60 s"));
}

#[test]
fn exit_status_changes_count_against_max_events_and_are_each_reported() {
    let mut state = create_state(json!({"every_s": 1, "max_events": 1}));
    for message in ["Failed.", "Recovered."] {
        state.apply_scan(ScanOutput { exit_change: Some(message.into()), ..ScanOutput::default() }, to_timestamp(1));
    }
    assert!(state.take_notice(4096).unwrap().contains("Failed.\nRecovered.\nmax_events is spent"));
}

#[test]
fn max_events_ends_the_notices_but_not_the_wait_for_until() {
    for source in ["file", "job", "browser", "command"] {
        let mut state =
            create_state(json!({"source": source, "pattern": "WARN", "until": "DONE", "max_events": 1, "quiet_s": 60}));
        scan_matches(&mut state, &["WARN 1"], 1);
        assert!(state.take_notice(4096).unwrap().contains("> WARN 1\nmax_events is spent, so later lines are held"));
        scan_matches(&mut state, &["WARN 2"], 2);
        assert_eq!((state.get_urgency(), state.get_next_timer()), (None, Some(to_timestamp(62))));

        let stored = serde_json::to_string::<StoredWatch>(&state.convert()).unwrap();
        let mut state: WatchState = serde_json::from_str::<StoredWatch>(&stored).unwrap().convert();
        scan_matches(&mut state, &["DONE"], 3);
        state.apply_scan(ScanOutput { has_until_match: true, ..ScanOutput::default() }, to_timestamp(3));
        assert!(state.take_notice(4096).unwrap().contains("> WARN 2\n> DONE\n`until` matched"), "{source}");
    }
}

#[test]
fn after_max_events_a_poll_with_until_is_woken_by_a_step_limit_and_not_by_changes() {
    let mut state = create_state(json!({"every_s": 1, "until": "DONE", "max_events": 1}));
    let create_change = || ScanOutput { exit_change: Some("Failed.".into()), ..ScanOutput::default() };
    state.apply_scan(create_change(), to_timestamp(1));
    assert!(state.take_notice(4096).unwrap().contains("Failed.\nmax_events is spent"));
    let mut change = create_change();
    change.batch.warnings.push("1 line(s) are gone.".into());
    state.apply_scan(change, to_timestamp(2));
    assert_eq!((state.is_matching(), state.get_urgency()), (true, None));

    let mut scan = ScanOutput::default();
    scan.add_warning(ScanWarning::StepLimit);
    state.apply_scan(scan, to_timestamp(3));
    assert!(state.take_notice(4096).unwrap().contains("hit its step limit, leaving 1 line undecided"));
}

#[test]
fn the_deadline_is_persisted_and_stops_the_matching() {
    let stored = create_state(json!({"timeout_s": 86_400, "quiet_s": 0}));
    let stored = serde_json::to_string::<StoredWatch>(&stored.convert()).unwrap();
    let mut state: WatchState = serde_json::from_str::<StoredWatch>(&stored).unwrap().convert();
    assert_eq!(advance_time(&mut state, 86_399), None);
    assert!(advance_time(&mut state, 86_400).unwrap().contains("timeout_s has passed. The command runs on"));
    scan_matches(&mut state, &["late"], 86_401);
    assert_eq!((state.get_urgency(), state.get_next_timer()), (None, None));
}

#[test]
fn a_notice_is_a_duplicate_if_only_its_timestamps_are_new() {
    let mut state = create_state(json!({}));
    let mut is_duplicate = |lines: &[&str]| {
        scan_matches(&mut state, lines, 1);
        (state.is_duplicate(), state.take_notice(4096)).0
    };
    let duplicates =
        [&["10:00:00 a", "10:00:00 b"][..], &["10:01:01 a"], &["10:02:02 b", "10:02:03 b"], &["10:03:00 a", "c"]]
            .map(&mut is_duplicate);
    assert_eq!(duplicates, [false, true, true, false]);
}

#[test]
fn a_repeated_status_message_moves_to_the_end_and_the_list_stays_bounded() {
    let mut state = create_state(json!({}));
    ["a", "b", "a", "c", "d", "e"].into_iter().for_each(|message| state.status_messages.push(message.into()));
    assert_eq!(state.status_messages.items, ["b", "a", "c", "e"]);
}

/// Saves through the storage struct, whose key `standing` the queries name.
#[test]
fn auto_arm_watches_alone_do_not_load_old_sessions_or_count_as_alive() {
    let db = crate::store::open_in_memory();
    let sessions =
        "INSERT INTO sessions (id, active_at, prompted_at) VALUES ('old', 0, 1), ('last', 0, 2), ('own', 0, 1)";
    db.execute_batch(sessions).unwrap();
    for (session, alive_at, entry) in [("old", 100, Some("x")), ("last", 101, Some("x")), ("own", 102, None)] {
        let state = WatchState { auto_arm_entry: entry.map(Into::into), ..create_state(json!({})) };
        repository::save(&db, &session.into(), &session.into(), state, UnixMillis(alive_at)).unwrap();
    }
    let list_since = |time| repository::list_sessions_alive_between(&db, UnixMillis(time), UnixMillis(200)).unwrap();
    assert_eq!(list_since(50), ["own", "last"].map(SessionId::from));
    assert_eq!(list_since(1), ["own", "last", "old"].map(SessionId::from));
    assert_eq!(repository::list_last_alive_times(&db).unwrap(), [("own".into(), UnixMillis(102))]);
}

#[test]
fn ready_wakes_once_without_a_credit_and_matching_goes_on_past_the_default_limit() {
    let mut arguments: WatchArguments = serde_json::from_value(json!({"source": "command", "ready": "up"})).unwrap();
    arguments.apply_ready_defaults();
    let mut state = create_state(json!(arguments));
    assert_eq!(state.get_next_timer(), Some(to_timestamp(900)));
    let mut batch = Batch::new(4096);
    batch.push(&Line::new("up", 0..2), None, None);
    state.apply_scan(ScanOutput { batch, has_ready_match: true, ..ScanOutput::default() }, to_timestamp(1));
    assert_eq!(state.get_urgency(), Some(crate::wake::Urgency::Now));
    assert!(state.take_notice(4096).unwrap().contains("\n> up\n`ready` matched."));
    for second in 2..100 {
        scan_matches(&mut state, &["Error: x"], second);
        assert_eq!(state.get_urgency(), Some(crate::wake::Urgency::Credit));
        assert!(state.take_notice(4096).unwrap().ends_with("> Error: x"));
    }
}

#[test]
fn templates_survive_a_restart_in_a_small_record_and_new_ones_come_first() {
    use super::{storage_macros::Convert, stored::StoredWatch};
    let restart = |state: WatchState| -> WatchState {
        let json = serde_json::to_string(&Convert::<StoredWatch>::convert(state)).unwrap();
        assert!(json.len() < 64 << 10, "{}", json.len());
        serde_json::from_str::<StoredWatch>(&json).unwrap().convert()
    };
    let mut state = create_state(json!({"pattern": "ERROR|FATAL", "max_events": 0}));
    scan_matches(&mut state, &["FATAL disk 1 full"], 1);
    state.take_notice(4096).unwrap();

    let mut random = fastrand::Rng::with_seed(5);
    let mut generate_word = || (0..8).map(|_| random.char('g'..='z')).collect::<String>();
    let mut lines: Vec<_> = (0..3000).map(|_| format!("ERROR {} {}", generate_word(), generate_word())).collect();
    (lines[1500], lines[1501]) = ("FATAL disk 2 full".into(), "FATAL heap exhausted".into());
    scan_matches(&mut state, &lines.iter().map(String::as_str).collect::<Vec<_>>(), 62);
    let notice = restart(state).take_notice(4096).unwrap();
    let offsets = ["> FATAL heap", "> ERROR", "> FATAL disk 2"].map(|text| notice.find(text).expect(text));
    assert!(offsets.is_sorted(), "{notice}");
    let call = r#"{"job_id":"job","group_by":"template","start_time":"1970-01-01T00:01:01Z","pattern":"ERROR|FATAL"}"#;
    assert!(notice.contains(&format!(" lines left out; see watch_search {call})")), "{notice}");
}

fn take_ready_notice(state: &mut WatchState) -> String {
    let mut batch = Batch::new(4096);
    batch.push(&Line::new("up", 0..2), None, None);
    state.apply_scan(ScanOutput { batch, has_ready_match: true, ..ScanOutput::default() }, to_timestamp(2));
    *state = Convert::<StoredWatch>::convert(state.clone()).convert();
    state.take_notice(4096).unwrap()
}

#[test]
fn ready_is_reported_once_through_a_restart_after_errors_have_spent_max_events() {
    for source in ["command", "file"] {
        let mut state = create_state(json!({"source": source, "ready": "up", "pattern": "Error", "max_events": 1}));
        scan_matches(&mut state, &["Error: x"], 1);
        assert!(state.take_notice(4096).unwrap().contains("wakes you when `ready` matches"));
        let notice = take_ready_notice(&mut state);
        assert!(notice.contains("\n> up\n") && notice.contains("`ready` matched."), "{notice}");
        assert_eq!((state.has_ended(), state.take_notice(4096)), (source == "file", None));
    }
}

#[test]
fn a_repeated_call_awaits_ready_again_only_if_it_starts_a_process() {
    for source in ["command", "file"] {
        let arguments = json!({"source": source, "ready": "up", "pattern": "Error"});
        let mut state = create_state(arguments.clone());
        take_ready_notice(&mut state);
        state.update_arguments(create_state(arguments));
        assert_eq!(state.awaits_ready(), source == "command");
    }
}

#[test]
fn an_exit_only_command_that_succeeds_shows_its_last_lines() {
    use crate::{host::ProcessExit, watch::end_reason::EndReason};
    let mut random = fastrand::Rng::with_seed(6);
    let mut generate_word = || (0..8).map(|_| random.char('g'..='z')).collect::<String>();
    let lines: Vec<_> = (0..3000).map(|_| format!("warning: {} {}", generate_word(), generate_word())).collect();
    let last_lines = ["wrote dist/app.js", "built in 3 s"];
    let mut state = create_state(json!({"exit_only": true}));
    scan_matches(&mut state, &lines.iter().map(String::as_str).chain(last_lines).collect::<Vec<_>>(), 1);
    state.close(EndReason::Exited(ProcessExit::Code { code: 0 }));
    let notice = state.take_notice(4096).unwrap();
    let expected = format!("{}\n> wrote dist/app.js\n> built in 3 s\nThe command exited", lines[2990..].join("\n> "));
    assert!(notice.contains(&expected), "{notice}");
}

#[test]
fn lines_that_continue_a_reported_match_join_the_next_request_without_a_wake() {
    let mut state = create_state(json!({"pattern": "ERROR"}));
    scan_matches(&mut state, &["ERROR failed"], 1);
    state.take_notice(4096).unwrap();
    let mut batch = Batch::new(4096);
    let frame = Line { role: crate::text::LineRole::Context, is_continuation: true, ..Line::new("  at main", 0..0) };
    batch.push(&frame, None, None);
    state.apply_scan(ScanOutput { batch, ..ScanOutput::default() }, to_timestamp(2));
    assert_eq!(state.get_urgency(), Some(crate::wake::Urgency::Passive));
    assert!(state.take_notice(4096).unwrap().ends_with("\n>   at main"));
}
