//! Conformance: each of the solver's kernels, on Vulkan and on the CPU's fast paths, against its
//! reference code. Whole buffers are compared, so a stray write shows too.

mod import;
mod rig;

use crate::common::{largest, vulkan};
use rig::conform;
use rowband_core::internal::accuracy::Standard;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::form::{Form, Half};
use rowband_core::internal::kernels::annul::Annul;
use rowband_core::internal::kernels::cholesky::{Cholesky, SIDE};
use rowband_core::internal::kernels::complex::{Expand, Rotate};
use rowband_core::internal::kernels::equilibrate::{Equilibrate, Pass, TABLE_ROWS};
use rowband_core::internal::kernels::multipliers::LargeMultipliers;
use rowband_core::internal::kernels::sides::{Sides, Survey, Turn};
use rowband_core::internal::kernels::sliced_product::{Slice, Sliced, SlicedProduct, Tile};
use rowband_core::internal::kernels::split_product::{Pack, Packed, SplitProduct};
use rowband_core::internal::kernels::substitute::{Substitute, Triangle};
use rowband_core::internal::kernels::{
    batch::{SolveBatch, Verdict},
    convert::Convert,
    exchange::Exchange,
    fill::Fill,
};
use rowband_core::internal::kernels::{measure::Measure, uncertainty::Uncertainty, unfold::Unfold};
use rowband_core::internal::kernels::{
    pivot_round::PivotRound, product::Product, residual::Residual,
};
use rowband_core::internal::small::lu::Pivoting;

const REALS: [Dtype; 2] = [Dtype::F32, Dtype::F64];

fn roundoffs(count: f64, dtype: Dtype) -> f64 {
    count * dtype.roundoff()
}

#[test]
fn fill_and_convert() {
    for (from, to) in REALS.into_iter().flat_map(|from| REALS.map(|to| (from, to))) {
        conform("convert", 0.0, |rig| {
            let (source, target) = (rig.operand(from, 5, 1030, false), rig.random(to, 12, 1040));
            rig.plan.run(Convert::copy(source, target.rows(..5).columns(3..1033)));
            let weights = rig.filled(Dtype::F64, 1, 5, |_, row, _| 2f64.powi(row as i32 - 2));
            rig.plan.run(Convert::add(weights, source, target.rows(5..10).columns(..1030)));
            rig.plan.run(Convert::scale(
                weights.columns(..1),
                source.rows(..1),
                target.rows(11..).columns(..1030),
            ));
            rig.plan.run(Convert::sum(target.rows(..2), target.rows(6..8)));
            rig.plan.run(Fill::counting(target.rows(10..11).columns(7..300)));
            rig.plan.run(Fill::ones_on_diagonal(target.rows(..9).columns(1031..)));
            vec![target]
        });
    }
    conform("round", 0.0, |rig| {
        let matrix = rig.filled(Dtype::F64, 3, 50, |_, _, draw| draw * 1e-200);
        rig.plan.run(Convert::round(matrix.rows(1..)));
        vec![matrix]
    });
    conform("high and low parts", 0.0, |rig| {
        let matrix = rig.random(Dtype::F64, 6, 50);
        let offsets = rig.filled(Dtype::F64, 1, 2, |_, row, _| 3e9 * (row + 1) as f64);
        rig.plan.run(Convert::high_part(offsets, matrix.rows(..2), matrix.rows(2..4)));
        rig.plan.run(Convert::low_part(offsets, matrix.rows(..2), matrix.rows(4..)));
        vec![matrix]
    });
    conform("subnormal f32", 0.0, |rig| {
        let (source, target) = (
            rig.filled(Dtype::F32, 1, 50, |_, _, draw| draw * 1e-40),
            rig.zeros(Dtype::F64, 1, 50),
        );
        rig.plan.run(Convert::copy(source, target));
        vec![target]
    });
}

#[test]
fn unfold() {
    for bits in [0b0001, 0b0010, 0b0111, 0b1000, 0b1011, 0b1100, 0b1110] {
        let [is_complex, is_transposed, is_hermitian, is_lower] =
            [1, 2, 4, 8].map(|bit| bits & bit != 0);
        let half = (bits > 2).then_some(if is_lower { Half::Lower } else { Half::Upper });
        let form = Form { is_complex, half, is_hermitian, is_transposed };
        conform("unfold", 0.0, |rig| {
            let stored = rig.filled(REALS[bits % 3 % 2], 20, 100, |_, _, draw| draw * 1e-40);
            let whole = rig.zeros(Dtype::F64, 100, 100);
            let target = whole.rows(2..).columns(4..);
            rig.plan.run(Unfold { form, stored, first: 10, target, top: 2, left: 4 });
            vec![whole]
        });
    }
}

