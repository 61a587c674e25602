//! Tests new patterns on the lines that a watch's source already has, so that the caller can correct them at once.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::{authorize::Authorizer, history_window::MIN_WINDOW_BYTES};
use super::{job_state::RecentOutput, watch::Watch};
use crate::common::error::UserError;
use crate::common::{task::run_blocking, time::UnixMillis};
use crate::tail::{FileSuffix, RecentFile};
use crate::text::condition::LineSample;
use crate::text::secrets::{mask_line, mask_secrets};
use crate::text::{self, Filter, Line, LineRole, LineSink, QUOTE_PREFIX, ScanWarning, Scanner};
use crate::watch::arguments::{FromArgument, SourceKind, WatchArguments};
use crate::watch::scan::ScanOutput;

/// For a glob, only this many of the most recently written files are read.
pub(super) const MAX_RECENT_FILES: usize = 8;
const MAX_SUFFIX_BYTES: u64 = 64 << 10;
const MAX_LINE_BYTES: usize = 400;
const MAX_NAME_BYTES: usize = 80;

#[derive(Default)]
struct FileSample {
    name: Option<String>,
    modified_at: Option<SystemTime>,
    suffix: FileSuffix,
}

/// The text for the call's result, or `None` if the watch has no pattern or its files have no lines.
pub(super) async fn describe_recent_lines(
    files: Vec<RecentFile>,
    authorizer: Authorizer<'_>,
    arguments: WatchArguments,
) -> Result<Option<String>, UserError> {
    if files.is_empty() || !(arguments.has_pattern() || arguments.has_until()) {
        return Ok(None);
    }
    let mut allowed_files = Vec::new();
    for file in files {
        // A single path was authorized when it was opened.
        if file.name.is_none() || authorizer.authorize_file(&file.real_path).await.is_ok() {
            allowed_files.push(file);
        }
    }
    let read_sample = |file: RecentFile| {
        let suffix = file.read_suffix(MAX_SUFFIX_BYTES)?;
        Some(FileSample { name: file.name, modified_at: file.modified_at, suffix })
    };
    run_blocking(move || {
        describe_samples(&Vec::from_iter(allowed_files.into_iter().filter_map(read_sample)), arguments)
    })
    .await
}

/// Like [`describe_recent_lines`], for a source that is not a file.
pub(super) async fn describe_recent_output(
    watch: &Arc<Watch>,
    output: RecentOutput,
    arguments: WatchArguments,
) -> Result<Option<String>, UserError> {
    if !(arguments.has_pattern() || arguments.has_until()) {
        return Ok(None);
    }
    let watch = watch.clone();
    run_blocking(move || {
        let suffix = match output {
            RecentOutput::LastRun(text) => FileSuffix { bytes: text.into(), ..FileSuffix::default() },
            RecentOutput::History(times) => {
                read_history_suffix(&watch, times).map_err(|error| UserError(error.to_string()))?
            }
        };
        // The text is decoded already.
        describe_samples(
            &[FileSample { suffix, ..FileSample::default() }],
            WatchArguments { encoding: None, ..arguments },
        )
    })
    .await
}

/// Blocks.
fn read_history_suffix(watch: &Watch, times: Range<UnixMillis>) -> io::Result<FileSuffix> {
    let (history, mut suffix) = (&watch.context.history, FileSuffix::default());
    history.flush();
    let watches = history.list_watches(Some(watch.session.as_str()))?;
    if let Some(stored) = watches.iter().find(|stored| stored.key == watch.key.as_str()) {
        history.read_text(stored, Some(times.start), Some(times.end), &mut |text| {
            suffix.bytes.extend(text.as_bytes());
            suffix.offset += suffix.bytes.drain(..suffix.bytes.len().saturating_sub(MIN_WINDOW_BYTES)).len() as u64;
        })?;
    }
    Ok(suffix)
}

pub(super) fn join_lines(lines: [Option<String>; 2]) -> Option<String> {
    lines.into_iter().flatten().reduce(|first, second| format!("{first}\n{second}"))
}

