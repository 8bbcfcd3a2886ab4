//! Archives and zlib streams, read by the JDK's libzip.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::jdk;
use crate::shared_library::SharedLibrary;

pub static LIBZIP: LazyLock<SharedLibrary> =
    LazyLock::new(|| SharedLibrary::of_jdk(&jdk().launch.java_home, "libzip.so"));

/// Where libzip leaves the reason for a failure.
type Message<'a> = &'a mut *const c_char;

/// libzip's handle.
pub struct Archive(usize);

impl Archive {
    pub fn open(path: &Path) -> Option<Self> {
        type Open = unsafe extern "C" fn(*const c_char, Message<'_>) -> usize;
        let path = CString::new(path.as_os_str().as_bytes()).ok().filter(|_| path.is_file())?;
        // SAFETY: that is the function's type.
        let handle = unsafe { LIBZIP.function::<Open>(c"ZIP_Open")(path.as_ptr(), &mut std::ptr::null()) };
        (handle != 0).then_some(Self(handle))
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        type Find = unsafe extern "C" fn(usize, *const c_char, &mut c_int, &mut c_int) -> usize;
        type Read = unsafe extern "C" fn(usize, usize, *mut u8, *mut u8) -> bool;
        let (name, mut size, mut name_length) = (CString::new(name).ok()?, 0, 0);
        // SAFETY: those are the functions' types. The second fills buffers of the sizes that the first reports, and
        // frees the member.
        unsafe {
            let member = LIBZIP.function::<Find>(c"ZIP_FindEntry")(self.0, name.as_ptr(), &mut size, &mut name_length);
            let mut bytes = vec![0; usize::try_from(size).ok().filter(|_| member != 0)?];
            let mut name = vec![0; name_length as usize + 2];
            LIBZIP.function::<Read>(c"ZIP_ReadEntry")(self.0, member, bytes.as_mut_ptr(), name.as_mut_ptr())
                .then_some(bytes)
        }
    }
}

pub fn inflate(stream: &[u8], size: usize) -> Option<Vec<u8>> {
    type Inflate = unsafe extern "C" fn(*const u8, usize, *mut u8, usize, Message<'_>) -> bool;
    let (mut bytes, message) = (vec![0; size], &mut std::ptr::null());
    // SAFETY: that is the function's type, and the buffers have those sizes.
    unsafe {
        LIBZIP.function::<Inflate>(c"ZIP_InflateFully")(
            stream.as_ptr(),
            stream.len(),
            bytes.as_mut_ptr(),
            size,
            message,
        )
    }
    .then_some(bytes)
}
