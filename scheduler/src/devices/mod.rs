//! The devices that need no driver.

mod cpu;
pub(super) mod fast;
mod faulty;
mod heap;

pub use cpu::Cpu;
pub use faulty::{Faulty, Mishap};
