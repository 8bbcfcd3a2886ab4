//! The graph as text, for tests and debugging.

use std::fmt::{Display, Formatter, Result};

use super::{Cfg, Graph, Op, Ty, Value};

impl Graph {
    fn write_values(&self, f: &mut Formatter<'_>, values: &[Value]) -> Result {
        for &value in values {
            match value.get().map(|value| (self[value].op, self[value].ty)) {
                Some((Op::Const(_), Ty::Ref)) => write!(f, " null")?,
                Some((Op::Const(bits), Ty::Float)) => write!(f, " {:?}", f32::from_bits(bits as u32))?,
                Some((Op::Const(bits), Ty::Double)) => write!(f, " {:?}", f64::from_bits(bits as u64))?,
                Some((Op::Const(bits), _)) => write!(f, " {bits}")?,
                Some((Op::Virtual(..), _)) => write!(f, " virtual:{value:?}")?,
                Some((Op::Object(id), _)) => write!(f, " object:{}", id.0)?,
                Some((Op::Class(id), _)) => write!(f, " class:{}", id.0)?,
                Some((Op::Method(id), _)) => write!(f, " method:{}", id.0)?,
                _ => write!(f, " {value:?}")?,
            }
        }
        Ok(())
    }
}

/// The alternate form shows frame states.
impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let cfg = Cfg::new(self);
        for &id in &cfg.order {
            let block = &self[id];
            writeln!(f, "{id:?}: from {:?}, frequency {:.2}", block.predecessors, cfg.frequency(id))?;
            for &value in block.phis.iter().chain(&block.nodes) {
                let node = &self[value];
                match node.ty {
                    Ty::Void => write!(f, "    {:?}", node.op)?,
                    ty => write!(f, "    {value:?}: {ty:?} = {:?}", node.op)?,
                }
                self.write_values(f, &node.inputs)?;
                if value == block.terminator() && !block.successors.is_empty() {
                    write!(f, " -> {:?}", block.successors)?;
                }
                for frame in self.frames(node.state).take(if f.alternate() { usize::MAX } else { 0 }) {
                    write!(f, " | m{}@{}", self[frame].method.0, self[frame].bci)?;
                    self.write_values(f, self.slots(frame))?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
