//! A batch in one kernel that solves and judges each member, and the devices that this suits.

use super::problem::{Matrices, Problem};
use super::small;
use super::stack::CACHED_ORDER;
use crate::job::{Precision, Strategy};
use crate::runtime::Context;
use bytes::Bytes;
use rowband_core::internal::accuracy::refinement::MOST_POLISHED_RHS;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::kernels::batch::{
    LARGEST_ORDER, SMALL_ORDER, SolveBatch, Tiling, Verdict,
};
use rowband_core::internal::layout::Region;
use rowband_core::internal::operation::{Output, Recorder, Task, TaskShape};
use std::ops::Range;

/// The most right-hand sides with which small members are fused on any device.
const FEW_RHS: usize = 256;

/// About the cores of a large GPU, each of which takes one member at a time.
const GPU_CORES: usize = 128;

/// The members in a chunk that keep those busy: two at a time in each, twice over.
const FULL_CHUNK: usize = 4 * GPU_CORES;

/// The longest dispatch, well under the 2 s after which a desktop resets its GPU.
const LONGEST_SECONDS: f64 = 0.25;

/// The work, in members.
pub struct Fused<'a> {
    problem: &'a Problem,
    /// In the type of the right-hand sides.
    matrices: Array,
    granule: usize,
    is_on_cpu_alone: bool,
}

impl<'a> Fused<'a> {
    /// The task, unless the members are better solved one by one.
    pub fn new(context: &Context, problem: &'a Problem) -> Option<Self> {
        let Matrices { order, count, ref stored, .. } = problem.matrices;
        if !(1..=LARGEST_ORDER).contains(&order) || problem.width == 0 || count == 0 {
            return None;
        }
        let is_on_cpu_alone = context.usable == [context.host()];
        let mut task = Self { problem, matrices: stored.clone(), granule: 1, is_on_cpu_alone };
        let usable = context.usable.iter().map(|&device| &context.devices()[device]);
        let suited: Vec<_> = usable.filter(|device| task.suits(device)).collect();
        let chunk = suited.iter().map(|device| task.most_members(device)).min()?;
        if !task.is_small() {
            // What was asked for by name is the ladder's to give.
            let options = &context.options;
            let leaves_one_out = suited.len() < context.usable.len()
                && !matches!(options.strategy, Strategy::Auto | Strategy::Single);
            if leaves_one_out
                || options.schedule_fields().any(|it| !matches!(it, "weights" | "look_ahead"))
                || !matches!(options.precision, Precision::Auto | Precision::F64)
            {
                return None;
            }
            // Weights need finer chunks than equal shares do.
            let turns = if options.weights.is_some() { 8 } else { 1 };
            task.granule = chunk.min(count.div_ceil(turns * suited.len()));
        }
        task.matrices = stored.with_precision(problem.rhs.dtype());
        Some(task)
    }

    fn is_small(&self) -> bool {
        self.problem.matrices.order <= SMALL_ORDER && self.problem.width <= FEW_RHS
    }

    /// More right-hand sides are better refined as a block.
    fn is_cached(&self) -> bool {
        self.problem.matrices.order <= CACHED_ORDER && self.problem.width <= MOST_POLISHED_RHS
    }

    fn passes(&self) -> usize {
        let Matrices { order, form, .. } = self.problem.matrices;
        Tiling::new(order, form).passes(self.problem.width)
    }

    /// A device's time for one member of many: its passes through memory, or the 2 n^3 operations
    /// of inversion at half the rate of a product.
    fn member_seconds(&self, device: &DeviceInfo) -> f64 {
        let order = self.problem.matrices.order as f64;
        let moving = 8.0 * self.passes() as f64 / device.rates.memory;
        let reals = order * order / self.problem.matrices.form.parts() as f64;
        reals * moving.max(4.0 * order / device.rates.double)
    }

    fn most_members(&self, device: &DeviceInfo) -> usize {
        let TaskShape { unit_input, unit_scratch, .. } = self.shape();
        let room = device.largest_buffer.min(device.memory / 8) / (unit_input + unit_scratch);
        room.min((LONGEST_SECONDS / self.member_seconds(device)) as usize).min(FULL_CHUNK)
    }

    fn beats_the_ladder(&self, device: &DeviceInfo) -> bool {
        let Matrices { order, count, .. } = self.problem.matrices;
        let cores = if device.kind == DeviceKind::Gpu { GPU_CORES } else { 1 };
        let alone = cores as f64 * self.member_seconds(device);
        let together = cores.min(count).min(self.most_members(device));
        let ladder =
            order as f64 * device.rates.column_at(order as f64) + 8.0 * device.rates.submit;
        alone < LONGEST_SECONDS.min(together as f64 * ladder)
    }
}

impl Task for Fused<'_> {
    fn shape(&self) -> TaskShape {
        let Problem { ref matrices, ref rhs, width, .. } = *self.problem;
        let order = matrices.order;
        let dtype = rhs.dtype();
        TaskShape {
            units: matrices.count,
            granule: self.granule,
            has_frames: true,
            unit_cost: SolveBatch::member_cost(order, width, dtype),
            unit_input: (matrices.stored.shape()[1] + order * width) * dtype.size(),
            unit_scratch: SolveBatch::workspace_len(order, matrices.form).unwrap_or(0)
                * size_of::<f64>(),
            unit_results: vec![order * width * dtype.size(), size_of::<Verdict>()],
            shared_input: 0,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        // A pass takes a turn for every four columns, or fewer.
        let turns = self.passes() * (self.problem.matrices.order / 4 + 8);
        let takes_large = match device.kind {
            DeviceKind::Cpu => self.is_on_cpu_alone && self.is_cached(),
            _ => device.allows_turns(turns) && self.beats_the_ladder(device),
        };
        device.has_f64 && (self.is_small() || takes_large)
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        _: &[Region],
        members: Range<usize>,
    ) -> Vec<Region> {
        let Problem { width, standard, .. } = *self.problem;
        let Matrices { order, form, .. } = self.problem.matrices;
        let pivoting = small::pivoting(self.problem.matrices.member(0).stated_method());
        let verdicts = recorder.allocate(Dtype::F32, members.len(), size_of::<Verdict>() / 4);
        let workspace = SolveBatch::workspace_len(order, form)
            .filter(|_| recorder.device().kind != DeviceKind::Cpu)
            .map(|length| recorder.allocate(Dtype::F64, members.len(), length));
        let rhs = recorder.upload_rows(&self.problem.rhs, members.clone(), order * width);
        let matrices = recorder.upload_rows(&self.matrices, members, self.matrices.shape()[1]);
        recorder.run(SolveBatch {
            order,
            form,
            pivoting,
            matrices,
            rhs,
            verdicts,
            workspace,
            standard,
        });
        vec![rhs, verdicts]
    }

    fn finish(&self, _: Vec<Bytes>) -> Output {
        unreachable!("the solver reads the results itself")
    }
}
