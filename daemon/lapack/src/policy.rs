//! Whether Rowband should be faster than the system's LAPACK. docs/lapack.md has the measurements.

use crate::threads;

/// No smaller order repays its trip to a GPU, so it is passed on without another thought.
pub const LEAST_ORDER: u32 = 2048;

/// The operations a second in `f64` that a good LAPACK reaches on each core. OpenBLAS had from 2.3e10
/// to 4.6e10 at order 16384, and less at smaller ones.
const CORE_RATE: f64 = 4e10;

/// The seconds that any call takes, and those for each byte of its arrays: on their way to a GPU and
/// back, through pages that are fresh.
const CALL_SECONDS: f64 = 0.07;
const BYTE_SECONDS: f64 = 5e-10;

/// The part of a GPU's rate in products that a factorisation reaches.
const EFFICIENCY: f64 = 0.5;

/// The seconds to load a driver, open a GPU and compile shaders for it, and the same if it has yet to be
/// tested or calibrated.
pub const OPENING_SECONDS: f64 = 1.5;
pub const FIRST_OPENING_SECONDS: f64 = 7.5;

/// The part of a program's time that may be risked on such a start.
const STAKE: f64 = 0.08;

/// The order in `ROWBAND_LAPACK_MIN`.
pub fn stated_order() -> Option<u32> {
    let order: u64 = std::env::var("ROWBAND_LAPACK_MIN").ok()?.trim().parse().ok()?;
    Some(order.try_into().unwrap_or(u32::MAX))
}

/// When Rowband is to do a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    Always,
    IfFaster,
}

/// The size of a call.
#[derive(Clone, Copy)]
pub struct Work {
    pub operations: f64,
    pub bytes: f64,
    /// Whether the system would do it in `f32`, at twice the rate.
    pub is_single: bool,
}

impl Work {
    pub fn system_seconds(self) -> f64 {
        let rate = CORE_RATE * threads::cores() as f64;
        self.operations / if self.is_single { 2.0 * rate } else { rate }
    }

    /// The seconds that a GPU with this `rate` in `f64` products saves, which may be negative.
    pub fn saving(self, rate: f64) -> f64 {
        let seconds =
            CALL_SECONDS + BYTE_SECONDS * self.bytes + self.operations / EFFICIENCY / rate;
        self.system_seconds() - seconds
    }

    /// Whether a start of so many `seconds` is repaid by this call, or is small beside the time that
    /// the system has `spent` on earlier ones.
    pub fn affords(self, seconds: f64, rate: f64, spent: f64) -> bool {
        let saving = self.saving(rate);
        saving > seconds || (saving > 0.0 && STAKE * spent > seconds)
    }
}
