//! Gives stack slots to the values that need them, and decides where each is stored.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::scan::Scan;
use super::*;

/// Sorted stretches of positions.
type Life = Vec<(u32, u32)>;

fn overlap(a: &Life, b: &Life) -> bool {
    a.iter().any(|&(start, end)| b.get(b.partition_point(|other| other.1 <= start)).is_some_and(|other| other.0 < end))
}

impl<T: Target> Scan<'_, T> {
    pub fn assign_slots(mut self, snapshots: Vec<Snapshot>) -> Allocation {
        let (slots, slot_count) = self.share_slots();
        let is_stored_early = self.values.iter().zip(&self.graph.nodes).map(|(info, node)| {
            info.stores.is_some_and(|stores| stores >= 0.99 * self.cfg.frequency(node.block) as f32)
        });
        let mut allocation =
            Allocation { blocks: Vec::new(), snapshots, slot_count, slots, is_stored_early: is_stored_early.collect() };
        for &block in &self.cfg.order {
            self.place_stores(block, &allocation);
        }
        allocation.blocks = self.blocks;
        allocation
    }

    /// A phi shares with its inputs where it can, which saves copies. Otherwise a slot is reused once it is free.
    fn share_slots(&self) -> (Vec<u32>, u32) {
        let mut groups = vec![usize::MAX; self.values.len()];
        let mut lives: Vec<(Life, SmallVec<[Value; 2]>)> = Vec::new();
        for &(value, start, end) in self.lives.iter().filter(|life| self.values[life.0.index()].stores.is_some()) {
            if groups[value.index()] == usize::MAX {
                groups[value.index()] = lives.len();
                lives.push((Life::new(), SmallVec::from_slice(&[value])));
            }
            lives[groups[value.index()]].0.push((start, end));
        }
        for &phi in self.cfg.order.iter().flat_map(|&block| &self.graph[block].phis) {
            for &input in &self.graph[phi].inputs {
                let (to, from) = (groups[phi.index()], groups[input.index()]);
                if to != from && to.max(from) != usize::MAX && !overlap(&lives[from].0, &lives[to].0) {
                    let (life, values) = std::mem::take(&mut lives[from]);
                    values.iter().for_each(|value| groups[value.index()] = to);
                    lives[to].0.extend(life);
                    lives[to].0.sort();
                    lives[to].1.extend(values);
                }
            }
        }

        lives.retain(|(life, _)| !life.is_empty());
        lives.sort_unstable_by_key(|(life, _)| life[0].0);
        let (mut slots, mut busy) = (vec![u32::MAX; self.values.len()], BinaryHeap::new());
        for (life, values) in lives {
            let slot = match busy.peek() {
                Some(&Reverse((free_from, slot))) if free_from <= life[0].0 => busy.pop().map_or(slot, |_| slot),
                _ => busy.len() as u32,
            };
            busy.push(Reverse((life[life.len() - 1].1, slot)));
            values.iter().for_each(|value| slots[value.index()] = slot);
        }
        (slots, busy.len() as u32)
    }

    fn place_stores(&mut self, block: BlockId, allocation: &Allocation) {
        let is_early = |value: Value| allocation.is_stored_early[value.index()];
        let store = |value, register| Step::Move(Move { value, from: Loc::Register(register), to: Loc::Slot(value) });
        let is_needless = |step: &Move| {
            let to = allocation.place(step.to);
            to == allocation.place(step.from) || is_early(step.value) && to == allocation.place(Loc::Slot(step.value))
        };
        let code = &mut self.blocks[block.index()];
        code.edge_moves.retain(|step| !is_needless(step));

        let mut steps = Vec::with_capacity(code.steps.len() + 4);
        for (&value, register) in self.boundaries[block.index()][0].iter().zip(0..) {
            if self.graph[block].phis.contains(&value) && is_early(value) {
                steps.push(store(value, register));
            }
        }
        for step in code.steps.drain(..) {
            match step {
                Step::Move(ref step) if is_needless(step) => {}
                Step::Run(Instruction { node, output, .. }) if is_early(node) => {
                    steps.extend([step, store(node, output)])
                }
                step => steps.push(step),
            }
        }
        code.steps = steps;
    }
}
