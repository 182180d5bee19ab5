//! Command lists: the plain data that a device runs, in order, as one submission.

use super::kernel::{Access, Kernel};
use super::layout::{BufferId, Region};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use arrayvec::ArrayVec;
use bytes::Bytes;
use core::any::Any;
use core::ptr::NonNull;

/// Host memory that so many transfers use that a device should pin it, and copy from and to it in place.
pub trait Pinnable {
    /// Whole pages, which stay mapped there for as long as this lives.
    fn pages(&self) -> NonNull<[u8]>;

    /// Holds a device's `pin` until just before they are unmapped.
    fn keep(&self, pin: Arc<dyn Any + Send + Sync>);
}

/// Memory that an upload reads.
pub trait Source: Send + Sync {
    /// Shows `visit` the bytes.
    fn read(&self, visit: &mut dyn FnMut(&[u8]));

    /// Where they lie, if that is on a device. A device that knows the place need not read them.
    fn place(&self) -> Option<&dyn Any> {
        None
    }

    /// The same bytes, if they are worth pinning.
    fn pinnable(&self) -> Option<&dyn Pinnable> {
        None
    }

    /// Whether they can be read without waiting for their writer.
    fn is_ready(&self) -> bool {
        true
    }
}

impl Source for Bytes {
    fn read(&self, visit: &mut dyn FnMut(&[u8])) {
        visit(self);
    }
}

/// Memory that a download writes.
pub trait Sink: Send + Sync {
    /// Shows `visit` the bytes, unless nobody wants them any more.
    fn write(&self, visit: &mut dyn FnMut(&mut [u8]));

    /// As [`Source::place`].
    fn place(&self) -> Option<&dyn Any> {
        None
    }

    /// As [`Source::pinnable`].
    fn pinnable(&self) -> Option<&dyn Pinnable> {
        None
    }
}

/// One thing for a device to do. On the host, the rows of a region lie with no gaps from `offset`.
#[allow(missing_docs)]
pub enum Command {
    /// Makes a buffer full of zeros. One that `is_overwritten` before it is read may hold anything.
    Allocate {
        region: Region,
        is_overwritten: bool,
    },
    /// Gives a buffer back. One that does not exist is ignored, so cleaning up never fails.
    Free(BufferId),
    Upload {
        from: Arc<dyn Source>,
        offset: usize,
        to: Region,
    },
    Download {
        from: Region,
        to: Arc<dyn Sink>,
        offset: usize,
    },
    Dispatch(Box<dyn Kernel>),
}

impl Command {
    /// What a profile calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Dispatch(kernel) => kernel.name(),
            Self::Allocate { .. } | Self::Free(_) => "(clear)",
            Self::Upload { .. } | Self::Download { .. } => "(transfer)",
        }
    }

    /// The bytes that it moves between the host and the device.
    pub fn transferred(&self) -> usize {
        match self {
            Self::Upload { to: region, .. } | Self::Download { from: region, .. } => region.bytes(),
            _ => 0,
        }
    }

    /// The host's end of a transfer, if that is worth pinning.
    pub fn pinnable(&self) -> Option<&dyn Pinnable> {
        match self {
            Self::Upload { from, .. } => from.pinnable(),
            Self::Download { to, .. } => to.pinnable(),
            _ => None,
        }
    }

    /// The device memory that this touches.
    pub fn accesses(&self) -> ArrayVec<Access, 12> {
        let only = |region, writes| ArrayVec::from_iter([Access { region, writes }]);
        match self {
            Self::Allocate { region, .. } | Self::Upload { to: region, .. } => only(*region, true),
            Self::Download { from, .. } => only(*from, false),
            Self::Free(_) => ArrayVec::new(),
            Self::Dispatch(kernel) => {
                kernel.arguments().regions.iter().map(|entry| entry.0).collect()
            }
        }
    }
}

/// Commands that take effect as if one after another.
#[derive(Default)]
pub struct List {
    /// In order.
    pub commands: Vec<Command>,
    /// Whether to time each kernel, which slows the list a little.
    pub is_profiled: bool,
}

/// Finds where a list needs barriers. Commands between two barriers may run at the same time.
#[derive(Default)]
pub struct Hazards {
    since_barrier: Vec<Access>,
}

impl Hazards {
    /// Takes the accesses of the next command, and says whether a barrier must precede it.
    pub fn need_barrier(&mut self, next: &[Access]) -> bool {
        let clash = |a: &Access, b: &Access| (a.writes || b.writes) && a.region.overlaps(b.region);
        let needed = self.since_barrier.iter().any(|a| next.iter().any(|b| clash(a, b)));
        if needed {
            self.since_barrier.clear();
        }
        self.since_barrier.extend(next);
        needed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::internal::element::Dtype;

    #[test]
    fn barriers_fall_between_clashing_commands_only() {
        let matrix = Region::dense(BufferId { device: 0, serial: 0 }, Dtype::F32, 4, 4);
        let left = matrix.columns(..2);
        let right = matrix.columns(2..);
        let mut hazards = Hazards::default();
        for (region, writes, barrier, why) in [
            (left, false, false, "first"),
            (left, false, false, "read after read"),
            (right, true, false, "write beside a read"),
            (left, true, true, "write after read"),
            (right, false, false, "the last barrier covered that write"),
            (left.transposed(), false, true, "read after write"),
            (right, true, false, "write beside a read"),
            (matrix.rows(3..), true, true, "write after write"),
        ] {
            assert_eq!(hazards.need_barrier(&[Access { region, writes }]), barrier, "{why}");
        }
    }
}
