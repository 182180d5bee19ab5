//! Where a matrix lies in a device's memory, and how reference code reaches it.

use super::element::{Cells, Dtype, Element};
use core::cell::Cell;
use core::ops::{Bound, Range, RangeBounds};

/// Names one allocation on one device. Serial numbers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId {
    /// The device's place in the engine.
    pub device: usize,
    /// Unique on that device.
    pub serial: u64,
}

/// A rectangle of a row-major buffer, or the transpose of one. Offsets and strides count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Region {
    pub buffer: BufferId,
    pub dtype: Dtype,
    pub offset: usize,
    pub height: usize,
    pub width: usize,
    /// Elements from one row of the buffer to the next.
    pub pitch: usize,
    /// Elements from one of its entries to the next in a row of the buffer. Only the factors of a
    /// product may have more than 1.
    pub step: usize,
    pub is_transposed: bool,
}

impl Region {
    /// The start of `buffer`, as a matrix with no gaps.
    pub fn dense(buffer: BufferId, dtype: Dtype, height: usize, width: usize) -> Self {
        Self {
            buffer,
            dtype,
            offset: 0,
            height,
            width,
            pitch: width,
            step: 1,
            is_transposed: false,
        }
    }

    /// The memory of this region, from its start, as a smaller matrix with no gaps.
    pub fn reshaped(self, height: usize, width: usize) -> Self {
        assert!(self.is_dense() && height * width <= self.height * self.width);
        Self { height, width, pitch: width, ..self }
    }

    /// Some of the rows.
    pub fn rows(self, rows: impl RangeBounds<usize>) -> Self {
        let rows = within(rows, self.height);
        Self { offset: self.index(rows.start, 0), height: rows.len(), ..self }
    }

    /// Every other row, from the first.
    pub fn even_rows(self) -> Self {
        let half = Self { height: self.height.div_ceil(2), ..self };
        match self.is_transposed {
            true => Self { step: 2 * self.step, ..half },
            false => Self { pitch: 2 * self.pitch, ..half },
        }
    }

    /// Some of the columns.
    pub fn columns(self, columns: impl RangeBounds<usize>) -> Self {
        self.transposed().rows(columns).transposed()
    }

    /// The same elements with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        Self { height: self.width, width: self.height, is_transposed: !self.is_transposed, ..self }
    }

    /// Elements from one row to the next, and from one column to the next.
    pub fn strides(self) -> (usize, usize) {
        if self.is_transposed { (self.step, self.pitch) } else { (self.pitch, self.step) }
    }

    /// The place of an element in the buffer.
    pub fn index(self, row: usize, column: usize) -> usize {
        let (down, across) = self.strides();
        self.offset + row * down + column * across
    }

    /// The size of the elements, gaps not counted.
    pub fn bytes(self) -> usize {
        self.height * self.width * self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.height == 0 || self.width == 0
    }

    /// Whether the rows follow each other with no gaps.
    pub fn is_dense(self) -> bool {
        !self.is_transposed && (self.width == self.pitch || self.height <= 1)
    }

    /// The bytes of the buffer from the first element to the last.
    pub fn extent(self) -> Range<usize> {
        let end = if self.is_empty() {
            self.offset
        } else {
            self.index(self.height - 1, self.width - 1) + 1
        };
        self.offset * self.dtype.size()..end * self.dtype.size()
    }

    /// The unbroken runs of bytes that hold the rows, in order.
    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        assert!(!self.is_transposed, "a transposed region has no rows in memory");
        let count = if self.is_dense() { 1 } else { self.height };
        let start = self.extent().start;
        let length = self.bytes() / count;
        (0..count)
            .map(move |run| start + run * self.pitch * self.dtype.size())
            .map(move |at| at..at + length)
    }

    /// Whether the two may share an element. It is exact for rectangles of one matrix.
    pub fn overlaps(self, other: Self) -> bool {
        let meet = |a: Range<usize>, b: Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        if self.buffer != other.buffer || !meet(self.extent(), other.extent()) {
            return false;
        }
        let stored_columns = |region: Self| {
            let first = region.offset % region.pitch;
            let count = if region.is_transposed { region.height } else { region.width };
            let end = first + count * region.step;
            if end <= region.pitch { first..end } else { 0..region.pitch }
        };
        (self.dtype, self.pitch) != (other.dtype, other.pitch)
            || meet(stored_columns(self), stored_columns(other))
    }
}

