//! Finds the time at which a log line was written, and not another time that its message mentions.

use super::cursor::Cursor;
use super::timestamp::{LogTime, parse_epoch, parse_timestamp};

/// A timestamp that is not a field starts within this many bytes, after a host, a level or a container's name.
const MAX_PREFIX_BYTES: usize = 128;
/// More lower-case words than this are a message.
const MAX_PREFIX_WORDS: usize = 1;
const RECORD_TIME_KEYS: [&str; 12] = [
    "time",
    "ts",
    "timestamp",
    "t",
    "date",
    "datetime",
    "asctime",
    "eventTime",
    "event_time",
    "timeMillis",
    "timeUnixNano",
    "__REALTIME_TIMESTAMP",
];

/// Whether a JSON or logfmt field named `key` is the time of its record.
pub(super) fn is_record_time_key(key: &[u8]) -> bool {
    RECORD_TIME_KEYS.iter().any(|known| key.eq_ignore_ascii_case(known.as_bytes()))
}

pub(super) fn find_log_time(line: &[u8]) -> Option<LogTime> {
    match line.first()? {
        b'{' => find_field_time(line),
        b' ' | b'\t' => parse_timestamp(&mut Cursor { rest: line.trim_ascii_start() }),
        _ => parse_leading_number(line).or_else(|| find_prefix_time(line)).or_else(|| find_field_time(line)),
    }
}

/// An epoch time, or the kernel's `[  123.456789]`.
fn parse_leading_number(line: &[u8]) -> Option<LogTime> {
    let mut cursor = Cursor { rest: line };
    let has_bracket = cursor.take_byte(b"[").is_some();
    parse_epoch(&mut cursor).or_else(|| {
        cursor.skip_spaces();
        let seconds = cursor.take_number(1..=9).filter(|_| has_bracket && cursor.rest.get(7) == Some(&b']'))?;
        let millis = seconds * 1000 + cursor.take_fraction(b".");
        cursor.take_byte(b"]").map(|_| LogTime::from_unix_millis(millis))
    })
}

fn find_prefix_time(line: &[u8]) -> Option<LogTime> {
    let (mut offset, mut word_count) = (0, 0);
    for token in line.split(|byte| matches!(byte, b' ' | b'\t' | b'[' | b'(' | b'|' | b'>' | b',')) {
        if offset > MAX_PREFIX_BYTES || word_count > MAX_PREFIX_WORDS {
            break;
        }
        if let Some(time) = parse_timestamp(&mut Cursor { rest: &line[offset..] }) {
            return Some(time);
        }
        word_count += usize::from(!token.is_empty() && token.iter().all(u8::is_ascii_lowercase));
        offset += token.len() + 1;
    }
    None
}

fn find_field_time(line: &[u8]) -> Option<LogTime> {
    memchr::memchr2_iter(b':', b'=', line).find_map(|offset| {
        let before = if line[offset] == b':' { line[..offset].strip_suffix(b"\"")? } else { &line[..offset] };
        let key = before.rsplit(|byte| matches!(byte, b' ' | b'"' | b'@' | b'$' | b':' | b'=')).next()?;
        let mut cursor = Cursor { rest: line[offset + 1..].trim_ascii_start() };
        cursor.take_byte(b"\"");
        is_record_time_key(key).then(|| parse_epoch(&mut cursor).or_else(|| parse_timestamp(&mut cursor)))?
    })
}
