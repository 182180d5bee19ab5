//! A device says what it is and runs command lists.

use super::kernel::{Arithmetic, Cost};
use super::list::{Command, List};
use alloc::{boxed::Box, string::String, vec::Vec};
use core::time::Duration;
use serde::{Deserialize, Serialize};

/// Something that runs lists, in the order submitted.
pub trait Device: Send {
    /// What it is.
    fn info(&self) -> DeviceInfo;

    /// Starts a list. After an error there is nothing to wait for, and the list's effect is unknown.
    fn submit(&mut self, list: List) -> Result<(), DeviceError>;

    /// Waits for the oldest list not yet waited for, and delivers its downloads.
    fn wait(&mut self) -> Result<Timing, DeviceError>;

    /// Whether the oldest list has ended. A device that cannot tell says yes, and is waited for.
    fn is_ready(&self) -> bool {
        true
    }

    /// A way to ask, from any thread, how many bytes Rowband may hold now, given other programs.
    fn gauge(&self) -> Gauge {
        let memory = self.info().memory;
        Box::new(move || memory)
    }

    /// A way to ask, from any thread, how long ago it last compiled a shader. That can take many
    /// seconds, and is no sign of a hang.
    fn since_compiling(&self) -> SinceCompiling {
        Box::new(|| Duration::MAX)
    }

    /// A second queue that runs uploads and downloads beside this one's lists, on the same buffers.
    /// Two lists that touch one buffer, and that do not both only read it, must not be in flight
    /// on the two at once.
    fn transfer_lane(&mut self) -> Option<Box<dyn Device>> {
        None
    }

    /// Gives pooled memory back to the system. No list is in flight.
    fn trim(&mut self) {}
}

/// See [`Device::gauge`].
pub type Gauge = Box<dyn Fn() -> usize + Send + Sync>;

/// See [`Device::since_compiling`].
pub type SinceCompiling = Box<dyn Fn() -> Duration + Send + Sync>;

/// The family that a device belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    /// The host's cores, running Rust.
    Cpu,
    /// Hardware, running shaders.
    Gpu,
    /// The host's cores, running shaders through a software Vulkan driver.
    Software,
}

/// What planners know of a device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    /// The name on the command line, such as `vk0`. A device opened twice has it twice.
    pub id: String,
    /// The maker's name for it.
    pub name: String,
    /// Its family.
    pub kind: DeviceKind,
    /// Bytes that jobs may use.
    pub memory: usize,
    /// Bytes in the largest buffer.
    pub largest_buffer: usize,
    /// Whether it computes in `f64`.
    pub has_f64: bool,
    /// The side of the square tiles that its cooperative matrices of `f16` make up, if it has any.
    pub tensor_tile: Option<usize>,
    /// The depth of its cooperative matrices of 8-bit integers, if some have that height.
    #[serde(default)]
    pub integer_depth: Option<usize>,
    /// Its speed: a guess until it is calibrated.
    pub rates: Rates,
}

impl DeviceInfo {
    /// Whether one invocation's loops may take so many turns in all. lavapipe silently ends them
    /// after 65,535.
    pub fn allows_turns(&self, turns: usize) -> bool {
        self.kind != DeviceKind::Software || turns < 60_000
    }
}

/// How fast a device is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// Operations a second in an `f32` product.
    pub single: f64,
    /// The same in `f64`.
    pub double: f64,
    /// The same in split `f16`.
    pub split: f64,
    /// Operations a second in kernels other than products.
    pub plain: f64,
    /// Bytes a second of its own memory, read plus written.
    pub memory: f64,
    /// Bytes a second from the host.
    pub link: f64,
    /// Bytes a second to fresh pages on the host.
    pub download: f64,
    /// Seconds for each byte of its first list, by which an upload from idle outlasts the link's time. It
    /// is 0 where it is not measured.
    #[serde(default)]
    pub staging: f64,
    /// Seconds for a small dispatch.
    pub dispatch: f64,
    /// The host's seconds to record a command.
    pub record: f64,
    /// Seconds from handing it the least list to hearing of its end.
    pub submit: f64,
    /// Seconds a column that a solve spends outside its large products, at each of [`Self::ORDERS`].
    pub column: [f64; 4],
}

