//! The daemon's socket: taken from systemd, or bound here. Its file's mode decides who may connect.

use nix::unistd::Group;
use rowband_scheduler::report::{Code, Error};
use rustix::fs::Mode;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Listener {
    pub socket: UnixListener,
    pub path: PathBuf,
    /// The device and inode of the file that was made for it. No other file gets those while the socket
    /// is open. With none, its file and its mode are systemd's business.
    file: Option<(u64, u64)>,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl Listener {
    /// Takes the socket that systemd passed, or binds `path`.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let own = || {
            let path = std::path::absolute(path)?;
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| bind(path))
        };
        activated()
            .and_then(|given| given.map_or_else(own, Ok))
            .map_err(|it| cannot_listen(path, it))
    }

    /// Whether its file has been removed or replaced, so that no client can reach it.
    pub fn is_lost(&self) -> bool {
        self.file.is_some() && identity(&self.path) != self.file
    }

    /// A new one in its place. A folder that is gone, as after a logout, is not made again.
    pub fn again(&self) -> Result<Self, Error> {
        bind(self.path.clone()).map_err(|error| cannot_listen(&self.path, error))
    }

    /// Opens the socket to a group, given by name or number, or to its owner alone.
    pub fn share_with(&self, group: Option<&str>) -> Result<(), Error> {
        if self.file.is_none() || self.is_lost() {
            return Ok(());
        }
        let id = group.map(group_id).transpose()?;
        let mode = Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 });
        std::os::unix::fs::lchown(&self.path, None, id)
            .and_then(|()| fs::set_permissions(&self.path, mode))
            .map_err(|error| {
                Error::failed(Code::Socket, format!("cannot share the socket: {error}"))
            })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _turn = self.path.parent().and_then(take_turn);
        if self.file.is_some() && !self.is_lost() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn cannot_listen(path: &Path, error: io::Error) -> Error {
    Error::failed(Code::Socket, format!("cannot listen on {}: {error}", path.display()))
}

fn activated() -> io::Result<Option<Listener>> {
    let Some(file) = sd_notify::listen_fds()?.next() else { return Ok(None) };
    // SAFETY: systemd passed this descriptor to this very process, and it is taken only here.
    let socket = unsafe { UnixListener::from_raw_fd(file) };
    let path = socket.local_addr()?.as_pathname().map(Path::to_owned).unwrap_or_default();
    socket.set_nonblocking(true)?;
    Ok(Some(Listener { socket, path, file: None }))
}

fn bind(path: PathBuf) -> io::Result<Listener> {
    let _turn = path.parent().and_then(take_turn);
    if let Ok(file) = path.symlink_metadata() {
        match UnixStream::connect(&path) {
            _ if !file.file_type().is_socket() => return Err(io::Error::other("it is no socket")),
            Ok(_) => return Err(io::Error::other("a daemon is already listening there")),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(&path)?,
            Err(error) => return Err(error),
        }
    }
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    // Linux gives the file the socket's mode, so it is never open to others.
    rustix::fs::fchmod(&socket, Mode::from_raw_mode(0o600))?;
    net::bind(&socket, &SocketAddrUnix::new(&path)?)?;
    net::listen(&socket, i32::MAX)?;
    Ok(Listener { socket: socket.into(), file: identity(&path), path })
}

/// Two daemons that start at once must not both find the old socket stale, so each locks the folder
/// for a moment. A lock that lasts is about something else, such as a store in the same folder.
fn take_turn(folder: &Path) -> Option<File> {
    let folder = File::open(folder).ok()?;
    for _ in 0..50 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            _ => break,
        }
    }
    Some(folder)
}

fn group_id(group: &str) -> Result<u32, Error> {
    let by_name = || Some(Group::from_name(group).ok()??.gid.as_raw());
    let id = group.parse().ok().or_else(by_name);
    id.ok_or_else(|| Error::bad_input(format!("there is no group {group:?}")))
}
