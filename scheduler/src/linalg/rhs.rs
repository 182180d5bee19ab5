//! One system's right-hand sides. The user has them as columns, and refinement as vectors.

use crate::host::HostBuffer;
use crate::report::Error;
use crate::split::Landing;
use parking_lot::Mutex;
use rayon::prelude::*;
use rowband_core::internal::accuracy::refinement::MOST_POLISHED_RHS;
use rowband_core::internal::accuracy::{Stability, Standard, scaling::Scaling};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::element::Real;
use rowband_core::internal::form::Form;
use rowband_core::internal::with_real;
use std::sync::Arc;

/// The entries that make it worth waking another thread.
pub const ENTRIES_FOR_A_THREAD: usize = 1 << 15;

/// The side of the tiles that are transposed: one cache line of `f64`, and no more lines than a
/// cache has ways.
const TILE: usize = 8;

/// Some columns of B, and what is asked of their answers.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub rhs: &'a Rhs,
    pub columns: &'a [usize],
    pub scaling: Scaling<'a>,
    /// The most that the devices have room to refine at once.
    pub block: usize,
    /// The most that they can hold meanwhile.
    pub slab: usize,
    /// Work stops as soon as one answer ends up worse than this.
    pub least: Stability,
}

/// B, and what is asked of X, which is laid out like it.
pub struct Rhs {
    /// Reals, in the answer's precision.
    pub values: Array,
    pub order: usize,
    pub width: usize,
    pub form: Form,
    pub standard: Standard,
    /// The type that the user gave it in, and its place in a batch.
    pub dtype: Dtype,
    pub member: Option<usize>,
    /// A place for X on a device, if there is one that has not been used.
    pub landing: Mutex<Option<Arc<Landing>>>,
}

impl Rhs {
    /// Names its first entry that is not finite.
    pub fn check(&self) -> Result<(), Error> {
        let Some((at, value)) =
            with_real!(self.values.dtype(), T => first_non_finite::<T>(self.values.values()))
        else {
            return Ok(());
        };
        let row_length = self.width * self.form.parts();
        let column = at % row_length / (1 + usize::from(self.dtype.is_complex()));
        Err(Error::not_finite(1, "B", self.member, [at / row_length, column], value))
    }

    /// Whether it has so many columns that a block's survey is left to do the [`Self::check`].
    pub fn is_checked_late(&self) -> bool {
        self.width > MOST_POLISHED_RHS
    }

    /// Room for X.
    pub fn zeros(&self) -> Result<HostBuffer, Error> {
        Ok(HostBuffer::new(self.values.byte_len())?)
    }

    /// Writes some `columns` of B to `vectors`, one after another.
    pub fn gather(&self, columns: &[usize], vectors: &mut [f64]) {
        // Any look at a B on a device would fetch it.
        if !columns.is_empty() {
            with_real!(self.values.dtype(), T => self.gather_as::<T>(columns, vectors))
        }
    }

    fn gather_as<T: Real>(&self, columns: &[usize], vectors: &mut [f64]) {
        let Self { order, width, form, .. } = *self;
        let values = self.values.values::<T>();
        let groups = vectors.par_chunks_mut(TILE * order).zip(columns.par_chunks(TILE));
        groups.with_min_len(ENTRIES_FOR_A_THREAD / (TILE * order)).for_each(
            |(vectors, columns)| {
                for row in 0..order {
                    for (index, &column) in columns.iter().enumerate() {
                        vectors[index * order + row] =
                            values[form.rhs_index(row, column, width)].into();
                    }
                }
            },
        );
    }

    /// Writes some `columns` of X. `entry` takes a place among those, and a row.
    pub fn scatter(
        &self,
        x: &mut HostBuffer,
        columns: &[usize],
        entry: impl Fn(usize, usize) -> f64 + Sync,
    ) {
        scatter(x, self.values.dtype(), (self.form, self.width), columns, entry);
    }
}

/// [`Rhs::scatter`], for an X of this `form` and `width`, whose reals have the type `part`.
pub fn scatter(
    x: &mut HostBuffer,
    part: Dtype,
    (form, width): (Form, usize),
    columns: &[usize],
    entry: impl Fn(usize, usize) -> f64 + Sync,
) {
    let least = ENTRIES_FOR_A_THREAD / (TILE * columns.len().max(1));
    with_real!(part, T => {
        let tiles = x.values_mut::<T>().par_chunks_mut(TILE * width.max(1)).enumerate();
        tiles.with_min_len(least).for_each(|(tile, x)| {
            for (index, &column) in columns.iter().enumerate() {
                for row in 0..x.len() / width {
                    x[form.rhs_index(row, column, width)] = T::of(entry(index, tile * TILE + row));
                }
            }
        });
    })
}

fn first_non_finite<T: Real>(values: &[T]) -> Option<(usize, f64)> {
    values.par_chunks(ENTRIES_FOR_A_THREAD).enumerate().find_map_first(|(index, share)| {
        // With no early exit, the first look uses vector instructions.
        share.iter().fold(false, |found, &it| found | !it.into().is_finite()).then_some(())?;
        let at = share.iter().position(|&value| !value.into().is_finite())?;
        Some((index * ENTRIES_FOR_A_THREAD + at, share[at].into()))
    })
}
