//! `inv` and `solve_triangular`.

use super::*;
use rowband_scheduler::report::Code;

#[test]
fn an_inverse_undoes_its_matrix() {
    for options in everywhere() {
        for (order, dtype) in [5, 70].into_iter().flat_map(|it| DTYPES.map(|dtype| (it, dtype))) {
            let a = determinant::known(order, dtype).0;
            let lone = run_well("inv", &[&a.array(dtype)], &options).arrays.remove(0);
            assert_eq!(lone.dtype(), dtype);
            let by_columns =
                run_well("inv column-major=true", &[&a.transposed().array(dtype)], &options);
            for inverse in [&lone, &by_columns.arrays[0]].map(Matrix::read) {
                let error = (&a * &inverse).error(&Matrix::identity(order));
                assert!(error <= 4.0 * tolerance(8.0, dtype), "{error:e}: {order} {dtype:?}");
            }
        }
        let exchanged = Matrix::of(&[[0.0, 2.0], [4.0, 0.0]]);
        let singular = Matrix::of(&[[1.0, 2.0], [2.0, 4.0]]);
        let error = run("inv", &[&singular.array(Dtype::F64)], &options).unwrap_err();
        assert_eq!(error.code, Code::Singular);
        let outcome = run("inv", &[&stack(&[singular, exchanged], Dtype::F64)], &options).unwrap();
        assert_eq!(failed(&outcome), [(0, Status::Singular)]);
        assert_eq!(outcome.arrays[0].to_f64()[4..], [0.0, 0.25, 0.5, 0.0]);
        let doubtful = run("inv", &[&hilbert(14)], &options).unwrap();
        assert_eq!(doubtful.report.status, Status::IllConditioned);
        assert_eq!(run_well("inv", &[&zeros(&[2, 0, 0])], &options).arrays[0].shape(), [2, 0, 0]);
    }
}

#[test]
fn a_triangular_solve_reads_only_what_it_is_told_to() {
    for (options, dtype) in everywhere().into_iter().zip(DTYPES) {
        let order = 70;
        let lower = Matrix::lower(order, dtype).map(order, |_, _, entry| entry / 8.0);
        let unit = lower.map(order, |row, column, it| if row == column { 1.0.into() } else { it });
        let hide = |first: usize| {
            lower.map(
                order,
                |row, column, it| if column >= row + first { f64::NAN.into() } else { it },
            )
        };
        let x = Matrix::random(order, 2, dtype);
        for (flags, given, meant) in [
            ("", hide(1).transposed(), lower.transposed()),
            (" lower=true", hide(1), lower.clone()),
            (" lower=true transposed=true", hide(1), lower.transposed()),
            (" lower=true unit-diagonal=true", hide(0), unit),
        ] {
            let inputs = [&given.array(dtype), &(&meant * &x).array(dtype)];
            let found = run_well(&format!("solve_triangular{flags}"), &inputs, &options);
            assert!(Matrix::read(&found.arrays[0]).error(&x) <= tolerance(20.0, dtype), "{flags}");
        }
    }
}

#[test]
fn small_systems_that_others_get_wrong() {
    let real = |rows: [[f64; 2]; 2], b: [f64; 2]| (Matrix::of(&rows), Matrix::of(&[b]));
    let [zero, one, two] = [0.0, 1.0, 2.0].map(Number::from);
    let complex = (Matrix::of(&[[one, I], [zero, two]]), Matrix::of(&[[one, two + I]]));
    for options in everywhere() {
        let solve = |line, (a, b): &(Matrix, Matrix), dtype| {
            run(line, &[&a.array(dtype), &b.array(dtype).reshaped(&[2])], &options)
        };
        let x = |line, system, dtype| numbers(&solve(line, &system, dtype).unwrap().arrays[0]);
        assert_eq!(x("solve", real([[4.0, 2.0], [-2.0, 5.0]], [8.0, 8.0]), Dtype::F64), [one, two]);
        let upper = real([[4.0, 2.0], [f64::NAN, 5.0]], [8.0, 12.0]);
        assert_eq!(x("solve assume=positive-upper", upper, Dtype::F64), [one, two]);
        for line in ["solve transposed=true", "solve_triangular transposed=true"] {
            assert_eq!(x(line, complex.clone(), Dtype::Complex128), [one, one]);
        }
        let hidden = solve("solve assume=positive", &real([[2.0; 2]; 2], [1.0, 0.0]), Dtype::F64);
        assert!(matches!(
            crate::common::status(&hidden),
            Status::Singular | Status::IllConditioned
        ));
    }
}

/// The inverse of I + u v' is I - u v' / (1 + v' u).
#[test]
fn a_large_inverse_is_right_in_any_units() {
    let cases = [(Dtype::F64, 515, 4096.0), (Dtype::Complex128, 259, 1.0), (Dtype::F32, 515, 1.0)];
    for (options, (dtype, order, unit)) in teams(&["cpu", "cpu", "vk0,cpu"]).iter().zip(cases) {
        let pair = Matrix::random(2, order, dtype).0;
        let dot: Number = pair[0].iter().zip(&pair[1]).map(|(u, v)| u * v).sum();
        let with = |weight: Number| {
            Matrix::new(order, order, |i, j| f64::from(i == j) + weight * pair[0][i] * pair[1][j])
        };
        let units = |at: usize| [unit, 2.0, 1.0][at % 3];
        let a = with(0.125.into()).map(order, |row, _, entry| entry * units(row));
        let right =
            with(-0.125 / (1.0 + 0.125 * dot)).map(order, |_, column, it| it / units(column));
        let outcome = run_well("inv", &[&a.array(dtype)], options);
        let error = Matrix::read(&outcome.arrays[0]).error(&right);
        assert!(error <= tolerance(100.0, dtype).min(figures(&outcome).error_bound), "{error:e}");
    }
}
