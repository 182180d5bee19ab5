//! Uploads from a client's shared memory, which a device may read in place.

use super::rig::conform;
use rowband_client::shared::Shared;
use rowband_core::internal::array::Dtype;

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
