//! `md`.

use super::{assert_refused, cpu, each_kind, job, run};
use crate::common::{largest, matrix, open, report_of, rowband, teams, vulkan};
use rowband_core::internal::array::Array;
use rowband_core::internal::device::DeviceKind;
use rowband_scheduler::devices::Mishap;
use rowband_scheduler::job::{Options, Strategy};
use rowband_scheduler::report::Outcome;
use rowband_setup::config::DeviceConfig;
use std::sync::Arc;

fn column(outcome: &Outcome, index: usize) -> Vec<f64> {
    outcome.arrays[1].values().iter().skip(index).step_by(7).copied().collect()
}

/// Checks the last frame's forces, energy and pressure against a sum over all pairs.
fn assert_all_pairs(outcome: &Outcome, cutoff: f64) {
    let count = outcome.arrays[0].shape()[1];
    let sides = outcome.arrays[2].values::<f64>();
    let rows: Vec<&[f64]> = outcome.arrays[0].values().rchunks(9).take(count).collect();
    let potential = |r: f64| 4.0 * (r.powi(-12) - r.powi(-6));
    let mut energy = 0.0;
    let mut virial = 0.0;
    for (index, own) in rows.iter().enumerate() {
        let mut force = [0.0; 3];
        let mut size = 1.0;
        for other in rows[..index].iter().chain(&rows[index + 1..]) {
            let gap = [0, 1, 2].map(|axis| {
                let gap = own[axis] - other[axis];
                gap - sides[axis] * (gap / sides[axis]).round()
            });
            let r = gap.iter().map(|part| part * part).sum::<f64>().sqrt();
            let push = if r < cutoff { 48.0 * r.powi(-13) - 24.0 * r.powi(-7) } else { continue };
            (0..3).for_each(|axis| force[axis] += push * gap[axis] / r);
            size += push.abs();
            energy += (potential(r) - potential(cutoff)) / 2.0;
            virial += push * r / 2.0;
        }
        let error = largest((0..3).map(|axis| force[axis] - own[6 + axis]));
        assert!(error < 1e-5 * size, "a force is off by {error:e} of {size}");
    }
    let found = &outcome.report.energies;
    let volume = sides.iter().product::<f64>();
    let pressure = (2.0 * found["kinetic"] * count as f64 + virial) / (3.0 * volume);
    for (name, expected) in [("potential", energy / count as f64), ("pressure", pressure)] {
        assert!(
            (found[name] - expected).abs() < 1e-5 * (1.0 + expected.abs()),
            "{name}: {found:?}, not {expected}"
        );
    }
}

#[test]
fn forces_and_energy_match_a_sum_over_all_pairs() {
    // Boxes of one, two and several cells.
    for (line, cutoff) in [
        ("md steps=60 particles=700 box=6.1,8,25", 3.0),
        ("md steps=60 particles=1331 packing=0.44 cutoff=2.5 ensemble=nvt", 2.5),
    ] {
        for options in teams(&["cpu", "vk0", "vk0,cpu"]) {
            assert_all_pairs(&run(line, &[], &options), cutoff);
        }
    }
}

#[test]
fn a_clump_too_dense_for_the_lists_is_still_summed() {
    let clump = [matrix(1000, 3, |row, axis| 0.85 * (row / 10usize.pow(axis as u32) % 10) as f64)];
    for options in each_kind() {
        assert_all_pairs(&run("md steps=3 box=30 time-step=0.001", &clump, &options), 3.0);
    }
}

/// In so large a box, a software driver's loops would not last for a walk through crowded cells.
#[test]
fn forces_that_are_summed_in_layers_are_whole() {
    // Threes in a row, some of which straddle two layers.
    let place = |row: usize, axis| {
        2e2 * (row / 3 / 25usize.pow(axis as u32) % 25) as f64 + 0.7 * (row % 3) as f64
    };
    let places = [matrix(33_000, 3, place)];
    let last = |options: &Options| {
        run("md steps=2 box=5000 cutoff=3", &places, options).arrays[0].to_f64()
    };
    let all = Vec::from_iter(each_kind().iter().map(last));
    for found in &all[1..] {
        assert!(largest(found.iter().zip(&all[0]).map(|(a, b)| a - b)) < 1e-3);
    }
}

