//! Host memory that sends go through again and again. Fresh pages would cost more than the transfer, and a
//! device that has pinned these needs no copy by the host.

use crate::host::{HostBuffer, budget};
use parking_lot::{Mutex, RwLock};
use rowband_core::internal::list::{Pinnable, Sink, Source};
use std::any::Any;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

/// The bytes in a relay. A receiver starts on one such piece while the sender is on the next. They take
/// 0.4 ms at 20 GB/s, or eight times the cost of their list.
pub const RELAY_BYTES: usize = 8 << 20;

pub struct Relay {
    /// Comes first, so that it is dropped first.
    pins: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    buffer: RwLock<HostBuffer>,
}

impl Pinnable for Relay {
    fn pages(&self) -> NonNull<[u8]> {
        self.buffer.read().as_ref().into()
    }

    fn keep(&self, pin: Arc<dyn Any + Send + Sync>) {
        self.pins.lock().push(pin);
    }
}

impl Source for Relay {
    fn read(&self, visit: &mut dyn FnMut(&[u8])) {
        visit(self.buffer.read().as_ref());
    }

    fn pinnable(&self) -> Option<&dyn Pinnable> {
        Some(self)
    }
}

impl Sink for Relay {
    fn write(&self, visit: &mut dyn FnMut(&mut [u8])) {
        visit(self.buffer.write().values_mut());
    }

    fn pinnable(&self) -> Option<&dyn Pinnable> {
        Some(self)
    }
}

/// The relays of all plans. One is free when no plan and no list holds it.
#[derive(Default)]
pub struct Relays(Mutex<Vec<Arc<Relay>>>);

impl Relays {
    pub fn take(&self) -> io::Result<Arc<Relay>> {
        let mut all = self.0.lock();
        if let Some(free) = all.iter().find(|relay| Arc::strong_count(relay) == 1) {
            return Ok(free.clone());
        }
        let relay = Arc::new(Relay {
            pins: Mutex::default(),
            buffer: HostBuffer::new(RELAY_BYTES)?.into(),
        });
        all.extend(budget::is_roomy().then(|| relay.clone()));
        Ok(relay)
    }

    /// Lets each go with its last holder.
    pub fn clear(&self) {
        let all = std::mem::take(&mut *self.0.lock());
        drop(all);
    }
}
