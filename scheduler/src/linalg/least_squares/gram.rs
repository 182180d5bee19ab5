//! Least squares from Cholesky's factor R of the Gram matrix T' T. The long work is all products.
//!
//! R squares the condition number, so it only ever proposes corrections to residuals that come from T
//! itself. Where those converge, x is as accurate as from Householder's method. Where they might not, or
//! the singular values are needed, T is divided by R until its columns are nearly orthonormal. That is
//! Cholesky QR, with a shift of the diagonal wherever T' T is too near to singular.

use super::layout::Layout;
use super::problem::Problem;
use super::slabs::{Slabs, flatten};
use super::solved::{Solved, Spread, product, squared_norms};
use super::triangle;
use crate::assignment::Assignment;
use crate::job::Options;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::factorisation::{Factorisation, Pivots};
use crate::linalg::fetch::{diagonal_of, fetch};
use crate::linalg::matrix::{Band, BandMatrix};
use crate::linalg::placement::Placement;
use crate::linalg::site::{self, Shape};
use crate::linalg::vectors::Vectors;
use crate::report::{Method, Rung, Step};
use crate::runtime::{Context, Halt, Plan};
use faer::{Mat, MatRef};
use rowband_core::internal::accuracy::{ROUNDOFF, fraction, norm};
use rowband_core::internal::layout::Region;

/// The rounding in T' T and its factor, in roundoffs for each column, once the diagonal is 1. The norm is
/// at most the count of columns, and sums of a few thousand terms lose about the root of that.
const NOISE: f64 = 64.0;

/// The least that the least eigenvalue of T' T may be beside that noise. It is the digits that each
/// correction gains at worst.
const LEAST_GAIN: f64 = 16.0;

/// The least singular value of columns that count as orthonormal. T / R is then so to a few roundoffs.
const ORTHONORMAL: f64 = 0.5;

/// A shifted pass raises the least singular value about 1e5 times. Four bring it to 1 from the
/// rounding of T, unless some columns depend on each other exactly, whatever is rounded.
const MOST_PASSES: usize = 6;

/// Enough at the least gain.
const MOST_STEPS: usize = 14;

/// The norms of columns whose squares and reciprocal squares stay well in range.
const SAFE_NORMS: std::ops::Range<f64> = 1e-100..1e100;

/// Gives nothing if the problem does not fit, or T's columns cannot be made orthonormal.
pub fn solve(context: &mut Context, problem: &Problem) -> Result<Option<(Solved, Method)>, Halt> {
    let Some(layout) = Layout::new(context, problem)? else { return Ok(None) };
    let Some(placement) = place(context, problem, layout.home()) else { return Ok(None) };
    layout.choice.report(&mut context.report);
    let mut plan = context.plan();
    plan.reserve(&layout.bytes)?;
    let slabs = Slabs::new(&mut plan, &layout, problem);
    let mut work = Work { plan, slabs, placement, problem };
    // The product of the factors that T has been divided by.
    let mut divided: Option<Mat<f64>> = None;
    for _ in 0..MOST_PASSES {
        let Some((root, spread)) = work.factor()? else { break };
        let is_plain = divided.is_none() && spread.is_of_full_rank(problem.rcond);
        if is_plain && !problem.lists_singular_values || work.plan.is_simulated() {
            return Ok(Some((work.correct(&root, spread)?, Method::Cholesky)));
        }
        let r = work.download(&root)?;
        if is_plain && spread.least >= ORTHONORMAL {
            let singular_values = triangle::singular_values(r.as_ref())?;
            let solved = Solved { singular_values, ..work.correct(&root, spread)? };
            return Ok(Some((solved, Method::Cholesky)));
        }
        let whole =
            divided.map_or_else(|| r.clone(), |earlier| product(r.as_ref(), earlier.as_ref()));
        if spread.least >= ORTHONORMAL {
            return Ok(Some((
                work.finish(&root, &spread, r.as_ref(), whole.as_ref())?,
                Method::Qr,
            )));
        }
        Box::new(root).free(&mut work.plan);
        work.slabs.divide(&mut work.plan, r.as_ref());
        divided = Some(whole);
    }
    Ok(None)
}

