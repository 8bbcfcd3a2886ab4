//! Naming Rust functions in a way that holds in every process of this executable, and so in a boot image.

use std::sync::atomic::{AtomicIsize, Ordering};

use super::NativeFunction;

/// An address in the executable.
#[inline]
pub fn origin() -> usize {
    static ORIGIN: u8 = 0;
    &raw const ORIGIN as usize
}

pub fn distance_to(function: *const ()) -> isize {
    (function as usize).wrapping_sub(origin()) as isize
}

#[derive(Default)]
pub struct NativeLink(AtomicIsize);

impl NativeLink {
    #[inline]
    pub fn get(&self) -> Option<NativeFunction> {
        let distance = Some(self.0.load(Ordering::Acquire)).filter(|&distance| distance != 0)?;
        // SAFETY: it is the distance to such a function.
        Some(unsafe { std::mem::transmute::<usize, NativeFunction>(origin().wrapping_add_signed(distance)) })
    }

    pub fn set(&self, function: NativeFunction) {
        self.0.store(distance_to(function as *const ()), Ordering::Release);
    }
}
