//! An x86-64 encoder with labels.
