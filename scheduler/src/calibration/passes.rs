//! The CPU's work beside a GPU with too little room: passes through a matrix that no cache holds.
//!
//! It could not factor such a matrix quickly, so the same kernels run on random bands.

use crate::runtime::{Halt, Plan};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::equilibrate::{BIAS, Equilibrate, Pass, TABLE_ROWS};
use rowband_core::internal::kernels::{convert::Convert, product::Product, residual::Residual};
use rowband_core::internal::layout::Region;

/// The rows and columns of a band.
pub const BAND: [usize; 2] = [512, 16384];

/// With their `f32` copies, so many take 576 MiB.
const MOST_BANDS: usize = 6;

/// The widths of the passes. The last is a whole band, and so empties the cache for the next time.
const WIDTHS: [usize; 8] = [1024, 4096, 8192, 16384, 1024, 4096, 8192, 16384];

/// Makes them on the first device, with as many copies of `band` as fit in so many `bytes`.
pub fn run(plan: &mut Plan, band: &Array, bytes: usize) -> Result<(), Halt> {
    let [height, width] = BAND;
    let mut in_both_types =
        |height, width| [Dtype::F64, Dtype::F32].map(|it| plan.allocate(0, it, height, width));
    let [x, narrow_x] = in_both_types(2, width);
    let [results, narrow_results] = in_both_types(4, height);
    let count = MOST_BANDS.min(bytes / (12 * height * width));
    let bands = Vec::from_iter((0..count).map(|_| in_both_types(height, width)));
    // The copies are filled too, so that no pass meets fresh pages.
    bands.iter().flatten().for_each(|&it| plan.upload(band.bytes().slice(..it.bytes()), it));
    let table = plan.allocate(0, Dtype::U32, TABLE_ROWS, width);
    plan.upload_values(vec![BIAS as u32; table.height * width], table);

    let equilibrate = |pass, band: Region| {
        let exponents = table.columns(..band.width);
        Box::new(Equilibrate { pass, band, top: 0, exponents, row_sums: results.rows(..1) })
    };
    let passes: [&dyn Fn([Region; 2]) -> Box<dyn Kernel>; 5] = [
        &|[a, _]| equilibrate(Pass::Survey, a),
        &|[a, _]| equilibrate(Pass::Scale, a),
        &|[a, factors]| Box::new(Convert::copy(a, factors)),
        &|[a, _]| {
            Box::new(Residual { matrix: a, x: x.columns(..a.width), results, is_precise: false })
        },
        &|[_, factors]| {
            let x = narrow_x.columns(..factors.width);
            Box::new(Product::subtract(narrow_results.rows(..2), x, factors.transposed()))
        },
    ];
    for width in WIDTHS {
        for (pass, band) in passes.iter().flat_map(|pass| bands.iter().map(move |it| (pass, it))) {
            plan.dispatch(pass(band.map(|it| it.columns(..width))));
            plan.flush(0);
        }
    }
    plan.drain()
}
