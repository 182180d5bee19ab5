//! Memory comes in whole lines. With a thread for each row, neighbours read a row apart; with a
//! workgroup for each row, they read side by side.

use super::{Lap, check, operation_seconds, square, variants};
use crate::internal::cli::bench::rig::Station;
use crate::internal::cli::bench::sketch::{Sketch, Study};
use rowband_core::internal::{array::Dtype, operation::Parameters};
use rowband_scheduler::report::Error;

static ROW_MINIMA: Study = Study {
    name: "row_minima",
    sources: &[include_str!("row_minima.comp")],
    reference: |sketch, memory, rows| {
        let [source, target] =
            [sketch.source, sketch.target].map(|region| memory.view::<f32>(region));
        rows.for_each(|row| target.set(row, 0, least(source.row(row))));
    },
};

fn least(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(f32::INFINITY, f32::min)
}

pub fn measure(station: &mut Station, side: usize) -> Result<Vec<Lap>, Error> {
    let matrix = square(side, 0);
    let rows = matrix.values::<f32>().chunks(side);
    let expected: Vec<_> = rows.map(|row| least(row.iter().copied())).collect();
    let (source, mut laps) = (station.put(&matrix), Vec::new());
    let ways =
        [("strided: a thread a row", side.div_ceil(256)), ("coalesced: a workgroup a row", side)];
    for (variant, (name, groups)) in variants(station, ways) {
        let target = station.zeros(Dtype::F32, side, 1);
        let sketch = Sketch { variant, ..ROW_MINIMA.sketch(source, target, groups) };
        let is_right = station.answer(sketch)?.values::<f32>() == expected;
        check(station, name, is_right)?;
        laps.push(Lap::new(name, station.time(|plan| plan.run(sketch))?, source.bytes()));
    }
    let parameters = Parameters::default().with("kind", "min").with("rows", true);
    let seconds = operation_seconds(station, "reduce", parameters, &[matrix])?;
    laps.push(Lap::new("rowband run reduce", seconds, source.bytes()));
    Ok(laps)
}
