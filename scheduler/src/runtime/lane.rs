//! A device's two queues. Each runs its lists in order, and they run side by side.

use std::ops::{Index, IndexMut};

/// The compute lane of a device runs any command. Its transfer lane, if it has one, runs only
/// uploads and downloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(usize);

impl Lane {
    pub fn compute(device: usize) -> Self {
        Self(2 * device)
    }

    pub fn transfer(device: usize) -> Self {
        Self(2 * device + 1)
    }

    pub fn both(device: usize) -> [Self; 2] {
        [Self::compute(device), Self::transfer(device)]
    }

    /// Those of so many devices, in the order in which they index a vector.
    pub fn all(devices: usize) -> impl Iterator<Item = Self> + Clone {
        (0..2 * devices).map(Self)
    }

    pub fn device(self) -> usize {
        self.0 / 2
    }

    pub fn is_transfer(self) -> bool {
        self.0 % 2 == 1
    }

    /// The same device's other lane.
    pub fn other(self) -> Self {
        Self(self.0 ^ 1)
    }
}

impl<T> Index<Lane> for Vec<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        &self[lane.0]
    }
}

impl<T> IndexMut<Lane> for Vec<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        &mut self[lane.0]
    }
}

/// The first `count` lists that a plan has submitted to a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    pub(super) lane: Lane,
    pub(super) count: usize,
}
