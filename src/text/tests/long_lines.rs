use super::*;
use crate::text::scan::long_line::{OVERLAP_BYTES, WINDOW_BYTES};

/// `text` is too long to split at every offset, so this compares two chunk sizes.
#[track_caller]
fn scan_long_line(pattern: &str, exclude: &str, text: &str) -> RecordingSink {
    let filter = create_filter(pattern, exclude);
    let scan = |size| scan_chunks(Scanner::new(filter.clone(), None), text.as_bytes().chunks(size));
    let whole = scan(text.len());
    assert_eq!(scan(4099), whole);
    whole
}

#[track_caller]
fn assert_no_match(pattern: &str, exclude: &str, text: &str) {
    let output = RecordingSink { text: String::new(), ..scan_long_line(pattern, exclude, text) };
    assert_eq!(output, RecordingSink::default(), "{pattern}");
}

fn create_padding(bytes: usize) -> String {
    "x".repeat(bytes)
}

#[test]
fn a_ten_megabyte_line_is_reported_once_around_its_first_match() {
    let half = create_padding(5_000_000);
    let output = scan_long_line(r"NEEDLE\d", "", &format!("{half}NEEDLE1{half}NEEDLE2\nNEEDLE3\n"));
    assert_eq!(output.lines, [format!("…{}NEEDLE1{}…", create_padding(43), create_padding(44)), "NEEDLE3".into()]);
}

#[test]
fn a_match_across_any_window_boundary_is_found_whole() {
    for boundary in [WINDOW_BYTES - OVERLAP_BYTES, WINDOW_BYTES - OVERLAP_BYTES / 2, WINDOW_BYTES] {
        for start in boundary - 8..boundary + 2 {
            let text = format!("{}错1234{}", create_padding(start), create_padding(OVERLAP_BYTES * 2));
            assert_eq!(scan_long_line(r"错\d+", "", &text).matches, ["错1234"], "{start}");
        }
    }
}

#[test]
fn anchors_match_only_at_the_ends_of_the_line() {
    let text = format!("A{}Z\n", "xx ".repeat(WINDOW_BYTES / 2));
    for pattern in ["^[x ]", "[x ]$", "[^ -~]"] {
        assert_no_match(pattern, "", &text);
        assert_eq!(scan_long_line("", pattern, &text).lines.len(), 1, "{pattern}");
    }
    assert_eq!(scan_long_line("^A", "", &text).matches, ["A"]);
    assert_eq!(scan_long_line("Z$", "", &text).matches, ["Z"]);
}

#[test]
fn a_window_boundary_is_not_a_word_boundary() {
    for shift in 0..4 {
        let text = create_padding(shift) + &"abb ".repeat(WINDOW_BYTES / 3);
        assert_no_match(r"\bb|a\b", "", &text);
    }
}

#[test]
fn a_match_may_extend_to_a_window_boundary() {
    let text = format!("{0}NEEDLE{0}", create_padding(WINDOW_BYTES));
    for pattern in ["^.*NEEDLE", "NEEDLE.*$"] {
        assert!(scan_long_line(pattern, "", &text).matches[0].contains("NEEDLE"));
    }
}

#[test]
fn exclude_applies_to_the_whole_line() {
    for text in ["NEEDLE{}ok", "ok{}NEEDLE", "NEEDLE{}ok{}"] {
        assert_no_match("NEEDLE", "ok", &text.replace("{}", &create_padding(WINDOW_BYTES * 2)));
    }
}

#[test]
fn without_a_pattern_the_start_of_a_long_line_is_reported() {
    let output = scan_long_line("", "", &format!("start{}\n", "错".repeat(WINDOW_BYTES)));
    assert_eq!(output.lines, [format!("start{}…", "错".repeat(30))]);
}

#[test]
fn an_unbounded_line_is_reported_once_in_bounded_memory_that_is_freed() {
    let (mut scanner, mut output) = (create_scanner("NEEDLE"), RecordingSink::default());
    scanner.push(format!("start{}NEEDLE", create_padding(WINDOW_BYTES)).as_bytes(), &mut output);
    for _ in 0..40 {
        scanner.flush_partial_line(&mut output);
        scanner.push(create_padding(50_000).as_bytes(), &mut output);
        assert!(scanner.get_memory_bytes() <= 2 * WINDOW_BYTES + 1);
    }
    scanner.push(b"\n", &mut output);
    assert_eq!(output.lines, [format!("…{}NEEDLE (partial)", create_padding(91))]);
    assert_eq!(scanner.get_memory_bytes(), 0);
    assert!(scanner.get_last_lines()[0].starts_with("startx"));
}
