//! Parses a duration as tools print an age: `3d2h`, `1h 5min`, `About an hour`, `1-02:03:04` or `3分钟`.

use super::cursor::Cursor;

const DAY_SECONDS: i64 = 86_400;
const QUALIFIERS: [&str; 8] = ["about", "almost", "over", "less than", "大约", "约", "不到", "超过"];
const INDEFINITE_COUNTS: [&str; 5] = ["a few", "an", "a", "几", "半"];
const UNITS: [(&[&str], i64); 8] = [
    (&["ms"], 0),
    (&["s", "sec", "secs", "second", "seconds", "秒钟", "秒"], 1),
    (&["m", "min", "mins", "minute", "minutes", "分钟", "分"], 60),
    (&["h", "hr", "hrs", "hour", "hours", "个小时", "小时"], 3600),
    (&["d", "day", "days", "天"], DAY_SECONDS),
    (&["w", "week", "weeks", "周", "星期"], 7 * DAY_SECONDS),
    (&["mo", "month", "months", "个月"], 30 * DAY_SECONDS),
    (&["y", "year", "years", "年"], 365 * DAY_SECONDS),
];

/// Returns whole seconds.
pub(super) fn parse_duration(cursor: &mut Cursor<'_>) -> Option<u64> {
    cursor.try_parse(|cursor| {
        cursor.take_any_word(&QUALIFIERS).inspect(|_| cursor.skip_spaces());
        let mut total = cursor.try_parse(parse_clock).or_else(|| parse_part(cursor))?;
        // The parts of `1h 5min` get smaller, unlike those of two adjacent cells.
        let mut previous = total;
        while let Some(seconds) = cursor.try_parse(|cursor| {
            cursor.take_byte(b",");
            cursor.take_byte(b" ");
            cursor.try_parse(parse_clock).or_else(|| parse_part(cursor)).filter(|seconds| *seconds < previous)
        }) {
            (total, previous) = (total + seconds, seconds);
        }
        Some(total.unsigned_abs())
    })
}

fn parse_part(cursor: &mut Cursor<'_>) -> Option<i64> {
    let count = match cursor.take_number(1..=9) {
        Some(count) => (count, cursor.take_fraction(b".")).0,
        None => cursor.take_any_word(&INDEFINITE_COUNTS).map(|_| 1)?,
    };
    cursor.take_byte(b" ");
    // `128M` is a size.
    if cursor.rest.starts_with(b"M") && !cursor.rest.get(1).is_some_and(u8::is_ascii_alphabetic) {
        return None;
    }
    UNITS.iter().find_map(|(names, seconds)| cursor.take_any_word(names).map(|_| count * seconds))
}

/// `[[days-]hours:]minutes:seconds`.
fn parse_clock(cursor: &mut Cursor<'_>) -> Option<i64> {
    let days = cursor.try_parse(|cursor| cursor.take_number(1..=4).filter(|_| cursor.take_byte(b"-").is_some()));
    let parse_field = |cursor: &mut Cursor<'_>| {
        cursor.take_byte(b":")?;
        cursor.take_number(2..=2).filter(|value| *value < 60)
    };
    let seconds = cursor.take_number(1..=2)? * 60 + parse_field(cursor)?;
    Some(days.unwrap_or(0) * DAY_SECONDS + cursor.try_parse(parse_field).map_or(seconds, |last| seconds * 60 + last))
}
