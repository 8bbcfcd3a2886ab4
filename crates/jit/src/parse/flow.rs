//! The blocks and loops of a method's bytecode.
//!
//! Where control enters a loop other than at its header, as on-stack replacement and coroutines do, the rest of that
//! trip is copied. The parser thus sees only loops with one entry.

use hashbrown::HashMap;
use ijen_classfile::Code;
use ijen_classfile::bytecode::{Instruction, decode};
use smallvec::SmallVec;

use crate::Bailout;

/// How many times its own blocks a method may grow to by copying.
const MAX_GROWTH: usize = 8;

#[derive(Clone)]
pub struct FlowBlock {
    pub start: u32,
    pub end: u32,
    /// With the handlers, in order of bci.
    successors: SmallVec<[usize; 2]>,
    /// For a loop header, which locals the loop assigns.
    pub assigned: Option<Vec<bool>>,
    /// How many loops it is in.
    pub depth: usize,
}

/// Each block follows its forward predecessors, and the first is the entry.
pub struct Flow {
    pub blocks: Vec<FlowBlock>,
}

type LoopSet = SmallVec<[usize; 4]>;

struct Loops {
    postorder: Vec<usize>,
    /// For each block, the headers of the loops that it is in.
    around: Vec<LoopSet>,
    is_reducible: bool,
}

impl Flow {
    pub fn new(code: Code<'_>, entry_bci: u32) -> Result<Self, Bailout> {
        let mut blocks = split(code, entry_bci);
        let mut loops = find_loops(&blocks);
        if entry_bci != 0 || !loops.is_reducible {
            blocks = copy_side_entries(&blocks, &loops, blocks.partition_point(|block| block.start < entry_bci))?;
            loops = find_loops(&blocks);
        }
        if !loops.is_reducible {
            return Err(Bailout("its loops are too tangled"));
        }
        for (position, headers) in loops.around.iter().enumerate().filter(|(_, headers)| !headers.is_empty()) {
            let assigned: SmallVec<[usize; 16]> = assigned_locals(code, &blocks[position]).collect();
            for &header in headers {
                let locals = blocks[header].assigned.get_or_insert_with(|| vec![false; code.max_locals().into()]);
                assigned.iter().for_each(|&local| locals[local] = true);
            }
        }
        let mut ranks = vec![0; blocks.len()];
        loops.postorder.iter().rev().enumerate().for_each(|(rank, &block)| ranks[block] = rank);
        let ordered = loops.postorder.iter().rev().map(|&position| {
            let block = &mut blocks[position];
            let successors = block.successors.iter().map(|&successor| ranks[successor]).collect();
            FlowBlock { successors, assigned: block.assigned.take(), depth: loops.around[position].len(), ..*block }
        });
        Ok(Self { blocks: ordered.collect() })
    }

    /// The block that a jump from block `from` to `bci` reaches.
    pub fn successor(&self, from: usize, bci: u32) -> usize {
        let successors = &self.blocks[from].successors;
        successors[successors.partition_point(|&successor| self.blocks[successor].start < bci)]
    }
}

fn instructions<'a>(code: Code<'a>, mut bci: u32, end: u32) -> impl Iterator<Item = (Instruction<'a>, u32)> {
    let bytecode = code.bytecode();
    std::iter::from_fn(move || (bci < end).then(|| decode(bytecode, bci)).inspect(|&(_, next)| bci = next))
}

fn assigned_locals(code: Code<'_>, block: &FlowBlock) -> impl Iterator<Item = usize> {
    instructions(code, block.start, block.end).flat_map(|(instruction, _)| match instruction {
        Instruction::Store(kind, local) => local.into()..usize::from(local + kind.slots()),
        Instruction::Increment { local, .. } => local.into()..usize::from(local) + 1,
        _ => 0..0,
    })
}

