//! Scales a band matrix where it lies, as `accuracy::scaling` describes.

use super::given::Given;
use super::matrix::BandMatrix;
use super::tables::Tables;
use crate::report::Error;
use crate::runtime::{Fault, Halt, Pending, Plan};
use rowband_core::internal::accuracy::{
    exponent, norm, scaling::COLUMNS_FIRST_LEAD, scaling::Scaling,
};
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::kernels::equilibrate::{BIAS, NOT_FINITE, Pass, TABLE_ROWS};
use rowband_core::internal::layout::Region;

/// The numbers that a [`Scaling`] borrows.
#[derive(Default)]
pub struct Scales {
    rows: Vec<i32>,
    columns: Vec<i32>,
    norm: f64,
}

impl Scales {
    /// Whether the rows were so alike that no other way of scaling would differ much.
    pub fn has_even_rows(&self) -> bool {
        let (least, most) = (self.rows.iter().min(), self.rows.iter().max());
        least.zip(most).is_none_or(|(least, most)| most - least <= COLUMNS_FIRST_LEAD)
    }

    pub fn scaling(&self) -> Scaling<'_> {
        Scaling::new(&self.rows, &self.columns, self.norm)
    }

    /// Makes them those of the transpose, which has this `norm`.
    pub fn transpose(&mut self, norm: f64) {
        std::mem::swap(&mut self.rows, &mut self.columns);
        self.norm = norm;
    }
}

/// Records the scaling of `a`. It waits only if several devices must pool what they find.
///
/// A matrix that must stay `symmetric` has a positive diagonal, which is scaled to between 1/2 and 2.
pub fn equilibrate(
    plan: &mut Plan,
    a: &BandMatrix,
    symmetric: Option<&Given>,
) -> Result<Findings, Halt> {
    let tables = Tables::new(plan, &a.devices(), a.order());
    let bands = Vec::from_iter(a.bands.iter().map(|band| (band.entries(), band.rows.start)));
    tables.run(plan, Pass::Survey, &bands);
    pool(plan, &tables)?;
    if let Some(given) = symmetric {
        tables.set(plan, TABLE_ROWS - 2, &symmetric_exponents(given));
    } else {
        tables.run(plan, Pass::SurveyScaled, &bands);
        pool(plan, &tables)?;
        tables.run(plan, Pass::Choose, &bands);
    }
    tables.run(plan, Pass::Scale, &bands);
    Ok(Findings::download(plan, tables)?)
}

/// The last two rows of the table, for a matrix that must stay symmetric.
pub fn symmetric_exponents(given: &Given) -> Vec<u32> {
    let of_root = |entry| (((exponent(entry).unwrap_or(0) + 1) >> 1) + BIAS) as u32;
    Vec::from_iter(given.diagonal().map(of_root)).repeat(2)
}

/// What equilibration found, on its way to the host. The factorisation need not wait for it.
pub struct Findings {
    tables: Vec<Pending>,
    row_sums: Vec<Pending>,
    device: usize,
}

impl Findings {
    /// Takes them from each device's table and sums, which it frees.
    pub fn download(
        plan: &mut Plan,
        Tables { exponents, row_sums }: Tables,
    ) -> Result<Self, Error> {
        let this = Self {
            tables: download_all(plan, &exponents)?,
            row_sums: download_all(plan, &row_sums)?,
            device: exponents[0].buffer.device,
        };
        exponents.into_iter().chain(row_sums).for_each(|region| plan.free(region));
        Ok(this)
    }

    /// Gives the scales, or names an entry that is not finite, or a row or column of zeros.
    pub fn receive(self, plan: &mut Plan, matrix: &Given) -> Result<Scales, Halt> {
        let order = matrix.order;
        let table = largest::<u32>(plan, self.tables)?;
        let norm = norm(largest::<u64>(plan, self.row_sums)?.into_iter().map(f64::from_bits));
        let not_finite = table[..order].iter().position(|&row| row >= NOT_FINITE);
        let empty = table[..2 * order].iter().position(|&line| line == 0 && !plan.is_simulated());
        // The host confirms each finding, so that a faulty device cannot condemn a sound matrix.
        let finding = match (not_finite, empty) {
            (Some(row), _) => matrix.non_finite(row),
            (None, Some(line)) => matrix.zero_line(line % order, line < order),
            (None, None) => {
                let [rows, columns] = [TABLE_ROWS - 2, TABLE_ROWS - 1].map(|row| {
                    table[row * order..][..order]
                        .iter()
                        .map(|&stored| stored as i32 - BIAS)
                        .collect()
                });
                return Ok(Scales { rows, columns, norm });
            }
        };
        let error = DeviceError::Refused("it misread the matrix".into());
        Err(finding.map_or(Halt::Fault(Fault { device: self.device, error }), Halt::Error))
    }
}

/// Gives each of several devices what all have found.
fn pool(plan: &mut Plan, tables: &Tables) -> Result<(), Halt> {
    if tables.exponents.len() > 1 {
        let pending = download_all(plan, &tables.exponents)?;
        let pooled = largest(plan, pending)?;
        tables.set(plan, 0, &pooled);
    }
    Ok(())
}

fn download_all(plan: &mut Plan, tables: &[Region]) -> Result<Vec<Pending>, Error> {
    tables.iter().map(|&table| plan.download(table)).collect()
}

/// The elementwise maximum of the devices' tables. Magnitudes order as their bits do.
fn largest<T: bytemuck::Pod + Ord>(plan: &mut Plan, tables: Vec<Pending>) -> Result<Vec<T>, Halt> {
    let mut largest = Vec::new();
    for pending in tables {
        let mut table = plan.receive(pending)?;
        let table = table.values_mut::<T>();
        largest.resize(table.len(), T::zeroed());
        largest
            .iter_mut()
            .zip(table)
            .for_each(|(largest, value)| *largest = (*largest).max(*value));
    }
    Ok(largest)
}
