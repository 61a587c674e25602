//! The wake script, which starts the new host after the old one has exited and released its port.
//!
//! A script is a few rendered variable assignments followed by a fixed body, which is in this directory. Environment
//! values are passed only through the script's own environment, so that the file contains no secret.

mod powershell;
mod sh;
mod spec;
#[cfg(all(test, unix))]
mod tests;

pub(super) use spec::{RETRY_POLICY, Script, ScriptKind, ScriptSpec};

pub(super) fn render_script(kind: ScriptKind, spec: &ScriptSpec) -> Script {
    match kind {
        ScriptKind::Exec => sh::render_exec(spec),
        ScriptKind::DetachedSh => sh::render_detached(spec),
        ScriptKind::DetachedPowerShell => powershell::render_detached(spec),
    }
}
