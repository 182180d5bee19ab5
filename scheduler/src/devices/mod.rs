//! The devices that need no driver.

mod cpu;
pub(super) mod fast;
mod faulty;

pub use cpu::Cpu;
pub use faulty::{Faulty, Mishap};
