//! Keeping a boot image for each way of booting the JDK, with what programs on this machine have used of it.
//!
//! A run that uses much more leaves a longer [`recipe`] and drops the image. The next run makes a new one as it starts.

mod making;
mod per_process;
mod primer;
mod recipe;
mod variant;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use ijen_cache::{Cache, Name};
use ijen_runtime::image::Image;
use ijen_runtime::{Executor, Loader, Options};
pub use per_process::{apply_module_options, renew, start_library_threads};
pub use recipe::note_call_site;

use crate::Jdk;

/// Fewer classes and call sites than this are not worth a new image.
const MIN_NEWS: usize = 60;

/// Where the image for this way of booting is kept, and what this run's has.
struct Place {
    cache: &'static Cache,
    variant: u64,
    recipe: &'static [u8],
    /// Each with the number of its classes in the image. Empty without one.
    loaders: &'static [(&'static Loader, usize)],
}

static PLACE: OnceLock<Place> = OnceLock::new();

impl Place {
    fn image_name(&self) -> Name {
        Name("image", self.variant)
    }

    fn recipe_name(&self) -> Name {
        Name("recipe", self.variant)
    }

    /// An empty file, which spares later runs the attempt.
    fn refusal_name(&self) -> Name {
        Name("refused", self.variant)
    }
}

/// What an image says of itself.
struct Notes<'a> {
    /// The properties that its code may have read for good, each between line ends.
    settled_properties: &'a [u8],
    recipe: &'a [u8],
}

impl<'a> Notes<'a> {
    fn to_bytes(&self) -> Vec<u8> {
        [self.settled_properties, self.recipe].join(&0)
    }

    fn from_bytes(bytes: &'a [u8]) -> Option<Self> {
        memchr::memchr(0, bytes).map(|end| Self { settled_properties: &bytes[..end], recipe: &bytes[end + 1..] })
    }

    fn settles(&self, property: &[u8]) -> bool {
        memchr::memmem::find(self.settled_properties, &[b"\n", property, b"\n"].concat()).is_some()
    }
}

pub fn is_in_use() -> bool {
    PLACE.get().is_some_and(|place| !place.loaders.is_empty())
}

/// The process must not yet have a VM.
pub fn map(jdk: &Jdk, options: &Options, executor: &'static dyn Executor) -> Option<Image> {
    let (cache, platform) = super::cache::open(&jdk.launch, options)?;
    let variant =
        variant::key(&jdk.launch, options, *platform).filter(|_| jdk.class_path.image.is_at_fixed_address())?;
    let mut place = Place { cache, variant, recipe: &[], loaders: &[] };
    let file = cache.sealed_file(place.image_name()).or_else(|| {
        make_in_child(&place, jdk, options, executor).ok()?;
        cache.sealed_file(place.image_name())
    });
    // SAFETY: its name covers this build and the JDK's classes, and it is intact.
    let image = file.and_then(|file| unsafe { Image::map(&file) }.ok());
    if let Some((notes, loaders)) = image.as_ref().map(Image::notes) {
        let notes = Notes::from_bytes(notes)?;
        if jdk.launch.properties.iter().any(|(name, _)| notes.settles(name.as_bytes())) {
            return None;
        }
        (place.recipe, place.loaders) = (notes.recipe, loaders);
    }
    PLACE.get_or_init(|| place);
    image
}

fn make_in_child(place: &Place, jdk: &Jdk, options: &Options, executor: &'static dyn Executor) -> io::Result<()> {
    let (cache, mut recipe) = (place.cache, Vec::new());
    let file = cache.sealed_file(place.recipe_name()).ok_or(io::ErrorKind::NotFound)?;
    (&file).take(file.metadata()?.len() - Cache::SEAL_BYTES).read_to_end(&mut recipe)?;
    if !cache.is_writable() {
        return Err(io::ErrorKind::ReadOnlyFilesystem.into());
    }
    // A program that embeds the VM may have threads already, whose locks a child would inherit.
    if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    if !can_afford(&recipe) {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    // If this fails, the next run need not fail in the same way first.
    cache.remove(place.recipe_name());
    let make = || cache.publish_sealed(place.image_name(), |out| making::make(jdk, options, executor, &recipe, out));
    // SAFETY: the process has one thread. The child says nothing, dies with its parent, and never returns.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                let log = options.print_compilation.then(|| io::stdout().as_fd().try_clone_to_owned().ok()).flatten();
                let nowhere = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR);
                (0..3).for_each(|stream| _ = libc::dup2(nowhere, stream));
                if let Err(error) = make() {
                    log.map(|log| writeln!(File::from(log), "No boot image was made: {error}"));
                    if error.kind() == io::ErrorKind::Other {
                        let _ = cache.publish(place.refusal_name(), |_| Ok(()));
                    }
                }
                libc::_exit(0);
            }
            child => while libc::waitpid(child, &mut 0, 0) < 0 && *libc::__errno_location() == libc::EINTR {},
        }
    }
    Ok(())
}

/// Asks for a larger image, if this run would have gained from one.
pub fn note_what_was_used() {
    let Some(place) = PLACE.get() else { return };
    let news = recipe::news(place.loaders);
    let is_worthwhile = news.len() >= MIN_NEWS && place.cache.file(place.refusal_name()).is_none();
    let Some(recipe) = is_worthwhile.then(|| recipe::extended(place.recipe, news)).filter(|it| can_afford(it)) else {
        return;
    };
    if place.cache.publish_sealed(place.recipe_name(), |out| out.write_all(&recipe)).is_ok() {
        place.cache.remove(place.image_name());
    }
}

/// Whether the process's limits allow making an image, by a generous estimate.
fn can_afford(recipe: &[u8]) -> bool {
    ijen_runtime::limits::limits().allow_making_image((40 << 20) + 512 * recipe.len())
}
