//! What `rowband doctor` tries on one device: the self-test, every routine beside the CPU, and a solve's time.

use crate::generate::{Kind, Recipe};
use crate::testbed::typical;
use rowband_core::internal::array::Array;
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options, Precision};
use rowband_scheduler::report::{Code, Error, Outcome};
use rowband_scheduler::routines::{ROUTINES, find};
use rowband_scheduler::runtime::Timeouts;
use rowband_setup::config::DeviceConfig;
use rowband_setup::machine::{self, Machine};
use rowband_setup::self_test::{SelfTest, relative_error, require};
use serde::Serialize;
use std::fmt;

/// The benchmark's order doubles until a solve takes so many milliseconds.
const LONG_ENOUGH: f64 = 20.0;

/// What one device did.
#[derive(Default, Serialize)]
pub struct Findings {
    id: String,
    self_test: SelfTest,
    passed: Vec<String>,
    /// Each check that failed, and how.
    failed: Vec<(String, String)>,
    /// Orders, and the milliseconds of a checked solve from the host's memory.
    solve_ms: Vec<(usize, f64)>,
}

impl Findings {
    /// Examines a device. Whatever goes wrong is a finding.
    pub fn of(machine: &Machine, device: &DeviceConfig) -> Result<Self, Error> {
        let mut findings = Self { id: machine.info(device)?.id, ..Self::default() };
        if let Err(error) = findings.examine(machine, device) {
            findings.failed.push(("running".into(), error.message));
        }
        Ok(findings)
    }

    /// Whether nothing failed.
    pub fn is_sound(&self) -> bool {
        self.failed.is_empty() && self.self_test.faults.is_empty()
    }

    fn examine(&mut self, machine: &Machine, device: &DeviceConfig) -> Result<(), Error> {
        let kind = machine.info(device)?.kind;
        if kind != DeviceKind::Cpu {
            self.self_test = machine.self_test(device)?;
        }
        let engine = Engine::new(vec![machine.open(device)?], Timeouts::default());
        let reference = Engine::new(vec![Box::new(machine::cpu())], Timeouts::default());
        for (name, job) in checks(&engine.devices()[0])? {
            let expected = reference.run(&job, &Default::default())?;
            let found = engine.run(&job, &Default::default());
            match found.and_then(|found| compare(&job, &found, &expected)) {
                Ok(()) => self.passed.push(name),
                Err(error) => self.failed.push((name, error.message)),
            }
        }
        for order in [256, 512, 1024, 2048, 4096, 8192] {
            let job = find(Job::SOLVE)?.example_job(order, 1);
            let solve = || Ok(engine.run(&job, &Default::default())?.report.time_ms.total / 1e3);
            let milliseconds = 1e3 * typical(kind, solve)?;
            self.solve_ms.push((order, milliseconds));
            if milliseconds > LONG_ENOUGH {
                break;
            }
        }
        Ok(())
    }
}

/// Each routine's example that suits `device`, and a system for each of the solver's paths, with their names.
pub fn checks(device: &DeviceInfo) -> Result<Vec<(String, Job)>, Error> {
    let mut checks = Vec::new();
    for routine in ROUTINES {
        let job = routine.example_job(67, 5);
        let task = routine.prepare.map(|prepare| prepare(&job.parameters, &job.inputs));
        if task.transpose()?.is_none_or(|task| task.suits(device)) {
            checks.push((routine.name.into(), job));
        }
    }
    let system = |size, count, sides: &[usize], precision| -> Result<Job, Error> {
        let a = Recipe { count, ..Recipe::new(size, 3) }.make(Kind::Uniform)?;
        let shape = [count.as_slice(), &[size], sides].concat();
        let b = Recipe::new(shape.iter().product(), 3).make(Kind::Vector)?.reshaped(&shape);
        Ok(Job::solve(a, b, Options { precision, ..Options::default() }))
    };
    let mut complex = system(200, None, &[], Precision::Auto)?;
    for input in &mut complex.inputs {
        let values = input.to_f64();
        let pairs = values.iter().zip(values.iter().rev()).map(|(&re, &im)| [re, im * im]);
        *input = Array::new(input.shape(), pairs.collect());
    }
    let solves = [
        ("mixed factors", system(400, None, &[], Precision::Mixed)?),
        ("f32 factors", system(400, None, &[], Precision::F32)?),
        ("f64 factors", system(400, None, &[], Precision::F64)?),
        ("many sides", system(200, None, &[40], Precision::Auto)?),
        ("complex", complex),
        ("small members", system(20, Some(50), &[], Precision::Auto)?),
        ("large members", system(150, Some(20), &[], Precision::Auto)?),
    ];
    checks.extend(solves.map(|(name, job)| (format!("solve, {name}"), job)));
    Ok(checks)
}

/// Requires that two outcomes of `job` agree, and that no fault or fall-back hides a wrong kernel.
pub fn compare(job: &Job, found: &Outcome, expected: &Outcome) -> Result<(), Error> {
    if let Some(event) = found.report.events.first() {
        return Err(Error::failed(Code::NoDevice, event.message.clone()));
    }
    let outline = |outcome: &Outcome| {
        let forms = outcome.arrays.iter().map(|array| (array.dtype(), array.shape().to_vec()));
        (outcome.report.status, outcome.report.fields.clone(), Vec::from_iter(forms))
    };
    if outline(found) != outline(expected) {
        let message = format!("it gave {:?} for {:?}", outline(found), outline(expected));
        return Err(Error::failed(Code::NoDevice, message));
    }
    let tolerance = find(&job.operation)?.tolerance;
    found.arrays.iter().zip(&expected.arrays).try_for_each(|(found, expected)| {
        require("the result", relative_error(&found.to_f64(), &expected.to_f64()), tolerance)
    })
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let count = self.passed.len() + self.failed.len();
        writeln!(out, "{:<4} passed {} of {count} checks", self.id, self.passed.len())?;
        for (_, how) in &self.self_test.faults {
            writeln!(out, "     FAILED the self-test: {how}")?;
        }
        for (name, how) in &self.failed {
            writeln!(out, "     FAILED {name}: {how}")?;
        }
        let SelfTest { single, double, split, .. } = self.self_test;
        for (name, rate) in [("f32", single), ("f64", double), ("split", split)] {
            rate.map_or(Ok(()), |it| {
                writeln!(out, "     {name} products: {:.1} GFLOP/s", it / 1e9)
            })?;
        }
        let last = self.solve_ms.last();
        last.map_or(Ok(()), |(order, ms)| {
            writeln!(out, "     a solve of order {order}: {ms:.1} ms")
        })
    }
}
