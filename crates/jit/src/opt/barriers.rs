//! Removes the write barrier from stores into an object that no collection has seen.

use ijen_abi::object::CARDED_ARRAY_LENGTH;

use crate::ir::*;

pub fn remove_needless(graph: &mut Graph) {
    // For each block, the object that the last safepoint before its end allocated. A block's forward predecessors have
    // lower numbers, and a back edge finds none.
    let mut newest = vec![Value::NONE; graph.blocks.len()];
    for (position, block) in graph.blocks.iter().enumerate() {
        let arriving = block.predecessors.iter().map(|predecessor| newest[predecessor.index()]);
        let mut object = arriving.reduce(|a, b| if a == b { a } else { Value::NONE }).unwrap_or(Value::NONE);
        for &value in &block.nodes {
            let first = graph.nodes[value.index()].inputs.first().copied();
            let is_short = || matches!(first.map(|length| graph.nodes[length.index()].op), Some(Op::Const(n)) if n < i64::from(CARDED_ARRAY_LENGTH / 2));
            match graph.nodes[value.index()].op {
                Op::New(_) => object = value,
                Op::NewArray(..) if is_short() => object = value,
                Op::Store(address, kind, true) if first == Some(object) => {
                    graph.nodes[value.index()].op = Op::Store(address, kind, false);
                }
                op if op.has(Effects::SAFEPOINT) => object = Value::NONE,
                _ => {}
            }
        }
        newest[position] = object;
    }
}
