//! Reads the watches that version 0.3.0 stored.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::repository;
use super::watch_state::{Phase, WatchState};
use crate::common::time::UnixMillis;
use crate::host::ProcessExit;
use crate::store::open_golden_store;
use crate::watch::notice::BatchEntry;
use crate::watch::{end_reason::EndReason, scan::WarningKind, source::SourceCheckpoint};

const ARMED_AT_MS: i64 = 1_767_225_600_000;
const FILE_CHECKPOINT: &str = "file checkpoint";

fn read_stored_json(db: &rusqlite::Connection) -> BTreeMap<String, Value> {
    let mut select = db.prepare("SELECT key, record FROM watches").unwrap();
    select.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

/// A file checkpoint is migrated when it is read, so only its presence is compared.
fn mask_file_checkpoint(mut record: Value) -> Value {
    if !record["place"].is_null() && record["place"].get("poll").is_none() {
        record["place"] = FILE_CHECKPOINT.into();
    }
    record
}

#[test]
fn saving_a_golden_row_writes_the_same_json() {
    let (_directory, db) = open_golden_store();
    let expected = read_stored_json(&db);
    let rows = repository::list_all(&db).unwrap();
    db.execute("DELETE FROM watches", []).unwrap();
    for row in rows {
        repository::save(&db, &row.key, &row.session, row.state.unwrap(), UnixMillis(0)).unwrap();
    }
    let mut saved = read_stored_json(&db);
    assert_eq!((saved.len(), expected.len()), (85, 85));
    for (key, record) in expected {
        assert_eq!(mask_file_checkpoint(saved.remove(&key).unwrap()), mask_file_checkpoint(record), "{key}");
    }
    assert!(repository::list_all(&db).unwrap().iter().all(|row| row.state.is_ok()));
}

#[test]
fn each_golden_row_gives_the_notice_that_0_3_0_gave() {
    let expected = include_str!("../../../__test__/fixtures/golden-0.3.0/notices.json");
    let expected = expected.replace("standing watch was taken out of", "autoArm watch was removed from");
    let expected = expected.replace("see job_output", "see watch_search");
    let mut expected: BTreeMap<String, Value> = serde_json::from_str(&expected).unwrap();
    // In 0.3.0, bytes that did not match the pattern postponed the default idle timeout.
    for key in ["phase-muted", "checkpoint-poll-truncated", "job-id-changed"] {
        expected.get_mut(key).unwrap()["next_timer_at"] = (ARMED_AT_MS + 900_000).into();
    }
    let (_directory, db) = open_golden_store();
    let rows = repository::list_all(&db).unwrap();
    assert_eq!(rows.len(), expected.len());
    for row in rows {
        let mut state = row.state.unwrap();
        let actual = json!({
            "can_resume": state.can_resume(),
            "next_timer_at": state.get_next_timer(),
            "urgency": state.get_urgency().map(|urgency| format!("{urgency:?}").to_lowercase()),
            "notice": state.take_notice(4096),
        });
        assert_eq!(actual, expected[row.key.as_str()], "{}", row.key);
    }
}

fn encode_exit(exit: &ProcessExit) -> Value {
    match exit {
        ProcessExit::Code { code } => json!({"code": code}),
        ProcessExit::Signal { signal } => json!({"signal": signal}),
        ProcessExit::NeverStarted { error } => json!({"error": error}),
    }
}

fn encode_end_reason(reason: &EndReason) -> Value {
    match reason {
        EndReason::Exited(exit) => json!({"exited": encode_exit(exit)}),
        EndReason::MaxEventsReached => json!("spent"),
        EndReason::Detached(reason) => json!({"runs_on": encode_end_reason(reason)}),
        EndReason::UntilMatched => json!("found"),
        EndReason::TimedOut => json!("timed_out"),
        EndReason::JobEnded { status, detail } => json!({"job_ended": {"status": status, "detail": detail}}),
        EndReason::Unloaded => json!("unloaded"),
        EndReason::HostStopped => json!("lost"),
        EndReason::RemovedFromConfig => json!("unconfigured"),
        EndReason::Refused(reason) => json!({"refused": reason}),
        EndReason::StoppedByUser => json!("stopped"),
        EndReason::InternalError => json!("crashed"),
        EndReason::SessionArchived => json!("archived"),
        EndReason::WaitEnded(_) => unreachable!("version 0.3.0 has no wait_for"),
    }
}

fn encode_entry(entry: &BatchEntry) -> Value {
    let BatchEntry { file, text, matched, repeat_count, is_partial, .. } = entry;
    let mut value = json!({"text": text, "matched": matched, "times": repeat_count, "unfinished": is_partial});
    file.iter().for_each(|file| value["file"] = json!(file));
    value
}

/// Writes the format of 0.3.0 without the storage structs, so that a key that they map to the wrong field is detected.
fn encode_state(state: &WatchState) -> Value {
    let WatchState { batch, idle_timer, .. } = state;
    let phase = match &state.phase {
        Phase::Active => json!("speaking"),
        Phase::Buffering => json!("muted"),
        Phase::AwaitingExit(reason) => json!({"deaf": reason.as_ref().map(encode_end_reason)}),
        Phase::Closing(reason) => json!({"closing": encode_end_reason(reason)}),
        Phase::Closed => json!("closed"),
    };
    let checkpoint = state.checkpoint.as_ref().map(|checkpoint| match checkpoint {
        SourceCheckpoint::File(_) => json!(FILE_CHECKPOINT),
        SourceCheckpoint::Poll(run) => {
            json!({"poll": {"exit": encode_exit(&run.exit), "lines": run.lines, "is_cut": run.is_truncated}})
        }
    });
    let warnings = state.reported_warnings.iter().map(|kind| match kind {
        WarningKind::Binary => "binary",
        WarningKind::Undecodable => "undecodable",
        WarningKind::StepLimit => "step_limit",
    });
    let batch = json!({
        "capacity": batch.capacity,
        "head": batch.head.iter().map(encode_entry).collect::<Value>(),
        "left_out": batch.omitted_count,
        "tail": batch.tail.iter().map(encode_entry).collect::<Value>(),
        "head_bytes": batch.head_bytes,
        "tail_bytes": batch.tail_bytes,
        "matches": batch.match_count,
        "gists": batch.line_fingerprints,
        "remarks": batch.warnings.items,
        "undecided": batch.step_limit_count,
    });
    let idle_timer = json!({
        "last_match": idle_timer.last_match_at,
        "last_byte": idle_timer.last_byte_at,
        "bytes": idle_timer.byte_count,
        "has_matched": idle_timer.has_matched,
        "told": idle_timer.is_reported,
        "is_over": idle_timer.is_cancelled,
    });
    json!({
        "arguments": state.arguments,
        "label": state.label,
        "standing": state.auto_arm_entry,
        "phase": phase,
        "events_left": state.remaining_events,
        "batch": batch,
        "place": checkpoint,
        "last_gists": state.last_fingerprints,
        "deadline": state.deadline,
        "silence": idle_timer,
        "last_lines": state.last_lines,
        "job": state.job,
        "known_job": state.reported_job,
        "pause": state.pause.as_ref().map(|pause| json!({"reason": pause.reason, "told": pause.is_reported})),
        "asides": state.status_messages.items,
        "has_changed_status": state.has_exit_change,
        "cautions": warnings.collect::<Value>(),
        "activity": state.stats,
    })
}

#[test]
fn each_key_of_each_golden_row_is_read_into_its_field() {
    let (_directory, db) = open_golden_store();
    let mut expected = read_stored_json(&db);
    for row in repository::list_all(&db).unwrap() {
        let record = expected.remove(row.key.as_str()).unwrap();
        assert_eq!(encode_state(&row.state.unwrap()), mask_file_checkpoint(record), "{}", row.key);
    }
    assert!(expected.is_empty());
}

#[test]
fn the_watches_of_a_version_1_store_are_read() {
    let (_directory, db) = crate::store::open_released_fixture(1);
    let session = db.query_row("SELECT id FROM sessions", [], |row| row.get(0)).unwrap();
    let mut states = repository::list_by_session(&db, &session).unwrap().into_iter().map(|row| row.state.unwrap());
    let (mut file, command) = (states.next().unwrap(), states.next().unwrap());
    assert_eq!(
        (file.remaining_events, file.checkpoint.is_some(), file.auto_arm_entry.is_some()),
        (Some(4), true, true)
    );
    assert!(file.take_notice(4096).unwrap().ends_with("2 lines:\n> 错误 waiting\n(2 times)"));
    assert_eq!((&command.phase, command.can_resume(), command.batch.count_lines()), (&Phase::Buffering, true, 2));
}

#[test]
fn the_glob_watch_of_a_version_3_store_is_read_with_its_files() {
    let (_directory, db) = crate::store::open_released_fixture(3);
    let session = db.query_row("SELECT id FROM sessions", [], |row| row.get(0)).unwrap();
    let state = repository::list_by_session(&db, &session).unwrap().remove(0).state.unwrap();
    assert_eq!((state.arguments.note.as_deref(), state.has_fired), (Some("然后回滚"), true));
    let Some(SourceCheckpoint::File(checkpoint)) = state.checkpoint else { panic!("no file checkpoint") };
    assert_eq!((checkpoint.is_glob(), checkpoint.iter_records().count()), (true, 2));
}
