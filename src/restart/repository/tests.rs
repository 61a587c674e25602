use serde_json::json;

use super::*;
use crate::store::open_golden_store;

#[test]
fn the_restarts_of_a_version_1_store_are_read() {
    let (_directory, db) = crate::store::open_released_fixture(1);
    let session = list_sessions_to_wake(&db, UnixMillis(0)).unwrap().remove(0);
    let PendingContinuation { reason, continuation, .. } = list_continuations(&db, &session).unwrap().remove(0);
    assert_eq!((reason.as_str(), continuation.armed_goal.as_deref()), ("load a plugin", Some("goal-1")));
    assert_eq!((continuation.lost_work.len(), continuation.queues.next_turn.len()), (1, 1));
    assert_eq!(get_open_turn(&db, &session).unwrap().unwrap().times_continued, 0);
}

/// A time in the golden store, whose times are offsets from 2026-01-01T00:00:00Z.
fn to_golden_time(offset_seconds: i64) -> UnixMillis {
    UnixMillis(1_767_225_600_000 + offset_seconds * 1000)
}

fn create_message(id: &str, text: &str, kind: &str) -> Value {
    json!({"id": id, "role": "user", "content": [{"type": "text", "text": text}], "source": {"kind": kind}})
}

fn list_golden_continuations() -> [(SessionId, Continuation); 3] {
    let caller = Continuation {
        needs_wake: true,
        lost_work: vec!["job bash-1 (npm run dev)".into(), "subagent session-subagent".into()],
        queues: Queues {
            next_step: vec![create_message("message-1", "Also update the changelog.", "user")],
            next_turn: vec![create_message("message-2", "Then tag the release.", "user")],
        },
        armed_goal: Some("goal-1".into()),
    };
    let next_step = vec![create_message("message-3", "The working directory is /srv/app.", "working-directory")];
    let idle = Continuation { queues: Queues { next_step, next_turn: Vec::new() }, ..Continuation::default() };
    [
        ("session-restart-caller".into(), caller),
        ("session-restart-idle".into(), idle),
        ("session-restart-unloaded".into(), Continuation { needs_wake: true, ..Continuation::default() }),
    ]
}

#[test]
fn every_golden_continuation_is_read() {
    let (_directory, db) = open_golden_store();
    for (session, expected) in list_golden_continuations() {
        let [row] = &list_continuations(&db, &session).unwrap()[..] else {
            panic!("{session} must have one continuation")
        };
        assert_eq!((&*row.boot, &*row.reason, row.stopped_at), ("boot-pending", "load a plugin", to_golden_time(501)));
        assert_eq!(row.continuation, expected);
    }
}

#[test]
fn continuations_are_written_as_the_golden_json_and_selected_by_its_wake_key() {
    let (_directory, db) = open_golden_store();
    let read_json = || -> Vec<String> {
        let query = "SELECT continuation || continued FROM continuations JOIN restarts USING (boot) ORDER BY session";
        db.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let (golden_json, woken) =
        (read_json(), ["session-restart-caller", "session-restart-unloaded"].map(SessionId::from));
    assert_eq!(golden_json.len(), 3);
    assert_eq!(list_sessions_to_wake(&db, UnixMillis(0)).unwrap(), woken);

    let affected = list_golden_continuations().map(|(session, continuation)| AffectedSession {
        session,
        display_name: String::new(),
        continuation,
    });
    replace_continuations(&db, "boot-pending", affected.into(), Some(to_golden_time(501))).unwrap();
    assert_eq!(read_json(), golden_json);
    assert_eq!(list_sessions_to_wake(&db, UnixMillis(0)).unwrap(), woken);
}

#[test]
fn every_golden_restart_is_read() {
    let (_directory, db) = open_golden_store();
    let expected = json!([
        {
            "boot": "boot-pending", "reason": "load a plugin", "caller": "session-restart-caller",
            "decidedAt": to_golden_time(500), "stoppedAt": to_golden_time(501), "upAt": null,
            "continued": ["session-restart-caller", "session-restart-unloaded"]
        },
        {
            "boot": "boot-cancelled", "reason": "/restart", "caller": null,
            "decidedAt": to_golden_time(400), "stoppedAt": null, "upAt": null, "continued": []
        },
        {
            "boot": "boot-completed", "reason": "update a plugin", "caller": "session-restart-caller",
            "decidedAt": to_golden_time(300), "stoppedAt": to_golden_time(301), "upAt": to_golden_time(305),
            "continued": ["session-restart-caller"]
        }
    ]);
    assert_eq!(json!(list_restarts(&db).unwrap()), expected);
    assert_eq!(complete_restarts(&db, to_golden_time(900)).unwrap(), ["boot-pending"]);
}

#[test]
fn every_golden_open_turn_is_read() {
    let (_directory, db) = open_golden_store();
    let sessions = list_open_turns(&db, UnixMillis(0)).unwrap();
    let turns = sessions.iter().map(|session| {
        let turn = get_open_turn(&db, session).unwrap().unwrap();
        (session.as_str(), turn.alive_at, turn.times_continued)
    });
    let expected =
        [("session-open-turn", to_golden_time(600), 0), ("session-open-turn-continued", to_golden_time(601), 2)];
    assert_eq!(turns.collect::<Vec<_>>(), expected);
}
