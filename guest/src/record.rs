//! The steps of a job that records a program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use perf_regs_init::Control;
use perf_regs_kernel_build::cache::Key;
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Cache, Target, tools};

use crate::Job;

/// Out of the way of the user's files, and off the program's `PATH`.
const FOLDER: &str = "/.perf-regs";

/// Adds a step for each of `target`'s other ABIs, whose output is that ABI's vDSO.
///
/// A recorder sees only its own vDSO for certain: it takes another from a process that is still
/// there.
pub fn print_other_vdsos(job: &mut Job, cache: &Cache, target: &Target) -> Result<()> {
    let can_compile =
        |abi: &&UserAbi| tools::missing(&tools::for_programs(std::slice::from_ref(abi))).is_empty();
    for abi in target.abis[1..].iter().filter(can_compile) {
        let program = Path::new(FOLDER).join(format!("print-vdso-{}", abi.name));
        job.files.copy(&compile(cache, abi)?, &program)?;
        job.run([program]);
    }
    Ok(())
}

/// Adds a step that runs `recorder`, for [`Guest::converse`](crate::Guest::converse). `arguments`
/// gives its arguments, by whether the guest's kernel can hear the host.
pub fn run_recorder(
    job: &mut Job,
    recorder: &Path,
    arguments: impl Fn(bool) -> Vec<OsString>,
) -> Result<()> {
    let program = Path::new(FOLDER).join("recorder");
    job.files.copy(recorder, &program)?;
    let words = |hears| [program.clone().into()].into_iter().chain(arguments(hears));
    job.step(Control::IfAudible, words(true));
    job.run(words(false));
    Ok(())
}

fn compile(cache: &Cache, abi: &UserAbi) -> Result<PathBuf> {
    const SOURCE: &str = include_str!("print-vdso.c");
    const FLAGS: [&str; 6] = ["-O2", "-Wall", "-Wextra", "-Werror", "-static", "-s"];
    let key =
        Key::default().with(SOURCE).with(FLAGS.join(" ")).with(output(abi.gcc().arg("--version"))?);
    let entry = cache.entry(
        &format!("print-vdso-{}-{}-{}", abi.toolchain, abi.name, key.finish()),
        |entry| {
            fs_err::write(entry.join("main.c"), SOURCE)?;
            output(abi.gcc().current_dir(entry).args(FLAGS).arg("main.c")).map(drop)
        },
    )?;
    Ok(entry.join("a.out"))
}
