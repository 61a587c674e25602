//! Starts a browser with the two pipes that `--remote-debugging-pipe` expects.

use std::io::{self, PipeReader, PipeWriter};
use std::process::{Child, Command};

/// Returns the child, and this process's ends of the pipes.
pub(super) fn spawn_with_pipes(mut command: Command) -> io::Result<(Child, PipeReader, PipeWriter)> {
    let ((child_input, to_browser), (from_browser, child_output)) = (io::pipe()?, io::pipe()?);
    pass_pipes(&mut command, &child_input, &child_output)?;
    Ok((command.spawn()?, from_browser, to_browser))
}

#[cfg(unix)]
fn pass_pipes(command: &mut Command, input: &PipeReader, output: &PipeWriter) -> io::Result<()> {
    use std::os::unix::process::CommandExt;

    use command_fds::{CommandFdExt, FdMapping};

    let mappings = vec![
        FdMapping { parent_fd: input.try_clone()?.into(), child_fd: 3 },
        FdMapping { parent_fd: output.try_clone()?.into(), child_fd: 4 },
    ];
    command.process_group(0).fd_mappings(mappings).map(drop).map_err(io::Error::other)
}

#[cfg(windows)]
fn pass_pipes(command: &mut Command, input: &PipeReader, output: &PipeWriter) -> io::Result<()> {
    use std::os::windows::io::AsRawHandle;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    let handles = [input.as_raw_handle(), output.as_raw_handle()];
    for handle in handles {
        // SAFETY: the handle is open for as long as its pipe is borrowed.
        if unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) } == 0 {
            return Err(io::Error::last_os_error());
        }
    }
    command.arg(format!("--remote-debugging-io-pipes={},{}", handles[0] as usize, handles[1] as usize));
    Ok(())
}
