//! Arguments that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::PossibleValue;
use perf_regs_guest::Choice;
use perf_regs_harness::Lab;
use perf_regs_kernel_build::config::{Config, Flavor};
use perf_regs_kernel_build::{Backend, Release, Target};

/// Parses a target's name for clap.
pub fn target(name: &str) -> Result<&'static Target, String> {
    Target::named(name).map_err(|error| error.to_string())
}

/// Parses a positive number of seconds for clap.
pub fn seconds(text: &str) -> Result<Duration, String> {
    const WEEK: f64 = 7.0 * 24.0 * 3600.0;
    match text.trim().parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= WEEK => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!("give a number of seconds above 0 and up to {WEEK}")),
    }
}

/// Any number of targets.
#[derive(clap::Args)]
pub struct Targets {
    /// The targets, or `all` [default: x86_64, i386, arm64, mips64el and mips]
    #[arg(value_name = "TARGET", value_parser = targets)]
    named: Vec<&'static [Target]>,
}

fn targets(name: &str) -> Result<&'static [Target], String> {
    if name.trim().eq_ignore_ascii_case("all") {
        return Ok(Target::ALL);
    }
    target(name).map(std::slice::from_ref)
}

impl Targets {
    /// Those that were named, each once, or else the default ones.
    pub fn list(&self) -> Vec<&'static Target> {
        if self.named.is_empty() {
            return Target::DEFAULT.iter().collect();
        }
        let is_named =
            |it: &&Target| self.named.iter().copied().flatten().any(|t| t.name == it.name);
        Target::ALL.iter().filter(is_named).collect()
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Rust,
    Stock,
}

#[derive(Clone, Copy, ValueEnum)]
enum FlavorName {
    /// The options that distributions harden with
    Hardened,
    /// The kernel's run-time checkers
    Debug,
    /// Debian's own config without its drivers, for x86_64 and arm64
    Debian,
    /// Built with clang and lld, as by `make LLVM=1`
    Llvm,
}

/// The choice of kernel.
#[derive(clap::Args)]
#[command(next_help_heading = "Kernel")]
pub struct KernelOptions {
    /// Whose register sampling the kernel has [default: rust]
    #[arg(long, value_enum, ignore_case = true)]
    backend: Option<BackendName>,
    /// Use a kernel that is already built
    #[arg(long, value_name = "FILE", conflicts_with_all = ["backend", "config", "flavor"])]
    image: Option<PathBuf>,
    /// Build this Linux, fetched from Debian's mirror: 6.1 or a later series, or a sublevel such as
    /// 6.12.95 [default: 6.12, from the installed linux-source-6.12]
    #[arg(long, value_name = "VERSION", conflicts_with = "kernel_src")]
    kernel_version: Option<Release>,
    /// Build from this Linux source, which is only read
    #[arg(long, value_name = "DIR|TARBALL")]
    kernel_src: Option<PathBuf>,
    /// Add the options in this file to the config; repeatable
    #[arg(long, value_name = "FRAGMENT")]
    config: Vec<PathBuf>,
    /// Build another kind of kernel than the smallest that will do
    #[arg(long, value_enum, ignore_case = true)]
    flavor: Option<FlavorName>,
}

impl KernelOptions {
    /// These options as they would be typed.
    pub fn words(&self) -> Vec<String> {
        let name = |value: Option<PossibleValue>| value.map(|value| value.get_name().to_owned());
        let path = |path: &PathBuf| path.display().to_string();
        let options = [
            ("--backend", name(self.backend.and_then(|it| it.to_possible_value()))),
            ("--flavor", name(self.flavor.and_then(|it| it.to_possible_value()))),
            ("--image", self.image.as_ref().map(path)),
            ("--kernel-version", self.kernel_version.map(|it| it.to_string())),
            ("--kernel-src", self.kernel_src.as_ref().map(path)),
        ];
        let all =
            options.into_iter().chain(self.config.iter().map(|it| ("--config", Some(path(it)))));
        all.filter_map(|(option, value)| Some([option.to_owned(), value?])).flatten().collect()
    }

    /// Reads the fragments and opens the cache.
    pub fn lab(&self) -> Result<Lab> {
        let mut fragment = Config::default();
        for path in &self.config {
            fragment.extend(&Config::read(path)?);
        }
        let backend = match self.backend {
            Some(BackendName::Stock) => Backend::Stock,
            Some(BackendName::Rust) | None => Backend::Rust,
        };
        let flavor = self.flavor.map(|name| match name {
            FlavorName::Hardened => Flavor::Hardened,
            FlavorName::Debug => Flavor::Debug,
            FlavorName::Debian => Flavor::Debian,
            FlavorName::Llvm => Flavor::Llvm,
        });
        let lab = Lab::open(Choice {
            backend,
            image: self.image.clone(),
            source: self.kernel_src.clone(),
            fragment,
            flavor,
        })?;
        Ok(match self.kernel_version {
            Some(release) => lab.with_release(release),
            None => lab,
        })
    }
}
