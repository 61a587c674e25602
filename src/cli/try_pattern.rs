//! `dsh-watch try`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::value_parser;
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::report::Report;
use crate::common::error::{UserError, bail};
use crate::watch::Config;
use crate::watch::dry_run::{self, DryRun, Input, ReplayOptions, ReplayResult};

const MAX_LISTED_BYTES: usize = 16 << 20;
const EXAMPLES: &str = "Examples:
  npm test 2>&1 | dsh-watch try --pattern 'FAIL|Error'
  dsh-watch try app.log --replay --pattern ERROR --wake-on new --baseline app.log.1";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// Without one, or with -, standard input
    file: Option<PathBuf>,
    #[command(flatten)]
    call: CallArguments,
    /// What the log held before the watch started, which is not new; for --wake-on new
    #[arg(long, value_name = "FILE", requires = "wake_on")]
    baseline: Option<PathBuf>,
    /// As the setting maxNoticeBytes
    #[arg(long, value_name = "BYTES", default_value_t = Config::default().max_notice_bytes as u32)]
    #[arg(value_parser = value_parser!(u32).range(256..=1_048_576))]
    max_notice_bytes: u32,
    #[command(flatten)]
    replay: ReplayArguments,
}

/// Serializes to the arguments of a `watch` call.
#[derive(clap::Args, Serialize)]
struct CallArguments {
    /// A JavaScript regex; only matching lines wake the agent
    #[arg(short, long, allow_hyphen_values = true)]
    pattern: Option<String>,
    /// Conditions on JSON or logfmt fields or named groups, such as '{"status": {"gte": 500}}'
    #[arg(long = "match", value_name = "JSON", value_parser = parse_conditions)]
    #[serde(rename = "match")]
    conditions: Option<Map<String, Value>>,
    /// A regex of lines to ignore
    #[arg(long, allow_hyphen_values = true)]
    exclude: Option<String>,
    /// A regex whose line wakes the agent and ends the watch
    #[arg(long, allow_hyphen_values = true)]
    until: Option<String>,
    /// End at this match of --until, and not at the first
    #[arg(long, value_name = "COUNT")]
    until_count: Option<u64>,
    /// A regex whose first match wakes the agent; --pattern (default: errors) goes on
    #[arg(long, allow_hyphen_values = true)]
    ready: Option<String>,
    /// Wake for every match, or only for a new template, a jump in a rate or a return
    #[arg(long, value_parser = ["match", "new"])]
    wake_on: Option<String>,
    /// Wake only at this many matches
    #[arg(long, value_name = "COUNT")]
    min_count: Option<u64>,
    /// The window of --min-count
    #[arg(long, value_name = "SECONDS")]
    within_s: Option<u64>,
    /// For all regexes
    #[arg(short, long)]
    ignore_case: bool,
    /// Lines around each match [default: its stack trace]
    #[arg(long, value_name = "LINES")]
    context: Option<usize>,
    /// If it is not UTF-8 and has no BOM, such as gbk
    #[arg(long)]
    encoding: Option<String>,
}

#[derive(clap::Args)]
struct ReplayArguments {
    /// Feed the lines at the times of their timestamps, on a virtual clock, and report the wakes and their bytes
    #[arg(long)]
    replay: bool,
    /// Print each notice of the replay too
    #[arg(long, requires = "replay")]
    notices: bool,
    /// Replay the lines at this interval, and ignore their timestamps
    #[arg(long, value_name = "MS", requires = "replay", value_parser = value_parser!(u64).range(1..=86_400_000))]
    interval_ms: Option<u64>,
    /// As the setting maxConsecutiveWakes, for a replay
    #[arg(long, value_name = "COUNT", requires = "replay", default_value_t = Config::default().max_consecutive_wakes)]
    max_consecutive_wakes: u32,
    /// As the setting wakeRefillMs, for a replay
    #[arg(long, value_name = "MS", requires = "replay", default_value_t = Config::default().wake_refill_ms)]
    #[arg(value_parser = value_parser!(u64).range(..=31_536_000_000))]
    wake_refill_ms: u64,
    /// As the setting maxWakesPerDay, for a replay
    #[arg(long, value_name = "COUNT", requires = "replay", default_value_t = Config::default().max_wakes_per_day)]
    max_wakes_per_day: u32,
}

