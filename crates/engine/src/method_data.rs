//! What the engine keeps for a method once it is warm.

use std::sync::OnceLock;

use ijen_runtime::execution::code::Code;
use ijen_runtime::{Class, Method};
use parking_lot::Mutex;

use crate::optimizing::MethodCompilations;
use crate::profile::Profile;
use crate::tiering::LoopWatch;

/// Those that have a [`MethodData`].
static WARM_METHODS: Mutex<Vec<&'static Method>> = Mutex::new(Vec::new());

pub struct MethodData {
    pub profile: Profile,
    /// `None` inside if the method cannot be compiled.
    pub baseline: OnceLock<Option<&'static Code>>,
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
                profile: Profile::new(method.code().expect("the method has code")),
                baseline: OnceLock::new(),
                loop_watch: LoopWatch::default(),
                optimized: MethodCompilations::default(),
            })
        });
        data.downcast_ref().expect("only the engine sets it")
    }

    pub fn baseline_code(&self) -> Option<&'static Code> {
        self.baseline.get().copied().flatten()
    }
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
        warm.iter().filter_map(|method| MethodData::existing(method)).for_each(|data| data.profile.forget_unloaded());
    }
}
