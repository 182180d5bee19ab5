use super::*;
use rowband_scheduler::report::{Code, Method, Rung};

/// A = U S V', with a B whose answer is X, and whose residuals have the norm `misfit` if U leaves room.
struct Known {
    a: Matrix,
    b: Matrix,
    x: Matrix,
}

impl Known {
    fn new(height: usize, width: usize, values: &[f64], misfit: f64, dtype: Dtype) -> Self {
        let rank = values.len();
        let u = Matrix::orthonormal(height, height, dtype);
        let v = Matrix::orthonormal(width, rank, dtype);
        let scaled = u.map(rank, |_, column, entry| entry * values[column]);
        let weights = Matrix::random(rank, 2, dtype);
        let outside = |row: usize| u.0[row].get(rank).map_or(0.0.into(), |entry| entry * misfit);
        let b = (&scaled * &weights).map(2, |row, _, entry| entry + outside(row));
        Self { a: &scaled * &v.adjoint(), b, x: &v * &weights }
    }

    fn inputs(&self, dtype: Dtype) -> [Array; 2] {
        [self.a.array(dtype), self.b.array(dtype)]
    }
}

/// So many singular values, which fall geometrically from 1.
fn falling(count: usize, condition: f64) -> Vec<f64> {
    (0..count).map(|at| condition.powf(-(at as f64) / (count - 1) as f64)).collect()
}

#[test]
fn a_fit_is_as_accurate_as_its_condition_allows() {
    for options in everywhere() {
        for dtype in [Dtype::F64, Dtype::Complex128] {
            for ((height, width), condition) in [(90, 37), (37, 90), (37, 37)]
                .into_iter()
                .flat_map(|it| [10.0, 1e4, 1e11].map(|c| (it, c)))
            {
                let known =
                    Known::new(height, width, &falling(37, condition), 1.0 / condition, dtype);
                let outcome =
                    run_well("lstsq rcond=1e-14", &known.inputs(dtype).each_ref(), &options);
                let error = Matrix::read(&outcome.arrays[0]).error(&known.x);
                let SolveReport { rank, error_bound, .. } = *figures(&outcome);
                let case = format!("{error:e}: {height} {width} {condition} {:?}", outcome.report);
                // The normal equations alone would lose the square of the condition.
                assert!(
                    error <= condition * tolerance(8.0, dtype) && error <= error_bound,
                    "{case}"
                );
                assert_eq!(rank, Some(37), "{case}");
                let misfit = f64::from(height > width) / condition;
                let residuals = outcome.arrays[1].to_f64();
                assert!(
                    residuals.iter().all(|it| (it.sqrt() - misfit).abs() < 1e-15),
                    "{residuals:?}"
                );
            }
        }
    }
}

#[test]
fn small_singular_values_are_left_out() {
    for options in everywhere() {
        for (height, width, dtype) in [(80, 35, Dtype::F64), (35, 80, Dtype::Complex128)] {
            let values = falling(20, 100.0);
            let known = Known::new(height, width, &values, 0.5, dtype);
            let inputs = known.inputs(dtype);
            let outcome = run_well("lstsq singular-values=true", &inputs.each_ref(), &options);
            assert!(Matrix::read(&outcome.arrays[0]).error(&known.x) < 1e-11);
            assert!(outcome.arrays[1].to_f64().iter().all(|it| (it - 0.25).abs() < 1e-13));
            let SolveReport { rank, singular_values, .. } = figures(&outcome).clone();
            let found = singular_values.unwrap();
            let right = values.iter().chain(&[0.0; 15]);
            assert_eq!((rank, found.len()), (Some(20), 35));
            // Each of the sweeps that find them, about two for each, may cost a roundoff.
            assert!(largest(found.iter().zip(right).map(|(a, b)| a - b)) < tolerance(70.0, dtype));

            let cut = run_well("lstsq rcond=0.1", &inputs.each_ref(), &options);
            assert_eq!((figures(&cut).rank, &figures(&cut).singular_values), (Some(10), &None));
        }
    }
}

#[test]
fn the_devices_do_the_long_work_unless_columns_depend_exactly() {
    let options = &everywhere()[0];
    let mut a = Matrix::random(1500, 40, Dtype::F64);
    let b = (&a * &Matrix::random(40, 1, Dtype::F64)).array(Dtype::F64);
    let how = |a: &Matrix| {
        let outcome = run("lstsq", &[&a.array(Dtype::F64), &b], options).unwrap();
        let SolveReport { method, factors, rank, .. } = *figures(&outcome);
        (method.unwrap(), factors, rank.unwrap(), outcome.report.events.len())
    };
    assert_eq!(how(&a), (Method::Cholesky, Rung::F64, 40, 0));
    let listed = run_well("lstsq singular-values=true", &[&a.array(Dtype::F64), &b], options);
    let values = figures(&listed).singular_values.as_ref().unwrap();
    let squares: f64 = a.0.iter().flatten().map(|entry| entry.norm_sqr()).sum();
    assert!((values.iter().map(|it| it * it).sum::<f64>() / squares - 1.0).abs() < 1e-14);
    a.0.iter_mut().for_each(|row| row[7] = row[3] + row[4]);
    assert_eq!(how(&a), (Method::Qr, Rung::F64, 39, 0));
    a.0.iter_mut().for_each(|row| row[9] = 0.0.into());
    assert_eq!(how(&a), (Method::Qr, Rung::Robust, 38, 1));
}

