//! The kernels that copy, scale or measure a matrix in one pass.

use super::REALS;
use super::rig::conform;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::form::{Form, Half};
use rowband_core::internal::kernels::convert::Convert;
use rowband_core::internal::kernels::equilibrate::{Equilibrate, Pass, TABLE_ROWS};
use rowband_core::internal::kernels::fill::Fill;
use rowband_core::internal::kernels::measure::Measure;
use rowband_core::internal::kernels::sides::{Sides, Survey, Turn};
use rowband_core::internal::kernels::uncertainty::Uncertainty;
use rowband_core::internal::kernels::unfold::Unfold;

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
