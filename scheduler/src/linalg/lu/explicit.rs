//! What it takes to hand the factors out, and not only to solve with them.

use super::elimination::{exchange, origins};
use super::{Lu, U};
use crate::linalg::blas;
use crate::linalg::fetch::fetch;
use crate::linalg::matrix::Band;
use crate::linalg::vectors::Vectors;
use crate::report::Error;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::layout::Region;

impl Lu {
    pub fn bands(&self) -> &[Band] {
        &self.factors.bands
    }

    /// For each band of factors in `f64`, the column of A that each of its columns belongs to, unless a
    /// device names one that is not there.
    pub fn orders(&self, plan: &mut Plan) -> Result<Option<Vec<Vec<usize>>>, Halt> {
        let parts = 1 + usize::from(self.factors.is_complex);
        let mut order = Vec::from_iter(0..self.factors.order() / parts);
        let mut orders = Vec::new();
        for origins in fetch(plan, self.bands().iter().map(origins))? {
            let before = order.split_off(order.len() - origins.len() / parts);
            for &origin in origins.iter().step_by(parts) {
                let Some(&column) = before.get(origin as usize / parts) else { return Ok(None) };
                order.push(column);
            }
            orders.push(order.clone());
        }
        Ok(Some(orders))
    }

    /// The parts of each row's phase, if the matrix is complex.
    pub fn fetch_phases(&self, plan: &mut Plan) -> Result<Vec<f64>, Halt> {
        let own = |band: &Band| Some(self.phases.get(&band.device())?.columns(band.rows.clone()));
        Ok(fetch(plan, self.bands().iter().filter_map(own))?.concat())
    }

    /// The rows of L that `vectors` would get as further rows of A: `vectors` Q / U.
    pub fn multipliers(&self, plan: &mut Plan, vectors: &mut Vectors) -> Result<Region, Error> {
        for band in self.bands() {
            let [rows, lower] = vectors.visit(plan, band.device())?;
            plan.run(exchange(&band.upper(), rows, false));
            blas::substitute(plan, band, U, false, [rows, lower], 0);
        }
        Ok(vectors.visit(plan, vectors.device)?[1])
    }
}
