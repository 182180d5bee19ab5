//! The devices that need no driver.

mod cpu;
mod fast;

pub use cpu::Cpu;
