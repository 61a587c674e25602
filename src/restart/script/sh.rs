//! The wake scripts for POSIX sh, which may be dash or bash.

use std::collections::BTreeMap;

use super::spec::{
    ERROR_LOG, OUTPUT_LOG, Script, ScriptSpec, WAKE_LOG, escape_controls, format_alias, is_reserved_name,
};
use crate::common::shell::quote_posix;

/// A shell exports these even when it was not given them.
const ADDED_NAMES: [&str; 4] = ["OLDPWD", "PWD", "SHLVL", "_"];

/// Other names that a shell drops, rewrites or interprets.
const SHELL_NAMES: &str = "CDPATH DIRSTACK ENV EPOCHREALTIME EPOCHSECONDS EUID EXECIGNORE FUNCNAME FUNCNEST GLOBIGNORE \
    GROUPS HISTCMD HOSTNAME HOSTTYPE IFS LINENO MACHTYPE OPTARG OPTERR OPTIND OSTYPE PATH PIPESTATUS POSIXLY_CORRECT \
    PPID PS0 PS1 PS2 PS3 PS4 RANDOM SECONDS SHELLOPTS SRANDOM TMOUT UID";

/// macOS strips the loader's variables when it starts a system program such as /bin/sh.
const SHELL_PREFIXES: [&str; 4] = ["BASH", "COMP_", "DYLD_", "LD_"];

pub(super) fn render_exec(spec: &ScriptSpec) -> Script {
    render_body(spec, &[], include_str!("exec.sh"))
}

pub(super) fn render_detached(spec: &ScriptSpec) -> Script {
    let (address, port) = spec.get_local_address().map(|(address, port)| (address, port.to_string())).unzip();
    let command: Vec<_> = spec.argv.iter().map(|word| quote_posix(word)).collect();
    let settings = [
        ("script", spec.script_path.to_string_lossy().into_owned()),
        ("signature", spec.format_signature()),
        ("output_log", spec.get_log_path(OUTPUT_LOG)),
        ("error_log", spec.get_log_path(ERROR_LOG)),
        ("command", escape_controls(&command.join(" "))),
        ("old_pid", spec.old_pid.to_string()),
        ("address", address.unwrap_or_default().to_owned()),
        ("port", port.unwrap_or_default()),
        ("timeout_seconds", spec.retry_policy.timeout_seconds.to_string()),
        ("max_attempts", spec.retry_policy.max_attempts.to_string()),
        ("delay_seconds", spec.retry_policy.delay_seconds.to_string()),
    ];
    render_body(spec, &settings, include_str!("detached.sh"))
}

fn render_body(spec: &ScriptSpec, settings: &[(&str, String)], body: &str) -> Script {
    let common = [
        ("boot", escape_controls(&spec.boot)),
        ("reason", escape_controls(&spec.reason)),
        ("cwd", spec.cwd.clone()),
        ("log_directory", spec.log_directory.to_string_lossy().into_owned()),
        ("log", spec.get_log_path(WAKE_LOG)),
    ];
    let (env, aliased) = alias_environment(&spec.env);
    let mut lines = vec!["#!/bin/sh".to_owned(), spec.format_signature()];
    lines.extend(common.iter().chain(settings).map(|(name, value)| format!("dsh_wake_{name}={}", quote_posix(value))));
    lines.push(format!("set -- {}\n", format_launch_command(&spec.argv, &aliased)));
    lines.extend([include_str!("common.sh"), body].map(str::to_owned));
    let argv = vec!["/bin/sh".to_owned(), spec.script_path.to_string_lossy().into_owned()];
    Script { path: spec.script_path.clone(), text: lines.join("\n"), argv, env }
}

/// Returns the script's environment, and the names of the aliased variables in the order of their indices.
///
/// Other variables are inherited unchanged, because an aliased value is briefly visible in the arguments of `env`,
/// which would expose an API key.
fn alias_environment(host_env: &BTreeMap<String, String>) -> (BTreeMap<String, String>, Vec<&str>) {
    let mut env = BTreeMap::new();
    let mut aliased = Vec::new();
    for (name, value) in host_env {
        if is_preserved_by_shell(name) {
            env.insert(name.clone(), value.clone());
        } else {
            env.insert(format_alias(aliased.len()), value.clone());
            aliased.push(name.as_str());
        }
    }
    // The script needs standard utilities such as `date`, regardless of the host's PATH.
    let inherited = host_env.get("PATH").map_or_default(|path| format!(":{path}"));
    env.insert("PATH".to_owned(), format!("/usr/bin:/bin{inherited}"));
    (env, aliased)
}

fn is_preserved_by_shell(name: &str) -> bool {
    let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_identifier
        && !is_reserved_name(name)
        && !SHELL_NAMES.split(' ').chain(ADDED_NAMES).any(|special| special == name)
        && !SHELL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The host's command, run by an `env` that reverts the changes of the shell and of [`alias_environment`].
fn format_launch_command(argv: &[String], aliased: &[&str]) -> String {
    let added = ADDED_NAMES.into_iter().chain(["PATH"]).map(str::to_owned).chain((0..aliased.len()).map(format_alias));
    let removals: String = added.map(|name| format!(" -u {name}")).collect();
    let mut parts = vec![format!("/usr/bin/env{removals} --")];
    parts.extend(
        aliased.iter().enumerate().map(|(index, name)| format!("{}=\"${}\"", quote_posix(name), format_alias(index))),
    );
    // `env` would parse a path that contains `=` as an assignment. `nice -n 0` executes it with no other effect.
    if argv.first().is_some_and(|program| program.contains('=')) {
        parts.push("\"$(command -v nice)\" -n 0".to_owned());
    }
    parts.extend(argv.iter().map(|word| quote_posix(word)));
    parts.join(" \\\n  ")
}
