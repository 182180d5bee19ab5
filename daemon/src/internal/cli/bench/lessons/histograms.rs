//! Threads that add to one counter wait for each other, so where the counters live matters, and so
//! does the data. In the skewed data nine bytes in ten are the same.

use super::{Lap, check, operation_seconds, variants};
use crate::internal::cli::bench::rig::Station;
use crate::internal::cli::bench::sketch::{Sketch, Study};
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

static HISTOGRAMS: Study = Study {
    name: "histograms",
    sources: &[include_str!("histograms.comp")],
    reference: |sketch, memory, _| {
        let source = memory.view::<u8>(sketch.source);
        let counts = count((0..sketch.source.height).flat_map(|row| source.row(row)));
        memory.view(sketch.target).set_row(0, counts.into_iter());
    },
};

fn count(bytes: impl Iterator<Item = u8>) -> [u32; 256] {
    let mut counts = [0; 256];
    bytes.for_each(|byte| counts[usize::from(byte)] += 1);
    counts
}

pub fn measure(station: &mut Station, side: usize) -> Result<Vec<Lap>, Error> {
    let (bytes, mut random, mut laps) = (side * side, Random::new(0), Vec::new());
    for (data, alike_in_ten) in [("even", 0), ("skewed", 9)] {
        let draw = |_| if random.below(10) < alike_in_ten { 128 } else { random.bits() as u8 };
        let image = Array::new(&[side, side], (0..bytes).map(draw).collect());
        let (source, expected) = (station.put(&image), count(image.bytes().iter().copied()));
        for (variant, (name, share)) in variants(station, WAYS) {
            let sketch =
                HISTOGRAMS.sketch(source, station.zeros(Dtype::U32, 1, 256), bytes.div_ceil(share));
            let sketch = Sketch { variant, count: share, ..sketch };
            let is_right = station.answer(sketch)?.values::<u32>() == expected;
            check(station, name, is_right)?;
            laps.push(Lap::new(
                format!("{name}; {data}"),
                station.time(|plan| plan.run(sketch))?,
                bytes,
            ));
        }
        let seconds = operation_seconds(station, "histogram", Parameters::default(), &[image])?;
        laps.push(Lap::new(format!("rowband run histogram; {data}"), seconds, bytes));
    }
    Ok(laps)
}
