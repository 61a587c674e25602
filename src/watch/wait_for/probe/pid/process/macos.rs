//! A process on macOS, through a kqueue.

use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::{io, ptr};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The size of `kinfo_proc`, which `libc` does not declare, in 64-bit words.
const KINFO_PROC_WORDS: usize = 81;

pub(crate) struct Process {
    queue: OwnedFd,
    /// Differs for each process that has had this pid.
    pub identity: String,
}

impl Process {
    /// `None` if no such process is running. Blocks.
    pub(crate) fn open(pid: u32) -> io::Result<Option<Self>> {
        // SAFETY: the call has no preconditions.
        let descriptor = unsafe { libc::kqueue() };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let queue = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let change = libc::kevent {
            ident: pid as usize,
            filter: libc::EVFILT_PROC,
            flags: libc::EV_ADD,
            fflags: libc::NOTE_EXIT,
            data: 0,
            udata: ptr::null_mut(),
        };
        // SAFETY: `change` is one valid event, and no event is requested.
        if unsafe { libc::kevent(descriptor, &raw const change, 1, ptr::null_mut(), 0, ptr::null()) } < 0 {
            let error = io::Error::last_os_error();
            // A zombie also causes ESRCH.
            return if error.raw_os_error() == Some(libc::ESRCH) { Ok(None) } else { Err(error) };
        }
        Ok(read_start_time(pid)?.map(|identity| Self { queue, identity }))
    }

    pub(crate) async fn wait_for_exit(&self) -> io::Result<()> {
        // SAFETY: the borrow keeps the descriptor open.
        let registration = unsafe { AsyncFd::register_with_interest(self.queue.as_fd(), Interest::READABLE) }?;
        registration.readable().await.map(drop)
    }
}

/// A wall-clock time, so it also differs after a reboot. Unlike `proc_pidinfo`, `sysctl` reports any user's process.
fn read_start_time(pid: u32) -> io::Result<Option<String>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.cast_signed()];
    let mut info = [0_u64; KINFO_PROC_WORDS];
    let mut size = size_of_val(&info);
    // SAFETY: `name` has 4 elements, and `info` has `size` bytes.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 4, info.as_mut_ptr().cast(), &raw mut size, ptr::null_mut(), 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // The structure starts with a `timeval`, whose microseconds have 32 bits.
    Ok((size > 0).then(|| format!("{}.{:06}", info[0], info[1] as u32)))
}
