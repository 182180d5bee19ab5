//! The engine: a set of open devices that runs jobs, from any number of threads at once.

use super::choice::Choice;
use super::crew::Crew;
pub use super::crew::Patience;
use super::devices::Cpu;
use super::job::{Control, Job, Options, Strategy};
pub use super::master::Load;
use super::plan::{Fault, Plan, Session};
use super::report::{DeviceShare, Error, Event, Outcome, Phase, Report, Span, Times, Trace};
use super::simulation::Simulated;
use super::{deal, dynamics, solver};
use rowband_core::internal::array::Array;
use rowband_core::internal::device::{Device, DeviceError, DeviceInfo, DeviceKind};
use rowband_core::internal::operations;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

/// Open devices, and the threads that serve them.
pub struct Engine {
    crew: Arc<Crew>,
    slaves: Vec<JoinHandle<()>>,
    /// How many devices jobs may choose from. A CPU beyond those only does what they cannot.
    offered: usize,
}

impl Engine {
    /// Takes charge of `devices`.
    pub fn new(mut devices: Vec<Box<dyn Device>>, patience: Patience) -> Self {
        let offered = devices.len();
        if devices.iter().all(|device| device.info().kind != DeviceKind::Cpu) {
            devices.push(Box::new(Cpu::default()));
        }
        let (crew, slaves) = Crew::start(devices, patience);
        Self { crew, slaves, offered }
    }

    /// An engine in virtual time, for one job at a time. Its outcomes have times and no answers.
    /// All transfers together carry at most `shared_link` bytes a second.
    pub fn simulate(mut devices: Vec<Simulated>, shared_link: f64) -> Self {
        let offered = devices.len();
        if devices.iter().all(|device| device.calibration.info.kind != DeviceKind::Cpu) {
            // What is simulated must not depend on the memory of this machine.
            let host = DeviceInfo { memory: usize::MAX / 4, ..Cpu::default().info };
            devices.push(Simulated { calibration: host.into(), slowdown: 1.0 });
        }
        Self { crew: Crew::simulate(devices, shared_link), slaves: Vec::new(), offered }
    }

    /// The devices that jobs may choose from.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.crew.devices[..self.offered]
    }

    /// Those that a job's options leave it. An id that is named twice takes two devices.
    pub fn narrow(&self, options: &Options) -> Result<Vec<usize>, Error> {
        let ids: Vec<_> = self.devices().iter().map(|device| device.id.as_str()).collect();
        if options.devices.is_empty() {
            return Ok((0..ids.len()).collect());
        }
        let mut chosen = Vec::new();
        for id in &options.devices {
            let is_free = |&device: &usize| ids[device] == id && !chosen.contains(&device);
            let Some(device) = (0..ids.len()).find(is_free) else {
                let (wanted, open) = (options.devices.join(","), ids.join(","));
                return Err(Error::bad_input(format!(
                    "the job asks for {wanted:?}, but the open devices are {open}"
                )));
            };
            chosen.push(device);
        }
        Ok(chosen)
    }

    /// How busy each device is.
    pub fn loads(&self) -> Vec<Load> {
        self.crew.wait(|master| Some((0..self.offered).map(|device| master.load(device)).collect()))
    }

    /// Runs a job on the calling thread, which plans it and waits for the devices.
    pub fn run(&self, job: &Job, control: &Arc<Control>) -> Result<Outcome, Error> {
        let mut context = self.context(&job.options, control)?;
        if job.operation == Job::SOLVE {
            let arrays = solver::solve(&mut context, job)?;
            return Ok(context.finish(arrays));
        }
        let unknown = || Error::bad_input(format!("there is no operation {:?}", job.operation));
        let operation = operations::find(&job.operation).ok_or_else(unknown)?;
        if let Some(name) = job
            .parameters
            .0
            .keys()
            .find(|name| operation.parameters.iter().all(|known| known.name != *name))
        {
            return Err(Error::bad_input(format!("{} has no parameter {name:?}", operation.name)));
        }
        if operation.name == operations::md::OPERATION.name
            && job.options.strategy != Strategy::Samples
        {
            let arrays = dynamics::run(&mut context, job)?;
            return Ok(context.finish(arrays));
        }
        let mut task = (operation.prepare)(&job.parameters, &job.inputs)?;
        if job.options.strategy == Strategy::Samples {
            let why = format!("{} has no samples to split; use another strategy", operation.name);
            task = task.by_samples(context.usable.len()).ok_or_else(|| Error::bad_input(why))?;
        }
        let results = deal::run(&mut context, &*task)?;
        if self.crew.is_simulated() {
            return Ok(context.finish(Vec::new()));
        }
        let output = task.finish(results.into_iter().map(|result| result.freeze()).collect());
        context.report.fields = output.fields;
        context.report.warnings.extend(output.warnings);
        Ok(context.finish(output.arrays))
    }

    /// A plan of its own, for code that runs kernels directly, such as a benchmark or a test.
    pub fn plan(&self, options: &Options) -> Plan {
        Plan::new(&self.session(&Arc::default()), options)
    }

    fn session(&self, control: &Arc<Control>) -> Session {
        control.attach(Arc::downgrade(&self.crew));
        Session { crew: self.crew.clone(), control: control.clone(), record: Arc::default() }
    }

    pub(super) fn context(
        &self,
        options: &Options,
        control: &Arc<Control>,
    ) -> Result<Context, Error> {
        let mut usable = self.narrow(options)?;
        let loads = self.loads();
        usable.retain(|&device| loads[device].loss.is_none());
        Ok(Context {
            session: self.session(control),
            options: options.clone(),
            usable,
            report: Report { strategy: Strategy::Single, ..Report::default() },
            started: self.crew.now(),
            resident: None,
        })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.crew.update(|master| master.is_stopping = true);
        for (device, slave) in self.slaves.drain(..).enumerate() {
            // A hung device's slave may never return.
            if self
                .crew
                .wait(|master| {
                    master.busy_since(device).is_none().then(|| master.load(device).loss)
                })
                .is_none()
            {
                let _ = slave.join();
            }
        }
    }
}

