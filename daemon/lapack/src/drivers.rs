//! LAPACK's drivers, in terms of Rowband's routines.

use crate::backend::Backend;
use crate::call::Call;
use crate::job::{Input, Job};
use crate::matrix::{Entry, Layout, Matrix};
use crate::policy::{Demand, Work};
use rowband_client::client::unexpected;
use rowband_client::message::JobSpec;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::form::Half;
use rowband_core::internal::operation::Parameters;
use rowband_scheduler::linalg::Assume;
use rowband_scheduler::report::{Code, Error, Outcome, Rung, SolveReport, Status};

/// What `iter` says of a mixed driver that fell back: an entry overflows `f32`, the factors in `f32`
/// failed, or refinement did not converge.
const OVERFLOWED: i32 = -2;
const NOT_FACTORED: i32 = -3;
const NOT_CONVERGED: i32 = -31;

/// `?gesv_`, `?getrf_`, `?posv_` and `?potrf_`.
pub fn plain<T: Entry>(call: &Call, demand: Demand) -> Result<Option<i32>, Error> {
    let work = work(&call.a::<T>(), &call.b(), call.half());
    Backend::serve(work, demand, |backend| factor_and_solve::<T>(backend, call))
}

/// The drivers that refine a solution in `T` with factors in `Single`, or else do as the plain ones.
pub fn mixed<T: Entry<Part = f64>, Single: Entry<Part = f32>>(
    call: &Call,
    demand: Demand,
) -> Result<Option<i32>, Error> {
    let work = Work { is_single: true, ..work(&call.a::<T>(), &call.b(), call.half()) };
    // A makes up to two trips.
    Backend::serve(Work { bytes: 2.0 * work.bytes, ..work }, demand, |backend| {
        let iter = refine::<T, Single>(backend, call)?;
        call.set_iter(iter);
        if iter >= 0 { Ok(0) } else { factor_and_solve::<T>(backend, call) }
    })
}

/// That of factoring `a`, or a `half` of it, and solving for `b`.
pub fn work<T: Entry>(a: &Matrix<T>, b: &Matrix<T>, half: Option<Half>) -> Work {
    let [rows, columns, sides] = [a.height, a.width, b.width].map(|count| count as f64);
    let pivots = rows.min(columns);
    let share = if half.is_some() { 0.5 } else { 1.0 };
    let factoring = share * pivots * pivots * (rows.max(columns) - pivots / 3.0);
    Work {
        operations: (factoring + 2.0 * rows * rows * sides) * (T::PARTS * T::PARTS) as f64,
        bytes: rows * (share * columns + sides) * size_of::<T>() as f64,
        is_single: T::dtype().part() == Dtype::F32,
    }
}

/// The entries of a result, if it has the type and shape that are due.
fn entries<'a, T: Entry>(
    array: Option<&'a Array>,
    matrix: &Matrix<T>,
    layout: Layout,
) -> Result<&'a [T], Error> {
    let array = array.filter(|it| it.dtype() == T::dtype() && it.shape() == matrix.shape(layout));
    let bytes = array.ok_or_else(unexpected)?.bytes();
    Ok(if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) })
}

/// Gives the outcome of factoring the first input, and its `info`.
fn factor(backend: &mut Backend, inputs: Vec<Input>, order: u32) -> Result<(Outcome, i32), Error> {
    let result_bytes = inputs.iter().map(Input::bytes).sum::<usize>() + 4 * order as usize;
    let spec = JobSpec { operation: "lapack".into(), ..JobSpec::default() };
    let outcome = backend.run(Job { spec, inputs, result_bytes })?;
    let info = outcome.report.fields.get("info").and_then(|info| info.parse().ok());
    Ok((outcome, info.ok_or_else(unexpected)?))
}

