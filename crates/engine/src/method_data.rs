//! What the engine keeps for a method once it is warm.

use std::sync::OnceLock;

use ijen_runtime::Method;
use ijen_runtime::execution::code::Code;

use crate::optimizing::MethodCompilations;
use crate::profile::Profile;
use crate::tiering::LoopWatch;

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
    pub fn of(method: &Method) -> &Self {
        let data = method.state().executor.get_or_init(|| {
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
