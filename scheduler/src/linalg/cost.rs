//! The time of a whole solve from the devices' rates, quick enough to ask before every job.

use super::packing::Encoding;
use super::placement::Placement;
use crate::report::{Method, Rung};
use rowband_core::internal::accuracy::refinement::MOST_POLISHED_RHS;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::{DeviceInfo, Rates};
use rowband_core::internal::kernels::sliced_product::SLOWDOWN;
use std::collections::BTreeSet;

/// Passes through the factors in a typical solve: its refinement and its condition estimate.
const PASSES: f64 = 8.0;

/// Operations a second in the trailing product.
pub fn product_rate(info: &DeviceInfo, rung: Rung) -> f64 {
    match Encoding::of(rung, info) {
        Some(Encoding::Halves(_)) => info.rates.split,
        Some(Encoding::Digits(_)) => info.rates.split / SLOWDOWN,
        None if rung.dtype() == Dtype::F32 => info.rates.single,
        None => info.rates.double,
    }
}

/// Whether `f64` factors save more than they cost. With them a right-hand side takes two solves and
/// two residuals, of 2 n^2 operations each, and with `f32` factors about five of each.
pub fn repays_f64(placement: &Placement, devices: &[DeviceInfo], rhs_count: usize) -> bool {
    placement.owners.iter().map(|&owner| &devices[owner]).all(|info| {
        let Rates { single, double, .. } = info.rates;
        let factoring = 1.0 / double - 1.0 / product_rate(info, placement.rung);
        let steps = 5.0 / single + 1.0 / double;
        info.has_f64
            && rhs_count > MOST_POLISHED_RHS
            && placement.order as f64 / 3.0 * factoring < rhs_count as f64 * steps
    })
}

/// Whether sliced factors save enough, beside plain ones, to risk their failing. Growth makes LU lose
/// two or three digits more than Cholesky's method, so that it fails more often than not.
pub fn repays_slicing(placement: &Placement, devices: &[DeviceInfo], method: Method) -> bool {
    let plain = Placement { rung: Rung::F64, ..placement.clone() };
    let most = if method == Method::Cholesky { 0.75 } else { 0.4 };
    factoring(placement, devices) < most * factoring(&plain, devices)
}

/// Seconds from A on the host to a checked answer.
pub fn seconds(placement: &Placement, devices: &[DeviceInfo]) -> f64 {
    let Placement { order, height, ref owners, ref keepers, .. } = *placement;
    let band = (height.min(order) * order * 8) as f64;
    let upload = |keeper: usize| {
        keepers.iter().filter(|&&other| other == keeper).count() as f64 * band
            / devices[keeper].rates.link
    };
    // A band of A on the host is sent to its owner, and read by the host at each step.
    let remote = |(&owner, &keeper): (&usize, &usize)| match owner == keeper {
        true => 0.0,
        false => {
            band / 2.0 / devices[owner].rates.link + PASSES * band / devices[keeper].rates.memory
        }
    };
    // The vectors go there and back in each pass, and wait for the host at each change of owner.
    let hop = |pair: &[usize]| match pair[0] == pair[1] {
        true => 0.0,
        false => 2.0 * (devices[pair[0]].rates.submit + devices[pair[1]].rates.submit),
    };
    BTreeSet::from_iter(keepers).into_iter().copied().map(upload).fold(0.0, f64::max)
        + owners.iter().zip(keepers).map(remote).sum::<f64>()
        + factoring(placement, devices)
        + PASSES * owners.windows(2).map(hop).sum::<f64>()
        + (PASSES + 4.0) * devices[owners[0]].rates.submit
}

/// At each band, its owner's chain of small kernels races with everyone's products.
fn factoring(placement: &Placement, devices: &[DeviceInfo]) -> f64 {
    let Placement { rung, padded, ref owners, .. } = *placement;
    let team: BTreeSet<_> = owners.iter().copied().collect();
    let mut waiting = vec![0.0; devices.len()];
    owners.iter().for_each(|&owner| waiting[owner] += 1.0);
    let mut total = 0.0;
    for (index, (rows, owner)) in placement.map_of_factors().into_iter().enumerate() {
        let height = rows.len() as f64;
        let width = (padded - rows.start) as f64;
        waiting[owner] -= 1.0;
        let is_sent = team.iter().any(|&device| device != owner && waiting[device] > 0.0);
        let sent = if is_sent { height * width * rung.dtype().size() as f64 } else { 0.0 };
        let product =
            |device: usize| 2.0 * height * height * width / product_rate(&devices[device], rung);
        let receipt = |device: usize| sent / devices[device].rates.link;
        let rates = &devices[owner].rates;
        // About half of what grows with the order is passes over rows, which the team shares.
        let column = rates.column_at(padded as f64);
        let passes = height * (column - rates.column[0]).max(0.0) / 2.0;
        let chain = height * column - passes + sent / rates.download;
        total += passes / team.len() as f64;
        // Where bands go round, the devices bear the chains in turn.
        let is_kept = owners.get(index + 1) == Some(&owner);
        let busy = |&device: &usize| {
            let share = if is_kept { f64::from(device == owner) } else { 1.0 / team.len() as f64 };
            let receipt = if device == owner { 0.0 } else { receipt(device) };
            share * chain + receipt + waiting[device] * product(device)
        };
        total +=
            team.iter().map(busy).fold(chain + receipt(owner) + product(owner) / 2.0, f64::max);
    }
    total
}
