//! Parses `start_time` and `end_time`. No I/O and no clock.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

use crate::common::error::{UserError, bail};
use crate::common::time::UnixMillis;

/// The start is inclusive and the end exclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct TimeRange {
    pub start: Option<UnixMillis>,
    pub end: Option<UnixMillis>,
}

impl TimeRange {
    /// A time with no offset is in the zone of `now`. A time of day is the first one after the start, or else the last
    /// one before `now`.
    pub(super) fn parse(start: Option<&str>, end: Option<&str>, now: &ZonedDateTime) -> Result<Self, UserError> {
        let start = start.map(|text| parse_time("start_time", text, None, now)).transpose()?;
        let end = end.map(|text| parse_time("end_time", text, start.as_ref(), now)).transpose()?;
        if let (Some(start), Some(end)) = (&start, &end)
            && end <= start
        {
            bail!("`end_time` ({}) must be after `start_time` ({}).", format_time(end), format_time(start));
        }
        let to_millis = |time: ZonedDateTime| UnixMillis(time.timestamp().as_millisecond());
        Ok(Self { start: start.map(to_millis), end: end.map(to_millis) })
    }
}

/// A form that [`TimeRange::parse`] reads back.
pub(super) fn format_time(time: &ZonedDateTime) -> String {
    time.strftime("%FT%T%:z").to_string()
}

fn parse_time(
    field: &str,
    text: &str,
    after: Option<&ZonedDateTime>,
    now: &ZonedDateTime,
) -> Result<ZonedDateTime, UserError> {
    let text = text.trim();
    let parse_instant = || Some(text.parse::<Timestamp>().ok()?.to_zoned_datetime(now.time_zone().clone()));
    let parse_local = || text.parse::<DateTime>().ok()?.to_zoned_datetime(now.time_zone().clone()).ok();
    let parse_age = || now.checked_sub(text.parse::<Span>().ok().filter(|_| !text.contains(':'))?.abs()).ok();
    let parse_now = || (text == "now").then(|| now.clone());
    let time = parse_instant().or_else(parse_local).or_else(|| parse_time_of_day(text, after, now));
    time.or_else(parse_age).or_else(parse_now).ok_or_else(|| {
        let example = format_time(now);
        UserError(format!(
            "`{field}` {text:?} is not a time; write {example}, a time of day such as 03:00, or an age such as 10m."
        ))
    })
}

fn parse_time_of_day(text: &str, after: Option<&ZonedDateTime>, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let (clock, zone) = match text.find(['Z', '+', '-']) {
        Some(index) => {
            let pieces = format!("2000-01-01T00:00{}", &text[index..]);
            let offset = jiff::fmt::temporal::Pieces::parse(&pieces).ok()?.to_numeric_offset()?;
            (&text[..index], offset.to_time_zone())
        }
        None => (text, now.time_zone().clone()),
    };
    let time = ["%H:%M", "%H:%M:%S%.f"].into_iter().find_map(|format| Time::strptime(format, clock.trim()).ok())?;
    let reference = after.unwrap_or(now).with_time_zone(zone);
    let same_day = reference.with().time(time).build().ok()?;
    let day_count = match after {
        Some(_) => i64::from(same_day < reference),
        None => -i64::from(same_day > reference),
    };
    same_day.checked_add(day_count.days()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_range(start: Option<&str>, end: Option<&str>) -> Result<[Option<String>; 2], String> {
        let now = "2027-01-08T09:00:00+08:00[+08:00]".parse().unwrap();
        let range = TimeRange::parse(start, end, &now).map_err(|error| error.0)?;
        Ok([range.start, range.end].map(|time| time.map(|time| time.to_iso_string()[5..19].to_owned())))
    }

    #[test]
    fn a_time_is_absolute_local_a_time_of_day_or_an_age() {
        for (text, expected) in [
            ("2027-01-08T03:00:00Z", "01-08T03:00:00"),
            ("2027-01-08T03:00:00+08:00", "01-07T19:00:00"),
            ("2027-01-08 03:00", "01-07T19:00:00"),
            ("2027-01-08", "01-07T16:00:00"),
            ("03:00", "01-07T19:00:00"),
            ("3:00:15", "01-07T19:00:15"),
            ("10:00", "01-07T02:00:00"),
            ("00:30Z", "01-08T00:30:00"),
            ("00:30+01:00", "01-07T23:30:00"),
            ("10m", "01-08T00:50:00"),
            ("-2h", "01-07T23:00:00"),
            ("1 day ago", "01-07T01:00:00"),
            ("now", "01-08T01:00:00"),
        ] {
            assert_eq!(parse_range(Some(text), None), Ok([Some(expected.into()), None]), "{text}");
        }
    }

    #[test]
    fn an_end_time_of_day_follows_the_start() {
        for (start, end, expected) in [("23:50", "00:10", "01-07T16:10:00"), ("08:55", "09:05", "01-08T01:05:00")] {
            assert_eq!(parse_range(Some(start), Some(end)).unwrap()[1].as_deref(), Some(expected));
        }
    }

    #[test]
    fn an_invalid_or_empty_range_is_refused_with_an_example() {
        for text in ["yesterday", "25:00", "0300", "25:00:00"] {
            assert!(parse_range(Some(text), None).unwrap_err().contains("write 2027-01-08T09:00:00+08:00"), "{text}");
        }
        assert!(parse_range(Some("5m"), Some("10m")).unwrap_err().contains("must be after `start_time`"));
    }
}
