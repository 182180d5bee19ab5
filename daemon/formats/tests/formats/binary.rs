//! NumPy, SciPy and MATLAB files, and how a source is named.

use crate::build::{self, doubles, npy, npz, scipy};
use crate::{assert_refused, load, matrix, options};
use rowband_core::internal::array::Array;
use rowband_formats as formats;
use std::fs;

#[test]
fn fortran_order_and_big_endian_bytes_are_undone() {
    let data = [2f64, 4.0, 1.0, 5.0].map(f64::to_be_bytes).concat();
    let loaded = load("a.npy", npy(">f8", true, &[2, 2], &data));
    assert_eq!(loaded.array, matrix(&[[2.0, 1.0], [4.0, 5.0]]));
}

#[test]
fn integers_become_doubles_and_floats_keep_their_precision() {
    let data = [2i64, 1, 1, 3].map(i64::to_le_bytes).concat();
    let loaded = load("a.npy", npy("<i8", false, &[2, 2], &data));
    assert_eq!(loaded.array, matrix(&[[2.0, 1.0], [1.0, 3.0]]));

    let double = |value: f64| Array::new(&[], vec![value]);
    let minus_three_in_80_bits = (0xc000_c000_0000_0000_0000_u128).to_le_bytes();
    for (descriptor, data, expected) in [
        ("|b1", &[2][..], double(1.0)),
        ("|i1", &[0xff], double(-1.0)),
        ("|u1", &[0xff], Array::new(&[], vec![255u8])),
        (">i2", &[0xff, 0xfe], double(-2.0)),
        (">u2", &[1, 0], double(256.0)),
        ("<u4", &[0xff; 4], double(u32::MAX.into())),
        ("<u8", &[0xff; 8], double(2f64.powi(64))),
        ("<f2", &[0, 0x3e], Array::new(&[], vec![1.5f32])),
        (">c8", &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0], Array::new(&[], vec![[1f32, -2.0]])),
        ("<f16", &minus_three_in_80_bits, double(-3.0)),
    ] {
        assert_eq!(
            load("a.npy", npy(descriptor, false, &[], data)).array,
            expected,
            "{descriptor}"
        );
    }
}

#[test]
fn what_is_no_numeric_array_is_refused_by_name() {
    let quadruple_one = (0x3fff_u128 << 112).to_le_bytes();
    let compressed = build::gzip(b"1 2\n3 4\n");
    for (content, message) in [
        (npy("|O", false, &[1], b"pickle"), "Python objects"),
        (npy("<M8[s]", false, &[1], &[0; 8]), "`<M8[s]` is not a numeric"),
        (npy("<f16", false, &[1], &quadruple_one), "long double"),
        (npy("<f8", false, &[2, 2], &[0; 31]), "takes 32 bytes, 31 found"),
        (compressed[..compressed.len() - 3].to_vec(), "cut short"),
        (npz(&[]), "no NumPy array"),
        (format!("{:<124}\0\x02IM", "MATLAB 7.3 MAT-file").into_bytes(), "v7.3"),
        (b"BZh91AY".to_vec(), "bzip2"),
        (build::gzip(b"X\n\0\0\0\x03\0\x04"), ".rds"),
        (build::gzip(b"RDX3\nX\n\0\0\0\x03"), ".RData"),
        (b"ARMA_MAT_BIN_FN008\n1 1\n\0\0\0\0\0\0\0@".to_vec(), "Armadillo"),
        (b"\xff\xd8\xff=;\xff".to_vec(), "damaged"),
        (vec![0; 40], "neither text nor"),
        (build::mat(&[build::mat_text("note", "hello")]), "no variable is a numeric array"),
        (build::mat(&[build::mat_dense("A", &[2, 2], &[1.0])]), "1 value cannot fill 2 x 2"),
    ] {
        assert_refused("a", content, message);
    }
}

