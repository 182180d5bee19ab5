//! What only complex factors need.
//!
//! In a complex matrix's real [form](crate::internal::form), each odd row is i times the even one
//! above it, so elimination needs only the even rows. A pivot's phase is the number of magnitude 1
//! that makes it real. Once each row is multiplied by that, the real forms of the factors are
//! triangular, and real kernels can solve with them.

use super::pivot_round::STRIP;
use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::scalar::Scalar;
use crate::internal::simd::vectorised;
use core::array::from_fn;
use core::ops::Range;
use num_complex::Complex;

/// The invocations of a workgroup.
const GROUP: usize = 128;

/// The columns that the CPU expands together, with vector instructions.
const RUN: usize = 32;

fn launch<'a>(sources: &'static [&'static str], invocations: usize, dtype: Dtype) -> Launch<'a> {
    Launch::new(sources, invocations.div_ceil(GROUP))
        .real(dtype)
        .define("SIZE", GROUP)
        .define("IS_COMPLEX", true)
}

/// Finishes the even rows of a strip whose square on the diagonal is factored, and makes the odd ones
/// from them. Beside the square it rotates them, and right of it it solves for U.
///
/// A real kernel would round the two columns of an entry differently. The factors would then be those
/// of no complex matrix, and off by the condition of the square.
pub struct Expand {
    /// [`STRIP`] rows.
    pub strip: Region,
    /// The column of reals at which the square starts. Its lower triangle is L, with a real diagonal.
    pub diagonal: usize,
    /// A row with the phase of each pivot, unless they were real from the start.
    pub phases: Option<Region>,
}

impl Expand {
    #[inline(always)]
    fn expand<S: Scalar>(&self, memory: &dyn Memory, columns: Range<usize>, i: S) {
        const ROWS: usize = STRIP / 2;
        let strip = memory.view(self.strip);
        let square = self.diagonal / 2..self.diagonal / 2 + ROWS;
        let lower: [[S; ROWS]; ROWS] =
            from_fn(|row| from_fn(|step| S::get(&strip, 2 * row, square.start + step)));
        let phase = |row| self.phases.map(|phases| S::get(&memory.view(phases), 0, row));
        let phases: [S; ROWS] = from_fn(|row| phase(row).unwrap_or(S::from_real(1.0)));
        let reciprocals: [S; ROWS] = from_fn(|row| lower[row][row].divider()(S::from_real(1.0)));
        for part in [0..square.start, square.clone(), square.end..columns.end] {
            let end = part.end.min(columns.end);
            for first in (part.start.max(columns.start)..end).step_by(RUN) {
                let run = first..end.min(first + RUN);
                let mut x = [[S::from_real(0.0); RUN]; ROWS];
                for row in 0..ROWS {
                    let (above, [own, ..]) = x.split_at_mut(row) else { unreachable!() };
                    for (entry, column) in own.iter_mut().zip(run.clone()) {
                        *entry = S::get(&strip, 2 * row, column);
                    }
                    if part != square {
                        own.iter_mut().for_each(|entry| *entry = *entry * phases[row]);
                    }
                    if first >= square.end {
                        for (known, &factor) in above.iter().zip(&lower[row]) {
                            (0..RUN).for_each(|at| own[at] = own[at] - factor * known[at]);
                        }
                        own.iter_mut().for_each(|entry| *entry = *entry * reciprocals[row]);
                    }
                    for (&entry, column) in own.iter().zip(run.clone()) {
                        if part != square {
                            entry.set(&strip, 2 * row, column);
                        }
                        (entry * i).set(&strip, 2 * row + 1, column);
                    }
                }
            }
        }
    }
}

impl Kernel for Expand {
    fn name(&self) -> &'static str {
        "expand"
    }

    fn arguments(&self) -> Arguments {
        let phases = self.phases.unwrap_or(self.strip);
        Arguments::default().writes(self.strip).address(phases, false).count(self.diagonal)
    }

    fn cost(&self) -> Cost {
        Cost::new(self.strip.dtype, STRIP * STRIP * self.parts(), 3 * self.strip.bytes() / 2)
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let sources = &[include_str!("scalar.glsl"), include_str!("expand.comp")];
        launch(sources, self.parts(), self.strip.dtype).define("ROTATES", self.phases.is_some())
    }

    fn parts(&self) -> usize {
        self.strip.width / 2
    }

    fn reference(&self, memory: &dyn Memory, columns: Range<usize>) {
        match self.strip.dtype {
            Dtype::F32 => vectorised!(self.expand(memory, columns, Complex::<f32>::I)),
            _ => vectorised!(self.expand(memory, columns, Complex::<f64>::I)),
        }
    }
}

/// Multiplies each column of complex `vectors` by its phase, or divides it if it `undoes`.
#[allow(missing_docs)]
pub struct Rotate {
    pub vectors: Region,
    pub phases: Region,
    pub undoes: bool,
}

impl Rotate {
    fn rotate<S: Scalar>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let [vectors, phases] = [self.vectors, self.phases].map(|region| memory.view(region));
        for row in rows {
            for column in 0..self.vectors.width / 2 {
                let phase = S::get(&phases, 0, column);
                let phase = if self.undoes { phase.conjugate() } else { phase };
                (S::get(&vectors, row, column) * phase).set(&vectors, row, column);
            }
        }
    }
}

impl Kernel for Rotate {
    fn name(&self) -> &'static str {
        "rotate"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().writes(self.vectors).address(self.phases, false);
        arguments.count(self.undoes.into())
    }

    fn cost(&self) -> Cost {
        Cost::moving(2 * self.vectors.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let Region { height, width, dtype, .. } = self.vectors;
        launch(
            &[include_str!("scalar.glsl"), include_str!("rotate.comp")],
            height * width / 2,
            dtype,
        )
    }

    fn parts(&self) -> usize {
        self.vectors.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        match self.vectors.dtype {
            Dtype::F32 => self.rotate::<Complex<f32>>(memory, rows),
            _ => self.rotate::<Complex<f64>>(memory, rows),
        }
    }
}
