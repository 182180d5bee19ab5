//! What a planner writes to. A plan gathers commands into lists for each device, hands them to the
//! master, and owns the buffers that they make: dropping it stops its work and frees its memory.
//!
//! Recording never blocks and never fails. A fault shows when the planner waits.

use super::control::Control;
use super::executor::Executor;
use super::master::{Admission, Fault, Fence, PlanId, Profile, Submission};
use crate::devices::fast;
use crate::host::{HostBuffer, Readback};
use crate::job::{Options, Owner};
use crate::report::{Code, Error, Label, Phase, Step};
use bytes::Bytes;
use parking_lot::Mutex;
use rowband_core::internal::array::{Dtype, Element, bytes_of};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::layout::{BufferId, Region};
use rowband_core::internal::list::{Command, List, Source};
use rowband_core::internal::text::size_text;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

/// The most bytes that one list transfers, which bounds a device's staging memory. They take 1.6 ms
/// at a typical link's 20 GB/s, beside 0.05 ms to submit the list.
const LIST_BYTES: usize = 32 << 20;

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

/// Reservations under this size do not ask the driver for its budget, which takes a while.
const SMALL_RESERVATION: usize = 64 << 20;

/// Why a planner cannot go on.
#[derive(Clone, Debug)]
pub enum Halt {
    /// A device failed, and the others may still do the job.
    Fault(Fault),
    /// The job is over.
    Error(Error),
}

