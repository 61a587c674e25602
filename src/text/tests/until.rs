use super::*;
use crate::text::scan::long_line::WINDOW_BYTES;

fn create_until_filter(pattern: &str, exclude: &str, until: &str) -> Arc<Filter> {
    Arc::new(Filter { until: compile_pattern(until), ..Arc::into_inner(create_filter(pattern, exclude)).unwrap() })
}

#[test]
fn until_passes_regardless_of_pattern_and_exclude() {
    for pattern in ["ERROR", "ERROR|ready", ""] {
        let filter = create_until_filter(pattern, "ready|x", r"ready \d");
        let output = scan_all_chunkings(|| Scanner::new(filter.clone(), None), "x\nERROR a\nready 1\nERROR b\nready 2");
        assert_eq!(output.lines, ["ERROR a", "ready 1 (until)", "ERROR b", "ready 2 (until)"]);
        assert_eq!(output.matches[1], "ready 1");
    }
}

#[test]
fn a_later_segment_does_not_replace_an_until_match() {
    let filter = create_until_filter("%", "", "ready");
    let output = scan_all_chunkings(|| Scanner::new(filter.clone(), None), "x\n1%\rready\r2%\r3%\r4%\n");
    assert_eq!(output.lines, ["1%", "ready (until)", "4%"]);
}

#[test]
fn a_partial_line_is_reported_as_until_once_even_if_it_was_reported_before() {
    let output = scan_filter_with_flushes(create_until_filter("", "", "ready"), &["re", "ady", " now", "\n"]);
    assert_eq!(output, ["re (partial)", "ready (partial) (until)"]);
}

#[test]
fn until_is_found_anywhere_in_a_long_line() {
    for text in ["ready{}ERROR{}ok", "ERROR{}ready{}", "ok{}{}ready", "ok{}ready{}ERROR"] {
        let text = text.replace("{}", &" ".repeat(WINDOW_BYTES));
        let output =
            scan_chunks(Scanner::new(create_until_filter("ERROR", "ok", "ready"), None), text.as_bytes().chunks(4099));
        assert_eq!(output.matches, ["ready"]);
        assert!(output.lines[0].ends_with("(until)"));
    }
}

#[test]
fn a_step_limit_of_until_is_reported() {
    let backtracking_line = "a".repeat(60) + "!ab";
    let scanner = Scanner::new(create_until_filter("never", "", r"^(a|aa)+\1b$"), None);
    let output = scan_chunks(scanner, [format!("x\n{backtracking_line}\naab\n").as_bytes()]);
    assert_eq!(output.warnings, [ScanWarning::StepLimit]);
    assert_eq!(output.lines, ["aab (until)"]);
}
