//! Opens lost devices again, after pauses that grow, and tests each before it gets work.

use super::state::{Configured, contained};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options, Precision, Strategy};
use rowband_scheduler::linalg::{Structure, row_sums};
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::routines;
use rowband_scheduler::runtime::Timeouts;
use rowband_setup::config::DeviceConfig;
use rowband_setup::machine::Machine;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// A device that is lost again sooner than this has not really recovered, and its pauses go on growing.
const PROBATION: Duration = Duration::from_secs(10);

/// What is being done for one device.
#[derive(Default)]
pub struct Recovery {
    /// The last one.
    pause: Duration,
    due: Option<Instant>,
    /// A driver may hang as it opens, so each try has a thread.
    attempt: Option<JoinHandle<()>>,
    last_attempt: Option<Instant>,
}

impl Recovery {
    /// Looks at the device, as the event loop does now and then.
    pub fn tend(&mut self, configured: &Arc<Configured>, device: usize) {
        let now = Instant::now();
        if self.attempt.as_ref().is_some_and(|attempt| !attempt.is_finished()) {
            self.last_attempt = Some(now);
            return;
        }
        let Some(loss) = configured.engine.loads().swap_remove(device).loss else {
            if self.last_attempt.is_none_or(|last| now - last > PROBATION) {
                self.pause = Duration::ZERO;
            }
            return;
        };
        let id = configured.engine.devices()[device].id.clone();
        if self.due.is_none() {
            self.pause = (2 * self.pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            self.due = Some(now + self.pause);
            log::warn!("{id} {loss}; it will be opened again in {} s", self.pause.as_secs());
        } else if self.due.take_if(|due| *due <= now).is_some() {
            let configured = configured.clone();
            let attempt = move || match contained(|| reopen(&configured, device)) {
                Ok(()) => log::info!("{id} has passed its self-test, and is at work again"),
                Err(error) => log::warn!("{id} stays out of service: {error}"),
            };
            self.attempt = std::thread::Builder::new().name("recovery".into()).spawn(attempt).ok();
            self.last_attempt = Some(now);
        }
    }
}

fn reopen(
    Configured { config, engine, uuids, .. }: &Configured,
    device: usize,
) -> Result<(), Error> {
    let info = &engine.devices()[device];
    let mut config = config.devices.get(device).cloned().unwrap_or(DeviceConfig::plain(&info.id));
    // An injected fault strikes once.
    config.experimental.faults.clear();
    let machine = Machine::default();
    // Ids shift when a card leaves the bus.
    if let Some((_, uuid)) = uuids.iter().find(|known| known.0.id == info.id)
        && machine.find(&info.id).is_ok_and(|adapter| adapter.uuid != *uuid)
    {
        config.select.clone_from(uuid);
    }
    let open = || machine.open_at(&config, Some(info.rates));
    self_test(&Engine::new(vec![open()?], Timeouts::default()))?;
    engine.replace(device, open()?);
    Ok(())
}

/// Solves a system whose answer is all ones, and which the host judges.
fn self_test(engine: &Engine) -> Result<(), Error> {
    let a = routines::find(Job::SOLVE)?.example_job(200, 1).inputs.remove(0);
    let b = row_sums(&a, Structure::default())?;
    let options =
        Options { strategy: Strategy::Single, precision: Precision::F32, ..Options::default() };
    let outcome = engine.run(&Job::solve(a, b, options), &Arc::default())?;
    let is_right = outcome.arrays[0].to_f64().iter().all(|x| (x - 1.0).abs() < 1e-9);
    // Refinement mends wrong factors, but sound ones need no more than three steps.
    let is_quick = outcome.report.solve.is_some_and(|solve| solve.refinement_steps <= 4);
    match is_right && is_quick && outcome.report.events.is_empty() {
        true => Ok(()),
        false => Err(Error::failed(Code::WrongAnswer, "it got its self-test wrong")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rowband_scheduler::devices::{Cpu, Faulty, Mishap};

    #[test]
    fn the_self_test_fails_a_device_that_flips_bits_or_refuses_work() {
        let test = |faults| {
            let device = Faulty::new(Box::new(Cpu::default()), faults, 1.0);
            self_test(&Engine::new(vec![Box::new(device)], Timeouts::default()))
        };
        test(Vec::new()).unwrap();
        assert!(test(vec![(2, Mishap::Fail)]).is_err());
        assert!(test((0..50).map(|seed| (0, Mishap::Flip(seed))).collect()).is_err());
    }
}
