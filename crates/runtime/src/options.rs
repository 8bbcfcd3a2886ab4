//! The settings that the command line gives the VM.

use std::num::NonZero;

/// Which tiers run Java code.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Tiers {
    Interpreter,
    Baseline,
    #[default]
    Optimizing,
}

/// Which classes have their bytecode verified.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Verification {
    None,
    /// All but the JDK's own and those of the bootstrap loader.
    #[default]
    Remote,
    All,
}

/// What a `-XX:CompileCommand` asks for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum CompileAction {
    CompileOnly,
    Exclude,
    DontInline,
}

/// A `-XX:CompileCommand`. Each pattern may start or end with `*`; classes are written with slashes.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct CompileCommand {
    pub action: CompileAction,
    pub class: String,
    pub method: String,
}

impl CompileCommand {
    pub fn matches(&self, class: &[u8], method: &[u8]) -> bool {
        matches_pattern(self.class.as_bytes(), class) && matches_pattern(self.method.as_bytes(), method)
    }
}

fn matches_pattern(pattern: &[u8], name: &[u8]) -> bool {
    match pattern {
        [b'*'] | [b'*', b'*'] => true,
        [b'*', middle @ .., b'*'] => name.windows(middle.len()).any(|window| window == middle),
        [b'*', end @ ..] => name.ends_with(end),
        [start @ .., b'*'] => name.starts_with(start),
        _ => pattern == name,
    }
}

#[derive(Clone, PartialEq, Debug, Default)]
pub struct Options {
    pub release: &'static crate::Release,
    /// `-Xmx`.
    pub max_heap: Option<usize>,
    /// `-Xms`.
    pub initial_heap: Option<usize>,
    pub sizing: crate::limits::Sizing,
    /// `-XX:MaxMetaspaceSize`.
    pub max_metaspace: Option<usize>,
    /// `-XX:ReservedCodeCacheSize`.
    pub max_code: Option<usize>,
    /// `-Xss`.
    pub stack_size: Option<usize>,
    pub tiers: Tiers,
    /// `-Xcomp` and `-Xbaseline`: a method goes to the top tier at its first call.
    pub compile_at_once: bool,
    /// `-Xbatch`: a thread waits for the compilation it asked for.
    pub wait_for_compiler: bool,
    pub compile_commands: Vec<CompileCommand>,
    /// `-Xgc-stress`: collect at every so many allocations; zero for never.
    pub gc_stress: u32,
    /// `-Xtailor-after`: when to start looking for hot code to compile for this run alone.
    pub tailor_after: Option<std::time::Duration>,
    /// `-XX:+VerifyAfterGC`: check the whole heap after each collection.
    pub verify_heap: bool,
    /// `-XX:ActiveProcessorCount`.
    pub processors: Option<NonZero<usize>>,
    pub cache: ijen_cache::Settings,
    pub enable_preview: bool,
    /// `--finalization=disabled`.
    pub disable_finalization: bool,
    /// `-Xno-leaves`: run the library's bytecode where Rust would give the same result.
    pub disable_leaves: bool,
    pub verification: Verification,
    /// Each collection deoptimises every optimised frame, as a test.
    pub deoptimize_a_lot: bool,
    /// `-XX:+RelaxAccessControlCheck`.
    pub relax_access: bool,
    /// `-XX:UseAVX`.
    pub max_avx: Option<u32>,
    pub print_compilation: bool,
    /// `-XX:+PrintNMTStatistics`: print the account of resident memory at exit.
    pub print_memory: bool,
    pub logs_collections: bool,
    /// Write `/tmp/perf-<pid>.map`, so that `perf` can name generated code.
    pub perf_map: bool,
}

#[cfg(test)]
mod tests {
    use super::matches_pattern;

    #[test]
    fn stars_match_at_either_end() {
        for pattern in ["*", "a/B*", "*/Bc", "*/B*", "a/Bc"] {
            assert!(matches_pattern(pattern.as_bytes(), b"a/Bc"), "{pattern}");
        }
        for pattern in ["", "a/B", "*B", "B*", "*x*"] {
            assert!(!matches_pattern(pattern.as_bytes(), b"a/Bc"), "{pattern}");
        }
    }
}
