//! Batches. Members go through the fused kernel where that suits them. The rest, and those that it
//! leaves open, are solved on the host if they are small, and otherwise each goes down the ladder.

use super::fused::Fused;
use super::ladder::Ladder;
use super::problem::Problem;
use super::site;
use super::small;
use super::solution::{Grade, Solution};
use crate::host::HostBuffer;
use crate::job::{Dealing, Strategy};
use crate::report::{Code, Error, Member, Rung, Status};
use crate::runtime::Context;
use crate::split;
use parking_lot::Mutex;
use rayon::prelude::*;
use rowband_core::internal::array::Array;
use rowband_core::internal::element::Real;
use rowband_core::internal::kernels::batch::{SMALL_ORDER, Verdict};
use rowband_core::internal::with_real;
use std::collections::VecDeque;

/// The members that the host settles between two looks at whether the job was cancelled.
const MEMBERS_BETWEEN_CHECKS: usize = 1024;

/// Members that are still to be solved.
type Queue = Mutex<VecDeque<usize>>;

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
    let fused = Fused::new(context, problem).map(|task| split::distribute(context, &task, None));
    let results = match fused {
        // The ladder may have devices that the kernel had not.
        Some(Err(error)) if error.code == Code::NoDevice && !context.usable.is_empty() => None,
        results => results.transpose()?,
    };
    let Some([x, verdicts]) = results.and_then(|results| <[_; 2]>::try_from(results).ok()) else {
        let mut tally = Tally::new(problem, options, HostBuffer::new(problem.rhs.byte_len())?);
        let count = if problem.matrices.order == 0 { 0 } else { problem.matrices.count };
        one_by_one(context, &mut tally, &Vec::from_iter(0..count))?;
        return tally.deliver(context);
    };
    let mut tally = Tally::new(problem, options, x);
    let open = if context.is_simulated() { Vec::new() } else { tally.read(verdicts) };
    if problem.matrices.order <= SMALL_ORDER {
        on_the_host(context, &mut tally, &open)?;
    } else if !open.is_empty() {
        one_by_one(context, &mut tally, &open)?;
    }
    tally.deliver(context)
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
        let size = self.problem.rhs.byte_len() / self.problem.matrices.count;
        let place = &mut self.x.values_mut::<u8>()[index * size..][..size];
        match solved {
            Ok(Solution { x, grade }) => {
                place.copy_from_slice(x.as_ref());
                self.grade(index, grade);
                Ok(())
            }
            Err(error) => {
                with_real!(self.problem.rhs.dtype(), T => {
                    let nans = place.chunks_mut(size_of::<T>());
                    nans.for_each(|nan| nan.copy_from_slice(&T::of(f64::NAN).to_ne_bytes()));
                });
                self.fail(index, error)
            }
        }
    }

    /// Takes the fused kernel's verdicts, and gives the members that they leave open.
    fn read(&mut self, mut verdicts: HostBuffer) -> Vec<usize> {
        let Problem { matrices, standard, .. } = self.problem;
        let method = matrices.member(0).stated_method();
        let verdicts = &*verdicts.values_mut::<Verdict>();
        let quality = |verdict: Verdict| verdict.quality(matrices.order, standard);
        let worst = verdicts.iter().copied().filter(Verdict::is_settled).reduce(Verdict::worst);
        self.worst = worst.map(|worst| Grade { method, rung: Rung::F64, quality: quality(worst) });
        for (rcond, &verdict) in self.rconds.iter_mut().zip(verdicts) {
            *rcond = Some(quality(verdict).rcond);
        }
        (0..verdicts.len()).filter(|&index| !verdicts[index].is_settled()).collect()
    }

    fn grade(&mut self, index: usize, grade: Grade) {
        self.worst = Some(self.worst.unwrap_or(grade).worst(grade));
        self.note(Member { index, status: grade.status(), minor: None }, Some(grade.quality.rcond));
    }

    fn fail(&mut self, index: usize, error: Error) -> Result<(), Error> {
        let status = error.status;
        let minor = error.details.minor;
        match error.code {
            Code::Singular | Code::NotPositiveDefinite | Code::OutOfRange | Code::Inaccurate => {}
            Code::NotFinite if self.options.is_partial => {
                let errors = self.bad_input.take().into_iter().chain([error.clone()]);
                self.bad_input = errors.min_by_key(|error| error.details.member);
            }
            _ => return Err(error),
        }
        self.note(Member { index, status, minor }, (error.code == Code::Singular).then_some(0.0));
        Ok(())
    }

    fn note(&mut self, member: Member, rcond: Option<f64>) {
        if member.status != Status::Ok {
            self.failed.push(member);
        }
        if self.options.lists_rcond {
            self.rconds[member.index] = rcond;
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
        Ok(self.problem.deliver(self.x))
    }
}

