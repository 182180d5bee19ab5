//! Checks a solve's arguments, and gives each system as a real one.

use super::given::Given;
use super::rhs::Rhs;
use super::structure::Structure;
use crate::host::{self, HostBuffer};
use crate::report::Error;
use bytes::Bytes;
use rayon::prelude::*;
use rowband_core::internal::accuracy::Standard;
use rowband_core::internal::array::{Array, Dtype, bytes_of};
use rowband_core::internal::element::Real;
use rowband_core::internal::form::Form;
use rowband_core::internal::text::dimensions;
use rowband_core::internal::with_real;

pub fn shape_text(shape: &[usize]) -> String {
    match shape {
        [] => "a scalar".into(),
        [length] => format!("a vector of {length}"),
        _ => dimensions(shape),
    }
}

/// The count of systems and their order, if A is square.
pub fn check_square(a: &[usize]) -> Result<(usize, usize), Error> {
    match *a {
        [rows, columns] if rows == columns => Ok((1, rows)),
        [count, rows, columns] if rows == columns => Ok((count, rows)),
        _ => {
            let why = format!("A is {}, but must be n x n or count x n x n", shape_text(a));
            Err(Error::bad_input(why).in_inputs(&[0]))
        }
    }
}

/// Checks that A is square, and that B has a row for each of its rows, or if it `is_shared` for each
/// of one member's. Gives the shape of X.
pub fn check_shapes(a: &[usize], b: &[usize], is_shared: bool) -> Result<Vec<usize>, Error> {
    check_square(a)?;
    let rows = &a[..a.len() - 1];
    let leading = if is_shared { &a[a.len() - 1..] } else { rows };
    match b.strip_prefix(leading) {
        Some(columns @ ([] | [_])) => Ok([rows, columns].concat()),
        _ => {
            let [a, b] = [a, b].map(shape_text);
            let wanted = dimensions(leading);
            let why = format!("A is {a}, so B must be {wanted} or {wanted} x k, but it is {b}");
            Err(Error::bad_input(why).in_inputs(&[0, 1]))
        }
    }
}

/// One B for each member, in the `shape` of X.
pub fn spread(b: &Array, shape: &[usize]) -> Result<Array, Error> {
    let mut all = HostBuffer::new(b.dtype().bytes_in(shape).unwrap_or(usize::MAX))?;
    let members = all.values_mut::<u8>().par_chunks_mut(b.byte_len().max(1));
    members.for_each(|member| member.copy_from_slice(b.bytes()));
    Ok(all.into_array(b.dtype(), shape))
}

/// An array of `f32` or `f64` as a row of reals for each of `count` members.
fn by_members(array: &Array, count: usize) -> Array {
    let part = array.dtype().part();
    let length = (array.byte_len() / part.size()).checked_div(count).unwrap_or(0);
    array.view(0, part, &[count, length])
}

fn one_member(members: &Array, index: usize) -> Array {
    let length = members.shape()[1];
    members.view(index * length * members.dtype().size(), members.dtype(), &[length])
}

/// One or more square matrices.
#[derive(Clone)]
pub struct Matrices {
    /// A row of `f32` or `f64` for each.
    pub stored: Array,
    pub form: Form,
    pub structure: Structure,
    pub count: usize,
    /// The order of the real matrix.
    pub order: usize,
    /// The order as the user sees it.
    pub equations: usize,
    pub is_batch: bool,
}

impl Matrices {
    pub fn new(a: &Array, structure: Structure) -> Result<Self, Error> {
        let (count, equations) = check_square(a.shape())?;
        let form = structure.form(a.dtype().is_complex());
        Ok(Self {
            stored: by_members(&a.with_precision(a.dtype().precision()), count),
            form,
            structure,
            count,
            order: equations * form.parts(),
            equations,
            is_batch: a.shape().len() == 3,
        })
    }

    pub fn member(&self, index: usize) -> Given {
        Given {
            stored: one_member(&self.stored, index),
            order: self.order,
            form: self.form,
            structure: self.structure,
            member: self.is_batch.then_some(index),
            diagonal: Default::default(),
        }
    }

    /// The same on the host, with a count of references that no other thread contends for.
    pub fn unshared(&self) -> Self {
        let bytes = Bytes::from_owner(self.stored.bytes().clone());
        Self { stored: Array::from_bytes(self.stored.dtype(), self.stored.shape(), bytes), ..*self }
    }

    /// Their transposes, unconjugated.
    pub fn transposed(&self) -> Self {
        let structure =
            Structure { is_transposed: !self.structure.is_transposed, ..self.structure };
        Self { structure, form: structure.form(self.form.is_complex), ..self.clone() }
    }

    /// The type of their entries.
    pub fn dtype(&self) -> Dtype {
        if self.form.is_complex { self.stored.dtype().complex() } else { self.stored.dtype() }
    }

    pub fn shape(&self) -> Vec<usize> {
        [self.count, self.equations, self.equations][usize::from(!self.is_batch)..].to_vec()
    }
}

