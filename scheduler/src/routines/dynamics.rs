//! The planner of molecular dynamics. Each device moves a slab of the particles, and sends their
//! places to the others at every step.
//!
//! A run is made of legs, each of which starts from the exact state on the host. So a leg that loses
//! a device is run again on the others, and where the legs end changes nothing.

use super::routine::Routine;
use crate::host::Readback;
use crate::job::{Bands, Job, Strategy};
use crate::report::Error;
use crate::runtime::{Context, Fence, Halt, Plan, PlanRecorder};
use crate::split;
use bytes::Bytes;
use rowband_core::internal::array::Array;
use rowband_core::internal::device::Rates;
use rowband_core::internal::operation::{Output, Task};
use rowband_core::internal::operations::md::{self, ENERGIES, Simulation};
use std::ops::Range;
use std::sync::Arc;

/// The planner keeps between one and two times this many steps ahead of the devices: over
/// 1.5 ms of dispatches on a GPU, which hides its waking.
const STEPS_AHEAD: usize = 64;

/// Dispatches in a step, one for each of its stages.
const DISPATCHES: f64 = 5.0;

/// A device and its particles.
type Slab = (usize, Range<usize>);

pub const ROUTINE: Routine = Routine {
    planner: run,
    schedule_fields: &["weights"],
    ..Routine::from_operation(&md::OPERATION)
};

fn run(routine: &Routine, context: &mut Context, job: &Job) -> Result<Vec<Array>, Error> {
    if job.options.strategy == Strategy::Samples {
        return Err(routine.no_samples());
    }
    let mut simulation = Simulation::new(&job.parameters, &job.inputs)?;
    context.check_result(simulation.result_bytes())?;
    let mut frames = Vec::new();
    let mut stop = 0;
    let mut resident_since = None;
    loop {
        let slabs = decompose(context, &simulation)?;
        let in_step = slabs.len() as f64 * (DISPATCHES + slabs.len() as f64);
        context.check_simulation(simulation.steps() as f64 * in_step)?;
        match leg(context.plan(), &simulation, &slabs, stop) {
            Ok(state) => {
                simulation.resume(stop, &state)?;
                frames.extend(simulation.is_at_frame().then_some((stop, state)));
                let now = context.now();
                context.resident = Some(now - *resident_since.get_or_insert(now));
                if stop == simulation.steps() {
                    return Ok(report(context, simulation.output(frames)));
                }
                stop = simulation.next_stop();
            }
            Err(Halt::Fault(fault)) => context.survive(fault)?,
            Err(Halt::Error(error)) => return Err(error),
        }
    }
}

fn report(context: &mut Context, output: Output) -> Vec<Array> {
    let last = output.arrays[1].values().iter().rev().copied();
    context.report.energies = ENERGIES.into_iter().rev().map(String::from).zip(last).collect();
    context.report.warnings.extend(output.warnings);
    output.arrays
}

/// Chooses the devices, and gives each a share by its speed, unless the options say otherwise.
fn decompose(context: &mut Context, simulation: &Simulation) -> Result<Vec<Slab>, Error> {
    let devices = context.devices().to_vec();
    let shape = simulation.shape();
    let mut candidates = context.usable.clone();
    candidates.retain(|&device| simulation.suits(&devices[device]));
    if candidates.is_empty() {
        return Err(context.no_device());
    }
    let rate = |&device: &usize| devices[device].rates.plain_seconds(shape.unit_cost).recip();
    let asked = match context.options.strategy_or(Strategy::Sfr) {
        // A step needs the one before it, so there are no frames to deal.
        Strategy::Afr => Strategy::Sfr,
        asked => asked,
    };
    let choice = split::choose(&devices, &candidates, asked, Strategy::Sfr, |team| {
        // Each exchange is a download, and an upload from each of the others, in lists of their own.
        let lists = if team.len() > 1 { team.len() + 1 } else { 0 };
        let delay = |&device: &usize| {
            let Rates { dispatch, submit, download, .. } = devices[device].rates;
            DISPATCHES * dispatch
                + lists as f64 * (submit + (8 * simulation.count() / team.len()) as f64 / download)
        };
        let delays = team.iter().map(delay).fold(0.0, f64::max) * simulation.steps() as f64;
        Some(delays + team.iter().map(rate).sum::<f64>().recip())
    });
    choice.report(&mut context.report);

    let is_equal = context.options.bands == Some(Bands::Equal);
    let weight = |device: &usize| {
        context.assignment.weight(*device).unwrap_or(if is_equal { 1.0 } else { rate(device) })
    };
    let total: f64 = choice.devices.iter().map(weight).sum();
    let edge = |index: usize| {
        let before: f64 = choice.devices[..index].iter().map(weight).sum();
        (before / total * simulation.count() as f64).round() as usize
    };
    let slabs = choice
        .devices
        .iter()
        .enumerate()
        .map(|(index, &device)| (device, edge(index)..edge(index + 1)));
    Ok(slabs.filter(|slab| !slab.1.is_empty()).collect())
}

/// Takes the simulation's state on to step `stop`, and gives the state there.
fn leg(
    mut plan: Plan,
    simulation: &Simulation,
    slabs: &[Slab],
    stop: usize,
) -> Result<Bytes, Halt> {
    let mut wanted = vec![0; plan.devices().len()];
    for (device, own) in slabs {
        wanted[*device] = simulation.domain_bytes(own.len(), &plan.devices()[*device]);
    }
    plan.reserve(&wanted)?;
    let start = |(device, own): &Slab| {
        (*device, simulation.domain(&mut PlanRecorder::new(&mut plan, *device), own.clone()))
    };
    let mut domains: Vec<_> = slabs.iter().map(start).collect();

    let mut behind: Vec<Fence> = Vec::new();
    for step in simulation.step() + 1..=stop {
        for (device, domain) in &mut domains {
            domain.advance(&mut PlanRecorder::new(&mut plan, *device));
        }
        for (sender, domain) in &domains {
            let others = domains.iter().filter(|other| other.0 != *sender);
            let targets: Vec<_> = others.map(|other| other.1.places().rows(domain.own())).collect();
            plan.send(domain.places().rows(domain.own()), &targets)?;
        }
        for (device, domain) in &mut domains {
            domain.settle(&mut PlanRecorder::new(&mut plan, *device), step == stop);
        }
        if step % STEPS_AHEAD == 0 {
            behind.into_iter().try_for_each(|fence| plan.wait(fence))?;
            behind = slabs.iter().map(|slab| plan.flush(slab.0)).collect();
            plan.progress(step as f64 / simulation.steps() as f64);
        }
    }

    let size = simulation.shape().unit_results[0];
    let state = Arc::new(Readback::new(size).map_err(Error::from)?);
    for (_, domain) in &domains {
        plan.download_into(
            domain.particles(),
            &state,
            size / simulation.count() * domain.own().start,
        );
    }
    plan.drain()?;
    Ok(state.take().freeze())
}
