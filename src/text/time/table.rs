//! Decides which cells of a table's row are ages. `500m` alone may be minutes or a CPU's millicores.

use std::ops::Range;

use super::cursor::Cursor;
use super::duration::parse_duration;
use super::label::{names_event, names_refresh};

const AGE_COLUMNS: [&str; 6] = ["AGE", "ELAPSED", "ETIME", "UPTIME", "LAST SEEN", "LAST SCHEDULE"];
/// Without a header, one of these or a ready count identifies a row of `kubectl get` or of `gh`.
const STATUS_WORDS: [&str; 14] = [
    "Running",
    "Pending",
    "Ready",
    "NotReady",
    "Active",
    "Bound",
    "Terminating",
    "ClusterIP",
    "NodePort",
    "LoadBalancer",
    "Normal",
    "Warning",
    "in_progress",
    "queued",
];
/// `kubectl` prints a greater age in hours.
const MAX_AGE_MINUTES: u64 = 179;
/// A row has few cells, so the rest of a longer line is skipped.
const MAX_TOKENS: usize = 64;
const MAX_ROW_BYTES: usize = 1024;

/// The range of an age in its line, and its value in seconds.
pub(super) type Age = (Range<usize>, u64);

/// Where a word is in its line, by each measure by which tables are aligned.
struct Position {
    char_range: Range<usize>,
    token_index: usize,
    tab_index: usize,
    is_last: bool,
}

impl Position {
    fn new(line: &str, range: Range<usize>) -> Self {
        let (before, start) = (&line[..range.start], line[..range.start].chars().count());
        Self {
            token_index: before.split_whitespace().count(),
            tab_index: before.matches('\t').count(),
            is_last: line[range.end..].trim().is_empty(),
            char_range: start..start + line[range].chars().count(),
        }
    }

    fn is_aligned_with(&self, other: &Self) -> bool {
        let has_common_edge =
            self.char_range.start == other.char_range.start || self.char_range.end == other.char_range.end;
        let is_same_column = if self.tab_index > 0 { self.tab_index == other.tab_index } else { has_common_edge };
        // A line with fewer words is other output that follows the table.
        is_same_column || (self.is_last && other.is_last && other.token_index >= self.token_index)
    }
}

pub(super) struct TableHeader {
    /// Each column that names an event or a refresh.
    named_columns: Vec<(Position, String)>,
    token_count: usize,
    /// Each age column, and whether its cells may be plain seconds, as those of `ps -o etimes` are.
    age_columns: Vec<(Position, bool)>,
}

/// Whether `text` starts with what separates two columns, and not two words.
pub(super) fn starts_with_gap(text: &str) -> bool {
    text.starts_with("  ") || text.trim_start_matches(' ').starts_with(['\t', '|', '│'])
}

impl TableHeader {
    pub(super) fn parse(line: &str) -> Option<Self> {
        if line.contains(|next: char| next.is_ascii_digit() || next == '"') {
            return None;
        }
        let (upper_case, text) = (line.to_ascii_uppercase(), line.trim());
        let find_column = |name: &str| {
            let is_word = |start: &usize| {
                !line[..*start].ends_with(|previous: char| !previous.is_whitespace())
                    && !line[start + name.len()..].starts_with(|next: char| !next.is_whitespace())
            };
            let start = upper_case.match_indices(name).map(|(start, _)| start).find(is_word)?;
            Some((Position::new(line, start..start + name.len()), name == "ELAPSED"))
        };
        let mut age_columns: Vec<_> = AGE_COLUMNS.into_iter().filter_map(find_column).collect();
        // That of `kubectl get jobs` grows while the job runs. Elsewhere it is a latency.
        age_columns.extend(find_column("AGE").and(find_column("COMPLETIONS")).and(find_column("DURATION")));
        // That of `squeue` is how long the job has run. Elsewhere it is CPU time or a latency.
        age_columns.extend(find_column("JOBID").and(find_column("TIME")));
        let is_name = |token: &str| !token.split('(').next().unwrap_or_default().contains(char::is_lowercase);
        let is_upper_case = text.contains(char::is_uppercase) && text.split_whitespace().all(is_name);
        let evidence = [is_upper_case, text.contains("  ") || text.contains(['\t', '|', '│']), !age_columns.is_empty()];
        (evidence.into_iter().filter(|is_present| *is_present).count() >= 2).then(|| Self {
            named_columns: find_named_columns(line),
            token_count: text.split_whitespace().count(),
            age_columns,
        })
    }

