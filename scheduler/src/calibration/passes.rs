//! The CPU's work beside a GPU with too little room: passes through a matrix far larger than most caches.
//!
//! It could not factor such a matrix quickly, so the same kernels run on random bands.

use crate::runtime::{Halt, Plan};
use bytes::Bytes;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernels::equilibrate::{BIAS, Equilibrate, Pass, TABLE_ROWS};
use rowband_core::internal::kernels::{convert::Convert, product::Product, residual::Residual};
use rowband_core::internal::layout::Region;

/// The rows and columns of a band.
const BAND: [usize; 2] = [512, 16384];

/// With their sources and their `f32` copies, so many take 960 MiB.
const MOST_BANDS: usize = 6;

/// The shape of the entries for as many bands as fit in so many `bytes`.
pub fn shape_within(bytes: usize) -> [usize; 2] {
    let entries = BAND[0] * BAND[1];
    [MOST_BANDS.min(bytes / (20 * entries)), entries]
}

/// Where the bands are cut, in each cycle of all passes. No pass meets entries that it has just met.
const CUTS: [&[usize]; 2] = [&[0, 512, 1536, 3584, 7680, 15872], &[0, 16384]];

type Visit<'a> = &'a dyn Fn(&mut Plan, Bytes, [Region; 2]);

/// Bands on the first device, each in `f64` and `f32`, and what their kernels need.
pub struct Passes {
    /// Each with its entries on the host.
    bands: Vec<(Bytes, [Region; 2])>,
    x: [Region; 2],
    results: [Region; 2],
    table: Region,
}

impl Passes {
    /// Makes a band from each row of `entries`.
    pub fn new(plan: &mut Plan, entries: &Array) -> Result<Self, Halt> {
        let [height, width] = BAND;
        let mut in_both_types =
            |height, width| [Dtype::F64, Dtype::F32].map(|it| plan.allocate(0, it, height, width));
        let [x, results] = [in_both_types(2, width), in_both_types(4, height)];
        let source = |index| entries.rows(index..index + 1, height * width).bytes().clone();
        let band = |index| (source(index), in_both_types(height, width));
        let bands = Vec::from_iter((0..entries.shape()[0]).map(band));
        // Both are filled, so that no pass meets fresh pages.
        for (source, regions) in &bands {
            regions.iter().for_each(|&it| plan.upload(source.slice(..it.bytes()), it));
        }
        let table = plan.allocate(0, Dtype::U32, TABLE_ROWS, width);
        plan.upload_values(vec![BIAS as u32; table.height * width], table);
        plan.drain().and(Ok(Self { bands, x, results, table }))
    }

    pub fn run(&self, plan: &mut Plan) -> Result<(), Halt> {
        let Self { x, results, .. } = self;
        let equilibrate = |pass, band: Region| {
            let exponents = self.table.columns(..band.width);
            Equilibrate { pass, band, top: 0, exponents, row_sums: results[0].rows(..1) }
        };
        let passes: [Visit; 6] = [
            &|plan, source, [a, _]| plan.upload(source, a),
            &|plan, _, [a, _]| plan.run(equilibrate(Pass::Survey, a)),
            &|plan, _, [a, _]| plan.run(equilibrate(Pass::Scale, a)),
            &|plan, _, [a, factors]| plan.run(Convert::copy(a, factors)),
            &|plan, _, [matrix, _]| {
                let x = x[0].columns(..matrix.width);
                plan.run(Residual { matrix, x, results: results[0], is_precise: false })
            },
            &|plan, _, [_, factors]| {
                let x = x[1].columns(..factors.width);
                plan.run(Product::subtract(results[1].rows(..2), x, factors.transposed()))
            },
        ];
        for (cuts, pass) in CUTS.iter().flat_map(|cuts| passes.map(|pass| (cuts, pass))) {
            let parts =
                self.bands.iter().flat_map(|band| cuts.windows(2).map(move |it| (band, it)));
            for ((source, regions), ends) in parts {
                let source = source.slice(8 * BAND[0] * ends[0]..8 * BAND[0] * ends[1]);
                pass(plan, source, regions.map(|it| it.columns(ends[0]..ends[1])));
                plan.flush(0);
            }
        }
        plan.drain()
    }
}
