//! Solves and checks many systems in one dispatch.
//!
//! The shaders take the common case only. A member that is singular, ill-conditioned, extremely
//! scaled or prone to growth is marked unsettled, for the host to solve and classify.

use crate::internal::accuracy::{Quality, Stability, Standard};
use crate::internal::element::{Dtype, Real};
use crate::internal::form::Form;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::small::lu::{GROWTH_LIMIT, Pivoting};
use crate::internal::small::{Factored, workspace_len};
use crate::internal::with_real;
use core::ops::Range;

const SCALAR: &str = include_str!("scalar.glsl");
const FORM: &str = include_str!("form.glsl");
const VERDICT: &str = include_str!("verdict.glsl");

/// The largest order of a member that fits in registers. Larger ones have another shader.
pub const SMALL_ORDER: usize = 128;

/// The largest order of any member.
pub const LARGEST_ORDER: usize = 1280;

/// The largest condition number that a shader's explicit inverse is trusted with. Six digits of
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
    /// Whether the member's answer is good.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.normwise < 1.0
    }

    /// The worse of each figure of two settled members.
    #[inline]
    pub fn worst(self, other: Self) -> Self {
        Self {
            normwise: self.normwise.max(other.normwise),
            componentwise: self.componentwise.max(other.componentwise),
            first_order_error: self.first_order_error.max(other.first_order_error),
            rcond: self.rcond.min(other.rcond),
        }
    }

    /// That of a settled member's answer.
    pub fn quality(&self, order: usize, standard: &Standard) -> Quality {
        Quality {
            steps: corrections(order),
            normwise: self.normwise.into(),
            componentwise: self.componentwise.into(),
            rcond: self.rcond.min(1.0).into(),
            error_bound: standard.error_bound(self.first_order_error.into(), 0.0),
            ..Quality::PERFECT
        }
    }
}

/// A large inverse is less exact, and a second correction costs little beside making it.
fn corrections(order: usize) -> usize {
    if order <= SMALL_ORDER { 1 } else { 2 }
}

/// How a workgroup holds a large member.
pub struct Tiling {
    invocations: usize,
    /// Those of each invocation.
    rows: usize,
    /// The columns that are eliminated together, in at most 64 `f64`s an invocation.
    strip: usize,
    /// A whole number of strips.
    columns: usize,
    /// The `f64`s in an entry.
    parts: usize,
}

impl Tiling {
    /// That of a member whose real matrix has this order.
    pub fn new(order: usize, form: Form) -> Self {
        let parts = form.parts();
        let order = order / parts;
        let rows = order.div_ceil(256);
        let invocations = order.div_ceil(rows).next_multiple_of(64);
        let strip = 64 / (rows * parts).next_power_of_two().max(2);
        Self { invocations, rows, strip, columns: order.next_multiple_of(strip), parts }
    }

    /// The `f64`s of a member with its padding.
    fn len(&self) -> usize {
        self.invocations * self.rows * self.columns * self.parts
    }

    /// How often a member's entries are read or written: twice for each strip of columns, and to
    /// scale, probe and refine.
    pub fn passes(&self, rhs: usize) -> usize {
        2 * self.columns / self.strip + 9 + 7 * rhs
    }
}

/// A batch, with one member in each row of every region.
pub struct SolveBatch {
    /// The order of a member's real matrix.
    pub order: usize,
    /// How each A is stored.
    pub form: Form,
    /// How each is eliminated.
    pub pivoting: Pivoting,
    /// Each A.
    pub matrices: Region,
    /// Each B, row-major, replaced by X.
    pub rhs: Region,
    /// Each [`Verdict`], as four `f32`s.
    pub verdicts: Region,
    /// [`Self::workspace_len`] `f64`s for each member that is not small. Only the shader needs them.
    pub workspace: Option<Region>,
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

    /// Room for a large member and its inverse.
    pub fn workspace_len(order: usize, form: Form) -> Option<usize> {
        (order > SMALL_ORDER).then(|| 2 * Tiling::new(order, form).len())
    }

    /// In real or complex entries.
    fn side(&self) -> usize {
        self.order / self.form.parts()
    }

    fn small_launch(&self) -> Launch<'_> {
        let size = self.side().next_power_of_two().max(4);
        // A driver may allow a workgroup of more than 256 invocations too few registers.
        let slices = if size * self.form.parts() > 32 { 2 } else { 1 };
        let members = (128 / (size * slices)).max(1);
        let Region { dtype, offset, pitch, .. } = self.matrices;
        let is_full = self.side() == size;
        let is_plain = self.form.half.is_none() && !self.form.is_transposed && dtype == Dtype::F64;
        let sources = &[SCALAR, FORM, VERDICT, include_str!("batch.comp")];
        Launch::new(sources, self.parts().div_ceil(members))
            .define("SIZE", size)
            .define("SLICES", slices)
            .define("MEMBERS", members)
            .define("FULL_ORDER", if is_full { size } else { 0 })
            .define("READS_VECTORS", is_full && is_plain && (offset | pitch).is_multiple_of(2))
    }

    fn large_launch(&self) -> Launch<'_> {
        let Tiling { invocations, rows, strip, .. } = Tiling::new(self.order, self.form);
        let sources =
            &[SCALAR, FORM, VERDICT, include_str!("total.glsl"), include_str!("large_batch.comp")];
        Launch::new(sources, self.parts())
            .define("SIZE", invocations)
            .define("ROWS", rows)
            .define("STRIP", strip)
            .define("CORRECTIONS", corrections(self.order))
            .define("IS_PRECISE", true)
            .define("FULL_ORDER", 0usize)
    }

    /// The condition number from which a member is left unsettled.
    pub fn condition_limit(&self) -> f64 {
        CONDITION_LIMIT.min(1.0 / self.standard.data_error)
    }

    fn solve<T: Real>(&self, memory: &dyn Memory, members: Range<usize>) {
        let matrices = memory.view::<T>(self.matrices);
        let rhs = memory.view::<T>(self.rhs);
        let width = self.rhs.width / self.order;
        let index = |row, column| self.form.rhs_index(row, column, width);
        let mut workspace = alloc::vec![0.0; workspace_len(self.order)];
        for member in members {
            let stored = |row, column| matrices.get(member, row * self.order + column).into();
            let entry = |row, column| self.form.entry(row, column, stored);
            let factored = Factored::new(
                self.order,
                self.form.is_complex,
                entry,
                self.pivoting,
                &mut workspace,
            );
            let quality = factored.ok().filter(|factored| !factored.is_robust).map(|factored| {
                factored.solve(
                    width,
                    self.standard,
                    |row, column| rhs.get(member, index(row, column)).into(),
                    |row, column, x| rhs.set(member, index(row, column), T::of(x)),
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
            .address(self.workspace.unwrap_or(self.verdicts), true)
            .count(self.side())
            .count(self.rhs.width / self.order)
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
        let launch =
            if self.order <= SMALL_ORDER { self.small_launch() } else { self.large_launch() };
        self.form
            .define(launch.real(Dtype::F64))
            .define("IS_SINGLE", self.rhs.dtype == Dtype::F32)
            .define("PIVOTING", self.pivoting as usize)
    }

    fn parts(&self) -> usize {
        self.matrices.height
    }

    fn reference(&self, memory: &dyn Memory, members: Range<usize>) {
        with_real!(self.rhs.dtype, T => self.solve::<T>(memory, members))
    }
}
