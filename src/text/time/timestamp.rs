//! Parses one timestamp, whose format is not known in advance.

use super::cursor::Cursor;

const MONTHS: [&str; 24] = [
    "Jan",
    "Feb",
    "Mar",
    "Apr",
    "May",
    "Jun",
    "Jul",
    "Aug",
    "Sep",
    "Oct",
    "Nov",
    "Dec",
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 14] = [
    "Mon",
    "Tue",
    "Wed",
    "Thu",
    "Fri",
    "Sat",
    "Sun",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
/// They are skipped and not applied, because several name more than one offset.
const ZONE_NAMES: [&str; 22] = [
    "UTC", "GMT", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT", "CET", "CEST", "EET", "EEST", "BST", "IST",
    "JST", "KST", "HKT", "SGT", "AEST", "AEDT",
];
/// From 2001 to 2039.
const EPOCH_SECONDS: std::ops::Range<i64> = 1_000_000_000..2_200_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LogDate {
    /// Year, month and day.
    Full([i64; 3]),
    /// Three numbers as written, such as `01/02/03`, whose order only the neighbouring dates show.
    Ambiguous([i64; 3]),
    MonthDay(i64, i64),
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LogTime {
    pub date: LogDate,
    /// From the start of `date` in UTC, so it may be negative or exceed a day.
    pub millis: i64,
}

impl LogTime {
    pub(super) fn from_unix_millis(millis: i64) -> Self {
        Self { date: LogDate::Full([1970, 1, 1]), millis }
    }
}

/// A time of day, with or without a date before it.
pub(super) fn parse_timestamp(cursor: &mut Cursor<'_>) -> Option<LogTime> {
    if cursor.rest.first()?.is_ascii_digit() {
        return cursor
            .try_parse(|cursor| parse_numeric_date(cursor).and_then(|date| parse_after_date(cursor, date)))
            .or_else(|| cursor.try_parse(parse_named_timestamp))
            .or_else(|| cursor.try_parse(parse_compact_timestamp))
            .or_else(|| cursor.try_parse(|cursor| parse_time_of_day(cursor, LogDate::Missing)));
    }
    if !cursor.rest[0].is_ascii_uppercase() {
        return None;
    }
    cursor.try_parse(parse_glog_timestamp).or_else(|| cursor.try_parse(parse_named_timestamp))
}

/// Seconds, milliseconds, microseconds or nanoseconds. Any number can look like one, so the caller checks its context.
pub(super) fn parse_epoch(cursor: &mut Cursor<'_>) -> Option<LogTime> {
    cursor.try_parse(|cursor| {
        let digit_count = cursor.count_digits();
        let (number, fraction) = (cursor.take_number(10..=19)?, cursor.take_fraction(b"."));
        let millis = match digit_count {
            10 => number * 1000 + fraction,
            13 | 16 | 19 => number / 10_i64.pow(digit_count as u32 - 13),
            _ => return None,
        };
        (cursor.is_at_word_end() && EPOCH_SECONDS.contains(&(millis / 1000))).then(|| LogTime::from_unix_millis(millis))
    })
}

fn to_month_day(month: i64, day: i64) -> Option<LogDate> {
    ((1..=12).contains(&month) && (1..=31).contains(&day)).then_some(LogDate::MonthDay(month, day))
}

fn to_full_date(year: i64, month: i64, day: i64) -> Option<LogDate> {
    to_month_day(month, day).filter(|_| (1970..2200).contains(&year)).map(|_| LogDate::Full([year, month, day]))
}

/// `2027-01-02`, `17/06/09`, `02.01.2027`, `01-02`, `2027年1月2日` or `1月2日`.
fn parse_numeric_date(cursor: &mut Cursor<'_>) -> Option<LogDate> {
    let first = cursor.take_number(1..=4)?;
    let parse_chinese_day = |cursor: &mut Cursor<'_>| {
        cursor.take_text("月")?;
        cursor.take_number(1..=2).filter(|_| cursor.take_text("日").is_some())
    };
    if cursor.take_text("年").is_some() {
        return to_full_date(first, cursor.take_number(1..=2)?, parse_chinese_day(cursor)?);
    }
    let Some(separator) = cursor.take_byte(b"-/.") else { return to_month_day(first, parse_chinese_day(cursor)?) };
    let second = cursor.take_number(1..=2)?;
    if cursor.take_byte(&[separator]).is_none() {
        return to_month_day(first, second).filter(|_| separator == b'-');
    }
    let third = cursor.take_number(1..=4)?;
    if first > 99 { to_full_date(first, second, third) } else { Some(LogDate::Ambiguous([first, second, third])) }
}

/// `Jan  2 15:04:05`, `Sun Dec 04 04:47:44 2005`, `Jan 2, 2027 3:04:05 PM` or `02/Jan/2027:15:04:05`.
fn parse_named_timestamp(cursor: &mut Cursor<'_>) -> Option<LogTime> {
    if cursor.take_any_word(&WEEKDAYS).is_some() {
        cursor.take_byte(b",");
        cursor.take_byte(b" ")?;
        if let Some(date) = cursor.try_parse(parse_numeric_date) {
            return parse_after_date(cursor, date);
        }
    }
    let leading_day =
        cursor.try_parse(|cursor| cursor.take_number(1..=2).filter(|_| cursor.take_byte(b"/- ").is_some()));
    let month = cursor.take_any_word(&MONTHS)? as i64 % 12 + 1;
    let day = leading_day.or_else(|| {
        cursor.skip_spaces();
        cursor.take_number(1..=2)
    })?;
    let parse_year = |cursor: &mut Cursor<'_>| {
        cursor.take_byte(b",");
        cursor.take_byte(b"/- ")?;
        to_full_date(cursor.take_number(4..=4)?, month, day)
    };
    if let Some(date) = cursor.try_parse(parse_year) {
        return parse_after_date(cursor, date);
    }
    let time = parse_after_date(cursor, to_month_day(month, day)?)?;
    let parse_trailing_year = |cursor: &mut Cursor<'_>| parse_year(cursor).filter(|_| cursor.is_at_word_end());
    Some(LogTime { date: cursor.try_parse(parse_trailing_year).unwrap_or(time.date), ..time })
}

