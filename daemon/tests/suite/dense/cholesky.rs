use super::*;
use rowband_scheduler::report::Code;

#[test]
fn the_factor_comes_from_one_triangle_in_every_type() {
    for options in everywhere() {
        for (order, dtype) in
            [1, 11, 101].into_iter().flat_map(|it| DTYPES.map(|dtype| (it, dtype)))
        {
            // Each row has its own unit.
            let unit = |row: usize| 2f64.powi(row as i32 % 5 * 9 - 18);
            let plain = Matrix::lower(order, dtype);
            let lower = plain.map(order, |row, _, entry| entry * unit(row));
            let a = (&lower * &lower.adjoint())
                .map(order, |row, column, it| if column > row { f64::NAN.into() } else { it });
            let of = |line, a: Matrix| {
                let found = run_well(line, &[&a.array(dtype)], &options).arrays.remove(0);
                assert_eq!(found.dtype(), dtype);
                Matrix::read(&found)
            };
            for found in [
                of("cholesky", a.clone()),
                of("cholesky column-major=true", a.transposed()),
                of("cholesky upper=true", a.adjoint()).adjoint(),
            ] {
                let error = found.map(order, |row, _, entry| entry / unit(row)).error(&plain);
                assert!(
                    error <= tolerance(20.0, dtype),
                    "{error:e}: {order} {dtype:?} {options:?}"
                );
                assert!((1..order).all(|row| found.0[row - 1][row] == 0.0.into()));
            }
        }
    }
}

#[test]
fn what_is_not_positive_definite_is_refused_or_flagged() {
    for options in everywhere() {
        let of = |a: Matrix| run("cholesky", &[&a.array(Dtype::F64)], &options);
        let error = of(Matrix::of(&[[4.0, 2.0], [2.0, f64::NAN]])).unwrap_err();
        assert_eq!((error.code, error.details.row), (Code::NotFinite, Some(1)));
        let hidden = of(Matrix::of(&[[2.0, 2.0], [2.0, 2.0]]));
        assert!(matches!(
            crate::common::status(&hidden),
            Status::Singular | Status::IllConditioned
        ));

        let mut a = Matrix::identity(90);
        a.0[70][3] = 2.0.into();
        let error = of(a).unwrap_err();
        assert_eq!((error.code, error.details.minor), (Code::NotPositiveDefinite, Some(71)));

        let doubtful = run("cholesky", &[&hilbert(12)], &options).unwrap().report;
        assert!(doubtful.warnings[0].contains("the factor"), "{doubtful:?}");
        for shape in [&[0, 0][..], &[0, 5, 5], &[1 << 40, 0, 0]] {
            let empty = Array::new::<f64>(shape, Vec::new());
            assert_eq!(run_well("cholesky", &[&empty], &options).arrays[0].shape(), shape);
        }
    }
}

#[test]
fn a_bad_member_spoils_only_itself() {
    for options in everywhere() {
        for (count, order, dtype) in [(3, 40, Dtype::Complex128), (2000, 4, Dtype::F32)] {
            let lower = Matrix::lower(order, dtype);
            let mut all = vec![&lower * &lower.adjoint(); count];
            all[1].0[2][2] = 0.0.into();
            let outcome = run("cholesky", &[&stack(&all, dtype)], &options).unwrap();
            assert_eq!(failed(&outcome), [(1, Status::Singular)]);
            assert_eq!(figures(&outcome).failed.as_ref().unwrap()[0].minor, Some(3));
            let found = members(&outcome.arrays[0]);
            assert!(found[1].0[0][0].re.is_nan());
            assert!(found[count - 1].error(&lower) <= tolerance(20.0, dtype));
        }
    }
}
