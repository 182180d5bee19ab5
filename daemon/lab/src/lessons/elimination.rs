//! The textbook elimination passes over the whole remaining matrix for each pivot, so memory sets
//! its speed. It gets a dominant diagonal and searches for no pivot, while the blocked time is that
//! of a whole solve, with pivoting, refinement and checks.

use super::common::{Timing, check};
use crate::generate::{Kind, Recipe};
use crate::kernel::{TestKernel, TestShader};
use crate::testbed::{DeviceBench, Testbed, typical};
use rowband_core::internal::{array::Dtype, layout::Region};
use rowband_scheduler::job::{Job, Options, Precision};
use rowband_scheduler::report::Error;
use rowband_scheduler::runtime::Plan;
use std::sync::Arc;

const COLUMN: usize = 0;
const SUBMATRIX: usize = 1;

/// The source is the pivot's row and the target is the rows below, both from the pivot's column on.
static ELIMINATION: TestShader = TestShader {
    name: "textbook_elimination",
    sources: &[include_str!("elimination.comp")],
    reference: |kernel, memory, rows| {
        let [pivot, below] =
            [kernel.source, kernel.target].map(|region| memory.view::<f32>(region));
        for row in rows {
            let first = below.get(row, 0);
            if kernel.variant == COLUMN {
                below.set(row, 0, first / pivot.get(0, 0));
            } else {
                below.set_row(row, below.row(row).zip(pivot.row(0)).map(|(a, u)| a - first * u));
                below.set(row, 0, first);
            }
        }
    },
};

fn eliminate(plan: &mut Plan, matrix: Region) {
    for pivot in 0..matrix.height - 1 {
        let rest = matrix.columns(pivot..);
        let row = rest.rows(pivot..=pivot);
        let below = rest.rows(pivot + 1..);
        for (variant, threads) in [(COLUMN, below.height), (SUBMATRIX, below.height.pow(2))] {
            plan.run(TestKernel {
                variant,
                ..ELIMINATION.kernel(row, below, threads.div_ceil(256))
            });
        }
    }
}

/// Whether L (U 1) = A 1, to what `f32` allows.
fn are_factors(factors: &[f64], matrix: &[f64], order: usize) -> bool {
    let rows = || factors.chunks(order).enumerate();
    let upper: Vec<f64> = rows().map(|(index, row)| row[index..].iter().sum()).collect();
    rows().zip(matrix.chunks(order)).all(|((index, row), original)| {
        let lower: f64 = row[..index].iter().zip(&upper).map(|(l, u)| l * u).sum();
        let error = lower + upper[index] - original.iter().sum::<f64>();
        error.abs() <= 1e-4 * original[index].abs()
    })
}

pub fn measure(
    testbed: &Testbed,
    bench: &mut DeviceBench,
    order: usize,
) -> Result<Vec<Timing>, Error> {
    let make =
        |kind| Recipe::new(order, 0).make(kind).map(|array| array.with_precision(Dtype::F32));
    let a = make(Kind::Dominant)?;
    let b = make(Kind::Vector)?;
    let matrix = bench.put(&a);
    let textbook = typical(bench.info.kind, || {
        bench.plan.upload(a.bytes().clone(), matrix);
        bench.time_once(|plan| eliminate(plan, matrix))
    })?;
    let is_right = are_factors(&bench.fetch(matrix)?.to_f64(), &a.to_f64(), order);
    check(bench, "textbook", is_right)?;

    let job = Job::solve(a, b, Options { precision: Precision::F32, ..testbed.only(&bench.info) });
    let blocked = typical(bench.info.kind, || {
        Ok(testbed.engine.run(&job, &Arc::default())?.trace.resident.as_secs_f64())
    })?;
    let operations = 2 * order.pow(3) / 3;
    Ok(vec![
        Timing::new("textbook: two kernels a pivot", textbook, operations),
        Timing::new("blocked: rowband solve", blocked, operations),
    ])
}
