//! Host memory that a device may reach in place: a client's, and the relays between devices.

use super::rig::conform;
use crate::common::{open, vulkan};
use rowband_client::shared::Shared;
use rowband_core::internal::array::Dtype;
use rowband_setup::config::DeviceConfig;

#[test]
fn shared_memory_is_read_afresh_once_a_device_has_imported_it() {
    let (mut client, file) = Shared::create(10_000).unwrap();
    let daemon = Shared::open(&file).unwrap();
    let _importable = rowband_vulkan::Importable::new(daemon.mapping());
    let view = bytes::Bytes::from_owner(daemon);
    for round in 0..3 {
        client.as_mut().iter_mut().enumerate().for_each(|(at, to)| *to = (at * 7 + round) as u8);
        conform("imported memory", 0.0, |rig| {
            let target = rig.zeros(Dtype::U8, 90, 128).columns(3..103);
            rig.plan.upload(view.slice(500..9500), target);
            vec![target]
        });
    }
}

/// The second plan gets the first one's relays, and sends more pieces than there are.
#[test]
fn pinned_relays_carry_each_piece_to_every_device() {
    if vulkan().is_none() {
        return;
    }
    let engine = open(&["vk0", "vk0", "cpu"].map(DeviceConfig::plain));
    for sends in [1, 40] {
        let mut plan = engine.plan(&Default::default());
        let places =
            [0, 1, 2].map(|device| plan.allocate(device, Dtype::U32, 3, 100_000).columns(7..));
        let mut received = Vec::new();
        for send in 0..sends {
            let values = Vec::from_iter((0..3 * 99_993).map(|at| at * sends + send));
            let mut places = places;
            places.rotate_left(send as usize % 3);
            plan.upload_values(values.clone(), places[0]);
            plan.send_beside(places[0], &places[1..]).unwrap();
            received.push((values, plan.download(places[1 + send as usize % 2]).unwrap()));
        }
        for (values, pending) in received {
            assert!(plan.receive(pending).unwrap().values_mut::<u32>() == values);
        }
    }
}
