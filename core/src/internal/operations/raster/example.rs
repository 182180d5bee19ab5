//! Hills with a few thin spires. All but the spires lies in the lower half of the picture.

use super::scene::LONGEST_SIDE;
use crate::internal::array::Array;
use crate::internal::operation::Parameters;
use crate::internal::random::Random;
use alloc::{vec, vec::Vec};
use core::f64::consts::TAU;
use libm::{cos, sin};

const SPIRES: usize = 12;

/// A picture `size` wide at 16:9, of a mesh that has about 100,000 triangles when that is 1920.
pub fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let size = size.min(LONGEST_SIDE);
    let mut random = Random::new(seed);
    let steps = (size * 224).div_ceil(1920).max(2);
    let shift = TAU * random.centred();
    let ground = |ring: usize, spoke: usize| {
        let radius = ring as f64 / steps as f64;
        let angle = TAU * (spoke % steps) as f64 / steps as f64;
        let x = radius * cos(angle);
        let z = radius * sin(angle);
        let along = 9.0 * x + shift;
        let across = 7.0 * z;
        let slope = [0.45 * cos(along) * cos(across), -0.35 * sin(along) * sin(across)];
        [x, 0.05 * sin(along) * cos(across), z, -slope[0], 1.0, -slope[1]]
    };
    let mut corners = Vec::new();
    for (ring, spoke) in (0..steps * steps).map(|index| (index / steps, index % steps)) {
        let quad = [(0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)];
        corners.extend(quad.map(|(out, round)| ground(ring + out, spoke + round)));
    }
    for _ in 0..SPIRES {
        let [x, z, rise, lean] = [1.2, 1.2, 0.4, 0.1].map(|scale| scale * random.centred());
        let foot = |side: usize| {
            let angle = TAU * (side % 4) as f64 / 4.0;
            [x + 0.025 * cos(angle), -0.05, z + 0.025 * sin(angle), 0.0, 0.0, 0.0]
        };
        let tip = [x + lean, 0.65 + rise, z, 0.0, 0.0, 0.0];
        corners.extend((0..4).flat_map(|side| [foot(side), foot(side + 1), tip]));
    }
    let values = corners.as_flattened().iter().map(|&value| value as f32).collect();
    let view = Parameters::default().with("width", size).with("height", (size * 9).div_ceil(16));
    (view.with("tilt", 12), vec![Array::new(&[corners.len() / 3, 3, 6], values)])
}
