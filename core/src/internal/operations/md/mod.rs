//! Molecular dynamics of a Lennard-Jones liquid in a periodic box, in reduced units.
//!
//! A device moves its own particles and needs the places of all, so devices exchange places at every
//! step, and the scheduler has a planner for that. As a [`Task`], which is what benchmarks time, a
//! simulation is one unit: all the steps on one device, for the last frame alone.
//!
//! A place is a 32-bit fraction of the box, so wrapping and the nearest image are integer overflow.
//! Forces are summed as integers, so they do not depend on the order of neighbours or on the split.

mod domain;
mod reference;
mod settings;
mod start;
mod state;

pub use domain::Domain;

use crate::internal::array::Array;
use crate::internal::device::DeviceInfo;
use crate::internal::layout::Region;
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use alloc::{boxed::Box, format, string::String, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;
use settings::Settings;
use state::{OVERLAP, Particle, WHOLE};

/// Its entry in the table.
pub static OPERATION: Operation = Operation {
    name: "md",
    summary: "Simulate a Lennard-Jones liquid",
    inputs: "[POSITIONS]",
    parameters: &[
        Parameter::value("steps", "How many time steps to take"),
        Parameter::value("every", "Steps between frames [default: only the first and last]"),
        Parameter::value("particles", "How many start on a lattice [default: 64000]"),
        Parameter::value("packing", "The part of the box that particles fill [default: 0.2]"),
        Parameter::value("box", "The box's sides, as L or LX,LY,LZ, in place of --packing"),
        Parameter::value("ensemble", "nve keeps the energy, nvt the temperature [default: nve]"),
        Parameter::value("temperature", "Of new velocities, and of nvt's bath [default: 1.2]"),
        Parameter::value("damping", "The time in which nvt's bath takes effect [default: 1]"),
        Parameter::value("cutoff", "The reach of the shifted potential [default: 3]"),
        Parameter::value("time-step", "The length of a step [default: 0.005]"),
        Parameter::value("seed", "For new velocities and nvt's noise [default: 1]"),
    ],
    prepare: |parameters, inputs| Ok(Box::new(Simulation::new(parameters, inputs)?)),
    example,
    tolerance: 1e-4,
};

/// The columns of a frame's energies, which are per particle.
pub const ENERGIES: [&str; 7] =
    ["step", "time", "kinetic", "potential", "total", "temperature", "pressure"];

/// The steps after which particles have strayed enough to be sorted by place again.
const LONGEST_LEG: usize = 1000;

/// The drift in energy per particle, at constant energy, that brings a warning.
const NOTABLE_DRIFT: f64 = 0.02;

/// A run, and the state that it has reached.
pub struct Simulation {
    settings: Settings,
    /// In order of place, so that neighbours in space are near in memory.
    particles: Vec<Particle>,
    step: usize,
    /// A warning about a flag that this run has no use for.
    unused: Option<String>,
}

/// `size` particles at constant temperature. At 64,000 that is the usual benchmark.
fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let run = Parameters::default().with("particles", size.max(125)).with("seed", seed);
    (run.with("steps", size.div_ceil(32).min(10_000)).with("ensemble", "nvt"), Vec::new())
}

impl Simulation {
    /// Checks a job's arguments, and makes the state at step zero.
    pub fn new(parameters: &Parameters, inputs: &[Array]) -> Result<Self, BadInput> {
        let start::Start { settings, particles, has_velocities } =
            start::start(parameters, inputs)?;
        let for_bath = &["damping", "temperature", "seed"][..if has_velocities { 3 } else { 1 }];
        let unused = for_bath
            .iter()
            .find(|&&name| settings.bath.is_none() && parameters.0.contains_key(name));
        let unused =
            unused.map(|name| format!("--{name} has no effect here without --ensemble nvt"));
        Ok(Self { particles: in_order(&particles, &settings), settings, step: 0, unused })
    }

    /// The steps of the whole run.
    pub fn steps(&self) -> usize {
        self.settings.steps
    }

    /// The step that the state belongs to.
    pub fn step(&self) -> usize {
        self.step
    }

    /// The step at which the devices should next hand the state back.
    pub fn next_stop(&self) -> usize {
        let frame = (self.step + 1).next_multiple_of(self.settings.every);
        frame.min(self.step + LONGEST_LEG).min(self.steps())
    }

    /// Whether the state is one that belongs in the trajectory.
    pub fn is_at_frame(&self) -> bool {
        self.step.is_multiple_of(self.settings.every) || self.step == self.steps()
    }

    /// Takes the state at `step` from the results of all domains, unless particles have overlapped.
    pub fn resume(&mut self, step: usize, results: &[u8]) -> Result<(), BadInput> {
        let particles: &[Particle] = bytemuck::cast_slice(results);
        let overlaps = particles.iter().filter(|particle| particle.partner != 0);
        if let Some(first) = overlaps.min_by_key(|particle| (particle.overlap_step, particle.id)) {
            let pair = format!("particles {} and {}", first.id + 1, first.partner);
            return Err(BadInput(match first.overlap_step {
                0 => format!("{pair} overlap: they are less than {OVERLAP} apart"),
                step => format!(
                    "{pair} overlap at step {step}: use a shorter --time-step, or a gentler start"
                ),
            }));
        }
        self.particles = in_order(particles, &self.settings);
        self.step = step;
        Ok(())
    }