#[test]
fn energy_is_kept_for_ten_thousand_steps() {
    let is_fast = vulkan().is_some_and(|device| device.kind == DeviceKind::Gpu);
    for (options, count) in
        teams(if is_fast { &["cpu", "vk0"] } else { &["cpu"] }).iter().zip([216, 64_000])
    {
        let totals =
            column(&run(&format!("md steps=10000 every=1000 particles={count}"), &[], options), 4);
        let drift = largest(totals.iter().map(|total| total - totals[0]));
        assert!(drift < 1e-3, "{drift:e} with {options:?}");
    }
}

#[test]
fn the_bath_holds_the_temperature() {
    let line = "md steps=600 every=10 particles=216 ensemble=nvt temperature=2 damping=0.1";
    for options in each_kind() {
        let mean = column(&run(line, &[], &options), 5)[11..].iter().sum::<f64>() / 50.0;
        assert!((mean - 2.0).abs() < 0.08, "{mean} with {options:?}");
    }
}

#[test]
fn neither_the_split_nor_the_frames_change_a_bit() {
    let line = "md steps=40 particles=500 ensemble=nvt";
    let last = |line: &str, options| {
        run(line, &[], options).arrays[0].to_f64().rchunks(4500).next().unwrap().to_vec()
    };
    let teams = teams(&["cpu", "vk0", "vk0,vk0,vk0"]);
    for (whole, cut) in teams.iter().take(2).zip(teams.iter().step_by(2)) {
        assert!(last(line, whole) == last(&format!("{line} every=7"), cut), "{cut:?}");
    }
}

#[test]
fn a_run_outlives_a_device() {
    let mut doomed = DeviceConfig::plain("cpu");
    doomed.experimental.faults = vec![(30, Mishap::Vanish)];
    let line = "md steps=40 every=8 particles=216";
    let both = Options { strategy: Strategy::Sfr, ..Options::default() };
    let outcome = open(&[DeviceConfig::plain("cpu"), doomed])
        .run(&job(line, &[], &both), &Arc::default())
        .unwrap();
    assert_eq!(outcome.report.events[0].code, "device_lost");
    assert!(outcome.arrays == run(line, &[], &cpu()).arrays);
}

#[test]
fn a_trajectory_file_continues_its_run() {
    let folder = tempfile::tempdir().unwrap();
    let energies = |flags: &str| {
        let (code, report) = report_of(
            rowband(folder.path()).args(["run", "md", "--devices=cpu"]).args(flags.split(' ')),
        );
        assert_eq!(code, 0, "{report}");
        report["energies"]["total"].as_f64().unwrap()
    };
    energies("--particles=216 --steps=20 --every=5 -o half.xyz");
    assert_eq!(energies("half.xyz --steps=20"), energies("--particles=216 --steps=40"));
}

#[test]
fn bad_starts_are_refused() {
    let pair = |x: f64| [Array::new(&[3, 3], vec![0.1, 0.0, 0.0, 4.0, 4.0, 4.0, x, 0.0, 0.0])];
    assert_refused("md steps=5 box=8", &pair(0.1), "particles 1 and 3 overlap: ");
    assert_refused("md steps=5 box=8", &pair(-8.2), "particles 1 and 3 overlap: ");
    assert_refused("md steps=5 box=8", &pair(f64::NAN), "row 3 of POSITIONS holds NaN");
    assert_refused("md steps=5 box=8,5.9,8", &pair(2.0), "two cut-offs (6)");
    assert_refused("md steps=5", &pair(2.0), "no box");
    assert_refused("md steps=50 particles=216 time-step=0.2", &[], "shorter --time-step");
    assert_refused("md steps=1000000 every=1", &[], "raise --every");
}
