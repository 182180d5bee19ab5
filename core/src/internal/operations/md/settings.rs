//! The checked settings of a run, and the sizes that follow from them.

use crate::internal::element::Dtype;
use crate::internal::kernel::Cost;
use crate::internal::operation::{BadInput, Parameters};
use alloc::{format, string::String};
use core::f64::consts::PI;

/// How far beyond the cut-off a list of neighbours reaches. It holds until a particle moves by half.
pub const SKIN: f64 = 0.5;

/// About how many steps a list lasts.
pub const LIST_LIFE: usize = 8;

/// A density that no drop of the liquid reaches.
pub const DENSE: f64 = 1.1;

/// The longest side of a box, at which places still resolve 2.4e-6.
const LONGEST_SIDE: f64 = 10_000.0;

/// The most particles times frames, which take 9 GB on the host.
const LARGEST_TRAJECTORY: usize = 1 << 26;

#[derive(Clone, Copy)]
pub struct Settings {
    pub count: usize,
    pub sides: [f64; 3],
    pub steps: usize,
    pub every: usize,
    pub time_step: f64,
    pub cutoff: f64,
    pub temperature: f64,
    /// The damping time of a Langevin bath.
    pub bath: Option<f64>,
    pub seed: u64,
}

impl Settings {
    /// The settings for `count` particles, which fill `packing` of the box unless a flag says more.
    pub fn new(
        parameters: &Parameters,
        count: usize,
        packing: Option<f64>,
    ) -> Result<Self, BadInput> {
        let steps = parameters.bounded("steps", 0..=u32::MAX as usize, None)?;
        let every = parameters.bounded("every", 1..=u32::MAX as usize, Some(steps.max(1)))?;
        let cutoff = parameters.bounded("cutoff", 1.0..=8.0, Some(3.0))?;
        let sides = sides(parameters, count, packing)?;
        if let Some(side) = sides.iter().find(|side| !(2.0 * cutoff..=LONGEST_SIDE).contains(side))
        {
            return Err(BadInput(format!(
                "the box has a side of {side:.4}, but each must be from two cut-offs ({}) to {LONGEST_SIDE}",
                2.0 * cutoff
            )));
        }
        let damping = parameters.bounded("damping", 1e-6..=1e6, Some(1.0))?;
        let bath = match parameters
            .get::<String>("ensemble")?
            .map(|name| name.to_lowercase())
            .as_deref()
        {
            None | Some("nve") => None,
            Some("nvt") => Some(damping),
            Some(other) => {
                return Err(BadInput(format!("--ensemble {other:?}: expected nve or nvt")));
            }
        };
        let settings = Self {
            count,
            sides,
            steps,
            every,
            time_step: parameters.bounded("time-step", 1e-6..=1.0, Some(0.005))?,
            cutoff,
            temperature: parameters.bounded("temperature", 0.0..=1e4, Some(1.2))?,
            bath,
            seed: parameters.get("seed")?.unwrap_or(1),
        };
        if settings.frames() * count > LARGEST_TRAJECTORY {
            let frames = settings.frames();
            let why = format!("{frames} frames of {count} particles are too many; raise --every");
            return Err(BadInput(why));
        }
        // Spheres of diameter 0.5 pack no closer.
        if settings.density() > 8.0 * core::f64::consts::SQRT_2 {
            return Err(BadInput(format!("{count} particles must overlap in a box of {sides:?}")));
        }
        Ok(settings)
    }

    pub fn frames(&self) -> usize {
        self.steps.div_ceil(self.every) + 1
    }

    pub fn density(&self) -> f64 {
        self.count as f64 / self.sides.iter().product::<f64>()
    }

    /// Cells along each axis, each at least as wide as a list reaches.
    pub fn cells(&self) -> [u32; 3] {
        self.sides.map(|side| ((side / (self.cutoff + SKIN)) as u32).clamp(1, 128))
    }

    /// The particles within reach of one, at some density.
    pub fn neighbours(&self, density: f64) -> usize {
        let reach = self.cutoff + SKIN;
        self.count.min((4.0 / 3.0 * PI * reach * reach * reach * density) as usize + 1)
    }

    /// The most particles in the cells around one. A drop in a large box may crowd into a single cell.
    pub fn most_candidates(&self) -> usize {
        let cells: u32 = self.cells().iter().product();
        let volume = 27.0 * self.sides.iter().product::<f64>() / f64::from(cells);
        self.count.min((volume * self.density().max(DENSE)) as usize)
    }

    /// A particle's part of a step, with its part of making lists.
    pub fn step_cost(&self) -> Cost {
        let neighbours = self.neighbours(self.density());
        let candidates = 7 * neighbours / LIST_LIFE;
        Cost::new(Dtype::F32, 100 * neighbours + 40 * candidates, 4 * neighbours + 256)
    }
}

fn sides(
    parameters: &Parameters,
    count: usize,
    packing: Option<f64>,
) -> Result<[f64; 3], BadInput> {
    match (parameters.triple("box")?, parameters.0.contains_key("packing")) {
        (Some(_), true) => Err(BadInput("the box is given, so --packing cannot be".into())),
        (Some(sides), false) => Ok(sides),
        (None, false) if packing.is_none() => Err(BadInput(
            "the positions come with no box; give --box or --packing, or Lattice=\"...\" in an XYZ file".into(),
        )),
        (None, _) => {
            let packing = parameters.bounded("packing", 1e-9..=0.74, packing)?;
            Ok([libm::cbrt(count as f64 * PI / 6.0 / packing); 3])
        }
    }
}
