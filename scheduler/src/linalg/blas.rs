//! Products and triangular solves, on blocks of any size and on the bands of a matrix.
//!
//! Vectors are rows, so a matrix multiplies or divides them from the right.

use super::matrix::{Band, BandMatrix};
use crate::runtime::Plan;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::product::{Product, THIN};
use rowband_core::internal::kernels::split_product::{Pack, Packed, SplitProduct};
use rowband_core::internal::kernels::substitute::{Substitute, Triangle, WIDEST};
use rowband_core::internal::kernels::{convert::Convert, fill::Fill, residual::Residual};
use rowband_core::internal::layout::Region;

/// Kernels that each depend on the one before.
type Sequence = Vec<Box<dyn Kernel>>;

/// Where to halve a length: at a power of two, so that blocks stay aligned.
pub fn middle(length: usize) -> usize {
    length.next_power_of_two() / 2
}

/// X = X / T, for each X and T. They go a step of each at a time, and so share their barriers.
pub fn trsm(plan: &mut Plan, solves: impl IntoIterator<Item = (Region, Triangle)>) {
    let sequence = |(rows, triangle)| trsm_by_halves(rows, triangle).into_iter();
    let mut sequences: Vec<_> = solves.into_iter().map(sequence).collect();
    while !sequences.is_empty() {
        sequences.retain_mut(|steps| steps.next().map(|kernel| plan.dispatch(kernel)).is_some());
    }
}

fn trsm_by_halves(rows: Region, triangle: Triangle) -> Sequence {
    if rows.width <= WIDEST {
        return vec![Box::new(Substitute { rows, triangle })];
    }
    let halves = [0..middle(rows.width), middle(rows.width)..rows.width];
    let first = &halves[usize::from(triangle.is_lower)];
    let second = &halves[usize::from(!triangle.is_lower)];
    // X1 = B1 / T11;  X2 = (B2 - X1 T12) / T22
    let [x1, x2] = [first, second].map(|half| rows.columns(half.clone()));
    let t12 = triangle.square.rows(first.clone()).columns(second.clone());
    let mut sequence = trsm_by_halves(x1, triangle.part(first.clone()));
    sequence.push(Box::new(Product::subtract(x2, x1, t12)));
    sequence.extend(trsm_by_halves(x2, triangle.part(second.clone())));
    sequence
}

/// Room on one device for operands that are split into `f16` halves, for its tensor cores.
pub struct Packing {
    tile: usize,
    right: Region,
    lefts: Vec<Region>,
}

impl Packing {
    /// Room to apply one band of `matrix` to all of those on `device`, if that has tensor cores.
    pub fn new(plan: &mut Plan, device: usize, matrix: &BandMatrix) -> Option<Self> {
        let tile = plan.devices()[device].tensor_tile?;
        let depth = matrix.bands[0].rows.len();
        let mut room = |rows| plan.allocate(device, Dtype::F32, 1, Packed::len(rows, depth, tile));
        let right = room(matrix.order());
        Some(Self { tile, right, lefts: matrix.bands_on(device).map(|_| room(depth)).collect() })
    }

    pub fn free(self, plan: &mut Plan) {
        self.lefts.into_iter().chain([self.right]).for_each(|room| plan.free(room));
    }

    fn pack(&self, plan: &mut Plan, source: Region, room: Region) -> Packed {
        let packed = Packed::new(room, source.height, source.width, self.tile);
        plan.run(Pack { source, packed });
        packed
    }
}

/// C -= A `right`, for each C and A in `blocks`. With a `packing`, tensor cores do it.
pub fn gemm(
    plan: &mut Plan,
    blocks: &[(Region, Region)],
    right: Region,
    packing: Option<&Packing>,
) {
    let Some(packing) = packing else {
        blocks.iter().for_each(|&(result, left)| plan.run(Product::subtract(result, left, right)));
        return;
    };
    let right = packing.pack(plan, right.transposed(), packing.right);
    let lefts = blocks.iter().zip(&packing.lefts);
    let lefts: Vec<_> = lefts.map(|(&(_, left), &room)| packing.pack(plan, left, room)).collect();
    for (&(result, _), left) in blocks.iter().zip(lefts) {
        plan.run(SplitProduct { result, left, right });
    }
}

