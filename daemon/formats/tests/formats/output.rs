//! Writing: what comes out, and what happens to the file that was there.

use crate::{build, matrix};
use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, Format};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

fn printed(array: &Array) -> String {
    let mut text = Vec::new();
    formats::write_text(&mut text, array).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn text_is_a_row_a_line() {
    assert_eq!(printed(&Array::new(&[2], vec![0.1, -1e-300])), "0.1\n-1e-300\n");
    assert_eq!(printed(&Array::new(&[2, 1, 2], vec![1u8, 2, 3, 4])), "1 2\n\n3 4\n");
    assert_eq!(printed(&Array::new(&[], vec![[1f32, -2.5]])), "1.0-2.5j\n");
    assert_eq!(printed(&Array::new::<f64>(&[2, 0], vec![])), "");
}

#[test]
fn the_sized_form_has_its_counts_and_bare_whole_numbers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.txt");
    let system = matrix(&[[1., 0., 1000.], [3., 4., 0.5]]);
    formats::write_sized(&path, &system).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "3 2\n1 0 1000\n3 4 0.5\n");
    assert!(formats::write_sized(&path, &matrix(&[[1.0]])).is_err());
    assert!(formats::write_sized(&path.with_extension("npy"), &system).is_err());
}

#[test]
fn a_mat_file_has_its_variable_by_columns_and_by_the_name_of_the_file() {
    let folder = tempfile::tempdir().unwrap();
    for (file, name) in [("loads.mat", "loads"), ("1st try.mat", "x")] {
        let path = folder.path().join(file);
        formats::write(&path, &matrix(&[[1., 2., 3.], [4., 5., 6.]])).unwrap();
        let expected = build::mat(&[build::mat_dense(name, &[2, 3], &[1., 4., 2., 5., 3., 6.])]);
        assert_eq!(fs::read(&path).unwrap()[124..], expected[124..]);
    }
}

#[test]
fn a_format_that_cannot_hold_the_array_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for (name, shape, message) in [
        ("x.mtx", &[1, 1, 0][..], "cannot hold the shape (1 x 1 x 0)"),
        ("x.csv", &[2, 0], "cannot hold the shape (2 x 0)"),
        ("x.xlsx", &[0], "the extension picks the format"),
        ("x", &[0], "the extension picks the format"),
        ("absent/x.npy", &[0], "no such folder"),
    ] {
        let written = formats::write(&folder.path().join(name), &Array::new::<f64>(shape, vec![]));
        let error = written.unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(message), "{error}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_eq!(Format::of_path(Path::new("X.NPY")).unwrap(), Format::Npy);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.txt");
    fs::write(&path, "old").unwrap();
    let written = formats::write_atomically(&path, |out| {
        out.write_all(&[b'x'; 100_000])?;
        Err(io::ErrorKind::StorageFull.into())
    });
    assert!(!written.unwrap_err().is_bad_input());
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_link_and_the_permissions_survive() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link.txt");
    let target = folder.path().join("target");
    symlink("target", &link).unwrap();
    formats::write(&link, &matrix(&[[1.0]])).unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o660)).unwrap();
    formats::write(&link, &matrix(&[[2.0]])).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&target).unwrap(), "2.0\n");
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o660);
}

#[test]
fn an_open_descriptor_is_written_to_and_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let mut log = File::options().create(true).append(true).open(&path).unwrap();
    writeln!(log, "before").unwrap();
    formats::write(Path::new(&format!("/dev/fd/{}", log.as_raw_fd())), &matrix(&[[1.0]])).unwrap();
    writeln!(log, "after").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "before\n1.0\nafter\n");
}
