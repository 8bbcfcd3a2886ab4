//! The message of a `NullPointerException` that the VM has thrown: what failed, and where the null came from (JEP 358).

use std::collections::BTreeMap;

use ijen_classfile::bytecode::{self, Instruction, InvokeKind};
use ijen_classfile::flow::stack_effect;
use ijen_classfile::{Code, Kind, MemberRef, descriptor, mutf8};
use ijen_runtime::{Env, Method, Obj, Result};

use super::binding::natives;
use super::stack_trace;
use crate::jdk;

/// How many steps of an expression are spelt out.
const MAX_DETAIL: u32 = 5;

natives! {
    b"java/lang/NullPointerException" => {
        b"getExtendedNPEMessage" => message,
    }
}

fn message<'s>(env: &mut Env<'s>, exception: Obj<'_>) -> Result<Option<Obj<'s>>> {
    let origin = stack_trace::origin(exception.raw(env)).filter(|_| jdk().launch.traces.explains_nulls);
    let text = origin.and_then(|origin| explain(origin.method, origin.bci));
    text.map(|text| env.new_string(text.as_str())).transpose()
}

/// What is known before an instruction.
#[derive(Clone, PartialEq, Default)]
struct State {
    /// For each operand slot, the instruction that pushed it, if that is the same on every path.
    sources: Vec<Option<u32>>,
    /// Which of the first 64 locals may have been stored to.
    written: u64,
}

struct Analysis<'a> {
    method: &'a Method,
    code: Code<'a>,
    states: BTreeMap<u32, State>,
}

fn explain(method: &Method, bci: u32) -> Option<String> {
    let code = method.code()?;
    let (image, instruction) = (code.image(), bytecode::decode(code.bytecode(), bci).0);
    let element = |kind| match kind {
        Kind::Byte => "byte/boolean",
        Kind::Reference => "object",
        kind => Kind::name(kind),
    };
    let field = |index| mutf8::to_str(image.member_ref(index).name);
    let action = match instruction {
        Instruction::ArrayLoad(kind) => format!("load from {} array", element(kind)),
        Instruction::ArrayStore(kind) => format!("store to {} array", element(kind)),
        Instruction::ArrayLength => "read the array length".into(),
        Instruction::Throw => "throw exception".into(),
        Instruction::MonitorEnter => "enter synchronized block".into(),
        Instruction::MonitorExit => "exit synchronized block".into(),
        Instruction::GetField(index) => format!("read field \"{}\"", field(index)),
        Instruction::PutField(index) => format!("assign field \"{}\"", field(index)),
        Instruction::Invoke(kind, index) if kind.has_receiver() && image.member_ref(index).name != b"<init>" => {
            format!("invoke \"{}\"", method_name(image.member_ref(index)))
        }
        _ => return None,
    };
    // Each of these instructions fails on its deepest operand.
    let (analysis, depth) = (Analysis::of(method, code), usize::from(stack_effect(&instruction, image).pops) - 1);
    let Some(cause) = analysis.describe(bci, depth, MAX_DETAIL) else { return Some(format!("Cannot {action}")) };
    let is_call = matches!(analysis.source(bci, depth), Some((_, Instruction::Invoke(..))));
    Some(format!("Cannot {action} because {}\"{cause}\" is null", if is_call { "the return value of " } else { "" }))
}

fn abbreviated(name: String) -> String {
    let short =
        name.strip_prefix("java.lang.").filter(|rest| matches!(rest.trim_end_matches("[]"), "Object" | "String"));
    short.map(Into::into).unwrap_or(name)
}

fn member_name(member: MemberRef<'_>) -> String {
    format!("{}.{}", abbreviated(mutf8::to_str(member.class_name).replace('/', ".")), mutf8::to_str(member.name))
}

fn method_name(member: MemberRef<'_>) -> String {
    let parameters: Vec<_> =
        descriptor::parameters(member.descriptor).map(descriptor::source_name).map(abbreviated).collect();
    format!("{}({})", member_name(member), parameters.join(", "))
}

