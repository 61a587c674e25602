use super::*;
use crate::text::ansi::Stripper;
use crate::text::control_scan::classify_controls;
use crate::text::truncate::MAX_PREVIEW_BYTES;

#[test]
fn only_the_last_frame_of_a_progress_bar_is_reported() {
    let bar: String = (0..=100).map(|percent| format!("\r{percent}%")).collect();
    assert_eq!(scan_input("", bar + "\n").lines, ["100%"]);
}

#[test]
fn lines_that_end_in_a_carriage_return_are_all_reported() {
    for lines in [
        &["ERROR one", "ERROR two", "ERROR three"][..],
        &["ERROR 1", "ERROR 2", "ERROR 3", "ERROR 3"],
        &["ERROR disk 91% full", "ERROR disk 95% full", "ERROR attempt 2/3"],
        &["job 1 done", "job 2 done", "job 3 done"],
        &["alpha", "cpu 95%", "- beta", "- gamma", "}", "delta"],
        &["错误：磁盘已满", "错误：连接超时", "完成"],
    ] {
        assert_eq!(scan_input("", lines.join("\r") + "\r").lines, lines);
        assert_eq!(scan_input(".", lines.join("\r\r")).lines, lines);
    }
    for template in [
        "ERROR job {} failed",
        "2027-01-08 10:00:00 request {} served",
        "test {} failed",
        "10.0.0.{} - - [08/Jan/2027:10:00:00] GET / 500",
        "10:00:00 job {} done",
    ] {
        let lines: Vec<_> = (0..500).map(|number| template.replace("{}", &number.to_string())).collect();
        assert_eq!(scan_chunks(create_scanner(""), [lines.join("\r").as_bytes()]).lines, lines);
    }
}

#[test]
fn lines_after_a_long_line_may_still_end_in_a_carriage_return() {
    let text = format!("first\r{}\ralpha\rbeta\r", "x".repeat(20_000));
    let lines = scan_chunks(create_scanner(""), text.as_bytes().chunks(4099)).final_lines;
    assert_eq!(lines, text.split_terminator('\r').collect::<Vec<_>>());
}

#[test]
fn a_match_that_ends_in_a_carriage_return_has_its_stack_trace() {
    let text = "start\nError: boom\n    at a (a.js:1:1)\n    at a (a.js:2:1)\nend\n";
    assert_eq!(scan_input("Error", text.replace('\n', "\r")), scan_input("Error", text));
}

fn expand_template(template: &str, count: usize) -> Vec<String> {
    (1..=count).map(|number| template.replace("{}", &number.to_string())).collect()
}

/// `frames` with a carriage return before each, after each, and after each with a final newline.
fn join_frames(frames: &[String]) -> [String; 3] {
    [format!("\r{}\n", frames.join("\r")), frames.join("\r") + "\r", frames.join("\r") + "\r\n"]
}

const BARS: [&str; 5] = [
    "Receiving objects: {}% ({}/40)",
    "{}%|███ | {}/40 [00:01<00:02, 3.1it/s, error=0.{}]",
    "frame={} size={}kB 3.1MB/s",
    "test {}/40, 1 failed",
    "{}%",
];
const COUNTERS: [&str; 3] = ["step {} loss=0.{}", "已下载{}个文件", "{}"];

#[test]
fn without_a_pattern_a_progress_display_is_one_frame_wherever_its_carriage_returns_are() {
    for frames in BARS.iter().chain(&COUNTERS).map(|template| expand_template(template, 40)) {
        for text in join_frames(&frames) {
            let output = scan_chunks(create_scanner(""), text.as_bytes().chunks(7));
            assert_eq!((&output.lines[..], output.replaced_count), (&frames[39..], 0));
        }
    }
    assert_eq!(scan_input("", "wait |\rwait /\rwait -\r").lines, ["wait -"]);
}

#[test]
fn a_matching_bar_is_one_frame_and_a_count() {
    for frames in BARS.map(|template| expand_template(template, 40)) {
        for text in join_frames(&frames) {
            for pattern in [".", r"\d", ".+"] {
                let output = scan_chunks(create_scanner(pattern), text.as_bytes().chunks(7));
                assert_eq!((&output.lines[..], output.replaced_count), (&frames[39..], 39), "{pattern}");
            }
        }
    }
}

