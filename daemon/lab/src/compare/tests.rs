//! Strategies in virtual time, where every figure can be worked out.

use super::{Row, Study, run};
use rowband_scheduler::report::Method;
use rowband_scheduler::routines::ROUTINES;
use std::fs;

fn rows_of(text: &str) -> Vec<Row> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("e.ron");
    fs::write(&path, text).unwrap();
    run(&Study::read(&path).unwrap(), &Default::default(), &|_| ()).unwrap()
}

fn times(text: &str) -> Vec<f64> {
    rows_of(text).into_iter().map(|row| row.outcome().unwrap().report.time_ms.total).collect()
}

#[test]
fn virtual_time_follows_rates_and_links() {
    // 2 x 2048^3 operations at 0.01 TFLOP/s, and then 3 x 16 MiB at 0.01 GB/s.
    let [alone, pair, linked, apart, together] = times(
        r#"(operation: "matmul", sizes: [2048], strategies: [(strategy: sfr, bands: equal)], sets: [
            (simulated: [(f32_tflops: 0.01)]),
            (simulated: [(f32_tflops: 0.01, count: 2)]),
            (simulated: [(link_gbs: 0.01)]),
            (simulated: [(link_gbs: 0.01, count: 2)]),
            (simulated: [(link_gbs: 0.01, count: 2)], shared_link_gbs: 0.01),
        ])"#,
    )[..] else {
        panic!()
    };
    for (found, expected) in
        [(alone, 1718.0), (pair, 859.0), (linked, 5033.0), (apart, 3355.0), (together, 6711.0)]
    {
        assert!((found / expected - 1.0).abs() < 0.01, "{found} for {expected}");
    }
}

/// Both devices are slower than their rates say, as when those are guessed.
#[test]
fn adaptive_bands_and_first_free_make_up_for_a_slow_device() {
    for (job, fixed, flexible) in [
        (r#"operation: "matmul", sizes: [1024]"#, "sfr, bands: equal", "sfr, bands: adaptive"),
        ("sizes: [32], count: 5000", "afr, dealing: round_robin", "afr, dealing: first_free"),
    ] {
        let times = times(&format!(
            "({job}, strategies: [(strategy: {fixed}), (strategy: {flexible})], sets: [
                (simulated: [(f32_tflops: 0.01, slowdown: 5.0)]),
                (simulated: [(f32_tflops: 0.01, slowdown: 5.0), (f32_tflops: 0.01, slowdown: 15.0)]),
            ])"
        ));
        let ideal = 0.75 * times[0];
        assert!(times[2] > 1.9 * ideal && times[3] < 1.1 * ideal, "{job}: {times:?}");
    }
}

#[test]
fn auto_is_near_the_best_choice_on_any_pair() {
    for job in [
        "sizes: [256, 2048, 8192, 24576]",
        "sizes: [32], count: 100000",
        r#"operation: "matmul", sizes: [64, 1024]"#,
    ] {
        for other in
            ["()", "(f32_tflops: 8.0)", "(f32_tflops: 0.5, memory_gbs: 50.0, link_gbs: 3.0)"]
        {
            let rows = rows_of(&format!(
                "({job}, sets: [(simulated: [{other}, ()])], strategies: [(), (strategy: single),
                    (strategy: sfr), (strategy: sfr, bands: weighted)])"
            ));
            for rows in rows.chunks(4) {
                let times: Vec<_> = rows.iter().map(|row| row.milliseconds().unwrap()).collect();
                let auto = times[0];
                let best = times[1].min(times[2]).min(times[3]);
                let reason = &rows[0].outcome().unwrap().report.reason;
                assert!(
                    auto <= (1.15 * best).max(best + 1.0),
                    "{job}, {other}: {auto} for {best}; {reason}"
                );
                assert!(reason.contains("ms on sim1"), "{reason}");
            }
        }
    }
}

#[test]
fn a_lone_gpu_factors_a_small_system_in_one_band() {
    for (order, count, is_one_band) in [(1024, 1, true), (1152, 1, false), (1024, 2, false)] {
        let [default, short, tall] = times(&format!(
            "(sizes: [{order}], sets: [(simulated: [(count: {count})])], strategies: [(strategy: sfr),
                (strategy: sfr, band_height: 512), (strategy: sfr, band_height: 1024)])"
        ))[..] else {
            panic!()
        };
        assert_ne!(short, tall);
        assert_eq!(default, if is_one_band { tall } else { short }, "{order} on {count}");
    }
}

#[test]
fn a_system_larger_than_the_host_can_be_simulated() {
    let rows = rows_of(
        "(sizes: [131072], sets: [(simulated: [()]), (simulated: [(count: 8, memory_mib: 80000)])])",
    );
    assert_eq!(rows[0].outcome().unwrap().report.events[0].code, "out_of_core");
    // 2/3 n^3 operations on eight devices of 20 TFLOP/s take 9.4 s.
    assert!(
        (9400.0..18800.0).contains(&rows[1].milliseconds().unwrap()),
        "{:?}",
        rows[1].milliseconds()
    );
}

