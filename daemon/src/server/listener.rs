//! The daemon's socket: taken from systemd, or bound here. Its file's mode decides who may connect.

use nix::unistd::Group;
use rowband_scheduler::report::{Code, Error};
use rustix::fs::Mode;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Listener {
    pub socket: UnixListener,
    pub path: PathBuf,
    /// Otherwise its file and its mode are systemd's business.
    is_ours: bool,
}

impl Listener {
    /// Takes the socket that systemd passed, or binds `path`. No other thread may be making files.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let listener = activated().and_then(|given| given.map_or_else(|| bind(path), Ok));
        listener
            .and_then(|listener| listener.socket.set_nonblocking(true).map(|()| listener))
            .map_err(|error| {
                Error::failed(Code::Socket, format!("cannot listen on {}: {error}", path.display()))
            })
    }

    /// Opens the socket to a group, given by name or number, or to its owner alone.
    pub fn share_with(&self, group: Option<&str>) -> Result<(), Error> {
        if !self.is_ours {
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
        if self.is_ours {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn activated() -> io::Result<Option<Listener>> {
    let Some(file) = sd_notify::listen_fds()?.next() else { return Ok(None) };
    // SAFETY: systemd passed this descriptor to this very process, and it is taken only here.
    let socket = unsafe { UnixListener::from_raw_fd(file) };
    let path = socket.local_addr()?.as_pathname().map(Path::to_owned).unwrap_or_default();
    Ok(Some(Listener { socket, path, is_ours: false }))
}

fn bind(path: &Path) -> io::Result<Listener> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let _turn = take_turn(folder);
    if let Ok(file) = path.symlink_metadata() {
        match UnixStream::connect(&path) {
            _ if !file.file_type().is_socket() => return Err(io::Error::other("it is no socket")),
            Ok(_) => return Err(io::Error::other("a daemon is already listening there")),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(&path)?,
            Err(error) => return Err(error),
        }
    }
    let mask = rustix::process::umask(Mode::from_raw_mode(0o177));
    let socket = UnixListener::bind(&path);
    rustix::process::umask(mask);
    Ok(Listener { socket: socket?, path, is_ours: true })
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
