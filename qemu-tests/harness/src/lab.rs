//! Builds what only tests need: test kernels, and the probe.

use std::ops::Deref;
use std::path::PathBuf;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use perf_regs_guest::{Choice, Program};
use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Backend, Kernel, Release, Target, tools};

use crate::test_kernel::{self, Extras};

static PROBE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../probe");

/// A [`perf_regs_guest::Lab`] that can build for tests too.
pub struct Lab(perf_regs_guest::Lab);

impl Deref for Lab {
    type Target = perf_regs_guest::Lab;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Lab {
    /// Opens the user's cache.
    pub fn open(choice: Choice) -> Result<Self> {
        perf_regs_guest::Lab::open(choice).map(Self)
    }

    /// Takes Debian's source of `release` in place of the default, unless the choice has a source.
    #[must_use]
    pub fn with_release(self, release: Release) -> Self {
        Self(self.0.with_release(release))
    }

    /// The same, with another choice of kernel.
    pub fn with_choice(&self, choice: Choice) -> Result<Self> {
        self.0.with_choice(choice).map(Self)
    }

    /// The chosen kernel with `backend` and test code.
    pub fn test_kernel(
        &self,
        target: &'static Target,
        backend: Backend,
        extras: Extras,
    ) -> Result<Kernel<'_>> {
        let kernel = self.kernel(target)?;
        let tests = test_kernel::tests(&self.cache, target, kernel.source, backend, extras)?;
        Ok(Kernel { backend, tests: Some(tests), ..kernel })
    }

    /// The static probe that reads samples as a program of `abi`, with workloads for all of
    /// `target`'s ABIs.
    pub fn probe(&self, target: &Target, abi: &UserAbi) -> Result<PathBuf> {
        tools::require(&tools::for_programs(target.abis))?;
        let compiler = |abi: &UserAbi| {
            format!("{}={}", abi.name, [&[&*abi.tool("gcc")], abi.cflags].concat().join(" "))
        };
        let workloads = target.abis.iter().map(compiler).collect::<Vec<_>>().join(";");
        let variables = &[("PERF_REGS_ABIS", workloads.as_str())];
        Program { name: "probe", source: &PROBE, variables }.build(&self.cache, abi)
    }
}
