//! A call of a C function, as the library's linker has planned it.

use ijen_classfile::Kind;

/// Where a value goes or comes from.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Place {
    /// A general register, by its number in instructions.
    Integer(u8),
    Vector(u8),
    /// An index among the words of the stack arguments.
    Stack(usize),
    Function,
    /// The address at which the result's registers are stored, if there are several.
    ResultBuffer,
    /// The address at which `errno` is stored.
    CapturedState,
    /// An offset that is added to the heap object before it.
    Offset,
}

#[derive(Debug)]
pub struct Downcall {
    /// The `NativeEntryPoint` follows them.
    pub parameters: Vec<(Kind, Place)>,
    pub result: Kind,
    pub result_registers: Vec<Place>,
    /// A critical function is short and never calls back, so the thread keeps running and heap segments stay put.
    pub is_critical: bool,
}

/// Each of a result's registers with its offset in the buffer.
pub fn in_buffer(registers: &[Place]) -> impl Iterator<Item = (Place, usize)> {
    registers.iter().scan(0, |end, &register| {
        let size = if matches!(register, Place::Vector(_)) { 16 } else { 8 };
        Some((register, std::mem::replace(end, *end + size)))
    })
}
