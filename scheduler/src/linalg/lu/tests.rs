//! The factors themselves, since refinement would hide poor ones.

use super::{Lu, elimination::origins};
use crate::devices::Cpu;
use crate::engine::Engine;
use crate::job::{Bands, Options, Precision, Strategy};
use crate::linalg::{factorisation::Factorisation, matrix::BandMatrix, site};
use crate::linalg::{problem::Matrices, solver::Solver, structure::Structure};
use crate::report::{Method, Rung};
use crate::runtime::Plan;
use faer::{ColRef, Mat};
use rowband_core::internal::{array::Array, device::Device, layout::Region, random::Random};

fn fetch(plan: &mut Plan, region: Region) -> Vec<f64> {
    let pending = plan.download(region).unwrap();
    plan.receive(pending).unwrap().into_array(region.dtype, &[region.height, region.width]).to_f64()
}

/// L, and U with its columns back in the order of A's.
fn factors(plan: &mut Plan, lu: &Lu) -> [Mat<f64>; 2] {
    let order = lu.factors.order();
    let mut lower = Mat::zeros(order, order);
    let mut upper = Mat::zeros(order, order);
    let mut columns: Vec<_> = (0..order).collect();
    for band in &lu.factors.bands {
        let before = columns.split_off(band.rows.start);
        columns.extend(fetch(plan, origins(band)).iter().map(|&origin| before[origin as usize]));
        for (i, row) in band.rows.clone().zip(fetch(plan, band.entries()).chunks(order)) {
            (0..=i).for_each(|j| lower[(i, j)] = row[j]);
            (i..order).for_each(|j| upper[(i, columns[j])] = if i == j { 1.0 } else { row[j] });
        }
    }
    // S' L, so that the product is A.
    for band in lu.factors.bands.iter().filter(|_| lu.factors.is_complex) {
        let phases = fetch(plan, lu.phases[&band.device()]);
        for i in band.rows.clone().step_by(2) {
            let undo = faer::mat![[phases[i], -phases[i + 1]], [phases[i + 1], phases[i]]];
            let rows = undo * lower.subrows(i, 2);
            lower.subrows_mut(i, 2).copy_from(rows);
        }
    }
    [lower, upper]
}

/// Entries are random, where the kind does not say otherwise.
#[derive(Clone, Copy, Debug)]
enum Kind {
    Plain,
    /// Complex. The second row is nearly the first, so U's part of it is mostly rounding.
    Complex,
    /// A strip from this row on is tiny but for its last hundred columns, which no window reaches.
    Remote(usize),
}

fn draw(kind: Kind, order: usize) -> Array {
    let mut random = Random::new(order as u64);
    let mut draw = || random.centred();
    let size = |at: usize| match kind {
        Kind::Remote(row)
            if (row..row + 32).contains(&(at / order)) && at % order < order - 100 =>
        {
            1e-3
        }
        _ => 1.0,
    };
    if !matches!(kind, Kind::Complex) {
        return Array::new(&[order; 2], (0..order * order).map(|at| size(at) * draw()).collect());
    }
    let side = order / 2;
    let mut entries: Vec<_> = (0..side * side).map(|_| [draw(), draw()]).collect();
    (0..side).for_each(|j| entries[side + j] = entries[j].map(|it| it + 1e-6 * draw()));
    Array::new(&[side; 2], entries)
}

fn check(devices: Vec<Box<dyn Device>>) {
    let engine = Engine::new(devices, Default::default());
    for (least, order, height, kind) in [
        (Rung::F32, 31, 32, Kind::Plain),
        (Rung::F64, 33, 32, Kind::Plain),
        (Rung::F64, 200, 64, Kind::Plain),
        (Rung::F32, 290, 256, Kind::Plain),
        (Rung::SplitF16, 380, 128, Kind::Plain),
        (Rung::F64, 70, 32, Kind::Complex),
        (Rung::F64, 260, 32, Kind::Complex),
        (Rung::F32, 290, 128, Kind::Complex),
        (Rung::SplitF16, 380, 256, Kind::Complex),
        (Rung::F32, 380, 128, Kind::Remote(0)),
        (Rung::F64, 380, 64, Kind::Remote(96)),
    ] {
        let mut options = Options {
            strategy: Strategy::Sfr,
            bands: Some(Bands::Interleaved),
            band_height: Some(height),
            precision: Precision::Mixed,
            ..Options::default()
        };
        options.experimental.pivot_group = Some(128);
        let is_complex = matches!(kind, Kind::Complex);
        let context = engine.context(&options, &Default::default()).unwrap();
        let shape = site::Shape { order, rhs_count: 1, is_complex };
        let placement = site::place(&context, (Method::Lu, least), shape, false).unwrap();
        let plan = &mut context.plan();
        let given = Matrices::new(&draw(kind, order), Structure::default()).unwrap().member(0);
        let uploaded = BandMatrix::upload(plan, &given, placement.map_of_a());
        let mut lu = Lu::factor(plan, &uploaded, &placement).unwrap();
        let [lower, upper] = factors(plan, &lu);

        let entry = |i: usize, j: usize| {
            if i.max(j) < order { given.get(i, j) } else { f64::from(i == j) }
        };
        let a = Mat::from_fn(placement.padded, placement.padded, entry);
        // LAPACK's tests allow this ratio 30.
        let ratio = (&a - &lower * &upper).norm_l1()
            / (order as f64 * a.norm_l1() * placement.rung.dtype().roundoff());
        let case =
            format!("{kind:?}, {} of order {order} on {}", placement.rung, engine.devices()[0].id);
        assert!(ratio < 0.5, "{case}: A Q - L U is {ratio} n roundoffs of A");
        assert!(upper.norm_max() < 4.0, "{case}: a multiplier is {}", upper.norm_max());

        lu.stabilise(plan);
        let a = a.submatrix(0, 0, order, order);
        for (a, transposed) in [(a, false), (a.transpose(), true)] {
            let mut x = Vec::from_iter((0..order).map(|row| (row as f64).cos()));
            let b = ColRef::from_slice(&x).to_owned();
            Solver { plan, a: &uploaded, factors: &lu }.solve(&mut x, transposed).unwrap();
            let x = ColRef::from_slice(&x);
            let error = (b - a * x).norm_l2() / (a.norm_l2() * x.norm_l2());
            let roundoffs = error / placement.rung.dtype().roundoff();
            assert!(
                roundoffs < 30.0,
                "{case}: a solve, {transposed}, is {roundoffs} roundoffs out"
            );
        }
    }
}

#[test]
fn factors_multiply_back_to_the_matrix_and_solve_both_ways() {
    let cpu = || Box::new(Cpu::default()) as _;
    check(vec![cpu()]);
    check(vec![cpu(), cpu(), cpu()]);
    match rowband_vulkan::adapters().unwrap_or_default().first() {
        Some(adapter) => check(vec![adapter.open(None).unwrap()]),
        None => {
            assert!(std::env::var_os("ROWBAND_TEST_VULKAN").is_none(), "there is no Vulkan driver")
        }
    }
}
