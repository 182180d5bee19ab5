//! Batches. Small members go through the fused kernel, and the host settles what that leaves open.
//! Larger ones each go down the ladder, on whichever device is free.

use super::Quality;
use super::ladder::Ladder;
use super::problem::Problem;
use super::refine::out_of_range;
use crate::host::HostBuffer;
use crate::job::{Dealing, Precision, Strategy};
use crate::report::{Code, Error, Member, Rung, Status};
use crate::runtime::Context;
use crate::split;
use bytes::Bytes;
use parking_lot::Mutex;
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::kernels::batch::{LARGEST_ORDER, MOST_SIDES, SolveBatch};
use rowband_core::internal::layout::Region;
use rowband_core::internal::operation::{Output, Recorder, Task, TaskShape};
use rowband_core::internal::small::{Factored, workspace_len};
use std::collections::VecDeque;
use std::ops::Range;

/// The largest order, and the most right-hand sides, for which no device is worth waking.
const TINY: usize = 64;

type Solved = Result<(Vec<f64>, Quality), Error>;

/// Solves a lone system right here, if it is tiny and nothing else was asked for.
pub fn solve_on_this_thread(context: &mut Context, problem: &Problem) -> Option<Solved> {
    let is_free_to = context.usable.contains(&context.host())
        && !context.is_simulated()
        && matches!(context.options.precision, Precision::Auto | Precision::F64)
        && (context.options.strategy == Strategy::Auto || context.usable.len() == 1);
    (is_free_to && (1..=TINY).contains(&problem.matrices.order) && problem.width <= TINY).then(
        || {
            context.report.reason =
                "so small a system is solved before a device could start".into();
            solve_small(problem, 0)
        },
    )
}

fn solve_small(problem: &Problem, index: usize) -> Solved {
    let (matrix, standard) = (problem.matrices.member(index), &problem.standard);
    let mut workspace = vec![0.0; workspace_len(matrix.order)];
    let mut factored =
        Factored::new(matrix.order, matrix.entries.to_f64().into_iter(), &mut workspace)
            .map_err(|_| matrix.defect())?;
    let rung = if factored.is_robust { Rung::Robust } else { Rung::F64 };
    let mut quality = Quality { rung, rcond: factored.rcond, ..Quality::PERFECT };
    let mut answers = problem.sides_of(index);
    for side in answers.chunks_mut(matrix.order) {
        let (x, refined) = factored.solve(|row| side[row], standard);
        side.copy_from_slice(x);
        quality = quality.worst(Quality {
            steps: refined.steps,
            backward_error: refined.backward_error,
            ..quality
        });
    }
    match quality {
        Quality { rcond: 0.0, .. } => Err(Error::singular("its inverse overflows")),
        _ if quality.backward_error <= standard.limit => Ok((answers, quality)),
        _ => Err(out_of_range()),
    }
}

/// X, and what is known of the members settled so far.
struct Tally<'a> {
    problem: &'a Problem,
    x: HostBuffer,
    worst: Option<Quality>,
    failed: Vec<Member>,
}

impl Tally<'_> {
    /// Takes one member's result. Only what spoils the whole batch is an error.
    fn enter(&mut self, index: usize, solved: Solved) -> Result<(), Error> {
        let length = self.problem.matrices.order * self.problem.width;
        let (answers, status) = match solved {
            Ok((answers, quality)) => {
                self.worst = Some(self.worst.unwrap_or(quality).worst(quality));
                (answers, quality.status(&self.problem.standard))
            }
            Err(error)
                if matches!(error.code, Code::Singular | Code::OutOfRange | Code::Inaccurate) =>
            {
                (vec![f64::NAN; length], error.status)
            }
            Err(error) => return Err(error),
        };
        let size = length * self.problem.sides.dtype().size();
        self.problem.store(&answers, &mut self.x.values_mut()[index * size..][..size]);
        if status != Status::Ok {
            self.failed.push(Member { index, status });
        }
        Ok(())
    }
}

pub fn solve(context: &mut Context, problem: &Problem) -> Result<Array, Error> {
    let (order, count) = (problem.matrices.order, problem.matrices.count);
    if context.options.strategy == Strategy::Samples {
        context.options.strategy = Strategy::Afr;
    }
    let has_f64 = context.usable.iter().any(|&device| context.devices()[device].has_f64);
    let is_small =
        (1..=LARGEST_ORDER).contains(&order) && (1..=MOST_SIDES).contains(&problem.width);
    let Tally { x, worst, mut failed, .. } =
        if is_small && has_f64 { fused(context, problem)? } else { one_by_one(context, problem)? };

    worst.unwrap_or(Quality::PERFECT).report(context, problem);
    failed.sort_by_key(|member| member.index);
    let report = &mut context.report;
    report.status = failed.iter().map(|member| member.status).max().unwrap_or_default();
    let mut unanswered = failed.iter().filter(|member| member.status > Status::IllConditioned);
    if let Some(Member { index, .. }) = unanswered.next() {
        report.warnings.push(format!(
            "{} of {count} systems have no answer, and are NaN in X; the first has index {index}",
            1 + unanswered.count()
        ));
    }
    report.solve.as_mut().expect("it was just reported").failed = Some(failed);
    problem.deliver(x)
}

