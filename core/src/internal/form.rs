//! How a square matrix is stored, and which real matrix that stands for.
//!
//! A complex matrix stands for the real one of twice the order, with each entry a + bi as the block
//! [a -b; b a]. A complex vector's parts, in their usual order, are then the real vector.
//! `kernels/form.glsl` is the same for shaders.

use super::kernel::Launch;

/// A triangle of a square, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Half {
    Lower,
    Upper,
}

impl Half {
    /// Where it lies once the square `is_transposed`.
    pub fn transposed_if(self, is_transposed: bool) -> Self {
        if (self == Self::Lower) == is_transposed { Self::Upper } else { Self::Lower }
    }
}

/// What to make of a row-major array of reals. The default takes it as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// Whether each two reals are one complex entry.
    pub is_complex: bool,
    /// The only triangle of the array that is read, if there is one.
    pub half: Option<Half>,
    /// Whether the other triangle is the conjugate transpose of that one, and not zeros.
    pub is_hermitian: bool,
    /// Whether the matrix is the transpose of all that.
    pub is_transposed: bool,
}

/// Where an entry is stored.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Place {
    pub row: usize,
    /// Counted in reals.
    pub column: usize,
    pub is_negated: bool,
}

impl Place {
    /// The entry, given what is stored here.
    #[inline]
    pub fn entry(self, stored: f64) -> f64 {
        if self.is_negated { -stored } else { stored }
    }
}

impl Form {
    /// The reals in a stored entry.
    #[inline]
    pub fn parts(self) -> usize {
        1 << usize::from(self.is_complex)
    }

    /// Where an entry of the real matrix is stored, unless it is zero by its form.
    #[inline]
    pub fn locate(self, row: usize, column: usize) -> Option<Place> {
        let shift = usize::from(self.is_complex);
        let part = (row ^ column) & shift;
        let mut at = [row >> shift, column >> shift];
        if self.is_transposed {
            at.reverse();
        }
        let is_mirrored = match self.half {
            None => false,
            Some(Half::Lower) => at[0] < at[1],
            Some(Half::Upper) => at[0] > at[1],
        };
        if is_mirrored {
            at.reverse();
        }
        let is_zero = if self.is_hermitian { part == 1 && at[0] == at[1] } else { is_mirrored };
        let is_negated = part == 1 && (column & 1 == 1) != is_mirrored;
        (!is_zero).then_some(Place { row: at[0], column: (at[1] << shift) + part, is_negated })
    }

    /// An entry of the real matrix. `stored` gives the real at a row and column of the array.
    #[inline]
    pub fn entry(self, row: usize, column: usize, stored: impl Fn(usize, usize) -> f64) -> f64 {
        self.locate(row, column).map_or(0.0, |place| place.entry(stored(place.row, place.column)))
    }

    /// Where an entry lies among the reals of a row-major B or X of `width` columns.
    #[inline]
    pub fn rhs_index(self, row: usize, column: usize, width: usize) -> usize {
        let shift = usize::from(self.is_complex);
        (((row >> shift) * width + column) << shift) + (row & shift)
    }

    /// Adds the macros that `form.glsl` needs.
    pub(super) fn define(self, launch: Launch<'_>) -> Launch<'_> {
        launch
            .define("IS_COMPLEX", self.is_complex)
            .define("HALF", self.half.map_or(0, |half| half as usize + 1))
            .define("IS_HERMITIAN", self.is_hermitian)
            .define("IS_TRANSPOSED", self.is_transposed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first column of each 2 x 2 block, for [1+2i 3+4i; 5+6i 7+8i].
    fn complex_entries(form: Form) -> [[f64; 2]; 4] {
        let form = Form { is_complex: true, ..form };
        let entry = |row, column| form.entry(row, column, |i, j| (4 * i + j + 1) as f64);
        [(0, 0), (0, 2), (2, 0), (2, 2)].map(|(i, j)| {
            assert_eq!([entry(i + 1, j + 1), -entry(i, j + 1)], [entry(i, j), entry(i + 1, j)]);
            [entry(i, j), entry(i + 1, j)]
        })
    }

    #[test]
    fn a_transpose_is_not_conjugated_and_a_mirror_is() {
        let transposed = Form { is_transposed: true, ..Form::default() };
        assert_eq!(complex_entries(transposed), [[1.0, 2.0], [5.0, 6.0], [3.0, 4.0], [7.0, 8.0]]);
        let upper = Form { half: Some(Half::Upper), ..Form::default() };
        assert_eq!(complex_entries(upper), [[1.0, 2.0], [3.0, 4.0], [0.0, 0.0], [7.0, 8.0]]);
        let hermitian = Form { is_hermitian: true, ..upper };
        assert_eq!(complex_entries(hermitian), [[1.0, 0.0], [3.0, 4.0], [3.0, -4.0], [7.0, 0.0]]);
    }
}
