//! A folder in the shape of a JDK, whose programs are Ijen and whose other files are links to a stock JDK's.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ijen_locate::{Jdk, STOCK_LINK};

use crate::tools::Tool;

const LIBRARY: &str = "libjvm.so";
const OWN_EXECUTABLE: &str = "/proc/self/exe";

/// This executable, as a program of a home.
pub struct Role {
    pub home: PathBuf,
    /// `None` for `java`.
    pub tool: Option<&'static Tool>,
}

pub fn role() -> Option<Role> {
    let executable = fs::read_link(OWN_EXECUTABLE).ok()?;
    let name = executable.file_name()?.to_str()?;
    let tool = if name == "java" { None } else { Some(Tool::named(name)?) };
    let home = executable.ancestors().nth(2).filter(|home| home.join(STOCK_LINK).is_symlink())?;
    Some(Role { home: home.into(), tool })
}

/// Makes a home at `folder`, or renews the one that is there. Returns what the user should know.
pub fn make(folder: &Path, jdk: &Jdk) -> Result<String, String> {
    let (stock, shown) = (jdk.stock_home(), folder.display());
    let is_empty =
        fs::read_dir(folder).map_or_else(|it| it.kind() == ErrorKind::NotFound, |mut it| it.next().is_none());
    if !is_empty && !folder.join(STOCK_LINK).is_symlink() {
        return Err(format!("{shown} exists, and is neither an empty folder nor a home that Ijen has made"));
    }
    let notes = fill(folder, &stock).map_err(|error| format!("cannot make a home in {shown}: {error}"))?;
    let home = folder.canonicalize().map_err(|error| format!("{shown}: {error}"))?;
    let summary =
        format!("{} runs Java {} on Ijen, with the files of {}.", home.display(), jdk.version, stock.display());
    Ok([vec![summary], notes].concat().join("\n"))
}

fn fill(home: &Path, stock: &Path) -> io::Result<Vec<String>> {
    let (bin, server, mut notes) = (home.join("bin"), home.join("lib/server"), Vec::new());
    // Renewing a home from within replaces the executable, which then has no path.
    let library = fs::read_link(OWN_EXECUTABLE).ok().and_then(|executable| {
        let places = [LIBRARY, "../lib/libjvm.so", "../lib/server/libjvm.so"];
        places.into_iter().map(|place| executable.with_file_name(place)).find(|library| library.is_file())
    });
    fs::create_dir_all(home.join("lib"))?;
    let earlier = fs::read_link(home.join(STOCK_LINK)).ok();
    replace(&home.join(STOCK_LINK), |new| symlink(stock, new))?;
    [&bin, &server].into_iter().try_for_each(fs::create_dir_all)?;
    link_entries(stock, home, earlier.as_deref(), &["bin", "lib"])?;
    link_entries(&stock.join("lib"), &home.join("lib"), earlier.as_deref(), &["server", "client", "minimal", "zero"])?;

    let java = bin.join("java");
    replace(&java, |new| fs::copy(OWN_EXECUTABLE, new).map(drop))?;
    let names = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    for name in names(&stock.join("bin")).filter(|name| name != "java") {
        match name.to_str().and_then(Tool::named) {
            // Scripts follow symbolic links, and expect the name to stay.
            Some(tool) => replace(&bin.join(tool.name), |new| fs::hard_link(&java, new))?,
            None => notes.push(format!("bin/{} is left out: Ijen does not know that program.", name.display())),
        }
    }
    for name in names(&bin).filter(|name| name.to_str().and_then(Tool::named).is_some()) {
        if !stock.join("bin").join(&name).exists() {
            fs::remove_file(bin.join(name))?;
        }
    }
    match library {
        Some(library) => replace(&server.join(LIBRARY), |new| fs::copy(&library, new).map(drop))?,
        None => notes.push(format!("No program can embed it, since there is no {LIBRARY} beside this executable.")),
    }
    Ok(notes)
}

/// Drops the links into the JDK that the home was `earlier` made from. A file of the user's own stays.
fn link_entries(from: &Path, to: &Path, earlier: Option<&Path>, except: &[&str]) -> io::Result<()> {
    let is_ours = |path: &Path| {
        !path.ends_with(STOCK_LINK)
            && fs::read_link(path).ok().zip(earlier).is_some_and(|(to, jdk)| to.starts_with(jdk))
    };
    for entry in fs::read_dir(from)? {
        let (target, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        let link = to.join(&name);
        if !except.iter().any(|&it| name == it) && (is_ours(&link) || link.symlink_metadata().is_err()) {
            replace(&link, |new| symlink(&target, new))?;
        }
    }
    for entry in fs::read_dir(to)? {
        let (link, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if is_ours(&link) && from.join(name).symlink_metadata().is_err() {
            fs::remove_file(link)?;
        }
    }
    Ok(())
}

/// In one step, so that programs that are running or starting from the home go on.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let new = path.with_file_name(format!(".new-{}", std::process::id()));
    make(&new).and_then(|()| fs::rename(&new, path)).inspect_err(|_| _ = fs::remove_file(&new))
}
