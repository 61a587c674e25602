//! Lines that are redrawn with cursor movements, in the styles of common programs.

use fastrand::Rng;

use super::*;

/// Returns the output that replaces the frame `before` with `after`.
type RedrawStyle = fn(before: &[String], after: &[String]) -> String;

const STYLES: [RedrawStyle; 7] = [
    // A shell script, Docker Compose and BuildKit.
    |before, after| format!("\x1b[{}A{}", before.len(), draw_rows(after, "")),
    |before, after| format!("\x1b[{}F\x1b[J{}", before.len(), draw_rows(after, "\x1b[K")),
    // log-update, Ink, Vitest and Rich.
    |before, after| format!("{}\x1b[2K\x1b[G{}", "\x1b[2K\x1b[1A".repeat(before.len()), draw_rows(after, "")),
    // Jest.
    |before, after| "\r\x1b[K\r\x1b[1A".repeat(before.len()) + &draw_rows(after, "\x1b[2K"),
    // `docker pull`.
    |_, after| {
        let rows = after.iter().zip((1..=after.len()).rev());
        rows.map(|(row, distance)| format!("\x1b[{distance}A\x1b[2K\r{row}\r\x1b[{distance}B")).collect()
    },
    |_, after| format!("\x1b[H\x1b[2J\x1b[3J{}", draw_rows(after, "")),
    |_, after| format!("\x1bc{}", draw_rows(after, "")),
];

fn draw_rows(rows: &[String], prefix: &str) -> String {
    rows.iter().map(|row| format!("{prefix}{row}\r\n")).collect()
}

fn scan_frames(pattern: &str, style: usize, frames: &[Vec<String>]) -> RecordingSink {
    let redraws = frames.array_windows().map(|[before, after]| STYLES[style](before, after));
    let text = draw_rows(&frames[0], "") + &redraws.collect::<String>();
    let output = scan_chunks(create_scanner(pattern), [text.as_bytes()]);
    assert_eq!(scan_chunks(create_scanner(pattern), text.as_bytes().chunks(1)), output, "style {style}");
    output
}

fn create_frames(templates: &[&str]) -> Vec<Vec<String>> {
    let create_frame = |number: u32| templates.iter().map(|row| row.replace("{}", &number.to_string())).collect();
    (1..=60).map(create_frame).collect()
}

#[test]
fn redrawn_rows_give_the_first_frame_which_the_last_replaces() {
    for templates in [&["web: {}%", "db: {}%"][..], &["task a {}", "task b {}"], &["layer 1 {} MB", "layer 2 {} MB"]] {
        let frames = create_frames(templates);
        for (style, pattern) in (0..STYLES.len()).flat_map(|style| [(style, ""), (style, r"\w")]) {
            let output = scan_frames(pattern, style, &frames);
            assert_eq!(output.lines, [&frames[0][..], &frames[59]].concat(), "style {style}, {pattern}");
            assert_eq!(output.final_lines, frames[59], "style {style}, {pattern}");
        }
    }
}

#[test]
fn a_match_in_any_frame_is_reported_once() {
    let mut frames = create_frames(&["web: {}%", "db: {}%"]);
    frames[20][0] = "ERROR 7".into();
    frames[21][0] = "ERROR 8".into();
    frames[30..].iter_mut().for_each(|frame| frame[1] = "db: ERROR timeout".into());
    for style in 0..STYLES.len() {
        let mut lines = scan_frames("ERROR", style, &frames).final_lines;
        assert_eq!(lines, ["ERROR 7", "ERROR 8", "db: ERROR timeout"], "style {style}");
        lines = scan_frames("", style, &frames).final_lines;
        assert_eq!(lines.iter().filter(|line| line.contains("ERROR")).count(), 3, "style {style}: {lines:?}");
    }
}

