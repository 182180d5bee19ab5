//! The kinds of anti-aliasing, and where in a pixel their samples lie.

use crate::internal::operation::{BadInput, Parameters};
use alloc::{format, string::String, vec::Vec};

/// Positions count 1/512 of a pixel, which puts 256 samples at the centres of 256 columns.
pub const SUBPIXELS: i32 = 512;

/// Where adaptive supersampling looks first. A straight edge through a pixel parts two of them.
pub const CORNERS: [[i32; 2]; 4] =
    [[0, 0], [SUBPIXELS - 1, 0], [0, SUBPIXELS - 1], [SUBPIXELS - 1, SUBPIXELS - 1]];

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Every sample is shaded.
    Supersample,
    /// The same, but only in pixels whose corners differ.
    Adaptive,
    /// A triangle is shaded once in a pixel.
    Multisample,
    /// The same, but only the first samples store a colour.
    Coverage { stored: usize },
}

#[derive(Clone, Copy)]
pub struct Sampling {
    pub mode: Mode,
    /// A power of two.
    pub count: usize,
}

impl Sampling {
    /// Reads `--aa` and `--samples`, and may have a warning about them.
    pub fn new(parameters: &Parameters) -> Result<(Self, Option<String>), BadInput> {
        let name = parameters.get::<String>("aa")?.unwrap_or("msaa".into());
        let text = parameters.get::<String>("samples")?;
        let spelt = text.as_ref().map(|text| text.to_lowercase().replace('x', ""));
        let refuse = |wanted| {
            let text = text.as_deref().unwrap_or_default();
            BadInput(format!("--samples {text:?}: {name} takes {wanted}"))
        };
        let count = || {
            let count = spelt.as_deref().unwrap_or("4").parse::<usize>().ok();
            let count = count.filter(|count| count.is_power_of_two() && *count <= 256);
            count.ok_or_else(|| refuse("a power of two from 1 to 256"))
        };
        let (mode, count) = match (&name.to_lowercase()[..], spelt.as_deref()) {
            ("none", _) => {
                let is_ignored = text.is_some() && count()? > 1;
                let warning = is_ignored.then(|| "--aa none takes one sample a pixel".into());
                return Ok((Self { mode: Mode::Supersample, count: 1 }, warning));
            }
            ("fsaa", _) => (Mode::Supersample, count()?),
            ("adaptive", _) => (Mode::Adaptive, count()?),
            ("msaa", _) => (Mode::Multisample, count()?),
            ("csaa", None | Some("8")) => (Mode::Coverage { stored: 4 }, 8),
            ("csaa", Some("8q")) => (Mode::Coverage { stored: 8 }, 8),
            ("csaa", Some("16")) => (Mode::Coverage { stored: 4 }, 16),
            ("csaa", Some("16q")) => (Mode::Coverage { stored: 8 }, 16),
            ("csaa", _) => return Err(refuse("8, 8xQ, 16 or 16xQ")),
            _ => {
                let why = format!("--aa {name:?}: expected none, fsaa, adaptive, msaa or csaa");
                return Err(BadInput(why));
            }
        };
        Ok((Self { mode, count }, None))
    }

    /// The positions that one of several groups looks at, and how many at their start do not count:
    /// under coverage sampling, every group needs the stored samples for their colours.
    pub fn positions(self, group: usize, groups: usize) -> (Vec<[i32; 2]>, usize) {
        let all = pattern(self.count);
        let own = &all[group * self.count / groups..(group + 1) * self.count / groups];
        let borrowed = match self.mode {
            Mode::Coverage { stored } if groups > 1 => stored,
            _ => 0,
        };
        ([&all[..borrowed], own].concat(), borrowed)
    }
}

/// A rotated grid, in which each sample has a row and a column to itself. Each comes as far as it
/// can from those before it, so that the first few are well spread too.
fn pattern(count: usize) -> Vec<[i32; 2]> {
    let down = 1 << (count.ilog2() / 2);
    let across = count as i32 / down;
    let half_step = SUBPIXELS / 2 / count as i32;
    let place = |index: i32| {
        let column = index / down;
        let row = index % down;
        [index, row * across + across - 1 - column].map(|step| (2 * step + 1) * half_step)
    };
    let mut places: Vec<_> = (0..count as i32).map(|index| (place(index), i32::MAX)).collect();
    for chosen in 1..count {
        let latest = places[chosen - 1].0;
        for (place, nearest) in &mut places[chosen..] {
            let gaps = [0, 1].map(|axis| (place[axis] - latest[axis]).abs());
            *nearest =
                gaps.iter().map(|&gap| gap.min(SUBPIXELS - gap).pow(2)).sum::<i32>().min(*nearest);
        }
        let farthest = (chosen..count).max_by_key(|&index| places[index].1).unwrap_or(chosen);
        places.swap(chosen, farthest);
    }
    places.into_iter().map(|entry| entry.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sample_has_its_own_row_and_column() {
        for (count, axis) in (0..=8).flat_map(|power| [(1 << power, 0), (1 << power, 1)]) {
            let step = |place: &[i32; 2]| place[axis] * count / SUBPIXELS;
            let mut steps: Vec<_> = pattern(count as usize).iter().map(step).collect();
            steps.sort_unstable();
            assert!(steps.into_iter().eq(0..count));
        }
    }
}
