//! Products and triangular solves, on blocks of any size and on the bands of a matrix.
//!
//! Vectors are rows, so a matrix multiplies or divides them from the right.

use super::matrix::{Band, BandMatrix};
use super::packing::{self, Packing};
use crate::report::Error;
use crate::runtime::Plan;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::form::Half;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::product::{Product, THIN};
use rowband_core::internal::kernels::substitute::{Substitute, Triangle, WIDEST};
use rowband_core::internal::kernels::{convert::Convert, fill::Fill, residual::Residual};
use rowband_core::internal::layout::Region;
use std::ops::Range;

/// The most vectors for which a GPU streams through a matrix once for every few. So few would make
/// one row of a tiled product's tiles, which leaves most of its cores idle.
const FEW_VECTORS: usize = 32;

/// The entries of a result that fill a large GPU: four tiles of 64 x 64 for each of 128 cores.
const FULL_RESULT: usize = 1 << 21;

/// The least depth that is worth a dispatch of its own, and the most such pieces of one product.
const LEAST_PIECE: usize = 256;
const MOST_PIECES: usize = 8;

/// Kernels that each depend on the one before.
type Sequence = Vec<Box<dyn Kernel>>;

/// Where to halve a length: at a power of two, so that blocks stay aligned.
pub fn middle(length: usize) -> usize {
    length.next_power_of_two() / 2
}

/// The rows that elimination must work on. Until their turn, the odd ones of a complex matrix are not.
pub fn distinct(rows: Region, is_complex: bool) -> Region {
    if is_complex { rows.even_rows() } else { rows }
}

/// X = X / T, for each X and T. They go a step of each at a time, and so share their barriers.
pub fn trsm(plan: &mut Plan, solves: impl IntoIterator<Item = (Region, Triangle)>) {
    in_step(plan, solves.into_iter().map(|(rows, triangle)| trsm_by_halves(rows, triangle)));
}

fn in_step(plan: &mut Plan, sequences: impl Iterator<Item = Sequence>) {
    let mut sequences: Vec<_> = sequences.map(Sequence::into_iter).collect();
    while !sequences.is_empty() {
        sequences.retain_mut(|steps| steps.next().map(|kernel| plan.dispatch(kernel)).is_some());
    }
}

fn trsm_by_halves(rows: Region, triangle: Triangle) -> Sequence {
    if rows.width <= WIDEST {
        return vec![Box::new(Substitute { rows, triangle })];
    }
    let Halves { first, second, t11, t12, t22 } = Halves::of(triangle);
    let [x1, x2] = [first, second].map(|half| rows.columns(half));
    let mut sequence = trsm_by_halves(x1, t11);
    sequence.push(Box::new(Product::subtract(x2, x1, t12)));
    sequence.extend(trsm_by_halves(x2, t22));
    sequence
}

/// The same for X = I, of which the rows of the second half stay zero in the first.
fn invert_by_halves(identity: Region, triangle: Triangle) -> Sequence {
    if identity.width <= WIDEST {
        return trsm_by_halves(identity, triangle);
    }
    let Halves { first, second, t11, t12, t22 } = Halves::of(triangle);
    let [x11, x12] =
        [&first, &second].map(|half| identity.rows(first.clone()).columns(half.clone()));
    let mut sequence = invert_by_halves(x11, t11);
    sequence.push(Box::new(Product::subtract(x12, x11, t12)));
    sequence.extend(trsm_by_halves(identity.columns(second), t22));
    sequence
}

/// A triangle in the order of solving: X1 = B1 / T11, and then X2 = (B2 - X1 T12) / T22.
struct Halves {
    first: Range<usize>,
    second: Range<usize>,
    t11: Triangle,
    t12: Region,
    t22: Triangle,
}

