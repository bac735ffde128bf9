//! The real `perf`, cross-built statically from a kernel's `tools/perf`.

use std::path::PathBuf;

use anyhow::Result;
use fs_err as fs;

use crate::build::{make, source_copy, tools};
use crate::host::cache::Cache;
use crate::host::process::{command, logged, output};
use crate::patch::overlay::Overlay;
use crate::source::Source;
use crate::target::Target;

/// The cross toolchains have no library but libc. `perf record` needs none to sample stacks.
const OPTIONS: &[&str] = &[
    "LDFLAGS=-static",
    "NO_LIBELF=1",
    "NO_LIBTRACEEVENT=1",
    "NO_JEVENTS=1",
    "NO_LIBPYTHON=1",
    "NO_LIBPERL=1",
    "NO_SHELLCHECK=1",
    "NO_JVMTI=1",
    "NO_AUXTRACE=1",
    "NO_PERF_READ_VDSO32=1",
    "NO_PERF_READ_VDSOX32=1",
    "NO_LIBCRYPTO=1",
    "NO_LIBNUMA=1",
    "NO_LZMA=1",
    "NO_LIBZSTD=1",
    "NO_SLANG=1",
    "NO_LIBLLVM=1",
    "NO_LIBBFD=1",
    "NO_DEMANGLE=1",
    "WERROR=0",
    "EXTRA_CFLAGS=-O1 -g0",
];

/// A `perf` to build.
pub struct Perf<'a> {
    /// What it runs on.
    pub target: &'static Target,
    /// The kernel source that it is part of.
    pub source: &'a Source,
    /// Whether it gets our patch, with which it asks for vg on machines without a PMU.
    pub patched: bool,
}

impl Perf<'_> {
    /// The program, from the cache if it is there.
    pub fn build(&self, cache: &Cache) -> Result<PathBuf> {
        let (target, source) = (self.target, self.source);
        tools::require(
            &[tools::for_kernel(target), tools::for_programs(&target.abis[..1])].concat(),
        )?;
        let overlay =
            if self.patched { Overlay::perf_tool(&source.root)? } else { Overlay::default() };
        let gcc = output(target.native().gcc().arg("--version"))?;
        let key = overlay.patches.key().with(&source.content).with(gcc).with(OPTIONS.join(" "));

        let name = format!("perf-{}-{}", target.native().toolchain, key.finish());
        let entry = cache.entry(&name, |entry| {
            // One source folder serves all targets. The objects are not worth keeping.
            let work = cache.work(&format!("perf-{}", source.lineage))?;
            source_copy::update(&work.path, source, &overlay)?;
            let objects = entry.join("objects");
            fs::create_dir(&objects)?;

            let mut make = make::command(&work, target)?;
            make.args(["-C", "tools/perf", "-f", "Makefile.perf"]).args(OPTIONS);
            // Newer versions build a test workload in Rust if they find a rustc, even one that
            // lacks the target.
            make.arg("NO_RUST=1");
            // They also have 16-bit atomics. For RISC-V, gcc 12 links those only with this option.
            make.arg("EXTRA_PERFLIBS=-pthread");
            make.arg(format!("O={}", objects.display())).arg(objects.join("perf"));
            let what = format!("Building perf {} for {}", source.version.name, target.name);
            logged(make, &what, 520, &work.path.join("build.log"))?;

            let mut strip = command(target.native().tool("strip"));
            output(strip.arg(objects.join("perf")).arg("-o").arg(entry.join("perf")))?;
            Ok(fs::remove_dir_all(objects)?)
        })?;
        Ok(entry.join("perf"))
    }
}
