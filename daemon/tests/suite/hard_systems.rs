//! Systems that other solvers get wrong without a word. Each runs as it is and, since the small
//! ones take their own path, also inside a larger system and inside a batch.

use crate::common::*;
use crate::solver::{rung, system};
use crate::wide;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::{operation::Parameters, random::Random};
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::job::{Job, Options, Precision};
use rowband_scheduler::linalg::Factored;
use rowband_scheduler::report::{Error, Member, Outcome, Rung, Status};

fn everywhere() -> Vec<Options> {
    in_every_precision(teams(&["cpu", "vk0"]))
}

/// Solves in all three forms, with every device and precision, and judges each result and x.
fn in_every_form(a: &[f64], b: &[f64], judge: impl Fn(&Result<Outcome, Error>, &[f64])) {
    let order = b.len();
    let large = order + 70;
    let embedded = matrix(large, large, |i, j| {
        if i < order && j < order { a[i * order + j] } else { f64::from(i == j) }
    });
    let forms = [
        (Array::new(&[order, order], a.to_vec()), Array::new(&[order], b.to_vec())),
        (Array::new(&[1, order, order], a.to_vec()), Array::new(&[1, order], b.to_vec())),
        (embedded, Array::new(&[large], [b, &[0.0; 70]].concat())),
    ];
    for (options, (a, b)) in
        everywhere().iter().flat_map(|options| forms.iter().map(move |form| (options, form)))
    {
        println!("{:?} on {:?} in {:?}", a.shape(), options.devices, options.precision);
        let result = solve(a, b, options);
        judge(
            &result,
            &result
                .as_ref()
                .map_or(Vec::new(), |outcome| outcome.arrays[0].to_f64()[..order].to_vec()),
        );
    }
}

fn gives(a: &[f64], b: &[f64], expected: &[f64]) {
    in_every_form(a, b, |result, x| {
        assert_eq!(status(result), Status::Ok, "{result:?}");
        assert!(
            x.iter()
                .zip(expected)
                .all(|(x, expected)| (x - expected).abs() <= 1e-15 * expected.abs()),
            "{x:?}"
        );
    });
}

fn ends(a: &[f64], b: &[f64], allowed: &[Status]) {
    in_every_form(a, b, |result, _| assert!(allowed.contains(&status(result)), "{result:?}"));
}

#[test]
fn rounding_does_not_hide_singularity() {
    let a = [5., 2., 9., 7., 9., 1., 12., 11., 10.];
    // The last two right-hand sides are consistent, so refinement converges on them.
    for b in [[1., 1., 1.], [16., 17., 33.], [0., 0., 0.]] {
        ends(&a, &b, &[Status::Singular, Status::IllConditioned]);
    }
}

#[test]
fn singular_but_consistent() {
    ends(&[4., 0., 0., 0., 0., 0., 0., 0., 5.], &[4., 0., 5.], &[Status::Singular]);
    ends(&[1., 2., 2., 4.], &[3., 6.], &[Status::Singular]);
    ends(&[1., 0., 2., 0.], &[1., 2.], &[Status::Singular]);
}

#[test]
fn non_finite_input_is_named() {
    for (a, b, place) in [
        ([f64::INFINITY, 1., 1., 2.], [1., 4.], "A is infinite at row 1, column 1"),
        ([0., 0., 1., f64::NAN], [1., 4.], "A is NaN at row 2, column 2"),
        ([2., 1., 1., 2.], [1., f64::NEG_INFINITY], "B is infinite at row 2, column 1"),
    ] {
        in_every_form(&a, &b, |result, _| {
            assert!(
                result.as_ref().is_err_and(
                    |error| error.status == Status::BadInput && error.message.contains(place)
                ),
                "{result:?}"
            );
        });
    }
}

