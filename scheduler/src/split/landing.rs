//! A place for a result on the device that makes it.

use crate::runtime::Context;
use rowband_core::internal::array::Array;
use rowband_core::internal::list::{Sink, Source};
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Only the device that it lies on can write there.
pub struct Landing {
    bytes: Array,
    is_missed: AtomicBool,
}

impl Landing {
    /// Takes the job's own, if it has room, and one device is to do all the work.
    pub fn take(context: &mut Context, size: usize) -> Option<Arc<Self>> {
        let bytes = context.options.landing.take().filter(|it| it.byte_len() >= size)?;
        let is_alone = matches!(context.usable[..], [device] if device != context.host());
        is_alone.then(|| Arc::new(Self { bytes, is_missed: false.into() }))
    }

    /// What has landed, unless another device tried to write some of it.
    pub fn bytes(&self) -> Option<&Array> {
        (!self.is_missed.load(Relaxed)).then_some(&self.bytes)
    }
}

impl Sink for Landing {
    fn write(&self, _: &mut dyn FnMut(&mut [u8])) {
        self.is_missed.store(true, Relaxed);
    }

    fn place(&self) -> Option<&dyn Any> {
        self.bytes.place()
    }
}
