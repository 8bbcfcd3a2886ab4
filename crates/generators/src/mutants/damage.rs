//! Small changes to a class file, each aimed at one of its structures.

use std::mem::discriminant;

use fastrand::Rng;
use ijen_classfile::bytecode::{Instruction, InvokeKind, Opcode};
use ijen_classfile::{Checks, ClassImage, Code, Constant, mutf8, parse};

use super::Mutant;
use crate::pick;

const MAJOR_VERSION: usize = 6;

pub(super) fn apply(random: &mut Rng, mut original: Vec<u8>) -> Mutant {
    // Old versions take the other verifier, and version 50 can take both.
    if random.bool() {
        let mut older = original.clone();
        older[MAJOR_VERSION + 1] = *pick(random, &[45, 48, 49, 49, 49, 49, 50, 50, 51, 52]);
        if can_hold(&older) {
            original = older;
        }
    }
    let index = parse(&original, Checks::Trusted).expect("the original is well formed");
    let image = ClassImage::new(&original, &index);
    let mut damage = Damage { random, image, bytes: original.clone() };
    let bodies: Vec<_> = image.methods().filter_map(|method| method.code()).collect();
    let is_local = !bodies.is_empty() && damage.random.u32(..10) < 6;
    let mut steps = vec![];
    if is_local {
        let pair = [*pick(damage.random, &bodies), *pick(damage.random, &bodies)];
        let code = std::cmp::max_by_key(pair[0], pair[1], |code| code.bytecode().len());
        for _ in 0..*pick(damage.random, &[1, 1, 1, 1, 2, 3]) {
            steps.push(damage.method(code));
        }
    } else {
        steps.push(damage.class());
    }
    Mutant {
        name: mutf8::to_str(image.name()).replace('/', "."),
        bytes: damage.bytes,
        description: format!("version {}: {}", image.version().major, steps.join(", ")),
        is_local,
    }
}

/// Whether a class is still legal in the version that it now claims.
fn can_hold(class: &[u8]) -> bool {
    parse(class, Checks::Full { preview: false }).is_ok_and(|index| {
        let image = ClassImage::new(class, &index);
        let mut instructions = image.methods().filter_map(|method| method.code()).flat_map(Code::instructions);
        instructions.all(|(_, instruction)| match instruction {
            Instruction::Ldc(index) if image.version().major < 49 => {
                !matches!(image.constant(index), Constant::Class(_))
            }
            Instruction::Invoke(InvokeKind::Static | InvokeKind::Special, index) => {
                image.version().major >= 52 || !image.member_ref(index).is_interface
            }
            Instruction::Jsr(_) => image.version().major < 51,
            _ => true,
        })
    })
}

struct Damage<'a> {
    random: &'a mut Rng,
    /// The original, in which the places to damage are found.
    image: ClassImage<'a>,
    bytes: Vec<u8>,
}

impl<'a> Damage<'a> {
    fn offset(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.image.bytes().as_ptr().addr()
    }

    fn get(&self, at: usize) -> u16 {
        u16::from_be_bytes([self.bytes[at], self.bytes[at + 1]])
    }

    fn set(&mut self, at: usize, value: u16) {
        self.bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
    }

    fn nudge(&mut self, at: usize) {
        let old = self.bytes[at];
        let (small, any, bit) = (self.random.u8(..10), self.random.u8(..), 1 << self.random.u8(..8));
        self.bytes[at] = *pick(self.random, &[old.wrapping_add(1), old.wrapping_sub(1), small, any, old ^ bit]);
    }

    fn nudge_within(&mut self, part: &[u8]) {
        let at = self.offset(part) + self.random.usize(..part.len().max(1));
        self.nudge(at.min(self.bytes.len() - 1));
    }

    fn any_index(&mut self) -> u16 {
        self.random.u16(..=self.image.constant_count())
    }