#[test]
fn extreme_scales() {
    gives(&[1e308, 1e308, -1e308, 1e308], &[1e308, 0.], &[0.5, 0.5]);
    let (a, b) = ([2., 1., 0., 1., 3., 1., 0., 1., 2.], [4., 10., 8.]);
    for scale in [2f64.powi(-400), f64::from_bits(1), 2f64.powi(1020)] {
        gives(&a.map(|entry| entry * scale), &b.map(|entry| entry * scale), &[1., 2., 3.]);
    }
    let (big, small) = (2f64.powi(1000), 2f64.powi(-1000));
    gives(&[2. * big, big, small, 3. * small], &[4. * big, 7. * small], &[1., 2.]);
    gives(&[2. * big, small, big, 3. * small], &[4., 7.], &[small, 2. * big]);
}

#[test]
fn an_answer_out_of_range_fails() {
    ends(&[1e-300, 0., 0., 1e-300], &[1e300, 1.], &[Status::Failed]);
    ends(&[1e300, 0., 0., 1e300], &[1e-300, 1e-300], &[Status::Failed]);
}

#[test]
fn subnormal_f32_input() {
    let narrow = |shape: &[usize], values: &[u32]| {
        Array::new(shape, values.iter().map(|&bits| f32::from_bits(bits)).collect())
    };
    for (options, lead) in
        everywhere().iter().flat_map(|options| [(options, &[][..]), (options, &[1])])
    {
        let outcome = solve(
            &narrow(&[lead, &[2, 2]].concat(), &[2, 1, 1, 3]),
            &narrow(&[lead, &[2]].concat(), &[4, 7]),
            options,
        )
        .unwrap();
        assert_eq!(
            (outcome.arrays[0].dtype(), outcome.arrays[0].to_f64()),
            (Dtype::F32, vec![1., 2.])
        );
    }
}

#[test]
fn pivot_growth() {
    for order in [30, 64, 200] {
        let a = Recipe::new(order, 0).make(Kind::Growth).unwrap().to_f64();
        for a in [a.clone(), matrix(order, order, |i, j| a[j * order + i]).to_f64()] {
            let b: Vec<_> = a.chunks(order).map(|row| row.iter().sum()).collect();
            in_every_form(&a, &b, |result, x| {
                assert!(
                    status(result) == Status::Ok && largest(x.iter().map(|x| x - 1.0)) < 1e-12,
                    "{result:?}"
                );
                let rcond = result.as_ref().unwrap().report.solve.as_ref().unwrap().rcond;
                assert!((0.1..10.0).contains(&(rcond * order as f64)), "{rcond}");
            });
        }
    }
}

#[test]
fn growth_that_overflows_f64_takes_the_robust_rung() {
    let (growth, b) =
        (Recipe::new(1100, 0).make(Kind::Growth).unwrap().to_f64(), system(1100, 1).1);
    let outcome =
        solve_well(&matrix(1100, 1100, |i, j| growth[j * 1100 + i]), &b, &teams(&["cpu"])[0]);
    assert_eq!(rung(&outcome), Rung::Robust);
}

/// A window takes the diagonal, whose multipliers are allowed but add up 128 at a time.
#[test]
fn growth_that_only_a_window_lets_through_stays_with_lu() {
    let order = 1536;
    let (random, b) = system(order, 1);
    let random = random.to_f64();
    let a = matrix(order, order, |i, j| match (i < order - 128, j >= i + 128) {
        (true, true) => -2.0 + random[i * order + j],
        (true, false) => f64::from(i == j),
        (false, _) => random[i * order + j],
    });
    let mut options = Options { precision: Precision::F64, ..teams(&["cpu"])[0].clone() };
    options.experimental.pivot_group = Some(128);
    assert_eq!(rung(&solve_well(&a, &b, &options)), Rung::F64);
}

#[test]
fn singular_only_once_rounded_to_f32() {
    let d = 2f64.powi(-30);
    gives(&[1., 1., 1., 1. + d], &[2., 2. + d], &[1., 1.]);
}

