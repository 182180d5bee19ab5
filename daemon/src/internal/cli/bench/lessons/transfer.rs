//! The link to the host, beside the device's own memory. A copy counts bytes read plus written.

use super::{Lap, check, square};
use crate::internal::cli::bench::rig::Station;
use crate::internal::cli::bench::sketch::{Sketch, Study};
use rowband_core::internal::array::Dtype;
use rowband_scheduler::host::Readback;
use rowband_scheduler::report::Error;
use std::sync::Arc;

const FILL: usize = 1;

static TRANSFER: Study = Study {
    name: "copy_or_fill",
    sources: &[include_str!("transfer.comp")],
    reference: |sketch, memory, rows| {
        let [source, target] =
            [sketch.source, sketch.target].map(|region| memory.view::<f32>(region));
        rows.for_each(|row| match sketch.variant {
            FILL => target.set_row(row, std::iter::repeat(1.0)),
            _ => target.set_row(row, source.row(row)),
        });
    },
};

pub fn measure(station: &mut Station, side: usize) -> Result<Vec<Lap>, Error> {
    let values = square(side, 0);
    let (source, target) = (station.put(&values), station.zeros(Dtype::F32, side, side));
    let (bytes, landing) = (source.bytes(), Arc::new(Readback::new(source.bytes())?));
    let copy = TRANSFER.sketch(source, target, bytes.div_ceil(256 * 4 * 16));
    let fill = Sketch { variant: FILL, ..copy };
    let filled = station.answer(fill)?.values::<f32>().iter().all(|&value| value == 1.0);
    check(station, "fill", filled)?;
    let copied = station.answer(copy)? == values;
    check(station, "copy", copied)?;
    Ok(vec![
        Lap::new(
            "upload",
            station.time(|plan| plan.upload(values.bytes().clone(), source))?,
            bytes,
        ),
        Lap::new("download", station.time(|plan| plan.download_into(source, &landing, 0))?, bytes),
        Lap::new("fill", station.time(|plan| plan.run(fill))?, bytes),
        Lap::new("copy", station.time(|plan| plan.run(copy))?, 2 * bytes),
    ])
}
