use super::*;
use rowband_scheduler::report::{Code, Method};

/// Rows of L times the conjugate transpose of L, each times a power of -1 or of i, and with the first
/// row moved to the end. Gives the sign and the logarithm of its determinant too.
pub fn known(order: usize, dtype: Dtype) -> (Matrix, Number, f64) {
    let lower = Matrix::lower(order, dtype);
    let turn =
        |row: usize| if dtype.is_complex() { I } else { -I * -I }.powu((row * row % 7) as u32);
    let mut a = (&lower * &lower.adjoint()).map(order, |row, _, entry| entry * turn(row));
    a.0.rotate_left(1);
    let sign = (0..order).map(turn).product::<Number>() * (-1f64).powi(order as i32 - 1);
    (a, sign, (0..order).map(|at| 2.0 * lower.0[at][at].re.ln()).sum())
}

#[track_caller]
pub fn assert_near(found: &[Number], sign: Number, logarithm: f64, dtype: Dtype) {
    let errors = [size(found[0] - sign), size(found[1] - logarithm) / logarithm.abs().max(1.0)];
    assert!(largest(errors) <= tolerance(200.0, dtype), "{found:?}, not {sign} and {logarithm}");
}

#[test]
fn signs_and_logarithms_are_right_in_every_type() {
    for options in everywhere() {
        for (order, dtype) in [1, 6, 75].into_iter().flat_map(|it| DTYPES.map(|dtype| (it, dtype)))
        {
            let (a, sign, logarithm) = known(order, dtype);
            for line in ["slogdet", "slogdet column-major=true"] {
                let found = &run_well(line, &[&a.array(dtype)], &options).arrays[0];
                assert_eq!((found.dtype(), found.shape()), (dtype, &[2][..]));
                assert_near(&numbers(found), sign, logarithm, dtype);
            }
        }
    }
}

#[test]
fn what_is_known_of_a_matrix_chooses_the_method() {
    for (options, dtype) in everywhere().into_iter().zip(DTYPES) {
        let lower = Matrix::lower(70, dtype);
        let logarithm = known(70, dtype).2;
        let a = (&lower * &lower.adjoint()).array(dtype);
        let outcome = run_well("slogdet", &[&a], &options);
        assert_eq!(figures(&outcome).method, Some(Method::Cholesky));
        assert_near(&numbers(&outcome.arrays[0]), 1.0.into(), logarithm, dtype);

        let half = lower.map(70, |row, column, it| if column > row { f64::NAN.into() } else { it });
        let outcome = run_well("slogdet assume=lower", &[&half.array(dtype)], &options);
        assert_near(&numbers(&outcome.arrays[0]), 1.0.into(), logarithm / 2.0, dtype);
        let error = run("slogdet", &[&half.array(dtype)], &options).unwrap_err();
        assert_eq!((error.code, error.details.column), (Code::NotFinite, Some(1)));
    }
}

#[test]
fn zero_is_an_answer_and_nothing_overflows_on_the_way() {
    let diagonal = |entries: [f64; 4]| {
        Matrix::new(4, 4, |row, column| entries[row] * f64::from(row == column)).array(Dtype::F64)
    };
    let s = 2f64.powi(600);
    for options in everywhere() {
        let of = |line, a: &Array| numbers(&run_well(line, &[a], &options).arrays[0]);
        let exchanged = Matrix::of(&[[0.0, 2.0], [3.0, 0.0]]).array(Dtype::F64);
        assert_near(&of("slogdet", &exchanged), (-1.0).into(), 6f64.ln(), Dtype::F64);
        assert_eq!(of("det", &exchanged), [(-6.0).into()]);
        let turned =
            Matrix::of(&[[I, 0.0.into()], [0.0.into(), 2.0.into()]]).array(Dtype::Complex128);
        assert_near(&of("slogdet", &turned), I, 2f64.ln(), Dtype::F64);
        for singular in [Matrix::of(&[[1.0, 2.0], [2.0, 4.0]]).array(Dtype::F64), zeros(&[70, 70])]
        {
            assert_eq!(of("slogdet", &singular), [0.0, f64::NEG_INFINITY].map(Number::from));
            assert_eq!(of("det", &singular), [0.0.into()]);
        }
        assert_eq!(of("slogdet", &zeros(&[0, 0])), [1.0, 0.0].map(Number::from));
        assert_eq!(of("det", &zeros(&[3, 0, 0])), [1.0.into(); 3]);
        assert_eq!(of("det", &zeros(&[0, 3, 3])), []);
        assert_eq!(of("det", &diagonal([s, s, 1.0 / s, 1.0 / s])), [1.0.into()]);

        for (entry, value) in [(s, f64::INFINITY), (1.0 / s, 0.0)] {
            let outcome = run("det", &[&diagonal([entry; 4])], &options).unwrap();
            assert_eq!(outcome.arrays[0].to_f64(), [value]);
            assert!(outcome.report.warnings[0].contains("overflows or underflows"));
        }
    }
}

