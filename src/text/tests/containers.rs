use fastrand::Rng;
use serde_json::json;

use super::*;

const TIME: &str = "2027-01-08T10:00:00.123456789Z";

fn format_docker_record(pipe: &str, text: &str) -> String {
    format!("{}\n", json!({ "log": text, "stream": pipe, "time": TIME }))
}

fn format_cri_record(pipe: &str, text: &str) -> String {
    format!("{TIME} {pipe} {} {}\n", if text.ends_with('\n') { 'F' } else { 'P' }, text.trim_suffix('\n'))
}

const FORMATS: [fn(&str, &str) -> String; 2] = [format_docker_record, format_cri_record];

#[test]
fn parts_are_joined_although_the_other_pipe_interleaves() {
    let parts = [
        ("stdout", "\x1b[31mERR"),
        ("stderr", "ERROR one\n"),
        ("stderr", "ERROR t"),
        ("stdout", "OR\x1b[0m \"二\"\n"),
        ("stdout", "ok\n"),
        ("stderr", "hree\n"),
    ];
    for format_record in FORMATS {
        let output = scan_input("^ERROR", parts.map(|(pipe, text)| format_record(pipe, text)).concat());
        assert_eq!(output.lines, ["ERROR \"二\"", "ERROR one", "ERROR three"]);
        assert_eq!(output.text, "ERROR \"二\"\nERROR one\nERROR three\nok\n");
    }
}

#[test]
fn a_line_that_was_split_at_16_kib_is_one_line() {
    let line = format!("{}ERROR{}\n", "x".repeat(16 * 1024 - 2), "y".repeat(20_000));
    for format_record in FORMATS {
        let parts =
            line.as_bytes().chunks(16 * 1024).map(|part| format_record("stdout", str::from_utf8(part).unwrap()));
        let output = scan_chunks(create_scanner("ERROR"), parts.collect::<String>().as_bytes().chunks(4099));
        assert_eq!(output.final_lines, [line.trim_end()]);
    }
}

#[test]
fn a_character_that_cri_split_is_whole() {
    let bytes =
        [format!("{TIME} stdout P ").as_bytes(), b"\xE9\x94\n", format!("{TIME} stdout F ").as_bytes(), b"\x99\n"]
            .concat();
    assert_eq!(scan_input("", bytes).lines, ["错"]);
}

#[test]
fn other_lines_are_unchanged() {
    let lines = [
        r#"{"log":"a\n","stream":"stdout","time":"now","level":"error"}"#.into(),
        r#"{"log":"a"}"#.into(),
        format!("{TIME} stdout is closed"),
        format!("{TIME} INFO stdout F a"),
    ];
    assert_eq!(scan_input("", lines.join("\n")).final_lines, lines);
    let text = format!("rest of a record\"}}\n{}plain\n", format_docker_record("stdout", "a\n"));
    assert_eq!(scan_input("", text).lines, ["rest of a record\"}", "a", "plain"]);
    assert_eq!(scan_with_flushes("", &["2027"]), ["2027 (partial)"]);
}

#[test]
fn a_flush_reports_the_lines_that_wait_for_an_unfinished_one() {
    let text = format_cri_record("stdout", "unfinished") + &format_cri_record("stderr", "ERROR\n");
    assert_eq!(scan_with_flushes("ERROR", &[&text, &TIME[..10]]), ["ERROR"]);
}

#[test]
fn resuming_before_the_buffered_bytes_loses_no_line_and_splits_none() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let (format_record, pipes) = (FORMATS[rng.usize(..2)], &["stdout", "stderr"][..rng.usize(1..=2)]);
        let mut text = String::new();
        for number in 0..12 {
            text += &format_record(rng.choice(pipes).unwrap(), &format!("<{number}>{}", ["", "\n"][rng.usize(..2)]));
        }
        let (bytes, pushed) = (text.as_bytes(), rng.usize(..=text.len()));
        let (mut scanner, mut output) = (create_scanner(""), RecordingSink::default());
        bytes[..pushed].chunks(rng.usize(1..200)).for_each(|chunk| scanner.push(chunk, &mut output));
        let offset = pushed as u64 - scanner.get_buffered_bytes();
        let resumed = Scanner::starting_at(create_filter("", ""), None, &bytes[..4], offset);
        for line in scan_chunks(resumed, [&bytes[offset as usize..]]).lines {
            // Lines that overlap an unfinished line of the other pipe are repeated.
            if pipes.len() == 1 || !output.lines.contains(&line) {
                output.lines.push(line);
            }
        }
        assert_eq!(output.lines, scan_chunks(create_scanner(""), [bytes]).lines, "seed {seed}");
    }
}