#[test]
fn survey_and_turn() {
    for (dtype, parts) in REALS.into_iter().flat_map(|dtype| [(dtype, 1), (dtype, 2)]) {
        conform("sides", 0.0, |rig| {
            let [tiny, huge] = if dtype == Dtype::F32 { [1e-42, 1e38] } else { [1e-315, 1e308] };
            let whole =
                rig.filled(dtype, 70, 75 * parts, |row, at, draw| match (at / parts, row) {
                    (5, _) | (_, 3) => 0.0,
                    (0, 9) => f64::INFINITY,
                    (column, _) => draw * [1.0, tiny, huge][column % 3],
                });
            let mut powers = |count: usize, power: fn(i32) -> i32| {
                let row = rig.zeros(Dtype::I32, 1, count);
                rig.plan.upload_values((0..count as i32).map(power).collect(), row);
                row
            };
            let exponents = powers(70 * parts, |row| row % 7 * 3 - 9);
            // Some products overflow, some underflow, and some are rounded to subnormal values.
            let shifts = powers(73, |column| [0, -1040, 40, -140, 1060][column as usize % 5]);
            let spreads = rig.zeros(Dtype::U32, 75, 2);
            rig.plan.run(Survey { sides: Sides { stored: whole, parts, exponents }, spreads });
            let turned = rig.zeros(Dtype::F64, 73, 70 * parts);
            let answers = rig.random(Dtype::F64, 73, 70 * parts);
            let sides = Sides { stored: whole.columns(2 * parts..), parts, exponents };
            rig.plan.run(Turn { sides, vectors: turned, shifts, is_inward: true });
            rig.plan.run(Turn { sides, vectors: answers, shifts, is_inward: false });
            vec![spreads, turned, whole]
        });
    }
}

#[test]
fn cholesky() {
    for (dtype, parts) in REALS.into_iter().flat_map(|dtype| [(dtype, 1), (dtype, 2)]) {
        for last in [9.0, 0.0, -1.0] {
            conform("cholesky", roundoffs(10.0, dtype), |rig| {
                let whole = rig.filled(dtype, SIDE / parts, SIDE + 4, |row, column, draw| {
                    match (column / parts + 1 == SIDE / parts, column == row * parts) {
                        (true, true) => last,
                        (true, false) => 0.0,
                        (false, is_pivot) => draw + 9.0 * f64::from(is_pivot),
                    }
                });
                let breakdown = rig.zeros(Dtype::U32, 1, 1);
                rig.plan.run(Cholesky { square: whole.columns(..SIDE), breakdown });
                vec![whole, breakdown]
            });
        }
    }
}

#[test]
fn measure_and_uncertainty() {
    // The results are the leading 32 bits of an `f64`, whose last may differ.
    conform("measure", 1e-9, |rig| {
        let [x, b] = [(); 2].map(|_| rig.operand(Dtype::F64, 70, 300, false));
        let results =
            rig.filled(
                Dtype::F64,
                140,
                300,
                |row, _, draw| if row < 70 { draw * 1e-16 } else { draw.abs() },
            );
        let units = rig.filled(Dtype::F64, 1, 300, |_, at, _| 0.5f64.powi(at as i32 % 9));
        let weights = rig.filled(Dtype::F64, 1, 70, |_, _, draw| draw.max(0.0));
        let norms = rig.zeros(Dtype::U32, 70, 4);
        let largest = rig.zeros(Dtype::U32, 1, 300);
        rig.plan.run(Measure { x, b, results, units, negligible: 2e-17, norms });
        rig.plan.run(Uncertainty { b, results, weights, largest });
        vec![norms, largest]
    });
}

