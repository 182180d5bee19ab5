//! Chooses the devices, the band height and the rung for a system, within their memory.
//!
//! A band of A stays with its owner, unless the owner has no `f64` or no room for both. Then the
//! host keeps it, and computes its residuals. If the owners have no room for the factors either, the
//! host holds those too and solves with them, and the owners factor a panel at a time.

use super::cost::{self, product_rate};
use super::dealing::{Dealer, Owners};
use super::pace;
use super::packing::Encoding;
use super::placement::Placement;
use crate::job::{Precision, Strategy};
use crate::report::{Code, Error, Method, Rung};
use crate::runtime::Context;
use crate::split::{self, Choice};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::kernels::{pivot_round::STRIP, split_product::GRANULE};
use rowband_core::internal::text::size_text;
use std::ops::Range;

/// The entries of x in a block. At order 8192 they make 128 tiles of 128 x 128 for each band of a
/// solve, which fills a large GPU.
const BLOCK_ENTRIES: usize = 1 << 24;

/// The bytes on a device for each of those: b, x, the residual, its magnitudes, and a correction
/// with its scratch.
const BYTES_OF_AN_ENTRY: usize = 48;

/// The bands that a device should have room for out of core, workspace included. With fewer, the
/// finished ones would stream through it too often.
const BANDS_OUT_OF_CORE: usize = 16;

/// What the owners hold, from the most to the least.
#[derive(Clone, Copy, PartialEq)]
enum Holding {
    FactorsAndA,
    Factors,
    Panel,
}

/// The least order at which pivots from a window save more than their checks cost, as measured on an H100.
const LEAST_FOR_WINDOW: usize = 3072;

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
    let mut first = place_from(context, context.devices(), (method, least), shape)?;
    let paced = pace::measure(context, &first);
    if let Some(devices) = &paced {
        first = place_from(context, devices, (method, least), shape)?;
    }
    let may_skip = context.options.precision == Precision::Auto && first.rung < Rung::F64;
    let expected = if are_kept { shape.order } else { shape.rhs_count };
    let devices = paced.as_deref().unwrap_or(context.devices());
    let is_futile = first.rung == Rung::Sliced && !cost::repays_slicing(&first, devices, method);
    if may_skip && (is_futile || cost::repays_f64(&first, devices, expected)) {
        return place_from(context, devices, (method, Rung::F64), shape).or(Ok(first));
    }
    Ok(first)
}

/// The seconds for the first rung of a general system, if it fits in core.
pub fn estimate(context: &Context, shape: Shape) -> Option<f64> {
    let placement =
        place_from(context, context.devices(), (Method::Lu, Rung::SplitF16), shape).ok()?;
    placement.resting_place.is_none().then(|| cost::seconds(&placement, context.devices()))
}

