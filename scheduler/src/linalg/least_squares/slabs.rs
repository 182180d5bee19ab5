//! A tall matrix T in slabs of rows on several devices, and its products.
//!
//! Vectors are rows. A short one has an entry for each column of T, and lies on the host. A long one has
//! an entry for each row, and lies in pieces beside the slabs.

use super::layout::{BLOCK, Layout, abreast};
use super::problem::Problem;
use crate::linalg::blas::trsm;
use crate::linalg::fetch::fetch;
use crate::report::Error;
use crate::runtime::{Halt, Plan};
use faer::{Mat, MatRef};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernels::substitute::Triangle;
use rowband_core::internal::kernels::{convert::Convert, pivot_round::STRIP, product::Product};
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

struct Slab {
    rows: Range<usize>,
    entries: Region,
    /// Its piece of each long vector.
    vectors: Region,
}

pub struct Slabs {
    by_device: BTreeMap<usize, Vec<Slab>>,
    home: usize,
    shape: (usize, usize),
    sides: usize,
    /// T, until it has been uploaded.
    source: Option<Array>,
}

impl Slabs {
    /// Makes room for T, and for long vectors of zeros.
    pub fn new(plan: &mut Plan, layout: &Layout, problem: &Problem) -> Self {
        let shape = problem.shape;
        let sides = problem.b().ncols();
        let mut by_device = BTreeMap::<_, Vec<_>>::new();
        for (rows, device) in layout.slabs.iter().cloned() {
            let entries = plan.allocate(device, Dtype::F64, rows.len(), shape.1);
            let vectors = plan.allocate(device, Dtype::F64, sides, rows.len());
            by_device.entry(device).or_default().push(Slab { rows, entries, vectors });
        }
        Self { by_device, home: layout.home(), shape, sides, source: Some(problem.entries.clone()) }
    }

    fn all(&self) -> impl Iterator<Item = &Slab> {
        self.by_device.values().flatten()
    }

    /// The upper triangle of T' T, which the caller frees. The first call uploads T as it goes.
    pub fn gram(&mut self, plan: &mut Plan) -> Result<Region, Error> {
        let short = self.shape.1;
        let source = self.source.take();
        self.sum(plan, (short, short), |plan, wave, sums| {
            for (source, Slab { rows, entries, .. }) in source.iter().cycle().zip(wave) {
                match source.rows(rows.clone(), short) {
                    rows if rows.is_resident() => plan.upload_from(Arc::new(rows), *entries),
                    rows => plan.upload_beside(Arc::new(rows), *entries),
                }
            }
            let abreast = wave.len() * short.div_ceil(BLOCK);
            for (slab, sum) in wave.iter().zip(sums) {
                for top in (0..short).step_by(BLOCK) {
                    let rows = top..short.min(top + BLOCK);
                    let left = slab.entries.columns(rows.clone()).transposed();
                    let result = sum.rows(rows).columns(top..);
                    let product = Product::subtract(result, left, slab.entries.columns(top..));
                    plan.run(Product { abreast, ..product });
                }
            }
        })
    }

    /// T' times the long vectors, as columns.
    pub fn shorten(&self, plan: &mut Plan) -> Result<Mat<f64>, Halt> {
        let total = self.sum(plan, (self.sides, self.shape.1), |plan, wave, sums| {
            for (slab, &sum) in wave.iter().zip(sums) {
                let product = Product::subtract(sum, slab.vectors, slab.entries);
                plan.run(Product { abreast: wave.len(), ..product });
            }
        })?;
        let shorts = fetch(plan, [total])?.concat();
        plan.free(total);
        Ok(MatRef::from_column_major_slice(&shorts, self.shape.1, self.sides).to_owned())
    }

