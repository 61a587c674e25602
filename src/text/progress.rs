//! Distinguishes progress output from log records by their text. A carriage return ends both, and only a record must
//! survive being overwritten.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use xxhash_rust::xxh3::xxh3_64;

/// A progress bar, or a spinner that is not ASCII.
const BAR: &str = r"[\u{2580}-\u{259F}\u{2800}-\u{28FF}━╸╺■□◐-◓]|[0-9]% *\||\[[=#>*. -]{4,}\]";
/// A percentage, a count with its total, a rate, or a test runner's count.
const MEASURE: &str = r"(?x-u) \d\ ?%($|[\ [:punct:]]) | (^|[\ (\[]) \d+\ ?(/|of)\ ?\d+ ($|[\ )\]:,])
    | \d\ ?[a-zA-Z]*/s\b | \bETA\b | [:,|\ ]\ \d+\ (passed|total)\b | \d\ passed\ \(";
/// A rate or a time estimate, which progress displays have and log records rarely do.
const RATE: &str = r"(?-u)\d ?[a-zA-Z]*/s\b|\bETA\b";
const SEVERE_LEVEL: &str = r"(?-u)\b(ERR(OR)?|FATAL|FAIL(ED|URE)?|WARN(ING)?|CRITICAL|PANIC|SEVERE)\b";
/// Not as the name of a counter or a metric, as in `error=0.03`.
const SEVERE_WORD: &str = r"(?x)
    ( (?i-u: \b(error|fatal|fail(ed|ure)?|panic(ked)?|warn(ing)?|exception)\b )
    | (?-u: [a-z](Error|Exception)\b ) | 错误 | 失败 | 异常 | 警告 )
    ( $ | [^=:：] | [:：]\ *($|[^\ 0-9]) )";
/// A test runner's totals, which name failures even if there are none.
const TOTALS: &str = r"(?ix-u) \b\d+\ (pass(ed|ing)|total|ok|done|succeeded|skipped)\b
    | (\b0|[,|(]\ ?\d+)\ (fail|error|warning)";
const OTHER_LEVEL: &str = r"(?-u)\b(INFO|DEBUG|TRACE|NOTICE)\b|\blevel=|\[(info|debug)\]";
/// A date, a leading time of day, a JSON object, or an indented line such as a stack frame.
const RECORD: &str = r#"(?x-u) \d{4}[-/]\d\d[-/]\d\d | \d\d/[A-Z][a-z]{2}/\d{4}
    | ^( [\[(]? ([A-Z][a-z]{2}\ +\d+\ )? \d\d:\d\d:\d\d [\d.,\])]*\ +[[:alpha:]]+[\ [:punct:]]+\w | \{" | [\ \t]+[[:alpha:][:punct:]] )"#;
/// Numbers that measure, and do not identify: those with a unit or a total, times, and named fractions.
const MEASUREMENT: &str =
    r"(?-u)\d+(\.\d+)? ?(%|([kKMG]i?B|B|m?s|it)\b)|\d+ ?/ ?\d+|\d+(:\d\d)+([.,]\d+)?|=\d+\.\d+(e-?\d+)?";
/// A bar changes its units as its numbers grow.
const UNITS: [&str; 14] = ["B", "kB", "KB", "MB", "GB", "KiB", "MiB", "GiB", "bytes", "k", "M", "s", "ms", "it"];

macro_rules! get_regex {
    ($source:ident) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($source).expect("the pattern is tested"));
        &*REGEX
    }};
}

#[derive(Clone, Copy, Default)]
pub(super) struct TextKind {
    pub is_progress: bool,
    /// It is progress by more than a percentage or a total: it has a bar, a spinner or a rate, or has no words.
    pub is_bar: bool,
    /// It reports an error or a warning.
    pub is_severe: bool,
    /// It is severe, or has another log level.
    pub has_level: bool,
    /// A carriage return after it is a line terminator, unless the program is known to redraw.
    pub is_record: bool,
}

impl TextKind {
    pub(super) fn new(text: &str) -> Self {
        let is_bar = get_regex!(BAR).is_match(text);
        let has_measure = get_regex!(MEASURE).is_match(text);
        let is_severe = get_regex!(SEVERE_LEVEL).is_match(text)
            || (!is_bar && get_regex!(SEVERE_WORD).is_match(text) && !get_regex!(TOTALS).is_match(text));
        let has_level = is_severe || get_regex!(OTHER_LEVEL).is_match(text);
        let is_record = !is_bar && (has_level || (!has_measure && get_regex!(RECORD).is_match(text)));
        let is_bar = is_bar || !has_words(text) || (has_measure && get_regex!(RATE).is_match(text));
        Self { is_progress: is_bar || has_measure, is_bar, is_severe, has_level, is_record }
    }
}

/// Whether `text` is a record or is not progress. Usually runs fewer searches than [`TextKind::new`].
pub(super) fn is_line_text(text: &str) -> bool {
    !get_regex!(BAR).is_match(text)
        && ((has_words(text) && !get_regex!(MEASURE).is_match(text)) || TextKind::new(text).is_record)
}

/// Whether the texts are equal apart from their digits and spaces. Much faster than comparing their templates.
pub(super) fn differs_only_in_digits(before: &str, after: &str) -> bool {
    let is_compared = |byte: &u8| !matches!(byte, b'0'..=b'9' | b' ');
    before.bytes().filter(is_compared).eq(after.bytes().filter(is_compared))
}

/// A hash of the words of `text` without its numbers, which the successive frames of a progress display share.
pub(super) fn hash_template(text: &str) -> u64 {
    let mut template = String::with_capacity(text.len());
    for word in split_words(text) {
        if word.is_ascii() {
            template.extend(word.split(char::is_numeric).next().filter(|letters| !UNITS.contains(letters)));
        } else {
            template.extend(word.split(char::is_numeric));
        }
    }
    xxh3_64(template.as_bytes())
}

/// A hash of the words of `text` and of the numbers that are not measurements, such as an error's code.
pub(super) fn hash_identity(text: &str) -> u64 {
    let parts = get_regex!(MEASUREMENT).split(text).flat_map(|span| split_words(&text[span]));
    xxh3_64(parts.collect::<Vec<_>>().join(" ").as_bytes())
}

/// Whether the texts differ, but only in punctuation, as the frames of an ASCII spinner do.
pub(super) fn is_spinner_step(before: &str, after: &str) -> bool {
    before.trim() != after.trim() && split_words(before).eq(split_words(after))
}

pub(super) fn has_words(text: &str) -> bool {
    split_words(text).next().is_some()
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}
