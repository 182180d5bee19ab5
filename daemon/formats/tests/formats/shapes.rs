//! Meshes and molecules: OBJ, PQR and XYZ.

use crate::properties::seeded;
use crate::{assert_refused, lines, load, matrix, read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const MESH: &str = "# quad|o q|v 0 0 0|v 1 0 0 1|v 1 1 0 # c|v 0 1 0|vt 0 0|vn 0 0 2|f 1//1 2/1/1 \\|-2/1 -1|l 1 2";
const MOLECULE: &str = "REMARK 1|ATOM      1  N   MET A  -1    -100.500-200.250   3.000 -0.3000 1.8500|\
    HETATM10000  O   HOH     2       1.000   2.000   3.000  0.5000 1.5000 O|TER|ENDMDL|ATOM 3 C A 1 0 0 0 1 1";
const FRAMES: &str = "1||Ar 9 9 9|2|step=5 Lattice=\"7 0 0 0 8 0 0 0 9.5\" \
    Properties=species:S:1:id:I:1:pos:R:3:velo:R:3|Ar 1 1 2 3 4 5 6|Kr 2 -1 -2 -3 0 0 1e-1";

#[test]
fn each_format_gives_its_values() {
    let mesh = load("a.OBJ", lines(MESH));
    let corners = [[0, 0, 0, 0, 0, 2], [1, 0, 0, 0, 0, 2], [1, 1, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0]];
    let fan = [0, 1, 2, 0, 2, 3].map(|corner| corners[corner].map(f64::from));
    assert_eq!(mesh.array, matrix(&fan).reshaped(&[2, 3, 6]));
    assert!(mesh.notes[0].contains("skipped 1 line"));

    let molecule = load("a.pqr", lines(MOLECULE));
    assert_eq!(molecule.array, matrix(&[[-100.5, -200.25, 3.0, -0.3], [1.0, 2.0, 3.0, 0.5]]));
    assert!(molecule.notes[0].contains("first model"));

    let frames = load("a.xyz", lines(FRAMES));
    assert_eq!(
        frames.array,
        matrix(&[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [-1.0, -2.0, -3.0, 0.0, 0.0, 0.1]])
    );
    assert_eq!(frames.settings, [("box", "7,8,9.5".into())]);
    assert_eq!(
        load("cloud.xyz", "1 2 3.5\n4 5 6").array,
        matrix(&[[1.0, 2.0, 3.5], [4.0, 5.0, 6.0]])
    );
}

#[test]
fn mistakes_are_refused_with_their_line() {
    for (name, text, message) in [
        ("a.obj", "v 0 0 0|v 1 0 0|f 1 2 3", "line 3: a face names vertex 3, but the last is 2"),
        ("a.obj", "v 0 0 0|f 1 1 0", "line 2: `0` is no corner"),
        ("a.obj", "v 0 0 0|f 1 1 -2", "line 2: `-2` is no corner"),
        ("a.obj", "v 0 0 0|f 1//1 1 1", "names normal 1"),
        ("a.obj", "v 0 0 0|f 1 1", "line 2: a face needs three corners"),
        ("a.obj", "v 0 0|f 1 1 1", "line 1: expected x, y and z"),
        ("a.obj", "v 0 nan 0", "`nan` is not a finite number"),
        ("a.obj", "v 0,5 0 0", "`0,5` is not a finite number"),
        ("a.obj", "v0 0 0", "`v0` is no OBJ statement"),
        ("a.obj", "v 0 0 0", "no faces"),
        ("a.pqr", "ATOM 1 N MET A 1 1.0 2.0 3.0 0.5", "line 1: expected a residue number"),
        ("a.pqr", "REMARK", "no ATOM or HETATM"),
        ("a.xyz", "2|comment|Ar 0 0 0", "line 1: expected a comment line and 2 particles"),
        ("a.xyz", "1|comment|Ar 0 0 0|Ar 1 1 1", "line 4: `Ar 1 1 1` is not a frame's count"),
        ("a.xyz", "2|comment|Ar 0 0 0|Ar 1 1", "line 4: expected more columns"),
        ("a.xyz", "1|Lattice=\"7 1 0 0 7 0 0 0 7\"|Ar 0 0 0", "line 2: the sides of the Lattice"),
        ("a.xyz", "1|Properties=species:S:1|Ar 0 0 0", "line 2: `species:S:1` is no list"),
    ] {
        assert_refused(name, lines(text), message);
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn points_survive_each_format(
        points in vec(proptest::array::uniform3(proptest::num::f64::NORMAL), 3..9),
        gap in select(vec![" ", "\t", "   "]),
        end in select(vec!["\n", "\r\n", "\r", " \n"]),
    ) {
        let text = |start: &str, rest: &str| -> String {
            points.iter().map(|[x, y, z]| format!("{start}{gap}{x:?}{gap}{y:e}{gap}{z:?}{rest}{end}")).collect()
        };
        let first_three = |name, text: String, width| -> Vec<f64> {
            load(name, text).array.to_f64().chunks(width).flat_map(|row| row[..3].to_vec()).collect()
        };
        let count = points.len();
        let all = points.concat();
        prop_assert_eq!(&first_three("a.xyz", format!("{count}{end}{end}") + &text("Ar", ""), 3), &all);
        prop_assert_eq!(&first_three("a.pqr", text("ATOM 1 N MET 1", " 1 1"), 4), &all);
        prop_assert_eq!(first_three("a.obj", text("v", "") + "f -3 -2 -1", 6), &all[3 * count - 9..]);
    }

    #[test]
    fn damage_is_read_or_refused_in_one_line(
        (name, text) in select(vec![("a.obj", MESH), ("a.pqr", MOLECULE), ("a.xyz", FRAMES)]),
        changes in vec((any::<Index>(), prop_oneof![any::<u8>(), select(&b" \n\\/-=:\"09"[..])]), 1..5),
        cut in any::<Option<Index>>(),
    ) {
        let mut content = lines(text).into_bytes();
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut content) = byte);
        content.truncate(cut.map_or(usize::MAX, |cut| cut.index(content.len())));
        match read(name, content) {
            Ok(loaded) => prop_assert!(!loaded.array.is_empty()),
            Err(error) => prop_assert!(error.is_bad_input() && !error.to_string().contains('\n')),
        }
    }
}
