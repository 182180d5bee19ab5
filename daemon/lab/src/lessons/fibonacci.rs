//! Each Fibonacci number needs the last, so only one thread can work. They are taken modulo 2^32.

use super::common::{Timing, check};
use crate::kernel::{TestKernel, TestShader};
use crate::testbed::DeviceBench;
use rowband_core::internal::array::Array;
use rowband_scheduler::report::Error;
use rowband_scheduler::runtime::Plan;

/// The terms in a dispatch: few enough for a watchdog, and for lavapipe's limit on loops.
const STRETCH: usize = 60_000;

static FIBONACCI: TestShader = TestShader {
    name: "fibonacci",
    sources: &[include_str!("fibonacci.comp")],
    reference: |kernel, memory, _| {
        let pair = memory.view::<u32>(kernel.target);
        pair.set_row(0, advance([pair.get(0, 0), pair.get(0, 1)], kernel.count).into_iter());
    },
};

fn advance(pair: [u32; 2], terms: usize) -> [u32; 2] {
    (0..terms).fold(pair, |[older, newer], _| [newer, older.wrapping_add(newer)])
}

pub fn measure(bench: &mut DeviceBench, side: usize) -> Result<Vec<Timing>, Error> {
    let terms = side * side;
    let pair = bench.put(&Array::new(&[2], vec![0u32, 1]));
    let record = |plan: &mut Plan| {
        for done in (0..terms).step_by(STRETCH) {
            plan.run(TestKernel {
                count: STRETCH.min(terms - done),
                ..FIBONACCI.kernel(pair, pair, 1)
            });
        }
    };
    record(&mut bench.plan);
    let is_right = bench.fetch(pair)?.values::<u32>() == advance([0, 1], terms);
    check(bench, "one thread", is_right)?;
    Ok(vec![Timing::new("one thread", bench.time(record)?, terms)])
}
