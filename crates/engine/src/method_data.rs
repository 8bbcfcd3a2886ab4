//! What the engine keeps for a method once it is warm.

use std::sync::OnceLock;

use hashbrown::HashSet;
use ijen_runtime::execution::code::{Code, CodeKind};
use ijen_runtime::memory::account::{Account, Use};
use ijen_runtime::{Class, Env, Method, World};
use parking_lot::Mutex;

use crate::optimizing::MethodCompilations;
use crate::profile::Profile;
use crate::recall;
use crate::tiering::{self, LoopWatch};

/// Those that have a [`MethodData`].
static WARM_METHODS: Mutex<Vec<&'static Method>> = Mutex::new(Vec::new());

pub struct MethodData {
    method: &'static Method,
    /// Most methods whose code comes from the cache have none.
    profile: OnceLock<Box<Profile>>,
    pub baseline: Mutex<Option<&'static Code>>,
    pub loop_watch: LoopWatch,
    pub optimized: MethodCompilations,
}

impl MethodData {
    #[inline]
    pub fn existing(method: &Method) -> Option<&Self> {
        method.existing_state()?.executor.get()?.downcast_ref()
    }

    /// The method must have code, and its class be linked.
    pub fn of(method: &'static Method) -> &'static Self {
        let data = method.state().executor.get_or_init(|| {
            WARM_METHODS.lock().push(method);
            Box::new(Self {
                method,
                profile: OnceLock::new(),
                baseline: Mutex::new(None),
                loop_watch: LoopWatch::default(),
                optimized: MethodCompilations::default(),
            })
        });
        data.downcast_ref().expect("only the engine sets it")
    }

    pub fn existing_profile(&self) -> Option<&Profile> {
        self.profile.get().map(Box::as_ref)
    }

    pub fn profile(&self) -> &Profile {
        let code = || self.method.code().expect("the method has code");
        self.profile.get_or_init(|| Box::new(Profile::new(code(), recall::profile_of(self.method))))
    }

    /// Its profile, if this run or an earlier one has made one.
    pub fn any_profile(method: &'static Method) -> Option<&'static Profile> {
        Self::existing(method).and_then(Self::existing_profile).or_else(|| {
            let (earlier, code) = (recall::profile_of(method)?, method.code()?);
            Some(Self::of(method).profile.get_or_init(|| Box::new(Profile::new(code, Some(earlier)))))
        })
    }

    pub fn baseline_code(&self) -> Option<&'static Code> {
        *self.baseline.lock()
    }

    pub fn claim(&self, account: &mut Account) {
        account.claim(Use::Profiles, self);
        self.existing_profile().inspect(|profile| profile.claim(account));
        if let Some(CodeKind::Baseline(code)) = self.baseline_code().map(|code| &code.kind) {
            [&code.positions, &code.loops, &code.handlers]
                .iter()
                .for_each(|table| account.claim(Use::Code, &table[..]));
        }
    }
}

/// Any of them can be unloaded at the next safepoint.
pub fn warm_methods(_: &Env<'_>) -> Vec<&'static Method> {
    WARM_METHODS.lock().clone()
}

/// Frees the baseline code of classes that are being unloaded, and takes them out of the other profiles.
pub fn forget_unloaded(classes: &[&'static Class]) {
    let mut warm = WARM_METHODS.lock();
    for method in warm.extract_if(.., |method| method.class().is_unloaded()) {
        if let Some(code) = MethodData::existing(method).and_then(MethodData::baseline_code) {
            // SAFETY: a frame would have kept the class loaded.
            unsafe { code.free() };
        }
    }
    // No object has had an interface or an abstract class as its own.
    if classes.iter().any(|class| class.is_array() || !class.access().is_abstract()) {
        warm.iter()
            .filter_map(|method| MethodData::existing(method)?.existing_profile())
            .for_each(Profile::forget_unloaded);
    }
}

/// Frees all baseline code but that which starts at one of `running`.
pub fn evict_baseline(_: &World, running: &HashSet<usize>) {
    for &method in WARM_METHODS.lock().iter() {
        let is_idle = |code: &mut &Code| !running.contains(&code.start());
        if let Some(code) = MethodData::existing(method).and_then(|data| data.baseline.lock().take_if(is_idle)) {
            tiering::forget_baseline(method, code);
            // SAFETY: no frame is in it, and the method no longer leads there.
            unsafe { code.free() };
        }
    }
}
