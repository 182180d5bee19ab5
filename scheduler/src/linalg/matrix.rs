//! A matrix whose bands of rows lie on several devices, and vectors that travel among those.

use crate::report::Error;
use crate::runtime::Plan;
use rowband_core::internal::accuracy::{exponent, norm, scale};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::element::Real;
use rowband_core::internal::kernels::{convert::Convert, fill::Fill};
use rowband_core::internal::layout::Region;
use rowband_core::internal::with_real;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Vectors go into `f32` with their largest entry near 2^64. That leaves room above for an inverse
/// of up to 2^63, and a range of 2^190 below.
const F32_EXPONENT: i32 = 64;

/// Some rows on one device.
#[derive(Clone)]
pub struct Band {
    pub rows: Range<usize>,
    /// The rows at full width. In factors, one more row follows, for the pivots' origins.
    pub store: Region,
    /// The inverses of the diagonal block's lower and upper triangle, if they have been made.
    pub inverses: Option<[Region; 2]>,
}

impl Band {
    pub fn device(&self) -> usize {
        self.store.buffer.device
    }

    pub fn entries(&self) -> Region {
        self.store.rows(..self.rows.len())
    }

    pub fn diagonal(&self) -> Region {
        self.entries().columns(self.rows.clone())
    }
}

/// The devices that some bands lie on.
pub fn devices_of<'a>(bands: impl IntoIterator<Item = &'a Band>) -> BTreeSet<usize> {
    bands.into_iter().map(Band::device).collect()
}

/// The rows of each band, and its device.
pub type BandMap = Vec<(Range<usize>, usize)>;

/// A square matrix, as its bands from the top down.
pub struct BandMatrix {
    pub bands: Vec<Band>,
}

impl BandMatrix {
    fn zeros(plan: &mut Plan, dtype: Dtype, map: BandMap, spare_rows: usize) -> Self {
        let order = map.iter().map(|(rows, _)| rows.len()).sum();
        let band = |(rows, device): (Range<usize>, usize)| Band {
            store: plan.allocate(device, dtype, rows.len() + spare_rows, order),
            rows,
            inverses: None,
        };
        Self { bands: map.into_iter().map(band).collect() }
    }

    /// Uploads a matrix, and widens it to `f64`.
    pub fn upload(plan: &mut Plan, entries: &Array, map: BandMap) -> Self {
        let matrix = Self::zeros(plan, Dtype::F64, map, 0);
        let row_bytes = matrix.order() * entries.dtype().size();
        for band in &matrix.bands {
            let bytes =
                entries.bytes().slice(band.rows.start * row_bytes..band.rows.end * row_bytes);
            if entries.dtype() == Dtype::F64 {
                plan.upload(bytes, band.store);
            } else {
                let narrow =
                    plan.allocate(band.device(), Dtype::F32, band.rows.len(), matrix.order());
                plan.upload(bytes, narrow);
                plan.run(Convert::copy(narrow, band.store));
                plan.free(narrow);
                plan.flush(band.device());
            }
        }
        matrix
    }

    /// A copy to be factored, with bands that start at the same rows. Where `map` has more rows, it
    /// is extended by an identity.
    pub fn copy(&self, plan: &mut Plan, dtype: Dtype, map: BandMap) -> Result<Self, Error> {
        let order = self.order();
        let copy = Self::zeros(plan, dtype, map, 1);
        for (from, to) in self.bands.iter().zip(&copy.bands) {
            let target = to.store.rows(..from.rows.len()).columns(..order);
            if from.device() == to.device() {
                plan.run(Convert::copy(from.entries(), target));
            } else {
                let converted = plan.allocate(from.device(), dtype, target.height, order);
                plan.run(Convert::copy(from.entries(), converted));
                plan.send(converted, &[target])?;
                plan.free(converted);
            }
            if to.rows.end > order {
                let corner = to.entries().rows(from.rows.len()..).columns(order..);
                plan.run(Fill::ones_on_diagonal(corner));
            }
        }
        Ok(copy)
    }

    pub fn order(&self) -> usize {
        self.bands[0].store.width
    }

    pub fn devices(&self) -> BTreeSet<usize> {
        devices_of(&self.bands)
    }

    pub fn bands_on(&self, device: usize) -> impl Iterator<Item = &Band> {
        self.bands.iter().filter(move |band| band.device() == device)
    }

    /// Says whether there were any.
    pub fn free_inverses(&mut self, plan: &mut Plan) -> bool {
        let inverses = self.bands.iter_mut().filter_map(|band| band.inverses.take());
        inverses.flatten().map(|inverse| plan.free(inverse)).count() > 0
    }

    pub fn free(mut self, plan: &mut Plan) {
        self.free_inverses(plan);
        self.bands.iter().for_each(|band| plan.free(band.store));
    }
}

/// Vectors, as the rows of a matrix that moves to whichever device needs it next.
pub struct Vectors {
    /// The power of two that each was divided by, to suit its type.
    pub weights: Vec<f64>,
    /// For each device that they have visited, the vectors and then as many rows of scratch.
    places: BTreeMap<usize, Region>,
    pub device: usize,
}

impl Vectors {
    /// Puts vectors beside `band`, in its type and padded to its width.
    pub fn upload(plan: &mut Plan, vectors: &[&[f64]], band: Region) -> Self {
        let Region { dtype, width, buffer, .. } = band;
        let weight = |vector: &&[f64]| match exponent(norm(vector.iter().copied())) {
            Some(largest) if dtype == Dtype::F32 => scale(1.0, (largest - F32_EXPONENT).max(-1022)),
            _ => 1.0,
        };
        let weights: Vec<_> = vectors.iter().map(weight).collect();
        let place = plan.allocate(buffer.device, dtype, 2 * vectors.len(), width);
        let target = place.rows(..vectors.len()).columns(..vectors[0].len());
        with_real!(dtype, T => {
            let mut values = Vec::with_capacity(target.height * target.width);
            for (vector, factor) in vectors.iter().zip(weights.iter().map(|weight| weight.recip())) {
                values.extend(vector.iter().map(|value| T::of(value * factor)));
            }
            plan.upload_values(values, target);
        });
        Self { weights, places: BTreeMap::from([(buffer.device, place)]), device: buffer.device }
    }

    /// Brings them to `device`, and gives them and their scratch there.
    pub fn visit(&mut self, plan: &mut Plan, device: usize) -> Result<[Region; 2], Error> {
        let here = self.places[&self.device];
        let allocate = || plan.allocate(device, here.dtype, here.height, here.width);
        let there = *self.places.entry(device).or_insert_with(allocate);
        if std::mem::replace(&mut self.device, device) != device {
            plan.send(here, &[there])?;
        }
        Ok([there.rows(..self.weights.len()), there.rows(self.weights.len()..)])
    }

    pub fn free(self, plan: &mut Plan) {
        self.places.into_values().for_each(|place| plan.free(place));
    }
}
