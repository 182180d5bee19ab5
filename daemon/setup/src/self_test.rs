//! A short trial of a GPU before its first job: of what its driver may get wrong, and of its pace.
//!
//! The parts run side by side, each on its own opening of the device, since their time is nearly all
//! the compiler's.

use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::{Device, DeviceInfo, Rates};
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::product::Product;
use rowband_core::internal::kernels::sliced_product::{Slice, Sliced, SlicedProduct, Tile};
use rowband_core::internal::kernels::split_product::{GRANULE, Pack, Packed, SplitProduct};
use rowband_core::internal::layout::Region;
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::random::Random;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::runtime::{Plan, Timeouts};
use serde::{Deserialize, Serialize};
use std::sync::Mutex;

/// The depth of the products that are checked: several tiles of any shape.
const DEPTH: usize = 96;

/// Products grow eightfold until one takes so many seconds, so none comes near a desktop's watchdog.
const LONG_ENOUGH: f64 = 0.004;

/// A guessed rate is lowered only if it is so many times too high. An idle GPU's clocks are low.
const SLACK: f64 = 4.0;

/// Something that a device can be used without, but for the first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Part {
    F32,
    F64,
    Division,
    Split,
    Sliced,
}

/// What the trial found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SelfTest {
    /// Each part that failed, and how.
    pub faults: Vec<(Part, String)>,
    /// Operations a second in an `f32` product.
    pub single: Option<f64>,
    /// The same in `f64`.
    pub double: Option<f64>,
    /// The same in split `f16`. Some drivers offer cooperative matrices that they only imitate.
    pub split: Option<f64>,
}

impl SelfTest {
    /// Tries each part that `info` offers, on a device from `open`.
    pub fn run(
        info: &DeviceInfo,
        open: impl Fn() -> Result<Box<dyn Device>, Error> + Sync,
    ) -> Self {
        let has_tiles = info.tensor_tile.is_some();
        let offers = [
            (Part::F32, true),
            (Part::F64, info.has_f64),
            (Part::Division, info.has_f64),
            (Part::Split, has_tiles),
            (Part::Sliced, has_tiles && info.has_f64 && info.integer_depth.is_some()),
        ];
        let attempt = |part| Trial::new(open()?).attempt(part);
        let mut found = Self::default();
        std::thread::scope(|scope| {
            let offered = offers.into_iter().filter(|offer| offer.1);
            let threads = offered.map(|(part, _)| (part, scope.spawn(move || attempt(part))));
            for (part, thread) in Vec::from_iter(threads) {
                match (part, thread.join().expect("a trial does not panic")) {
                    (_, Err(error)) => found.faults.push((part, error.message)),
                    (Part::F32, Ok(rate)) => found.single = rate,
                    (Part::F64, Ok(rate)) => found.double = rate,
                    (Part::Split, Ok(rate)) => found.split = rate,
                    _ => {}
                }
            }
        });
        found
    }

    /// Hides the parts that failed, and corrects the guessed rates. Says what is hidden.
    pub fn amend(&self, info: &mut DeviceInfo) -> Result<Vec<String>, Error> {
        let mut notes = Vec::new();
        for (part, how) in &self.faults {
            let note = format!("{} failed its self-test ({how})", info.id);
            match part {
                Part::F32 => return Err(Error::failed(Code::NoDevice, note)),
                Part::F64 | Part::Division => info.has_f64 = false,
                Part::Split => info.tensor_tile = None,
                Part::Sliced => info.integer_depth = None,
            }
            notes.push(format!("{note}, so it works without that; please run `rowband doctor`"));
        }
        let rates = &mut info.rates;
        if let Some(single) = self.single.filter(|single| SLACK * single < rates.single) {
            let fraction = single / rates.single;
            let Rates { single, double, split, plain, memory, .. } = rates;
            [single, double, split, plain, memory].into_iter().for_each(|rate| *rate *= fraction);
        }
        let Rates { single, double, split, .. } = rates;
        for (rate, found) in [(single, self.single), (double, self.double), (split, self.split)] {
            *rate = found.filter(|found| !(*rate / SLACK..*rate).contains(found)).unwrap_or(*rate);
        }
        Ok(notes)
    }
}

