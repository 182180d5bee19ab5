//! Zeroed memory for a file or an array. A page costs nothing until it is written, and running
//! out is an error instead of an abort.

use super::error::{Cause, Result};
use bytemuck::Pod;
use bytes::Bytes;
use memmap2::MmapMut;
use rowband_core::internal::array::{Array, Dtype, bytes_of};

pub(super) const HUGE_PAGE: usize = 2 << 20;

pub(super) struct Buffer {
    length: usize,
    storage: Storage,
}

enum Storage {
    Heap(Vec<u64>),
    Mapped(MmapMut),
}

impl Buffer {
    /// For content that will fill the buffer. Huge pages spare most of the page faults.
    pub fn dense(length: usize) -> Result<Self> {
        let buffer = Self::scattered(length)?;
        buffer.prefer_huge_pages();
        Ok(buffer)
    }

    /// For a few writes far apart, each of which would commit a whole huge page.
    pub fn scattered(length: usize) -> Result<Self> {
        let storage = if length < HUGE_PAGE {
            Storage::Heap(vec![0; length.div_ceil(8)])
        } else {
            // Linux aligns a mapping to huge pages only if its length is a multiple of one.
            let rounded = length.checked_next_multiple_of(HUGE_PAGE);
            let map = rounded.and_then(|length| MmapMut::map_anon(length).ok());
            Storage::Mapped(map.ok_or(Cause::NoMemory(length))?)
        };
        Ok(Self { length, storage })
    }

    pub fn prefer_huge_pages(&self) {
        #[cfg(target_os = "linux")]
        if let Storage::Mapped(map) = &self.storage {
            // Only a hint: a kernel without huge pages refuses it, and is merely slower.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
    }

    pub fn values<T: Pod>(&mut self) -> &mut [T] {
        let bytes = match &mut self.storage {
            Storage::Heap(words) => bytemuck::cast_slice_mut(words),
            Storage::Mapped(map) => &mut map[..],
        };
        bytemuck::cast_slice_mut(&mut bytes[..self.length])
    }

    pub fn into_bytes(self) -> Bytes {
        match self.storage {
            Storage::Heap(words) => bytes_of(words),
            Storage::Mapped(map) => Bytes::from_owner(map),
        }
        .slice(..self.length)
    }

    pub fn into_array(self, dtype: Dtype, shape: &[usize]) -> Array {
        Array::from_bytes(dtype, shape, self.into_bytes())
    }
}
