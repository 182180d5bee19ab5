//! Batches in .mat files, whose members may be first or last.

use crate::{build, options};
use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, Expected, ReadOptions};
use std::fs;

/// Reads A and any B of these shapes, which hold 0, 1, 2, ... in MATLAB's order.
fn system(shapes: &[&[i32]], flags: &str) -> Result<Vec<Array>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.mat");
    let variable = |(name, shape): (&str, &&[i32])| {
        build::mat_dense(name, shape, &Vec::from_iter((0..shape.iter().product()).map(f64::from)))
    };
    let variables = Vec::from_iter(["A", "B"].into_iter().zip(shapes).map(variable));
    fs::write(&path, build::mat(&variables)).unwrap();
    let [a, b] = ["A", "B"].map(|name| format!("{}:{name}", path.display()));
    let b = (shapes.len() == 2).then_some(b.as_str());
    let expected = if b.is_some() { Expected::Square } else { Expected::Augmented };
    let read = formats::read_system(&a, b, false, &ReadOptions { expected, ..options(flags) });
    let formats::System { a, b, .. } = read.map_err(|error| error.to_string())?;
    Ok([a].into_iter().chain(b).map(|loaded| loaded.array).collect())
}

#[test]
fn pages_are_the_members() {
    let a = Array::new(&[3, 2, 2], vec![0., 2., 1., 3., 4., 6., 5., 7., 8., 10., 9., 11.]);
    let b = Array::new(&[3, 2], vec![0., 1., 2., 3., 4., 5.]);
    assert_eq!(system(&[&[2, 2, 3], &[2, 3]], "").unwrap(), [a.clone(), b.clone()]);
    assert_eq!(system(&[&[2, 2, 3], &[2, 1, 3]], "").unwrap(), [a, b.reshaped(&[3, 2, 1])]);
    assert_eq!(system(&[&[2, 3, 5]], "").unwrap()[0].shape(), [5, 2, 3]);
    assert_eq!(system(&[&[3, 2, 2], &[3, 2]], "").unwrap()[1].to_f64(), [0., 3., 1., 4., 2., 5.]);
}

#[test]
fn a_cube_needs_a_flag_unless_its_right_hand_sides_tell() {
    let first = [0., 4., 2., 6., 1., 5., 3., 7.];
    let last = [0., 2., 1., 3., 4., 6., 5., 7.];
    for (b_shape, flags, a, b) in [
        (&[2, 2][..], "--batch-axis first", first, [0., 2., 1., 3.]),
        (&[2, 2], "--batch-axis last", last, [0., 1., 2., 3.]),
        (&[2, 2, 1], "", first, [0., 2., 1., 3.]),
        (&[2, 1, 2], "", last, [0., 1., 2., 3.]),
    ] {
        let read = system(&[&[2, 2, 2], b_shape], flags).unwrap();
        assert!(read[0].to_f64() == a && read[1].to_f64() == b, "{b_shape:?} {flags}");
    }
    for shapes in [&[&[2, 2, 2][..], &[2, 2]][..], &[&[2, 2, 2], &[2, 2, 2]], &[&[2, 3, 4]]] {
        assert!(system(shapes, "").unwrap_err().contains("--batch-axis last"), "{shapes:?}");
    }
}

#[test]
fn pages_are_written_as_pages_and_read_alone_only_under_the_flag() {
    let folder = tempfile::tempdir().unwrap();
    let batch = Array::new(&[4, 2, 3], (0..24).map(|at| [at as f32, 0.5]).collect());
    let read = |name, flags| {
        let path = folder.path().join(name);
        formats::write_pages(&path, &batch).unwrap();
        formats::read(path.to_str().unwrap(), &options(flags)).unwrap()
    };
    let stored = read("a.mat", "");
    assert!(stored.array.shape() == [2, 3, 4] && stored.warnings[0].contains("--batch-axis"));
    for loaded in [read("a.mat", "--batch-axis last"), read("a.npz", "")] {
        assert!(loaded.array == batch && loaded.warnings.is_empty());
    }
}
