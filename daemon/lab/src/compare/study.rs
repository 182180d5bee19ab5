//! An experiment whose fields agree with each other, with its files read and its sweep laid out.

use super::experiment::{Experiment, Set};
use super::variant::{Sweep, Variant};
use super::work::Work;
use crate::generate::Kind;
use rowband_core::internal::operation::Parameters;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::Error;
use rowband_scheduler::routines;
use rowband_setup::document::Document;
use std::path::Path;

/// Each case keeps its trace, and has a row in the page.
const MOST_CASES: usize = 5000;

/// The size of the seeded example that shows which fields mean something for an operation.
const PROBE: usize = 8;

/// Every case of an experiment.
pub struct Study {
    /// The page's heading.
    pub title: String,
    /// What the user should know about the inputs.
    pub remarks: Vec<String>,
    pub(crate) source: Document,
    pub(crate) work: Work,
    pub(crate) sizes: Vec<usize>,
    pub(crate) runs: usize,
    pub(crate) predicts: bool,
    pub(crate) sets: Vec<(Set, Vec<Variant>)>,
}

impl Study {
    /// Reads and checks a file, without looking for its devices.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let source = Document::read(path)?;
        let experiment: Experiment = source.parse()?;
        let (work, remarks) = work(&experiment, source.folder())
            .map_err(|it| source.blame(it, &["", "parameters"]))?;
        let sizes = match work.size_of_inputs() {
            Some(size) => vec![size],
            None if experiment.sizes.is_empty() => vec![1024],
            None => experiment.sizes.clone(),
        };
        let variants = variants(&experiment, &work, sizes.len(), &source)?;
        let Experiment { title, runs, predict: predicts, sets, .. } = experiment;
        let sets = sets.into_iter().zip(variants).collect();
        Ok(Self { title, remarks, source, work, sizes, runs, predicts, sets })
    }

    /// How many there are.
    pub fn cases(&self) -> usize {
        self.sizes.len() * self.sets.iter().map(|set| set.1.len()).sum::<usize>()
    }

    /// What is timed, in a few words.
    pub fn subject(&self) -> String {
        let Work { routine, count, sides, .. } = self.work;
        let subject =
            count.map_or(routine.name.into(), |count| format!("a batch of {count} systems"));
        subject + &sides.map(|sides| format!(" with {sides} right-hand sides")).unwrap_or_default()
    }
}

fn work(experiment: &Experiment, folder: &Path) -> Result<(Work, Vec<String>), Error> {
    let Experiment { count, sides, kind, ref inputs, ref sizes, ref parameters, .. } = *experiment;
    let routine = routines::find(&experiment.operation)?;
    let refuse = |field: &str, why: String| Err(Error::bad_input(why).in_fields(&[field]));
    let given = [("count", count.is_some()), ("sides", sides.is_some()), ("kind", kind.is_some())];
    for (field, _) in given.into_iter().chain([("sizes", !sizes.is_empty())]).filter(|it| it.1) {
        if !inputs.is_empty() {
            return refuse(field, format!("`{field}` contradicts `inputs`; leave one of them out"));
        } else if field != "sizes" && !routine.is_dense() {
            return refuse(field, format!("`{field}` means nothing for {}", routine.name));
        }
    }
    let known: Vec<_> = routine.parameters.iter().map(|known| known.name).collect();
    if let Some(name) = parameters.keys().find(|name| !known.contains(&name.as_str())) {
        return refuse(name, format!("{} has no parameter {name:?}, only {known:?}", routine.name));
    }
    let parameters = Parameters(parameters.clone());
    let kind = kind.unwrap_or(if routine.reads_triangle { Kind::Dominant } else { Kind::Uniform });
    let mut work = Work { routine, parameters, inputs: Vec::new(), kind, count, sides };
    if inputs.is_empty() {
        return Ok((work, Vec::new()));
    }
    let remarks = work.load(inputs, folder).map_err(|error| error.in_fields(&["inputs"]))?;
    Ok((work, remarks))
}

/// Those of each set.
fn variants(
    experiment: &Experiment,
    work: &Work,
    sizes: usize,
    source: &Document,
) -> Result<Vec<Vec<Variant>>, Error> {
    let in_sweep = |error| source.blame(error, &["sweep"]);
    let mut sweep = Sweep::new(&experiment.sweep).map_err(in_sweep)?;
    let bases =
        experiment.sets.iter().map(|set| experiment.strategies_of(set).len()).sum::<usize>();
    let cases = (sizes * bases).saturating_mul(sweep.combinations());
    if cases > MOST_CASES {
        let why = format!("the experiment has {cases} cases, and the limit is {MOST_CASES}");
        return Err(source.blame(Error::bad_input(why).in_fields(&["sweep", "sizes"]), &[""]));
    }
    // If there is no example, each case will say why.
    let probe = work.job(PROBE, false).ok();
    let mut all = Vec::new();
    for (at, set) in experiment.sets.iter().enumerate() {
        let check = |options: &Options| {
            options.check(set.device_count())?;
            let job = |probe: &Job| Job { options: options.clone(), ..probe.clone() };
            probe.iter().try_for_each(|probe| work.routine.check_options(&job(probe)))
        };
        let within = if set.strategies.is_empty() { String::new() } else { format!("sets.{at}.") };
        let mut variants = Vec::new();
        for (index, config) in experiment.strategies_of(set).iter().enumerate() {
            let place = format!("{within}strategies.{index}");
            let blame =
                |error: Error| source.blame(error.context(format!("in set {}", at + 1)), &[&place]);
            check(&config.options()).map_err(blame)?;
            variants.extend(sweep.over(config.options(), check)?);
        }
        all.push(variants);
    }
    sweep.finish().map_err(in_sweep).and(Ok(all))
}
