//! The C library's declarations, for x86-64 and AArch64.

use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};

pub(crate) const _IOLBF: c_int = 1;
pub(crate) const EOF: c_int = -1;
pub(crate) const EAGAIN: c_int = 11;
pub(crate) const O_APPEND: c_int = 0o2000;
pub(crate) const O_WRONLY: c_int = 1;
pub(crate) const AT_FDCWD: c_int = -100;
pub(crate) const SEEK_CUR: c_int = 1;
pub(crate) const SIG_SETMASK: c_int = 2;
pub(crate) const SIG_DFL: usize = 0;
pub(crate) const SA_ONSTACK: c_uint = 0x0800_0000;
pub(crate) const SS_DISABLE: c_int = 2;
pub(crate) const ENOSYS: c_int = 38;
pub(crate) const PROT_READ: c_int = 1;
pub(crate) const PROT_WRITE: c_int = 2;
pub(crate) const MAP_PRIVATE: c_int = 2;
pub(crate) const MAP_ANONYMOUS: c_int = 0x20;
pub(crate) const MAP_FAILED: *mut u8 = usize::MAX as _;
pub(crate) const RTLD_NEXT: *mut c_void = usize::MAX as _;
const AT_EMPTY_PATH: c_long = 0x1000;
const CLOCK_MONOTONIC: c_int = 1;
const POLLOUT: i16 = 4;
const F_GETFL: c_int = 3;
const SYS_READ: c_long = cfg_select! { target_arch = "x86_64" => 0, target_arch = "aarch64" => 63 };
const SYS_WRITE: c_long = cfg_select! { target_arch = "x86_64" => 1, target_arch = "aarch64" => 64 };
const SYS_PPOLL: c_long = cfg_select! { target_arch = "x86_64" => 271, target_arch = "aarch64" => 73 };
const SYS_NANOSLEEP: c_long = cfg_select! { target_arch = "x86_64" => 35, target_arch = "aarch64" => 101 };
const SYS_NEWFSTATAT: c_long = cfg_select! { target_arch = "x86_64" => 262, target_arch = "aarch64" => 79 };

/// The start of glibc's `struct _IO_FILE`. Its layout is ABI, because `putc_unlocked` is inlined into programs.
#[repr(C)]
pub(crate) struct File {
    pub flags: c_int,
    pub read_ptr: *mut u8,
    pub read_end: *mut u8,
    pub read_base: *mut u8,
    pub write_base: *mut u8,
    pub write_ptr: *mut u8,
    pub write_end: *mut u8,
    pub buf_base: *mut u8,
    pub buf_end: *mut u8,
    _before_fileno: [usize; 5],
    pub fileno: c_int,
    _before_offset: [usize; 3],
    /// The cached file offset, or -1.
    pub offset: i64,
}

pub(crate) type SignalSet = [u64; 16];

#[repr(C)]
#[derive(Default)]
pub(crate) struct SignalAction {
    pub handler: usize,
    pub mask: SignalSet,
    pub flags: c_uint,
    pub restorer: usize,
}

#[repr(C)]
pub(crate) struct SignalStack {
    pub base: *mut u8,
    pub flags: c_int,
    pub size: usize,
}

#[repr(C)]
struct PollRequest {
    descriptor: c_int,
    events: i16,
    returned_events: i16,
}

// Before 2.34, glibc has three libraries.
#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    pub(crate) static mut stdout: *mut File;
    pub(crate) static mut stderr: *mut File;

    pub(crate) safe fn getpid() -> c_int;
    pub(crate) safe fn lseek(descriptor: c_int, offset: i64, whence: c_int) -> i64;
    pub(crate) safe fn pthread_testcancel();
    pub(crate) safe fn pthread_sigmask(how: c_int, new: &SignalSet, old: Option<&mut SignalSet>) -> c_int;
    pub(crate) fn pthread_create(
        thread: &mut usize,
        attributes: *const c_void,
        start: extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> c_int;
    pub(crate) fn pthread_detach(thread: usize) -> c_int;
    pub(crate) fn dlerror() -> *const c_char;
    pub(crate) fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    pub(crate) fn funlockfile(file: *mut File);
    pub(crate) fn getdelim(line: &mut *mut u8, capacity: &mut usize, delimiter: c_int, file: *mut File) -> isize;
    pub(crate) fn getenv(name: *const c_char) -> *const c_char;
    pub(crate) fn memchr(bytes: *const u8, byte: c_int, length: usize) -> *mut u8;
    pub(crate) fn memrchr(bytes: *const u8, byte: c_int, length: usize) -> *mut u8;
    pub(crate) fn mmap(
        hint: *mut u8,
        size: usize,
        access: c_int,
        flags: c_int,
        descriptor: c_int,
        offset: i64,
    ) -> *mut u8;
    pub(crate) fn mprotect(address: *mut u8, size: usize, access: c_int) -> c_int;
    pub(crate) fn sigaltstack(new: Option<&SignalStack>, old: Option<&mut SignalStack>) -> c_int;
    pub(crate) fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize;
    pub(crate) fn strstr(haystack: *const c_char, needle: *const c_char) -> *const c_char;

    safe fn __errno_location() -> *mut c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn munmap(address: *mut u8, size: usize) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

/// Restores `errno` when dropped, so that the program never sees this library's errors.
pub(crate) struct ErrnoGuard(c_int);

impl ErrnoGuard {
    pub(crate) fn new() -> Self {
        Self(get_errno())
    }
}

impl Drop for ErrnoGuard {
    fn drop(&mut self) {
        set_errno(self.0);
    }
}

pub(crate) fn set_errno(errno: c_int) {
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() = errno }
}

