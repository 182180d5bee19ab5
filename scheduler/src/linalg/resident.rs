//! Solves and residuals with factors and a matrix that lie on devices.
//!
//! Vectors are rows, so a solve multiplies from the right by transposed factors. They travel from
//! each band's owner to the next.

use super::blocks::{run_abreast, trsm};
use super::factor::Band;
use super::placement::distinct;
use super::refine::{Estimate, Factors};
use super::system::KeptBand;
use crate::report::Error;
use crate::runtime::{Halt, Pending, Plan};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::element::Real;
use rowband_core::internal::kernels::convert::Convert;
use rowband_core::internal::kernels::product::{Product, THIN};
use rowband_core::internal::kernels::substitute::Triangle;
use rowband_core::internal::layout::Region;
use rowband_core::internal::with_real;
use std::collections::BTreeMap;

/// Factors, with the matrix that they came from.
pub struct Resident<'a> {
    plan: &'a mut Plan,
    kept: &'a [KeptBand],
    bands: &'a [Band],
    announced: Option<Pending>,
}

/// Vectors on their way through the factors.
struct Journey {
    /// For each device, `count` rows that start and end a solve, and `count` for its middle.
    places: BTreeMap<usize, Region>,
    device: usize,
    count: usize,
}

impl Journey {
    /// Brings the vectors to `device`, and gives the outer and the middle rows there.
    fn visit(&mut self, plan: &mut Plan, device: usize) -> Result<(Region, Region), Error> {
        let here = self.places[&self.device];
        let there = *self
            .places
            .entry(device)
            .or_insert_with(|| plan.allocate(device, here.dtype, here.height, here.width));
        if std::mem::replace(&mut self.device, device) != device {
            plan.send(here, &[there])?;
        }
        Ok((there.rows(..self.count), there.rows(self.count..)))
    }

    fn end(self, plan: &mut Plan) {
        self.places.into_values().for_each(|place| plan.free(place));
    }
}

impl<'a> Resident<'a> {
    pub fn new(plan: &'a mut Plan, kept: &'a [KeptBand], bands: &'a [Band]) -> Self {
        Self { plan, kept, bands, announced: None }
    }

    fn order(&self) -> usize {
        self.kept[0].entries.width
    }

    /// Records the solve for `vectors`. Its answers end in the journey's outer rows.
    fn record_solve(&mut self, vectors: &[f64], transposed: bool) -> Result<Journey, Error> {
        let (order, first) = (self.order(), &self.bands[0]);
        let (count, device, Region { dtype, width, .. }) =
            (vectors.len() / order, first.device(), first.store);
        let place = self.plan.allocate(device, dtype, 2 * count, width);
        with_real!(dtype, T => {
            self.plan.upload_values(vectors.iter().map(|&value| T::of(value)).collect(), place.rows(..count).columns(..order));
        });
        let mut journey = Journey { places: BTreeMap::from([(device, place)]), device, count };
        let (plan, bands) = (&mut *self.plan, self.bands);
        let subtract = |plan: &mut Plan, result: Region, left: Region, right: Region| {
            if !right.is_empty() {
                plan.run(Product::subtract(result, left, right));
            }
        };
        for band in bands {
            let (outer, middle) = journey.visit(plan, band.device())?;
            let (own, before, after) = (band.rows.clone(), ..band.rows.start, band.rows.end..);
            if transposed {
                // y U = b Q
                plan.run(band.exchange(outer, false));
                divide_by_diagonal(plan, band, Half::Upper, false, outer, middle);
                subtract(
                    plan,
                    outer.columns(after.clone()),
                    middle.columns(own),
                    band.entries().columns(after),
                );
            } else {
                // L y = b
                subtract(
                    plan,
                    outer.columns(own),
                    middle.columns(before),
                    band.entries().columns(before).transposed(),
                );
                divide_by_diagonal(plan, band, Half::Lower, true, outer, middle);
            }
        }
        for band in bands.iter().rev() {
            let (outer, middle) = journey.visit(plan, band.device())?;
            let (own, before, after) = (band.rows.clone(), ..band.rows.start, band.rows.end..);
            if transposed {
                // x L = y
                divide_by_diagonal(plan, band, Half::Lower, false, middle, outer);
                subtract(
                    plan,
                    middle.columns(before),
                    outer.columns(own),
                    band.entries().columns(before),
                );
            } else {
                // U z = y, and x = Q z
                subtract(
                    plan,
                    middle.columns(own),
                    outer.columns(after.clone()),
                    band.entries().columns(after).transposed(),
                );
                divide_by_diagonal(plan, band, Half::Upper, true, middle, outer);
                plan.run(band.exchange(outer, true));
            }
        }
        Ok(journey)
    }

