//! Turns the timestamps of a log's lines into a clock that never goes back.

use std::time::Duration;

use jiff::civil::{Date, date};

use super::log_time::find_log_time;
use super::timestamp::{LogDate, LogTime};
use crate::common::time::UnixMillis;
use crate::text::ansi::sanitize_line;

const DAY_MS: i64 = 86_400_000;
/// Concurrent writers' lines are out of order by less than this.
const MAX_JITTER_MS: i64 = 60_000;
/// A time of day that goes back by more than this has passed midnight.
const MAX_TIME_OF_DAY_ROLLBACK_MS: i64 = 2 * 3_600_000;
/// A date without a year that goes back by more than this is in the next year.
const MAX_DATE_ROLLBACK_DAYS: i64 = 183;
const MAX_TIMELINES: usize = 8;
/// The indices of the year, the month and the day in an ambiguous date.
const DATE_ORDERS: [[usize; 3]; 3] = [[0, 1, 2], [2, 0, 1], [2, 1, 0]];

/// Timestamps that continue each other. A clock that was set back starts another, as does a writer in another zone.
struct Timeline {
    latest_ms: i64,
    /// The value of [`LogClock::elapsed_ms`] at `latest_ms`.
    elapsed_ms: i64,
}

pub(crate) struct LogClock {
    /// The time of the first timestamp.
    pub start: Option<UnixMillis>,
    /// The last timestamp as a Unix time. It supplies what the next one omits.
    previous_ms: i64,
    /// The last date that was written, and its days since the epoch.
    previous_date: (LogDate, i64),
    /// The least recently used is first.
    timelines: Vec<Timeline>,
    elapsed_ms: i64,
}

fn count_epoch_days([year, month, day]: [i64; 3]) -> Option<i64> {
    let year = if year < 100 { year + 2000 } else { year };
    // A day that the month does not have overflows, as February 29 does if the wrong year is assumed.
    let first_day = Date::new(year.try_into().ok()?, month.try_into().ok()?, 1).ok()?;
    (1..=31).contains(&day).then(|| first_day.duration_since(date(1970, 1, 1)).as_hours() / 24 + day - 1)
}

impl LogClock {
    /// `now` supplies the year or the date if the log has none.
    pub(crate) fn new(now: UnixMillis) -> Self {
        let previous_date = (LogDate::Missing, 0);
        Self { start: None, previous_ms: now.0, previous_date, timelines: Vec::new(), elapsed_ms: 0 }
    }

    /// The time from the first timestamp to `line`. A line without one has the time of the line before it.
    pub(crate) fn advance_to_line(&mut self, line: &[u8]) -> Duration {
        let time = match memchr::memchr(0x1b, line) {
            Some(_) => find_log_time(sanitize_line(&String::from_utf8_lossy(line)).as_bytes()),
            None => find_log_time(line),
        };
        if let Some(unix_ms) = time.and_then(|time| self.resolve_time(time)) {
            self.previous_ms = unix_ms;
            self.start.get_or_insert(UnixMillis(unix_ms));
            self.advance_timeline(unix_ms);
        }
        Duration::from_millis(self.elapsed_ms.unsigned_abs())
    }

    fn resolve_time(&mut self, LogTime { date, millis }: LogTime) -> Option<i64> {
        let days = match date {
            LogDate::Missing => {
                let earliest = self.previous_ms - MAX_TIME_OF_DAY_ROLLBACK_MS;
                return Some(earliest + (millis - earliest).rem_euclid(DAY_MS));
            }
            _ if date == self.previous_date.0 => self.previous_date.1,
            LogDate::Full(numbers) => count_epoch_days(numbers)?,
            LogDate::MonthDay(month, day) => self.resolve_month_day(month, day)?,
            LogDate::Ambiguous(numbers) => self.resolve_ambiguous_date(numbers)?,
        };
        self.previous_date = (date, days);
        Some(days * DAY_MS + millis)
    }