#[test]
fn empty_systems() {
    for options in everywhere() {
        for (a, b) in [
            (&[0, 0][..], &[0, 2][..]),
            (&[2, 2], &[2, 0]),
            (&[0, 3, 3], &[0, 3]),
            (&[4, 0, 0], &[4, 0]),
            (&[1, 2, 2], &[1, 2, 0]),
        ] {
            let identity = Array::new(a, [1., 0., 0., 1.][..a.iter().product()].to_vec());
            let outcome = solve(&identity, &Array::new::<f64>(b, Vec::new()), &options).unwrap();
            assert_eq!((outcome.report.status, outcome.arrays[0].shape()), (Status::Ok, b));
        }
    }
}

#[test]
fn one_bad_member_of_a_batch() {
    let a = Array::new(&[3, 2, 2], vec![2., 0., 0., 4., 1., 2., 2., 4., 0., 1., 1., 0.0f64]);
    for options in everywhere() {
        let Outcome { arrays, report, .. } =
            solve(&a, &Array::new(&[3, 2], [2., 8.0f64].repeat(3)), &options).unwrap();
        assert_eq!(format!("{:?}", arrays[0].to_f64()), "[1.0, 2.0, NaN, NaN, 8.0, 2.0]");
        assert_eq!(report.status, Status::Singular);
        assert_eq!(
            report.solve.unwrap().failed.unwrap(),
            [Member { index: 1, status: Status::Singular, minor: None }]
        );
    }
}

#[test]
fn a_batch_whose_count_equals_its_order() {
    let (a, b) = (
        Array::new(&[2, 2, 2], vec![1., 0., 0., 2., 4., 0., 0., 8.0f64]),
        Array::new(&[2, 2], vec![8., 16., 24., 32.0f64]),
    );
    for options in everywhere() {
        assert_eq!(solve(&a, &b, &options).unwrap().arrays[0].to_f64(), [8., 8., 6., 4.]);
    }
}

fn tridiagonal(order: usize) -> Vec<f64> {
    matrix(order, order, |i, j| [4.0, -1.0, 0.0][i.abs_diff(j).min(2)]).to_f64()
}

/// Requires `ok` with no warning, and each entry of x within `tolerance` of itself.
fn gives_every_entry(a: &[f64], b: &[f64], tolerance: f64) {
    let exact = wide::solve(a, b);
    in_every_form(a, b, |result, x| {
        let report = &result.as_ref().unwrap().report;
        assert!(report.status == Status::Ok && report.warnings.is_empty(), "{report:?}");
        for (x, exact) in x.iter().zip(&exact) {
            assert!(
                (x - exact).abs() <= tolerance * exact.abs(),
                "{x:e} is not {exact:e}: {report:?}"
            );
        }
        assert!(report.solve.as_ref().unwrap().componentwise_error.unwrap() < 3e-15);
    });
}

#[test]
fn small_entries_of_x_do_not_vanish() {
    for tiny in [1e-50, 1e-300] {
        let mut a = matrix(100, 100, |i, j| f64::from(i == j)).to_f64();
        a[0] = tiny;
        gives_every_entry(&a, &[1.0; 100], 2e-16);
    }
    // x falls by 3.7 from each entry to the next, to 1e-57 and 1e-172.
    for order in [100, 300] {
        gives_every_entry(
            &tridiagonal(order),
            &matrix(order, 1, |i, _| f64::from(i == 0)).to_f64(),
            1e-12,
        );
    }
}

#[test]
fn scaling_suits_graded_columns_and_graded_rows() {
    let power = |i: usize, j: usize| (1.0 + 11.0 * i as f64).powi(9 - j as i32);
    let b = matrix(10, 1, |i, _| (1.7 * i as f64 + 1.0).sin()).to_f64();
    gives_every_entry(&matrix(10, 10, power).to_f64(), &b, 1e-11);
    gives_every_entry(&matrix(10, 10, |i, j| power(j, i)).to_f64(), &b, 1e-11);
}