/// One job as its planner sees it: the devices still open to it, and its report so far.
#[derive(Clone)]
pub(super) struct Context {
    pub session: Session,
    pub options: Options,
    pub usable: Vec<usize>,
    pub report: Report,
    pub started: Duration,
    /// The time after the inputs reached the devices, if the planner knows of such a moment.
    pub resident: Option<Duration>,
}

impl Context {
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.session.crew.devices
    }

    /// The CPU device, which is there even if the job may not choose it.
    pub fn host(&self) -> usize {
        self.devices()
            .iter()
            .position(|device| device.kind == DeviceKind::Cpu)
            .expect("an engine has a CPU")
    }

    pub fn plan(&self) -> Plan {
        Plan::new(&self.session, &self.options)
    }

    pub fn check_cancel(&self) -> Result<(), Error> {
        if self.session.control.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Puts a choice of devices in the report.
    pub fn adopt(&mut self, choice: &Choice) {
        (self.report.strategy, self.report.reason) = (choice.strategy, choice.reason.clone());
    }

    pub fn note(&mut self, code: &str, message: String) {
        log::info!("{message}");
        self.report.events.push(Event { code: code.into(), message });
    }

    /// Goes on without a device that failed, unless the job cannot.
    pub fn survive(&mut self, fault: Fault) -> Result<(), Error> {
        let code = match fault.error {
            DeviceError::OutOfMemory => "out_of_memory",
            DeviceError::Refused(_) => "device_refused",
            DeviceError::Lost(_) => "device_lost",
            DeviceError::Hung => "device_hung",
        };
        self.note(code, format!("{} {}", self.devices()[fault.device].id, fault.error));
        let was_usable = self.usable.contains(&fault.device);
        self.usable.retain(|&device| device != fault.device);
        if was_usable && !self.usable.is_empty() { Ok(()) } else { Err(self.no_device()) }
    }

    /// The error for a job that no device is left for.
    pub fn no_device(&self) -> Error {
        let faults = self.report.events.iter().map(|event| format!("; {}", event.message));
        Error::failed(
            "no_device",
            format!("no device is left that can do this job{}", faults.collect::<String>()),
        )
    }

    /// Completes the report from what the master saw. Every plan is dropped or parked by now.
    pub fn finish(mut self, arrays: Vec<Array>) -> Outcome {
        let record = std::mem::take(&mut *self.session.record.lock());
        let devices = &self.session.crew.devices;
        let rebase = |span: &Span| Span {
            start: span.start.saturating_sub(self.started),
            end: span.end.saturating_sub(self.started),
            ..*span
        };
        let spans: Vec<_> = record.spans.iter().map(rebase).collect();
        let on = |device| spans.iter().filter(move |span| span.device == device);

        let total_work: f64 = spans.iter().map(|span| span.work).sum();
        let share = |device| match total_work {
            0.0 => f64::from(device == self.host()),
            _ => on(device).map(|span| span.work).sum::<f64>() / total_work,
        };
        let shares = devices.iter().enumerate().map(|(device, info)| DeviceShare {
            id: info.id.clone(),
            name: info.name.clone(),
            share: share(device),
        });
        self.report.devices = shares.filter(|device| device.share > 0.0).collect();

        let total = self.session.crew.now() - self.started;
        let [upload, mut compute, download] =
            [Phase::Upload, Phase::Compute, Phase::Download].map(|phase| {
                let time = |device| {
                    on(device)
                        .filter(|span| span.phase == phase)
                        .map(|span| span.end - span.start)
                        .sum()
                };
                (0..devices.len()).map(time).max().unwrap_or(Duration::ZERO)
            });
        if spans.is_empty() {
            compute = total;
        }
        let resident = self.resident.unwrap_or(compute);
        let [upload, compute, download, total, resident_ms] =
            [upload, compute, download, total, resident].map(|time| time.as_secs_f64() * 1e3);
        self.report.time_ms = Times { upload, compute, download, total, resident: resident_ms };

        let ids = devices.iter().map(|device| device.id.clone()).collect();
        let mut trace = Trace { devices: ids, spans, resident, ..Trace::default() };
        for (name, time) in record.kernels {
            let entry = trace.kernels.entry(name.into()).or_default();
            *entry = (entry.0 + 1, entry.1 + time);
        }
        Outcome { arrays, report: self.report, trace }
    }
}
