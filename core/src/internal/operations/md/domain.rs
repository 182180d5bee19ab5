//! One device's part of a simulation, and the stages of a step.
//!
//! The device itself decides when to make new lists, so the host never waits for a step. Nothing can
//! overflow: cells are linked lists, and a particle whose list is too short walks its cells instead.
//!
//! Where a driver would cut so long a walk short, the particles form layers. Each has cells of its own
//! and a dispatch for its forces, and there are no lists.

use super::reference;
use super::settings::{DENSE, SKIN, Settings};
use super::state::{Buffers, Constants, OVERLAP, Particle, Stage, WHOLE};
use crate::internal::array::{Dtype, bytes_of};
use crate::internal::device::DeviceInfo;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::Recorder;
use crate::internal::random::Random;
use alloc::vec::Vec;
use core::ops::Range;

/// The particles in a layer. Walking past them all takes two turns for each.
const LAYER: usize = 1 << 14;

/// The words of a particle's sums between two layers: five of 64 bits, and its partner.
const SUM_WORDS: usize = 12;

/// One device's part of a simulation.
#[derive(Clone, Copy)]
pub struct Domain {
    buffers: Buffers,
    constants: Constants,
    layers: usize,
    step_cost: Cost,
}

impl Domain {
    pub(super) fn bytes(settings: &Settings, own: usize, device: &DeviceInfo) -> usize {
        let cells: u32 = settings.cells().iter().product();
        let heads = Self::layers(settings, device) * cells as usize;
        let own_words = 16 + Self::capacity(settings, own, device).max(SUM_WORDS);
        4 * (8 * settings.count + heads + own * own_words)
    }

    fn layers(settings: &Settings, device: &DeviceInfo) -> usize {
        let is_whole = device.allows_turns(2 * settings.most_candidates());
        if is_whole { 1 } else { settings.count.div_ceil(LAYER) }
    }

    fn capacity(settings: &Settings, own: usize, device: &DeviceInfo) -> usize {
        let most =
            if Self::layers(settings, device) == 1 { device.largest_buffer / (4 * own) } else { 0 };
        settings.neighbours(DENSE.max(1.2 * settings.density())).min(most)
    }

    pub(super) fn new(
        settings: &Settings,
        particles: &[Particle],
        step: usize,
        recorder: &mut dyn Recorder,
        own: Range<usize>,
    ) -> Self {
        let capacity = Self::capacity(settings, own.len(), recorder.device());
        let layers = Self::layers(settings, recorder.device());
        let keep = settings.bath.map_or(1.0, |damping| libm::exp(-settings.time_step / damping));
        let constants = Constants {
            grain: settings.sides.map(|side| (side / WHOLE) as f32),
            cells: settings.cells(),
            count: particles.len() as u32,
            first: own.start as u32,
            own: own.len() as u32,
            capacity: capacity as u32,
            step: step as u32,
            cutoff: settings.cutoff as f32,
            skin: SKIN as f32,
            overlap: OVERLAP,
            time_step: settings.time_step as f32,
            keep: keep as f32,
            noise: libm::sqrt(3.0 * (1.0 - keep * keep) * settings.temperature) as f32,
            seed: Random::new(settings.seed).bits() as u32,
            is_observed: 0,
            layer: 0,
        };
        let mut words = |height, width| recorder.allocate(Dtype::U32, height, width);
        let buffers = Buffers {
            places: words(particles.len(), 4),
            particles: words(own.len(), 16),
            anchors: words(particles.len(), 4),
            heads: words(layers * constants.cells.iter().product::<u32>() as usize, 1),
            lists: words(if layers == 1 { capacity } else { SUM_WORDS }, own.len()),
            stale_at: words(1, 1),
        };
        let domain = Self { buffers, constants, layers, step_cost: settings.step_cost() };
        let places = particles.iter().map(|is| [is.place[0], is.place[1], is.place[2], is.id]);
        recorder.upload(bytes_of(places.collect::<Vec<_>>()), buffers.places);
        recorder.upload(bytes_of(particles[own].to_vec()), buffers.particles);
        recorder.upload(bytes_of(alloc::vec![constants.step]), buffers.stale_at);
        let at_rest =
            Self { constants: Constants { time_step: 0.0, is_observed: 1, ..constants }, ..domain };
        at_rest.record(recorder, &[Stage::Clear, Stage::Link, Stage::Force]);
        domain
    }

    /// Every particle's place and id.
    pub fn places(&self) -> Region {
        self.buffers.places
    }

    /// The state of its own particles, which is the result.
    pub fn particles(&self) -> Region {
        self.buffers.particles
    }

    /// The rows of [`Self::places`] that this domain moves.
    pub fn own(&self) -> Range<usize> {
        self.constants.first as usize..(self.constants.first + self.constants.own) as usize
    }

    /// Starts the next step by moving its own particles.
    pub fn advance(&mut self, recorder: &mut dyn Recorder) {
        self.constants.step += 1;
        self.record(recorder, &[Stage::Move]);
    }

    /// Ends the step, once the places from all other domains have arrived. After the last step,
    /// [`Self::particles`] is complete.
    pub fn settle(&mut self, recorder: &mut dyn Recorder, is_last: bool) {
        self.constants.is_observed = is_last.into();
        self.record(recorder, &[Stage::Watch, Stage::Clear, Stage::Link, Stage::Force]);
    }

    fn record(&self, recorder: &mut dyn Recorder, stages: &[Stage]) {
        for &stage in stages {
            let layers = if matches!(stage, Stage::Force) { self.layers as u32 } else { 1 };
            for layer in (0..layers).rev() {
                let domain = Self { constants: Constants { layer, ..self.constants }, ..*self };
                recorder.run(Dispatch { domain, stage });
            }
        }
    }
}

struct Dispatch {
    domain: Domain,
    stage: Stage,
}

impl Dispatch {
    fn invocations(&self) -> usize {
        match self.stage {
            Stage::Move | Stage::Force => self.domain.buffers.particles.height,
            Stage::Watch | Stage::Link => self.domain.buffers.places.height,
            Stage::Clear => self.domain.buffers.heads.height,
        }
    }
}

impl Kernel for Dispatch {
    fn name(&self) -> &'static str {
        ["md_move", "md_watch", "md_clear", "md_link", "md_force"][self.stage as usize]
    }

    /// Each stage needs the one before it, so nothing is lost by calling every buffer written.
    fn arguments(&self) -> Arguments {
        let Buffers { places, particles, anchors, heads, lists, stale_at } = self.domain.buffers;
        let regions = [places, particles, anchors, heads, lists, stale_at].into_iter();
        regions
            .fold(Arguments::default(), |all, region| all.address(region, true))
            .value(self.domain.constants)
    }

    fn cost(&self) -> Cost {
        let each = self.domain.step_cost;
        let count = self.invocations();
        match self.stage {
            Stage::Force => each.times(count as f64 / self.domain.layers as f64),
            Stage::Move => Cost::moving(96 * count),
            Stage::Watch | Stage::Clear | Stage::Link => Cost::moving(8 * count),
        }
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let launch = Launch::new(&[include_str!("md.comp")], self.invocations().div_ceil(128));
        launch
            .define_text("STAGE", self.name())
            .define("IS_LAYERED", self.domain.layers > 1)
            .define("LAYER", LAYER)
    }

    fn parts(&self) -> usize {
        if matches!(self.stage, Stage::Watch | Stage::Link) { 1 } else { self.invocations() }
    }

    fn reference(&self, memory: &dyn Memory, parts: Range<usize>) {
        reference::run(&self.domain.buffers, self.domain.constants, self.stage, memory, parts);
    }
}
