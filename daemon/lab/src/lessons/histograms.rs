//! Threads that add to one counter wait for each other, so where the counters live matters, and so
//! does the data. In the skewed data nine bytes in ten are the same.

use super::common::{Timing, check, operation_seconds, variants};
use crate::kernel::{TestKernel, TestShader};
use crate::testbed::DeviceBench;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::{operation::Parameters, random::Random};
use rowband_scheduler::report::Error;

/// Each variant, and the bytes that a workgroup takes.
const WAYS: [(&str, usize); 5] = [
    ("global atomics", 256),
    ("a thread a bin, in global memory", 4096),
    ("a thread a bin, in a register", 4096),
    ("shared atomics", 256),
    ("shared atomics, 64 values a thread", 64 * 256),
];

static HISTOGRAMS: TestShader = TestShader {
    name: "histograms",
    sources: &[include_str!("histograms.comp")],
    reference: |kernel, memory, _| {
        let source = memory.view::<u8>(kernel.source);
        let counts = count((0..kernel.source.height).flat_map(|row| source.row(row)));
        memory.view(kernel.target).set_row(0, counts.into_iter());
    },
};

fn count(bytes: impl Iterator<Item = u8>) -> [u32; 256] {
    let mut counts = [0; 256];
    bytes.for_each(|byte| counts[usize::from(byte)] += 1);
    counts
}

pub fn measure(bench: &mut DeviceBench, side: usize) -> Result<Vec<Timing>, Error> {
    let bytes = side * side;
    let mut random = Random::new(0);
    let mut timings = Vec::new();
    for (data, alike_in_ten) in [("even", 0), ("skewed", 9)] {
        let draw = |_| if random.below(10) < alike_in_ten { 128 } else { random.bits() as u8 };
        let image = Array::new(&[side, side], (0..bytes).map(draw).collect());
        let source = bench.put(&image);
        let expected = count(image.bytes().iter().copied());
        for (variant, (name, share)) in variants(bench, WAYS) {
            let kernel =
                HISTOGRAMS.kernel(source, bench.zeros(Dtype::U32, 1, 256), bytes.div_ceil(share));
            let kernel = TestKernel { variant, count: share, ..kernel };
            let is_right = bench.answer(kernel)?.values::<u32>() == expected;
            check(bench, name, is_right)?;
            timings.push(Timing::new(
                format!("{name}; {data}"),
                bench.time(|plan| plan.run(kernel))?,
                bytes,
            ));
        }
        let seconds = operation_seconds(bench, "histogram", Parameters::default(), &[image])?;
        timings.push(Timing::new(format!("rowband run histogram; {data}"), seconds, bytes));
    }
    Ok(timings)
}
