//! Keeping a boot image of the classes of `java.base` that programs on this machine have used.
//!
//! A run that loads many more of them lists them all and drops the image. The next run makes a new one as it starts.

use std::io::{self, Read};

use ijen_cache::{Cache, Name};
use ijen_runtime::image::Image;
use ijen_runtime::{Executor, Module, Options, Thread, Vm, vm};

use super::cache;
use crate::jdk;

/// Fewer classes than this are not worth a new image.
const MIN_NEW_CLASSES: usize = 60;

fn image_name(platform: u64) -> Name {
    Name("image", platform)
}

fn list_name(platform: u64) -> Name {
    Name("classes", platform)
}

/// The cache, if this run can share an image with others.
fn usable_cache(options: &Options) -> Option<&'static (Cache, u64)> {
    cache::open(options).filter(|_| !options.disable_finalization && jdk().class_path.image.is_at_fixed_address())
}

/// The process must have one thread, and not yet a VM.
pub fn map(options: &Options, executor: &'static dyn Executor) -> Option<Image> {
    let &(ref cache, platform) = usable_cache(options)?;
    let file = cache.sealed_file(image_name(platform)).or_else(|| {
        make_in_child(cache, platform, executor).ok()?;
        cache.sealed_file(image_name(platform))
    })?;
    // SAFETY: its name covers this build and the JDK's classes, and it is intact.
    unsafe { Image::map(&file) }.ok()
}

fn make_in_child(cache: &Cache, platform: u64, executor: &'static dyn Executor) -> io::Result<()> {
    let mut names = Vec::new();
    cache.sealed_file(list_name(platform)).ok_or(io::ErrorKind::NotFound)?.read_to_end(&mut names)?;
    if !cache.is_writable() {
        return Err(io::ErrorKind::ReadOnlyFilesystem.into());
    }
    // If this fails, the next run need not fail in the same way first.
    cache.remove(list_name(platform));
    // SAFETY: the process has one thread. The child says nothing, dies with its parent, and never returns.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                let nowhere = libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY);
                [libc::STDOUT_FILENO, libc::STDERR_FILENO]
                    .into_iter()
                    .for_each(|stream| _ = libc::dup2(nowhere, stream));
                libc::_exit(make(cache, platform, executor, &names).is_err().into());
            }
            child => while libc::waitpid(child, &mut 0, 0) < 0 && *libc::__errno_location() == libc::EINTR {},
        }
    }
    Ok(())
}

fn make(cache: &Cache, platform: u64, executor: &'static dyn Executor, names: &[u8]) -> io::Result<()> {
    cache.publish_sealed(image_name(platform), |mut out| {
        Image::begin()?;
        Vm::create_for_image(executor, jdk()).map_err(io::Error::other)?;
        let thread = Thread::new(None);
        thread.attach();
        // The seal comes after the last line.
        let names = names
            .split_inclusive(|&byte| byte == b'\n')
            .map_while(|line| line.strip_suffix(b"\n").filter(|it| !it.is_empty()));
        // SAFETY: the thread has just been attached.
        unsafe { thread.run(|env| Image::fill(env, names)) }.map_err(|_| io::ErrorKind::InvalidData)?;
        Image::write(&mut out)
    })
}

/// Asks for a larger image, if this run would have gained from one.
pub fn note_used_classes() {
    let Some(&(ref cache, platform)) = usable_cache(&vm().options) else { return };
    let classes = vm().boot_loader.defined_classes();
    let belongs = |class: &&&ijen_runtime::Class| {
        class.try_image().is_some()
            && !class.is_hidden()
            && class.is_trusted()
            && class.module() == Module::java_base()
            && jdk().class_path.image.find_class("java.base", class.name()).is_some()
    };
    if classes[vm().classes_in_image()..].iter().filter(belongs).nth(MIN_NEW_CLASSES).is_none() {
        return;
    }
    let mut lines: Vec<u8> =
        classes.iter().filter(belongs).flat_map(|class| [class.name(), b"\n"]).flatten().copied().collect();
    lines.push(b'\n');
    if cache.publish_sealed(list_name(platform), |out| out.write_all(&lines)).is_ok() {
        cache.remove(image_name(platform));
    }
}
