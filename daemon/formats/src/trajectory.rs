//! Writes the result of molecular dynamics as extended XYZ, in digits that read back exactly.

use crate::atomic::write_atomically;
use crate::error::Error;
use crate::output::{Format, write};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operations::md::ENERGIES;
use std::io::{self, Write};
use std::path::Path;

/// The frames of a simulation.
pub struct Trajectory<'a> {
    frames: &'a Array,
    energies: &'a [[f64; ENERGIES.len()]],
    sides: [f64; 3],
}

impl<'a> Trajectory<'a> {
    /// The arrays of a job's result, if they are those of `md`.
    pub fn of(arrays: &'a [Array]) -> Option<Self> {
        let [frames, energies, sides] = arrays else { return None };
        let &[count, (1..), 9] = frames.shape() else { return None };
        let is_real = arrays.iter().all(|array| array.dtype() == Dtype::F64);
        if !is_real || energies.shape() != [count, ENERGIES.len()] {
            return None;
        }
        Some(Self {
            frames,
            energies: energies.values().as_chunks().0,
            sides: sides.values().try_into().ok()?,
        })
    }

    /// Writes a file: extended XYZ, or the array of frames in a binary format.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        match Format::of_path(path)? {
            Format::Xyz | Format::Text => write_atomically(path, |out| self.write(out)),
            _ => write(path, self.frames),
        }
    }

    /// Writes every frame. Viewers want an element, and argon is the usual Lennard-Jones one.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let [x, y, z] = self.sides;
        let mut digits = zmij::Buffer::new();
        let all: &[[f64; 9]] = self.frames.values().as_chunks().0;
        for (rows, energies) in all.chunks(self.frames.shape()[1]).zip(self.energies) {
            writeln!(out, "{}", rows.len())?;
            write!(out, "Lattice=\"{x:?} 0 0 0 {y:?} 0 0 0 {z:?}\" ")?;
            write!(out, "Properties=species:S:1:pos:R:3:velo:R:3:forces:R:3 pbc=\"T T T\"")?;
            ENERGIES
                .iter()
                .zip(energies)
                .try_for_each(|(name, value)| write!(out, " {name}={value}"))?;
            for row in rows {
                write!(out, "\nAr")?;
                for (column, &value) in row.iter().enumerate() {
                    // Velocities and forces were f32 all along.
                    let text =
                        if column < 3 { digits.format(value) } else { digits.format(value as f32) };
                    write!(out, " {text}")?;
                }
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
