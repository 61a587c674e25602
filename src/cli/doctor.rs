//! `dsh-watch doctor`. It changes nothing.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::report::{Report, format_missing_profile};
use super::source_report::{format_pull_progress, format_rejection, format_source_error, list_pull_problems};
use super::{http_client, probes};
use crate::browser::chrome;
use crate::common::time::UnixMillis;
use crate::control::host_record::{self, HostRecord};
use crate::events::TOKEN_VARIABLE;
use crate::events::rejection::{RejectionCause, RejectionCount};
use crate::events::view::{SourceReport, get_source_report};
use crate::host::Profile;
use crate::host::version::{self, HostInfo, PACKAGE_NAME};
use crate::store::{self, StoreStatus};

/// Each registers a tool with the same name as one of this bundle's, or depends on a plugin that does.
const CONFLICTING_PLUGINS: [&str; 5] = [
    "relay-dsh-plugin-events",
    "relay-dsh-plugin-monitors",
    "relay-dsh-plugin-semantic-router",
    "dsh-cua-preview",
    "@try-works/dsh-restart",
];

/// Older refusals are listed, but are no warning.
const REJECTION_WARNING_PERIOD: Duration = Duration::from_hours(24);

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum CheckResult {
    Ok {
        detail: String,
    },
    /// One feature cannot work, or could not be checked.
    Warning {
        detail: String,
        fix: String,
    },
    Fault {
        detail: String,
        fix: String,
    },
}

fn report_ok(detail: impl Into<String>) -> CheckResult {
    CheckResult::Ok { detail: detail.into() }
}

fn report_warning(detail: impl Into<String>, fix: impl Into<String>) -> CheckResult {
    CheckResult::Warning { detail: detail.into(), fix: fix.into() }
}

fn report_fault(detail: impl Into<String>, fix: impl Into<String>) -> CheckResult {
    CheckResult::Fault { detail: detail.into(), fix: fix.into() }
}

pub(super) fn run(profile: &Profile) -> Report {
    let (hosts, now) = (host_record::read_records(profile), UnixMillis::now());
    let sources = read_source_report(profile, &hosts);
    let (host, manifest) = (hosts.first(), read_json(&profile.get_directory().join("package.json")));
    let checks = [
        ("addon", check_addon(profile, manifest.as_ref(), host)),
        ("host", check_host_version(profile, host)),
        ("database", check_database(profile)),
        (
            "sandbox",
            probes::probe_sandbox()
                .map_or_else(|fix| report_fault("No sandbox works, so the host refuses commands.", fix), report_ok),
        ),
        ("browser", check_browser(host)),
        ("ingress", check_ingress(host, !sources.pull_sources.is_empty())),
        ("sources", check_sources(&sources, now)),
        ("refusals", check_rejections(&sources.rejections, now)),
        ("plugins", check_plugins(profile, manifest.as_ref())),
    ];
    let format_check = |(name, result): &(&str, CheckResult)| {
        let text = match result {
            CheckResult::Ok { detail } => format!("ok     {name:9}{detail}"),
            CheckResult::Warning { detail, fix } => format!("warn   {name:9}{detail}\n{fix}"),
            CheckResult::Fault { detail, fix } => format!("FAULT  {name:9}{detail}\n{fix}"),
        };
        text.replace('\n', &format!("\n{:16}", ""))
    };
    let is_success = !checks.iter().any(|(_, result)| matches!(result, CheckResult::Fault { .. }));
    let by_name: serde_json::Map<_, _> = checks.iter().map(|(name, result)| ((*name).into(), json!(result))).collect();
    let text = checks.iter().map(format_check).collect::<Vec<_>>().join("\n");
    Report { text, json: json!({"profile": profile.name, "ok": is_success, "checks": by_name}), is_success }
}

fn read_json(path: &Path) -> Option<Value> {
    serde_json::from_str(&encoding_rs::UTF_8.decode(&fs::read(path).ok()?).0).ok()
}

fn has_bundle(manifest: &Value, name: &str) -> bool {
    manifest["dsh"]["profile"]["bundles"].as_array().is_some_and(|bundles| bundles.contains(&name.into()))
}

