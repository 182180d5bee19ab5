//! What may be said of A: that it is positive definite, triangular, transposed or column-major.

use crate::common::*;
use crate::solver::{rung, system};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::random::Random;
use rowband_scheduler::job::{Job, Options, Precision};
use rowband_scheduler::report::{Error, Method, Outcome, Rung, Status};

fn solve_as(a: &Array, b: &Array, said: &[&str], options: &Options) -> Result<Outcome, Error> {
    let parameters = said.iter().fold(Parameters::default(), |parameters, &word| match word {
        "transposed" | "column-major" | "shared" => parameters.with(word, true),
        _ => parameters.with("assume", word),
    });
    let job = Job { parameters, ..Job::solve(a.clone(), b.clone(), options.clone()) };
    ENGINE.run(&job, &Default::default())
}

fn method(outcome: &Outcome) -> Method {
    outcome.report.solve.as_ref().unwrap().method.unwrap()
}

/// Correlations that decay along a line, in units that differ by many decades.
fn covariance(order: usize, length: f64, noise: f64) -> Array {
    let unit = |i: usize| 10f64.powi(i as i32 % 7 - 3);
    matrix(order, order, |i, j| {
        let distance = i.abs_diff(j) as f64 / length;
        ((-distance * distance).exp() + if i == j { noise } else { 0.0 }) * (unit(i) * unit(j))
    })
}

fn changed(a: &Array, change: impl Fn(usize, usize, f64) -> f64) -> Array {
    let order = a.shape()[0];
    matrix(order, order, |i, j| change(i, j, a.values::<f64>()[i * order + j]))
}

fn transposed(a: &Array) -> Array {
    changed(a, |i, j, _| a.values::<f64>()[j * a.shape()[0] + i])
}

fn stacked(members: &[&Array]) -> Array {
    let shape = [&[members.len()], members[0].shape()].concat();
    Array::new(&shape, members.iter().flat_map(|member| member.to_f64()).collect())
}

#[test]
fn cholesky_answers_on_every_rung_and_team() {
    for options in in_every_precision(teams(&["cpu", "vk0", "vk0,vk0,cpu"])) {
        for (order, height) in [(1, 32), (33, 32), (200, 96), (600, 512), (390, 128)] {
            let options = Options { band_height: Some(height), ..options.clone() };
            let outcome = solve_well(&covariance(order, 9.0, 0.01), &system(order, 2).1, &options);
            let steps = outcome.report.solve.as_ref().unwrap().refinement_steps;
            assert!(outcome.report.events.is_empty() && steps <= 6, "{:?}", outcome.report);
            assert_eq!(method(&outcome), Method::Cholesky);
        }
    }
}

#[test]
fn auto_finds_the_method_and_goes_on_to_lu_without_a_word() {
    for options in teams(&["cpu", "vk0"]) {
        for order in [20, 150] {
            let b = system(order, 1).1;
            let positive = covariance(order, 9.0, 0.01);
            let indefinite = matrix(order, order, |i, j| [1.0, 0.9, 0.0][i.abs_diff(j).min(2)]);
            let lopsided = changed(&positive, |i, j, a| if (i, j) == (9, 7) { a / 2.0 } else { a });
            for a in [indefinite, lopsided] {
                let outcome = solve_well(&a, &b, &options);
                assert_eq!((method(&outcome), outcome.report.events), (Method::Lu, Vec::new()));
            }
            assert_eq!(
                method(&solve_as(&positive, &b, &["general"], &options).unwrap()),
                Method::Lu
            );
            let outcome = solve_well(&covariance(order, 9.0, 1e-10), &b, &options);
            assert_eq!((method(&outcome), rung(&outcome)), (Method::Cholesky, Rung::F64));
        }
    }
}

/// Beyond order 724, only some rows are compared with their columns.
#[test]
fn an_asymmetry_that_is_overlooked_does_not_reach_the_answer() {
    let positive = covariance(800, 9.0, 0.01);
    let a = changed(&positive, |i, j, a| if (i, j) == (400, 393) { -a } else { a });
    solve_well(&a, &system(800, 1).1, &teams(&["cpu"])[0]);
}

