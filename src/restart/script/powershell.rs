//! The wake script for Windows PowerShell 5.1, which PowerShell 7 runs too.

use std::collections::BTreeMap;

use super::spec::{
    ERROR_LOG, OUTPUT_LOG, RESERVED_PREFIX, Script, ScriptSpec, WAKE_LOG, escape_controls, format_alias,
    is_reserved_name,
};
use crate::common::shell::quote_powershell;

/// Without it, 5.1 reads the file in the system's legacy code page.
const BOM: char = '\u{feff}';

const OPTIONS: &str = "-NoLogo -NoProfile -NonInteractive -ExecutionPolicy Bypass -File";

/// The argument with which the script starts its worker process.
pub(super) const WORKER: &str = "worker";

pub(super) fn render_detached(spec: &ScriptSpec) -> Script {
    let script_path = spec.script_path.to_string_lossy();
    let (address, port) = spec.get_local_address().unwrap_or_default();
    let arguments: Vec<_> = spec.argv.iter().skip(1).map(|word| quote_argument(word)).collect();
    let command: Vec<_> = spec.argv.iter().map(|word| quote_powershell(word)).collect();
    let names: Vec<_> = spec.env.keys().map(|name| quote_powershell(name)).collect();
    let settings = [
        ("boot", quote_powershell(&escape_controls(&spec.boot))),
        ("reason", quote_powershell(&escape_controls(&spec.reason))),
        ("cwd", quote_powershell(&spec.cwd)),
        ("program", quote_powershell(spec.argv.first().map_or("", String::as_str))),
        ("arguments", quote_powershell(&arguments.join(" "))),
        ("command", quote_powershell(&escape_controls(&format!("& {}", command.join(" "))))),
        ("variableNames", format!("@({})", names.join(", "))),
        ("aliasPrefix", quote_powershell(RESERVED_PREFIX)),
        ("scriptPath", quote_powershell(&script_path)),
        ("workerArguments", quote_powershell(&format!("{OPTIONS} {} {WORKER}", quote_argument(&script_path)))),
        ("signature", quote_powershell(&spec.format_signature())),
        ("logDirectory", quote_powershell(&spec.log_directory.to_string_lossy())),
        ("wakeLog", quote_powershell(&spec.get_log_path(WAKE_LOG))),
        ("outputLog", quote_powershell(&spec.get_log_path(OUTPUT_LOG))),
        ("errorLog", quote_powershell(&spec.get_log_path(ERROR_LOG))),
        ("oldPid", spec.old_pid.to_string()),
        ("address", quote_powershell(address)),
        ("port", port.to_string()),
        ("timeoutSeconds", spec.retry_policy.timeout_seconds.to_string()),
        ("maxAttempts", spec.retry_policy.max_attempts.to_string()),
        ("delaySeconds", spec.retry_policy.delay_seconds.to_string()),
    ];
    let settings: String = settings.iter().map(|(name, value)| format!("${name} = {value}\n")).collect();
    let text = format!("{BOM}{}\n{settings}\n{}", spec.format_signature(), include_str!("detached.ps1"));

    let options = OPTIONS.split(' ').chain([&*script_path]);
    let argv = [find_interpreter(&spec.env)].into_iter().chain(options.map(str::to_owned)).collect();
    Script { path: spec.script_path.clone(), text, argv, env: alias_environment(&spec.env) }
}

fn find_interpreter(env: &BTreeMap<String, String>) -> String {
    let root = env.iter().find(|(name, _)| name.eq_ignore_ascii_case("SystemRoot"));
    let root = root.map_or(r"C:\Windows", |(_, root)| root.trim_end_matches('\\'));
    format!(r"{root}\System32\WindowsPowerShell\v1.0\powershell.exe")
}

/// Gives every variable an alias, since each version of PowerShell rewrites different ones. The originals stay for
/// PowerShell's own use, except PSModulePath: the value inherited from PowerShell 7 breaks 5.1.
fn alias_environment(host_env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let originals =
        host_env.iter().filter(|(name, _)| !is_reserved_name(name) && !name.eq_ignore_ascii_case("PSModulePath"));
    let aliases = host_env.values().enumerate().map(|(index, value)| (format_alias(index), value.clone()));
    originals.map(|(name, value)| (name.clone(), value.clone())).chain(aliases).collect()
}

/// Quotes one argument of a Windows command line, where backslashes are special only before a double quote.
fn quote_argument(word: &str) -> String {
    let pieces = word.split('"').map(|piece| {
        let trailing_backslashes = &piece[piece.trim_end_matches('\\').len()..];
        format!("{piece}{trailing_backslashes}")
    });
    format!("\"{}\"", pieces.collect::<Vec<_>>().join("\\\""))
}
