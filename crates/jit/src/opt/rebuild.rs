//! Feeds a graph through the builder again, so that it profits from what other passes and the loops' effects reveal.

use super::writes_of;
use crate::Vm;
use crate::build::{Builder, Condition, Dead, Knowledge, Path};
use crate::ir::*;

struct Rebuilder<'a, 'vm> {
    old: &'a Graph,
    b: Builder<'a, 'vm>,
    values: Vec<Value>,
    states: Vec<StateId>,
    /// For each old block, the paths to it, each with the old predecessor that it stands for.
    arriving: Vec<Vec<(BlockId, Path)>>,
    /// For each old loop header, the new one.
    headers: Vec<BlockId>,
}

pub fn rebuild(old: &Graph, vm: &dyn Vm<'_>, knowledge: &mut Knowledge) -> Graph {
    let cfg = Cfg::new(old);
    let mut rebuilder = Rebuilder {
        old,
        b: Builder::new(vm, knowledge, old.nodes.len()),
        values: vec![Value::NONE; old.nodes.len()],
        states: vec![StateId::NONE; old.states.len()],
        arriving: old.blocks.iter().map(|_| Vec::new()).collect(),
        headers: vec![BlockId::NONE; old.blocks.len()],
    };
    rebuilder.b.graph.tables.clone_from(&old.tables);
    for &block in &cfg.order {
        if block == ENTRY || rebuilder.enter(block, &cfg).is_ok() {
            let (Ok(()) | Err(Dead)) = old[block].nodes.iter().try_for_each(|&node| rebuilder.copy(node));
        }
    }
    rebuilder.b.graph
}

impl Rebuilder<'_, '_> {
    fn value(&mut self, old: Value) -> Value {
        if old == Value::NONE {
            return old;
        }
        if self.values[old.index()] == Value::NONE {
            let Node { op, ty, stamp, .. } = self.old[old];
            self.values[old.index()] = match op {
                Op::Virtual(..) => self.b.graph.add(op, ty, &[], StateId::NONE, BlockId::NONE),
                _ if op.has(Effects::FLOATS) => self.b.graph.floating(op, ty, || stamp),
                _ => unreachable!("{old:?} is used before it is defined"),
            };
        }
        self.values[old.index()]
    }

    fn state(&mut self, id: StateId) -> StateId {
        if id == StateId::NONE {
            return id;
        }
        if self.states[id.index()] == StateId::NONE {
            let mut state = self.old[id].clone();
            state.caller = self.state(state.caller);
            let start = self.b.graph.state_values.len() as u32;
            for &slot in self.old.slots(id) {
                let value = self.value(slot);
                self.b.graph.state_values.push(value);
            }
            state.slots = start..self.b.graph.state_values.len() as u32;
            for object in &mut state.objects {
                object.object = self.value(object.object);
                object.fields.iter_mut().for_each(|field| field.value = self.value(field.value));
            }
            self.states[id.index()] = self.b.graph.add_state(state);
        }
        self.states[id.index()]
    }

    fn enter(&mut self, block: BlockId, cfg: &Cfg) -> Result<(), Dead> {
        let old = self.old;
        let position = |from| old[block].predecessors.iter().position(|&p| p == from).expect("a predecessor");
        let (positions, paths): (Vec<_>, Vec<_>) =
            self.arriving[block.index()].drain(..).map(|(from, path)| (position(from), path)).unzip();
        self.b.merge(paths)?;
        let headed = cfg.loop_headed_by(block);
        if let Some(headed) = headed {
            self.headers[block.index()] = self.b.begin_loop(&writes_of(old, cfg.blocks_of(headed)));
        }
        for &phi in &old[block].phis {
            let inputs: Inputs = positions.iter().map(|&position| self.value(old[phi].inputs[position])).collect();
            self.values[phi.index()] = if headed.is_some() {
                let new = self.b.loop_phi(inputs[0]);
                self.b.with_stamp(new, self.loop_stamp(phi))
            } else {
                self.b.phi(&inputs)
            };
        }
        Ok(())
    }

    /// A reference that goes round a loop is one of the values that feed its phis.
    fn loop_stamp(&self, phi: Value) -> Stamp {
        const MAX_SOURCES: usize = 16;
        let old = self.old;
        let (mut sources, mut position) = (Inputs::from_slice(&[phi]), 0);
        while let Some(&source) = sources.get(position) {
            if old[phi].ty != Ty::Ref || position == MAX_SOURCES {
                return old[phi].stamp;
            }
            for &input in old[source].inputs.iter().filter(|_| old[source].op == Op::Phi) {
                sources.extend((!sources.contains(&input)).then_some(input));
            }
            position += 1;
        }
        let stamps =
            sources.iter().map(|&source| &old[source]).filter(|node| node.op != Op::Phi).map(|node| node.stamp);
        stamps.reduce(|a, b| self.b.either(a, b)).unwrap_or_default()
    }

    fn goto(&mut self, from: BlockId, to: BlockId) {
        let Some(header) = self.headers[to.index()].get() else {
            return self.arriving[to.index()].push((from, self.b.suspend()));
        };
        let values: Vec<_> = self.old[to].phis.iter().map(|&phi| self.value(self.old[phi].inputs[1])).collect();
        self.b.close_loop(header, &values);
    }

    fn copy(&mut self, value: Value) -> Result<(), Dead> {
        let old = self.old;
        let node = &old[value];
        let inputs: Inputs = node.inputs.iter().map(|&input| self.value(input)).collect();
        let state = self.state(node.state);
        let b = &mut self.b;
        self.values[value.index()] = match node.op {
            Op::Select(test) => b.select(Condition::of(test, &inputs[2..]), inputs[0], inputs[1]),
            Op::Load(address, kind) => b.load(address, kind, &inputs),
            Op::New(_) | Op::NewArray(..) | Op::NewMultiArray(_) => b.allocate(node.op, &inputs, state),
            Op::Store(address, kind, _) => {
                b.store(address, kind, &inputs[..inputs.len() - 1], inputs[inputs.len() - 1]);
                Value::NONE
            }
            Op::Guard(test, holds, reason) => {
                return b.guard(Condition::of(test, &inputs).is(holds), reason, |_| state);
            }
            Op::LinkGuard(class) => {
                b.link_guard(class, |_| state);
                Value::NONE
            }
            op if op.has(Effects::ENDS_BLOCK) => return Err(self.end(node, &inputs, state)),
            op if op.has(Effects::PURE) => b.pure(op, node.ty, &inputs),
            op => {
                let new = b.append(op, node.ty, &inputs, state);
                b.with_stamp(new, node.stamp)
            }
        };
        Ok(())
    }

    fn end(&mut self, node: &Node, inputs: &[Value], state: StateId) -> Dead {
        let old = self.old;
        let successors = &old[node.block].successors;
        let paths: Vec<Option<Path>> = match node.op {
            Op::Goto => {
                self.goto(node.block, successors[0]);
                return Dead;
            }
            Op::Branch(test) => self.b.branch(Condition::of(test, inputs), old[successors[0]].probability).into(),
            Op::Switch(_) | Op::Catch => {
                let probabilities: Vec<_> = successors.iter().map(|&successor| old[successor].probability).collect();
                self.b.fork(node.op, inputs, &probabilities).into_iter().map(Some).collect()
            }
            op => return self.b.end(op, inputs, state),
        };
        for (&successor, path) in successors.iter().zip(paths) {
            self.arriving[successor.index()].extend(path.map(|path| (node.block, path)));
        }
        Dead
    }
}
