//! Some columns of B on a device, laid out as the user has them. X takes their place.

use crate::host::HostBuffer;
use crate::linalg::rhs::Rhs;
use crate::runtime::{Fault, Halt, Plan};
use crate::split::Landing;
use rayon::prelude::*;
use rowband_core::internal::accuracy::scaling::Scaling;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::kernels::sides::{Sides, Spread, Survey, Turn};
use rowband_core::internal::layout::Region;
use std::ops::Range;
use std::sync::Arc;

/// How one column of B is scaled.
#[derive(Clone, Copy)]
pub struct Scale {
    /// The power of two that divides it, beside the rows' own.
    pub shift: i32,
    /// Its norm afterwards.
    pub norm: f64,
}

pub struct Slab<'a> {
    pub rhs: &'a Rhs,
    pub scaling: Scaling<'a>,
    pub columns: Range<usize>,
    stored: Region,
    /// A row of the powers of two that scale b, and one of those that give x the user's units.
    exponents: Region,
    scales: Vec<Scale>,
}

impl<'a> Slab<'a> {
    /// Puts some `columns` beside A, and finds their scales.
    pub fn upload(
        plan: &mut Plan,
        device: usize,
        rhs: &'a Rhs,
        scaling: Scaling<'a>,
        columns: Range<usize>,
    ) -> Result<Self, Halt> {
        let parts = rhs.form.parts();
        let stored =
            plan.allocate(device, rhs.values.dtype(), rhs.order / parts, columns.len() * parts);
        let exponents = plan.allocate(device, Dtype::I32, 2, rhs.order);
        let mut slab = Self { rhs, scaling, columns, stored, exponents, scales: Vec::new() };
        let values =
            if slab.is_whole() { rhs.values.clone() } else { rhs.values.gather(slab.runs()) };
        plan.upload_from(Arc::new(values), stored);
        let divisors = scaling.rows.iter().chain(scaling.columns);
        plan.upload_values(divisors.map(|exponent| -exponent).collect(), exponents);
        slab.scales = slab.survey(plan)?;
        Ok(slab)
    }

    fn survey(&self, plan: &mut Plan) -> Result<Vec<Scale>, Halt> {
        let device = self.stored.buffer.device;
        let spreads = plan.allocate(device, Dtype::U32, self.columns.len(), 2);
        plan.run(Survey { sides: self.sides(self.columns.clone(), true), spreads });
        let pending = plan.download(spreads)?;
        plan.free(spreads);
        let mut spreads = plan.receive(pending)?;
        let spreads = spreads.values_mut::<Spread>();
        if !spreads.iter().all(|spread| spread.is_finite()) {
            self.rhs.check()?;
            let error = DeviceError::Refused("it misread the right-hand sides".into());
            return Err(Halt::Fault(Fault { device, error }));
        }
        let scale = |spread: &Spread| {
            let shift = self.scaling.shift(spread.exponents().unwrap_or_default());
            Scale { shift, norm: spread.norm(shift) }
        };
        Ok(spreads.iter().map(scale).collect())
    }

    pub fn is_whole(&self) -> bool {
        self.columns.len() == self.rhs.width
    }

    /// Its part of each row, among the reals of B.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let Rhs { width, form, .. } = *self.rhs;
        let starts = (0..self.stored.height).map(move |row| row * width + self.columns.start);
        starts.map(move |at| at * form.parts()..at * form.parts() + self.stored.width)
    }

    /// Those of some of its columns, counted as in B.
    pub fn scales(&self, columns: Range<usize>) -> &[Scale] {
        &self.scales[columns.start - self.columns.start..][..columns.len()]
    }

    fn sides(&self, columns: Range<usize>, is_b: bool) -> Sides {
        let parts = self.rhs.form.parts();
        let from_first = self.stored.columns((columns.start - self.columns.start) * parts..);
        Sides {
            stored: from_first.columns(..columns.len() * parts),
            parts,
            exponents: if is_b { self.exponents.rows(..1) } else { self.exponents.rows(1..) },
        }
    }

    /// Fills the rows of `b` with some scaled columns.
    pub fn read(&self, plan: &mut Plan, columns: Range<usize>, b: Region) {
        self.turn(plan, columns, b, true);
    }

    /// Puts their answers, the rows of `x`, in their place.
    pub fn write(&self, plan: &mut Plan, columns: Range<usize>, x: Region) {
        self.turn(plan, columns, x, false);
    }

    fn turn(&self, plan: &mut Plan, columns: Range<usize>, vectors: Region, is_inward: bool) {
        let sign = if is_inward { -1 } else { 1 };
        let shifts = plan.allocate(vectors.buffer.device, Dtype::I32, 1, columns.len());
        let scales = self.scales(columns.clone()).iter();
        plan.upload_values(scales.map(|scale| sign * scale.shift).collect(), shifts);
        plan.run(Turn { sides: self.sides(columns, is_inward), vectors, shifts, is_inward });
        plan.free(shifts);
    }

    /// Gives all of X, unless it lies on another device than the `landing`.
    pub fn land(&self, plan: &mut Plan, landing: &Arc<Landing>) -> Result<Option<Array>, Halt> {
        plan.download_into(self.stored, landing, 0);
        plan.drain()?;
        Ok(landing.bytes().cloned())
    }

    /// Brings its columns of X to the host.
    pub fn download(&self, plan: &mut Plan, x: &mut HostBuffer) -> Result<(), Halt> {
        let pending = plan.download(self.stored)?;
        let answers = plan.receive(pending)?;
        if self.is_whole() {
            *x = answers;
            return Ok(());
        }
        let entry = self.rhs.form.parts() * self.stored.dtype.size();
        let own = self.columns.start * entry..self.columns.end * entry;
        let rows = x.values_mut::<u8>().par_chunks_mut(self.rhs.width * entry);
        rows.zip(answers.as_ref().par_chunks(own.len()))
            .for_each(|(row, answers)| row[own.clone()].copy_from_slice(answers));
        Ok(())
    }

    pub fn free(self, plan: &mut Plan) {
        [self.stored, self.exponents].into_iter().for_each(|region| plan.free(region));
    }
}
