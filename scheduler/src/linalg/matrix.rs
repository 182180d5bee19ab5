//! A matrix whose bands of rows lie on several devices, and vectors that travel among those.

use super::arrival::Arrival;
use super::given::Given;
use crate::report::Error;
use crate::runtime::Plan;
use rowband_core::internal::accuracy::{exponent, norm_of, scale};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::element::Real;
use rowband_core::internal::form::{Form, Half};
use rowband_core::internal::kernels::{convert::Convert, fill::Fill, unfold::Unfold};
use rowband_core::internal::layout::Region;
use rowband_core::internal::with_real;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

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
    pub inverses: [Option<Region>; 2],
}

impl Band {
    pub fn device(&self) -> usize {
        self.store.buffer.device
    }

    pub fn entries(&self) -> Region {
        self.store.rows(..self.rows.len())
    }

    /// Some of its rows, counted as in the whole matrix.
    pub fn part(&self, rows: Range<usize>) -> Region {
        self.store.rows(rows.start - self.rows.start..rows.end - self.rows.start)
    }

    pub fn diagonal(&self) -> Region {
        self.entries().columns(self.rows.clone())
    }

    pub fn upper(&self) -> Upper {
        Upper { rows: self.rows.clone(), store: self.store.columns(self.rows.start..) }
    }
}

/// A factored band from its diagonal on, which is all that the bands below it need.
pub struct Upper {
    pub rows: Range<usize>,
    pub store: Region,
}

impl Upper {
    pub fn spare_row(&self) -> Region {
        self.store.rows(self.rows.len()..)
    }

    /// Its entries from a column on, counted as in the whole matrix.
    pub fn entries_from(&self, column: usize) -> Region {
        self.store.rows(..self.rows.len()).columns(column - self.rows.start..)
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
    /// The triangle outside which it is all zeros, if it is known to have one.
    pub triangle: Option<Half>,
    /// Whether it is the real form of a complex matrix.
    pub is_complex: bool,
    /// What scales each band before it is first copied, if they are still on their way.
    pub arrival: Option<Arrival>,
}

impl BandMatrix {
    pub fn new(bands: Vec<Band>, is_complex: bool) -> Self {
        Self { bands, triangle: None, is_complex, arrival: None }
    }

    /// It is square, or as wide as `width` if that is more.
    pub fn zeros(
        plan: &mut Plan,
        dtype: Dtype,
        map: BandMap,
        spare_rows: usize,
        width: usize,
    ) -> Self {
        let width = width.max(map.iter().map(|(rows, _)| rows.len()).sum());
        let band = |(rows, device): (Range<usize>, usize)| Band {
            store: plan.allocate(device, dtype, rows.len() + spare_rows, width),
            rows,
            inverses: [None; 2],
        };
        Self::new(map.into_iter().map(band).collect(), false)
    }

    /// Uploads a matrix as it is stored, and has the devices make it plain and `f64`.
    pub fn upload(plan: &mut Plan, given: &Given, map: BandMap) -> Self {
        let Given { stored, order, form, .. } = given;
        let zeros = Self::zeros(plan, Dtype::F64, map, 0, given.order);
        let matrix = Self { triangle: given.triangle(), is_complex: form.is_complex, ..zeros };
        for (index, source) in matrix.bands.iter().enumerate() {
            plan.begin(None, Some(index));
            let rows = source.rows.start / form.parts()..source.rows.end / form.parts();
            let bytes = Arc::new(stored.rows(rows.clone(), *order));
            if stored.dtype() == Dtype::F64 && *form == Form::default() {
                plan.upload_from(bytes, source.store);
                continue;
            }
            let mut copies = BTreeMap::new();
            for (band, columns) in matrix.blocks_stored_as(source, *form) {
                let stored = *copies.entry(band.device()).or_insert_with(|| {
                    let copy = plan.allocate(band.device(), stored.dtype(), rows.len(), *order);
                    plan.upload_from(bytes.clone(), copy);
                    copy
                });
                let top = band.rows.start;
                let left = columns.start;
                let target = band.store.columns(columns);
                plan.run(Unfold { form: *form, stored, first: rows.start, target, top, left });
            }
            for (device, copy) in copies {
                plan.free(copy);
                plan.flush(device);
            }
        }
        matrix
    }

    /// Each band with its columns that may come from the stored rows in the place of `source`.
    fn blocks_stored_as(&self, source: &Band, form: Form) -> Vec<(&Band, Range<usize>)> {
        let has_rows = !form.is_transposed || form.is_hermitian;
        let has_columns = form.is_transposed || form.is_hermitian;
        let columns = |band: &Band| match has_rows && band.rows == source.rows {
            true => Some(0..self.order()),
            false => has_columns.then(|| source.rows.clone()),
        };
        self.bands.iter().filter_map(|band| Some((band, columns(band)?))).collect()
    }

    /// A copy to be factored, with bands that start at the same rows. Where `map` has more rows, it
    /// is extended by an identity.
    pub fn copy(&self, plan: &mut Plan, dtype: Dtype, map: BandMap) -> Result<Self, Error> {
        let copy = self.room_for_copy(plan, dtype, map);
        self.copy_into(plan, &copy.bands, &Vec::from_iter(0..self.bands.len())).map(|()| copy)
    }

    /// Such a copy, still all zeros.
    pub fn room_for_copy(&self, plan: &mut Plan, dtype: Dtype, map: BandMap) -> Self {
        Self { is_complex: self.is_complex, ..Self::zeros(plan, dtype, map, 1, self.order()) }
    }

    /// Fills `some` of its bands.
    pub fn copy_into(&self, plan: &mut Plan, copy: &[Band], some: &[usize]) -> Result<(), Error> {
        let order = self.order();
        let bands = Vec::from_iter(some.iter().map(|&index| &self.bands[index]));
        if let Some(arrival) = &self.arrival {
            arrival.scale(plan, &Vec::from_iter(bands.iter().map(|it| (it.store, it.rows.start))));
        }
        for (from, to) in bands.into_iter().zip(some.iter().map(|&index| &copy[index])) {
            let target = to.store.rows(..from.rows.len()).columns(..order);
            if from.device() == to.device() {
                plan.run(Convert::copy(from.entries(), target));
            } else {
                let converted = plan.allocate(from.device(), target.dtype, target.height, order);
                plan.run(Convert::copy(from.entries(), converted));
                plan.send_beside(converted, &[target])?;
                plan.free(converted);
            }
            if to.rows.end > order {
                let corner = to.entries().rows(from.rows.len()..).columns(order..);
                plan.run(Fill::ones_on_diagonal(corner));
            }
        }
        Ok(())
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
        let inverses = self.bands.iter_mut().flat_map(|band| std::mem::take(&mut band.inverses));
        inverses.flatten().map(|inverse| plan.free(inverse)).count() > 0
    }

    pub fn free(mut self, plan: &mut Plan) {
        self.free_inverses(plan);
        self.bands.iter().for_each(|band| plan.free(band.store));
    }
}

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
