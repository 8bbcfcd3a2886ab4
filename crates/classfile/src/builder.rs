//! Builds class files. It writes no `StackMapTable` and checks nothing, so it can build bad ones too.

use crate::bytecode::Writer;
use crate::constant::tag;
use crate::{AccessFlags, Checks, ClassImage, mutf8, parse};

pub struct ClassBuilder {
    pub major: u16,
    pub minor: u16,
    pub access: AccessFlags,
    /// Each entry's bytes. Those of index 0 and of the slot after a long or double are empty.
    pool: Vec<Vec<u8>>,
    this_and_super: [u16; 2],
    interfaces: Vec<Vec<u8>>,
    fields: Vec<Vec<u8>>,
    methods: Vec<Vec<u8>>,
    attributes: Vec<Vec<u8>>,
}

/// Big-endian two-byte items, of which most of a class file is made.
pub fn items(items: &[u16]) -> Vec<u8> {
    items.iter().flat_map(|item| item.to_be_bytes()).collect()
}

fn counted(parts: &[Vec<u8>]) -> Vec<u8> {
    [items(&[parts.len() as u16]), parts.concat()].concat()
}

impl ClassBuilder {
    /// A public subclass of `Object`, of the last version that needs no stack maps.
    pub fn new(name: &str) -> Self {
        let mut builder = Self {
            major: 49,
            minor: 0,
            access: AccessFlags::PUBLIC | AccessFlags::SUPER,
            pool: vec![Vec::new()],
            this_and_super: [0; 2],
            interfaces: Vec::new(),
            fields: Vec::new(),
            methods: Vec::new(),
            attributes: Vec::new(),
        };
        builder.this_and_super = [builder.class(name), builder.class("java/lang/Object")];
        builder
    }

    /// The index of the pool entry with this tag and body, which is added if it is new.
    pub fn constant(&mut self, tag: u8, body: &[u8]) -> u16 {
        let entry = [&[tag], body].concat();
        let index = self.pool.iter().position(|known| *known == entry).unwrap_or(self.pool.len());
        if index == self.pool.len() {
            self.pool.push(entry);
            self.pool.extend(matches!(tag, tag::LONG | tag::DOUBLE).then(Vec::new));
        }
        index as u16
    }

    pub fn utf8(&mut self, text: &str) -> u16 {
        let text = mutf8::from_str(text);
        self.constant(tag::UTF8, &[&items(&[text.len() as u16]), &*text].concat())
    }

    pub fn integer(&mut self, value: i32) -> u16 {
        self.constant(tag::INTEGER, &value.to_be_bytes())
    }

    pub fn float(&mut self, value: f32) -> u16 {
        self.constant(tag::FLOAT, &value.to_be_bytes())
    }

    pub fn long(&mut self, value: i64) -> u16 {
        self.constant(tag::LONG, &value.to_be_bytes())
    }

    pub fn double(&mut self, value: f64) -> u16 {
        self.constant(tag::DOUBLE, &value.to_be_bytes())
    }

    pub fn class(&mut self, name: &str) -> u16 {
        let name = self.utf8(name);
        self.constant(tag::CLASS, &items(&[name]))
    }

    pub fn string(&mut self, text: &str) -> u16 {
        let text = self.utf8(text);
        self.constant(tag::STRING, &items(&[text]))
    }

    pub fn name_and_type(&mut self, name: &str, descriptor: &str) -> u16 {
        let body = items(&[self.utf8(name), self.utf8(descriptor)]);
        self.constant(tag::NAME_AND_TYPE, &body)
    }

    fn member_ref(&mut self, tag: u8, class: &str, name: &str, descriptor: &str) -> u16 {
        let body = items(&[self.class(class), self.name_and_type(name, descriptor)]);
        self.constant(tag, &body)
    }

    pub fn field_ref(&mut self, class: &str, name: &str, descriptor: &str) -> u16 {
        self.member_ref(tag::FIELD, class, name, descriptor)
    }

