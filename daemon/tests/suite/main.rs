//! Tests that need devices or the binary. They are one program, so that it is linked once.

mod blocks;
mod cli;
mod common;
mod dense;
mod experiments;
mod faults;
mod files;
mod hard_systems;
mod kernels;
mod manual;
mod map;
mod matrix_kinds;
mod measurements;
mod offsets;
mod operations;
mod panels;
mod schedules;
mod service;
mod solver;
mod structure;
mod traces;
mod tuning;
mod uneven;
mod wide;
mod workloads;
