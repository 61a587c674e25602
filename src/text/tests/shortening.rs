use serde_json::json;

use super::*;
use crate::text::record::{find_cause_lines, select_record_lines, shorten_line};

fn format_java_trace() -> String {
    let format_frames =
        |name: &str, count| (0..count).map(|n| format!("\tat a.{name}.f{n}(A.java:1)\n")).collect::<String>();
    let (outer, root) = (format_frames("Outer", 45), format_frames("Root", 25));
    format!("a.b.OuterException: outer\n{outer}Caused by: a.b.RootException: root\n{root}")
}

fn format_python_trace() -> String {
    let format_traceback = |name: &str| {
        let frames: String = (0..30).map(|n| format!("  File \"{name}.py\", line {n}, in f\n    f()\n")).collect();
        format!("Traceback (most recent call last):\n{frames}{name}Error: x\n")
    };
    format_traceback("Root") + "During handling of the above exception, x:\n" + &format_traceback("Outer")
}

fn select_lines(text: &str, max_bytes: usize) -> Vec<&str> {
    let lines: Vec<_> = text.lines().collect();
    let selected: Vec<_> = select_record_lines(&lines, 0, 3, max_bytes).into_iter().map(|index| lines[index]).collect();
    assert!(selected.iter().map(|line| line.len() + 3).sum::<usize>() <= max_bytes);
    selected
}

fn list_cause_lines(text: &str) -> Vec<&str> {
    let lines: Vec<_> = text.lines().collect();
    find_cause_lines(&lines).into_iter().map(|index| lines[index].trim()).collect()
}

#[track_caller]
fn shorten_around(text: &str, needle: &str, max_bytes: usize) -> String {
    let start = text.find(needle).unwrap();
    let shortened = shorten_line(&Line::new(text, start..start + needle.len()), max_bytes).into_owned();
    assert!(shortened.len() <= max_bytes);
    shortened
}

#[test]
fn a_java_trace_keeps_its_message_then_its_root_cause_and_its_first_frames() {
    let trace = format_java_trace();
    let selected = select_lines(&trace, 400);
    assert_eq!(
        selected[..3],
        ["a.b.OuterException: outer", "Caused by: a.b.RootException: root", "\tat a.Root.f0(A.java:1)"]
    );
    assert!(selected.contains(&"\tat a.Outer.f0(A.java:1)"));
    assert_eq!(select_lines(&trace, 4000), trace.lines().collect::<Vec<_>>());
    assert_eq!(list_cause_lines(&trace), ["Caused by: a.b.RootException: root", "at a.Root.f0(A.java:1)"]);
}

#[test]
fn a_python_trace_keeps_its_exceptions_and_its_innermost_frames() {
    let trace = format_python_trace();
    let selected = select_lines(&trace, 300);
    assert_eq!(selected[1..3], ["OuterError: x", "RootError: x"]);
    assert!(
        selected.contains(&"  File \"Root.py\", line 29, in f")
            && selected.contains(&"  File \"Outer.py\", line 29, in f")
    );
    assert_eq!(list_cause_lines(&trace), ["File \"Root.py\", line 29, in f", "RootError: x", "OuterError: x"]);
}

#[test]
fn a_test_failure_keeps_its_values() {
    let text = format!(
        "FAIL a.test.js\n{}  ● adds\n    Expected: 3\n    Received: 2\n    > 1 | f()\n      at f (a.js:1:2)",
        "  ✓ passes\n".repeat(50)
    );
    assert!(select_lines(&text, 120).join("\n").contains("● adds\n    Expected: 3\n    Received: 2"));
}

#[test]
fn a_long_json_record_keeps_its_level_message_error_and_match() {
    let error = json!({ "type": "DbError", "message": "refused", "stack": format_java_trace() });
    let body = format!("{} needle {}", "x".repeat(2000), "y".repeat(2000));
    let record = json!({ "level": 50, "pid": 7, "req": { "body": body }, "err": error, "msg": "payment failed" });
    let shortened = shorten_around(&format!("web-1 | {record}"), "needle", 500);
    for part in
        ["web-1 | {\"level\":50,", "needle", "DbError", "refused", "RootException", "\"msg\":\"payment failed\""]
    {
        assert!(shortened.contains(part), "{part} is not in {shortened}");
    }
}

#[test]
fn a_long_logfmt_record_keeps_its_level_message_and_error() {
    let text = format!(r#"ts=1 level=error query="{}" err="no \"db\"" msg="payment failed""#, "a b ".repeat(500));
    assert_eq!(shorten_around(&text, "error", 100), r#"ts=1 level=error err="no \"db\"" msg="payment failed" …"#);
}

#[test]
fn any_line_is_shortened_within_any_limit() {
    let parts = [
        "{\"msg\":",
        "\"错误 a\\n\\tat b(c)\"",
        ",\"err\":",
        "{\"stack\":",
        "}",
        " level=",
        "\"",
        "\\",
        "错",
        "1",
        " ",
    ];
    let whole =
        json!({ "level": "错误", "err": { "stack": format_python_trace() }, "msg": "错".repeat(50) }).to_string();
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let random: String = (0..rng.usize(1..14)).map(|_| rng.choice(parts).unwrap()).collect();
        let text = if seed % 10 == 0 { &whole } else { &random };
        let start = text.floor_char_boundary(rng.usize(..text.len()));
        let (line, max_bytes) =
            (Line::new(text, start..text.ceil_char_boundary(start + 1)), rng.usize(..text.len().min(400)));
        assert!(shorten_line(&line, max_bytes).len() <= max_bytes, "seed {seed}");
    }
}

#[test]
fn a_shortened_json_record_keeps_its_message_when_it_is_shortened_again() {
    let stack = r#"Error: \"orders\" 查询失败"#.to_owned() + &r"\n    at f (C:\\app\\a.js:5:99)".repeat(200);
    let (items, detail) = (r#"{"id":"a"},"#.repeat(500), r#"\"a\" "#.repeat(500));
    let text = format!(
        r#"{{"level":50,"req":[{items}1],"errors":[{items}1],"reason":"{detail}","err":{{"type":"Error","config":[{items}1],"stack":"{stack}"}},"msg":"batch failed"}}"#
    );
    for first_bytes in 4000..4016 {
        let first = shorten_line(&Line::new(&text, 0..0), first_bytes);
        let second = shorten_line(&Line::new(&first, 0..0), 300);
        assert!(second.len() <= 300 && second.contains(r#""msg":"batch failed""#), "{second}");
    }
}
