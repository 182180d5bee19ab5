use super::*;
use crate::faults::stand_in_with_lanes;
use rowband_scheduler::devices::Mishap;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::routines::find;

/// The result of a routine's example on one device, and its count of fall-backs and corrections.
fn result(name: &str, size: usize, memory: usize, faults: Vec<(usize, Mishap)>) -> (Matrix, usize) {
    let engine = Engine::new(vec![stand_in_with_lanes(0, faults, memory)], Default::default());
    let options = Options { band_height: Some(32), ..Options::default() };
    let job = Job { options, ..find(name).unwrap().example_job(size, 3) };
    let outcome = engine.run(&job, &Arc::default()).unwrap();
    assert!(outcome.report.warnings.is_empty(), "{:?}", outcome.report);
    (
        Matrix::read(&outcome.arrays[0]),
        outcome.report.events.len() + figures(&outcome).refinement_steps,
    )
}

#[test]
fn flipped_bits_never_pass_for_an_answer() {
    for name in ["slogdet", "cholesky", "lstsq"] {
        let (right, usual) = result(name, 64, 1 << 30, Vec::new());
        let mut caught = 0;
        for seed in 0..16 {
            let flip = (seed as usize % 8, Mishap::Flip(seed));
            let (found, repairs) = result(name, 64, 1 << 30, vec![flip]);
            assert!(found.error(&right) < 1e-11, "{name} {seed}: {:e}", found.error(&right));
            caught += usize::from(repairs > usual);
        }
        assert!(caught > 0, "{name}");
    }
}

#[test]
fn a_device_need_not_hold_the_whole_matrix() {
    for name in ["slogdet", "cholesky", "lstsq"] {
        let [right, found] =
            [1 << 30, 440_000].map(|memory| result(name, 160, memory, Vec::new()).0);
        assert!(found.error(&right) < 1e-13, "{name}");
    }
}