struct Trial {
    plan: Plan,
    engine: Engine,
    info: DeviceInfo,
}

impl Trial {
    fn new(device: Box<dyn Device>) -> Self {
        let info = device.info();
        let engine = Engine::new(vec![device], Timeouts::default());
        Self { plan: engine.plan(&Options::default()), engine, info }
    }

    /// Gives the part's rate, if it has one.
    fn attempt(mut self, part: Part) -> Result<Option<f64>, Error> {
        match part {
            Part::F32 => self.plain("f32", Dtype::F32).map(Some),
            Part::F64 => self.plain("f64", Dtype::F64).map(Some),
            Part::Division => self.divide().and(Ok(None)),
            Part::Split => self.split().map(Some),
            Part::Sliced => self.sliced().and(Ok(None)),
        }
    }

    fn plain(&mut self, name: &str, dtype: Dtype) -> Result<f64, Error> {
        // Every size takes the shader for large products.
        let prepare = |_: &mut Plan, result, [left, right]: [Region; 2]| Product {
            abreast: 128,
            ..Product::subtract(result, left, right.transposed())
        };
        self.check(name, dtype, DEPTH as f64 * dtype.roundoff(), prepare)?;
        self.pace(dtype, prepare)
    }

    fn split(&mut self) -> Result<f64, Error> {
        let tile = self.info.tensor_tile.expect("it was offered");
        let prepare = |plan: &mut Plan, result, [left, right]: [Region; 2]| {
            let [left, right] = [(left, true), (right, false)].map(|(source, is_left)| {
                let Region { height, width, .. } = source;
                let room = plan.allocate(0, Dtype::F32, 1, Packed::len(height, width, tile));
                let packed = Packed::new(room, height, width, tile);
                plan.run(Pack { source, is_left, packed });
                packed
            });
            SplitProduct { result, left, right }
        };
        // A product of the high halves alone would be 3e-4 out.
        self.check("split", Dtype::F32, 2e-5, prepare)?;
        self.pace(Dtype::F32, prepare)
    }

    fn sliced(&mut self) -> Result<(), Error> {
        let (height, depth) =
            self.info.tensor_tile.zip(self.info.integer_depth).expect("it was offered");
        let tile = Tile { height, depth };
        self.check("sliced", Dtype::F64, 1e-9, |plan, result, factors| {
            let [left, right] = factors.map(|source| {
                let room = plan.allocate(0, Dtype::F32, 1, Sliced::len(GRANULE, DEPTH, tile));
                let sliced = Sliced::new(room, GRANULE, DEPTH, tile);
                plan.run(Slice { source, sliced });
                sliced
            });
            SlicedProduct { result, left, right }
        })
    }

