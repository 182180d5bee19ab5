//! The shared memory that one client has passed.
//!
//! A job reads its inputs there in place, through views that keep their buffer mapped. A buffer is
//! written only while it has no view.

use bytes::Bytes;
use rowband_client::frame::{Limits, malformed};
use rowband_client::shared::Shared;
use rowband_core::internal::array::Array;
use rowband_scheduler::host::{HostBuffer, budget, copy};
use rowband_scheduler::report::Error;
use rowband_vulkan::Importable;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Those of the last frame that passed any. The next is likely to pass the same.
#[derive(Default)]
pub struct Buffers(Vec<Arc<Buffer>>);

struct Buffer {
    /// Lets GPUs read the mapping in place.
    _importable: Importable,
    shared: Shared,
}

struct View(Arc<Buffer>);

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        self.0.shared.as_ref()
    }
}

impl Buffers {
    /// Gives a view of each of a frame's buffers. One that came last time keeps its mapping.
    pub fn adopt(&mut self, files: &[OwnedFd], limits: Limits) -> Result<Vec<Bytes>, Error> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let known = std::mem::take(&mut self.0);
        for file in files {
            if self.0.iter().any(|other| other.shared.is_of(file)) {
                return Err(malformed("a buffer is passed twice"));
            }
            let old = known.iter().find(|old| old.shared.is_of(file)).cloned();
            let buffer = old.map_or_else(|| open(file), Ok)?;
            limits.check_buffer(buffer.shared.as_ref().len())?;
            self.0.push(buffer);
        }
        Ok(self.0.iter().map(|buffer| Bytes::from_owner(View(buffer.clone()))).collect())
    }

    /// A buffer to write in, unless a view of it is left, as on a device that hung.
    pub fn writable(&mut self, index: usize) -> Option<&mut [u8]> {
        Some(Arc::get_mut(self.0.get_mut(index)?)?.shared.as_mut())
    }

    /// Unmaps each once its views are gone.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

fn open(file: &OwnedFd) -> Result<Arc<Buffer>, Error> {
    let shared = Shared::open(file)?;
    // The memory is the client's, but under `ulimit -v` its addresses may have used up the budget.
    budget::check()?;
    Ok(Arc::new(Buffer { _importable: Importable::new(shared.mapping()), shared }))
}

/// The same array, where its client cannot change it.
pub fn private_copy(array: &Array) -> Result<Array, Error> {
    let mut buffer = HostBuffer::new(array.bytes().len())?;
    copy(buffer.values_mut(), array.bytes());
    Ok(buffer.into_array(array.dtype(), array.shape()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_written_only_while_it_has_no_view() {
        let mut buffers = Buffers::default();
        let files = [Shared::create(64).unwrap().1];
        let views = buffers.adopt(&files, Limits::TRUSTING).unwrap();
        assert_eq!(buffers.adopt(&files, Limits::TRUSTING).unwrap()[0].as_ptr(), views[0].as_ptr());
        assert!(buffers.writable(0).is_none());
        drop(views);
        assert_eq!(buffers.writable(0).unwrap(), [0; 64]);
    }
}
