//! Text as people save it.

use crate::{assert_refused, build, lines, load, matrix};
use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, Expected, ReadOptions};

#[test]
fn every_spelling_gives_the_same_matrix_and_mentions_what_it_skips() {
    for (text, note) in [
        ("1.5 -2|30 4", ""),
        ("  1.5   -2 |\t30\t 4|||", ""),
        ("1.5,-2\r30,4\r", ""),
        ("1.5, -2\r\n30 , 4\r\n\x1a", ""),
        ("1.5\t-2|30\t4", ""),
        ("1.5;-2|30;4", ""),
        ("\"1.5\",\"-2\"|\"30\",\"4\"", ""),
        ("+1.5 \u{2212}2|３０ 4.", ""),
        ("0.15D+01 -2d0|.3E2 0.4+001", ""),
        ("1,5;-2|30;4", "decimal marks"),
        ("1,5\t-2|30\t4", "decimal marks"),
        ("1,5 -2,0|30,0 4,0", "decimal marks"),
        ("\"1,5\",-2|30,4", "decimal marks"),
        ("1.5,-2,|30,4,", "separators at the ends"),
        ("1.5,-2||,,|30,4", "2 blank lines"),
        ("# a|% b|1.5 -2 # c|// d|30 4", "4 comments"),
        ("```csv|1.5,-2|30,4|```", "2 comments"),
        ("# name: A|# type: matrix|# rows: 2|# columns: 2| 1.5 -2| 30 4", ""),
        ("x1,x2|1.5,-2|30,4", "line 1, `x1,x2`"),
        ("Loads, in kN; step 3||a b|----- -----|1.5 -2|30 4", "line 3, `a b`"),
        ("sep=;|1.5;-2|30;4", "line 1, `sep=;`"),
        ("Date,2024-05-01,noon|1.5,-2|30,4", "line 1"),
        ("a,1.5,-2|\"b, c\",30,4", "row labels"),
        ("x y|a 1.5 -2|b 30 4", "row labels"),
        (",0,1|0,1.5,-2|1,30,4", "row labels"),
        ("\"\",\"V1\",\"V2\"|\"1\",1.5,-2|\"2\",30,4", "row labels"),
        ("x,y|,kg|1.5,-2|30,4", "line 2"),
    ] {
        let loaded = load("a.txt", lines(text));
        assert_eq!(loaded.array, matrix(&[[1.5, -2.0], [30.0, 4.0]]), "{text:?}");
        let notes = loaded.notes.join("\n");
        assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{text:?}: {notes}");
    }
}

