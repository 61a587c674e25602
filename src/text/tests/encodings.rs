use super::*;

const UNDECODABLE: ScanWarning = ScanWarning::Undecodable { encoding: "UTF-8" };

#[track_caller]
fn scan_with_encoding(label: &str, pattern: &str, bytes: &[u8]) -> RecordingSink {
    let filter = create_filter(pattern, "");
    scan_all_chunkings(|| Scanner::new(filter.clone(), Encoding::for_label(label)), bytes)
}

#[track_caller]
fn scan_from_offset(offset: usize, head: &[u8], file: &[u8]) -> RecordingSink {
    scan_all_chunkings(|| Scanner::starting_at(create_filter("", ""), None, head, offset as u64), &file[offset..])
}

#[test]
fn a_bom_is_not_part_of_the_line() {
    assert_eq!(scan_input("^ERROR", b"\xEF\xBB\xBFERROR").lines, ["ERROR"]);
    assert_eq!(scan_input("^ERROR", "ok\n\u{feff}ERROR appended\n").lines, ["ERROR appended"]);
}

#[test]
fn a_bom_overrides_the_encoding_parameter() {
    for label in ["utf-8", "utf-16le", "utf-16be"] {
        let output = scan_with_encoding("gbk", "^错误", &encode_text("\u{feff}错误 上\u{a00}\u{100}😀\r\n", label));
        assert_eq!((output.lines, output.warnings), (vec!["错误 上\u{a00}\u{100}😀".into()], vec![]));
    }
}

#[test]
fn utf16_is_decoded_when_starting_at_the_end_of_the_file() {
    let file = encode_text("\u{feff}old\r\nERROR 上\r\n", "utf-16le");
    assert_eq!(scan_from_offset(12, &file[..4], &file).lines, ["ERROR 上"]);
}

#[test]
fn utf16_stays_aligned_when_starting_at_an_odd_offset() {
    for label in ["utf-16le", "utf-16be"] {
        let file = encode_text("\u{feff}old\nERROR 上\n", label);
        assert_eq!(scan_from_offset(5, &file[..4], &file).lines, ["d", "ERROR 上"]);
    }
}

#[test]
fn starting_inside_the_bom_loses_nothing() {
    for (label, bom_len) in [("utf-8", 3), ("utf-16le", 2), ("utf-16be", 2)] {
        let file = encode_text("\u{feff}上\n", label);
        for offset in 0..=bom_len {
            for head in [&file[..offset], &file[..4]] {
                let output = scan_from_offset(offset, head, &file);
                assert_eq!((output.lines, output.warnings), (vec!["上".into()], vec![]), "{label} at {offset}");
            }
        }
    }
}

#[test]
fn starting_inside_a_character_reports_no_warning() {
    for label in ["utf-8", "utf-16le"] {
        let file = encode_text("\u{feff}a😀\nnext\n", label);
        for offset in 5..8 {
            let output = scan_from_offset(offset, &file[..4], &file);
            assert_eq!((output.lines.last().unwrap().as_str(), output.warnings), ("next", vec![]));
        }
    }
}

#[test]
fn the_start_of_a_bom_alone_is_text() {
    assert_eq!(scan_with_encoding("latin1", "", b"\xEF\xBB").lines, ["ï»"]);
    assert_eq!(scan_with_encoding("latin1", "", b"\xFF\nb\n").lines, ["ÿ", "b"]);
}

#[test]
fn undecodable_bytes_are_replaced_and_reported_once() {
    let output = scan_input("ERROR", b"caf\xE9 ERROR\nagain \xFF\n");
    assert_eq!((output.lines, output.warnings), (vec!["caf\u{fffd} ERROR".into()], vec![UNDECODABLE]));
}

#[test]
fn a_wrong_encoding_is_reported_even_if_nothing_matches() {
    let output = scan_input("错误", b"ok\n\xB4\xED\xCE\xF3\nok\n");
    assert_eq!((output.lines, output.warnings), (vec![], vec![UNDECODABLE]));
}

#[test]
fn a_literal_replacement_character_is_not_an_error() {
    assert_eq!(scan_input("", "a\n\u{fffd}\n").warnings, []);
}

#[test]
fn an_incomplete_last_character_is_undecodable() {
    let output = scan_input("", b"a\xE4\xB8");
    assert_eq!((output.lines, output.warnings), (vec!["a\u{fffd}".into()], vec![UNDECODABLE]));
}

#[test]
fn the_parameter_names_any_whatwg_encoding() {
    assert_eq!(scan_with_encoding("gbk", "错误", b"\xB4\xED\xCE\xF3").lines, ["错误"]);
    for label in ["GB18030", "sjis", "big5", "euc-kr", "iso-2022-jp", "utf-16le", "utf-16be"] {
        assert_eq!(scan_with_encoding(label, "^上表$", &encode_text("a\n上表\nb\n", label)).lines, ["上表"], "{label}");
    }
}

#[test]
fn a_label_that_cannot_decode_text_is_rejected() {
    assert_eq!(Encoding::for_label(" Latin1 ").map(Encoding::name), Some("windows-1252"));
    assert_eq!(["utf-9", "", "iso-2022-kr"].map(Encoding::for_label), [None; 3]);
}

#[test]
fn buffered_bytes_are_those_since_the_last_newline() {
    for label in ["utf-8", "gbk", "utf-16le", "utf-16be"] {
        let partial_line = "上\u{100}\u{a00}\u{100}\r\x1b[1";
        for chunks in list_chunkings(&encode_text(&format!("a\nb\r\n{partial_line}"), label)) {
            let mut scanner = Scanner::new(create_filter("", ""), Encoding::for_label(label));
            chunks.into_iter().for_each(|chunk| scanner.push(chunk, &mut RecordingSink::default()));
            assert_eq!(scanner.get_buffered_bytes(), encode_text(partial_line, label).len() as u64, "{label}");
        }
    }
}

#[test]
fn a_scanner_can_be_finished_twice() {
    let (mut scanner, mut output) = (create_scanner(""), RecordingSink::default());
    scanner.push(b"a", &mut output);
    scanner.finish(&mut output);
    scanner.finish(&mut output);
    assert_eq!((output.lines, scanner.get_buffered_bytes()), (vec!["a".into()], 0));
}
