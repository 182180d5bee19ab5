//! A, equilibrated, in `f64` bands on the devices that keep them.

use super::placement::{Placement, distinct};
use super::problem::Matrix;
use crate::report::Error;
use crate::runtime::{Fault, Halt, Pending, Plan};
use rowband_core::internal::accuracy::norm;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::kernels::convert::Convert;
use rowband_core::internal::kernels::equilibrate::{BIAS, Equilibrate, NOT_FINITE, Pass};
use rowband_core::internal::layout::Region;
use std::ops::Range;

/// How A was scaled: entry (i, j) was divided by 2^(`rows[i]` + `columns[j]`).
#[derive(Clone, Default)]
pub struct Scaling {
    pub rows: Vec<i32>,
    pub columns: Vec<i32>,
    /// The norm of the result.
    pub norm: f64,
}

/// Some rows of A on one device.
#[derive(Clone)]
pub struct KeptBand {
    pub rows: Range<usize>,
    pub entries: Region,
}

/// Uploads A as it is.
pub fn upload(plan: &mut Plan, matrix: &Matrix, placement: &Placement) -> Vec<KeptBand> {
    let (order, dtype) = (matrix.order, matrix.entries.dtype());
    let band = |(rows, &keeper): (Range<usize>, &usize)| {
        let rows = rows.start..rows.end.min(order);
        let bytes = matrix
            .entries
            .bytes()
            .slice(rows.start * order * dtype.size()..rows.end * order * dtype.size());
        let entries = plan.allocate(keeper, Dtype::F64, rows.len(), order);
        if dtype == Dtype::F64 {
            plan.upload(bytes, entries);
        } else {
            let narrow = plan.allocate(keeper, dtype, rows.len(), order);
            plan.upload(bytes, narrow);
            plan.run(Convert::copy(narrow, entries));
            plan.free(narrow);
            plan.flush(keeper);
        }
        KeptBand { rows, entries }
    };
    placement.bands().zip(&placement.keepers).map(band).collect()
}

/// Scales the bands in place.
pub fn equilibrate(plan: &mut Plan, bands: &[KeptBand]) -> Result<Findings, Halt> {
    let order = bands[0].entries.width;
    let keepers =
        distinct(&bands.iter().map(|band| band.entries.buffer.device).collect::<Vec<_>>());
    // Each keeper has the exponents of rows, then of columns, and the sums. Others' rows stay zero.
    let tables: Vec<_> =
        keepers.iter().map(|&keeper| plan.allocate(keeper, Dtype::U32, 2, order)).collect();
    let sums: Vec<_> =
        keepers.iter().map(|&keeper| plan.allocate(keeper, Dtype::F64, 1, order)).collect();
    let run = |plan: &mut Plan, pass| {
        for KeptBand { rows, entries } in bands {
            let keeper = keepers.binary_search(&entries.buffer.device).expect("it is listed");
            let (row_exponents, column_exponents) =
                (tables[keeper].rows(..1).columns(rows.clone()), tables[keeper].rows(1..));
            plan.run(Equilibrate {
                pass,
                matrix: *entries,
                row_exponents,
                column_exponents,
                row_sums: sums[keeper].columns(rows.clone()),
            });
        }
    };

    run(plan, Pass::Rows);
    run(plan, Pass::Columns);
    if keepers.len() > 1 {
        let pending = download_all(plan, &tables)?;
        let exponents = gather::<u32>(plan, pending)?;
        tables.iter().for_each(|&table| plan.upload_values(exponents.clone(), table));
    }
    run(plan, Pass::Scale);
    let findings = Findings {
        exponents: download_all(plan, &tables[..1])?,
        row_sums: download_all(plan, &sums)?,
        device: keepers[0],
    };
    tables.into_iter().chain(sums).for_each(|region| plan.free(region));
    Ok(findings)
}

/// What equilibration found, on its way to the host. The factorisation need not wait for it.
pub struct Findings {
    exponents: Vec<Pending>,
    row_sums: Vec<Pending>,
    device: usize,
}

impl Findings {
    /// Gives the scaling, or names an entry that is not finite, or a row or column of zeros.
    pub fn receive(self, plan: &mut Plan, matrix: &Matrix) -> Result<Scaling, Halt> {
        let (order, exponents) = (matrix.order, gather::<u32>(plan, self.exponents)?);
        let norm = norm(gather::<u64>(plan, self.row_sums)?.into_iter().map(f64::from_bits));
        let (rows, columns) = exponents.split_at(order);
        let unbiased =
            |stored: &[u32]| stored.iter().map(|&exponent| exponent as i32 - BIAS).collect();
        let is_empty = |&exponent: &u32| exponent == 0 && !plan.is_simulated();
        // The host confirms each finding, so that a faulty device cannot condemn a sound matrix.
        let finding = match (
            rows.iter().position(|&row| row >= NOT_FINITE),
            exponents.iter().position(is_empty),
        ) {
            (Some(row), _) => matrix.non_finite(row),
            (None, Some(line)) => matrix.zero_line(line % order, line < order),
            (None, None) => {
                return Ok(Scaling { rows: unbiased(rows), columns: unbiased(columns), norm });
            }
        };
        let error = DeviceError::Refused("it misread the matrix".into());
        Err(finding.map_or(Halt::Fault(Fault { device: self.device, error }), Halt::Error))
    }
}

fn download_all(plan: &mut Plan, tables: &[Region]) -> Result<Vec<Pending>, Error> {
    tables.iter().map(|&table| plan.download(table)).collect()
}

/// Takes the elementwise maximum of the devices' tables. Magnitudes order as their bits do.
fn gather<T: bytemuck::Pod + Ord>(plan: &mut Plan, tables: Vec<Pending>) -> Result<Vec<T>, Halt> {
    let mut largest = Vec::new();
    for pending in tables {
        let mut table = plan.receive(pending)?;
        largest.resize(table.values_mut::<T>().len(), T::zeroed());
        largest
            .iter_mut()
            .zip(table.values_mut::<T>())
            .for_each(|(largest, value)| *largest = (*largest).max(*value));
    }
    Ok(largest)
}
