//! A plan's uploads and downloads, and its sends from one device to others.

use super::lane::{Fence, Lane};
use super::plan::{Halt, Plan};
use super::relay::{RELAY_BYTES, Relay};
use super::stream::piece_bytes;
use crate::host::{HostBuffer, Readback, budget};
use crate::report::Error;
use bytes::Bytes;
use rowband_core::internal::array::{Element, bytes_of};
use rowband_core::internal::device::Rates;
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::{Command, Sink, Source};
use std::sync::Arc;

/// The least piece that gets a relay. Smaller ones cost less in fresh memory than their list does.
const LEAST_RELAYED: usize = 1 << 20;

/// The pieces by which the senders may be ahead of the slowest receiver.
const RELAYS: usize = 32;

/// A download that has been recorded.
pub struct Pending {
    readback: Arc<Readback>,
    fence: Fence,
}

impl Plan {
    /// Fills `to` from the host, row by row.
    pub fn upload(&mut self, from: Bytes, to: Region) {
        assert_eq!(from.len(), to.bytes());
        self.upload_from(Arc::new(from), to);
    }

    /// The same from a vector.
    pub fn upload_values<T: Element>(&mut self, values: Vec<T>, to: Region) {
        self.upload(bytes_of(values), to);
    }

    /// The same from the start of any source.
    pub fn upload_from(&mut self, from: Arc<dyn Source>, region: Region) {
        self.upload_on(Lane::compute(region.buffer.device), from, region);
    }

    /// An [`Self::upload_from`] that holds up only the commands that touch its buffer, if the device has
    /// a transfer lane. Waiting for another lane takes about as long as a submission.
    pub fn upload_beside(&mut self, from: Arc<dyn Source>, to: Region) {
        // A copy within a device is a kernel.
        if from.place().is_some() {
            return self.upload_from(from, to);
        }
        let lane = self.session.executor.transfer_lane(to.buffer.device);
        self.upload_on(lane, from, to);
        self.cut(lane);
    }

    fn upload_on(&mut self, lane: Lane, from: Arc<dyn Source>, region: Region) {
        for (offset, to) in pieces(region, piece_bytes(from.place())) {
            self.push(lane, Command::Upload { from: from.clone(), offset, to });
        }
    }

    /// Writes the rows of `region` into `readback`, from `start` on.
    pub fn download_into(
        &mut self,
        region: Region,
        readback: &Arc<impl Sink + 'static>,
        start: usize,
    ) {
        let device = region.buffer.device;
        let to = self.session.executor.guard(device, readback.clone());
        for (offset, from) in pieces(region, piece_bytes(to.place())) {
            let download = Command::Download { from, to: to.clone(), offset: start + offset };
            self.push(Lane::compute(device), download);
        }
    }

    /// Starts to bring the rows of `region` to the host.
    pub fn download(&mut self, region: Region) -> Result<Pending, Error> {
        Ok(self.download_to(region, Arc::new(Readback::new(region.bytes())?)))
    }

    /// The same into memory that has been used before, whose pages cost nothing more.
    pub fn download_to(&mut self, region: Region, readback: Arc<Readback>) -> Pending {
        self.download_into(region, &readback, 0);
        Pending { readback, fence: self.streams[Lane::compute(region.buffer.device)].fence() }
    }

    /// Waits for a download.
    pub fn receive(&mut self, pending: Pending) -> Result<HostBuffer, Halt> {
        self.wait(pending.fence)?;
        Ok(pending.readback.take())
    }

    /// Copies `from`, through the host, to regions of its shape on other devices.
    pub fn send(&mut self, from: Region, targets: &[Region]) -> Result<(), Error> {
        self.send_on(Lane::compute, from, targets)
    }

    /// The same on the transfer lanes, if it lasts longer than waiting for another lane does.
    pub fn send_beside(&mut self, from: Region, targets: &[Region]) -> Result<(), Error> {
        let executor = self.session.executor.clone();
        let lane_of = |device: usize| {
            let Rates { link, submit, .. } = executor.devices[device].rates;
            let is_long = from.bytes() as f64 / link > submit;
            if is_long { executor.transfer_lane(device) } else { Lane::compute(device) }
        };
        self.send_on(lane_of, from, targets)
    }

    fn send_on(
        &mut self,
        lane_of: impl Fn(usize) -> Lane,
        from: Region,
        targets: &[Region],
    ) -> Result<(), Error> {
        if targets.is_empty() {
            return Ok(());
        }
        let pieces_of = |&region: &Region| pieces(region, RELAY_BYTES);
        let targets = Vec::from_iter(targets.iter().map(pieces_of));
        for (index, (_, from)) in pieces_of(&from).into_iter().enumerate() {
            let targets = targets.iter().map(|pieces| pieces[index].1);
            if from.bytes() < LEAST_RELAYED {
                self.pass(&lane_of, from, Arc::new(Readback::new(from.bytes())?), targets);
            } else {
                let relay = self.next_relay(lane_of(from.buffer.device))?;
                let readers = self.pass(&lane_of, from, relay.clone(), targets);
                self.relays.push_back((relay, readers));
            }
        }
        Ok(())
    }

    /// One that the next commands of `lane` may write.
    fn next_relay(&mut self, lane: Lane) -> Result<Arc<Relay>, Error> {
        let held = self.relays.len();
        if held < 2 || held < RELAYS && budget::is_roomy() {
            return Ok(self.session.executor.relays.take()?);
        }
        let (relay, readers) = self.relays.pop_front().expect("there are some");
        readers.into_iter().for_each(|reader| self.need(lane, reader));
        Ok(relay)
    }

    /// Sends one piece through `memory`, and gives a fence for each upload.
    fn pass(
        &mut self,
        lane_of: impl Fn(usize) -> Lane,
        from: Region,
        memory: Arc<impl Source + Sink + 'static>,
        targets: impl Iterator<Item = Region>,
    ) -> Vec<Fence> {
        let sender = from.buffer.device;
        let to = self.session.executor.guard(sender, memory.clone());
        self.push(lane_of(sender), Command::Download { from, to, offset: 0 });
        let sent = self.cut(lane_of(sender));
        let upload = |to: Region| {
            let lane = lane_of(to.buffer.device);
            self.need(lane, sent);
            self.push(lane, Command::Upload { from: memory.clone(), offset: 0, to })
        };
        targets.map(upload).collect()
    }
}

/// Cuts a transfer into pieces of at most so many `bytes`, each with its offset on the host.
fn pieces(region: Region, bytes: usize) -> Vec<(usize, Region)> {
    if region.is_empty() {
        return Vec::new();
    }
    let size = region.dtype.size();
    let Region { height, width, .. } = region;
    let across = width.min(bytes / size);
    let down = if across < width { 1 } else { bytes / size / width };
    let corners = (0..height)
        .step_by(down)
        .flat_map(|top| (0..width).step_by(across).map(move |left| (top, left)));
    let piece = |(top, left): (usize, usize)| {
        (
            (top * width + left) * size,
            region.rows(top..height.min(top + down)).columns(left..width.min(left + across)),
        )
    };
    corners.map(piece).collect()
}
