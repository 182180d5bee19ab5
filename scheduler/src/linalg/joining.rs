//! When each band of A joins a sweep that starts while A is still arriving.

use super::cost::Turn;
use super::placement::Placement;
use rowband_core::internal::device::DeviceInfo;

/// For each band, how many are factored before it is needed.
pub fn joins(placement: &Placement, devices: &[DeviceInfo]) -> Vec<usize> {
    match placement.team().len() {
        1 => alone(placement, &devices[placement.owners[0]]),
        _ => in_team(placement, devices),
    }
}

/// For each band, how many are published before it sets out. A team's links carry both, in one order.
pub fn departures(placement: &Placement) -> Vec<usize> {
    let lead = if placement.team().len() == 1 { usize::MAX } else { 1 };
    placement.joins.iter().map(|join| join.saturating_sub(lead)).collect()
}

/// The seconds from one band's arrival to the next's.
fn interval(placement: &Placement, info: &DeviceInfo) -> f64 {
    (8 * placement.height * placement.order) as f64 / info.rates.link
}

/// A lone device factors all the bands that it has, and then takes those that should have arrived meanwhile.
/// That makes the fewest updates.
fn alone(placement: &Placement, info: &DeviceInfo) -> Vec<usize> {
    let count = placement.owners.len();
    let interval = interval(placement, info);
    // An update's triangular solve takes about a dispatch for every 16 rows, however few its bands.
    let latency = (placement.height / 16) as f64 * info.rates.dispatch;
    let mut joins = Vec::new();
    let mut now = 0.0_f64;
    while joins.len() < count {
        let start = joins.len();
        let end = ((now / interval) as usize).clamp(start + 1, count);
        let step = |index: usize| {
            let Turn { chain, update, .. } = Turn::new(placement, info, index);
            let below = end - start.max(index + 1);
            latency + below as f64 * update + if index < start { 0.0 } else { chain }
        };
        now = now.max(end as f64 * interval) + (0..end).map(step).sum::<f64>();
        joins.resize(end, start);
    }
    joins
}

/// A team takes bands as soon as it can, to have work while one of it factors. In each turn all send for the
/// same part of their bands, so that none waits while another catches up. It is what the links can bring
/// during that turn's work, and a band each at least.
fn in_team(placement: &Placement, devices: &[DeviceInfo]) -> Vec<usize> {
    let owners = &placement.owners;
    let owned = |device, above| placement.bands_on(device, 0..above);
    let member = |device| (&devices[device], owned(device, owners.len()) as f64);
    let team = Vec::from_iter(placement.team().into_iter().map(member));
    let least = team.iter().map(|(_, bands)| bands.recip()).fold(0.0, f64::max);
    // For each turn, the part above the last band that has set out.
    let mut parts = vec![least];
    let mut coming = least;
    for turn in 0..owners.len() {
        let possible = |&(info, bands): &(&DeviceInfo, f64)| {
            let Turn { chain, update, receiving, .. } = Turn::new(placement, info, turn);
            let working = chain + (parts[turn] + turn as f64 * coming) * bands * update;
            (working - receiving) / (bands * interval(placement, info))
        };
        coming = team.iter().map(possible).fold(f64::INFINITY, f64::min).max(least);
        parts.push(parts[turn] + coming);
    }
    let join = |(index, &owner): (usize, &usize)| {
        let before = owned(owner, index) as f64 / owned(owner, owners.len()) as f64;
        index.min(1 + parts.partition_point(|&sent| sent < before))
    };
    owners.iter().enumerate().map(join).collect()
}
