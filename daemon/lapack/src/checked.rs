//! The call that `rowband.h` declares.

use crate::backend::Backend;
use crate::call::Pointer;
use crate::drivers;
use crate::matrix::{Entry, Matrix};
use crate::policy::Demand;
use num_complex::Complex;
use rowband_scheduler::linalg::Assume;
use rowband_scheduler::report::{Error, Report};
use std::ffi::c_int;

/// `rowband_report`.
#[repr(C)]
struct Summary {
    backward_error: f64,
    rcond: f64,
    error_bound: f64,
    message: [u8; 256],
}

impl Summary {
    fn of(result: &Result<Report, Error>) -> Self {
        let (solve, text) = match result {
            Ok(report) => (report.solve.as_ref(), report.warnings.join("; ")),
            Err(error) => (None, error.to_string()),
        };
        let [backward_error, rcond, error_bound] =
            solve.map_or([f64::NAN; 3], |it| [it.backward_error, it.rcond, it.error_bound]);
        let mut message = [0; 256];
        let length = (0..message.len()).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        message[..length].copy_from_slice(&text.as_bytes()[..length]);
        Self { backward_error, rcond, error_bound, message }
    }
}

/// One of the arrays, as it is passed.
struct Argument {
    name: char,
    start: Pointer,
    height: i64,
    width: i64,
    leading: i64,
}

impl Argument {
    /// # Safety
    ///
    /// That of [`Matrix::new`], unless the sizes are impossible or the address is null.
    unsafe fn matrix<T: Entry>(&self) -> Result<Matrix<T>, Error> {
        let Self { name, start, height, width, leading } = *self;
        let bytes = leading.checked_mul(width).and_then(|it| it.checked_mul(size_of::<T>() as i64));
        let why = if height < 0 || width < 0 || bytes.is_none() {
            "has an impossible size"
        } else if leading < height {
            "has a leading dimension under n"
        } else if start.is_null() && height > 0 && width > 0 {
            "is NULL"
        } else {
            let [height, width, leading] = [height, width, leading].map(|it| it as usize);
            // SAFETY: as the caller promises.
            return Ok(unsafe { Matrix::new(start.cast(), height, width, leading) });
        };
        Err(Error::bad_input(format!("{name} {why}")))
    }
}

/// # Safety
///
/// That of [`Argument::matrix`].
unsafe fn solve<T: Entry>([a, b, x]: [Argument; 3]) -> Result<Report, Error> {
    // SAFETY: as the caller promises.
    let [a, b, x] = &unsafe { [a.matrix::<T>()?, b.matrix()?, x.matrix()?] };
    let task = |backend: &mut Backend| {
        let outcome = drivers::solve(backend, a, b, Assume::Auto, "auto")?;
        drivers::deliver(&outcome, x).and(Ok(outcome.report))
    };
    let report = Backend::serve(drivers::work(a, b, None), Demand::Always, task)?;
    Ok(report.expect("it was demanded"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rowband_solve(
    dtype: c_int,
    n: i64,
    nrhs: i64,
    a: Pointer,
    lda: i64,
    b: Pointer,
    ldb: i64,
    x: Pointer,
    ldx: i64,
    summary: *mut Summary,
) -> c_int {
    let arguments = [('A', a, n, lda), ('B', b, nrhs, ldb), ('X', x, nrhs, ldx)]
        .map(|(name, start, width, leading)| Argument { name, start, height: n, width, leading });
    let solvers = [solve::<f32>, solve::<f64>, solve::<Complex<f32>>, solve::<Complex<f64>>];
    let result = match solvers.get(dtype as usize) {
        // SAFETY: the header's contract promises as much.
        Some(solve) => unsafe { solve(arguments) },
        None => Err(Error::bad_input(format!("there is no type {dtype}"))),
    };
    if !summary.is_null() {
        // SAFETY: the same.
        unsafe { summary.write(Summary::of(&result)) };
    }
    result.map_or_else(|error| error.status, |report| report.status).exit_code().into()
}
