//! What the methods of one class share: interned class names, the types of pool entries, and remembered answers.

use hashbrown::HashMap;
use ijen_classfile::{ClassImage, Constant, Kind, MemberKey, Method, descriptor, mutf8};

use crate::error::Checked;
use crate::frame::Frame;
use crate::types::{KNOWN_CLASSES, Type};
use crate::{Answer, ClassRef, Hierarchy, Question};

/// What a class id stands for, and what is known about it.
struct ClassEntry<'a> {
    name: &'a [u8],
    steps: u32,
    is_interface: Option<bool>,
    names_superclass: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sort {
    Class,
    Field,
    Method,
    InterfaceMethod,
    CallSite,
}

/// A symbolic reference in the constant pool, with its descriptor parsed.
#[derive(Clone, Copy)]
pub(crate) struct Symbol {
    pub sort: Sort,
    /// The class, or the one that the member is looked up in.
    pub class: Type,
    /// The type of the field, or the return type.
    pub result: Type,
    /// Where the slots of the parameters lie in [`ClassContext::parameters`].
    first_parameter: u32,
    pub parameter_slots: u32,
    pub is_constructor: bool,
    /// Whether it is `<init>` or `<clinit>`.
    pub is_internal: bool,
    is_protected: Option<bool>,
}

impl Symbol {
    fn new(sort: Sort, class: Type) -> Self {
        Self {
            sort,
            class,
            result: Type::VOID,
            first_parameter: 0,
            parameter_slots: 0,
            is_constructor: false,
            is_internal: false,
            is_protected: None,
        }
    }

    pub fn parameters(&self) -> std::ops::Range<usize> {
        self.first_parameter as usize..(self.first_parameter + self.parameter_slots) as usize
    }
}

pub(crate) struct ClassContext<'a> {
    pub image: ClassImage<'a>,
    pub name: &'a [u8],
    pub current: Type,
    /// `Top` for `Object`.
    pub superclass: Type,
    pub parameters: Vec<Type>,
    hierarchy: &'a mut dyn Hierarchy,
    classes: Vec<ClassEntry<'a>>,
    named: HashMap<&'a [u8], Type>,
    ancestors: HashMap<(&'a [u8], u32), Type>,
    /// Per pool index: 0, or one more than a position in `symbols`.
    symbol_numbers: Vec<u16>,
    symbols: Vec<Symbol>,
    subclasses: HashMap<(Type, Type), bool>,
    common_superclasses: HashMap<(Type, Type), Type>,
}

impl<'a> ClassContext<'a> {
    pub fn new(image: ClassImage<'a>, name: &'a [u8], hierarchy: &'a mut dyn Hierarchy) -> Self {
        // In typical pools, a quarter of the entries are symbols and an eighth bring a class name.
        let count = usize::from(image.constant_count());
        let mut context = Self {
            image,
            name,
            current: Type::TOP,
            superclass: Type::TOP,
            parameters: Vec::with_capacity(count / 4),
            hierarchy,
            classes: Vec::with_capacity(KNOWN_CLASSES.len() + count / 8),
            named: HashMap::with_capacity(KNOWN_CLASSES.len() + count / 8),
            ancestors: HashMap::new(),
            symbol_numbers: vec![0; count],
            symbols: Vec::with_capacity(count / 4),
            subclasses: HashMap::new(),
            common_superclasses: HashMap::new(),
        };
        KNOWN_CLASSES.iter().for_each(|name| _ = context.intern(name));
        context.current = context.intern(name);
        context.superclass = image.super_name().map_or(Type::TOP, |name| context.intern(name));
        context
    }

    fn add_class(classes: &mut Vec<ClassEntry<'a>>, name: &'a [u8], steps: u32) -> Type {
        let is_interface = (steps > 0).then_some(false);
        classes.push(ClassEntry { name, steps, is_interface, names_superclass: None });
        Type::class(classes.len() as u32 - 1)
    }

    fn intern(&mut self, name: &'a [u8]) -> Type {
        *self.named.entry(name).or_insert_with(|| Self::add_class(&mut self.classes, name, 0))
    }

    /// The type on the operand stack of a value with this field descriptor, or `Void`.
    pub fn type_of(&mut self, field: &'a [u8]) -> Type {
        let dimensions = field.iter().take_while(|&&byte| byte == b'[').count();
        let element = match &field[dimensions..] {
            [b'L', name @ .., _] => self.intern(name),
            letter if dimensions == 0 => Type::primitive(Kind::of(letter).on_stack()),
            letter => Type::primitive(Kind::of(letter)),
        };
        element.with_dimensions(dimensions as u8)
    }

