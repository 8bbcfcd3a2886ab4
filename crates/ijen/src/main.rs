//! A Java Virtual Machine.

fn main() {}
