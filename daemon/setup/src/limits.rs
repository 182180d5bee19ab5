//! The `daemon` part of a config: who may connect, and the limits that each user is held to.

use rowband_scheduler::job::time_limit;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

/// See docs/daemon.md for each field.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct DaemonConfig {
    pub group: Option<String>,
    pub admins: Vec<String>,
    pub users: BTreeMap<String, UserLimits>,
    pub highest_priority: i32,
    pub running_jobs: NonZeroU32,
    pub jobs_per_user: NonZeroU32,
    pub connections_per_user: NonZeroU32,
    pub job_mib: Mebibytes,
    pub memory_per_user_mib: Mebibytes,
    pub disk_per_user_mib: Mebibytes,
    #[serde(deserialize_with = "time_limit")]
    pub time_limit_seconds: Option<f64>,
    #[serde(deserialize_with = "time_limit")]
    pub most_time_limit_seconds: Option<f64>,
    pub history_jobs: NonZeroU32,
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
            admins: Vec::new(),
            users: BTreeMap::new(),
            highest_priority: 0,
            running_jobs: count(8),
            jobs_per_user: count(1024),
            connections_per_user: count(1024),
            job_mib: Mebibytes(count(128 << 10)),
            memory_per_user_mib: Mebibytes(count(128 << 10)),
            disk_per_user_mib: Mebibytes(count(256 << 10)),
            time_limit_seconds: None,
            most_time_limit_seconds: None,
            history_jobs: count(10_000),
            attempts: count(5),
            retention_seconds: Seconds(count(7 * 24 * 3600)),
            idle_seconds: Seconds(count(60)),
            stall_seconds: Seconds(count(30)),
            drain_seconds: Seconds(count(60)),
        }
    }
}

/// The fields of [`DaemonConfig`] in which one user can differ from the rest.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserLimits {
    highest_priority: Option<i32>,
    running_jobs: Option<NonZeroU32>,
    jobs_per_user: Option<NonZeroU32>,
    connections_per_user: Option<NonZeroU32>,
    job_mib: Option<Mebibytes>,
    memory_per_user_mib: Option<Mebibytes>,
    disk_per_user_mib: Option<Mebibytes>,
    #[serde(deserialize_with = "time_limit")]
    time_limit_seconds: Option<f64>,
    #[serde(deserialize_with = "time_limit")]
    most_time_limit_seconds: Option<f64>,
}

impl UserLimits {
    /// All the limits of that user.
    pub fn over(&self, all: &DaemonConfig) -> DaemonConfig {
        DaemonConfig {
            highest_priority: self.highest_priority.unwrap_or(all.highest_priority),
            running_jobs: self.running_jobs.unwrap_or(all.running_jobs),
            jobs_per_user: self.jobs_per_user.unwrap_or(all.jobs_per_user),
            connections_per_user: self.connections_per_user.unwrap_or(all.connections_per_user),
            job_mib: self.job_mib.unwrap_or(all.job_mib),
            memory_per_user_mib: self.memory_per_user_mib.unwrap_or(all.memory_per_user_mib),
            disk_per_user_mib: self.disk_per_user_mib.unwrap_or(all.disk_per_user_mib),
            time_limit_seconds: self.time_limit_seconds.or(all.time_limit_seconds),
            most_time_limit_seconds: self.most_time_limit_seconds.or(all.most_time_limit_seconds),
            users: BTreeMap::new(),
            ..all.clone()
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
