//! Checks the invariants of a graph.

use super::{Cfg, Effects, Graph, Op, Ty, Value};

/// Panics, naming `pass`, if it has left the graph malformed.
pub fn verify(graph: &Graph, pass: &str) {
    let cfg = Cfg::new(graph);
    let mut ranks = vec![None; graph.nodes.len()];
    for &block in &cfg.order {
        for (rank, &value) in graph[block].phis.iter().chain(&graph[block].nodes).enumerate() {
            ranks[value.index()] = Some(rank);
        }
    }
    for &id in &cfg.order {
        let block = &graph[id];
        let require = |holds: bool, value: Value, fault: &str| {
            assert!(holds, "after {pass}, {value:?} in {id:?} {fault}:\n{graph:#}");
        };
        let is_available = |value: Value, user_block, user_rank| {
            let home = graph[value].block;
            graph.floats(value)
                || ranks[value.index()].is_some_and(|rank| {
                    if home == user_block { rank < user_rank } else { cfg.dominates(home, user_block) }
                })
        };
        for &phi in &block.phis {
            require(graph[phi].inputs.len() == block.predecessors.len(), phi, "lacks an input for each predecessor");
            for (&input, &predecessor) in graph[phi].inputs.iter().zip(&block.predecessors) {
                require(graph[input].ty == graph[phi].ty, phi, "has an input of another type");
                require(is_available(input, predecessor, usize::MAX), phi, "has an input that does not reach it");
            }
        }
        for (position, &value) in block.nodes.iter().enumerate() {
            let node = &graph[value];
            let rank = block.phis.len() + position;
            require(node.block == id, value, "names another block");
            require(node.op.has(Effects::ENDS_BLOCK) == (value == block.terminator()), value, "is out of place");
            require(!node.op.has(Effects::SAFEPOINT) || node.state.get().is_some(), value, "has no frame state");
            for &input in &node.inputs {
                require(graph[input].ty != Ty::Void, value, "uses a node that has no result");
                require(!matches!(graph[input].op, Op::Virtual(..)), value, "uses a virtual object");
                require(is_available(input, id, rank), value, "has an input that does not dominate it");
            }
            if node.op.is_commutative() || matches!(node.op, Op::Sub | Op::Div | Op::Rem) {
                require(node.inputs.iter().all(|&input| graph[input].ty == node.ty), value, "mixes types");
            }
            graph.for_each_in_state(node.state, |slot| {
                require(is_available(slot, id, rank), value, "has a frame slot that does not dominate it");
                let is_described = graph[node.state].objects.iter().any(|object| object.object == slot);
                require(is_described || !matches!(graph[slot].op, Op::Virtual(..)), value, "lacks a virtual object");
            });
        }
        for &successor in &block.successors {
            let predecessors = &graph[successor].predecessors;
            require(predecessors.contains(&id), block.terminator(), "has a successor that does not know it");
            require(block.successors.len() == 1 || predecessors.len() == 1, block.terminator(), "has a critical edge");
        }
    }
}
