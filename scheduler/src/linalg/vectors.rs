//! Vectors that travel among the devices of a band matrix.

use crate::report::Error;
use crate::runtime::Plan;
use rowband_core::internal::accuracy::{exponent, norm_of, scale};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::element::Real;
use rowband_core::internal::layout::Region;
use rowband_core::internal::with_real;
use std::collections::{BTreeMap, BTreeSet};

/// Vectors go into `f32` with their largest entry near 2^64. That leaves room above for an inverse
/// of up to 2^63, and a range of 2^190 below.
const F32_EXPONENT: i32 = 64;

/// The power of two to divide a vector of this norm by, so that it suits `dtype`.
pub fn weight(norm: f64, dtype: Dtype) -> f64 {
    match exponent(norm) {
        Some(largest) if dtype == Dtype::F32 => scale(1.0, (largest - F32_EXPONENT).max(-1022)),
        _ => 1.0,
    }
}

/// Vectors, as the rows of a matrix that moves to whichever device needs it next.
pub struct Vectors {
    /// For each device that they have visited, the vectors and as many rows of scratch.
    places: BTreeMap<usize, Region>,
    is_scratch_first: bool,
    pub device: usize,
    /// The devices that have the vectors too, until they next move.
    sharers: BTreeSet<usize>,
}

impl Vectors {
    /// So many on `device`, of the type and width of `band`.
    pub fn zeros(plan: &mut Plan, device: usize, count: usize, band: Region) -> Self {
        let place = plan.allocate(device, band.dtype, 2 * count, band.width);
        Self {
            places: BTreeMap::from([(device, place)]),
            is_scratch_first: false,
            device,
            sharers: BTreeSet::new(),
        }
    }

    /// Puts vectors beside `band`, and gives the [`weight`] of each.
    pub fn upload(plan: &mut Plan, vectors: &[&[f64]], band: Region) -> (Self, Vec<f64>) {
        let weigh = |vector: &&[f64]| weight(norm_of(vector), band.dtype);
        let weights: Vec<_> = vectors.iter().map(weigh).collect();
        let this = Self::zeros(plan, band.buffer.device, vectors.len(), band);
        let target = this.places[&this.device].rows(..vectors.len()).columns(..vectors[0].len());
        with_real!(band.dtype, T => {
            let mut values = Vec::with_capacity(target.height * target.width);
            for (vector, factor) in vectors.iter().zip(weights.iter().map(|weight| weight.recip())) {
                values.extend(vector.iter().map(|value| T::of(value * factor)));
            }
            plan.upload_values(values, target);
        });
        (this, weights)
    }

    /// Brings them to `device`, and gives them and their scratch there.
    pub fn visit(&mut self, plan: &mut Plan, device: usize) -> Result<[Region; 2], Error> {
        let [here, there] = [self.device, device].map(|device| self.place(plan, device));
        let is_there = std::mem::take(&mut self.sharers).contains(&device);
        if std::mem::replace(&mut self.device, device) != device && !is_there {
            plan.send(here, &[there])?;
        }
        Ok(self.halves(there))
    }

    /// The same on each of some `devices`, but the scratch does not follow. All must end with the same vectors.
    pub fn share(
        &mut self,
        plan: &mut Plan,
        devices: BTreeSet<usize>,
    ) -> Result<BTreeMap<usize, [Region; 2]>, Error> {
        let mut places = BTreeMap::new();
        let mut targets = Vec::new();
        for &device in &devices {
            let place = self.place(plan, device);
            places.insert(device, self.halves(place));
            if device != self.device && !self.sharers.contains(&device) {
                targets.push(places[&device][0]);
            }
        }
        plan.send(self.halves(self.places[&self.device])[0], &targets)?;
        self.device = *devices.get(&self.device).or(devices.first()).expect("there are some");
        self.sharers = devices;
        Ok(places)
    }

    fn place(&mut self, plan: &mut Plan, device: usize) -> Region {
        let Region { dtype, height, width, .. } = self.places[&self.device];
        *self.places.entry(device).or_insert_with(|| plan.allocate(device, dtype, height, width))
    }

    fn halves(&self, place: Region) -> [Region; 2] {
        let mut halves = [place.rows(..place.height / 2), place.rows(place.height / 2..)];
        halves.rotate_left(self.is_scratch_first.into());
        halves
    }

    /// Takes what is in the scratch as the vectors.
    pub fn swap(&mut self) {
        self.is_scratch_first = !self.is_scratch_first;
    }

    pub fn free(self, plan: &mut Plan) {
        self.places.into_values().for_each(|place| plan.free(place));
    }
}
