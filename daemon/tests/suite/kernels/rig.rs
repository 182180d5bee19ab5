//! Runs one case on the reference code and on each device, and compares what they leave.

use crate::common::{ENGINE, largest};
use crate::compilers::only_compiles;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::{layout::Region, random::Random};
use rowband_scheduler::devices::Cpu;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::runtime::Plan;

/// One device, with the same seeded numbers as any other.
pub struct Rig {
    pub plan: Plan,
    device: usize,
    pub random: Random,
    pub needs_f64: bool,
}

impl Rig {
    pub fn zeros(&mut self, dtype: Dtype, height: usize, width: usize) -> Region {
        self.needs_f64 |= dtype == Dtype::F64;
        self.plan.allocate(self.device, dtype, height, width)
    }

    pub fn filled(
        &mut self,
        dtype: Dtype,
        height: usize,
        width: usize,
        mut entry: impl FnMut(usize, usize, f64) -> f64,
    ) -> Region {
        let values = crate::common::matrix(height, width, |row, column| {
            entry(row, column, self.random.centred())
        });
        let region = self.zeros(dtype, height, width);
        self.plan.upload(values.with_precision(dtype).bytes().clone(), region);
        region
    }

    pub fn random(&mut self, dtype: Dtype, height: usize, width: usize) -> Region {
        self.filled(dtype, height, width, |_, _, draw| draw)
    }

    pub fn fetch(&mut self, region: Region) -> Vec<f64> {
        let pending = self.plan.download(region).unwrap();
        let bytes = self.plan.receive(pending).unwrap().freeze();
        Array::from_bytes(region.dtype, &[region.height, region.width], bytes).to_f64()
    }

    /// A random matrix that is stored transposed, or not, within a larger one.
    pub fn operand(
        &mut self,
        dtype: Dtype,
        height: usize,
        width: usize,
        is_transposed: bool,
    ) -> Region {
        let stored = if is_transposed {
            self.random(dtype, width + 1, height + 1).transposed()
        } else {
            self.random(dtype, height + 1, width + 1)
        };
        stored.rows(1..).columns(1..)
    }
}

/// Requires the regions that `case` gives to be as the reference leaves them, within `tolerance`
/// of their largest value.
pub fn conform(name: &str, tolerance: f64, case: impl Fn(&mut Rig) -> Vec<Region>) {
    let run = |engine: &Engine, device| {
        let plan = engine.plan(&Default::default());
        let mut rig = Rig { plan, device, random: Random::new(7), needs_f64: false };
        let results: Vec<_> = case(&mut rig).into_iter().map(|region| rig.fetch(region)).collect();
        (results, rig.needs_f64)
    };
    if only_compiles(|| run(&ENGINE, 1)) {
        return;
    }
    let mut plain = Cpu::default();
    plain.is_plain = true;
    let (expected, needs_f64) = run(&Engine::new(vec![Box::new(plain)], Default::default()), 0);
    let devices = ENGINE.devices().iter().enumerate().take(2);
    for (device, info) in devices.filter(|(_, info)| info.has_f64 || !needs_f64) {
        for (index, (found, expected)) in run(&ENGINE, device).0.iter().zip(&expected).enumerate() {
            let error =
                largest(found.iter().zip(expected).map(|(a, b)| if a == b { 0.0 } else { a - b }));
            let allowed =
                tolerance * largest(expected.iter().copied().filter(|value| value.is_finite()));
            assert!(
                error <= allowed,
                "{name}: result {index} on {} is off by {error:e}",
                info.name
            );
        }
    }
}
