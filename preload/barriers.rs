//! The functions that end the process, start another or write to descriptor 1 or 2 from inside the C library. Each
//! writes the batched lines and jumps to the next definition with its arguments and stack unchanged, as variadic
//! functions and `vfork` require.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::batch;
use crate::sys::{self, ErrnoGuard};

#[repr(C)]
struct Barrier {
    name: *const c_char,
    next: AtomicPtr<c_void>,
}

// SAFETY: `name` points to a constant.
unsafe impl Sync for Barrier {}

impl Barrier {
    fn resolve_next(&self) -> *mut c_void {
        if self.next.load(Relaxed).is_null() {
            let _errno = ErrnoGuard::new();
            // SAFETY: `name` ends in NUL.
            let address = unsafe { sys::dlsym(sys::RTLD_NEXT, self.name) };
            self.next.store(if address.is_null() { fail_unsupported as *mut c_void } else { address }, Relaxed);
        }
        self.next.load(Relaxed)
    }
}

/// Replaces a function that this C library lacks, such as `execveat` before glibc 2.34.
extern "C" fn fail_unsupported() -> c_int {
    sys::set_errno(sys::ENOSYS);
    -1
}

extern "C" fn prepare_call(barrier: &Barrier) -> *mut c_void {
    batch::write_batched_lines();
    barrier.resolve_next()
}

/// Calls `prepare_call` with `r11` or `x16`, preserves the argument registers, and jumps to its result.
#[unsafe(naked)]
unsafe extern "C" fn forward_call() {
    cfg_select! {
        target_arch = "x86_64" => naked_asm!(
            ".irp register, rax, rdi, rsi, rdx, rcx, r8, r9", "push \\register", ".endr",
            "sub rsp, 128",
            ".irp index, 0, 1, 2, 3, 4, 5, 6, 7", "movups [rsp + 16 * \\index], xmm\\index", ".endr",
            "mov rdi, r11", "call {}", "mov r11, rax",
            ".irp index, 0, 1, 2, 3, 4, 5, 6, 7", "movups xmm\\index, [rsp + 16 * \\index]", ".endr",
            "add rsp, 128",
            ".irp register, r9, r8, rcx, rdx, rsi, rdi, rax", "pop \\register", ".endr",
            "jmp r11",
            sym prepare_call,
        ),
        target_arch = "aarch64" => naked_asm!(
            "sub sp, sp, 208", "stp x8, x30, [sp, 192]",
            ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
            "str q\\index, [sp, 16 * \\index]", "str x\\index, [sp, 128 + 8 * \\index]",
            ".endr",
            "mov x0, x16", "bl {}", "mov x16, x0",
            ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
            "ldr q\\index, [sp, 16 * \\index]", "ldr x\\index, [sp, 128 + 8 * \\index]",
            ".endr",
            "ldp x8, x30, [sp, 192]", "add sp, sp, 208",
            "br x16",
            sym prepare_call,
        ),
    }
}

macro_rules! barriers {
    ($($name:ident)*) => {
        $(#[allow(non_snake_case)] mod $name {
            use super::*;

            pub(super) static BARRIER: Barrier =
                Barrier { name: concat!(stringify!($name), "\0").as_ptr().cast(), next: AtomicPtr::new(null_mut()) };

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                cfg_select! {
                    target_arch = "x86_64" => naked_asm!("lea r11, [rip + {}]", "jmp {}", sym BARRIER, sym forward_call),
                    target_arch = "aarch64" => {
                        naked_asm!("adrp x16, {0}", "add x16, x16, :lo12:{0}", "b {1}", sym BARRIER, sym forward_call)
                    }
                }
            }
        })*

        /// `dlsym` is not safe in a signal handler or after `vfork`.
        pub(crate) fn resolve_all() {
            $($name::BARRIER.resolve_next();)*
        }
    };
}

// `error` flushes `stdout` itself. For `err` and `warn`, see `imports`.
barriers! {
    _exit _Exit quick_exit abort raise kill killpg
    execl execle execlp execv execve execveat execvp execvpe fexecve
    posix_spawn posix_spawnp popen system vfork
    __assert_fail errx verr verrx warnx vwarn vwarnx perror psignal psiginfo herror
    dup2 dup3
}
