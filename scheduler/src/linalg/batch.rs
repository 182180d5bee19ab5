//! Batches of systems. Members go through the fused kernel where that suits them. The rest, and those
//! that it leaves open, are solved on the host if they are small, and otherwise each goes down the ladder.

use super::fused::Fused;
use super::ladder::Ladder;
use super::problem::Problem;
use super::small;
use super::solution::{Grade, Subject};
use super::stack::{BatchOptions, Tally, one_by_one};
use crate::host::{self, HostBuffer};
use crate::job::Strategy;
use crate::report::{Code, Error, Rung};
use crate::runtime::Context;
use crate::split::{self, Landing};
use rayon::prelude::*;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernels::batch::{SMALL_ORDER, Verdict};

/// The members that the host settles between two looks at whether the job was cancelled.
const MEMBERS_BETWEEN_CHECKS: usize = 1024;

pub fn solve(
    context: &mut Context,
    problem: &Problem,
    options: BatchOptions,
) -> Result<Array, Error> {
    if context.options.strategy == Strategy::Samples {
        context.options.strategy = Strategy::Afr;
    }
    let landing = Landing::take(context, problem.rhs.byte_len());
    let fused = Fused::new(context, problem)
        .map(|task| split::distribute_to(context, &task, None, landing.as_ref()));
    let results = match fused {
        // The ladder may have devices that the kernel had not.
        Some(Err(error)) if error.code == Code::NoDevice && !context.usable.is_empty() => None,
        results => results.transpose()?,
    };
    let Problem { matrices, rhs, width, .. } = problem;
    let landed = match landing.filter(|_| results.is_some()).map(|it| it.bytes().cloned()) {
        Some(None) => return solve(context, problem, options),
        landed => landed.flatten().map(|bytes| problem.deliver(&bytes)),
    };
    let mut tally;
    let mut is_for_host = matrices.order <= SMALL_ORDER;
    let open = if let Some([x, verdicts]) = results.and_then(|it| <[_; 2]>::try_from(it).ok()) {
        tally = Tally::new(matrices, options, x, rhs.dtype())?;
        if context.is_simulated() { Vec::new() } else { read(problem, &mut tally, verdicts) }
    } else {
        tally = Tally::new(matrices, options, HostBuffer::new(rhs.byte_len())?, rhs.dtype())?;
        is_for_host &= *width == 0;
        Vec::from_iter(0..if matrices.order == 0 { 0 } else { matrices.count })
    };
    match landed {
        Some(x) if open.is_empty() => return tally.deliver(context, Subject::Solution).and(Ok(x)),
        Some(x) => {
            tally.x = HostBuffer::new(x.byte_len())?;
            host::copy(tally.x.values_mut(), x.bytes());
        }
        None => {}
    }
    if is_for_host {
        on_the_host(context, problem, &mut tally, &open)?;
    } else if !open.is_empty() {
        one_by_one(context, &mut tally, &open, *width, |context, index| {
            Ladder::new(matrices.member(index)).solve(context, problem, index, false)
        })?;
    }
    Ok(problem.deliver(&tally.deliver(context, Subject::Solution)?))
}

/// Takes the fused kernel's verdicts, and gives the members that they leave open.
fn read(problem: &Problem, tally: &mut Tally, mut verdicts: HostBuffer) -> Vec<usize> {
    let Problem { matrices, standard, .. } = problem;
    let method = matrices.member(0).stated_method();
    let verdicts = &*verdicts.values_mut::<Verdict>();
    let quality = |verdict: Verdict| verdict.quality(matrices.order, standard);
    let worst = verdicts.iter().copied().filter(Verdict::is_settled).reduce(Verdict::worst);
    tally.worst = worst.map(|worst| Grade { method, rung: Rung::F64, quality: quality(worst) });
    for (rcond, &verdict) in tally.rconds.iter_mut().zip(verdicts) {
        *rcond = Some(quality(verdict).rcond);
    }
    (0..verdicts.len()).filter(|&index| !verdicts[index].is_settled()).collect()
}

fn on_the_host(
    context: &Context,
    problem: &Problem,
    tally: &mut Tally,
    members: &[usize],
) -> Result<(), Error> {
    for indices in members.chunks(MEMBERS_BETWEEN_CHECKS) {
        context.check_cancel()?;
        let solved: Vec<_> =
            indices.par_iter().map(|&index| small::solve(problem, index)).collect();
        indices.iter().zip(solved).try_for_each(|(&index, solved)| tally.enter(index, solved))?;
    }
    Ok(())
}
