//! Chooses the devices, the band height and the rung for a system, within their memory.
//!
//! A band of A stays with its owner, unless the owner has no `f64` or no room for both. Then the
//! host keeps it, and computes its residuals.

use super::cost::{self, product_rate};
use super::packing::Encoding;
use super::placement::Placement;
use crate::assignment::Turns;
use crate::job::{Bands, Precision, Strategy};
use crate::report::{Code, Error, Method, Rung};
use crate::runtime::Context;
use crate::split::{self, Choice};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::kernels::{pivot_round::STRIP, split_product::GRANULE};
use rowband_core::internal::text::size_text;

/// The entries of x in a block. At order 8192 they make 128 tiles of 128 x 128 for each band of a
/// solve, which fills a large GPU.
const BLOCK_ENTRIES: usize = 1 << 24;

/// The bytes on a device for each of those: b, x, the residual, its magnitudes, and a correction
/// with its scratch.
const BYTES_OF_AN_ENTRY: usize = 48;

/// What is known of a system before it is placed.
#[derive(Clone, Copy)]
pub struct Shape {
    /// That of the real matrix.
    pub order: usize,
    pub rhs_count: usize,
    pub is_complex: bool,
}

/// Places the first rung from `least` on that is worth trying. Factors that `are_kept` are taken to
/// serve as many right-hand sides as there are equations.
pub fn place(
    context: &Context,
    (method, least): (Method, Rung),
    shape: Shape,
    are_kept: bool,
) -> Result<Placement, Error> {
    let first = place_from(context, least, shape)?;
    let may_skip = context.options.precision == Precision::Auto && first.rung < Rung::F64;
    let expected = if are_kept { shape.order } else { shape.rhs_count };
    let devices = context.devices();
    let is_futile = first.rung == Rung::Sliced && !cost::repays_slicing(&first, devices, method);
    if may_skip && (is_futile || cost::repays_f64(&first, devices, expected)) {
        return place_from(context, Rung::F64, shape).or(Ok(first));
    }
    Ok(first)
}

fn place_from(
    context: &Context,
    least: Rung,
    Shape { order, rhs_count, is_complex }: Shape,
) -> Result<Placement, Error> {
    let mut candidates = context.usable.clone();
    if candidates.is_empty() {
        return Err(context.no_device());
    }
    if least >= Rung::Sliced {
        candidates.retain(|&device| least != Rung::Robust && context.devices()[device].has_f64);
        if candidates.is_empty() {
            candidates.push(context.host());
        }
    }
    // Asking a driver for its budget takes longer than a small solve.
    let room = |(device, info): (usize, &DeviceInfo)| {
        if order < 2048 { info.memory } else { context.room(device) }
    };
    let site = Site {
        context,
        least,
        order,
        rhs_count,
        granule: GRANULE << usize::from(is_complex),
        room: context.devices().iter().enumerate().map(room).collect(),
    };
    context.check_simulation(commands(order, rhs_count, site.height(&candidates)))?;
    // One system has no samples, and is one frame.
    let asked = match context.options.strategy_or(Strategy::Sfr) {
        Strategy::Afr | Strategy::Samples => {
            let owner = context.assignment.owner(0, 1, &candidates);
            candidates.retain(|&device| owner.is_none_or(|owner| owner == device));
            Strategy::Single
        }
        asked => asked,
    };
    let choice = split::choose(context.devices(), &candidates, asked, Strategy::Sfr, |team| {
        Some(cost::seconds(&site.fit(team)?, context.devices()))
    });
    let everyone = Choice {
        devices: candidates,
        strategy: Strategy::Sfr,
        reason: "no fewer devices have the memory".into(),
    };
    let choices =
        std::iter::once(choice.clone()).chain((asked == Strategy::Auto).then_some(everyone));
    let fitted = choices.clone().find_map(|choice| {
        Some(Placement { choice: choice.clone(), ..site.fit(&choice.devices)? })
    });
    fitted.ok_or_else(|| site.refusal(&choices.last().unwrap_or(choice).devices))
}

/// About the commands in a solve: those for the strips, for each band's update of each other, and
/// for the upload and the passes of each block.
pub fn commands(order: usize, rhs_count: usize, height: usize) -> f64 {
    let [order, rhs_count, height] = [order, rhs_count, height].map(|count| count as f64);
    let bands = (order / height).ceil();
    let blocks = 1.0 + order * rhs_count / BLOCK_ENTRIES as f64;
    order + bands * bands * (height / 32.0 + 2.0) + 400.0 * bands * blocks
}

/// What every candidate placement starts from.
struct Site<'a> {
    context: &'a Context,
    least: Rung,
    order: usize,
    rhs_count: usize,
    /// What a band's height must be a multiple of, for tensor cores. They get half a complex band's rows.
    granule: usize,
    room: Vec<usize>,
}

