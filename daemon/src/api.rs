//! The Rust API that users may rely on. It wraps the internal types, and shows none of them.

use rowband_client::client;
use rowband_client::message::{JobSpec, Request};
use rowband_client::report::{report_json, word};
use rowband_core::internal::array::{self, Dtype};
use rowband_scheduler::{engine, job, report, runtime};
use rowband_setup::config::DeviceConfig;
use rowband_setup::machine::Machine;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

/// What an [`Array`] can hold: `f64`, `f32`, `u8`, `u32` or `i32`.
pub trait Element: sealed::Sealed {}

impl<T: sealed::Sealed> Element for T {}

mod sealed {
    pub trait Sealed: rowband_core::internal::array::Element {}

    impl Sealed for f64 {}
    impl Sealed for f32 {}
    impl Sealed for u8 {}
    impl Sealed for u32 {}
    impl Sealed for i32 {}
}

/// An immutable array in row-major order. Clones share their elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Array(pub(crate) array::Array);

impl Array {
    /// Takes `values` without a copy. It is an error if they do not fill `shape`.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self, Error> {
        Self::of(T::DTYPE, shape, values)
    }

    /// Takes complex numbers, each as its real and then its imaginary part, in `f64` or `f32`.
    pub fn complex<T: Element>(shape: &[usize], parts: Vec<T>) -> Result<Self, Error> {
        match T::DTYPE {
            Dtype::F32 => Self::of(Dtype::Complex64, shape, parts),
            Dtype::F64 => Self::of(Dtype::Complex128, shape, parts),
            _ => Err(Error::new(report::Error::bad_input("complex parts are f64 or f32"))),
        }
    }

    fn of<T: Element>(dtype: Dtype, shape: &[usize], values: Vec<T>) -> Result<Self, Error> {
        if dtype.bytes_in(shape) != Some(size_of_val(&values[..])) {
            let message = format!("{} values do not fill the shape {shape:?}", values.len());
            return Err(Error::new(report::Error::bad_input(message)));
        }
        Ok(Self(array::Array::from_bytes(dtype, shape, array::bytes_of(values))))
    }

    /// The extent of each dimension, slowest first.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The elements, or the parts of complex ones, if they are of type `T`.
    pub fn values<T: Element>(&self) -> Option<&[T]> {
        (self.0.dtype().part() == T::DTYPE).then(|| self.0.values())
    }
}

/// An operation and its arguments. Names and values are spelt as on the command line, and are
/// checked when the job runs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    spec: JobSpec,
    inputs: Vec<array::Array>,
}

impl Job {
    /// Solves A X = B. A is n x n or count x n x n, and B has as many dimensions or one fewer.
    pub fn solve(a: Array, b: Array) -> Self {
        Self::new(job::Job::SOLVE, [a, b])
    }

    /// Any operation that `rowband run --help` lists.
    pub fn new(operation: &str, inputs: impl IntoIterator<Item = Array>) -> Self {
        let spec = JobSpec { operation: operation.into(), ..JobSpec::default() };
        Self { spec, inputs: inputs.into_iter().map(|input| input.0).collect() }
    }

    /// Sets one of the operation's own flags, without its dashes.
    pub fn parameter(mut self, name: &str, value: impl Display) -> Self {
        self.spec.parameters = self.spec.parameters.with(name, value);
        self
    }

    /// Narrows the devices to those with these ids.
    pub fn devices(self, ids: &[&str]) -> Self {
        self.option("devices", ids)
    }

    /// Sets how work is split: `auto`, `single`, `sfr`, `afr` or `samples`.
    pub fn strategy(self, name: &str) -> Self {
        self.option("strategy", name)
    }

    /// Sets the first factors that a solve tries: `auto`, `mixed`, `f32` or `f64`.
    pub fn precision(self, name: &str) -> Self {
        self.option("precision", name)
    }

    /// From -9 to 9. A job gives way to those with a higher priority.
    pub fn priority(self, priority: i32) -> Self {
        self.option("priority", priority)
    }

    fn option(mut self, name: &str, value: impl serde::Serialize) -> Self {
        self.spec.options.set(name, value);
        self
    }
}

/// A job's answer.
#[derive(Clone, Debug)]
pub struct Outcome {
    arrays: Vec<Array>,
    pub(crate) report: report::Report,
    ran_in: &'static str,
}

impl Outcome {
    fn new(outcome: report::Outcome, ran_in: &'static str) -> Self {
        let arrays = outcome.arrays.into_iter().map(Array).collect();
        Self { arrays, report: outcome.report, ran_in }
    }

    pub(crate) fn figures(&self) -> &report::SolveReport {
        self.report.solve.as_ref().expect("every dense routine reports them")
    }

    /// Its arrays. A solve has one, X, in the shape of B.
    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// `ok` or `ill_conditioned`; for a batch, the gravest status among its members.
    pub fn status(&self) -> String {
        word(self.report.status)
    }

    /// The whole report, as `--json` prints it.
    pub fn report_json(&self) -> String {
        report_json(&self.report, self.ran_in).to_string()
    }
}

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: String,
    message: String,
}

impl Error {
    pub(crate) fn new(error: report::Error) -> Self {
        Self { code: error.code.to_string(), message: error.message }
    }

    /// A word for programs, as in a report: `singular`, `bad_input`, `no_daemon` and so on.
    pub fn code(&self) -> &str {
        &self.code
    }
}

/// Devices that are open in this process. Many threads may run jobs on one engine at once.
pub struct Engine(engine::Engine);

impl Engine {
    /// Opens the devices with these ids or, given none, the CPU and every usable GPU.
    pub fn open(devices: &[&str]) -> Result<Self, Error> {
        let devices: Vec<_> = devices.iter().map(|id| DeviceConfig::plain(id)).collect();
        let (engine, notes) = Machine::hurried()
            .engine(&devices, runtime::Timeouts::default())
            .map_err(Error::new)?;
        notes.iter().for_each(|note| log::warn!("{note}"));
        Ok(Self(engine))
    }

    /// Runs a job, and waits for it.
    pub fn run(&self, job: &Job) -> Result<Outcome, Error> {
        let Job { spec: JobSpec { operation, parameters, options, .. }, inputs } = job.clone();
        let options = options.over(&job::Options::default()).map_err(Error::new)?;
        let job = job::Job { operation, parameters, inputs, options };
        Ok(Outcome::new(self.0.run(&job, &Arc::default()).map_err(Error::new)?, "process"))
    }
}

/// A connection to a daemon. After an error with the code `disconnected`, `stopping`, `too_large` or
/// `connections`, make a new one.
pub struct Client(client::Client);

impl Client {
    /// Connects to the daemon at `socket` or, given none, to the one that the command line finds.
    pub fn connect(socket: Option<&Path>) -> Result<Self, Error> {
        client::Client::connect(socket).map(Self).map_err(Error::new)
    }

    /// Runs a job in the daemon, and waits for it.
    pub fn run(&mut self, job: &Job) -> Result<Outcome, Error> {
        let outcome = self.0.outcome(&Request::Run(job.spec.clone()), &job.inputs, |_| ());
        Ok(Outcome::new(outcome.map_err(Error::new)?, "daemon"))
    }
}
