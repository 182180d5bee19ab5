//! Memory that a client and the daemon both map: a memfd that is sealed against shrinking, so that
//! no access through a mapping can fault.
//!
//! The other process can still write there at any time. That spoils its own job's numbers, so the
//! daemon first copies whatever it keeps, or uses as an index.

use crate::frame::malformed;
use memmap2::{MmapOptions, MmapRaw};
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use rowband_scheduler::report::Error;
use rustix::fs::{self, MemfdFlags, SealFlags, Stat};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// A mapping of a whole buffer. As with any slice, it is written only while nothing here reads it.
pub struct Shared {
    map: Arc<MmapRaw>,
    status: Stat,
}

impl Shared {
    /// Makes a buffer, and the descriptor by which to pass it.
    pub fn create(size: usize) -> Result<(Self, OwnedFd), Error> {
        let create = || -> io::Result<_> {
            let file =
                fs::memfd_create("rowband", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
            fs::ftruncate(&file, size as u64)?;
            fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
            Ok(file)
        };
        let file = create()?;
        Ok((Self::open(&file)?, file))
    }

    /// Maps a buffer that was passed.
    pub fn open(file: &OwnedFd) -> Result<Self, Error> {
        // A memfd of huge pages takes seals too, but faults when the system has none left.
        let is_sound = fs::fcntl_get_seals(file)
            .is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
            && fstatfs(file).is_ok_and(|system| system.filesystem_type() == TMPFS_MAGIC);
        if !is_sound {
            return Err(malformed(
                "a buffer is not a plain memfd that is sealed against shrinking",
            ));
        }
        let status = fs::fstat(file).map_err(malformed)?;
        let map = MmapOptions::new().len(status.st_size as usize).map_raw(file);
        let map = map.map_err(|error| match error.kind() {
            std::io::ErrorKind::OutOfMemory => error.into(),
            _ => malformed(format!("a buffer cannot be mapped: {error}")),
        })?;
        Ok(Self { map: map.into(), status })
    }

    /// The mapping, for a device to import. It gives addresses, and no access.
    pub fn mapping(&self) -> Arc<MmapRaw> {
        self.map.clone()
    }

    /// Whether it maps all of `file`.
    pub fn is_of(&self, file: &OwnedFd) -> bool {
        let identity = |status: Stat| (status.st_dev, status.st_ino, status.st_size);
        fs::fstat(file).map(identity) == Ok(identity(self.status))
    }
}

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as `self` and cannot shrink, and any bits are bytes.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr(), self.map.len()) }
    }
}

impl AsMut<[u8]> for Shared {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and every other slice of this mapping would borrow from `self`.
        unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr(), self.map.len()) }
    }
}
