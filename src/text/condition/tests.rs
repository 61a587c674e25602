use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::json::{Document, PathCache};
use crate::text::{Filter, Line, LineRole, LineSink, Pattern, ScanWarning, Scanner};

fn create_filter(pattern: Option<&str>, conditions: &Value) -> Filter {
    Filter {
        pattern: pattern.map(|source| Pattern::for_matching(source, false).unwrap()),
        conditions: LineConditions::compile(conditions.as_object(), pattern, false).unwrap(),
        ..Filter::default()
    }
}

#[derive(Default)]
struct RecordingSink {
    lines: Vec<(LineRole, String)>,
    warnings: Vec<ScanWarning>,
}

impl LineSink for RecordingSink {
    fn push_line(&mut self, line: Line<'_>) {
        assert!(line.text.get(line.matched).is_some());
        self.lines.push((line.role, line.text.into()));
    }

    fn push_warning(&mut self, warning: ScanWarning) {
        self.warnings.push(warning);
    }
}

fn scan_text(filter: impl Into<Arc<Filter>>, text: &str) -> RecordingSink {
    let (mut scanner, mut sink) = (Scanner::new(filter.into(), None), RecordingSink::default());
    scanner.push(text.as_bytes(), &mut sink);
    scanner.finish(&mut sink);
    sink
}

fn list_matches(filter: impl Into<Arc<Filter>>, text: &str) -> Vec<String> {
    scan_text(filter, text)
        .lines
        .into_iter()
        .filter(|(role, _)| *role == LineRole::Match)
        .map(|(_, text)| text)
        .collect()
}

/// Tests each line alone, through the prefilter, and as an event if it is a JSON object.
#[track_caller]
fn assert_selection(pattern: Option<&str>, conditions: Value, passing: &[&str], failing: &[&str]) {
    let filter = Arc::new(create_filter(pattern, &conditions));
    for (line, expected) in passing.iter().map(|line| (line, true)).chain(failing.iter().map(|line| (line, false))) {
        assert_eq!(filter.test_lines(&[line.to_string()], &mut Vec::new()), [expected], "{conditions} on {line}");
        let is_reported = !list_matches(filter.clone(), &format!("\n\n{line}\n")).is_empty();
        assert_eq!(is_reported, expected, "{conditions} on a block with {line}");
        if let (Ok(document), None) = (Document::parse(line), pattern) {
            let (compiled, mut body) =
                (validate_conditions(conditions.as_object().unwrap(), false), PathCache::new(&document));
            let is_match =
                compiled.unwrap().iter().all(|condition| condition.matches_nodes(body.get_nodes(condition.get_path())));
            assert_eq!(is_match, expected, "{conditions} on the event {line}");
        }
    }
}

#[test]
fn json_is_read_after_any_prefix_and_only_at_its_path() {
    let passing = [
        r#"{"level":"error"}"#,
        r#"{ "n" : [1, {"}": "\""}], "level" : "fatal" }"#,
        r#"{"level":"\u0065rror"}"#,
        r#"{"level":["info","error"]}"#,
        r#"2027-01-08T10:00:00Z web-1 | [main] {x} {"level":"error"} (2 ms)"#,
        r#"{"a":1} {"level":"error"}"#,
        r#"data={"level":"error"}"#,
        r#"{"level":"error","msg":"trunca"#,
        "{'ok': True, 'at': date(2027, 1), 'level': 'error'}",
    ];
    let failing = [
        r#"{"level":"errors"}"#,
        r#"{"level":"ERROR"}"#,
        r#"{"inner":{"level":"error"}}"#,
        r#"{"sublevel":"error"}"#,
        r#"{"msg":"set level=error {\"level\":\"error\"}"}"#,
        r#"{"level":"error","level":"info"}"#,
        "level error",
    ];
    assert_selection(None, json!({"level": ["error", "fatal"]}), &passing, &failing);
}

