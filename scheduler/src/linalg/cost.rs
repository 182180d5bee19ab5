//! The time of a whole solve from the devices' rates, quick enough to ask before every job.

use super::packing::Encoding;
use super::placement::Placement;
use crate::report::{Method, Rung};
use crate::runtime::RELAY_BYTES;
use rowband_core::internal::accuracy::refinement::MOST_POLISHED_RHS;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::{DeviceInfo, DeviceKind, Rates};
use rowband_core::internal::kernels::sliced_product::SLOWDOWN;
use std::collections::BTreeSet;

/// Passes through the factors in a typical solve: its refinement and its condition estimate.
const PASSES: f64 = 8.0;

/// The submissions' worth of time that an upload must take, for a start during it to pay for the
/// further updates.
const LEAST_EARLY_UPLOAD: f64 = 64.0;

/// The part of the shorter of upload and factoring that such a start hides.
const OVERLAP: f64 = 0.6;

/// Of the time for a column, the part of its growth with the order that is passes over the rows below,
/// which a team shares. On simulated lavapipes, `auto` chooses as well with 0.9, and too few devices with 0.5.
const SHARED: f64 = 0.75;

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
    let uploading =
        BTreeSet::from_iter(keepers).into_iter().copied().map(upload).fold(0.0, f64::max);
    // A band of A on the host is sent to its owner, and read by the host at each step.
    let remote = |(&owner, &keeper): (&usize, &usize)| match owner == keeper {
        true => 0.0,
        false => {
            band / 2.0 / devices[owner].rates.link + PASSES * band / devices[keeper].rates.memory
        }
    };
    // A pass goes down and up, and its answers wait for the host at each change of owner.
    let hop = |pair: &[usize]| {
        let [from, to] = [pair[0], pair[1]].map(|device| devices[device].rates.submit);
        if pair[0] == pair[1] { 0.0 } else { 2.0 * (from + to) }
    };
    // Out of core, each band goes to rest, comes back for each later panel, and is read in each pass.
    let travelling = placement.resting_place.map_or_else(
        || PASSES * owners.windows(2).map(hop).sum::<f64>(),
        |host| {
            let trips = placement.panels.iter().map(|panel| panel.end).sum::<usize>() as f64;
            let reading = PASSES * owners.len() as f64 / devices[host].rates.memory;
            band / 2.0 * (trips / devices[owners[0]].rates.download + reading)
        },
    );
    let factoring = factoring(placement, devices);
    let is_early = owners.iter().all(|&owner| devices[owner].kind == DeviceKind::Gpu)
        && repays_early_start(placement, devices);
    uploading + factoring - if is_early { OVERLAP * uploading.min(factoring) } else { 0.0 }
        + owners.iter().zip(keepers).map(remote).sum::<f64>()
        + travelling
        + (PASSES + 4.0) * devices[owners[0]].rates.submit
}

/// Whether owners with transfer lanes should factor while A arrives.
pub fn repays_early_start(placement: &Placement, devices: &[DeviceInfo]) -> bool {
    let Placement { order, height, ref owners, ref keepers, .. } = *placement;
    let repays = |device: usize| {
        let Rates { link, submit, .. } = devices[device].rates;
        let bands = placement.bands_on(device, 0..owners.len());
        let rows = order.min(bands * height);
        bands >= 4 && (8 * rows * order) as f64 / link > LEAST_EARLY_UPLOAD * submit
    };
    owners == keepers && placement.team().into_iter().all(repays)
}

/// A device's seconds for each thing that it may do with one band.
pub struct Turn {
    /// Factoring it, with a chain of small kernels.
    pub chain: f64,
    /// Applying it to one band below.
    pub update: f64,
    /// Sending its first piece, after which the others can start to receive it.
    sending: f64,
    pub receiving: f64,
}

impl Turn {
    pub fn new(placement: &Placement, info: &DeviceInfo, index: usize) -> Self {
        let Placement { rung, padded, height, ref owners, .. } = *placement;
        let width = padded - index * height;
        let [height, width] = [height.min(width), width].map(|side| side as f64);
        let rates = &info.rates;
        let column = rates.column_at(padded as f64);
        let passes = SHARED * height * (column - rates.column[0]).max(0.0);
        let bytes = height * width * rung.dtype().size() as f64;
        Self {
            chain: height * column - passes + height * height * width / product_rate(info, rung),
            update: 2.0
                * (height * height * width / product_rate(info, rung)
                    + passes / owners.len() as f64),
            sending: rates.submit + bytes.min(RELAY_BYTES as f64) / rates.link,
            receiving: rates.submit + bytes / rates.link,
        }
    }
}

/// Follows each device's clock through a sweep that looks one band ahead.
fn factoring(placement: &Placement, devices: &[DeviceInfo]) -> f64 {
    let owners = &placement.owners;
    let team = placement.team();
    let turn = |device: usize, index| Turn::new(placement, &devices[device], index);
    let mut waiting = vec![0.0; devices.len()];
    owners[1..].iter().for_each(|&owner| waiting[owner] += 1.0);
    let mut free = vec![0.0_f64; devices.len()];
    let mut factored = turn(owners[0], 0).chain;
    free[owners[0]] = factored;
    for (index, pair) in owners.windows(2).enumerate() {
        let [owner, next] = [pair[0], pair[1]];
        let sent = factored + turn(owner, index).sending;
        for &device in team.iter().filter(|&&device| waiting[device] > 0.0) {
            let Turn { update, receiving, .. } = turn(device, index);
            let start = free[device].max(if device == owner { 0.0 } else { sent + receiving });
            let chain = if device == next { turn(next, index + 1).chain } else { 0.0 };
            if device == next {
                factored = start + update + chain;
            }
            free[device] = start + waiting[device] * update + chain;
        }
        waiting[next] -= 1.0;
    }
    factored
}