    /// Records `residuals` -= `answers` A', over the bands on the device that holds both.
    fn record_residuals(&mut self, answers: Region, residuals: Region) {
        // A tiled product adds its terms one by one. In pieces, their rounding stays negligible.
        let order = self.order();
        let depth =
            if answers.height <= THIN { order } else { order.div_ceil(8).next_multiple_of(16) };
        for start in (0..order).step_by(depth) {
            let terms = start..order.min(start + depth);
            for band in
                self.kept.iter().filter(|band| band.entries.buffer.device == answers.buffer.device)
            {
                let (result, right) = (
                    residuals.columns(band.rows.clone()),
                    band.entries.columns(terms.clone()).transposed(),
                );
                self.plan.run(Product::subtract(result, answers.columns(terms.clone()), right));
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Half {
    Lower,
    Upper,
}

/// In the band's own columns, `to` = `from` times the inverse of a triangle of its diagonal block.
fn divide_by_diagonal(
    plan: &mut Plan,
    band: &Band,
    half: Half,
    transposed: bool,
    from: Region,
    to: Region,
) {
    let (from, to) = (from.columns(band.rows.clone()), to.columns(band.rows.clone()));
    if let Some(inverses) = band.inverses {
        let inverse = inverses[half as usize];
        return plan.run(Product::assign(
            to,
            from,
            if transposed { inverse.transposed() } else { inverse },
        ));
    }
    let triangle = [Triangle::lower, Triangle::upper][half as usize](band.diagonal());
    plan.run(Convert::copy(from, to));
    run_abreast(plan, [trsm(to, if transposed { triangle.transposed() } else { triangle })]);
}

impl Factors for Resident<'_> {
    fn announce(&mut self, vector: &[f64], transposed: bool) -> Result<(), Halt> {
        let mut journey = self.record_solve(vector, transposed)?;
        let (answer, _) = journey.visit(self.plan, journey.device)?;
        self.announced = Some(self.plan.download(answer.columns(..vector.len()))?);
        journey.end(self.plan);
        Ok(())
    }

    fn solve(&mut self, vector: &mut [f64], transposed: bool) -> Result<(), Halt> {
        if self.announced.is_none() {
            self.announce(vector, transposed)?;
        }
        let mut answer =
            self.plan.receive(self.announced.take().expect("it was just announced"))?;
        with_real!(self.bands[0].store.dtype, T => widen(answer.values_mut::<T>(), vector));
        Ok(())
    }

    fn improve(
        &mut self,
        sides: &[f64],
        answers: &mut [f64],
        residuals: &mut [f64],
        estimate: Option<&mut Estimate>,
    ) -> Result<(), Halt> {
        let (order, count) = (self.order(), sides.len() / self.order());
        let keepers =
            distinct(&self.kept.iter().map(|band| band.entries.buffer.device).collect::<Vec<_>>());
        // Each keeper has x, and below it b, which becomes the residual in that keeper's columns.
        let tables: Vec<_> = keepers
            .iter()
            .map(|&keeper| self.plan.allocate(keeper, Dtype::F64, 2 * count, order))
            .collect();
        tables
            .iter()
            .for_each(|&table| self.plan.upload_values([&*answers, sides].concat(), table));

        let mut journey = self.record_solve(residuals, false)?;
        let corrections = keepers
            .iter()
            .map(|&keeper| Ok(journey.visit(self.plan, keeper)?.0))
            .collect::<Result<Vec<_>, Error>>()?;
        let mut pending = Vec::new();
        for (&table, correction) in tables.iter().zip(corrections) {
            self.plan.run(Convert::add(correction.columns(..order), table.rows(..count)));
            self.record_residuals(table.rows(..count), table.rows(count..));
            pending.push(self.plan.download(table)?);
            self.plan.free(table);
        }
        journey.end(self.plan);
        if let Some(estimate) = estimate {
            for &keeper in &keepers {
                self.plan.flush(keeper);
            }
            estimate.advance(self)?;
        }

        for (keeper, pending) in keepers.into_iter().zip(pending) {
            let mut table = self.plan.receive(pending)?;
            let (improved, new_residuals) = table.values_mut::<f64>().split_at(count * order);
            answers.copy_from_slice(improved);
            for band in self.kept.iter().filter(|band| band.entries.buffer.device == keeper) {
                for (residual, new) in residuals.chunks_mut(order).zip(new_residuals.chunks(order))
                {
                    residual[band.rows.clone()].copy_from_slice(&new[band.rows.clone()]);
                }
            }
        }
        Ok(())
    }
}

fn widen<T: Real>(from: &[T], to: &mut [f64]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into());
}
