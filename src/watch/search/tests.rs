//! Searches of a real history on disk.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::common::time::UnixMillis;
use crate::history::{History, HistoryWriter, WatchInfo};
use crate::host::schema::parse_input;

const MINUTE_MS: i64 = 60_000;

struct Fixture {
    history: History,
    /// 03:00 UTC yesterday, which is recent enough not to be pruned.
    start: jiff::ZonedDateTime,
    _directory: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let date = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).date().yesterday().unwrap();
        let start = date.at(3, 0, 0, 0).to_zoned_datetime(jiff::tz::TimeZone::UTC).unwrap();
        Self { history: History::new(directory.path().join("history")), start, _directory: directory }
    }

    fn open_writer(&self, session: &str, key: &str, job_id: &str) -> HistoryWriter {
        let (key, session, job_id) = (key.into(), session.into(), job_id.into());
        self.history.open_writer(WatchInfo { key, session, label: "api".into(), subject: "serve".into(), job_id })
    }

    fn append_text(&self, writer: &HistoryWriter, minute: i64, text: &str) {
        writer.append(UnixMillis(self.start.timestamp().as_millisecond() + minute * MINUTE_MS), None, text.into());
    }

    fn search(&self, arguments: Value) -> Result<SearchOutput, String> {
        self.history.flush();
        let now = &self.start + jiff::SignedDuration::from_hours(6);
        let searcher = Searcher { history: &self.history, session: Some("s"), now, max_bytes: DEFAULT_PAGE_BYTES };
        searcher.search(&parse_input(arguments).unwrap()).map_err(|error| error.0)
    }
}

fn list_quoted_lines(output: &SearchOutput) -> Vec<String> {
    output.text.lines().filter_map(|line| line.strip_prefix("> ")).map(String::from).collect()
}

#[test]
fn a_time_range_is_counted_by_template_and_by_minute() {
    let fixture = Fixture::new();
    let writer = fixture.open_writer("s", "k", "watch-1");
    for minute in -5..15 {
        fixture.append_text(&writer, minute, &format!("request {} served\n", minute + 1000).repeat(3));
        fixture.append_text(&writer, minute, if minute == 4 || minute == 10 { "ERROR 磁盘已满\n" } else { "" });
    }
    let search =
        |group_by| fixture.search(json!({"start_time": "03:00", "end_time": "03:10", "group_by": group_by})).unwrap();
    let output = search("template");
    assert_eq!(output.match_count, 31);
    assert_eq!(list_quoted_lines(&output), ["ERROR 磁盘已满", "request 1000 served"]);
    assert!(output.text.contains(" ×30 at 03:00:00 to 03:09:00\n"), "{}", output.text);
    assert!(search("minute").text.contains("03:00 3\n03:01 3\n03:02 3\n03:03 3\n03:04 4\n"));

    let id = output.text.split("\n#").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(list_quoted_lines(&fixture.search(json!({"template_id": id})).unwrap()), ["ERROR 磁盘已满"; 2]);
}

#[test]
fn pages_are_bounded_and_show_each_match_once() {
    let fixture = Fixture::new();
    let lines: Vec<_> =
        (0..3000).map(|number| format!("line {number} {}", "x".repeat(number % 50)).trim().to_owned()).collect();
    fixture.append_text(&fixture.open_writer("s", "k", "watch-1"), 0, &(lines.join("\n") + "\n"));
    let (mut offset, mut shown) = (Some(0), Vec::new());
    while offset.is_some() {
        let output = fixture.search(json!({"label": "api", "pattern": "line", "offset": offset})).unwrap();
        assert!(output.text.len() <= DEFAULT_PAGE_BYTES);
        shown.extend(list_quoted_lines(&output));
        offset = output.next_offset;
    }
    assert_eq!(shown, lines);
    assert_eq!(list_quoted_lines(&fixture.search(json!({"offset": -2})).unwrap()), lines[2998..]);
    assert_eq!(fixture.search(json!({"offset": 5000})).unwrap().next_offset, None);
}

