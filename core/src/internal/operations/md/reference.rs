//! The stages of a step in plain Rust.

use super::state::{Buffers, Constants, Particle, Stage};
use crate::internal::layout::{Memory, View};
use alloc::vec::Vec;
use core::{array::from_fn, ops::Range};

/// What a force or an energy is multiplied by, to be summed as an integer.
const FIXED: f32 = (1 << 24) as f32;

pub fn cell_of(place: [u32; 3], cells: [u32; 3]) -> [u32; 3] {
    from_fn(|axis| ((u64::from(place[axis]) * u64::from(cells[axis])) >> 32) as u32)
}

pub fn cell_index([x, y, z]: [u32; 3], cells: [u32; 3]) -> usize {
    ((z * cells[1] + y) * cells[0] + x) as usize
}

/// A bijection that spreads every bit over all the others.
fn scramble(bits: u32) -> u32 {
    let bits = (bits ^ bits >> 16).wrapping_mul(0x7feb_352d);
    let bits = (bits ^ bits >> 15).wrapping_mul(0x846c_a68b);
    bits ^ bits >> 16
}

/// 4 (r^-12 - r^-6) and r . F, from r^-2.
fn lennard_jones(inverse_square: f32) -> (f32, f32) {
    let sixth = inverse_square * inverse_square * inverse_square;
    (4.0 * sixth * (sixth - 1.0), sixth * (48.0 * sixth - 24.0))
}

#[inline(always)]
fn row<const WIDTH: usize>(view: &View<u32>, row: usize) -> [u32; WIDTH] {
    let mut words = [0; WIDTH];
    words.iter_mut().zip(view.row(row)).for_each(|(word, value)| *word = value);
    words
}

struct Views<'a> {
    places: View<'a, u32>,
    anchors: View<'a, u32>,
    heads: View<'a, u32>,
    lists: View<'a, u32>,
    of: Constants,
}

pub fn run(
    buffers: &Buffers,
    of: Constants,
    stage: Stage,
    memory: &dyn Memory,
    parts: Range<usize>,
) {
    let [places, particles, anchors, heads, lists, stale_at] = [
        buffers.places,
        buffers.particles,
        buffers.anchors,
        buffers.heads,
        // Here a list is a row, which suits a core's cache as columns suit a GPU's.
        buffers.lists.reshaped(buffers.lists.width, buffers.lists.height),
        buffers.stale_at,
    ]
    .map(|region| memory.view::<u32>(region));
    let all = 0..buffers.places.height;
    let views = Views { places, anchors, heads, lists, of };
    let is_stale = stale_at.get(0, 0) == of.step;
    let update = |change: &mut dyn FnMut(usize, &mut Particle)| {
        for own in parts.clone() {
            let mut words: [u32; 16] = row(&particles, own);
            change(own, bytemuck::cast_mut(&mut words));
            particles.set_row(own, words.into_iter());
        }
    };
    match stage {
        Stage::Move => update(&mut |own, particle| views.drift(of.first as usize + own, particle)),
        Stage::Watch => {
            let moved = |index| views.gap(row(&places, index), row(&anchors, index)).1;
            if all.map(moved).any(|square| 4.0 * square > of.skin * of.skin) {
                stale_at.set(0, 0, of.step);
            }
        }
        Stage::Clear if is_stale => parts.for_each(|cell| heads.set(cell, 0, 0)),
        Stage::Link if is_stale => all.for_each(|index| {
            let place = row(&places, index);
            let cell = cell_index(cell_of(place, of.cells), of.cells);
            anchors.set_row(index, place.into_iter().chain([heads.get(cell, 0)]));
            heads.set(cell, 0, index as u32 + 1);
        }),
        Stage::Clear | Stage::Link => {}
        // This takes all layers at once.
        Stage::Force if of.layer > 0 => {}
        Stage::Force => {
            let mut neighbours = Vec::new();
            update(&mut |own, particle| {
                views.recall_neighbours(own, particle, is_stale, &mut neighbours);
                views.sum_forces(of.first as usize + own, particle, &neighbours);
            });
        }
    }
}

