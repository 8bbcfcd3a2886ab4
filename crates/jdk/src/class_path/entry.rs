//! A folder or JAR file that the bootstrap loader searches. The JDK's libzip reads the latter.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{LazyLock, OnceLock};

use ijen_classfile::mutf8;

use crate::jdk;
use crate::shared_library::SharedLibrary;

pub static LIBZIP: LazyLock<SharedLibrary> =
    LazyLock::new(|| SharedLibrary::of_jdk(&jdk().launch.java_home, "libzip.so"));

pub struct Entry {
    pub path: PathBuf,
    /// libzip's handle, or zero if this is no archive.
    archive: OnceLock<usize>,
}

impl Entry {
    pub fn new(path: PathBuf) -> Self {
        Self { path, archive: OnceLock::new() }
    }

    pub fn read_class(&self, name: &[u8]) -> Option<Vec<u8>> {
        let file = format!("{}.class", mutf8::to_str(name));
        match *self.archive.get_or_init(|| self.open_archive().unwrap_or(0)) {
            0 if ijen_classfile::descriptor::is_valid_class_name(name) => {
                std::fs::read(self.path.join(OsStr::new(&file))).ok()
            }
            0 => None,
            archive => read_member(archive, &CString::new(file).ok()?),
        }
    }

    fn open_archive(&self) -> Option<usize> {
        type Open = unsafe extern "C" fn(*const c_char, *mut *mut c_char) -> usize;
        let path = CString::new(self.path.as_os_str().as_bytes()).ok().filter(|_| self.path.is_file())?;
        // SAFETY: that is the function's type.
        Some(unsafe { LIBZIP.function::<Open>(c"ZIP_Open")(path.as_ptr(), &mut std::ptr::null_mut()) })
    }
}

fn read_member(archive: usize, name: &CString) -> Option<Vec<u8>> {
    type Find = unsafe extern "C" fn(usize, *const c_char, *mut c_int, *mut c_int) -> *mut c_void;
    type Read = unsafe extern "C" fn(usize, *mut c_void, *mut u8, *mut u8) -> u8;
    let (mut size, mut name_length) = (0, 0);
    // SAFETY: those are the functions' types. The second fills buffers of the sizes that the first reports, and frees
    // the member.
    unsafe {
        let member = LIBZIP.function::<Find>(c"ZIP_FindEntry")(archive, name.as_ptr(), &mut size, &mut name_length);
        if member.is_null() {
            return None;
        }
        let mut bytes = vec![0; usize::try_from(size).ok()?];
        let mut name = vec![0; name_length as usize + 2];
        (LIBZIP.function::<Read>(c"ZIP_ReadEntry")(archive, member, bytes.as_mut_ptr(), name.as_mut_ptr()) != 0)
            .then_some(bytes)
    }
}