impl Halt {
    /// The error for work that only `device` was to do.
    pub fn on(self, device: &DeviceInfo) -> Error {
        match self {
            Self::Fault(fault) => {
                Error::failed(Code::NoDevice, format!("{} {}", device.id, fault.error))
            }
            Self::Error(error) => error,
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// What the plans of one job share.
#[derive(Clone)]
pub(super) struct Session {
    pub executor: Arc<Executor>,
    pub control: Arc<Control>,
    pub profile: Arc<Mutex<Profile>>,
    /// The member of a batch that they are for.
    pub frame: Option<usize>,
}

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

#[derive(Default)]
struct Stream {
    draft: Draft,
    submitted: usize,
    /// Commands submitted since the planner last waited.
    unawaited: usize,
    reserved: usize,
}

/// A download that has been recorded.
pub struct Pending {
    readback: Arc<Readback>,
    fence: Fence,
}

/// One attempt at some work.
pub struct Plan {
    id: PlanId,
    session: Session,
    streams: Vec<Stream>,
    /// Every buffer whose freeing has not been seen to finish.
    buffers: HashSet<BufferId>,
    freeing: Vec<(BufferId, Fence)>,
    is_profiled: bool,
    label: Label,
}

impl Plan {
    pub(super) fn new(session: &Session, options: &Options) -> Self {
        Self {
            id: session.executor.update(|master| master.open(options.priority, options.owner)),
            session: session.clone(),
            streams: session.executor.devices.iter().map(|_| Stream::default()).collect(),
            buffers: HashSet::new(),
            freeing: Vec::new(),
            is_profiled: options.experimental.profile,
            label: Label { frame: session.frame, ..Label::default() },
        }
    }

    /// What each device is.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.session.executor.devices
    }

    /// Whether the devices compute nothing, so that every download is zeros.
    pub fn is_simulated(&self) -> bool {
        self.session.executor.is_simulated()
    }

    /// The engine's clock.
    pub fn now(&self) -> Duration {
        self.session.executor.now()
    }

    /// Tells the job's owner the fraction that is done.
    pub fn progress(&self, fraction: f64) {
        self.session.control.progress(fraction);
    }

    /// Says in the trace what the next commands are for.
    pub fn label(&mut self, label: Label) {
        self.label = label;
    }

    /// The same for a step of a solve.
    pub fn begin(&mut self, step: Option<Step>, band: Option<usize>) {
        self.label = Label { step, band, ..self.label };
    }

    /// Makes `wanted[device]` the bytes that this plan may hold. It waits for other jobs to end only
    /// while it holds nothing, so two plans never wait for each other.
    pub fn reserve(&mut self, wanted: &[usize]) -> Result<(), Error> {
        let Session { executor, control, .. } = &self.session;
        let room = |(device, &bytes): (usize, &usize)| {
            if bytes < SMALL_RESERVATION {
                executor.devices[device].memory
            } else {
                executor.room(device)
            }
        };
        let room: Vec<_> = wanted.iter().enumerate().map(room).collect();
        let may_wait = self.reserved() == 0;
        let admission = executor.wait(control.deadline(), |master| {
            let admission = master.reserve(self.id, wanted, &room);
            (admission != Admission::Later || !may_wait || control.check().is_err())
                .then_some(admission)
        });
        let message = match admission {
            Admission::Granted => {
                self.streams
                    .iter_mut()
                    .zip(wanted)
                    .for_each(|(stream, &bytes)| stream.reserved = bytes);
                (0..wanted.len())
                    .filter(|&device| wanted[device] > 0)
                    .for_each(|device| executor.wake(device));
                return Ok(());
            }
            Admission::Later => "other jobs hold the memory".into(),
            Admission::Never(device) => format!(
                "the job needs {} on {}, where {} is available, less any kept factors",
                size_text(wanted[device]),
                executor.devices[device].id,
                size_text(room[device])
            ),
        };
        control.check().and(Err(Error::failed(Code::NoMemory, message)))
    }

    /// The bytes reserved on all devices.
    pub fn reserved(&self) -> usize {
        self.streams.iter().map(|stream| stream.reserved).sum()
    }

    /// Makes a matrix of zeros.
    pub fn allocate(&mut self, device: usize, dtype: Dtype, height: usize, width: usize) -> Region {
        let buffer = BufferId { device, serial: self.session.executor.next_serial() };
        let region = Region::dense(buffer, dtype, height, width);
        self.buffers.insert(buffer);
        self.push(device, Command::Allocate(region));
        region
    }

    /// Frees the whole buffer that `region` lies in.
    pub fn free(&mut self, region: Region) {
        let device = region.buffer.device;
        let stream = &mut self.streams[device];
        stream.draft.commands.push(Command::Free(region.buffer));
        self.freeing.push((region.buffer, Fence { device, count: stream.submitted + 1 }));
    }

    /// Fills `to` from the host, row by row.
    pub fn upload(&mut self, from: Bytes, to: Region) {
        assert_eq!(from.len(), to.bytes());
        self.upload_from(Arc::new(from), to);
    }

    /// The same from a vector.
    pub fn upload_values<T: Element>(&mut self, values: Vec<T>, to: Region) {
        self.upload(bytes_of(values), to);
    }

    /// The same from the start of any source.
    pub fn upload_from(&mut self, from: Arc<dyn Source>, region: Region) {
        for (offset, to) in pieces(region) {
            self.push(to.buffer.device, Command::Upload { from: from.clone(), offset, to });
        }
    }

    /// Writes the rows of `region` into `readback`, from `start` on.
    pub fn download_into(&mut self, region: Region, readback: &Arc<Readback>, start: usize) {
        let device = region.buffer.device;
        let to = self.session.executor.guard(device, readback.clone());
        for (offset, from) in pieces(region) {
            self.push(device, Command::Download { from, to: to.clone(), offset: start + offset });
        }
    }

    /// Starts to bring the rows of `region` to the host.
    pub fn download(&mut self, region: Region) -> Result<Pending, Error> {
        Ok(self.download_to(region, Arc::new(Readback::new(region.bytes())?)))
    }

    /// The same into memory that has been used before, whose pages cost nothing more.
    pub fn download_to(&mut self, region: Region, readback: Arc<Readback>) -> Pending {
        let device = region.buffer.device;
        self.download_into(region, &readback, 0);
        let stream = &self.streams[device];
        let count = stream.submitted + usize::from(!stream.draft.commands.is_empty());
        Pending { readback, fence: Fence { device, count } }
    }

    /// Waits for a download.
    pub fn receive(&mut self, pending: Pending) -> Result<HostBuffer, Halt> {
        self.wait(pending.fence)?;
        Ok(pending.readback.take())
    }

    /// Copies `from`, through the host, to regions of its shape on other devices.
    pub fn send(&mut self, from: Region, targets: &[Region]) -> Result<(), Error> {
        if targets.is_empty() {
            return Ok(());
        }
        let Pending { readback, fence } = self.download(from)?;
        // Both lists end here: the sender's so that the copy leaves at once, and each receiver's so
        // that its earlier work does not wait for it.
        self.flush(from.buffer.device);
        for &to in targets {
            self.flush(to.buffer.device);
            self.streams[to.buffer.device].draft.needs.push(fence);
            self.upload_from(readback.clone(), to);
        }
        Ok(())
    }

    /// Runs a kernel on the device that holds its regions.
    pub fn run(&mut self, kernel: impl Kernel) {
        self.dispatch(Box::new(kernel));
    }

    /// The same for a kernel of any type.
    pub fn dispatch(&mut self, kernel: Box<dyn Kernel>) {
        let regions = kernel.arguments().regions;
        let device = regions[0].0.region.buffer.device;
        assert!(
            regions.iter().all(|entry| entry.0.region.buffer.device == device),
            "{} spans devices",
            kernel.name()
        );
        self.push(device, Command::Dispatch(kernel));
    }

    fn push(&mut self, device: usize, command: Command) {
        let info = &self.session.executor.devices[device];
        let most =
            if info.kind == DeviceKind::Software { SOFTWARE_LIST_SECONDS } else { LIST_SECONDS };
        let seconds = match &command {
            // Only its products have SIMD code.
            Command::Dispatch(kernel)
                if info.kind == DeviceKind::Cpu && fast::path(&**kernel).is_none() =>
            {
                info.rates.plain_seconds(kernel.cost())
            }
            _ => info.rates.seconds_for(&command),
        };
        let (phase, work) = match &command {
            Command::Dispatch(kernel) => {
                (Phase::Compute, kernel.cost().operations + kernel.cost().bytes)
            }
            Command::Download { .. } => (Phase::Download, 0.0),
            _ => (Phase::Upload, 0.0),
        };
        let transferred = command.transferred();
        let draft = &self.streams[device].draft;
        let is_full = draft.seconds.iter().sum::<f64>() >= most
            || draft.commands.len()
                >= (FIRST_LIST_COMMANDS + self.streams[device].unawaited).min(LIST_COMMANDS);
        // A lone GPU is better served by long lists than by an exact trace.
        let is_shared = || self.streams.iter().filter(|stream| stream.reserved > 0).count() > 1;
        let is_other = draft.labels.last().is_some_and(|last| last.0 != self.label)
            && (info.kind != DeviceKind::Gpu || is_shared());
        if is_full || is_other || draft.transferred + transferred > LIST_BYTES {
            self.flush(device);
        }
        let draft = &mut self.streams[device].draft;
        draft.seconds[phase as usize] += seconds;
        match draft.labels.last_mut() {
            Some(last) if last.0 == self.label => last.1 += seconds,
            _ => draft.labels.push((self.label, seconds)),
        }
        draft.transferred += transferred;
        draft.work += work;
        draft.commands.push(command);
    }

    /// Ends the current list of `device`, and gives a fence for all its work so far.
    pub fn flush(&mut self, device: usize) -> Fence {
        let stream = &mut self.streams[device];
        if !stream.draft.commands.is_empty() {
            let Draft { commands, needs, seconds, labels, work, .. } =
                std::mem::take(&mut stream.draft);
            stream.unawaited += commands.len();
            let phases = [Phase::Upload, Phase::Compute, Phase::Download].into_iter().zip(seconds);
            let phase = longest(phases).unwrap_or(Phase::Compute);
            let label = longest(labels).unwrap_or(self.label);
            let seconds = seconds.iter().sum();
            let list = List { commands, is_profiled: self.is_profiled };
            let submission = Submission { list, needs, phase, label, work, seconds };
            self.session.executor.update(|master| master.submit(self.id, device, submission));
            stream.submitted += 1;
        }
        Fence { device, count: stream.submitted }
    }

    fn flush_all(&mut self) -> Vec<Fence> {
        (0..self.streams.len()).map(|device| self.flush(device)).collect()
    }

    /// Waits until one of the fences ends, and says which and how.
    pub fn wait_any(&mut self, fences: &[Fence]) -> Result<(usize, Result<(), Fault>), Error> {
        self.flush_all();
        self.streams.iter_mut().for_each(|stream| stream.unawaited = 0);
        let Session { executor, control, .. } = &self.session;
        executor.wait(control.deadline(), |master| {
            if let Err(error) = control.check() {
                return Some(Err(error));
            }
            let ended = fences
                .iter()
                .enumerate()
                .find_map(|(index, &fence)| Some((index, master.outcome(self.id, fence)?)))?;
            self.freeing.retain(|(buffer, fence)| {
                !(master.outcome(self.id, *fence) == Some(Ok(())) && self.buffers.remove(buffer))
            });
            Some(Ok(ended))
        })
    }

    /// Waits for a fence.
    pub fn wait(&mut self, fence: Fence) -> Result<(), Halt> {
        self.wait_any(&[fence])?.1.map_err(Halt::Fault)
    }

    /// Waits for everything recorded so far.
    pub fn drain(&mut self) -> Result<(), Halt> {
        self.flush_all().into_iter().try_for_each(|fence| self.wait(fence))
    }

    /// Sets the plan aside with its buffers, until a later job resumes it.
    pub fn park(&mut self) {
        self.flush_all();
        self.hand_in_profile();
        self.session.executor.update(|master| master.park(self.id));
    }

    /// Goes on with a parked plan, as part of another job.
    pub(super) fn resume(&mut self, session: &Session, owner: Owner) {
        self.session = session.clone();
        self.session.executor.update(|master| master.resume(self.id, owner));
    }

    fn hand_in_profile(&self) {
        let Profile { spans, kernels, usage } =
            self.session.executor.update(|master| master.take_profile(self.id));
        for (device, time) in usage {
            self.session.control.charge(&self.devices()[device].id, time);
        }
        let mut profile = self.session.profile.lock();
        profile.spans.extend(spans);
        profile.kernels.extend(kernels);
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        self.hand_in_profile();
        let mut cleanups: Vec<List> = self.streams.iter().map(|_| List::default()).collect();
        self.buffers
            .iter()
            .for_each(|&buffer| cleanups[buffer.device].commands.push(Command::Free(buffer)));
        self.session.executor.update(|master| master.close(self.id, cleanups));
    }
}

fn longest<T>(timed: impl IntoIterator<Item = (T, f64)>) -> Option<T> {
    timed.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|longest| longest.0)
}

/// Cuts a transfer into pieces that fit a list, each with its offset on the host.
fn pieces(region: Region) -> Vec<(usize, Region)> {
    if region.is_empty() {
        return Vec::new();
    }
    let size = region.dtype.size();
    let Region { height, width, .. } = region;
    let across = width.min(LIST_BYTES / size);
    let down = if across < width { 1 } else { LIST_BYTES / size / width };
    let corners = (0..height)
        .step_by(down)
        .flat_map(|top| (0..width).step_by(across).map(move |left| (top, left)));
    let piece = |(top, left): (usize, usize)| {
        (
            (top * width + left) * size,
            region.rows(top..height.min(top + down)).columns(left..width.min(left + across)),
        )
    };
    corners.map(piece).collect()
}
