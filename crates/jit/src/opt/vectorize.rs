//! Runs most trips of a simple counted loop several at a time.
//!
//! The loop must be one path of element accesses at the counter plus an invariant, and of arithmetic on them. A kernel
//! in front of it does whole vectors of trips; the loop itself then starts later, and does the rest. The kernel has no
//! safepoint, so it works with plain addresses. No later pass may move or merge the nodes that compute them.

use hashbrown::HashMap;
use ijen_abi::object::{ARRAY_ELEMENTS, REFERENCE_SHIFT};
use ijen_classfile::Kind;

use super::counted::{Context, Counter, Linear};
use crate::ir::*;

/// What the back end can give to one node.
const MAX_INPUTS: usize = 8;
const MAX_REGISTERS: u8 = 10;
const MAX_FLOAT_INPUTS: usize = 4;

struct Stream {
    array: Value,
    index: Linear,
    kind: Kind,
    is_written: bool,
}

enum Input {
    Stream(Stream),
    Invariant(Value),
}

/// A phi that sums up one value from each trip.
#[derive(Clone, Copy)]
struct Reduction {
    phi: Value,
    op: Op,
    term: Value,
}

struct Planner<'c, 'a> {
    context: &'c Context<'a>,
    counter: &'c Counter,
    kernel: Kernel,
    /// After the first, which is the number of trips.
    inputs: Vec<Input>,
    registers: HashMap<Value, u8>,
}

pub fn vectorize(graph: &mut Graph, cfg: &Cfg, of: &Loop) -> Option<()> {
    let mut context = Context { graph, cfg, of, entry: StateId::NONE };
    let counter = context.find_counter().filter(|counter| counter.stride == 1 && of.is_innermost)?;
    let graph = &*context.graph;
    let body: Vec<_> = cfg.blocks_of(of).iter().flat_map(|&block| &graph[block].nodes).copied().collect();
    let is_simple = |&node: &Value| match graph[node].op {
        Op::Load(address, _) | Op::Store(address, ..) => address == Address::Element,
        op => node == counter.test || op == Op::Goto || op.has(Effects::PURE),
    };
    body.iter().all(is_simple).then_some(())?;
    let others: Vec<_> = graph[of.header].phis.iter().filter(|&&phi| phi != counter.phi).collect();
    let reduction = match others[..] {
        [] => None,
        [&phi] => Some(find_reduction(graph, phi)?),
        _ => return None,
    };

    let stored = body
        .iter()
        .filter_map(|&node| if let Op::Store(_, kind, _) = graph[node].op { Some(kind.size()) } else { None });
    let mut sizes = stored.chain(reduction.map(|reduction| size_of_type(graph[reduction.phi].ty)));
    let lane_size = sizes.next().filter(|&first| sizes.all(|size| size == first))?;
    if cfg.frequency(of.header) < (VECTOR_SIZE / lane_size) as f64 * cfg.frequency(of.preheader) {
        return None;
    }
    let kernel = Kernel { lane_size, ..Kernel::default() };
    let mut planner =
        Planner { context: &context, counter: &counter, kernel, inputs: Vec::new(), registers: HashMap::new() };
    planner.plan(&body, reduction)?;
    let Planner { kernel, inputs, .. } = planner;
    let conflicts = find_conflicts(&inputs)?;
    context.insert_kernel(&counter, kernel, &inputs, &conflicts, reduction);
    Some(())
}

fn size_of_type(ty: Ty) -> usize {
    if ty.is_wide() { 8 } else { 4 }
}

fn find_reduction(graph: &Graph, phi: Value) -> Option<Reduction> {
    let Node { op, ty, ref inputs, .. } = graph[graph[phi].inputs[1]];
    // Floating-point sums depend on their order.
    let is_associative =
        matches!(op, Op::Add | Op::And | Op::Or | Op::Xor) || matches!(op, Op::Min | Op::Max) && ty == Ty::Int;
    let position = inputs.iter().position(|&input| input == phi).filter(|_| is_associative && !ty.is_float())?;
    Some(Reduction { phi, op, term: inputs[1 - position] })
}

/// The pairs of arrays that must differ, because one trip could read or write what another writes.
fn find_conflicts(inputs: &[Input]) -> Option<Vec<[Value; 2]>> {
    let streams: Vec<_> =
        inputs.iter().filter_map(|input| if let Input::Stream(stream) = input { Some(stream) } else { None }).collect();
    let pairs = streams.iter().enumerate().flat_map(|(position, a)| streams[..position].iter().map(move |b| (a, b)));
    let conflicts = pairs.filter(|(a, b)| a.kind == b.kind && (a.is_written || b.is_written) && a.index != b.index);
    conflicts.map(|(a, b)| (a.array != b.array).then_some([a.array, b.array])).collect()
}