fn fused<'a>(context: &mut Context, problem: &'a Problem) -> Result<Tally<'a>, Error> {
    let task =
        Fused { matrices: problem.matrices.real.with_precision(problem.sides.dtype()), problem };
    let [x, mut verdicts] =
        split::distribute(context, &task)?.try_into().ok().expect("the task has two results");
    let mut tally = Tally { problem, x, worst: None, failed: Vec::new() };
    if context.is_simulated() {
        return Ok(tally);
    }
    let (mut open, mut backward_error, mut rcond) = (Vec::new(), 0f32, f32::INFINITY);
    for (index, &[error, member_rcond]) in verdicts.values_mut::<[f32; 2]>().iter().enumerate() {
        if f64::from(error) <= problem.standard.limit
            && f64::from(member_rcond) >= problem.standard.roundoff
        {
            (backward_error, rcond) = (backward_error.max(error), rcond.min(member_rcond));
        } else {
            open.push(index);
        }
    }
    if rcond.is_finite() {
        tally.worst = Some(Quality {
            rung: Rung::F64,
            steps: 1,
            backward_error: backward_error.into(),
            rcond: rcond.into(),
        });
    }
    for indices in open.chunks(1024) {
        context.check_cancel()?;
        let solved: Vec<_> = indices.par_iter().map(|&index| solve_small(problem, index)).collect();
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
        let (order, width, dtype) =
            (self.problem.matrices.order, self.problem.width, self.matrices.dtype());
        TaskShape {
            units: self.problem.matrices.count,
            granule: 1,
            has_frames: true,
            unit_cost: SolveBatch::member_cost(order, width, dtype),
            unit_input: order * (order + width) * dtype.size(),
            unit_results: vec![order * width * dtype.size(), size_of::<[f32; 2]>()],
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
        let (order, standard) = (self.problem.matrices.order, self.problem.standard);
        let verdicts = recorder.allocate(Dtype::F32, members.len(), 2);
        let sides =
            recorder.upload_rows(&self.problem.sides, members.clone(), order * self.problem.width);
        let matrices = recorder.upload_rows(&self.matrices, members, order * order);
        recorder.run(SolveBatch { order, matrices, sides, verdicts, standard });
        vec![sides, verdicts]
    }

    fn finish(&self, _: Vec<Bytes>) -> Output {
        unreachable!("the solver reads the results itself")
    }
}

/// Under alternate-frame each device takes whole members. Otherwise they go one after another.
fn one_by_one<'a>(context: &mut Context, problem: &'a Problem) -> Result<Tally<'a>, Error> {
    let tally = Mutex::new(Tally {
        problem,
        x: HostBuffer::new(problem.sides.bytes().len())?,
        worst: None,
        failed: Vec::new(),
    });
    let count = if problem.matrices.order == 0 { 0 } else { problem.matrices.count };
    let alternates = context.options.strategy == Strategy::Afr;
    if alternates && context.is_simulated() {
        return Err(Error::bad_input("alternating systems this large cannot be simulated"));
    }
    let teams: Vec<_> = if alternates {
        context.usable.iter().map(|&device| vec![device]).collect()
    } else {
        vec![context.usable.clone()]
    };
    let piles = if context.options.dealing == Dealing::RoundRobin { teams.len().max(1) } else { 1 };
    let piles: Vec<_> = (0..piles)
        .map(|pile| Mutex::new((pile..count).step_by(piles).collect::<VecDeque<_>>()))
        .collect();

    let work = |context: &mut Context, pile: &Mutex<VecDeque<usize>>| loop {
        let Some(index) = pile.lock().pop_front() else { return Ok::<_, Error>(()) };
        let solved = Ladder::new(problem.matrices.member(index)).solve(
            context,
            &problem.sides_of(index),
            &problem.standard,
        );
        tally.lock().enter(index, solved).inspect_err(|_| pile.lock().push_front(index))?;
    };
    if alternates {
        let ends: Vec<_> = std::thread::scope(|scope| {
            let spawn = |(usable, pile)| {
                let mut own = context.clone();
                own.usable = usable;
                scope.spawn(move || (work(&mut own, pile), own))
            };
            let threads: Vec<_> = teams.into_iter().zip(piles.iter().cycle()).map(spawn).collect();
            threads
                .into_iter()
                .map(|thread| {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        });
        // What a device could not do is still in its pile, for the others or for a final error.
        context.usable = ends.iter().flat_map(|(_, own)| own.usable.clone()).collect();
        context.report.events.extend(ends.into_iter().flat_map(|(_, own)| own.report.events));
    }
    piles.iter().try_for_each(|pile| work(context, pile))?;
    if alternates {
        (context.report.strategy, context.report.reason) = (Strategy::Afr, "as asked".into());
    }
    context.resident = None;
    Ok(tally.into_inner())
}
