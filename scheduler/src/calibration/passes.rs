//! The CPU's work beside a GPU with too little room: passes through a matrix that no cache holds.
//!
//! It could not factor such a matrix quickly, so the same kernels run on random bands.

use crate::runtime::{Halt, Plan};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernels::equilibrate::{BIAS, Equilibrate, Pass, TABLE_ROWS};
use rowband_core::internal::kernels::{convert::Convert, product::Product, residual::Residual};
use rowband_core::internal::layout::Region;

/// The rows and columns of a band.
pub const BAND: [usize; 2] = [512, 16384];

/// With their `f32` copies, so many take 576 MiB.
const MOST_BANDS: usize = 6;

/// Where the bands are cut, in each cycle of all passes. No pass meets entries that it has just met.
const CUTS: [&[usize]; 3] = [PARTS, &[0, 16384], PARTS];
const PARTS: &[usize] = &[0, 512, 1536, 3584, 7680, 15872];

type Visit<'a> = &'a dyn Fn(&mut Plan, [Region; 2]);

/// Bands on the first device, each in `f64` and `f32`, and what their kernels need.
pub struct Passes {
    entries: Array,
    bands: Vec<[Region; 2]>,
    x: [Region; 2],
    results: [Region; 2],
    table: Region,
}

impl Passes {
    /// Makes as many copies of a band's `entries` as fit in so many `bytes`.
    pub fn new(plan: &mut Plan, entries: Array, bytes: usize) -> Result<Self, Halt> {
        let [height, width] = BAND;
        let mut in_both_types =
            |height, width| [Dtype::F64, Dtype::F32].map(|it| plan.allocate(0, it, height, width));
        let [x, results] = [in_both_types(2, width), in_both_types(4, height)];
        let count = MOST_BANDS.min(bytes / (12 * height * width));
        let bands = Vec::from_iter((0..count).map(|_| in_both_types(height, width)));
        // All are filled, so that no pass meets fresh pages.
        bands.iter().flatten().for_each(|&it| plan.upload(entries.bytes().slice(..it.bytes()), it));
        let table = plan.allocate(0, Dtype::U32, TABLE_ROWS, width);
        plan.upload_values(vec![BIAS as u32; table.height * width], table);
        plan.drain().and(Ok(Self { entries, bands, x, results, table }))
    }

    pub fn run(&self, plan: &mut Plan) -> Result<(), Halt> {
        let Self { entries, x, results, .. } = self;
        let equilibrate = |pass, band: Region| {
            let exponents = self.table.columns(..band.width);
            Equilibrate { pass, band, top: 0, exponents, row_sums: results[0].rows(..1) }
        };
        let passes: [Visit; 6] = [
            &|plan, [a, _]| plan.upload(entries.bytes().slice(..a.bytes()), a),
            &|plan, [a, _]| plan.run(equilibrate(Pass::Survey, a)),
            &|plan, [a, _]| plan.run(equilibrate(Pass::Scale, a)),
            &|plan, [a, factors]| plan.run(Convert::copy(a, factors)),
            &|plan, [matrix, _]| {
                let x = x[0].columns(..matrix.width);
                plan.run(Residual { matrix, x, results: results[0], is_precise: false })
            },
            &|plan, [_, factors]| {
                let x = x[1].columns(..factors.width);
                plan.run(Product::subtract(results[1].rows(..2), x, factors.transposed()))
            },
        ];
        for (cuts, pass) in CUTS.iter().flat_map(|cuts| passes.map(|pass| (cuts, pass))) {
            for (band, ends) in
                self.bands.iter().flat_map(|band| cuts.windows(2).map(move |it| (band, it)))
            {
                pass(plan, band.map(|it| it.columns(ends[0]..ends[1])));
                plan.flush(0);
            }
        }
        plan.drain()
    }
}
