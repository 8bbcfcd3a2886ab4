//! The numbers by which the compiler knows classes, methods, fields and objects.

use std::cell::RefCell;
use std::hash::Hash;

use hashbrown::HashMap;
use ijen_runtime::{Class, Env, Global, Raw, vm};

/// Gives each key a number, and keeps what the compiler asks about it.
pub struct Table<K, V> {
    numbers: RefCell<HashMap<K, u32>>,
    entries: RefCell<Vec<(K, Option<V>)>>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { numbers: RefCell::default(), entries: RefCell::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> Table<K, V> {
    pub fn number(&self, key: K) -> u32 {
        *self.numbers.borrow_mut().entry(key).or_insert_with(|| {
            let mut entries = self.entries.borrow_mut();
            entries.push((key, None));
            entries.len() as u32 - 1
        })
    }

    #[inline]
    pub fn key(&self, number: u32) -> K {
        self.entries.borrow()[number as usize].0
    }

    /// The answer stays the same for the whole compilation.
    #[inline]
    pub fn info(&self, number: u32, describe: impl FnOnce(K) -> V) -> V {
        let (key, known) = self.entries.borrow()[number as usize];
        known.unwrap_or_else(|| {
            let info = describe(key);
            self.entries.borrow_mut()[number as usize].1 = Some(info);
            info
        })
    }

    pub fn keys(&self) -> Box<[K]> {
        self.entries.borrow().iter().map(|entry| entry.0).collect()
    }
}

/// An object that is kept alive during a compilation.
#[derive(Clone, Copy, PartialEq)]
pub enum Held {
    Mirror(&'static Class),
    Object(Global, &'static Class),
}

impl Held {
    pub fn raw<'e>(self, env: &'e Env<'_>) -> Raw<'e> {
        match self {
            Self::Mirror(class) => class.raw_mirror(env),
            Self::Object(global, _) => global.raw(env).expect("a global keeps its object"),
        }
    }
}

#[derive(Default)]
pub struct Objects {
    numbered: RefCell<Vec<Held>>,
    mirrors: RefCell<Vec<Global>>,
}

impl Objects {
    fn find_or_add(&self, is_same: impl Fn(Held) -> bool, hold: impl FnOnce() -> Held) -> u32 {
        let mut all = self.numbered.borrow_mut();
        let position = all.iter().position(|&held| is_same(held)).unwrap_or_else(|| {
            all.push(hold());
            all.len() - 1
        });
        position as u32
    }

    pub fn number_of_mirror(&self, class: &'static Class) -> u32 {
        self.find_or_add(|held| held == Held::Mirror(class), || Held::Mirror(class))
    }

    pub fn number(&self, env: &Env<'_>, object: Raw<'_>) -> u32 {
        match object.mirrored() {
            Some(class) => self.number_of_mirror(self.keep(env, class)),
            None => self.find_or_add(
                |held| held.raw(env) == object,
                || Held::Object(vm().globals.insert(object), object.class()),
            ),
        }
    }

    pub fn get(&self, number: u32) -> Held {
        self.numbered.borrow()[number as usize]
    }

    pub fn all(&self) -> Vec<Held> {
        self.numbered.borrow().clone()
    }

    /// Keeps `class` loaded. One that a kept class has resolved or inherits from needs no keeping.
    pub fn keep(&self, env: &Env<'_>, class: &'static Class) -> &'static Class {
        self.mirrors.borrow_mut().extend(class.is_unloadable().then(|| vm().globals.insert(class.raw_mirror(env))));
        class
    }

    /// Lets go of the objects, and says where they are now.
    pub fn release<'e>(self, env: &'e Env<'_>) -> Vec<Raw<'e>> {
        let numbered = self.numbered.into_inner();
        let objects = numbered.iter().map(|held| held.raw(env)).collect();
        let globals =
            numbered.iter().filter_map(|held| if let &Held::Object(global, _) = held { Some(global) } else { None });
        // SAFETY: the table made them and is being consumed, and `env` proves that the thread is running.
        globals.chain(self.mirrors.into_inner()).for_each(|global| unsafe { vm().globals.delete(global) });
        objects
    }
}
