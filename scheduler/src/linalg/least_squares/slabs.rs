//! A tall matrix T in slabs of rows on several devices, and its products.
//!
//! Vectors are rows. A short one has an entry for each column of T, and lies on the host. A long one has
//! an entry for each row, and lies in pieces beside the slabs.

use super::problem::Problem;
use crate::assignment::Turns;
use crate::job::{Bands, Strategy};
use crate::linalg::blas::trsm;
use crate::linalg::fetch::fetch;
use crate::report::Error;
use crate::runtime::{Context, Halt, Plan};
use crate::split::{self, Choice};
use faer::{Mat, MatRef};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernels::substitute::Triangle;
use rowband_core::internal::kernels::{convert::Convert, pivot_round::STRIP, product::Product};
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The entries of a slab: 64 MiB, whose share of T' T takes a large GPU a millisecond or two.
const SLAB_ENTRIES: usize = 1 << 23;

/// The rows of a slab that is not tiny. They are the terms that a product adds one by one.
const SLAB_ROWS: Range<usize> = 256..8192;

/// The entries of the results that fill a large GPU, where half of each is computed.
const FULL_RESULT: usize = 1 << 22;

/// The most sums that a device makes side by side.
const MOST_ABREAST: usize = 64;

/// The rows of T' T in one product, which starts at their diagonal.
const BLOCK: usize = 512;

/// The waits for a device in a typical job: for T' T, the condition and three steps.
const ROUND_TRIPS: f64 = 20.0;

/// Where the slabs go.
pub struct Layout {
    slabs: Vec<(Range<usize>, usize)>,
    /// What each device needs. The first slab's has room for T' T and its factor.
    pub bytes: Vec<usize>,
    pub choice: Choice,
}

impl Layout {
    /// The fastest that the job's options allow, if any fits.
    pub fn new(context: &Context, problem: &Problem) -> Result<Option<Self>, Error> {
        let mut candidates = context.usable.clone();
        if candidates.is_empty() {
            return Err(context.no_device());
        }
        candidates.retain(|&device| context.devices()[device].has_f64);
        if candidates.is_empty() {
            candidates.push(context.host());
        }
        let asked = match context.options.strategy_or(Strategy::Sfr) {
            Strategy::Afr | Strategy::Samples => Strategy::Single,
            asked => asked,
        };
        let room = Vec::from_iter((0..context.devices().len()).map(|device| context.room(device)));
        let deal = |team: &[usize]| Self::deal(context, problem, team, &room);
        let choice = split::choose(context.devices(), &candidates, asked, Strategy::Sfr, |team| {
            let rate: f64 =
                team.iter().map(|&device| 1.0 / seconds(context, problem, device)).sum();
            let waits = team.iter().map(|&device| context.devices()[device].rates.submit);
            deal(team).map(|_| 1.0 / rate + ROUND_TRIPS * waits.sum::<f64>())
        });
        let layout = deal(&choice.devices).map(|(slabs, bytes)| Self { slabs, bytes, choice });
        let products = problem.shape.1 / BLOCK + ROUND_TRIPS as usize;
        context
            .check_simulation(layout.as_ref().map_or(0, |it| it.slabs.len() * products) as f64)?;
        Ok(layout)
    }

    #[expect(clippy::type_complexity, reason = "they are its first two fields")]
    fn deal(
        context: &Context,
        problem: &Problem,
        team: &[usize],
        room: &[usize],
    ) -> Option<(Vec<(Range<usize>, usize)>, Vec<usize>)> {
        let Context { options, assignment, .. } = context;
        let (long, short) = problem.shape;
        let sides = problem.b().ncols();
        let width = short.max(sides);
        let best = (SLAB_ENTRIES / width)
            .clamp(SLAB_ROWS.start, SLAB_ROWS.end.max(SLAB_ENTRIES / 32 / width));
        let shares = if team.len() > 1 { 4 * team.len() } else { 1 };
        let height = options.band_height.unwrap_or(best).min(long.div_ceil(shares));
        let count = long.div_ceil(height);
        // Sums side by side, their total, one in transit, the factor with its workspace, and a slab.
        let padded = short.next_multiple_of(STRIP);
        let square = padded * padded.max(sides) * size_of::<f64>();
        let fixed =
            (abreast(short * short).min(count) + 5) * square + height * padded * size_of::<f64>();
        let each = height * (short + sides) * size_of::<f64>();

        let weight = |device| match options.bands {
            Some(Bands::Equal) => 1.0,
            _ => assignment.weight(device).unwrap_or(1.0 / seconds(context, problem, device)),
        };
        let mut bytes = vec![0; room.len()];
        let mut turns = Turns::default();
        let mut slabs = Vec::new();
        for index in 0..count {
            let named = assignment.owner(index, count, team);
            let allowed = if named.is_some() { named.as_slice() } else { team };
            let roomy = allowed.iter().copied().filter(|&device| {
                bytes[device].max(fixed) + each <= room[device]
                    && square.max(each) <= context.devices()[device].largest_buffer
            });
            let owner = turns.next(roomy, weight, 1.0)?;
            turns.take(owner, 1.0);
            bytes[owner] = bytes[owner].max(fixed) + each;
            slabs.push((index * height..long.min((index + 1) * height), owner));
        }
        Some((slabs, bytes))
    }