impl Site<'_> {
    fn info(&self, device: usize) -> &DeviceInfo {
        &self.context.devices()[device]
    }

    fn height(&self, team: &[usize]) -> usize {
        let is_all = |kind| team.iter().all(|&device| self.info(device).kind == kind);
        // A taller band makes the trailing product deeper and so faster, but leaves less to share.
        let best = match self.order / team.len() {
            _ if is_all(DeviceKind::Software) => self.granule,
            ..2048 if is_all(DeviceKind::Cpu) => 128,
            _ if is_all(DeviceKind::Cpu) => 256,
            // A GPU's time on a small system is its count of dispatches, which is least in one band.
            ..=1024 if team.len() == 1 => 1024,
            ..4096 => 512,
            _ => 1024,
        };
        let largest =
            team.iter().map(|&device| self.info(device).largest_buffer).min().unwrap_or(0);
        let tallest = largest / 8 / (self.order + self.granule) / self.granule * self.granule;
        self.context
            .options
            .band_height
            .unwrap_or(best.min(tallest.saturating_sub(self.granule)).max(STRIP))
    }

    /// The least rung, unless it needs tensor cores that would not help.
    fn rung(&self, team: &[usize], height: usize) -> Rung {
        let plain = match self.least {
            Rung::SplitF16 => Rung::F32,
            Rung::Sliced => Rung::F64,
            least => return least,
        };
        let insists = self.context.options.precision == Precision::Mixed;
        let gains = |info: &DeviceInfo| {
            Encoding::of(self.least, info).is_some()
                && (insists || product_rate(info, self.least) > product_rate(info, plain))
        };
        let has_tiles = self.order > height && height.is_multiple_of(self.granule);
        if has_tiles && team.iter().any(|&device| gains(self.info(device))) {
            self.least
        } else {
            plain
        }
    }

    fn fit(&self, team: &[usize]) -> Option<Placement> {
        let spread = self.fill(team, true).or_else(|| self.fill(team, false))?;
        let mut homes: Vec<_> = spread.owners.iter().copied().zip(spread.keepers.clone()).collect();
        let head = self.context.assignment.head(homes.len());
        homes[..head].sort_by_key(|home| team.iter().position(|&device| device == home.0));
        let (owners, keepers) = homes.into_iter().unzip();
        let gathered = Placement { owners, keepers, ..spread.clone() };
        // Bands that lie together share the work less evenly, but spare each solve its many hops.
        let seconds = |placement| cost::seconds(placement, self.context.devices());
        let options = &self.context.options;
        let gathers = match (options.bands, options.strategy_or(Strategy::Sfr)) {
            (None, Strategy::Auto) => seconds(&gathered) < seconds(&spread),
            (bands, _) => matches!(bands, Some(Bands::Equal | Bands::Weighted)),
        };
        Some(if gathers { gathered } else { spread })
    }

    /// Gives each band to the device that the options name, or else to the one that lags most behind
    /// its share, among those with room.
    fn fill(&self, team: &[usize], owners_keep: bool) -> Option<Placement> {
        let Context { options, assignment, .. } = self.context;
        let height = self.height(team);
        let host = self.context.host();
        let rung = self.rung(team, height);
        let is_packed = matches!(rung, Rung::SplitF16 | Rung::Sliced);
        let padded = self.order.next_multiple_of(if is_packed { self.granule } else { STRIP });
        let tallest = height.min(padded);
        let size = rung.dtype().size();
        // A band has its row of origins, two inverted triangles and a packed block of L.
        let factor_band = (tallest + 1) * padded * size + 3 * tallest * tallest * size;
        let kept_band = tallest * self.order * 8;
        let least_room = team.iter().map(|&device| self.room[device]).min().unwrap_or(0);
        let block = (BLOCK_ENTRIES.min(least_room / 8 / BYTES_OF_AN_ENTRY) / padded).max(32);
        let count = padded.div_ceil(height);
        let is_shared = team.len() > 1;
        let look_ahead = options.look_ahead.unwrap_or(is_shared.into()).min(count);
        // Each device has room for a packed band, the bands in transit, and a block.
        let in_transit = if is_shared { look_ahead.max(1) } else { 1 };
        let fixed = (1 + in_transit) * factor_band
            + (self.rhs_count + 4).min(block) * padded * BYTES_OF_AN_ENTRY;

        let weight = |device| match options.bands {
            Some(Bands::Equal) => 1.0,
            _ => assignment.weight(device).unwrap_or_else(|| product_rate(self.info(device), rung)),
        };
        let mut bytes = vec![0; self.room.len()];
        let mut turns = Turns::default();
        let keeper_for =
            |owner: usize| if owners_keep && self.info(owner).has_f64 { owner } else { host };
        let mut owners = Vec::new();
        for index in 0..count {
            let after = |owner: usize| {
                bytes[owner].max(fixed)
                    + factor_band
                    + if keeper_for(owner) == owner { kept_band } else { 0 }
            };
            let named = assignment.owner(index, count, team);
            let allowed = if named.is_some() { named.as_slice() } else { team };
            let roomy =
                allowed.iter().copied().filter(|&device| after(device) <= self.room[device]);
            let owner = turns.next(roomy, weight)?;
            bytes[owner] = bytes[owner].max(fixed) + factor_band;
            bytes[keeper_for(owner)] = bytes[keeper_for(owner)].max(fixed) + kept_band;
            turns.take(owner);
            owners.push(owner);
        }
        let keepers = owners.iter().map(|&owner| keeper_for(owner)).collect();
        let choice =
            Choice { devices: team.to_vec(), strategy: Strategy::Sfr, reason: String::new() };
        (bytes[host] <= self.room[host]).then_some(Placement {
            rung,
            order: self.order,
            padded,
            height,
            owners,
            keepers,
            bytes,
            block,
            look_ahead,
            choice,
            pivot_group: options.experimental.pivot_group,
        })
    }

    fn refusal(&self, team: &[usize]) -> Error {
        let order = self.order;
        let offers: Vec<_> = team
            .iter()
            .map(|&device| format!("{} has {}", self.info(device).id, size_text(self.room[device])))
            .collect();
        let [factors, matrix] =
            [self.least.dtype().size(), 8].map(|size| size_text(order * order * size));
        let message = format!(
            "a system of order {order} does not fit: its factors need {factors} plus workspace, and A {matrix} there or on the host, but {}",
            offers.join(" and ")
        );
        Error::failed(Code::NoMemory, message)
    }
}
