use super::*;
use crate::store;

#[test]
fn the_messages_and_credits_of_a_version_1_store_are_read() {
    let (_directory, db) = store::open_released_fixture(1);
    let id = list_sessions_to_wake(&db, UnixMillis(0)).unwrap().remove(0);
    let row = get_session(&db, &id).unwrap().unwrap();
    assert_eq!((row.credits_spent, row.has_open_wake), (1, true));
    let [(notice, _)] = list_pending(&db, &id).unwrap().try_into().unwrap();
    assert!(notice.text.ends_with("> ERROR frozen") && notice.urgency == Urgency::Credit);
}

#[test]
fn pruning_bounds_the_size_and_keeps_pending_deliveries() {
    let (db, session) = (store::open_in_memory(), SessionId::from("s"));
    let pending = Delivery::new("pending".into(), Urgency::Now);
    insert_delivery(&db, &session, &pending, UnixMillis(0)).unwrap();
    let mut page_counts = Vec::new();
    for day in 0..60 {
        let now = UnixMillis(0) + DAY * day;
        for _ in 0..50 {
            let delivery = Delivery::new("x".repeat(4000), Urgency::Credit);
            insert_delivery(&db, &session, &delivery, now).unwrap();
            finalize_deliveries(&db, &[delivery.id], DeliveryOutcome::Delivered, now).unwrap();
        }
        prune_rows(&db, &[], now).unwrap();
        page_counts.push(db.query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0)).unwrap());
    }
    assert!(page_counts[59] <= page_counts[10] * 105 / 100, "{page_counts:?}");
    assert_eq!(list_pending(&db, &session).unwrap(), [(pending, UnixMillis(0))]);
}

/// A time in the golden store, whose times are offsets from 2026-01-01T00:00:00Z.
fn to_golden_time(offset_seconds: i64) -> UnixMillis {
    UnixMillis(1_767_225_600_000 + offset_seconds * 1000)
}

#[test]
fn every_golden_session_is_read_and_written_unchanged() {
    let (_directory, db) = store::open_golden_store();
    let offsets = [
        ("watches", 2000),
        ("daemon", 300),
        ("waits", 0),
        ("conflict-a", 81),
        ("conflict-b", 81),
        ("router", 83),
        ("dismissed", 89),
        ("relay", 101),
        ("restart-caller", 300),
        ("restart-idle", 300),
        ("restart-unloaded", 300),
        ("open-turn", 600),
        ("open-turn-continued", 601),
    ];
    for (name, offset) in offsets {
        let expected = SessionRow { active_at: to_golden_time(offset), ..SessionRow::default() };
        assert_eq!(get_session(&db, &format!("session-{name}").into()), Ok(Some(expected)), "{name}");
    }
    let expected = SessionRow {
        credits_spent: 2,
        refilling_since: to_golden_time(100),
        has_open_wake: true,
        active_at: to_golden_time(200),
        daily_count: Some((to_golden_time(0), 17)),
    };
    assert_eq!(get_session(&db, &"session-deliveries".into()), Ok(Some(expected)));
    assert_eq!(db.query_row("SELECT count(*) FROM sessions", [], |row| row.get(0)), Ok(14));

    save_session(&db, &"copy".into(), expected).unwrap();
    let day = db.query_row("SELECT day FROM sessions WHERE id = 'copy'", [], |row| row.get::<_, String>(0));
    assert_eq!(day.unwrap(), "[1767225600000,17]");
}

#[test]
fn golden_pending_deliveries_are_read_in_order_and_wake_their_sessions() {
    let (_directory, db) = store::open_golden_store();
    let create_notice = |name: &str, urgency| {
        let (id, sender) = (format!("dsh-watch-{name}").into(), format!("sender-{name}").into());
        (Delivery { id, sender, text: format!("[watch app · watch-1]\n> ERROR {name}"), urgency }, to_golden_time(201))
    };
    let continuation = Delivery::new_continuation("The host has restarted. Continue.".into(), "boot-1");
    let expected = [
        create_notice("pending-passive", Urgency::Passive),
        create_notice("pending-credit", Urgency::Credit),
        create_notice("pending-now", Urgency::Now),
        (continuation.with_sender("sender-continuation".into()), to_golden_time(202)),
    ];
    assert_eq!(list_pending(&db, &"session-deliveries".into()).unwrap(), expected);

    let id = MessageId::from("dsh-watch-5a414acacd8c4957a3ef3b3ab30eeab8");
    let text = db.query_row("SELECT text FROM deliveries WHERE id = ?", [&id], |row| row.get(0)).unwrap();
    let expected = Delivery { id, sender: "events".into(), text, urgency: Urgency::Credit };
    assert_eq!(list_pending(&db, &"session-waits".into()).unwrap(), [(expected, to_golden_time(67))]);

    let expected = ["session-deliveries", "session-waits"].map(SessionId::from);
    assert_eq!(list_sessions_to_wake(&db, UnixMillis(0)).unwrap(), expected);
}

