//! Reads A and B together, since the shape of each says how the other is meant.
//!
//! MATLAB has the members of a batch last, as pages, and SciPy saves NumPy's batches with them
//! first. So a .mat file may hold either, and it is read in the way that makes a system.

use crate::error::{Error, Fault, Result, dimensions};
use crate::input::read;
use crate::options::BatchAxis::{self, First, Last};
use crate::options::{Expected, ReadOptions};
use crate::order::last_axis_first;
use crate::reading::Loaded;

/// The inputs of a solve, with the members of a batch first.
pub struct System {
    /// The matrix or the batch.
    pub a: Loaded,
    /// The right-hand sides, if they have a file.
    pub b: Option<Loaded>,
    /// Where the files had the members.
    pub axis: BatchAxis,
}

/// Reads the matrix or batch that `options` expect, and any right-hand sides. If those
/// `are_shared` by all members, they have no axis for them.
pub fn read_system(
    a_source: &str,
    b_source: Option<&str>,
    are_shared: bool,
    options: &ReadOptions,
) -> Result<System, Error> {
    let as_stored = |expected| ReadOptions { expected, batch_axis: Some(First), ..options.clone() };
    let mut a = read(a_source, &as_stored(options.expected))?;
    let sides = match *a.array.shape() {
        [rows, _] => Expected::Rows(rows),
        [_, rows, _] if are_shared => Expected::Rows(rows),
        _ => Expected::Anything,
    };
    let mut b = b_source.map(|source| read(source, &as_stored(sides))).transpose()?;
    // Text has no vectors, so a lone row that can be nothing else is taken as one.
    if let (Expected::Rows(order @ 2..), Some(b)) = (sides, &mut b)
        && b.array.shape() == [1, order]
    {
        b.array = b.array.reshaped(&[order]);
    }
    let axis = match (a.array.shape(), options.batch_axis) {
        ([_, _, _], Some(axis)) => axis,
        (&[first, second, third], None) if a.is_matlab && a.array.len() > 1 => {
            let b_shape = b.as_ref().map_or(&[][..], |b| b.array.shape());
            let axis = axis_that_fits([first, second, third], b_shape, options.expected);
            axis.map_err(|fault| fault.in_file(a_source))?
        }
        _ => First,
    };
    if axis == Last {
        let own_sides = b.as_mut().zip(b_source).filter(|_| !are_shared);
        for (batch, source) in [(&mut a, a_source)].into_iter().chain(own_sides) {
            let shape = dimensions(batch.array.shape());
            batch.notes.push(format!("{source}: took the last axis of {shape} as the members"));
            batch.array = last_axis_first(&batch.array).map_err(|fault| fault.in_file(source))?;
        }
    }
    Ok(System { a, b, axis })
}

fn axis_that_fits(a: [usize; 3], b: &[usize], expected: Expected) -> Result<BatchAxis> {
    let extra = usize::from(expected == Expected::Augmented);
    // Where A is a cube, the number of right-hand sides may still tell.
    let (b_fits_first, b_fits_last) = match *b {
        [_, second, third] => (second == a[1], third == a[2]),
        _ => (true, true),
    };
    match (a[1] + extra == a[2], a[0] + extra == a[1]) {
        (true, true) if b_fits_first == b_fits_last => Err(Fault::ambiguous(format!(
            "the members of this {} batch may be MATLAB's pages or lie along the first axis; \
             settle it with --batch-axis last or --batch-axis first",
            dimensions(&a)
        ))),
        (true, true) if b_fits_last => Ok(Last),
        (false, true) => Ok(Last),
        _ => Ok(First),
    }
}
