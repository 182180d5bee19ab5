//! `rowband tune`: searches strategies in the simulator, and measures the best few where it can.

mod config;
mod search;

use crate::compare::{OpenSet, Set, Study, describe, table::figure};
use crate::testbed::Note;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Error, Outcome};
use rowband_scheduler::runtime::Control;
use rowband_setup::config::DeviceConfig;
use rowband_setup::machine::Machine;
use search::{Search, Trial, built_in};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The search stops after this long, with the best so far.
const SEARCH: Duration = Duration::from_secs(30);

/// The simulator's best that are finalists as such. The best of each other kind joins them.
const FRONT: usize = 3;
const MOST_FINALISTS: usize = 10;

const ROUNDS: usize = 3;

/// A strategy that came near the top.
pub struct Finalist {
    options: Options,
    /// Milliseconds, as the geometric mean over the sizes.
    simulated: f64,
    measured: Option<f64>,
}

impl Finalist {
    fn time(&self) -> f64 {
        self.measured.unwrap_or(self.simulated)
    }
}

/// What the search found on the best set.
pub struct Tuned {
    set: String,
    hardware: String,
    /// None if the set is simulated.
    devices: Vec<DeviceConfig>,
    tried: usize,
    /// The best first.
    finalists: Vec<Finalist>,
}

/// Tunes each real set, or each simulated one if there are no others, and gives the best.
pub fn run(study: &Study, note: Note) -> Result<Tuned, Error> {
    let has_real = study.sets.iter().any(|set| set.0.simulated.is_empty());
    let sets =
        Vec::from_iter(study.sets.iter().filter(|set| set.0.simulated.is_empty() == has_real));
    let machine = Machine::default();
    let mut all = Vec::new();
    for (set, variants) in &sets {
        let given =
            variants.iter().map(|it| Options { name: None, ..it.options.clone() }).collect();
        all.push(tune(study, set, given, SEARCH / sets.len() as u32, &machine, note));
    }
    let time = |tuned: &Result<Tuned, _>| {
        tuned.as_ref().map_or(f64::INFINITY, |it| it.finalists[0].time())
    };
    all.into_iter().min_by(|a, b| time(a).total_cmp(&time(b))).expect("there is a set")
}

fn tune(
    study: &Study,
    set: &Set,
    given: Vec<Options>,
    allowance: Duration,
    machine: &Machine,
    note: Note,
) -> Result<Tuned, Error> {
    let opened = OpenSet::new(set, true, machine, study.source.folder(), note)?;
    let job = |&size: &usize| study.work.job(size, !opened.is_simulated());
    let jobs = study.sizes.iter().map(job).collect::<Result<Vec<_>, _>>()?;
    let stop = Arc::<Control>::default();
    let simulate = |options: &Options| mean_time(&jobs, options, |job| opened.simulate(job, &stop));
    // The simulator never falls back, so it cannot judge a precision.
    let base = Options { precision: given[0].precision, ..Options::default() };

    note(&format!("searching on {}, for at most about {} s", opened.name, allowance.as_secs()));
    let search = Search {
        time: &|options| simulate(options).ok(),
        devices: opened.ids.len(),
        largest_size: study.sizes.iter().copied().max().unwrap_or(0),
        deadline: Instant::now() + allowance,
        tried: Vec::new(),
    };
    let trials = search.run(&base, given);
    if trials.is_empty() {
        simulate(&base)?;
    }
    let mut finalists = finalists(&trials, &base);
    finalists.sort_by(|a, b| a.time().total_cmp(&b.time()));
    if !opened.is_simulated() {
        let measure = |job: &Job| Ok(opened.time(job, study.runs, &stop)?.median);
        confirm(&mut finalists, |options| mean_time(&jobs, options, measure), note)?;
    }
    Ok(Tuned {
        set: opened.name,
        hardware: opened.hardware,
        devices: set.real_devices(machine),
        tried: trials.len(),
        finalists,
    })
}

/// Measures them in rounds, each with the better half of the last, and sorts them. Other work on the
/// machine can only add to a time, so each keeps its least.
fn confirm(
    finalists: &mut [Finalist],
    measure: impl Fn(&Options) -> Result<f64, Error>,
    note: Note,
) -> Result<(), Error> {
    let mut count = finalists.len();
    for round in 1..=ROUNDS {
        note(&format!("measuring the best {count}, in round {round} of {ROUNDS}"));
        for finalist in &mut finalists[..count] {
            let time = measure(&finalist.options)?;
            finalist.measured = Some(finalist.measured.map_or(time, |least| least.min(time)));
        }
        finalists.sort_by(|a, b| a.time().total_cmp(&b.time()));
        count = count.div_ceil(2);
    }
    Ok(())
}

/// The geometric mean of the jobs' milliseconds.
fn mean_time(
    jobs: &[Job],
    options: &Options,
    run: impl Fn(&Job) -> Result<Outcome, Error>,
) -> Result<f64, Error> {
    let mut logarithm = 0.0;
    for job in jobs {
        logarithm +=
            run(&Job { options: options.clone(), ..job.clone() })?.report.time_ms.total.ln();
    }
    Ok((logarithm / jobs.len() as f64).exp())
}

/// The simulator may misjudge a whole kind of strategy, so they are not all of one kind.
fn finalists(trials: &[Trial], base: &Options) -> Vec<Finalist> {
    let mut distinct = trials.to_vec();
    distinct.dedup_by(|a, b| a.1 == b.1);
    let kind = |it: &Options| (it.band_height, it.bands, it.pattern.is_some(), it.teams);
    let is_built_in = |options: &Options| built_in(base).contains(options);
    let best_built_in = trials.iter().find(|trial| is_built_in(&trial.0));
    let mut chosen = Vec::from_iter(best_built_in);
    for (rank, trial) in distinct.iter().enumerate() {
        let is_novel = chosen.iter().all(|other| kind(&other.0) != kind(&trial.0));
        if (rank < FRONT || is_novel) && !chosen.contains(&trial) && chosen.len() < MOST_FINALISTS {
            chosen.push(trial);
        }
    }
    let finalist = |(options, simulated): Trial| Finalist { options, simulated, measured: None };
    chosen.into_iter().cloned().map(finalist).collect()
}

impl Tuned {
    /// For programs.
    pub fn report(&self) -> Value {
        let record = |it: &Finalist| json!({"strategy": describe(&it.options), "simulated_ms": it.simulated, "measured_ms": it.measured});
        let finalists = Vec::from_iter(self.finalists.iter().map(record));
        json!({"status": "ok", "set": self.set, "tried": self.tried, "finalists": finalists})
    }

    /// The finalists, a line each under their headings.
    pub fn table(&self) -> String {
        let is_measured = self.finalists[0].measured.is_some();
        let line = |measured: &str, simulated: &str, strategy: &str| {
            let measured = if is_measured { format!("{measured:>11}  ") } else { String::new() };
            format!("{measured}{simulated:>12}  {strategy}\n")
        };
        let lines = self
            .finalists
            .iter()
            .map(|it| line(&figure(it.time()), &figure(it.simulated), &describe(&it.options)));
        line("measured ms", "simulated ms", "strategy") + &String::from_iter(lines)
    }
}
