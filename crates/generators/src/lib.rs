//! Two seeded generators, whose output Ijen and HotSpot must treat alike.
//!
//! A case is made from its seed alone, so any one can be run again by itself. Cases run in batches, many to a process.
#![forbid(unsafe_code)]

pub mod mutants;
pub mod programs;
mod rig;

pub use rig::{Difference, Rig};

fn pick<'a, T>(random: &mut fastrand::Rng, items: &'a [T]) -> &'a T {
    &items[random.usize(..items.len())]
}
