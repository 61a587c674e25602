//! Each command under bubblewrap has its own pid namespace, so a pid that it prints names another process on the host.

use std::fs;

use crate::common::diagnostics::LogError;
use crate::host::Processes;
use crate::watch::source::{iter_ancestor_pids, list_descendant_pids};
use crate::watch::wait_for::probe::traits::ProbeContext;

/// A namespace counts from 1, whereas the kernel assigns a pid below this only once after a boot.
pub(super) const RESERVED_PID_COUNT: u32 = 300;
const PF_KTHREAD: u64 = 0x0020_0000;
/// Indices in `/proc/<pid>/stat`, after the name.
const FLAGS_INDEX: usize = 6;
const START_TIME_INDEX: usize = 19;

/// Whether the session's commands have their own pid namespaces.
pub(super) async fn has_private_pids(context: &ProbeContext) -> bool {
    let mode = context.environment.sandbox_mode.filter(|mode| mode.is_confined() && cfg!(target_os = "linux"));
    let Some(mode) = mode else { return false };
    let confined = context.services.host.confine_argv(context.session.clone(), vec!["true".into()], mode).await;
    let argv = confined.log_error("list the sandbox's namespaces").map_or_default(|confined| confined.argv);
    argv.iter().any(|argument| argument == "--unshare-pid" || argument == "--unshare-all")
}

/// Whether `pid` probably comes from a sandbox: a sandboxed process has it, or on the host it names a process that an
/// agent would not wait for. It cannot be translated, because every sandbox has the same pids. Blocks.
pub(super) fn is_sandbox_pid(pid: u32) -> bool {
    let host_pid = std::process::id();
    let predates_host = read_stat_field(pid, START_TIME_INDEX)
        .is_some_and(|start_time| Some(start_time) <= read_stat_field(host_pid, START_TIME_INDEX));
    (pid < RESERVED_PID_COUNT && predates_host)
        || iter_ancestor_pids(host_pid).any(|ancestor| ancestor == pid)
        || is_kernel_thread(pid)
        || list_descendant_pids().any(|descendant| read_inner_pids(descendant).contains(&pid))
}

pub(super) fn is_kernel_thread(pid: u32) -> bool {
    read_stat_field(pid, FLAGS_INDEX).is_some_and(|flags| flags & PF_KTHREAD != 0)
}

fn read_stat_field(pid: u32, index: usize) -> Option<u64> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(index)?.parse().ok()
}

/// The pids of a process in the namespaces below the host's.
fn read_inner_pids(pid: u32) -> Vec<u32> {
    let status = String::from_utf8_lossy_owned(fs::read(format!("/proc/{pid}/status")).unwrap_or_default());
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:")).unwrap_or_default();
    pids.split_whitespace().skip(1).filter_map(|pid| pid.parse().ok()).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn an_ancestor_is_rejected_and_an_unconfined_child_is_accepted() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        assert!(is_sandbox_pid(std::os::unix::process::parent_id()));
        assert!(!is_sandbox_pid(child.id()));
        child.wait().unwrap();
    }
}