impl Planner<'_, '_> {
    fn plan(&mut self, body: &[Value], reduction: Option<Reduction>) -> Option<()> {
        let graph = &*self.context.graph;
        let mut needed: Vec<_> = reduction.iter().map(|reduction| reduction.term).collect();
        for &value in body.iter().rev() {
            match graph[value].op {
                Op::Store(..) => needed.extend([value, graph[value].inputs[2]]),
                Op::Load(..) => {}
                _ if needed.contains(&value) => needed.extend(&graph[value].inputs),
                _ => {}
            }
        }
        // In their own order, since a load may follow a store to the same element.
        for &value in body.iter().filter(|value| needed.contains(value)) {
            self.translate(value)?;
        }
        if let Some(Reduction { phi, op, term }) = reduction {
            let (right, sum) = (self.operand(term)?, self.broadcast(phi)?);
            self.kernel.steps.push(KernelStep::Arithmetic { dst: sum, op, ty: graph[phi].ty, left: sum, right });
            self.kernel.reduction = Some((op, sum));
        }
        let is_float = |input: &&Input| matches!(input, &&Input::Invariant(value) if graph[value].ty.is_float());
        let fits = self.inputs.len() < MAX_INPUTS && self.inputs.iter().filter(is_float).count() <= MAX_FLOAT_INPUTS;
        (fits && self.inputs.iter().any(|input| matches!(input, Input::Stream(_)))).then_some(())
    }

    fn new_register(&mut self) -> Option<u8> {
        self.kernel.registers += 1;
        (self.kernel.registers <= MAX_REGISTERS).then_some(self.kernel.registers - 1)
    }

    /// Whether a lane can hold a value of this type. A narrow lane holds just the low bits of an int.
    fn fits_lane(&self, ty: Ty) -> bool {
        ty != Ty::Ref && (size_of_type(ty) == self.kernel.lane_size || ty == Ty::Int && self.kernel.lane_size < 4)
    }

    fn broadcast(&mut self, value: Value) -> Option<u8> {
        let dst = self.new_register().filter(|_| self.fits_lane(self.context.graph[value].ty))?;
        self.inputs.push(Input::Invariant(value));
        self.kernel.steps.push(KernelStep::Broadcast { dst, input: self.inputs.len() });
        Some(dst)
    }

    fn operand(&mut self, value: Value) -> Option<u8> {
        if !self.registers.contains_key(&value) && self.context.is_invariant(value) {
            let register = self.broadcast(value)?;
            self.registers.insert(value, register);
        }
        self.registers.get(&value).copied()
    }

    /// The input that has the address of the first element that `access` reaches.
    fn stream(&mut self, access: &Node, kind: Kind) -> Option<usize> {
        let (array, mut index, is_written) = (access.inputs[0], Linear::default(), access.ty == Ty::Void);
        self.context.decompose(access.inputs[1], 1, self.counter.phi, &mut index, 0)?;
        if index.scale != 1 || kind.is_reference() || !self.context.is_invariant(array) {
            return None;
        }
        for (position, input) in self.inputs.iter_mut().enumerate() {
            if let Input::Stream(stream) = input
                && (stream.array, &stream.index) == (array, &index)
            {
                stream.is_written |= is_written;
                return Some(position + 1);
            }
        }
        self.inputs.push(Input::Stream(Stream { array, index, kind, is_written }));
        Some(self.inputs.len())
    }

    fn translate(&mut self, value: Value) -> Option<()> {
        let graph = &*self.context.graph;
        let (node, lane_size) = (&graph[value], self.kernel.lane_size);
        let (op, ty, first) = (node.op, node.ty, node.inputs[0]);
        let step = match op {
            Op::Store(_, kind, _) => {
                KernelStep::Store { src: self.operand(node.inputs[2])?, input: self.stream(node, kind)? }
            }
            Op::Load(_, kind) if kind.size() == lane_size || kind.size() < lane_size && ty == Ty::Int => {
                KernelStep::Load { input: self.stream(node, kind)?, kind, dst: self.new_register()? }
            }
            _ if !self.fits_lane(ty) => return None,
            // The lane already has just these bits, or the load has extended them.
            Op::Narrow(kind) if kind.size() >= lane_size => return self.alias(value, first),
            Op::Convert if ty == Ty::Long && matches!(graph[first].op, Op::Load(..)) && graph[first].ty == Ty::Int => {
                return self.alias(value, first);
            }
            Op::Shl | Op::Shr | Op::Ushr if lane_size == 4 || lane_size == 8 && op != Op::Shr => {
                let count = graph.bits(node.inputs[1])? as u8;
                KernelStep::Shift { src: self.operand(first)?, op, count, dst: self.new_register()? }
            }
            _ => {
                let exists = match op {
                    Op::Add | Op::Sub | Op::And | Op::Or | Op::Xor => true,
                    Op::Mul => ty.is_float() || matches!(lane_size, 2 | 4),
                    Op::Div | Op::Sqrt => ty.is_float(),
                    Op::Min | Op::Max => lane_size == 4 && ty == Ty::Int,
                    _ => false,
                };
                let last = *node.inputs.last().filter(|_| exists)?;
                KernelStep::Arithmetic {
                    left: self.operand(first)?,
                    right: self.operand(last)?,
                    op,
                    ty,
                    dst: self.new_register()?,
                }
            }
        };
        if ty != Ty::Void {
            self.registers.insert(value, self.kernel.registers - 1);
        }
        self.kernel.steps.push(step);
        Some(())
    }

