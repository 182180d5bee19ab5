//! The job that an experiment times: one made from the user's files, or a seeded one of each size.

use crate::generate::{self, Kind, Recipe};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::text::size_text;
use rowband_formats::{Expected, Loaded, ReadOptions, read, read_system};
use rowband_scheduler::host::{phantom, usable_memory};
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::linalg::{Structure, row_sums, split_augmented};
use rowband_scheduler::report::Error;
use rowband_scheduler::routines::Routine;
use rowband_setup::config::file_error;
use std::path::Path;

/// The most bytes of a simulated matrix or batch, which takes addresses though no memory.
const MOST_SIMULATED: usize = 16 << 40;

/// The same for many right-hand sides, since the planner reads them all.
const MOST_SIMULATED_SIDES: usize = 4 << 30;

/// All that makes the job, but its size.
pub struct Work {
    pub routine: &'static Routine,
    pub parameters: Parameters,
    /// The user's arrays. If there are none, the fields below say what to make.
    pub inputs: Vec<Array>,
    pub kind: Kind,
    pub count: Option<usize>,
    pub sides: Option<usize>,
}

impl Work {
    /// Reads the inputs from `files`, which count from `folder`, and gives any remarks on them.
    pub fn load(&mut self, files: &[String], folder: &Path) -> Result<Vec<String>, Error> {
        let paths = Vec::from_iter(files.iter().map(|it| folder.join(it).display().to_string()));
        let options = |expected| ReadOptions {
            memory: Some(usable_memory()),
            expected,
            ..Default::default()
        };
        let is_solve = self.routine.name == Job::SOLVE;
        let loaded: Result<Vec<Loaded>, _> = match &paths[..] {
            [a] if is_solve => read_system(a, None, false, &options(Expected::Augmented))
                .map(|system| vec![system.a]),
            [a, b] if is_solve => {
                let is_shared = self.parameters.get("shared")?.unwrap_or_default();
                read_system(a, Some(b), is_shared, &options(Expected::Square))
                    .map(|system| [system.a].into_iter().chain(system.b).collect())
            }
            _ => paths.iter().map(|path| read(path, &options(Expected::Anything))).collect(),
        };
        let mut remarks = Vec::new();
        for Loaded { array, notes, warnings, settings, .. } in loaded.map_err(file_error)? {
            self.inputs.push(array);
            remarks.extend(notes.into_iter().chain(warnings));
            for (name, value) in settings {
                if self.routine.parameters.iter().any(|known| known.name == name) {
                    self.parameters.0.entry(name.into()).or_insert(value);
                }
            }
        }
        if let ([a], true) = (&self.inputs[..], is_solve) {
            self.inputs = match split_augmented(a) {
                Some((a, b)) => vec![a, b],
                None => vec![a.clone(), row_sums(a, Structure::default())?],
            };
        }
        self.routine.check(&self.job(0, true)?).and(Ok(remarks))
    }

    /// What stands for the size of the user's inputs: an order, or else the first extent.
    pub fn size_of_inputs(&self) -> Option<usize> {
        let shape = self.inputs.first()?.shape();
        Some(*if self.routine.is_dense() { shape.last() } else { shape.first() }.unwrap_or(&1))
    }

    /// The job at one size. Dense inputs that are only simulated take no memory.
    pub fn job(&self, size: usize, is_real: bool) -> Result<Job, Error> {
        let inputs = if !self.inputs.is_empty() {
            self.inputs.clone()
        } else if self.routine.is_dense() {
            let make = |&rank: &usize| self.dense_input(rank, size, is_real);
            self.routine.ranks.iter().map(make).collect::<Result<_, _>>()?
        } else {
            return generate::example(self.routine, size, 0, &self.parameters);
        };
        let parameters = self.parameters.clone();
        Ok(Job {
            operation: self.routine.name.into(),
            parameters,
            inputs,
            options: Options::default(),
        })
    }

    fn dense_input(&self, rank: usize, size: usize, is_real: bool) -> Result<Array, Error> {
        let sides = self.sides.filter(|_| rank == 1);
        let shape = [self.count.as_slice(), &vec![size; rank], sides.as_slice()].concat();
        let recipe = Recipe { count: self.count, ..Recipe::new(size, 0) };
        match rank {
            _ if !is_real => {
                let bytes = Dtype::F64.bytes_in(&shape).unwrap_or(usize::MAX);
                let limit = match (rank, sides) {
                    (1, Some(_)) => MOST_SIMULATED_SIDES,
                    (1, None) => usable_memory(),
                    _ => MOST_SIMULATED,
                };
                if bytes > limit {
                    let why = format!(
                        "too large to simulate: an input of shape {shape:?} passes the limit of {}",
                        size_text(limit)
                    );
                    return Err(Error::bad_input(why).over_limit(bytes, limit));
                }
                Ok(Array::from_bytes(Dtype::F64, &shape, phantom(bytes)?))
            }
            1 => {
                let count = Some(self.count.unwrap_or(1) * sides.unwrap_or(1));
                Ok(Recipe { count, ..recipe }.make(Kind::Vector)?.reshaped(&shape))
            }
            _ => recipe.make(self.kind),
        }
    }
}
