//! Memory that a client and the daemon both map: a memfd that is sealed against shrinking, so that
//! no access through a mapping can fault.
//!
//! The other process can still write there at any time. That spoils its own job's numbers, so
//! whatever is kept, or used as an index, goes through [`private_copy`] first.

use super::frame::malformed;
use bytes::Bytes;
use memmap2::{MmapOptions, MmapRaw};
use rowband_core::internal::array::Array;
use rowband_scheduler::host::{HostBuffer, copy};
use rowband_scheduler::report::Error;
use rowband_vulkan::Importable;
use rustix::fs::{self, MemfdFlags, SealFlags};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// A mapping of a whole buffer.
pub struct Shared {
    /// Lets GPUs read the mapping in place.
    _importable: Importable,
    map: Arc<MmapRaw>,
    inode: u64,
}

impl Shared {
    /// Makes a buffer, and the descriptor by which to pass it.
    pub fn create(size: usize) -> Result<(Arc<Self>, OwnedFd), Error> {
        let create = || -> io::Result<_> {
            let file =
                fs::memfd_create("rowband", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
            fs::ftruncate(&file, size as u64)?;
            fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
            Ok(file)
        };
        let file = create()?;
        Ok((Self::open(&file, &[])?, file))
    }

    /// Maps a passed buffer. If it is among `known`, that mapping is used, with its pages in place.
    pub fn open(file: &OwnedFd, known: &[Arc<Self>]) -> Result<Arc<Self>, Error> {
        // A memfd of huge pages takes seals too, but faults when the system has none left.
        let is_sound = fs::fcntl_get_seals(file)
            .is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
            && fs::fstatfs(file)
                .is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC as fs::FsWord);
        if !is_sound {
            return Err(malformed(
                "a buffer is not a plain memfd that is sealed against shrinking",
            ));
        }
        let status = fs::fstat(file).map_err(malformed)?;
        let (inode, size) = (status.st_ino, status.st_size as usize);
        if let Some(same) = known.iter().find(|old| (old.inode, old.size()) == (inode, size)) {
            return Ok(same.clone());
        }
        let map = MmapOptions::new().len(size).map_raw(file);
        let map = map.map_err(|error| malformed(format!("a buffer cannot be mapped: {error}")))?;
        let map = Arc::new(map);
        Ok(Arc::new(Self { _importable: Importable::new(map.clone()), map, inode }))
    }

    /// Its length in bytes.
    pub fn size(&self) -> usize {
        self.map.len()
    }

    /// Some of its bytes, if it has them. They keep the mapping alive.
    pub fn view(self: &Arc<Self>, offset: usize, length: usize) -> Option<Bytes> {
        let end = offset.checked_add(length).filter(|&end| end <= self.size())?;
        Some(Bytes::from_owner(View(self.clone())).slice(offset..end))
    }

    /// Copies `bytes`, which lie elsewhere, to `offset`.
    pub fn fill(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.size());
        // SAFETY: the range is inside a writable mapping that cannot shrink. Only the thread that
        // owns the connection fills a buffer, and never one that holds a running job's inputs.
        let to = unsafe {
            std::slice::from_raw_parts_mut(self.map.as_mut_ptr().add(offset), bytes.len())
        };
        copy(to, bytes);
    }
}

struct View(Arc<Shared>);

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the mapping lives as long as this view and cannot shrink, and any bits are bytes.
        unsafe { std::slice::from_raw_parts(self.0.map.as_ptr(), self.0.size()) }
    }
}

/// The same array, where no other process can change it.
pub fn private_copy(array: &Array) -> Result<Array, Error> {
    let mut buffer = HostBuffer::new(array.bytes().len())?;
    copy(buffer.values_mut(), array.bytes());
    Ok(buffer.into_array(array.dtype(), array.shape()))
}
