//! Blocked elimination by row bands, for any map of bands to devices: A Q = L U.
//!
//! Pivots are taken along each row and columns are exchanged, so a search never leaves its band.
//! L holds the pivots, and U has a unit diagonal. A finished band's U keeps the order that its
//! columns had then; solves make up for that, one band's exchange at a time.

use super::blocks::{Sequence, run_abreast, trsm};
use super::placement::{Placement, distinct};
use super::system::KeptBand;
use super::workspace::Workspace;
use crate::report::{Error, Rung};
use crate::runtime::{Fence, Halt, Pending, Plan};
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::kernels::substitute::Triangle;
use rowband_core::internal::kernels::{convert::Convert, exchange::Exchange, fill::Fill};
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;
use std::ops::Range;

/// Some rows of the factors on one device.
#[derive(Clone)]
pub struct Band {
    pub rows: Range<usize>,
    /// The rows at full width, and then a row that tells where each column from the diagonal on
    /// stood before this band's exchanges.
    pub store: Region,
    /// The inverses of the diagonal block's L and U, where solves multiply by them.
    pub inverses: Option<[Region; 2]>,
}

impl Band {
    pub fn device(&self) -> usize {
        self.store.buffer.device
    }

    pub fn entries(&self) -> Region {
        self.store.rows(..self.rows.len())
    }

    pub fn diagonal(&self) -> Region {
        self.entries().columns(self.rows.clone())
    }

    /// This band's exchanges, applied to the columns of a full-width `matrix`, or undone there.
    pub fn exchange(&self, matrix: Region, undoes: bool) -> Exchange {
        let origins = self.store.rows(self.rows.len()..).columns(self.rows.start..);
        Exchange {
            matrix: matrix.columns(self.rows.start..),
            origins,
            pivots: self.rows.len(),
            undoes,
        }
    }
}

/// Records the factorisation of the kept bands of A.
pub fn factor(
    plan: &mut Plan,
    kept: &[KeptBand],
    placement: &Placement,
    pivot_group: Option<usize>,
) -> Result<Factoring, Error> {
    let owners = distinct(&placement.owners);
    let workspaces: BTreeMap<_, _> = owners
        .iter()
        .map(|&owner| (owner, Workspace::new(plan, owner, placement, pivot_group)))
        .collect();
    let mut bands = load(plan, kept, placement)?;

    // Look-ahead: a band is finished, and sent on its way, before its owner updates its other bands.
    let mut milestones = Vec::new();
    workspaces[&bands[0].device()].finish(plan, &bands[0]);
    let mut copies = publish(plan, &bands, &workspaces)?;
    for next in 1..bands.len() {
        let (band, owner) = (&bands[next], bands[next].device());
        let owned = |device: usize, from: usize| {
            bands[from..].iter().filter(|band| band.device() == device).collect::<Vec<_>>()
        };
        for &device in
            owners.iter().filter(|&&device| device != owner && !owned(device, next).is_empty())
        {
            workspaces[&device].update(plan, &copies[&device], &owned(device, next));
        }
        let (urgent, later) = if owners.len() > 1 {
            (vec![band], owned(owner, next + 1))
        } else {
            (owned(owner, next), Vec::new())
        };
        workspaces[&owner].update(plan, &copies[&owner], &urgent);
        workspaces[&owner].finish(plan, band);
        let previous = std::mem::replace(&mut copies, publish(plan, &bands[next..], &workspaces)?);
        let left = 1.0 - band.rows.end as f64 / placement.padded as f64;
        milestones.push((plan.flush(owner), 1.0 - left.powi(3)));
        workspaces[&owner].update(plan, &previous[&owner], &later);
    }

    invert_diagonals(plan, &mut bands);
    let flags = workspaces
        .values()
        .filter(|_| placement.rung == Rung::F64)
        .map(|workspace| plan.download(workspace.zero_pivot))
        .collect::<Result<Vec<_>, _>>()?;
    workspaces.into_values().for_each(|workspace| workspace.free(plan));
    // The last band is not waited for, so that the first solve is recorded while it runs.
    milestones.pop();
    Ok(Factoring { bands, milestones, flags })
}