/// `samples` is ordered from the most recently written file.
fn describe_samples(samples: &[FileSample], arguments: WatchArguments) -> Result<Option<String>, UserError> {
    let counts = MatchCounts::from_samples(samples, &arguments)?;
    if counts.line_count == 0 {
        return Ok(None);
    }
    let awaited_name = format!("`{}`", arguments.get_awaited_field().0);
    let expected = [
        (arguments.get_selector_name(), arguments.has_pattern(), counts.pattern_count),
        (&awaited_name, arguments.has_until() || arguments.has_ready(), counts.until_count),
    ];
    let may_need_flag = arguments.ignore_case != Some(true) && expected.iter().any(|field| field.1 && field.2 == 0);
    let caseless_arguments = WatchArguments { ignore_case: Some(true), ..arguments.clone() };
    let caseless = may_need_flag.then(|| MatchCounts::from_samples(samples, &caseless_arguments).ok()).flatten();
    let caseless_counts = caseless.map_or_default(|counts| [counts.pattern_count, counts.until_count]);
    let clauses = expected.into_iter().zip(caseless_counts).filter(|(field, _)| field.1).map(|(field, caseless)| {
        let (name, _, count) = field;
        let hint = if count == 0 && caseless > 0 { format!(" ({caseless} with ignore_case)") } else { String::new() };
        format!("{name} matches {count}{hint}")
    });
    let origin = match samples {
        _ if arguments.source != SourceKind::File => "its output".into(),
        [FileSample { name: None, .. }] => "the file".into(),
        _ => format!("{} recently written file(s)", samples.len()),
    };
    let clauses = clauses.collect::<Vec<_>>().join(" and ");
    let mut description = format!("Of the last {} line(s) of {origin}, {clauses}.", counts.line_count);
    description.extend(counts.filter.describe_fields(&counts.sample).map(|text| format!(" {text}")));
    let step_limit_count = counts.scan.batch.step_limit_count;
    description.extend((step_limit_count > 0).then(|| format!(" {step_limit_count} hit the step limit.")));
    description.extend(counts.scan.warnings.values().map(|warning| format!(" {warning}")));
    // With `from: start` the watch reports that line itself.
    description.extend(counts.until_report.filter(|_| arguments.from != Some(FromArgument::Start)));
    Ok(Some(description))
}

#[derive(Default)]
struct MatchCounts {
    filter: Arc<Filter>,
    sample: LineSample,
    line_count: u64,
    pattern_count: u64,
    until_count: u64,
    /// The last line of the current file that matches `until`.
    until_line: Option<String>,
    /// Shows `until_line` of the first file that has one.
    until_report: Option<String>,
    /// Collects the warnings.
    scan: ScanOutput,
}

impl MatchCounts {
    fn from_samples(samples: &[FileSample], arguments: &WatchArguments) -> Result<Self, UserError> {
        let options = WatchArguments { context: Some(0), ..arguments.clone() }.compile_options()?;
        let mut counts = Self { filter: options.filter.clone(), ..Self::default() };
        for sample in samples {
            let FileSuffix { head, offset, bytes } = &sample.suffix;
            // The first line of a suffix is usually incomplete, and `^` would match inside it.
            let line_end = memchr::memchr(b'\n', bytes).or_else(|| memchr::memchr(b'\r', bytes));
            let start = line_end.map(|end| end + 1).filter(|start| *offset > 0 && *start < bytes.len()).unwrap_or(0);
            let mut scanner =
                Scanner::starting_at(options.filter.clone(), options.encoding, head, offset + start as u64);
            scanner.push(&bytes[start..], &mut counts);
            scanner.finish(&mut counts);
            counts.line_count += scanner.take_line_count();
            if let Some(line) = counts.until_line.take() {
                let is_last = scanner.get_last_lines().last().is_some_and(|last| mask_secrets(last) == line);
                counts.until_report.get_or_insert_with(|| format_until_report(arguments, sample, &line, is_last));
            }
        }
        Ok(counts)
    }
}

impl LineSink for MatchCounts {
    fn push_line(&mut self, line: Line<'_>) {
        if line.role == LineRole::Until {
            self.until_count += 1;
            let mut buffer = String::new();
            let masked = mask_line(line.clone(), &mut buffer);
            self.until_line = Some(text::truncate_around_match(&masked, MAX_LINE_BYTES).into_owned());
            self.pattern_count += u64::from(self.filter.test_lines(&[line.text.into()], &mut Vec::new()) == [true]);
        } else if line.role == LineRole::Match {
            self.pattern_count += 1;
        }
    }

    fn push_text(&mut self, lines: &str) {
        self.sample.push_text(lines);
    }

    fn push_warning(&mut self, warning: ScanWarning) {
        self.scan.add_warning(warning);
    }
}

