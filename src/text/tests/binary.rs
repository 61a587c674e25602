use fastrand::Rng;

use super::*;

fn generate_data(seed: u64, byte_count: usize) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    (0..byte_count).map(|_| rng.u8(..)).collect()
}

fn scan_bytes(pattern: &str, bytes: &[u8]) -> RecordingSink {
    scan_chunks(create_scanner(pattern), [bytes])
}

#[test]
fn a_binary_file_gives_one_warning_and_no_lines() {
    let help = "Usage: tool [OPTION]...\n".repeat(100);
    for seed in 0..30 {
        let data = generate_data(seed, 3000);
        let executable =
            [b"\x7FELF\x02\x01\x01\0\0\0\0\x03\0>\0\x10", &data[..], b"\0", help.as_bytes(), b"\0\0"].concat();
        for bytes in [&data, &executable, &[b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", &data[..]].concat()] {
            let output = scan_chunks(create_scanner(""), bytes.chunks(1000));
            assert_eq!((output.lines, output.warnings), (vec![], vec![ScanWarning::Binary]), "seed {seed}");
        }
    }
}

#[test]
fn text_around_and_inside_binary_data_matches() {
    for seed in 0..30 {
        let data = generate_data(seed, 2000);
        let parts = [b"ok\nERROR before: ", &data[..], b"\0ERROR inside\0", &data[..], b"\0ERROR after\n"];
        let (mut scanner, mut output) = (create_scanner("ERROR [a-z]+"), RecordingSink::default());
        parts.concat().chunks(4030).for_each(|chunk| scanner.push(chunk, &mut output));
        assert_eq!(output.matches, ["ERROR before", "ERROR inside", "ERROR after"], "seed {seed}");
        assert_eq!((scanner.get_buffered_bytes(), output.warnings), (0, vec![ScanWarning::Binary]));
    }
}

#[test]
fn without_a_pattern_the_lines_of_a_log_survive_binary_data() {
    let data = generate_data(1, 2000);
    let bytes = [b"first\n", &data[..], b"\0\nmiddle\n\0", &data[..], b"\0\nlast\n"].concat();
    assert_eq!(scan_bytes("", &bytes).lines, ["first", "middle", "last"]);
}

#[test]
fn damaged_text_and_other_encodings_are_not_binary() {
    let chinese = "错误：数据库连接失败，正在重试第三次，请稍后再试。丁七丄且丐丑\n".repeat(20);
    let samples = [
        b"a\n\0\0\0\0ERROR \xFF\xFE\xE9 b\0c\n".to_vec(),
        b"8=FIX.4.2\x0135=D\x0158=caf\xE9\x01\n".repeat(20),
        encode_text(&chinese, "gbk"),
        encode_text(&format!("\u{feff}{chinese}"), "utf-16le"),
        encode_text(&format!("log {chinese}"), "utf-16le"),
        [b"plain\n".to_vec(), encode_text(&format!("\u{feff}{chinese}"), "utf-16le")].concat(),
        [b"plain\n".to_vec(), encode_text(&chinese.replace('\n', "\r\n"), "utf-16le")].concat(),
    ];
    for bytes in samples {
        let output = scan_bytes("", &bytes);
        assert!(output.lines.len() > 1 && !output.warnings.contains(&ScanWarning::Binary), "{output:?}");
    }
}

#[test]
fn a_log_line_that_quotes_raw_bytes_is_text() {
    let request = b"10.0.0.1 bad request \x16\x03\x01\x02\0\x01\xFC\x05 from peer\n";
    let bytes = [&request[..], b"ERROR caf\xE9 closed\n  detail\n", request, request, b"ok\n"].concat();
    assert_eq!(scan_bytes("", &bytes).lines.len(), 6);
    assert_eq!(scan_bytes("request.*peer", &bytes).matches.len(), 3);
    assert_eq!(scan_bytes("^ERROR.*closed", &bytes).lines, ["ERROR caf\u{FFFD} closed", "  detail (context)"]);

    let bytes = [&request[..], &encode_text("10:00:00 错误\n", "gbk"), request].concat();
    let scanner = Scanner::new(create_filter("错误", ""), Encoding::for_label("gbk"));
    assert_eq!(scan_chunks(scanner, [&bytes[..]]).lines, ["10:00:00 错误"]);
}
