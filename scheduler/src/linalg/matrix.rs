//! A matrix whose bands of rows lie on several devices.

use super::arrival::Arrival;
use super::given::Given;
use crate::report::Error;
use crate::runtime::Plan;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::form::{Form, Half};
use rowband_core::internal::kernels::{convert::Convert, fill::Fill, unfold::Unfold};
use rowband_core::internal::layout::Region;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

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
        Self::with_stores(map, |device, height| {
            plan.allocate(device, dtype, height + spare_rows, width)
        })
    }

    /// A real one. `store` makes each band's, given its device and how many rows it has.
    fn with_stores(map: BandMap, mut store: impl FnMut(usize, usize) -> Region) -> Self {
        let band = |(rows, device): (Range<usize>, usize)| Band {
            store: store(device, rows.len()),
            rows,
            inverses: [None; 2],
        };
        Self::new(map.into_iter().map(band).collect(), false)
    }

    /// Uploads a matrix as it is stored, and has the devices make it plain and `f64`.
    pub fn upload(plan: &mut Plan, given: &Given, map: BandMap) -> Self {
        let Given { stored, order, form, .. } = given;
        let is_plain = given.is_plain();
        let room = Self::with_stores(map, |device, height| {
            plan.allocate_with(device, Dtype::F64, [height, *order], is_plain)
        });
        let matrix = Self { triangle: given.triangle(), is_complex: form.is_complex, ..room };
        for (index, source) in matrix.bands.iter().enumerate() {
            plan.begin(None, Some(index));
            let rows = source.rows.start / form.parts()..source.rows.end / form.parts();
            let bytes = Arc::new(stored.rows(rows.clone(), *order));
            if is_plain {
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
