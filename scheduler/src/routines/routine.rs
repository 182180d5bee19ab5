//! What an entry in the table is, and the entry for any operation that is a [`Task`].

use crate::job::{Job, Options, Strategy};
use crate::report::Error;
use crate::runtime::Context;
use crate::split;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernel::Cost;
use rowband_core::internal::operation::{Operation, Parameter, Parameters, Prepare, Task};

/// One kind of job.
pub struct Routine {
    /// Its name in the protocol and on the command line.
    pub name: &'static str,
    /// One line of help.
    pub summary: &'static str,
    /// The inputs, as a usage line shows them.
    pub inputs: &'static str,
    /// Everything that may appear in its [`Parameters`].
    pub parameters: &'static [Parameter],
    /// Whether it heeds [`Options::precision`].
    pub has_precision: bool,
    /// Those that it heeds of [`Options::schedule_fields`].
    pub schedule_fields: &'static [&'static str],
    /// For dense linear algebra, the dimensions of each input: 2 for a matrix and 1 for a vector.
    pub ranks: &'static [usize],
    /// Whether it reads only a triangle of A, so that a random A needs a heavy diagonal.
    pub reads_triangle: bool,
    /// Seeded arguments of about a given size, for benchmarks and tests.
    pub example: fn(size: usize, seed: u64) -> (Parameters, Vec<Array>),
    /// How far devices may differ on the example, relative to the largest value in an output.
    pub tolerance: f64,
    /// Its work as a [`Task`], if it has that form. A benchmark can then time its kernels alone.
    pub prepare: Option<Prepare>,
    /// Checks the arguments, with no device, and estimates the work.
    pub(super) cost: fn(&Self, &Job) -> Result<Cost, Error>,
    /// Does the work, and gives the output's arrays. It too refuses bad arguments.
    pub(super) planner: fn(&Self, &mut Context, &Job) -> Result<Vec<Array>, Error>,
}

impl Routine {
    /// The entry for an operation whose units any strategy can share out.
    pub(super) const fn from_operation(operation: &Operation) -> Self {
        Self {
            name: operation.name,
            summary: operation.summary,
            inputs: operation.inputs,
            parameters: operation.parameters,
            has_precision: false,
            schedule_fields: &["weights", "pattern", "tail", "teams"],
            ranks: &[],
            reads_triangle: false,
            example: operation.example,
            tolerance: operation.tolerance,
            prepare: Some(operation.prepare),
            cost: Self::task_cost,
            planner: Self::run_task,
        }
    }

    /// Whether it is dense linear algebra. That takes stacks of inputs, and their shapes decide its
    /// time, whereas a search may have no input and run for hours.
    pub fn is_dense(&self) -> bool {
        !self.ranks.is_empty()
    }

    /// Checks a job's arguments without running it, and gives its cost.
    pub fn check(&self, job: &Job) -> Result<Cost, Error> {
        self.check_parameters(&job.parameters)?;
        (self.cost)(self, job)
    }

    /// About the bytes of host memory that the planner's own copies and conversions take. A dense
    /// routine reads its first input in place, if that has the type to work in.
    pub fn copied_bytes(&self, job: &Job) -> usize {
        let bytes = |input: &Array| input.byte_len();
        let Some((first, others)) = job.inputs.split_first().filter(|_| self.is_dense()) else {
            return job.inputs.iter().map(bytes).sum();
        };
        let part = first.dtype().part();
        let is_in_place =
            others.iter().all(|it| part == it.dtype().precision()) || part == Dtype::F64;
        let widened = |input: &Array| bytes(input) / input.dtype().part().size() * size_of::<f64>();
        job.inputs.iter().skip(is_in_place.into()).map(widened).sum()
    }

    /// Refuses a parameter that it does not have.
    pub fn check_parameters(&self, parameters: &Parameters) -> Result<(), Error> {
        let is_unknown = |name: &&String| self.parameters.iter().all(|known| known.name != *name);
        match parameters.0.keys().find(is_unknown) {
            Some(name) => Err(Error::bad_input(format!("{} has no parameter {name:?}", self.name))),
            None => Ok(()),
        }
    }

    /// Refuses a field of the job's options that means nothing for it.
    pub fn check_options(&self, job: &Job) -> Result<(), Error> {
        let refuse = |field: &str, what: &str| {
            let message = format!("`{field}` means nothing for {what}");
            Err(Error::bad_input(message).in_fields(&[field]))
        };
        match job.options.schedule_fields().find(|field| !self.schedule_fields.contains(field)) {
            Some(field) => refuse(field, self.name),
            None if job.options.teams.is_some() && !self.has_frames(job)? => {
                refuse("teams", &format!("this {}, which has no batch or frames", self.name))
            }
            None => Ok(()),
        }
    }

    fn has_frames(&self, job: &Job) -> Result<bool, Error> {
        Ok(match self.prepare {
            Some(prepare) => prepare(&job.parameters, &job.inputs)?.shape().has_frames,
            None => job.inputs.first().is_some_and(|first| first.shape().len() > self.ranks[0]),
        })
    }

    /// The example as a job, with default options.
    pub fn example_job(&self, size: usize, seed: u64) -> Job {
        let (parameters, inputs) = (self.example)(size, seed);
        Job { operation: self.name.into(), parameters, inputs, options: Options::default() }
    }

    pub(crate) fn run(&self, context: &mut Context, job: &Job) -> Result<Vec<Array>, Error> {
        self.check_parameters(&job.parameters)?;
        self.check_options(job)?;
        (self.planner)(self, context, job)
    }

    /// The job's task, for a strategy that may have so many devices.
    fn task(&self, job: &Job, devices: usize) -> Result<Box<dyn Task>, Error> {
        let prepare = self.prepare.expect("the entry came from an operation");
        let task = prepare(&job.parameters, &job.inputs)?;
        match job.options.strategy {
            Strategy::Samples => task.by_samples(devices).ok_or_else(|| self.no_samples()),
            _ => Ok(task),
        }
    }

    pub(super) fn no_samples(&self) -> Error {
        Error::bad_input(format!("{} has no samples to split; use another strategy", self.name))
    }

    fn task_cost(&self, job: &Job) -> Result<Cost, Error> {
        let shape = self.task(job, 1)?.shape();
        Ok(shape.unit_cost.times(shape.units as f64))
    }

    fn run_task(&self, context: &mut Context, job: &Job) -> Result<Vec<Array>, Error> {
        let mut task = self.task(job, context.usable.len())?;
        let frame_rows = job.options.teams.and_then(|_| task.split_frames());
        let results = split::distribute(context, &*task, frame_rows)?;
        if context.is_simulated() {
            return Ok(Vec::new());
        }
        let output = task.finish(results.into_iter().map(|result| result.freeze()).collect());
        context.report.fields = output.fields;
        context.report.warnings.extend(output.warnings);
        Ok(output.arrays)
    }
}