#[test]
fn only_the_named_triangle_is_read_however_it_is_stored() {
    for options in teams(&["cpu", "vk0", "vk0,cpu"]) {
        let options = Options { band_height: Some(64), ..options };
        for order in [5, 70, 140] {
            let whole = covariance(order, 1.0, 0.5);
            let b = system(order, 2).1;
            for (assume, is_lower, expected) in [
                ("positive", true, Method::Cholesky),
                ("positive-upper", false, Method::Cholesky),
                ("lower", true, Method::Triangular),
                ("upper", false, Method::Triangular),
            ] {
                let half = |other| {
                    changed(&whole, |i, j, a| if i == j || (i > j) == is_lower { a } else { other })
                };
                let meant = if expected == Method::Cholesky { whole.clone() } else { half(0.0) };
                let given = half(f64::NAN);
                for (given, meant, word) in [
                    (&given, &meant, assume),
                    (&given, &transposed(&meant), "transposed"),
                    (&transposed(&given), &meant, "column-major"),
                ] {
                    for count in [None, Some(2)] {
                        let [given, meant, b] = [given, meant, &b]
                            .map(|it| count.map_or(it.clone(), |count| stacked(&vec![it; count])));
                        let outcome = solve_as(&given, &b, &[assume, word], &options).unwrap();
                        let case = format!("{assume} {word} of {order}: {:?}", outcome.report);
                        assert!(error_over_bound(&meant, &b, &outcome.arrays[0]) <= 1.0, "{case}");
                        assert_eq!(method(&outcome), expected, "{case}");
                    }
                }
            }
        }
    }
}

#[test]
fn a_matrix_that_is_not_positive_definite_names_its_minor() {
    for options in in_every_precision(teams(&["cpu", "vk0"])) {
        let options = Options { band_height: Some(128), ..options };
        for (order, at, diagonal) in [(6, 3, -1.0), (6, 3, 0.1), (140, 135, 0.1), (140, 0, 0.0)] {
            let sound = matrix(order, order, |i, j| [2.0, 1.0, 0.0][i.abs_diff(j).min(2)]);
            let a = changed(&sound, |i, j, a| if (i, j) == (at, at) { diagonal } else { a });
            let b = system(order, 1).1;
            let error = solve_as(&a, &b, &["positive"], &options).unwrap_err();
            assert_eq!((error.status, error.details.minor), (Status::Singular, Some(at + 1)));
            assert_eq!(error.code, "not_positive_definite");

            let batch = solve_as(&stacked(&[&sound, &a]), &b, &["positive", "shared"], &options);
            let failed = batch.unwrap().report.solve.unwrap().failed.unwrap();
            assert_eq!(
                Vec::from_iter(failed.iter().map(|it| (it.index, it.minor))),
                [(1, Some(at + 1))]
            );
        }
        let semidefinite = matrix(2, 2, |_, _| 2.0);
        let found =
            solve_as(&semidefinite, &Array::new(&[2], vec![1.0, 0.0]), &["positive"], &options);
        assert!(matches!(status(&found), Status::Singular | Status::IllConditioned), "{found:?}");
    }
}

#[test]
fn faults_are_named_as_the_user_sees_the_matrix() {
    for options in teams(&["cpu", "vk0"]) {
        for order in [9, 140] {
            let b = system(order, 1).1;
            let sound = covariance(order, 1.0, 0.5);
            let nan = changed(&sound, |i, j, a| if (i, j) == (7, 2) { f64::NAN } else { a });
            for said in [&["transposed"][..], &["positive"], &["lower", "transposed"]] {
                let details = solve_as(&nan, &b, said, &options).unwrap_err().details;
                assert_eq!((details.row, details.column), (Some(7), Some(2)), "{said:?}");
            }
            let empty = changed(&sound, |i, _, a| if i == 4 { 0.0 } else { a });
            let error = solve_as(&empty, &b, &["transposed"], &options).unwrap_err();
            assert_eq!((error.details.row, error.details.column), (Some(4), None));
            let gap = changed(&sound, |i, j, a| if (i, j) == (4, 4) { 0.0 } else { a });
            assert_eq!(status(&solve_as(&gap, &b, &["upper"], &options)), Status::Singular);
        }
    }
}

#[test]
fn a_hermitian_matrix_is_mirrored_with_its_conjugate() {
    for options in teams(&["cpu", "vk0"]) {
        for (order, part) in [(3, Dtype::F64), (70, Dtype::F64), (70, Dtype::F32)] {
            let mut random = Random::new(1);
            let draws: Vec<_> = (0..order * order).map(|_| random.centred()).collect();
            let entry = |at: usize| {
                let [own, mirror] = [at, at % order * order + at / order].map(|at| draws[at]);
                [own + mirror + if own == mirror { order as f64 } else { 0.0 }, own - mirror]
            };
            let lower =
                |at: usize| if at % order <= at / order { entry(at) } else { [f64::NAN; 2] };
            let [whole, lower] = [&entry as &dyn Fn(usize) -> [f64; 2], &lower].map(|entry| {
                Array::new(&[order, order], (0..order * order).map(entry).collect())
                    .with_precision(part)
            });
            let b = system(order, 2).1.with_precision(part);
            let options = Options { precision: Precision::F32, ..options.clone() };
            let solved = |a, said| solve_as(a, &b, &[said], &options).unwrap();
            let expected = solved(&whole, "general").arrays[0].to_f64();
            for outcome in [solved(&whole, "auto"), solved(&lower, "positive")] {
                let errors =
                    outcome.arrays[0].to_f64().into_iter().zip(&expected).map(|(a, b)| a - b);
                assert!(largest(errors) <= 4.0 * part.roundoff() * largest(expected.clone()));
                assert_eq!(method(&outcome), Method::Cholesky);
            }
        }
    }
}