impl<'a> Analysis<'a> {
    fn of(method: &'a Method, code: Code<'a>) -> Self {
        let mut states = BTreeMap::from([(0, State::default())]);
        states.extend(code.handlers().map(|it| (it.target, State { sources: vec![Some(it.target)], written: 0 })));
        let mut pending: Vec<u32> = states.keys().rev().copied().collect();
        while let Some(bci) = pending.pop() {
            let (instruction, next) = bytecode::decode(code.bytecode(), bci);
            let after = states[&bci].after(code, bci, &instruction);
            let mut flow_to = |target| {
                let merged = states.get(&target).map_or_else(|| after.clone(), |known| known.merged(&after));
                if states.insert(target, merged.clone()) != Some(merged) {
                    pending.push(target);
                }
            };
            instruction.for_each_target(&mut flow_to);
            if instruction.falls_through() {
                flow_to(next);
            }
        }
        Self { method, code, states }
    }

    /// What pushed the operand that has `depth` slots above it before `bci`.
    fn source(&self, bci: u32, depth: usize) -> Option<(u32, Instruction<'a>)> {
        let source = (*self.states.get(&bci)?.sources.iter().rev().nth(depth)?)?;
        Some((source, bytecode::decode(self.code.bytecode(), source).0))
    }

    fn describe(&self, bci: u32, depth: usize, detail: u32) -> Option<String> {
        let (source, instruction) = self.source(bci, depth).filter(|_| detail > 0)?;
        let member = |index| self.code.image().member_ref(index);
        Some(match instruction {
            Instruction::NullConst => "null".into(),
            Instruction::IntConst(value) => value.to_string(),
            Instruction::Load(Kind::Int | Kind::Reference, slot) => self.local_name(slot, source, bci),
            Instruction::ArrayLoad(Kind::Int | Kind::Reference) => {
                let (array, index) = (self.describe(source, 1, detail - 1), self.describe(source, 0, detail));
                format!("{}[{}]", array.as_deref().unwrap_or("<array>"), index.as_deref().unwrap_or("..."))
            }
            Instruction::GetStatic(index) => member_name(member(index)),
            Instruction::GetField(index) => {
                let holder = self.describe(source, 0, detail - 1).map(|holder| holder + ".").unwrap_or_default();
                holder + &mutf8::to_str(member(index).name)
            }
            Instruction::Invoke(kind, index) if kind != InvokeKind::Dynamic => method_name(member(index)),
            _ => return None,
        })
    }

    fn local_name(&self, slot: u16, loaded_at: u32, used_at: u32) -> String {
        if let Some(name) = self.code.local_name(slot, loaded_at) {
            return mutf8::to_str(name).into();
        }
        let is_unchanged = slot < 64 && self.states[&used_at].written >> slot & 1 == 0;
        let mut end = 0;
        let position = self.method.argument_kinds().position(|kind| {
            end += kind.slots();
            slot < end
        });
        match position.filter(|_| is_unchanged).map(|position| position + usize::from(self.method.is_static())) {
            Some(0) => "this".into(),
            Some(number) => format!("<parameter{number}>"),
            None => format!("<local{slot}>"),
        }
    }
}

impl State {
    fn after(&self, code: Code<'_>, bci: u32, instruction: &Instruction<'_>) -> Self {
        let Self { mut sources, mut written } = self.clone();
        match *instruction {
            Instruction::CheckCast(_) => {}
            Instruction::Stack(operation) => {
                let (pops, pushes) = operation.shuffle();
                let popped = sources.split_off(sources.len().saturating_sub(pops));
                sources.extend(pushes.iter().map(|&index| popped.get(index).copied().flatten()));
            }
            _ => {
                let effect = stack_effect(instruction, code.image());
                sources.truncate(sources.len().saturating_sub(effect.pops.into()));
                sources.extend(std::iter::repeat_n(Some(bci), effect.pushes.into()));
            }
        }
        if let Instruction::Store(kind, slot @ ..64) = *instruction {
            written |= ((1 << kind.slots()) - 1) << slot;
        }
        Self { sources, written }
    }

    fn merged(&self, other: &Self) -> Self {
        let sources = self.sources.iter().zip(&other.sources).map(|(ours, theirs)| ours.filter(|_| ours == theirs));
        Self { sources: sources.collect(), written: self.written | other.written }
    }
}