#[test]
fn logfmt_values_end_at_spaces_quotes_and_enclosing_punctuation() {
    let passing = [
        "status=500",
        r#"ts=1 msg="a \" status=200" status="503" x"#,
        "INFO:root:status=500.0",
        "Epoch 1: 50%|██| 5/10 [00:01<00:01, 4.5it/s, status=5e2, acc=0.9]",
        "Reply(id=1,status=500)",
    ];
    let failing =
        ["status=499", r#"msg="status=500""#, "http_status=500", "GET /a?status=500", "status= 500", "status=500ms"];
    assert_selection(None, json!({"status": {"gte": 500}}), &passing, &failing);
    assert_selection(
        None,
        json!({"$.req.path": "/a,b[0]"}),
        &["req.path=/a,b[0], x=1", r#"req={"path":"/a,b[0]"}"#],
        &[],
    );
}

#[test]
fn pipes_and_cjk_punctuation_separate_pairs() {
    let passing = [
        "ts=1|status=500|took=3",
        "ts=1||status=500||took=3",
        r#"host=web|{"status":500}"#,
        "status=500: upstream timed out",
        "请求失败，status=500，正在重试",
        "请求失败：status=500（超时）",
        "【网关】原因=超时，status=500。",
    ];
    assert_selection(None, json!({"status": {"gte": 500}}), &passing, &["请求成功，status=200，took=500"]);
    let passing = ["原因=超时（网关），次数=3", "（原因=失败，请重试）", "原因=a|b"];
    assert_selection(None, json!({"原因": ["超时（网关）", "失败，请重试", "a|b"]}), &passing, &["原因=失败，次数=3"]);
    assert_selection(Some(r"损失：(?<loss>\S+)"), json!({"loss": {"gt": 5}}), &["损失：7.5。"], &["损失：4。"]);
}

#[test]
fn a_logfmt_value_may_be_an_array() {
    assert_selection(None, json!({"tags": "b"}), &["tags=['a', 'b'] n=1", r#"tags=["b"]"#], &["tags=['a'] n=b"]);
    assert_selection(None, json!({"errors.code": 5}), &[r#"errors=[{"code": 4}, {"code": 5}]"#], &["errors=[]"]);
    assert_selection(None, json!({"peer": "[::1]:80"}), &["peer=[::1]:80 n=1"], &[]);
}

#[test]
fn equality_keeps_every_digit_and_distinguishes_versions_from_numbers() {
    let id = json!({"id": "9007199254740993"});
    let passing = [r#"{"id":9007199254740993}"#, r#"{"id":9.007199254740993e15}"#, "id=9007199254740993"];
    assert_selection(None, id, &passing, &[r#"{"id":9007199254740992}"#]);
    assert_selection(None, json!({"v": 1.1}), &[r#"{"v":1.10}"#, r#"{"v":"1.1"}"#, "v=1.10"], &[r#"{"v":"1.10"}"#]);
    assert_selection(None, json!({"v": "1.1"}), &[r#"{"v":1.1}"#, "v=1.1"], &["v=1.10"]);
    assert_selection(None, json!({"ok": false}), &[r#"{"ok":false}"#, "ok=False", "{'ok': False}"], &[r#"{"ok":0}"#]);
}

#[test]
fn comparisons_are_exact_and_nan_satisfies_them() {
    let passing = [r#"{"n":9007199254740993}"#, r#"{"n":"1e400"}"#, r#"{"n":NaN}"#, "n=-nan", "n=inf"];
    let failing = [r#"{"n":9007199254740992}"#, r#"{"n":null}"#, r#"{"n":{"n":1e99}}"#, "n=-inf", "n=", r#"{"m":1}"#];
    assert_selection(None, json!({"n": {"gt": "9007199254740992"}}), &passing, &failing);
    let (passing, failing) = ([r#"{"n":[0,5]}"#, r#"{"n":"7%"}"#, "n=nan"], [r#"{"n":[0,10]}"#, r#"{"n":5"#]);
    assert_selection(None, json!({"n": {"gte": 5, "lt": 10}}), &passing, &failing);
}

#[test]
fn ne_requires_the_field_and_no_equal_item() {
    let passing = [r#"{"a":"x"}"#, r#"{"a":[]}"#, r#"{"a":["x","y"]}"#, r#"{"a":{"b":"ok"}}"#, "a=x"];
    let failing = [r#"{"a":"ok"}"#, r#"{"a":null}"#, r#"{"a":["x","ok"]}"#, r#"{"b":1}"#, "plain text"];
    assert_selection(None, json!({"a": {"ne": ["ok", null]}}), &passing, &failing);
}

#[test]
fn exists_tests_the_key_and_absence_needs_a_complete_record() {
    assert_selection(
        None,
        json!({"a.b": {"exists": true}}),
        &[r#"{"a":{"b":null}}"#, r#"{"a.b":{}}"#],
        &[r#"{"a":1}"#],
    );
    let failing = [r#"{"a":null}"#, "plain text", r#"{"b":{"c":1}"#];
    assert_selection(None, json!({"a": {"exists": false}}), &[r#"{"b":1}"#, "b=1"], &failing);
}

#[test]
fn all_paths_must_hold_and_a_regex_reads_each_line_of_a_decoded_value() {
    let conditions = json!({"errors[0].键": {"regex": "^time(d )?out$"}, "code": {"regex": "^5"}});
    let passing = [r#"{"code":504,"errors":[{"\u952e":"failed:\r\ntimed out"}]}"#];
    let failing = [r#"{"code":405,"errors":[{"键":"timeout"}]}"#, r#"{"code":504,"errors":[{},{"键":"timeout"}]}"#];
    assert_selection(None, conditions, &passing, &failing);
}

#[test]
fn named_groups_are_fields() {
    let passing = ["loss=5.1", "loss=nan", "val_loss=1 loss=9", "[1it/s, loss=7.5, lr=1]", "[loss=1e3]"];
    for pattern in [r"loss=(?<loss>\S+)", r"(?<=loss=)(?<loss>\S+)"] {
        assert_selection(Some(pattern), json!({"loss": {"gt": 5}}), &passing, &["loss=5", "loss=high", "lr=9"]);
    }
    let conditions = json!({"took": {"gt": 100}, "level": "warn"});
    let failing = ["level=info took=120ms", "level=warn took=20ms", "level=warn took=120"];
    assert_selection(Some(r"took=(?<took>\d+)ms"), conditions, &["level=warn took=120ms"], &failing);
}

#[test]
fn ignore_case_applies_to_values_and_regexes() {
    let object = json!({"level": "Error", "msg": {"regex": "disk"}});
    let filter =
        Filter { conditions: LineConditions::compile(object.as_object(), None, true).unwrap(), ..Filter::default() };
    assert_eq!(list_matches(filter, "level=ERROR msg=DISK\nlevel=info msg=disk\n"), ["level=ERROR msg=DISK"]);
}

#[test]
fn a_failing_line_is_context_and_until_ignores_the_conditions() {
    let until = Some(Pattern::for_matching("done", false).unwrap());
    let filter = Filter { context: Some(1), until, ..create_filter(None, &json!({"n": 3})) };
    let lines = scan_text(filter, "n=1\nn=2\nn=3\nn=4\nn=5\nn=6\ndone n=7\n").lines;
    let (context, matched, until) = (LineRole::Context, LineRole::Match, LineRole::Until);
    let expected = [(context, "n=2"), (matched, "n=3"), (context, "n=4"), (context, "n=6"), (until, "done n=7")];
    assert_eq!(lines, expected.map(|(role, text)| (role, text.into())));
}

#[test]
fn a_passing_frame_of_a_progress_bar_is_reported_after_it_is_overwritten() {
    let format_frame =
        |step| format!("\r{step}%|██| {step}/100 [00:01<00:01, 4.5it/s, loss={}]", if step == 40 { 9 } else { 1 });
    let text = String::from_iter((0..100).map(format_frame)) + "\n";
    for pattern in [None, Some(r"loss=(?<loss>\S+)")] {
        assert_eq!(list_matches(create_filter(pattern, &json!({"loss": {"gt": 5}})), &text), [format_frame(40).trim()]);
    }
}

#[test]
fn a_field_is_found_in_any_window_of_a_long_line() {
    let padding = "x ".repeat(200_000);
    for (level, status, expected_count) in [("error", 500, 1), ("info", 200, 0)] {
        let line = format!("{{\"level\":\"{level}\",\"body\":\"{padding}\",\"res\":{{\"status\":{status}}}}}\n");
        for conditions in
            [json!({"level": "error"}), json!({"res.status": 500}), json!({"level": "error", "res.status": 500})]
        {
            assert_eq!(list_matches(create_filter(None, &conditions), &line).len(), expected_count, "{conditions}");
        }
    }
}

#[test]
fn a_step_limit_is_reported_for_a_line_and_matches_an_event() {
    let (conditions, line) = (json!({"a": {"regex": r"(a+)+\1$"}}), format!("{{\"a\":\"{}! aa\"}}", "a".repeat(40)));
    let output = scan_text(create_filter(None, &conditions), &format!("\n{line}\n"));
    assert_eq!((output.lines.len(), output.warnings), (0, vec![ScanWarning::StepLimit]));
    let condition = Condition::compile("a", &conditions["a"], false).unwrap();
    assert!(condition.matches_nodes(PathCache::new(&Document::parse(&line).unwrap()).get_nodes("a")));
}

#[test]
fn the_prefilter_skips_no_passing_line() {
    let tokens = [
        "{", "}", "[", "]", "\"", "'", ":", ",", "=", " ", "\\", "错", "a", "b", "7", "1.0", "a=", "a.b=", "\"a\":",
        "\"b\":", "{\"a\":", "{\"b\":", "7}", "7,", "\"7\"", "(", "|", "，",
    ];
    let mut random = fastrand::Rng::with_seed(11);
    let mut generate_line = || String::from_iter((0..random.usize(1..9)).map(|_| random.choice(tokens).unwrap()));
    let lines = Vec::from_iter((0..4000).map(|_| generate_line()));
    for path in ["a", "$.a", "a.b", "a[0]"] {
        let mut match_count = 0;
        for expected in [json!(7), json!({"gt": 1}), json!({"ne": 7}), json!({"regex": "7"}), json!({"exists": true})] {
            let conditions =
                LineConditions::compile(json!({path: expected}).as_object(), None, false).unwrap().unwrap();
            for line in lines.iter().filter(|line| conditions.find(line, None).unwrap().is_some()) {
                assert!(conditions.find_candidate(&format!("{line}\r\n")).is_some(), "{path} {expected} {line}");
                match_count += 1;
            }
        }
        assert!(match_count > 0, "{path}");
    }
}

#[test]
fn the_candidate_is_the_first_line_that_every_path_allows() {
    let conditions = create_filter(None, &json!({"a": 1, "b": {"gt": 1}})).conditions.unwrap();
    let skipped = "a=1 b=1\na=2 b=2\nb=2\na=1\n";
    assert_eq!(conditions.find_candidate(skipped), None);
    assert_eq!(conditions.find_candidate(&format!("{skipped}b=2 a=1\n{skipped}")), Some(skipped.len()));
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let line = format!("{{\"a\":{}\n", "[".repeat(50_000));
    for path in ["a", "a.b"] {
        assert!(list_matches(create_filter(None, &json!({path: 1})), &line).is_empty());
    }
}

#[test]
fn an_invalid_object_is_refused_with_what_to_write() {
    for (conditions, expected) in [
        (json!({"n": {"$gt": 5}}), r#"unknown operator "$gt"; write {"n":{"gt":5}}"#),
        (json!({"n": {">=": 5}}), r#"write {"n":{"gte":5}}"#),
        (json!({"n": {"eq": 5}}), r#"write {"n":5}"#),
        (json!({"n": {"in": [1, 2]}}), r#"write {"n":[1,2]}"#),
        (json!({"run": {"id": 1}}), r#"use a dotted path, as in "run.id""#),
        (json!({"n": ">= 500"}), r#"write {"n":{"gte":500}}, or [">= 500"] for that exact text"#),
        (json!({"n": "!=ok"}), r#"write {"n":{"ne":"ok"}}"#),
        (json!({"n > 5": true}), "is an expression"),
        (json!({"jobs[?(@.ok)]": true}), "is an expression"),
        (json!({"$or": [{"a": 1}]}), "all paths must hold"),
        (json!({"n": 1_u64 << 60}), "give it as a string"),
        (json!({"n": {"gt": 1_u64 << 60}}), "give it as a string"),
        (json!({"n": {"ne": [1_u64 << 60]}}), "give it as a string"),
        (json!({"n": {"gt": "5ms"}}), "`gt` of \"n\" must be a number"),
        (json!({"n": {"exists": "yes"}}), "true or false"),
        (json!({"n": {"regex": "("}}), "never closed"),
        (json!({"n": {"gt": 5, "lte": 5}}), "no value of \"n\""),
        (json!({"n": {"exists": false, "ne": 1}}), "no value of \"n\""),
        (json!({"n": {}}), "has no operator"),
        (json!({"n": []}), "1 to 1000 scalars"),
        (json!({"": 1}), "empty path"),
    ] {
        let message = validate_conditions(conditions.as_object().unwrap(), false).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let valid =
        json!({"a": "<nil>", "b": ">=1.2.3", "c": [">5"], "[\"a>b\"]": 1, "d": {"gte": 5, "lte": 5}, "e": "==="});
    assert!(validate_conditions(valid.as_object().unwrap(), false).is_ok());
}

#[test]
fn a_path_that_no_recent_line_has_is_named_with_similar_paths() {
    let describe_fields = |conditions: Value, text: &str| {
        let mut sample = LineSample::default();
        sample.push_text(text);
        create_filter(None, &conditions).describe_fields(&sample).unwrap_or_default()
    };
    let text = "{\"level\":\"info\",\"res\":{\"statusCode\":200},\"took\":\"12ms\"}\nplain\n";
    let prefix = "None of the last 2 line(s) has the `match` path";
    assert_eq!(
        describe_fields(json!({"status": 500}), text),
        format!(r#"{prefix} "status"; similar paths: "res.statusCode"."#)
    );
    assert_eq!(
        describe_fields(json!({"user": 1, "level": "error"}), text),
        format!(r#"{prefix} "user"; their paths include: "level", "took", "res.statusCode"."#)
    );
    assert!(describe_fields(json!({"took": {"gt": 5}}), text).contains(r#"values such as "12ms""#));
    assert!(describe_fields(json!({"a": 1}), "{\n  \"a\": 1\n}\n").contains("is JSON or logfmt"));
    assert_eq!(describe_fields(json!({"res.statusCode": {"gt": 499}}), text), "");
    assert_eq!(describe_fields(json!({"a": 1}), ""), "");
    let with_old_line = format!("a=1\n{}", "b=1\n".repeat(20_000));
    assert!(describe_fields(json!({"a": 1}), &with_old_line).contains("path \"a\""));
}
