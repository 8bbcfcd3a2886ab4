//! The interpreter, the baseline compiler and tiering.
