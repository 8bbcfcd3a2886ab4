//! All that verification needs to know about other classes, as plain data.

use ijen_classfile::{AccessFlags, ClassImage, MemberKey};

/// A class, reached by `steps` superclass links from one that has a name.
///
/// A superclass is not named directly, because the loader of the class being verified may mean another by that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClassRef<'a> {
    /// A name for the loader of the class being verified to load, or `None` for that class itself.
    pub start: Option<&'a [u8]>,
    pub steps: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Question<'a> {
    IsInterface(ClassRef<'a>),
    /// Whether the first class is the second or extends it.
    IsSubclass(ClassRef<'a>, ClassRef<'a>),
    /// The [`Answer::Steps`] from the first class to the nearest that both extend, or `No` if that is `Object`.
    CommonSuperclass(ClassRef<'a>, ClassRef<'a>),
    /// Whether a superclass of the class being verified has this name. Nothing is loaded.
    NamesSuperclass(&'a [u8]),
    /// Whether the class being verified inherits this field or method through the given class, as a protected member
    /// from another run-time package.
    IsProtected(ClassRef<'a>, MemberKey<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    No,
    Yes,
    Steps(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadFailed;

/// What the verifier asks. A VM implements [`Classes`]; a recorder wraps that and implements this.
pub trait Hierarchy {
    fn answer(&mut self, question: Question<'_>) -> Result<Answer, LoadFailed>;
}

/// The loaded classes, as the class being verified sees them.
pub trait Classes {
    type Class: Copy + Eq;

    /// The class being verified.
    fn current(&self) -> Self::Class;
    /// Loads a class or interface, never an array, without linking it.
    fn load(&mut self, name: &[u8]) -> Result<Self::Class, LoadFailed>;
    fn image(&self, class: Self::Class) -> ClassImage<'_>;
    fn superclass(&self, class: Self::Class) -> Option<Self::Class>;
    fn direct_interfaces(&self, class: Self::Class) -> impl Iterator<Item = Self::Class>;
    fn is_in_current_package(&self, class: Self::Class) -> bool;

    /// Whether `other` is the class itself or one of its superclasses.
    fn extends(&self, class: Self::Class, other: Self::Class) -> bool {
        std::iter::successors(Some(class), |&class| self.superclass(class)).any(|ancestor| ancestor == other)
    }
}

impl<C: Classes> Hierarchy for C {
    fn answer(&mut self, question: Question<'_>) -> Result<Answer, LoadFailed> {
        let holds = match question {
            Question::IsInterface(class) => {
                let class = find(self, class)?;
                self.image(class).access().is_interface()
            }
            Question::IsSubclass(class, other) => {
                let (other, class) = (find(self, other)?, find(self, class)?);
                self.extends(class, other)
            }
            Question::CommonSuperclass(first, second) => {
                let pair = [find(self, first)?, find(self, second)?];
                let [first, second] = pair.map(|class| ancestry(self, class).collect::<Vec<_>>());
                let shared = first.iter().rev().zip(second.iter().rev()).take_while(|(a, b)| a == b).count();
                return Ok(if shared > 1 { Answer::Steps((first.len() - shared) as u32) } else { Answer::No });
            }
            Question::NamesSuperclass(name) => {
                ancestry(self, self.current()).any(|class| self.image(class).super_name() == Some(name))
            }
            Question::IsProtected(class, member) => {
                let class = find(self, class)?;
                self.extends(self.current(), class)
                    && look_up(self, class, &member)
                        .is_some_and(|(holder, access)| access.is_protected() && !self.is_in_current_package(holder))
            }
        };
        Ok(if holds { Answer::Yes } else { Answer::No })
    }
}

fn ancestry<C: Classes>(classes: &C, class: C::Class) -> impl Iterator<Item = C::Class> {
    std::iter::successors(Some(class), |&class| classes.superclass(class))
}

fn find<C: Classes>(classes: &mut C, class: ClassRef<'_>) -> Result<C::Class, LoadFailed> {
    let start = match class.start {
        Some(name) => classes.load(name)?,
        None => classes.current(),
    };
    Ok((0..class.steps).fold(start, |class, _| classes.superclass(class).unwrap_or(class)))
}

fn look_up<C: Classes>(classes: &C, class: C::Class, member: &MemberKey<'_>) -> Option<(C::Class, AccessFlags)> {
    ancestry(classes, class).find_map(|holder| {
        let image = classes.image(holder);
        let access = if member.descriptor().starts_with(b"(") {
            image.method(image.find_method(member)?).access()
        } else if let Some(position) = image.find_field(member) {
            image.field(position).access()
        } else {
            has_interface_field(classes, holder, member).then_some(AccessFlags::PUBLIC)?
        };
        Some((holder, access))
    })
}

fn has_interface_field<C: Classes>(classes: &C, class: C::Class, field: &MemberKey<'_>) -> bool {
    let mut interfaces: Vec<_> = classes.direct_interfaces(class).collect();
    let mut searched = 0;
    while let Some(&interface) = interfaces.get(searched) {
        if classes.image(interface).find_field(field).is_some() {
            return true;
        }
        for parent in classes.direct_interfaces(interface) {
            if !interfaces.contains(&parent) {
                interfaces.push(parent);
            }
        }
        searched += 1;
    }
    false
}