/// The b whose x is all ones, in A's precision. Entries that are not finite are left for the solver
/// to find in A.
pub fn row_sums(a: &Array, structure: Structure) -> Result<Array, Error> {
    let matrices = Matrices::new(a, structure)?;
    let Matrices { order, form, .. } = matrices;
    let sum = |at: usize| {
        let matrix = matrices.member(at / order);
        let entries = (0..order).step_by(form.parts()).map(|column| matrix.get(at % order, column));
        entries.filter(|entry| entry.is_finite()).sum()
    };
    let sums: Vec<f64> = (0..matrices.count * order).into_par_iter().map(sum).collect();
    let dtype = if form.is_complex { Dtype::Complex128 } else { Dtype::F64 };
    let shape = &a.shape()[..a.shape().len() - 1];
    Ok(Array::from_bytes(dtype, shape, bytes_of(sums)).with_precision(a.dtype().precision()))
}

/// The identity for each of the `matrices`, in their type.
pub fn identities(matrices: &Matrices) -> Result<Array, Error> {
    let Matrices { order, equations, form, ref stored, .. } = *matrices;
    let mut all = HostBuffer::new(stored.byte_len())?;
    with_real!(stored.dtype(), T => {
        let rows = all.values_mut::<T>().par_chunks_mut(order.max(1)).enumerate();
        rows.for_each(|(row, entries)| entries[row % equations * form.parts()] = T::of(1.0));
    });
    Ok(all.into_array(matrices.dtype(), &matrices.shape()))
}

/// A copy of A with ones on each diagonal.
pub fn with_unit_diagonal(a: &Array) -> Result<Array, Error> {
    let matrices = Matrices::new(a, Structure::default())?;
    let Matrices { order, equations, form, ref stored, .. } = matrices;
    let mut copy = HostBuffer::new(stored.byte_len())?;
    host::copy(copy.values_mut(), stored.bytes());
    with_real!(stored.dtype(), T => {
        for (row, entries) in copy.values_mut::<T>().chunks_mut(order.max(1)).enumerate() {
            let entry = &mut entries[row % equations * form.parts()..][..form.parts()];
            entry.copy_from_slice(&[1.0, 0.0].map(T::of)[..form.parts()]);
        }
    });
    Ok(copy.into_array(matrices.dtype(), a.shape()))
}

/// Splits [A b] into its two parts.
pub fn split_augmented(both: &Array) -> Option<(Array, Array)> {
    let (&width, b_shape) = both.shape().split_last()?;
    let order = *b_shape.last().filter(|&&order| order + 1 == width)?;
    let size = both.dtype().size();
    let mut a = Vec::with_capacity(both.byte_len());
    let mut b = Vec::new();
    for (row, last) in both.bytes().chunks(width * size).map(|row| row.split_at(order * size)) {
        a.extend_from_slice(row);
        b.extend_from_slice(last);
    }
    Some((
        Array::from_bytes(both.dtype(), &[b_shape, &[order]].concat(), a.into()),
        Array::from_bytes(both.dtype(), b_shape, b.into()),
    ))
}

/// B in the type of the answer, for an A of this `dtype`.
pub fn promote(b: &Array, dtype: Dtype) -> Array {
    let part = if dtype.precision() == Dtype::F32 { b.dtype().precision() } else { Dtype::F64 };
    if dtype.is_complex() && !b.dtype().is_complex() {
        let entries = b.to_f64().into_iter().map(|real| [real, 0.0]);
        Array::new(b.shape(), entries.collect()).with_precision(part)
    } else {
        b.with_precision(part)
    }
}

/// Matrices with their right-hand sides.
pub struct Problem {
    pub matrices: Matrices,
    /// A row of reals for each member, in the answer's precision.
    pub rhs: Array,
    /// Right-hand sides of each system. A complex one of a real matrix counts as two.
    pub width: usize,
    pub standard: Standard,
    dtype: Dtype,
    shape: Vec<usize>,
}

impl Problem {
    pub fn new(matrices: Matrices, b: &Array) -> Result<Self, Error> {
        let shape = check_shapes(&matrices.shape(), b.shape(), false)?;
        let b = promote(b, matrices.dtype());
        let rhs = by_members(&b, matrices.count);
        Ok(Self {
            width: rhs.shape()[1].checked_div(matrices.order).unwrap_or(0),
            standard: Standard::new(matrices.equations, b.dtype()),
            dtype: b.dtype(),
            matrices,
            rhs,
            shape,
        })
    }

    /// The right-hand sides of one system. Nothing has checked them yet.
    pub fn rhs_of(&self, member: usize) -> Rhs {
        let Matrices { order, form, is_batch, .. } = self.matrices;
        Rhs {
            values: one_member(&self.rhs, member),
            order,
            width: self.width,
            form,
            standard: self.standard,
            dtype: self.dtype,
            member: is_batch.then_some(member),
            landing: None.into(),
        }
    }

    /// X in the user's shape and type, from the start of some bytes that are laid out like [`Self::rhs`].
    pub fn deliver(&self, x: &Array) -> Array {
        x.view(0, self.dtype, &self.shape)
    }
}
