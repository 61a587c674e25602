//! Buffers `stdout` fully during a burst of lines. A timer thread, which exists only during the burst, ends that.
//!
//! The buffered lines are also written before any other output that would be written before them, such as that to
//! `stderr` or that of a child process, and before the process ends: see `barriers` and `signals`.

use core::ffi::c_void;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicPtr, AtomicU8, AtomicUsize};

use crate::stream::{LockedStream, Stream};
use crate::sys::{self, ErrnoGuard, File};
use crate::{imports, next, sanitizer, signals};

/// Below this rate, 20,000 lines a second, a system call per line costs under a tenth of the program's time.
const BURST_LINE_COUNT: usize = 1000;
const BURST_WINDOW_MS: i64 = 50;
/// A call that writes a block counts as one line per this many bytes.
const BYTES_PER_LINE: usize = 64;
/// A line is buffered for at most three intervals.
const TIMER_INTERVAL_US: i64 = 25_000;
/// With less free space, the lines are written before the next call, because glibc would split one between two writes.
const MIN_FREE_BYTES: usize = 512;

const DISABLED: u8 = 0;
const LINE_BUFFERED: u8 = 1;
const BATCHING: u8 = 2;
/// Line-buffered again, with lines left in the buffer.
const DRAINING: u8 = 3;

static STATE: AtomicU8 = AtomicU8::new(DISABLED);
static STREAM: AtomicPtr<File> = AtomicPtr::new(null_mut());
/// Set during a call that writes to the stream, when a signal handler must not touch its buffer.
static IS_WRITING: AtomicBool = AtomicBool::new(false);
static LINE_COUNT: AtomicUsize = AtomicUsize::new(0);
static WINDOW_START_MS: AtomicI64 = AtomicI64::new(0);
static HAS_FLUSHED: AtomicBool = AtomicBool::new(false);
/// Odd while the timer may hold the stream's lock.
static TIMER_EPOCH: AtomicUsize = AtomicUsize::new(0);
static HAS_BATCHED: AtomicBool = AtomicBool::new(false);
/// The process that started the batch. A child of `vfork` shares this memory, but may have another descriptor 1.
static OWNER_PROCESS_ID: AtomicI32 = AtomicI32::new(0);

pub(crate) fn enable_batching(stream: Stream) {
    STREAM.store(stream.as_ptr(), Relaxed);
    STATE.store(LINE_BUFFERED, SeqCst);
}

/// When it returns, the timer no longer touches the stream.
pub(crate) extern "C" fn disable_batching() {
    if !is_inherited_batch() && STATE.swap(DISABLED, SeqCst) >= BATCHING {
        end_batch();
    }
}

fn is_inherited_batch() -> bool {
    STATE.load(SeqCst) >= BATCHING && OWNER_PROCESS_ID.load(Relaxed) != sys::getpid()
}

fn has_own_batch() -> bool {
    STATE.load(SeqCst) >= BATCHING && !is_inherited_batch()
}

/// Whether the timer can run during a call on `file`, which must therefore take the lock.
pub(crate) fn is_managed(file: *mut File) -> bool {
    file == STREAM.load(Relaxed) && STATE.load(Relaxed) != DISABLED
}

fn get_stream() -> Stream {
    // SAFETY: every state but `DISABLED` follows `enable_batching`.
    unsafe { Stream::from_ptr(STREAM.load(Relaxed)) }
}

fn change_state(from: u8, to: u8) -> bool {
    STATE.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
}

/// Runs `call`, which writes to `file`. `count_bytes` returns the number of bytes that it wrote.
#[inline(always)]
pub(crate) fn run_write<T: Copy>(file: *mut File, call: impl FnOnce() -> T, count_bytes: impl FnOnce(T) -> usize) -> T {
    if !is_managed(file) || IS_WRITING.load(Relaxed) {
        // SAFETY: only the address is read.
        if file == unsafe { sys::stderr } {
            write_batched_lines();
        }
        return call();
    }
    IS_WRITING.store(true, Relaxed);
    let (stream, is_batching) = (get_stream(), STATE.load(Relaxed) == BATCHING);
    if is_batching && stream.get_write_position().1 < MIN_FREE_BYTES {
        flush_lines(stream);
    }
    let (start, _) = stream.get_write_position();
    let result = call();
    let byte_count = count_bytes(result);
    if stream.get_write_position().0 != start.wrapping_add(byte_count) {
        if is_batching { flush_lines(stream) } else { count_lines(stream, 1 + byte_count / BYTES_PER_LINE) }
    }
    IS_WRITING.store(false, Relaxed);
    result
}

/// A program that flushes often gains nothing from batching.
pub(crate) fn reset_line_count() {
    LINE_COUNT.store(0, Relaxed);
}

#[inline(never)]
fn flush_lines(stream: Stream) {
    {
        let (_errno, stream) = (ErrnoGuard::new(), stream.lock());
        let _reported_by_glibc = stream.write_lines();
        stream.compact_buffer();
    }
    HAS_FLUSHED.store(true, Relaxed);
    // It replaces glibc's `write`, which is a cancellation point.
    sys::pthread_testcancel();
}

