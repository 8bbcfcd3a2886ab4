//! Counted loops: an int that steps by a constant towards an invariant limit.
//!
//! Such a loop ends, so a short one needs no poll. An index that is linear in the counter is in bounds on every trip if it is
//! on the first and the last, so two guards in front of the loop replace its check.

use smallvec::SmallVec;

use super::hoist::MIN_SHARE_OF_TRIPS;
use super::{LoopEntry, nodes_of};
use crate::ir::*;
use crate::{Reason, Vm};

/// Keeps sums of strides, scales and offsets far from overflow.
const MAX_CONSTANT: i64 = 1 << 20;

/// Nodes. In a longer loop a poll costs next to nothing, and waiting for the end could take minutes.
const MAX_UNPOLLED: usize = 80;

/// The loop goes on while `phi + offset` has not passed `limit`.
pub struct Counter {
    pub phi: Value,
    pub stride: i64,
    pub offset: i64,
    pub limit: Value,
    /// Whether it also goes on at `limit`.
    pub is_inclusive: bool,
    pub test: Value,
    /// The first block in which the test has been passed.
    pub body: BlockId,
}

/// `scale * counter + constant + the sum of each invariant times its factor`.
#[derive(Default, PartialEq)]
pub struct Linear {
    pub scale: i64,
    pub constant: i64,
    pub terms: SmallVec<[(Value, i64); 2]>,
}

pub struct Context<'a> {
    pub graph: &'a mut Graph,
    pub cfg: &'a Cfg,
    pub of: &'a Loop,
    pub entry: StateId,
}

pub fn optimize(graph: &mut Graph, cfg: &Cfg, of: &Loop, entry: &LoopEntry, vm: &dyn Vm<'_>) {
    let mut context = Context { graph, cfg, of, entry: entry.0 };
    let Some(counter) = context.find_counter() else { return };
    let is_safe = counter.stride.abs() == 1 && counter.offset == 0 && !counter.is_inclusive;
    if !is_safe {
        if !entry.allows(context.graph, vm, Reason::LoopLimit) {
            return;
        }
        context.guard_against_overflow(&counter);
    }

    let graph = &mut *context.graph;
    let first = graph[graph[counter.phi].inputs[0]].stamp.range();
    let range = if counter.stride > 0 { Range::new(first.low, i32::MAX) } else { Range::new(i32::MIN, first.high) };
    graph[counter.phi].stamp = Stamp::Int(range);
    // A loop that synchronises may be waiting for a thread that waits for a collection.
    let is_brief = |node: &Node| !node.op.effects().intersects(Effects::CALLS | Effects::WRITES_ALL);
    if of.is_innermost
        && nodes_of(graph, cfg.blocks_of(of)).enumerate().all(|(count, node)| count < MAX_UNPOLLED && is_brief(node))
    {
        graph.blocks[of.header.index()].nodes.retain(|node| graph.nodes[node.index()].op != Op::Poll);
    }

    for &block in cfg.blocks_of(of) {
        let is_certain = cfg.dominates(block, of.latch);
        let reason = if is_certain { Reason::LoopRange } else { Reason::HoistedConditional };
        let is_frequent = is_certain || cfg.frequency(block) >= MIN_SHARE_OF_TRIPS * cfg.frequency(of.header);
        if is_frequent
            && cfg.frequency(block) > 2.0 * cfg.frequency(of.preheader)
            && entry.allows(context.graph, vm, reason)
        {
            let mut is_after_test = block != context.graph[counter.test].block && cfg.dominates(counter.body, block);
            let mut nodes = std::mem::take(&mut context.graph[block].nodes);
            nodes.retain(|&node| {
                is_after_test |= node == counter.test;
                node == counter.test || !context.replace_check(&counter, node, is_after_test, reason)
            });
            context.graph[block].nodes = nodes;
        }
    }
}

/// Starts a loop that does nothing but count at its last trip. The trips that it skips cannot overflow the counter.
pub fn skip_idle_trips(graph: &mut Graph, cfg: &Cfg, of: &Loop) -> bool {
    let mut context = Context { graph, cfg, of, entry: StateId::NONE };
    of.is_innermost && context.find_counter().and_then(|counter| context.skip_to_last_trip(&counter)).is_some()
}

