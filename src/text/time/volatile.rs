//! Finds the ages and timestamps in a command's output that change although nothing has happened.
//!
//! A time is volatile only where its context shows it. The time of a log line is not, because a new one is a new event.

use std::collections::HashMap;
use std::ops::Range;

use super::cursor::Cursor;
use super::duration::parse_duration;
use super::label::{find_label, is_label_char, names_event, names_refresh};
use super::log_time::is_record_time_key;
use super::table::{TableHeader, find_headerless_age, starts_with_gap};
use super::timestamp::{LogDate, parse_epoch, parse_timestamp};

/// Each with its age in days.
const RELATIVE_PHRASES: [(&str, u64); 7] = [
    ("just now", 0),
    ("yesterday", 1),
    ("last week", 7),
    ("last month", 30),
    ("last year", 365),
    ("刚刚", 0),
    ("昨天", 1),
];
const UPTIME_LABELS: [&str; 8] =
    ["uptime", "uptime_s", "uptime_seconds", "uptimeseconds", "age", "运行时间", "运行时长", "已运行"];
const LATENCY_LABELS: [&str; 8] = ["took", "in", "after", "duration", "elapsed", "latency", "lag", "delay"];
const LOG_WORDS: [&str; 12] =
    ["TRACE", "DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL", "level", "severity", "msg", "message", "event"];

/// What a command line says about the timestamps in its output.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CommandHints {
    /// Its timestamps are those of log records or of files, so a new one is a new event.
    prints_events: bool,
    prints_date: bool,
    /// Without a header, `50m` may be millicores.
    prints_cpu: bool,
}

impl CommandHints {
    pub(crate) fn new(command: &str) -> Self {
        let has_word = |names: &[&str]| {
            let mut words = command.split(|next: char| !next.is_alphanumeric());
            words.any(|word| names.iter().any(|name| word.eq_ignore_ascii_case(name)))
        };
        let reads_log = has_word(&["tail", "log", "logs", "jsonl", "journalctl", "dmesg"]);
        let lists_files = has_word(&["ls", "stat", "find", "ChildItem", "LastWriteTime"]);
        Self {
            prints_events: reads_log || lists_files,
            prints_date: has_word(&["date"]),
            prints_cpu: has_word(&["cpu", "top"]),
        }
    }
}

/// The volatile times of one line.
#[derive(Debug, Default)]
pub(crate) struct VolatileTimes {
    /// In order, and disjoint.
    pub ranges: Vec<Range<usize>>,
    /// The least of the ages that decrease only if their subject has restarted. In a sum, another could hide that.
    pub age_seconds: u64,
    /// The line has no other content, except a timestamp's label.
    pub is_whole_line: bool,
    /// The line is a row of a table, whose indentation is padding.
    pub is_row: bool,
    /// The line may be a log record, which it is if another line differs from it only in its times.
    may_be_record: bool,
}

