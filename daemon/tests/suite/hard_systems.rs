//! Systems that other solvers get wrong without a word. Each runs as it is and, since the small
//! ones take their own path, also inside a larger system and inside a batch.

use crate::common::*;
use crate::solver::{rung, system};
use rowband_core::internal::array::{Array, Dtype};
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::job::Options;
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
            [Member { index: 1, status: Status::Singular }]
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
