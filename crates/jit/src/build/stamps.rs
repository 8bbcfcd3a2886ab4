//! Finding and combining stamps.

use ijen_classfile::Kind;

use super::{Builder, END, Scoped};
use crate::ClassId;
use crate::ir::*;

impl Builder<'_, '_> {
    /// What is known of `value` here.
    #[inline]
    pub fn stamp(&self, value: Value) -> Stamp {
        self.stamp_in(value, self.block)
    }

    #[inline]
    pub(super) fn stamp_in(&self, value: Value, block: BlockId) -> Stamp {
        let fact = self.refined.get(value.index()).and_then(|&first| self.innermost(&self.facts, first, block));
        fact.unwrap_or(self.graph[value].stamp)
    }

    pub fn range(&self, value: Value) -> Range {
        self.stamp(value).range()
    }

    pub fn ref_type(&self, value: Value) -> RefType {
        self.stamp(value).ref_type()
    }

    pub(super) fn refine(&mut self, value: Value, item: Stamp) {
        if self.graph.floats(value) || self.stamp(value) == item {
            return;
        }
        if self.refined.len() <= value.index() {
            self.refined.resize(self.graph.nodes.len(), END);
        }
        let older = std::mem::replace(&mut self.refined[value.index()], self.facts.len() as u32);
        self.facts.push(Scoped { block: self.block, item, older });
    }

    pub(super) fn narrow_range(&mut self, value: Value, range: Range) {
        if let Some(range) = self.range(value).intersection(range) {
            self.refine(value, Stamp::Int(range));
        }
    }

    /// Records that `value` also has this type from here on.
    pub fn narrow_type(&mut self, value: Value, new: RefType) {
        if self.stamp(value) == Stamp::Null {
            return;
        }
        let old = self.ref_type(value);
        let is_better = match (old.class, new.class) {
            (Some(old_class), Some(new_class)) if !old.is_exact => {
                // Of a class and an interface that are unrelated, the class says more about calls.
                new.is_exact
                    || self.vm.is_subtype(new_class, old_class)
                    || self.vm.class(old_class).is_interface() && !self.vm.is_subtype(old_class, new_class)
            }
            (old_class, _) => old_class.is_none(),
        };
        let is_non_null = old.is_non_null || new.is_non_null;
        self.refine(value, Stamp::Ref(RefType { is_non_null, ..if is_better { new } else { old } }));
    }

    /// The type of what is null or an instance of `class`.
    pub fn instance_of(&self, class: Option<ClassId>) -> RefType {
        RefType { class, is_exact: class.is_some_and(|class| self.vm.class(class).is_leaf), is_non_null: false }
    }

    /// The stamp of a value of this field descriptor, as `context` understands it.
    pub fn declared(&self, context: ClassId, descriptor: &[u8]) -> Stamp {
        match Kind::of(descriptor) {
            Kind::Reference => Stamp::Ref(self.instance_of(self.vm.declared_class(context, descriptor))),
            _ => Stamp::Any,
        }
    }

    /// The stamp of a value that has one of two.
    pub fn either(&self, a: Stamp, b: Stamp) -> Stamp {
        match (a, b) {
            _ if a == b => a,
            (Stamp::Int(a), Stamp::Int(b)) => Stamp::Int(a.union(b)),
            (Stamp::Ref(other), Stamp::Null) | (Stamp::Null, Stamp::Ref(other)) => {
                Stamp::Ref(RefType { is_non_null: false, ..other })
            }
            (Stamp::Ref(a), Stamp::Ref(b)) => Stamp::Ref(RefType {
                class: a.class.zip(b.class).and_then(|(a, b)| self.common_supertype(a, b)),
                is_exact: a.is_exact && b.is_exact && a.class == b.class,
                is_non_null: a.is_non_null && b.is_non_null,
            }),
            _ => Stamp::Any,
        }
    }

    fn common_supertype(&self, a: ClassId, b: ClassId) -> Option<ClassId> {
        if self.vm.is_subtype(a, b) {
            return Some(b);
        }
        let mut ancestors = std::iter::successors(Some(a), |&class| self.vm.class(class).superclass);
        ancestors.find(|&ancestor| self.vm.is_subtype(b, ancestor))
    }

    /// The stamp of a pure operation's result.
    pub(super) fn infer(&self, op: Op, ty: Ty, inputs: &[Value]) -> Stamp {
        if let Op::Select(_) = op {
            return self.either(self.stamp(inputs[0]), self.stamp(inputs[1]));
        }
        if ty != Ty::Int {
            return Stamp::Any;
        }
        let (a, b) = (self.range(inputs[0]), inputs.get(1).map_or(Range::ALL, |&input| self.range(input)));
        let ((a_low, a_high), (b_low, b_high)) = (a.wide(), b.wide());
        let shift = (b.low == b.high).then_some(b.low & 31);
        Stamp::Int(match (op, shift) {
            (Op::Add, _) => Range::of_wide(a_low + b_low, a_high + b_high),
            (Op::Sub, _) => Range::of_wide(a_low - b_high, a_high - b_low),
            (Op::Mul, _) if a.low >= 0 && b.low >= 0 => Range::of_wide(a_low * b_low, a_high * b_high),
            (Op::And, _) if a.low >= 0 || b.low >= 0 => {
                let bound = |range: Range| if range.low >= 0 { range.high } else { i32::MAX };
                Range::new(0, bound(a).min(bound(b)))
            }
            (Op::Or | Op::Xor, _) if a.low >= 0 && b.low >= 0 => {
                Range::new(0, (((a.high | b.high) as u32 + 1).next_power_of_two() - 1) as i32)
            }
            (Op::Shl, Some(count)) => Range::of_wide(a_low << count, a_high << count),
            (Op::Shr, Some(count)) => Range::new(a.low >> count, a.high >> count),
            (Op::Ushr, Some(count)) if a.low >= 0 => Range::new(a.low >> count, a.high >> count),
            (Op::Ushr, Some(count)) => Range::of_wide(0, i64::from(u32::MAX >> count)),
            (Op::Shr | Op::Ushr, _) if a.low >= 0 => Range::new(0, a.high),
            (Op::Rem, _) if a.low >= 0 && b.low >= 0 => Range::new(0, a.high.min(b.high.max(1) - 1)),
            (Op::Min, _) => Range::new(a.low.min(b.low), a.high.min(b.high)),
            (Op::Max, _) => Range::new(a.low.max(b.low), a.high.max(b.high)),
            (Op::Narrow(kind), _) => Range::of_kind(kind),
            (Op::Compare(_), _) => Range::new(-1, 1),
            (Op::BitCount | Op::LeadingZeros | Op::TrailingZeros, _) => Range::new(0, 64),
            (Op::Length, _) => Range::new(0, i32::MAX - 2),
            _ => Range::ALL,
        })
    }
}