    /// Points a pool index at another entry, usually one of the same kind.
    fn redirect(&mut self, at: usize) {
        let (image, old) = (self.image, self.image.constant(self.get(at)));
        let alike: Vec<_> = (0..image.constant_count())
            .filter(|&index| discriminant(&image.constant(index)) == discriminant(&old))
            .collect();
        let index = if self.random.u32(..6) == 0 { self.any_index() } else { *pick(self.random, &alike) };
        self.set(at, index);
    }

    fn method(&mut self, code: Code<'a>) -> &'static str {
        let start = self.offset(code.bytecode());
        let instructions: Vec<_> = code.instructions().collect();
        let position = self.random.usize(..instructions.len());
        let bounds = |position: usize| {
            start + instructions.get(position).map_or(code.bytecode().len(), |found| found.0 as usize)
        };
        let (at, next, (bci, instruction)) = (bounds(position), bounds(position + 1), instructions[position]);
        let other = pick(self.random, &instructions).0 as u16;
        match (self.random.u32(..20), code.stack_map_table()) {
            (0, _) => {
                let at = start - *pick(self.random, &[6, 8]);
                self.set(at, self.get(at).wrapping_sub(1));
                "limit"
            }
            (1..3, _) if code.handlers().len() > 0 => {
                let row = start + code.bytecode().len() + 2 + 8 * self.random.usize(..code.handlers().len());
                match self.random.usize(..5) {
                    column @ 0..3 => self.set(row + 2 * column, other),
                    3 => self.redirect(row + 6),
                    _ => self.nudge_within(&self.image.bytes()[row..row + 8]),
                }
                "handler"
            }
            (3..6, Some(table)) if self.image.version().major >= 50 => {
                let at = self.offset(table) + self.random.usize(..table.len() - 1);
                let is_class =
                    self.bytes[at - 1] == 7 && matches!(self.image.constant(self.get(at)), Constant::Class(_));
                if is_class {
                    self.redirect(at)
                } else {
                    self.nudge_within(table)
                }
                "stack map"
            }
            (6, _) => {
                self.nudge_within(code.bytecode());
                "byte of code"
            }
            (7, _) => {
                self.bytes[at..next].fill(Opcode::Nop as u8);
                "deletion"
            }
            (8, _) => {
                self.bytes[at..bounds(position + 2)].rotate_left(next - at);
                "exchange"
            }
            (9..11, _) => {
                let alike: Vec<_> =
                    (0..instructions.len()).filter(|&from| bounds(from + 1) - bounds(from) == next - at).collect();
                let from = bounds(*pick(self.random, &alike));
                self.bytes.copy_within(from..from + next - at, at);
                "copy"
            }
            (11..13, _) => {
                let alike: Vec<_> =
                    Opcode::ALL.into_iter().filter(|opcode| opcode.length() == Some((next - at) as u32)).collect();
                self.bytes[at] = alike.get(self.random.usize(..alike.len().max(1))).map_or(0, |&opcode| opcode as u8);
                "opcode"
            }
            _ => {
                match instruction {
                    Instruction::If(..) | Instruction::Goto(_) | Instruction::Jsr(_) => {
                        self.set(at + 1, other.wrapping_sub(bci as u16))
                    }
                    _ if next - at == 1 => self.bytes[at] = self.bytes[at].wrapping_add_signed(self.random.i8(-3..4)),
                    Instruction::Switch(_) | Instruction::Increment { .. } => {
                        self.nudge_within(&self.image.bytes()[at + 1..next])
                    }
                    _ if next - at == 2 => self.nudge(at + 1),
                    _ => self.redirect(at + 1),
                }
                "operand"
            }
        }
    }

    fn class(&mut self) -> &'static str {
        let image = self.image;
        let members: Vec<_> =
            image.fields().map(|field| field.offset()).chain(image.methods().map(|method| method.offset())).collect();
        let header = *pick(self.random, &[&members[..], &[image.header_offset()]].concat());
        let entry = self.random.u16(1..image.constant_count());
        match (self.random.u32(..20), image.constant(entry), image.constant_offset(entry)) {
            (0, ..) => {
                let (major, minor) = (self.random.u16(43..72), *pick(self.random, &[0, 0, 0, 0, 2, 3, 0xffff]));
                self.set(MAJOR_VERSION, major);
                self.set(MAJOR_VERSION - 2, minor);
                "version"
            }
            (1..4, ..) => {
                let bits = 1 << self.random.u16(..16) | u16::from(self.random.bool()) << self.random.u16(..12);
                self.set(header, self.get(header) ^ bits);
                "flags"
            }
            (4..6, ..) => {
                let item = self.random.usize(1..3);
                self.redirect(header + 2 * item);
                "declaration"
            }
            (6..11, Constant::Utf8(text @ [_, ..]), _) => {
                let at = self.offset(text) + self.random.usize(..text.len());
                self.bytes[at] = *pick(self.random, b"/;.[()<>LIJVZ$-x1 \0\x80\xc0");
                "text"
            }
            (6..8, _, Some(at)) => {
                self.bytes[at] = self.random.u8(..22);
                "tag"
            }
            (8..11, constant, Some(at)) => {
                let has_two_links =
                    !matches!(constant, Constant::Class(_) | Constant::String(_) | Constant::MethodType(_));
                match constant {
                    Constant::MethodHandle { .. } if self.random.bool() => self.nudge(at + 1),
                    Constant::MethodHandle { .. } => self.redirect(at + 2),
                    _ if has_two_links && self.random.bool() => self.redirect(at + 3),
                    _ => self.redirect(at + 1),
                }
                "link"
            }
            (11..16, ..) => self.attribute(),
            (16..18, ..) => self.extra_attribute(),
            (18, ..) => {
                let length =
                    if self.random.bool() { self.bytes.len() + 1 } else { self.random.usize(..self.bytes.len()) };
                self.bytes.resize(length, 0);
                "length"
            }
            _ => {
                self.nudge_within(image.bytes());
                "any byte"
            }
        }
    }

