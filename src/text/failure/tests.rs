use proptest::prelude::*;

use super::classify::{Kind, classify_line};
use super::keyword::find_keyword;
use super::{FailureCollector, FailureReport};
use crate::text::Pattern;

const MAX_BYTES: usize = 3700;

fn build_report(output: &str) -> FailureReport {
    let mut collector = FailureCollector::default();
    collector.push_lines(output);
    collector.to_report(MAX_BYTES)
}

fn render_output(output: &str) -> String {
    build_report(output).render(MAX_BYTES)
}

fn generate_progress(line_count: usize) -> String {
    (0..line_count).map(|index| format!("processed record {index} of the nightly batch\n")).collect()
}

#[track_caller]
fn assert_shows_lines(text: &str, expected_lines: &[&str]) {
    let mut lines = text.lines().filter_map(|line| line.strip_prefix("> "));
    for expected in expected_lines {
        assert!(lines.any(|line| line == *expected), "{expected:?} is missing or out of order in:{text}");
    }
}

#[test]
fn failure_lines_have_a_keyword_and_a_kind() {
    for (line, expected) in [
        ("=== 33 failed, 300 passed in 0.31s ===", Kind::Summary),
        ("[ERROR] Tests run: 4, Failures: 1, Errors: 0, Skipped: 0", Kind::Summary),
        ("make: *** [<builtin>: f2.o] Error 1", Kind::Summary),
        ("FAILED test_a.py::test_total - assert 4 == 3", Kind::FailedTest),
        ("    --- FAIL: TestSum/negative (0.00s)", Kind::FailedTest),
        ("CartTest > addsTax() FAILED", Kind::FailedTest),
        ("not ok 3 - adds tax", Kind::FailedTest),
        ("  ● cart › adds tax", Kind::Heading),
        ("src/main.ts(1,14): error TS2322: Type 'string' is not assignable to type 'number'.", Kind::Diagnostic),
        ("./main.go:5:2: declared and not used: total", Kind::Diagnostic),
        ("[ERROR] /src/A.java:[1,27] cannot find symbol", Kind::Diagnostic),
        ("#12 3.45 error[E0308]: mismatched types", Kind::Diagnostic),
        ("a.c:1:16: 错误：‘missing’未声明", Kind::Diagnostic),
        ("web:test: TypeError: x is not a function", Kind::Crash),
        ("run.sh: line 3:  4021 Killed                  ./train", Kind::Crash),
        ("    Expected: 108", Kind::Assertion),
        ("npm error code ERESOLVE", Kind::Error),
        (" ERR_PNPM_OUTDATED_LOCKFILE  Cannot install with frozen-lockfile", Kind::Error),
        ("bash: ./deploy.sh: Permission denied", Kind::Cause),
        ("连接数据库失败", Kind::Cause),
        ("WARNING: DATA RACE", Kind::FailedTest),
        ("e: file:///src/A.kt:12:5 Unresolved reference: total", Kind::Diagnostic),
        ("write /var/lib/docker/tmp/x: no space left on device", Kind::Crash),
        ("run.sh: line 3: 12 Aborted (core dumped) ./test", Kind::Crash),
        ("packages/a lint: [warn] Code style issues found in the above file.", Kind::Summary),
        ("packages/a lint: [warn] src/a.ts", Kind::Warning),
        ("signal: killed", Kind::Crash),
        ("Timeout of 2000ms exceeded.", Kind::Cause),
        ("rpc: context deadline exceeded", Kind::Cause),
        ("db-1 exited with code 137", Kind::Cause),
        ("HTTP 404 Not Found", Kind::Cause),
        ("构建超时", Kind::Cause),
    ] {
        assert!(find_keyword(line).is_some(), "{line}");
        assert_eq!(classify_line(line).map(|(kind, _)| kind), Some(expected), "{line}");
    }
}

#[test]
fn passing_tests_and_zero_counts_are_not_evidence() {
    for line in [
        "test error_handling ... ok",
        "  ✓ fails with an error (3 ms)",
        "test_a.py::test_error PASSED   [ 10%]",
        "   Compiling thiserror v2.0.0",
        "cc -Wall -Werror -c -o error.o error.c",
        "test result: ok. 150 passed; 0 failed; 0 ignored",
        "Found 0 errors.",
    ] {
        assert_eq!(classify_line(line), None, "{line}");
    }
}

