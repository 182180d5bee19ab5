//! Solves and checks many small systems in one dispatch.
//!
//! The shader takes the common case only. A member that is singular, ill-conditioned, extremely
//! scaled or prone to growth is marked unsettled, for the host to solve and classify.

use crate::internal::accuracy::{Quality, Stability, Standard};
use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::small::{Factored, lu::GROWTH_LIMIT, workspace_len};
use crate::internal::with_real;
use core::ops::Range;

/// The largest order of a member.
pub const LARGEST_ORDER: usize = 128;

/// The most right-hand sides of a member.
pub const MOST_RHS: usize = 256;

/// The largest condition number that the shader's explicit inverse is trusted with. Six digits of
/// that are right, and no answer's error bound comes near a warning.
const CONDITION_LIMIT: f64 = 1e10;

/// What the kernel found of one member.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Verdict {
    /// It is 1 for a member that is not settled.
    normwise: f32,
    componentwise: f32,
    first_order_error: f32,
    rcond: f32,
}

impl Verdict {
    /// The quality of the member's answer, if it is settled.
    #[inline]
    pub fn quality(&self, standard: &Standard) -> Option<Quality> {
        (self.normwise < 1.0).then(|| Quality {
            steps: 1,
            normwise: self.normwise.into(),
            componentwise: self.componentwise.into(),
            rcond: self.rcond.into(),
            error_bound: standard.error_bound(self.first_order_error.into(), 0.0),
            ..Quality::PERFECT
        })
    }
}

/// A batch, with one member in each row of every region.
pub struct SolveBatch {
    /// Equations in a member.
    pub order: usize,
    /// Each A, row-major.
    pub matrices: Region,
    /// Each B, row-major, replaced by X.
    pub rhs: Region,
    /// Each [`Verdict`], as four `f32`s.
    pub verdicts: Region,
    /// What an answer must meet.
    pub standard: Standard,
}

impl SolveBatch {
    /// The work for one member.
    pub fn member_cost(order: usize, rhs: usize, dtype: Dtype) -> Cost {
        // Pivot searches and barriers hold the arithmetic far below a product's rate.
        let operations = 8 * order * order * (order + 4 * rhs + 16);
        Cost::new(Dtype::F64, operations, order * (order + 2 * rhs) * dtype.size())
    }

    fn condition_limit(&self) -> f64 {
        CONDITION_LIMIT.min(1.0 / self.standard.data_error)
    }

    fn solve<T: Real>(&self, memory: &dyn Memory, members: Range<usize>) {
        let matrices = memory.view::<T>(self.matrices);
        let rhs = memory.view::<T>(self.rhs);
        let width = self.rhs.width / self.order;
        let mut workspace = [0.0; workspace_len(LARGEST_ORDER)];
        for member in members {
            let factored =
                Factored::new(self.order, matrices.row(member).map(T::into), &mut workspace);
            let quality = factored.ok().filter(|factored| !factored.is_robust).map(|factored| {
                factored.solve(
                    width,
                    self.standard,
                    |row, column| rhs.get(member, row * width + column).into(),
                    |row, column, x| rhs.set(member, row * width + column, T::of(x)),
                )
            });
            let settled = quality.filter(|quality| {
                quality.stability == Stability::Componentwise
                    && quality.rcond * self.condition_limit() > 1.0
                    && quality.error_bound < CONDITION_LIMIT * self.standard.componentwise_limit
            });
            let verdict = settled.map_or([1.0; 4], |quality| {
                [quality.normwise, quality.componentwise, quality.error_bound, quality.rcond]
            });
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
            .writes(self.rhs)
            .address(self.verdicts, true)
            .count(self.order)
            .value(self.standard.normwise_limit as f32)
            .value(self.standard.componentwise_limit as f32)
            .value(self.condition_limit() as f32)
            .value(GROWTH_LIMIT as f32)
    }

    fn cost(&self) -> Cost {
        let each = Self::member_cost(self.order, self.rhs.width / self.order, self.rhs.dtype);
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
            .define("IS_SINGLE", self.rhs.dtype == Dtype::F32)
    }

    fn parts(&self) -> usize {
        self.matrices.height
    }

    fn reference(&self, memory: &dyn Memory, members: Range<usize>) {
        with_real!(self.rhs.dtype, T => self.solve::<T>(memory, members))
    }
}
