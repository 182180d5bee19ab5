//! Memory that a reader fills. It is mapped, so it starts as zeros, suits any element's alignment,
//! and costs nothing until it is touched.

use bytemuck::Pod;
use bytes::Bytes;
use memmap2::MmapMut;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::text::size_text;
use std::io;

pub const HUGE_PAGE: usize = 2 << 20;

pub struct Buffer {
    map: MmapMut,
    length: usize,
}

impl Buffer {
    /// For `length` bytes that will be filled.
    pub fn new(length: usize) -> io::Result<Self> {
        Self::scattered(length).inspect(Self::prefer_huge_pages)
    }

    /// For a few writes far apart, each of which would commit a whole huge page.
    pub fn scattered(length: usize) -> io::Result<Self> {
        // Linux aligns a mapping to huge pages only if its length is a multiple of one.
        let unit = if length < HUGE_PAGE { 1 } else { HUGE_PAGE };
        let rounded = length.checked_next_multiple_of(unit);
        let map = rounded.and_then(|length| MmapMut::map_anon(length).ok()).ok_or_else(|| {
            let why = format!("the system refused {} of memory", size_text(length));
            io::Error::new(io::ErrorKind::OutOfMemory, why)
        })?;
        Ok(Self { map, length })
    }

    /// Huge pages make the first touch several times faster. A kernel may refuse them.
    pub fn prefer_huge_pages(&self) {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise(memmap2::Advice::HugePage);
    }

    pub fn values_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map[..self.length])
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self.map).slice(..self.length)
    }

    pub fn into_array(self, dtype: Dtype, shape: &[usize]) -> Array {
        Array::from_bytes(dtype, shape, self.freeze())
    }
}