    fn resolve_month_day(&self, month: i64, day: i64) -> Option<i64> {
        let earliest = self.previous_ms.div_euclid(DAY_MS) - MAX_DATE_ROLLBACK_DAYS;
        let earliest_time = jiff::Timestamp::from_millisecond(earliest * DAY_MS).ok()?;
        let year = i64::from(jiff::tz::Offset::UTC.to_datetime(earliest_time).year());
        (year..=year + 1).filter_map(|year| count_epoch_days([year, month, day])).find(|days| *days >= earliest)
    }

    /// Takes the order in which `numbers` is nearest to the previous date.
    fn resolve_ambiguous_date(&self, numbers: [i64; 3]) -> Option<i64> {
        let count_days = |numbers: [i64; 3], order: [usize; 3]| count_epoch_days(order.map(|index| numbers[index]));
        let reference = self.previous_ms.div_euclid(DAY_MS);
        let get_distance = |order| match self.previous_date {
            (LogDate::Ambiguous(previous), days) => {
                Some(count_days(numbers, order)? - count_days(previous, order)? + days - reference)
            }
            _ => Some(count_days(numbers, order)? - reference),
        };
        Some(reference + DATE_ORDERS.into_iter().filter_map(get_distance).min_by_key(|distance| distance.abs())?)
    }

