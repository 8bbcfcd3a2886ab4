//! A few classes to verify against, and a short way to write a class with one method.

use ijen_classfile::builder::{ClassBuilder, items};
use ijen_classfile::bytecode::Writer;
use ijen_classfile::{AccessFlags as Flags, ClassImage};
use ijen_verifier::{Classes, Error, LoadFailed, verify};

pub struct World {
    /// The last is the one being verified.
    images: Vec<ClassImage<'static>>,
    pub loaded: Vec<String>,
}

impl World {
    /// `p/Base` has protected members. `Left` and `Right` extend it, and `Shape` is an interface.
    pub fn around(image: ClassImage<'static>) -> Self {
        let mut base = ClassBuilder::new("p/Base");
        base.field(Flags::PROTECTED, "f", "I", &[]).declare(Flags::PROTECTED | Flags::NATIVE, "g", "()V", &[]);
        let mut object = ClassBuilder::new("java/lang/Object");
        object.declare(Flags::PROTECTED | Flags::NATIVE, "clone", "()Ljava/lang/Object;", &[]);
        let mut images = vec![object.to_image(), base.to_image(), ClassBuilder::new("java/lang/Throwable").to_image()];
        images.extend(["Left", "Right"].map(|name| ClassBuilder::new(name).extends("p/Base").to_image()));
        images.extend(["Shape", "java/lang/Cloneable"].map(|name| {
            let mut interface = ClassBuilder::new(name);
            interface.access = Flags::INTERFACE | Flags::ABSTRACT;
            interface.to_image()
        }));
        images.push(image);
        Self { images, loaded: Vec::new() }
    }

    fn find(&self, name: &[u8]) -> Option<usize> {
        self.images.iter().position(|image| image.name() == name)
    }
}

impl Classes for World {
    type Class = usize;

    fn current(&self) -> usize {
        self.images.len() - 1
    }

    fn load(&mut self, name: &[u8]) -> Result<usize, LoadFailed> {
        let text = String::from_utf8_lossy(name).into_owned();
        if !self.loaded.contains(&text) {
            self.loaded.push(text);
        }
        self.find(name).ok_or(LoadFailed)
    }

    fn image(&self, class: usize) -> ClassImage<'_> {
        self.images[class]
    }

    fn superclass(&self, class: usize) -> Option<usize> {
        self.find(self.images[class].super_name()?).filter(|&parent| parent != class)
    }

    fn direct_interfaces(&self, class: usize) -> impl Iterator<Item = usize> {
        self.images[class].interface_names().filter_map(|name| self.find(name))
    }

    fn is_in_current_package(&self, class: usize) -> bool {
        !self.images[class].name().contains(&b'/')
    }
}

/// Writes the code, and returns the body of its `StackMapTable`.
pub type Body = fn(&mut Writer, &mut ClassBuilder) -> Vec<u8>;

/// `T`, which extends `p/Base`, with one instance method such as `m(I)V` that has 4 operands and 4 locals.
pub fn class(major: u16, method: &str, body: Body) -> ClassImage<'static> {
    let (mut class, mut writer) = (ClassBuilder::new("T"), Writer::default());
    class.extends("p/Base").field(Flags::PRIVATE, "own", "I", &[]).major = major;
    let table = body(&mut writer, &mut class);
    let mut code = writer.finish(4, 4, 0).unwrap();
    code.truncate(code.len() - 2);
    code.extend(items(&[1, class.utf8("StackMapTable"), 0, table.len() as u16]).into_iter().chain(table));
    let (name, descriptor) = method.split_at(method.find('(').unwrap());
    class.declare(Flags::PUBLIC, name, descriptor, &[("Code", &code)]).to_image()
}

/// The error and its message, if any, and the names that were loaded.
pub fn outcome(image: ClassImage<'static>) -> (Option<String>, Vec<String>) {
    let mut world = World::around(image);
    let error = verify(image, image.name(), &mut world).err().map(|error| match error {
        Error::LoadFailed => "missing class".into(),
        Error::Rejected(it) => format!("{}: {}", format!("{:?}", it.class).to_lowercase(), it.message),
    });
    (error, world.loaded)
}
