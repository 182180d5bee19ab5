use super::determinant::{assert_near, known};
use super::*;
use rowband_scheduler::linalg::Factored;
use rowband_scheduler::report::Step;

#[test]
fn kept_factors_serve_the_transpose_and_the_determinant() {
    for options in everywhere() {
        for dtype in [Dtype::F64, Dtype::Complex128] {
            let context = || ENGINE.context(&options, &Arc::default()).unwrap();
            let (plain, sign, logarithm) = known(75, dtype);
            // Rows and columns are scaled differently, and the powers sum to 0.
            let a = plain.map(75, |row, _, entry| entry * 4f64.powi(row as i32 % 3 - 1));
            let x = Matrix::random(75, 2, dtype);
            let mut factored =
                Factored::new(context(), &a.array(dtype), Default::default()).unwrap().0;
            for round in 0..2 {
                let b = (&a.transposed() * &x).array(dtype);
                let transposed = factored.solve_transposed(context(), &b).unwrap();
                let straight = factored.solve(context(), &(&a * &x).array(dtype)).unwrap();
                for outcome in [transposed, straight] {
                    assert!(
                        Matrix::read(&outcome.arrays[0]).error(&x) < 1e-14,
                        "{round} {options:?}"
                    );
                    assert!(
                        outcome.trace.spans.iter().all(|it| it.label.step != Some(Step::Factor))
                    );
                }
                factored.solve_transposed(context(), &b).unwrap();
                let found = factored.slogdet(context()).unwrap();
                assert_near(&numbers(&found.arrays[0]), sign, logarithm, dtype);
            }
        }
    }
}

#[test]
fn a_stack_can_be_kept() {
    let options = &teams(&["cpu"])[0];
    let context = || ENGINE.context(options, &Arc::default()).unwrap();
    for (order, dtype) in [(4, Dtype::F32), (193, Dtype::Complex128)] {
        let (a, sign, logarithm) = known(order, dtype);
        let all = [a.clone(), a.map(order, |_, _, _| 0.0.into()), a.transposed()];
        let (mut factored, made) =
            Factored::new(context(), &stack(&all, dtype), Default::default()).unwrap();
        assert_eq!(failed(&made), [(1, Status::Singular)]);

        let x = Matrix::random(order, 1, dtype);
        let b = all.each_ref().map(|a| a * &x);
        let straight = factored.solve(context(), &stack(&b, dtype)).unwrap();
        let b = all.each_ref().map(|a| &a.transposed() * &x);
        for outcome in [straight, factored.solve_transposed(context(), &stack(&b, dtype)).unwrap()]
        {
            let found = members(&outcome.arrays[0]);
            assert!([0, 2].iter().all(|&at| found[at].error(&x) <= tolerance(50.0, dtype)));
            assert_eq!(failed(&outcome), [(1, Status::Singular)]);
        }
        let found = numbers(&factored.slogdet(context()).unwrap().arrays[0]);
        assert_eq!(found[2], 0.0.into());
        assert_near(&found[4..], sign, logarithm, dtype);
    }
}