#[test]
fn growth_is_met_and_doubt_is_told() {
    for (options, dtype) in everywhere().into_iter().zip([Dtype::Complex128, Dtype::F64].repeat(2))
    {
        // Wilkinson's matrix, for pivots along rows. An uneven last row keeps the growth from being exact.
        let order = 100;
        let last = |column: usize| 1.0 + column as f64 / 300.0;
        let unit = if dtype.is_complex() { I } else { 1.0.into() };
        let a = Matrix::new(order, order, |row, column| match row {
            _ if row == order - 1 => unit * last(column),
            _ => (f64::from(row == column) - f64::from(row < column)).into(),
        });
        let pivot = (0..order).map(|at| last(at) * 2f64.powi((98 - at as i32).max(0))).sum::<f64>();
        let outcome = run("slogdet", &[&a.array(dtype)], &options).unwrap();
        assert_eq!(
            (outcome.report.status, figures(&outcome).method),
            (Status::Ok, Some(Method::Qr))
        );
        assert_near(&numbers(&outcome.arrays[0]), unit, pivot.ln(), dtype);

        let doubtful = run("slogdet", &[&hilbert(14)], &options).unwrap().report;
        assert_eq!(doubtful.status, Status::IllConditioned);
        assert!(doubtful.warnings[0].contains("the determinant may have no correct digit"));
    }
}

#[test]
fn a_matrix_whose_inverse_overflows_is_not_called_singular() {
    let a = Matrix::new(70, 70, |row, column| {
        f64::from(row == column) * 2f64.powi(-20) + f64::from(row == column + 1)
    });
    for options in everywhere() {
        let outcome = run("slogdet", &[&a.array(Dtype::F64)], &options).unwrap();
        let [sign, logarithm] = outcome.arrays[0].to_f64()[..] else { panic!() };
        let is_right = sign == 1.0 && (logarithm + 1400.0 * 2f64.ln()).abs() < 1e-10;
        assert!(is_right || outcome.report.status == Status::IllConditioned, "{outcome:?}");
    }
}

#[test]
fn each_member_of_a_stack_has_its_own() {
    for options in everywhere() {
        for (count, order, dtype) in [(4, 40, Dtype::F64), (3000, 3, Dtype::Complex64)] {
            let (a, sign, logarithm) = known(order, dtype);
            let mut all = vec![a; count];
            all[1].0[2].fill(0.0.into());
            all[2].0[1][0] = f64::INFINITY.into();
            all[3].0.swap(0, 1);
            let all = stack(&all, dtype);
            assert_eq!(run("det", &[&all], &options).unwrap_err().details.member, Some(2));

            let outcome = run("slogdet partial=true", &[&all], &options).unwrap();
            assert_eq!(outcome.arrays[0].shape(), [count, 2]);
            assert_eq!(failed(&outcome), [(2, Status::BadInput)]);
            let found = numbers(&outcome.arrays[0]);
            assert_near(&found, sign, logarithm, dtype);
            assert!(found[2] == 0.0.into() && found[4].re.is_nan());
            assert_near(&found[6..], -sign, logarithm, dtype);
        }
    }
}

/// Cholesky's method is tried first, and LU must not then start again from factors in `f32`.
#[test]
fn a_matrix_that_only_looks_positive_definite() {
    // It has the eigenvalues 1.1 and, once, 1.1 - 7.
    let a = Matrix::new(70, 70, |row, column| if row == column { 1.0 } else { -0.1 });
    for options in everywhere() {
        let found = numbers(&run_well("slogdet", &[&a.array(Dtype::F64)], &options).arrays[0]);
        assert_near(&found, (-1.0).into(), 69.0 * 1.1f64.ln() + 5.9f64.ln(), Dtype::F64);
    }
}
