//! Batches. Small members go through the fused kernel, and the host settles what that leaves open.
//! Larger ones each go down the ladder, on whichever device is free.

use super::ladder::Ladder;
use super::problem::Problem;
use super::small;
use super::solution::{Grade, Solution};
use crate::host::HostBuffer;
use crate::job::{Dealing, Strategy};
use crate::report::{Code, Error, Member, Rung, Status};
use crate::runtime::Context;
use crate::split;
use bytes::Bytes;
use parking_lot::Mutex;
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::kernels::batch::{LARGEST_ORDER, MOST_RHS, SolveBatch, Verdict};
use rowband_core::internal::layout::Region;
use rowband_core::internal::operation::{Output, Recorder, Task, TaskShape};
use std::collections::VecDeque;
use std::ops::Range;

/// The members that the host settles between two looks at whether the job was cancelled.
const MEMBERS_BETWEEN_CHECKS: usize = 1024;

/// What a batch may be asked for, beyond its answers.
#[derive(Clone, Copy)]
pub struct BatchOptions {
    /// Whether a member with an entry that is not finite spoils only itself.
    pub is_partial: bool,
    /// Whether the report lists every member's rcond.
    pub lists_rcond: bool,
}

pub fn solve(
    context: &mut Context,
    problem: &Problem,
    options: BatchOptions,
) -> Result<Array, Error> {
    if context.options.strategy == Strategy::Samples {
        context.options.strategy = Strategy::Afr;
    }
    let has_f64 = context.usable.iter().any(|&device| context.devices()[device].has_f64);
    let is_small = (1..=LARGEST_ORDER).contains(&problem.matrices.order)
        && (1..=MOST_RHS).contains(&problem.width);
    if is_small && has_f64 {
        fused(context, problem, options)?
    } else {
        one_by_one(context, problem, options)?
    }
    .deliver(context)
}

/// X, and what is known of the members settled so far.
struct Tally<'a> {
    problem: &'a Problem,
    options: BatchOptions,
    x: HostBuffer,
    worst: Option<Grade>,
    failed: Vec<Member>,
    /// The error of the first member that is not finite.
    bad_input: Option<Error>,
    /// Empty unless it was asked for.
    rconds: Vec<Option<f64>>,
}

impl<'a> Tally<'a> {
    fn new(problem: &'a Problem, options: BatchOptions, x: HostBuffer) -> Self {
        let rconds = vec![None; if options.lists_rcond { problem.matrices.count } else { 0 }];
        Self { problem, options, x, worst: None, failed: Vec::new(), bad_input: None, rconds }
    }

    /// Takes one member's result. Only what spoils the whole batch is an error.
    fn enter(&mut self, index: usize, solved: Result<Solution, Error>) -> Result<(), Error> {
        let length = self.problem.matrices.order * self.problem.width;
        let x = match solved {
            Ok(Solution { x, grade }) => {
                self.grade(index, grade);
                x
            }
            Err(error) => {
                self.fail(index, error)?;
                vec![f64::NAN; length]
            }
        };
        let size = length * self.problem.rhs.dtype().size();
        self.problem.store(&x, &mut self.x.values_mut()[index * size..][..size]);
        Ok(())
    }

    #[inline]
    fn grade(&mut self, index: usize, grade: Grade) {
        self.worst = Some(self.worst.unwrap_or(grade).worst(grade));
        self.note(index, grade.status(), Some(grade.quality.rcond));
    }

    fn fail(&mut self, index: usize, error: Error) -> Result<(), Error> {
        let status = error.status;
        match error.code {
            Code::Singular | Code::OutOfRange | Code::Inaccurate => {}
            Code::NotFinite if self.options.is_partial => {
                let errors = self.bad_input.take().into_iter().chain([error]);
                self.bad_input = errors.min_by_key(|error| error.details.member);
            }
            _ => return Err(error),
        }
        self.note(index, status, (status == Status::Singular).then_some(0.0));
        Ok(())
    }

    #[inline]
    fn note(&mut self, index: usize, status: Status, rcond: Option<f64>) {
        if status != Status::Ok {
            self.failed.push(Member { index, status });
        }
        if self.options.lists_rcond {
            self.rconds[index] = rcond;
        }
    }

    fn deliver(mut self, context: &mut Context) -> Result<Array, Error> {
        let report = &mut context.report;
        if let (None, Some(error)) = (self.worst, &self.bad_input) {
            return Err(error.clone());
        }
        self.failed.sort_by_key(|member| member.index);
        let solve =
            self.worst.unwrap_or(Grade::PERFECT).report(report, self.problem.matrices.equations);
        solve.failed = Some(self.failed.clone());
        solve.member_rcond = self.options.lists_rcond.then_some(self.rconds);

        report.status = self.failed.iter().map(|member| member.status).max().unwrap_or_default();
        let mut unanswered =
            self.failed.iter().filter(|member| member.status > Status::IllConditioned);
        if let Some(Member { index, .. }) = unanswered.next() {
            report.warnings.push(format!(
                "{} of {} systems have no answer, and are NaN in X; the first has index {index}",
                1 + unanswered.count(),
                self.problem.matrices.count
            ));
        }
        report.warnings.extend(self.bad_input.as_ref().map(Error::to_string));
        report.error = self.bad_input;
        self.problem.deliver(self.x)
    }
}

