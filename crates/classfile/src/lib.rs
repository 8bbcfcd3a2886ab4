//! Class files: parsing, format checks, descriptors and bytecode.
