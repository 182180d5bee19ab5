//! A kernel's time as a function of its work: flat while latency rules, and then a straight line.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Points of work and seconds, at least one, in order of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Curve(Vec<(f32, f32)>);

impl Curve {
    /// Averages the samples whose work lies between the same powers of two. One point cannot tell latency from rate.
    pub(super) fn through(samples: &[(f64, f64)]) -> Option<Self> {
        let mut octaves = BTreeMap::<i32, [f64; 3]>::new();
        for &(work, seconds) in samples {
            let sums = octaves.entry(work.log2().floor() as i32).or_default();
            *sums = [sums[0] + work, sums[1] + seconds, sums[2] + 1.0];
        }
        let mean =
            |[work, seconds, count]: [f64; 3]| ((work / count) as f32, (seconds / count) as f32);
        (octaves.len() > 1).then(|| Self(octaves.into_values().map(mean).collect()))
    }

    /// Puts the points of a `better` curve in place of those that are not an octave beyond its ends.
    pub(super) fn splice(&mut self, Self(better): &Self) {
        let start = self.0.partition_point(|point| point.0 <= better[0].0 / 2.0);
        let end = self.0.partition_point(|point| point.0 < better[better.len() - 1].0 * 2.0);
        self.0.splice(start..end, better.iter().copied());
    }

    pub(super) fn is_sound(&self) -> bool {
        !self.0.is_empty()
            && self.0.is_sorted_by(|a, b| a.0 < b.0)
            && self
                .0
                .iter()
                .all(|point| (1.0..1e30).contains(&point.0) && (0.0..1e6).contains(&point.1))
    }

    /// The kernel's latency.
    pub(super) fn least(&self) -> f64 {
        self.0.iter().map(|point| f64::from(point.1)).fold(f64::INFINITY, f64::min)
    }

    pub(super) fn at(&self, work: f64) -> f64 {
        let point = |index: usize| (f64::from(self.0[index].0), f64::from(self.0[index].1));
        let slope = |from: (f64, f64), to: (f64, f64)| (to.1 - from.1) / (to.0 - from.0);
        match self.0.partition_point(|point| f64::from(point.0) < work) {
            0 => point(0).1,
            next if next < self.0.len() => {
                let below = point(next - 1);
                let above = point(next);
                below.1 + slope(below, above) * (work - below.0)
            }
            // Neighbouring points are too close for their slope to carry far, and twice the work
            // never takes more than twice the time.
            count => {
                let last = point(count - 1);
                let base = if count == 1 { (0.0, 0.0) } else { point(count.saturating_sub(3)) };
                last.1 + slope(base, last).clamp(0.0, last.1 / last.0) * (work - last.0)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Curve;

    #[test]
    fn a_splice_keeps_the_far_points_on_both_sides() {
        let mut curve = Curve([1.0, 3.0, 6.0, 12.0, 24.0].map(|work| (work, 1.0)).into());
        curve.splice(&Curve(vec![(4.0, 2.0), (8.0, 3.0)]));
        assert_eq!(curve.0, [(1.0, 1.0), (4.0, 2.0), (8.0, 3.0), (24.0, 1.0)]);
    }

    #[test]
    fn a_latency_and_a_rate_are_recovered_far_beyond_the_samples() {
        let truth = |work: f64| 5e-6 + work / 1e12;
        let samples: Vec<_> =
            (1..500).map(|step| 1e5 * f64::from(step)).map(|w| (w, truth(w))).collect();
        let curve = Curve::through(&samples).unwrap();
        assert!(curve.is_sound());
        for work in [1.0, 3e5, 4e7, 1e12] {
            assert!((curve.at(work) / truth(work) - 1.0).abs() < 0.03, "{work}");
        }
    }
}
