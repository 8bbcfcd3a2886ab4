//! An assembler whose code can name other code by address, and be installed.

use std::ops::{Deref, DerefMut};

use ijen_abi::records::ThreadRecord;
use ijen_abi::x64::{FRAME, thread};
use ijen_asm::Reg::{Rax, Rsp};
use ijen_asm::Width::W64;
use ijen_asm::{Assembler, Cond, Mem};
use ijen_runtime::execution::code::{Code, CodeKind, Reservation, named};
use ijen_runtime::execution::frame::FIRST_LOCAL;
use ijen_runtime::execution::origin;
use ijen_runtime::fatal;

#[derive(Default)]
pub struct Emitter {
    assembler: Assembler,
    /// The offset of a 32-bit distance, and the address that it must lead to.
    targets: Vec<(u32, usize)>,
}

impl Deref for Emitter {
    type Target = Assembler;

    fn deref(&self) -> &Assembler {
        &self.assembler
    }
}

impl DerefMut for Emitter {
    fn deref_mut(&mut self) -> &mut Assembler {
        &mut self.assembler
    }
}

/// A local or, after those, a slot of the operand stack.
pub const fn frame_slot(index: usize) -> Mem {
    Mem::at(FRAME, FIRST_LOCAL - 8 * index as i32)
}

impl Emitter {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { assembler: Assembler::with_capacity(bytes), targets: Vec::with_capacity(bytes / 32) }
    }

    pub fn call_to(&mut self, address: usize) {
        self.targets.push((self.assembler.call_rel32(), address));
    }

    pub fn jump_to(&mut self, address: usize) {
        self.targets.push((self.assembler.jump_rel32(), address));
    }

    pub fn jump_to_if(&mut self, cond: Cond, address: usize) {
        self.targets.push((self.assembler.jump_if_rel32(cond), address));
    }

    pub fn open_frame(&mut self) {
        self.push(FRAME);
        self.mov(W64, FRAME, Rsp);
    }

    pub fn close_frame_and_return(&mut self) {
        self.leave();
        self.ret();
    }

    /// Calls a C function. Changes the stack pointer.
    pub fn call_rust(&mut self, function: *const ()) {
        self.and(W64, Rsp, -16);
        self.load_function(function);
        self.call_indirect(Rax);
    }

    /// Puts the address of a Rust function in `rax`. Changes the flags.
    pub fn load_function(&mut self, function: *const ()) {
        self.mov_imm64(Rax, origin::distance_to(function) as i64);
        self.add(W64, Rax, thread(std::mem::offset_of!(ThreadRecord, origin)));
    }

    /// `None` if the code space is full.
    pub fn install(self, kind: CodeKind, name: impl FnOnce() -> String) -> Option<&'static Code> {
        let code = self.assembler.finish();
        let mut room = Reservation::new(code.len())?;
        let start = room.start();
        let bytes = room.bytes();
        bytes[..code.len()].copy_from_slice(&code);
        for (field, target) in self.targets {
            let distance = target.wrapping_sub(start + field as usize + 4) as u32;
            bytes[field as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        }
        Some(room.install(kind, name))
    }

    /// For code that the VM cannot do without. Returns its address.
    pub fn install_essential(self, kind: CodeKind, name: &str) -> usize {
        let code = self.install(kind, || name.to_owned());
        code.unwrap_or_else(|| fatal(format_args!("the space for generated code is used up"))).start()
    }
}

/// The stub with this name, which is generated if it does not exist.
pub fn stub(name: &str, generate: impl FnOnce(&mut Emitter)) -> usize {
    named(name, || {
        let mut a = Emitter::with_capacity(256);
        generate(&mut a);
        a.install_essential(CodeKind::Stubs, name)
    })
}
