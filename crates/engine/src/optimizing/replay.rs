//! Checks a [`Manifest`] against this run, as far as the run has come, and fills in the code's tables on the way.

use std::sync::atomic::Ordering::Acquire;

use ijen_classfile::Kind;
use ijen_jit::{ClassId, Constant, Gate, MethodId, ObjectId};
use ijen_runtime::classes::ClassKey;
use ijen_runtime::linking::slot::Slot;
use ijen_runtime::memory::account::{Account, Use};
use ijen_runtime::{Class, Env, Loader, Method, Raw};

use super::constants::{self, CALL_SITE_TARGET, Found};
use super::install::{Refusal, Reliances};
use super::manifest::{Fact, Manifest, ObjectSymbol};
use super::tables::Tables;

pub struct Replay {
    manifest: Manifest,
    loaders: Vec<Option<&'static Loader>>,
    /// The positions of the facts that are not yet known to hold.
    undecided: Vec<u32>,
    missing_classes: usize,
}

enum Verdict {
    Holds,
    /// No code that depends on it can run yet.
    Unreached,
    /// It may come to hold.
    Fails,
    Contradicted,
}

impl From<bool> for Verdict {
    fn from(holds: bool) -> Self {
        if holds { Self::Holds } else { Self::Fails }
    }
}

/// The link slot behind a gate, unless its class is not loaded.
pub fn slot_behind(gate: Gate, tables: &Tables) -> Option<Slot> {
    match gate {
        Gate::Linked(class, index) => Some(tables.try_class(class)?.link_state(index)),
        Gate::CallSite(method, bci) => {
            // Until then its code may have subroutines, and so other bcis.
            let method = tables.try_method(method).filter(|method| !method.bytecode_address().is_null())?;
            Some(Slot(method.call_site_slot(bci).load(Acquire)))
        }
        Gate::Loaded(_) | Gate::Initialized(_) => None,
    }
}