#[test]
fn one_unknown_or_equation_in_other_units() {
    for (unit, line) in [(1e17, 2), (1e-17, 0), (1e100, 4)] {
        for place in [|at| at % 5, |at| at / 5] as [fn(usize) -> usize; 2] {
            let mut a = tridiagonal(5);
            (0..25).filter(|&at| place(at) == line).for_each(|at| a[at] *= unit);
            gives_every_entry(&a, &[1.0; 5], 1e-14);
        }
    }
}

/// A random triangle's condition grows as 2^n, yet substitution solves it well.
#[test]
fn triangles_are_solved_as_well_as_by_substitution() {
    let mut random = Random::new(2);
    let upper = matrix(150, 150, |i, j| if i <= j { random.centred() } else { 0.0 }).to_f64();
    let b = system(150, 1).1;
    let truth = Array::new(&[150, 1], wide::solve(&upper, &b.to_f64()));
    let reversed =
        |array: &Array| Array::new(array.shape(), array.to_f64().into_iter().rev().collect());
    let upper = [Array::new(&[150, 150], upper), b, truth];
    for [a, b, truth] in [upper.each_ref().map(reversed), upper] {
        for options in everywhere() {
            let x = solve_well(&a, &b, &options).arrays[0].to_f64();
            assert!(wide::error(&x, &truth.to_f64()) < 1e-12, "{options:?}");
        }
    }
}

/// Elimination with partial pivoting and no more, as LAPACK's DGESV does it.
fn eliminate(a: &[f64], b: &[f64]) -> Vec<f64> {
    let order = b.len();
    let mut rows: Vec<_> = a.chunks(order).zip(b).map(|(row, &b)| [row, &[b]].concat()).collect();
    for step in 0..order {
        rows[step..].sort_by(|p, q| q[step].abs().total_cmp(&p[step].abs()));
        let (done, below) = rows.split_at_mut(step + 1);
        for row in below {
            let factor = row[step] / done[step][step];
            row.iter_mut().zip(&done[step]).for_each(|(entry, above)| *entry -= factor * above);
        }
    }
    let mut x = vec![0.0; order];
    for (i, row) in rows.iter().enumerate().rev() {
        x[i] = (row[order] - (i + 1..order).map(|j| row[j] * x[j]).sum::<f64>()) / row[i];
    }
    x
}

/// So near to singular, the last pivot is rounding. Now and then it is tiny, and the residual of any
/// elimination is hundreds of times its usual size. So it is the spread of the ratios that is judged.
#[test]
fn a_correction_that_diverges_is_dropped() {
    let ratios = std::cell::RefCell::new(Vec::new());
    for seed in 0..7 {
        let mut random = Random::new(seed);
        let points: Vec<_> = (0..60).map(|_| [random.centred(), random.centred()]).collect();
        let square = |i: usize, j: usize, axis: usize| (points[i][axis] - points[j][axis]).powi(2);
        let a = matrix(60, 60, |i, j| (-1.5 * (square(i, j, 0) + square(i, j, 1))).exp()).to_f64();
        let b: Vec<_> = points.iter().map(|[x, y]| (3.0 * x).sin() * (2.0 * y).cos()).collect();
        let residual = |x: &[f64]| wide::residual(&a, &b, x);
        let plain = residual(&eliminate(&a, &b));
        in_every_form(&a, &b, |result, x| {
            assert!(!result.as_ref().unwrap().report.warnings.is_empty());
            ratios.borrow_mut().push(residual(x) / plain);
        });
    }
    let mut ratios = ratios.into_inner();
    ratios.sort_by(f64::total_cmp);
    let [median, ninth_decile] = [5, 9].map(|tenths| ratios[ratios.len() * tenths / 10]);
    assert!(median <= 1.0 && ninth_decile <= 10.0, "{median} and {ninth_decile}");
}

