//! Every operation in the table, on every kind of team, under every strategy, against the
//! reference code on one thread of work.

use crate::common::{ENGINE, largest, teams};
use rowband_core::internal::operations::OPERATIONS;
use rowband_scheduler::internal::job::{Bands, Dealing, Job, Options, Strategy};
use rowband_scheduler::internal::{devices::Cpu, engine::Engine};
use std::sync::Arc;

fn strategies(team: &Options) -> Vec<Options> {
    let with = |strategy| Options { strategy, ..team.clone() };
    let cuts = [Bands::Equal, Bands::Weighted, Bands::Adaptive, Bands::Interleaved]
        .map(|bands| Options { bands: Some(bands), ..with(Strategy::Sfr) });
    let deals = [Dealing::RoundRobin, Dealing::FirstFree]
        .map(|dealing| Options { dealing, ..with(Strategy::Afr) });
    [Strategy::Auto, Strategy::Single].map(with).into_iter().chain(cuts).chain(deals).collect()
}

#[test]
fn every_operation_agrees_with_its_reference() {
    let mut plain = Cpu::default();
    plain.is_plain = true;
    let reference = Engine::new(vec![Box::new(plain)], Default::default());
    let teams = teams(&["cpu", "vk0", "vk0,vk0", "vk0,vk0,vk0", "vk0,vk0,vk0,vk0", "vk0,cpu"]);
    for (operation, size) in
        OPERATIONS.iter().flat_map(|operation| [1, 67, 257].map(|size| (operation, size)))
    {
        let (parameters, inputs) = (operation.example)(size, 5);
        let job = Job {
            operation: operation.name.into(),
            parameters,
            inputs,
            options: Options::default(),
        };
        let expected = reference.run(&job, &Arc::default()).unwrap();
        for options in teams.iter().flat_map(strategies) {
            let case = format!("{} of size {size} with {options:?}", operation.name);
            let found = ENGINE
                .run(&Job { options, ..job.clone() }, &Arc::default())
                .unwrap_or_else(|error| panic!("{case}: {error}"));
            assert_eq!(found.report.events, [], "{case}");
            assert_eq!(
                (found.arrays.len(), &found.report.fields),
                (expected.arrays.len(), &expected.report.fields),
                "{case}"
            );
            for (found, expected) in found.arrays.iter().zip(&expected.arrays) {
                assert_eq!(
                    (found.dtype(), found.shape()),
                    (expected.dtype(), expected.shape()),
                    "{case}"
                );
                let error = largest(
                    found
                        .to_f64()
                        .iter()
                        .zip(expected.to_f64())
                        .map(|(found, expected)| found - expected),
                );
                assert!(
                    error <= operation.tolerance * largest(expected.to_f64()),
                    "{case}: off by {error:e}"
                );
            }
        }
    }
}
