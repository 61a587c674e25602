//! Splits the pipe's bytes into NUL-terminated JSON messages.

use std::io::{self, BufRead, Read};

/// Reads one message as valid UTF-8. A message over `limit` bytes is skipped and returned as empty. None at EOF.
pub(super) fn read_message(pipe: &mut impl BufRead, limit: u64) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    pipe.take(limit + 1).read_until(0, &mut bytes)?;
    if bytes.pop_if(|last| *last == 0).is_none() {
        let is_oversized = bytes.len() as u64 > limit;
        return Ok((is_oversized && pipe.skip_until(0)? > 0).then(String::new));
    }
    replace_lone_surrogates(&mut bytes);
    Ok(Some(String::from_utf8_lossy_owned(bytes)))
}

/// Chrome writes a JavaScript string's lone surrogates as `\u` escapes, which serde_json rejects.
fn replace_lone_surrogates(json: &mut [u8]) {
    let parse_escape = |json: &[u8], index: usize| {
        let digits = json.get(index..index + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut index = 0;
    while let Some(offset) = json.get(index..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        index += offset;
        match (parse_escape(json, index), parse_escape(json, index + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => index += 6,
            (Some(0xD800..0xE000), _) => json[index..index + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        index += 2;
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    fn read_messages(bytes: &[u8], buffer_size: usize, limit: u64) -> Vec<String> {
        let mut pipe = BufReader::with_capacity(buffer_size, bytes);
        std::iter::from_fn(|| read_message(&mut pipe, limit).unwrap()).collect()
    }

    #[test]
    fn an_oversized_message_is_skipped_and_an_unterminated_one_is_eof() {
        for buffer_size in 1..12 {
            assert_eq!(read_messages(b"abcd\0abcde\0abcdefghi\0ok\0part", buffer_size, 4), ["abcd", "", "", "ok"]);
        }
    }

    #[test]
    fn any_javascript_string_reads_as_its_lossy_form() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let alphabet = [0xD83D, 0xDE00, 0xDBFF, 0xDC00, 0x5C, 0x75, 0x64, 0x38, 0x30, 0x4E0A, 0];
            let units: Vec<u16> = (0..random.usize(..12)).map(|_| random.choice(alphabet).unwrap()).collect();
            let escape = |unit: &u16| match *unit {
                0x5C => "\\\\".into(),
                0x20..0x7F => char::from(*unit as u8).to_string(),
                unit => format!("\\u{unit:04x}"),
            };
            let json = format!("\"{}\"\0", units.iter().map(escape).collect::<String>());
            let decoded: String =
                serde_json::from_str(&read_messages(json.as_bytes(), random.usize(1..9), 1000)[0]).unwrap();
            assert_eq!(decoded, String::from_utf16_lossy(&units));
        }
    }
}
