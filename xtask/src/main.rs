//! Project chores: set-up, tests and benchmarks.

fn main() {}
