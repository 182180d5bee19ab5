//! The config's limits and admins, by the ids of the users that it names.

use nix::unistd::User;
use rowband_client::message::PRIORITIES;
use rowband_scheduler::job::Options;
use rowband_scheduler::report::Error;
use rowband_setup::limits::DaemonConfig;
use std::collections::BTreeMap;

pub struct Policy {
    pub general: DaemonConfig,
    by_user: BTreeMap<u32, DaemonConfig>,
    admins: Vec<u32>,
    owner: u32,
}

/// A user's id, from a name or a number.
fn user_id(user: &str) -> Result<u32, Error> {
    let by_name = || Some(User::from_name(user).ok()??.uid.as_raw());
    let id = user.parse().ok().or_else(by_name);
    id.ok_or_else(|| Error::bad_input(format!("there is no user {user:?}")))
}

impl Policy {
    pub fn new(general: &DaemonConfig) -> Result<Self, Error> {
        let by_user =
            general.users.iter().map(|(name, own)| Ok((user_id(name)?, own.over(general))));
        Ok(Self {
            general: general.clone(),
            by_user: by_user.collect::<Result<_, Error>>()?,
            admins: general.admins.iter().map(|name| user_id(name)).collect::<Result<_, _>>()?,
            owner: rustix::process::geteuid().as_raw(),
        })
    }

    pub fn of(&self, user: u32) -> &DaemonConfig {
        self.by_user.get(&user).unwrap_or(&self.general)
    }

    pub fn is_admin(&self, user: u32) -> bool {
        user == 0 || user == self.owner || self.admins.contains(&user)
    }

    /// The time limit of a job that asks for none.
    pub fn time_limit(&self, user: u32) -> Option<f64> {
        let DaemonConfig { time_limit_seconds, most_time_limit_seconds, .. } = *self.of(user);
        [time_limit_seconds, most_time_limit_seconds].into_iter().flatten().reduce(f64::min)
    }

    /// Refuses a priority or a time limit that the user may not ask for.
    pub fn check(&self, user: u32, options: &Options) -> Result<(), Error> {
        let Options { priority, time_limit, .. } = *options;
        let (lowest, mut highest) = PRIORITIES.into_inner();
        if user != 0 && user != self.owner {
            highest = self.of(user).highest_priority.clamp(0, highest);
        }
        let why = match time_limit.zip(self.of(user).most_time_limit_seconds) {
            _ if !(lowest..=highest).contains(&priority) => {
                format!("you may use priorities from {lowest} to {highest}, not {priority}")
            }
            Some((asked, most)) if asked > most => {
                format!("you may use time limits of up to {most} s, not {asked}")
            }
            _ => return Ok(()),
        };
        Err(Error::bad_input(why))
    }
}
