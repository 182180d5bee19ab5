//! Gaussian elimination by row bands: A Q = L U.
//!
//! Pivots are taken along each row and columns are exchanged, so a search never leaves its band.
//! L holds the pivots, and U has a unit diagonal. A factored band's U keeps the order that its
//! columns had then; solves make up for that, one band's exchange at a time.
//!
//! A complex matrix has S A Q = L U, where the diagonal S holds the phases that make its pivots real.

mod elimination;
mod explicit;
mod panel;
#[cfg(test)]
mod tests;
mod window;

use super::blas::{self, Factor};
use super::factorisation::{Factorisation, Pivots};
use super::fetch::{diagonal, fetch};
use super::matrix::{Band, BandMatrix};
use super::placement::Placement;
use super::residence::Residence;
use super::substitution::Division;
use super::sweep::{Progress, sweep};
use super::vectors::Vectors;
use crate::report::Rung;
use crate::runtime::{Halt, Pending, Plan};
use elimination::{Elimination, exchange, origins};
use faer::c64;
use rowband_core::internal::accuracy::determinant::Determinant;
use rowband_core::internal::form::Half;
use rowband_core::internal::kernels::complex::Rotate;
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;

const L: Factor = Factor { half: Half::Lower, is_unit: false };
const U: Factor = Factor { half: Half::Upper, is_unit: true };

pub struct Lu {
    factors: BandMatrix,
    /// The most columns after a band's own that its exchanges reach.
    spill: usize,
    progress: Progress,
    /// Each device's word on whether it met a zero pivot. In `f32` that would prove nothing.
    zero_pivots: Vec<Pending>,
    /// By device. A real matrix has none.
    phases: BTreeMap<usize, Region>,
}

impl Lu {
    /// A band's part of `vectors` times S, or if `transposed` times S'.
    fn rotate(&self, plan: &mut Plan, band: &Band, vectors: Region, transposed: bool) {
        if let Some(&phases) = self.phases.get(&band.device()) {
            let [vectors, phases] = [vectors, phases].map(|it| it.columns(band.rows.clone()));
            plan.run(Rotate { vectors, phases, undoes: transposed });
        }
    }
}

/// Brings each owner's `phases` to where the factors rest, if those are out of core.
fn follow(
    plan: &mut Plan,
    phases: BTreeMap<usize, Region>,
    placement: &Placement,
) -> Result<BTreeMap<usize, Region>, Halt> {
    let Some((host, any)) = placement.resting_place.zip(phases.values().next()) else {
        return Ok(phases);
    };
    let all = plan.allocate(host, any.dtype, 1, any.width);
    for ((rows, _), owner) in placement.map_of_factors().into_iter().zip(&placement.owners) {
        plan.send(phases[owner].columns(rows.clone()), &[all.columns(rows)])?;
    }
    phases.into_values().for_each(|phases| plan.free(phases));
    Ok([(host, all)].into())
}

impl Factorisation for Lu {
    fn factor(plan: &mut Plan, a: &BandMatrix, placement: &Placement) -> Result<Self, Halt> {
        let residence = Residence::new(plan, a, placement);
        let mut elimination = Elimination::new(plan, &residence.working, placement);
        let (mut factors, progress) = sweep(plan, placement, residence, &mut elimination)?;
        elimination.settle(plan)?;
        blas::invert_diagonals(plan, &mut factors, &[L, U]);
        let flags = elimination.zero_pivots().filter(|_| placement.rung == Rung::F64);
        let zero_pivots = flags.map(|flag| plan.download(flag)).collect::<Result<_, _>>()?;
        let phases = follow(plan, elimination.phases(), placement)?;
        let spill = elimination.spill;
        elimination.free(plan);
        Ok(Self { factors, spill, progress, zero_pivots, phases })
    }

    fn finish(&mut self, plan: &mut Plan) -> Result<Pivots, Halt> {
        std::mem::take(&mut self.progress).follow(plan)?;
        let mut has_zero_pivot = false;
        for flag in self.zero_pivots.drain(..) {
            has_zero_pivot |= plan.receive(flag)?.values_mut::<u32>()[0] != 0;
        }
        Ok(if has_zero_pivot { Pivots::Zero } else { Pivots::Sound })
    }

    fn first_band(&self) -> Region {
        self.factors.bands[0].store
    }

    /// As rows, A x = b is x = b S' / L' / U' Q', and the transposed solve is x = b Q / U / L S.
    fn solve(&self, plan: &mut Plan, vectors: &mut Vectors, transposed: bool) -> Result<(), Halt> {
        let by = |factor| Division {
            matrix: &self.factors,
            factor,
            transposed: !transposed,
            spill: self.spill,
        };
        let nothing = |_: &mut Plan, _: &Band, _| ();
        let permute =
            |plan: &mut Plan, band: &Band, it| plan.run(exchange(&band.upper(), it, !transposed));
        let rotate = |plan: &mut Plan, band: &Band, it| self.rotate(plan, band, it, !transposed);
        if transposed {
            by(U).run(plan, vectors, permute, nothing)?;
            by(L).run(plan, vectors, nothing, nothing)?;
            // Only now, since a device still works with its bands' answers after their turn.
            for &device in self.phases.keys() {
                let [x, _] = vectors.visit(plan, device)?;
                self.factors.bands_on(device).for_each(|band| rotate(plan, band, x));
            }
            Ok(())
        } else {
            by(L).run(plan, vectors, rotate, nothing)?;
            Ok(by(U).run(plan, vectors, nothing, permute)?)
        }
    }

    /// det L det Q det S. The even rows are those of A's conjugate, so S is not inverted.
    fn determinant(&self, plan: &mut Plan) -> Result<Determinant, Halt> {
        let bands = &self.factors.bands;
        let parts = 1 + usize::from(self.factors.is_complex);
        let all = fetch(plan, bands.iter().map(origins))?;
        let signs = all.iter().zip(bands).map(|(it, band)| sign(it, band.rows.len(), parts));
        let phases = self.fetch_phases(plan)?;
        let phases = phases.chunks(2).map(|phase| c64::new(phase[0], phase[1]));
        Ok(Determinant::of(diagonal(plan, &self.factors)?).times(signs).times(phases))
    }

    fn stabilise(&mut self, plan: &mut Plan) -> bool {
        self.factors.free_inverses(plan)
    }

    fn free(self: Box<Self>, plan: &mut Plan) {
        self.phases.into_values().for_each(|phases| plan.free(phases));
        self.factors.free(plan);
    }
}

/// The sign of an exchange of columns that have so many `parts`. Only the `origins` that the exchange of
/// so many `pivots` reads are followed, since only those have been checked by a solve.
fn sign(origins: &[f64], pivots: usize, parts: usize) -> f64 {
    let origins = origins.iter().step_by(parts);
    let mut unvisited = Vec::from_iter(origins.map(|&origin| Some(origin as usize / parts)));
    let mut swaps = 0;
    for start in 0..pivots / parts {
        let mut column = start;
        while let Some(origin) = unvisited.get_mut(column).and_then(Option::take) {
            swaps += usize::from(origin != start);
            column = origin;
        }
    }
    if swaps.is_multiple_of(2) { 1.0 } else { -1.0 }
}
