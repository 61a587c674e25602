use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::watch::Config;

const LIST_ALL: ReplayOptions = ReplayOptions { interval: None, max_listed_bytes: usize::MAX };

fn create_input(bytes: impl Into<Vec<u8>>) -> Input {
    Box::new(std::io::Cursor::new(bytes.into()))
}

fn create_run(mut call: Value) -> DryRun {
    (call["source"], call["path"]) = ("file".into(), "app.log".into());
    DryRun::new(call, Config::default()).unwrap()
}

/// Each line is written the given number of seconds after midnight.
fn format_log<'a>(lines: impl IntoIterator<Item = (u32, &'a str)>) -> String {
    let format_line = |(seconds, text): (u32, _)| {
        format!("2027-01-02T{:02}:{:02}:{:02}Z {text}\n", seconds / 3600, seconds / 60 % 60, seconds % 60)
    };
    lines.into_iter().map(format_line).collect()
}

fn replay_log(call: Value, log: impl Into<Vec<u8>>) -> ReplayResult {
    replay_input(&create_run(call), create_input(log), LIST_ALL).unwrap()
}

fn list_wake_seconds(result: &ReplayResult) -> Vec<u64> {
    result.notices.iter().map(|notice| notice.elapsed_ms / 1000).collect()
}

#[test]
fn without_a_pattern_traces_are_grouped_as_records_by_their_exception() {
    let format_trace = |index| {
        let exception = if index == 250 { "OSError: disk full".into() } else { format!("KeyError: {index}") };
        format!("Traceback (most recent call last):\n  File \"a.py\", line 3, in f\n    g()\n{exception}\n")
    };
    let input = create_input((0..500).map(format_trace).collect::<String>());
    let notice = scan_input(&create_run(json!({})), input).unwrap().notice.unwrap();
    assert!(notice.contains("\n>     g()\n> OSError: disk full\n#"), "{notice}");
    assert!(notice.contains(" (4 lines)\n") && notice.contains(" ×499 (1996 lines)\n"), "{notice}");
}

#[test]
fn a_replay_spends_the_credits_and_delivers_the_held_lines_after_the_input_ends() {
    let result = replay_log(json!({"pattern": "ERROR"}), format_log((0..100).map(|second| (second, "ERROR refused"))));
    assert_eq!(list_wake_seconds(&result), [0, 1, 2, 60, 120]);
    assert_eq!((result.wakes, result.lines, result.matches, result.duration_ms), (5, 100, 100, 99_000));
    assert_eq!(result.bytes, result.notices.iter().map(|notice| notice.text.len()).sum::<usize>());
}

#[test]
fn a_trace_arrives_with_its_line_in_every_encoding() {
    let log = format_log([(0, "启动"), (600, "ERROR 磁盘已满\n    at write (disk.js:1:1)"), (900, "fine")]);
    let utf16: Vec<_> = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (encoding, bytes) in
        [(None, log.clone().into()), (None, utf16), (Some("gbk"), encoding_rs::GBK.encode(&log).0.into())]
    {
        let result = replay_log(json!({"pattern": "ERROR", "encoding": encoding}), bytes);
        assert_eq!((list_wake_seconds(&result), result.notices[0].line), (vec![600], 3));
        assert!(result.notices[0].text.ends_with("磁盘已满\n>     at write (disk.js:1:1)"), "{result:?}");
    }
}

#[test]
fn counts_and_conditions_apply_on_the_virtual_clock() {
    let log = format_log([0, 100, 200, 210, 220, 400].map(|second| (second, "ERROR refused")));
    for (call, expected) in [
        (json!({"pattern": "ERROR", "min_count": 3, "within_s": 30}), vec![220]),
        (json!({"until": "ERROR", "until_count": 2}), vec![100]),
        (json!({"ready": "refused", "pattern": "FATAL"}), vec![0]),
        (json!({"pattern": r":(?<minute>\d+):", "match": {"minute": {"gt": 5}}}), vec![400]),
    ] {
        assert_eq!(list_wake_seconds(&replay_log(call.clone(), &*log)), expected, "{call}");
    }
}

