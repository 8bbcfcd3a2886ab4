//! The order of blocks in memory (Pettis and Hansen).
//!
//! Edges become fall-throughs, the most frequent first, until the blocks form chains. A loop is thus cut at its
//! rarest edge, which puts its test at the bottom. Chains that hardly run go last.

use crate::ir::*;
use crate::regalloc::Allocation;

/// Runs for each run of the entry.
const COLD: f64 = 0.003;

pub struct Layout {
    pub order: Vec<BlockId>,
    /// How many blocks of `order` are not cold.
    pub warm: usize,
    /// For each block, where a jump to it should go: past the blocks that do nothing.
    pub targets: Vec<BlockId>,
}

impl Layout {
    pub fn new(graph: &Graph, cfg: &Cfg, allocation: &Allocation) -> Self {
        let op = |block: BlockId| graph[graph[block].terminator()].op;
        let is_empty = |block: BlockId| {
            let code = &allocation.blocks[block.index()];
            block != ENTRY && code.steps.len() == 1 && code.edge_moves.is_empty() && op(block) == Op::Goto
        };
        let mut targets = vec![BlockId::NONE; graph.blocks.len()];
        for &block in &cfg.order {
            let mut target = block;
            while is_empty(target) {
                target = graph[target].successors[0];
            }
            targets[block.index()] = target;
        }
        let blocks = || cfg.order.iter().copied().filter(|&block| targets[block.index()] == block);
        let is_cold = |block: BlockId| cfg.frequency(block) < COLD || matches!(op(block), Op::Deoptimize(_));

        let mut edges = Vec::new();
        for from in blocks() {
            let successors = &graph[from].successors[..];
            let (successors, bonus) = match op(from) {
                // Falling through saves a goto a whole instruction.
                Op::Goto => (successors, 1.05),
                Op::Catch => (&successors[..1], 1.05),
                Op::Branch(_) => (successors, 1.0),
                _ => continue,
            };
            for &successor in successors {
                let (to, weight) = (targets[successor.index()], cfg.frequency(successor).min(cfg.frequency(from)));
                edges.extend((is_cold(from) == is_cold(to)).then_some((weight * bonus, from, to)));
            }
        }
        edges.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut next = vec![BlockId::NONE; graph.blocks.len()];
        let mut is_head = vec![true; graph.blocks.len()];
        // For the first and last block of a chain, the other.
        let mut other_end: Vec<_> = (0..graph.blocks.len() as u32).map(BlockId).collect();
        for (_, from, to) in edges {
            let (head, tail) = (other_end[from.index()], other_end[to.index()]);
            if next[from.index()] == BlockId::NONE && is_head[to.index()] && head != to {
                (next[from.index()], is_head[to.index()]) = (to, false);
                (other_end[head.index()], other_end[tail.index()]) = (tail, head);
            }
        }

        let chain = |head| std::iter::successors(Some(head), |block: &BlockId| next[block.index()].get());
        let mut heads: Vec<_> = blocks().filter(|block| is_head[block.index()]).collect();
        heads.sort_by_cached_key(|&head| {
            (head != ENTRY && is_cold(head), chain(head).map(|block| cfg.position(block)).min())
        });
        let order: Vec<_> = heads.into_iter().flat_map(chain).collect();
        let warm = order.iter().rposition(|&block| !is_cold(block)).map_or(1, |last| last + 1);
        Self { order, warm, targets }
    }
}
