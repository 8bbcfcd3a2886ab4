//! Adding a static method that makes an instance to a class file.

use crate::builder::items;
use crate::bytecode::Opcode;
use crate::constant::tag;
use crate::parse::header;
use crate::reader::u16_at;
use crate::{AccessFlags, ClassImage, Kind, descriptor};

impl ClassImage<'_> {
    /// The class file with a last method `name`, which passes its arguments to the first constructor and returns the
    /// new object as an `Object`. `None` if there is no constructor or no room.
    pub fn with_factory(self, name: &[u8]) -> Option<Vec<u8>> {
        let constructor = self.methods().find(|method| method.name() == b"<init>")?;
        let (signature, slots) = (constructor.descriptor(), constructor.argument_slots());
        let result = [signature.strip_suffix(b"V")?, b"Ljava/lang/Object;"].concat();
        let first = self.constant_count();
        let (constant_count, method_count) = (first.checked_add(7)?, self.method_count().checked_add(1)?);
        let [own_name, own_type, code_name, init_name, init_type, init_key, init] =
            std::array::from_fn(|n| first + n as u16);
        let mut pool = Vec::new();
        for text in [name, &result, b"Code", b"<init>", signature] {
            pool.extend([&[tag::UTF8][..], &items(&[text.len().try_into().ok()?]), text].concat());
        }
        pool.extend([&[tag::NAME_AND_TYPE][..], &items(&[init_name, init_type])].concat());
        pool.extend([&[tag::METHOD][..], &items(&[self.this_class(), init_key])].concat());

        let mut code = [&[Opcode::New as u8][..], &items(&[self.this_class()]), &[Opcode::Dup as u8]].concat();
        descriptor::parameter_kinds(signature).fold(0, |slot, kind| {
            code.extend([load(kind) as u8, slot as u8]);
            slot + kind.slots()
        });
        code.extend([&[Opcode::Invokespecial as u8][..], &items(&[init]), &[Opcode::Areturn as u8]].concat());
        let body = [items(&[slots + 1, slots - 1, 0, code.len() as u16]), code, items(&[0, 0])].concat();
        let access = AccessFlags::PRIVATE | AccessFlags::STATIC | AccessFlags::SYNTHETIC;
        let method = [items(&[access.bits(), own_name, own_type, 1, code_name, 0, body.len() as u16]), body].concat();

        let (bytes, pool_end, methods, end) =
            (self.bytes, self.header_offset(), self.methods_offset(), self.word(header::ATTRIBUTES));
        let head =
            [&bytes[..8], &items(&[constant_count]), &bytes[10..pool_end], &pool, &bytes[pool_end..methods]].concat();
        Some([&head[..], &items(&[method_count]), &bytes[methods + 2..end], &method, &bytes[end..]].concat())
    }

    /// Where the count of methods is in the class file.
    fn methods_offset(self) -> usize {
        let count = |at: usize| usize::from(u16_at(self.bytes, at));
        let after_attribute = |at: usize, _| at + 6 + (count(at + 2) << 16 | count(at + 4));
        let fields = self.header_offset() + 8 + 2 * self.interface_names().len();
        (0..count(fields)).fold(fields + 2, |at, _| (0..count(at + 6)).fold(at + 8, after_attribute))
    }
}

fn load(kind: Kind) -> Opcode {
    match kind.on_stack() {
        Kind::Long => Opcode::Lload,
        Kind::Float => Opcode::Fload,
        Kind::Double => Opcode::Dload,
        Kind::Reference => Opcode::Aload,
        _ => Opcode::Iload,
    }
}
