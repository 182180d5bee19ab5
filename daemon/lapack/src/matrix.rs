//! A caller's column-major matrix, and its copies to and from the arrays of a job.

use crate::threads;
use rowband_core::internal::array::{Dtype, Element};
use rowband_core::internal::element::Real;
use rowband_core::internal::form::Half;
use rowband_core::internal::scalar::Scalar;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The columns that a thread copies at a time.
const RUN: usize = 64;

/// One of LAPACK's four types.
pub trait Entry: Scalar + Send + Sync {
    fn dtype() -> Dtype {
        if Self::PARTS == 2 { Self::Part::DTYPE.complex() } else { Self::Part::DTYPE }
    }
}

impl<T: Scalar + Send + Sync> Entry for T {}

/// How a job's array holds a matrix: as lines, one after another.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Columns,
    Rows,
    /// The columns of a Hermitian matrix from the diagonal down, of which the caller has this triangle.
    Packed(Half),
}

/// What lies between its columns is not its own, and is never touched.
#[derive(Clone, Copy)]
pub struct Matrix<T> {
    start: *mut T,
    pub height: usize,
    pub width: usize,
    leading: usize,
}

// SAFETY: threads that write get entries of their own.
unsafe impl<T: Sync> Sync for Matrix<T> {}

impl<T: Entry> Matrix<T> {
    /// # Safety
    ///
    /// Each column has `height` entries, `leading` apart and no fewer. Nothing else uses them during a
    /// method of this, and they are writable if [`Self::write`] is called.
    pub unsafe fn new(start: *mut T, height: usize, width: usize, leading: usize) -> Self {
        Self { start, height, width, leading }
    }

    /// That of its array.
    pub fn shape(&self, layout: Layout) -> Vec<usize> {
        match layout {
            Layout::Columns => vec![self.width, self.height],
            Layout::Rows => vec![self.height, self.width],
            Layout::Packed(_) => vec![self.width * (self.width + 1) / 2],
        }
    }

    /// For each line of its array, the entries of that row or column which it holds.
    fn lines(&self, layout: Layout) -> impl Iterator<Item = Range<usize>> + use<T> {
        let Self { height, width, .. } = *self;
        (0..if layout == Layout::Rows { height } else { width }).map(move |line| match layout {
            Layout::Columns => 0..height,
            Layout::Rows => 0..width,
            Layout::Packed(_) => line..height,
        })
    }

    fn at(&self, row: usize, column: usize) -> *mut T {
        assert!(row < self.height && column < self.width);
        self.start.wrapping_add(column * self.leading + row)
    }

    /// Copies it into an `array`.
    pub fn read(&self, layout: Layout, mut array: &mut [T]) {
        let bytes = size_of_val(array);
        let line =
            |span: Range<usize>| array.split_off_mut(..span.len()).expect("it has the shape");
        let mut lines = Vec::from_iter(self.lines(layout).map(line));
        threads::for_each(lines.chunks_mut(RUN).enumerate(), bytes, |(run, lines)| {
            self.visit(layout, run * RUN, lines.len(), |line, along, entries, count| {
                let target = &mut lines[line][along..][..count];
                // SAFETY: so many entries lie there, apart from the array.
                unsafe { entries.copy_to_nonoverlapping(target.as_mut_ptr(), count) };
                if layout == Layout::Packed(Half::Upper) {
                    target[0] = target[0].conjugate();
                }
            });
        });
    }

    /// Fills it from an `array`.
    pub fn write(&self, layout: Layout, mut array: &[T]) {
        let bytes = size_of_val(array);
        let line = |span: Range<usize>| array.split_off(..span.len()).expect("it has the shape");
        let lines = Vec::from_iter(self.lines(layout).map(line));
        threads::for_each(lines.chunks(RUN).enumerate(), bytes, |(run, lines)| {
            self.visit(layout, run * RUN, lines.len(), |line, along, entries, count| {
                let source = &lines[line][along..][..count];
                // SAFETY: so many entries lie there, and belong to this thread's lines.
                unsafe {
                    entries.copy_from_nonoverlapping(source.as_ptr(), count);
                    if layout == Layout::Packed(Half::Upper) {
                        *entries = source[0].conjugate();
                    }
                }
            });
        });
    }

    /// Shows `copy` each unbroken stretch of so many lines from the `first`: its line among those, its
    /// place in that line, its entries and their count.
    #[inline(always)]
    fn visit(
        &self,
        layout: Layout,
        first: usize,
        count: usize,
        mut copy: impl FnMut(usize, usize, *mut T, usize),
    ) {
        let start = |line| if matches!(layout, Layout::Packed(_)) { first + line } else { 0 };
        if matches!(layout, Layout::Columns | Layout::Packed(Half::Lower)) {
            for line in 0..count {
                copy(line, 0, self.at(start(line), first + line), self.height - start(line));
            }
            return;
        }
        // The lines are rows, which take turns so that each column is met once.
        for column in start(0)..self.width {
            for line in (0..count).take_while(|&line| start(line) <= column) {
                copy(line, column - start(line), self.at(first + line, column), 1);
            }
        }
    }
}

impl<T: Entry> Matrix<T> {
    /// The reals of a column that a `layout` takes.
    fn reals(&self, layout: Layout, column: usize) -> *mut [T::Part] {
        let rows = match layout {
            Layout::Packed(Half::Lower) => column..self.height,
            Layout::Packed(Half::Upper) => 0..column + 1,
            Layout::Columns | Layout::Rows => 0..self.height,
        };
        std::ptr::slice_from_raw_parts_mut(
            self.at(rows.start, column).cast(),
            rows.len() * T::PARTS,
        )
    }

    fn bytes(&self) -> usize {
        self.height * self.width * size_of::<T>()
    }

    /// Whether some entry that a `layout` takes is too large for `f32`.
    pub fn overflows(&self, layout: Layout) -> bool {
        let overflows = AtomicBool::new(false);
        threads::for_each(0..self.width, self.bytes(), |column| {
            // SAFETY: they are entries of the matrix.
            let reals = unsafe { &*self.reals(layout, column) };
            if reals.iter().fold(false, |any, &it| any | (it.into().abs() > f32::MAX.into())) {
                overflows.store(true, Relaxed);
            }
        });
        overflows.into_inner()
    }

    /// Fills it from `other`, which has its shape and lies elsewhere.
    pub fn round_from<Wide: Entry>(&self, other: &Matrix<Wide>) {
        threads::for_each(0..self.width, other.bytes(), |column| {
            // SAFETY: they are entries of the two matrices, and the column is this thread's.
            let (to, from) = unsafe {
                (&mut *self.reals(Layout::Columns, column), &*other.reals(Layout::Columns, column))
            };
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = Real::of(from.into()));
        });
    }
}
