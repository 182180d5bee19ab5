//! The binary, as a user runs it.

use crate::common::*;
use rowband_core::internal::array::Array;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::tempdir;

fn run(folder: &Path, line: &str) -> (i32, Value) {
    let local = line.starts_with("solve").then_some("--local");
    report_of(rowband(folder).args(line.split(' ')).args(local))
}

fn read(path: PathBuf) -> Array {
    rowband_formats::read(path.to_str().unwrap(), &Default::default()).unwrap().array
}

fn npy(description: &str, is_fortran: bool, data: impl IntoIterator<Item = [u8; 8]>) -> Vec<u8> {
    let header = format!(
        "{{'descr': '{description}', 'fortran_order': {}, 'shape': (2, 2), }}",
        if is_fortran { "True" } else { "False" }
    );
    b"\x93NUMPY\x01\x00\x76\x00"
        .iter()
        .copied()
        .chain(format!("{header:117}\n").bytes())
        .chain(data.into_iter().flatten())
        .collect()
}

#[test]
fn the_readme_example_is_solved() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let output = rowband(root).args(["solve", "docs/example.txt", "--local"]).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "1.0\n-2.0\n3.0\n");
}

#[test]
fn a_generated_system_is_solved_and_reported() {
    let folder = tempdir().unwrap();
    for line in [
        "gen uniform --size 90 -o a.mtx",
        "gen vector --size 90 -o b.csv",
        "gen system --size 20 -o both.txt",
        "convert a.mtx a.npy",
        "solve both.txt",
        "devices",
    ] {
        assert_eq!(run(folder.path(), line).0, 0, "{line}");
    }
    let (code, report) = run(folder.path(), "solve a.npy b.csv -o x.npy");
    assert_eq!(
        (code, &report["status"], &report["ran_in"], &report["n"]),
        (0, &"ok".into(), &"process".into(), &90.into())
    );
    for field in [
        "/strategy",
        "/devices/0/share",
        "/time_ms/download",
        "/factors",
        "/refinement_steps",
        "/backward_error",
        "/rcond",
        "/error_bound",
    ] {
        assert!(
            report.pointer(field).is_some_and(|value| !value.is_null()),
            "no {field} in {report}"
        );
    }
    let [a, b, x] = ["a.mtx", "b.csv", "x.npy"].map(|name| read(folder.path().join(name)));
    assert!(error_over_bound(&a, &b, &x) <= 1.0);
    let (code, report) = run(folder.path(), "bench solve --size 80 --devices cpu --profile");
    assert!(
        code == 0
            && report["resident_ms"].as_f64() <= report["host_ms"].as_f64()
            && report["kernels_ms"]["product"].is_f64()
    );
}

#[test]
fn each_outcome_has_its_exit_code_and_only_answers_are_written() {
    let folder = tempdir().unwrap();
    for (matrix, flags, code, message) in [
        ("1 2\n2 4", "--row-sums", 3, "singular"),
        ("1 inf\n2 4", "--row-sums", 2, "a.txt: A is infinite at row 1, column 2"),
        ("1 2\n3", "--row-sums", 2, "a.txt"),
        ("1 2 3\n4 5 6", "--row-sums", 2, "a.txt: A is 2 x 3"),
        ("1 2\n3 4", "--dtype f64", 2, "give B too"),
        ("1 2\n3 4", "--row-sums --devices vk99", 2, "no device \"vk99\""),
        ("1 2\n3 4", "--row-sums --precision f8", 2, "possible values"),
        ("1e-300 1e300", "--dtype f64", 1, "overflows"),
    ] {
        fs::write(folder.path().join("a.txt"), matrix).unwrap();
        let (found, report) = run(folder.path(), &format!("solve a.txt -o x.npy {flags}"));
        assert!(
            found == code && report["error"]["message"].as_str().unwrap().contains(message),
            "{matrix:?}: {report}"
        );
        assert!(!folder.path().join("x.npy").exists());
    }
    run(folder.path(), "gen hilbert --size 14 -o a.txt");
    let (code, report) = run(folder.path(), "solve a.txt --row-sums -o x.npy");
    assert!(
        code == 4 && report["warnings"][0].is_string() && folder.path().join("x.npy").exists(),
        "{report}"
    );
}

#[test]
fn awkward_files_give_the_right_answers_on_every_device() {
    let market = |rest: &str| {
        format!("%%MatrixMarket matrix coordinate real {}", rest.replace('|', "\n")).into_bytes()
    };
    let folder = tempdir().unwrap();
    for (name, content, b, expected) in [
        ("a.npy", npy("<i8", false, [2, 1, 1, 3].map(i64::to_le_bytes)), "1\n0", [0.6, -0.2]),
        ("a.npy", npy(">f8", true, [2., 4., 1., 5.].map(f64::to_be_bytes)), "4 14", [1., 2.]),
        ("a.mtx", market("general|2 2 2|1 1 2.5D+01|2 2 5.0d-01"), "50\n2", [2., 4.]),
        (
            "a.mtx",
            b"  %%matrixmarket MATRIX Coordinate REAL General\n\n2 2 2\n\n1 1 2\n2 2 4".to_vec(),
            "2\n8",
            [1., 2.],
        ),
        ("a.mtx", market("general|2 2 3|1 1 1|2 2 4|1 1 2"), "3\n8", [1., 2.]),
        ("a.mtx", market("symmetric|2 2 3|1 1 4|1 2 1|2 2 3"), "6\n7", [1., 2.]),
        ("a.csv", b"\xef\xbb\xbf2,1\r\n4,5\r\n".to_vec(), "4\n14", [1., 2.]),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
        fs::write(folder.path().join("b.txt"), b).unwrap();
        for options in teams(&["cpu", "vk0"]) {
            let (code, report) = run(
                folder.path(),
                &format!("solve {name} b.txt -o x.npy --devices {}", options.devices[0]),
            );
            let x = read(folder.path().join("x.npy")).to_f64();
            assert!(
                code == 0 && largest([x[0] - expected[0], x[1] - expected[1]]) < 2e-15,
                "{x:?} {report}"
            );
        }
    }
}

