//! What the numbers in a piece of compiled code stand for in this run. Code from an earlier run starts with gaps.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use ijen_abi::ObjRef;
use ijen_jit::{ClassId, MethodId, ObjectId};
use ijen_runtime::memory::account::{Account, Use};
use ijen_runtime::{Class, Env, Method, Raw};

pub struct Tables {
    /// How many there had been when the compiler began. Stored code knows of none.
    pub redefinitions: u32,
    classes: Box<[AtomicPtr<Class>]>,
    /// Each method's class and its position there.
    methods: Box<[(ClassId, u16)]>,
    /// Each holds an [`ObjRef`]. After the objects comes a slot for each class, with its mirror if it can be unloaded.
    references: Box<[AtomicU32]>,
    bound_references: AtomicU32,
    /// The strings that nothing but this code may have resolved.
    pub literals: Vec<ObjectId>,
    /// The uses of `linkToNative` that it calls. They share a position, so only this run can tell them apart.
    pub downcalls: Vec<(MethodId, &'static Method)>,
}

impl Tables {
    pub fn new(classes: usize, methods: Vec<(ClassId, u16)>, objects: usize) -> Self {
        Self {
            redefinitions: 0,
            classes: (0..classes).map(|_| AtomicPtr::default()).collect(),
            methods: methods.into(),
            references: (0..objects + classes).map(|_| AtomicU32::new(0)).collect(),
            bound_references: AtomicU32::new(0),
            literals: Vec::new(),
            downcalls: Vec::new(),
        }
    }

    #[inline]
    pub fn try_class(&self, class: ClassId) -> Option<&'static Class> {
        // SAFETY: it is null or was bound, and the code is freed before any of its classes.
        unsafe { self.classes[class.0 as usize].load(Acquire).as_ref() }
    }

    pub fn class(&self, class: ClassId) -> &'static Class {
        self.try_class(class).expect("running code has reached the class")
    }

    pub fn place_of(&self, method: MethodId) -> (ClassId, u16) {
        self.methods[method.0 as usize]
    }

    #[inline]
    pub fn try_method(&self, method: MethodId) -> Option<&'static Method> {
        let (class, position) = self.place_of(method);
        Some(&self.try_class(class)?.methods()[usize::from(position)])
    }

    #[inline]
    pub fn method(&self, method: MethodId) -> &'static Method {
        self.try_method(method).expect("running code has reached the method")
    }

    /// What a call of `method` enters.
    pub fn try_callee(&self, method: MethodId) -> Option<&'static Method> {
        self.downcalls.iter().find(|entry| entry.0 == method).map(|entry| entry.1).or_else(|| self.try_method(method))
    }

    pub fn methods(&self) -> impl Iterator<Item = &'static Method> {
        (0..self.methods.len() as u32).filter_map(|method| self.try_method(MethodId(method)))
    }

    /// Null until it is bound.
    pub fn object(&self, object: ObjectId) -> ObjRef {
        ObjRef(self.references[object.0 as usize].load(Relaxed))
    }

    pub fn try_object<'e>(&self, env: &'e Env<'_>, object: ObjectId) -> Option<Raw<'e>> {
        // SAFETY: the collector updates the tables of installed code, and others do not outlast a safepoint.
        unsafe { Raw::nullable(env, self.object(object)) }
    }

    pub fn has_object(&self, object: Raw<'_>) -> bool {
        let objects = &self.references[..self.references.len() - self.classes.len()];
        objects.iter().any(|known| known.load(Relaxed) == object.reference().0)
    }

    fn bind_reference(&self, position: usize, reference: ObjRef) {
        self.references[position].store(reference.0, Relaxed);
        self.bound_references.fetch_add(1, Relaxed);
    }

    pub fn bind_object(&self, id: ObjectId, object: Raw<'_>) {
        self.bind_reference(id.0 as usize, object.reference());
    }

    pub fn bind_class(&self, id: ClassId, class: &'static Class) {
        if class.is_unloadable() {
            self.bind_reference(self.references.len() - self.classes.len() + id.0 as usize, class.mirror_reference());
        }
        self.classes[id.0 as usize].store(std::ptr::from_ref(class).cast_mut(), Release);
    }

    pub fn references(&self) -> impl Iterator<Item = ObjRef> {
        self.references.iter().map(|reference| ObjRef(reference.load(Relaxed))).filter(|it| !it.is_null())
    }

    /// Visits the literals, the other references, or both.
    pub fn visit_references(&self, [literals, others]: [bool; 2], visit: &mut dyn FnMut(&mut ObjRef)) {
        for (id, reference) in (0..).map(ObjectId).zip(&self.references).filter(|entry| entry.1.load(Relaxed) != 0) {
            if (literals && others) || self.literals.binary_search(&id).map_or(others, |_| literals) {
                // SAFETY: only the collector calls this, while the world is stopped.
                visit(unsafe { &mut *reference.as_ptr().cast() });
            }
        }
    }

    pub fn claim(&self, account: &mut Account) {
        account.claim(Use::Code, &*self.classes);
        account.claim(Use::Code, &*self.methods);
        account.claim(Use::Code, &*self.references);
    }

    pub fn has_lost_a_reference(&self) -> bool {
        self.references().count() < self.bound_references.load(Relaxed) as usize
    }
}