    fn alias(&mut self, value: Value, same: Value) -> Option<()> {
        let register = self.operand(same)?;
        self.registers.insert(value, register);
        Some(())
    }
}

impl Context<'_> {
    /// How many trips the kernel makes, as a long.
    fn vector_trips(&mut self, counter: &Counter, lanes: usize, conflicts: &[[Value; 2]]) -> Value {
        let (first, limit) = (self.widen(self.graph[counter.phi].inputs[0]), self.widen(counter.limit));
        let (end, zero) = (self.with_long(Op::Sub, limit, counter.offset), self.graph.constant(Ty::Long, 0));
        let span = self.add(Op::Sub, Ty::Long, &[end, first]);
        let span = self.add(Op::Max, Ty::Long, &[span, zero]);
        let whole = self.with_long(Op::And, span, -(lanes as i64));
        conflicts.iter().fold(whole, |trips, &[a, b]| self.add(Op::Select(Test::Equal), Ty::Long, &[zero, trips, a, b]))
    }

    fn first_address(&mut self, counter: &Counter, stream: &Stream) -> Value {
        // In 32 bits, as the loop computes it.
        let mut index = self.graph[counter.phi].inputs[0];
        let constant = self.graph.constant(Ty::Int, stream.index.constant);
        for &(term, factor) in stream.index.terms.iter().chain(&[(constant, 1)]) {
            let factor = self.graph.constant(Ty::Int, factor);
            let product = self.add(Op::Mul, Ty::Int, &[term, factor]);
            index = self.add(Op::Add, Ty::Int, &[index, product]);
        }
        let [start, offset] =
            [(stream.array, REFERENCE_SHIFT), (index, stream.kind.size().ilog2())].map(|(value, shift)| {
                let (wide, shift) = (self.widen(value), self.graph.constant(Ty::Int, shift.into()));
                self.add(Op::Shl, Ty::Long, &[wide, shift])
            });
        let sum = self.add(Op::Add, Ty::Long, &[start, offset]);
        self.with_long(Op::Add, sum, ARRAY_ELEMENTS.into())
    }

    fn insert_kernel(
        &mut self,
        counter: &Counter,
        kernel: Kernel,
        inputs: &[Input],
        conflicts: &[[Value; 2]],
        reduction: Option<Reduction>,
    ) {
        let trips = self.vector_trips(counter, VECTOR_SIZE / kernel.lane_size, conflicts);
        let mut values = vec![trips];
        for input in inputs {
            values.push(match (input, reduction) {
                (Input::Stream(stream), _) => self.first_address(counter, stream),
                // Each lane starts with a value that changes nothing when it is combined with the initial one.
                (&Input::Invariant(value), Some(Reduction { phi, op, .. })) if value == phi => match op {
                    Op::Add | Op::Xor => self.graph.constant(self.graph[phi].ty, 0),
                    _ => self.graph[phi].inputs[0],
                },
                (&Input::Invariant(value), _) => value,
            });
        }
        self.graph.kernels.push(kernel);
        let ty = reduction.map_or(Ty::Void, |reduction| self.graph[reduction.phi].ty);
        let result = self.add(Op::Kernel(self.graph.kernels.len() as u32 - 1), ty, &values);
        let done = self.add(Op::Convert, Ty::Int, &[trips]);
        for (phi, op, value) in reduction.map(|reduction| (reduction.phi, reduction.op, result)).into_iter().chain([(
            counter.phi,
            Op::Add,
            done,
        )]) {
            self.graph[phi].inputs[0] = self.add(op, self.graph[phi].ty, &[value, self.graph[phi].inputs[0]]);
        }
    }
}
