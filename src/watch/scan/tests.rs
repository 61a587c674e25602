//! When a reader reports unfinished and redrawn lines, on a simulated clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{PartialLineBuffer, ScanOutput, SourceReader};
use crate::common::time::UnixMillis;
use crate::tail::StreamId;
use crate::text::{Filter, Pattern};
use crate::watch::arguments::WatchArguments;
use crate::watch::notice::Batch;
use crate::watch::source::{ReadStatus, Source, SourceSink};

const READS_PER_SECOND: u32 = 4;

struct ScriptedSource {
    writes: std::vec::IntoIter<String>,
    stream: Option<StreamId>,
}

impl Source for ScriptedSource {
    fn read(&mut self, _now: Instant, sink: &mut dyn SourceSink) -> ReadStatus {
        if let Some(text) = self.writes.next().filter(|text| !text.is_empty()) {
            sink.push(&mut self.stream, text.as_bytes());
        }
        ReadStatus::Idle(None)
    }

    fn get_status(&self) -> String {
        String::new()
    }
}

#[derive(Default)]
struct Reports {
    /// The seconds at which a read had lines.
    times: Vec<u32>,
    until_time: Option<u32>,
    /// The lines of one notice for all reads.
    lines: Vec<String>,
}

/// `get_output` gets the number of each read in the first 500 seconds.
fn simulate_reads(pattern: &str, until: &str, get_output: impl Fn(u32) -> String) -> Reports {
    let compile = |source: &str| (!source.is_empty()).then(|| Pattern::new(source, false).unwrap());
    let filter = Arc::new(Filter { pattern: compile(pattern), until: compile(until), ..Filter::default() });
    let ticks = 0..500 * READS_PER_SECOND;
    let source = ScriptedSource { writes: Vec::from_iter(ticks.clone().map(get_output)).into_iter(), stream: None };
    let (mut reader, start) = (SourceReader::new(Box::new(source), filter, None), Instant::now());
    let (mut reports, mut batch) = (Reports::default(), Batch::new(4096));
    for tick in ticks {
        let (output, _) = reader.read(start + Duration::from_secs(tick.into()) / READS_PER_SECOND, 4096);
        reports.times.extend(output.batch.has_lines().then_some(tick / READS_PER_SECOND));
        reports.until_time = reports.until_time.or(output.has_until_match.then_some(tick / READS_PER_SECOND));
        batch.append(output.batch);
    }
    Reports { lines: batch.iter().map(|entry| entry.text.clone()).collect(), ..reports }
}

/// Its loss is NaN from second 80.
fn draw_tqdm_bar(tick: u32) -> String {
    let loss = if tick < 80 * READS_PER_SECOND { format!("0.{tick}") } else { "nan".into() };
    format!("\r{}%|██  | {tick}/2000 [00:10<01:00, 4.00it/s, loss={loss}]", tick / 20)
}

/// A line that grows by dots, and by one word at second 100.
fn append_dot(tick: u32) -> String {
    match tick {
        0 => "retrying".into(),
        400 => " refused".into(),
        _ => ".".into(),
    }
}

#[test]
fn until_on_a_line_that_keeps_changing_fires_within_a_second() {
    for pattern in ["", "loss"] {
        assert_eq!(simulate_reads(pattern, "loss=nan", draw_tqdm_bar).until_time, Some(80));
    }
    for pattern in ["", "retrying"] {
        assert_eq!(simulate_reads(pattern, "refused", append_dot).until_time, Some(101));
    }
}

#[test]
fn a_first_or_different_match_is_reported_within_a_second_and_its_updates_back_off() {
    assert_eq!(simulate_reads("nan", "", draw_tqdm_bar).times, [81, 89, 153]);
    assert_eq!(simulate_reads(r"loss=\S+", "", draw_tqdm_bar).times, [1, 9, 73, 81]);
    assert_eq!(simulate_reads("retrying|refused", "", append_dot).times, [1, 9, 73, 101]);
}

#[test]
fn a_spinner_causes_few_wakes_at_any_rate() {
    let spinners: [fn(u32) -> String; 4] = [
        |step| format!("\rwaiting {}", ["|", "/", "-", "\\"][step as usize % 4]),
        |step| format!("\x1b[2K\x1b[G⠋ waiting for {step}s"),
        |step| format!("waiting {step}\r"),
        |step| format!("\rWARN waiting for {step}s"),
    ];
    for (index, spinner) in spinners.iter().enumerate() {
        for period in [1, 4, 8, 40] {
            let draw = |tick| if tick % period == 0 { spinner(tick / period) } else { String::new() };
            let times = simulate_reads("waiting", "", draw).times;
            assert!(times[0] == 1 && times.len() <= 6, "spinner {index}, period {period}: {times:?}");
        }
    }
}