#[test]
fn matching_frames_that_are_not_bars_are_all_reported() {
    for template in ["connection refused from 10.0.0.{}", "error: 50{} upstream", "refused"].iter().chain(&COUNTERS) {
        let lines = expand_template(template, 12);
        assert_eq!(scan_input(".", lines.join("\r") + "\r").lines, lines);
    }
    for template in ["sensor {} at 9{}% ALARM", "error: 50% of disk {} used"] {
        for lines in [3, 12].map(|count| expand_template(template, count)) {
            assert_eq!(scan_input("ALARM|error", lines.join("\r") + "\r").lines, lines);
        }
    }
    assert_eq!(scan_input(r"9\d%", "disk 91%\rdisk 95%\r").lines, ["disk 91%", "disk 95%"]);
    assert_eq!(scan_input("refused", "\rrefused 1\rrefused 2\n").lines, ["refused 1", "refused 2"]);
}

#[test]
fn a_long_run_of_matching_frames_keeps_both_ends_and_counts_the_rest() {
    let lines = expand_template("refused {}", 1000);
    let output = scan_chunks(create_scanner("refused"), [lines.join("\r").as_bytes()]);
    assert_eq!((output.lines, output.replaced_count), ([&lines[..100], &lines[899..]].concat(), 799));
}

#[test]
fn each_distinct_matching_frame_is_reported_or_counted() {
    let templates =
        [&BARS[..], &COUNTERS, &["sensor {} at 9% ALARM", "ERROR {}", "WARN after {}s", "⠋ job {}"]].concat();
    for seed in 0..200 {
        let (mut rng, mut text, mut template) = (fastrand::Rng::with_seed(seed), String::new(), "{}");
        let separators = &["\r", "\r\r", "\r\r\n", "\r\x1b[K", "\x1b[2K\x1b[G", "\n\x1b[2K"][..rng.usize(1..=6)];
        for number in 0..60 {
            template = if rng.u8(..8) == 0 { rng.choice(&templates).unwrap() } else { template };
            text += &(template.replace("{}", &number.to_string()) + rng.choice(separators).unwrap());
        }
        let output = scan_chunks(create_scanner(r"\d+"), [text.as_bytes()]);
        assert_eq!(output.lines.len() as u64 + output.replaced_count, 60, "seed {seed}");
        assert_eq!(
            scan_chunks(create_scanner(r"\d+"), text.as_bytes().chunks(rng.usize(1..40))),
            output,
            "seed {seed}"
        );
    }
}

#[test]
fn controls_with_no_effect_do_not_split_a_run_of_lines() {
    for line in ["a\r\r\n", "\x1b[2Ka\n", "\x1b[2K\x1b[1Ga\r\n", "\r\x1b[Ka\n"] {
        let (text, mut runs) = (format!("\n{}", line.repeat(3)), Vec::new());
        Stripper::default().strip(&text, classify_controls(text.as_bytes()), &mut String::new(), |text, control| {
            runs.push((text.replace('\r', ""), control));
            false
        });
        assert_eq!(runs, [("\na\na\na\n".into(), None)], "{line:?}");
        assert_eq!(scan_input("^a$", text).lines, ["a"; 3]);
    }
}

#[test]
fn a_matching_bar_whose_words_keep_changing_gives_few_frames() {
    let frames: Vec<_> = ('a'..='z').map(|name| format!("Building [==>  ] 1/26: crate-{name}{name}{name}")).collect();
    let text = frames.join("\r\x1b[K");
    assert_eq!(scan_chunks(create_scanner(""), [text.as_bytes()]).lines, frames[25..]);
    let lines = scan_chunks(create_scanner("Building"), [text.as_bytes()]).lines;
    assert_eq!(lines, [&frames[..4], &frames[25..]].concat());
}

#[test]
fn errors_between_the_frames_of_a_progress_bar_are_reported() {
    let text = "\r10%\rERROR 1\rERROR 2\r20%\rERROR disk\r100%\n";
    assert_eq!(scan_input("ERROR", text).lines, ["ERROR 1", "ERROR 2", "ERROR disk"]);
    assert_eq!(scan_input("", text).lines, ["ERROR 1", "ERROR 2", "ERROR disk", "100%"]);
}

