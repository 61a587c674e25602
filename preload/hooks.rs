//! The output functions that this library replaces. Each calls the next definition, through `batch`.
//!
//! # Safety
//!
//! Each function has the contract of the C function with its name, and passes its arguments on unchanged.

use core::ffi::{CStr, VaList, c_char, c_int, c_void};
use core::ptr::null_mut;

use crate::batch::{self, is_managed, run_write};
use crate::next;
use crate::sys::{self, _IOLBF, EOF, File, stdout};

macro_rules! exports {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {
        $(#[unsafe(no_mangle)] unsafe extern "C" fn $name($($parameters)*) $(-> $result)? { unsafe { $body } })*
    };
}

// An `_unlocked` function locks a managed stream, to exclude the timer. The lock is recursive.
exports! {
    fn printf(format: *const c_char, arguments: ...) -> c_int { write_formatted(stdout, None, format, arguments) }
    fn vprintf(format: *const c_char, arguments: VaList) -> c_int { write_formatted(stdout, None, format, arguments) }
    fn fprintf(file: *mut File, format: *const c_char, arguments: ...) -> c_int {
        write_formatted(file, None, format, arguments)
    }
    fn vfprintf(file: *mut File, format: *const c_char, arguments: VaList) -> c_int {
        write_formatted(file, None, format, arguments)
    }
    fn __printf_chk(flag: c_int, format: *const c_char, arguments: ...) -> c_int {
        write_formatted(stdout, Some(flag), format, arguments)
    }
    fn __vprintf_chk(flag: c_int, format: *const c_char, arguments: VaList) -> c_int {
        write_formatted(stdout, Some(flag), format, arguments)
    }
    fn __fprintf_chk(file: *mut File, flag: c_int, format: *const c_char, arguments: ...) -> c_int {
        write_formatted(file, Some(flag), format, arguments)
    }
    fn __vfprintf_chk(file: *mut File, flag: c_int, format: *const c_char, arguments: VaList) -> c_int {
        write_formatted(file, Some(flag), format, arguments)
    }

    fn putchar(byte: c_int) -> c_int { write_byte(byte, stdout, true) }
    fn putc(byte: c_int, file: *mut File) -> c_int { write_byte(byte, file, true) }
    fn _IO_putc(byte: c_int, file: *mut File) -> c_int { write_byte(byte, file, true) }
    fn fputc(byte: c_int, file: *mut File) -> c_int { write_byte(byte, file, true) }
    fn putchar_unlocked(byte: c_int) -> c_int { write_byte(byte, stdout, is_managed(stdout)) }
    fn putc_unlocked(byte: c_int, file: *mut File) -> c_int { write_byte(byte, file, is_managed(file)) }
    fn fputc_unlocked(byte: c_int, file: *mut File) -> c_int { write_byte(byte, file, is_managed(file)) }
    fn __overflow(file: *mut File, byte: c_int) -> c_int {
        match byte {
            _ if !is_managed(file) => run_write(file, || next::__overflow(file, byte), |_| 1),
            EOF => flush_stream(file, true),
            _ => write_byte(byte, file, true),
        }
    }

    fn puts(text: *const c_char) -> c_int {
        run_write(stdout, || next::puts(text), |_| CStr::from_ptr(text).count_bytes() + 1)
    }
    fn fputs(text: *const c_char, file: *mut File) -> c_int { write_text(text, file, true) }
    fn fputs_unlocked(text: *const c_char, file: *mut File) -> c_int { write_text(text, file, is_managed(file)) }
    fn fwrite(items: *const c_void, size: usize, count: usize, file: *mut File) -> usize {
        write_items(items, size, count, file, true)
    }
    fn fwrite_unlocked(items: *const c_void, size: usize, count: usize, file: *mut File) -> usize {
        write_items(items, size, count, file, is_managed(file))
    }
    fn fflush(file: *mut File) -> c_int { flush_stream(file, true) }
    fn fflush_unlocked(file: *mut File) -> c_int { flush_stream(file, is_managed(file)) }

    fn setvbuf(file: *mut File, buffer: *mut c_char, mode: c_int, size: usize) -> c_int {
        set_buffering(file, buffer, mode, size)
    }
    fn setlinebuf(file: *mut File) { set_buffering(file, null_mut(), _IOLBF, 0); }

    fn flockfile(file: *mut File) {
        next::flockfile(file);
        handle_explicit_lock(file)
    }
    fn ftrylockfile(file: *mut File) -> c_int {
        let result = next::ftrylockfile(file);
        if result == 0 {
            handle_explicit_lock(file);
        }
        result
    }

    fn write(descriptor: c_int, buffer: *const u8, size: usize) -> isize {
        prepare_write(descriptor);
        // An allocator may write while it initializes, and `dlsym` allocates.
        if next::is_resolved() { next::write(descriptor, buffer, size) } else { sys::write_raw(descriptor, buffer, size) }
    }
    fn writev(descriptor: c_int, buffers: *const c_void, count: c_int) -> isize {
        prepare_write(descriptor);
        next::writev(descriptor, buffers, count)
    }
    fn dprintf(descriptor: c_int, format: *const c_char, arguments: ...) -> c_int {
        prepare_write(descriptor);
        next::vdprintf(descriptor, format, arguments)
    }
    fn vdprintf(descriptor: c_int, format: *const c_char, arguments: VaList) -> c_int {
        prepare_write(descriptor);
        next::vdprintf(descriptor, format, arguments)
    }
    fn __dprintf_chk(descriptor: c_int, flag: c_int, format: *const c_char, arguments: ...) -> c_int {
        prepare_write(descriptor);
        next::__vdprintf_chk(descriptor, flag, format, arguments)
    }
    fn __vdprintf_chk(descriptor: c_int, flag: c_int, format: *const c_char, arguments: VaList) -> c_int {
        prepare_write(descriptor);
        next::__vdprintf_chk(descriptor, flag, format, arguments)
    }
}

fn prepare_write(descriptor: c_int) {
    if matches!(descriptor, 1 | 2) {
        batch::write_batched_lines();
    }
}

/// The timer cannot flush a stream for as long as the program holds its lock.
fn handle_explicit_lock(file: *mut File) {
    if is_managed(file) {
        batch::disable_batching();
    }
}

unsafe fn write_formatted(file: *mut File, flag: Option<c_int>, format: *const c_char, arguments: VaList) -> c_int {
    let call = || match flag {
        Some(flag) => unsafe { next::__vfprintf_chk(file, flag, format, arguments) },
        None => unsafe { next::vfprintf(file, format, arguments) },
    };
    run_write(file, call, |result| result.max(0) as usize)
}

unsafe fn write_byte(byte: c_int, file: *mut File, is_locking: bool) -> c_int {
    let call = || unsafe { if is_locking { next::fputc(byte, file) } else { next::fputc_unlocked(byte, file) } };
    run_write(file, call, |_| 1)
}

unsafe fn write_text(text: *const c_char, file: *mut File, is_locking: bool) -> c_int {
    let call = || unsafe { if is_locking { next::fputs(text, file) } else { next::fputs_unlocked(text, file) } };
    run_write(file, call, |_| unsafe { CStr::from_ptr(text) }.count_bytes())
}

unsafe fn write_items(items: *const c_void, size: usize, count: usize, file: *mut File, is_locking: bool) -> usize {
    let write = if is_locking { next::fwrite } else { next::fwrite_unlocked };
    run_write(file, || unsafe { write(items, size, count, file) }, |written_count| written_count * size)
}

/// A null `file` stands for all streams.
unsafe fn flush_stream(file: *mut File, is_locking: bool) -> c_int {
    let flush = if is_locking { next::fflush } else { next::fflush_unlocked };
    let affected_file = if file.is_null() { unsafe { stdout } } else { file };
    if is_managed(affected_file) {
        batch::reset_line_count();
    }
    run_write(affected_file, || unsafe { flush(file) }, |_| 0)
}

/// A program that chooses its buffering may rely on it.
unsafe fn set_buffering(file: *mut File, buffer: *mut c_char, mode: c_int, size: usize) -> c_int {
    if is_managed(file) {
        batch::disable_batching();
    }
    unsafe { next::setvbuf(file, buffer, mode, size) }
}