impl Views<'_> {
    /// The way to `to` from the nearest image of `from`, and its length squared.
    #[inline]
    fn gap(&self, to: [u32; 3], from: [u32; 3]) -> ([f32; 3], f32) {
        let [x, y, z] =
            from_fn(|axis| to[axis].wrapping_sub(from[axis]) as i32 as f32 * self.of.grain[axis]);
        ([x, y, z], x * x + y * y + z * z)
    }

    fn drift(&self, index: usize, particle: &mut Particle) {
        let Constants { time_step, keep, noise, seed, step, grain, .. } = self.of;
        for (axis, grain) in grain.into_iter().enumerate() {
            let kicked = particle.velocity[axis] + 0.5 * time_step * particle.force[axis];
            let bits =
                scramble(scramble(3 * particle.id + axis as u32) ^ scramble(seed ^ scramble(step)));
            particle.velocity[axis] =
                keep * kicked + noise * (bits as i32 as f32 / (1u32 << 31) as f32);
            let way = 0.5 * time_step * (kicked + particle.velocity[axis]) / grain;
            let way = libm::rintf(way.clamp(-2e9, 2e9)) as i32;
            self.places.set(index, axis, self.places.get(index, axis).wrapping_add_signed(way));
        }
    }

    fn recall_neighbours(
        &self,
        own: usize,
        particle: &mut Particle,
        is_stale: bool,
        found: &mut Vec<u32>,
    ) {
        found.clear();
        if !is_stale && particle.neighbours <= self.of.capacity {
            return found.extend(self.lists.row(own).take(particle.neighbours as usize));
        }
        self.walk_cells(self.of.first + own as u32, found);
        particle.neighbours = found.len() as u32;
        self.lists.set_row(own, found.iter().copied());
    }

    /// Finds all that were within reach when the cells were filled.
    fn walk_cells(&self, index: u32, found: &mut Vec<u32>) {
        let cells = self.of.cells;
        let reach = self.of.cutoff + self.of.skin;
        let anchor = row(&self.anchors, index as usize);
        // Along an axis with under three cells, the one before is also the one after.
        let home = cell_of(anchor, cells);
        let spans = cells.map(|count| count.min(3));
        for near in 0..spans.iter().product() {
            let steps = [near % spans[0], near / spans[0] % spans[1], near / spans[0] / spans[1]];
            let cell = from_fn(|axis| (home[axis] + steps[axis] + cells[axis] - 1) % cells[axis]);
            let mut link = self.heads.get(cell_index(cell, cells), 0);
            while let Some(other) = link.checked_sub(1) {
                let [x, y, z, next] = row(&self.anchors, other as usize);
                if other != index && self.gap(anchor, [x, y, z]).1 < reach * reach {
                    found.push(other);
                }
                link = next;
            }
        }
    }

    fn sum_forces(&self, index: usize, particle: &mut Particle, neighbours: &[u32]) {
        let Constants { cutoff, overlap, time_step, step, .. } = self.of;
        let place = row(&self.places, index);
        let shift = lennard_jones(1.0 / (cutoff * cutoff)).0;
        let mut sums = [0i64; 5];
        let mut partner = u32::MAX;
        for &other in neighbours {
            let [x, y, z, id] = row(&self.places, other as usize);
            let (gap, square) = self.gap(place, [x, y, z]);
            if square < overlap * overlap {
                partner = partner.min(id);
            } else if square < cutoff * cutoff {
                let inverse = 1.0 / square;
                let (energy, virial) = lennard_jones(inverse);
                let [x, y, z] = gap.map(|part| part * (virial * inverse));
                let terms = [x, y, z, energy - shift, virial];
                sums = from_fn(|at| sums[at] + (terms[at] * FIXED) as i64);
            }
        }
        let [x, y, z, energy, virial] = sums.map(|sum| sum as f32 / FIXED);
        particle.place = place;
        particle.force = [x, y, z];
        particle.potential = energy / 2.0;
        particle.virial = virial / 2.0;
        particle.velocity =
            from_fn(|axis| particle.velocity[axis] + 0.5 * time_step * particle.force[axis]);
        if partner != u32::MAX && particle.partner == 0 {
            particle.partner = partner + 1;
            particle.overlap_step = step;
        }
    }
}
