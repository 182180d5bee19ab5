//! A Q = L U of any shape, with Q as swaps and all of U in one order of columns.

use super::factored::{Answer, Factored};
use super::probe::{Entry, dot, rejection};
use super::stored::{Stored, runs};
use super::transfer::{self, Piece};
use crate::host::HostBuffer;
use crate::linalg::factorisation::{Factorisation, Pivots};
use crate::linalg::lu::Lu;
use crate::report::Error;
use crate::runtime::{Context, Halt};
use rayon::prelude::*;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernels::pivot_round::STAND_IN;

pub fn attempt<S: Entry>(
    context: &mut Context,
    a: &Stored,
    b: Option<&Stored>,
) -> Result<Answer, Halt> {
    let pivots = a.height.min(a.width);
    let rhs_count = b.map_or(a.height - pivots, |b| b.height);
    let mut output = HostBuffer::new(a.size()).map_err(Error::from)?;
    let mut factored = Factored::<Lu, S>::new(context, a, rhs_count, &mut output)?;
    if context.is_simulated() {
        return Ok(Answer::default());
    }
    let swaps = unpack(&mut factored, a, &mut a.rows_of(&mut output))?;
    let factors = a.like(output);
    let delivered = Stored::dense(&factors).expect("it has the shape of A");
    let zero = (0..pivots).position(|at| delivered.get::<S>(at, at).size() == 0.0);
    let x = b.filter(|_| zero.is_none()).map(|b| factored.solve(b)).transpose()?;
    let arrays = [factors, Array::new(&[pivots], swaps)].into_iter().chain(x).collect();
    Ok(Answer { arrays, info: zero.map_or(0, |at| at + 1) })
}

/// The order of the columns, as LAPACK's swaps make it.
struct Order {
    /// For each pivot, the place that it is swapped with, counted from 1.
    swaps: Vec<i32>,
    /// The column of A that ends in each place.
    columns: Vec<usize>,
}

impl Order {
    /// That which brings the `pivots` to the front, if they are different columns.
    fn new(pivots: &[usize], width: usize) -> Option<Self> {
        let mut columns = Vec::from_iter(0..width);
        let mut places = columns.clone();
        let mut swaps = Vec::new();
        for (front, &pivot) in pivots.iter().enumerate() {
            let place = *places.get(pivot).filter(|&&place| place >= front)?;
            places.swap(pivot, columns[front]);
            columns.swap(front, place);
            swaps.push(place as i32 + 1);
        }
        Some(Self { swaps, columns })
    }

    /// Where each of its columns lies in a band that has them in another `order`.
    fn places_in(&self, order: &[usize]) -> Vec<usize> {
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &column)| places[column] = place);
        self.columns.iter().map(|&column| places[column]).collect()
    }
}

/// Fills the `targets` with the checked rows of the factors, and gives the swaps.
fn unpack<S: Entry>(
    Factored { plan, placement, factors, probe }: &mut Factored<Lu, S>,
    a: &Stored,
    targets: &mut [&mut [u8]],
) -> Result<Vec<i32>, Halt> {
    let has_zero_pivot = factors.finish(plan)? == Pivots::Zero;
    factors.stabilise(plan);
    let orders = factors.orders(plan)?.ok_or_else(rejection)?;
    let phases: Vec<S> = bytemuck::pod_collect_to_vec(&factors.fetch_phases(plan)?);
    let pivots = a.height.min(a.width);
    let order = Order::new(&orders[orders.len() - 1][..pivots], a.width).ok_or_else(rejection)?;
    let places: Vec<_> = orders.par_iter().map(|it| order.places_in(it)).collect();
    let v = Vec::from_iter(order.columns.iter().map(|&column| probe.v[column]));

    // Puts a row in order, and gives its entry of U v.
    let arrange = |copy: &mut Vec<S>, (row, entries): (usize, &mut [S])| {
        let places = &places[row * S::PARTS / placement.height][row..];
        copy.clear();
        copy.extend(places.iter().map(|&place| entries[place]));
        entries[row..a.width].copy_from_slice(copy);
        if has_zero_pivot && (entries[row] - S::from_real(STAND_IN)).size() == 0.0 {
            entries[row] = S::zeroed();
        }
        if let Some(phase) = phases.get(row) {
            entries[..=row].iter_mut().for_each(|entry| *entry = *entry * phase.conjugate());
        }
        v[row] + dot(&entries[row + 1..], &v[row + 1..])
    };
    let mut image: Vec<S> = Vec::new();
    let mut deliver = |mut piece: Piece<S>| {
        if piece.top < pivots {
            image.par_extend(piece.rows().map_init(Vec::new, arrange));
        }
        let lower = |row: usize| &image[..pivots.min(row + 1)];
        piece.deliver(a, targets, |row, entries| probe.accepts_row(row, dot(entries, lower(row))))
    };
    let bands = factors.bands().iter().map(|band| transfer::own_rows(a, band));
    transfer::download(plan, bands, &mut deliver)?;
    // Rows beyond the last pivot are all L.
    for rows in runs(pivots..a.height, placement.block) {
        let mut vectors = transfer::upload_vectors(plan, a, rows.clone(), factors.first_band())?;
        let lower = factors.multipliers(plan, &mut vectors)?;
        transfer::download(plan, [(rows.start, lower)], &mut deliver)?;
        vectors.free(plan);
    }
    Ok(order.swaps)
}
