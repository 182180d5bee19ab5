//! Seeded properties: sound files give their values, and damaged ones give no panic.

use crate::{build, lines, load, options, read};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use rowband_core::internal::array::{Array, Dtype};
use rowband_formats as formats;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Rows of equal length.
fn rows<T: Strategy + Clone>(value: T) -> impl Strategy<Value = Vec<Vec<T::Value>>> {
    (2..6usize).prop_flat_map(move |width| vec(vec(value.clone(), width), 2..6))
}

fn array_of(rows: &[Vec<f64>]) -> Array {
    Array::new(&[rows.len(), rows[0].len()], rows.concat())
}

/// Any bits, so subnormals and NaNs too.
fn any_matrix() -> impl Strategy<Value = Array> {
    use Dtype::*;
    let dtype = select(vec![U8, U32, I32, F32, F64, Complex64, Complex128]);
    (dtype, 1..5usize, 1..5usize).prop_flat_map(|(dtype, rows, columns)| {
        vec(any::<u8>(), dtype.size() * rows * columns)
            .prop_map(move |bytes| Array::from_bytes(dtype, &[rows, columns], bytes.into()))
    })
}

fn sound_files() -> Vec<Vec<u8>> {
    let sparse = build::mat_sparse("", &[2, 2], [&[1, 0], &[0, 1, 2]], &[3.0, 4.0]);
    let dense = build::mat_dense("A", &[1, 2], &[1.0, 2.0]);
    vec![
        lines("Title|,a,b|x,\"1,5\",2e3|y,3+4j,-5 # c").into(),
        lines("A =|1e3 *|Columns 1 and 2|1 2 + 3i|Column 3|(4,5)").into(),
        lines("ARMA_CUB_TXT_FC016|1 1 2|(1,2)|(3,4)").into(),
        lines("# name: A|# type: matrix|# rows: 1|# columns: 2|1 2").into(),
        lines("\"\" \"a\"|\"1\" 4 +2j|\"2\" 0 -1j").into(),
        lines("3 2|1 2 3|4 5 6").into(),
        lines("MM coordinate complex hermitian|2 2 2|1 1 1 0|2 1 2 3").into(),
        lines("MM array real skew-symmetric|3 3|1|2|3").into(),
        build::gzip(b"1;2,5\r\n3;4"),
        build::npy(">i2", true, &[2, 3], &[1; 12]),
        build::scipy("csr", [1, 2], &[1], &[1.0], &[("indptr", &[0, 1]), ("indices", &[1])]),
        build::mat(&[build::mat_struct("Problem", &[("A", sparse)])]),
        build::mat(&[build::mat_compressed(&dense)]),
        build::mat(&[dense]),
    ]
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn what_is_written_reads_back_exactly(
        array in any_matrix(),
        name in select(vec!["x.npy", "x.npz", "x.mat", "x.mtx", "x.csv", "x.tsv", "x.txt"]),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        formats::write(&path, &array).unwrap();
        let back = formats::read(path.to_str().unwrap(), &options("")).unwrap();
        prop_assert_eq!(back.array.shape(), array.shape());
        prop_assert_eq!(format!("{:?}", back.array.to_f64()), format!("{:?}", array.to_f64()));
        prop_assert!(!back.notes.concat().contains("skipped"));
    }

    #[test]
    fn a_table_survives_its_decoration(
        rows in rows((-99_999..99_999).prop_map(|sixteenths| f64::from(sixteenths) / 16.0)),
        (separator, mark) in select(vec![(",", "."), (";", ","), ("\t", ","), ("  ", ".")]),
        end in select(vec!["\n", "\r\n", "\r", "\n\n", "\n# remark\n"]),
        quote in select(vec!["", "\""]),
        (header, labels, trailing) in any::<(bool, bool, bool)>(),
    ) {
        let mut text = String::new();
        if header {
            text += &(vec!["name"; rows[0].len() + usize::from(labels)].join(separator) + end);
        }
        for row in &rows {
            let spell = |value| format!("{quote}{value:.4}{quote}").replace('.', mark);
            let mut cells = Vec::from_iter(labels.then(|| "row".to_owned()));
            cells.extend(row.iter().map(spell).chain(trailing.then(String::new)));
            text += &(cells.join(separator) + end);
        }
        prop_assert_eq!(load("a.txt", text).array, array_of(&rows));
    }

    #[test]
    fn a_spoiled_cell_is_never_skipped(
        mut rows in rows((10..99).prop_map(|value: i32| value.to_string())),
        (row, column) in any::<(Index, Index)>(),
        spoiled in select(vec!["", "n/a", "#REF!", "12x", "x", "1..2", "-", "$5"]),
        separator in select(vec![",", ";", "\t"]),
    ) {
        let row = row.index(rows.len());
        let column = column.index(rows[0].len());
        rows[row][column] = spoiled.into();
        let text = rows.iter().map(|row| row.join(separator) + "\n").collect::<String>();
        let error = read("a.txt", &text).map(|loaded| loaded.array.to_f64()).expect_err(&text);
        prop_assert_eq!(error.place, formats::Place::Cell { line: row + 1, column: column + 1 });
    }

    #[test]
    fn sparse_entries_add_up_in_every_format(
        mut entries in vec((0..4i32, 0..3i32, -9..9i32), 0..20),
    ) {
        let mut expected = vec![vec![0.0; 4]; 3];
        let mut market = format!("MM coordinate real general|3 4 {}", entries.len());
        for &(column, row, value) in &entries {
            expected[row as usize][column as usize] += f64::from(value);
            market += &format!("|{} {} {value}", row + 1, column + 1);
        }
        entries.sort();
        let rows: Vec<_> = entries.iter().map(|entry| entry.1).collect();
        let values: Vec<_> = entries.iter().map(|entry| f64::from(entry.2)).collect();
        let start = |column| entries.partition_point(|entry| entry.0 < column) as i32;
        let starts = [0, 1, 2, 3, 4].map(start);
        let indices = [("indptr", &starts[..]), ("indices", &rows)];
        for content in [
            lines(&market).into_bytes(),
            build::scipy("csc", [3, 4], &[rows.len()], &values, &indices),
            build::mat(&[build::mat_sparse("A", &[3, 4], [&rows, &starts], &values)]),
        ] {
            prop_assert_eq!(load("a", content).array, array_of(&expected));
        }
    }

    #[test]
    fn fortran_order_is_undone_at_any_shape(
        shape in (0..40usize, 1..4usize, 1..4usize, 1..4usize),
    ) {
        let shape: [usize; 4] = shape.into();
        let stored: Vec<f64> = (0..shape.iter().product()).map(|at: usize| at as f64).collect();
        let mut expected = vec![0.0];
        let mut stride = 1.0;
        for extent in shape {
            let along = |start: f64| (0..extent).map(move |index| start + stride * index as f64);
            expected = expected.into_iter().flat_map(along).collect();
            stride *= extent as f64;
        }
        for content in [
            build::npy("<f8", true, &shape, &build::doubles(&stored)),
            build::mat(&[build::mat_dense("A", &shape.map(|extent| extent as i32), &stored)]),
        ] {
            prop_assert_eq!(load("a", content).array, Array::new(&shape, expected.clone()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_damaged_file_is_read_or_refused_in_one_line(
        mut content in select(sound_files()),
        changes in vec(any::<(Index, u8)>(), 0..4),
        cut in any::<Option<Index>>(),
    ) {
        for (position, byte) in changes {
            *position.get_mut(&mut content) = byte;
        }
        content.truncate(cut.map_or(usize::MAX, |cut| cut.index(content.len())));
        match read("a --max-size 1M", content) {
            Ok(loaded) => prop_assert!(loaded.array.bytes().len() <= 1 << 20),
            Err(error) => prop_assert!(error.is_bad_input() && !error.to_string().contains('\n')),
        }
    }
}
