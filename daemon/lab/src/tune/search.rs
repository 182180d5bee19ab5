//! Looks for good strategies in the simulator: it tries the built-in ones, and then climbs from the
//! best few by changing one field at a time.

use rayon::prelude::*;
use rowband_scheduler::job::{Bands, Dealing, Options, Strategy, Tail};
use std::time::Instant;

/// The starting points that are climbed from.
const CLIMBS: usize = 3;

/// The part of its time that a step must save. A lesser gain is not worth another field in a config.
const LEAST_GAIN: f64 = 0.005;

const HEIGHTS: [usize; 6] = [64, 128, 256, 512, 1024, 2048];

/// The most bands that a height may make of the largest size. More are slow to run and to simulate.
const MOST_BANDS: usize = 128;

/// A strategy and its milliseconds.
pub type Trial = (Options, f64);

pub struct Search<'a> {
    /// Gives a strategy's milliseconds, or nothing if it does not suit the job.
    pub time: &'a (dyn Fn(&Options) -> Option<f64> + Sync),
    pub devices: usize,
    pub largest_size: usize,
    /// After it, only the built-in strategies and the user's are tried.
    pub deadline: Instant,
    pub tried: Vec<(Options, Option<f64>)>,
}

/// Every built-in strategy, with the other fields of `base`.
pub fn built_in(base: &Options) -> Vec<Options> {
    let plain = |strategy| Options { strategy, ..base.clone() };
    let bands = [Bands::Equal, Bands::Weighted, Bands::Interleaved, Bands::Adaptive];
    let sfr = bands.map(|bands| Options { bands: Some(bands), ..plain(Strategy::Sfr) });
    let in_turn = Options { dealing: Dealing::RoundRobin, ..plain(Strategy::Afr) };
    let whole = [Strategy::Auto, Strategy::Single, Strategy::Afr, Strategy::Samples].map(plain);
    whole.into_iter().chain(sfr).chain([in_turn]).collect()
}

impl Search<'_> {
    /// Gives all that have a time, the fastest first. Of equals, the one tried first comes first.
    pub fn run(mut self, base: &Options, given: Vec<Options>) -> Vec<Trial> {
        self.try_all([built_in(base), given].concat(), false);
        // A device may be slower than its rates say, which shows when it works alone.
        let alone = |device| Options { pattern: Some(vec![device]), ..base.clone() };
        let solos = self.try_all((0..self.devices).map(alone).collect(), true);
        let fastest = best(&solos).and_then(|solo| solo.0.pattern?.pop()).unwrap_or(0);
        let least = best(&solos).map_or(1.0, |solo| solo.1);
        let weights = match solos.len() == self.devices {
            true => Vec::from_iter(solos.iter().map(|solo| rounded(least / solo.1))),
            false => vec![1.0; self.devices],
        };
        let weighted = |options| Options { weights: Some(weights.clone()), ..options };
        self.try_all(built_in(base).into_iter().map(weighted).collect(), true);

        let mut starts = self.ranked();
        starts.dedup_by(|a, b| a.1 == b.1);
        // One climb has every device and its weight, however poorly that starts.
        let shared = starts.iter().skip(CLIMBS).find(|start| start.0.weights.is_some()).cloned();
        for mut here in starts.into_iter().take(CLIMBS).chain(shared) {
            while let Some(next) = best(&self.try_all(self.neighbours(&here.0, fastest), true))
                && next.1 < (1.0 - LEAST_GAIN) * here.1
            {
                here = next;
            }
        }
        self.ranked()
    }

    fn ranked(&self) -> Vec<Trial> {
        let mut trials =
            Vec::from_iter(self.tried.iter().filter_map(|it| Some((it.0.clone(), it.1?))));
        trials.sort_by(|a, b| a.1.total_cmp(&b.1));
        trials
    }

    /// Gives those of the `candidates` that have a time.
    fn try_all(&mut self, candidates: Vec<Options>, may_skip: bool) -> Vec<Trial> {
        let is_new = |options: &&Options| self.tried.iter().all(|tried| tried.0 != **options);
        let is_in_time = |_: &&Options| !may_skip || Instant::now() < self.deadline;
        let new = candidates.par_iter().filter(is_new).filter(is_in_time);
        let timed: Vec<_> = new.map(|options| (options.clone(), (self.time)(options))).collect();
        self.tried.extend(timed);
        let time = |options: &Options| self.tried.iter().find(|tried| tried.0 == *options)?.1;
        candidates.into_iter().filter_map(|it| Some((it.clone(), time(&it)?))).collect()
    }

    /// The strategies that differ from this one in one field. Some may contradict themselves.
    fn neighbours(&self, here: &Options, fastest: usize) -> Vec<Options> {
        let mut all = Vec::new();
        let mut vary = |change: &dyn Fn(&mut Options)| {
            all.push(here.clone());
            all.last_mut().map(change);
        };
        let sensible = self.largest_size / MOST_BANDS..self.largest_size;
        for height in HEIGHTS.into_iter().filter(|height| sensible.contains(height)) {
            vary(&|it| it.band_height = Some(height));
        }
        if self.devices == 1 || here.strategy == Strategy::Single || here.pattern.is_some() {
            return all;
        }
        (0..=4).for_each(|bands| vary(&|it| it.look_ahead = Some(bands)));
        for bands in [0, 1, 2, 3, 4, 6, 8, 12, 16] {
            vary(&|it| it.tail = (bands > 0).then_some(Tail { bands, device: fastest }));
        }
        (1..self.devices).for_each(|teams| vary(&|it| it.teams = Some(teams)));
        for bands in [Bands::Weighted, Bands::Interleaved] {
            vary(&|it| it.bands = Some(bands));
        }
        for device in 0..here.weights.as_ref().map_or(0, Vec::len) {
            for factor in [0.5, 0.8, 1.25, 2.0] {
                let scale =
                    |weights: &mut Vec<f64>| weights[device] = rounded(factor * weights[device]);
                vary(&|it| it.weights.iter_mut().for_each(scale));
            }
        }
        all
    }
}

fn best(trials: &[Trial]) -> Option<Trial> {
    trials.iter().min_by(|a, b| a.1.total_cmp(&b.1)).cloned()
}

/// To two digits, so that people can read it.
fn rounded(weight: f64) -> f64 {
    format!("{weight:.1e}").parse().unwrap_or(weight)
}
