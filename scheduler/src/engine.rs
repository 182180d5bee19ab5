//! The engine: a set of open devices that runs jobs, from any number of threads at once.

use crate::assignment::Assignment;
use crate::devices::Cpu;
use crate::job::{Job, Options};
use crate::report::{Error, Outcome};
use crate::routines;
use crate::runtime::{Context, Control, Executor, Load, Model, Plan, Slaves, Timeouts};
use rowband_core::internal::device::{Device, DeviceInfo, DeviceKind};
use std::sync::Arc;

/// Open devices, and the threads that serve them.
pub struct Engine {
    slaves: Slaves,
    /// How many devices jobs may choose from. A CPU beyond those only does what they cannot.
    offered: usize,
}

impl Engine {
    /// Takes charge of `devices`.
    pub fn new(mut devices: Vec<Box<dyn Device>>, timeouts: Timeouts) -> Self {
        let offered = devices.len();
        if devices.iter().all(|device| device.info().kind != DeviceKind::Cpu) {
            devices.push(Box::new(Cpu::default()));
        }
        Self { slaves: Slaves::start(devices, timeouts), offered }
    }

    /// An engine in virtual time, for one job at a time. Its outcomes have times and no answers.
    /// All transfers together carry at most `shared_link` bytes a second.
    pub fn simulate<M: Model + From<DeviceInfo>>(mut devices: Vec<M>, shared_link: f64) -> Self {
        let offered = devices.len();
        if devices.iter().all(|device| device.info().kind != DeviceKind::Cpu) {
            // What is simulated must not depend on the memory of this machine.
            let host = DeviceInfo { memory: usize::MAX / 4, ..Cpu::default().info };
            devices.push(host.into());
        }
        Self { slaves: Slaves::none(Executor::simulate(devices, shared_link)), offered }
    }

    /// The devices that jobs may choose from.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.slaves.executor.devices[..self.offered]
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
                let wanted = options.devices.join(",");
                let open = ids.join(",");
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
        (0..self.offered).map(|device| self.slaves.executor.load(device)).collect()
    }

    /// Each job's id with each device that it has work on.
    pub fn occupants(&self) -> Vec<(u64, &DeviceInfo)> {
        let executor = &self.slaves.executor;
        executor
            .occupants()
            .into_iter()
            .map(|(job, device)| (job, &executor.devices[device]))
            .collect()
    }

    /// Puts a new opening of a lost device in its place, for the jobs that start from now on.
    pub fn replace(&self, lost: usize, device: Box<dyn Device>) {
        assert!(self.slaves.executor.load(lost).loss.is_some(), "only a lost device is replaced");
        self.slaves.replace(lost, device);
    }

    /// Refuses options that do not suit the job, or these devices.
    pub fn check_options(&self, job: &Job) -> Result<(), Error> {
        job.options.check(Some(self.narrow(&job.options)?.len()))?;
        routines::find(&job.operation)?.check_options(job)
    }

    /// Runs a job on the calling thread, which plans it and waits for the devices.
    pub fn run(&self, job: &Job, control: &Arc<Control>) -> Result<Outcome, Error> {
        let mut context = self.context(&job.options, control)?;
        let arrays = routines::find(&job.operation)?.run(&mut context, job)?;
        Ok(context.finish(arrays))
    }

    /// Gives the devices a job's usual work, whatever they make of it.
    pub(crate) fn rehearse(&self, job: &Job) -> Result<(), Error> {
        let mut context = self.context(&job.options, &Arc::default())?;
        context.rehearse();
        routines::find(&job.operation)?.run(&mut context, job).map(drop)
    }

    /// A plan of its own, for code that runs kernels directly, such as a benchmark or a test.
    pub fn plan(&self, options: &Options) -> Plan {
        Context::new(&self.slaves.executor, &Arc::default(), options, Vec::new()).plan()
    }

    /// The start of a job on the devices that `options` name and that are not lost.
    pub fn context(&self, options: &Options, control: &Arc<Control>) -> Result<Context, Error> {
        let mut usable = self.narrow(options)?;
        options.check(Some(usable.len()))?;
        let assignment = Assignment::new(options, &usable);
        let loads = self.loads();
        usable.retain(|&device| loads[device].loss.is_none());
        let mut context = Context::new(&self.slaves.executor, control, options, usable);
        context.assignment = assignment;
        Ok(context)
    }
}
