//! The names that rotation gives to a log's earlier files.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

const SEPARATORS: &[char] = &['.', '-', '_'];
/// A longer number is a date or a time.
const MAX_COUNTER_DIGITS: usize = 3;
const ARCHIVE_EXTENSIONS: &[&str] = &["gz", "bz2", "xz", "zst", "lz4", "zip", "Z"];

pub(super) fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ARCHIVE_EXTENSIONS.iter().any(|known| extension == *known))
}

/// The path that an archive had before it was compressed. Any other path is returned unchanged.
pub(super) fn strip_archive_extension(path: &Path) -> PathBuf {
    if is_archive(path) { path.with_extension("") } else { path.to_owned() }
}

/// Whether [`RotatedName::is_rotation_suffix`] holds for `name` and any log.
pub(super) fn has_rotation_suffix(name: &str) -> bool {
    name.match_indices(SEPARATORS).any(|(index, _)| index > 0 && is_numeric(&name[index + 1..]))
}

fn is_numeric(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || SEPARATORS.contains(&c) || ":TZ".contains(c))
}

/// Whether `rest` starts with a later field of a date, such as the `-02` of `2025-01-02`, which is not a counter.
fn is_inside_date(stem: &str, rest: &str) -> bool {
    let count_digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let numeric_end = &stem[stem.trim_end_matches(|c: char| c.is_ascii_digit() || "-_T".contains(c)).len()..];
    let has_year = numeric_end.split(['-', '_', 'T']).rev().skip(1).any(|field| field.len() == 4);
    has_year && rest.strip_prefix(['-', '_']).is_some_and(|field| count_digits(field) == 2)
}

/// How a sibling's name derives from the log's.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct RotatedName {
    position: SuffixPosition,
    separator: char,
    suffix: Suffix,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum SuffixPosition {
    /// `app.log.1`
    End,
    /// `app.1.log`, which is also how one of several workers might name its own log.
    BeforeExtension,
}

#[derive(Clone, Debug, Eq, PartialEq)]
enum Suffix {
    Counter(u16),
    /// The runs of digits in a date or a time.
    Date(Vec<u64>),
    /// `old`, `bak`, `1.gz`
    Other,
}

impl RotatedName {
    pub(super) fn parse(log: &str, sibling: &str) -> Option<Self> {
        let (position, rest) = match sibling.strip_prefix(log) {
            Some(rest) => (SuffixPosition::End, rest),
            None => {
                let (stem, extension) = log.split_at(log.rfind('.')?);
                (SuffixPosition::BeforeExtension, sibling.strip_prefix(stem)?.strip_suffix(extension)?)
            }
        };
        let separator = rest.chars().next().filter(|first| SEPARATORS.contains(first))?;
        let suffix = Suffix::parse(&rest[1..]);
        (position == SuffixPosition::End || suffix != Suffix::Other).then_some(Self { position, separator, suffix })
    }

    /// Each log that `sibling` could be a rotated file of.
    pub(super) fn parse_all(sibling: &str) -> impl Iterator<Item = (String, Self)> {
        let extension = sibling.rfind('.').map_or("", |dot| &sibling[dot..]);
        let stems = sibling.match_indices(SEPARATORS).map(|(end, _)| sibling.split_at(end));
        let stems = stems.filter(|(stem, rest)| !stem.is_empty() && !is_inside_date(stem, rest)).map(|(stem, _)| stem);
        let logs = stems.flat_map(move |stem| [stem.to_owned(), format!("{stem}{extension}")]);
        logs.filter_map(|log| Self::parse(&log, sibling).map(|name| (log, name)))
    }

    /// Whether a counter or a date follows the log's whole name, which is rare except in rotation.
    pub(super) fn is_rotation_suffix(&self) -> bool {
        self.position == SuffixPosition::End && self.suffix != Suffix::Other
    }

    /// Whether both belong to one series, in which this one was rotated later.
    pub(super) fn is_newer_than(&self, other: &Self) -> bool {
        self.is_in_series_with(other) && self.compare_by_age(other).is_gt()
    }

    pub(super) fn is_in_series_with(&self, other: &Self) -> bool {
        (self.position, self.separator) == (other.position, other.separator)
            && std::mem::discriminant(&self.suffix) == std::mem::discriminant(&other.suffix)
    }

    /// The older name sorts first.
    pub(super) fn compare_by_age(&self, other: &Self) -> Ordering {
        self.suffix.get_sort_key().cmp(&other.suffix.get_sort_key())
    }
}

impl Suffix {
    fn parse(text: &str) -> Self {
        if !is_numeric(text) {
            return Self::Other;
        }
        match text.parse() {
            Ok(counter) if text.len() <= MAX_COUNTER_DIGITS => Self::Counter(counter),
            _ => Self::Date(text.split(|c: char| !c.is_ascii_digit()).filter_map(|run| run.parse().ok()).collect()),
        }
    }

    /// Ascends from oldest to newest: a higher counter is older, and a later date is newer.
    fn get_sort_key(&self) -> (i32, &[u64]) {
        match self {
            Self::Counter(counter) => (-i32::from(*counter), &[]),
            Self::Date(runs) => (1, runs),
            Self::Other => (2, &[]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_name(sibling: &str) -> RotatedName {
        RotatedName::parse("app.log", sibling).unwrap()
    }

    #[test]
    fn other_logs_are_not_rotated_names() {
        for sibling in ["app.log", "app.logs", "app.log2", "app-error.log", "myapp.log.1", "app.txt", "app.log错"] {
            assert_eq!(RotatedName::parse("app.log", sibling), None, "{sibling}");
        }
    }

    #[test]
    fn low_counters_and_late_dates_are_newer() {
        for (newer, older) in [
            ("app.log.9", "app.log.10"),
            ("app.1.log", "app.2.log"),
            ("app.log-20250102", "app.log-20250101"),
            ("app.log.2025-01-01.10", "app.log.2025-01-01.9"),
            ("app-2025-01-01T10-00-01.000.log", "app-2025-01-01T10-00-00.500.log"),
        ] {
            assert!(parse_name(newer).is_newer_than(&parse_name(older)), "{newer}");
            assert!(!parse_name(older).is_newer_than(&parse_name(newer)), "{older}");
        }
    }

    #[test]
    fn different_series_have_no_order() {
        for other in ["app.log-1", "app.1.log", "app.log.20250101", "app.log.1.gz", "app.log.old"] {
            assert!(!parse_name(other).is_newer_than(&parse_name("app.log.2")), "{other}");
        }
    }
}
