//! Offsets that do not fit 32 bits. Memory that is never touched costs nothing, so the arrays here
//! are huge and all but empty.

use crate::common::{ENGINE, matrix, solve, teams};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernels::product::Product;
use rowband_scheduler::host::Readback;
use rowband_scheduler::job::Options;
use std::sync::Arc;

/// A row of 2^16 bytes, of which row 2^16 starts where 32 bits wrap round to row 0.
const WIDTH: usize = 1 << 14;
const LAST: usize = 1 << 16;

#[test]
fn offsets_past_32_bits() {
    let mut plan = ENGINE.plan(&Options::default());
    let whole = plan.allocate(0, Dtype::F32, LAST + 1, WIDTH);
    let [near, far] = [0, LAST].map(|row| whole.rows(row..=row).columns(..2));
    plan.upload_values(vec![3f32, 5.0], near);
    plan.upload_values(vec![100f32, 7.0], far);
    plan.run(Product::subtract(far.columns(..1), far.columns(1..), near.columns(..1)));

    // Each device gets both rows, and writes the far one as far out on the host.
    for device in 0..ENGINE.devices().len().min(2) {
        let copy = plan.allocate(device, Dtype::F32, 2, 2);
        let readback = Arc::new(Readback::new(whole.bytes()).unwrap());
        for (row, from) in [near, far].into_iter().enumerate() {
            plan.send(from, &[copy.rows(row..=row)]).unwrap();
            plan.download_into(copy.rows(row..=row), &readback, from.extent().start);
        }
        plan.drain().unwrap();
        let mut found = readback.take();
        let found = found.values_mut::<f32>();
        assert_eq!([&found[..2], &found[LAST * WIDTH..][..2]], [[3.0, 5.0], [79.0, 7.0]]);
    }
}

/// With `ROWBAND_TEST_LARGE=46341`, which needs a large GPU, this passes 2^31 entries.
#[test]
fn a_cyclic_shift_is_solved_exactly() {
    let order = std::env::var("ROWBAND_TEST_LARGE").map_or(341, |order| order.parse().unwrap());
    let mut a = vec![0.0f64; order * order];
    (0..order).for_each(|row| a[row * order + (row + 1) % order] = 2.0);
    let a = Array::new(&[order, order], a);
    let b = matrix(order, 1, |row, _| (2 * ((row + 1) % order)) as f64);
    for options in teams(if order < 10_000 { &["cpu", "vk0"] } else { &["vk0"] }) {
        let x = solve(&a, &b, &options).unwrap().arrays.remove(0);
        assert_eq!(x, matrix(order, 1, |row, _| row as f64));
    }
}