#[inline(never)]
fn count_lines(stream: Stream, line_count: usize) {
    if LINE_COUNT.fetch_add(line_count, Relaxed) < BURST_LINE_COUNT {
        return;
    }
    reset_line_count();
    let now = sys::get_monotonic_ms();
    if now - WINDOW_START_MS.swap(now, Relaxed) <= BURST_WINDOW_MS {
        let _errno = ErrnoGuard::new();
        // The search takes the loader's lock, so it precedes the stream's.
        let is_allowed = HAS_BATCHED.load(Relaxed) || !imports::imports_err_or_warn();
        OWNER_PROCESS_ID.store(sys::getpid(), Relaxed);
        start_batch(&stream.lock(), is_allowed);
    }
}

fn start_batch(stream: &LockedStream, is_allowed: bool) {
    if !stream.is_line_buffered() || !change_state(LINE_BUFFERED, BATCHING) {
        return;
    }
    // SAFETY: `isatty` accepts any number. On a terminal, the program may rely on line buffering.
    if !is_allowed || unsafe { next::isatty(1) } == 1 || sanitizer::is_instrumented() || !spawn_timer() {
        return STATE.store(DISABLED, SeqCst);
    }
    if !HAS_BATCHED.swap(true, Relaxed) {
        // SAFETY: the handlers are valid until the process exits, because a preloaded library is never unloaded.
        unsafe { next::__register_atfork(Some(write_batched_lines), None, Some(reset_after_fork), 0) };
    }
    signals::install_handlers();
    stream.compact_buffer();
    stream.set_line_buffered(false);
}

/// The thread blocks all signals, so that the program's own threads receive them.
fn spawn_timer() -> bool {
    let (mut mask, mut thread) = ([0; 16], 0);
    sys::pthread_sigmask(sys::SIG_SETMASK, &[u64::MAX; 16], Some(&mut mask));
    // SAFETY: `run_timer` ignores its argument, and `thread` is detached once.
    let is_spawned = unsafe {
        sys::pthread_create(&mut thread, null(), run_timer, null_mut()) == 0 && sys::pthread_detach(thread) == 0
    };
    sys::pthread_sigmask(sys::SIG_SETMASK, &mask, None);
    is_spawned
}

extern "C" fn run_timer(_: *mut c_void) -> *mut c_void {
    loop {
        sys::sleep_microseconds(TIMER_INTERVAL_US);
        if HAS_FLUSHED.swap(false, Relaxed) {
            continue;
        }
        TIMER_EPOCH.fetch_add(1, SeqCst);
        let is_done = STATE.load(SeqCst) == DISABLED || get_stream().try_lock().is_some_and(advance_state);
        TIMER_EPOCH.fetch_add(1, SeqCst);
        if is_done {
            return null_mut();
        }
    }
}

/// Returns true when the batch has ended. `DRAINING` lasts an interval, so that an inlined `putc_unlocked` can finish.
fn advance_state(stream: LockedStream) -> bool {
    if change_state(BATCHING, DRAINING) {
        stream.set_line_buffered(true);
        return false;
    }
    let is_drained = STATE.load(SeqCst) == DISABLED || stream.write_lines() != Err(sys::EAGAIN);
    if is_drained {
        change_state(DRAINING, LINE_BUFFERED);
    }
    is_drained
}

/// Waits for the timer only. Waiting for one of the program's threads could deadlock, because of its own lock order.
fn lock_unless_contended() -> Option<LockedStream> {
    loop {
        let epoch = TIMER_EPOCH.load(SeqCst);
        let stream = get_stream().try_lock();
        if stream.is_some() || (epoch.is_multiple_of(2) && epoch == TIMER_EPOCH.load(SeqCst)) {
            return stream;
        }
        sys::sleep_microseconds(100);
    }
}

/// Writes the lines that line buffering would have written by now.
pub(crate) extern "C" fn write_batched_lines() {
    if has_own_batch() && !IS_WRITING.swap(true, SeqCst) {
        let _errno = ErrnoGuard::new();
        let _reported_by_glibc = lock_unless_contended().map(|stream| stream.write_lines());
        IS_WRITING.store(false, SeqCst);
    }
}

/// For a signal handler, which must not block for longer than `timeout_ms`. If it has interrupted a write to the stream,
/// it writes nothing, because part of the buffer may have been written already.
pub(crate) fn write_lines_before_termination(timeout_ms: i64) {
    let deadline_ms = sys::get_monotonic_ms() + timeout_ms;
    while has_own_batch() {
        if let Some(stream) = get_stream().try_lock()
            && !IS_WRITING.load(SeqCst)
            && sys::is_writable(1)
        {
            let _process_is_ending = stream.write_lines();
            return;
        }
        if sys::get_monotonic_ms() >= deadline_ms {
            return;
        }
        sys::sleep_microseconds(100);
    }
}

fn end_batch() {
    let _errno = ErrnoGuard::new();
    if let Some(stream) = lock_unless_contended() {
        stream.set_line_buffered(true);
        let _reported_by_glibc = stream.write_lines();
    }
}

/// The child has no timer.
extern "C" fn reset_after_fork() {
    TIMER_EPOCH.store(0, SeqCst);
    IS_WRITING.store(false, Relaxed);
    if change_state(BATCHING, LINE_BUFFERED) || change_state(DRAINING, LINE_BUFFERED) {
        get_stream().try_lock().inspect(|stream| stream.set_line_buffered(true));
    }
}
