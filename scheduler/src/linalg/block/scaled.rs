//! A block on its way between the user's columns and the devices' rows.

use crate::host::HostBuffer;
use crate::linalg::rhs::Rhs;
use crate::report::Error;
use rayon::prelude::*;
use rowband_core::internal::accuracy::{norm_of, scaling::Scaling};

/// Some columns of the equilibrated B or X, one after another on the host.
pub struct Scaled<'a> {
    pub columns: &'a [usize],
    /// Each scaled b's shift and norm.
    pub scales: Vec<(i32, f64)>,
    pub vectors: HostBuffer,
}

impl<'a> Scaled<'a> {
    pub fn gather(
        rhs: &Rhs,
        scaling: Scaling,
        columns: &'a [usize],
        spare: Option<HostBuffer>,
    ) -> Result<Self, Error> {
        let length = columns.len() * rhs.order;
        let mut vectors = spare.map_or_else(|| HostBuffer::new(length * size_of::<f64>()), Ok)?;
        let values = &mut vectors.values_mut()[..length];
        rhs.gather(columns, values);
        let scale = |b: &mut [f64]| (scaling.scale_rhs(b), norm_of(b));
        let scales = values.par_chunks_mut(rhs.order).map(scale).collect();
        Ok(Self { columns, scales, vectors })
    }

    /// Gives its memory back.
    pub fn scatter(mut self, rhs: &Rhs, scaling: Scaling, x: &mut HostBuffer) -> HostBuffer {
        let answers = &*self.vectors.values_mut::<f64>();
        rhs.scatter(x, self.columns, |at, row| {
            scaling.unscale(answers[at * rhs.order + row], row, self.scales[at].0)
        });
        self.vectors
    }
}
