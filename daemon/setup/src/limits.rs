//! The `daemon` part of a config: who may connect, and the limits that each user is held to.

use serde::Deserialize;
use std::num::NonZeroU32;
use std::time::Duration;

/// See docs/daemon.md for each field.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct DaemonConfig {
    pub group: Option<String>,
    pub highest_priority: i32,
    pub running_jobs: NonZeroU32,
    pub jobs_per_user: NonZeroU32,
    pub connections_per_user: NonZeroU32,
    pub job_mib: Mebibytes,
    pub memory_per_user_mib: Mebibytes,
    pub disk_per_user_mib: Mebibytes,
    pub attempts: NonZeroU32,
    pub retention_seconds: Seconds,
    pub idle_seconds: Seconds,
    pub stall_seconds: Seconds,
    pub drain_seconds: Seconds,
}

impl Default for DaemonConfig {
    fn default() -> Self {
        let count = |value| NonZeroU32::new(value).expect("no default is zero");
        Self {
            group: None,
            highest_priority: 0,
            running_jobs: count(8),
            jobs_per_user: count(1024),
            connections_per_user: count(1024),
            job_mib: Mebibytes(count(128 << 10)),
            memory_per_user_mib: Mebibytes(count(128 << 10)),
            disk_per_user_mib: Mebibytes(count(256 << 10)),
            attempts: count(5),
            retention_seconds: Seconds(count(7 * 24 * 3600)),
            idle_seconds: Seconds(count(60)),
            stall_seconds: Seconds(count(30)),
            drain_seconds: Seconds(count(60)),
        }
    }
}

/// A size that is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Mebibytes(NonZeroU32);

impl Mebibytes {
    /// The same in bytes.
    pub fn bytes(self) -> usize {
        (self.0.get() as usize).saturating_mul(1 << 20)
    }
}

/// A time that is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Seconds(NonZeroU32);

impl Seconds {
    /// The same as a duration.
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.get().into())
    }
}