fn within(bounds: impl RangeBounds<usize>, length: usize) -> Range<usize> {
    let start = match bounds.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before + 1,
        Bound::Unbounded => 0,
    };
    let end = match bounds.end_bound() {
        Bound::Included(&last) => last + 1,
        Bound::Excluded(&end) => end,
        Bound::Unbounded => length,
    };
    assert!(start <= end && end <= length, "{start}..{end} is outside 0..{length}");
    start..end
}

/// Buffers that reference code can reach. They are cells, because a kernel may read one quadrant
/// of a matrix while it writes another.
pub trait Memory {
    /// A region's [extent](Region::extent), as elements of its type.
    fn cells(&self, region: Region) -> Cells<'_>;
}

impl dyn Memory + '_ {
    /// The elements of `region`, as any type of their size.
    pub fn view<T: Element>(&self, region: Region) -> View<'_, T> {
        assert_eq!(size_of::<T>(), region.dtype.size());
        let cells = T::cells(self.cells(Region { dtype: T::DTYPE, ..region }));
        let cells = cells.expect("they have the region's type");
        View { cells, width: region.width, strides: region.strides() }
    }
}

/// A [`Region`] that can be read and written.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    cells: &'a [Cell<T>],
    width: usize,
    strides: (usize, usize),
}

impl<'a, T: Element> View<'a, T> {
    /// Reads an element.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> T {
        self.cells[row * self.strides.0 + column * self.strides.1].get()
    }

    /// Writes an element.
    #[inline]
    pub fn set(&self, row: usize, column: usize, value: T) {
        self.cells[row * self.strides.0 + column * self.strides.1].set(value);
    }

    /// Reads a row of a view that is not transposed, faster than [`Self::get`] would.
    #[inline]
    pub fn row(&self, row: usize) -> impl Iterator<Item = T> + use<'a, T> {
        self.row_cells(row).iter().map(Cell::get)
    }

    /// Writes such a row from its start.
    #[inline(always)]
    pub fn set_row(&self, row: usize, values: impl Iterator<Item = T>) {
        for (cell, value) in self.row_cells(row).iter().zip(values) {
            cell.set(value);
        }
    }

    /// Such a row itself.
    #[inline]
    pub fn row_cells(&self, row: usize) -> &'a [Cell<T>] {
        assert_eq!(self.strides.1, 1, "the view is transposed");
        &self.cells[row * self.strides.0..][..self.width]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::internal::random::Random;

    #[test]
    fn overlap_is_exact_for_rectangles_of_one_matrix() {
        let matrix = Region::dense(BufferId { device: 0, serial: 0 }, Dtype::F32, 6, 7);
        let mut random = Random::new(1);
        let mut rectangle = || {
            let top = random.below(6);
            let left = random.below(7);
            let region = matrix.rows(top..top + random.below(7 - top));
            let region = region.columns(left..left + random.below(8 - left));
            if random.below(2) == 0 { region } else { region.transposed() }
        };
        let mask = |region: Region| {
            let places = (0..region.height)
                .flat_map(|row| (0..region.width).map(move |column| (row, column)));
            places.fold(0u64, |mask, (row, column)| mask | 1 << region.index(row, column))
        };
        for _ in 0..10_000 {
            let a = rectangle();
            let b = rectangle();
            assert_eq!(a.overlaps(b), mask(a) & mask(b) != 0, "{a:?} {b:?}");
        }
    }
}
