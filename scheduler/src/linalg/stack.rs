//! A stack of matrices, each of which has a result of one size. Members are worked on apart, on the
//! host's threads or on devices, and a bad one spoils only itself.

use super::given::Given;
use super::problem::Matrices;
use super::solution::{Grade, Solution, Subject};
use super::{alternation, site, small};
use crate::host::HostBuffer;
use crate::job::Strategy;
use crate::report::{Code, Error, Member, Status};
use crate::runtime::Context;
use parking_lot::Mutex;
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::element::Real;
use rowband_core::internal::kernels::batch::SMALL_ORDER;
use rowband_core::internal::with_real;

/// The largest order at which each of a CPU's cores does best with a member of its own. Such a member
/// and its factors take 2.25 MiB, about a second-level cache.
pub const CACHED_ORDER: usize = 384;

/// The most small members that devices factor one by one, even if asked to. Each takes a GPU about
/// 1 ms, a hundred times what it takes the host.
const FEW_MEMBERS: usize = 32;

/// The entries in a thread's run of members, each counted as 8 orders larger for its overhead. They
/// take about 1 ms.
const RUN_ENTRIES: usize = 1 << 16;

/// What a batch may be asked for, beyond its answers.
#[derive(Clone, Copy, Default)]
pub struct BatchOptions {
    /// Whether a member with an entry that is not finite spoils only itself.
    pub is_partial: bool,
    /// Whether the report lists every member's rcond.
    pub lists_rcond: bool,
}

/// The results, of `bytes` each, of a routine that needs only each matrix's factors.
pub fn each(
    context: &mut Context,
    matrices: &Matrices,
    (subject, bytes, options): (Subject, usize, BatchOptions),
    on_host: impl Fn(&Given) -> Result<Solution, Error> + Sync,
    on_devices: impl Fn(&mut Context, usize) -> Result<Solution, Error> + Sync,
) -> Result<Array, Error> {
    let Matrices { order, count, .. } = *matrices;
    let largest = if count > 1 { CACHED_ORDER } else { small::TINY };
    let is_for_host = order == 0
        || order <= largest && small::is_allowed(context)
        || order <= SMALL_ORDER && count > FEW_MEMBERS;
    if is_for_host {
        context.report.reason = small::REASON.into();
    }
    if !matrices.is_batch {
        let Solution { x, grade } =
            if is_for_host { on_host(&matrices.member(0)) } else { on_devices(context, 0) }?;
        grade.report(&mut context.report, subject, matrices.equations);
        return Ok(x);
    }
    context.check_result(count.saturating_mul(bytes))?;
    let results = HostBuffer::new(count.saturating_mul(bytes))?;
    let mut tally = Tally::new(matrices, options, results, matrices.stored.dtype())?;
    if !is_for_host {
        one_by_one(context, &mut tally, &Vec::from_iter(0..count), 0, on_devices)?;
    } else if context.is_simulated() {
        return Err(Error::bad_input("the host takes such small matrices, and is not simulated"));
    } else if bytes > 0 {
        all_on_the_host(context, &mut tally, bytes, on_host)?;
    }
    tally.deliver(context, subject)
}

/// The results, and what is known of the members settled so far.
pub struct Tally<'a> {
    matrices: &'a Matrices,
    options: BatchOptions,
    pub x: HostBuffer,
    /// The type of the reals in that.
    part: Dtype,
    pub worst: Option<Grade>,
    failed: Vec<Member>,
    /// The error of the first member that is not finite.
    bad_input: Option<Error>,
    /// Empty unless it was asked for.
    pub rconds: Vec<Option<f64>>,
}

impl<'a> Tally<'a> {
    pub fn new(
        matrices: &'a Matrices,
        options: BatchOptions,
        x: HostBuffer,
        part: Dtype,
    ) -> Result<Self, Error> {
        // Empty members take no memory, so there may be more than could be listed.
        let listed = if options.lists_rcond { matrices.count } else { 0 };
        let mut rconds = Vec::new();
        rconds.try_reserve_exact(listed).map_err(std::io::Error::from)?;
        rconds.resize(listed, None);
        Ok(Self {
            matrices,
            options,
            x,
            part,
            worst: None,
            failed: Vec::new(),
            bad_input: None,
            rconds,
        })
    }

