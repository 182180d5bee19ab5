//! The kernels that multiply matrices, or a matrix and vectors.

use super::rig::conform;
use super::{REALS, roundoffs};
use crate::common::{largest, vulkan};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::kernels::product::Product;
use rowband_core::internal::kernels::residual::Residual;
use rowband_core::internal::kernels::sliced_product::{Slice, Sliced, SlicedProduct, Tile};
use rowband_core::internal::kernels::split_product::{Pack, Packed, SplitProduct};

#[test]
fn residual() {
    for (count, height, width) in [(1, 1, 1), (2, 7, 1500), (3, 33, 130), (6, 10, 65)] {
        conform("residual", roundoffs(30.0, Dtype::F64), |rig| {
            let matrix = rig.operand(Dtype::F64, height, width, false);
            let x = rig.operand(Dtype::F64, count, width, false);
            let whole = rig.random(Dtype::F64, 2 * count, height + 3);
            rig.plan.run(Residual {
                matrix,
                x,
                results: whole.columns(2..2 + height),
                is_precise: false,
            });
            vec![whole.rows(..count), whole.rows(count..)]
        });
    }
}

/// The second half of each row all but cancels the first, so plain sums would keep few digits.
#[test]
fn precise_residual() {
    conform("precise residual", 1e-9, |rig| {
        let halves: Vec<_> = (0..9 * 300).map(|_| rig.random.centred()).collect();
        let matrix =
            rig.filled(Dtype::F64, 7, 600, |i, j, draw| halves[i * 300 + j % 300] + draw * 1e-12);
        let x = rig.filled(Dtype::F64, 2, 600, |i, j, _| {
            halves[(7 + i) * 300 + j % 300] * [1.0, -1.0][j / 300]
        });
        let results = rig.zeros(Dtype::F64, 4, 7);
        rig.plan.run(Residual { matrix, x, results, is_precise: true });
        vec![results.rows(..2), results.rows(2..)]
    });
}

#[test]
fn product() {
    let shapes = [
        (1, 1, 1),
        (2, 1500, 37),
        (3, 33, 130),
        (4, 70, 5),
        (5, 17, 64),
        (65, 40, 127),
        (130, 16, 68),
        (1400, 9, 1540),
        (2, 1100, 43),
    ];
    for (dtype, (index, (height, depth, width))) in REALS
        .into_iter()
        .flat_map(|dtype| shapes.into_iter().enumerate().map(move |shape| (dtype, shape)))
    {
        for is_transposed in [false, true] {
            conform("product", roundoffs(30.0, dtype), |rig| {
                let (left, right) = (
                    rig.operand(dtype, height, depth, index == 4),
                    rig.operand(dtype, depth, width, is_transposed),
                );
                let whole = rig.random(dtype, height + 2, width + 8);
                let result = whole.rows(1..=height).columns(4..4 + width);
                rig.plan.run(Product {
                    result,
                    left,
                    right,
                    subtracts: (index % 2 == 0) == is_transposed,
                    drops_signs: index % 4 == 1 && is_transposed,
                    abreast: if is_transposed { 128 } else { 1 },
                });
                vec![whole]
            });
        }
    }
}

#[test]
fn split_product() {
    let Some(own) = vulkan().and_then(|info| info.tensor_tile) else { return };
    // On lavapipe a tile of 16 is made of several pieces, as on Intel's cards.
    for (height, depth, width, scale, tile) in [
        (128, 16, 128, 1.0, own),
        (250, 100, 130, 1e-12, own),
        (1152, 24, 128, 1e12, own),
        (250, 40, 130, 1.0, 16),
    ] {
        conform("split product", roundoffs(30.0, Dtype::F32), |rig| {
            let left = rig.filled(Dtype::F32, height, depth, |row, _, draw| {
                draw * scale / (1 + row / 16 % 7) as f64
            });
            let right =
                rig.filled(Dtype::F32, depth, width, |_, _, draw| draw / scale).transposed();
            let [left, right] = [(left, true), (right, false)].map(|(source, is_left)| {
                let packed = Packed::new(
                    rig.zeros(Dtype::F32, 1, Packed::len(source.height, depth, tile)),
                    source.height,
                    depth,
                    tile,
                );
                rig.plan.run(Pack { source, is_left, packed });
                packed
            });
            let whole = rig.random(Dtype::F32, left.halves.height, right.halves.height + 32);
            rig.plan.run(SplitProduct { result: whole.columns(32..), left, right });
            vec![whole, left.scales, right.scales]
        });
    }
}

#[test]
fn sliced_product() {
    let tile =
        |info: &DeviceInfo| Some(Tile { height: info.tensor_tile?, depth: info.integer_depth? });
    let Some(tile) = vulkan().and_then(tile) else { return };
    for (height, depth, width, scale) in
        [(128, 32, 128, 1.0), (250, 100, 130, 1e-200), (1152, 24, 128, 1e200)]
    {
        conform("sliced product", roundoffs(4.0, Dtype::F64), |rig| {
            let left = rig.filled(Dtype::F64, height, depth, |row, _, draw| {
                draw * scale / (1 + row % 7) as f64
            });
            let right = rig.filled(Dtype::F64, depth, width, |_, _, draw| draw / scale);
            let plain = rig.zeros(Dtype::F64, height, width);
            rig.plan.run(Product::subtract(plain, left, right));
            let [left, right] = [left, right.transposed()].map(|source| {
                let space = rig.zeros(Dtype::F32, 1, Sliced::len(source.height, depth, tile));
                let sliced = Sliced::new(space, source.height, depth, tile);
                rig.plan.run(Slice { source, sliced });
                sliced
            });
            let [rows, columns] = [height, width].map(|side| side.next_multiple_of(128));
            let whole = rig.zeros(Dtype::F64, rows, columns + 1);
            rig.plan.run(SlicedProduct { result: whole.columns(1..), left, right });

            let plain = rig.fetch(plain);
            let sliced = rig.fetch(whole.rows(..height).columns(1..=width));
            let error = largest(plain.iter().zip(sliced).map(|(plain, sliced)| plain - sliced));
            assert!(error < 5e-11 * largest(plain), "off by {error:e} at depth {depth}");
            vec![whole]
        });
    }
}
