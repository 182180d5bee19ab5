//! Equilibration's first survey, in one pass through the band. Magnitudes order as their bits do, so
//! only each line's largest entry needs its exponent found.

use crate::devices::heap::Claim;
use parking_lot::Mutex;
use rowband_core::internal::accuracy::exponent;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::equilibrate::{BIAS, Equilibrate};
use rowband_core::internal::simd::dispatch;
use std::cell::Cell;

/// Each thread takes some rows, and then adds what it has found of the columns, in its turn.
pub fn run(claim: Claim, shares: usize) {
    let kernel: &Equilibrate = claim.kernel_as();
    let Equilibrate { band, top, exponents, .. } = *kernel;
    let stored =
        |bits: i64| exponent(f64::from_bits(bits as u64)).map_or(0, |it| (it + BIAS) as u32);
    let turn = Mutex::new(());
    claim.run_parts(shares, |memory, parts| {
        let (entries, found) = (memory.view::<f64>(band), memory.view::<u32>(exponents));
        let mut columns = vec![0; band.width];
        let [first, end] = [parts.start, parts.end].map(|part| part * band.height / kernel.parts());
        for row in first..end {
            let largest = dispatch(|| raise(&mut columns, entries.row_cells(row)));
            found.set(0, top + row, stored(largest));
        }
        let columns = Vec::from_iter(columns.into_iter().map(stored));
        let _turn = turn.lock();
        found.set_row(1, found.row(1).zip(columns).map(|(old, new)| old.max(new)));
    });
}

/// Raises each column's bits to those of its magnitude in `row`, and gives the largest of those.
#[inline(always)]
fn raise(columns: &mut [i64], row: &[Cell<f64>]) -> i64 {
    let mut largest = 0;
    for (column, entry) in columns.iter_mut().zip(row) {
        let bits = entry.get().abs().to_bits() as i64;
        *column = bits.max(*column);
        largest = bits.max(largest);
    }
    largest
}
