//! Runs a [`Study`], and gives a [`Row`] for each case. A case that fails is a row too.

mod experiment;
mod open_set;
pub mod page;
mod progress;
mod row;
mod study;
pub mod table;
#[cfg(test)]
mod tests;
mod variant;
mod work;

pub(crate) use experiment::Set;
pub(crate) use open_set::OpenSet;
pub use open_set::Timed;
pub use row::Row;
pub use study::Study;
pub(crate) use variant::describe;

use crate::testbed::Note;
use progress::Progress;
use rowband_scheduler::job::Job;
use rowband_scheduler::report::Error;
use rowband_scheduler::runtime::Control;
use rowband_setup::machine::Machine;
use std::sync::Arc;

/// Runs every case, and tells `note` how far it is. Once `stop` is cancelled, it gives the rows that
/// were finished.
pub fn run(study: &Study, stop: &Arc<Control>, note: Note) -> Result<Vec<Row>, Error> {
    let machine = Machine::default();
    // A device that is missing should be known before any long work.
    for device in study.sets.iter().flat_map(|set| &set.0.devices) {
        machine.info(device)?;
    }
    let mut progress = Progress::announce(study, &machine, note);
    let mut rows = Vec::new();
    'cases: for (set_index, (set, variants)) in study.sets.iter().enumerate() {
        let opened = OpenSet::new(set, study.predicts, &machine, study.source.folder(), note)?;
        for &size in &study.sizes {
            let job = study.work.job(size, !opened.is_simulated());
            for (index, variant) in variants.iter().enumerate() {
                let job = job.clone().map(|job| Job { options: variant.options.clone(), ..job });
                let twin = job.clone().ok().filter(|_| study.predicts && !opened.is_simulated());
                let timed =
                    progress.step(size, &opened.name, || opened.time(&job?, study.runs, stop));
                let prediction = twin.and_then(|job| opened.simulate(&job, stop).ok());
                if stop.is_cancelled() {
                    break 'cases;
                }
                rows.push(Row {
                    contender: (set_index, index),
                    set: opened.name.clone(),
                    hardware: opened.hardware.clone(),
                    strategy: variant.label.clone(),
                    size,
                    is_simulated: opened.is_simulated(),
                    timed,
                    speed_up: None,
                    predicted: prediction.map(|outcome| outcome.report.time_ms.total),
                });
            }
        }
    }
    rows.sort_by_key(|row| study.sizes.iter().position(|&size| size == row.size));
    find_speed_ups(&mut rows);
    Ok(rows)
}

fn find_speed_ups(rows: &mut [Row]) {
    for index in 0..rows.len() {
        let rivals = rows.iter().filter(|row| row.contest() == rows[index].contest());
        let first = rivals.filter_map(Row::milliseconds).next();
        rows[index].speed_up =
            first.zip(rows[index].milliseconds()).map(|(first, own)| first / own);
    }
}