    /// The name of the column of the time at `range`, if it names an event or a refresh.
    pub(super) fn find_column_name(&self, line: &str, range: Range<usize>) -> Option<&str> {
        let cell =
            (!self.named_columns.is_empty() && range.end <= MAX_ROW_BYTES).then(|| Position::new(line, range))?;
        self.named_columns.iter().find(|(column, _)| column.is_aligned_with(&cell)).map(|(_, name)| name.as_str())
    }

    pub(super) fn find_ages(&self, line: &str) -> Vec<Age> {
        let has_same_tokens = line.split_whitespace().count() == self.token_count;
        let find_age = |(column, allows_seconds): &(Position, bool)| {
            let find_cell = |is_in_column: &dyn Fn(Position) -> bool| {
                iter_durations(line, *allows_seconds)
                    .find(|(range, _)| !is_latency(line, range) && is_in_column(Position::new(line, range.clone())))
            };
            find_cell(&|cell| has_same_tokens && cell.token_index == column.token_index)
                .or_else(|| find_cell(&|cell| column.is_aligned_with(&cell)))
        };
        self.age_columns.iter().filter_map(find_age).collect()
    }
}

fn find_named_columns(header: &str) -> Vec<(Position, String)> {
    let names = header.split("  ").flat_map(|part| part.split(['\t', '|', '│'])).map(str::trim);
    let create_column = |name: &str| {
        let start = name.as_ptr().addr() - header.as_ptr().addr();
        (Position::new(header, start..start + name.len()), name.to_owned())
    };
    names.filter(|name| names_event(name) || names_refresh(name)).take(MAX_TOKENS).map(create_column).collect()
}

/// Whether the duration at `range` is more precise than an age, or follows `took`.
fn is_latency(line: &str, range: &Range<usize>) -> bool {
    let text = &line[range.clone()];
    (text.contains('.') && text.ends_with('s')) || text.ends_with("ms") || line[..range.start].ends_with("took ")
}

/// The durations that start and end at whitespace.
fn iter_durations(line: &str, allows_seconds: bool) -> impl Iterator<Item = Age> {
    line.split_ascii_whitespace().take(MAX_TOKENS).filter_map(move |token| {
        let start = token.as_ptr().addr() - line.as_ptr().addr();
        // A single space may separate two cells, so a token that is a duration is taken alone.
        [token, &line[start..]].into_iter().find_map(|text| {
            let mut cursor = Cursor { rest: text.as_bytes() };
            let seconds = parse_duration(&mut cursor)
                .or_else(|| cursor.take_number(1..=9).filter(|_| allows_seconds).map(i64::unsigned_abs))?;
            let range = start..start + text.len() - cursor.rest.len();
            cursor.rest.first().is_none_or(u8::is_ascii_whitespace).then_some((range, seconds))
        })
    })
}

/// The age in a row whose header was removed, as by `grep` or `--no-headers`.
pub(super) fn find_headerless_age(line: &str, may_have_cpu: bool) -> Option<Age> {
    let is_integer = |text: &str| text.parse::<u32>().is_ok();
    let is_status = |token: &str| {
        STATUS_WORDS.contains(&token)
            || token.split_once('/').is_some_and(|(ready, all)| is_integer(ready) && is_integer(all))
    };
    let has_status = line.split_whitespace().any(is_status);
    let has_pid = line.split_whitespace().next().is_some_and(is_integer);
    let is_age = |(range, seconds): &Age| {
        let (before, text, after) = (&line[..range.start], &line[range.clone()], &line[range.end..]);
        let previous = before.split_whitespace().next_back().unwrap_or_default();
        let is_cell = before.is_empty()
            || (before.ends_with("  ") || before.ends_with('\t')) && !previous.ends_with([':', '='])
            || is_status(previous)
            || is_integer(previous)
            || previous == "ago)";
        let precedes_size =
            after.split_whitespace().next().is_some_and(|next| next.ends_with("Mi") || next.ends_with("Gi"));
        let is_cpu = text.strip_suffix('m').is_some_and(is_integer)
            && (may_have_cpu || precedes_size || seconds / 60 > MAX_AGE_MINUTES);
        is_cell
            && if text.contains(':') {
                has_pid
            } else {
                has_status && !is_cpu && !text.contains('.') && !is_latency(line, range)
            }
    };
    (has_status || has_pid).then(|| iter_durations(line, false).filter(is_age).last())?
}
