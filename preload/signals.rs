//! Writes the batched lines before a signal's default action ends the process. The program still sees `SIG_DFL`.

use core::ffi::c_int;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::sys::{self, ErrnoGuard, SignalAction, SignalStack};
use crate::{batch, next};

/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS.
const CRASH_SIGNALS: [c_int; 7] = [4, 5, 6, 7, 8, 11, 31];
/// SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ, SIGVTALRM and SIGPROF.
const TERMINATION_SIGNALS: [c_int; 12] = [1, 2, 3, 10, 12, SIGPIPE, 14, 15, 24, 25, 26, 27];
const SIGPIPE: c_int = 13;
/// How long a termination signal waits for a full pipe or for another thread's write.
const FLUSH_TIMEOUT_MS: i64 = 100;
/// The program's own `SA_ONSTACK` handlers would run on it too.
const STACK_BYTES: usize = 1 << 20;
const GUARD_BYTES: usize = 64 << 10;
/// A stack is never unmapped.
const MAX_STACK_COUNT: usize = 16;

static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);
static STACK_COUNT: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn install_handlers() {
    install_alternate_stack();
    if !HAS_HANDLERS.swap(true, Relaxed) {
        CRASH_SIGNALS.into_iter().chain(TERMINATION_SIGNALS).for_each(install_handler);
    }
}

fn get_own_handler() -> usize {
    handle_signal as *const () as usize
}

fn get_current_handler(signal: c_int) -> usize {
    let mut action = SignalAction::default();
    // SAFETY: `action` is valid.
    unsafe { next::sigaction(signal, null_mut(), &raw mut action) };
    action.handler
}

fn set_handler(signal: c_int, handler: usize) {
    let action = SignalAction { handler, mask: [u64::MAX; 16], flags: sys::SA_ONSTACK, restorer: 0 };
    // SAFETY: `handler` is `SIG_DFL` or in this library, which is never unloaded.
    unsafe { next::sigaction(signal, &raw const action, null_mut()) };
}

fn install_handler(signal: c_int) {
    // Process 1 ignores a termination signal that has no handler.
    let is_fatal = CRASH_SIGNALS.contains(&signal) || (TERMINATION_SIGNALS.contains(&signal) && sys::getpid() != 1);
    if is_fatal && get_current_handler(signal) == sys::SIG_DFL {
        set_handler(signal, get_own_handler());
    }
}

/// Lets the calling thread handle a stack overflow.
fn install_alternate_stack() {
    let mut stack = SignalStack { base: null_mut(), flags: 0, size: 0 };
    // SAFETY: the new mapping is used for nothing else.
    unsafe {
        sys::sigaltstack(None, Some(&mut stack));
        if stack.flags != sys::SS_DISABLE || STACK_COUNT.fetch_add(1, Relaxed) >= MAX_STACK_COUNT {
            return;
        }
        let guard = sys::mmap(null_mut(), GUARD_BYTES + STACK_BYTES, 0, sys::MAP_PRIVATE | sys::MAP_ANONYMOUS, -1, 0);
        let base = guard.wrapping_add(GUARD_BYTES);
        if guard != sys::MAP_FAILED && sys::mprotect(base, STACK_BYTES, sys::PROT_READ | sys::PROT_WRITE) == 0 {
            sys::sigaltstack(Some(&SignalStack { base, flags: 0, size: STACK_BYTES }), None);
        }
    }
}

/// `signal` is blocked until the handler returns, so a core dump shows the context of a crash.
extern "C" fn handle_signal(signal: c_int) {
    // A handler that the program installed with a raw system call is chaining to this one.
    if ![get_own_handler(), sys::SIG_DFL].contains(&get_current_handler(signal)) {
        return;
    }
    if CRASH_SIGNALS.contains(&signal) {
        set_handler(signal, sys::SIG_DFL);
        batch::disable_batching();
    } else {
        // The usual cause of SIGPIPE is the interrupted write to `stdout`, but another descriptor can raise it too.
        let has_no_reader = signal == SIGPIPE && sys::is_broken(1);
        batch::write_lines_before_termination(if has_no_reader { 0 } else { FLUSH_TIMEOUT_MS });
        set_handler(signal, sys::SIG_DFL);
    }
    let mut mask = [u64::MAX; 16];
    mask[0] &= !(1 << (signal - 1));
    // SAFETY: `raise` accepts any number.
    unsafe { next::raise(signal) };
    // The interrupted mask may block the signal, as it does around `sigsuspend`.
    if !CRASH_SIGNALS.contains(&signal) {
        sys::pthread_sigmask(sys::SIG_SETMASK, &mask, None);
    }
}

/// The program may have restored `SIG_DFL`.
fn reinstall_handler(signal: c_int) {
    if HAS_HANDLERS.load(Relaxed) {
        let _errno = ErrnoGuard::new();
        install_handler(signal);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const SignalAction, old: *mut SignalAction) -> c_int {
    // SAFETY: the contract is that of the C function.
    unsafe {
        let result = next::sigaction(signal, new, old);
        if result == 0 && !old.is_null() && (*old).handler == get_own_handler() {
            *old = SignalAction::default();
        }
        if !new.is_null() {
            reinstall_handler(signal);
        }
        result
    }
}

macro_rules! handler_setters {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(number: c_int, handler: usize) -> usize {
            // SAFETY: the contract is that of the C function.
            let old_handler = unsafe { next::$name(number, handler) };
            reinstall_handler(number);
            if old_handler == get_own_handler() { sys::SIG_DFL } else { old_handler }
        }
    )*};
}

handler_setters!(signal __sysv_signal);
