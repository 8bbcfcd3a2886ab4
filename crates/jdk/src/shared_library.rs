//! Native libraries.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SharedLibrary(NonNull<c_void>);

// SAFETY: the dynamic linker's handles may be used from any thread.
unsafe impl Send for SharedLibrary {}
// SAFETY: as above.
unsafe impl Sync for SharedLibrary {}

impl SharedLibrary {
    /// The error is the dynamic linker's.
    pub fn open(path: &Path) -> Result<Self, String> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the path is a C string, and `dlerror` has a message after a failure.
        unsafe {
            NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY))
                .map(Self)
                .ok_or_else(|| CStr::from_ptr(libc::dlerror()).to_string_lossy().into())
        }
    }

    /// HotSpot is linked with libm, so a program's library may use that without naming it.
    pub fn share_libm() {
        // SAFETY: the name is a C string.
        unsafe { libc::dlopen(c"libm.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
    }

    /// One of the JDK's own libraries, without which the VM cannot go on.
    pub fn of_jdk(java_home: &Path, name: &str) -> Self {
        let path = java_home.join("lib").join(name);
        // A library finds those that it needs from where it really is.
        Self::open(&path.read_link().ok().filter(|target| target.is_absolute()).unwrap_or(path))
            .unwrap_or_else(|error| ijen_runtime::fatal(format_args!("cannot load the JDK's {name}: {error}")))
    }

    /// The address of a symbol, or zero.
    pub fn find(self, name: &CStr) -> usize {
        // SAFETY: the handle is open.
        unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) as usize }
    }

    /// # Safety
    /// `F` must be the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(self, name: &CStr) -> F {
        let address = self.find(name);
        if address == 0 {
            ijen_runtime::fatal(format_args!("the JDK lacks {}", name.to_string_lossy()));
        }
        // SAFETY: the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&address) }
    }

    /// # Safety
    /// Nothing in the library may be used again.
    pub unsafe fn close(self) {
        // SAFETY: the handle is open.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}