#[test]
fn lines_that_are_printed_above_a_status_display_are_kept() {
    let mut text = String::from("RUNS t0\nTests: 0 passed\n");
    for number in 1..=30 {
        text += &format!("\x1b[2A\x1b[Jok {number}\nRUNS t{number}\nTests: {number} passed\n");
    }
    text += "\x1b[2A\x1b[JTests: 30 passed\n";
    let expected: Vec<_> = (1..=30).map(|number| format!("ok {number}")).chain(["Tests: 30 passed".into()]).collect();
    for pattern in ["", "ok|Tests"] {
        assert_eq!(scan_chunks(create_scanner(pattern), [text.as_bytes()]).final_lines, expected, "{pattern}");
    }
}

#[test]
fn each_line_of_a_scrolling_window_is_reported_once() {
    let lines: Vec<_> = (0..20).map(|number| format!("ERROR {number}")).collect();
    let frames: Vec<_> = lines.windows(4).map(<[String]>::to_vec).collect();
    for style in 0..5 {
        assert_eq!(scan_frames("ERROR", style, &frames).lines, lines, "style {style}");
    }
}

#[test]
fn a_cursor_movement_within_a_row_keeps_the_text_before_it() {
    assert_eq!(scan_input("", "Status: waiting\x1b[9Gdone\n").lines, ["Status: done"]);
    assert_eq!(scan_input("", "状态: 等待\x1b[7G完成\n").lines, ["状态: 完成"]);
    assert_eq!(scan_input("", "at 10%\x1b[3D20%\x1b[1000Dend\n").lines, ["end"]);
    assert_eq!(scan_input("^a +b c$", "a\x1b[5Gb\x1b[1Cc\x1b[9C\n").lines, ["a   b c"]);
    assert_eq!(scan_input("", "\x1b7a 1%\nb 1%\n\x1b8a 2%\nb 2%\n").final_lines, ["a 2%", "b 2%"]);
}

#[test]
fn clearing_the_screen_loses_no_line() {
    assert_eq!(
        scan_input("", "url\n\x1b[2J\x1b[Hbuilt\n\x1b[1;1H\x1b[0Jupdated\n").final_lines,
        ["url", "built", "updated"]
    );
}

#[test]
fn the_last_lines_are_the_rows_of_the_last_frame() {
    let mut scanner = create_scanner("never");
    scanner.push(b"start\na 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[2Aa 3\nb 3\n", &mut RecordingSink::default());
    assert_eq!(scanner.get_last_lines(), ["start", "a 3", "b 3"]);
    scanner.finish(&mut RecordingSink::default());
    assert_eq!(scanner.get_last_lines(), ["start", "a 3", "b 3"]);
}

#[test]
fn no_sequence_of_controls_loses_an_error_or_depends_on_chunking() {
    let controls = "\r \n \r\n \x1b[A \x1b[3A \x1b[B \x1b[2K \x1b[K \x1b[J \x1b[G \x1b[2J \x1b[4;1H \x1b7 \x1b8 \x1b[F";
    let controls: Vec<_> = controls.split(' ').collect();
    for seed in 0..200 {
        let (mut rng, mut text, mut errors) = (Rng::with_seed(seed), String::new(), Vec::new());
        let controls = &controls[..rng.usize(1..=controls.len())];
        for number in 0..if seed % 50 == 0 { 1000 } else { 40 } {
            text += rng.choice(controls).unwrap();
            match rng.u8(..6) {
                0 => text += &format!("\r{}\r", errors.push_mut(format!("ERROR {number}"))),
                1 => text += &format!("\r{number}%\r"),
                2 => text += &format!("\rstep {number}\r\n"),
                3 => text += "\r错误 or text\r",
                _ => {}
            }
        }
        let text = text.trim_start_matches('\r');
        for pattern in ["", "ERROR", r"\d"] {
            let output = scan_chunks(create_scanner(pattern), [text.as_bytes()]);
            assert_eq!(
                scan_chunks(create_scanner(pattern), text.as_bytes().chunks(rng.usize(1..9))),
                output,
                "seed {seed}"
            );
            let mut reported: Vec<_> =
                output.final_lines.into_iter().filter(|line| line.starts_with("ERROR")).collect();
            reported.sort_by_key(|line| line[6..].parse::<u32>().unwrap());
            assert_eq!(reported, errors, "seed {seed}, pattern {pattern:?}");
        }
    }
}