    /// Appends the slots of a method's parameters, and returns its return type.
    fn parse_method(&mut self, method: &'a [u8], mut append: impl FnMut(&mut Self, Type)) -> Type {
        let mut parameters = descriptor::parameters(method);
        for parameter in parameters.by_ref() {
            let parameter = self.type_of(parameter);
            append(self, parameter);
        }
        self.type_of(parameters.return_type())
    }

    /// Makes `frame` the one on entry to the method, and returns the return type.
    pub fn enter(&mut self, method: Method<'a>, frame: &mut Frame) -> Type {
        frame.locals.clear();
        frame.stack.clear();
        frame.is_this_uninitialized = method.is_constructor() && self.current != Type::OBJECT;
        if !method.access().is_static() {
            frame.locals.push(if frame.is_this_uninitialized { Type::UNINITIALIZED_THIS } else { self.current });
        }
        self.parse_method(method.descriptor(), |_, parameter| parameter.append_to(&mut frame.locals))
    }

    pub fn is_pool_index(&self, index: u16) -> bool {
        (1..self.image.constant_count()).contains(&index)
    }

    /// `None` if the index is not that of a class, a member or a call site.
    #[inline]
    pub fn symbol(&mut self, index: u16) -> Option<Symbol> {
        if *self.symbol_numbers.get(usize::from(index))? == 0 {
            self.add_symbol(index)?;
        }
        Some(self.symbols[usize::from(self.symbol_numbers[usize::from(index)]) - 1])
    }

    #[inline]
    pub fn class_at(&mut self, index: u16) -> Option<Type> {
        self.symbol(index).filter(|symbol| symbol.sort == Sort::Class).map(|symbol| symbol.class)
    }

    #[inline(never)]
    fn add_symbol(&mut self, index: u16) -> Option<()> {
        let symbol = match self.image.constant(index) {
            // Only this entry means a hidden class. Its name anywhere else means what the loader takes it to.
            Constant::Class(_) if index == self.image.this_class() => Symbol::new(Sort::Class, self.current),
            Constant::Class(name @ [b'[', ..]) => Symbol::new(Sort::Class, self.type_of(name)),
            Constant::Class(name) => Symbol::new(Sort::Class, self.intern(name)),
            Constant::FieldRef(field) => Symbol {
                result: self.type_of(field.descriptor),
                ..Symbol::new(Sort::Field, self.class_at(field.class_index)?)
            },
            Constant::MethodRef(method) => {
                let sort = if method.is_interface { Sort::InterfaceMethod } else { Sort::Method };
                let class = self.class_at(method.class_index)?;
                self.callable(Symbol::new(sort, class), method.name, method.descriptor)
            }
            Constant::InvokeDynamic { name, descriptor, .. } => {
                self.callable(Symbol::new(Sort::CallSite, Type::TOP), name, descriptor)
            }
            _ => return None,
        };
        self.symbols.push(symbol);
        self.symbol_numbers[usize::from(index)] = self.symbols.len() as u16;
        Some(())
    }

    fn callable(&mut self, symbol: Symbol, name: &[u8], descriptor: &'a [u8]) -> Symbol {
        let first = self.parameters.len();
        Symbol {
            result: self.parse_method(descriptor, |context, parameter| parameter.append_to(&mut context.parameters)),
            first_parameter: first as u32,
            parameter_slots: (self.parameters.len() - first) as u32,
            is_constructor: name == b"<init>",
            is_internal: name.starts_with(b"<"),
            ..symbol
        }
    }

    /// What `ldc` pushes for this entry, or `ldc2_w` if `is_wide`.
    pub fn loadable(&mut self, index: u16, is_wide: bool) -> Option<Type> {
        let constant = match self.image.constant(index) {
            Constant::Integer(_) => Type::INT,
            Constant::Float(_) => Type::FLOAT,
            Constant::Long(_) => Type::LONG,
            Constant::Double(_) => Type::DOUBLE,
            Constant::String(_) => Type::STRING,
            Constant::Class(_) if self.image.version().major >= 49 => Type::CLASS,
            Constant::MethodHandle { .. } => Type::METHOD_HANDLE,
            Constant::MethodType(_) => Type::METHOD_TYPE,
            Constant::Dynamic { descriptor, .. } => self.type_of(descriptor),
            _ => return None,
        };
        (constant.end().is_some() == is_wide).then_some(constant)
    }

