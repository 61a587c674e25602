//! The trial boot: runs the host's command beside the running host. The plugin's rows only validate their config.
//!
//! The two processes may run different versions, so [`REPORT_VARIABLE`] and the report's JSON must not change.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::command_line::build_command;
use super::paths::append_private_file;
use crate::common::diagnostics::LogError;
use crate::common::error::{UserError, bail};
use crate::common::fs::open_private_file;
use crate::host::{FailedRow, Handoff, Host, LaunchInfo, Lifecycle};
use crate::text::secrets::mask_string;
use crate::text::{QUOTE_PREFIX, sanitize_line, truncate_end};

/// Marks a process as a trial boot, and contains the path of its report.
const REPORT_VARIABLE: &str = "DSH_WATCH_TRIAL_REPORT";
const REPORT_FILE: &str = "report.json";
const STDERR_FILE: &str = "stderr.log";
/// The id of the host's row for reminders, and the name of its service.
const SCHEDULE: &str = "schedule";
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_QUOTED_LINES: usize = 25;
const MAX_QUOTED_LINE_BYTES: usize = 400;

/// None unless this process is a trial boot.
pub(crate) fn get_report_path() -> Option<PathBuf> {
    std::env::var_os(REPORT_VARIABLE).map(PathBuf::from)
}

/// Runs in the trial boot: writes the failed rows to `path`, and exits.
pub(crate) async fn write_report_and_exit(host: Host, path: PathBuf) {
    let rows = host.list_failed_rows().await.ok();
    let write_report = move || fs::write(path, json!(rows?).to_string()).log_error("write the trial boot's report");
    let result = tokio::task::spawn_blocking(write_report).await.ok().flatten();
    host.stop_host(Handoff::Exit { code: u8::from(result.is_none()) });
}

/// Kills the trial process and deletes its files when it is dropped.
struct TrialGuard {
    directory: PathBuf,
    child: Option<Child>,
}

impl Drop for TrialGuard {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            child.kill().and_then(|()| child.wait()).log_error("kill the trial boot");
        }
        fs::remove_dir_all(&self.directory).log_error("delete the trial boot's directory");
    }
}

struct TrialResult {
    /// None after a timeout.
    status: Option<ExitStatus>,
    failed_rows: Option<Vec<FailedRow>>,
    stderr: String,
}

pub(super) struct Preflight {
    pub launch: LaunchInfo,
    pub directory: PathBuf,
    /// The ids of the rows that are allowed to fail.
    pub ignored_rows: Vec<String>,
    pub timeout: Duration,
    pub is_cancelled: Box<dyn Fn() -> bool + Send>,
}

impl Preflight {
    /// Fails unless the profile boots with no new failed row. It blocks the thread.
    pub(super) fn run(&self) -> Result<(), UserError> {
        // The trial uses the real home, so it would deliver real reminders.
        let mut patch = vec![json!({"id": SCHEDULE, "disabled": true})];
        let mut result = self.run_trial(&patch)?;
        // A port in the config overrides `--port`. Replacing that config hides edits to it, so it is only a fallback.
        if let Some(listener) = &self.launch.listener
            && result
                .stderr
                .lines()
                .any(|line| line.contains("EADDRINUSE") && line.contains(&format!(":{}", listener.port)))
        {
            let mut config = listener.config.clone();
            config["port"] = 0.into();
            patch.push(json!({"id": "webserver", "config": config}));
            result = self.run_trial(&patch)?;
        }
        let cause = match (result.status, result.failed_rows) {
            (Some(status), Some(rows)) if status.success() => {
                // Rows that depend on `schedule`, directly or transitively, cannot start in the trial.
                let needs_schedule = rows.iter().flat_map(|row| &row.waiting_for).any(|service| service == SCHEDULE);
                let is_dependent_failure = |row: &FailedRow| needs_schedule && !row.waiting_for.is_empty();
                let rows = rows.iter().filter(|row| !self.ignored_rows.contains(&row.id) && !is_dependent_failure(row));
                let ids: Vec<_> = rows.map(|row| row.id.as_str()).collect();
                if ids.is_empty() {
                    return Ok(());
                }
                format!("these rows failed to load: {}", sanitize_line(&ids.join(", ")))
            }
            (Some(status), _) => format!("the host exited during startup ({status})"),
            (None, _) => format!("the host or dsh-watch did not start within {} s", self.timeout.as_secs()),
        };
        bail!(
            "In a trial boot, {cause}. Fix that, then restart. Its error output:{}",
            self.quote_stderr(&result.stderr)
        )
    }