#[test]
fn an_archive_of_several_arrays_needs_a_name() {
    let member = |value| npy("<f8", false, &[1, 1], &doubles(&[value]));
    let variable = |name, value| build::mat_dense(name, &[1, 1], &[value]);
    for archive in [
        npz(&[("A", member(1.0)), ("b", member(2.0))]),
        build::mat(&[build::mat_compressed(&variable("A", 1.0)), variable("b", 2.0)]),
    ] {
        assert_eq!(load("a:A", &archive).array, matrix(&[[1.0]]));
        assert_eq!(load("a:b", &archive).array, matrix(&[[2.0]]));
        assert_refused("a", &archive, "`A`, `b`; pick one with FILE:NAME");
        assert_refused("a:c", &archive, "named `c`; there are `A`, `b`");
    }
    assert_eq!(load("a", npz(&[("A", member(1.0))])).array, matrix(&[[1.0]]));
    let loaded = load("a", build::mat(&[build::mat_text("note", "hello"), variable("A", 1.0)]));
    assert_eq!(loaded.notes, ["a: read `A` and skipped `note`: not numeric"]);
    assert_refused("a:A", member(1.0), "only .npz and .mat");
}

#[test]
fn every_scipy_format_gives_its_matrix() {
    let compressed = |format, data_shape: &[usize], data: &[f64], starts, indices| {
        scipy(format, [2, 4], data_shape, data, &[("indptr", starts), ("indices", indices)])
    };
    for archive in [
        compressed("csr", &[3], &[1.0, 2.0, 3.0], &[0, 2, 3], &[0, 3, 1]),
        compressed("csc", &[3], &[1.0, 3.0, 2.0], &[0, 1, 2, 2, 3], &[0, 1, 0]),
        compressed("bsr", &[2, 2, 2], &[0., 2., 0., 0., 1., 0., 0., 3.], &[0, 2], &[1, 0]),
        scipy("coo", [2, 4], &[3], &[3., 2., 1.], &[("row", &[1, 0, 0]), ("col", &[1, 3, 0])]),
        scipy("coo", [2, 4], &[3], &[3.0, 2.0, 1.0], &[("coords", &[1, 0, 0, 1, 3, 0])]),
        scipy("dia", [2, 4], &[2, 4], &[1., 3., 9., 9., 9., 9., 9., 2.], &[("offsets", &[0, 3])]),
    ] {
        assert_eq!(load("a.npz", archive).array, matrix(&[[1., 0., 0., 2.], [0., 3., 0., 0.]]));
    }
    assert_refused("a.npz", compressed("csr", &[1], &[1.0], &[0, 1, 1], &[4]), "outside");
    assert_refused("a.npz", compressed("csr", &[1], &[1.0], &[0, 2, 1], &[0]), "index pointers");
}

#[test]
fn a_suitesparse_problem_gives_its_matrix_or_a_named_field() {
    let fields = [
        ("title", build::mat_text("", "example")),
        ("A", build::mat_sparse("", &[2, 2], [&[1, 0], &[0, 1, 2]], &[3.0, 4.0])),
        ("b", build::mat_dense("", &[2, 1], &[5.0, 6.0])),
    ];
    let file = build::mat(&[build::mat_compressed(&build::mat_struct("Problem", &fields))]);
    assert_eq!(load("a.mat", &file).array, matrix(&[[0.0, 4.0], [3.0, 0.0]]));
    assert_eq!(load("a.mat:Problem.b", &file).array, matrix(&[[5.0], [6.0]]));
    assert_refused("a.mat:Problem", &file, "array `Problem`: this struct holds `title`, `A`, `b`");
    assert_refused("a.mat:Problem.title", &file, "neither a numeric array");
}

#[test]
fn a_colon_picks_a_member_unless_it_is_part_of_the_name_of_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| formats::read(&format!("{}/{name}", folder.path().display()), &options(""));
    let large = Array::new(&[700_000], (0..700_000).map(f64::from).collect());
    let archive = npz(&[("b", npy("<f8", false, &[1, 1], &doubles(&[2.0])))]);
    fs::write(folder.path().join("12:00.npz"), archive).unwrap();
    formats::write(&folder.path().join("12:00.npy"), &large).unwrap();
    assert!(read("12:00.npy").unwrap().array == large);
    assert_eq!(read("12:00.npz:b").unwrap().array, matrix(&[[2.0]]));
    assert!(read("absent.npy").unwrap_err().to_string().contains("absent.npy: No such file"));
}
