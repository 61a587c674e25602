use super::*;
use crate::text::scan::context::MAX_LEADING_BYTES;
use crate::text::scan::record_buffer::{MAX_SECTION_HEAD_LINES, MAX_SECTION_TAIL_LINES};

const PYTHON: &str = r#"Traceback (most recent call last):
  File "/app/a.py", line 3, in f
    try: {}['k']
         ~~^^^^^
KeyError: 'k'
on two lines

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/app/a.py", line 5, in <module>
    try: f()
         ^^^
ValueError: x
"#;

const PYTHON_GROUP: &str = r#"  + Exception Group Traceback (most recent call last):
  |   File "/app/a.py", line 7, in <module>
  | ExceptionGroup: g (1 sub-exception)
  +-+---------------- 1 ----------------
    | ValueError: 1
    +------------------------------------
"#;

const JAVA: &str = "java.lang.RuntimeException: outer
on two lines
\tat A.main(A.java:1)
\tSuppressed: java.lang.Error: s
\t\tat A.close(A.java:2)
Caused by: java.lang.NumberFormatException: For input string
\tat java.base/java.lang.Integer.parseInt(Integer.java:668)
\t... 3 more
";

const NODE: &str = "node:fs:573
  return binding.open(
                 ^

Error: ENOENT: no such file or directory, open '/nope'
    at Object.openSync (node:fs:573:18)
    ... 4 lines matching cause stack trace ...
    at node:internal/main/run_main_module:28:49 {
  code: 'ENOENT',
  [cause]: TypeError: inner
      at Object.<anonymous> (/app/a.js:1:34)
}
";

const GO: &str = "panic: runtime error: invalid memory address or nil pointer dereference
[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x47e0b6]

goroutine 6 [running]:
main.(*Server).handle(0x0, {0x4b, 0x2})
\t/app/main.go:12 +0x16
created by main.main in goroutine 1
\t/app/main.go:20 +0x1a
";

const RUST: &str = "thread 'main' (13736) panicked at a.rs:1:11:
assertion `left == right` failed
  left: 1
 right: 2
stack backtrace:
   0: __rustc::rust_begin_unwind
             at /rustc/5980/library/std/src/panicking.rs:689:5
   1: a::main
note: Some details are omitted, run with `RUST_BACKTRACE=full` for a verbose backtrace.
";

const RUST_SHORT: &str = "thread 'main' panicked at a.rs:1:11:
first
second
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
";

/// Each trace, with patterns that match its first line, its last line, and some lines between them.
const TRACES: &[(&str, &[&str])] = &[
    (PYTHON, &["Traceback", "KeyError", "line 5", "ValueError", "Error"]),
    (PYTHON_GROUP, &["Traceback", "ValueError"]),
    (JAVA, &["Runtime", "A.main", "Caused by", "3 more", "Exception"]),
    (NODE, &["^Error", "openSync", "code:", "^}"]),
    ("Oops: x\n    at f (/a.js:1:2)\n    at g (/a.js:3:4)\n", &["Oops", "at f", "at g"]),
    (GO, &["panic", "goroutine 6", "handle", "go:20"]),
    (RUST, &["panicked", "assertion", "a::main", "note"]),
    (RUST_SHORT, &["panicked", "second", "note"]),
];

fn create_context_filter(pattern: &str, context: usize) -> Arc<Filter> {
    Arc::new(Filter { pattern: compile_pattern(pattern), context: Some(context), ..Filter::default() })
}

fn mark_context_lines(pattern: &str, text: &str) -> Vec<String> {
    let pattern = compile_pattern(pattern).unwrap();
    let mark = |line| if pattern.find(line).unwrap().is_some() { "" } else { " (context)" };
    text.lines().filter(|line| !line.is_empty()).map(|line| format!("{line}{}", mark(line))).collect()
}

#[test]
fn context_lines_on_each_side_are_reported_once() {
    let filter = create_context_filter("E", 2);
    let output =
        scan_all_chunkings(|| Scanner::new(filter.clone(), None), "1\n2\n\n0%\r3\nE\n4\nE\n5\n6\n7\n8\n9\nE\n10");
    assert_eq!(output.lines, mark_context_lines("E", "2\n3\nE\n4\nE\n5\n6\n8\n9\nE\n10"));
}

#[test]
fn a_partial_match_has_its_context_in_order() {
    let output = scan_filter_with_flushes(create_context_filter("^E$", 1), &["1\n2\nE", "x\n3\n4\n"]);
    assert_eq!(output, ["2 (context)", "E (partial)", "3 (context)"]);
}

#[test]
fn a_context_of_zero_also_omits_traces() {
    assert_eq!(
        scan_chunks(Scanner::new(create_context_filter("ValueError", 0), None), [PYTHON.as_bytes()]).lines,
        ["ValueError: x"]
    );
}

#[test]
fn a_trace_is_context_of_the_log_line_before_it() {
    for trace in [PYTHON, PYTHON_GROUP, JAVA, NODE, GO, RUST, RUST_SHORT] {
        let output = scan_input("boom", format!("before\nERROR boom\n{trace}all is well\n{trace}"));
        assert_eq!(output.lines, mark_context_lines("boom", &format!("ERROR boom\n{trace}")));
    }
}

#[test]
fn a_match_anywhere_in_a_trace_reports_the_whole_trace() {
    for (trace, patterns) in TRACES {
        for pattern in *patterns {
            let output = scan_input(pattern, format!("one\ntwo\n{trace}all is well\n  indented\n"));
            assert_eq!(output.lines, mark_context_lines(pattern, trace), "{pattern}");
        }
    }
}

#[test]
fn a_trace_is_not_context_of_a_match_after_it() {
    for (trace, _) in TRACES {
        assert_eq!(scan_input("boom", format!("{trace}it went boom\n")).lines, ["it went boom"]);
    }
}

#[test]
fn other_output_is_not_in_the_record_of_a_match() {
    for text in ["{\n  \"a\": 1\n}", "at least one", "Error: x\nnext", "/src/a.c:3\n  x", "   Compiling a", " INFO x"] {
        assert_eq!(scan_input("boom", format!("{text}\nboom\n{text}\n")).lines, ["boom"], "{text}");
    }
}

#[test]
fn a_long_trace_is_buffered_and_reported_within_limits() {
    for width in [1, 300] {
        let frames = format!("  File \"{}\", line 1, in f\n", "a".repeat(width)).repeat(5000);
        for size in [100, 5000, frames.len()] {
            let (mut scanner, mut output) = (create_scanner("Recursion"), RecordingSink::default());
            frames.as_bytes().chunks(size).for_each(|chunk| scanner.push(chunk, &mut output));
            assert!(scanner.get_memory_bytes() <= 2 * MAX_LEADING_BYTES);
            let line_count = scan_chunks(scanner, [&b"RecursionError: deep\n"[..]]).lines.len();
            assert_eq!(line_count, MAX_SECTION_HEAD_LINES + 1 + MAX_SECTION_TAIL_LINES + 1);
        }
    }
}

#[test]
fn context_is_awaited_only_while_more_is_likely() {
    let awaits = |filter: Arc<Filter>, text: &str| {
        let mut scanner = Scanner::new(filter, None);
        scanner.push(text.as_bytes(), &mut RecordingSink::default());
        let awaits = scanner.awaits_context();
        scanner.finish(&mut RecordingSink::default());
        assert!(!scanner.awaits_context());
        awaits
    };
    for (text, expected) in [("a\n", false), ("E\n", true), ("E\na\n", true), ("E\na\nb\n", false)] {
        assert_eq!(awaits(create_context_filter("E", 2), text), expected, "{text}");
    }
    let opening = ["boom\nTraceback (most recent call last):\n", "panic: boom\n", "java.io.IOException: boom\n"];
    for text in opening.into_iter().chain(["thread 'boom' panicked at a.rs:1:1:\n", "boom\nTypeError: x\n"]) {
        assert!(awaits(create_filter("boom", ""), text), "{text}");
        assert!(!awaits(create_filter("never", ""), text) && !awaits(create_filter("", ""), text), "{text}");
    }
    for text in ["", "Error: boom\n", "next\n", PYTHON, NODE, RUST] {
        assert!(!awaits(create_filter("boom", ""), &format!("boom\n{text}")), "{text}");
    }
}

#[test]
fn any_chunking_of_shuffled_traces_gives_the_same_lines() {
    let lines: Vec<_> = TRACES.iter().flat_map(|(trace, _)| trace.split_inclusive('\n')).collect();
    let filters = ["Error", "main", "^\\S+$", "panic|note"].map(|pattern| create_filter(pattern, ""));
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let runs = (0..12).flat_map(|_| lines.iter().skip(rng.usize(..lines.len())).take(rng.usize(..12)));
        let text: String = runs.copied().collect();
        let filter = rng.choice(&filters).unwrap();
        let scan = |size| scan_chunks(Scanner::new(filter.clone(), None), text.as_bytes().chunks(size));
        assert_eq!(scan(rng.usize(1..300)), scan(usize::MAX), "seed {seed}");
    }
}