fn split(code: Code<'_>, entry_bci: u32) -> Vec<FlowBlock> {
    let length = code.bytecode().len() as u32;
    let mut starts = vec![0, entry_bci, length];
    starts.extend(code.handlers().flat_map(|handler| [handler.start, handler.end, handler.target]));
    let mut jumps = Vec::new();
    for (instruction, next) in instructions(code, 0, length) {
        if matches!(instruction, Instruction::If(..)) || !instruction.falls_through() {
            starts.push(next);
            instruction.for_each_target(|target| starts.push(target));
            jumps.push((next, instruction));
        }
    }
    starts.sort_unstable();
    starts.dedup();
    let mut jumps = jumps.into_iter().peekable();
    let blocks = starts.windows(2).map(|bounds| {
        let (start, end) = (bounds[0], bounds[1]);
        let mut successors = SmallVec::new();
        let mut add = |bci| successors.push(starts.partition_point(|&start| start < bci));
        let last = jumps.next_if(|&(next, _)| next == end).map_or(Instruction::Nop, |(_, instruction)| instruction);
        last.for_each_target(&mut add);
        if last.falls_through() && end < length {
            add(end);
        }
        code.handlers().filter(|handler| handler.covers(start)).for_each(|handler| add(handler.target));
        successors.sort_unstable();
        successors.dedup();
        FlowBlock { start, end, successors, assigned: None, depth: 0 }
    });
    blocks.collect()
}

/// A loop is the blocks, among its header's descendants in a depth-first search, that can reach a jump back to it.
fn find_loops(blocks: &[FlowBlock]) -> Loops {
    // When each block was entered and left.
    let mut spans = vec![(0, 0); blocks.len()];
    let mut back_edges = Vec::new();
    let mut loops = Loops { postorder: Vec::new(), around: vec![LoopSet::new(); blocks.len()], is_reducible: true };
    let (mut stack, mut clock) = (vec![(0, blocks[0].successors.len())], 1);
    spans[0] = (clock, usize::MAX);
    while let Some((block, remaining)) = stack.last_mut() {
        clock += 1;
        let Some(position) = remaining.checked_sub(1) else {
            spans[*block].1 = clock;
            loops.postorder.push(*block);
            stack.pop();
            continue;
        };
        *remaining = position;
        let next = blocks[*block].successors[position];
        if spans[next].1 == usize::MAX {
            back_edges.push((next, *block));
        } else if spans[next].0 == 0 {
            spans[next] = (clock, usize::MAX);
            stack.push((next, blocks[next].successors.len()));
        }
    }
    if back_edges.is_empty() {
        return loops;
    }

    let mut predecessors = vec![LoopSet::new(); blocks.len()];
    for &block in &loops.postorder {
        blocks[block].successors.iter().for_each(|&successor| predecessors[successor].push(block));
    }
    back_edges.sort_unstable();
    for edges in back_edges.chunk_by(|a, b| a.0 == b.0) {
        let header = edges[0].0;
        loops.around[header].push(header);
        let mut pending: Vec<usize> = edges.iter().map(|edge| edge.1).collect();
        while let Some(block) = pending.pop() {
            if !(spans[header].0..spans[header].1).contains(&spans[block].0) {
                loops.is_reducible = false;
            } else if loops.around[block].last() != Some(&header) {
                loops.around[block].push(header);
                pending.extend(&predecessors[block]);
            }
        }
    }
    loops
}

/// Makes a copy of each block for each set of loops that control can have entered from the side when it gets there.
fn copy_side_entries(blocks: &[FlowBlock], loops: &Loops, entry: usize) -> Result<Vec<FlowBlock>, Bailout> {
    let side_entered = |block: usize, was_proper: &dyn Fn(&usize) -> bool| -> LoopSet {
        loops.around[block].iter().filter(|&header| *header != block && !was_proper(header)).copied().collect()
    };
    let mut contexts = vec![(entry, side_entered(entry, &|_| false))];
    let mut positions: HashMap<_, _> = HashMap::from([(contexts[0].clone(), 0)]);
    let mut copies: Vec<FlowBlock> = Vec::new();
    while let Some((block, entered)) = contexts.get(copies.len()).cloned() {
        if copies.len() > MAX_GROWTH * blocks.len() {
            return Err(Bailout("its loops are too tangled"));
        }
        let successors = blocks[block].successors.iter().map(|&successor| {
            let was_proper = |header: &usize| loops.around[block].contains(header) && !entered.contains(header);
            *positions.entry((successor, side_entered(successor, &was_proper))).or_insert_with_key(|context| {
                contexts.push(context.clone());
                contexts.len() - 1
            })
        });
        copies.push(FlowBlock { successors: successors.collect(), assigned: None, ..blocks[block] });
    }
    Ok(copies)
}
