//! What the host, the shader and the reference code agree on.

use crate::internal::layout::Region;
use bytemuck::{Pod, Zeroable};

/// A side of the box, in the units of a place.
pub const WHOLE: f64 = (1u64 << 32) as f64;

/// Particles that are closer than this overlap: their energy is over 16,000.
pub const OVERLAP: f32 = 0.5;

/// What a device keeps of each of its own particles.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Particle {
    pub place: [u32; 3],
    /// Its row in the input.
    pub id: u32,
    pub velocity: [f32; 3],
    /// The first particle that it overlapped, counted from one, or zero.
    pub partner: u32,
    pub force: [f32; 3],
    /// How many neighbours it has, which may be more than its list holds.
    pub neighbours: u32,
    /// Its half of the energy of each of its pairs.
    pub potential: f32,
    /// Its half of r . F of each.
    pub virial: f32,
    pub overlap_step: u32,
    pub padding: u32,
}

/// The buffers of one device.
#[derive(Clone, Copy)]
pub struct Buffers {
    /// Every particle's place and id.
    pub places: Region,
    /// The state of its own particles, which is the result.
    pub particles: Region,
    /// Every particle's place when the lists were made, and the next in its cell, counted from one.
    pub anchors: Region,
    /// The first particle of each cell of each layer, counted from one.
    pub heads: Region,
    /// A column of neighbours for each of its own particles or, with several layers, its sums so far.
    pub lists: Region,
    /// The latest step that needed new lists.
    pub stale_at: Region,
}

/// The numbers that every stage is given.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Constants {
    /// The length of a place's least bit along each axis.
    pub grain: [f32; 3],
    pub cells: [u32; 3],
    pub count: u32,
    pub first: u32,
    pub own: u32,
    pub capacity: u32,
    pub step: u32,
    pub cutoff: f32,
    pub skin: f32,
    pub overlap: f32,
    pub time_step: f32,
    /// The bath makes v into `keep` v + `noise` u, with u even in -1..1.
    pub keep: f32,
    pub noise: f32,
    pub seed: u32,
    /// Whether to sum energies and record places.
    pub is_observed: u32,
    /// That whose forces are summed now. They count down.
    pub layer: u32,
}

#[derive(Clone, Copy)]
pub enum Stage {
    /// Half a kick, a drift, and the bath in the middle of it.
    Move,
    /// Marks the lists stale if a particle has moved half the skin.
    Watch,
    /// If they are stale, empties the cells.
    Clear,
    /// If they are stale, puts each particle in its cell.
    Link,
    /// Makes a stale list anew, sums the forces, and gives the other half kick.
    Force,
}