#[test]
fn equilibrate() {
    for (order, is_transposed) in [(1, false), (1025, false), (70, false), (70, true)] {
        conform("equilibrate", 1e-13, |rig| {
            let size =
                |i: usize, j: usize| [1.0, 1e300, 1e-310, 1e-20][i % 4] * [1.0, 1e-3, 64.0][j % 3];
            let matrix = rig.filled(Dtype::F64, order, order, |i, j, draw| {
                let entry = draw * if is_transposed { size(j, i) } else { size(i, j) };
                if i == j || (i + j) % 5 > 0 { entry } else { 0.0 }
            });
            let exponents = rig.zeros(Dtype::U32, TABLE_ROWS, order);
            let sums = rig.zeros(Dtype::F64, 1, order);
            for pass in [Pass::Survey, Pass::SurveyScaled, Pass::Choose, Pass::Scale] {
                for rows in
                    [order / 3..order, 0..order / 3].into_iter().filter(|rows| !rows.is_empty())
                {
                    let band = matrix.rows(rows.clone());
                    rig.plan.run(Equilibrate {
                        pass,
                        band,
                        top: rows.start,
                        exponents,
                        row_sums: sums.columns(rows),
                    });
                }
            }
            vec![exponents, matrix, sums]
        });
    }
}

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
fn exchange() {
    for (dtype, pivots, undoes) in [
        (Dtype::F32, 32, false),
        (Dtype::F64, 96, true),
        (Dtype::F32, 1024, true),
        (Dtype::F64, 32, false),
    ] {
        conform("exchange", 0.0, |rig| {
            let mut order: Vec<_> = (0..2 * pivots).collect();
            (0..pivots)
                .for_each(|step| order.swap(step, step + rig.random.below(2 * pivots - step)));
            let (matrix, origins) = (
                rig.random(dtype, 11, 2 * pivots),
                rig.filled(dtype, 1, 2 * pivots, |_, j, _| order[j] as f64),
            );
            rig.plan.run(Exchange { matrix: matrix.rows(1..10), origins, pivots, undoes });
            vec![matrix]
        });
    }
}

#[test]
fn large_multipliers() {
    for dtype in REALS {
        conform("multipliers", 0.0, |rig| {
            let places =
                [(2, 2, 9.0), (3, 1, -9.0), (0, 1, 4.0), (2, 3, -4.5), (4, 1099, f64::NAN)];
            let found = rig.zeros(Dtype::U32, 1, places.len());
            for (index, (row, column, entry)) in places.into_iter().enumerate() {
                let rows =
                    rig.filled(
                        dtype,
                        5,
                        1100,
                        |i, j, draw| if (i, j) == (row, column) { entry } else { draw },
                    );
                rig.plan.run(LargeMultipliers {
                    rows,
                    limit: 4.0,
                    found: found.columns(index..=index),
                });
            }
            assert_eq!(rig.fetch(found), [0.0, 0.0, 0.0, 1.0, 1.0]);
            vec![found]
        });
    }
}

#[test]
fn annul() {
    for dtype in REALS {
        conform("annul", 0.0, |rig| {
            let whole = rig.random(dtype, 12, 300);
            let conditions = rig.zeros(Dtype::U32, 1, 2);
            rig.plan.upload_values(vec![0u32, 1], conditions);
            for at in 0..2 {
                let band = whole.rows(5 * at..5 * at + 5).columns(7..);
                rig.plan.run(Annul { band, condition: conditions.columns(at..=at) });
            }
            vec![whole]
        });
    }
}

#[test]
fn pivot_rounds() {
    let shapes = [(32, 128, 99), (608, 256, 99), (1120, 512, 99), (96, 128, 15)];
    for (dtype, parts) in REALS.into_iter().flat_map(|dtype| [(dtype, 1), (dtype, 2)]) {
        for (width, group, zero_row) in shapes {
            conform("pivot round", roundoffs(500.0, dtype), |rig| {
                // Magnitudes lie far apart, so that rounding does not change who wins.
                let strip = rig.filled(dtype, 32 / parts, width * parts, |row, _, draw| {
                    if row == zero_row { 0.0 } else { (2.0 * draw).powi(101) }
                });
                let winners = rig.zeros(dtype, 1, width.div_ceil(group) * strip.height);
                let origins = rig.zeros(dtype, 1, strip.width);
                let zero_pivot = rig.zeros(Dtype::U32, 1, 1);
                let scratch = rig.zeros(dtype, 32, group);
                let phases = (parts == 2).then(|| rig.zeros(dtype, 1, 32));
                let round = |candidates, winners| PivotRound {
                    strip,
                    candidates,
                    group,
                    winners,
                    scratch,
                    zero_pivot,
                    phases,
                };
                if width > group {
                    rig.plan.run(round(None, winners));
                }
                rig.plan.run(round((width > group).then_some(winners), origins));
                [winners, origins, zero_pivot, strip].into_iter().chain(phases).collect()
            });
        }
    }
}