fn on_the_host(context: &Context, tally: &mut Tally, members: &[usize]) -> Result<(), Error> {
    let problem = tally.problem;
    for indices in members.chunks(MEMBERS_BETWEEN_CHECKS) {
        context.check_cancel()?;
        let solved: Vec<_> =
            indices.par_iter().map(|&index| small::solve(problem, index)).collect();
        indices.iter().zip(solved).try_for_each(|(&index, solved)| tally.enter(index, solved))?;
    }
    Ok(())
}

/// Under alternate-frame each device, or each team, takes whole members. Otherwise they go one after
/// another.
fn one_by_one(context: &mut Context, tally: &mut Tally, members: &[usize]) -> Result<(), Error> {
    let problem = tally.problem;
    let height = context.options.band_height.unwrap_or(512);
    let each = site::commands(problem.matrices.order, problem.width, height);
    context.check_simulation(each * members.len() as f64)?;
    let tally = Mutex::new(tally);
    let work = |context: &mut Context, queue: &Queue| loop {
        let Some(index) = queue.lock().pop_front() else { return Ok::<_, Error>(()) };
        context.label_frame(index);
        let solved = Ladder::new(problem.matrices.member(index)).solve(context, problem, index);
        tally.lock().enter(index, solved).inspect_err(|_| queue.lock().push_front(index))?;
    };
    let common = Mutex::new(VecDeque::from_iter(members.iter().copied()));
    if context.options.strategy_or(Strategy::Afr) == Strategy::Afr {
        let (teams, queues) = deal(context, &common);
        // What a team cannot do stays in its queue, for the others or for a final error.
        context.side_by_side(&teams, |team, own| {
            _ = work(own, &queues[team]).and_then(|()| work(own, &common));
        });
        queues.iter().chain([&common]).try_for_each(|queue| work(context, queue))?;
        context.report.strategy = Strategy::Afr;
        context.report.reason = "as asked".into();
    } else {
        work(context, &common)?;
    }
    context.resident = None;
    Ok(())
}

/// Gives the teams, and takes from `members` those that are fixed in advance for each.
fn deal(context: &Context, members: &Queue) -> (Vec<Vec<usize>>, Vec<Queue>) {
    let Context { options, assignment, usable, .. } = context;
    let mut members = members.lock();
    let is_fixed = options.dealing == Dealing::RoundRobin || options.assigning_field().is_some();
    let count = if is_fixed { members.len() } else { members.len().min(usable.len()) };
    let (teams, turns): (_, Vec<_>) = if options.teams.is_some() {
        let teams = assignment.teams(usable);
        let turns = (0..teams.len()).cycle().take(count).collect();
        (teams, turns)
    } else {
        let place = |owner| usable.iter().position(|&device| device == owner);
        let turns = assignment.deal(count, usable).into_iter().filter_map(place).collect();
        (usable.iter().map(|&device| vec![device]).collect(), turns)
    };
    let mut queues = Vec::from_iter(teams.iter().map(|_| Queue::default()));
    turns.into_iter().for_each(|team| queues[team].get_mut().extend(members.pop_front()));
    (teams, queues)
}
