//! A device that wraps another and misbehaves on schedule, to show that jobs survive it.
//!
//! It runs a list only when that is waited for, so that a delay is not hidden behind the next one.

use crate::host::Readback;
use parking_lot::Mutex;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::{
    Device, DeviceError, DeviceInfo, Gauge, SinceCompiling, Timing,
};
use rowband_core::internal::kernels::product::THIN;
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::{Command, List};
use rowband_core::internal::random::Random;
use serde::Deserialize;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A way to misbehave.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mishap {
    /// The list stops half-way. The device stays.
    Fail,
    /// The list is refused for lack of memory. The device stays.
    OutOfMemory,
    /// The list stops half-way, and the device runs no other.
    Vanish,
    /// The device is silent for so many milliseconds, and then goes on as if nothing had happened.
    Hang(u64),
    /// A bit flips in what the next factorisation kernel writes. The seed says which.
    Flip(u64),
}

/// See the module.
pub struct Faulty {
    inner: Arc<Mutex<Box<dyn Device>>>,
    /// Each mishap, and how many lists are submitted before it strikes.
    schedule: Vec<(usize, Mishap)>,
    slowdown: f64,
    submitted: usize,
    queued: VecDeque<(List, Option<Mishap>)>,
    has_vanished: bool,
    /// From then on, any list makes it vanish.
    pub expiry: Option<Instant>,
    /// Gives it a transfer lane with this schedule, whose lists take turns with the others.
    pub transfer_schedule: Option<Vec<(usize, Mishap)>>,
}

impl Faulty {
    /// Wraps `inner`. Each list takes `slowdown` times as long, which the device's rates do not say.
    pub fn new(inner: Box<dyn Device>, schedule: Vec<(usize, Mishap)>, slowdown: f64) -> Self {
        Self::sharing(Arc::new(inner.into()), schedule, slowdown)
    }

    fn sharing(
        inner: Arc<Mutex<Box<dyn Device>>>,
        schedule: Vec<(usize, Mishap)>,
        slowdown: f64,
    ) -> Self {
        Self {
            inner,
            schedule,
            slowdown,
            submitted: 0,
            queued: VecDeque::new(),
            has_vanished: false,
            expiry: None,
            transfer_schedule: None,
        }
    }

    fn run(&mut self, list: List) -> Result<Timing, DeviceError> {
        let started = Instant::now();
        let mut inner = self.inner.lock();
        inner.submit(list)?;
        let mut timing = inner.wait()?;
        drop(inner);
        std::thread::sleep(started.elapsed().mul_f64(self.slowdown - 1.0));
        timing.busy = timing.busy.mul_f64(self.slowdown);
        Ok(timing)
    }

    /// Stops after one of the list's factorisation kernels, to change an entry through the host.
    fn run_with_flip(&mut self, mut list: List, mut random: Random) -> Result<Timing, DeviceError> {
        let targets = list.commands.iter().enumerate();
        let targets: Vec<_> =
            targets.filter_map(|(at, command)| Some((at, factors_written(command)?))).collect();
        let (at, region) = targets[random.below(targets.len())];
        let row = random.below(region.height);
        let column = random.below(region.width);
        let entry = region.rows(row..=row).columns(column..=column);
        let entry = Region { is_transposed: false, ..entry };
        let readback =
            Arc::new(Readback::new(entry.bytes()).map_err(|_| DeviceError::OutOfMemory)?);

        let mut rest = list.commands.split_off(at + 1);
        list.commands.push(Command::Download { from: entry, to: readback.clone(), offset: 0 });
        self.run(list)?;
        let mut value = readback.take();
        // Half of all flips hit the sign or the exponent, since the rest are seldom noticed.
        let bits = 8 * entry.bytes();
        let choices = if random.below(2) == 0 { 9 } else { bits };
        let bit = bits - 1 - random.below(choices);
        value.values_mut::<u8>()[bit / 8] ^= 1 << (bit % 8);
        rest.insert(0, Command::Upload { from: Arc::new(value.freeze()), offset: 0, to: entry });
        self.run(List { commands: rest, ..List::default() })
    }
}

/// The block of the factors that a command writes, if it does. Other kernels write A itself, or
/// the vectors by which an answer is judged.
fn factors_written(command: &Command) -> Option<Region> {
    let Command::Dispatch(kernel) = command else { return None };
    let region = command.accesses().iter().find(|access| access.writes)?.region;
    let is_block =
        region.height.min(region.width) > THIN && [Dtype::F32, Dtype::F64].contains(&region.dtype);
    (is_block && !["convert", "equilibrate", "residual", "solve_batch"].contains(&kernel.name()))
        .then_some(region)
}

impl Device for Faulty {
    fn info(&self) -> DeviceInfo {
        self.inner.lock().info()
    }

    fn submit(&mut self, list: List) -> Result<(), DeviceError> {
        let can_strike = |mishap| {
            !matches!(mishap, Mishap::Flip(_))
                || list.commands.iter().any(|c| factors_written(c).is_some())
        };
        let due = self
            .schedule
            .iter()
            .position(|&(at, mishap)| at <= self.submitted && can_strike(mishap));
        self.submitted += 1;
        let expired = self.expiry.filter(|&time| time <= Instant::now()).map(|_| Mishap::Vanish);
        match expired.or(due.map(|index| self.schedule.remove(index).1)) {
            Some(Mishap::OutOfMemory) => return Err(DeviceError::OutOfMemory),
            mishap => self.queued.push_back((list, mishap)),
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<Timing, DeviceError> {
        let (mut list, mishap) = self.queued.pop_front().expect("a list is in flight");
        let lost = || DeviceError::Lost("an injected fault".into());
        match mishap {
            _ if self.has_vanished => Err(lost()),
            Some(Mishap::Fail | Mishap::Vanish) => {
                list.commands.truncate(list.commands.len() / 2);
                self.run(list)?;
                self.has_vanished = mishap == Some(Mishap::Vanish);
                Err(if self.has_vanished {
                    lost()
                } else {
                    DeviceError::Refused("an injected fault".into())
                })
            }
            Some(Mishap::Hang(milliseconds)) => {
                std::thread::sleep(Duration::from_millis(milliseconds));
                self.run(list)
            }
            Some(Mishap::Flip(seed)) => self.run_with_flip(list, Random::new(seed)),
            Some(Mishap::OutOfMemory) | None => self.run(list),
        }
    }

    fn gauge(&self) -> Gauge {
        self.inner.lock().gauge()
    }

    fn transfer_lane(&mut self) -> Option<Box<dyn Device>> {
        let schedule = self.transfer_schedule.take()?;
        Some(Box::new(Self::sharing(self.inner.clone(), schedule, self.slowdown)))
    }

    fn since_compiling(&self) -> SinceCompiling {
        self.inner.lock().since_compiling()
    }

    fn trim(&mut self) {
        self.inner.lock().trim();
    }
}