#[test]
fn rotations() {
    for (dtype, undoes) in REALS.into_iter().zip([false, true]) {
        conform("rotations", roundoffs(4.0, dtype), |rig| {
            let phases = rig.random(dtype, 1, 32);
            let vectors = rig.random(dtype, 19, 160);
            let band = rig.filled(dtype, 64, 352, |row, column, draw| match column {
                _ if column == row + 32 => 3.0 + draw,
                _ if column == row + 33 => 0.0,
                _ => draw,
            });
            rig.plan.run(Expand { strip: band.rows(..32), diagonal: 32, phases: None });
            rig.plan.run(Expand { strip: band.rows(32..), diagonal: 64, phases: Some(phases) });
            rig.plan.run(Rotate { vectors: vectors.columns(32..64), phases, undoes });
            vec![band, vectors]
        });
    }
}

#[test]
fn substitute() {
    for (dtype, width, form) in REALS
        .into_iter()
        .flat_map(|dtype| (0..8).map(move |form| (dtype, 32 * (1 + form % 4), form)))
    {
        conform("substitute", roundoffs(50.0, dtype), |rig| {
            let square = rig.filled(dtype, width, width, |row, column, draw| {
                if row == column { 2.0 + draw } else { draw / 4.0 }
            });
            let triangle = Triangle { square, is_lower: form & 1 != 0, is_unit: form & 2 != 0 };
            let whole = rig.random(dtype, 140, 140);
            let (rows, triangle) = if form & 4 == 0 {
                (whole, triangle)
            } else {
                (whole.transposed(), triangle.transposed())
            };
            rig.plan.run(Substitute {
                rows: rows.rows(1..[2, 38, 132][form % 3]).columns(3..3 + width),
                triangle,
            });
            vec![whole]
        });
    }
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

#[test]
fn solve_batch() {
    let real = [1, 3, 8, 13, 32, 33, 100, 129, 270, 520].map(|order| (order, false));
    let complex = [2, 8, 26, 32, 64, 100, 130, 520].map(|order| (order, true));
    for (order, is_complex) in real.into_iter().chain(complex) {
        let dtype = REALS[usize::from(order % 13 != 0)];
        let form = Form { is_complex, ..Form::default() };
        let count = if order > 128 { 7 } else { 37 };
        conform("batch", roundoffs(8.0, dtype), |rig| {
            // The kernel works in `f64`, whatever the entries are.
            rig.needs_f64 = true;
            // A heavy antidiagonal makes each member well conditioned, and every step exchange rows.
            let side = order / form.parts();
            let matrices = rig.filled(dtype, count, side * order, |member, at, draw| {
                let column = at % order / form.parts();
                let weight = if at / order + column + 1 == side { order as f64 } else { 0.0 };
                if member == 5 { 0.0 } else { (draw + weight) * (1 + column) as f64 }
            });
            let rhs = rig.random(dtype, count, 2 * order);
            let verdicts = rig.zeros(Dtype::F32, count, 4);
            let standard = Standard::new(order, dtype);
            let workspace = SolveBatch::workspace_len(order, form)
                .map(|length| rig.zeros(Dtype::F64, count, length));
            let pivoting = Pivoting::Partial;
            rig.plan.run(SolveBatch {
                order,
                form,
                pivoting,
                matrices,
                rhs,
                verdicts,
                workspace,
                standard,
            });
            // Verdicts cannot be compared, since the reference only estimates rcond.
            let verdicts: Vec<_> =
                rig.fetch(verdicts).into_iter().map(|figure| figure as f32).collect();
            for (member, verdict) in
                bytemuck::cast_slice::<_, Verdict>(&verdicts).iter().enumerate()
            {
                let quality = verdict.quality(order, &standard);
                let is_good =
                    verdict.is_settled() && quality.rcond > 1e-4 && quality.error_bound < 1e-6;
                assert_eq!(is_good, member != 5, "member {member} of order {order}: {verdict:?}");
            }
            vec![rhs.rows(..5), rhs.rows(6..)]
        });
    }
}
