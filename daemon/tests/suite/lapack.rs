//! The routine behind the C library, in many bands and on teams of devices. The library's own tests
//! are in daemon/lapack.

use crate::common::{ENGINE, largest, teams};
use rowband_core::internal::array::{Array, Dtype, bytes_of};
use rowband_core::internal::random::Random;
use rowband_scheduler::devices::{Cpu, Faulty, Mishap};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::Code;
use std::sync::Arc;

const ORDER: usize = 75;

fn job(inputs: Vec<Array>, team: &Options) -> Job {
    let options = Options { band_height: Some(32), ..team.clone() };
    Job { operation: "lapack".into(), parameters: Default::default(), inputs, options }
}

/// Noise, with a large real entry at each of the `peaks`.
fn array(dtype: Dtype, shape: &[usize], peaks: impl Iterator<Item = usize>) -> Array {
    let parts = dtype.size() / size_of::<f64>();
    let mut random = Random::new(3);
    let reals = 0..shape.iter().product::<usize>() * parts;
    let mut reals = Vec::from_iter(reals.map(|_| random.centred()));
    peaks.for_each(|at| reals[at * parts] += 20.0);
    Array::from_bytes(dtype, shape, bytes_of(reals))
}

/// A square system, a packed one, and a matrix with spare columns and one with spare rows.
fn problems(dtype: Dtype) -> [Vec<Array>; 4] {
    let dense = |height: usize, width| {
        let peaks = (0..height.min(width)).map(|row| row * width + row * 7 % width);
        array(dtype, &[height, width], peaks)
    };
    let diagonal = (0..ORDER).map(|row| row * ORDER - row * row.saturating_sub(1) / 2);
    let packed = array(dtype, &[ORDER * (ORDER + 1) / 2], diagonal);
    let b = dense(40, ORDER);
    let square = dense(ORDER, ORDER);
    [vec![square, b.clone()], vec![packed, b], vec![dense(ORDER, 1100)], vec![dense(120, ORDER)]]
}

fn distance(found: &[Array], expected: &[Array]) -> f64 {
    let [found, expected] =
        [found, expected].map(|all| Vec::from_iter(all.iter().flat_map(Array::to_f64)));
    assert_eq!(found.len(), expected.len());
    largest(found.iter().zip(expected).map(|(found, expected)| found - expected))
}

#[test]
fn teams_agree_with_one_band_on_the_cpu() {
    let run = |job: &Job| ENGINE.run(job, &Arc::default()).unwrap();
    let all = teams(&["cpu", "vk0", "vk0,cpu,vk0"]);
    for inputs in [Dtype::F64, Dtype::Complex128].into_iter().flat_map(problems) {
        let whole = Options { band_height: Some(256), ..all[0].clone() };
        let expected = run(&Job { options: whole, ..job(inputs.clone(), &all[0]) });
        assert_eq!(expected.arrays.len(), inputs.len() + 1);
        for team in &all {
            let found = run(&job(inputs.clone(), team));
            assert!(distance(&found.arrays, &expected.arrays) < 1e-12, "{team:?}");
        }
    }
}

#[test]
fn wrong_factors_are_never_given_out() {
    for inputs in problems(Dtype::F64) {
        let job = job(inputs, &Options::default());
        let run = |faults| {
            let device = Faulty::new(Box::new(Cpu::default()), faults, 1.0);
            Engine::new(vec![Box::new(device)], Default::default()).run(&job, &Arc::default())
        };
        let expected = run(Vec::new()).unwrap().arrays;
        let mut refused = 0;
        for seed in 0..60 {
            match run(vec![(1 + seed as usize % 15, Mishap::Flip(seed))]) {
                Ok(found) => assert!(distance(&found.arrays, &expected) < 1e-8, "seed {seed}"),
                Err(error) => refused += usize::from(error.code == Code::Inaccurate),
            }
        }
        assert!(refused > 0);
    }
}