/// A factorisation that has been recorded.
pub struct Factoring {
    bands: Vec<Band>,
    /// Points on the way, each with the fraction of the work that is done by then.
    milestones: Vec<(Fence, f64)>,
    flags: Vec<Pending>,
}

impl Factoring {
    /// Reports progress until it is nearly done. Of `f64` factors it also says whether a pivot was
    /// zero; in `f32` that proves nothing.
    pub fn follow(self, plan: &mut Plan) -> Result<(Vec<Band>, bool), Halt> {
        for (fence, fraction) in self.milestones {
            plan.wait(fence)?;
            plan.progress(fraction);
        }
        let mut has_zero_pivot = false;
        for flag in self.flags {
            has_zero_pivot |= plan.receive(flag)?.values_mut::<u32>()[0] != 0;
        }
        Ok((self.bands, has_zero_pivot))
    }
}

/// Copies A to its owners in the factors' precision, and pads it with an identity.
fn load(plan: &mut Plan, kept: &[KeptBand], placement: &Placement) -> Result<Vec<Band>, Error> {
    let (order, padded, dtype) = (placement.order, placement.padded, placement.rung.dtype());
    let band = |(rows, &owner): (Range<usize>, &usize)| Band {
        store: plan.allocate(owner, dtype, rows.len() + 1, padded),
        rows,
        inverses: None,
    };
    let bands: Vec<_> = placement.bands().zip(&placement.owners).map(band).collect();
    for (band, kept) in bands.iter().zip(kept) {
        let (target, keeper) =
            (band.store.rows(..kept.rows.len()).columns(..order), kept.entries.buffer.device);
        if keeper == band.device() {
            plan.run(Convert::copy(kept.entries, target));
        } else {
            let converted = plan.allocate(keeper, dtype, target.height, order);
            plan.run(Convert::copy(kept.entries, converted));
            plan.send(converted, &[target])?;
            plan.free(converted);
        }
        if band.rows.end > order {
            plan.run(Fill::ones_on_diagonal(
                band.entries().rows(kept.rows.len()..).columns(order..),
            ));
        }
        plan.run(Fill::counting(band.store.rows(band.rows.len()..).columns(band.rows.start..)));
    }
    Ok(bands)
}

/// Sends the first of `bands` to the owners of the rest, and gives each device's copy of it.
fn publish(
    plan: &mut Plan,
    bands: &[Band],
    workspaces: &BTreeMap<usize, Workspace>,
) -> Result<BTreeMap<usize, Band>, Error> {
    let band = &bands[0];
    let arrival = |device| {
        workspaces[&device]
            .arrival
            .filter(|_| device != band.device())
            .map(|store| store.rows(..band.store.height))
    };
    let copy =
        |device| (device, Band { store: arrival(device).unwrap_or(band.store), ..band.clone() });
    let copies: BTreeMap<_, _> = bands.iter().map(Band::device).map(copy).collect();
    let targets: Vec<_> = copies
        .keys()
        .filter_map(|&device| arrival(device))
        .map(|store| store.columns(band.rows.start..))
        .collect();
    plan.send(band.store.columns(band.rows.start..), &targets)?;
    Ok(copies)
}

/// On a GPU, a solve's time is its count of dispatches, and an inverse makes a triangle one product.
/// That is less stable than substitution, so `f64` factors get a second try without.
fn invert_diagonals(plan: &mut Plan, bands: &mut [Band]) {
    let mut sequences = Vec::new();
    for band in bands {
        if plan.devices()[band.device()].kind == DeviceKind::Cpu {
            continue;
        }
        let inverses = [(); 2].map(|()| {
            plan.allocate(band.device(), band.store.dtype, band.rows.len(), band.rows.len())
        });
        for (inverse, triangle) in inverses.into_iter().zip([Triangle::lower, Triangle::upper]) {
            let mut sequence: Sequence = vec![Box::new(Fill::ones_on_diagonal(inverse))];
            sequence.extend(trsm(inverse, triangle(band.diagonal())));
            sequences.push(sequence);
        }
        band.inverses = Some(inverses);
    }
    run_abreast(plan, sequences);
}