impl Context<'_> {
    pub fn is_invariant(&self, value: Value) -> bool {
        !self.cfg.contains(self.of, self.graph[value].block)
    }

    pub fn find_counter(&self) -> Option<Counter> {
        let (graph, cfg, of) = (&*self.graph, self.cfg, self.of);
        let is_certain =
            |&&block: &&BlockId| cfg.loop_of(block) == cfg.loop_of(of.header) && cfg.dominates(block, of.latch);
        let mut nodes = cfg.blocks_of(of).iter().filter(is_certain).flat_map(|&block| &graph[block].nodes);
        nodes.find_map(|&test| {
            let node = &graph[test];
            let (stays_if, body) = match (node.op, &graph[node.block].successors[..]) {
                (Op::Guard(Test::Less, holds, _), _) => (holds, node.block),
                (Op::Branch(Test::Less), &[holds, fails]) if !cfg.contains(of, fails) => (true, holds),
                (Op::Branch(Test::Less), &[holds, fails]) if !cfg.contains(of, holds) => (false, fails),
                _ => return None,
            };
            let is_on_left = self.is_invariant(node.inputs[1]);
            let (tested, limit) =
                if is_on_left { (node.inputs[0], node.inputs[1]) } else { (node.inputs[1], node.inputs[0]) };
            let (phi, offset) = graph.split_offset(tested);
            if graph[phi].op != Op::Phi || graph[phi].block != of.header || graph[phi].ty != Ty::Int {
                return None;
            }
            let (stepped, stride) = graph.split_offset(graph[phi].inputs[1]);
            let approaches = stride != 0 && (stride > 0) == (is_on_left == stays_if) && offset * stride >= 0;
            let is_counter =
                stepped == phi && approaches && self.is_invariant(limit) && (stride + offset).abs() < MAX_CONSTANT;
            is_counter.then_some(Counter { phi, stride, offset, limit, is_inclusive: !stays_if, test, body })
        })
    }

    /// Adds a node in front of the loop, unless it would do nothing.
    pub fn add(&mut self, op: Op, ty: Ty, inputs: &[Value]) -> Value {
        let bits = |position: usize| self.graph.bits(*inputs.get(position)?);
        match (op, bits(0), bits(1)) {
            (Op::Add | Op::Sub | Op::Shl, _, Some(0)) | (Op::Mul, _, Some(1)) | (Op::Shl, Some(0), _) => {
                return inputs[0];
            }
            (Op::Convert, Some(bits), _) => return self.graph.constant(ty, bits),
            _ => {}
        }
        self.graph.insert_last(self.of.preheader, op, ty, inputs, StateId::NONE)
    }

    pub fn widen(&mut self, value: Value) -> Value {
        self.add(Op::Convert, Ty::Long, &[value])
    }

    pub fn with_long(&mut self, op: Op, value: Value, constant: i64) -> Value {
        let constant = self.graph.constant(Ty::Long, constant);
        self.add(op, Ty::Long, &[value, constant])
    }

    /// Guards that `left < right` has this outcome.
    fn guard_less(&mut self, left: Value, right: Value, holds: bool, reason: Reason) {
        self.graph.insert_last(
            self.of.preheader,
            Op::Guard(Test::Less, holds, reason),
            Ty::Void,
            &[left, right],
            self.entry,
        );
    }

    fn guard_against_overflow(&mut self, counter: &Counter) {
        let step_past = counter.stride - if counter.is_inclusive { 0 } else { counter.stride.signum() };
        for (value, added) in [(counter.limit, step_past), (self.graph[counter.phi].inputs[0], counter.offset)] {
            if counter.stride > 0 {
                let most = self.graph.constant(Ty::Int, i64::from(i32::MAX) - added);
                self.guard_less(most, value, false, Reason::LoopLimit);
            } else {
                let least = self.graph.constant(Ty::Int, i64::from(i32::MIN) - added);
                self.guard_less(value, least, false, Reason::LoopLimit);
            }
        }
    }

    /// Adds `factor * value` to `sum`.
    pub fn decompose(&self, value: Value, factor: i64, phi: Value, sum: &mut Linear, depth: u32) -> Option<()> {
        let node = &self.graph[value];
        let constant = node.inputs.get(1).and_then(|&right| self.graph.bits(right));
        match (node.op, constant) {
            _ if factor.abs() > MAX_CONSTANT || depth > 4 => return None,
            _ if value == phi => sum.scale += factor,
            (Op::Const(bits), _) => sum.constant += factor * bits,
            _ if self.is_invariant(value) => sum.terms.push((value, factor)),
            (Op::Add | Op::Sub, _) => {
                self.decompose(node.inputs[0], factor, phi, sum, depth + 1)?;
                self.decompose(node.inputs[1], if node.op == Op::Add { factor } else { -factor }, phi, sum, depth + 1)?;
            }
            (Op::Mul, Some(by)) => self.decompose(node.inputs[0], factor * by, phi, sum, depth + 1)?,
            (Op::Shl, Some(by @ 0..31)) => self.decompose(node.inputs[0], factor << by, phi, sum, depth + 1)?,
            _ => return None,
        }
        Some(())
    }

    /// The counter's last value at a point before or after the test, as a long.
    fn last_value(&mut self, counter: &Counter, is_after_test: bool) -> Value {
        let (first, limit) = (self.widen(self.graph[counter.phi].inputs[0]), self.widen(counter.limit));
        let shortfall = if counter.is_inclusive { 0 } else { counter.stride.signum() };
        let mut last = self.with_long(Op::Sub, limit, counter.offset + shortfall);
        let (nearer, farther) = if counter.stride > 0 { (Op::Min, Op::Max) } else { (Op::Max, Op::Min) };
        if counter.stride.abs() > 1 {
            let span = self.add(Op::Sub, Ty::Long, &[last, first]);
            let beyond = self.with_long(Op::Rem, span, counter.stride);
            let reached = self.add(Op::Sub, Ty::Long, &[last, beyond]);
            last = self.add(nearer, Ty::Long, &[last, reached]);
        }
        if is_after_test {
            return last;
        }
        let next = self.with_long(Op::Add, last, counter.stride);
        self.add(farther, Ty::Long, &[next, first])
    }

    fn skip_to_last_trip(&mut self, counter: &Counter) -> Option<()> {
        let graph = &*self.graph;
        let is_idle = |&node: &Value| {
            node == counter.test
                || matches!(graph[node].op, Op::Goto | Op::Poll | Op::LoopEntry)
                || graph[node].op.has(Effects::PURE)
        };
        let mut nodes = self.cfg.blocks_of(self.of).iter().flat_map(|&block| &graph[block].nodes);
        nodes.all(is_idle).then_some(())?;
        let step_of = |&phi: &Value| {
            let (stepped, step) = graph.split_offset(graph[phi].inputs[1]);
            (stepped == phi && step != 0).then_some((phi, step))
        };
        let steps: Vec<_> = graph[self.of.header].phis.iter().map(step_of).collect::<Option<_>>()?;

        let (first, last) = (self.widen(graph[counter.phi].inputs[0]), self.last_value(counter, true));
        let span = self.add(Op::Sub, Ty::Long, &[last, first]);
        let trips = self.with_long(Op::Div, span, counter.stride);
        let skipped = self.with_long(Op::Max, trips, 0);
        for (phi, step) in steps {
            let (ty, mut distance) = (self.graph[phi].ty, self.with_long(Op::Mul, skipped, step));
            if ty == Ty::Int {
                distance = self.add(Op::Convert, ty, &[distance]);
            }
            self.graph[phi].inputs[0] = self.add(Op::Add, ty, &[self.graph[phi].inputs[0], distance]);
        }
        Some(())
    }

    /// Returns whether `check` is a bounds check that guards in front of the loop now stand for.
    fn replace_check(&mut self, counter: &Counter, check: Value, is_after_test: bool, reason: Reason) -> bool {
        let (Op::Guard(Test::Below, true, _), &[index, length]) = (self.graph[check].op, &self.graph[check].inputs[..])
        else {
            return false;
        };
        let mut sum = Linear::default();
        let is_linear = self.graph[index].ty == Ty::Int && self.decompose(index, 1, counter.phi, &mut sum, 0).is_some();
        if !is_linear || sum.scale == 0 || !self.is_invariant(length) {
            return false;
        }
        let first = self.graph[counter.phi].inputs[0];
        // Signed tests at the two ends also pass for most loops that make no trip.
        if index == counter.phi && counter.stride == 1 && counter.offset == 0 && !counter.is_inclusive && is_after_test
        {
            let zero = self.graph.constant(Ty::Int, 0);
            self.guard_less(first, zero, false, reason);
            self.guard_less(length, counter.limit, false, reason);
            return true;
        }
        let mut base = self.graph.constant(Ty::Long, sum.constant);
        for &(term, factor) in &sum.terms {
            let wide = self.widen(term);
            let product = self.with_long(Op::Mul, wide, factor);
            base = self.add(Op::Add, Ty::Long, &[base, product]);
        }
        let mut ends = [self.widen(first), self.last_value(counter, is_after_test)].map(|end| {
            let product = self.with_long(Op::Mul, end, sum.scale);
            self.add(Op::Add, Ty::Long, &[base, product])
        });
        if sum.scale * counter.stride < 0 {
            ends.reverse();
        }
        let (zero, length) = (self.graph.constant(Ty::Long, 0), self.widen(length));
        self.guard_less(ends[0], zero, false, reason);
        self.guard_less(ends[1], length, true, reason);
        true
    }
}
