//! The steps of LU's sweep.

use super::panel::{Search, Workspace};
use super::window::{self, Attempt};
use crate::linalg::blas::{gemm, trsm};
use crate::linalg::matrix::{Band, BandMatrix, Upper};
use crate::linalg::placement::Placement;
use crate::linalg::sweep::Steps;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::kernels::substitute::Triangle;
use rowband_core::internal::kernels::{exchange::Exchange, fill::Fill};
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;

/// For each column from a band's diagonal on, where it stood before that band's exchanges.
pub fn origins(band: &Band) -> Region {
    band.upper().spare_row()
}

/// A band's exchanges, applied to the columns of a full-width `matrix`, or undone there.
pub fn exchange(band: &Upper, matrix: Region, undoes: bool) -> Exchange {
    let matrix = matrix.columns(band.rows.start..);
    Exchange { matrix, origins: band.spare_row(), pivots: band.rows.len(), undoes }
}

pub struct Elimination {
    /// By device.
    workspaces: BTreeMap<usize, Workspace>,
    has_window: bool,
    /// Whether a factored band may leave its device, and so must be final.
    sends_bands: bool,
    attempt: Option<Attempt>,
    /// The bands since a window last served, or since the first.
    tournaments: usize,
    /// The most columns after a band's own that its exchanges reach.
    pub spill: usize,
}

impl Elimination {
    pub fn new(plan: &mut Plan, matrix: &BandMatrix, placement: &Placement) -> Self {
        let workspace = |device| (device, Workspace::new(plan, device, matrix, placement));
        Self {
            workspaces: matrix.devices().into_iter().map(workspace).collect(),
            has_window: placement.has_window,
            sends_bands: placement.inboxes() > 0,
            attempt: None,
            tournaments: 0,
            spill: 0,
        }
    }

    /// A word on each device, which is not zero if a pivot there was.
    pub fn zero_pivots(&self) -> impl Iterator<Item = Region> {
        self.workspaces.values().map(|workspace| workspace.zero_pivot)
    }

    /// On each device, a row with the phases of the complex pivots there. It is the caller's to free.
    pub fn phases(&self) -> BTreeMap<usize, Region> {
        self.workspaces
            .iter()
            .filter_map(|(&device, workspace)| Some((device, workspace.phases?)))
            .collect()
    }

    pub fn free(self, plan: &mut Plan) {
        self.workspaces.into_values().for_each(|workspace| workspace.free(plan));
    }

    /// Whether a window would save anything on a band, and is likely to serve it.
    fn suits_window(&self, plan: &mut Plan, band: &Band) -> Result<bool, Halt> {
        let workspace = &self.workspaces[&band.device()];
        let columns = (band.store.width - band.rows.start) / workspace.parts();
        Ok(self.has_window
            && columns > workspace.pivot_group
            && match self.tournaments {
                0 if band.rows.start > 0 => true,
                // Asking costs a wait for the device, so a matrix that has said no is asked ever less often.
                count if count > 0 && !count.is_power_of_two() => false,
                _ => window::serves_first_strip(plan, workspace, band)?,
            })
    }

    fn factor_by_tournament(&mut self, plan: &mut Plan, band: &Band) {
        let workspace = &self.workspaces[&band.device()];
        let whole_rows = Search { width: band.store.width, zero_pivot: workspace.zero_pivot };
        workspace.eliminate(plan, band, band.rows.clone(), whole_rows);
        self.tournaments += 1;
        self.spill = self.spill.max(band.store.width - band.rows.end);
    }

    /// Waits for the open attempt, if there is one, and factors its band again if it has failed.
    pub fn settle(&mut self, plan: &mut Plan) -> Result<Option<Band>, Halt> {
        let Some(attempt) = self.attempt.take() else { return Ok(None) };
        let failed = attempt.finish(plan)?;
        match &failed {
            Some(band) => self.factor_by_tournament(plan, band),
            None => self.tournaments = 0,
        }
        Ok(failed)
    }

    fn apply(&self, plan: &mut Plan, factored: &Upper, below: &[&Band]) {
        let workspace = &self.workspaces[&below[0].device()];
        let rows = |band: &Band| workspace.distinct(band.entries());
        let lower = |band: &Band| rows(band).columns(factored.rows.clone());
        // L21 = A21 Q / U11
        below.iter().for_each(|band| plan.run(exchange(factored, rows(band), false)));
        let diagonal = factored.entries_from(factored.rows.start).columns(..factored.rows.len());
        trsm(plan, below.iter().map(|band| (lower(band), Triangle::upper(diagonal))));
        // A22 -= L21 U12
        let rest = factored.rows.end..;
        let block = |band: &&Band| (rows(band).columns(rest.clone()), lower(band));
        let blocks: Vec<_> = below.iter().map(block).collect();
        gemm(plan, &blocks, factored.entries_from(rest.start), workspace.packing.as_ref());
    }
}

impl Steps for Elimination {
    fn factor(&mut self, plan: &mut Plan, band: &Band) -> Result<(), Halt> {
        self.settle(plan)?;
        plan.run(Fill::counting(origins(band)));
        if self.suits_window(plan, band)? {
            let workspace = &self.workspaces[&band.device()];
            self.spill = self.spill.max(window::width(workspace, band));
            self.attempt = Some(Attempt::start(plan, workspace, band)?);
        } else {
            self.factor_by_tournament(plan, band);
        }
        if self.sends_bands {
            self.settle(plan)?;
        }
        Ok(())
    }

    /// It is recorded before an attempt is waited for, so that the device never runs dry.
    fn update(&mut self, plan: &mut Plan, factored: &Upper, below: &[&Band]) -> Result<(), Halt> {
        self.apply(plan, factored, below);
        if self.settle(plan)?.is_some_and(|redone| redone.rows == factored.rows) {
            self.apply(plan, factored, below);
        }
        Ok(())
    }
}
