//! The kernels that factor a matrix, and that solve with its factors.

use super::rig::conform;
use super::{REALS, roundoffs};
use rowband_core::internal::accuracy::Standard;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::form::Form;
use rowband_core::internal::kernels::annul::Annul;
use rowband_core::internal::kernels::batch::{SolveBatch, Verdict};
use rowband_core::internal::kernels::cholesky::{Cholesky, SIDE};
use rowband_core::internal::kernels::complex::{Expand, Rotate};
use rowband_core::internal::kernels::exchange::Exchange;
use rowband_core::internal::kernels::multipliers::LargeMultipliers;
use rowband_core::internal::kernels::pivot_round::PivotRound;
use rowband_core::internal::kernels::substitute::{Substitute, Triangle};
use rowband_core::internal::small::lu::Pivoting;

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
