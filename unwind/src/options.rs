use std::env;
use std::path::PathBuf;

use crate::{Debuginfod, Filter, Weight};

/// Where to look for binaries, and what to unwind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Copies of the recorded machine's files, build folders or single files, searched in order.
    ///
    /// Where the recording has nothing by which to check a file, only one from these is used.
    pub sysroots: Vec<PathBuf>,
    /// A folder with the files of the root that `perf-regs record` noted, if that is a tarball.
    pub unpacked_root: Option<PathBuf>,
    /// perf's build-id cache. By default `~/.debug`, after `$PERF_BUILDID_DIR` if that is set.
    pub build_id_cache: Option<PathBuf>,
    /// Where to ask for files that are nowhere else. By default, what the environment says.
    pub debuginfod: Debuginfod,
    /// Adds a frame for each inlined function, where there is debugging information.
    pub inline: bool,
    /// Gives frames their source file and line, where there is debugging information.
    pub lines: bool,
    /// Keeps only the samples of the event with this name, in any letter case. Modifiers such as
    /// `:u`, and the kind of core as in `cpu_atom/cycles/`, may be left off.
    ///
    /// Whatever adds samples up takes one event: the first that has samples, of those that are
    /// kept.
    pub event: Option<String>,
    /// Keeps only the samples of some tasks, CPUs or times.
    pub filter: Filter,
    /// What a sample counts for where samples are added up. By default it is its period, unless
    /// all periods are equal.
    pub weight: Option<Weight>,
    /// Puts the innermost function first in folded stacks, and so at the bottom of a flame graph.
    pub reverse: bool,
    /// Leaves the thread's name out of folded stacks, so that a flame graph has all threads in one.
    pub merge_threads: bool,
    /// Whether the traces are samples, or stretches of time.
    pub measure: Measure,
}

/// What a trace stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Measure {
    /// A sample of an event.
    #[default]
    Events,
    /// A thread's wait, from a context switch until it ran again. Its period is in nanoseconds, and
    /// its innermost frame says whether it was blocked or preempted.
    OffCpu,
    /// Such a wait, or a sample with the thread's running time since its last one.
    Wall,
}

impl Default for Options {
    fn default() -> Self {
        let cache = env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        Self {
            sysroots: Vec::new(),
            unpacked_root: None,
            build_id_cache: cache.or_else(|| Some(env::home_dir()?.join(".debug"))),
            debuginfod: Debuginfod::from_environment(),
            inline: false,
            lines: false,
            event: None,
            filter: Filter::default(),
            weight: None,
            reverse: false,
            merge_threads: false,
            measure: Measure::default(),
        }
    }
}
