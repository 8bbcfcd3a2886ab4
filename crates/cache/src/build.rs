//! Telling one build of the running executable from another.

use std::ffi::{c_int, c_void};

/// A hash of the notes of the executable or library that this code is in, which hold the linker's hash of all of it.
pub fn build_id() -> u64 {
    unsafe extern "C" fn hash_notes(object: *mut libc::dl_phdr_info, _: usize, id: *mut c_void) -> c_int {
        // SAFETY: the loader passes an object's program headers, whose segments are mapped, and our own pointer.
        unsafe {
            let (object, id) = (&*object, &mut *id.cast::<u64>());
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            let own = (build_id as *const () as u64).wrapping_sub(object.dlpi_addr);
            if !headers.iter().any(|it| it.p_type == libc::PT_LOAD && own.wrapping_sub(it.p_vaddr) < it.p_memsz) {
                return 0;
            }
            for notes in headers.iter().filter(|header| header.p_type == libc::PT_NOTE) {
                let start = (object.dlpi_addr + notes.p_vaddr) as *const u8;
                *id = crate::hash_with(std::slice::from_raw_parts(start, notes.p_memsz as usize), *id);
            }
        }
        1
    }
    let mut id = 0u64;
    // SAFETY: the callback takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(hash_notes), (&raw mut id).cast()) };
    id
}
