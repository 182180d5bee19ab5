//! Seeded test input. A seed gives the same numbers on any count of threads.

use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::{random::Random, text::size_text};
use rowband_scheduler::host::{HostBuffer, usable_memory};
use rowband_scheduler::job::Job;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::routines::Routine;
use std::f64::consts::FRAC_PI_4;

/// A kind of test input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Entries uniform in [-0.5, 0.5)
    #[value(alias = "random")]
    Uniform,
    /// The same, with a diagonal that outweighs each row
    Dominant,
    /// Singular values that fall geometrically from 1 to 1 / --condition
    Conditioned,
    /// 1 / (i + j + 1), which is ill-conditioned from order 12
    Hilbert,
    /// Wilkinson's matrix, whose entries double at each step of partial pivoting
    Growth,
    /// The identity
    Identity,
    /// An augmented n x (n + 1) system of whole numbers from 0 to 1000
    System,
    /// A right-hand side, uniform in [-0.5, 0.5)
    Vector,
}

/// What to generate.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Recipe {
    /// The order n
    #[arg(long, value_name = "N")]
    pub size: usize,
    /// Make a batch of this many
    #[arg(long, value_name = "K")]
    pub count: Option<usize>,
    /// The same seed gives the same numbers
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The condition number of the kind `conditioned` [default: 1e6]
    #[arg(long)]
    pub condition: Option<f64>,
}

impl Recipe {
    /// One input of order `size`.
    pub fn new(size: usize, seed: u64) -> Self {
        Self { size, count: None, seed, condition: None }
    }

    /// Makes it, in `f64`.
    pub fn make(&self, kind: Kind) -> Result<Array, Error> {
        let order = self.size;
        let tail = match kind {
            Kind::Vector => vec![order],
            Kind::System => vec![order, order.saturating_add(1)],
            _ => vec![order, order],
        };
        let width = tail[tail.len() - 1].max(1);
        let shape = [self.count.as_slice(), &tail].concat();
        let bytes = Dtype::F64
            .bytes_in(&shape)
            .ok_or_else(|| Error::bad_input(format!("no memory holds {shape:?} numbers")))?;
        match self.condition {
            Some(_) if kind != Kind::Conditioned => {
                return Err(Error::bad_input("--condition is for the kind `conditioned` only"));
            }
            Some(1.0..f64::INFINITY) | None => {}
            Some(_) => return Err(Error::bad_input("a condition number is finite and at least 1")),
        }
        let mut buffer = HostBuffer::new(bytes)?;
        let random = Random::new(if kind == Kind::Vector { !self.seed } else { self.seed });
        buffer.values_mut().par_chunks_mut(width).enumerate().for_each(
            |(index, entries): (usize, &mut [f64])| {
                let mut random = random.skip(index * width);
                let row = index % order;
                entries.iter_mut().enumerate().for_each(|(column, entry)| {
                    *entry = self.entry(kind, row, column, &mut random)
                });
            },
        );
        if kind == Kind::Conditioned {
            let members = buffer.values_mut().chunks_mut((order * order).max(1));
            members
                .enumerate()
                .for_each(|(index, matrix)| mix(matrix, order, random.skip(16 * order * index)));
        }
        Ok(buffer.into_array(Dtype::F64, &shape))
    }

    fn entry(&self, kind: Kind, row: usize, column: usize, random: &mut Random) -> f64 {
        let is_diagonal = row == column;
        let last = self.size - 1;
        match kind {
            Kind::Dominant if is_diagonal => random.centred() + self.size as f64,
            Kind::Uniform | Kind::Vector | Kind::Dominant => random.centred(),
            Kind::Conditioned if is_diagonal => {
                self.condition.unwrap_or(1e6).powf(-(row as f64) / last.max(1) as f64)
            }
            Kind::Conditioned | Kind::Identity => f64::from(is_diagonal),
            Kind::Hilbert => 1.0 / (row + column + 1) as f64,
            Kind::Growth if is_diagonal || column == last => 1.0,
            Kind::Growth => f64::from(-i8::from(column < row)),
            Kind::System => random.below(1001) as f64,
        }
    }
}

/// A routine's seeded example with `overrides` laid over its parameters, unless the host could
/// not hold it with its copies and results.
pub fn example(
    routine: &Routine,
    size: usize,
    seed: u64,
    overrides: &Parameters,
) -> Result<Job, Error> {
    // Inputs grow as a power of the size, which two small examples show.
    let [half, whole] = [128, 256].map(|size| {
        let inputs = (routine.example)(size, seed).1;
        inputs.iter().map(|input| input.bytes().len() as f64).sum::<f64>().max(1.0)
    });
    let bytes = (whole * (size as f64 / 256.0).powf((whole / half).log2())) as usize;
    if bytes > usable_memory() / 4 {
        let name = routine.name;
        let bytes = size_text(bytes);
        let why = format!(
            "the example of {name} at size {size} takes about {bytes}, over a quarter of the memory"
        );
        return Err(Error::failed(Code::NoMemory, why));
    }
    let mut job = routine.example_job(size, seed);
    job.parameters.0.extend(overrides.0.clone());
    Ok(job)
}

/// Makes a matrix dense and keeps its singular values: each row, and then each column, goes through
/// random signs and rotations in the pattern of a Hadamard transform, in O(n^2 log n).
fn mix(matrix: &mut [f64], order: usize, mut random: Random) {
    let levels = order.ilog2() as usize;
    let span = 1 << levels;
    for _ in 0..2 {
        let angles: Vec<_> =
            (0..4 * levels).map(|_| (FRAC_PI_4 + random.centred() / 2.0).sin_cos()).collect();
        let signs: Vec<_> = (0..4 * span).map(|_| random.centred().signum()).collect();
        matrix.par_chunks_mut(order).for_each(|row| {
            for (pass, start) in [0, order - span, 0, order - span].into_iter().enumerate() {
                let window = &mut row[start..start + span];
                window
                    .iter_mut()
                    .zip(&signs[pass * span..])
                    .for_each(|(entry, sign)| *entry *= sign);
                for (level, (sin, cos)) in angles[pass * levels..][..levels].iter().enumerate() {
                    for (low, high) in
                        window.chunks_mut(2 << level).map(|pair| pair.split_at_mut(1 << level))
                    {
                        low.iter_mut().zip(high).for_each(|(a, b)| {
                            (*a, *b) = (cos * *a + sin * *b, sin * *a - cos * *b)
                        });
                    }
                }
            }
        });
        for (top, left) in (0..order)
            .step_by(32)
            .flat_map(|top| (top..order).step_by(32).map(move |left| (top, left)))
        {
            for row in top..order.min(top + 32) {
                (left.max(row + 1)..order.min(left + 32))
                    .for_each(|column| matrix.swap(row * order + column, column * order + row));
            }
        }
    }
}
