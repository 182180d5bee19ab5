//! Shares one device's time evenly among the users who want it.
//!
//! The user who has had least goes next. Short jobs leave small gaps while their planners think, and a
//! long list in each would undo that. So the device is held a moment for a user who is behind.

use std::collections::BTreeMap;
use std::time::Duration;

/// The most by which a user can be behind, so that time away is not saved up. It is a few of the
/// longest lists, which are a CPU's.
const MOST_CREDIT: Duration = Duration::from_millis(500);

/// The lead that a user may have without giving way: a turn, as among one user's plans.
const SLACK: Duration = Duration::from_millis(2);

/// How long a device is held. A planner that has heard of one list records the next within this.
const GRACE: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Account {
    /// Its lists' time, and the time that the device stood idle for it.
    used: Duration,
    running: usize,
    priority: i32,
    last_end: Duration,
    is_held_for: bool,
}

#[derive(Default)]
pub struct Shares {
    accounts: BTreeMap<u32, Account>,
    last_served: u32,
    /// When a hold that keeps some user waiting ends. The master clears it before it chooses.
    pub held_until: Option<Duration>,
}

impl Shares {
    /// The least that anyone counts as having had.
    fn floor(&self) -> Duration {
        let most = self.accounts.values().map(|account| account.used).max();
        most.unwrap_or_default().saturating_sub(MOST_CREDIT)
    }

    /// Whose list to start, among the users who have one `ready` at this `priority`.
    pub fn choose(
        &mut self,
        ready: impl Iterator<Item = u32>,
        priority: i32,
        now: Duration,
    ) -> Option<u32> {
        let floor = self.floor();
        let used = |user| self.accounts.get(&user).map_or(floor, |it| it.used.max(floor));
        let handicap = |user| if user == self.last_served { Duration::ZERO } else { SLACK };
        let user = ready.min_by_key(|&user| used(user) + handicap(user))?;
        let own = used(user);
        let is_owed =
            |it: &&mut Account| it.used.max(floor) + SLACK < own && it.priority >= priority;
        for account in self.accounts.values_mut().filter(is_owed) {
            let until = if account.running > 0 { now } else { account.last_end } + GRACE;
            if now < until {
                account.is_held_for = true;
                self.held_until = self.held_until.max(Some(until));
            }
        }
        self.held_until.is_none().then_some(user)
    }

    pub fn start(&mut self, user: u32, priority: i32, now: Duration) {
        let floor = self.floor();
        let account = self.accounts.entry(user).or_default();
        account.used = account.used.max(floor);
        if std::mem::take(&mut account.is_held_for) && account.running == 0 {
            account.used += GRACE.min(now.saturating_sub(account.last_end));
        }
        account.running += 1;
        account.priority = priority;
        self.last_served = user;
    }

    pub fn finish(&mut self, user: u32, time: Duration, now: Duration) {
        let account = self.accounts.entry(user).or_default();
        account.running -= 1;
        account.used += time;
        account.last_end = now;
    }
}
