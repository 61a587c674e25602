//! mawk, Debian's default `awk`, processes no input until a whole block has arrived, unless it reads from a terminal.
//! So for mawk alone, an input pipe is reported as a terminal. An awk program cannot observe that.

use core::ffi::{CStr, c_int};
use core::ptr::{copy_nonoverlapping, null_mut};
use core::slice;
use core::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use crate::awk_program::may_set_separator;
use crate::next;
use crate::sys::{self, File};

static IS_MAWK: AtomicBool = AtomicBool::new(false);
/// The descriptor of which `fgets` has returned only part of a line, or -1.
static PARTIAL_LINE_DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);
static mut READER: LineReader =
    LineReader { line: null_mut(), capacity: 0, length: 0, offset: 0, masked_buffer: null_mut() };

pub(crate) fn detect_mawk<'a>(mut arguments: impl Iterator<Item = &'a CStr>) {
    if !arguments.next().is_some_and(|name| name.to_bytes().ends_with(b"awk")) {
        return;
    }
    let mut path = [0; 4096];
    // SAFETY: the length is that of `path`.
    let length = unsafe { sys::readlink(c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len()) };
    let is_mawk = path.get(..length as usize).is_some_and(|path| path.ends_with(b"/mawk"));
    // On a terminal, mawk ignores an assignment to `RS` that follows the first read.
    IS_MAWK.store(is_mawk && !may_set_separator(arguments), Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn isatty(descriptor: c_int) -> c_int {
    let is_input_pipe = || {
        !matches!(descriptor, 1 | 2)
            && sys::get_status_flags(descriptor) & sys::O_WRONLY == 0
            && sys::lseek(descriptor, 0, sys::SEEK_CUR) < 0
    };
    // SAFETY: `isatty` accepts any number.
    if IS_MAWK.load(Relaxed) && is_input_pipe() { 1 } else { unsafe { next::isatty(descriptor) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fgets(buffer: *mut u8, size: c_int, file: *mut File) -> *mut u8 {
    // SAFETY: the contract is that of the C function, and mawk has one thread.
    unsafe {
        if !IS_MAWK.load(Relaxed) {
            return next::fgets(buffer, size, file);
        }
        let byte_count = (&raw mut READER).as_mut_unchecked().read_chunk(buffer, size as usize, file);
        let is_partial = byte_count > 0 && *buffer.add(byte_count - 1) != b'\n';
        PARTIAL_LINE_DESCRIPTOR.store(if is_partial { (*file).fileno } else { -1 }, Relaxed);
        if byte_count == 0 { null_mut() } else { buffer }
    }
}

/// Between two chunks of a line, mawk 20230808 to 20241213 reads a block from the descriptor and discards it.
#[unsafe(no_mangle)]
unsafe extern "C" fn read(descriptor: c_int, buffer: *mut u8, size: usize) -> isize {
    if descriptor >= 0 && descriptor == PARTIAL_LINE_DESCRIPTOR.load(Relaxed) {
        return size as isize;
    }
    // SAFETY: the contract is that of the C function. An allocator may read while it initializes, and `dlsym` allocates.
    unsafe {
        if next::is_resolved() {
            next::read(descriptor, buffer, size)
        } else {
            sys::read_bytes(descriptor, buffer, size)
        }
    }
}

/// From a terminal, mawk appends the results of `fgets` until one has a newline, and drops what follows a NUL in each.
/// So a line's NULs are masked, and are restored in mawk's buffer by the call that returns its newline.
struct LineReader {
    line: *mut u8,
    capacity: usize,
    length: usize,
    offset: usize,
    /// The buffer that received the start of the line, if the line is masked.
    masked_buffer: *mut u8,
}

impl LineReader {
    /// Returns the number of bytes before the terminator, which is 0 at the end of the input.
    unsafe fn read_chunk(&mut self, buffer: *mut u8, size: usize, file: *mut File) -> usize {
        // SAFETY: `line` has `length` bytes and `buffer` has `size`. mawk keeps the earlier chunks just before `buffer`.
        unsafe {
            if self.offset == self.length && self.masked_buffer.is_null() {
                let length = sys::getdelim(&mut self.line, &mut self.capacity, b'\n'.into(), file);
                let Ok(length @ 1..) = usize::try_from(length) else { return 0 };
                (self.offset, self.length) = (0, length);
                if !sys::memchr(self.line, 0, length).is_null() {
                    self.masked_buffer = buffer;
                }
            }
            let text_length = self.length - usize::from(*self.line.add(self.length - 1) == b'\n');
            if !self.masked_buffer.is_null() && self.offset == text_length {
                // mawk 1.3.3 does not append.
                if core::mem::take(&mut self.masked_buffer) != buffer {
                    copy_nonoverlapping(self.line, buffer.sub(text_length), text_length);
                }
            }
            let is_masked = !self.masked_buffer.is_null();
            let byte_count = (if is_masked { text_length } else { self.length } - self.offset).min(size - 1);
            copy_nonoverlapping(self.line.add(self.offset), buffer, byte_count);
            if is_masked {
                slice::from_raw_parts_mut(buffer, byte_count).iter_mut().for_each(|byte| *byte = (*byte).max(1));
            }
            *buffer.add(byte_count) = 0;
            self.offset += byte_count;
            byte_count
        }
    }
}
