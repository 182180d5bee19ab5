//! Runs an [`Experiment`], and gives a [`Row`] for each case. A case that fails is a row too.

mod experiment;
pub mod page;
mod row;
pub mod table;
#[cfg(test)]
mod tests;

pub use experiment::{Experiment, Set};
pub use row::Row;

use crate::generate::{self, Kind, Recipe};
use crate::testbed::Note;
use rowband_client::report::word;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operation::Parameters;
use rowband_scheduler::calibration::Simulated;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::host::phantom;
use rowband_scheduler::job::{Job, Options, Precision, Strategy};
use rowband_scheduler::report::{Error, Outcome};
use rowband_scheduler::routines;
use rowband_scheduler::runtime::Timeouts;
use rowband_setup::config::{Config, DeviceConfig};
use rowband_setup::machine::Machine;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A case is not run again once its timed runs have taken this long.
const ENOUGH: Duration = Duration::from_secs(3);

/// A set, ready for jobs.
struct OpenSet {
    real: Option<Engine>,
    /// The set itself, or its likeness if the experiment asks for predictions.
    simulated: Vec<Simulated>,
    shared_link: f64,
    ids: Vec<String>,
    hardware: String,
}

/// Runs every case, and tells `note` what it is doing. Paths in the experiment count from `folder`.
pub fn run(experiment: &Experiment, folder: &Path, note: Note) -> Result<Vec<Row>, Error> {
    let machine = Machine::default();
    // A device that is missing should be known before any long work.
    for device in experiment.sets.iter().flat_map(|set| &set.devices) {
        machine.info(device)?;
    }
    let mut rows = Vec::new();
    for set in &experiment.sets {
        let opened = OpenSet::new(set, experiment.predict, &machine, folder, note)?;
        let name = if set.name.is_empty() { opened.ids.join(",") } else { set.name.clone() };
        let strategies =
            if set.strategies.is_empty() { &experiment.strategies } else { &set.strategies };
        for &size in &experiment.sizes {
            note(&format!("size {size} on {name}"));
            let job = example(experiment, size, opened.real.is_some());
            for config in strategies {
                let job = job.clone().map(|job| Job { options: config.options(), ..job });
                let simulation =
                    job.clone().ok().filter(|_| opened.real.is_some() && experiment.predict);
                rows.push(Row {
                    set: name.clone(),
                    hardware: opened.hardware.clone(),
                    strategy: label(config),
                    size,
                    is_simulated: opened.real.is_none(),
                    outcome: job.and_then(|job| opened.time(&job, experiment.runs)),
                    speed_up: None,
                    predicted: simulation
                        .and_then(|job| Some(opened.simulate(&job).ok()?.report.time_ms.total)),
                });
            }
        }
    }
    rows.sort_by_key(|row| experiment.sizes.iter().position(|&size| size == row.size));
    for index in 0..rows.len() {
        let kind = |row: &Row| (row.size, row.is_simulated);
        let first =
            rows.iter().filter(|row| kind(row) == kind(&rows[index])).find_map(Row::milliseconds);
        rows[index].speed_up =
            first.zip(rows[index].milliseconds()).map(|(first, own)| first / own);
    }
    Ok(rows)
}

impl OpenSet {
    fn new(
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
            let devices =
                if set.devices.is_empty() { machine.automatic() } else { set.devices.clone() };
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
        Ok(Self {
            real,
            simulated,
            shared_link: set.shared_link_gbs.map_or(f64::INFINITY, |rate| rate * 1e9),
            hardware: kinds.collect::<Vec<_>>().join(", "),
            ids: infos.into_iter().map(|info| info.id).collect(),
        })
    }

    fn simulate(&self, job: &Job) -> Result<Outcome, Error> {
        run_once(&Engine::simulate(self.simulated.clone(), self.shared_link), job)
    }

    fn time(&self, job: &Job, runs: usize) -> Result<Outcome, Error> {
        let Some(engine) = &self.real else { return self.simulate(job) };
        let warm_up = run_once(engine, job)?;
        let started = Instant::now();
        let runs = (0..runs).take_while(|&run| run == 0 || started.elapsed() < ENOUGH);
        let mut outcomes = runs.map(|_| run_once(engine, job)).collect::<Result<Vec<_>, _>>()?;
        outcomes.sort_by(|a, b| a.report.time_ms.total.total_cmp(&b.report.time_ms.total));
        // A device that is lost in any run is missing from the later ones, which must be told.
        let mut events = warm_up.report.events;
        for event in outcomes.iter().flat_map(|outcome| &outcome.report.events) {
            if !events.contains(event) {
                events.push(event.clone());
            }
        }
        let mut median = outcomes.swap_remove(outcomes.len() / 2);
        median.report.events = events;
        Ok(median)
    }
}

fn run_once(engine: &Engine, job: &Job) -> Result<Outcome, Error> {
    engine.run(job, &Arc::default()).map(|outcome| Outcome { arrays: Vec::new(), ..outcome })
}

/// The job at one size. Dense inputs that are only simulated take no memory.
fn example(experiment: &Experiment, size: usize, is_real: bool) -> Result<Job, Error> {
    let routine = routines::find(&experiment.operation)?;
    let parameters = Parameters(experiment.parameters.clone());
    if !routine.is_dense() {
        return generate::example(routine, size, 0, &parameters);
    }
    let recipe = Recipe { count: experiment.count, ..Recipe::new(size, 0) };
    let make = |&rank: &usize| {
        if is_real {
            return recipe.make(if rank == 1 { Kind::Vector } else { Kind::Uniform });
        }
        let shape = [experiment.count.as_slice(), &vec![size; rank]].concat();
        let bytes = Dtype::F64.bytes_in(&shape).unwrap_or(usize::MAX);
        Ok(Array::from_bytes(Dtype::F64, &shape, phantom(bytes)?))
    };
    Ok(Job {
        operation: routine.name.into(),
        parameters,
        inputs: routine.ranks.iter().map(make).collect::<Result<_, _>>()?,
        options: Options::default(),
    })
}

/// A strategy in a few words, such as `sfr adaptive`.
fn label(config: &Config) -> String {
    let words = [
        Some(word(config.strategy)),
        config.bands.map(word),
        (config.strategy == Strategy::Afr).then(|| word(config.dealing)),
        config.band_height.map(|height| format!("height {height}")),
        (config.precision != Precision::Auto).then(|| word(config.precision)),
        config.experimental.pivot_group.map(|group| format!("group {group}")),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
