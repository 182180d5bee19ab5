//! Text as R, pandas, Julia, MATLAB, Octave, Armadillo, C++ and Fortran write it.

use crate::{assert_refused, lines, load, matrix};
use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, Expected, ReadOptions};

/// Checks `text` with LF and CRLF, and that it gives no warning.
#[track_caller]
fn assert_gives(arguments: &str, text: &str, expected: &Array) {
    for end in ["\n", "\r\n"] {
        let loaded = load(arguments, format!("{text}|").replace('|', end));
        assert_eq!(&loaded.array, expected, "{text}");
        assert_eq!(loaded.warnings, [""; 0], "{text}");
    }
}

fn complex<const COLUMNS: usize>(rows: &[[[f64; 2]; COLUMNS]]) -> Array {
    Array::new(&[rows.len(), COLUMNS], rows.concat())
}

#[test]
fn the_row_names_of_r_are_no_column() {
    for text in [
        r#""","","y"|"1",3,1|"2",4,5"#,
        r#""","x",""|"7",3,1|"2019",4,5"#,
        r#""","",""|"1",3,1|"2",4,5"#,
        r#""","2019","2020"|"a",3,1|"",4,5"#,
        r#""";"";"y"|"1";3,0;1|"2";4;5"#,
        r#""" "y"|"1" 3 1|"2" 4 5"#,
        "\"V1\"\t\"V2\"|\"1\"\t3\t1|\"2\"\t4\t5",
    ] {
        assert_gives("a.csv", text, &matrix(&[[3.0, 1.0], [4.0, 5.0]]));
    }
    assert_gives("b.csv", r#""",""|"1",4|"2",14"#, &matrix(&[[4.0], [14.0]]));
    assert_gives("a.csv", r#""a","b"|"1,5",2|"2,5",3"#, &matrix(&[[1.5, 2.0], [2.5, 3.0]]));
    assert_gives("a.csv --row-labels no", r#""",""|"1",4"#, &matrix(&[[1.0, 4.0]]));
}

#[test]
fn a_first_column_with_no_name_is_not_dropped_in_silence() {
    let text = r#""","y"|3,1|7,5"#;
    assert!(load("a.csv", lines(text)).warnings[0].contains("--row-labels no"));
    assert!(read_as(Expected::Square, text).unwrap_err().to_string().contains("--row-labels no"));
    assert_gives("a.csv --row-labels no", text, &matrix(&[[3.0, 1.0], [7.0, 5.0]]));
}

#[test]
fn every_spelling_of_a_complex_number_is_read() {
    for row in [
        "4.0000 +2.0000j|1.0000 -1.0000j",
        "+4.0e+00 +2.0e+00j|+1.0e+00 -1.0e+00j",
        "4,0 +2,0j|1,0 -1,0j",
        "4.0 + 2.0im|1.0 - 1.0im",
        "   4.0000 + 2.0000i|   1.0000 - 1.0000i",
        "4 +  2i|1 -  1i",
        "4+ 2i|1- 1i",
        "4.0 +2.0j|1.0 +-1.0j",
        "4 + 2*I|1-i",
        "(4 + 2j)|(1 -1j)",
        "(4,2)|(1,-1)",
        " (  4.00000000    ,  2.00000000    )| (1.0D+00, -1.0D+00)",
    ] {
        assert_gives("b.txt", row, &complex(&[[[4.0, 2.0]], [[1.0, -1.0]]]));
        let (p, q) = row.split_once('|').unwrap();
        for delimiter in [" ", "\t", ";", ",", ", "] {
            if !(row.starts_with("4,0") && delimiter.contains(',')) {
                let text = format!("{p}{delimiter}{q}|{q}{delimiter}{q}");
                assert_gives("a.txt", &text, &complex(&[[[4., 2.], [1., -1.]], [[1., -1.]; 2]]));
            }
        }
    }
    assert_gives("b.txt", "4\t+2j|1\t-1j", &complex(&[[[4.0, 2.0]], [[1.0, -1.0]]]));
    assert_gives("b.txt", "4 -2j|1", &complex(&[[[4.0, -2.0]], [[1.0, 0.0]]]));
    assert_refused("b.txt", lines("(1,234)|500"), "as (4,2) if all values are");
}

#[test]
fn an_imaginary_cell_stays_one_where_it_may_be() {
    let pauli = complex(&[[[0.0, 0.0], [0.0, -1.0]], [[0.0, 1.0], [0.0, 0.0]]]);
    assert_gives("a.txt", "0 -1j|1j 0", &pauli);
    let row = complex(&[[[4.0, 0.0], [-1.0, 2.0]]]);
    assert_gives("a.txt", "4 -1+2j", &row);
    assert!(load("a.txt", lines("4 2j|1 -1j")).warnings[0].contains("--spaced-complex yes"));
    assert_gives("a.txt --spaced-complex yes", "4 2j", &complex(&[[[4.0, 2.0]]]));
    assert_refused("a.txt", lines("4 2j|1"), "expected 2 values");
    let text = "4 -2j|1 -1j";
    let joined = complex(&[[[4.0, -2.0]], [[1.0, -1.0]]]);
    let apart = complex(&[[[4.0, 0.0], [0.0, -2.0]], [[1.0, 0.0], [0.0, -1.0]]]);
    assert_gives("a.txt --spaced-complex yes", text, &joined);
    assert_gives("a.txt --spaced-complex no", text, &apart);
    let loaded = load("a.txt", lines(text));
    assert!(loaded.array == joined && loaded.warnings[0].contains("--spaced-complex no"));
    assert_eq!(read_as(Expected::Square, text).unwrap().array, apart);
}

fn read_as(expected: Expected, text: &str) -> Result<formats::Loaded, formats::Error> {
    let options = ReadOptions { expected, ..ReadOptions::default() };
    formats::read_bytes("a.csv", lines(text).into(), &options)
}

#[test]
fn a_row_or_column_that_counts_is_doubted_unless_the_shape_tells() {
    for (text, flag) in [
        ("0,2,1|1,4,5", "--row-labels"),
        ("0\t2.0\t1.0|1\t4.0\t5.0", "--row-labels"),
        ("\"1\" 2 1|\"2\" 4 5", "--row-labels"),
        (",,y|1,2,1|2,4,5", "--row-labels"),
        ("0,1|2,1|4,5", "--header"),
        ("0;1|2;1|4;5", "--header"),
    ] {
        let loaded = load("a.csv", lines(text));
        assert!(loaded.array.len() == 6 && loaded.warnings[0].contains(flag), "{text}");
        for expected in [Expected::Square, Expected::Rectangular] {
            assert!(read_as(expected, text).unwrap_err().to_string().contains(flag), "{text}");
        }
        assert_gives(&format!("a.csv {flag} yes"), text, &matrix(&[[2.0, 1.0], [4.0, 5.0]]));
        assert_gives(&format!("a.csv {flag} no"), text, &loaded.array);
    }
    assert!(read_as(Expected::Rows(2), "0|4|14").unwrap_err().to_string().contains("--header"));
    for (expected, text, warnings) in [
        (Expected::Augmented, "0,2,1|1,4,5", 1),
        (Expected::Rows(2), "0,4|1,14", 1),
        (Expected::Rows(3), "0|4|14", 0),
        (Expected::Square, "0,1|1,0", 0),
        (Expected::Anything, "0|4|14", 0),
        (Expected::Anything, "1,3,1|2,4,5", 0),
        (Expected::Anything, "1,3|2,4|3,9|4,7", 1),
        (Expected::Anything, "t,x|0,4|1,14", 0),
    ] {
        assert_eq!(read_as(expected, text).unwrap().warnings.len(), warnings, "{text}");
    }
}

#[test]
fn a_display_is_multiplied_by_its_factor_and_joined_from_its_parts() {
    let expected = matrix(&[[2000.0, 1000.0, 500.0], [4000.0, 5000.0, 0.0]]);
    for text in [
        "1.0e+03 *||2.0000 1.0000 0.5000|4.0000 5.0000 0",
        ">> A||A =||   1.0e+003 *||  2.0000  1.0000  0.5000|  4.0000  5.0000  0||>> ",
        "A =|  2×3 single matrix|  1.0e+03 *|2 1 0.5|4 5 0",
        "A = 1.0e+03 *|2 1 0.5|4 5 0",
        "A =|  1.0e+03 *|  Columns 1 through 2|2 1|4 5|  Column 3|0.5|0",
        "A =|| Columns 1 and 2:||2000 1000|4000 5000|| Column 3:||500|0",
    ] {
        assert_gives("a.txt", text, &expected);
        assert_gives("a.txt --header yes", text, &expected);
    }
    assert_gives("b.txt", "1.0e-01 *|5.0000 - 2.5000i", &complex(&[[[0.5, -0.25]]]));
    assert_gives("b.csv --header yes", "Column 1|4|14", &matrix(&[[4.0], [14.0]]));
    assert!(load("a.txt --skip-lines 1", "1.0e+03 *\n2 1").warnings[0].contains("factor"));
}

#[test]
fn armadillo_gives_its_matrix_or_its_slices() {
    let a = matrix(&[[2.0, 1.0], [4.0, 5.0]]);
    assert_gives("a.txt", "ARMA_MAT_TXT_FN008|2 2|2 1|4 5", &a);
    assert_gives("a.mat", "ARMA_CUB_TXT_IS004|1 2 2|2 1|4 5", &a.reshaped(&[2, 1, 2]));
    assert_gives("b", "ARMA_MAT_TXT_FC016|1 1| (+4.0e+00,-2.0e+00)", &complex(&[[[4.0, -2.0]]]));
}

#[test]
fn a_variable_of_octave_is_picked_by_name() {
    let text = "# Created by Octave|# name: s|# type: scalar struct|# ndims: 2| 1 1|# length: 1|\
        # name: b|# type: scalar|9|||# name: t|# type: string|# elements: 1|# length: 2|hi|||\
        # name: A|# type: matrix|# rows: 2|# columns: 2| 2 1| 4 5|||\
        # name: b|# type: float complex matrix|# rows: 2|# columns: 1| (4,2)| (14,4)|||\
        # name: P|# type: matrix|# ndims: 3| 1 1 2| 2| 4|||# name: k|# type: scalar|3";
    assert_gives("a.mat:A", text, &matrix(&[[2.0, 1.0], [4.0, 5.0]]));
    assert_gives("a.mat:b", text, &complex(&[[[4.0, 2.0]], [[14.0, 4.0]]]));
    assert_gives("a.mat:k", text, &matrix(&[[3.0]]));
    assert_refused("a.mat", lines(text), "`s`, `t`, `A`, `b`, `P`, `k`; pick one with FILE:NAME");
    assert_refused("a.mat:P", lines(text), "array `P`: Octave's text format is read only");
    assert_refused("a.mat:A", "2 1", "only .npz and .mat");
}

#[test]
fn what_is_cut_short_or_not_read_is_refused_with_no_advice_that_drops_data() {
    let boeing = "A matrix      KEY|  3  1  1  1|RUA   2  2  4  0|(3I2)  (4I2)  (4E8.1)| 1 3 5";
    for (text, message) in [
        (boeing, "Harwell-Boeing"),
        (&boeing.to_lowercase(), "Harwell-Boeing"),
        ("A|3|262658|197888|5|UTF-8|14", ".rds"),
        ("2*1.|4. 5.", "line 1, column 1: `2*1.` is not a number; Fortran's repeat"),
        ("2., 1.|2*5.", "line 2, column 1: `2*5.` is not a number; Fortran's repeat"),
        (" 2*(1.,0.)", "Fortran's repeat"),
        ("n/a,1|2,3", "`n/a` is not a number"),
        ("1,#DIV/0!|2,3", "`#DIV/0!` is not a number"),
        ("1,2-|2,3", "`2-` is not a number"),
        ("A(:,:,1) =|1 2|A(:,:,2) =|3 4", "several pages"),
        ("4+2jj|1", "a complex value is written as"),
        ("ARMA_MAT_TXT_FN008|2 2|2 1", "line 3: expected 2 x 2 values from here, found 1 row"),
        ("ARMA_MAT_TXT_FN008", "Armadillo's second line"),
        ("ARMA_SPM_TXT_FN008|2 2 1|0 0 1", "Armadillo"),
        ("1,0e+03 *|2,0 1,0", "`*` is not a number"),
        ("1.0e+03 *", "no values follow"),
        ("Columns 1 and 2|1 2|Column 4|3", "line 3: this part does not go on from 2 columns"),
        ("Columns 1 and 2|1 2|3 4|Column 3|5", "line 5: expected 2 x 1 values"),
    ] {
        let error = read_as(Expected::Anything, text).unwrap_err().to_string();
        assert!(error.contains(message) && !error.contains("--"), "{error}");
    }
}
