use super::*;
use crate::text::scan::long_line::WINDOW_BYTES;
use crate::text::scan::record_tracker::MAX_RECORD_LINES;

const PYTHON: &str = "Traceback (most recent call last):
  File \"a.py\", line 3, in f
    g()
KeyError: 'k'
";

/// Each record, with patterns that match lines of it.
const RECORDS: &[(&str, &[&str])] = &[
    (PYTHON, &["Traceback", "KeyError"]),
    (
        "fail: Shop.Orders[1]\n      An unhandled exception has occurred.\n      System.Exception: outer
       ---> System.IO.IOException: inner\n         at Shop.Orders.Get() in /app/Orders.cs:line 9\n",
        &["fail:", "IOException"],
    ),
    (
        "fail: Microsoft.EntityFrameworkCore.Database.Command[20102]\n      Failed executing DbCommand (12ms)
      SELECT o.Id\n      FROM Orders AS o\n      WHERE o.Id = 1\n      ORDER BY o.Id\n      LIMIT 1\n",
        &["fail:", "LIMIT"],
    ),
    (
        "a.rb:1:in 'Object#f': outer (RuntimeError)\nsecond\n\tfrom a.rb:2:in 'Object#g'
a.rb:1:in 'Kernel#Integer': invalid value (ArgumentError)\n\tfrom a.rb:3:in '<main>'\n",
        &["RuntimeError", "ArgumentError"],
    ),
    (
        "Fatal error: Uncaught Exception: inner in /app/a.php:1\nStack trace:\n#0 /app/a.php(1): f()\n#1 {main}
Next RuntimeException: outer in /app/a.php:1\nStack trace:\n#0 {main}\n  thrown in /app/a.php on line 1\n",
        &["Fatal", "thrown"],
    ),
    (
        "t.ts(1,7): error TS2322: Type 'A' is not assignable to type 'B'.
  Types of property 'x' are incompatible.\n    Type 'string' is not assignable to type 'number'.\n",
        &["error", "'string'"],
    ),
    ("t.ts:2:5 - error TS2322: Type 'string' is wrong.\n2 let n: number = \"a\";\n      ~\n", &["error"]),
    (
        "FAIL ./a.test.js\n  ● adds\n    Expected: 3\n    Received: 2\n    > 1 | expect(1 + 1).toBe(3)
        |               ^\n      at Object.toBe (a.test.js:1:34)\n",
        &["FAIL", "Received"],
    ),
    (
        "=== RUN   TestSum\n=== RUN   TestSum/one\n    a_test.go:3: got 4, want 3\n=== RUN   TestSum/two
--- FAIL: TestSum (0.00s)\n    --- FAIL: TestSum/one (0.00s)\n",
        &["FAIL"],
    ),
    (
        "1:01:46 PM [vite] Internal server error: Transform failed with 1 error:\n[PARSE_ERROR] Unexpected token
   ╭─[ m.ts:2:12 ]\n 2 │ const b = (;\n───╯\n  Plugin: vite:oxc\n  File: /app/m.ts\n",
        &["error", "ERROR"],
    ),
    (
        "ERROR in ./a.js 1:8\nModule parse failed\nYou may need a loader\n> 1 | let a = = 1\n    |         ^\n",
        &["ERROR"],
    ),
    (
        "error[E0425]: no `f`\n  --> a.rs:17:1\n   |\n17 | f();\n   | ^ not found\nhelp: import it\n",
        &["error", "found"],
    ),
    (
        "a.c: In function ‘main’:\na.c:1:21: error: ‘y’ undeclared\n    1 | x = y;\n      |     ^\na.c:1:21: note: once\n",
        &["error"],
    ),
];

const PREFIXES: [&str; 5] =
    ["", "web-1  | ", "Jan  8 10:00:00 host app[12]: ", "[pod/web/app] ", "2027-01-08T10:00:00.1234567Z "];

fn add_prefix(prefix: &str, text: &str) -> String {
    text.lines().flat_map(|line| [prefix, line, "\n"]).collect()
}

/// The reported lines, joined into records. They must be the same for several chunk sizes.
#[track_caller]
fn scan_records(filter: &Arc<Filter>, text: &str) -> Vec<String> {
    let scan = |size| scan_chunks(Scanner::new(filter.clone(), None), text.as_bytes().chunks(size));
    let output = scan(usize::MAX);
    assert_eq!(scan(1 + text.len() / 300), output);
    let mut records = Vec::<String>::new();
    for (line, is_continuation) in output.final_lines.iter().zip(output.continuations) {
        records.extend((!is_continuation).then(String::new));
        records.last_mut().unwrap().extend([line, "\n"]);
    }
    records
}

#[test]
fn a_match_brings_its_record_and_no_other_line_behind_any_prefix() {
    for (record, patterns) in RECORDS {
        for filter in patterns.iter().map(|pattern| create_filter(pattern, "")) {
            for prefix in PREFIXES {
                let text = add_prefix(prefix, &format!("one\n  two\n{record}all is well\n  indented\n"));
                assert_eq!(scan_records(&filter, &text), [add_prefix(prefix, record)]);
            }
        }
    }
}

#[test]
fn a_pytest_failure_ends_at_the_next_title() {
    let failure = "____ test_a[1] ____\nx = 1\n>       assert x == 3\nE       assert 1 == 3\na.py:5: AssertionError\n";
    let text = format!("==== FAILURES ====\n{failure}____ test_b ____\nE       KeyError\n");
    assert_eq!(scan_records(&create_filter("Assertion", ""), &text), [failure]);
}

#[test]
fn the_records_of_interleaved_services_are_separate() {
    let text: String = PYTHON.lines().map(|line| format!("web-1 | {line}\ndb-1  | ok\ndb-1  |   detail\n")).collect();
    for pattern in ["Traceback", "KeyError"] {
        assert_eq!(scan_records(&create_filter(pattern, ""), &text), [add_prefix("web-1 | ", PYTHON)]);
    }
}

#[test]
fn records_are_marked_without_a_pattern_and_in_context_lines() {
    let trace = format!("10:00:01 ERROR failed\n{PYTHON}");
    let records = ["10:00:00 INFO a\n", &trace, "10:00:02 INFO b\n", "   Compiling a\n", "INFO c\n", PYTHON, "d\n"];
    let with_context = Filter { pattern: compile_pattern("KeyError"), context: Some(5), ..Filter::default() };
    for filter in [create_filter("", ""), create_filter(".", ""), Arc::new(with_context)] {
        assert_eq!(scan_records(&filter, &records.concat()), records);
    }
    assert_eq!(scan_records(&create_filter("", "hidden"), "a\nhidden\n  b\n  c\n"), ["a\n", "  b\n  c\n"]);
}

#[test]
fn a_very_long_trace_keeps_its_message_and_its_root_cause() {
    let frames = "\tat a.B.c(B.java:1)\n".repeat(1024);
    let java = format!("a.b.OuterException: outer\n{frames}Caused by: a.b.RootError: root\n{frames}");
    let frames = "  File \"a.py\", line 1, in f\n    f()\n".repeat(600);
    let python = format!(
        "Traceback (most recent call last):\n{frames}RootError: root\nDuring handling of the above exception, x:
Traceback (most recent call last):\n{frames}OuterException: outer\n"
    );
    for trace in [java, python] {
        for pattern in ["Outer", "Root"] {
            let [record] = &scan_records(&create_filter(pattern, ""), &trace)[..] else { panic!("not one record") };
            assert!(record.contains(": outer\n") && record.contains(": root\n") && record.contains(" lines omitted\n"));
            assert!(record.lines().count() < 300);
        }
    }
}

#[test]
fn the_entries_of_an_indented_log_are_separate_records() {
    let requests = " GET /a 200 in 5ms\n".repeat(8);
    let failure = " GET /b 500 in 5ms\n   at f (a.js:1:1)\n";
    let text = format!("> next dev\n{requests}{failure}{requests}");
    assert_eq!(scan_records(&create_filter(" 500 ", ""), &text), [failure]);
    let summary = "  150 passing\n  1 failing\n  1) Suite\n     AssertionError: 1 == 2\n";
    let text = format!("  Suite\n{}{summary}", "    ✓ adds\n".repeat(150));
    assert_eq!(scan_records(&create_filter("failing", ""), &text), [summary]);
}

#[test]
fn a_long_list_belongs_to_a_heading_that_matches_or_is_severe() {
    let items = "  item\n".repeat(8);
    for (pattern, heading) in [("changed", "files changed"), ("last", "ERROR in 9 files"), ("last", "changed:")] {
        let record = format!("{heading}\n{items}  last\n");
        assert_eq!(scan_records(&create_filter(pattern, ""), &record), [record]);
    }
}

#[test]
fn the_record_of_an_until_match_is_awaited_until_it_ends() {
    for pattern in ["", "never"] {
        let filter = Filter { pattern: compile_pattern(pattern), until: compile_pattern("boom"), ..Filter::default() };
        let (mut scanner, mut output) = (Scanner::new(Arc::new(filter), None), RecordingSink::default());
        scanner.push(b"boom\n", &mut output);
        assert!(scanner.awaits_context());
        scanner.push(b"  detail\nnext\n", &mut output);
        assert!(!scanner.awaits_context());
        assert_eq!(output.final_lines[..2], ["boom", "  detail"]);
    }
}

#[test]
fn a_record_is_bounded() {
    let text = "items:\n".to_owned() + &"  item\n".repeat(MAX_RECORD_LINES);
    assert_eq!(scan_records(&create_filter("", ""), &text).len(), 2);
}

#[test]
fn a_block_is_awaited_and_a_single_line_is_not() {
    let awaits = |text: &str| {
        let mut scanner = create_scanner("boom");
        scanner.push(text.as_bytes(), &mut RecordingSink::default());
        scanner.awaits_context()
    };
    for text in ["fail: boom.Orders[1]\n", "FAIL boom.test.js\n", "boom with 1 error:\n", "boom\n  first\n"] {
        assert!(awaits(text), "{text}");
    }
    for text in
        ["ERROR boom at 10.0.0.1:80\n", "list\n  boom\n", "web-1 | boom\n", "boom\n  first\nnext\n", "a.c:1: boom\n"]
    {
        assert!(!awaits(text), "{text}");
    }
}

#[test]
fn an_indented_line_after_an_idle_period_is_not_context() {
    let (mut scanner, mut output) = (create_scanner("ready"), RecordingSink::default());
    scanner.push(b"ready\n", &mut output);
    scanner.mark_idle();
    scanner.push(b"  GET /\n", &mut output);
    assert_eq!(output.lines, ["ready"]);
}

#[test]
fn the_sink_receives_each_line_once_whatever_the_filter_and_the_flushes() {
    for (writes, expected) in [
        (&["hal", "f\nnext"][..], "half\nnext\n"),
        (&["a\n\r1%", "\r2%", "\r3%\nb\n"], "a\n3%\nb\n"),
        (&["ERROR a\rERROR a\r", "alpha\rbeta\r"], "ERROR a\nERROR a\nalpha\nbeta\n"),
        (&["job 1 was ok\rjob 2 was ok\r"], "job 1 was ok\njob 2 was ok\n"),
        (&["\r1%\rERROR a\r2%\n"], "ERROR a\n2%\n"),
        (&["a 1%\nb 1%\n", "\x1b[2A\x1b[Ka 1%\n\x1b[Kb 2%\n"], "a 1%\nb 1%\nb 2%\n"),
    ] {
        for pattern in ["", "never", "a"] {
            let (mut scanner, mut output) = (create_scanner(pattern), RecordingSink::default());
            for write in writes {
                scanner.push(write.as_bytes(), &mut output);
                scanner.flush_partial_line(&mut output);
            }
            scanner.finish(&mut output);
            assert_eq!(output.text, expected, "{pattern}");
        }
    }
}

#[test]
fn the_sink_receives_all_of_a_long_line_in_pieces_that_split_no_word() {
    let line: String = (0..WINDOW_BYTES / 4).map(|number| format!("key-{number} ")).collect();
    let output = scan_chunks(create_scanner("never"), line.as_bytes().chunks(4099));
    assert!(output.text.lines().count() > 1 && output.text.lines().all(|piece| piece.ends_with(' ')));
    assert!(output.text.replace('\n', "") == line);
}
