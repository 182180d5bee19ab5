//! The measurements behind `rowband precision`.

use super::exact::{self, Wide};
use crate::kernel::TestShader;
use crate::testbed::{DeviceBench, Testbed};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::with_real;
use rowband_core::internal::{operation::Parameters, random::Random};
use rowband_scheduler::job::{Job, Options, Precision};
use rowband_scheduler::report::Error;
use serde::Serialize;
use std::sync::Arc;

const SAMPLES: usize = 1 << 14;

/// What both quotients stand for. The second's operands are rounded before it starts.
const SIX_THIRTEENTHS: &str = "0.46153846153846153846";

/// A function's name, its expression, the ends of its arguments' range, and its true value.
type Function = (&'static str, &'static str, [f64; 2], fn(f64, f64) -> Wide);

const FUNCTIONS: [Function; 6] = [
    ("divide", "a/b", [0.01, 100.0], exact::quotient),
    ("sqrt", "sqrt(a)", [0.01, 100.0], |a, _| exact::sqrt(a)),
    ("sin", "sin(a)", [-100.0, 100.0], |a, _| exact::sine(a, 0)),
    ("cos", "cos(a)", [-100.0, 100.0], |a, _| exact::sine(a, 1)),
    ("log", "log(a)", [0.01, 10.0], |a, _| exact::log(a)),
    ("exp", "exp(a)", [-80.0, 80.0], |a, _| exact::exp(a)),
];

static FUSED: TestShader = TestShader {
    name: "fused",
    sources: &[include_str!("fused.comp")],
    reference: |kernel, memory, _| {
        with_real!(kernel.target.dtype, T => {
            let [a, b, c] = [0, 1, 2].map(|place| memory.view::<T>(kernel.source).get(0, place));
            memory.view(kernel.target).set(0, 0, a.mul_add(b, c));
        })
    },
};

/// One type on one device.
#[derive(Serialize)]
pub struct Arithmetic {
    pub dtype: Dtype,
    pub quotients: Vec<Quotient>,
    pub functions: Vec<Worst>,
    pub subnormals_survive: bool,
    pub fma_is_fused: bool,
}

#[derive(Serialize)]
pub struct Quotient {
    pub division: String,
    pub value: f64,
    pub fast_math: f64,
    pub exact: &'static str,
}

/// The worst error among the samples, in units of the last place.
#[derive(Serialize)]
pub struct Worst {
    pub function: &'static str,
    pub ulps: f64,
    pub fast_math_ulps: f64,
}

/// The relative error of x, where there is an answer.
#[derive(Serialize)]
pub struct Solve {
    pub n: usize,
    pub f32: Option<f64>,
    pub mixed: Option<f64>,
    pub f64: Option<f64>,
}

pub fn arithmetic(
    testbed: &Testbed,
    bench: &mut DeviceBench,
    dtype: Dtype,
) -> Result<Arithmetic, Error> {
    let (epsilon, least) = match dtype {
        Dtype::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let array = |values: &[f64]| Array::new(&[values.len()], values.to_vec()).with_precision(dtype);
    let options = testbed.only(&bench.info);
    let map = |text: &str, operands: [&[f64]; 2], is_fast: bool| {
        let parameters = Parameters::default().with("expr", text).with("fast-math", is_fast);
        let inputs = operands.map(array).to_vec();
        let job = Job { operation: "map".into(), parameters, inputs, options: options.clone() };
        testbed.engine.run(&job, &Arc::default()).map(|outcome| outcome.arrays[0].to_f64())
    };

    let quotient = |(a, b): (f64, f64)| {
        let [value, fast_math] = [false, true].map(|is_fast| map("a/b", [&[a], &[b]], is_fast));
        let division = format!("{a} / {b}");
        Ok(Quotient {
            division,
            value: value?[0],
            fast_math: fast_math?[0],
            exact: SIX_THIRTEENTHS,
        })
    };
    let worst = |(function, text, range, truth): Function| {
        let [a, b] = [0, 1].map(|seed| array(&samples(range, seed)).to_f64());
        let truths: Vec<_> = a.iter().zip(&b).map(|(&a, &b)| truth(a, b)).collect();
        let ulps =
            |is_fast| map(text, [&a, &b], is_fast).map(|found| worst(&found, &truths) / epsilon);
        Ok(Worst { function, ulps: ulps(false)?, fast_math_ulps: ulps(true)? })
    };
    // (1 + e) (1 - e) rounds to one, so only a fused multiply-add sees the - e^2.
    let operands = bench.put(&array(&[1.0 + epsilon, 1.0 - epsilon, -1.0]));
    let fused = FUSED.kernel(operands, bench.zeros(dtype, 1, 1), 1);
    let into_and_out_of = map("a*b", [&[least, least / 4.0], &[0.25, 4.0]], false)?;
    Ok(Arithmetic {
        dtype,
        quotients: [(3.0, 6.5), (0.003, 0.0065)]
            .map(quotient)
            .into_iter()
            .collect::<Result<_, Error>>()?,
        functions: FUNCTIONS.map(worst).into_iter().collect::<Result<_, Error>>()?,
        subnormals_survive: into_and_out_of == [least / 4.0, least],
        fma_is_fused: bench.answer(fused)?.to_f64() == [-epsilon * epsilon],
    })
}

fn samples([low, high]: [f64; 2], seed: u64) -> Vec<f64> {
    let mut random = Random::new(seed);
    (0..SAMPLES).map(|_| low + (high - low) * (0.5 + random.centred())).collect()
}

/// The largest error, relative to the power of two at or below the true value. NaN is the largest.
fn worst(found: &[f64], truths: &[Wide]) -> f64 {
    let errors = found.iter().zip(truths).map(|(found, &Wide(high, low))| {
        (found - high - low).abs() / f64::from_bits(high.abs().to_bits() >> 52 << 52)
    });
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// Solves 3 M x = M k, for short M and k. The system is exact even in `f32`, and x = k / 3 is not.
pub fn solve(testbed: &Testbed, device: &DeviceInfo, n: usize) -> Solve {
    let mut random = Random::new(n as u64);
    let m: Vec<_> = (0..n * n).map(|_| (random.centred() * 128.0).floor() + 0.5).collect();
    let k = || [4.0, -2.0, 1.0].into_iter().cycle();
    let b = m.chunks(n).map(|row| row.iter().zip(k()).map(|(m, k)| m * k).sum::<f64>()).collect();
    let a = Array::new(&[n, n], m.iter().map(|m| 3.0 * m).collect());
    let b = Array::new(&[n], b);
    let error = |dtype, precision| {
        let options = Options { precision, ..testbed.only(device) };
        let job = Job::solve(a.with_precision(dtype), b.with_precision(dtype), options);
        let x = testbed.engine.run(&job, &Arc::default()).ok()?.arrays[0].to_f64();
        Some(x.iter().zip(k()).map(|(x, k)| x.mul_add(3.0, -k).abs() / 4.0).fold(0.0, f64::max))
    };
    Solve {
        n,
        f32: error(Dtype::F32, Precision::F32),
        mixed: error(Dtype::F64, Precision::Mixed),
        f64: device.has_f64.then(|| error(Dtype::F64, Precision::F64)).flatten(),
    }
}
