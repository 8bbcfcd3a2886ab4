//! The address space. It is the same in every process, so code and images can name it without relocation.
//!
//! ```text
//! 0        1 MiB   96 MiB       256 MiB  512 MiB      1.75 GiB  2 GiB            32 GiB
//! | null   |  ...  | countdowns | code   | metadata   | cards   | heap           |
//! ```
//!
//! All but the heap lie below 2 GiB, so their addresses fit a 32-bit immediate or displacement.

use std::ops::Range;

/// Never mapped: an access through null at a smaller offset faults, and that is the null check.
pub const NULL_GUARD: usize = 1 << 20;

/// An `i32` for each method, which takes 64 bytes of [`METADATA`]. Being apart keeps a boot image's methods clean.
pub const COUNTDOWNS: Range<usize> = 0x0600_0000..0x0C00_0000;
pub const METHOD_SHIFT: u32 = 6;

pub const fn countdown_address(method: usize) -> usize {
    COUNTDOWNS.start + 4 * (method >> METHOD_SHIFT) - 4 * (METADATA.start >> METHOD_SHIFT)
}

pub const CODE: Range<usize> = 0x1000_0000..0x2000_0000;

/// Class records, methods, link slots and profiles.
pub const METADATA: Range<usize> = 0x2000_0000..0x7000_0000;

/// One byte for each `1 << CARD_SHIFT` bytes of address space, at `CARDS.start + (address >> CARD_SHIFT)`.
pub const CARDS: Range<usize> = 0x7000_0000..0x8000_0000;
pub const CARD_SHIFT: u32 = 7;
/// What the write barrier stores in a card. A clean card is zero.
pub const CARD_DIRTY: u8 = 1;

/// What code has in place of a class that is not loaded. With this top byte, no lower bytes make it a class.
pub const NO_CLASS: u32 = 0x7FFF_FF00;

pub const HEAP: Range<usize> = 0x8000_0000..32 << 30;

/// The first bytes of [`HEAP`] are for the objects of a boot image.
pub const IMAGE_HEAP_BYTES: usize = 32 << 20;

/// The rest of a boot image: what Rust allocated for its classes, and the JDK's `lib/modules` that those point into.
pub const IMAGE_ARENA: Range<usize> = 64 << 30..(64 << 30) + (512 << 20);
pub const JDK_CLASSES: usize = 65 << 30;