/// Refinement would hide poor factors, but not from the count of its steps.
#[test]
fn complex_factors_are_sound_on_every_rung_and_team() {
    let mut random = Random::new(2);
    let mut integers = |count| -> Vec<[f64; 2]> {
        (0..count).map(|_| [0, 1].map(|_| random.below(19) as f64 - 9.0)).collect()
    };
    for (order, height) in [(49, 32), (290, 256)] {
        let (general, x) = (integers(order * order), integers(order));
        let mirror = |at: usize| at % order * order + at / order;
        let hermitian = |at: usize| {
            let [own, other] = [general[at], general[mirror(at)]];
            let weight = if at == mirror(at) { 20.0 * order as f64 } else { 0.0 };
            [own[0] + other[0] + weight, own[1] - other[1]]
        };
        let hermitian = (0..order * order).map(hermitian).collect();
        for (a, expected) in [(general, Method::Lu), (hermitian, Method::Cholesky)] {
            let add = |sum: [f64; 2], (a, x): (&[f64; 2], &[f64; 2])| {
                [sum[0] + a[0] * x[0] - a[1] * x[1], sum[1] + a[0] * x[1] + a[1] * x[0]]
            };
            let b = a.chunks(order).map(|row| row.iter().zip(&x).fold([0.0; 2], add)).collect();
            let transposed = (0..order * order).map(|at| a[mirror(at)]).collect();
            let [a, transposed] = [a, transposed].map(|it| Array::new(&[order, order], it));
            let b = Array::new(&[order], b);
            for options in in_every_precision(teams(&["cpu", "vk0", "vk0,vk0,cpu"])) {
                let options = Options { band_height: Some(height), ..options };
                for (a, said) in [(&a, "auto"), (&transposed, "transposed")] {
                    let outcome = solve_as(a, &b, &[said], &options).unwrap();
                    let found = outcome.arrays[0].to_f64();
                    let errors = found.iter().zip(x.as_flattened()).map(|(found, x)| found - x);
                    let steps = outcome.report.solve.as_ref().unwrap().refinement_steps;
                    assert!(outcome.report.events.is_empty() && steps <= 6, "{:?}", outcome.report);
                    assert!(largest(errors) < 1e-10 && method(&outcome) == expected);
                }
            }
        }
    }
}

#[test]
fn the_command_has_flags_for_all_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let a = Array::new(&[2, 2], vec![4.0, 2.0, -2.0, 5.0]);
    for (name, array) in [
        ("a.npy", a.clone()),
        ("two.npy", stacked(&[&a, &transposed(&a)])),
        ("b.txt", Array::new(&[2], vec![8.0, 8.0])),
        ("c.txt", Array::new(&[2], vec![0.0, 12.0])),
    ] {
        rowband_formats::write(&path(name), &array).unwrap();
    }
    for (line, method, expected) in [
        ("a.npy b.txt", "lu", &[1.0, 2.0][..]),
        ("a.npy c.txt --transposed", "lu", &[1.0, 2.0]),
        ("a.npy c.txt --assume positive", "cholesky", &[1.5, 3.0]),
        ("a.npy b.txt --assume lower", "triangular", &[2.0, 2.4]),
        ("a.npy --row-sums --assume upper --transposed", "triangular", &[1.0, 1.0]),
        ("two.npy c.txt --shared", "lu", &[-1.0, 2.0, 1.0, 2.0]),
    ] {
        let mut command = rowband(folder.path());
        let (code, report) =
            report_of(command.args(["solve", "--local", "-o", "x.npy"]).args(line.split(' ')));
        let x =
            rowband_formats::read(path("x.npy").to_str().unwrap(), &Default::default()).unwrap();
        assert_eq!((code, &report["method"]), (0, &method.into()), "{line}");
        assert_eq!(x.array.to_f64(), expected, "{line}");
    }
}
