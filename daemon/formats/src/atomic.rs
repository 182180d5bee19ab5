//! Replaces a file in one step, so that a reader or a crash sees the old content or the new.

use crate::error::{Error, Fault};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Gives `path` the content that `fill` writes, or leaves it as it was.
///
/// A symbolic link is followed, and a file that is replaced keeps its permissions. `-`, a device,
/// a pipe or an open descriptor cannot be replaced, and is written to directly.
pub fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let written = match replaceable(path) {
        Some(target) => replace(&target, fill),
        None if is_standard_output(path) => buffered(io::stdout().lock(), fill),
        None => File::options().append(true).open(path).and_then(|file| buffered(file, fill)),
    };
    written.map_err(|error| Fault::from(error).in_file(path.display()))
}

/// Whether `path` is a name for it.
pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// The regular file, present or not, that `path` leads to.
pub(crate) fn replaceable(path: &Path) -> Option<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        // /dev/stdout may lead on to a regular file, which the shell holds open.
        if path == Path::new("-") || path.starts_with("/dev/fd") || path.starts_with("/proc") {
            return None;
        }
        match fs::read_link(&path) {
            Ok(target) => path = path.parent()?.join(target),
            Err(_) => return path.metadata().map_or(true, |found| found.is_file()).then_some(path),
        }
    }
    None
}

fn replace(target: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    // Opening it refuses a read-only file, which a rename would replace regardless.
    let previous = match File::options().write(true).open(target) {
        Ok(file) => Some(file.metadata()?.permissions()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let folder = target.parent().filter(|folder| *folder != Path::new(""));
    let draft = tempfile::Builder::new()
        .prefix(".rowband-")
        .permissions(previous.clone().unwrap_or(Permissions::from_mode(0o666)))
        .tempfile_in(folder.unwrap_or(Path::new(".")))
        .map_err(|error| {
            let why = format!("cannot create a file in that folder: {}", error.kind());
            io::Error::new(error.kind(), why)
        })?;
    if let Some(permissions) = previous {
        // The umask has narrowed them.
        draft.as_file().set_permissions(permissions)?;
    }
    buffered(draft.as_file(), fill)?;
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    Ok(())
}

fn buffered(
    out: impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    fill(&mut out)?;
    out.flush()
}
