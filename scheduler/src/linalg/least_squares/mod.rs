//! Least squares: the X of least norm among those that bring A X nearest to B.
//!
//! A `problem` has A as a real matrix T that is at least as tall as wide. Small ones go to Householder's
//! method on the host. The rest go to the devices, in `slabs` of rows, for the method of `gram`.
//! Either may end with a `triangle`, whose singular values decide the rank. The `solved` problem is
//! then checked against A itself.

mod gram;
mod layout;
mod polish;
mod problem;
mod slabs;
mod solved;
mod triangle;

use super::householder::Householder;
use super::problem::promote;
use super::rhs::Rhs;
use super::small;
use super::solution::{Grade, Subject};
use crate::host::HostBuffer;
use crate::report::{Code, Error, Method, Rung};
use crate::runtime::{Context, Halt};
use faer::Mat;
use problem::Problem;
pub use problem::{FitOptions, check_fit};
use rowband_core::internal::accuracy::{Quality, Standard, scale};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::form::Form;
use solved::{Solved, squared_norms};

/// The most entries of A, times its shorter side, for which no device is worth waking: Householder's
/// method takes about 1 ms for them.
const TINY_WORK: usize = 1 << 21;

/// Gives X, and the squared norm of each residual.
pub fn fit(
    context: &mut Context,
    a: &Array,
    b: &Array,
    options: FitOptions,
) -> Result<[Array; 2], Error> {
    let [rows, columns, sides] = check_fit(a.shape(), b.shape())?;
    let b = promote(b, a.dtype());
    let x_shape = [&[columns], &b.shape()[1..]].concat();
    let bytes = b.dtype().bytes_in(&x_shape).unwrap_or(usize::MAX);
    context.check_result(bytes.saturating_add(sides.saturating_mul(size_of::<f64>())))?;
    let mut x = HostBuffer::new(bytes)?;
    let mut residuals = HostBuffer::new(sides.saturating_mul(size_of::<f64>()))?;

    // A complex right-hand side of a real matrix counts as two.
    let form = Form { is_complex: a.dtype().is_complex(), ..Form::default() };
    let part = b.dtype().part();
    let each = b.dtype().size() / part.size() / form.parts();
    let rhs = Rhs {
        values: b.view(0, part, &[b.byte_len() / part.size()]),
        order: rows * form.parts(),
        width: sides * each,
        form,
        standard: Standard::new(rows.max(columns), part),
        dtype: b.dtype(),
        member: None,
        landing: None.into(),
    };
    rhs.check()?;

    let mut grade = Grade { method: Method::Qr, ..Grade::PERFECT };
    let mut rank = 0;
    let mut singular_values = Vec::new();
    if rows > 0 {
        let mut problem = Problem::new(a, &rhs, options)?;
        let solved;
        (solved, grade) = solve(context, &mut problem)?;
        let shifts = &problem.b_exponents;
        rhs.scatter(&mut x, &Vec::from_iter(0..rhs.width), |side, row| {
            scale(solved.x[(row, side)], shifts[side] - problem.exponent)
        });
        for (side, (&misfit, shift)) in
            solved.misfits.iter().zip(shifts).enumerate().take(rhs.width)
        {
            residuals.values_mut::<f64>()[side / each] += scale(misfit, 2 * shift);
        }
        // Entries under the least normal number are rounded to multiples of the least of all.
        let least = if part == Dtype::F32 { f32::from_bits(1).into() } else { f64::from_bits(1) };
        let sizes = solved.x.col_iter().map(|x| x.norm_max()).zip(shifts).filter(|it| it.0 > 0.0);
        let lost = |(size, shift)| (least / scale(size, shift - problem.exponent)).min(1.0);
        grade.quality.error_bound += sizes.map(lost).fold(0.0, f64::max);
        rank = solved.rank / form.parts();
        let values = solved.singular_values.iter().step_by(form.parts());
        singular_values.extend(values.map(|&value| scale(value, problem.exponent)));
    }

    let x = x.into_array(b.dtype(), &x_shape);
    if x.to_f64().iter().any(|entry| entry.is_infinite()) {
        return Err(Error::failed(Code::OutOfRange, "the answer overflows its type"));
    }
    let report = grade.report(&mut context.report, Subject::Fit, columns);
    report.rank = Some(rank);
    report.singular_values = options.lists_singular_values.then_some(singular_values);
    Ok([x, residuals.into_array(Dtype::F64, &[sides]).with_precision(part)])
}

fn solve(context: &mut Context, problem: &mut Problem) -> Result<(Solved, Grade), Error> {
    let (long, short) = problem.shape;
    let is_tiny = (long * short).saturating_mul(short) <= TINY_WORK && small::is_allowed(context);
    let mut rung = Rung::F64;
    if is_tiny || short == 0 {
        context.report.reason = small::REASON.into();
    } else if let Some(found) = on_devices(context, problem)? {
        return Ok(found);
    } else if context.is_simulated() {
        return Err(Error::failed(Code::NoMemory, "A and its factor do not fit on the devices"));
    } else {
        rung = Rung::Robust;
        let why = "the devices' factors would not do, so Householder's were made on the host";
        context.note("fell_back", why.into());
    }
    problem.survey()?;
    let solved = on_host(context, problem)?;
    let why = "no method reached the backward error that is promised";
    let quality = solved.check(problem).ok_or_else(|| Error::failed(Code::Inaccurate, why))?;
    Ok((solved, Grade { method: Method::Qr, rung, quality }))
}

fn on_devices(context: &mut Context, problem: &Problem) -> Result<Option<(Solved, Grade)>, Error> {
    loop {
        match gram::solve(context, problem) {
            Ok(None) => return Ok(None),
            Ok(Some((solved, method))) => {
                let quality = if context.is_simulated() {
                    Some(Quality::PERFECT)
                } else {
                    solved.check(problem)
                };
                return Ok(
                    quality.map(|quality| (solved, Grade { method, rung: Rung::F64, quality }))
                );
            }
            Err(Halt::Fault(fault)) => context.survive(fault)?,
            Err(Halt::Error(error)) => return Err(error),
        }
    }
}

fn on_host(context: &Context, problem: &Problem) -> Result<Solved, Error> {
    let (long, short) = problem.shape;
    let qr = Householder::<f64>::new(problem.by_columns()?, long, || context.check_cancel())?;
    let mut r = Mat::zeros(short, short);
    r.copy_from_triangular_upper(qr.r());
    let mut solved = if problem.is_wide {
        // A = R' Q', so x = Q y, where y fits R' y = b.
        let mut solved = triangle::solve(problem, r.as_ref(), problem.b(), false)?;
        solved.x.resize_with(long, solved.x.ncols(), |_, _| 0.0);
        qr.apply(solved.x.as_mut(), false);
        solved
    } else {
        // A = Q R, so x fits R x = the head of Q' b. The tail is out of reach.
        let mut turned = problem.b().to_owned();
        qr.apply(turned.as_mut(), true);
        let (head, tail) = turned.split_at_row(short);
        triangle::solve(problem, r.as_ref(), head, true)?.missing(squared_norms(tail))
    };
    polish::polish(problem, r.as_ref(), &mut solved);
    Ok(solved)
}