#[test]
fn a_failure_keeps_its_location_and_values_amid_other_output() {
    for block in [
        &["---- adds stdout ----", "thread 'adds' panicked at src/lib.rs:9:5:", "assertion `left == right` failed"][..],
        &["  ● cart › adds tax", "    Expected: 108", "    Received: 107", "      at Object.toBe (a.test.js:2:55)"],
        &[">       assert total([1, 2]) == 3", "E       assert 4 == 3", "test_a.py:7: AssertionError"],
        &["    a_test.go:3: Sum(1, 2) = 4, want 3", "--- FAIL: TestSum (0.00s)"],
        &["error[E0308]: mismatched types", " --> src/main.rs:5:5", "  |     ^^^^^^ expected `()`, found `u8`"],
        &["/app/cart.js", "  1:1  error  'missing' is not defined  no-undef"],
        &[r#"  File "app.py", line 9, in load"#, "    return config[key]", "KeyError: '端口'"],
        &["A.java:1: 错误: 找不到符号", "  符号:   变量 missing"],
    ] {
        let progress = generate_progress(4000);
        let text = render_output(&format!("{progress}{}\n{progress}done\n", block.join("\n\n")));
        assert_shows_lines(&text, &[block, &["done"]].concat());
    }
}

#[test]
fn a_rare_error_is_found_inside_a_flood_of_another() {
    let flood: String = (0..30_000).map(|index| format!("ERROR request {index} timed out\n")).collect();
    let text = render_output(&format!("{flood}ERROR disk quota exceeded\n{flood}"));
    assert_shows_lines(&text, &["ERROR request 0 timed out", "ERROR disk quota exceeded"]);
    assert!(text.contains("\n(at least "), "{text}");
}

#[test]
fn repeats_of_a_template_are_counted() {
    let errors: String = (0..500).map(|index| format!("a.c:{index}:1: error: unknown type\n")).collect();
    let text = render_output(&(errors + &generate_progress(2000)));
    let shown_count = text.matches("unknown type").count();
    assert!((1..10).contains(&shown_count), "{text}");
    assert!(text.contains(&format!("\n({} more like it)", 500 - shown_count)), "{text}");
}

#[test]
fn a_ci_log_shows_the_failed_step_without_prefixes_or_cleanup() {
    let log = [
        "##[group]Run make lint\necho 'error: in the script'\nshell: /usr/bin/bash -e {0}\n##[endgroup]\n",
        &generate_progress(500),
        "src/unformatted.js\n##[error]Process completed with exit code 2.\nPost job cleanup.\n",
        &"[command]/usr/bin/git config --unset-all\nRemoving credentials\n".repeat(2000),
    ]
    .concat();
    for prefix in ["2027-01-02T15:04:05.1234567Z ", "build\tRun tests\t2027-01-02T15:04:05.1234567Z "] {
        let text = render_output(&log.lines().map(|line| format!("{prefix}{line}\r\n")).collect::<String>());
        assert_shows_lines(&text, &["##[group]Run make lint", "src/unformatted.js"]);
        assert!(text.ends_with("\n> ##[error]Process completed with exit code 2."), "{text}");
        assert!(!text.contains("in the script"), "{text}");
    }
}

#[test]
fn output_without_evidence_shows_its_tail() {
    let text = render_output(&generate_progress(5000));
    assert!(text.starts_with("\n…\n> ") && text.len() > MAX_BYTES - 100, "{text}");
    assert!(text.ends_with("\n> processed record 4999 of the nightly batch"), "{text}");
}

#[test]
fn a_search_is_suggested_only_if_lines_were_left_out() {
    assert_eq!(build_report("error: no input\n\nexiting\n").get_search(), None);
    let report = build_report(&format!("make: *** No rule\n##[error]Canceled\n{}", generate_progress(500)));
    let (pattern, _) = report.get_search().unwrap();
    assert_eq!(pattern, r"\*\*\* |##\[error");
    assert!(Pattern::new(pattern, false).is_ok());
}

#[test]
fn a_stored_report_opens() {
    let json = r#"{"line_count":9,"has_partial_counts":false,"search_pattern":"error","search_context":2,"lines":[
        {"text":"exiting","offset":90,"end_offset":106,"repeat_count":2,"group_id":null,"group_count":0},
        {"text":"error: a","offset":0,"end_offset":9,"repeat_count":1,"group_id":0,"group_count":5}]}"#;
    let report: FailureReport = serde_json::from_str(json).unwrap();
    assert_eq!(report.render(MAX_BYTES), "\n> error: a\n(4 more like it)\n…\n> exiting\n(2 times)");
    assert_eq!(report.get_search(), Some(("error", 2)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_report_fits_quotes_its_lines_and_counts_them(
        runs in prop::collection::vec(
            (r"(error: |FAIL |  at |##\[error\]|##\[group\]Run |shell: |Post job cleanup\.|)[a-z错 ]{0,9}", 0..3usize, 1..60usize),
            0..30,
        ),
        max_bytes in 0..5000usize,
    ) {
        let mut collector = FailureCollector::default();
        let mut line_count = 0;
        for (text, size_index, repeat_count) in runs {
            let line = text + &"错".repeat([0, 30, 900][size_index]);
            line_count += if line.trim().is_empty() { 0 } else { repeat_count as u64 };
            collector.push_lines(&format!("{line}\n").repeat(repeat_count));
        }
        let report = collector.to_report(MAX_BYTES);
        let text = report.render(max_bytes);
        prop_assert_eq!(report.line_count, line_count);
        prop_assert!(text.len() <= max_bytes);
        let is_marker = |line: &str| line == "…" || line.starts_with('(') && !line.contains('错');
        prop_assert!(text.lines().skip(1).all(|line| line.starts_with("> ") || is_marker(line)), "{}", text);
    }
}