/// How to factor T' T on one device.
fn place(context: &Context, problem: &Problem, home: usize) -> Option<Placement> {
    let mut alone = context.clone();
    alone.usable = vec![home];
    alone.options = Options { band_height: context.options.band_height, ..Options::default() };
    alone.assignment = Assignment::default();
    let shape = Shape { order: problem.shape.1, rhs_count: 0, is_complex: false };
    site::place(&alone, (Method::Cholesky, Rung::F64), shape, false).ok()
}

struct Work<'a> {
    plan: Plan,
    slabs: Slabs,
    placement: Placement,
    problem: &'a Problem,
}

impl Work<'_> {
    /// Factors T' T. If that took a shift, the least singular value is given as 0.
    fn factor(&mut self) -> Result<Option<(Cholesky, Spread)>, Halt> {
        self.plan.begin(Some(Step::Update), None);
        let gram = self.slabs.gram(&mut self.plan)?;
        let squares = fetch(&mut self.plan, [diagonal_of(gram)])?.concat();
        let norms = Vec::from_iter(squares.iter().map(|square| square.sqrt()));
        if !self.plan.is_simulated() && !norms.iter().all(|norm| SAFE_NORMS.contains(norm)) {
            return Ok(None);
        }
        let noise = NOISE * ROUNDOFF * norms.len() as f64;
        let mut found = None;
        if let Some(root) = self.cholesky(gram)? {
            let spread = Spread::estimate(norms.clone(), |vector| {
                self.divide(&root, &[vector]).map(|solved| vector.copy_from_slice(&solved))
            })?;
            match spread.least.powi(2) > LEAST_GAIN * noise {
                true => found = Some((root, spread)),
                false => Box::new(root).free(&mut self.plan),
            }
        }
        if found.is_none() {
            let shifted = squares.iter().map(|square| square * (1.0 + noise)).collect();
            self.plan.upload_values(shifted, diagonal_of(gram));
            found = self.cholesky(gram)?.map(|root| (root, Spread { norms, least: 0.0 }));
        }
        self.plan.free(gram);
        Ok(found)
    }

    fn cholesky(&mut self, gram: Region) -> Result<Option<Cholesky>, Halt> {
        let band = |(rows, _): (std::ops::Range<usize>, _)| Band {
            store: gram.rows(rows.clone()),
            rows,
            inverses: [None; 2],
        };
        let bands = self.placement.map_of_a().into_iter().map(band).collect();
        let gram = BandMatrix::new(bands, false);
        let mut root = Cholesky::factor(&mut self.plan, &gram, &self.placement)?;
        if root.finish(&mut self.plan)? == Pivots::Sound {
            return Ok(Some(root));
        }
        Box::new(root).free(&mut self.plan);
        Ok(None)
    }

    /// The inverse of R' R times each of the `shorts`, one after another.
    fn divide(&mut self, root: &Cholesky, shorts: &[&[f64]]) -> Result<Vec<f64>, Halt> {
        let plan = &mut self.plan;
        let (mut vectors, _) = Vectors::upload(plan, shorts, root.first_band());
        root.solve(plan, &mut vectors, false)?;
        let solved = vectors.visit(plan, vectors.device)?[0].columns(..shorts[0].len());
        let solved = fetch(plan, [solved])?.concat();
        vectors.free(plan);
        Ok(solved)
    }

    fn download(&mut self, root: &Cholesky) -> Result<Mat<f64>, Halt> {
        let Placement { order, padded, .. } = self.placement;
        let bands = &root.root().expect("it is Cholesky's").bands;
        let rows = fetch(&mut self.plan, bands.iter().map(Band::entries))?.concat();
        let mut r = Mat::zeros(order, order);
        r.copy_from_triangular_upper(
            MatRef::from_row_major_slice(&rows, padded, padded).get(..order, ..order),
        );
        Ok(r)
    }

    /// Takes T y from each long vector, for the y that leaves T' times it equal to its `goal`. Gives
    /// each y, and the count of corrections.
    fn refine(
        &mut self,
        root: &Cholesky,
        norms: &[f64],
        goals: Option<MatRef<f64>>,
    ) -> Result<(Mat<f64>, usize), Halt> {
        self.plan.begin(Some(Step::Refine), None);
        let sides = self.problem.b().ncols();
        let size = |y: faer::ColRef<f64>| norm(y.iter().zip(norms).map(|(y, norm)| y * norm));
        let mut y = Mat::zeros(norms.len(), sides);
        // The last relative change of each that still converges.
        let mut changes = vec![Some(f64::INFINITY); sides];
        let mut steps = 0;
        while steps < MOST_STEPS && changes.iter().any(Option::is_some)
            || self.plan.is_simulated() && steps < 2
        {
            let mut misses = self.slabs.shorten(&mut self.plan)?;
            goals.inspect(|goals| misses -= goals);
            let solved =
                self.divide(root, &Vec::from_iter(flatten(misses.as_ref()).chunks(norms.len())))?;
            let step = MatRef::from_column_major_slice(&solved, norms.len(), sides);
            self.slabs.subtract(&mut self.plan, step);
            y += step;
            steps += 1;
            for (side, last) in changes.iter_mut().enumerate() {
                let change = fraction(size(step.col(side)), size(y.col(side)));
                // At the same rate, the next would be change^2 / last.
                let gains =
                    |&last: &f64| change < last / 2.0 && change * change > ROUNDOFF * last.min(1.0);
                *last = last.filter(gains).and(Some(change));
            }
        }
        Ok((y, steps.saturating_sub(1)))
    }

    /// Solves a problem of full rank, where T is still A or its transpose.
    fn correct(&mut self, root: &Cholesky, spread: Spread) -> Result<Solved, Halt> {
        let b = self.problem.b();
        let (long, short) = self.problem.shape;
        let (x, misfits, defects, steps) = if self.problem.is_wide {
            let steps = self.refine(root, &spread.norms, Some(b))?.1;
            let x = self.slabs.unload(&mut self.plan)?;
            (x, vec![0.0; b.ncols()], b - self.slabs.shorten(&mut self.plan)?, steps)
        } else {
            self.slabs.load(&mut self.plan, b);
            let (x, steps) = self.refine(root, &spread.norms, None)?;
            // The residuals are made afresh, so that no wrong correction can hide in them.
            self.slabs.load(&mut self.plan, b);
            self.slabs.subtract(&mut self.plan, x.as_ref());
            let residuals = self.slabs.unload(&mut self.plan)?;
            let misfits = squared_norms(residuals.as_ref());
            let defects =
                if long == short { residuals } else { self.slabs.shorten(&mut self.plan)? };
            (x, misfits, defects, steps)
        };
        let defects = Some(defects);
        Ok(Solved { x, misfits, defects, rank: short, spread, singular_values: Vec::new(), steps })
    }

    /// Solves once Q = T / `r` is orthonormal, and the first T is Q `whole`.
    fn finish(
        &mut self,
        root: &Cholesky,
        spread: &Spread,
        r: MatRef<f64>,
        whole: MatRef<f64>,
    ) -> Result<Solved, Halt> {
        let b = self.problem.b();
        if self.problem.is_wide {
            // x = Q y is the least for which T' x = r' y.
            let solved = triangle::solve(self.problem, whole, b, false)?;
            let goals = product(r.transpose(), solved.x.as_ref());
            let steps = self.refine(root, &spread.norms, Some(goals.as_ref()))?.1;
            Ok(Solved { x: self.slabs.unload(&mut self.plan)?, steps, ..solved })
        } else {
            // Q' b = r y, for the y that fits T y = b.
            self.slabs.load(&mut self.plan, b);
            let (y, steps) = self.refine(root, &spread.norms, None)?;
            let residuals = self.slabs.unload(&mut self.plan)?;
            let solved =
                triangle::solve(self.problem, whole, product(r, y.as_ref()).as_ref(), false)?;
            Ok(Solved { steps, ..solved.missing(squared_norms(residuals.as_ref())) })
        }
    }
}
