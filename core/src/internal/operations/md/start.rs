//! The first state: a lattice or the user's places, and new velocities unless those are given too.

use super::settings::Settings;
use super::state::{Particle, WHOLE};
use crate::internal::array::Array;
use crate::internal::operation::{BadInput, Parameters};
use crate::internal::operations::points::finite_values;
use crate::internal::random::Random;
use alloc::{format, vec::Vec};
use bytemuck::Zeroable;
use core::array::from_fn;
use core::f64::consts::TAU;

/// Their state then takes under 1 GiB.
const MOST_PARTICLES: usize = 1 << 24;
/// Far beyond any thermal speed, which is the root of the temperature.
const FASTEST: f64 = 1e4;

type Vector = [f64; 3];

pub struct Start {
    pub settings: Settings,
    pub particles: Vec<Particle>,
    /// Whether the input gave the velocities.
    pub has_velocities: bool,
}

pub fn start(parameters: &Parameters, inputs: &[Array]) -> Result<Start, BadInput> {
    let (settings, places, velocities) = match inputs {
        [] => {
            let count = parameters.bounded("particles", 1..=MOST_PARTICLES, Some(64_000))?;
            let settings = Settings::new(parameters, count, Some(0.2))?;
            (settings, lattice(&settings), None)
        }
        [_] if parameters.0.contains_key("particles") => {
            return Err(BadInput("give POSITIONS or --particles, not both".into()));
        }
        [given] => {
            let (places, velocities) = last_frame(given)?;
            (Settings::new(parameters, places.len(), None)?, places, velocities)
        }
        _ => return Err(BadInput(format!("md takes one input at most, not {}", inputs.len()))),
    };
    let has_velocities = velocities.is_some();
    let velocities = velocities.unwrap_or_else(|| thermal_velocities(&settings));
    let fraction = |turns: f64| libm::round((turns - libm::floor(turns)) * WHOLE) as u64 as u32;
    let particle = |(id, (place, velocity)): (u32, (Vector, Vector))| Particle {
        place: from_fn(|axis| fraction(place[axis] / settings.sides[axis])),
        id,
        velocity: velocity.map(|part| part as f32),
        ..Particle::zeroed()
    };
    let particles = (0..).zip(places.into_iter().zip(velocities)).map(particle).collect();
    Ok(Start { settings, particles, has_velocities })
}

/// The places, and any velocities, of a table or of the last frame of a trajectory.
fn last_frame(given: &Array) -> Result<(Vec<Vector>, Option<Vec<Vector>>), BadInput> {
    let (&[count @ 1..=MOST_PARTICLES, width @ (3 | 6 | 9)]
    | &[(1..), count @ 1..=MOST_PARTICLES, width @ (3 | 6 | 9)]) = given.shape()
    else {
        let wanted =
            "POSITIONS must have a row of x, y, z and perhaps vx, vy, vz for each particle";
        return Err(BadInput(format!("{wanted}, not shape {:?}", given.shape())));
    };
    let values = finite_values(given, "POSITIONS", width)?;
    let rows = values[values.len() - count * width..].chunks(width);
    let columns =
        |first: usize| rows.clone().map(|row| from_fn(|axis| row[first + axis])).collect();
    let velocities: Option<Vec<Vector>> = (width > 3).then(|| columns(3));
    let is_too_fast = |velocity: &Vector| velocity.iter().any(|part| part.abs() > FASTEST);
    match velocities.iter().flatten().position(is_too_fast) {
        Some(row) => Err(BadInput(format!("particle {} has a speed over {FASTEST}", row + 1))),
        None => Ok((columns(0), velocities)),
    }
}

/// A lattice of nearly cubic cells, with any spare sites spread evenly through it.
fn lattice(settings: &Settings) -> Vec<Vector> {
    let Settings { count, sides, .. } = *settings;
    let mut sites = [1usize; 3];
    while sites.iter().product::<usize>() < count {
        let spacing = |&axis: &usize| sides[axis] / sites[axis] as f64;
        let widest = (0..3).max_by(|a, b| spacing(a).total_cmp(&spacing(b))).unwrap_or(0);
        sites[widest] += 1;
    }
    let place = |particle: usize| {
        let site = particle * sites.iter().product::<usize>() / count;
        let steps = [site % sites[0], site / sites[0] % sites[1], site / sites[0] / sites[1]];
        from_fn(|axis| (steps[axis] as f64 + 0.5) / sites[axis] as f64 * sides[axis])
    };
    (0..count).map(place).collect()
}

/// Maxwell's distribution, with no momentum and exactly the temperature.
fn thermal_velocities(settings: &Settings) -> Vec<Vector> {
    let mut random = Random::new(settings.seed);
    let count = settings.count as f64;
    let mut normal = |_| {
        libm::sqrt(-2.0 * libm::log(0.5 - random.centred())) * libm::cos(TAU * random.centred())
    };
    let mut velocities: Vec<Vector> = (0..settings.count).map(|_| from_fn(&mut normal)).collect();
    for axis in 0..3 {
        let mean = velocities.iter().map(|velocity| velocity[axis]).sum::<f64>() / count;
        velocities.iter_mut().for_each(|velocity| velocity[axis] -= mean);
    }
    let squares: f64 = velocities.as_flattened().iter().map(|part| part * part).sum();
    let scale = libm::sqrt(3.0 * count * settings.temperature / squares.max(1e-30));
    velocities.as_flattened_mut().iter_mut().for_each(|part| *part *= scale);
    velocities
}
