//! A set of devices that is ready for jobs, real or simulated.

use super::experiment::Set;
use crate::testbed::Note;
use rowband_scheduler::calibration::Simulated;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::Job;
use rowband_scheduler::report::{Error, Outcome};
use rowband_scheduler::runtime::{Control, Timeouts};
use rowband_setup::config::DeviceConfig;
use rowband_setup::machine::Machine;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A case is not run again once its timed runs have taken this long.
pub const ENOUGH: Duration = Duration::from_secs(3);

pub struct OpenSet {
    real: Option<Engine>,
    /// The set itself, or its likeness if predictions are wanted.
    simulated: Vec<Simulated>,
    shared_link: f64,
    pub name: String,
    pub ids: Vec<String>,
    /// The makers' names for its devices.
    pub hardware: String,
}

/// A job's runs.
pub struct Timed {
    /// The one with the median time, with no arrays.
    pub median: Outcome,
    /// The milliseconds of the quickest and of the slowest.
    pub range: [f64; 2],
    /// How many there were.
    pub runs: usize,
}

impl OpenSet {
    /// Paths in the set count from `folder`.
    pub fn new(
        set: &Set,
        predicts: bool,
        machine: &Machine,
        folder: &Path,
        note: Note,
    ) -> Result<Self, Error> {
        let mut real = None;
        let mut simulated = Vec::new();
        for kind in &set.simulated {
            simulated.extend(std::iter::repeat_n(kind.simulate(machine, folder)?, kind.count));
        }
        for (index, device) in simulated.iter_mut().enumerate() {
            device.calibration.info.id = format!("sim{index}");
        }
        if simulated.is_empty() {
            let devices = set.real_devices(machine);
            let twin = |device: &DeviceConfig| {
                let calibration = machine.calibration(device)?;
                Ok(Simulated { calibration, slowdown: device.experimental.slowdown })
            };
            simulated =
                devices.iter().filter(|_| predicts).map(twin).collect::<Result<_, Error>>()?;
            real = Some(match predicts {
                // The real planners must see the same rates as the simulated ones.
                true => {
                    let rates = simulated.iter().map(|twin| Some(twin.calibration.info.rates));
                    let opened = devices
                        .iter()
                        .zip(rates)
                        .map(|(device, rates)| machine.open_at(device, rates));
                    Engine::new(opened.collect::<Result<_, _>>()?, Timeouts::default())
                }
                false => {
                    let (engine, notes) = machine.engine(&devices, Timeouts::default())?;
                    notes.iter().for_each(|text| note(text));
                    engine
                }
            });
        }
        let infos: Vec<_> = match &real {
            Some(engine) => engine.devices().to_vec(),
            None => simulated.iter().map(|device| device.calibration.info.clone()).collect(),
        };
        let kinds = infos
            .chunk_by(|a, b| a.name == b.name)
            .map(|same| format!("{} x {}", same.len(), same[0].name));
        let ids = Vec::from_iter(infos.iter().map(|info| info.id.clone()));
        Ok(Self {
            real,
            simulated,
            shared_link: set.shared_link_gbs.map_or(f64::INFINITY, |rate| rate * 1e9),
            hardware: kinds.collect::<Vec<_>>().join(", "),
            name: if set.name.is_empty() { ids.join(",") } else { set.name.clone() },
            ids,
        })
    }

    pub fn is_simulated(&self) -> bool {
        self.real.is_none()
    }

    pub fn simulate(&self, job: &Job, stop: &Arc<Control>) -> Result<Outcome, Error> {
        run_once(&Engine::simulate(self.simulated.clone(), self.shared_link), job, stop)
    }

    /// Measures at most so many `runs` after a warm-up, or else simulates one.
    pub fn time(&self, job: &Job, runs: usize, stop: &Arc<Control>) -> Result<Timed, Error> {
        let total = |outcome: &Outcome| outcome.report.time_ms.total;
        let Some(engine) = &self.real else {
            let median = self.simulate(job, stop)?;
            return Ok(Timed { range: [total(&median); 2], median, runs: 1 });
        };
        let warm_up = run_once(engine, job, stop)?;
        let started = Instant::now();
        let runs = (0..runs).take_while(|&run| run == 0 || started.elapsed() < ENOUGH);
        let mut outcomes =
            runs.map(|_| run_once(engine, job, stop)).collect::<Result<Vec<_>, _>>()?;
        outcomes.sort_by(|a, b| total(a).total_cmp(&total(b)));
        // A device that is lost in any run is missing from the later ones, which must be told.
        let mut events = warm_up.report.events;
        for event in outcomes.iter().flat_map(|outcome| &outcome.report.events) {
            if !events.contains(event) {
                events.push(event.clone());
            }
        }
        let runs = outcomes.len();
        let range = [total(&outcomes[0]), total(&outcomes[runs - 1])];
        let mut median = outcomes.swap_remove(runs / 2);
        median.report.events = events;
        Ok(Timed { median, range, runs })
    }
}

fn run_once(engine: &Engine, job: &Job, stop: &Arc<Control>) -> Result<Outcome, Error> {
    engine.run(job, stop).map(|outcome| Outcome { arrays: Vec::new(), ..outcome })
}
