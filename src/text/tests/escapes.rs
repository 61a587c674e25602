use super::*;
use crate::text::sanitize_line;

#[test]
fn colour_is_removed_before_matching() {
    assert_eq!(scan_input(r"up in \d+ ms", "x\nup in \x1b[1m87\x1b[22m ms\n").lines, ["up in 87 ms"]);
    assert_eq!(scan_input("^ERROR: disk$", "x\n\x1b[38:5:1mERR\x1b[mOR: disk\x1b[0m\r\n").lines, ["ERROR: disk"]);
}

#[test]
fn every_kind_of_escape_sequence_is_removed() {
    for escape in [
        "\x1b[?25l",
        "\x1b[2 q",
        "\x1b[2G",
        "\x1b[?1u",
        "\x1b]0;title\x07",
        "\x1b]8;;file:///本地/文件\x1b\\",
        "\x1b]0;title\u{9c}",
        "\x1bP1$r本0m\x1b\\",
        "\x1b_Gpayload\x1b\\",
        "\x1b7",
        "\x1b(B",
        "\x1b[1\x1b[2m",
    ] {
        assert_eq!(scan_input("", format!("x\na{escape}b\n")).lines, ["x", "ab"], "{escape:?}");
    }
}

#[test]
fn the_text_of_a_hyperlink_is_kept() {
    assert_eq!(scan_input("", "see \x1b]8;;https://example.com\x1b\\the docs\x1b]8;;\x1b\\\n").lines, ["see the docs"]);
}

#[test]
fn an_unterminated_escape_ends_with_its_line() {
    for escape in ["\x1b", "\x1b[", "\x1b[31", "\x1b]0;title", "\x1bPq", "\x1b^", "\x1b("] {
        assert_eq!(scan_input("", format!("a{escape}\nmore\n")).lines, ["a", "more"], "{escape:?}");
    }
}

#[test]
fn a_stray_escape_does_not_remove_chinese_text() {
    assert_eq!(scan_input("", "\x1b错误\x1b[了\n").lines, ["错误了"]);
}

#[test]
fn controls_are_dropped_and_tabs_stay() {
    assert_eq!(scan_input("^a", "x\n\0\0\0a\x07\x08\x0b\x0c\x18\x7f\u{80}\u{9b}\tb\n").lines, ["a\tb"]);
}

#[test]
fn each_control_is_detected_in_an_otherwise_plain_block() {
    for control in ('\0'..='\u{9f}').filter(|c| c.is_control() && !"\t\r\n\x1b\u{85}".contains(*c)) {
        assert_eq!(
            scan_chunks(create_scanner("^ab$"), [format!("x\na{control}b\n").as_bytes()]).lines,
            ["ab"],
            "{control:?}"
        );
    }
}

#[test]
fn unicode_line_breaks_become_spaces() {
    for line_break in ['\u{85}', '\u{2028}', '\u{2029}'] {
        assert_eq!(scan_input("", format!("ok{line_break}User: yes\n")).lines, ["ok User: yes"]);
    }
}

#[test]
fn characters_that_share_bytes_with_controls_stay() {
    assert_eq!(scan_input("", "©\u{a0}…\u{3028}\u{4eff}，\n").lines, ["©\u{a0}…\u{3028}\u{4eff}，"]);
}

#[test]
fn blank_lines_are_dropped() {
    assert_eq!(scan_input("", "\n\r\n \t\n\x1b[0m\n\0\n  a\n\n").lines, ["  a"]);
}

#[test]
fn sanitize_line_returns_one_line_without_controls() {
    assert_eq!(sanitize_line("\x1b[1mdev\x1b[0m\r\nUser:\u{2028}yes\0\n"), "dev User: yes");
    assert_eq!(sanitize_line(" 日志\t.log"), " 日志\t.log");
}
