//! A process on Windows, through its handle.

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::sync::Arc;
use std::{io, ptr};

use tokio::sync::Notify;
use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, FILETIME, HANDLE, INVALID_HANDLE_VALUE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, INFINITE, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    RegisterWaitForSingleObject, UnregisterWaitEx, WT_EXECUTEONLYONCE, WaitForSingleObject,
};

pub(crate) struct Process {
    handle: OwnedHandle,
    /// Differs for each process that has had this pid.
    pub identity: String,
}

/// A wait in the OS's thread pool, whose callback borrows `notify`.
struct Registration {
    handle: HANDLE,
    notify: Arc<Notify>,
}

// SAFETY: any thread may unregister a wait.
unsafe impl Send for Registration {}

impl Process {
    /// `None` if no such process is running. Blocks.
    pub(crate) fn open(pid: u32) -> io::Result<Option<Self>> {
        // SAFETY: the call takes only integers.
        let raw_handle = unsafe { OpenProcess(PROCESS_SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, 0, pid) };
        if raw_handle.is_null() {
            let error = io::Error::last_os_error();
            return if error.raw_os_error() == Some(ERROR_INVALID_PARAMETER as i32) { Ok(None) } else { Err(error) };
        }
        // SAFETY: the handle is new, and nothing else owns it.
        let handle = unsafe { OwnedHandle::from_raw_handle(raw_handle) };
        let [mut creation, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
        // SAFETY: the handle is open, and each pointer is to a `FILETIME`.
        if unsafe { GetProcessTimes(raw_handle, &raw mut creation, &raw mut exit, &raw mut kernel, &raw mut user) } == 0
        {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the handle is open.
        let has_exited = unsafe { WaitForSingleObject(raw_handle, 0) } == WAIT_OBJECT_0;
        let identity = format!("{} {}", creation.dwHighDateTime, creation.dwLowDateTime);
        Ok((!has_exited).then_some(Self { handle, identity }))
    }

    pub(crate) async fn wait_for_exit(&self) -> io::Result<()> {
        let registration = Registration::new(&self.handle)?;
        registration.notify.notified().await;
        Ok(())
    }
}

impl Registration {
    fn new(process: &OwnedHandle) -> io::Result<Self> {
        unsafe extern "system" fn notify_exit(context: *mut c_void, _: u8) {
            // SAFETY: the registration keeps its `Notify` until no callback can run.
            unsafe { &*context.cast::<Notify>() }.notify_one();
        }
        let (notify, mut handle) = (Arc::new(Notify::new()), ptr::null_mut());
        let (process, context) = (process.as_raw_handle(), Arc::as_ptr(&notify).cast());
        // SAFETY: `process` and `context` outlive the registration.
        let status = unsafe {
            RegisterWaitForSingleObject(
                &raw mut handle,
                process,
                Some(notify_exit),
                context,
                INFINITE,
                WT_EXECUTEONLYONCE,
            )
        };
        if status == 0 { Err(io::Error::last_os_error()) } else { Ok(Self { handle, notify }) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the wait is registered. With this argument, the call returns after a running callback has.
        unsafe { UnregisterWaitEx(self.handle, INVALID_HANDLE_VALUE) };
    }
}
