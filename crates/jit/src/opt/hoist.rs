//! Moves what is the same on every trip out of a loop.
//!
//! A guard moves by speculation: in front of the loop it may fail where it would never have been reached, and is then
//! not moved again. An access is safe only below the tests of its operands, and nothing links it to them. But what
//! makes an access with invariant operands safe is always a test of invariant values. So when such a test stays in
//! the loop, the values that it looks at are *pinned*, and no later access that uses them moves.

use hashbrown::HashSet;

use super::{LoopEntry, writes_of};
use crate::ir::*;
use crate::{Constancy, Gate, Reason, Vm};

/// A block that runs on a smaller share of trips keeps its guards.
pub const MIN_SHARE_OF_TRIPS: f64 = 0.3;

/// How far a pin reaches into the operands of a tested value.
const PIN_DEPTH: u32 = 3;

fn pin(graph: &Graph, pinned: &mut HashSet<Value>, value: Value, depth: u32) {
    if !matches!(graph[value].op, Op::Const(_)) {
        pinned.insert(value);
    }
    if depth > 0 && graph[value].op.has(Effects::PURE) {
        graph[value].inputs.iter().for_each(|&input| pin(graph, pinned, input, depth - 1));
    }
}

/// Whether an input is pinned or computed from something that is. That may have happened before the test.
fn uses_pinned(graph: &Graph, pinned: &HashSet<Value>, node: &Node) -> bool {
    if pinned.is_empty() {
        return false;
    }
    let (mut pending, mut seen) = (node.inputs.to_vec(), HashSet::new());
    while let Some(value) = pending.pop() {
        if pinned.contains(&value) {
            return true;
        }
        // The length of a new array is its input.
        let is_computed = graph[value].op.has(Effects::PURE) || matches!(graph[value].op, Op::NewArray(..));
        if is_computed && seen.insert(value) {
            pending.extend(graph[value].inputs.iter());
        }
    }
    false
}

/// Whether `node` uses a constant that may not exist yet in front of the loop; see [`Gate`].
fn may_be_unbound(graph: &Graph, node: &Node, is_below_gate: bool, vm: &dyn Vm<'_>) -> bool {
    let is_unbound = |&input: &Value| match (graph[input].op, node.op) {
        // The mirror of a receiver's class has no gate but the test of that class.
        (Op::Object(object), op) if let Some(class) = vm.mirrored(object) => {
            let is_static = matches!(op, Op::Load(Address::Field(field, _), _) if vm.field(field).holder == class);
            (is_below_gate || !is_static) && !vm.is_always_ready(class)
        }
        (Op::Class(class), _) => !vm.is_always_ready(class),
        (Op::Object(_), _) => is_below_gate,
        _ => false,
    };
    let tests_subtype = matches!(node.op, Op::Select(Test::InstanceOf(..)) | Op::Guard(Test::InstanceOf(..), false, _));
    (is_below_gate && tests_subtype) || node.inputs.iter().any(is_unbound)
}

pub fn hoist(graph: &mut Graph, cfg: &Cfg, of: &Loop, entry: &LoopEntry, vm: &dyn Vm<'_>) {
    let writes = writes_of(graph, cfg.blocks_of(of));
    let (mut pinned, mut has_gate) = (HashSet::new(), false);
    for &block in cfg.blocks_of(of) {
        let is_certain = cfg.dominates(block, of.latch);
        let reason = if is_certain { Reason::Hoisted } else { Reason::HoistedConditional };
        let is_worthwhile = cfg.frequency(block) > 1.25 * cfg.frequency(of.preheader);
        let moves_guards = is_worthwhile
            && (is_certain || cfg.frequency(block) >= MIN_SHARE_OF_TRIPS * cfg.frequency(of.header))
            && entry.allows(graph, vm, reason);

        let mut nodes = std::mem::take(&mut graph[block].nodes);
        nodes.retain(|&value| {
            let node = &graph[value];
            let is_invariant = |&input: &Value| !cfg.contains(of, graph[input].block);
            let are_invariant = node.inputs.iter().all(is_invariant);
            let is_pinned = node.inputs.iter().any(|input| pinned.contains(input));
            let can_move = match node.op {
                _ if !are_invariant || node.op.has(Effects::CHECKED) && uses_pinned(graph, &pinned, node) => false,
                _ if may_be_unbound(graph, node, has_gate, vm) => false,
                Op::Guard(.., Reason::Unhandled) => false,
                Op::Guard(..) => moves_guards,
                Op::LinkGuard(Gate::Initialized(class)) => moves_guards && vm.class(class).is_initialized,
                Op::LinkGuard(_) => moves_guards,
                Op::Load(address, kind) => {
                    let is_final =
                        matches!(address, Address::Field(field, _) if vm.field(field).constancy == Constancy::Final);
                    is_worthwhile && !writes.affects(address, kind, is_final)
                }
                op => is_worthwhile && op.has(Effects::PURE),
            };
            if !can_move {
                has_gate |= matches!(node.op, Op::LinkGuard(_));
                let tested = match node.op {
                    Op::Guard(..) | Op::Branch(_) | Op::NewArray(..) if are_invariant => &node.inputs[..],
                    Op::Guard(Test::Below | Test::Less, ..) | Op::Branch(Test::Below | Test::Less)
                        if is_invariant(&node.inputs[0]) =>
                    {
                        &node.inputs[..1]
                    }
                    // What is computed from it cannot move either, but a test of that may vouch for its operands.
                    op if are_invariant && op.has(Effects::PURE) => &node.inputs[..],
                    _ => &[],
                };
                tested.iter().for_each(|&input| pin(graph, &mut pinned, input, PIN_DEPTH));
                return true;
            }
            if is_pinned {
                pinned.insert(value);
            }
            if let Op::Guard(test, holds, _) = node.op {
                graph[value].op = Op::Guard(test, holds, reason);
            }
            if graph[value].state != StateId::NONE {
                graph[value].state = entry.0;
            }
            graph.move_last(of.preheader, value);
            false
        });
        graph[block].nodes = nodes;
    }
}
