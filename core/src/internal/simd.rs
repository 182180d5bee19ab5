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

/// How many bytes ahead of a long pass to [`prefetch`].
pub const AHEAD: usize = 8192;

/// Asks for what lies at any `address` to be brought near. A core that only reads in order leaves much
/// of the memory's speed unused.
#[inline(always)]
pub fn prefetch<T>(#[allow(unused_variables)] address: *const T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        sse._mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}