impl Replay {
    /// Binds the classes that are loaded, and `literals`, which are the manifest's strings in order.
    pub fn new<'e>(
        env: &'e Env<'_>,
        mut manifest: Manifest,
        mut literals: impl Iterator<Item = Raw<'e>>,
        reliances: &mut Reliances,
    ) -> Result<(Self, Tables), Refusal> {
        let methods = std::mem::take(&mut manifest.methods);
        let mut tables = Tables::new(manifest.classes.len(), methods, manifest.objects.len());
        for (id, symbol) in (0..).zip(&mut manifest.objects) {
            if let ObjectSymbol::Literal(text) = symbol {
                *text = Vec::new();
                tables.literals.push(ObjectId(id));
                tables.bind_object(ObjectId(id), literals.next().expect("each literal has been interned"));
            }
        }
        let mut replay = Self {
            loaders: vec![None; manifest.classes.iter().map(|class| usize::from(class.1) + 1).max().unwrap_or(0)],
            undecided: (0..manifest.facts.len() as u32).collect(),
            missing_classes: manifest.classes.len(),
            manifest,
        };
        for id in 0..replay.manifest.classes.len() {
            let key = ClassKey(replay.manifest.classes[id].0);
            match Class::with_key(env, key) {
                Some(class) => replay.bind(ClassId(id as u32), class, &tables)?,
                None => reliances.missing_classes.push(key),
            }
        }
        replay.bind_mirrors(env, &tables);
        Ok((replay, tables))
    }

    pub fn claim(&self, account: &mut Account) {
        account.claim(Use::Code, &*self.manifest.classes);
        account.claim(Use::Code, &*self.manifest.objects);
        account.claim(Use::Code, &*self.manifest.facts);
    }

    pub fn key_of(&self, class: ClassId) -> ClassKey {
        ClassKey(self.manifest.classes[class.0 as usize].0)
    }

    fn bind(&mut self, id: ClassId, class: &'static Class, tables: &Tables) -> Result<(), Refusal> {
        let number = usize::from(self.manifest.classes[id.0 as usize].1);
        match self.loaders[number] {
            Some(known) if known == class.loader() => {}
            None if !self.loaders.contains(&Some(class.loader())) => self.loaders[number] = Some(class.loader()),
            _ => return Err(Refusal::Stale),
        }
        tables.bind_class(id, class);
        self.missing_classes -= 1;
        Ok(())
    }

    fn bind_mirrors(&self, env: &Env<'_>, tables: &Tables) {
        for (id, symbol) in (0..).map(ObjectId).zip(&self.manifest.objects) {
            if let ObjectSymbol::Mirror(class) = *symbol
                && tables.object(id).is_null()
                && let Some(class) = tables.try_class(class)
            {
                tables.bind_object(id, class.raw_mirror(env));
            }
        }
    }

    pub fn class_defined(&mut self, env: &Env<'_>, class: &'static Class, tables: &Tables) -> Result<(), Refusal> {
        let position = self.manifest.classes.iter().position(|symbol| symbol.0 == class.key().0);
        if let Some(id) = position.map(|id| ClassId(id as u32)).filter(|&id| tables.try_class(id).is_none()) {
            self.bind(id, class, tables)?;
            self.bind_mirrors(env, tables);
        }
        Ok(())
    }

    pub fn is_finished(&self) -> bool {
        self.missing_classes == 0 && self.undecided.is_empty()
    }

    pub fn allows(&self, gate: Gate) -> bool {
        let facts = self.manifest.gates.iter().find(|entry| entry.0 == gate).map_or(&[][..], |entry| &entry.1);
        facts.iter().all(|position| self.undecided.binary_search(position).is_err())
    }

    /// Decides the facts that must hold by now, and those behind the gates that `is_ready` accepts.
    pub fn decide(
        &mut self,
        env: &Env<'_>,
        tables: &Tables,
        reliances: &mut Reliances,
        is_ready: impl Fn(Gate) -> bool,
    ) -> Result<(), Refusal> {
        let mut is_due: Vec<_> = self.manifest.facts.iter().map(|fact| fact.1).collect();
        let ready = self.manifest.gates.iter().filter(|entry| is_ready(entry.0));
        ready.flat_map(|entry| &entry.1).for_each(|&position| is_due[position as usize] = true);
        let mut undecided = std::mem::take(&mut self.undecided);
        let mut refusal;
        // An object may be found by a later fact than one that is about it.
        loop {
            let (before, mut lacks_object) = (undecided.len(), false);
            refusal = None;
            undecided.retain(|&position| {
                let (fact, is_urgent) = self.manifest.facts[position as usize];
                if !is_due[position as usize] {
                    return true;
                }
                match self.judge(env, fact, tables, reliances).unwrap_or(Verdict::Unreached) {
                    Verdict::Holds => return false,
                    Verdict::Unreached => lacks_object |= fact.subject().is_some(),
                    Verdict::Fails => refusal = refusal.or(is_urgent.then_some(Refusal::NotYet)),
                    Verdict::Contradicted => refusal = Some(Refusal::Stale),
                }
                true
            });
            if !lacks_object || undecided.len() == before {
                break;
            }
        }
        self.undecided = undecided;
        refusal.map_or(Ok(()), Err)
    }

    /// `None` if what the fact is about is not bound.
    fn judge(&self, env: &Env<'_>, fact: Fact, tables: &Tables, reliances: &mut Reliances) -> Option<Verdict> {
        let object = |id| tables.try_object(env, id);
        let is_value = |found: Option<Found<'_>>, expected| found.is_some_and(|it| self.unify(it, expected, tables));
        let is_method = |found: Option<&Method>, expected: MethodId| {
            let expected = tables.try_method(expected);
            // A signature-polymorphic method has one position for all of its uses.
            found.zip(expected).is_some_and(|(a, b)| a.class() == b.class() && a.position() == b.position())
        };
        Some(match fact {
            Fact::Initialized(class) => tables.try_class(class).is_some_and(Class::is_initialized).into(),
            Fact::Sees { loader, name_hash, class, is_asked } => {
                let (loader, key) = (self.loaders[usize::from(loader)]?, self.key_of(class));
                match loader.find_by_name_hash(name_hash) {
                    Some(found) if found.key() == key => Verdict::Holds,
                    Some(_) => Verdict::Contradicted,
                    None if is_asked => Verdict::Fails,
                    None => {
                        reliances.names.push((loader, name_hash, key));
                        Verdict::Holds
                    }
                }
            }
            Fact::Accessible { accessor, class } => {
                tables.try_class(accessor)?.can_access(tables.try_class(class)?).into()
            }
            Fact::Agrees { accessor, index, holder } => {
                tables.try_class(accessor)?.agree_on_types(index, tables.try_class(holder)?).into()
            }
            Fact::Field { object: id, statics_of, offset, kind, value } => {
                let holder = object(id)?;
                let is_ready = statics_of.is_none_or(|class| tables.class(class).is_initialized());
                // SAFETY: the object's class has the key that it had when the field was read.
                is_value(
                    is_ready.then(|| unsafe { constants::read(holder, offset, Kind::ALL[usize::from(kind)]) }),
                    value,
                )
                .into()
            }
            Fact::CallSiteTarget { site, target } => {
                let holds = is_value(Some(CALL_SITE_TARGET.get_raw(object(site)?).into()), Constant::Object(target));
                reliances.call_sites.extend(holds.then_some(site));
                holds.into()
            }
            Fact::Length { array, length } => (object(array)?.length() as i32 == length).into(),
            Fact::Element { array, index, value } => is_value(constants::element(object(array)?, index), value).into(),
            Fact::Pool { class, index, value } => {
                is_value(constants::pool_value(env, tables.try_class(class)?, index), value).into()
            }
            Fact::Adapter { site, method, appendix } => {
                let (found, extra) = constants::adapter(env, slot_behind(site, tables)?).unzip();
                let expected = appendix.map_or(Constant::Bits(0), Constant::Object);
                (is_method(found, method) && is_value(extra.map(Found::from), expected)).into()
            }
            Fact::HandleTarget { handle, method } => {
                is_method(constants::handle_target(object(handle)?), method).into()
            }
            Fact::MemberTarget { member, method } => is_method(constants::named_method(object(member)?), method).into(),
        })
    }

    /// Whether `found` can be what the compiler saw. It took objects with different numbers to be different.
    fn unify(&self, found: Found<'_>, expected: Constant, tables: &Tables) -> bool {
        match (found, expected) {
            (Found::Bits(found), Constant::Bits(expected)) => found == expected,
            (Found::Object(found), Constant::Object(id)) if !tables.object(id).is_null() => {
                found.reference() == tables.object(id)
            }
            (Found::Object(found), Constant::Object(id)) => {
                let ObjectSymbol::Found(class) = self.manifest.objects[id.0 as usize] else { return false };
                let fits = tables.try_class(class) == Some(found.class()) && !tables.has_object(found);
                fits.then(|| tables.bind_object(id, found)).is_some()
            }
            _ => false,
        }
    }
}
