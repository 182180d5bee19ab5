//! Chooses the devices and the strategy for a job.

use crate::job::Strategy;
use crate::report::Report;
use rowband_core::internal::device::{DeviceInfo, DeviceKind};

/// The part of its time that a job may still take on a larger team, for that to be chosen. The
/// simulator's errors on one device are about 5%, so a smaller gain may not be real.
const CLEAR_GAIN: f64 = 0.95;

/// The most of its time that a GPU may keep, for the CPU to be worth adding. The same cores and
/// memory also feed the GPU, which no estimate counts.
const HYBRID_GAIN: f64 = 0.6;

/// Who does a job, and how.
#[derive(Clone, Debug)]
pub struct Choice {
    pub devices: Vec<usize>,
    /// Never `Auto`.
    pub strategy: Strategy,
    pub reason: String,
}

impl Choice {
    /// Puts the strategy and its reason in a report.
    pub fn report(&self, report: &mut Report) {
        report.strategy = self.strategy;
        report.reason.clone_from(&self.reason);
    }
}

/// Applies the strategy that was asked for to `candidates`, or finds the fastest.
///
/// `split` is the strategy that suits the job on several devices, and `seconds` estimates its time
/// on a set of them, or gives nothing if it does not fit there.
pub fn choose(
    offered: &[DeviceInfo],
    candidates: &[usize],
    asked: Strategy,
    split: Strategy,
    seconds: impl Fn(&[usize]) -> Option<f64>,
) -> Choice {
    let estimate = |devices: &[usize]| seconds(devices).unwrap_or(f64::INFINITY);
    let mut ranked = candidates.to_vec();
    ranked.sort_by(|&a, &b| estimate(&[a]).total_cmp(&estimate(&[b])));
    let name = |team: &[usize]| {
        let ids: Vec<_> = team.iter().map(|&device| offered[device].id.as_str()).collect();
        match estimate(team) {
            f64::INFINITY => format!("no room on {}", ids.join(",")),
            seconds => format!("{:.3} ms on {}", seconds * 1e3, ids.join(",")),
        }
    };
    let (devices, reason) = match (asked, &ranked[..]) {
        (Strategy::Auto | Strategy::Single, [_]) => {
            (candidates, "the only device that can do it".into())
        }
        (Strategy::Auto, _) => {
            // Estimates are rough, so a further device must promise a clear gain.
            let teams = (2..=ranked.len()).map(|count| &ranked[..count]);
            let best = teams.fold(&ranked[..1], |best, team| {
                let has = |kind| team.iter().any(|&device| offered[device].kind == kind);
                let gain = if has(DeviceKind::Cpu) && has(DeviceKind::Gpu) {
                    HYBRID_GAIN
                } else {
                    CLEAR_GAIN
                };
                if estimate(team) < gain * estimate(best) { team } else { best }
            });
            let rivals = [&ranked[..1], &ranked[1..2], &ranked[..]];
            let rivals: Vec<_> =
                rivals.into_iter().filter(|&team| team != best).map(name).collect();
            (best, format!("estimated {}, against {}", name(best), rivals.join(" and ")))
        }
        (Strategy::Single, _) => {
            (&ranked[..1], format!("the fastest single device: estimated {}", name(&ranked[..1])))
        }
        _ => (candidates, "as asked".into()),
    };
    let strategy = match (asked, devices) {
        (Strategy::Auto, [_]) => Strategy::Single,
        (Strategy::Auto, _) => split,
        _ => asked,
    };
    Choice { devices: devices.to_vec(), strategy, reason }
}