impl VolatileTimes {
    pub(crate) fn replace_times(&self, line: &str, placeholder: &str) -> String {
        let (mut text, mut offset) = (String::with_capacity(line.len()), 0);
        for range in &self.ranges {
            text.extend([&line[offset..range.start], placeholder]);
            offset = range.end;
        }
        text + &line[offset..]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TimeKind {
    /// Seconds since a start.
    Age(u64),
    /// A countdown or the age of a heartbeat, which decreases although nothing has happened.
    Relative,
    /// The value of a field such as `updated_at`.
    Attribute,
    /// The value of a field such as `time`.
    RecordTime,
    Unlabelled,
    /// Not volatile.
    Constant,
}

pub(crate) fn find_volatile_times(lines: &[String], hints: CommandHints) -> Vec<VolatileTimes> {
    let mut header = None;
    let analyze = |line: &String| match TableHeader::parse(line) {
        Some(parsed) => {
            header = Some(parsed);
            VolatileTimes { is_row: true, ..VolatileTimes::default() }
        }
        None => {
            header.take_if(|_| line.trim().is_empty());
            analyze_line(line, header.as_ref(), hints)
        }
    };
    let mut all_times: Vec<_> = lines.iter().map(analyze).collect();
    let mut records = HashMap::<_, Vec<_>>::new();
    for (index, times) in all_times.iter().enumerate().filter(|(_, times)| times.may_be_record) {
        records.entry(times.replace_times(&lines[index], "")).or_default().push(index);
    }
    for index in records.into_values().filter(|indices| indices.len() > 1).flatten() {
        all_times[index] = VolatileTimes::default();
    }
    all_times
}

fn analyze_line(line: &str, header: Option<&TableHeader>, hints: CommandHints) -> VolatileTimes {
    let ages = match header {
        Some(header) => header.find_ages(line),
        None => Vec::from_iter(find_headerless_age(line, hints.prints_cpu)),
    };
    let is_row = header.is_some() || !ages.is_empty();
    let mut times = find_times(line, &ages, hints);
    for (range, kind) in &mut times {
        let column_name = header.and_then(|header| header.find_column_name(line, range.clone())).unwrap_or_default();
        match kind {
            TimeKind::Unlabelled if names_event(column_name) => *kind = TimeKind::Constant,
            TimeKind::Age(_) if names_refresh(column_name) && !ages.iter().any(|(age, _)| age == range) => {
                *kind = TimeKind::Relative;
            }
            _ => {}
        }
    }
    times.retain(|(_, kind)| *kind != TimeKind::Constant);
    let has_kind = |expected| times.iter().any(|(_, kind)| *kind == expected);
    let get_age = |(_, kind): &(_, TimeKind)| if let TimeKind::Age(seconds) = kind { Some(*seconds) } else { None };
    let mut result = VolatileTimes {
        ranges: times.iter().map(|(range, _)| range.clone()).collect(),
        age_seconds: times.iter().filter_map(get_age).min().unwrap_or(0),
        is_row,
        ..VolatileTimes::default()
    };
    let rest = result.replace_times(line, " ");
    let words: Vec<_> = rest.split(|next: char| !is_label_char(next)).filter(|word| !word.is_empty()).collect();
    let has_field = has_kind(TimeKind::Attribute) || has_kind(TimeKind::RecordTime);
    result.is_whole_line = words.len() <= usize::from(has_field);
    if !has_field && !has_kind(TimeKind::Unlabelled) {
        return result;
    }
    let is_header_time = |(range, kind): &(Range<usize>, TimeKind)| {
        let (before, after) = (&line[..range.start], &line[range.end..]);
        let is_column = starts_with_gap(after) && (is_row || before.contains(char::is_alphanumeric));
        let is_logfmt_start = before.trim_end_matches('"').strip_suffix('=').is_some_and(|key| !key.contains(' '));
        match kind {
            TimeKind::Unlabelled => !is_column && after.contains(char::is_alphanumeric),
            kind => *kind == TimeKind::RecordTime && is_logfmt_start && !result.is_whole_line,
        }
    };
    let has_log_word = !is_row && !has_kind(TimeKind::Attribute) && words.iter().any(|word| LOG_WORDS.contains(word));
    let is_record = match hints {
        CommandHints { prints_events: true, prints_date, .. } => !(prints_date && words.is_empty()),
        CommandHints { prints_date: true, .. } => has_log_word,
        _ => has_log_word || times.iter().any(is_header_time),
    };
    // Indented JSON has the same attribute once for each item.
    result.may_be_record = !(result.is_whole_line && has_kind(TimeKind::Attribute));
    if is_record { VolatileTimes::default() } else { result }
}

/// All times of `line` in order, with `ages` among them.
fn find_times(line: &str, ages: &[(Range<usize>, u64)], hints: CommandHints) -> Vec<(Range<usize>, TimeKind)> {
    let (bytes, mut times, mut end) = (line.as_bytes(), Vec::new(), 0);
    for (start, first) in line.char_indices() {
        let is_inside_word = match bytes[..start] {
            [.., previous, b':'] => previous.is_ascii_digit(),
            [.., previous] => previous.is_ascii_alphanumeric() || b"-_./".contains(&previous),
            [] => false,
        };
        if start < end || is_inside_word || !first.is_alphanumeric() {
            continue;
        }
        let mut cursor = Cursor { rest: &bytes[start..] };
        let age = ages.iter().find(|(range, _)| range.start == start);
        let kind = cursor.try_parse(|cursor| parse_relative_time(cursor, &line[..start])).or_else(|| match age {
            Some((range, seconds)) => {
                cursor.rest = &bytes[range.end..];
                Some(TimeKind::Age(*seconds))
            }
            None => parse_labelled_time(&mut cursor, &line[..start], hints),
        });
        if let Some(kind) = kind {
            end = line.len() - cursor.rest.len();
            times.push((start..end, kind));
        }
    }
    times
}

fn parse_relative_time(cursor: &mut Cursor<'_>, before: &str) -> Option<TimeKind> {
    let seconds = match RELATIVE_PHRASES.iter().find(|(phrase, _)| cursor.take_word(phrase).is_some()) {
        Some((_, days)) => days * 86_400,
        None => {
            let seconds = parse_duration(cursor)?;
            cursor.take_byte(b" ");
            // systemd's countdown to a timer follows a semicolon.
            if before.ends_with("; ") && cursor.take_word("left").is_some() {
                return Some(TimeKind::Relative);
            }
            cursor.take_any_word(&["ago", "前", "之前", "以前"]).map(|_| seconds)?
        }
    };
    // In `3分钟前更新`, the label follows the time.
    let is_refresh = names_refresh(find_label(before).0) || cursor.rest.starts_with("更新".as_bytes());
    Some(if is_refresh { TimeKind::Relative } else { TimeKind::Age(seconds) })
}

fn parse_labelled_time(cursor: &mut Cursor<'_>, before: &str, hints: CommandHints) -> Option<TimeKind> {
    let (original_label, is_field) = find_label(before);
    let label = original_label.to_ascii_lowercase();
    let is_uptime = UPTIME_LABELS.contains(&&*label);
    // "set up 3s" is a latency, and "up 3 days" is not.
    let has_spelled_unit = || cursor.rest.get(cursor.count_digits()) == Some(&b' ');
    // The span of a repeated Kubernetes event, as in `(x5 over 10m)`.
    let is_event_span =
        cursor.rest.starts_with(b"over ") && before.trim_end().trim_end_matches(char::is_numeric).ends_with("(x");
    if is_uptime
        || is_event_span
        || original_label == "Up"
        || (label == "up" && has_spelled_unit())
        || before.ends_with("unning for ")
    {
        let parse_seconds = |cursor: &mut Cursor<'_>| {
            let seconds = cursor.take_number(1..=12).filter(|_| is_field && label.starts_with("uptime"))?;
            cursor.take_fraction(b".");
            // A percentage is availability.
            (cursor.is_at_word_end() && !cursor.rest.starts_with(b"%")).then_some(seconds.unsigned_abs())
        };
        if let Some(seconds) = parse_duration(cursor).or_else(|| cursor.try_parse(parse_seconds)) {
            return Some(TimeKind::Age(seconds));
        }
    }
    let is_record_time = is_field && (is_record_time_key(label.as_bytes()) || label == "时间");
    let has_time_suffix =
        ["_at", "At", "time", "Time", "stamp", "updated"].iter().any(|end| original_label.ends_with(end));
    let time = parse_timestamp(cursor)
        .or_else(|| (is_record_time || (is_field && has_time_suffix)).then(|| parse_epoch(cursor))?)?;
    let is_latency = time.date == LogDate::Missing && (time.millis < 3_600_000 || LATENCY_LABELS.contains(&&*label));
    // Without a colon, a capitalized word is the previous cell, such as `Completed`.
    let is_label = is_field || label == original_label || before.ends_with(" at ");
    // In `web: 15:04:05 refused`, the colon ends the line's prefix and not a key.
    let is_prefix = before.ends_with(": ") && cursor.rest.starts_with(b" ") && !has_time_suffix;
    Some(match () {
        _ if is_latency || (is_label && names_event(&label)) => TimeKind::Constant,
        _ if is_record_time => TimeKind::RecordTime,
        _ if !is_field || is_prefix => TimeKind::Unlabelled,
        _ if hints.prints_date || names_refresh(&label) => TimeKind::Attribute,
        // Any other field, such as `merged_at`, may record an event.
        _ => TimeKind::Constant,
    })
}
