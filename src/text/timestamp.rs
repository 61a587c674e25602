//! Strips leading timestamps, so that lines can be compared by their content.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

/// ISO, slash-separated, syslog and Apache dates, glog's prefix, times of day, epoch times and uptimes. Each may be in
/// brackets or quotes, and may be the first field of a JSON or logfmt line. A date that has dots or no century looks
/// like a version, so it counts only before a time of day.
const LEADING_TIMESTAMPS: &str = r#"(?x-u)^(?:
    [\s\[(<{|"']* (?: @?(?:ts|time|timestamp|date)"?[:=]\s*"? )?
    (?: (?: (?:19|20)\d\d[-/]\d\d?[-/]\d\d? | \d\d?[-/]\d\d?[-/](?:19|20)\d\d ) (?:T|\b)
      | (?u:\d{4}年\d\d?月\d\d?日)
      | \d\d?[/\ -](?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[/\ -]\d{4}:?
      | (?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),?\ )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\ +\d\d?(?:,\ \d{4})?
      | (?: [IWEF]\d{4}\x20 | (?: (?:\d\d?|\d{4})[-/.]\d\d?[-/.](?:\d\d?|\d{4}) | \d\d-\d\d ) (?:,?\ +|[T_-]) )?
        [0-2]?\d:[0-5]\d:[0-6]\d (?:[.,]\d+)?
        (?: \x20? (?: [-+]\d\d:?\d\d | (?:Z|[AP]M|UTC|GMT|[ECMP][SD]T|[CEW]ES?T|[BIJK]ST|HKT|SGT|(?:A[CEW]|NZ)[SD]T)\b ) )?
      | (?:1[5-9]|2[01])\d{8}(?:\d{3})?(?:\.\d+)?\b
      | \[\ *\d+\.\d{6}\]
    )
    [\])>|"',:]*
)+"#;

pub(crate) fn strip_timestamp(line: &str) -> &str {
    static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(LEADING_TIMESTAMPS).expect("the pattern is tested"));
    let find_end = |text: &str| REGEX.find(text).map_or(0, |timestamps| timestamps.end());
    let end = find_end(line);
    &line[find_address_start(line.as_bytes(), end).map_or(end, |start| find_end(&line[..start]))..]
}

/// The start of the IP or MAC address that the byte before `offset` is in. Part of one can look like a time of day.
fn find_address_start(line: &[u8], offset: usize) -> Option<usize> {
    let is_address_byte = |byte: &&u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.');
    let start = offset - line[..offset].iter().rev().take_while(is_address_byte).count();
    let count_separators =
        |separator| line[start..].iter().take_while(is_address_byte).filter(|byte| **byte == separator).count();
    (start < offset && (count_separators(b':') >= 4 || count_separators(b'.') >= 3)).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_timestamps_are_stripped() {
        for timestamp in [
            "2027-01-02T15:04:05.123Z",
            "2027-01-02 15:04:05,123",
            "[2027/01/02 15:04:05 +0800]",
            "2027年1月2日 15:04:05",
            "Jan  2 15:04:05",
            "[02/Jan/2027:15:04:05 +0000]",
            "[3:04:05 PM]",
            "E0102 15:04:05.123456",
            "[  123.456789]",
            "1798902245.5",
            "27/01/02 15:04:05",
            "02.01.2027 15:04:05 CET",
            "1/2/2027, 3:04:05 PM",
            "01-02 15:04:05.123",
            "2027-01-02",
            "ts=2027-01-02T15:04:05Z",
            r#"{"time":"2027-01-02T15:04:05+08:00","#,
        ] {
            assert_eq!(strip_timestamp(&format!("{timestamp} retry 3 of 5")), " retry 3 of 5", "{timestamp}");
        }
    }

    #[test]
    fn addresses_versions_and_identifiers_are_kept_with_and_without_a_timestamp() {
        for text in [
            "10.0.1.7 login failed",
            "[10.20.30.40] login failed",
            "172.16.0.1:8080 refused",
            "10-0-1-7.node down",
            "22.04.1 installed",
            "2027.1.2 released",
            "00:11:22:33:44:55 joined",
            "10:20:30::1 unreachable",
            "4000000001 declined",
            "0.123456 loss",
            "GET /orders",
            "AMQP closed",
        ] {
            assert_eq!(strip_timestamp(text), text);
            for prefix in ["2027-01-02 15:04:05 ", "[15:04:05.123] "] {
                let line = format!("{prefix}{text}");
                let stripped = strip_timestamp(&line);
                assert!(stripped.ends_with(text) && !stripped.contains("15:04"), "{line}: {stripped}");
            }
        }
        assert_eq!(strip_timestamp("15:04:05,10.0.1.7,denied"), "10.0.1.7,denied");
    }

    #[test]
    fn other_numbers_are_kept() {
        for line in ["404 not found", "50% done", "3 tests failed", "retry at 15:04:05", "1.5 GB left"] {
            assert_eq!(strip_timestamp(line), line);
        }
    }
}
