//! Parameters and calls.

use ijen_abi::Stub;
use ijen_abi::x64::{ARGUMENTS, CALLEE, CALLEE_ENTRY, FRAME, RESULT, load_class, select_interface, stub_argument};
use ijen_asm::Width::*;
use ijen_asm::{Mem, Reg};
use smallvec::{SmallVec, smallvec};

use super::moves::width;
use super::{Emitter, PendingSite};
use crate::ir::*;
use crate::regalloc::Instruction;
use crate::{MethodId, PATCH_LENGTH, Place, Reason, Relocation};

/// The first slot of each argument, and then the number of slots.
pub fn argument_slots(graph: &Graph, arguments: &[Value]) -> impl Iterator<Item = usize> {
    let ends = arguments.iter().scan(0, |slot, &argument| {
        *slot += 1 + usize::from(graph[argument].ty.is_wide());
        Some(*slot)
    });
    std::iter::once(0).chain(ends)
}

/// The words that `node` needs at the top of the stack.
pub fn outgoing_words(graph: &Graph, node: &Node) -> usize {
    match node.op {
        Op::Call(_) => argument_slots(graph, &node.inputs[1..]).last().unwrap_or(0).saturating_sub(ARGUMENTS.len()),
        Op::NewMultiArray(_) => node.inputs.len(),
        _ => 0,
    }
}

impl<'a> Emitter<'a, '_> {
    pub(super) fn parameter(&mut self, at: &Instruction, slot: usize, count: usize) {
        let ty = self.graph[at.node].ty;
        if slot >= ARGUMENTS.len() {
            self.a.mov(width(ty), at.dst(), Mem::at(FRAME, 16 + 8 * (count - 1 - slot) as i32));
        } else if ty == Ty::Int {
            self.a.mov(W32, at.dst(), at.dst());
        }
    }

    /// Describes the return address of the call just written.
    pub(super) fn add_site(&mut self, at: &'a Instruction, trap: Option<Reason>) {
        self.sites.push(PendingSite { return_offset: self.a.offset(), at, trap });
    }

    pub(super) fn call_stub(&mut self, stub: Stub) {
        let field = self.a.call_rel32();
        self.relocate_field(Some(field), Relocation::Stub(stub));
    }

    pub(super) fn call_stub_with_inputs(&mut self, at: &'a Instruction, stub: Stub) {
        let node = &self.graph[at.node];
        for (position, (&input, &loc)) in node.inputs.iter().zip(&at.inputs).enumerate() {
            self.store_word(stub_argument(position), loc, self.graph[input].ty);
        }
        self.call_stub(stub);
        if node.state != StateId::NONE {
            self.add_site(at, None);
        }
    }

    pub(super) fn deoptimize(&mut self, at: &'a Instruction, reason: Reason) {
        self.call_stub(Stub::Deoptimize);
        self.add_site(at, Some(reason));
    }

    fn pass_arguments(&mut self, at: &Instruction) {
        let (graph, node) = (self.graph, &self.graph[at.node]);
        let slots = ARGUMENTS.len() + outgoing_words(graph, node);
        let mut moves: SmallVec<[_; 9]> = smallvec![(Place::Register(CALLEE as u8), at.inputs[0], Ty::Int)];
        for ((&value, &loc), slot) in
            node.inputs.iter().zip(&at.inputs).skip(1).zip(argument_slots(graph, &node.inputs[1..]))
        {
            match ARGUMENTS.get(slot) {
                Some(&reg) => moves.push((Place::Register(reg as u8), loc, graph[value].ty)),
                None => self.store_word(Mem::at(Reg::Rsp, 8 * (slots - 1 - slot) as i32), loc, graph[value].ty),
            }
        }
        self.parallel_moves(&moves);
    }

    pub(super) fn reset_stack(&mut self) {
        self.a.lea(W64, Reg::Rsp, Mem::at(FRAME, -self.frame_size));
    }

    /// The first six argument registers are also those of C.
    pub(super) fn call_leaf(&mut self, at: &Instruction, method: MethodId) {
        let arguments = self.graph[at.node].inputs.iter().zip(&at.inputs).zip(ARGUMENTS);
        let moves = arguments.map(|((&value, &loc), reg)| (Place::Register(reg as u8), loc, self.graph[value].ty));
        self.parallel_moves(&moves.collect::<SmallVec<[_; 6]>>());
        self.a.and(W64, Reg::Rsp, -16);
        self.a.call_indirect(Mem::absolute(0).patchable());
        self.relocate_field(Some(self.a.last_disp32()), Relocation::Leaf(method));
        self.reset_stack();
    }

    fn call_callee(&mut self, at: &'a Instruction) {
        const LENGTH: u32 = 2;
        // Invalidation writes over the bytes that follow each return address.
        let earliest = self.sites.last().map_or(0, |site| site.return_offset + PATCH_LENGTH);
        self.a.nops(earliest.saturating_sub(self.a.offset() + LENGTH));
        self.a.call_indirect(CALLEE_ENTRY);
        self.add_site(at, None);
    }

    pub(super) fn call(&mut self, at: &'a Instruction, dispatch: Dispatch) {
        self.pass_arguments(at);
        let call_stub = move |emitter: &mut Self, stub| {
            emitter.call_stub(stub);
            emitter.add_site(at, None);
        };
        match dispatch {
            Dispatch::Direct => self.call_callee(at),
            Dispatch::Stub(stub) => call_stub(self, stub),
            Dispatch::Interface => {
                let (miss, resume) = self.slow_path(move |emitter| call_stub(emitter, Stub::InterfaceDispatch));
                load_class(&mut self.a, Reg::Rax, ARGUMENTS[0]);
                select_interface(&mut self.a, Reg::Rax, Reg::R10, miss);
                self.call_callee(at);
                self.a.bind(resume);
            }
        }
        if self.graph[at.node].ty == Ty::Int {
            self.a.mov(W32, RESULT, RESULT);
        }
    }
}
