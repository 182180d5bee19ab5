//! Measures a device. The real planners supply the kernels, at sizes that grow while the device is
//! quick with them, so a calibration follows the kernels as they change and is short on any device.

use super::model::Calibration;
use super::probe::{Probe, Readings, Readout, Samples};
use crate::engine::Engine;
use crate::host::HostBuffer;
use crate::job::{Job, Options};
use crate::report::{Code, Error};
use crate::runtime::{Halt, LIST_BYTES, Timeouts};
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::{Device, DeviceInfo, DeviceKind, Rates};
use rowband_core::internal::kernel::{Arithmetic, Cost};
use rowband_core::internal::random::Random;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A larger size is tried only if the last one kept the device busy for fewer seconds than this.
/// The next has up to 64 times the work, and so takes 2 s at most.
const QUICK: f64 = 0.03;

/// How long a GPU is kept at work before it is timed. It lowers its clocks while shaders compile.
const HEATING: Duration = Duration::from_millis(200);

/// The uploads of full size that are timed in a row, so that their first piece, which overlaps nothing,
/// hardly counts. A device with little room gets more and smaller ones.
const UPLOADS: usize = 4;

/// The pause after which the host's threads are asleep, as they are when a job comes.
const IDLE: Duration = Duration::from_millis(5);

/// Measures `device` so many times over, and closes it. A rate that it cannot show keeps its guess.
pub fn calibrate(device: Box<dyn Device>, rounds: usize) -> Result<Calibration, Error> {
    let info = device.info();
    let (probe, readout) = Probe::new(device);
    let engine = Engine::new(vec![Box::new(probe)], Timeouts::default());
    let mut bench = Bench { engine, info, readout, samples: Samples::default() };
    let rounds = (0..rounds).map(|_| bench.round()).collect::<Result<Vec<_>, _>>()?;
    let info = DeviceInfo { rates: medians(&rounds), ..bench.info };
    Ok(Calibration { kernels: bench.samples.curves(), ..info.into() })
}

struct Bench {
    engine: Engine,
    info: DeviceInfo,
    readout: Readout,
    samples: Samples,
}

impl Bench {
    fn round(&mut self) -> Result<Rates, Error> {
        self.products()?;
        self.batches()?;
        self.solves()?;
        // Last, since an idle GPU slows its link too.
        self.transfers().map_err(|halt| halt.on(&self.info))?;
        Ok(self.info.rates)
    }

    fn transfers(&mut self) -> Result<(), Halt> {
        let most = match self.info.kind {
            DeviceKind::Gpu => 256 << 20,
            DeviceKind::Cpu => 128 << 20,
            DeviceKind::Software => 32 << 20,
        };
        let bytes = most.min(self.info.memory / 4).min(self.info.largest_buffer);
        let source = random(&[bytes / 8])?;
        let mut plan = self.engine.plan(&Options::default());
        let mut round = |length: usize, repeats: u32| -> Result<[f64; 2], Halt> {
            let started = plan.now();
            let region = plan.allocate(0, Dtype::F64, 1, length);
            (0..repeats).for_each(|_| plan.upload(source.bytes().slice(..8 * length), region));
            plan.drain()?;
            let uploaded = plan.now();
            let pending = plan.download(region)?;
            plan.receive(pending)?;
            let times = [(uploaded - started) / repeats, plan.now() - uploaded];
            plan.free(region);
            plan.drain().and(Ok(times.map(|time| time.as_secs_f64())))
        };
        let least = (0..21).map(|_| round(1, 1)).collect::<Result<Vec<_>, _>>()?;
        let mut large = Vec::new();
        for _ in 0..5 {
            let [upload, download] = round(source.len(), (UPLOADS * most / bytes) as u32)?;
            std::thread::sleep(IDLE);
            large.push([upload, download, round(source.len(), 1)?[0] - upload]);
        }
        let [upload, download, delay] =
            [0, 1, 2].map(|at| median(large.iter().map(|it| it[at])).expect("there are five"));
        let rates = &mut self.info.rates;
        rates.submit = median(least.iter().map(|round| round[1])).unwrap_or(rates.submit);
        [rates.link, rates.download] = [upload, download].map(|time| bytes as f64 / time);
        rates.staging = delay.max(0.0) / bytes.min(LIST_BYTES) as f64;
        Ok(())
    }

    fn products(&mut self) -> Result<(), Error> {
        let dtypes = [Dtype::F32, Dtype::F64];
        for &dtype in &dtypes[..1 + usize::from(self.info.has_f64)] {
            let readings = self.grow(&[128, 512, 1536, 4096], |order| {
                let inputs = vec![random(&[order, order])?.with_precision(dtype); 2];
                Ok(Job {
                    operation: "matmul".into(),
                    parameters: Default::default(),
                    inputs,
                    options: Options::default(),
                })
            })?;
            let rates = &mut self.info.rates;
            let rate = if dtype == Dtype::F32 { &mut rates.single } else { &mut rates.double };
            update(rate, &readings, |cost| cost.operations);
        }
        Ok(())
    }

    fn batches(&mut self) -> Result<(), Error> {
        self.info.rates.plain = self.info.rates.single / 4.0;
        if self.info.has_f64 {
            let readings = self.grow(&[4, 16, 128, 1024, 8192], |count| system(&[count], 32))?;
            update(&mut self.info.rates.plain, &readings, |cost| cost.operations);
        }
        Ok(())
    }