impl Rates {
    /// The orders of the solves whose kernels are timed.
    pub const ORDERS: [usize; 4] = [192, 768, 2048, 6144];

    /// A guess for any device of `kind`.
    pub fn typical(kind: DeviceKind) -> Self {
        let (single, split, plain, memory, link, dispatch) = match kind {
            DeviceKind::Gpu => (2e13, 4e13, 4e12, 1e12, 2e10, 5e-6),
            DeviceKind::Cpu => (2e11, 5e10, 2e10, 2e10, 1e10, 2e-6),
            DeviceKind::Software => (5e9, 1e9, 1e9, 2e9, 5e9, 5e-5),
        };
        let double = single / 2.0;
        let download = link / 2.0;
        let record = 1e-6;
        let submit = 10.0 * dispatch;
        // Sixteen cores of a Xeon spend 7 µs on a column of a small solve, most of it in meeting.
        let least = if kind == DeviceKind::Cpu { 6e-6 } else { dispatch / 2.0 };
        let column = Self::ORDERS.map(|order| least + 150.0 * order as f64 / memory);
        Self {
            single,
            double,
            split,
            plain,
            memory,
            link,
            download,
            staging: 0.0,
            dispatch,
            record,
            submit,
            column,
        }
    }

    /// Whether every figure is one that a device could have.
    pub fn is_sound(&self) -> bool {
        let rates = [
            self.single,
            self.double,
            self.split,
            self.plain,
            self.memory,
            self.link,
            self.download,
        ];
        let mut times =
            [self.staging, self.dispatch, self.record, self.submit].into_iter().chain(self.column);
        rates.iter().all(|rate| (1.0..1e30).contains(rate))
            && times.all(|time| (0.0..1e3).contains(&time))
    }

    /// [`Self::column`] at any order.
    pub fn column_at(&self, order: f64) -> f64 {
        let known = Self::ORDERS.iter().position(|&known| order <= known as f64);
        self.column_beyond(known.map_or(Self::ORDERS.len(), |next| next + 1), order)
    }

    /// The same from the line through the last two of the first `known` entries.
    pub fn column_beyond(&self, known: usize, order: f64) -> f64 {
        let Some(low) = known.checked_sub(2) else { return self.column[0] };
        let [from, to] = [low, low + 1].map(|index| Self::ORDERS[index] as f64);
        let rise = self.column[low + 1] - self.column[low];
        // Noise may make the line fall, which must not be carried on.
        let rise = if order > to { rise.max(0.0) } else { rise };
        self.column[low + 1] + rise * (order - to) / (to - from)
    }

    /// The time for work outside products, latency not counted.
    pub fn plain_seconds(&self, cost: Cost) -> f64 {
        (cost.operations / self.plain).max(cost.bytes / self.memory)
    }

    /// The time that one dispatch should take.
    pub fn seconds(&self, cost: Cost) -> f64 {
        let rate = match cost.arithmetic {
            Arithmetic::Single => self.single,
            Arithmetic::Double => self.double,
            Arithmetic::Split => self.split,
        };
        self.dispatch + (cost.operations / rate).max(cost.bytes / self.memory)
    }

    /// The time that any command should take.
    pub fn seconds_for(&self, command: &Command) -> f64 {
        match command {
            Command::Allocate { region, .. } => region.bytes() as f64 / self.memory,
            Command::Free(_) => 0.0,
            Command::Upload { to: region, .. } | Command::Download { from: region, .. } => {
                self.dispatch + region.bytes() as f64 / self.link
            }
            Command::Dispatch(kernel) => self.seconds(kernel.cost()),
        }
    }
}

/// How long a list took on the device.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// From its first command to its last.
    pub busy: Duration,
    /// For a profiled list, a kernel's name and time for each stretch between barriers.
    pub kernels: Vec<(&'static str, Duration)>,
}

/// Why a device did not run a list.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DeviceError {
    /// It can still run other lists.
    #[error("ran out of memory")]
    OutOfMemory,
    /// It can still run other lists.
    #[error("could not run a command: {0}")]
    Refused(String),
    /// It runs nothing more.
    #[error("was lost: {0}")]
    Lost(String),
    /// It runs nothing more.
    #[error("hung")]
    Hung,
}

impl DeviceError {
    /// Whether the device is gone for good.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Hung)
    }
}
