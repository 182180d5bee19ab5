//! Products with all of A that need fewer digits than `f64` has, and so can be much cheaper.
//!
//! Each is over the bands of A on the device that holds `x`, as those in `blas` are.

use crate::linalg::blas::gemv;
use crate::linalg::cost::product_rate;
use crate::linalg::matrix::BandMatrix;
use crate::linalg::packing::{self, Encoding};
use crate::report::Rung;
use crate::runtime::Plan;
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::kernels::split_product::GRANULE;
use rowband_core::internal::kernels::{convert::Convert, product::Product};
use rowband_core::internal::layout::Region;

/// The normwise backward error under which a sliced residual has too few right digits to steer by.
/// Its own error is about 2^-38 / sqrt n, from the 38 bits that it keeps of each entry.
pub const LEAST_SLICED_ERROR: f64 = 1e-11;

/// The passes through A that slicing it takes: two reads and a write.
const SLICING_PASSES: f64 = 2.6;

/// Whether a sliced product with so many vectors takes under three quarters of a plain one's time.
pub fn repays_slicing(info: &DeviceInfo, count: usize) -> bool {
    let operations = 2.0 * (count / GRANULE * GRANULE) as f64;
    let slicing = SLICING_PASSES * size_of::<f64>() as f64 / info.rates.memory;
    let sliced = operations / product_rate(info, Rung::Sliced) + slicing;
    Encoding::of(Rung::Sliced, info).is_some() && sliced < 0.75 * operations / info.rates.double
}

/// `results` -= `x` A', on integer tensor cores. What makes no whole tile is left to plain products.
pub fn subtract_product(plan: &mut Plan, a: &BandMatrix, x: Region, results: Region) {
    let device = x.buffer.device;
    let encoding = Encoding::of(Rung::Sliced, &plan.devices()[device]).expect("slicing repays");
    let depth = a.bands[0].rows.len();
    let top = x.height / GRANULE * GRANULE;
    let (tiled, ragged): (Vec<_>, Vec<_>) =
        a.bands_on(device).partition(|band| band.rows.len().is_multiple_of(GRANULE));
    let edges = tiled.iter().map(|band| (band, top)).chain(ragged.iter().map(|band| (band, 0)));
    for (band, top) in edges.filter(|edge| edge.1 < x.height) {
        let results = results.rows(top..).columns(band.rows.clone());
        gemv(plan, Product::subtract(results, x.rows(top..), band.entries().transposed()));
    }
    // A piece of the depth at a time needs little room, and lets all bands fill the device together.
    let factors = Vec::from_iter(tiled.iter().map(|band| band.entries()).chain([x.rows(..top)]));
    let rooms =
        Vec::from_iter(factors.iter().map(|it| encoding.room_for(plan, it.columns(..depth))));
    for terms in a.bands.iter().map(|band| &band.rows) {
        let pack = |(factor, &room): (&Region, _)| {
            encoding.pack(plan, factor.columns(terms.clone()), false, room)
        };
        let mut rights = Vec::from_iter(factors.iter().zip(&rooms).map(pack));
        let left = rights.pop().expect("x is the last");
        for (band, right) in tiled.iter().zip(rights) {
            packing::subtract(plan, results.rows(..top).columns(band.rows.clone()), left, right);
        }
    }
    rooms.into_iter().for_each(|room| plan.free(room));
}

/// `results` = |`x`| |A|', all in `f32`. Terms that underflow are lost.
pub fn magnitudes(plan: &mut Plan, a: &BandMatrix, x: Region, results: Region) {
    let Region { height, width, .. } = a.bands[0].store;
    let room = plan.allocate(x.buffer.device, x.dtype, height, width);
    for band in a.bands_on(x.buffer.device) {
        let narrowed = room.rows(..band.rows.len());
        plan.run(Convert::copy(band.entries(), narrowed));
        gemv(
            plan,
            Product::magnitudes(results.columns(band.rows.clone()), x, narrowed.transposed()),
        );
    }
    plan.free(room);
}
