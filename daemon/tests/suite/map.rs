//! The shaders' own functions, against the C library's, over the whole range of each type.

use crate::common::{ENGINE, teams};
use crate::operations::job;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::random::Random;
use rowband_scheduler::job::Job;
use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

/// Special values, those nearest to multiples of pi / 2, and random ones of every magnitude.
fn arguments(dtype: Dtype, seed: u64) -> Array {
    let mut random = Random::new(seed);
    let special = [0.0, 1.0, 2.0, 49.0, 88.7, 89.0, 709.7, 710.0, 1e30, 3e38, 1e308];
    let special = special
        .into_iter()
        .chain([f64::MAX, f64::INFINITY, f64::NAN])
        .flat_map(|value| [value, -value]);
    let mut values: Vec<_> = special
        .clone()
        .flat_map(|a| special.clone().map(move |b| if seed == 0 { a } else { b }))
        .collect();
    // The doubles and the floats that come closest of all to such a multiple.
    values.extend([6381956970095103.0 * 2f64.powi(797), 16367173.0 * 2f64.powi(72)]);
    values.extend(
        (1..5000)
            .flat_map(|turns| [turns, turns * turns])
            .map(|turns: i32| f64::from(turns) * FRAC_PI_2),
    );
    let range = if dtype == Dtype::F32 { 240.0 } else { 2040.0 };
    for _ in 0..10_000 {
        let anywhere = (range * random.centred()).exp2().copysign(random.centred());
        values.extend([
            anywhere,
            1.0 + random.centred(),
            20.0 * random.centred(),
            range * random.centred() * 0.7,
        ]);
    }
    Array::new(&[values.len()], values).with_precision(dtype)
}

/// The distance from `expected + lost`, in units of the last place. A device may flush what is subnormal.
fn ulps(found: f64, expected: f64, lost: f64, dtype: Dtype) -> f64 {
    let (rounded, least, epsilon) = match dtype {
        Dtype::F32 => (f64::from(expected as f32), f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
        _ => (expected, f64::MIN_POSITIVE, f64::EPSILON),
    };
    if rounded.is_normal() && rounded.abs() >= least {
        let binade = f64::from_bits(expected.abs().to_bits() >> 52 << 52);
        return (found - expected - lost).abs() / binade / epsilon;
    }
    let is_right = found.to_bits() == rounded.to_bits()
        || found.is_nan() && rounded.is_nan()
        || expected != 0.0 && rounded.abs() < least && found.abs() < least;
    if is_right { 0.0 } else { f64::INFINITY }
}

#[test]
fn functions_keep_their_stated_error_and_special_values() {
    type Truth = fn(f64, f64) -> f64;
    let cases: [(&str, Truth, f64); 11] = [
        ("a+b", |a, b| a + b, 0.5),
        ("a*0+1", |a, _| a * 0.0 + 1.0, 0.0),
        ("-abs(a)", |a, _| -a.abs(), 0.0),
        ("min(a,b)+1", |a, b| 1.0 + if a.is_nan() || a < b { a } else { b }, 0.5),
        ("max(a,b)+1", |a, b| 1.0 + if a.is_nan() || a > b { a } else { b }, 0.5),
        ("a/b", |a, b| a / b, 0.501),
        ("sqrt(a)", |a, _| a.sqrt(), 0.501),
        ("sin(a)", |a, _| a.sin(), 2.0),
        // glibc's own cosine is eight ulps out at the hardest double.
        ("cos(a)", |a, _| libm::cos(a), 2.0),
        ("log(a)", |a, _| a.ln(), 2.0),
        ("exp(a)", |a, _| a.exp(), 2.0),
    ];
    let mut faults = Vec::new();
    for dtype in [Dtype::F32, Dtype::F64] {
        let inputs = vec![arguments(dtype, 0), arguments(dtype, 1)];
        let a = inputs[0].to_f64();
        let b = inputs[1].to_f64();
        for (expression, truth, bound) in cases {
            for options in teams(&["cpu", "vk0"]) {
                let job = Job { options, ..job(&format!("map expr={expression}"), inputs.clone()) };
                let found = ENGINE.run(&job, &Arc::default()).unwrap().arrays[0].to_f64();
                let error = |at: usize| {
                    let expected = truth(a[at], b[at]);
                    // The root of the largest double is all but halfway between two others, so it is
                    // measured with what rounding took from it.
                    let lost = (-expected).mul_add(expected, a[at]) / (2.0 * expected);
                    let is_halfway = expression == "sqrt(a)" && a[at] == f64::MAX;
                    ulps(found[at], expected, if is_halfway { lost } else { 0.0 }, dtype)
                };
                let errors = (0..a.len()).map(|at| (error(at).abs(), at));
                let (error, at) = errors.max_by(|x, y| x.0.total_cmp(&y.0)).unwrap();
                let case = format!("{expression} in {dtype:?} on {:?}", job.options.devices);
                let worst = format!(
                    "{case}: {error:.2} ulps, {:e} from {:e}, {:e}",
                    found[at], a[at], b[at]
                );
                println!("{worst}");
                faults.extend((error > bound || error.is_nan()).then_some(worst));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn quotients_and_roots_of_subnormal_numbers_are_exact() {
    for (dtype, least) in [(Dtype::F32, 2f64.powi(-148)), (Dtype::F64, f64::from_bits(1))] {
        let inputs = [[49.0, 9.0], [7.0, 3.0]]
            .map(|units| Array::new(&[2], units.map(|unit| unit * least).to_vec()));
        let inputs = inputs.map(|input| input.with_precision(dtype)).to_vec();
        for (expression, unit) in [("a/b", 1.0), ("sqrt(a)", least.sqrt())] {
            for options in teams(&["vk0"]) {
                let job = Job { options, ..job(&format!("map expr={expression}"), inputs.clone()) };
                let found = ENGINE.run(&job, &Arc::default()).unwrap().arrays[0].to_f64();
                assert_eq!(found, [7.0 * unit, 3.0 * unit], "{expression} in {dtype:?}");
            }
        }
    }
}
