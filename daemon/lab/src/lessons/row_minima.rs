//! Memory comes in whole lines. With a thread for each row, neighbours read a row apart; with a
//! workgroup for each row, they read side by side.

use super::common::{Timing, check, operation_seconds, square, variants};
use crate::kernel::{TestKernel, TestShader};
use crate::testbed::DeviceBench;
use rowband_core::internal::{array::Dtype, operation::Parameters};
use rowband_scheduler::report::Error;

static ROW_MINIMA: TestShader = TestShader {
    name: "row_minima",
    sources: &[include_str!("row_minima.comp")],
    reference: |kernel, memory, rows| {
        let [source, target] =
            [kernel.source, kernel.target].map(|region| memory.view::<f32>(region));
        rows.for_each(|row| target.set(row, 0, least(source.row(row))));
    },
};

fn least(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(f32::INFINITY, f32::min)
}

pub fn measure(bench: &mut DeviceBench, side: usize) -> Result<Vec<Timing>, Error> {
    let matrix = square(side, 0);
    let rows = matrix.values::<f32>().chunks(side);
    let expected: Vec<_> = rows.map(|row| least(row.iter().copied())).collect();
    let source = bench.put(&matrix);
    let mut timings = Vec::new();
    let ways =
        [("strided: a thread a row", side.div_ceil(256)), ("coalesced: a workgroup a row", side)];
    for (variant, (name, groups)) in variants(bench, ways) {
        let target = bench.zeros(Dtype::F32, side, 1);
        let kernel = TestKernel { variant, ..ROW_MINIMA.kernel(source, target, groups) };
        let is_right = bench.answer(kernel)?.values::<f32>() == expected;
        check(bench, name, is_right)?;
        timings.push(Timing::new(name, bench.time(|plan| plan.run(kernel))?, source.bytes()));
    }
    let parameters = Parameters::default().with("kind", "min").with("rows", true);
    let seconds = operation_seconds(bench, "reduce", parameters, &[matrix])?;
    timings.push(Timing::new("rowband run reduce", seconds, source.bytes()));
    Ok(timings)
}