    /// A sum over the slabs, on the home device. `subtract` takes the terms of a wave of slabs from as
    /// many results, so that they can run side by side.
    fn sum(
        &self,
        plan: &mut Plan,
        (height, width): (usize, usize),
        subtract: impl Fn(&mut Plan, &[Slab], &[Region]),
    ) -> Result<Region, Error> {
        let mut shares = Vec::new();
        for (&device, slabs) in &self.by_device {
            let count = abreast(height * width).min(slabs.len());
            let sums = Vec::from_iter(
                (0..count).map(|_| plan.allocate(device, Dtype::F64, height, width)),
            );
            slabs.chunks(count).for_each(|wave| subtract(plan, wave, &sums));
            for &sum in &sums[1..] {
                plan.run(Convert::sum(sum, sums[0]));
                plan.free(sum);
            }
            shares.push(sums[0]);
        }
        let [total, signs] = [(height, width), (1, height)]
            .map(|it| plan.allocate(self.home, Dtype::F64, it.0, it.1));
        plan.upload_values(vec![-1.0; height], signs);
        for mut share in shares {
            if share.buffer.device != self.home {
                let copy = plan.allocate(self.home, Dtype::F64, height, width);
                plan.send(share, &[copy])?;
                plan.free(std::mem::replace(&mut share, copy));
            }
            plan.run(Convert::add(signs, share, total));
            plan.free(share);
        }
        plan.free(signs);
        Ok(total)
    }

    /// Takes T times each of the columns `shorts` from its long vector.
    pub fn subtract(&self, plan: &mut Plan, shorts: MatRef<f64>) {
        for (&device, slabs) in &self.by_device {
            let left = upload_columns(plan, device, shorts);
            for slab in slabs {
                let product = Product::subtract(slab.vectors, left, slab.entries.transposed());
                plan.run(Product { abreast: slabs.len(), ..product });
            }
            plan.free(left);
        }
    }

    /// T = T / R, by substitution, which keeps T R what it was to within rounding.
    pub fn divide(&self, plan: &mut Plan, r: MatRef<f64>) {
        let short = self.shape.1;
        let padded = short.next_multiple_of(STRIP);
        let entry = |column, row| {
            if short > usize::max(row, column) {
                r[(row, column)]
            } else {
                f64::from(row == column)
            }
        };
        let transposed = Mat::from_fn(padded, padded, entry);
        for (&device, slabs) in &self.by_device {
            let square = upload_columns(plan, device, transposed.as_ref());
            let room = plan.allocate(device, Dtype::F64, slabs[0].rows.len(), padded);
            for slab in slabs {
                let rows = room.rows(..slab.rows.len());
                plan.run(Convert::copy(slab.entries, rows.columns(..short)));
                trsm(plan, [(rows, Triangle { square, is_lower: false, is_unit: false })]);
                plan.run(Convert::copy(rows.columns(..short), slab.entries));
            }
            [square, room].into_iter().for_each(|region| plan.free(region));
        }
    }

    /// Sets the long vectors to some `columns`.
    pub fn load(&self, plan: &mut Plan, columns: MatRef<f64>) {
        for slab in self.all() {
            plan.upload_values(flatten(columns.get(slab.rows.clone(), ..)), slab.vectors);
        }
    }

    /// Waits for the long vectors, as columns.
    pub fn unload(&self, plan: &mut Plan) -> Result<Mat<f64>, Halt> {
        let mut columns = Mat::zeros(self.shape.0, self.sides);
        for (slab, piece) in self.all().zip(fetch(plan, self.all().map(|slab| slab.vectors))?) {
            let piece = MatRef::from_column_major_slice(&piece, slab.rows.len(), self.sides);
            columns.get_mut(slab.rows.clone(), ..).copy_from(piece);
        }
        Ok(columns)
    }
}

/// Some columns, one after another.
pub fn flatten(columns: MatRef<f64>) -> Vec<f64> {
    columns.col_iter().flat_map(|column| column.iter().copied()).collect()
}

/// Puts `columns` on a device, as rows.
fn upload_columns(plan: &mut Plan, device: usize, columns: MatRef<f64>) -> Region {
    let rows = plan.allocate(device, Dtype::F64, columns.ncols(), columns.nrows());
    plan.upload_values(flatten(columns), rows);
    rows
}