fn format_until_report(arguments: &WatchArguments, sample: &FileSample, line: &str, is_last: bool) -> String {
    let field = arguments.get_awaited_field().0;
    let condition = if arguments.get_until_count() > 1 { "counts towards `until_count`" } else { "will wake you" };
    // `job_kill` would end the command.
    let action = if arguments.owns_process() { "continue" } else { "job_kill the watch and continue" };
    let position = if is_last { "the last line" } else { "an existing line" };
    let age = sample.modified_at.map(|time| time.elapsed().unwrap_or_default().as_secs());
    let age = age.map_or_default(|seconds| format!(" (the file was last written {seconds} s ago)"));
    let name = sample.name.as_deref().map(|name| text::truncate_start(&text::sanitize_line(name), MAX_NAME_BYTES));
    let prefix = name.map_or_default(|name| format!("{name}: "));
    format!(
        "\n`{field}` already matches {position}{age}:\n{QUOTE_PREFIX}{prefix}{line}\nOnly a new match {condition}. If \
         this line is the outcome that you wait for, {action}."
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn create_sample(name: Option<&str>, content: &[u8], offset: usize) -> FileSample {
        let head = content.iter().take(4).copied().collect();
        let suffix = FileSuffix { head, offset: offset as u64, bytes: content[offset..].into() };
        FileSample { name: name.map(Into::into), modified_at: None, suffix }
    }

    fn describe_call(mut call: Value, samples: &[FileSample]) -> String {
        (call["source"], call["path"]) = ("file".into(), "app.log".into());
        describe_samples(samples, serde_json::from_value(call).unwrap()).unwrap().unwrap_or_default()
    }

    #[test]
    fn matches_are_counted_after_exclude_and_without_the_incomplete_first_line() {
        let samples = [create_sample(None, b"no ERROR\nERROR a\n  at b\nERROR known\n\x1b[31mERROR\x1b[0m c", 3)];
        assert_eq!(
            describe_call(json!({"pattern": "^ERROR", "exclude": "known"}), &samples),
            "Of the last 4 line(s) of the file, `pattern` matches 2."
        );
        assert_eq!(
            describe_call(json!({"pattern": "^error", "until": "done"}), &samples),
            "Of the last 4 line(s) of the file, `pattern` matches 0 (3 with ignore_case) and `until` matches 0."
        );
        assert_eq!(describe_call(json!({"pattern": "x"}), &[]), "");
    }

    #[test]
    fn the_last_until_line_of_the_newest_file_is_shown_unless_the_watch_will_read_it() {
        let samples =
            [create_sample(Some("new"), b"DONE 2\nDONE 3\nexit\n", 0), create_sample(Some("old"), b"DONE 1\n", 0)];
        let counts = "Of the last 4 line(s) of 2 recently written file(s), `pattern` matches 1 and `until` matches 3.";
        let description = describe_call(json!({"pattern": "2", "until": "DONE"}), &samples);
        assert!(
            description.starts_with(&format!("{counts}\n`until` already matches an existing line:\n> new: DONE 3\n"))
        );
        assert_eq!(describe_call(json!({"pattern": "2", "until": "DONE", "from": "start"}), &samples), counts);
    }

    #[test]
    fn a_match_path_that_no_line_has_is_named() {
        let samples = [create_sample(None, b"{\"res\":{\"status\":500}}\n", 0)];
        let description = describe_call(json!({"match": {"status": 500}}), &samples);
        assert!(description.contains("`match` matches 0.") && description.contains("res.status"), "{description}");
    }

    #[test]
    fn a_utf16_suffix_is_decoded_by_the_bom_of_its_file() {
        let content: Vec<_> = "\u{feff}first\r\n构建完成\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let description = describe_call(json!({"until": "^构建完成$"}), &[create_sample(None, &content, 5)]);
        assert!(
            description.contains("matches 1.\n`until` already matches the last line:\n> 构建完成\n"),
            "{description}"
        );
    }

    #[test]
    fn a_step_limit_and_undecodable_bytes_are_reported() {
        let content = [&[b'a'; 40][..], b"! aa\n\xb4\xed\n"].concat();
        let description = describe_call(json!({"pattern": r"(a+)+\1$"}), &[create_sample(None, &content, 0)]);
        assert!(description.contains("1 hit the step limit") && description.contains("`encoding`"), "{description}");
    }
}
