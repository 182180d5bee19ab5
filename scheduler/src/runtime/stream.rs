//! Cuts the commands for one lane into lists.

use super::lane::{Fence, Lane};
use super::master::Submission;
use crate::devices::fast;
use crate::report::{Label, Phase};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::list::{Command, List};

/// The most bytes that one list transfers, which bounds a device's staging memory. They take 1.6 ms
/// at a typical link's 20 GB/s, beside 0.05 ms to submit the list.
pub const LIST_BYTES: usize = 32 << 20;

/// The estimated seconds at which a list ends: short enough to keep a desktop's watchdog quiet and
/// to let a cancel or another job in soon, and 80 times a typical GPU's cost of submitting it.
const LIST_SECONDS: f64 = 0.004;

/// The same for a software driver, where submitting takes 0.5 ms.
const SOFTWARE_LIST_SECONDS: f64 = 0.02;

/// The most commands in the first list after a wait. Recording one takes about 1 µs, so an idle
/// device starts soon. Each next list may be twice as long.
const FIRST_LIST_COMMANDS: usize = 12;

/// The most commands in any list: about 1 ms of small dispatches, at 5 µs each.
const LIST_COMMANDS: usize = 192;

/// A list that is still being written.
#[derive(Default)]
struct Draft {
    commands: Vec<Command>,
    needs: Vec<Fence>,
    /// Estimated seconds of upload, compute and download.
    seconds: [f64; 3],
    /// The same for each run of commands with one label.
    labels: Vec<(Label, f64)>,
    transferred: usize,
    work: f64,
}

/// What a plan has recorded for one lane.
pub struct Stream {
    lane: Lane,
    draft: Draft,
    submitted: usize,
    /// Commands submitted since the lane last had to wait, for its planner or for another lane.
    unawaited: usize,
}

impl Stream {
    pub fn new(lane: Lane) -> Self {
        Self { lane, draft: Draft::default(), submitted: 0, unawaited: 0 }
    }

    /// A fence for every command so far.
    pub fn fence(&self) -> Fence {
        let count = self.submitted + usize::from(!self.draft.commands.is_empty());
        Fence { lane: self.lane, count }
    }

    /// Whether `fence` takes in the list that is still being written.
    pub fn holds_back(&self, fence: Fence) -> bool {
        fence.count > self.submitted
    }

    /// Whether the list must end before `command`.
    pub fn is_full(&self, device: &DeviceInfo, command: &Command) -> bool {
        let Draft { commands, seconds, transferred, .. } = &self.draft;
        let most =
            if device.kind == DeviceKind::Software { SOFTWARE_LIST_SECONDS } else { LIST_SECONDS };
        !matches!(command, Command::Free(_))
            && (seconds.iter().sum::<f64>() >= most
                || commands.len() >= (FIRST_LIST_COMMANDS + self.unawaited).min(LIST_COMMANDS)
                || transferred + command.transferred() > LIST_BYTES)
    }

    /// Whether the list so far has been for something else.
    pub fn differs_from(&self, label: Label) -> bool {
        self.draft.labels.last().is_some_and(|last| last.0 != label)
    }

    pub fn push(&mut self, device: &DeviceInfo, label: Label, command: Command) {
        let seconds = match &command {
            // Only its products have SIMD code.
            Command::Dispatch(kernel)
                if device.kind == DeviceKind::Cpu && fast::path(&**kernel).is_none() =>
            {
                device.rates.plain_seconds(kernel.cost())
            }
            _ => device.rates.seconds_for(&command),
        };
        let (phase, work) = match &command {
            Command::Dispatch(kernel) => {
                (Phase::Compute, kernel.cost().operations + kernel.cost().bytes)
            }
            Command::Download { .. } => (Phase::Download, 0.0),
            Command::Upload { .. } | Command::Allocate { .. } => (Phase::Upload, 0.0),
            Command::Free(_) => return self.draft.commands.push(command),
        };
        let draft = &mut self.draft;
        draft.seconds[phase as usize] += seconds;
        match draft.labels.last_mut() {
            Some(last) if last.0 == label => last.1 += seconds,
            _ => draft.labels.push((label, seconds)),
        }
        draft.transferred += command.transferred();
        draft.work += work;
        draft.commands.push(command);
    }

    /// Makes the list that is being written wait for `fence`.
    pub fn need(&mut self, fence: Fence) {
        self.draft.needs.push(fence);
        self.wait();
    }

    /// Notes that the lane may fall idle here.
    pub fn wait(&mut self) {
        self.unawaited = 0;
    }

    /// Ends the list, unless it is empty. One that only frees buffers gets the `label`.
    pub fn cut(&mut self, label: Label, is_profiled: bool) -> Option<Submission> {
        if self.draft.commands.is_empty() {
            return None;
        }
        let Draft { commands, needs, seconds, labels, work, .. } = std::mem::take(&mut self.draft);
        self.unawaited += commands.len();
        self.submitted += 1;
        let phases = [Phase::Upload, Phase::Compute, Phase::Download].into_iter().zip(seconds);
        let awaited = |command: &Command| match command {
            Command::Upload { from, .. } if !from.is_ready() => Some(from.clone()),
            _ => None,
        };
        Some(Submission {
            awaited: commands.iter().filter_map(awaited).collect(),
            list: List { commands, is_profiled },
            needs,
            phase: longest(phases).unwrap_or(Phase::Compute),
            label: longest(labels).unwrap_or(label),
            work,
            seconds: seconds.iter().sum(),
        })
    }
}

fn longest<T>(timed: impl IntoIterator<Item = (T, f64)>) -> Option<T> {
    timed.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|longest| longest.0)
}

/// The most bytes in one command of a transfer, whose other end may have a `place` on a device. A
/// copy within a device is far faster than the link, so its lists can be longer.
pub fn piece_bytes(place: Option<&dyn std::any::Any>) -> usize {
    if place.is_some() { 8 * LIST_BYTES } else { LIST_BYTES }
}
