//! `rowband bench solve`.

use crate::generate::{Kind, Recipe};
use crate::testbed::{Measurement, Note, Testbed, median};
use rowband_client::report::report_json;
use rowband_scheduler::job::Job;
use rowband_scheduler::report::{Error, Outcome};
use rowband_setup::flags::Setup;
use serde_json::json;
use std::sync::Arc;

/// Its flags.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    recipe: Recipe,
    /// The kind of matrix
    #[arg(long, default_value = "uniform")]
    kind: Kind,
    /// Right-hand sides of each system
    #[arg(long, default_value_t = 1, value_name = "K")]
    sides: u16,
    /// How many different matrices to time, each after a warm-up
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Also give each kernel's time, from a further run with timestamps
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    setup: Setup,
}

/// Times whole solves.
pub fn run(arguments: &Arguments, note: Note) -> Result<Measurement, Error> {
    let Testbed { engine, options } = Testbed::open(&arguments.setup, note)?;
    let mut outcomes = Vec::new();
    let mut profile = None;
    for run in 0..arguments.runs {
        let recipe = Recipe { seed: arguments.recipe.seed.wrapping_add(run), ..arguments.recipe };
        let rows = Vec::from_iter(recipe.count.into_iter().chain([recipe.size]));
        let sides = usize::from(arguments.sides);
        let count = Some(recipe.count.unwrap_or(1).saturating_mul(sides));
        let b = Recipe { condition: None, count, ..recipe }.make(Kind::Vector)?;
        let b = b.reshaped(&[&rows[..], &[sides]].concat());
        let mut job = Job::solve(recipe.make(arguments.kind)?, b, options.clone());
        let solve = |job: &Job| {
            engine
                .run(job, &Arc::default())
                .map(|outcome| Outcome { arrays: Vec::new(), ..outcome })
        };
        // A GPU lowers its clocks while the next matrix is made.
        solve(&job)?;
        let mut outcome = solve(&job)?;
        job.options.experimental.upload_first = true;
        if outcome
            .trace
            .spans
            .iter()
            .any(|span| span.is_on_transfer_lane && span.label.step.is_none())
        {
            outcome.trace.resident = solve(&job)?.trace.resident;
        }
        outcomes.push(outcome);
        if arguments.profile && run + 1 == arguments.runs {
            job.options.experimental.profile = true;
            profile = Some(solve(&job)?.trace.kernels);
        }
    }

    let resident =
        median(outcomes.iter().map(|outcome| outcome.trace.resident.as_secs_f64() * 1e3));
    let host = median(outcomes.iter().map(|outcome| outcome.report.time_ms.total));
    let solves = || outcomes.iter().filter_map(|outcome| outcome.report.solve.as_ref());
    let backward_error = solves().map(|solve| solve.backward_error).fold(0.0, f64::max);
    let steps: Vec<_> = solves().map(|solve| solve.refinement_steps).collect();
    let gravity = |outcome: &&Outcome| {
        (outcome.report.status, outcome.report.solve.as_ref().map(|solve| solve.factors))
    };
    let worst = &outcomes.iter().max_by_key(gravity).expect("there was a run").report;

    let mut report = report_json(worst, "process");
    report["resident_ms"] = json!(resident);
    report["host_ms"] = json!(host);
    report["backward_error"] = json!(backward_error);
    let mut text = format!(
        "resident {resident:.3} ms, from the host {host:.3} ms, on {}\nstatus {}, factors {}, refinement steps {steps:?}, backward error {backward_error:.1e}\n",
        worst.devices.iter().map(|device| &*device.id).collect::<Vec<_>>().join(","),
        report["status"],
        report["factors"],
    );
    let mut kernels: Vec<_> = profile.into_iter().flatten().collect();
    kernels.sort_by_key(|(_, (_, time))| std::cmp::Reverse(*time));
    for (name, (count, time)) in kernels {
        let milliseconds = time.as_secs_f64() * 1e3;
        text += &format!("{name:>16} {milliseconds:>10.3} ms in {count}\n");
        report["kernels_ms"][name] = json!(milliseconds);
    }
    Ok(Measurement { status: worst.status, report, text })
}
