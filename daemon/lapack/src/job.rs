//! A job whose inputs are still the caller's, so that each is copied once, straight to where it runs.

use crate::matrix::{Entry, Layout, Matrix};
use rowband_client::message::JobSpec;
use rowband_core::internal::array::Dtype;

pub struct Job<'a> {
    pub spec: JobSpec,
    pub inputs: Vec<Input<'a>>,
    /// At least the bytes of its results.
    pub result_bytes: usize,
}

type Fill<'a> = Box<dyn Fn(&mut [u8]) + 'a>;

pub struct Input<'a> {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Writes all its bytes.
    pub fill: Fill<'a>,
}

impl<'a> Input<'a> {
    pub fn new<T: Entry>(matrix: &'a Matrix<T>, layout: Layout) -> Self {
        let fill = move |bytes: &mut [u8]| matrix.read(layout, bytemuck::cast_slice_mut(bytes));
        Self { dtype: T::dtype(), shape: matrix.shape(layout), fill: Box::new(fill) }
    }

    pub fn bytes(&self) -> usize {
        self.dtype.bytes_in(&self.shape).expect("the caller's memory holds it")
    }
}

/// The devices that the user has named, as for the command line. None means all.
pub fn named_devices() -> Vec<String> {
    let list = std::env::var("ROWBAND_DEVICES").unwrap_or_default();
    list.split(',').map(str::trim).filter(|id| !["", "auto"].contains(id)).map(From::from).collect()
}
