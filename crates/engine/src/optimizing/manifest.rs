//! What compiled code needs of another run, in terms that mean the same there.
//!
//! Classes go by their keys, which settle every question about their structure. The compiler's other questions are
//! listed with their answers as facts. The facts that were reached through a [`Gate`] need hold only when it opens.

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::{HashMap, HashSet};
use ijen_jit::{ClassId, CompiledCode, Constant, Gate, MethodId, ObjectId};
use ijen_runtime::Class;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, BorshSerialize, BorshDeserialize)]
pub enum Fact {
    Initialized(ClassId),
    /// The loader gives `class` for its name, if it is ever asked. If `is_asked`, it has been.
    Sees {
        loader: u16,
        name_hash: u64,
        class: ClassId,
        is_asked: bool,
    },
    Accessible {
        accessor: ClassId,
        class: ClassId,
    },
    /// The loader constraints of a member reference can be met.
    Agrees {
        accessor: ClassId,
        index: u16,
        holder: ClassId,
    },
    /// `statics_of` is set for a static field.
    Field {
        object: ObjectId,
        statics_of: Option<ClassId>,
        offset: u32,
        kind: u8,
        value: Constant,
    },
    CallSiteTarget {
        site: ObjectId,
        target: ObjectId,
    },
    Length {
        array: ObjectId,
        length: i32,
    },
    Element {
        array: ObjectId,
        index: i32,
        value: Constant,
    },
    Pool {
        class: ClassId,
        index: u16,
        value: Constant,
    },
    Adapter {
        site: Gate,
        method: MethodId,
        appendix: Option<ObjectId>,
    },
    HandleTarget {
        handle: ObjectId,
        method: MethodId,
    },
    MemberTarget {
        member: ObjectId,
        method: MethodId,
    },
}

impl Fact {
    /// The gate that the fact lies right behind, if the code has that gate.
    fn gate(self) -> Option<Gate> {
        match self {
            Self::Field { statics_of, .. } => statics_of.map(Gate::Initialized),
            Self::Pool { class, index, .. } => Some(Gate::Linked(class, index)),
            Self::Adapter { site, .. } => Some(site),
            _ => None,
        }
    }

    /// The object that the fact is about, unless that is the holder of a static.
    pub fn subject(self) -> Option<ObjectId> {
        match self {
            Self::Field { object, statics_of: None, .. }
            | Self::CallSiteTarget { site: object, .. }
            | Self::Length { array: object, .. }
            | Self::Element { array: object, .. }
            | Self::HandleTarget { handle: object, .. }
            | Self::MemberTarget { member: object, .. } => Some(object),
            _ => None,
        }
    }

    fn found_object(self) -> Option<ObjectId> {
        match self {
            Self::Field { value, .. } | Self::Element { value, .. } | Self::Pool { value, .. } => {
                if let Constant::Object(object) = value {
                    Some(object)
                } else {
                    None
                }
            }
            Self::CallSiteTarget { target, .. } => Some(target),
            Self::Adapter { appendix, .. } => appendix,
            _ => None,
        }
    }
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub enum ObjectSymbol {
    Mirror(ClassId),
    /// A string of the constant pool, in modified UTF-8.
    Literal(Vec<u8>),
    /// Whichever instance of the class a fact leads to.
    Found(ClassId),
}

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Manifest {
    /// Each with a number for its loader.
    pub classes: Vec<(u64, u16)>,
    pub methods: Vec<(ClassId, u16)>,
    pub objects: Vec<ObjectSymbol>,
    /// Each with whether it must hold as soon as its classes are loaded.
    pub facts: Vec<(Fact, bool)>,
    /// The gates that have facts behind them, and the positions of those.
    pub gates: Vec<(Gate, Vec<u32>)>,
}

#[derive(Clone, Copy)]
pub enum Origin {
    /// A literal, or part of one.
    ClassFile,
    /// Part of the JDK's own workings.
    Machinery,
}

/// The facts of a compilation in progress.
#[derive(Default)]
pub struct Transcript {
    facts: Vec<Fact>,
    known: HashSet<Fact>,
    pub literals: HashMap<ObjectId, &'static [u8]>,
    /// For the objects that are not the program's data.
    pub origins: HashMap<ObjectId, Origin>,
    loaders: Vec<usize>,
    /// The code holds something of the program's that must not be stored.
    pub is_private: bool,
}

impl Transcript {
    pub fn add(&mut self, fact: Fact) {
        if self.known.insert(fact) {
            self.facts.push(fact);
        }
    }

    pub fn loader_number(&mut self, class: &Class) -> u16 {
        let loader = std::ptr::from_ref(class.loader()) as usize;
        let position = self.loaders.iter().position(|&known| known == loader).unwrap_or_else(|| {
            self.loaders.push(loader);
            self.loaders.len() - 1
        });
        position as u16
    }

    /// `roots` and the facts about what they lead to, in the order in which they were learned.
    fn closure(&self, about: &HashMap<ObjectId, Vec<u32>>, mut pending: Vec<u32>) -> Vec<u32> {
        let mut reached = HashSet::new();
        while let Some(position) = pending.pop() {
            if reached.insert(position) {
                let found = self.facts[position as usize].found_object();
                pending.extend(found.and_then(|object| about.get(&object)).into_iter().flatten());
            }
        }
        let mut reached: Vec<_> = reached.into_iter().collect();
        reached.sort_unstable();
        reached
    }

    /// `None` if the code cannot be used in another run.
    pub fn finish(
        mut self,
        code: &CompiledCode,
        classes: &[&'static Class],
        methods: Vec<(ClassId, u16)>,
        mut objects: Vec<ObjectSymbol>,
    ) -> Option<Manifest> {
        if self.is_private || !classes.iter().all(|class| class.key().is_lasting()) {
            return None;
        }
        self.literals.iter().for_each(|(id, text)| objects[id.0 as usize] = ObjectSymbol::Literal(text.to_vec()));
        let (mut about, mut ungated) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        let mut behind: HashMap<_, _> = code.link_guards.iter().map(|guard| (guard.gate, Vec::new())).collect();
        for (position, fact) in (0..).zip(&self.facts) {
            match fact.subject().filter(|object| matches!(objects[object.0 as usize], ObjectSymbol::Found(_))) {
                Some(object) => about.entry(object).or_default().push(position),
                None => fact.gate().and_then(|gate| behind.get_mut(&gate)).unwrap_or(&mut ungated).push(position),
            }
        }
        let mut facts: Vec<_> = self.facts.iter().map(|&fact| (fact, false)).collect();
        self.closure(&about, ungated).into_iter().for_each(|position| facts[position as usize].1 = true);
        let gates = behind.into_iter().filter(|(_, roots)| !roots.is_empty());
        let gates = gates.map(|(gate, roots)| (gate, self.closure(&about, roots))).collect();
        let classes = classes.iter().map(|class| (class.key().0, self.loader_number(class))).collect();
        Some(Manifest { classes, methods, objects, facts, gates })
    }
}
