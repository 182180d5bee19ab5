//! Where daemons listen, and which of them a client may trust with its data.

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::{getegid, geteuid, getgroups};
use rowband_scheduler::report::{Code, Error};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

/// The path in an environment variable, unless it is unset or empty.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The socket of this user's own daemon.
pub fn user_socket() -> Option<PathBuf> {
    Some(dirs::runtime_dir()?.join("rowband.sock"))
}

/// The socket of the daemon that all users share.
pub fn system_socket() -> PathBuf {
    path_in("ROWBAND_SYSTEM_SOCKET").unwrap_or("/run/rowband/rowband.sock".into())
}

/// Connects to the daemon that is named, or else the user's, or else the system's, if there is one.
pub fn find(named: Option<&Path>) -> Result<Option<UnixStream>, Error> {
    let refused = |path: &Path, error: io::Error| {
        let message = format!("cannot reach the daemon at {}: {error}", path.display());
        Error::failed(Code::NoDaemon, message)
    };
    if let Some(path) = named.map(Path::to_owned).or_else(|| path_in("ROWBAND_SOCKET")) {
        let socket = UnixStream::connect(&path).map_err(|error| refused(&path, error))?;
        return trusted(socket, &path).map(Some);
    }
    if let Some(path) = user_socket()
        && let Ok(socket) = UnixStream::connect(&path)
    {
        return trusted(socket, &path).map(Some);
    }
    let path = system_socket();
    match UnixStream::connect(&path) {
        Ok(socket) => trusted(socket, &path).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(refused(&path, error)),
    }
}

/// The user at the other end, as the kernel vouches.
pub fn peer_of(socket: &UnixStream) -> io::Result<u32> {
    Ok(getsockopt(socket, PeerCredentials)?.uid())
}

/// Anyone can bind a name in a shared folder, but only a group's members can give it that group.
fn trusted(socket: UnixStream, path: &Path) -> Result<UnixStream, Error> {
    let owner = peer_of(&socket).map_err(|error| Error::failed(Code::NoDaemon, error))?;
    let is_shared_with_us = |file: std::fs::Metadata| {
        let mut groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
        file.mode() & 0o022 == 0o020 && groups.any(|group| group.as_raw() == file.gid())
    };
    if owner == 0 || owner == geteuid().as_raw() || path.metadata().is_ok_and(is_shared_with_us) {
        return Ok(socket);
    }
    let message = format!(
        "{} belongs to user {owner}, who is not you or root and does not share it through a group of yours",
        path.display()
    );
    Err(Error::failed(Code::Untrusted, message))
}
