//! Cross-builds our static guest programs, from source that is embedded here.

use std::path::PathBuf;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use perf_regs_kernel_build::files::Files;
use perf_regs_kernel_build::process::{logged, output};
use perf_regs_kernel_build::rust::{LOCK_FILE, Toolchain};
use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Cache, Target, tools};

static INIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../init");
static PROBE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../probe");
static UAPI: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../uapi/src");
const UAPI_MANIFEST: &[u8] = include_bytes!("../../../uapi/Cargo.toml");
const MANIFEST: &str = include_str!("../../../Cargo.toml");

/// With any other model of thread-local storage, LLVM's static n64 code finds the global offset table
/// through a register that its callers do not set.
const RUSTFLAGS: &str =
    "-Ctarget-feature=+crt-static -Crelocation-model=static -Ztls-model=local-exec";
/// n64 programs start above 4 GiB by default, but the stubs through which the linker lets our static
/// code call the C library hold only 32 bits of an address.
const LINK_LOW: &str = "-Clink-arg=-Wl,-Ttext-segment=0x400000";

/// The guest's first process.
pub(crate) fn init(cache: &Cache, target: &Target) -> Result<PathBuf> {
    build(cache, "init", &INIT, target.native(), "")
}

/// The probe for `abi`, with workloads for all of `target`'s ABIs.
pub(crate) fn probe(cache: &Cache, target: &Target, abi: &UserAbi) -> Result<PathBuf> {
    tools::require(&tools::for_programs(target.abis))?;
    let compiler = |abi: &UserAbi| {
        format!("{}={}", abi.name, [&[&*abi.tool("gcc")], abi.cflags].concat().join(" "))
    };
    let workloads: Vec<_> = target.abis.iter().map(compiler).collect();
    build(cache, "probe", &PROBE, abi, &workloads.join(";"))
}

fn build(
    cache: &Cache,
    name: &str,
    source: &Dir<'static>,
    abi: &UserAbi,
    workloads: &str,
) -> Result<PathBuf> {
    let triple = abi.rust.with_context(|| format!("Rust has no target for {}", abi.name))?;
    let package = format!("perf-regs-{name}");
    let files = workspace(&format!("qemu-tests/{name}"), source)?;
    let rust = Toolchain::find()?;
    let key = files
        .key()
        .with(workloads)
        .with(&rust.version)
        .with(RUSTFLAGS)
        .with(LINK_LOW)
        .with(LOCK_FILE);
    let key = key.with(output(abi.gcc().arg("--version"))?).finish();

    let entry = cache.entry(&format!("{name}-{triple}-{key}"), |entry| {
        let work = cache.work(&format!("programs-{triple}"))?;
        let folder = work.path.join("source");
        files.write(&folder)?;
        // Cargo drops from the lock file what this part of the workspace does not use.
        fs_err::write(folder.join("Cargo.lock"), LOCK_FILE)?;

        let mut cargo = rust.cargo(&folder);
        cargo.args([
            "rustc",
            "--profile=guest",
            "--package",
            &package,
            "--target",
            triple,
            "--target-dir=../target",
        ]);
        if !rust.has_std(triple) {
            cargo.arg("-Zbuild-std=std,panic_abort");
        }
        cargo.args(["--bin", &package, "--", LINK_LOW]);
        cargo.env("RUSTFLAGS", format!("{RUSTFLAGS} -Clinker={}", abi.tool("gcc")));
        cargo
            .env("PERF_REGS_ABIS", workloads)
            .env("CARGO_TERM_COLOR", "never")
            .stdin(work.lock.try_clone()?);
        logged(
            cargo,
            &format!("Building the guest's {name} for {}", abi.name),
            24,
            &work.path.join("build.log"),
        )?;

        let built = work.path.join("target").join(triple).join("guest").join(&package);
        Ok(fs_err::copy(built, entry.join(&package)).map(drop)?)
    })?;
    Ok(entry.join(package))
}

/// The project's workspace, cut down to `member` and `uapi`.
fn workspace(member: &str, source: &Dir<'static>) -> Result<Files> {
    let (before, rest) =
        MANIFEST.split_once("members = [").context("the workspace has no members")?;
    let (_, after) = rest.split_once(']').context("the workspace's members have no end")?;
    let mut files = Files::default();
    files.add("Cargo.toml", format!("{before}members = [\"{member}\"]{after}").into_bytes());
    files.add("uapi/Cargo.toml", UAPI_MANIFEST);
    files.add_embedded("uapi/src", &UAPI);
    files.add_embedded(member, source);
    Ok(files)
}