#[test]
fn every_operation_can_be_compared() {
    for name in ROUTINES.iter().map(|routine| routine.name) {
        let times = times(&format!(
            r#"(operation: "{name}", sizes: [8], runs: 1, sets: [(devices: [(select: "cpu")]), (simulated: [(count: 2)])])"#
        ));
        assert!(times.len() == 2 && times.iter().all(|&time| time > 0.0), "{name}");
    }
}

#[test]
fn an_example_that_no_memory_holds_is_refused() {
    for operation in ["matmul", "blur", "sad", "mri-q"] {
        let rows = rows_of(&format!(
            r#"(operation: "{operation}", sizes: [1000000000], sets: [(simulated: [()])])"#
        ));
        assert_eq!(rows[0].outcome().unwrap_err().code, "no_memory");
    }
}

#[test]
fn a_sweep_lays_every_combination_over_each_strategy_that_can_take_it() {
    let rows = rows_of(
        r#"(sizes: [512], sets: [(simulated: [(count: 2)])],
            strategies: [(strategy: single), (name: "mine", strategy: sfr)],
            sweep: {"weights": ["[1.0, 3.0]", [3.0, 1.0]], "band_height": ["64", 128]})"#,
    );
    let expected = [
        "single height 64",
        "single height 128",
        "mine, band_height 64, weights [1.0, 3.0]",
        "mine, band_height 64, weights [3.0, 1.0]",
        "mine, band_height 128, weights [1.0, 3.0]",
        "mine, band_height 128, weights [3.0, 1.0]",
    ];
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &*row.strategy)), expected);
    let first_share = |row: &Row| row.outcome().unwrap().report.devices[0].share;
    assert!(first_share(&rows[2]) < 0.5 && first_share(&rows[3]) > 0.5);
}

#[test]
fn the_user_s_own_files_and_kinds_are_what_is_timed() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    save("a.txt", "4 1 0\n1 4 1\n0 1 4\n");
    save("b.csv", "1,2,3\n");
    save("both.txt", "1 2 3\n2 4 6\n");
    let solved = |fields: &str| {
        save("e.ron", &format!(r#"({fields}, runs: 2, sets: [(devices: [(select: "cpu")])])"#));
        let study = Study::read(&folder.path().join("e.ron")).unwrap();
        let Row { size, timed, .. } = run(&study, &Default::default(), &|_| ()).unwrap().remove(0);
        timed.map(|timed| (size, timed.median.report.solve.unwrap()))
    };
    for inputs in [r#"inputs: ["a.txt", "b.csv"]"#, r#"inputs: ["a.txt"]"#] {
        let (size, report) = solved(inputs).unwrap();
        assert_eq!((size, report.method), (3, Some(Method::Cholesky)));
    }
    assert_eq!(solved(r#"inputs: ["both.txt"]"#).unwrap_err().code, "singular");
    let (_, report) = solved(r#"kind: "conditioned", sides: 3, sizes: [40]"#).unwrap();
    assert!(report.n == 40 && (1e-9..1e-5).contains(&report.rcond));
}

#[test]
fn more_right_hand_sides_take_longer_in_the_simulator() {
    let [one, few, many] = [1, 16, 2000].map(|sides| {
        times(&format!("(sizes: [4096], sides: {sides}, sets: [(simulated: [()])])"))[0]
    });
    assert!(one < few && 2.0 * few < many, "{one}, {few}, {many}");
}

/// Teams plan side by side, and virtual time waits for them all.
#[test]
fn teams_halve_the_time_of_a_batch_of_large_systems() {
    let experiment = "(sizes: [4096], count: 4, sets: [
        (simulated: [(count: 2)], strategies: [(strategy: sfr)]),
        (simulated: [(count: 4)], strategies: [(teams: 2)]),
    ])";
    let first = times(experiment);
    assert!((first[0] / first[1] - 2.0).abs() < 0.01, "{first:?}");
    assert_eq!(first, times(experiment));
}

#[test]
fn a_simulation_of_absurd_size_is_refused_with_the_limit() {
    for job in [
        "sizes: [1000000]",
        "sizes: [1000000000]",
        "sizes: [200000], strategies: [(band_height: 32)]",
        "sizes: [2000], count: 1000000",
        "sizes: [100000], sides: 1000000",
        r#"operation: "md", sizes: [8], parameters: {"steps": "100000000"}"#,
    ] {
        let rows = rows_of(&format!("({job}, sets: [(simulated: [(memory_mib: 1000000000)])])"));
        let error = rows[0].outcome().unwrap_err();
        assert!(error.message.starts_with("too large to simulate"), "{job}: {error}");
    }
}
