//! Each Fibonacci number needs the last, so only one thread can work. They are taken modulo 2^32.

use super::{Lap, check};
use crate::internal::cli::bench::rig::Station;
use crate::internal::cli::bench::sketch::{Sketch, Study};
use rowband_core::internal::array::Array;
use rowband_scheduler::report::Error;
use rowband_scheduler::runtime::Plan;

/// The terms in a dispatch: few enough for a watchdog, and for lavapipe's limit on loops.
const STRETCH: usize = 60_000;

static FIBONACCI: Study = Study {
    name: "fibonacci",
    sources: &[include_str!("fibonacci.comp")],
    reference: |sketch, memory, _| {
        let pair = memory.view::<u32>(sketch.target);
        pair.set_row(0, advance([pair.get(0, 0), pair.get(0, 1)], sketch.count).into_iter());
    },
};

fn advance(pair: [u32; 2], terms: usize) -> [u32; 2] {
    (0..terms).fold(pair, |[older, newer], _| [newer, older.wrapping_add(newer)])
}

pub fn measure(station: &mut Station, side: usize) -> Result<Vec<Lap>, Error> {
    let (terms, pair) = (side * side, station.put(&Array::new(&[2], vec![0u32, 1])));
    let record = |plan: &mut Plan| {
        for done in (0..terms).step_by(STRETCH) {
            plan.run(Sketch {
                count: STRETCH.min(terms - done),
                ..FIBONACCI.sketch(pair, pair, 1)
            });
        }
    };
    record(&mut station.plan);
    let is_right = station.fetch(pair)?.values::<u32>() == advance([0, 1], terms);
    check(station, "one thread", is_right)?;
    Ok(vec![Lap::new("one thread", station.time(record)?, terms)])
}