/// This code runs in the addon, which proves that the addon loads on this machine.
fn check_addon(profile: &Profile, manifest: Option<&Value>, host: Option<&HostRecord>) -> CheckResult {
    let install = format!("Run `dsh plugin --profile {} add <package>`, or give another --profile.", profile.name);
    let directory = profile.get_directory();
    if !directory.is_dir() {
        return report_fault(format_missing_profile(profile), install);
    }
    let Some(manifest) = manifest else {
        return report_fault(
            format!("{} is missing, or not JSON.", directory.join("package.json").display()),
            "Restore or correct it.",
        );
    };
    let installed = read_json(&directory.join("node_modules").join(PACKAGE_NAME).join("package.json"));
    let Some(installed) = installed
        .as_ref()
        .and_then(|package| package["version"].as_str())
        .filter(|_| has_bundle(manifest, PACKAGE_NAME))
    else {
        return report_fault(
            format!("{PACKAGE_NAME} is not among the bundles of the profile {}.", profile.name),
            install,
        );
    };
    let running = host.filter(|host| host.is_running);
    let failed: Vec<_> =
        running.iter().flat_map(|host| &host.failed_rows).filter(|row| row.starts_with("dsh-watch")).cloned().collect();
    match running {
        _ if installed != version::ADDON_VERSION => report_fault(
            format!("The profile has {installed}, and this command is {}.", version::ADDON_VERSION),
            install,
        ),
        Some(host) if host.addon != installed => {
            report_warning(format!("{installed} is installed, and the host still runs {}.", host.addon), "Restart dsh.")
        }
        _ if !failed.is_empty() => report_fault(
            format!("These rows did not start: {}.", failed.join(", ")),
            format!(
                "The host printed the cause at startup. Their config is in {}.",
                directory.join("cordis.patch.yml").display()
            ),
        ),
        _ => report_ok(format!("{installed} loads, and is installed in the profile {}.", profile.name)),
    }
}

fn check_host_version(profile: &Profile, host: Option<&HostRecord>) -> CheckResult {
    let running =
        host.filter(|host| host.is_running).map(|host| (host.dsh.clone(), format!("is running (pid {})", host.pid)));
    let found = running
        .or_else(|| Some((probes::probe_dsh_version()?, "is on the path; it is not running with this plugin".into())))
        .or_else(|| Some((host?.dsh.clone(), "ran last; it is not running now".into())));
    let Some((dsh, state)) = found else {
        return report_warning(
            "No dsh is on the path, and none has run this plugin.",
            "Start dsh, and run this again.",
        );
    };
    let (version, profile_directory) = (Some(dsh.clone()), Some(profile.get_directory()));
    let host_info = HostInfo { version, profile: Some(profile.name.clone()), profile_directory, missing: Vec::new() };
    host_info.check_compatibility().map_or_else(
        |error| report_fault(error.to_string(), error.describe_fix()),
        |()| report_ok(format!("dsh {dsh} {state}.")),
    )
}

fn check_database(profile: &Profile) -> CheckResult {
    let path = profile.get_store_path();
    let open_for_writing = || fs::File::options().write(true).open(&path);
    match store::inspect_store(&path, true) {
        Ok(StoreStatus::Missing) => report_ok("There is none yet; the first host creates it."),
        Ok(_) if let Err(error) = open_for_writing() => report_fault(
            format!("{} cannot be written to: {error}.", path.display()),
            "Make it writable for the user that runs dsh.",
        ),
        Ok(StoreStatus::Outdated) => {
            report_ok(format!("{} passes the integrity check; the next host upgrades it.", path.display()))
        }
        Ok(StoreStatus::Current(_)) => report_ok(format!("{} passes the integrity check.", path.display())),
        Err(error) => report_fault(error.describe_cause(), error.kind.describe_fix()),
    }
}

fn check_browser(host: Option<&HostRecord>) -> CheckResult {
    if host.is_some_and(|host| !host.has_browser) {
        return report_ok("The row dsh-watch-browser is not loaded.");
    }
    match chrome::find_executable(host.and_then(|host| host.chrome_path.as_deref())) {
        Ok(path) => report_ok(format!("Found {}.", path.display())),
        Err(error) => report_warning("The browser tools cannot work; the others can.", error.0),
    }
}

