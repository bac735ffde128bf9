// SPDX-License-Identifier: GPL-2.0-only

//! The kernel's own `perf_regs.c`, compiled for the host from Debian's source.
//!
//! It is built with the kernel's real `asm/ptrace.h` and `asm/perf_regs.h`. Every other header is
//! empty, and `stock/kernel.h` stands in for what they would declare.

#![forbid(unsafe_code)]

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fs_err as fs;
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::{Cache, Source, Version};
use tempfile::TempDir;

/// A program of `stock/`, linked with one of the kernel's backends.
pub struct Stock(TempDir);

impl Stock {
    /// Builds `main` with the backend in the kernel's `arch/ARCH`, under the given `CONFIG_`
    /// options.
    pub fn build(main: &str, arch: &str, options: &[&str]) -> Result<Self> {
        let source = Source::debian(&Cache::open()?, &Version::ALL[0])?;
        let (arch, folder) = (source.root.join("arch").join(arch), tempfile::tempdir()?);
        let ours = Path::new(env!("CARGO_MANIFEST_DIR")).join("stock");

        let backend = arch.join("kernel/perf_regs.c");
        let headers =
            ["asm/ptrace.h", "uapi/asm/ptrace.h"].map(|name| arch.join("include").join(name));
        for file in headers.iter().chain([&backend]) {
            let text = fs::read_to_string(file)?;
            for name in
                text.lines().filter_map(|line| line.strip_prefix("#include <")?.split('>').next())
            {
                if name.starts_with("linux/")
                    || !(name.ends_with("asm/ptrace.h") || name.ends_with("perf_regs.h"))
                {
                    perf_regs_kernel_build::files::replace(&folder.path().join(name), b"")?;
                }
            }
        }

        let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        let mut build = cc::Build::new();
        build
            .host(&host)
            .target(&host)
            .opt_level(2)
            .debug(false)
            .pic(false)
            .warnings(false)
            .cargo_metadata(false);
        build.includes([folder.path(), &arch.join("include"), &arch.join("include/uapi")]);
        for option in options {
            build.define(&format!("CONFIG_{option}"), "1");
        }
        let mut compiler = build.try_get_compiler()?.to_command();
        compiler
            .args(["-w", "-no-pie", "-fno-strict-aliasing", "-include"])
            .arg(ours.join("kernel.h"));
        output(
            compiler.arg(backend).arg(ours.join(main)).arg("-o").arg(folder.path().join("stock")),
        )?;
        Ok(Self(folder))
    }

    /// The command that runs it.
    pub fn command(&self) -> Command {
        Command::new(self.0.path().join("stock"))
    }
}
