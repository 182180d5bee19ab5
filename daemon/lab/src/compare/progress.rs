//! Tells the user how long the cases will take: a guess at first, which the finished ones correct.

use super::experiment::Set;
use super::open_set::ENOUGH;
use super::study::Study;
use crate::testbed::Note;
use rowband_core::internal::device::{DeviceKind, Rates};
use rowband_setup::machine::Machine;
use std::time::{Duration, Instant};

/// About the seconds that a simulation takes for each row of its size, and for each device.
const SIMULATING: f64 = 1e-6;

/// The least seconds for any run.
const LEAST: f64 = 0.002;

/// The least time between two notes on one set.
const QUIET: Duration = Duration::from_secs(1);

struct Case {
    is_simulated: bool,
    guess: f64,
}

/// The cases go by set, then by size, and then by strategy.
pub struct Progress<'a> {
    note: Note<'a>,
    cases: Vec<Case>,
    /// The seconds of each that is finished.
    taken: Vec<f64>,
    /// The time and the set of the last note.
    noted: Option<(Instant, String)>,
}

impl<'a> Progress<'a> {
    pub fn announce(study: &Study, machine: &Machine, note: Note<'a>) -> Self {
        let mut cases = Vec::new();
        for (set, variants) in &study.sets {
            for guess in study.sizes.iter().map(|&size| guess(study, set, size, machine)) {
                let is_simulated = !set.simulated.is_empty();
                cases.extend(variants.iter().map(|_| Case { is_simulated, guess }));
            }
        }
        let progress = Self { note, cases, taken: Vec::new(), noted: None };
        let plural = if study.cases() == 1 { "" } else { "s" };
        note(&format!("{} case{plural}, which should take {}", study.cases(), progress.left()));
        progress
    }

    /// Runs the next case.
    pub fn step<T>(&mut self, size: usize, set: &str, case: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        if self.noted.as_ref().is_none_or(|last| started - last.0 >= QUIET || last.1 != set) {
            let place = format!("case {} of {}", self.taken.len() + 1, self.cases.len());
            (self.note)(&format!("{place}, {} left: size {size} on {set}", self.left()));
            self.noted = Some((started, set.into()));
        }
        let result = case();
        self.taken.push(started.elapsed().as_secs_f64());
        result
    }

    fn left(&self) -> String {
        let (done, to_come) = self.cases.split_at(self.taken.len());
        let seconds = |is_simulated| {
            let is_alike = |case: &Case| case.is_simulated == is_simulated;
            let guessed = |cases: &[Case]| {
                cases.iter().filter(|it| is_alike(it)).map(|it| it.guess).sum::<f64>()
            };
            let taken = done.iter().zip(&self.taken).filter(|it| is_alike(it.0)).map(|it| it.1);
            // A second on both sides keeps a few quick cases from swaying it.
            guessed(to_come) * (taken.sum::<f64>() + 1.0) / (guessed(done) + 1.0)
        };
        match seconds(false) + seconds(true) {
            seconds @ ..100.0 => format!("about {} s", seconds.max(1.0).round()),
            seconds @ ..6000.0 => format!("about {:.0} min", seconds / 60.0),
            seconds => format!("about {:.0} h", seconds / 3600.0),
        }
    }
}

/// The guessed seconds for one case of a set at one size.
fn guess(study: &Study, set: &Set, size: usize, machine: &Machine) -> f64 {
    if !set.simulated.is_empty() {
        return LEAST + SIMULATING * (size * set.device_count().unwrap_or(1)) as f64;
    }
    let devices = set.real_devices(machine);
    let rates = devices.iter().filter_map(|device| Some(machine.info(device).ok()?.rates));
    let fastest = rates.max_by(|a, b| a.plain.total_cmp(&b.plain));
    let rates = fastest.unwrap_or(Rates::typical(DeviceKind::Cpu));
    let cost = study.work.job(size, false).and_then(|job| study.work.routine.check(&job));
    let run =
        LEAST + cost.map_or(0.0, |cost| cost.operations / rates.plain + cost.bytes / rates.link);
    run + (study.runs as f64 * run).min(run + ENOUGH.as_secs_f64())
}
