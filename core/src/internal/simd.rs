//! Vector instructions beyond those that every processor of a family has.

/// Evaluates an expression with the widest ones that this processor has. They reach only the
/// functions that are inlined into it.
macro_rules! vectorised {
    ($work:expr) => {
        $crate::internal::simd::dispatch(
            #[inline(always)]
            || $work,
        )
    };
}

pub(crate) use vectorised;

/// A closure that is not known to be `FnOnce` would be called through a shim that is not inlined.
#[inline(always)]
pub fn dispatch<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}