#[test]
fn resuming_after_lines_that_end_in_a_carriage_return_repeats_none() {
    for label in ["utf-8", "utf-16le", "utf-16be"] {
        for chunks in list_chunkings(&encode_text("ERROR a\rERROR b\rpending\rpart", label)) {
            let mut scanner = Scanner::new(create_filter("", ""), Encoding::for_label(label));
            chunks.into_iter().for_each(|chunk| scanner.push(chunk, &mut RecordingSink::default()));
            assert_eq!(scanner.get_buffered_bytes(), encode_text("pending\rpart", label).len() as u64, "{label}");
        }
    }
}

#[test]
fn each_segment_is_searched() {
    for pattern in [r"^WARN \d$", r"^(?=W)WARN \d(?!.)", r"(?<!.)WARN \d$"] {
        assert_eq!(scan_input(pattern, "x\n0%\rWARN 1\rWARN 2\r100%\n").lines, ["WARN 1", "WARN 2"]);
    }
}

#[test]
fn a_match_does_not_span_segments_or_lines() {
    assert!(scan_input(r"a\s+b", "x\na\rb\na\nb\n").lines.is_empty());
}

#[test]
fn an_erased_progress_bar_is_reported_as_its_last_non_blank_segment() {
    assert_eq!(scan_input("", "x\n99%\r100%\r    \r\x1b[K\n").lines, ["x", "100%"]);
}

#[test]
fn moving_to_the_first_column_starts_a_segment() {
    assert_eq!(scan_input("", "1%\x1b[1G2%\x1b[0G3%\x1b[2K\x1b[Gdone\n").lines, ["done"]);
}

#[test]
fn crlf_is_one_line_end() {
    assert_eq!(scan_input("^[abc]$", "a\r\nb\r\r\nc\r\n").lines, ["a", "b", "c"]);
}

#[test]
fn an_unbounded_number_of_segments_uses_bounded_memory() {
    let (mut scanner, mut output) = (create_scanner("FAIL"), RecordingSink::default());
    scanner.push(b"FAIL", &mut output);
    for _ in 0..200 {
        scanner.push(&b"\r42% done".repeat(1000), &mut output);
        assert!(scanner.get_memory_bytes() < 1024);
    }
    scanner.flush_partial_line(&mut output);
    assert_eq!(output.lines, ["FAIL"]);
}

#[test]
fn a_prompt_is_reported_once() {
    assert_eq!(scan_with_flushes("", &["Continue? ", "", "\x1b[0m", "\r", "\n"]), ["Continue?  (partial)"]);
    assert_eq!(scan_with_flushes("", &["Continue?"]), ["Continue? (partial)"]);
}

#[test]
fn a_line_that_was_flushed_is_still_matched_whole() {
    assert_eq!(scan_with_flushes("^half$", &["hal", "f\n"]), ["half"]);
    assert_eq!(scan_with_flushes("", &["hal", "f\n"]), ["hal (partial)", "half"]);
}

#[test]
fn the_same_prompt_on_a_new_line_is_reported_again() {
    assert_eq!(scan_with_flushes("", &["ok?", "\nok?"]), ["ok? (partial)"; 2]);
}

#[test]
fn a_matching_segment_is_reported_before_its_line_ends() {
    assert_eq!(scan_with_flushes("WARN", &["1%\rWARN\r2%", "\r3%", "\r4%\n"]), ["WARN"]);
}

#[test]
fn only_new_text_without_a_newline_is_a_partial_line() {
    let (mut scanner, mut output) = (create_scanner("never"), RecordingSink::default());
    for (bytes, expected) in [("a\n", false), ("\x1b[0m", false), ("b", true), ("\n", false), ("\rc", true)] {
        scanner.push(bytes.as_bytes(), &mut output);
        assert_eq!(scanner.has_partial_line(), expected, "{bytes:?}");
    }
}

#[test]
fn the_last_line_needs_no_newline() {
    assert_eq!(scan_input("", "a\nb").lines, ["a", "b"]);
}

#[test]
fn last_lines_are_the_last_ten_whether_they_match_or_not() {
    let text = format!("1\n2\n3\n4\n5\n6\n\n7\r\n8\n0%\r\x1b[1m9\n{}\npart", "x".repeat(500));
    let long = "x".repeat(MAX_PREVIEW_BYTES - 3) + "…";
    for chunks in list_chunkings(text.as_bytes()) {
        let mut scanner = Scanner::new(create_filter("", ""), None);
        chunks.into_iter().for_each(|chunk| scanner.push(chunk, &mut RecordingSink::default()));
        assert_eq!(scanner.get_last_lines(), ["2", "3", "4", "5", "6", "7", "8", "9", &long, "part"]);
    }
}