fn check_ingress(host: Option<&HostRecord>, has_pull_source: bool) -> CheckResult {
    let Some(host) = host.filter(|host| host.is_running) else {
        return report_warning("No host is running, so no event can be received.", "Start dsh, and run this again.");
    };
    let Some(ingress) = &host.ingress else { return report_ok("The row dsh-watch-events is not loaded.") };
    let url = match (&ingress.local_url, &ingress.problem) {
        (Some(url), None) => url,
        (None, _) if has_pull_source && !ingress.has_listen_address => {
            return report_ok("This host has no listener, and receives events only from its pull sources.");
        }
        (_, problem) => {
            return report_warning("The event ingress has no address.", problem.clone().unwrap_or_default());
        }
    };
    // An empty batch passes authentication, stores nothing, and is not counted as a refused request.
    let probe = http_client::read_ingress_token(ingress).and_then(|token| match token {
        Some(token) => Ok((http_client::post_event(url, Some(&token), "[]".into())?.0, true)),
        None => Ok((http_client::probe_ingress(url)?, false)),
    });
    let public_url_note = match &ingress.public_url {
        Some(public) if public != url => format!("Callback URLs begin with {public}."),
        _ => "For senders on other machines, set `publicUrl`.".into(),
    };
    match probe {
        // After an upgrade, the host may still run a version that rejects these probes.
        Ok((200 | 400, true)) => report_ok(format!("{url} responds, and accepts the token. {public_url_note}")),
        Ok((200 | 405, false)) => {
            report_ok(format!("{url} responds; put its token in {TOKEN_VARIABLE} to check that too. {public_url_note}"))
        }
        Ok((403, true)) if ingress.token_file.is_some() => {
            report_fault("The token file has changed since the host read it.", "Restart dsh.")
        }
        Ok((403, true)) => report_fault(
            format!("The host does not accept the token in {TOKEN_VARIABLE}."),
            "Set it to the host's `ingressToken`.",
        ),
        Ok((status, _)) => report_fault(
            format!("{url} responds with HTTP {status}."),
            "Remove any other plugin that serves /api/relay, and restart dsh.",
        ),
        Err(error) => report_fault(error.0, "Restart dsh."),
    }
}

/// Has only the source errors if the store cannot be read, which the database check reports.
fn read_source_report(profile: &Profile, hosts: &[HostRecord]) -> SourceReport {
    let source_errors = host_record::collect_source_errors(hosts);
    let report = match store::inspect_store(&profile.get_store_path(), false) {
        Ok(StoreStatus::Current(db)) => get_source_report(&db, source_errors.clone()).ok(),
        _ => None,
    };
    report.unwrap_or_else(|| SourceReport { source_errors, ..SourceReport::default() })
}

fn check_sources(SourceReport { source_errors, pull_sources, .. }: &SourceReport, now: UnixMillis) -> CheckResult {
    let errors = source_errors.iter().map(|(source, message)| format_source_error(source, message));
    let errors = errors.map(|detail| (detail, RejectionCause::MissingSecret.describe_fix()));
    let problems = pull_sources.iter().flat_map(|status| list_pull_problems(status, now));
    let problems = errors.chain(problems.map(|(detail, problem)| (detail, problem.fix.as_str())));
    let (problems, fixes): (Vec<_>, Vec<_>) = problems.unzip();
    let lines =
        Vec::from_iter(problems.into_iter().chain(pull_sources.iter().map(|status| format_pull_progress(status, now))));
    if !source_errors.is_empty() || pull_sources.iter().any(|status| status.failure.is_some()) {
        report_fault(lines.join("\n"), join_distinct(fixes))
    } else if !fixes.is_empty() {
        report_warning(lines.join("\n"), join_distinct(fixes))
    } else if lines.is_empty() {
        report_ok("No source reports a problem.")
    } else {
        report_ok(lines.join("\n"))
    }
}

/// Never a fault, because anyone who can reach the ingress can cause a refusal.
fn check_rejections(rejections: &[RejectionCount], now: UnixMillis) -> CheckResult {
    if rejections.is_empty() {
        return report_ok("No refused request is recorded.");
    }
    let detail = Vec::from_iter(rejections.iter().map(|total| format_rejection(total, now))).join("\n");
    let recent = rejections.iter().filter(|total| now.duration_since(total.last_at) < REJECTION_WARNING_PERIOD);
    let fixes = Vec::from_iter(recent.map(|total| total.fix));
    if fixes.is_empty() { report_ok(detail) } else { report_warning(detail, join_distinct(fixes)) }
}

fn join_distinct(mut lines: Vec<&str>) -> String {
    let mut seen = HashSet::new();
    lines.retain(|line| seen.insert(*line));
    lines.join("\n")
}

fn check_plugins(profile: &Profile, manifest: Option<&Value>) -> CheckResult {
    let is_installed = |name: &&str| manifest.is_some_and(|manifest| has_bundle(manifest, name));
    let older: Vec<_> = CONFLICTING_PLUGINS.into_iter().filter(is_installed).collect();
    if older.is_empty() {
        return report_ok("No conflicting plugin is installed.");
    }
    let remove = format!("Run `dsh plugin --profile {} remove {}`, and restart dsh.", profile.name, older.join(" "));
    report_fault(format!("These conflict with dsh-watch, which replaces them: {}.", older.join(", ")), remove)
}