#[test]
fn a_template_of_the_baseline_is_not_new() {
    let mut run = create_run(json!({"pattern": "ERROR", "wake_on": "new"}));
    run.read_baseline("old.log", create_input(format_log([(0, "ERROR request 1 timed out")]))).unwrap();
    let known = (0, "ERROR request 2 timed out");
    assert_eq!(scan_input(&run, create_input(format_log([known]))).unwrap().notice, None);
    let log = format_log([known, (60, "ERROR disk full"), (120, "ERROR disk full")]);
    assert_eq!(list_wake_seconds(&replay_input(&run, create_input(log), LIST_ALL).unwrap()), [60]);
}

#[test]
fn an_input_without_timestamps_needs_an_interval() {
    let (run, log) =
        (create_run(json!({"pattern": "ERROR"})), format!("{}\nERROR a\nfine\nERROR b", "x".repeat(200_000)));
    let error = replay_input(&run, create_input(&*log), LIST_ALL).unwrap_err();
    assert!(error.0.starts_with("app.log cannot be replayed: no line has a timestamp"), "{error}");
    let options = ReplayOptions { interval: Some(Duration::from_secs(10)), ..LIST_ALL };
    assert_eq!(list_wake_seconds(&replay_input(&run, create_input(log), options).unwrap()), [10, 30]);
}

#[test]
fn utf16_without_a_bom_is_replayed_by_its_timestamps() {
    let log = format_log([(0, "ERROR 连接失败"), (60, "ERROR 磁盘已满")]).replace('\n', "\r\n");
    let bytes: Vec<_> = log.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(list_wake_seconds(&replay_log(json!({"pattern": "失败|已满"}), bytes)), [0, 60]);
}

#[test]
fn an_empty_input_costs_no_wake() {
    let result = replay_log(json!({}), "");
    assert_eq!((result.lines, result.wakes), (0, 0));
}

#[test]
fn a_replay_reports_undecodable_and_binary_input() {
    let log = format_log([(0, "ERROR 连接失败")]);
    let result = replay_log(json!({"pattern": "失败"}), encoding_rs::GBK.encode(&log).0);
    assert!(result.warning.unwrap().contains("`encoding` (such as gbk)"));
    let gzip = [&b"\x1f\x8b\x08\0\0\0\0\0\0\x03"[..], &Vec::from_iter(0..=255)].concat();
    let error = replay_input(&create_run(json!({})), create_input(gzip), LIST_ALL).unwrap_err();
    assert!(error.0.contains("If the source is compressed"), "{error}");
}

#[test]
fn notices_past_the_listing_limit_are_only_counted() {
    let log = create_input(format_log((0..10).map(|minute| (minute * 60, "ERROR refused"))));
    let result =
        replay_input(&create_run(json!({})), log, ReplayOptions { max_listed_bytes: 200, ..LIST_ALL }).unwrap();
    assert_eq!((result.wakes, result.notices.len()), (10, 2));
}

#[test]
fn a_path_that_no_line_has_is_named() {
    let log = "{\"time\":1799402400,\"status\":500}\n".repeat(5000);
    let call = json!({"match": {"stauts": 500}});
    let warning = scan_input(&create_run(call.clone()), create_input(&*log)).unwrap().warning;
    assert!(warning.as_ref().is_some_and(|text| text.contains("stauts") && text.contains("status")), "{warning:?}");
    assert_eq!(replay_log(call, log).warning, warning);
}

#[test]
fn every_kind_of_line_end_is_replayed_by_its_timestamps() {
    for line_end in ["\n", "\r\n", "\r"] {
        let log = format_log([(0, "INFO start"), (5, "ERROR a"), (600, "ERROR b"), (900, "INFO end")]);
        let result = replay_log(json!({"pattern": "ERROR"}), log.replace('\n', line_end));
        let wake_minutes: Vec<_> = list_wake_seconds(&result).iter().map(|seconds| seconds / 60).collect();
        assert_eq!(wake_minutes, [0, 10], "{line_end:?}");
    }
}
