//! The clients of a soak. Each does seeded things, well or badly, and checks what it is told.

use rowband_client::client::{Client, unexpected};
use rowband_client::message::{JobSpec, Reply, Request};
use rowband_core::internal::array::Array;
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::random::Random;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::Job;
use rowband_scheduler::report::{Code, Error, Outcome};
use rowband_scheduler::routines::{self, ROUTINES};
use rowband_scheduler::runtime::Timeouts;
use rowband_setup::machine;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

const CLIENTS: u64 = 4;

/// The parameters of a search that would take years.
const ENDLESS: [(&str, &str); 3] = [
    ("digest", "00000000000000000000000000000000"),
    ("alphabet", "abcdefghijklmnopqrstuvwxyz"),
    ("max-length", "11"),
];

/// How often each thing was done.
pub type Tally = BTreeMap<&'static str, usize>;

/// A job, and what it gives in this process.
struct Known {
    job: Job,
    expected: Outcome,
}

pub struct Clients<'a> {
    socket: &'a Path,
    known: Vec<Known>,
}

pub fn system(error: impl ToString) -> Error {
    Error::failed(Code::System, error).context("the soak cannot go on")
}

fn wrong(why: impl ToString) -> Error {
    Error::failed(Code::WrongAnswer, why)
}

impl Known {
    fn check(&self, found: &Outcome) -> Result<(), Error> {
        let tolerance = routines::find(&self.job.operation)?.tolerance;
        let agrees = |(found, expected): (&Array, &Array)| {
            let values = expected.to_f64();
            let most = tolerance * values.iter().fold(0.0, |most, value| value.abs().max(most));
            found.shape() == expected.shape()
                && found.to_f64().iter().zip(values).all(|(found, it)| (found - it).abs() <= most)
        };
        let Outcome { arrays, report, .. } = &self.expected;
        let is_right = found.arrays.len() == arrays.len()
            && found.arrays.iter().zip(arrays).all(agrees)
            && found.report.status == report.status;
        if is_right {
            Ok(())
        } else {
            Err(wrong(format!("{} gave a wrong answer", self.job.operation)))
        }
    }
}

/// Requires that a job ended with this `code`.
fn ends_with(code: Code, result: Result<Outcome, Error>) -> Result<(), Error> {
    match result {
        Err(error) if error.code == code => Ok(()),
        Err(error) => Err(error),
        Ok(_) => Err(wrong(format!("a job that should have ended with {code} has an answer"))),
    }
}

fn detach(client: &mut Client, spec: JobSpec, inputs: &[Array]) -> Result<u64, Error> {
    match client.exchange(&Request::Detach(spec), inputs, |_| ())?.0 {
        Reply::Stored { id } => Ok(id),
        _ => Err(unexpected()),
    }
}

impl<'a> Clients<'a> {
    pub fn new(socket: &'a Path) -> Result<Self, Error> {
        let engine = Engine::new(vec![Box::new(machine::cpu())], Timeouts::default());
        let solver = routines::find(Job::SOLVE)?;
        let solves = [3, 100, 300, 700].map(|order| solver.example_job(order, 2));
        let others = ROUTINES.iter().flat_map(|it| [8, 24].map(|size| it.example_job(size, 1)));
        let known = |job| Ok(Known { expected: engine.run(&job, &Arc::default())?, job });
        let known = solves.into_iter().chain(others).map(known).collect::<Result<_, Error>>()?;
        Ok(Self { socket, known })
    }

    /// Has them all work for some `time`.
    pub fn work(&self, seed: u64, time: Duration, tally: &mut Tally) -> Result<(), Error> {
        let end = Instant::now() + time;
        let client = |index| {
            let mut random = Random::new(seed * CLIENTS + index);
            let mut deeds = Vec::new();
            while Instant::now() < end {
                deeds.push(self.act(&mut random)?);
            }
            Ok::<_, Error>(deeds)
        };
        std::thread::scope(|scope| {
            let clients =
                Vec::from_iter((0..CLIENTS).map(|index| scope.spawn(move || client(index))));
            for client in clients {
                let deeds = client.join().expect("a client does not panic")?;
                deeds.into_iter().for_each(|deed| *tally.entry(deed).or_default() += 1);
            }
            Ok(())
        })
    }

    /// Does one thing on a new connection, and names it.
    fn act(&self, random: &mut Random) -> Result<&'static str, Error> {
        let client = &mut Client::connect(Some(self.socket))?;
        let known = &self.known[random.below(self.known.len())];
        let Job { operation, parameters, inputs, .. } = known.job.clone();
        let mut spec = JobSpec { operation, parameters, ..JobSpec::default() };
        spec.options.set("strategy", ["auto", "sfr", "afr"][random.below(3)]);
        let moment = Duration::from_millis(random.below(30) as u64);
        let parameters = ENDLESS.iter().fold(Parameters::default(), |all, it| all.with(it.0, it.1));
        let mut endless = JobSpec { operation: "md5".into(), parameters, ..spec.clone() };
        Ok(match random.below(40) {
            0 => self.be_killed(moment).map(|()| "clients_killed").map_err(system)?,
            1 => {
                let id = detach(client, endless, &[])?;
                std::thread::sleep(moment);
                client.ask(&Request::Cancel { id })?;
                ends_with(Code::Cancelled, client.outcome(&Request::Result { id }, &[], |_| ()))?;
                client.ask(&Request::Remove { id }).map(|_| "cancelled")?
            }
            2 => {
                endless.options.set("time_limit", 0.01);
                ends_with(Code::TimeLimit, client.outcome(&Request::Run(endless), &[], |_| ()))?;
                "timed_out"
            }
            3..8 if spec.operation == Job::SOLVE => {
                client.outcome(&Request::Factor(spec.clone()), &inputs[..1], |_| ())?;
                let request = Request::SolveFactored(spec);
                (0..3).try_for_each(|_| {
                    known.check(&client.outcome(&request, &inputs[1..], |_| ())?)
                })?;
                "factors_kept"
            }
            8..16 => {
                let id = detach(client, spec, &inputs)?;
                known.check(&client.outcome(&Request::Result { id }, &[], |_| ())?)?;
                client.ask(&Request::Remove { id }).map(|_| "detached")?
            }
            _ => known
                .check(&client.outcome(&Request::Run(spec), &inputs, |_| ())?)
                .map(|()| "attached")?,
        })
    }

    fn be_killed(&self, after: Duration) -> std::io::Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["run", "md5"]).args(ENDLESS.map(|(name, value)| format!("--{name}={value}")));
        command.arg("--socket").arg(self.socket).env_remove("ROWBAND_DEVICES");
        let mut client = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        std::thread::sleep(2 * after);
        client.kill().and_then(|()| client.wait()).map(drop)
    }
}
