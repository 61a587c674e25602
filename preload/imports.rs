//! `err` and `warn` write to `stderr` from inside the C library, but cannot be barriers: an export with either name would
//! also replace a shared library's global variable with that name. So a program that imports one is not batched.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::null_mut;
use core::slice;

use crate::next;

const PT_DYNAMIC: u32 = 2;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Object {
    base: usize,
    _name: usize,
    segments: *const Segment,
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    _offset: usize,
    address: usize,
    _rest: [usize; 4],
}

#[repr(C)]
struct Symbol {
    name_offset: u32,
    _info: u16,
    /// 0 for an import.
    section_index: u16,
    _rest: [usize; 2],
}

pub(crate) fn imports_err_or_warn() -> bool {
    // SAFETY: `search_object` ignores `data`.
    unsafe { next::dl_iterate_phdr(search_object, null_mut()) != 0 }
}

unsafe extern "C" fn search_object(info: *const usize, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the loader has mapped and used these tables, and unloads no object during the call.
    unsafe {
        let object = &*info.cast::<Object>();
        let segments = slice::from_raw_parts(object.segments, object.segment_count.into());
        let Some(dynamic) = segments.iter().find(|segment| segment.kind == PT_DYNAMIC) else { return 0 };
        let entries = object.base.wrapping_add(dynamic.address) as *const [usize; 2];
        let get_value = |tag| {
            let mut entries = (0..).map(|index| *entries.add(index)).take_while(|entry| entry[0] != 0);
            entries.find(|entry| entry[0] == tag).map_or(0, |entry| entry[1])
        };
        // The loader relocates the entries unless the segment is read-only.
        let get_address = |tag| get_value(tag) + if get_value(tag) < object.base { object.base } else { 0 };
        let (symbols, names) = (get_address(DT_SYMTAB) as *const Symbol, get_address(DT_STRTAB) as *const c_char);
        let is_match = |index| {
            let symbol = &*symbols.add(index);
            symbol.section_index == 0 && [c"err", c"warn"].contains(&CStr::from_ptr(names.add(symbol.name_offset as _)))
        };
        let search_relocations = |(table, size)| {
            let relocations = get_address(table) as *const [usize; 3];
            let indices =
                (0..get_value(size) / size_of::<[usize; 3]>()).map(|index| (*relocations.add(index))[1] >> 32);
            indices.filter(|index| *index != 0).any(is_match)
        };
        [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].into_iter().any(search_relocations).into()
    }
}
