//! What the oracle writes down for later runs, and which values it keeps out of code that they will see.

use std::cell::RefCell;

use ijen_jit::{Constant, ObjectId};
use ijen_runtime::{Class, Env, Field, Module};

use super::super::constants::Found;
use super::super::manifest::{Fact, Origin, Transcript};
use super::Oracle;

pub fn is_flag(bits: i64) -> bool {
    matches!(bits, 0 | 1)
}

/// Whether the field is part of the JDK's own workings, as opposed to holding what a program has given it.
fn is_machinery(field: Field) -> bool {
    let class = field.class();
    let is_plain_value = matches!(class.package().name(), b"java/lang" | b"java/util" | b"java/math" | b"java/time");
    let is_bound_argument = class.name().starts_with(b"java/lang/invoke/BoundMethodHandle");
    let is_lambda = class.is_hidden() && !class.name().starts_with(b"java/lang/invoke/LambdaForm");
    class.is_trusted() && (field.access().is_static() || !(is_plain_value || is_bound_argument || is_lambda))
}

impl Oracle {
    pub(super) fn transcribe(&self, write: impl FnOnce(&mut Transcript)) {
        if let Some(transcript) = &self.transcript {
            write(&mut transcript.borrow_mut());
        }
    }

    pub(super) fn note(&self, fact: Fact) {
        self.transcribe(|transcript| transcript.add(fact));
    }

    /// Notes that `accessor` means `class` by its name. If `is_resolved`, an instruction of the code resolves it.
    pub(super) fn note_name(&self, accessor: &'static Class, class: &'static Class, is_resolved: bool) {
        let mut class = class;
        while let Some(component) = class.component() {
            class = component;
        }
        if self.transcript.is_none() || class == accessor || class.is_primitive() {
            return;
        }
        let (is_in_jdk, loader) = (accessor.is_trusted() && class.is_trusted(), accessor.loader());
        let is_standard = class.is_trusted() && class.name().starts_with(b"java/");
        let (accessor_id, id) = (self.class_id(accessor), self.class_id(class));
        self.transcribe(|transcript| {
            // A loader of the program's own may count on being asked. Until it is, another may give the name a meaning.
            let is_asked = (is_resolved || !is_standard) && !loader.is_permanent() && class.loader() != loader;
            if is_asked || !(is_standard || is_in_jdk && loader.is_permanent()) {
                let loader = transcript.loader_number(accessor);
                transcript.add(Fact::Sees { loader, name_hash: class.name_hash(), class: id, is_asked });
            }
            let is_open_to_all = is_standard && class.module() == Module::java_base();
            if is_resolved && !accessor.is_trusted() && !is_open_to_all && class.module() != accessor.module() {
                transcript.add(Fact::Accessible { accessor: accessor_id, class: id });
            }
        });
    }

    /// Notes how the member reference at `index` was resolved to a member of `holder`.
    pub(super) fn note_member(
        &self,
        accessor: &'static Class,
        index: u16,
        holder: &'static Class,
    ) -> Option<&'static Class> {
        let reference = accessor.image().member_ref(index);
        let named = accessor.resolved_class(reference.class_index)?;
        self.note_name(accessor, named, true);
        let names_others = |part: &[u8]| {
            part.iter().position(|&byte| byte == b'L').is_some_and(|at| !part[at..].starts_with(b"Ljava/"))
        };
        if accessor.loader() != holder.loader()
            && !(accessor.is_trusted() && holder.is_trusted())
            && reference.key().descriptor().split(|&byte| byte == b';').any(names_others)
        {
            self.note(Fact::Agrees { accessor: self.class_id(accessor), index, holder: self.class_id(holder) });
        }
        Some(named)
    }

    /// The constant for what was found in a `field` of `holder`, or else in that array, unless the cache must not hold it.
    pub(super) fn fold(
        &self,
        env: &Env<'_>,
        holder: ObjectId,
        found: Found<'_>,
        field: Option<Field>,
    ) -> Option<Constant> {
        let constant = self.constant(env, found);
        let Some(mut transcript) = self.transcript.as_ref().map(RefCell::borrow_mut) else { return Some(constant) };
        let origin = match (transcript.origins.get(&holder).copied(), field) {
            (Some(Origin::ClassFile), _) => Some(Origin::ClassFile),
            (_, Some(field)) => is_machinery(field).then_some(Origin::Machinery),
            (origin, None) => origin,
        };
        match (constant, origin) {
            (Constant::Object(part), Some(origin)) => _ = transcript.origins.entry(part).or_insert(origin),
            (Constant::Object(_), None) | (_, Some(Origin::ClassFile)) => {}
            // Offsets, sizes and masks, but no seed or address.
            (Constant::Bits(bits), Some(Origin::Machinery))
                if bits.unsigned_abs() <= 1 << 16 || bits.count_ones() == 1 => {}
            (Constant::Bits(bits), _) => return is_flag(bits).then_some(constant),
        }
        Some(constant)
    }
}
