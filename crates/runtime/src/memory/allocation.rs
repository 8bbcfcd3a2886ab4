//! Making objects.

use ijen_abi::ObjRef;
use ijen_abi::object::{ALIGNMENT, ARRAY_ELEMENTS, ARRAY_LENGTH, FIRST_FIELD, MAX_INLINE_ALLOCATION};
use ijen_abi::records::ShapeKind;
use ijen_classfile::descriptor::Kind;
use ijen_heap::{Collection, Pause};

use super::{Env, KnownMethod, Obj, Primitive, Raw, idle};
use crate::{Class, Exception, Result, vm};

/// HotSpot's limit, which programs probe.
const MAX_ARRAY_LENGTH: i32 = i32::MAX - 2;

impl<'s> Env<'s> {
    /// Zeroed memory with `class` in its header. The caller fills in what its size depends on.
    pub(crate) fn allocate(&mut self, class: &Class, bytes: usize, is_immobile: bool) -> Result<Raw<'_>> {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        let (heap, thread) = (&vm().heap, self.thread());
        let attempt = || if is_immobile { heap.allocate_immobile(bytes) } else { heap.allocate(&thread.record, bytes) };
        let memory = match attempt() {
            Some(memory) => memory,
            None => self.allocate_after_collecting(bytes, &attempt)?,
        };
        if bytes > MAX_INLINE_ALLOCATION {
            crate::limits::after_large_allocation(memory, bytes);
        }
        if bytes > idle::WORTH_RETURNING {
            idle::watch_if_large();
        }
        // SAFETY: the memory is fresh, and becomes an object here.
        unsafe {
            heap.initialize_header(memory, class.record_address());
            Ok(Raw::new(self, memory))
        }
    }

    #[cold]
    fn allocate_after_collecting(&mut self, bytes: usize, attempt: &dyn Fn() -> Option<ObjRef>) -> Result<ObjRef> {
        // Retrying while the world is still stopped keeps other threads from taking what was freed.
        let collections = vm().heap.collections();
        self.stop_the_world(|env, world| {
            if vm().heap.collections() != collections
                && let Some(memory) = attempt()
            {
                return Some(memory);
            }
            let efforts =
                [Collection::Young, Collection::Full { clear_soft: false }, Collection::Full { clear_soft: true }];
            let efforts = if env.thread().is_out_of_memory.get() { &efforts[..1] } else { &efforts[..] };
            let mut was_full = false;
            let memory = efforts.iter().find_map(|&kind| {
                if was_full && matches!(kind, Collection::Full { clear_soft: false }) {
                    return None;
                }
                was_full = super::collection::collect(env, world, kind, bytes) == Pause::Full;
                attempt()
            });
            memory.or_else(|| env.thread().may_overdraw.get().then(|| vm().heap.allocate_past_maximum(bytes))?)
        })
        .ok_or_else(|| {
            self.thread().may_overdraw.set(false);
            self.throw_out_of_memory("Java heap space")
        })
    }

    /// Runs `body`, whose small allocations may pass the heap's maximum. It must not define a class.
    pub fn with_overdraft<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> R {
        self.thread().may_overdraw.set(true);
        let result = body(self);
        self.thread().may_overdraw.set(false);
        result
    }

    /// An instance with every field zero. The class must be instantiable, and initialised or on its way.
    pub fn allocate_instance(&mut self, class: &Class) -> Result<Obj<'s>> {
        let object = self.allocate(class, class.shape().size as usize, false)?.reference();
        Ok(self.fresh(object))
    }

    pub(crate) fn fresh(&self, object: ObjRef) -> Obj<'s> {
        // SAFETY: the callers have just allocated it.
        self.handle(unsafe { Raw::new(self, object) })
    }

    /// An array of the array class `class`.
    pub fn new_array(&mut self, class: &Class, length: i32) -> Result<Obj<'s>> {
        self.allocate_array(class, length, false)
    }

    pub(crate) fn allocate_array(&mut self, class: &Class, length: i32, is_immobile: bool) -> Result<Obj<'s>> {
        assert!(class.is_array());
        if length < 0 {
            return Err(self.throw(Exception::NegativeArraySize, length));
        }
        if length > MAX_ARRAY_LENGTH {
            return Err(self.throw_out_of_memory("Requested array size exceeds VM limit"));
        }
        let bytes = ARRAY_ELEMENTS as usize + ((length as usize) << class.shape().element_shift);
        let array = self.allocate(class, bytes, is_immobile)?;
        // SAFETY: this is an array.
        unsafe { array.write(ARRAY_LENGTH, length) };
        let array = array.reference();
        Ok(self.fresh(array))
    }

    pub fn new_array_of(&mut self, component: &'static Class, length: i32) -> Result<Obj<'s>> {
        let class = component.array_class(self)?;
        self.new_array(class, length)
    }

    /// An array of `kind` that holds `values`.
    pub fn new_primitive_array<T: Primitive>(&mut self, kind: Kind, values: &[T]) -> Result<Obj<'s>> {
        let length = i32::try_from(values.len()).unwrap_or(i32::MAX);
        let array = self.new_array_of(Class::primitive(kind), length)?;
        array.raw(self).set_elements(0, values);
        Ok(array)
    }

    /// What `multianewarray` makes.
    pub fn new_multi_array(&mut self, class: &'static Class, lengths: &[i32]) -> Result<Obj<'s>> {
        if let Some(negative) = lengths.iter().find(|&&length| length < 0) {
            return Err(self.throw(Exception::NegativeArraySize, negative));
        }
        let array = self.new_array(class, lengths[0])?;
        if let Some(component) = class.component().filter(|_| lengths.len() > 1) {
            for index in 0..lengths[0] as usize {
                self.scope(|env| {
                    let row = env.new_multi_array(component, &lengths[1..])?;
                    array.set_element(env, index, Some(row));
                    Ok(())
                })?;
            }
        }
        Ok(array)
    }

    /// A shallow copy, as `Object.clone` makes once it has checked that the class allows one.
    pub fn clone_object(&mut self, original: Obj<'_>) -> Result<Obj<'s>> {
        let (class, size) = (original.class(self), original.raw(self).size());
        let copy = self.allocate(class, size, false)?.reference();
        let copy = self.fresh(copy);
        let (from, to, start) = (original.raw(self), copy.raw(self), FIRST_FIELD as usize);
        // SAFETY: both objects have `size` bytes. Whole words are copied, so no racing store is torn.
        unsafe {
            to.write(FIRST_FIELD, from.read::<u32>(FIRST_FIELD));
            to.pointer::<u64>(8).copy_from_nonoverlapping(from.pointer(8), size / 8 - 1);
            match class.shape().kind {
                ShapeKind::PrimitiveArray => {}
                ShapeKind::ReferenceArray => to.after_reference_stores(ARRAY_ELEMENTS as usize, to.length()),
                _ => to.after_reference_stores(start, 1),
            }
        }
        if class.has_finalizer() {
            self.register_finalizer(copy)?;
        }
        Ok(copy)
    }

    pub fn register_finalizer(&mut self, object: Obj<'_>) -> Result<()> {
        static REGISTER: KnownMethod = KnownMethod::new("java/lang/ref/Finalizer", "register", "(Ljava/lang/Object;)V");
        REGISTER.call(self, &[object.into()]).map(drop)
    }
}