/// A triangle of a factored matrix.
#[derive(Clone, Copy)]
pub enum Half {
    Lower,
    Upper,
}

impl Half {
    fn of(self, band: &Band) -> Triangle {
        match self {
            Self::Lower => Triangle::lower(band.diagonal()),
            Self::Upper => Triangle::upper(band.diagonal()),
        }
    }
}

/// One band's turn in X = B / T, where T is a `half` of its matrix or the transpose of that. B is
/// used up.
pub fn substitute(plan: &mut Plan, band: &Band, half: Half, transposed: bool, [b, x]: [Region; 2]) {
    let beside = match half {
        Half::Lower => 0..band.rows.start,
        Half::Upper => band.rows.end..band.store.width,
    };
    let block = band.entries().columns(beside.clone());
    let [own_b, own_x] = [b, x].map(|vectors| vectors.columns(band.rows.clone()));
    if transposed && !block.is_empty() {
        plan.run(Product::subtract(own_b, x.columns(beside.clone()), block.transposed()));
    }
    if let Some(inverse) = band.inverses.map(|inverses| inverses[half as usize]) {
        let inverse = if transposed { inverse.transposed() } else { inverse };
        plan.run(Product::assign(own_x, own_b, inverse));
    } else {
        let triangle = if transposed { half.of(band).transposed() } else { half.of(band) };
        plan.run(Convert::copy(own_b, own_x));
        trsm(plan, [(own_x, triangle)]);
    }
    if !transposed && !block.is_empty() {
        plan.run(Product::subtract(b.columns(beside), own_x, block));
    }
}

/// On a GPU, a solve's time is its count of dispatches, and an inverse makes a triangle one product.
/// That is less stable than substitution.
pub fn invert_diagonals(plan: &mut Plan, factors: &mut BandMatrix) {
    let mut solves = Vec::new();
    for band in &mut factors.bands {
        if plan.devices()[band.device()].kind != DeviceKind::Cpu {
            let side = band.rows.len();
            band.inverses = Some([Half::Lower, Half::Upper].map(|half| {
                let inverse = plan.allocate(band.device(), band.store.dtype, side, side);
                solves.push((inverse, half.of(band)));
                inverse
            }));
        }
    }
    solves.iter().for_each(|&(inverse, _)| plan.run(Fill::ones_on_diagonal(inverse)));
    trsm(plan, solves);
}

/// Over the bands of `a` on the device that holds `x`: the upper half of `results` -= `x` A', and
/// its lower half = |`x`| |A|'. If `is_precise`, the first is as if in twice the precision.
pub fn residual(plan: &mut Plan, a: &BandMatrix, x: Region, results: Region, is_precise: bool) {
    let device = x.buffer.device;
    if is_precise || x.height <= THIN {
        for band in a.bands_on(device) {
            let results = results.columns(band.rows.clone());
            plan.run(Residual { matrix: band.entries(), x, results, is_precise });
        }
        return;
    }
    // A tiled product adds its terms one by one. In eight pieces, their rounding stays negligible.
    let depth = x.width.div_ceil(8).next_multiple_of(16);
    for terms in (0..x.width).step_by(depth).map(|start| start..x.width.min(start + depth)) {
        for band in a.bands_on(device) {
            let residuals = results.rows(..x.height).columns(band.rows.clone());
            let block = band.entries().columns(terms.clone()).transposed();
            plan.run(Product::subtract(residuals, x.columns(terms.clone()), block));
        }
    }
    let scratch = plan.allocate(device, Dtype::F64, x.height + a.bands[0].rows.len(), x.width);
    let x_sizes = scratch.rows(..x.height);
    plan.run(Convert::magnitudes(x, x_sizes));
    for band in a.bands_on(device) {
        let sizes = scratch.rows(x.height..).rows(..band.rows.len());
        let magnitudes = results.rows(x.height..).columns(band.rows.clone());
        plan.run(Convert::magnitudes(band.entries(), sizes));
        plan.run(Product::assign(magnitudes, x_sizes, sizes.transposed()));
    }
    plan.free(scratch);
}
