//! A library that is preloaded into a watched command on Linux, so that C's `stdout` is prompt and still fast.
//!
//! `stdout` is line-buffered. During a burst, when a system call per line would dominate the program's time, `batch`
//! buffers it fully and a timer ends that as soon as the burst does. No other stream's buffering is changed.
//!
//! `build.rs` compiles it, and the addon embeds it. It has no dependencies, because every process of the command loads
//! it, and it imports only symbols that musl also has, because a missing one would be fatal there.

#![no_std]

mod awk_program;
mod barriers;
mod batch;
mod hooks;
mod imports;
mod mawk;
mod next;
mod sanitizer;
mod signals;
mod stream;
mod sys;

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;

use stream::Stream;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = initialize_library;

/// Runs before `exit` flushes `stdout`, which it does without the stream's lock.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = batch::disable_batching;

/// Only glibc passes the arguments.
unsafe extern "C" fn initialize_library(argument_count: c_int, arguments: *const *const c_char) {
    let _errno = sys::ErrnoGuard::new();
    barriers::resolve_all();
    next::resolve_all();
    sanitizer::stop_hiding_library();
    // SAFETY: the C library has initialized `stdout`, and glibc passes `argument_count` valid strings.
    unsafe {
        if !next::is_glibc() {
            sys::dlerror();
            next::setvbuf(sys::stdout, null_mut(), sys::_IOLBF, 0);
            return;
        }
        let arguments = core::slice::from_raw_parts(arguments, argument_count as usize);
        let arguments = arguments.iter().map(|argument| CStr::from_ptr(*argument));
        mawk::detect_mawk(arguments.clone());
        let stream = Stream::from_ptr(sys::stdout);
        if stream.has_default_buffering() && !is_appending_to_input(arguments) {
            next::setvbuf(sys::stdout, null_mut(), sys::_IOLBF, 0);
            batch::enable_batching(stream);
        }
    }
}

/// With line buffering, `sed s/a/b/ f >> f` would read its own output until the disk is full.
fn is_appending_to_input<'a>(arguments: impl Iterator<Item = &'a CStr>) -> bool {
    if sys::get_status_flags(1) & sys::O_APPEND == 0 {
        return false;
    }
    let output = sys::get_file_id(1, c"");
    let mut inputs = arguments.map(|path| sys::get_file_id(sys::AT_FDCWD, path)).chain([sys::get_file_id(0, c"")]);
    output.is_some() && inputs.any(|input| input == output)
}

#[panic_handler]
fn abort_on_panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { next::abort() }
}
