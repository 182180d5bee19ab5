//! What a planner writes to. A plan gathers commands into lists for each device, hands them to the
//! master, and owns the buffers that they make: dropping it stops its work and frees its memory.
//!
//! Recording never blocks and never fails. A fault shows when the planner waits.

use super::control::Control;
use super::crossing::Crossings;
use super::executor::Executor;
use super::lane::{Fence, Lane};
use super::master::{Admission, Fault, PlanId, Profile};
use super::relay::Relay;
use super::stream::Stream;
use crate::job::{Options, Owner};
use crate::report::{Code, Error, Label, Step};
use parking_lot::Mutex;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::layout::{BufferId, Region};
use rowband_core::internal::list::{Command, List};
use rowband_core::internal::text::size_text;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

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
    /// Whether they must not heed what their devices give back.
    pub is_simulated: bool,
}

/// One attempt at some work.
pub struct Plan {
    id: PlanId,
    pub(super) session: Session,
    /// By lane.
    pub(super) streams: Vec<Stream>,
    crossings: Crossings,
    /// By device.
    reserved: Vec<usize>,
    /// From the longest unused, each with the uploads of what it holds.
    pub(super) relays: VecDeque<(Arc<Relay>, Vec<Fence>)>,
    /// Every buffer whose freeing has not been seen to finish.
    buffers: HashSet<BufferId>,
    freeing: Vec<(BufferId, Fence)>,
    is_profiled: bool,
    label: Label,
}

impl Plan {
    pub(super) fn new(session: &Session, options: &Options) -> Self {
        let devices = session.executor.devices.len();
        Self {
            id: session.executor.update(|master| master.open(options.priority, options.owner)),
            session: session.clone(),
            streams: Lane::all(devices).map(Stream::new).collect(),
            crossings: Crossings::new(devices),
            reserved: vec![0; devices],
            relays: VecDeque::new(),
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

    /// Whether downloads must go unheeded, since the devices may compute nothing and leave zeros.
    pub fn is_simulated(&self) -> bool {
        self.session.is_simulated
    }

    /// Whether `device` can compute while it transfers.
    pub fn has_transfer_lane(&self, device: usize) -> bool {
        self.session.executor.transfer_lane(device).is_transfer()
    }

    /// The longest that one of its compute lanes has stood idle for its transfer lane, in all.
    pub fn stalled(&self) -> Duration {
        self.session.executor.update(|master| master.stalled(self.id))
    }

    /// In a simulation, stands for so many `seconds` of the planner's own work.
    pub fn spend(&self, seconds: f64) {
        self.session.executor.spend(seconds);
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
                self.reserved.iter_mut().zip(wanted).for_each(|(held, &bytes)| *held = bytes);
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
        self.reserved.iter().sum()
    }

    /// Makes a matrix of zeros.
    pub fn allocate(&mut self, device: usize, dtype: Dtype, height: usize, width: usize) -> Region {
        self.allocate_with(device, dtype, [height, width], false)
    }

    /// The same, except that one that `is_overwritten` before it is read may hold anything.
    pub fn allocate_with(
        &mut self,
        device: usize,
        dtype: Dtype,
        [height, width]: [usize; 2],
        is_overwritten: bool,
    ) -> Region {
        let buffer = BufferId { device, serial: self.session.executor.next_serial() };
        let region = Region::dense(buffer, dtype, height, width);
        self.buffers.insert(buffer);
        self.push(Lane::compute(device), Command::Allocate { region, is_overwritten });
        region
    }

    /// Frees the whole buffer that `region` lies in.
    pub fn free(&mut self, region: Region) {
        let fence = self.push(Lane::compute(region.buffer.device), Command::Free(region.buffer));
        self.crossings.forget(region.buffer);
        self.freeing.push((region.buffer, fence));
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
        self.push(Lane::compute(device), Command::Dispatch(kernel));
    }

    /// Gives a fence for the command.
    pub(super) fn push(&mut self, lane: Lane, command: Command) -> Fence {
        let touches = self.crossings.watch(&command, self.streams[lane.other()].fence());
        if let Some(fence) = self.crossings.need(lane, &touches) {
            self.need(lane, fence);
        }
        let info = &self.devices()[lane.device()];
        // A lone GPU is better served by long lists than by an exact trace.
        let is_shared = || self.reserved.iter().filter(|&&bytes| bytes > 0).count() > 1;
        let is_other = self.streams[lane].differs_from(self.label)
            && (info.kind != DeviceKind::Gpu || is_shared());
        if is_other || self.streams[lane].is_full(info, &command) {
            self.cut(lane);
        }
        let stream = &mut self.streams[lane];
        stream.push(&self.session.executor.devices[lane.device()], self.label, command);
        self.crossings.note(stream.fence(), &touches);
        stream.fence()
    }

    /// Makes the next commands of `lane` wait for `fence`, and not the earlier ones.
    pub(super) fn need(&mut self, lane: Lane, fence: Fence) {
        if self.streams[fence.lane].holds_back(fence) {
            self.cut(fence.lane);
        }
        self.cut(lane);
        self.streams[lane].need(fence);
    }

    pub(super) fn cut(&mut self, lane: Lane) -> Fence {
        if let Some(submission) = self.streams[lane].cut(self.label, self.is_profiled) {
            self.session.executor.update(|master| master.submit(self.id, lane, submission));
        }
        self.streams[lane].fence()
    }

    /// Ends the current lists of `device`, and gives a fence for all its compute lane's work so far.
    pub fn flush(&mut self, device: usize) -> Fence {
        self.cut(Lane::transfer(device));
        self.cut(Lane::compute(device))
    }

    fn flush_all(&mut self) -> Vec<Fence> {
        Lane::all(self.reserved.len()).map(|lane| self.cut(lane)).collect()
    }

    /// Waits until one of the fences ends, and says which and how.
    pub fn wait_any(&mut self, fences: &[Fence]) -> Result<(usize, Result<(), Fault>), Error> {
        self.flush_all();
        self.streams.iter_mut().for_each(Stream::wait);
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
        self.relays.clear();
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
        let mut cleanups: Vec<List> = self.reserved.iter().map(|_| List::default()).collect();
        self.buffers
            .iter()
            .for_each(|&buffer| cleanups[buffer.device].commands.push(Command::Free(buffer)));
        self.session.executor.update(|master| master.close(self.id, cleanups));
    }
}
