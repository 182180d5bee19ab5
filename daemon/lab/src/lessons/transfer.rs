//! The link to the host, beside the device's own memory. A copy counts bytes read plus written.

use super::common::{Timing, check, square};
use crate::kernel::{TestKernel, TestShader};
use crate::testbed::DeviceBench;
use rowband_core::internal::array::Dtype;
use rowband_scheduler::host::Readback;
use rowband_scheduler::report::Error;
use std::sync::Arc;

const FILL: usize = 1;

static TRANSFER: TestShader = TestShader {
    name: "copy_or_fill",
    sources: &[include_str!("transfer.comp")],
    reference: |kernel, memory, rows| {
        let [source, target] =
            [kernel.source, kernel.target].map(|region| memory.view::<f32>(region));
        rows.for_each(|row| match kernel.variant {
            FILL => target.set_row(row, std::iter::repeat(1.0)),
            _ => target.set_row(row, source.row(row)),
        });
    },
};

pub fn measure(bench: &mut DeviceBench, side: usize) -> Result<Vec<Timing>, Error> {
    let values = square(side, 0);
    let source = bench.put(&values);
    let target = bench.zeros(Dtype::F32, side, side);
    let bytes = source.bytes();
    let readback = Arc::new(Readback::new(source.bytes())?);
    let copy = TRANSFER.kernel(source, target, bytes.div_ceil(256 * 4 * 16));
    let fill = TestKernel { variant: FILL, ..copy };
    let filled = bench.answer(fill)?.values::<f32>().iter().all(|&value| value == 1.0);
    check(bench, "fill", filled)?;
    let copied = bench.answer(copy)? == values;
    check(bench, "copy", copied)?;
    Ok(vec![
        Timing::new(
            "upload",
            bench.time(|plan| plan.upload(values.bytes().clone(), source))?,
            bytes,
        ),
        Timing::new(
            "download",
            bench.time(|plan| plan.download_into(source, &readback, 0))?,
            bytes,
        ),
        Timing::new("fill", bench.time(|plan| plan.run(fill))?, bytes),
        Timing::new("copy", bench.time(|plan| plan.run(copy))?, 2 * bytes),
    ])
}