    fn advance_timeline(&mut self, unix_ms: i64) {
        let continued = (0..self.timelines.len())
            .filter(|index| self.timelines[*index].latest_ms <= unix_ms + MAX_JITTER_MS)
            .max_by_key(|index| self.timelines[*index].latest_ms);
        let mut timeline = match continued {
            Some(index) => self.timelines.remove(index),
            None => Timeline { latest_ms: unix_ms, elapsed_ms: self.elapsed_ms },
        };
        timeline.elapsed_ms += (unix_ms - timeline.latest_ms).max(0);
        timeline.latest_ms = timeline.latest_ms.max(unix_ms);
        // A clock that was set back has caught up with its old timeline, which the newer one now replaces.
        let is_overtaken =
            |newer: &mut Timeline| timeline.elapsed_ms + MAX_JITTER_MS < newer.elapsed_ms && newer.latest_ms <= unix_ms;
        if let Some(newer) = self.timelines.pop_if(is_overtaken) {
            timeline.elapsed_ms = newer.elapsed_ms + timeline.latest_ms - newer.latest_ms;
        }
        self.elapsed_ms = self.elapsed_ms.max(timeline.elapsed_ms);
        if self.timelines.len() == MAX_TIMELINES {
            self.timelines.remove(0);
        }
        self.timelines.push(timeline);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2027-01-08T00:00:00Z.
    const NOW: UnixMillis = UnixMillis(1_799_366_400_000);

    fn list_elapsed_seconds(lines: &[&str]) -> Vec<f64> {
        let mut clock = LogClock::new(NOW);
        lines.iter().map(|line| clock.advance_to_line(line.as_bytes()).as_secs_f64()).collect()
    }

    #[test]
    fn each_format_is_read_across_midnight_and_the_new_year() {
        for (first, second) in [
            ("2026-12-31T23:59:59.5Z a", "2027-01-01T08:00:01.500+08:00 b"),
            ("2026-12-31 23:59:59,000 - INFO a", "2027-01-01 00:00:01,000 - INFO b"),
            ("\x1b[90m2026/12/31 23:59:59\x1b[0m a", "\x1b[90m2027/01/01 00:00:01\x1b[0m b"),
            ("Dec 31 23:59:59 host sshd[1]: a", "Jan  1 00:00:01 host sshd[1]: b"),
            ("<34>Dec 31 23:59:59 host a", "<34>Jan  1 00:00:01 host b"),
            ("[Thu Dec 31 23:59:59 2026] [error] a", "[Fri Jan 01 00:00:01.000000 2027] [error] b"),
            ("10.0.0.1 - frank [31/Dec/2026:23:59:59 +0000] a", "::1 - - [31/Dec/2026:19:00:01 -0500] b"),
            ("Dec 31, 2026 11:59:59 PM a", "Jan 1, 2027 12:00:01 AM b"),
            ("1:M 31 Dec 2026 23:59:59.000 * a", "1:M 01 Jan 2027 00:00:01.000 * b"),
            ("E1231 23:59:59.000000 1 a.go:1] a", "I0101 00:00:01.000000 1 a.go:1] b"),
            ("1798761599 a", "[1798761601000] b"),
            ("2026年12月31日 23:59:59 甲", "2027年1月1日 00时00分01秒 乙"),
            ("12月31日 下午11:59:59 甲", "1月1日 上午12:00:01 乙"),
            (r#"{"until":"2030-01-01T00:00:00Z","time":1798761599000}"#, r#"{"@timestamp": "2027-01-01T00:00:01Z"}"#),
            (r#"{"t":{"$date":"2026-12-31T23:59:59Z"}}"#, r#"{"level":"info","ts":1798761601.0}"#),
            ("end=2030-01-01T00:00:00Z ts=2026-12-31T23:59:59Z", r#"time="2027-01-01 00:00:01" msg=b"#),
            ("261231 235959 148 INFO a", "270101 000001 148 INFO b"),
            ("26/12/31 23:59:59 INFO a", "27/01/01 00:00:01 INFO b"),
            ("31.12.2026 23:59:59 a", "01.01.2027 00:00:01 b"),
            ("01/02/2027 23:59:59 a", "02/02/2027 00:00:01 b"),
            ("01/02/2027 23:59:59 a", "01/03/2027 00:00:01 b"),
            (
                "- 1 2026.12.31 R02-M1 2026-12-31-23.59.59.000000 a",
                "KERN 1 2027.01.01 R02 2027-01-01-00.00.01.000000 b",
            ),
            ("web-1  | [23:59:59] a", "web-1  | [00:00:01] b"),
            ("[    9.500000] a", "[   11.500000] b"),
        ] {
            assert_eq!(list_elapsed_seconds(&[first, second]), [0.0, 2.0], "{first}");
        }
    }

    #[test]
    fn a_line_without_its_own_timestamp_has_the_time_of_the_previous_line() {
        for line in [
            "",
            "    at run (app.js:10:20)",
            "ValueError: the token expires at 2030-01-01 00:00:00",
            r#"  "time": "2030-01-01T00:00:00Z","#,
            "20:11:22:33:44:55 joined",
            "order 1900000000 declined",
            "22.04.10 installed",
            "99/99/99 99:99:99",
            "[999999999999999999999999]",
        ] {
            let lines = ["2027-01-02 10:00:00 a", "2027-01-02 10:00:05 b", line];
            assert_eq!(list_elapsed_seconds(&lines), [0.0, 5.0, 5.0], "{line}");
        }
    }

    #[test]
    fn a_clock_that_goes_back_neither_stalls_nor_adds_time() {
        for (times, expected) in [
            // Jitter.
            (["10:00:00", "10:00:09", "10:00:07", "10:00:10", "10:00:11"], [0, 9, 9, 10, 11]),
            // The end of daylight saving time.
            (["02:59:00", "02:00:00", "02:30:00", "02:59:00", "03:10:00"], [0, 0, 1800, 3540, 4200]),
            // One old line.
            (["10:00:00", "10:00:09", "03:00:00", "10:00:10", "10:00:11"], [0, 9, 9, 10, 11]),
            // Two writers in different zones.
            (["18:00:00", "10:00:00", "18:00:05", "10:00:06", "18:00:07"], [0, 0, 5, 6, 7]),
        ] {
            let lines = times.map(|time| format!("2027-01-02 {time} a"));
            assert_eq!(list_elapsed_seconds(&lines.each_ref().map(String::as_str)), expected.map(f64::from));
        }
    }
}
