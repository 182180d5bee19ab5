//! Orders a device's two lanes where their commands meet in a buffer, as barriers do within a list.
//!
//! A buffer is watched from its first use on the transfer lane, which waits for all that the compute
//! lane has so far. So a plan that keeps to the compute lanes pays nothing.

use super::lane::{Fence, Lane};
use rowband_core::internal::layout::BufferId;
use rowband_core::internal::list::Command;
use std::collections::HashMap;

/// The last lists of one lane that touched a buffer and that wrote it, counted from 1.
#[derive(Clone, Copy, Default)]
struct Use {
    touched: usize,
    written: usize,
}

pub struct Crossings {
    /// Each watched buffer's use on the compute lane and on the transfer lane.
    uses: HashMap<BufferId, [Use; 2]>,
    /// For each lane, the lists of the other one that it has waited for already.
    awaited: Vec<usize>,
}

impl Crossings {
    pub fn new(devices: usize) -> Self {
        Self { uses: HashMap::new(), awaited: Lane::all(devices).map(|_| 0).collect() }
    }

    /// The watched buffers that `command` touches, and whether it writes each. `other` is the fence
    /// for all commands of the device's other lane.
    pub fn watch(&mut self, command: &Command, other: Fence) -> Vec<(BufferId, bool)> {
        let is_transfer = !other.lane.is_transfer();
        if !is_transfer && self.uses.is_empty() {
            return Vec::new();
        }
        let mut touches = match command {
            Command::Free(buffer) => vec![(*buffer, true)],
            _ => command.accesses().iter().map(|it| (it.region.buffer, it.writes)).collect(),
        };
        if is_transfer {
            let unknown = Use { touched: other.count, written: other.count };
            self.uses.entry(touches[0].0).or_insert([unknown, Use::default()]);
        }
        touches.retain(|touch| self.uses.contains_key(&touch.0));
        touches
    }

    /// What `lane` must newly wait for before it makes these `touches`.
    pub fn need(&mut self, lane: Lane, touches: &[(BufferId, bool)]) -> Option<Fence> {
        let clash = |&(buffer, writes): &(BufferId, bool)| {
            let other = self.uses[&buffer][usize::from(!lane.is_transfer())];
            if writes { other.touched } else { other.written }
        };
        let count = touches.iter().map(clash).max().filter(|&count| count > self.awaited[lane])?;
        self.awaited[lane] = count;
        Some(Fence { lane: lane.other(), count })
    }

    /// Notes that the last list of a fence makes these `touches`.
    pub fn note(&mut self, Fence { lane, count }: Fence, touches: &[(BufferId, bool)]) {
        for (buffer, writes) in touches {
            let uses = self.uses.get_mut(buffer).expect("it is watched");
            let own = &mut uses[usize::from(lane.is_transfer())];
            *own = Use { touched: count, written: if *writes { count } else { own.written } };
        }
    }

    /// Stops watching a buffer that has been freed.
    pub fn forget(&mut self, buffer: BufferId) {
        self.uses.remove(&buffer);
    }
}
