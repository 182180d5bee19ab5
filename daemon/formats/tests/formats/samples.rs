//! The public samples in the folder that `ROWBAND_TEST_DATA` names, against their index.

use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, ReadOptions};
use std::io::{self, Write};
use std::{env, fs};

/// The rows of a folder's index, each starting with a file's path.
fn index(folder: &str) -> Option<Vec<Vec<String>>> {
    let Ok(root) = env::var("ROWBAND_TEST_DATA") else {
        // The test harness would hide what `eprintln!` writes.
        writeln!(io::stderr(), "skipped the samples in {folder}: ROWBAND_TEST_DATA is unset").ok();
        return None;
    };
    let index = fs::read_to_string(format!("{root}/{folder}/index.tsv")).unwrap();
    let fields = |row| format!("{root}/{folder}/{row}").split('\t').map(String::from).collect();
    let rows: Vec<_> = index.lines().skip(1).map(fields).collect();
    assert!(!rows.is_empty());
    Some(rows)
}

fn read(source: &str) -> Result<Array, String> {
    let loaded = formats::read(source, &ReadOptions::default());
    loaded.map(|loaded| loaded.array).map_err(|error| error.to_string())
}

#[test]
fn every_format_sample_has_the_outcome_in_its_index() {
    for row in index("formats").unwrap_or_default() {
        let [path, _, outcome, content, ..] = &row[..] else { panic!("{row:?}") };
        let whole = read(path);
        if outcome == "reject" {
            assert!(whole.is_err_and(|error| error.starts_with(path)), "{path}");
        } else if content.contains("version 7.3") {
            assert!(whole.unwrap_err().contains("v7.3"));
        } else if row[1].starts_with("version 4") {
            assert!(whole.unwrap_err().contains("v4"));
        } else if !content.contains(": ") {
            check(path, &whole.unwrap(), content);
        } else {
            for (name, content) in content.split("; ").map(|one| one.split_once(": ").unwrap()) {
                let source = format!("{path}:{name}");
                match content {
                    "not numeric" => assert!(read(&source).is_err(), "{source}"),
                    _ => check(&source, &read(&source).unwrap(), content),
                }
            }
        }
    }
}

#[test]
fn every_public_matrix_has_the_order_in_its_index() {
    for row in index("matrices").unwrap_or_default() {
        let path = &row[0];
        let order = row[1].parse().unwrap();
        let columns = if path.contains("_rhs") { 1 } else { order };
        let array = read(path).unwrap();
        assert_eq!(array.shape(), [order, columns], "{path}");
        assert_eq!(array.dtype().is_complex(), row[2].contains("complex"), "{path}");
    }
}

/// Checks against `2x2 [[1, 2], [3, 4]]`, `9x9 with sum 5`, `length 2 [1, 2]` and their like.
fn check(source: &str, array: &Array, expected: &str) {
    let (kind, rest) = expected.split_once(' ').unwrap();
    let shape = match kind {
        "scalar" => vec![],
        "length" => vec![array.len()],
        "vector" => vec![array.len(), 1],
        _ => kind.split('x').map(|extent| extent.parse().unwrap()).collect(),
    };
    assert_eq!(array.shape(), shape, "{source}");
    let values = array.to_f64();
    if let Some(sum) = rest.strip_prefix("with sum ") {
        let sum: f64 = sum.split(' ').next().unwrap().parse().unwrap();
        let found: f64 = values.iter().sum();
        return assert!((found - sum).abs() <= 1e-10 * sum.abs(), "{source}: {found}");
    }
    let list = match rest {
        "identity" => "1, 0, 0, 0, 1, 0, 0, 0, 1".into(),
        _ if kind == "scalar" => rest.into(),
        _ if rest.starts_with("diag(") => {
            rest[5..rest.find(')').unwrap()].replace(", ", ", 0, 0, 0, ")
        }
        _ => rest[rest.find('[').unwrap()..rest.rfind(']').unwrap()].replace(['[', ']'], ""),
    };
    let parts = if rest.contains("complex") || list.contains('j') { 2 } else { 1 };
    let listed = list.split_terminator(", ").flat_map(|one| complex(one).into_iter().take(parts));
    let listed: Vec<_> = listed.collect();
    let same = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
    assert!(values.len() == listed.len() && values.iter().zip(&listed).all(same), "{source}");
}

fn complex(text: &str) -> [f64; 2] {
    let Some(sum) = text.strip_suffix('j') else { return [text.parse().unwrap(), 0.0] };
    let parts = |(at, _)| Some([sum[..at].parse().ok()?, sum[at..].parse().ok()?]);
    sum.match_indices(['+', '-']).find_map(parts).unwrap()
}
