//! `librowband_lapack.so`: LAPACK's LU and Cholesky drivers, and the call in `rowband.h`.
//!
//! A `call` of a `routine` goes straight on to the `system`'s LAPACK if it is small. Otherwise the
//! `drivers` copy each `matrix` into a `job`, for the `backend` that the `policy` finds worth it: the
//! `daemon`, or devices in this `process`. They write to the caller's arrays only once there is an
//! answer, so the system can still do a call that fails.

mod backend;
mod call;
mod checked;
mod daemon;
mod drivers;
mod job;
mod matrix;
mod policy;
mod process;
mod routine;
mod system;
mod threads;

use call::{Call, Pointer};
use num_complex::Complex;
use routine::Routine;
use system::Caller;

// A routine has no floating-point argument, so its caller's address can travel as one.
#[cfg(target_arch = "x86_64")]
macro_rules! jump_with_caller {
    ($to:path) => { std::arch::naked_asm!("movq xmm0, [rsp]", "jmp {}", sym $to) };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump_with_caller {
    ($to:path) => { std::arch::naked_asm!("fmov d0, x30", "b {}", sym $to) };
}

/// Exports routines that have the same arguments, each with the driver for its type. After the
/// arguments comes the type of `uplo`'s length, which Fortran takes as one more.
macro_rules! export {
    ($arguments:tt: $($name:ident = $driver:expr),*) => { $(export!(@one $name $arguments $driver);)* };
    (@one $name:ident ($($argument:ident),* $(; $length:ty)?) $driver:expr) => {
        const _: () = {
            static ROUTINE: Routine =
                Routine::new(stringify!($name), &[$(stringify!($argument)),*], $driver);

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                jump_with_caller!(enter)
            }

            /// The slow path is kept out of it, so that the shortcut costs little beside order 1's 55 ns.
            unsafe extern "C-unwind" fn enter($($argument: Pointer,)* caller: f64) {
                let call = Call { $($argument,)* ..Call::EMPTY };
                // SAFETY: they get the caller's own arguments.
                unsafe {
                    match ROUTINE.shortcut(&call, Caller(caller.to_bits() as usize)) {
                        Some(function) => pass_on($($argument,)* function),
                        None => consider($($argument,)* caller),
                    }
                }
            }

            /// A program's `xerbla_` may throw, as Octave's does.
            #[inline(never)]
            unsafe extern "C-unwind" fn consider($($argument: Pointer,)* caller: f64) {
                let call = Call { $($argument,)* ..Call::EMPTY };
                if let Some(function) = ROUTINE.answer(&call, Caller(caller.to_bits() as usize)) {
                    // SAFETY: it gets the caller's own arguments.
                    unsafe { pass_on($($argument,)* function) }
                }
            }

            #[inline(always)]
            unsafe extern "C-unwind" fn pass_on($($argument: Pointer,)* function: usize) {
                type Function = unsafe extern "C-unwind" fn($($argument: Pointer,)* $($length)?);
                // SAFETY: it is another library's routine of this name.
                unsafe {
                    std::mem::transmute::<usize, Function>(function)($($argument,)* $(1 as $length)?)
                }
            }
        };
    };
}

type C32 = Complex<f32>;
type C64 = Complex<f64>;

export!((n, nrhs, a, lda, ipiv, b, ldb, info):
    sgesv_ = drivers::plain::<f32>, dgesv_ = drivers::plain::<f64>,
    cgesv_ = drivers::plain::<C32>, zgesv_ = drivers::plain::<C64>);
export!((m, n, a, lda, ipiv, info):
    sgetrf_ = drivers::plain::<f32>, dgetrf_ = drivers::plain::<f64>,
    cgetrf_ = drivers::plain::<C32>, zgetrf_ = drivers::plain::<C64>);
export!((uplo, n, nrhs, a, lda, b, ldb, info; usize):
    sposv_ = drivers::plain::<f32>, dposv_ = drivers::plain::<f64>,
    cposv_ = drivers::plain::<C32>, zposv_ = drivers::plain::<C64>);
export!((uplo, n, a, lda, info; usize):
    spotrf_ = drivers::plain::<f32>, dpotrf_ = drivers::plain::<f64>,
    cpotrf_ = drivers::plain::<C32>, zpotrf_ = drivers::plain::<C64>);
export!((n, nrhs, a, lda, ipiv, b, ldb, x, ldx, work, swork, iter, info):
    dsgesv_ = drivers::mixed::<f64, f32>);
export!((n, nrhs, a, lda, ipiv, b, ldb, x, ldx, work, swork, rwork, iter, info):
    zcgesv_ = drivers::mixed::<C64, C32>);
export!((uplo, n, nrhs, a, lda, b, ldb, x, ldx, work, swork, iter, info; usize):
    dsposv_ = drivers::mixed::<f64, f32>);
export!((uplo, n, nrhs, a, lda, b, ldb, x, ldx, work, swork, rwork, iter, info; usize):
    zcposv_ = drivers::mixed::<C64, C32>);
