//! `mri-q` and `coulomb`, against their formulas.

use super::{assert_refused, each_kind, run};
use crate::common::{largest, matrix};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::random::Random;
use std::f64::consts::TAU;

/// Enough sources for three dispatches.
const SOURCES: usize = 8200;

/// Values that `f32` holds exactly.
fn table(height: usize, width: usize, scale: f64, seed: u64) -> Array {
    let mut random = Random::new(seed);
    matrix(height, width, |_, _| f64::from((scale * random.centred()) as f32))
}

fn assert_sums(line: &str, inputs: &[Array], expected: &[f64]) {
    for (dtype, tolerance) in [(Dtype::F32, 1e-4), (Dtype::F64, 1e-12)] {
        let inputs: Vec<_> = inputs.iter().map(|input| input.with_precision(dtype)).collect();
        for options in each_kind() {
            let found = &run(line, &inputs, &options).arrays[0];
            assert_eq!((found.dtype(), found.len()), (dtype, expected.len()));
            let error = largest(found.to_f64().iter().zip(expected).map(|(a, b)| a - b));
            assert!(
                error <= tolerance * largest(expected.to_vec()),
                "{error:e} {dtype:?} {options:?}"
            );
        }
    }
}

#[test]
fn mri_q_follows_its_formula() {
    let inputs = [table(300, 3, 1.0, 1), table(SOURCES, 5, 30.0, 2)];
    let sum = |voxel: &[f64], wave: fn(f64) -> f64| {
        let angle = |k: &[f64]| TAU * (0..3).map(|axis| k[axis] * voxel[axis]).sum::<f64>();
        inputs[1]
            .values()
            .chunks(5)
            .map(|k: &[f64]| (k[3] * k[3] + k[4] * k[4]) * wave(angle(k)))
            .sum()
    };
    let sums =
        inputs[0].values().chunks(3).flat_map(|voxel| [sum(voxel, f64::cos), sum(voxel, f64::sin)]);
    assert_sums("mri-q", &inputs, &sums.collect::<Vec<_>>());
}

#[test]
fn coulomb_follows_its_formula() {
    let atoms = table(SOURCES, 4, 20.0, 3);
    let potential = |index: usize| {
        let point = [index % 13, index / 13 % 5, index / 65].map(|step| 0.75 * step as f64 - 1.0);
        let square =
            |atom: &[f64]| (0..3).map(|axis| (atom[axis] - point[axis]).powi(2)).sum::<f64>();
        atoms.values().chunks(4).map(|atom: &[f64]| atom[3] / square(atom).sqrt()).sum()
    };
    let expected: Vec<_> = (0..13 * 5 * 3).map(potential).collect();
    assert_sums("coulomb grid=13,5,3 spacing=0.75 origin=-1", &[atoms], &expected);
}

#[test]
fn an_atom_on_a_grid_point_is_left_out_there() {
    // Three times 0.1 is not 0.3 in either type.
    let line = "coulomb grid=5,1,1 spacing=0.1";
    let atoms = [Array::new(&[1, 4], vec![0.3, 0.0, 0.0, 3.0])];
    assert_sums(line, &atoms, &[10.0, 15.0, 30.0, 0.0, 30.0]);
    assert!(run(line, &atoms, &super::cpu()).report.warnings[0].contains("first atom 1"));
}

#[test]
fn no_sources_sum_to_zero() {
    assert_sums("mri-q", &[table(2, 3, 1.0, 1), table(0, 5, 1.0, 1)], &[0.0; 4]);
    assert_sums("coulomb grid=2 spacing=1", &[table(0, 4, 1.0, 1)], &[0.0; 8]);
}

#[test]
fn bad_tables_and_grids_are_refused() {
    let atoms = [table(2, 4, 1.0, 1)];
    assert_refused(
        "mri-q",
        &[table(2, 3, 1.0, 1), atoms[0].clone()],
        "SAMPLES must have 5 columns",
    );
    assert_refused(
        "coulomb grid=2 spacing=1",
        &[table(2, 4, f64::NAN, 1)],
        "row 1 of ATOMS holds NaN",
    );
    assert_refused("coulomb grid=2,2 spacing=1", &atoms, "three numbers");
    assert_refused("coulomb grid=2,0,2 spacing=1", &atoms, "each count");
    assert_refused("coulomb grid=2 spacing=0", &atoms, "--spacing must be");
    assert_refused("coulomb grid=2 spacing=1 origin=nan", &atoms, "origin");
}
