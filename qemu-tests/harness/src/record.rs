//! The steps of a job that records a program with the real `perf`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Cache, Target, tools};

use crate::{Job, Lab};

const SAVE_KERNEL: &str = include_str!("save-kernel.c");

/// A `perf record --call-graph dwarf`.
#[derive(Clone, Debug)]
pub struct Recorder {
    /// The `perf.data` to make.
    pub file: PathBuf,
    /// The events. With none perf chooses: cycles where there is a PMU, or else cpu-clock.
    pub events: Vec<String>,
    /// Samples a second.
    pub frequency: u32,
    /// The bytes of stack in each sample.
    pub stack_size: u32,
}

impl Recorder {
    /// The folder beside a recording that holds the guest kernel's vDSOs and symbols.
    pub fn kernel_folder(file: &Path) -> PathBuf {
        file.with_added_extension("kernel")
    }

    /// Makes `job` fill and fetch the [kernel folder](Self::kernel_folder).
    pub fn save_kernel(&self, lab: &Lab, target: &Target, job: &mut Job) -> Result<()> {
        let folder = Self::kernel_folder(&self.file);
        let can_compile = |abi: &&UserAbi| {
            tools::missing(&tools::for_programs(std::slice::from_ref(abi))).is_empty()
        };
        for (index, abi) in target.abis.iter().filter(can_compile).enumerate() {
            let tool = format!("save-kernel-{}", abi.name);
            job.tool(&tool, &compile(&lab.cache, abi)?)?;
            let words =
                [tool.into(), folder.clone().into(), format!("vdso-{}.so", abi.name).into()];
            job.run(words.into_iter().chain((index == 0).then(|| OsString::from("all"))));
        }
        job.fetch(&folder);
        Ok(())
    }

    /// Makes `job` record `command`, which it must already hold, and fetch the file.
    pub fn record(
        &self,
        lab: &Lab,
        target: &'static Target,
        job: &mut Job,
        command: &[OsString],
    ) -> Result<()> {
        job.tool("perf", &lab.perf(target)?)?;
        let mut words = Vec::from(["perf", "record", "--no-buildid-cache"].map(OsString::from));
        // An emulated perf is slow to drain its buffer, and one lost mmap record spoils a whole task.
        words.push("--mmap-pages=16M".into());
        words.push(format!("--call-graph=dwarf,{}", self.stack_size).into());
        words.push(format!("--freq={}", self.frequency).into());
        words.extend(self.events.iter().map(|event| format!("--event={}", event.trim()).into()));
        // `./` keeps perf from taking the name `-` for its output.
        words.extend(["--output".into(), Path::new(".").join(&self.file).into(), "--".into()]);
        job.run(words.iter().chain(command));
        job.fetch(&self.file);
        Ok(())
    }
}

fn compile(cache: &Cache, abi: &UserAbi) -> Result<PathBuf> {
    let key = perf_regs_kernel_build::cache::Key::default()
        .with(SAVE_KERNEL)
        .with(output(abi.gcc().arg("--version"))?);
    let name = format!("save-kernel-{}-{}-{}", abi.toolchain, abi.name, key.finish());
    let entry = cache.entry(&name, |entry| {
        fs_err::write(entry.join("save-kernel.c"), SAVE_KERNEL)?;
        let flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-static", "-s", "-o", "save-kernel"];
        output(abi.gcc().current_dir(entry).args(flags).arg("save-kernel.c")).map(drop)
    })?;
    Ok(entry.join("save-kernel"))
}
