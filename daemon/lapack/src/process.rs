//! Devices in the caller's own process, for when there is no daemon.

use crate::job::{Job, named_devices};
use crate::policy::{FIRST_OPENING_SECONDS, OPENING_SECONDS, Work};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::host::HostBuffer;
use rowband_scheduler::report::{Error, Outcome};
use rowband_scheduler::{job, runtime::Timeouts};
use rowband_setup::{config::DeviceConfig, machine::Machine};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Whether this process, or one that it was forked from, has loaded a driver or started their threads.
pub static HAS_STARTED: AtomicBool = AtomicBool::new(false);

pub struct Devices {
    machine: Machine,
    pub engine: Option<Arc<Engine>>,
    /// The system's estimated seconds on the calls that it has been left.
    spent: f64,
}

impl Default for Devices {
    fn default() -> Self {
        Self { machine: Machine::hurried(), engine: None, spent: 0.0 }
    }
}

fn rate(info: &DeviceInfo) -> f64 {
    if info.kind == DeviceKind::Gpu && info.has_f64 { info.rates.double } else { 0.0 }
}

impl Devices {
    /// Whether they should be faster, with whatever it takes to start them.
    pub fn repay(&mut self, work: Work) -> bool {
        let repays = match &self.engine {
            Some(engine) => engine.devices().iter().any(|info| work.saving(rate(info)) > 0.0),
            None => {
                work.affords(OPENING_SECONDS, f64::INFINITY, self.spent) && self.repay_start(work)
            }
        };
        self.spent += work.system_seconds();
        repays
    }

    fn repay_start(&self, work: Work) -> bool {
        HAS_STARTED.store(true, SeqCst);
        self.machine.automatic().iter().any(|config| {
            let Ok(mut info) = self.machine.info(config) else { return false };
            let kept = self.machine.kept_rates(config);
            let seconds = if kept.is_some() { OPENING_SECONDS } else { FIRST_OPENING_SECONDS };
            info.rates = kept.unwrap_or(info.rates);
            work.affords(seconds, rate(&info), self.spent)
        })
    }

    /// Opens them, and says whether they were not open yet.
    pub fn open(&mut self) -> Result<(Arc<Engine>, bool), Error> {
        if let Some(engine) = &self.engine {
            return Ok((engine.clone(), false));
        }
        HAS_STARTED.store(true, SeqCst);
        let devices = Vec::from_iter(named_devices().iter().map(|id| DeviceConfig::plain(id)));
        let (engine, _) = self.machine.engine(&devices, Timeouts::default())?;
        Ok((self.engine.insert(Arc::new(engine)).clone(), true))
    }
}

pub fn run(engine: &Engine, Job { spec, inputs, .. }: &Job) -> Result<Outcome, Error> {
    let mut arrays = Vec::new();
    for input in inputs {
        let mut buffer = HostBuffer::new(input.bytes())?;
        (input.fill)(buffer.values_mut());
        arrays.push(buffer.into_array(input.dtype, &input.shape));
    }
    let job = job::Job {
        operation: spec.operation.clone(),
        parameters: spec.parameters.clone(),
        inputs: arrays,
        options: spec.options.over(&Default::default())?,
    };
    engine.run(&job, &Arc::default())
}
