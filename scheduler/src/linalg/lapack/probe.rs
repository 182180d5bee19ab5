//! Freivalds' check: factors, and a solution, must do to a random vector v what the matrix does.
//!
//! All of it is the host's own arithmetic on the caller's own entries, before any result is rounded
//! to `f32`. The tolerances are those of LAPACK's tests: some multiple of n roundoffs of a norm.

use super::stored::{Stored, least_rows, runs};
use crate::report::{Code, Error};
use rayon::prelude::*;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::random::Random;
use rowband_core::internal::scalar::Scalar;

/// The roundoffs that are allowed for each row of factors, and for each root of that in a solution.
const FACTOR_SLACK: f64 = 8.0;
const SOLUTION_SLACK: f64 = 32.0;

/// Sums that run side by side, so that they can be one vector instruction.
const LANES: usize = 8;

/// A real or complex `f64`.
pub trait Entry: Scalar<Part = f64> + Send + Sync {}

impl<S: Scalar<Part = f64> + Send + Sync> Entry for S {}

/// The error for a result that fails the check.
pub fn rejection() -> Error {
    let why =
        "the factors or X fail their check: entries are not finite or grew, or a device erred";
    Error::failed(Code::Inaccurate, why)
}

/// The sum of `term` over two slices, as far as both go.
#[inline(always)]
fn sum<S: Entry, T: Entry>(left: &[S], right: &[S], term: impl Fn(S, S) -> T) -> T {
    let length = left.len().min(right.len());
    let [(left, left_rest), (right, right_rest)] =
        [left, right].map(|side| side[..length].as_chunks::<LANES>());
    let mut lanes = [T::zeroed(); LANES];
    for (left, right) in left.iter().zip(right) {
        (0..LANES).for_each(|at| lanes[at] = lanes[at] + term(left[at], right[at]));
    }
    let rest = left_rest.iter().zip(right_rest).map(|(&left, &right)| term(left, right));
    lanes.into_iter().chain(rest).fold(T::zeroed(), |sum, term| sum + term)
}

/// Their product, unconjugated, as far as both go.
pub fn dot<S: Entry>(left: &[S], right: &[S]) -> S {
    sum(left, right, |left, right| left * right)
}

/// What a matrix A does to v.
pub struct Probe<S> {
    pub v: Vec<S>,
    /// A v.
    image: Vec<S>,
    /// |A| |v|, or for a Hermitian matrix the largest A v that its diagonal makes likely.
    sizes: Vec<f64>,
}

impl<S: Entry> Probe<S> {
    pub fn new(a: &Stored) -> Self {
        let mut random = Random::new(0);
        // No entry is near zero, where it would hide its column.
        let draws = (0..a.width).map(|_| random.centred()).map(|it| it + 0.5f64.copysign(it));
        if a.is_packed {
            return Self::of_triangle(a, draws);
        }
        let v = Vec::from_iter(draws.map(S::from_real));
        let rows = (0..a.height).into_par_iter().with_min_len(least_rows(a.width));
        let apply = |entries: &mut Vec<S>, row| {
            a.read(row, 0, entries);
            (dot(entries, &v), sum(entries, &v, |entry, v| entry.size() * v.real().abs()))
        };
        let (image, sizes) = rows.map_with(v.clone(), apply).unzip();
        Self { v, image, sizes }
    }

    /// v is divided by the roots of the diagonal, so that no scaling changes the check.
    fn of_triangle(a: &Stored, draws: impl Iterator<Item = f64>) -> Self {
        let order = a.width;
        let roots = Vec::from_iter((0..order).map(|at| a.get::<S>(at, at).real().sqrt()));
        let v = Vec::from_iter(draws.zip(&roots).map(|(draw, root)| S::from_real(draw / root)));
        let image_of = |rows: std::ops::Range<usize>| {
            let mut image = vec![S::zeroed(); order];
            let mut entries = image.clone();
            for row in rows {
                a.read(row, row, &mut entries[row..]);
                image[row] = image[row] + dot(&entries[row..], &v[row..]);
                for (image, entry) in image.iter_mut().zip(&entries).skip(row + 1) {
                    *image = *image + entry.conjugate() * v[row];
                }
            }
            image
        };
        let shares = Vec::from_iter(runs(0..order, 256));
        let images: Vec<_> = shares.into_par_iter().map(image_of).collect();
        let total = |at: usize| images.iter().fold(S::zeroed(), |sum, image| sum + image[at]);
        let sizes = roots.iter().map(|root| root * (order as f64).sqrt()).collect();
        Self { image: (0..order).map(total).collect(), v, sizes }
    }

    /// The few rows more stand for the roundings that even the smallest matrix has.
    fn terms(&self) -> f64 {
        self.v.len().min(self.image.len()) as f64 + 4.0
    }

    /// Whether a row of L U v is as `found`.
    pub fn accepts_row(&self, row: usize, found: S) -> bool {
        is_near(found, self.image[row], FACTOR_SLACK * self.terms(), self.sizes[row])
    }

    /// Whether `image` is R v, for an R with R' R = A. Its squared length must be v' A v.
    pub fn accepts_root(&self, image: &[S]) -> bool {
        let found = sum(image, image, |left, right| left.conjugate() * right);
        let size = self.v.len() as f64 + found.size();
        is_near(found, dot(&self.v, &self.image), FACTOR_SLACK * self.terms(), size)
    }

    /// Whether x A is a `row` of `b`.
    pub fn accepts_solution(&self, x: &[S], b: &Stored, row: usize) -> bool {
        let mut entries = self.v.clone();
        b.read(row, 0, &mut entries);
        let size = x.iter().zip(&self.sizes).map(|(x, size)| x.size() * size).sum();
        let roundoffs = SOLUTION_SLACK * self.terms().sqrt();
        is_near(dot(x, &self.image), dot(&entries, &self.v), roundoffs, size)
    }
}

fn is_near<S: Entry>(found: S, wanted: S, roundoffs: f64, size: f64) -> bool {
    let allowed = roundoffs * Dtype::F64.roundoff() * (size + f64::MIN_POSITIVE);
    (found - wanted).size() <= allowed && allowed.is_finite()
}
