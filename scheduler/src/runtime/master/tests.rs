//! Whose list goes next, on a clock that the tests move.

use super::*;
use rowband_core::internal::layout::BufferId;
use rowband_core::internal::list::Command;

fn submit(master: &mut Master, plan: PlanId, seconds: f64) {
    let submission = Submission {
        awaited: Vec::new(),
        list: List::default(),
        needs: Vec::new(),
        phase: Phase::Compute,
        label: Label::default(),
        work: 0.0,
        seconds,
    };
    master.submit(plan, Lane::compute(0), submission);
}

#[test]
fn plans_take_turns_by_time() {
    let mut master = Master::new(1);
    for (lists, seconds) in [(3, 2.0 * TURN), (5, 0.4 * TURN), (2, 0.1 * TURN)] {
        let plan = master.open(0, Owner::default());
        (0..lists).for_each(|_| submit(&mut master, plan, seconds));
    }
    let mut order = Vec::new();
    while master.start(Lane::compute(0), Duration::ZERO).is_some() {
        order.push(master.queues[0].last_served);
        master.finish(Lane::compute(0), Ok(Timing::default()), Duration::ZERO);
    }
    assert_eq!(order, [1, 2, 2, 2, 3, 3, 1, 2, 2, 1]);
}

/// The shares of 20 s for a user with four plans of lists of 100 ms, and for one whose lists take
/// `length` µs, and each come `pause` µs after the last has ended.
fn shares(length: u64, pause: u64) -> [f64; 2] {
    const TICK: Duration = Duration::from_micros(50);
    let mut master = Master::new(1);
    for _ in 0..4 {
        let plan = master.open(0, Owner { job: 0, user: 0 });
        (0..200).for_each(|_| submit(&mut master, plan, 0.1));
    }
    let short = master.open(0, Owner { job: 0, user: 1 });
    let lengths = [100_000, length].map(Duration::from_micros);
    let mut next = Some(Duration::ZERO);
    let mut shares = [0.0; 2];
    for now in (0..400_000).map(|ticks| TICK * ticks) {
        let Queue { running, since, .. } = &master.queues[0];
        if let Some(user) = running.front().and_then(|it| it.user).map(|it| it as usize) {
            shares[user] += 1.0 / 400_000.0;
            if now >= *since + lengths[user] {
                master.finish(Lane::compute(0), Ok(Timing::default()), now);
                next = next.or((user == 1).then(|| now + Duration::from_micros(pause)));
            }
        }
        if next.take_if(|next| *next <= now).is_some() {
            submit(&mut master, short, 1e-3);
        }
        while master.start(Lane::compute(0), now).is_some() {}
    }
    shares
}

#[test]
fn a_user_of_short_lists_gets_as_much_as_one_of_long_lists() {
    let [long, short] = shares(1000, 100);
    assert!((0.48..0.52).contains(&long) && short > 0.44, "{long}, {short}");
}

#[test]
fn a_user_who_mostly_thinks_holds_a_device_for_no_more_than_half_its_time() {
    assert!(shares(50, 1500)[0] > 0.48);
    assert!(shares(50, 10_000)[0] > 0.95);
}

#[test]
fn a_closed_plan_s_buffers_are_freed_only_once_its_transfer_has_landed() {
    let [compute, transfer] = Lane::both(0);
    let mut master = Master::new(1);
    let plan = master.open(0, Owner::default());
    submit(&mut master, plan, 1e-3);
    let upload = master.plan(plan).lanes[compute].queued.pop_front().unwrap();
    master.submit(plan, transfer, upload);
    assert!(master.start(transfer, Duration::ZERO).is_some());
    let commands = vec![Command::Free(BufferId { device: 0, serial: 0 })];
    master.close(plan, vec![List { commands, is_profiled: false }]);
    assert!(master.start(compute, Duration::ZERO).is_none());
    master.finish(transfer, Ok(Timing::default()), Duration::ZERO);
    assert!(master.start(compute, Duration::ZERO).is_some());
}