    /// Puts the state on a device, and finds the forces on its `own` particles.
    pub fn domain(&self, recorder: &mut dyn Recorder, own: Range<usize>) -> Domain {
        Domain::new(&self.settings, &self.particles, self.step, recorder, own)
    }

    /// The most bytes that a domain of `own` particles holds on a device.
    pub fn domain_bytes(&self, own: usize, device: &DeviceInfo) -> usize {
        Domain::bytes(&self.settings, own, device)
    }

    /// The size of the whole trajectory.
    pub fn result_bytes(&self) -> usize {
        self.settings.frames() * self.count() * size_of::<[f64; 9]>()
    }

    /// How many particles there are.
    pub fn count(&self) -> usize {
        self.particles.len()
    }

    /// From the step and state of each frame: frames x particles x 9 places, velocities and forces,
    /// then frames x [`ENERGIES`], then the sides of the box.
    pub fn output(&self, frames: Vec<(usize, Bytes)>) -> Output {
        let count = self.count();
        let sides = self.settings.sides;
        let mut trajectory = Vec::with_capacity(frames.len() * count);
        let mut energies = Vec::new();
        for (step, state) in frames {
            let mut particles: Vec<Particle> = bytemuck::cast_slice(&state).to_vec();
            particles.sort_by_cached_key(|particle| particle.id);
            trajectory.extend(particles.iter().map(|particle| {
                let place =
                    [0, 1, 2].map(|axis| f64::from(particle.place[axis]) / WHOLE * sides[axis]);
                [place, particle.velocity.map(f64::from), particle.force.map(f64::from)]
            }));
            energies.push(self.energies(step as f64, &particles));
        }
        let frames = energies.len();
        let [first, last] = [energies[0], energies[frames - 1]].map(|[.., total, _, _]| total);
        let warning =
            (self.settings.bath.is_none() && (last - first).abs() > NOTABLE_DRIFT).then(|| {
                format!(
                    "the energy drifted by {:.2e} a particle; use a shorter --time-step",
                    last - first
                )
            });
        let arrays = vec![
            Array::new(&[frames, count, 9], trajectory.into_flattened().into_flattened()),
            Array::new(&[frames, ENERGIES.len()], energies.into_flattened()),
            Array::new(&[3], sides.into()),
        ];
        let warnings = self.unused.iter().cloned().chain(warning).collect();
        Output { arrays, warnings, ..Output::default() }
    }

    fn energies(&self, step: f64, particles: &[Particle]) -> [f64; ENERGIES.len()] {
        let mean = |of: fn(&Particle) -> f64| {
            particles.iter().map(of).sum::<f64>() / particles.len() as f64
        };
        let kinetic = mean(|particle| {
            particle.velocity.iter().map(|&v| f64::from(v) * f64::from(v) / 2.0).sum()
        });
        let potential = mean(|is| is.potential.into());
        let virial = mean(|is| is.virial.into());
        let pressure = self.settings.density() * (2.0 * kinetic + virial) / 3.0;
        let time = step * self.settings.time_step;
        [step, time, kinetic, potential, kinetic + potential, kinetic / 1.5, pressure]
    }
}

/// Sorts by cell, with x changing fastest.
fn in_order(particles: &[Particle], settings: &Settings) -> Vec<Particle> {
    let cells = settings.cells();
    let key = |(index, particle): (usize, &Particle)| {
        (reference::cell_index(reference::cell_of(particle.place, cells), cells) as u64) << 32
            | index as u64
    };
    let mut keys: Vec<_> = particles.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| particles[key as u32 as usize]).collect()
}

impl Task for Simulation {
    fn shape(&self) -> TaskShape {
        let each = self.settings.step_cost();
        let state = size_of_val(&self.particles[..]);
        let moves = ((self.steps() + 1) * self.count()) as f64;
        TaskShape {
            units: 1,
            granule: 1,
            has_frames: false,
            unit_cost: each.times(moves),
            unit_input: state,
            unit_scratch: 0,
            unit_results: vec![state],
            shared_input: 0,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        size_of_val(&self.particles[..]) <= device.largest_buffer
    }

    fn band(&self, recorder: &mut dyn Recorder, _: &[Region], _: Range<usize>) -> Vec<Region> {
        let mut domain = self.domain(recorder, 0..self.count());
        for step in self.step + 1..=self.steps() {
            domain.advance(recorder);
            domain.settle(recorder, step == self.steps());
        }
        vec![domain.particles()]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        self.output(vec![(self.steps(), results.remove(0))])
    }
}