fn parse_conditions(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!(r#"{error}; write a JSON object, such as {{"level": "error"}}"#))
}

/// Returns the input's name too. `-` is standard input.
fn open_input(path: &Path) -> Result<(String, Input), UserError> {
    if path.as_os_str() == "-" {
        return Ok(("stdin".into(), Box::new(std::io::stdin())));
    }
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| UserError(format!("{name} cannot be read: {error}.")))?;
    Ok((name, Box::new(file)))
}

pub(super) fn run(arguments: Arguments, is_json: bool) -> Result<Report, UserError> {
    let Arguments { file, call, baseline, max_notice_bytes, replay } = arguments;
    let ReplayArguments { max_consecutive_wakes, wake_refill_ms, max_wakes_per_day, .. } = replay;
    let max_notice_bytes = max_notice_bytes as usize;
    let config =
        Config { max_notice_bytes, max_consecutive_wakes, wake_refill_ms, max_wakes_per_day, ..Config::default() };
    let file = file.unwrap_or("-".into());
    if baseline.as_ref().is_some_and(|path| path.as_os_str() == "-" && *path == file) {
        bail!("Standard input cannot be both the input and --baseline; name a file for one of them.");
    }
    if baseline.is_some() && call.wake_on.as_deref() != Some("new") {
        bail!("--baseline needs --wake-on new; with --wake-on match, every match wakes the agent.");
    }
    let ((name, input), mut call) = (open_input(&file)?, json!(call));
    (call["source"], call["path"]) = ("file".into(), name.into());
    let mut run = DryRun::new(call, config)?;
    if let Some((name, input)) = baseline.as_deref().map(open_input).transpose()? {
        run.read_baseline(&name, input)?;
    }
    if replay.replay {
        let max_listed_bytes = if replay.notices || is_json { MAX_LISTED_BYTES } else { 0 };
        let options = ReplayOptions { interval: replay.interval_ms.map(Duration::from_millis), max_listed_bytes };
        let result = dry_run::replay_input(&run, input, options)?;
        let text = append_warning(format_replay(&result), &result.warning);
        return Ok(Report { text, is_success: result.wakes > 0, json: json!(result) });
    }
    let result = dry_run::scan_input(&run, input)?;
    let describe_no_wake = || format!("The agent would not be woken. Lines read: {}.", result.lines);
    let text = append_warning(result.notice.clone().unwrap_or_else(describe_no_wake), &result.warning);
    Ok(Report { text, is_success: result.notice.is_some(), json: json!(result) })
}

fn append_warning(text: String, warning: &Option<String>) -> String {
    text + &warning.as_ref().map_or_default(|warning| format!("\n{warning}"))
}

fn format_replay(ReplayResult { wakes, bytes, lines, matches, duration_ms, notices, .. }: &ReplayResult) -> String {
    let format_duration = |millis: u64| format!("{:#}", SignedDuration::from_secs((millis / 1000).cast_signed()));
    let mut text = String::new();
    for notice in notices {
        text += &format!("After {}, at line {}:\n{}\n\n", format_duration(notice.elapsed_ms), notice.line, notice.text);
    }
    if (1..*wakes).contains(&notices.len()) {
        text += &format!("Only the first {} notices are listed.\n", notices.len());
    }
    let duration = format_duration(*duration_ms);
    text + &format!(
        "Replayed {lines} lines over {duration}. Matches: {matches}. Wakes: {wakes}. Bytes of notices: {bytes}."
    )
}