    /// Times ever larger products, one part at a time, and gives the rate of the last.
    fn pace<K: Kernel + Copy>(
        &mut self,
        dtype: Dtype,
        prepare: impl Fn(&mut Plan, Region, [Region; 2]) -> K,
    ) -> Result<f64, Error> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        let mut rate = 0.0;
        for order in [128, 256, 512, 1024, 2048] {
            let [result, factor] = [(); 2].map(|_| self.plan.allocate(0, dtype, order, order));
            let product = prepare(&mut self.plan, result, [factor, factor.transposed()]);
            let mut seconds = f64::INFINITY;
            // Other work on the device can only add to a time.
            for _ in 0..2 + order / 128 {
                let started = self.plan.now();
                self.plan.run(product);
                self.plan.drain().map_err(|halt| halt.on(&self.info))?;
                seconds = seconds.min((self.plan.now() - started).as_secs_f64());
            }
            rate = product.cost().operations / seconds;
            if seconds > LONG_ENOUGH {
                break;
            }
        }
        Ok(rate)
    }

    /// Checks the kernel that `prepare` gives, which subtracts one factor times the transpose of
    /// another, to within `tolerance` of the largest entry.
    fn check<K: Kernel>(
        &mut self,
        name: &str,
        dtype: Dtype,
        tolerance: f64,
        prepare: impl FnOnce(&mut Plan, Region, [Region; 2]) -> K,
    ) -> Result<(), Error> {
        let mut random = Random::new(1);
        let arrays = [[GRANULE, DEPTH], [DEPTH, GRANULE]].map(|shape| {
            let values = (0..GRANULE * DEPTH).map(|_| random.centred());
            Array::new(&shape, values.collect()).with_precision(dtype)
        });
        let [left, right] = arrays.each_ref().map(|array| {
            let region = self.plan.allocate(0, dtype, array.shape()[0], array.shape()[1]);
            self.plan.upload(array.bytes().clone(), region);
            region
        });
        let result = self.plan.allocate(0, dtype, GRANULE, GRANULE);
        let product = prepare(&mut self.plan, result, [left, right.transposed()]);
        self.plan.run(product);
        let pending = self.plan.download(result)?;
        let found = self.plan.receive(pending).map_err(|halt| halt.on(&self.info))?;
        let found = found.into_array(dtype, &[GRANULE, GRANULE]).to_f64();

        let [left, right] = arrays.map(|array| array.to_f64());
        let entry = |at: usize| {
            let term = |k| left[at / GRANULE * DEPTH + k] * right[k * GRANULE + at % GRANULE];
            -(0..DEPTH).map(term).sum::<f64>()
        };
        let expected = Vec::from_iter((0..found.len()).map(entry));
        require(&format!("the {name} product"), relative_error(&found, &expected), tolerance)
    }

    /// `map`'s own quotients and roots must be exact. The driver's, which factorisations take of
    /// ordinary numbers, need nearly all the digits, though Vulkan promises only those of `f32`.
    fn divide(&self) -> Result<(), Error> {
        let hard = [
            [49.0, 1e308, 1.0, 1.0, 1.0],
            [49.0, 1e308, f64::NAN, 1.0, 0.0],
            [4.0, 1.0, 1.0, -4.0, 1.0],
        ];
        let ordinary =
            [[1.1, 0.7, 1.3, 1.9, 1.0], [1.7, 0.9, 1.1, 1.3, 0.7], [2.0, 3.0, 0.7, 1.1, 1.7]];
        for (operands, is_fast, tolerance) in [(hard, false, 0.0), (ordinary, true, 2e-15)] {
            let job = Job {
                operation: "map".into(),
                parameters: Parameters::default()
                    .with("expr", "a/b*sqrt(c)")
                    .with("fast-math", is_fast),
                inputs: operands.map(|values| Array::new(&[5], values.to_vec())).to_vec(),
                options: Options::default(),
            };
            let found = self.engine.run(&job, &Default::default())?.arrays[0].to_f64();
            let [a, b, c] = operands;
            let expected = Vec::from_iter((0..5).map(|at| a[at] / b[at] * c[at].sqrt()));
            require("f64 division", relative_error(&found, &expected), tolerance)?;
        }
        Ok(())
    }
}

/// The largest difference, over the largest finite value that is expected. NaN agrees only with NaN.
pub fn relative_error(found: &[f64], expected: &[f64]) -> f64 {
    let differ = |(a, b): &(&f64, &f64)| a != b && !(a.is_nan() && b.is_nan());
    // Of a NaN and a number, `min` gives the number.
    let differences =
        found.iter().zip(expected).filter(differ).map(|(a, b)| (a - b).abs().min(f64::INFINITY));
    let sizes = expected.iter().filter(|value| value.is_finite()).map(|value| value.abs());
    differences.fold(0.0, f64::max) / sizes.fold(f64::MIN_POSITIVE, f64::max)
}

/// Fails if `what` has an `error` beyond its `tolerance`.
pub fn require(what: &str, error: f64, tolerance: f64) -> Result<(), Error> {
    if error <= tolerance {
        return Ok(());
    }
    Err(Error::failed(Code::NoDevice, format!("{what} is off by {error:.1e}")))
}