fn place_from(
    context: &Context,
    devices: &[DeviceInfo],
    (method, least): (Method, Rung),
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
        devices,
        method,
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
    let choice = split::choose(devices, &candidates, asked, Strategy::Sfr, |team| {
        Some(cost::seconds(&site.fit(team)?, devices))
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
    devices: &'a [DeviceInfo],
    method: Method,
    least: Rung,
    order: usize,
    rhs_count: usize,
    /// What a band's height must be a multiple of, for tensor cores. They get half a complex band's rows.
    granule: usize,
    room: Vec<usize>,
}

impl Site<'_> {
    fn info(&self, device: usize) -> &DeviceInfo {
        &self.devices[device]
    }

    fn height(&self, team: &[usize]) -> usize {
        let is_all = |kind| team.iter().all(|&device| self.info(device).kind == kind);
        let insists = self.context.options.precision == Precision::Mixed;
        // A taller band makes the trailing product deeper and so faster, but leaves less to share.
        let best = match self.order / team.len() {
            _ if is_all(DeviceKind::Software) && insists => self.granule,
            _ if is_all(DeviceKind::Software) => 64,
            ..2048 if is_all(DeviceKind::Cpu) => 128,
            _ if is_all(DeviceKind::Cpu) => 256,
            // A GPU's time on a small system is its count of dispatches, which is least in one band.
            ..=1024 if team.len() == 1 => 1024,
            // The more devices there are, the longer they wait for each band.
            rows if rows < 2048 * team.len().max(2) => 512,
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

    /// Cores differ in pace from moment to moment, which one more band of slack evens out, if there is room.
    fn look_ahead(&self, team: &[usize], holding: Holding) -> usize {
        let has_gpu = team.iter().any(|&device| self.info(device).kind == DeviceKind::Gpu);
        match team.len() {
            1 => 0,
            4.. if !has_gpu && holding == Holding::FactorsAndA => 2,
            _ => 1,
        }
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

    /// The fastest placement, among those in which the owners hold most.
    fn fit(&self, team: &[usize]) -> Option<Placement> {
        let may_borrow = !team.contains(&self.context.host());
        let holdings = [Holding::FactorsAndA, Holding::Factors].into_iter();
        holdings.chain(may_borrow.then_some(Holding::Panel)).find_map(|it| self.fill(team, it))
    }

    /// All of a placement but who gets what.
    fn outline(&self, team: &[usize], holding: Holding) -> Placement {
        let options = &self.context.options;
        let least_room = team.iter().map(|&device| self.room[device]).min().unwrap_or(0);
        let mut height = self.height(team);
        if holding == Holding::Panel && options.band_height.is_none() {
            let row_bytes = self.order * self.least.dtype().size();
            height =
                height.min(1 << (least_room / BANDS_OUT_OF_CORE / row_bytes).max(STRIP).ilog2());
        }
        let rung = self.rung(team, height);
        let is_packed = matches!(rung, Rung::SplitF16 | Rung::Sliced);
        let padded = self.order.next_multiple_of(if is_packed { self.granule } else { STRIP });
        let look_ahead = options.look_ahead.unwrap_or_else(|| self.look_ahead(team, holding));
        let block = (BLOCK_ENTRIES.min(least_room / 8 / BYTES_OF_AN_ENTRY) / padded).max(32);
        let buffers = team.iter().map(|&device| self.info(device).largest_buffer);
        let slab = buffers.fold(least_room / 16, usize::min) / (padded * size_of::<f64>());
        Placement {
            rung,
            order: self.order,
            padded,
            height,
            owners: Vec::new(),
            keepers: Vec::new(),
            resting_place: (holding == Holding::Panel).then(|| self.context.host()),
            panels: Vec::new(),
            joins: vec![0; padded.div_ceil(height)],
            bytes: vec![0; self.room.len()],
            block,
            slab: slab.max(block),
            look_ahead: look_ahead.min(padded.div_ceil(height)),
            finishes_runs: team.len() > 1 && options.look_ahead.is_none(),
            choice: Choice {
                devices: team.to_vec(),
                strategy: Strategy::Sfr,
                reason: String::new(),
            },
            // Out of core, one more step of refinement costs more than a window saves.
            has_window: holding != Holding::Panel
                && self.order >= options.experimental.pivot_group.unwrap_or(LEAST_FOR_WINDOW),
            pivot_group: options.experimental.pivot_group,
        }
    }

    fn fill(&self, team: &[usize], holding: Holding) -> Option<Placement> {
        let outline = self.outline(team, holding);
        let sizes = Sizes::new(&outline, self.rhs_count);
        let host = self.context.host();
        let keeps = |owner| holding == Holding::FactorsAndA && self.info(owner).has_f64;
        let room_for = |owner: usize| {
            let kept = if keeps(owner) || owner == host { sizes.band_of_a } else { 0 };
            self.room[owner].saturating_sub(sizes.workspace) / (sizes.band_of_factors + kept)
        };
        let count = outline.padded.div_ceil(outline.height);
        let rate = |device| product_rate(self.info(device), outline.rung);
        let speed = |device| self.context.assignment.weight(device).unwrap_or_else(|| rate(device));
        let capacity = |owner| room_for(owner) * if holding == Holding::Panel { count } else { 1 };
        let Self { context, method, .. } = *self;
        let dealer = Dealer { context, team, method, count, speed: &speed, capacity: &capacity };
        let place = |owners: Owners| {
            let keepers = owners.iter().map(|&it| if keeps(it) { it } else { host }).collect();
            let panels = panels(&owners, room_for);
            let placement = Placement { owners, keepers, panels, ..outline.clone() };
            let bytes = sizes.by_device(&placement);
            (bytes[host] <= self.room[host]).then_some(Placement { bytes, ..placement })
        };
        let mut placements = Vec::from_iter(dealer.deals().into_iter().filter_map(place));
        if placements.len() > 1 {
            let seconds = |placement: &_| cost::seconds(placement, self.devices).to_bits();
            placements.sort_by_cached_key(seconds);
        }
        placements.into_iter().next()
    }

    fn refusal(&self, team: &[usize]) -> Error {
        let order = self.order;
        let host = self.context.host();
        let offers: Vec<_> = team
            .iter()
            .chain(Some(&host).filter(|host| !team.contains(host)))
            .map(|&device| format!("{} has {}", self.info(device).id, size_text(self.room[device])))
            .collect();
        let [factors, matrix] =
            [self.least.dtype().size(), 8].map(|size| size_text(order * order * size));
        let message = format!(
            "a system of order {order} does not fit: its factors need {factors} and A {matrix}, on the devices or the host, and each device needs workspace, but {}",
            offers.join(" and ")
        );
        Error::failed(Code::NoMemory, message)
    }
}

/// The longest runs of bands that the owners have room for. Each needs all the bands above it, so the
/// short one comes first.
fn panels(owners: &[usize], room_for: impl Fn(usize) -> usize) -> Vec<Range<usize>> {
    let mut panels = Vec::new();
    let mut end = owners.len();
    for (index, &owner) in owners.iter().enumerate().rev() {
        if owners[index..end].iter().filter(|&&other| other == owner).count() > room_for(owner) {
            panels.push(index + 1..std::mem::replace(&mut end, index + 1));
        }
    }
    panels.push(0..end);
    panels.reverse();
    panels
}

/// In bytes.
struct Sizes {
    /// With its row of origins, two inverted triangles and a packed block of L.
    band_of_factors: usize,
    band_of_a: usize,
    /// A packed band, a spare one, the bands in transit, and a block with its slab if it is refined there.
    workspace: usize,
    block: usize,
}

impl Sizes {
    fn new(outline: &Placement, rhs_count: usize) -> Self {
        let Placement { order, padded, .. } = *outline;
        let height = outline.height.min(padded);
        let band_of_factors =
            ((height + 1) * padded + 3 * height * height) * outline.rung.dtype().size();
        let block = (rhs_count + 4).min(outline.block) * padded * BYTES_OF_AN_ENTRY
            + rhs_count.min(outline.slab) * padded * size_of::<f64>();
        // Out of core, there are packed blocks of L for the bands of all panels.
        let rest = if outline.resting_place.is_some() { band_of_factors } else { block };
        let workspace = (2 + outline.inboxes()) * band_of_factors + rest;
        Self { band_of_factors, band_of_a: height * order * 8, workspace, block }
    }

    fn by_device(&self, placement: &Placement) -> Vec<usize> {
        let mut bytes = placement.bytes.clone();
        for owner in placement.team() {
            bytes[owner] = self.workspace + placement.most_bands_on(owner) * self.band_of_factors;
        }
        let resting = placement.resting_place.map_or(0, |_| self.band_of_factors);
        for &keeper in &placement.keepers {
            let least = self.band_of_factors + self.block;
            bytes[keeper] = bytes[keeper].max(least) + self.band_of_a + resting;
        }
        bytes
    }
}