    fn solves(&mut self) -> Result<(), Error> {
        let readings = self.grow(&Rates::ORDERS, |order| system(&[], order))?;
        let is_gpu = self.info.kind == DeviceKind::Gpu;
        let rates = &mut self.info.rates;
        rates.split = rates.single / 4.0;
        update(&mut rates.split, &readings, |cost| {
            if cost.arithmetic == Arithmetic::Split { cost.operations } else { 0.0 }
        });
        update(
            &mut rates.memory,
            &readings,
            |cost| if cost.operations == 0.0 { cost.bytes } else { 0.0 },
        );
        let Some(dispatch) = median(readings[0].samples.iter().map(|sample| sample.2)) else {
            return Ok(());
        };
        rates.dispatch = dispatch.max(1e-9);
        rates.record = median(readings.iter().flat_map(|r| r.recording.iter().copied()))
            .unwrap_or(rates.record);

        let rate = if is_gpu { rates.split.max(rates.single) } else { rates.single };
        for (index, order) in Rates::ORDERS.map(|order| order as f64).into_iter().enumerate() {
            rates.column[index] = match readings.get(index) {
                Some(readings) => {
                    let products = 2.0 / 3.0 * order.powi(3) / rate;
                    (readings.computing - products).max(readings.computing / 10.0) / order
                }
                None => rates.column_beyond(index, order),
            };
        }
        Ok(())
    }

    /// Profiles a job at the first two sizes, and at the others while they are quick and fit.
    fn grow(
        &mut self,
        sizes: &[usize],
        make: impl Fn(usize) -> Result<Job, Error>,
    ) -> Result<Vec<Readings>, Error> {
        let mut jobs = Vec::new();
        let mut all = Vec::<Readings>::new();
        for &size in sizes {
            if all.len() >= 2 && all[all.len() - 1].computing > QUICK {
                break;
            }
            let job = make(size)?;
            // The first run compiles shaders and fills the pools.
            match self.run(&job, false) {
                Err(error) if error.code == Code::NoMemory && all.len() >= 2 => break,
                other => other?,
            };
            all.push(self.run(&job, true)?);
            jobs.push(job);
        }
        if self.info.kind == DeviceKind::Gpu {
            let started = Instant::now();
            while started.elapsed() < HEATING {
                self.run(&jobs[jobs.len() - 1], false)?;
            }
            for (job, readings) in jobs.iter().zip(&mut all).rev() {
                let plain = self.run(job, false)?;
                *readings = self.run(job, true)?;
                readings.deflate(plain);
            }
        }
        all.iter().for_each(|readings| self.samples.keep(readings));
        Ok(all)
    }

    fn run(&self, job: &Job, is_profiled: bool) -> Result<Readings, Error> {
        let mut job = job.clone();
        job.options.experimental.profile = is_profiled;
        self.readout.take();
        self.engine.run(&job, &Arc::default())?;
        Ok(self.readout.take())
    }
}

/// Makes `rate` the `amount` a second in the stretches of the largest job that have most of it.
fn update(rate: &mut f64, readings: &[Readings], amount: impl Fn(Cost) -> f64) {
    let samples = readings.last().into_iter().flat_map(|readings| &readings.samples);
    let samples = samples.map(|&(_, cost, seconds)| (amount(cost), seconds));
    let most = samples.clone().map(|sample| sample.0).fold(0.0, f64::max);
    let (total, seconds) = samples
        .filter(|sample| sample.0 > most / 2.0)
        .fold((0.0, 0.0), |sums, sample| (sums.0 + sample.0, sums.1 + sample.1));
    if seconds > 0.0 {
        *rate = total / seconds;
    }
}

fn medians(rounds: &[Rates]) -> Rates {
    let of =
        |rate: &dyn Fn(&Rates) -> f64| median(rounds.iter().map(rate)).expect("there is a round");
    Rates {
        single: of(&|it| it.single),
        double: of(&|it| it.double),
        split: of(&|it| it.split),
        plain: of(&|it| it.plain),
        memory: of(&|it| it.memory),
        link: of(&|it| it.link),
        download: of(&|it| it.download),
        staging: of(&|it| it.staging),
        dispatch: of(&|it| it.dispatch),
        record: of(&|it| it.record),
        submit: of(&|it| it.submit),
        column: std::array::from_fn(|index| of(&|it| it.column[index])),
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// One random system, or a batch of them if `count` has an entry.
pub(super) fn system(count: &[usize], order: usize) -> Result<Job, Error> {
    let a = random(&[count, &[order, order]].concat())?;
    let b = random(&[count, &[order]].concat())?;
    Ok(Job::solve(a, b, Options::default()))
}

fn random(shape: &[usize]) -> Result<Array, Error> {
    let mut buffer = HostBuffer::new(8 * shape.iter().product::<usize>())?;
    buffer.values_mut::<f64>().par_chunks_mut(1 << 16).enumerate().for_each(|(index, chunk)| {
        let mut random = Random::new((index + shape.len()) as u64);
        chunk.fill_with(|| random.centred());
    });
    Ok(buffer.into_array(Dtype::F64, shape))
}