    /// The device on which sums are gathered.
    pub fn home(&self) -> usize {
        self.slabs[0].1
    }
}

/// One device's time to receive all of T, and to make T' T.
fn seconds(context: &Context, problem: &Problem, device: usize) -> f64 {
    let rates = &context.devices()[device].rates;
    let (long, short) = problem.shape;
    (long * short) as f64 * (size_of::<f64>() as f64 / rates.link + short as f64 / rates.double)
}

fn abreast(entries: usize) -> usize {
    (FULL_RESULT / entries).clamp(1, MOST_ABREAST)
}

struct Slab {
    rows: Range<usize>,
    entries: Region,
    /// Its piece of each long vector.
    vectors: Region,
}

pub struct Slabs {
    by_device: BTreeMap<usize, Vec<Slab>>,
    home: usize,
    shape: (usize, usize),
    sides: usize,
    /// T, until it has been uploaded.
    source: Option<Array>,
}

impl Slabs {
    /// Makes room for T, and for long vectors of zeros.
    pub fn new(plan: &mut Plan, layout: &Layout, problem: &Problem) -> Self {
        let shape = problem.shape;
        let sides = problem.b().ncols();
        let mut by_device = BTreeMap::<_, Vec<_>>::new();
        for (rows, device) in layout.slabs.iter().cloned() {
            let entries = plan.allocate(device, Dtype::F64, rows.len(), shape.1);
            let vectors = plan.allocate(device, Dtype::F64, sides, rows.len());
            by_device.entry(device).or_default().push(Slab { rows, entries, vectors });
        }
        Self { by_device, home: layout.home(), shape, sides, source: Some(problem.entries.clone()) }
    }

    fn all(&self) -> impl Iterator<Item = &Slab> {
        self.by_device.values().flatten()
    }

    /// The upper triangle of T' T, which the caller frees. The first call uploads T as it goes.
    pub fn gram(&mut self, plan: &mut Plan) -> Result<Region, Error> {
        let short = self.shape.1;
        let source = self.source.take();
        self.sum(plan, (short, short), |plan, wave, sums| {
            for (source, Slab { rows, entries, .. }) in source.iter().cycle().zip(wave) {
                match source.rows(rows.clone(), short) {
                    rows if rows.is_resident() => plan.upload_from(Arc::new(rows), *entries),
                    rows => plan.upload_beside(rows.bytes().clone(), *entries),
                }
            }
            let abreast = wave.len() * short.div_ceil(BLOCK);
            for (slab, sum) in wave.iter().zip(sums) {
                for top in (0..short).step_by(BLOCK) {
                    let rows = top..short.min(top + BLOCK);
                    let left = slab.entries.columns(rows.clone()).transposed();
                    let result = sum.rows(rows).columns(top..);
                    let product = Product::subtract(result, left, slab.entries.columns(top..));
                    plan.run(Product { abreast, ..product });
                }
            }
        })
    }

    /// T' times the long vectors, as columns.
    pub fn shorten(&self, plan: &mut Plan) -> Result<Mat<f64>, Halt> {
        let total = self.sum(plan, (self.sides, self.shape.1), |plan, wave, sums| {
            for (slab, &sum) in wave.iter().zip(sums) {
                let product = Product::subtract(sum, slab.vectors, slab.entries);
                plan.run(Product { abreast: wave.len(), ..product });
            }
        })?;
        let shorts = fetch(plan, [total])?.concat();
        plan.free(total);
        Ok(MatRef::from_column_major_slice(&shorts, self.shape.1, self.sides).to_owned())
    }