impl Halves {
    fn of(triangle: Triangle) -> Self {
        let side = triangle.square.width;
        let mut halves = [0..middle(side), middle(side)..side];
        halves.rotate_left(triangle.is_lower.into());
        let [t11, t22] = halves.clone().map(|half| triangle.part(half));
        let [first, second] = halves;
        let t12 = triangle.square.rows(first.clone()).columns(second.clone());
        Self { first, second, t11, t12, t22 }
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
    let right = packing.pack_right(plan, right);
    let lefts = packing.pack_lefts(plan, blocks.iter().map(|&(_, left)| left));
    for (&(result, _), left) in blocks.iter().zip(lefts) {
        packing::subtract(plan, result, left, right);
    }
}

/// C -= `factor`' `factor`, for `blocks` of C's rows that each run from its diagonal to its end.
pub fn syrk(
    plan: &mut Plan,
    blocks: &[Region],
    factor: Region,
    is_complex: bool,
    packing: Option<&Packing>,
) {
    let columns = |block: &Region| factor.width - block.width..factor.width;
    let right = |block: &Region| factor.columns(columns(block));
    let left =
        |block: &Region| distinct(right(block).transposed().rows(..block.height), is_complex);
    let result = |block: &Region| distinct(*block, is_complex);
    let Some(packing) = packing else {
        let product = |block| Product::subtract(result(block), left(block), right(block));
        return blocks.iter().for_each(|block| plan.run(product(block)));
    };
    let packed = packing.pack_right(plan, factor);
    for (block, left) in blocks.iter().zip(packing.pack_lefts(plan, blocks.iter().map(left))) {
        packing::subtract(plan, result(block), left, packed.rows(columns(block)));
    }
}

/// A triangle of a band matrix.
#[derive(Clone, Copy)]
pub struct Factor {
    pub half: Half,
    /// Whether ones are taken in place of the diagonal.
    pub is_unit: bool,
}

impl Factor {
    /// Its part of a square on the diagonal.
    pub fn of(self, square: Region) -> Triangle {
        Triangle { square, is_lower: self.half == Half::Lower, is_unit: self.is_unit }
    }
}

fn is_on_cpu(plan: &Plan, region: Region) -> bool {
    plan.devices()[region.buffer.device].kind == DeviceKind::Cpu
}

fn streams(plan: &Plan, vectors: Region) -> bool {
    vectors.height <= if is_on_cpu(plan, vectors) { THIN } else { FEW_VECTORS }
}

/// A length in at most so many runs, of whole slabs of a product.
fn pieces(length: usize, count: usize) -> impl Iterator<Item = Range<usize>> {
    let step = length.div_ceil(count).next_multiple_of(16);
    (0..length).step_by(step).map(move |start| start..length.min(start + step))
}

/// Runs a product whose left factor is vectors.
pub fn gemv(plan: &mut Plan, product: Product) {
    let Product { result, left, .. } = product;
    if !streams(plan, left) {
        return if is_on_cpu(plan, left) { plan.run(product) } else { share_depth(plan, product) };
    }
    for rows in (0..left.height).step_by(THIN).map(|top| top..left.height.min(top + THIN)) {
        plan.run(Product { result: result.rows(rows.clone()), left: left.rows(rows), ..product });
    }
}

/// Where a result has too few tiles to fill a GPU, pieces of the depth go side by side.
fn share_depth(plan: &mut Plan, product: Product) {
    let Product { result, left, right, .. } = product;
    let Region { buffer, dtype, height, width, .. } = result;
    let most = (left.width / LEAST_PIECE).clamp(1, MOST_PIECES);
    let abreast = (FULL_RESULT / (height * width)).clamp(1, most);
    if abreast == 1 {
        return plan.run(product);
    }
    let spare = plan.allocate(buffer.device, dtype, (abreast - 1) * height, width);
    let parts = (1..abreast).map(|part| spare.rows((part - 1) * height..part * height));
    let mut parts = Vec::from_iter([result].into_iter().chain(parts));
    for (&result, terms) in parts.iter().zip(pieces(left.width, abreast)) {
        let (left, right) = (left.columns(terms.clone()), right.rows(terms));
        plan.run(Product { result, left, right, abreast, ..product });
    }
    // In pairs, which share their barriers.
    while parts.len() > 1 {
        let added = parts.split_off(parts.len().div_ceil(2));
        added.into_iter().zip(&parts).for_each(|(part, &sum)| plan.run(Convert::sum(part, sum)));
    }
    plan.free(spare);
}

/// One band's turn in X = B / T, where T is a `factor` or the transpose of that. B is used up. The
/// product with so many `far` columns, at the triangle's edge, is left to the caller.
pub fn substitute(
    plan: &mut Plan,
    band: &Band,
    factor: Factor,
    transposed: bool,
    [b, x]: [Region; 2],
    far: usize,
) {
    let beside = match factor.half {
        Half::Lower => far..band.rows.start,
        Half::Upper => band.rows.end..band.store.width - far,
    };
    let block = band.entries().columns(beside.clone());
    let [own_b, own_x] = [b, x].map(|vectors| vectors.columns(band.rows.clone()));
    if transposed && !block.is_empty() {
        gemv(plan, Product::subtract(own_b, x.columns(beside.clone()), block.transposed()));
    }
    if let Some(inverse) = band.inverses[factor.half as usize] {
        let inverse = if transposed { inverse.transposed() } else { inverse };
        gemv(plan, Product::assign(own_x, own_b, inverse));
    } else {
        let triangle = factor.of(band.diagonal());
        plan.run(Convert::copy(own_b, own_x));
        trsm(plan, [(own_x, if transposed { triangle.transposed() } else { triangle })]);
    }
    if !transposed && !block.is_empty() {
        gemv(plan, Product::subtract(b.columns(beside), own_x, block));
    }
}

/// On a GPU, a solve's time is its count of dispatches, and an inverse makes a triangle one product.
/// That is less stable than substitution.
pub fn invert_diagonals(plan: &mut Plan, matrix: &mut BandMatrix, factors: &[Factor]) {
    let mut solves = Vec::new();
    for band in &mut matrix.bands {
        if is_on_cpu(plan, band.store) {
            continue;
        }
        for factor in factors {
            let side = band.rows.len();
            let inverse = plan.allocate(band.device(), band.store.dtype, side, side);
            band.inverses[factor.half as usize] = Some(inverse);
            solves.push((inverse, factor.of(band.diagonal())));
        }
    }
    solves.iter().for_each(|&(inverse, _)| plan.run(Fill::ones_on_diagonal(inverse)));
    in_step(
        plan,
        solves.into_iter().map(|(inverse, triangle)| invert_by_halves(inverse, triangle)),
    );
}

/// Over the bands of `a` on the device that holds `x`: the upper half of `results` -= `x` A', and
/// its lower half = |`x`| |A|'. If `is_precise`, the first is as if in twice the precision.
pub fn residual(plan: &mut Plan, a: &BandMatrix, x: Region, results: Region, is_precise: bool) {
    if is_precise || x.height <= FEW_VECTORS {
        for band in a.bands_on(x.buffer.device) {
            let results = results.columns(band.rows.clone());
            plan.run(Residual { matrix: band.entries(), x, results, is_precise });
        }
    } else {
        subtract_product(plan, a, x, results.rows(..x.height));
        magnitudes(plan, a, x, results.rows(x.height..));
    }
}

/// Over the same bands: `results` -= `x` A'.
pub fn subtract_product(plan: &mut Plan, a: &BandMatrix, x: Region, results: Region) {
    let abreast = a.bands_on(x.buffer.device).count();
    // A tiled product adds its terms one by one. In eight pieces, their rounding stays negligible.
    for terms in pieces(x.width, 8) {
        for band in a.bands_on(x.buffer.device) {
            let block = band.entries().columns(terms.clone()).transposed();
            let results = results.columns(band.rows.clone());
            let product = Product::subtract(results, x.columns(terms.clone()), block);
            plan.run(Product { abreast, ..product });
        }
    }
}

/// Over the same bands: `results` = |`x`| |A|'.
pub fn magnitudes(plan: &mut Plan, a: &BandMatrix, x: Region, results: Region) {
    let abreast = a.bands_on(x.buffer.device).count();
    for band in a.bands_on(x.buffer.device) {
        let results = results.columns(band.rows.clone());
        let product = Product::magnitudes(results, x, band.entries().transposed());
        plan.run(Product { abreast, ..product });
    }
}

/// A product of x and A', into some results, over the bands on x's device.
pub type WithAllOfA = fn(&mut Plan, &BandMatrix, Region, Region);

/// Has every device that keeps bands of `a` do its part of such a product.
pub fn everywhere(
    plan: &mut Plan,
    a: &BandMatrix,
    x: Region,
    results: Region,
    product: WithAllOfA,
) -> Result<(), Error> {
    let others = a.devices().into_iter().filter(|&device| device != x.buffer.device);
    let room = |device| [x, results].map(|it| plan.allocate(device, it.dtype, it.height, it.width));
    let (copies, parts): (Vec<_>, Vec<_>) = others.map(room).map(<(_, _)>::from).unzip();
    plan.send(x, &copies)?;
    plan.send(results, &parts)?;
    product(plan, a, x, results);
    for (copy, part) in copies.into_iter().zip(parts) {
        product(plan, a, copy, part);
        for band in a.bands_on(part.buffer.device) {
            plan.send(part.columns(band.rows.clone()), &[results.columns(band.rows.clone())])?;
        }
        plan.free(copy);
        plan.free(part);
    }
    Ok(())
}