    pub fn method_ref(&mut self, class: &str, name: &str, descriptor: &str) -> u16 {
        self.member_ref(tag::METHOD, class, name, descriptor)
    }

    pub fn interface_method_ref(&mut self, class: &str, name: &str, descriptor: &str) -> u16 {
        self.member_ref(tag::INTERFACE_METHOD, class, name, descriptor)
    }

    pub fn method_type(&mut self, descriptor: &str) -> u16 {
        let descriptor = self.utf8(descriptor);
        self.constant(tag::METHOD_TYPE, &items(&[descriptor]))
    }

    pub fn static_handle(&mut self, class: &str, name: &str, descriptor: &str) -> u16 {
        let method = items(&[self.method_ref(class, name, descriptor)]);
        self.constant(tag::METHOD_HANDLE, &[&[crate::ReferenceKind::InvokeStatic as u8], &*method].concat())
    }

    pub fn call_site(&mut self, bootstrap: u16, name: &str, descriptor: &str) -> u16 {
        let body = items(&[bootstrap, self.name_and_type(name, descriptor)]);
        self.constant(tag::INVOKE_DYNAMIC, &body)
    }

    pub fn extends(&mut self, name: &str) -> &mut Self {
        self.this_and_super[1] = self.class(name);
        self
    }

    pub fn implements(&mut self, name: &str) -> &mut Self {
        let interface = items(&[self.class(name)]);
        self.interfaces.push(interface);
        self
    }

    fn encode_attribute(&mut self, name: &str, body: &[u8]) -> Vec<u8> {
        [&items(&[self.utf8(name)])[..], &(body.len() as u32).to_be_bytes(), body].concat()
    }

    fn member(&mut self, access: AccessFlags, name: &str, descriptor: &str, attributes: &[(&str, &[u8])]) -> Vec<u8> {
        let attributes: Vec<_> = attributes.iter().map(|(name, body)| self.encode_attribute(name, body)).collect();
        [items(&[access.bits(), self.utf8(name), self.utf8(descriptor)]), counted(&attributes)].concat()
    }

    pub fn field(
        &mut self,
        access: AccessFlags,
        name: &str,
        descriptor: &str,
        attributes: &[(&str, &[u8])],
    ) -> &mut Self {
        let field = self.member(access, name, descriptor, attributes);
        self.fields.push(field);
        self
    }

    /// A method with just these attributes.
    pub fn declare(
        &mut self,
        access: AccessFlags,
        name: &str,
        descriptor: &str,
        attributes: &[(&str, &[u8])],
    ) -> &mut Self {
        let method = self.member(access, name, descriptor, attributes);
        self.methods.push(method);
        self
    }

    /// A method whose code `write` supplies.
    pub fn method(
        &mut self,
        access: AccessFlags,
        name: &str,
        descriptor: &str,
        (max_stack, max_locals): (u16, u16),
        write: impl FnOnce(&mut Writer, &mut Self),
    ) -> &mut Self {
        let mut writer = Writer::default();
        write(&mut writer, self);
        let body = writer.finish(max_stack, max_locals, self.utf8("LineNumberTable"));
        self.declare(access, name, descriptor, &[("Code", &body.expect("labels are bound and jumps fit"))])
    }

    pub fn attribute(&mut self, name: &str, body: &[u8]) -> &mut Self {
        let attribute = self.encode_attribute(name, body);
        self.attributes.push(attribute);
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let [this, parent] = self.this_and_super;
        let head = items(&[0xcafe, 0xbabe, self.minor, self.major]);
        let tables = [&self.interfaces, &self.fields, &self.methods, &self.attributes].map(|table| counted(table));
        [head, counted(&self.pool), items(&[self.access.bits(), this, parent]), tables.concat()].concat()
    }

    /// Checks the class and leaks it. Panics if it is malformed.
    pub fn to_image(&self) -> ClassImage<'static> {
        let bytes = self.to_bytes().leak();
        let index = parse(bytes, Checks::Full { preview: false }).unwrap_or_else(|error| panic!("{error}"));
        ClassImage::new(bytes, Box::leak(index))
    }
}