    /// Copies an attribute to the front of the table of the class or of a member.
    fn extra_attribute(&mut self) -> &'static str {
        let image = self.image;
        let mut tables = vec![image.attributes()];
        tables.extend(
            image.fields().map(|field| field.attributes()).chain(image.methods().map(|method| method.attributes())),
        );
        let mut tables: Vec<Vec<_>> = tables.into_iter().map(|table| table.map(|(_, body)| body).collect()).collect();
        tables.retain(|table| !table.is_empty());
        if tables.is_empty() {
            return "nothing";
        }
        let to = if self.random.u32(..3) == 0 { &tables[0] } else { pick(self.random, &tables) };
        let from = if self.random.bool() { to } else { pick(self.random, &tables) };
        let (first, body) = (self.offset(to[0]) - 6, *pick(self.random, from));
        let copy = &image.bytes()[self.offset(body) - 6..][..6 + body.len()];
        self.set(first - 2, to.len() as u16 + 1);
        self.bytes.splice(first..first, copy.iter().copied());
        "extra attribute"
    }

    fn attribute(&mut self) -> &'static str {
        let image = self.image;
        let mut attributes: Vec<_> = image.attributes().collect();
        if self.random.bool() {
            attributes.extend(image.fields().flat_map(|field| field.attributes()));
            attributes.extend(image.methods().flat_map(|method| method.attributes()));
            attributes.extend(image.methods().filter_map(|method| method.code()).flat_map(Code::attributes));
        }
        let Some(&(_, body)) = attributes.get(self.random.usize(..attributes.len().max(1))) else { return "nothing" };
        let start = self.offset(body);
        match self.random.u32(..6) {
            0 => {
                let other = pick(self.random, &attributes).1;
                self.set(start - 6, self.get(self.offset(other) - 6));
            }
            1..4 if body.len() >= 2 => {
                let item = self.random.usize(..body.len() / 2);
                self.redirect(start + 2 * item);
            }
            _ => self.nudge_within(&image.bytes()[start - 2..start + body.len()]),
        }
        "attribute"
    }
}
