//! The definitions that this library's exports hide: the C library's, or those of a sanitizer or another preload.

use core::ffi::{VaList, c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::sys::{self, File, SignalAction};

pub(crate) type ForkHandler = Option<extern "C" fn()>;
/// The first field of `info` is the object's base address.
pub(crate) type ObjectCallback = unsafe extern "C" fn(info: *const usize, size: usize, data: *mut c_void) -> c_int;

macro_rules! next_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct Addresses { $($name: AtomicPtr<c_void>),* }

        static ADDRESSES: Addresses = Addresses { $($name: AtomicPtr::new(core::ptr::null_mut())),* };

        /// A later `dlsym` would free the string in `puts(dlerror())`, and is not safe in a signal handler.
        #[cold]
        pub(crate) fn resolve_all() {
            // SAFETY: each name ends in NUL.
            $(ADDRESSES.$name.store(
                unsafe { sys::dlsym(sys::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()) },
                Relaxed,
            );)*
        }

        $(pub(crate) unsafe fn $name($($argument: $type),*) $(-> $result)? {
            // Another library's constructor can run before this one's.
            if ADDRESSES.$name.load(Relaxed).is_null() {
                resolve_all();
            }
            let address = ADDRESSES.$name.load(Relaxed);
            // SAFETY: the signature is the C library's, and the caller upholds that function's contract.
            unsafe { transmute::<*mut c_void, unsafe extern "C" fn($($type),*) $(-> $result)?>(address)($($argument),*) }
        })*
    };
}

next_functions! {
    fn __overflow(file: *mut File, byte: c_int) -> c_int;
    fn __register_atfork(prepare: ForkHandler, parent: ForkHandler, child: ForkHandler, library: usize) -> c_int;
    fn __sysv_signal(number: c_int, handler: usize) -> usize;
    fn __vdprintf_chk(descriptor: c_int, flag: c_int, format: *const c_char, arguments: VaList) -> c_int;
    fn __vfprintf_chk(file: *mut File, flag: c_int, format: *const c_char, arguments: VaList) -> c_int;
    fn abort() -> !;
    fn dl_iterate_phdr(callback: ObjectCallback, data: *mut c_void) -> c_int;
    fn fflush(file: *mut File) -> c_int;
    fn fflush_unlocked(file: *mut File) -> c_int;
    fn fgets(buffer: *mut u8, size: c_int, file: *mut File) -> *mut u8;
    fn flockfile(file: *mut File);
    fn fputc(byte: c_int, file: *mut File) -> c_int;
    fn fputc_unlocked(byte: c_int, file: *mut File) -> c_int;
    fn fputs(text: *const c_char, file: *mut File) -> c_int;
    fn fputs_unlocked(text: *const c_char, file: *mut File) -> c_int;
    fn ftrylockfile(file: *mut File) -> c_int;
    fn fwrite(items: *const c_void, size: usize, count: usize, file: *mut File) -> usize;
    fn fwrite_unlocked(items: *const c_void, size: usize, count: usize, file: *mut File) -> usize;
    fn isatty(descriptor: c_int) -> c_int;
    fn puts(text: *const c_char) -> c_int;
    fn raise(number: c_int) -> c_int;
    fn read(descriptor: c_int, buffer: *mut u8, size: usize) -> isize;
    fn setvbuf(file: *mut File, buffer: *mut c_char, mode: c_int, size: usize) -> c_int;
    fn sigaction(number: c_int, new: *const SignalAction, old: *mut SignalAction) -> c_int;
    fn signal(number: c_int, handler: usize) -> usize;
    fn vdprintf(descriptor: c_int, format: *const c_char, arguments: VaList) -> c_int;
    fn vfprintf(file: *mut File, format: *const c_char, arguments: VaList) -> c_int;
    fn write(descriptor: c_int, buffer: *const u8, size: usize) -> isize;
    fn writev(descriptor: c_int, buffers: *const c_void, count: c_int) -> isize;
}

pub(crate) fn is_resolved() -> bool {
    !ADDRESSES.writev.load(Relaxed).is_null()
}

/// Call it after [`resolve_all`].
pub(crate) fn is_glibc() -> bool {
    !ADDRESSES.__register_atfork.load(Relaxed).is_null()
}