#[test]
fn the_bound_is_for_x_in_the_users_units() {
    let mut random = Random::new(5);
    let a = matrix(100, 100, |_, j| random.centred() * 10f64.powf(16.0 * j as f64 / 99.0 - 8.0))
        .to_f64();
    let b: Vec<_> = a.chunks(100).map(|row| row.iter().sum()).collect();
    in_every_form(&a, &b, |result, x| {
        let report = &result.as_ref().unwrap().report;
        let bound = report.solve.as_ref().unwrap().error_bound;
        assert!(!report.warnings.is_empty() && wide::error(x, &[1.0; 100]) <= bound, "{report:?}");
    });
}

#[test]
fn answers_underflow_gradually() {
    for (options, order) in everywhere().iter().flat_map(|options| [(options, 2), (options, 100)]) {
        let a = matrix(order, order, |i, j| 3.0 * f64::from(i == j)).with_precision(Dtype::F32);
        let b = Array::new(&[order, 2], [1.0, 1e-40f32].repeat(order));
        for lead in [&[][..], &[1]] {
            let [a, b] = [&a, &b].map(|array| array.reshaped(&[lead, array.shape()].concat()));
            let outcome = solve(&a, &b, options).unwrap();
            assert_eq!(outcome.report.status, Status::Ok);
            assert_eq!(
                outcome.arrays[0].values::<f32>(),
                [1.0 / 3.0, 1e-40f32 / 3.0].repeat(order)
            );
        }
    }
}

#[test]
fn members_that_are_not_finite_or_overflow_spoil_only_themselves() {
    let members = [
        (2.0, 1.0),
        (f64::NAN, 1.0),
        (1e-300, 1e300),
        (4.0, f64::INFINITY),
        (0.0, 1.0),
        (8.0, 1.0),
    ];
    for (options, order) in
        everywhere().into_iter().flat_map(|options| [(options.clone(), 3), (options, 130)])
    {
        let a = matrix(
            6 * order,
            order,
            |i, j| if i % order == j { members[i / order].0 } else { 0.0 },
        );
        let b = matrix(6, order, |member, _| members[member].1);
        let mut job = Job::solve(a.reshaped(&[6, order, order]), b, options);
        assert_eq!(ENGINE.run(&job, &Default::default()).unwrap_err().code, "not_finite");

        job.parameters = Parameters::default()
            .with("assume", "general")
            .with("partial", true)
            .with("member-rcond", true);
        let Outcome { arrays, report, .. } = ENGINE.run(&job, &Default::default()).unwrap();
        let firsts: Vec<_> = arrays[0].to_f64().into_iter().step_by(order).collect();
        assert_eq!(format!("{firsts:?}"), "[0.5, NaN, NaN, NaN, NaN, 0.125]");
        assert_eq!(
            (report.status, report.error.unwrap().details.member),
            (Status::BadInput, Some(1))
        );
        let solve = report.solve.unwrap();
        let failed: Vec<_> = solve.failed.unwrap().iter().map(|member| member.status).collect();
        assert_eq!(failed, [Status::BadInput, Status::Failed, Status::BadInput, Status::Singular]);
        assert_eq!(
            solve.member_rcond.unwrap(),
            [Some(1.0), None, None, None, Some(0.0), Some(1.0)]
        );
    }
}

#[test]
fn kept_factors_warn_as_a_solve_does() {
    for (options, order) in everywhere().iter().flat_map(|options| [(options, 14), (options, 6)]) {
        let hilbert = matrix(order, order, |i, j| 1.0 / (i + j + 1) as f64);
        let solved = solve(&hilbert, &matrix(order, 1, |_, _| 1.0), options).unwrap().report;
        let context = ENGINE.context(options, &Default::default()).unwrap();
        let factored = Factored::new(context, &hilbert, Default::default()).unwrap().1.report;
        for report in [solved, factored] {
            assert_eq!(
                report.status,
                if order == 14 { Status::IllConditioned } else { Status::Ok }
            );
            assert_eq!(report.warnings.len(), usize::from(order == 14));
        }
    }
}