#[test]
fn without_a_pattern_a_line_is_not_reported_while_it_changes() {
    assert!(simulate_reads("", "", append_dot).times.is_empty());
    assert!(simulate_reads("", "", draw_tqdm_bar).times.is_empty());
}

#[test]
fn redrawn_rows_are_reported_first_and_when_they_stop_changing() {
    let draw = |tick| match tick {
        0..20 => format!("{}web {tick}%\ndb {tick}%\n", if tick == 0 { "" } else { "\x1b[2A" }),
        _ => String::new(),
    };
    for pattern in ["", "%"] {
        let reports = simulate_reads(pattern, "", draw);
        assert_eq!((reports.times, reports.lines.join("|")), (vec![0, 5], "web 19%|db 19%".into()));
    }
}

#[test]
fn a_row_that_changes_its_words_is_reported_while_the_others_keep_changing() {
    let draw = |tick| {
        let state = if tick < 30 * READS_PER_SECOND { "up" } else { "down" };
        format!("{}uptime {tick}\nweb is {state}\n", if tick == 0 { "" } else { "\x1b[2A" })
    };
    assert_eq!(simulate_reads("down", "", draw).times, [30]);
    assert!(simulate_reads("", "", draw).times.starts_with(&[0, 31]));
}

#[test]
fn the_same_failure_after_a_pause_and_a_cleared_screen_is_reported_at_once() {
    let run = |tick| if tick % (100 * READS_PER_SECOND) == 0 { "\x1bcFAIL a.test.js\n".into() } else { String::new() };
    assert_eq!(simulate_reads("FAIL", "", run).times, [0, 100, 200, 300, 400]);
}

#[test]
fn each_error_that_ends_in_a_carriage_return_is_reported_at_once() {
    let write = |tick| if tick < 12 && tick % 4 == 0 { format!("ERROR {tick}\r") } else { String::new() };
    let reports = simulate_reads("ERROR", "", write);
    assert_eq!((reports.times, reports.lines.join("|")), (vec![0, 1, 2], "ERROR 0|ERROR 4|ERROR 8".into()));
}

/// One read for each of `writes`, and idle reads after it, two seconds apart.
fn read_slow_writes(arguments: serde_json::Value, writes: &[&str]) -> Vec<ScanOutput> {
    let mut arguments: WatchArguments = serde_json::from_value(arguments).unwrap();
    arguments.apply_ready_defaults();
    let options = arguments.compile_options().unwrap();
    let writes = Vec::from_iter(writes.iter().flat_map(|text| [text, "", "", ""]).map(String::from));
    let seconds = (0..writes.len() as u64).map(|index| 2 * index);
    let source = ScriptedSource { writes: writes.into_iter(), stream: None };
    let (mut reader, start) = (SourceReader::new(Box::new(source), options.filter.clone(), None), Instant::now());
    reader.enable_recording(&arguments);
    reader.set_until(&options, 0);
    seconds.map(|second| reader.read(start + Duration::from_secs(second), 4096).0).collect()
}

#[test]
fn a_line_that_is_written_in_parts_is_recorded_once() {
    let writes = ["ERROR 磁", "盘", "已满\r\nERROR b", "\n", "ERROR c\nERROR d"];
    let outputs = read_slow_writes(serde_json::json!({"source": "file", "path": "a", "pattern": "ERROR"}), &writes);
    let mut partial_lines = PartialLineBuffer::default();
    let mut runs =
        Vec::from_iter(outputs.into_iter().flat_map(|output| partial_lines.push_runs(output.history, UnixMillis(0))));
    runs.extend(partial_lines.take_runs());
    let text: String = runs.into_iter().map(|(_, run)| run.text).collect();
    assert_eq!(text, "ERROR 磁盘已满\nERROR b\nERROR c\nERROR d\n");
}

#[test]
fn a_second_ready_line_neither_matches_again_nor_stops_the_matching() {
    for first_write in ["up 1\nup 2", "\x1bcup 1\nup 2", "up 1\n\rup 2\r", "a\nb\n\x1b[2Aup 1\nup 2\n"] {
        let arguments = serde_json::json!({"source": "command", "command": "a", "ready": "up", "ignore_case": true});
        let outputs = read_slow_writes(arguments, &[first_write, "\nup 3\n", "Found 0 errors\nError: x\n"]);
        assert_eq!(outputs.iter().filter(|output| output.has_ready_match).count(), 1, "{first_write:?}");
        assert!(!outputs.iter().any(|output| output.has_until_match), "{first_write:?}");
        assert_eq!(outputs[8..].iter().map(|output| output.batch.match_count).sum::<u64>(), 1, "{first_write:?}");
    }
}