/// `E0102 15:04:05.123456`, or with a year, `E20270102 15:04:05.123456`.
fn parse_glog_timestamp(cursor: &mut Cursor<'_>) -> Option<LogTime> {
    cursor.take_byte(b"DIWEF")?;
    if cursor.count_digits() == 8 {
        return parse_compact_timestamp(cursor);
    }
    let number = cursor.take_number(4..=4)?;
    parse_after_date(cursor, to_month_day(number / 100, number % 100)?)
}

/// `081109 203615`, `20270102T150405Z` or `20270102 15:04:05`.
fn parse_compact_timestamp(cursor: &mut Cursor<'_>) -> Option<LogTime> {
    let number = cursor.take_number(6..=6).map(|number| 20_000_000 + number).or_else(|| cursor.take_number(8..=8))?;
    let date = to_full_date(number / 10_000, number / 100 % 100, number % 100)?;
    cursor.try_parse(|cursor| parse_after_date(cursor, date)).or_else(|| {
        cursor.take_byte(b" T_-")?;
        let number = cursor.take_number(6..=6)?;
        let millis = to_millis(number / 10_000, number / 100 % 100, number % 100)? + cursor.take_fraction(b".");
        Some(LogTime { date, millis: millis - parse_zone(cursor) })
    })
}

fn parse_after_date(cursor: &mut Cursor<'_>, date: LogDate) -> Option<LogTime> {
    cursor.take_byte(b"T_:,-");
    cursor.skip_spaces();
    // `date` prints the weekday here in a Chinese locale.
    if cursor.take_text("星期").is_some() {
        cursor.take_any_word(&["一", "二", "三", "四", "五", "六", "日"])?;
        cursor.skip_spaces();
    }
    parse_time_of_day(cursor, date)
}

fn to_millis(hour: i64, minute: i64, second: i64) -> Option<i64> {
    (hour < 24 && minute < 60 && second <= 60).then_some(((hour * 60 + minute) * 60 + second) * 1000)
}

/// Without a date, only `15:04:05` is accepted: `15:04` and `15.04.05` may be a ratio and a version.
fn parse_time_of_day(cursor: &mut Cursor<'_>, date: LogDate) -> Option<LogTime> {
    let has_date = date != LogDate::Missing;
    let leading_half_day = cursor.take_any_word(&["上午", "下午"]).inspect(|_| cursor.skip_spaces());
    let hour = cursor.take_number(1..=2)?;
    let separators = [[":", ":", ""], [".", ".", ""], ["时", "分", "秒"]];
    let [first, second, last] = separators.into_iter().find(|[first, ..]| cursor.take_text(first).is_some())?;
    let minute = cursor.take_number(2..=2)?;
    let seconds = cursor.try_parse(|cursor| cursor.take_text(second).and_then(|()| cursor.take_number(2..=2)));
    if !(has_date && (seconds.is_some() || first == ":") || seconds.is_some() && first != ".") {
        return None;
    }
    let fraction = cursor.take_fraction(if has_date { b".,:" } else { b".," });
    cursor.take_text(last);
    // The rest of a MAC or IPv6 address.
    if !has_date && matches!(cursor.rest, [b':', next, ..] if next.is_ascii_hexdigit() || *next == b':') {
        return None;
    }
    let half_day = leading_half_day.or_else(|| {
        cursor.try_parse(|cursor| {
            cursor.take_byte(b" ");
            cursor.take_any_word(&["AM", "PM"])
        })
    });
    let hour = half_day.map_or(hour, |half_day| hour % 12 + 12 * half_day as i64);
    Some(LogTime { date, millis: to_millis(hour, minute, seconds.unwrap_or(0))? + fraction - parse_zone(cursor) })
}

/// The offset from UTC in milliseconds; 0 if there is none.
fn parse_zone(cursor: &mut Cursor<'_>) -> i64 {
    if cursor.take_byte(b"Z").is_some() {
        return 0;
    }
    let offset = cursor.try_parse(|cursor| {
        cursor.take_byte(b" ");
        let sign = if cursor.take_byte(b"+-")? == b'-' { -1 } else { 1 };
        let number = cursor.take_number(4..=4).or_else(|| {
            let hour = cursor.take_number(2..=2)?;
            Some(hour * 100 + cursor.take_byte(b":").map_or(Some(0), |_| cursor.take_number(2..=2))?)
        })?;
        Some(sign * to_millis(number / 100, number % 100, 0).filter(|_| number <= 1400 && cursor.is_at_word_end())?)
    });
    cursor.try_parse(|cursor| cursor.take_byte(b" ").and_then(|_| cursor.take_any_word(&ZONE_NAMES)));
    offset.unwrap_or(0)
}
