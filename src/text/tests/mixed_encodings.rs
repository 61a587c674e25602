use super::*;

/// Each of `writes` is an encoding's label and a text. Returns the output, which must not depend on whether the writes
/// are read together.
#[track_caller]
fn scan_writes(writes: &[(&str, &str)]) -> RecordingSink {
    let chunks: Vec<_> = writes.iter().map(|(label, text)| encode_text(text, label)).collect();
    let output = scan_chunks(create_scanner(""), chunks.iter().map(Vec::as_slice));
    assert_eq!(scan_chunks(create_scanner(""), [&chunks.concat()[..]]), output);
    output
}

#[test]
fn utf8_lines_that_are_appended_to_utf16_are_decoded_and_reported() {
    for (label, expected) in [("utf-16le", "UTF-16LE"), ("utf-16be", "UTF-16BE")] {
        for line in ["ERROR x", "ERROR xy", "错误：磁盘已满", "2027-01-08 10:00:00 ERROR the disk is full"] {
            for line_end in ["\n", "\r\n"] {
                let output = scan_writes(&[(label, "\u{feff}old\r\n"), ("utf-8", &format!("{line}{line_end}"))]);
                assert_eq!(output.lines, ["old", line]);
                assert_eq!(output.warnings, [ScanWarning::MixedEncodings { expected, found: "UTF-8" }]);
            }
        }
    }
}

#[test]
fn utf16_lines_that_are_appended_to_utf8_are_decoded_and_reported() {
    for old in ["old", "older!"] {
        for line in ["ERROR é", "错误：磁盘已满", "上传失败", "文件上传 failed", "x"] {
            for bom in ["", "\u{feff}"] {
                let output = scan_writes(&[("utf-8", &format!("{old}\n")), ("utf-16le", &format!("{bom}{line}\r\n"))]);
                assert_eq!(output.lines, [old, line]);
                assert_eq!(output.warnings, [ScanWarning::MixedEncodings { expected: "UTF-8", found: "UTF-16LE" }]);
            }
        }
    }
}

#[test]
fn the_encoding_may_change_at_every_line() {
    let writes = [("utf-16le", "\u{feff}first\r\n"), ("utf-8", "second\n"), ("utf-16le", "third 三\r\n")];
    let output = scan_writes(&[&writes[..], &[("utf-8", "fourth 四\r\n"), ("utf-16le", "第五\r\n")]].concat());
    assert_eq!((output.lines.join("|"), output.warnings.len()), ("first|second|third 三|fourth 四|第五".into(), 1));
}

#[test]
fn utf16_after_an_unterminated_line_leaves_earlier_lines_intact() {
    for partial in ["part ", "parts "] {
        let output = scan_writes(&[("utf-8", &format!("one\ntwo\n{partial}")), ("utf-16le", "ERROR 三\r\n")]);
        assert_eq!(output.lines, ["one", "two", &format!("{partial}ERROR 三")]);
    }
}

#[test]
fn utf16_without_a_bom_is_decoded_without_a_warning() {
    for label in ["utf-16le", "utf-16be"] {
        let output = scan_writes(&[(label, "ERROR one\r\nERROR 二\r\n")]);
        assert_eq!((output.lines.join("|"), output.warnings), ("ERROR one|ERROR 二".into(), vec![]));
    }
}

#[test]
fn utf16_that_resembles_utf8_is_not_a_change_of_encoding() {
    for label in ["utf-16le", "utf-16be"] {
        for line in ["上传", "本月上传", "《本》", "ਸਤ ਸ੍ਰੀ", "あいうえお上", "😊"] {
            let output = scan_input("", encode_text(&format!("\u{feff}{line}\n{line}\r\n"), label));
            assert_eq!((output.lines, output.warnings), (vec![line.into(); 2], vec![]));
        }
    }
}

#[test]
fn nul_bytes_in_utf8_are_not_a_change_of_encoding() {
    let output = scan_input("", "a\n\0\0\0\0ERROR one\n./a\0./b\0\n\0\0");
    assert_eq!((output.lines.join("|"), output.warnings), ("a|ERROR one|./a./b".into(), vec![]));
}

#[test]
fn reading_may_start_after_an_odd_number_of_utf8_bytes() {
    let scanner = Scanner::starting_at(create_filter("", ""), None, b"\xFF\xFEa\0", 15);
    assert_eq!(scan_chunks(scanner, [&encode_text("ERROR 三\r\n", "utf-16le")[..]]).lines, ["ERROR 三"]);
}