#[test]
fn a_byte_order_mark_does_not_make_a_header_of_the_first_row() {
    let text = "\u{feff}2,1\r\n4,5\r\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    };
    for content in [
        text.into(),
        utf16(text, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
        utf16(&text[3..], u16::to_le_bytes),
        utf16(&text[3..], u16::to_be_bytes),
        text.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect(),
        build::gzip(text.as_bytes()),
    ] {
        let loaded = load("a.csv", content);
        assert_eq!((loaded.array, loaded.notes), (matrix(&[[2.0, 1.0], [4.0, 5.0]]), vec![]));
    }
    assert_eq!(load("a.csv", b"H\xf6he,\xb5m\n2,1").array, matrix(&[[2.0, 1.0]]));
    assert_eq!(load("a.csv", b"\xe0;\xe1\n2\xa0000,5;1").array, matrix(&[[2000.5, 1.0]]));
}

#[test]
fn thousands_are_read_where_the_file_shows_its_decimal_mark() {
    for text in ["\"1,234\",\"5,000.5\"", "1.234;5.000,5", "1\u{a0}234\t5\u{202f}000,5"] {
        let loaded = load("a.csv", text);
        assert_eq!(loaded.array, matrix(&[[1234.0, 5000.5]]), "{text}");
        assert!(loaded.notes[0].contains("thousands"));
    }
    assert_eq!(load("a.csv", "1,234;2,500").array, matrix(&[[1.234, 2.5]]));
}

#[test]
fn complex_and_non_finite_values_are_read_as_they_are() {
    let expected = vec![[7.0, 0.0], [1.0, -2e-3], [0.0, 3.0], [1.0, -4.0], [5.0, 6.0], [8.0, 0.0]];
    let loaded = load("a.csv", lines("7,1-2e-3j,3i|(1+-4j),5 + 6i,8"));
    assert_eq!(loaded.array, Array::new(&[2, 3], expected));
    let values = load("a.txt", lines("Inf nan|-infinity 2")).array.to_f64();
    assert_eq!(format!("{values:?}"), "[inf, NaN, -inf, 2.0]");
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    for (text, message) in [
        ("", "a.csv: there is no data"),
        ("x,y", "no row of numbers"),
        ("1,,3|4,5,6", "a.csv, line 1, column 2: the cell is empty"),
        (",2,3|4,5,6", "line 1, column 1: the cell is empty"),
        ("1,2,|4,5,6", "line 1, column 3: the cell is empty"),
        ("1,2,3|4,5,", "line 2, column 3: the cell is empty"),
        ("x,y,z|1,2,|4,5,", "line 2, column 3: the cell is empty"),
        ("1\t\t3|4\t5\t6", "line 1, column 2: the cell is empty"),
        ("1 2 3\r\n\r\n4 5", "line 3: expected 3 values, found 2"),
        ("1,2|3", "line 2: expected 2 values, found 1"),
        ("a,1|b,2,3|c,4,5", "line 2: expected 1 value, found 2"),
        ("1,2|3,4x", "line 2, column 2: `4x` is not a number"),
        ("about 1,2|3,4", "line 1, column 1: `about 1` is not"),
        ("about 1 2|3 4|5 6", "line 1, column 1: `about` is not"),
        ("x,2|3,4", "line 1, column 1: `x` is not"),
        ("#DIV/0!,2|3,4", "line 1, column 1: `#DIV/0!` is not"),
        ("1 2|#N/A 4|5 6", "line 2, column 1: `#N/A` is not"),
        ("n/a|1|2", "line 1, column 1: `n/a` is not"),
        ("1.2.3|1|2", "line 1, column 1: `1.2.3` is not"),
        ("[1, 2]|[3, 4]", "line 1, column 1: `[1` is not"),
        ("1,(2)|3,4", "`(2)` is not"),
        ("1 5 %|3 4 %", "`%` is not"),
        ("1.5;2,5", "`2,5` is not a number with a decimal point"),
        ("1,2|3,1e999", "line 2, column 2: `1e999` is too large"),
        ("1,2|3,4|Total,6", "line 3, column 1: `Total` is not"),
        ("# name: A|# type: diagonal matrix|1|2", "Octave"),
    ] {
        assert_refused("a.csv", lines(text), message);
    }
}

#[test]
fn an_ambiguous_file_is_refused_with_the_flag_that_settles_it() {
    for (text, flag, expected) in [
        ("1,234\t2", "--decimal comma", matrix(&[[1.234, 2.0]])),
        ("1,234\t2", "--decimal point", matrix(&[[1234.0, 2.0]])),
        ("1.234;2", "--decimal comma", matrix(&[[1234.0, 2.0]])),
        ("1,5|2", "--decimal comma", matrix(&[[1.5], [2.0]])),
        ("1,5|2,05", "--decimal comma", matrix(&[[1.5], [2.05]])),
        ("1,5|2,05", "--delimiter comma", matrix(&[[1.0, 5.0], [2.0, 5.0]])),
        ("1\t\t2", "--delimiter space", matrix(&[[1.0, 2.0]])),
        ("0,1|2.0,3.0|4.0,5.0", "--header yes", matrix(&[[2.0, 3.0], [4.0, 5.0]])),
        ("0,1|2.0,3.0|4.0,5.0", "--header no", matrix(&[[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]])),
        ("id,x|1,7|2,8", "--row-labels yes", matrix(&[[7.0], [8.0]])),
        ("a,7|Total,7", "--row-labels yes", matrix(&[[7.0], [7.0]])),
        ("V1|1 7|2 8", "--row-labels no", matrix(&[[1.0, 7.0], [2.0, 8.0]])),
        ("2 2 2|1 1 5|2 2 7", "--layout coordinate", matrix(&[[5.0, 0.0], [0.0, 7.0]])),
        (
            "2 2 2|1 1 5|2 2 7",
            "--layout table",
            matrix(&[[2.0, 2.0, 2.0], [1.0, 1.0, 5.0], [2.0, 2.0, 7.0]]),
        ),
    ] {
        assert_refused("a.txt", lines(text), flag);
        assert_eq!(load(&format!("a.txt {flag}"), lines(text)).array, expected, "{text} {flag}");
    }
    assert!(load("a.txt", lines("1,5|-2,25|3,0")).notes[0].contains("--decimal comma"));
    assert_refused("a.txt", lines("2 by 1|7|8"), "--skip-lines");
    assert_eq!(load("a.txt --skip-lines 1", lines("2 by 1|7|8")).array, matrix(&[[7.0], [8.0]]));
}

#[test]
fn the_sized_form_gives_the_augmented_matrix() {
    let expected = matrix(&[[4.0, 7.0, 7.0, 9.0], [1.0, 6.0, 9.0, 3.0], [4.0, 5.0, 5.0, 7.0]]);
    assert_eq!(load("a.txt", lines("4 3|4 7 7 9|1 6 9 3|4 5 5 7")).array, expected);
    assert_refused("a.txt", lines("4 3|4 7 7 9|1 6 9 3"), "line 1: this line promises 4 columns");
    assert_refused("a.txt", lines("4 3|4 7 7|1 6 9 3|4 5 5 7"), "line 2: expected 4 values");
    assert_refused("a.txt --layout sized", lines("1 2 3|4 5 6"), "counts of columns and rows");
}

#[test]
fn one_sized_equation_is_a_square_matrix_unless_an_augmented_one_is_wanted() {
    let text = "2 1\n4 5";
    assert_eq!(load("a.txt", text).array, matrix(&[[2.0, 1.0], [4.0, 5.0]]));
    assert_eq!(load("a.txt --layout sized", text).array, matrix(&[[4.0, 5.0]]));
    let options = ReadOptions { expected: Expected::Augmented, ..ReadOptions::default() };
    let loaded = formats::read_bytes("a.txt", text.into(), &options).unwrap();
    assert_eq!(loaded.array, matrix(&[[4.0, 5.0]]));
}

#[test]
fn a_text_of_many_blocks_keeps_its_order_and_its_line_numbers() {
    let padding = " ".repeat(500);
    let text: String = (0..6000).map(|row| format!("{row},{padding}0.5\r\n")).collect();
    let mut values: Vec<_> = (0..6000).flat_map(|row| [[row.into(), 0.0], [0.5, 0.0]]).collect();
    values.extend([[1.0, 0.0], [0.0, 2.0]]);
    let loaded = load("a.csv", format!("{text}1,2j"));
    assert_eq!((loaded.array, loaded.notes), (Array::new::<[f64; 2]>(&[6001, 2], values), vec![]));
    assert_refused("a.csv", format!("{text}1,?\r\n{text}?"), "line 6001, column 2");
}

#[test]
fn the_densest_text_fits_its_room() {
    for (text, count) in [("7".into(), 1), ("7 7".into(), 2), ("7,7\n".repeat(700_000), 1_400_000)]
    {
        let array =
            formats::read_bytes("a", String::into(text), &Default::default()).unwrap().array;
        assert_eq!(array.values::<f64>(), vec![7.0; count]);
    }
}
