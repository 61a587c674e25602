//! A process on Linux, through a pidfd.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;
use std::{fs, io};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// For a kernel before 5.3, or a seccomp filter that denies `pidfd_open`.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Process {
    pid: u32,
    descriptor: Option<OwnedFd>,
    /// Differs for each process that has had this pid.
    pub identity: String,
}

impl Process {
    /// `None` if no such process is running. Blocks.
    pub(crate) fn open(pid: u32) -> io::Result<Option<Self>> {
        // SAFETY: the call takes only integers.
        let result = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
        let error = io::Error::last_os_error();
        let descriptor = match error.raw_os_error() {
            // SAFETY: the descriptor is new, and nothing else owns it.
            _ if result >= 0 => Some(unsafe { OwnedFd::from_raw_fd(result as RawFd) }),
            // The last two mean that `pid` is a thread's id.
            Some(libc::ESRCH | libc::EINVAL | libc::ENOENT) => return Ok(None),
            Some(libc::ENOSYS | libc::EPERM) => None,
            _ => return Err(error),
        };
        let process = Self { pid, descriptor, identity: read_identity(pid).unwrap_or_else(read_boot_id) };
        let has_exited = process.descriptor.as_ref().map_or_else(|| read_identity(pid).is_none(), is_readable);
        Ok((!has_exited).then_some(process))
    }

    pub(crate) async fn wait_for_exit(&self) -> io::Result<()> {
        if let Some(descriptor) = &self.descriptor {
            // SAFETY: the borrow keeps the descriptor open.
            let registration = unsafe { AsyncFd::register_with_interest(descriptor.as_fd(), Interest::READABLE) }?;
            return registration.readable().await.map(drop);
        }
        let pid = self.pid;
        while tokio::task::spawn_blocking(move || read_identity(pid)).await?.as_ref() == Some(&self.identity) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

fn is_readable(descriptor: &OwnedFd) -> bool {
    let mut request = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `request` is one valid `pollfd`.
    unsafe { libc::poll(&raw mut request, 1, 0) > 0 }
}

/// The boot id and the start time. `None` for a zombie, and for a process that `hidepid` hides.
fn read_identity(pid: u32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name before these fields may contain spaces and parentheses.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, thread_count, start_time) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
    (!matches!(state, "Z" | "X") || thread_count != "1").then(|| format!("{} {start_time}", read_boot_id()))
}

fn read_boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}
