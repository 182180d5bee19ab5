//! Solves and checks many small systems in one dispatch.
//!
//! The shader takes the common case only. A member that is singular, ill-conditioned, extremely
//! scaled or prone to growth is marked unsettled, for the host to solve and classify.

use crate::internal::accuracy::Standard;
use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::small::{Factored, GROWTH_LIMIT, workspace_len};
use crate::internal::with_real;
use core::ops::Range;

/// The largest order of a member.
pub const LARGEST_ORDER: usize = 128;

/// The most right-hand sides of a member.
pub const MOST_SIDES: usize = 256;

/// The least rcond that the shader's explicit inverse is trusted with.
const LEAST_RCOND: f64 = 1e-10;

/// A batch, with one member in each row of every region.
pub struct SolveBatch {
    /// Equations in a member.
    pub order: usize,
    /// Each A, row-major.
    pub matrices: Region,
    /// Each B, row-major, replaced by X.
    pub sides: Region,
    /// Two `f32`s: the backward error, which is infinite for an unsettled member, and rcond.
    pub verdicts: Region,
    /// What an answer must meet.
    pub standard: Standard,
}

impl SolveBatch {
    /// The work for one member.
    pub fn member_cost(order: usize, sides: usize, dtype: Dtype) -> Cost {
        // Pivot searches and barriers hold the arithmetic far below a product's rate.
        let operations = 8 * order * order * (order + 4 * sides + 16);
        Cost::new(Dtype::F64, operations, order * (order + 2 * sides) * dtype.size())
    }

    fn solve<T: Real>(&self, memory: &dyn Memory, members: Range<usize>) {
        let (matrices, sides) = (memory.view::<T>(self.matrices), memory.view::<T>(self.sides));
        let width = self.sides.width / self.order;
        let mut workspace = [0.0; workspace_len(LARGEST_ORDER)];
        for member in members {
            let mut verdict = [f64::INFINITY, 0.0];
            let factored =
                Factored::new(self.order, matrices.row(member).map(T::into), &mut workspace);
            if let Some(mut factored) =
                factored.ok().filter(|f| f.rcond >= LEAST_RCOND && !f.is_robust)
            {
                let mut worst = 0f64;
                for side in 0..width {
                    let (x, refined) = factored
                        .solve(|row| sides.get(member, row * width + side).into(), &self.standard);
                    x.iter()
                        .enumerate()
                        .for_each(|(row, &x)| sides.set(member, row * width + side, T::of(x)));
                    worst = worst.max(refined.backward_error);
                }
                if worst <= self.standard.limit {
                    verdict = [worst, factored.rcond];
                }
            }
            memory.view::<f32>(self.verdicts).set_row(member, verdict.into_iter().map(f32::of));
        }
    }
}

impl Kernel for SolveBatch {
    fn name(&self) -> &'static str {
        "solve_batch"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default()
            .reads(self.matrices)
            .writes(self.sides)
            .address(self.verdicts, true)
            .count(self.order)
            .value(self.standard.limit as f32)
            .value(LEAST_RCOND as f32)
            .value(GROWTH_LIMIT as f32)
    }

    fn cost(&self) -> Cost {
        let each = Self::member_cost(self.order, self.sides.width / self.order, self.sides.dtype);
        let members = self.parts() as f64;
        Cost { operations: each.operations * members, bytes: each.bytes * members, ..each }
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let size = self.order.next_power_of_two().max(4);
        // A driver may allow a workgroup of more than 256 invocations too few registers.
        let slices = if size > 32 { 2 } else { 1 };
        let members = (128 / (size * slices)).max(1);
        Launch::new(&[include_str!("batch.comp")], self.parts().div_ceil(members))
            .real(Dtype::F64)
            .define("SIZE", size)
            .define("SLICES", slices)
            .define("MEMBERS", members)
            .define("IS_SINGLE", self.sides.dtype == Dtype::F32)
    }

    fn parts(&self) -> usize {
        self.matrices.height
    }

    fn reference(&self, memory: &dyn Memory, members: Range<usize>) {
        with_real!(self.sides.dtype, T => self.solve::<T>(memory, members))
    }
}
