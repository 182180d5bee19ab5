//! Files as other programs write them, through `rowband solve`. `|` is a line break.

use crate::common::*;
use rowband_core::internal::array::Array;
use serde_json::Value;
use std::fs;
use std::path::Path;
use tempfile::tempdir;

/// The exit code, the report and any x.
fn solve(folder: &Path, line: &str, output: &str) -> (i32, Value, Option<Array>) {
    let path = folder.join(output);
    let _ = fs::remove_file(&path);
    let mut command = rowband(folder);
    let (code, report) =
        report_of(command.args(["solve", "--local", "-o", output]).args(line.split_whitespace()));
    let x = rowband_formats::read(path.to_str().unwrap(), &Default::default());
    (code, report, x.ok().map(|loaded| loaded.array))
}

fn solve_text(a: &str, b: &str, line: &str) -> (i32, Value, Option<Array>) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a"), a.replace('|', "\n")).unwrap();
    fs::write(folder.path().join("b"), b.replace('|', "\n")).unwrap();
    solve(folder.path(), line, "x.npz")
}

#[track_caller]
fn assert_close(x: Option<Array>, expected: &[f64]) {
    let x = x.unwrap().to_f64();
    let error = largest(x.iter().zip(expected).map(|(found, expected)| found - expected));
    assert!(x.len() == expected.len() && error < 1e-14 * largest(expected.to_vec()), "{x:?}");
}

#[test]
fn the_text_of_other_programs_gives_the_right_answer() {
    let octave =
        "# name: A|# type: matrix|# rows: 2|# columns: 2|2 1|4 5|# name: k|# type: scalar|3";
    for (a, b, line, expected) in [
        (r#""","","y"|"1",3,1|"2",4,5"#, "5|14", "a b", &[1.0, 2.0][..]),
        ("2 1|4 5", "4.0000 +2.0000j|14.0000 +4.0000j", "a b", &[1.0, 1.0, 2.0, 0.0]),
        ("2 1|4 5", "4.0 + 2.0im|14.0 + 4.0im", "a b", &[1.0, 1.0, 2.0, 0.0]),
        ("2 1|4 5", "(4,2)|(14,4)", "a b", &[1.0, 1.0, 2.0, 0.0]),
        ("0,2,1|1,4,5", "4|14", "a b --row-labels yes", &[1.0, 2.0]),
        ("0,1|2,1|4,5", "0|4|14", "a b --header yes", &[1.0, 2.0]),
        ("0,1|2,1|4,5", "4|14", "a b --header yes", &[1.0, 2.0]),
        ("1.0e+03 *||2.0000 1.0000|4.0000 5.0000", "4|14", "a b", &[0.001, 0.002]),
        ("ARMA_MAT_TXT_FN008|2 2|2 1|4 5", "4|14", "a b", &[1.0, 2.0]),
        (octave, "4|14", "a:A b", &[1.0, 2.0]),
    ] {
        let (code, report, x) = solve_text(a, b, line);
        assert!(code == 0 && report["warnings"][0].is_null(), "{a} and {b}: {report}");
        assert_close(x, expected);
    }
}

#[test]
fn what_pandas_leaves_among_the_numbers_is_reported_with_its_flag() {
    for (a, b, line, expected, field, flag) in [
        ("0,2,1|1,4,5", "", "a", 0, "/warnings/0", "--row-labels"),
        ("2,1|4,5", "0,4|1,14", "a b", 0, "/warnings/0", "--row-labels"),
        ("0,2,1|1,4,5", "4|14", "a b", 2, "/error/message", "--row-labels"),
        ("0,1|2,1|4,5", "4|14", "a b", 2, "/error/message", "--header"),
        ("2,1|4,5", "0|4|14", "a b", 2, "/error/message", "--header"),
    ] {
        let (code, report, _) = solve_text(a, b, line);
        let said = report.pointer(field).and_then(Value::as_str).unwrap_or_default();
        assert!(code == expected && said.contains(flag), "{a} and {b}: {report}");
    }
}

#[test]
fn pages_are_solved_one_by_one_and_written_as_pages() {
    let folder = tempdir().unwrap();
    let folder = folder.path();
    for count in [3, 2] {
        let a = [2., 1., 4., 5., 1., 0., 0., 2., 0., 1., 1., 0.][..4 * count].to_vec();
        let b = [4., 14., 3., 8., 6., 5.][..2 * count].to_vec();
        rowband_formats::write_pages(&folder.join("a.mat"), &Array::new(&[count, 2, 2], a))
            .unwrap();
        rowband_formats::write_pages(&folder.join("b.mat"), &Array::new(&[count, 2], b)).unwrap();
        let (code, report, x) = solve(folder, "a.mat b.mat", "x.mat");
        if count == 3 {
            assert_close(x, &[1., 3., 5., 2., 4., 6.]);
        } else {
            assert!(code == 2 && report.to_string().contains("--batch-axis last"), "{report}");
        }
        let (_, _, x) = solve(folder, "a.mat b.mat --batch-axis last", "x.npy");
        assert_close(x, &[1., 2., 3., 4., 5., 6.][..2 * count]);
    }
}