#[test]
fn a_match_with_long_context_fits_in_a_page() {
    let fixture = Fixture::new();
    let context = format!("{}\n", "长".repeat(2000)).repeat(60);
    fixture.append_text(&fixture.open_writer("s", "k", "watch-1"), 0, &format!("{context}FATAL\n{context}"));
    let output = fixture.search(json!({"pattern": "FATAL", "context": 50})).unwrap();
    assert!(output.text.len() <= DEFAULT_PAGE_BYTES && output.text.contains("\n> FATAL\n"));
}

#[test]
fn a_watch_is_found_by_any_of_its_job_ids_but_only_in_its_session() {
    let fixture = Fixture::new();
    fixture.append_text(&fixture.open_writer("s", "k", "watch-1"), 0, "before\n");
    fixture.append_text(&fixture.open_writer("s", "k", "watch-2"), 1, "after\n");
    fixture.append_text(&fixture.open_writer("other", "j", "watch-3"), 2, "private\n");
    for arguments in [json!({"job_id": "watch-1"}), json!({"job_id": "watch-2"}), json!({"label": "api"})] {
        assert_eq!(list_quoted_lines(&fixture.search(arguments).unwrap()), ["before", "after"]);
    }
    let error = fixture.search(json!({"job_id": "watch-3"})).unwrap_err();
    assert_eq!(error, r#"No history belongs to "watch-3"; use one of watch-2 (api)."#);
}

#[test]
fn invalid_arguments_are_refused_by_name() {
    let fixture = Fixture::new();
    for (field, value) in [("pattern", "("), ("template_id", "not an id!"), ("start_time", "soon")] {
        assert!(fixture.search(json!({field: value})).unwrap_err().starts_with(&format!("`{field}` ")));
    }
}

#[test]
fn the_failure_selection_finds_an_early_error_in_long_output() {
    let fixture = Fixture::new();
    let noise: String = (0..5000).map(|number| format!("Compiling unit{number}\n")).collect();
    let text = format!("{noise}a.c:3:1: error: expected ';'\n{noise}make: *** [all] Error 1\n");
    fixture.append_text(&fixture.open_writer("s", "k", "watch-1"), 0, &text);
    let output = fixture.search(json!({"group_by": "failure"})).unwrap();
    assert!(output.text.len() <= DEFAULT_PAGE_BYTES && output.text.contains("\n> a.c:3:1: error: expected ';'\n"));
}

#[test]
fn the_paging_hint_replaces_an_age_with_a_fixed_time() {
    let fixture = Fixture::new();
    fixture.append_text(&fixture.open_writer("s", "k", "watch-1"), 0, &"request served\n".repeat(5000));
    let text = fixture.search(json!({"start_time": "7h"})).unwrap().text;
    assert!(text.contains(&format!(" and start_time {}T02:00:00.000Z, ", fixture.start.date())), "{text}");
}

#[test]
fn each_row_has_its_times_and_an_id_that_finds_its_lines_even_if_they_are_long() {
    let fixture = Fixture::new();
    let writer = fixture.open_writer("s", "k", "watch-1");
    let long_line = format!("ERROR {}failed: timeout\n", "column order ".repeat(400));
    for (minute, user) in (0..).zip(["alice", "bob", "carol", "dave", "erin", "frank", "grace", "heidi"]) {
        fixture.append_text(&writer, minute, &format!("{long_line}session opened for user {user} by login\n"));
    }
    let text = fixture.search(json!({"group_by": "template"})).unwrap().text;
    let rows = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix('#')));
    assert_eq!(rows.len(), 2, "{text}");
    for row in rows {
        assert!(row.ends_with("03:00:00 to 03:07:00"), "{row}");
        assert_eq!(fixture.search(json!({"template_id": row[..6]})).unwrap().match_count, 8);
    }
}