/// Unlike `usleep`, it is no cancellation point. `microseconds` must be less than a second.
pub(crate) fn sleep_microseconds(microseconds: i64) {
    // SAFETY: the array is a `timespec`.
    unsafe { syscall(SYS_NANOSLEEP, [0, microseconds * 1000].as_ptr(), 0usize) };
}

/// Whether a write of one block would return at once.
pub(crate) fn is_writable(descriptor: c_int) -> bool {
    poll_events(descriptor, POLLOUT)
}

/// Whether the reader of a pipe or socket has closed it.
pub(crate) fn is_broken(descriptor: c_int) -> bool {
    poll_events(descriptor, 0)
}

/// An error or a hang-up counts as an event, whatever `events` is.
fn poll_events(descriptor: c_int, events: i16) -> bool {
    let mut request = PollRequest { descriptor, events, returned_events: 0 };
    // SAFETY: there is one request, and the array is a `timespec`.
    unsafe { syscall(SYS_PPOLL, &raw mut request, 1usize, [0i64; 2].as_mut_ptr(), 0usize, 0usize) == 1 }
}

/// Calls `inspect` with the content of `path`. `None` if it is unreadable or has no size, as a pipe has not.
pub(crate) fn inspect_file<T>(path: &CStr, inspect: impl FnOnce(&[u8]) -> T) -> Option<T> {
    let size = get_file_status(AT_FDCWD, path).map(|stat| stat[6] as usize).filter(|size| *size > 0)?;
    // SAFETY: `path` ends in NUL, and the mapping has `size` bytes.
    unsafe {
        let descriptor = open(path.as_ptr(), 0);
        let content = mmap(core::ptr::null_mut(), size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        close(descriptor);
        (content != MAP_FAILED).then(|| {
            let result = inspect(core::slice::from_raw_parts(content, size));
            munmap(content, size);
            result
        })
    }
}

fn get_errno() -> c_int {
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() }
}

pub(crate) fn get_monotonic_ms() -> i64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] * 1000 + time[1] / 1_000_000
}

/// Returns 0 if `descriptor` is not open.
pub(crate) fn get_status_flags(descriptor: c_int) -> c_int {
    // SAFETY: `F_GETFL` takes no argument.
    unsafe { fcntl(descriptor, F_GETFL) }.max(0)
}

/// The device and the inode of `path` relative to `descriptor`, or of `descriptor` itself if `path` is empty.
pub(crate) fn get_file_id(descriptor: c_int, path: &CStr) -> Option<(u64, u64)> {
    get_file_status(descriptor, path).map(|stat| (stat[0], stat[1]))
}

fn get_file_status(descriptor: c_int, path: &CStr) -> Option<[u64; 18]> {
    let mut stat = [0u64; 18];
    // SAFETY: `stat` is as large as `struct stat`.
    let result =
        unsafe { syscall(SYS_NEWFSTATAT, c_long::from(descriptor), path.as_ptr(), stat.as_mut_ptr(), AT_EMPTY_PATH) };
    (result == 0).then_some(stat)
}

/// `read`, as a system call. `buffer` must have `size` bytes.
pub(crate) unsafe fn read_bytes(descriptor: c_int, buffer: *mut u8, size: usize) -> isize {
    // SAFETY: the caller guarantees the size.
    unsafe { syscall(SYS_READ, c_long::from(descriptor), buffer, size) as isize }
}

/// `write`, as a system call. `buffer` must have `size` bytes.
pub(crate) unsafe fn write_raw(descriptor: c_int, buffer: *const u8, size: usize) -> isize {
    // SAFETY: the caller guarantees the size.
    unsafe { syscall(SYS_WRITE, c_long::from(descriptor), buffer, size) as isize }
}

/// Unlike `write`, it is no cancellation point, so it may be called with a lock held. The error is `errno`.
pub(crate) fn write_bytes(descriptor: c_int, bytes: &[u8]) -> Result<usize, c_int> {
    // SAFETY: the kernel only reads `bytes`.
    let result = unsafe { write_raw(descriptor, bytes.as_ptr(), bytes.len()) };
    if result > 0 { Ok(result as usize) } else { Err(get_errno()) }
}