    /// A sum over the slabs, on the home device. `subtract` takes the terms of a wave of slabs from as
    /// many results, so that they can run side by side.
    fn sum(
        &self,
        plan: &mut Plan,
        (height, width): (usize, usize),
        subtract: impl Fn(&mut Plan, &[Slab], &[Region]),
    ) -> Result<Region, Error> {
        let mut shares = Vec::new();
        for (&device, slabs) in &self.by_device {
            let count = abreast(height * width).min(slabs.len());
            let sums = Vec::from_iter(
                (0..count).map(|_| plan.allocate(device, Dtype::F64, height, width)),
            );
            slabs.chunks(count).for_each(|wave| subtract(plan, wave, &sums));
            for &sum in &sums[1..] {
                plan.run(Convert::sum(sum, sums[0]));
                plan.free(sum);
            }
            shares.push(sums[0]);
        }
        let [total, signs] = [(height, width), (1, height)]
            .map(|it| plan.allocate(self.home, Dtype::F64, it.0, it.1));
        plan.upload_values(vec![-1.0; height], signs);
        for mut share in shares {
            if share.buffer.device != self.home {
                let copy = plan.allocate(self.home, Dtype::F64, height, width);
                plan.send(share, &[copy])?;
                plan.free(std::mem::replace(&mut share, copy));
            }
            plan.run(Convert::add(signs, share, total));
            plan.free(share);
        }
        plan.free(signs);
        Ok(total)
    }

    /// Takes T times each of the columns `shorts` from its long vector.
    pub fn subtract(&self, plan: &mut Plan, shorts: MatRef<f64>) {
        for (&device, slabs) in &self.by_device {
            let left = upload_columns(plan, device, shorts);
            for slab in slabs {
                let product = Product::subtract(slab.vectors, left, slab.entries.transposed());
                plan.run(Product { abreast: slabs.len(), ..product });
            }
            plan.free(left);
        }
    }

    /// T = T / R, by substitution, which keeps T R what it was to within rounding.
    pub fn divide(&self, plan: &mut Plan, r: MatRef<f64>) {
        let short = self.shape.1;
        let padded = short.next_multiple_of(STRIP);
        let entry = |column, row| {
            if short > usize::max(row, column) {
                r[(row, column)]
            } else {
                f64::from(row == column)
            }
        };
        let transposed = Mat::from_fn(padded, padded, entry);
        for (&device, slabs) in &self.by_device {
            let square = upload_columns(plan, device, transposed.as_ref());
            let room = plan.allocate(device, Dtype::F64, slabs[0].rows.len(), padded);
            for slab in slabs {
                let rows = room.rows(..slab.rows.len());
                plan.run(Convert::copy(slab.entries, rows.columns(..short)));
                trsm(plan, [(rows, Triangle { square, is_lower: false, is_unit: false })]);
                plan.run(Convert::copy(rows.columns(..short), slab.entries));
            }
            [square, room].into_iter().for_each(|region| plan.free(region));
        }
    }

    /// Sets the long vectors to some `columns`.
    pub fn load(&self, plan: &mut Plan, columns: MatRef<f64>) {
        for slab in self.all() {
            plan.upload_values(flatten(columns.get(slab.rows.clone(), ..)), slab.vectors);
        }
    }

    /// Waits for the long vectors, as columns.
    pub fn unload(&self, plan: &mut Plan) -> Result<Mat<f64>, Halt> {
        let mut columns = Mat::zeros(self.shape.0, self.sides);
        for (slab, piece) in self.all().zip(fetch(plan, self.all().map(|slab| slab.vectors))?) {
            let piece = MatRef::from_column_major_slice(&piece, slab.rows.len(), self.sides);
            columns.get_mut(slab.rows.clone(), ..).copy_from(piece);
        }
        Ok(columns)
    }
}

/// Some columns, one after another.
pub fn flatten(columns: MatRef<f64>) -> Vec<f64> {
    columns.col_iter().flat_map(|column| column.iter().copied()).collect()
}

/// Puts `columns` on a device, as rows.
fn upload_columns(plan: &mut Plan, device: usize, columns: MatRef<f64>) -> Region {
    let rows = plan.allocate(device, Dtype::F64, columns.ncols(), columns.nrows());
    plan.upload_values(flatten(columns), rows);
    rows
}
