//! Keeps sanitizers and Valgrind from reporting this library.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::next::{self, ObjectCallback};
use crate::sys;

// A weak reference, which stable Rust cannot declare. Every sanitizer's runtime defines the symbol.
core::arch::global_asm!(
    ".weak __sanitizer_set_report_path",
    ".pushsection .data.rel.ro, \"aw\"",
    ".balign 8",
    ".globl SANITIZER_ADDRESS",
    ".hidden SANITIZER_ADDRESS",
    "SANITIZER_ADDRESS: .quad __sanitizer_set_report_path",
    ".popsection",
);

unsafe extern "C" {
    safe static SANITIZER_ADDRESS: usize;
    /// This library's base address, from the linker.
    safe static __ehdr_start: u8;
}

static IS_HIDDEN: AtomicBool = AtomicBool::new(true);

pub(crate) fn stop_hiding_library() {
    IS_HIDDEN.store(false, Relaxed);
}

/// Such a tool could report the timer thread as a data race or a leak.
pub(crate) fn is_instrumented() -> bool {
    // SAFETY: both strings end in NUL.
    SANITIZER_ADDRESS != 0
        || unsafe {
            let preloads = sys::getenv(c"LD_PRELOAD".as_ptr());
            !preloads.is_null() && !sys::strstr(preloads, c"vgpreload".as_ptr()).is_null()
        }
}

/// AddressSanitizer's shared runtime exits unless it is the first library in this list, because an earlier one might
/// replace `malloc`. This one does not, so it is omitted until its constructor runs, which is after that check.
/// `verify_asan_link_order=0` is no substitute: the command's own `ASAN_OPTIONS` would replace it.
#[unsafe(no_mangle)]
unsafe extern "C" fn dl_iterate_phdr(callback: ObjectCallback, data: *mut c_void) -> c_int {
    // SAFETY: the contract is that of the C function, and `skip_library` gets the pair that it expects.
    unsafe {
        if SANITIZER_ADDRESS != 0 && IS_HIDDEN.load(Relaxed) {
            next::dl_iterate_phdr(skip_library, core::ptr::from_mut(&mut (callback, data)).cast())
        } else {
            next::dl_iterate_phdr(callback, data)
        }
    }
}

unsafe extern "C" fn skip_library(info: *const usize, size: usize, caller: *mut c_void) -> c_int {
    // SAFETY: `caller` is the pair from `dl_iterate_phdr`, and the loader passes a valid `info`.
    unsafe {
        let (callback, data) = *caller.cast::<(ObjectCallback, *mut c_void)>();
        if *info == (&raw const __ehdr_start).addr() { 0 } else { callback(info, size, data) }
    }
}