#[test]
fn every_type_order_and_size_of_number_is_taken() {
    for options in everywhere() {
        for (a_type, b_type) in
            DTYPES.into_iter().zip(DTYPES).chain([(Dtype::F32, Dtype::Complex128)])
        {
            let a = Matrix::random(50, 9, a_type);
            let x = Matrix::random(9, 3, b_type);
            let inputs =
                [&a.transposed().array(a_type).reshaped(&[50, 9]), &(&a * &x).array(b_type)];
            let found = run_well("lstsq column-major=true", &inputs, &options).arrays;
            assert_eq!([found[0].dtype(), found[1].dtype()], [b_type, b_type.part()]);
            assert!(Matrix::read(&found[0]).error(&x) <= tolerance(20.0, b_type));
        }
        for unit in [1e-300, 1e300] {
            let a = Matrix::random(50, 9, Dtype::F64).map(9, |_, _, entry| entry * unit);
            let x = Matrix::random(9, 3, Dtype::F64);
            let inputs = [&a.array(Dtype::F64), &(&a * &x).array(Dtype::F64)];
            let found = run("lstsq", &inputs, &options).unwrap();
            assert!(found.report.warnings.is_empty());
            assert!(Matrix::read(&found.arrays[0]).error(&x) < 1e-14);
        }
    }
}

#[test]
fn small_fits_and_their_edges() {
    for options in everywhere() {
        let fit = |a: Matrix, b: &[f64]| {
            run("lstsq", &[&a.array(Dtype::F64), &Array::new(&[b.len()], b.to_vec())], &options)
        };
        let low = fit(Matrix::of(&[[1.0, 1.0], [2.0, 2.0], [3.0, 3.0]]), &[1.0, 0.0, 9.0]).unwrap();
        assert!(Matrix::read(&low.arrays[0]).error(&Matrix::of(&[[1.0], [1.0]])) < 1e-15);
        assert_eq!((figures(&low).rank, low.report.status), (Some(1), Status::Ok));
        let wide = fit(Matrix::of(&[[1.0, 2.0, 2.0], [0.0, 1.0, -1.0]]), &[9.0, 2.0]).unwrap();
        assert!(Matrix::read(&wide.arrays[0]).error(&Matrix::of(&[[1.0], [3.0], [1.0]])) < 1e-15);
        let none = fit(Matrix::of(&[[1.0], [1.0]]), &[1.0, -1.0]).unwrap();
        assert!(none.arrays[0].to_f64()[0].abs() < 1e-15 && none.report.warnings.is_empty());

        let error =
            fit(Matrix::of(&[[1.0, 2.0], [f64::NAN, 0.0], [0.0; 2]]), &[1.0; 3]).unwrap_err();
        assert_eq!((error.code, error.details.row), (Code::NotFinite, Some(1)));
        assert_eq!(fit(Matrix::of(&[[1e-200]]), &[1e200]).unwrap_err().code, Code::OutOfRange);
        assert_eq!(fit(Matrix::identity(2), &[1.0; 3]).unwrap_err().code, Code::BadInput);

        let known = Known::new(30, 8, &falling(8, 1e10), 1.0, Dtype::F64);
        let doubtful = run("lstsq", &known.inputs(Dtype::F64).each_ref(), &options).unwrap();
        assert_eq!(doubtful.report.status, Status::IllConditioned);

        for [rows, columns, sides] in [[0, 4, 2], [4, 0, 2], [4, 2, 0], [0, 0, 0], [3, 2, 1]] {
            let b = Array::new(&[rows, sides], vec![1.0; rows * sides]);
            let outcome = run("lstsq", &[&zeros(&[rows, columns]), &b], &options).unwrap();
            assert_eq!(outcome.arrays[0], zeros(&[columns, sides]));
            assert_eq!(outcome.arrays[1].to_f64(), vec![rows as f64; sides]);
            assert_eq!(figures(&outcome).rank, Some(0));
        }
    }
}

/// Householder's method alone makes errors of the size of the largest rows, which here are 1e6 times the least.
#[test]
fn rows_of_very_different_weights_all_count() {
    let a = Matrix::random(12, 10, Dtype::F64);
    let a = a.map(10, |row, _, entry| entry * if row < 9 { 1.0 } else { 2f64.powi(20) });
    let x = Matrix::random(10, 1, Dtype::F64);
    for options in everywhere() {
        let found =
            run_well("lstsq", &[&a.array(Dtype::F64), &(&a * &x).array(Dtype::F64)], &options);
        let error = Matrix::read(&found.arrays[0]).error(&x);
        assert!(error < 1e-13, "{error:e} with {:?}", options.devices);
    }
}
