//! Finds out whether the devices of a team are as fast as their rates say.
//!
//! A band of factors never moves, so a device that is throttled, or busy with another program, would
//! hold up the others until the end. One small product on each shows it beforehand.

use super::cost;
use super::placement::Placement;
use crate::job::{Bands, Strategy};
use crate::runtime::{Context, Plan};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::{DeviceInfo, Rates};
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::product::Product;

/// The part of the solve's time that all trials may take, at the rates that are expected.
const BUDGET: f64 = 0.01;

/// The sides of the product, from one that outweighs its submission to one that fills any GPU.
const SIDES: [usize; 5] = [128, 256, 512, 1024, 2048];

/// How many times slower than the best a device must seem, in each of so many trials, to be believed.
/// The first may compile a shader.
const CLEAR_LAG: f64 = 1.5;
const TRIALS: usize = 3;

/// The devices with the rates that they have now, if some member of the team clearly lags its own.
pub fn measure(context: &Context, placement: &Placement) -> Option<Vec<DeviceInfo>> {
    let options = &context.options;
    let adapts =
        options.bands.map_or(options.strategy == Strategy::Auto, |it| it == Bands::Adaptive);
    let team = &placement.choice.devices;
    if team.len() == 1 || !adapts || options.assigning_field().is_some() {
        return None;
    }
    let mut devices = context.devices().to_vec();
    let budget = BUDGET / TRIALS as f64 * cost::seconds(placement, &devices);
    if team.iter().any(|&device| devices[device].rates.submit > budget) {
        return None;
    }
    // It reserves nothing, since its job may hold memory already, and so must not wait for more.
    let mut plan = context.plan();
    let product = |&device: &usize| {
        let side = side(&devices[device], budget);
        let [result, factor] = [(); 2].map(|()| plan.allocate(device, Dtype::F32, side, side));
        Product::assign(result, factor, factor)
    };
    let products = Vec::from_iter(team.iter().map(product));
    plan.drain().ok()?;

    let mut lags = vec![f64::INFINITY; team.len()];
    let best = |lags: &[f64]| lags.iter().copied().fold(f64::INFINITY, f64::min);
    for _ in 0..TRIALS {
        trial(&mut plan, &products, &mut lags)?;
        if lags.iter().all(|&lag| lag < CLEAR_LAG * best(&lags)) {
            return None;
        }
    }
    for (&device, lag) in team.iter().zip(&lags) {
        devices[device].rates = slowed(devices[device].rates, lag / best(&lags));
    }
    Some(devices)
}

fn side(device: &DeviceInfo, budget: f64) -> usize {
    let fits = |&side: &usize| {
        2.0 * (side as f64).powi(3) <= budget * device.rates.single
            && 8 * side * side <= device.memory / 64
    };
    SIDES.into_iter().rfind(fits).unwrap_or(SIDES[0])
}

/// Runs the products at once, and lowers each lag to its time over the expected. A fault is left for
/// the solve to meet.
fn trial(plan: &mut Plan, products: &[Product], lags: &mut [f64]) -> Option<()> {
    let started = plan.now();
    let mut running = Vec::new();
    let mut fences = Vec::new();
    for (product, lag) in products.iter().zip(lags) {
        let device = product.result.buffer.device;
        let rates = plan.devices()[device].rates;
        plan.run(*product);
        fences.push(plan.flush(device));
        running.push((lag, rates.submit + rates.seconds(product.cost())));
    }
    while !fences.is_empty() {
        let (ended, outcome) = plan.wait_any(&fences).ok()?;
        outcome.ok()?;
        fences.remove(ended);
        let (lag, expected) = running.remove(ended);
        *lag = lag.min((plan.now() - started).as_secs_f64() / expected);
    }
    Some(())
}

/// The trial cannot tell whether its transfers lag too, so they are taken to.
fn slowed(rates: Rates, lag: f64) -> Rates {
    Rates {
        single: rates.single / lag,
        double: rates.double / lag,
        split: rates.split / lag,
        link: rates.link / lag,
        download: rates.download / lag,
        column: rates.column.map(|seconds| seconds * lag),
        ..rates
    }
}
