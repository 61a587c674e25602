//! The subcommands of the `dsh-watch` command. None of them writes to the store.

mod doctor;
mod emit;
mod http_client;
mod probes;
mod report;
mod search;
mod source_report;
mod status;
mod try_pattern;

use std::io::Write;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use serde_json::json;

use crate::common::error::{UserError, bail};
use crate::common::fs::expand_home;
use crate::host::Profile;

/// Inspect dsh-watch, send it events and check its installation.
#[derive(Parser)]
#[command(name = "dsh-watch", bin_name = "dsh-watch", version)]
#[command(
    after_help = "Exits with 0 on success, 1 if `try` finds no wake, `search` no line or `doctor` a fault, and 2 on an error."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The dsh profile, in $DSH_HOME
    #[arg(long, global = true, default_value = "web", display_order = 100)]
    profile: String,
    /// Print JSON
    #[arg(long, global = true, display_order = 101)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the profile's hosts, watches, waits and last events
    Status,
    /// Send an event to a running host
    Emit(emit::Arguments),
    /// Run a file or standard input through a pattern, and print the notice that an agent would get, or replay it
    Try(Box<try_pattern::Arguments>),
    /// Search the recorded output of a watch, or list the watches that have any
    Search(search::Arguments),
    /// Check the installation, and print the fix for each fault
    Doctor,
}

/// Returns the exit code.
pub(crate) fn main() -> u8 {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _closed = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let report = match arguments.command {
        Command::Status => resolve_profile(&arguments.profile).and_then(|profile| status::run(&profile)),
        Command::Emit(event) => resolve_profile(&arguments.profile).and_then(|profile| emit::run(&profile, event)),
        Command::Try(input) => try_pattern::run(*input, arguments.json),
        Command::Search(query) => resolve_profile(&arguments.profile).and_then(|profile| search::run(&profile, query)),
        Command::Doctor => resolve_profile(&arguments.profile).map(|profile| doctor::run(&profile)),
    };
    let _closed = match &report {
        Ok(report) if arguments.json => writeln!(std::io::stdout(), "{:#}", report.json),
        Ok(report) => writeln!(std::io::stdout(), "{}", report.text),
        Err(error) if arguments.json => writeln!(std::io::stdout(), "{:#}", json!({"error": error.0})),
        Err(error) => writeln!(std::io::stderr(), "dsh-watch: {error}"),
    };
    report.map_or(2, |report| u8::from(!report.is_success))
}

fn resolve_profile(name: &str) -> Result<Profile, UserError> {
    if name.is_empty() || name.starts_with('.') || name.contains(['/', '\\']) {
        bail!("--profile takes the name of a profile, such as web, and not a path.");
    }
    let configured_home = std::env::var_os("DSH_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = configured_home.unwrap_or("~/.dsh".into());
    let home = expand_home(&home).unwrap_or(home);
    Ok(Profile { name: name.into(), home })
}