#[test]
fn with_no_driver_the_cpu_works_and_says_so() {
    let folder = tempdir().unwrap();
    run(folder.path(), "gen uniform --size 600 -o a.npy");
    let mut command = rowband(folder.path());
    command
        .args(["solve", "a.npy", "--row-sums", "--local"])
        .env("VK_DRIVER_FILES", "none.json")
        .env("VK_ICD_FILENAMES", "none.json");
    let output = command.output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success()
            && messages.contains("no Vulkan")
            && messages.contains("runs on the CPU"),
        "{messages}"
    );
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    if vulkan().is_none() {
        return;
    }
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a.txt"), "2 1\n1 3").unwrap();
    let solve = || {
        report_of(
            rowband(folder.path())
                .args(["solve", "a.txt", "--row-sums", "--devices", "vk0", "--local"])
                .env("XDG_CACHE_HOME", folder.path()),
        )
        .0
    };
    assert_eq!(solve(), 0);
    let files =
        fs::read_dir(folder.path().join("rowband")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.map(|path| (fs::read(&path).unwrap(), path)).collect();
    for (content, path) in &files {
        fs::write(path, [&content[..content.len() / 2], b"damage"].concat()).unwrap();
    }
    assert_eq!(solve(), 0);
    let shaders: Vec<_> =
        files.iter().filter(|file| file.1.extension().unwrap() == "spv").collect();
    assert!(
        !shaders.is_empty()
            && shaders.iter().all(|(content, path)| fs::read(path).unwrap() == *content)
    );
}

#[test]
fn the_public_matrices_are_solved() {
    let Some(data) = std::env::var_os("ROWBAND_TEST_DATA") else {
        return skip("no folder in ROWBAND_TEST_DATA", "ROWBAND_TEST_DATA");
    };
    let matrices = Path::new(&data).join("matrices");
    let folder = tempdir().unwrap();
    let index = fs::read_to_string(matrices.join("index.tsv")).unwrap();
    let rows = index
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect::<Vec<_>>())
        .filter(|row| row[3] != "-");
    for (row, options) in rows.flat_map(|row| {
        teams(&["cpu", "vk0"]).into_iter().map(move |options| (row.clone(), options))
    }) {
        let mut command = rowband(folder.path());
        command.arg("solve").arg(matrices.join(row[0])).args([
            "--row-sums",
            "-o",
            "x.npy",
            "--local",
            "--devices",
            &options.devices[0],
        ]);
        let (code, report) = report_of(&mut command);
        if row[3] == "singular" {
            assert!(code == 3 || code == 4, "{}: {report}", row[0]);
            continue;
        }
        assert!(code == 0 && report["factors"] != "robust", "{}: {report}", row[0]);
        let x = read(folder.path().join("x.npy"));
        let ones = [1.0, 0.0][..1 + usize::from(x.dtype().is_complex())].repeat(x.len());
        let error = largest(x.to_f64().iter().zip(ones).map(|(x, one)| x - one));
        assert!(
            error <= 1e3 * row[5].parse::<f64>().unwrap() + 1e-9,
            "{}: x is off by {error:e}",
            row[0]
        );
        let a = read(matrices.join(row[0]));
        if !a.dtype().is_complex() {
            let b = Array::new(
                x.shape(),
                a.to_f64().chunks(x.len()).map(|row| row.iter().sum::<f64>()).collect(),
            );
            assert!(error_over_bound(&a, &b, &x) <= 1.0, "{}", row[0]);
        }
    }
}

#[test]
fn a_flag_that_cannot_take_effect_is_refused_or_mentioned() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a.txt"), "2 1 4\n4 5 14\n").unwrap();
    fs::write(folder.path().join("e.ron"), "(sizes: [8])").unwrap();
    let digest = "--digest 0cc175b9c0f1b6a831c399e269772661 --alphabet a --max-length 1";
    for (line, code, words) in [
        ("solve a.txt -o x.npy --trace ./x.npy", 2, "the same file"),
        ("solve a.txt --json -o -", 2, "name a file"),
        ("solve a.txt --json --trace -", 2, "name a file"),
        ("convert a.txt - --json", 2, "name a file"),
        ("solve a.txt --priority 10", 2, "-9..=9"),
        ("gen uniform --size 2 --condition 10", 2, "`conditioned` only"),
        ("gen uniform --size 2 --trace t.json", 2, "--trace"),
        ("calibrate --devices cpu -o rates.txt", 2, ".ron"),
        ("config check e.ron", 2, "add --experiment"),
        ("solve a.txt --json", 0, "only -o writes"),
        ("run reduce a.txt --precision f32", 0, "for solves only"),
        (&format!("run md5 {digest} -o x.npy"), 0, "x.npy is not written"),
        ("run md --steps 0 --particles 125 --damping 2", 0, "--damping has no effect"),
        ("bench dot --size 2 --devices cpu --strategy sfr", 0, "one device at a time"),
    ] {
        let output = rowband(folder.path()).args(line.split(' ')).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && said.contains(words), "{line}: {said}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "{line}");
    }
    assert_eq!(run(folder.path(), "run reduce a.txt").1["value"], 30.0);
}
