//! `doctor`'s probes of the machine.

use std::process::{Command, Stdio};

/// The stdout of `program`, if it exited with 0.
fn run_program(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    let output = command.args(arguments).env("DSH_TELEMETRY_DISABLED", "1").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The version of the `dsh` on the path.
pub(super) fn probe_dsh_version() -> Option<String> {
    let names: &[_] = if cfg!(windows) { &["dsh", "dsh.cmd"] } else { &["dsh"] };
    names.iter().find_map(|name| run_program(name, &["--version"]))
}

/// The first of the host's sandboxes that works here. The error says how to get one.
#[cfg(target_os = "linux")]
pub(super) fn probe_sandbox() -> Result<&'static str, &'static str> {
    const LANDLOCK_CREATE_RULESET_VERSION: libc::c_uint = 1;
    let profile = ["--ro-bind", "/", "/", "--dev", "/dev", "--unshare-pid", "--proc", "/proc", "--", "true"];
    if run_program("bwrap", &profile).is_some() {
        return Ok("bubblewrap works.");
    }
    // SAFETY: with this flag and no attributes, the call only returns a number.
    match unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            LANDLOCK_CREATE_RULESET_VERSION,
        )
    } {
        1.. => Ok("The kernel has Landlock; bubblewrap is missing or cannot start."),
        _ => Err("Install bubblewrap (on Debian: sudo apt-get install bubblewrap), and allow user namespaces."),
    }
}

#[cfg(target_os = "macos")]
pub(super) fn probe_sandbox() -> Result<&'static str, &'static str> {
    let works = run_program("sandbox-exec", &["-p", "(version 1)(allow default)", "/usr/bin/true"]);
    works.map(|_| "sandbox-exec works.").ok_or("Start dsh outside any other sandbox, with /usr/bin on its path.")
}

#[cfg(windows)]
pub(super) fn probe_sandbox() -> Result<&'static str, &'static str> {
    let has_shell =
        ["pwsh", "powershell"].iter().any(|shell| run_program(shell, &["-NoProfile", "-Command", "exit 0"]).is_some());
    let found = has_shell.then_some("PowerShell runs. The sandbox is the host's own, and is not probed.");
    found.ok_or("Install PowerShell, or put it on the path.")
}