    /// Takes one member's result. Only what spoils the whole batch is an error.
    pub fn enter(&mut self, index: usize, solved: Result<Solution, Error>) -> Result<(), Error> {
        let size = self.x.as_ref().len() / self.matrices.count;
        let place = &mut self.x.values_mut::<u8>()[index * size..][..size];
        match solved {
            Ok(Solution { x, grade }) => {
                place.copy_from_slice(x.bytes());
                self.grade(index, grade);
                Ok(())
            }
            Err(error) => {
                with_real!(self.part, T => {
                    let nans = place.chunks_mut(size_of::<T>());
                    nans.for_each(|nan| nan.copy_from_slice(&T::of(f64::NAN).to_ne_bytes()));
                });
                self.fail(index, error)
            }
        }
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

    pub fn deliver(mut self, context: &mut Context, subject: Subject) -> Result<Array, Error> {
        let report = &mut context.report;
        if let (None, Some(error)) = (self.worst, &self.bad_input) {
            return Err(error.clone());
        }
        self.failed.sort_by_key(|member| member.index);
        let solve =
            self.worst.unwrap_or(Grade::PERFECT).report(report, subject, self.matrices.equations);
        solve.failed = Some(self.failed.clone());
        solve.member_rcond = self.options.lists_rcond.then_some(self.rconds);

        report.status = self.failed.iter().map(|member| member.status).max().unwrap_or_default();
        let mut unanswered =
            self.failed.iter().filter(|member| member.status > Status::IllConditioned);
        if let Some(Member { index, .. }) = unanswered.next() {
            let (members, result) = match subject {
                Subject::Solution => ("systems", "X"),
                _ => ("matrices", "the result"),
            };
            report.warnings.push(format!(
                "{} of {} {members} have no answer, and are NaN in {result}; the first has index {index}",
                1 + unanswered.count(),
                self.matrices.count
            ));
        }
        report.warnings.extend(self.bad_input.as_ref().map(Error::to_string));
        report.error = self.bad_input;
        Ok(self.x.into())
    }
}

/// Each thread takes runs of members, and itself enters those of which there is nothing more to tell.
fn all_on_the_host(
    context: &Context,
    tally: &mut Tally,
    bytes: usize,
    work: impl Fn(&Given) -> Result<Solution, Error> + Sync,
) -> Result<(), Error> {
    let Tally { matrices, options, .. } = *tally;
    let length = (RUN_ENTRIES / (matrices.order + 8).pow(2)).max(1);
    let runs = tally.x.values_mut::<u8>().par_chunks_mut(length * bytes).enumerate();
    let of_run = |(run, results): (usize, &mut [u8])| {
        context.check_cancel()?;
        let own = matrices.unshared();
        let mut worst: Option<Grade> = None;
        let mut notable = Vec::new();
        for (index, place) in (run * length..).zip(results.chunks_mut(bytes)) {
            match work(&own.member(index)) {
                Ok(Solution { x, grade })
                    if grade.status() == Status::Ok && !options.lists_rcond =>
                {
                    place.copy_from_slice(x.bytes());
                    worst = Some(worst.unwrap_or(grade).worst(grade));
                }
                other => notable.push((index, other)),
            }
        }
        Ok((worst, notable))
    };
    for (worst, notable) in runs.map(of_run).collect::<Result<Vec<_>, Error>>()? {
        tally.worst = tally.worst.into_iter().chain(worst).reduce(Grade::worst);
        notable.into_iter().try_for_each(|(index, solved)| tally.enter(index, solved))?;
    }
    Ok(())
}

/// Has the devices work on each of the `members`. Each has `width` right-hand sides.
pub fn one_by_one(
    context: &mut Context,
    tally: &mut Tally,
    members: &[usize],
    width: usize,
    on_devices: impl Fn(&mut Context, usize) -> Result<Solution, Error> + Sync,
) -> Result<(), Error> {
    if context.options.strategy == Strategy::Samples {
        context.options.strategy = Strategy::Afr;
    }
    let height = context.options.band_height.unwrap_or(512);
    let each = site::commands(tally.matrices.order, width, height);
    context.check_simulation(each * members.len() as f64)?;
    let Matrices { order, form, .. } = *tally.matrices;
    let shape = site::Shape { order, rhs_count: width, is_complex: form.is_complex };
    let tally = Mutex::new(tally);
    alternation::run(context, shape, members, |context, index| {
        let solved = on_devices(context, index);
        tally.lock().enter(index, solved)
    })?;
    context.resident = None;
    Ok(())
}