fn fused<'a>(
    context: &mut Context,
    problem: &'a Problem,
    options: BatchOptions,
) -> Result<Tally<'a>, Error> {
    let task =
        Fused { matrices: problem.matrices.real.with_precision(problem.rhs.dtype()), problem };
    let [x, mut verdicts] =
        split::distribute(context, &task)?.try_into().ok().expect("the task has two results");
    let mut tally = Tally::new(problem, options, x);
    if context.is_simulated() {
        return Ok(tally);
    }
    let mut open = Vec::new();
    for (index, verdict) in verdicts.values_mut::<Verdict>().iter().enumerate() {
        match verdict.quality(&problem.standard) {
            Some(quality) => tally.grade(index, Grade { rung: Rung::F64, quality }),
            None => open.push(index),
        }
    }
    for indices in open.chunks(MEMBERS_BETWEEN_CHECKS) {
        context.check_cancel()?;
        let solved: Vec<_> =
            indices.par_iter().map(|&index| small::solve(problem, index)).collect();
        indices.iter().zip(solved).try_for_each(|(&index, solved)| tally.enter(index, solved))?;
    }
    Ok(tally)
}

struct Fused<'a> {
    problem: &'a Problem,
    /// In the type of the right-hand sides.
    matrices: Array,
}

impl Task for Fused<'_> {
    fn shape(&self) -> TaskShape {
        let Problem { ref matrices, width, .. } = *self.problem;
        let order = matrices.order;
        let dtype = self.matrices.dtype();
        TaskShape {
            units: matrices.count,
            granule: 1,
            has_frames: true,
            unit_cost: SolveBatch::member_cost(order, width, dtype),
            unit_input: order * (order + width) * dtype.size(),
            unit_results: vec![order * width * dtype.size(), size_of::<Verdict>()],
            shared_input: 0,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        device.has_f64
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        _: &[Region],
        members: Range<usize>,
    ) -> Vec<Region> {
        let Problem { width, standard, .. } = *self.problem;
        let order = self.problem.matrices.order;
        let verdicts = recorder.allocate(Dtype::F32, members.len(), size_of::<Verdict>() / 4);
        let rhs = recorder.upload_rows(&self.problem.rhs, members.clone(), order * width);
        let matrices = recorder.upload_rows(&self.matrices, members, order * order);
        recorder.run(SolveBatch { order, matrices, rhs, verdicts, standard });
        vec![rhs, verdicts]
    }

    fn finish(&self, _: Vec<Bytes>) -> Output {
        unreachable!("the solver reads the results itself")
    }
}

/// Under alternate-frame each device takes whole members. Otherwise they go one after another.
fn one_by_one<'a>(
    context: &mut Context,
    problem: &'a Problem,
    options: BatchOptions,
) -> Result<Tally<'a>, Error> {
    let alternates = context.options.strategy == Strategy::Afr;
    if alternates && context.is_simulated() {
        return Err(Error::bad_input("alternating systems this large cannot be simulated"));
    }
    let tally =
        Mutex::new(Tally::new(problem, options, HostBuffer::new(problem.rhs.bytes().len())?));
    let count = if problem.matrices.order == 0 { 0 } else { problem.matrices.count };
    let takes_turns = alternates && context.options.dealing == Dealing::RoundRobin;
    let stride = if takes_turns { context.usable.len().max(1) } else { 1 };
    let queue = |first| Mutex::new((first..count).step_by(stride).collect::<VecDeque<_>>());
    let queues: Vec<_> = (0..stride).map(queue).collect();

    let work = |context: &mut Context, queue: &Mutex<VecDeque<usize>>| loop {
        let Some(index) = queue.lock().pop_front() else { return Ok::<_, Error>(()) };
        let solved = Ladder::new(problem.matrices.member(index)).solve(context, problem, index);
        tally.lock().enter(index, solved).inspect_err(|_| queue.lock().push_front(index))?;
    };
    if alternates {
        let mut contexts = vec![context.clone(); context.usable.len()];
        contexts
            .iter_mut()
            .zip(&context.usable)
            .for_each(|(own, &device)| own.usable = vec![device]);
        // What a device cannot do stays in its queue, for the others or for a final error.
        std::thread::scope(|scope| {
            for (own, queue) in contexts.iter_mut().zip(queues.iter().cycle()) {
                scope.spawn(|| work(own, queue));
            }
        });
        context.usable = contexts.iter().flat_map(|own| own.usable.clone()).collect();
        context.report.events.extend(contexts.into_iter().flat_map(|own| own.report.events));
    }
    queues.iter().try_for_each(|queue| work(context, queue))?;
    if alternates {
        context.report.strategy = Strategy::Afr;
        context.report.reason = "as asked".into();
    }
    context.resident = None;
    Ok(tally.into_inner())
}
