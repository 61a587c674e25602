use super::*;

#[test]
fn a_line_that_fits_is_unchanged() {
    assert_eq!(truncate_around_match(&Line::new("abc", 1..2), 3), "abc");
}

#[test]
fn a_long_line_is_truncated_around_its_match() {
    let text = "abcdefghijklmnopqrstuvwxyz";
    assert_eq!(truncate_around_match(&Line::new(text, 0..0), 10), "abcdefg…");
    assert_eq!(truncate_around_match(&Line::new(text, 12..14), 10), "…lmno…");
    assert_eq!(truncate_around_match(&Line::new(text, 25..26), 10), "…tuvwxyz");
    assert_eq!(truncate_around_match(&Line::new(text, 10..26), 10), "…klmn…");
}

#[test]
fn a_window_has_ellipses_even_if_it_fits() {
    assert_eq!(
        truncate_around_match(
            &Line { is_truncated_start: true, is_truncated_end: true, ..Line::new("abc", 0..1) },
            100
        ),
        "…abc…"
    );
}

#[test]
fn a_truncated_line_always_fits_and_contains_any_match_that_can_fit() {
    let text = "a错😀bcdé误efghi😀jk";
    for (offset, matched) in text.char_indices() {
        for (is_truncated_start, is_truncated_end) in [(false, false), (false, true), (true, false), (true, true)] {
            let line =
                Line { is_truncated_start, is_truncated_end, ..Line::new(text, offset..offset + matched.len_utf8()) };
            for max_bytes in 0..40 {
                let truncated = truncate_around_match(&line, max_bytes);
                assert!(truncated.len() <= max_bytes);
                assert!(truncated.contains(matched) || max_bytes < matched.len_utf8() + 6, "{truncated} {line:?}");
            }
        }
    }
}
