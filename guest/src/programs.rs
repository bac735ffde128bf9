//! Cross-builds our static guest programs, from source that is embedded here.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use perf_regs_kernel_build::files::Files;
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::rust::{CrossBuild, LOCK_FILE, Toolchain};
use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Cache, Target};
use toml_edit::{Array, DocumentMut, value};

static INIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/init");
static UAPI: Dir = include_dir!("$CARGO_MANIFEST_DIR/../uapi/src");
const UAPI_MANIFEST: &[u8] = include_bytes!("../../uapi/Cargo.toml");
static EVENTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../recorder/events");
const MANIFEST: &str = include_str!("../../Cargo.toml");

/// With any other model of thread-local storage, LLVM's static n64 code finds the global offset
/// table through a register that its callers do not set.
const RUSTFLAGS: &str =
    "-Ctarget-feature=+crt-static -Crelocation-model=static -Ztls-model=local-exec";
/// n64 programs start above 4 GiB by default, but the stubs through which the linker lets our
/// static code call the C library hold only 32 bits of an address.
const LINK_LOW: &str = "-Clink-arg=-Wl,-Ttext-segment=0x400000";

/// The guest's first process.
pub(crate) fn init(cache: &Cache, target: &Target) -> Result<PathBuf> {
    Program { name: "init", source: &INIT, variables: &[] }.build(cache, target.native())
}

/// A package of this workspace that needs no other but `uapi` and `events`.
pub struct Program<'a> {
    /// Its name, after `perf-regs-`.
    pub name: &'a str,
    /// Its folder.
    pub source: &'a Dir<'static>,
    /// What its build script reads from the environment.
    pub variables: &'a [(&'a str, &'a str)],
}

impl Program<'_> {
    /// The static program for `abi`, from the cache if it is there.
    pub fn build(&self, cache: &Cache, abi: &UserAbi) -> Result<PathBuf> {
        let Self { name, source, variables } = *self;
        let triple = abi.rust.with_context(|| format!("Rust has no target for {}", abi.name))?;
        let package = format!("perf-regs-{name}");
        let files = workspace(name, source)?;
        let rust = Toolchain::find()?;
        let key = files
            .key()
            .with(format!("{variables:?}"))
            .with(&rust.version)
            .with(RUSTFLAGS)
            .with(LINK_LOW)
            .with(LOCK_FILE);
        let key = key.with(output(abi.gcc().arg("--version"))?).finish();

        let entry = cache.entry(&format!("{name}-{triple}-{key}"), |entry| {
            let progress = (&*format!("Building the guest's {name} for {}", abi.name), 24);
            let build = CrossBuild {
                workspace: &files,
                package: &package,
                profile: "guest",
                triple,
                progress,
            };
            let adjust = |cargo: &mut Command| {
                cargo.args((!rust.has_std(triple)).then_some("-Zbuild-std=std,panic_abort"));
                cargo.args(["--", LINK_LOW]).envs(variables.iter().copied());
                cargo.env("RUSTFLAGS", format!("{RUSTFLAGS} -Clinker={}", abi.tool("gcc")));
            };
            build.run(&cache.work(&format!("programs-{triple}"))?, adjust, entry)
        })?;
        Ok(entry.join(package))
    }
}

/// The project's workspace, cut down to `member` and what it may need.
fn workspace(member: &str, source: &Dir<'static>) -> Result<Files> {
    let mut manifest: DocumentMut = MANIFEST.parse()?;
    manifest["workspace"]["members"] = value(Array::from_iter([member]));
    let mut files = Files::default();
    files.add("Cargo.toml", manifest.to_string().into_bytes());
    files.add("uapi/Cargo.toml", UAPI_MANIFEST);
    files.add_embedded("uapi/src", &UAPI);
    files.add_embedded("recorder/events", &EVENTS);
    files.add_embedded(member, source);
    Ok(files)
}