#[test]
fn every_golden_urgency_and_outcome_keeps_its_stored_string() {
    use DeliveryOutcome::{Delivered, Digested, Dismissed, Expired, SessionArchived, SessionGone, Withdrawn};
    use Urgency::{Credit, Now, Passive};

    let (_directory, db) = store::open_golden_store();
    let expected = [
        ("6779783cd1614533b179b22161a77620", Now, Some(Delivered)),
        ("5a414acacd8c4957a3ef3b3ab30eeab8", Credit, None),
        ("8d48383e83814400a41200c764d894f5", Now, Some(Dismissed)),
        ("expired", Credit, Some(Expired)),
        ("pending-passive", Passive, None),
        ("pending-credit", Credit, None),
        ("pending-now", Now, None),
        ("continue-boot-1", Now, None),
        ("delivered", Now, Some(Delivered)),
        ("digested", Credit, Some(Digested)),
        ("dismissed", Credit, Some(Dismissed)),
        ("withdrawn", Passive, Some(Withdrawn)),
        ("session-archived", Now, Some(SessionArchived)),
        ("session-gone", Now, Some(SessionGone)),
    ];
    assert_eq!(db.query_row("SELECT count(*) FROM deliveries", [], |row| row.get(0)), Ok(14));
    // The comparison in SQL checks the written strings, and the selected columns check the parsed ones.
    let query = "SELECT urgency, outcome FROM deliveries WHERE id = 'dsh-watch-' || ? AND urgency = ? AND outcome IS ?";
    for (name, urgency, outcome) in expected {
        let row = db.query_row(query, params![name, urgency, outcome], |row| row.try_into());
        assert_eq!(row, Ok((urgency, outcome)), "{name}");
    }
}

#[test]
fn the_ten_newest_golden_deliveries_are_listed() {
    let (_directory, db) = store::open_golden_store();
    let create_view = |name: &str, session: &str, offset, outcome: Option<&str>| {
        let text = match name {
            "continue-boot-1" => "The host has restarted. Continue.".into(),
            _ => format!("[watch app · watch-1]\n> ERROR {name}"),
        };
        let (id, created_at) = (format!("dsh-watch-{name}"), to_golden_time(offset));
        serde_json::json!({"id": id, "session": session, "text": text, "createdAt": created_at, "outcome": outcome})
    };
    let expected = [
        create_view("session-gone", "session-gone", 207, Some("sessionGone")),
        create_view("session-archived", "session-archived", 207, Some("sessionArchived")),
        create_view("withdrawn", "session-deliveries", 205, Some("withdrawn")),
        create_view("dismissed", "session-deliveries", 203, Some("dismissed")),
        create_view("digested", "session-deliveries", 203, Some("digested")),
        create_view("delivered", "session-deliveries", 203, Some("delivered")),
        create_view("continue-boot-1", "session-deliveries", 202, None),
        create_view("pending-now", "session-deliveries", 201, None),
        create_view("pending-credit", "session-deliveries", 201, None),
        create_view("pending-passive", "session-deliveries", 201, None),
    ];
    assert_eq!(serde_json::json!(list_recent_messages(&db).unwrap()), serde_json::json!(expected));
}

#[test]
fn pruning_deletes_only_inactive_sessions_that_no_feature_references() {
    let (db, now) = (store::open_in_memory(), UnixMillis(0) + DAY * 100);
    let sessions =
        [("first", UnixMillis(0)), ("second", UnixMillis(0)), ("unreferenced", UnixMillis(0)), ("active", now)];
    for (id, active_at) in sessions {
        touch_session(&db, &id.into(), active_at).unwrap();
    }
    let list_first: SessionReferences = |_, cutoff| {
        assert_eq!(cutoff, UnixMillis(0) + DAY * 10);
        Ok(vec!["first".into()])
    };
    let list_existing = || sessions.map(|(id, _)| get_session(&db, &id.into()).unwrap().is_some());

    assert!(prune_rows(&db, &[list_first, |_, _| Err(rusqlite::Error::InvalidQuery)], now).is_err());
    assert_eq!(list_existing(), [true; 4]);
    prune_rows(&db, &[list_first, |_, _| Ok(vec!["second".into()])], now).unwrap();
    assert_eq!(list_existing(), [true, true, false, true]);
}

#[test]
fn replacing_the_archived_sessions_keeps_other_metadata() {
    let (db, sessions) = (store::open_in_memory(), ["a", "b"].map(SessionId::from));
    metadata::replace_timestamp(&db, "host alive", UnixMillis(1)).unwrap();
    for (archived, expected) in [(&sessions[..], [true, true]), (&sessions[1..], [false, true]), (&[], [false, false])]
    {
        replace_archived_sessions(&db, archived, UnixMillis(2)).unwrap();
        assert_eq!(sessions.each_ref().map(|id| is_session_archived(&db, id).unwrap()), expected);
    }
    assert_eq!(metadata::get_timestamp(&db, "host alive"), Ok(Some(UnixMillis(1))));
}