fn factor_and_solve<T: Entry>(backend: &mut Backend, call: &Call) -> Result<i32, Error> {
    let [a, b, x] = [call.a::<T>(), call.b(), call.x()];
    let layout = call.half().map_or(Layout::Columns, Layout::Packed);
    let mut inputs = vec![Input::new(&a, layout)];
    inputs.extend((b.width > 0).then(|| Input::new(&b, Layout::Columns)));
    let (Outcome { arrays, .. }, info) = factor(backend, inputs, call.order())?;
    let factors = entries(arrays.first(), &a, layout)?;
    let is_solved = info == 0 && b.width > 0;
    let solution = is_solved.then(|| entries(arrays.get(2), &x, Layout::Columns)).transpose()?;
    // Nothing fails from here on.
    call.set_pivots(arrays[1].values());
    a.write(layout, factors);
    solution.inspect(|solution| x.write(Layout::Columns, solution));
    Ok(info)
}

/// Rowband's own solve, with its refinement and its checks.
pub fn solve<T: Entry>(
    backend: &mut Backend,
    a: &Matrix<T>,
    b: &Matrix<T>,
    assume: Assume,
    precision: &str,
) -> Result<Outcome, Error> {
    let parameters = Parameters::default().with("column-major", true).with("assume", assume);
    let mut spec = JobSpec { parameters, ..JobSpec::default() };
    spec.options.set("precision", precision);
    let inputs = vec![Input::new(a, Layout::Columns), Input::new(b, Layout::Rows)];
    let outcome = backend.run(Job { spec, result_bytes: inputs[1].bytes(), inputs })?;
    entries(outcome.arrays.first(), b, Layout::Rows)?;
    Ok(outcome)
}

/// Writes the X of a [`solve`].
pub fn deliver<T: Entry>(outcome: &Outcome, x: &Matrix<T>) -> Result<(), Error> {
    entries(outcome.arrays.first(), x, Layout::Rows).map(|entries| x.write(Layout::Rows, entries))
}

/// Gives `iter`. Unless that is negative, X is written.
fn refine<T: Entry<Part = f64>, Single: Entry<Part = f32>>(
    backend: &mut Backend,
    call: &Call,
) -> Result<i32, Error> {
    let [a, b] = [call.a::<T>(), call.b()];
    let layout = call.half().map_or(Layout::Columns, Layout::Packed);
    if [(a, layout), (b, Layout::Columns)].iter().any(|(matrix, layout)| matrix.overflows(*layout))
    {
        return Ok(OVERFLOWED);
    }
    // The solver keeps its own pivots, which are those of a scaled matrix.
    if call.half().is_none() {
        let swork = call.swork::<Single>();
        swork.round_from(&a);
        let (outcome, info) = factor(backend, vec![Input::new(&swork, layout)], call.order())?;
        if info != 0 {
            return Ok(NOT_FACTORED);
        }
        call.set_pivots(outcome.arrays[1].values());
        swork.write(layout, entries(outcome.arrays.first(), &swork, layout)?);
    }
    let assume = match call.half() {
        None => Assume::General,
        Some(Half::Lower) => Assume::Positive,
        Some(Half::Upper) => Assume::PositiveUpper,
    };
    let outcome = match solve(backend, &a, &b, assume, "mixed") {
        Err(error) if error.status == Status::Singular || error.code == Code::NotFinite => {
            return Ok(NOT_FACTORED);
        }
        outcome => outcome?,
    };
    match outcome.report.solve.as_ref().filter(|solve| has_converged(solve)) {
        Some(solve) => deliver(&outcome, &call.x::<T>()).and(Ok(solve.refinement_steps as i32)),
        None => Ok(NOT_CONVERGED),
    }
}

/// LAPACK's test is ‖r‖ <= sqrt(n) ‖A‖ ‖x‖ roundoffs. Here ‖r‖ is within twice the componentwise
/// error times that product, and a caller's own r has about one roundoff more.
fn has_converged(solve: &SolveReport) -> bool {
    let roundoffs = solve.componentwise_error.unwrap_or(f64::INFINITY) / Dtype::F64.roundoff();
    solve.factors <= Rung::F32 && 2.0 * roundoffs + 1.0 <= (solve.n as f64).sqrt()
}
