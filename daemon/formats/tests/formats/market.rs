//! Matrix Market, including the files that other readers get wrong.

use crate::{assert_refused, build, lines, load, matrix};
use rowband_core::internal::array::Array;

#[test]
fn every_form_gives_its_matrix() {
    for (text, expected) in [
        ("MM coordinate real general|2 2 2|1 1 2.5D+01|2 2 5.0d-01", [[25., 0.], [0., 0.5]]),
        (
            "  %%matrixmarket MATRIX Coordinate REAL General||2 2 2||1 1 2|2 2 4",
            [[2., 0.], [0., 4.]],
        ),
        ("MM coordinate real general|2 2 3|1 1 1|2 2 4|1 1 2", [[3., 0.], [0., 4.]]),
        ("MM coordinate real symmetric|2 2 3|1 1 4|1 2 1|2 2 3", [[4., 1.], [1., 3.]]),
        ("% from a colleague|MM coordinate integer symmetric|2 2 1|2 1 7", [[0., 7.], [7., 0.]]),
        ("MM coordinate real skew-symmetric|2 2 1|1 2 7", [[0., 7.], [-7., 0.]]),
        ("MM coordinate pattern general|2 2 2|1 2|% between|2 2", [[0., 1.], [0., 1.]]),
        ("MM array real general|2 2|1|2|3|4", [[1., 3.], [2., 4.]]),
        ("MM array real symmetric|2 2|1|2|3", [[1., 2.], [2., 3.]]),
        ("MM array real skew-symmetric|2 2|5", [[0., -5.], [5., 0.]]),
        ("2 2 2|1 2 6|2.0e0 1.0e0 8", [[0., 6.], [8., 0.]]),
    ] {
        let text = lines(text);
        assert_eq!(load("a.mtx", &text).array, matrix(&expected), "{text}");
        assert_eq!(load("a.mtx.gz", build::gzip(text.as_bytes())).array, matrix(&expected));
    }
}

#[test]
fn a_hermitian_mirror_is_conjugated() {
    let expected = Array::new(&[2, 2], vec![[1.0, 0.0], [2.0, -3.0], [2.0, 3.0], [0.0, 0.0]]);
    for text in [
        "MM coordinate complex hermitian|2 2 2|1 1 1 0|2 1 2 3",
        "MM coordinate complex hermitian|2 2 2|1 1 1 0|1 2 2 -3",
        "MM array complex hermitian|2 2|1 0|2 3|0 0",
    ] {
        assert_eq!(load("a.txt", lines(text)).array, expected, "{text}");
    }
}

#[test]
fn sums_and_a_missing_banner_are_mentioned() {
    let entries: String = (1..=8).map(|index| format!("{index} {index} 2\n")).collect();
    let loaded = load("-", format!("8 8 9\n{entries}1 1 3"));
    assert_eq!((loaded.array.shape(), loaded.array.to_f64()[0]), (&[8, 8][..], 5.0));
    let expected = [
        "standard input: no Matrix Market banner; read as `coordinate real general`",
        "standard input: added 1 entry to an earlier one at the same position",
    ];
    assert_eq!(loaded.notes, expected);
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    for (text, message) in [
        ("MM coordinate real general|2 2 3|1 1 2|2 2 4", "line 2: 3 entries promised, 2 found"),
        ("MM array real general|1 1|1|2", "line 2: 1 entry promised, 2 found"),
        ("MM coordinate real general|2 2 2|1 1 2||2 3 4", "line 5: the column 3 is not"),
        ("MM coordinate real general|2 2 1|0 1 2", "line 3: the row 0 is not"),
        ("MM coordinate real general|2 2 1|1.5 1 2", "line 3: the row 1.5 is not"),
        ("MM coordinate real general|2 2 1|1 1 2 3", "line 3: expected 3 values, found 4"),
        ("MM coordinate real general|2 2 1|1 1 2,500", "line 3, column 3: `2,500` is not"),
        ("MM coordinate real general|2 2 1|1 1 2j", "two plain numbers"),
        ("MM coordinate real symmetric|2 2 2|1 2 5|2 1 5", "line 3: this entry and its mirror"),
        ("MM coordinate real skew-symmetric|2 2 1|1 1 5", "line 3: the diagonal"),
        ("MM coordinate real symmetric|2 3 0", "must be square"),
        ("MM coordinate real|2 2 0", "line 1: the banner's symmetry is missing"),
        ("%%MatrixMarkt matrix coordinate real symmetric|2 2 0", "line 1: the banner's first"),
        ("MM array pattern general|1 1", "needs the coordinate format"),
        ("MM array real general", "no line of sizes"),
        ("MM array real general|-1 1", "line 2: expected the counts"),
    ] {
        assert_refused("a.mtx", lines(text), message);
    }
}
