//! Gives the members of a batch, whole, to devices or teams that work side by side.

use super::site::{self, Shape};
use crate::job::{Dealing, Strategy};
use crate::report::Error;
use crate::runtime::Context;
use crate::split::{self, Choice};
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};

/// Members that are still to be solved.
type Queue = Mutex<VecDeque<usize>>;

/// Does `work` for each of the `members`, which have this `shape`. Under alternate-frame each device,
/// or each team, takes whole members. Otherwise they go one after another.
pub fn run(
    context: &mut Context,
    shape: Shape,
    members: &[usize],
    work: impl Fn(&mut Context, usize) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let next = |context: &mut Context, queue: &Queue| {
        let Some(index) = queue.lock().pop_front() else { return Ok::<_, Error>(false) };
        context.label_frame(index);
        work(context, index).inspect_err(|_| queue.lock().push_front(index)).map(|()| true)
    };
    let common = Mutex::new(VecDeque::from_iter(members.iter().copied()));
    let choice = choose(context, shape, members.len());
    let (teams, queues) =
        choice.as_ref().map(|it| deal(context, &it.devices, &common)).unwrap_or_default();
    if !teams.is_empty() {
        let paces = Mutex::new(BTreeMap::new());
        // What a team cannot do stays in its queue, for the others or for a final error.
        context.side_by_side(&teams, |team, own| {
            loop {
                let is_dealt = !queues[team].lock().is_empty();
                let left = common.lock().len();
                let started = own.now();
                if !is_dealt && would_lag(&paces.lock(), team, left)
                    || !matches!(
                        next(own, if is_dealt { &queues[team] } else { &common }),
                        Ok(true)
                    )
                {
                    return;
                }
                paces.lock().insert(team, (own.now() - started).as_secs_f64());
            }
        });
    }
    for queue in queues.iter().chain([&common]) {
        while next(context, queue)? {}
    }
    choice.inspect(|choice| choice.report(&mut context.report));
    Ok(())
}

/// The devices that are to take whole members, if the options ask for that or it promises most.
fn choose(context: &Context, shape: Shape, count: usize) -> Option<Choice> {
    let Context { options, usable, .. } = context;
    let strategy = options.strategy_or(Strategy::Afr);
    if strategy == Strategy::Afr {
        return Some(Choice { devices: usable.clone(), strategy, reason: "as asked".into() });
    } else if strategy != Strategy::Auto || usable.len().min(count) < 2 {
        return None;
    }
    let alone = |&device: &usize| {
        let mut own = context.clone();
        own.usable = vec![device];
        (device, site::estimate(&own, shape))
    };
    let alone = BTreeMap::from_iter(usable.iter().map(alone));
    let seconds = |team: &[usize]| {
        Some(makespan(&team.iter().map(|device| alone[device]).collect::<Option<Vec<_>>>()?, count))
    };
    let choice = split::choose(context.devices(), usable, strategy, Strategy::Afr, seconds);
    let in_turn = count as f64 * site::estimate(context, shape)?;
    (choice.devices.len() > 1 && seconds(&choice.devices)? < in_turn).then_some(choice)
}

/// The least time for `count` members, on devices that take so many `seconds` for each.
fn makespan(seconds: &[f64], count: usize) -> f64 {
    let even = count as f64 / seconds.iter().map(|each| each.recip()).sum::<f64>();
    let ends = seconds.iter().map(|each| (even / each).ceil() * each);
    let is_enough = |&end: &f64| {
        seconds.iter().map(|each| (end / each + 1e-6) as usize).sum::<usize>() >= count
    };
    ends.filter(is_enough).fold(f64::INFINITY, f64::min)
}

/// Whether the faster teams would be through with all that is `left` before `team` had done one more.
/// `paces` has the seconds that each took for its last, and each is half-way through another.
fn would_lag(paces: &BTreeMap<usize, f64>, team: usize, left: usize) -> bool {
    paces.get(&team).is_some_and(|&own| {
        let faster = paces.values().filter(|&&other| other < own);
        faster.map(|other| (own / other - 0.5).floor()).sum::<f64>() >= left as f64
    })
}

/// Gives the teams, and takes from `members` those that are fixed in advance for each.
fn deal(context: &Context, devices: &[usize], members: &Queue) -> (Vec<Vec<usize>>, Vec<Queue>) {
    let Context { options, assignment, .. } = context;
    let mut members = members.lock();
    let is_fixed = options.dealing == Dealing::RoundRobin || options.assigning_field().is_some();
    let count = if is_fixed { members.len() } else { members.len().min(devices.len()) };
    let (teams, turns): (_, Vec<_>) = if options.teams.is_some() {
        let teams = assignment.teams(devices);
        let turns = (0..teams.len()).cycle().take(count).collect();
        (teams, turns)
    } else {
        let place = |owner| devices.iter().position(|&device| device == owner);
        let turns = assignment.deal(count, devices).into_iter().filter_map(place).collect();
        (devices.iter().map(|&device| vec![device]).collect(), turns)
    };
    let mut queues = Vec::from_iter(teams.iter().map(|_| Queue::default()));
    turns.into_iter().for_each(|team| queues[team].get_mut().extend(members.pop_front()));
    (teams, queues)
}
