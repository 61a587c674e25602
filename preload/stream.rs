//! Operations on the buffer of a glibc stream.
//!
//! An inlined `putc_unlocked` appends at `write_ptr` without the lock, and may advance it before it stores the byte.
//! So only the thread that is writing to the stream moves `write_ptr`, and the free space is kept zeroed: no other
//! thread can then take a stale byte for the end of a line.

use core::ffi::c_int;
use core::ptr::{copy, write_bytes};
use core::slice;

use crate::next;
use crate::sys::{self, File};

const UNBUFFERED: c_int = 0x2;
const LINE_BUFFERED: c_int = 0x200;
const CURRENTLY_PUTTING: c_int = 0x800;
/// Set by `__fsetlocking`: glibc does not lock the stream.
const USER_LOCK: c_int = 0x8000;

#[derive(Clone, Copy)]
pub(crate) struct Stream(*mut File);

impl Stream {
    /// `file` must be glibc's initial `stdout`, which is never deallocated.
    pub(crate) unsafe fn from_ptr(file: *mut File) -> Self {
        Self(file)
    }

    pub(crate) fn as_ptr(self) -> *mut File {
        self.0
    }

    /// False if a constructor, such as that of `stdbuf`, has configured or used the stream.
    pub(crate) fn has_default_buffering(self) -> bool {
        // SAFETY: see `from_ptr`.
        unsafe { (*self.0).flags & (UNBUFFERED | LINE_BUFFERED) == 0 && (*self.0).buf_base.is_null() }
    }

    /// The address of the next byte and the free space after it. Only a hint, because the lock is not held.
    pub(crate) fn get_write_position(self) -> (usize, usize) {
        // SAFETY: see `from_ptr`.
        let (position, end) = unsafe { ((&raw const (*self.0).write_ptr).read_volatile(), (*self.0).buf_end) };
        (position.addr(), end.addr().wrapping_sub(position.addr()))
    }

    pub(crate) fn lock(self) -> LockedStream {
        // SAFETY: see `from_ptr`.
        unsafe { next::flockfile(self.0) };
        LockedStream(self.0)
    }

    pub(crate) fn try_lock(self) -> Option<LockedStream> {
        // SAFETY: see `from_ptr`.
        (unsafe { next::ftrylockfile(self.0) } == 0).then(|| LockedStream(self.0))
    }
}

pub(crate) struct LockedStream(*mut File);

impl LockedStream {
    /// False if the stream is closed, wide-oriented, about to seek or not locked by glibc.
    fn is_writing_bytes(&self) -> bool {
        // SAFETY: the lock is held.
        unsafe {
            (*self.0).flags & (CURRENTLY_PUTTING | UNBUFFERED | USER_LOCK) == CURRENTLY_PUTTING
                && !(*self.0).write_base.is_null()
                && (*self.0).read_end == (*self.0).write_base
        }
    }

    pub(crate) fn is_line_buffered(&self) -> bool {
        // SAFETY: the lock is held.
        self.is_writing_bytes() && unsafe { (*self.0).flags } & LINE_BUFFERED != 0
    }

    /// Unlike `setvbuf`, it also switches the inlined `putc_unlocked`, which calls `__overflow` at `write_end`.
    pub(crate) fn set_line_buffered(&self, is_line_buffered: bool) {
        // SAFETY: the lock is held.
        unsafe {
            let flags = (*self.0).flags & !LINE_BUFFERED;
            (*self.0).flags = if is_line_buffered { flags | LINE_BUFFERED } else { flags };
            if self.is_writing_bytes() {
                (*self.0).write_end = if is_line_buffered { (*self.0).buf_base } else { (*self.0).buf_end };
            }
        }
    }

    /// Writes the complete lines, from any thread. After an error they stay buffered, so glibc reports it later.
    pub(crate) fn write_lines(&self) -> Result<(), c_int> {
        if !self.is_writing_bytes() {
            return Ok(());
        }
        // SAFETY: the lock is held, and an unlocked writer does not change the bytes before `write_ptr - 1`.
        unsafe {
            let (start, end) = ((*self.0).write_base, (&raw const (*self.0).write_ptr).read_volatile());
            let newline = sys::memrchr(start, b'\n'.into(), end.offset_from_unsigned(start));
            while (*self.0).write_base <= newline {
                let start = (*self.0).write_base;
                let lines = slice::from_raw_parts(start, newline.offset_from_unsigned(start) + 1);
                let byte_count = sys::write_bytes((*self.0).fileno, lines)?;
                // A signal handler has flushed the stream.
                if (*self.0).write_base != start || (*self.0).write_ptr <= newline {
                    break;
                }
                self.set_base(start.add(byte_count));
                if (*self.0).offset >= 0 {
                    (*self.0).offset += byte_count as i64;
                }
            }
        }
        Ok(())
    }

    /// Moves the unwritten bytes to the start of the buffer. Only the thread that is writing to the stream may call it.
    pub(crate) fn compact_buffer(&self) {
        if !self.is_writing_bytes() {
            return;
        }
        // SAFETY: the lock is held, and no unlocked writer is running.
        unsafe {
            let File { write_base, write_ptr, buf_base, buf_end, .. } = *self.0;
            let end = buf_base.add(write_ptr.offset_from_unsigned(write_base));
            copy(write_base, buf_base, end.offset_from_unsigned(buf_base));
            write_bytes(end, 0, buf_end.offset_from_unsigned(end));
            self.set_base(buf_base);
            (*self.0).write_ptr = end;
        }
    }

    /// Before a write, glibc seeks by the difference between `write_base` and `read_end`.
    unsafe fn set_base(&self, base: *mut u8) {
        // SAFETY: the lock is held, and the caller passes an address in the buffer.
        unsafe {
            ((*self.0).read_base, (*self.0).read_ptr, (*self.0).read_end) = (base, base, base);
            (*self.0).write_base = base;
        }
    }
}

impl Drop for LockedStream {
    fn drop(&mut self) {
        // SAFETY: the lock is held.
        unsafe { sys::funlockfile(self.0) }
    }
}