    /// The class that a handler catches.
    pub fn caught(&mut self, catch_type: Option<u16>) -> Type {
        catch_type.and_then(|index| self.class_at(index)).unwrap_or(Type::THROWABLE)
    }

    /// Whether a constructor may set this field before it has called another.
    pub fn is_own_field(&self, index: u16, field: &Symbol) -> bool {
        field.class == self.current && self.image.find_field(&self.member_key(index)).is_some()
    }

    /// Arrays have a public `clone`, although the call may name the protected one of `Object`.
    pub fn is_array_clone(&self, index: u16, method: &Symbol, receiver: Type) -> bool {
        method.class == Type::OBJECT && receiver.is_array() && self.image.member_ref(index).name == b"clone"
    }

    fn member_key(&self, index: u16) -> MemberKey<'a> {
        self.image.member_ref(index).key()
    }

    pub fn describe(&self, described: Type) -> String {
        described.describe(|id| mutf8::to_str(self.classes[id as usize].name).into())
    }

    pub fn external_name(&self) -> String {
        mutf8::to_str(self.name).replace('/', ".")
    }
}

/// The questions. Each `Type` here is a class or interface.
impl<'a> ClassContext<'a> {
    fn entry(&mut self, class: Type) -> &mut ClassEntry<'a> {
        &mut self.classes[class.payload() as usize]
    }

    fn reference(&self, class: Type) -> ClassRef<'a> {
        let ClassEntry { name, steps, .. } = self.classes[class.payload() as usize];
        ClassRef { start: (name != self.name).then_some(name), steps }
    }

    fn holds(&mut self, question: Question<'_>) -> Checked<bool> {
        Ok(self.hierarchy.answer(question)? == Answer::Yes)
    }

    pub fn is_interface(&mut self, class: Type) -> Checked<bool> {
        let known = self.entry(class).is_interface;
        let answer = match known {
            Some(known) => known,
            None => self.holds(Question::IsInterface(self.reference(class)))?,
        };
        Ok(*self.entry(class).is_interface.insert(answer))
    }

    pub fn is_subclass(&mut self, class: Type, other: Type) -> Checked<bool> {
        if let Some(&known) = self.subclasses.get(&(class, other)) {
            return Ok(known);
        }
        let answer = self.holds(Question::IsSubclass(self.reference(class), self.reference(other)))?;
        self.subclasses.insert((class, other), answer);
        Ok(answer)
    }

    /// The result is `class` itself if `other` extends it.
    pub fn common_superclass(&mut self, class: Type, other: Type) -> Checked<Type> {
        if let Some(&known) = self.common_superclasses.get(&(class, other)) {
            return Ok(known);
        }
        let common = match self
            .hierarchy
            .answer(Question::CommonSuperclass(self.reference(class), self.reference(other)))?
        {
            Answer::Steps(0) => class,
            Answer::Steps(more) => {
                let (name, steps) = (self.entry(class).name, self.entry(class).steps + more);
                *self.ancestors.entry((name, steps)).or_insert_with(|| Self::add_class(&mut self.classes, name, steps))
            }
            _ => Type::OBJECT,
        };
        self.common_superclasses.insert((class, other), common);
        Ok(common)
    }

    /// `class` may be an array too.
    #[inline]
    pub fn names_superclass(&mut self, class: Type) -> Checked<bool> {
        if class == self.current || !class.is_class() {
            return Ok(false);
        }
        let ClassEntry { name, names_superclass, .. } = *self.entry(class);
        let answer = match names_superclass {
            Some(known) => return Ok(known),
            None if class == self.superclass || class == Type::OBJECT => true,
            None if self.superclass == Type::OBJECT => false,
            None => self.holds(Question::NamesSuperclass(name))?,
        };
        Ok(*self.entry(class).names_superclass.insert(answer))
    }

    /// JVMS 4.10.1.8: whether the receiver of this member must be of the current class.
    #[inline]
    pub fn is_protected(&mut self, index: u16, member: &Symbol) -> Checked<bool> {
        if let Some(known) = member.is_protected {
            return Ok(known);
        }
        let answer = self.names_superclass(member.class)?
            && self.holds(Question::IsProtected(self.reference(member.class), self.member_key(index)))?;
        self.symbols[usize::from(self.symbol_numbers[usize::from(index)]) - 1].is_protected = Some(answer);
        Ok(answer)
    }
}