    fn run_trial(&self, patch: &[Value]) -> Result<TrialResult, UserError> {
        let mut guard = TrialGuard { directory: self.directory.clone(), child: None };
        let LaunchInfo { program, cwd, .. } = &self.launch;
        let child = match self.spawn_trial(patch) {
            Ok(child) => guard.child.insert(child),
            Err(error) => bail!("Cannot start {} in {cwd} ({error}), so the new host could not start.", program[0]),
        };
        let deadline = Instant::now() + self.timeout;
        let status = loop {
            match child.try_wait() {
                Ok(None) if (self.is_cancelled)() => bail!("The restart was cancelled."),
                Ok(None) if Instant::now() < deadline => std::thread::sleep(POLL_INTERVAL),
                result => break result.log_error("wait for the trial boot").flatten(),
            }
        };
        let report = fs::read(self.directory.join(REPORT_FILE)).log_error("read the trial boot's report");
        let stderr = fs::read(self.directory.join(STDERR_FILE)).log_error("read the trial boot's error output");
        let failed_rows = report.as_deref().and_then(parse_report);
        Ok(TrialResult { status, failed_rows, stderr: stderr.map_or_default(String::from_utf8_lossy_owned) })
    }

    fn spawn_trial(&self, patch: &[Value]) -> std::io::Result<Child> {
        let Self { launch, directory, .. } = self;
        let patch_path = directory.join("patch.yml");
        append_private_file(&patch_path, &json!(patch).to_string())?;
        let argv = build_command(launch, launch.listener.as_ref().map(|_| 0), Some(&patch_path.to_string_lossy()));
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(&launch.cwd).env_clear().envs(&launch.env);
        command.env(REPORT_VARIABLE, directory.join(REPORT_FILE)).stdin(Stdio::null());
        // Standard output contains a login URL, which the model must not see.
        command.stdout(Stdio::null()).stderr(open_private_file(&directory.join(STDERR_FILE))?).spawn()
    }

    /// Quotes the last lines of `stderr`, without stack frames and without lines about `ignored_rows`.
    fn quote_stderr(&self, stderr: &str) -> String {
        let is_irrelevant = |line: &str| {
            let is_about_row = |id: &String| line.strip_prefix(id).is_some_and(|rest| rest.starts_with(" ("));
            line.is_empty() || line.starts_with("at ") || self.ignored_rows.iter().any(is_about_row)
        };
        let stderr = mask_string(Vec::from_iter(stderr.lines().map(sanitize_line)).join("\n"));
        let lines: Vec<_> = stderr.lines().filter(|line| !is_irrelevant(line.trim())).collect();
        let last_lines = lines.iter().skip(lines.len().saturating_sub(MAX_QUOTED_LINES));
        last_lines.map(|line| format!("\n{QUOTE_PREFIX}{}", truncate_end(line, MAX_QUOTED_LINE_BYTES))).collect()
    }
}

fn parse_report(report: &[u8]) -> Option<Vec<FailedRow>> {
    serde_json::from_slice(report)
        .map_err(|error| format!("{:?}", error.classify()))
        .log_error("parse the trial boot's report")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_keeps_the_variable_and_the_format_of_version_0_3_0() {
        let report = r#"[{"id":"throws","waitingFor":[]},{"id":"reminders","waitingFor":["schedule"]}]"#;
        let rows = parse_report(report.as_bytes()).unwrap();
        assert_eq!((&*rows[1].id, &*rows[1].waiting_for), ("reminders", &[SCHEDULE.to_owned()][..]));
        assert_eq!(json!(rows).to_string(), report);
        assert_eq!(REPORT_VARIABLE, "DSH_WATCH_TRIAL_REPORT");
    }
}
