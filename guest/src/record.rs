//! The steps of a job that records a program with the real `perf`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use perf_regs_init::{Control, RING_MIB};
use perf_regs_kernel_build::cache::Key;
use perf_regs_kernel_build::process::output;
use perf_regs_kernel_build::target::UserAbi;
use perf_regs_kernel_build::{Cache, Target, tools};
use perf_regs_perf_data::{Destination, KernelFolder};

use crate::fetch::{DATA, Fetch, KERNEL, Purpose, Recording};
use crate::{Guest, Job, Lab};

/// Our small programs for the guest, each with its source.
const SAVE_KERNEL: (&str, &str) = ("save-kernel", include_str!("save-kernel.c"));
const WAIT_FOR_ALL: (&str, &str) = ("wait-for-all", include_str!("wait-for-all.c"));

/// The largest stack dump that a sample can ask for.
const MOST_STACK: u32 = 65528;

/// A `perf record --call-graph dwarf`.
#[derive(Clone, Debug)]
pub struct Recorder {
    /// Where the recording is saved.
    pub destination: Destination,
    /// The events. With none perf chooses: cycles where there is a PMU, or else cpu-clock.
    pub events: Vec<String>,
    /// Samples a second.
    pub frequency: u32,
    /// The bytes of stack in each sample.
    pub stack_size: u32,
}

impl Recorder {
    /// Makes `job` fill and fetch the kernel folder, with the guest kernel's vDSOs and symbols.
    pub fn save_kernel(&self, lab: &Lab, target: &Target, job: &mut Job) -> Result<()> {
        let root = job.root.clone();
        let (folder, recording) = self.in_guest(job);
        recording.root = root;
        let can_compile = |abi: &&UserAbi| {
            tools::missing(&tools::for_programs(std::slice::from_ref(abi))).is_empty()
        };
        for (index, abi) in target.abis.iter().filter(can_compile).enumerate() {
            let tool = format!("save-kernel-{}", abi.name);
            job.tool(&tool, &compile(&lab.cache, abi, SAVE_KERNEL)?)?;
            let words =
                [tool.into(), folder.join(KERNEL).into(), KernelFolder::vdso_name(abi.name).into()];
            job.run(words.into_iter().chain((index == 0).then(|| OsString::from("all"))));
        }
        Ok(())
    }

    /// Ends the next recording after `duration`. Until then it goes on for as long as any process of
    /// `command` runs, for which `command` gets a new first word.
    pub fn limit(
        &self,
        lab: &Lab,
        target: &Target,
        job: &mut Job,
        command: &mut Vec<OsString>,
        duration: Duration,
    ) -> Result<()> {
        // It may be sampled too. In the kernel folder it comes back, and is found for unwinding.
        let program = self.in_guest(job).0.join(KERNEL).join(WAIT_FOR_ALL.0);
        job.files.copy(&compile(&lab.cache, target.native(), WAIT_FOR_ALL)?, &program)?;
        command.insert(0, program.into());
        job.control(Control::Duration, &duration.as_millis().to_string());
        Ok(())
    }

    /// Turns live stacks on. If the kernel has them, the next recording, which must be of `command`,
    /// asks for the largest stack dump in place of [`stack_size`](Self::stack_size).
    pub fn prefer_live_stacks(&self, guest: &mut Guest, job: &mut Job, command: &[OsString]) {
        // The user's own parameters come later, and so have the last word.
        guest.append.insert(0, "perf_regs.stack=live".to_owned());
        let folder = self.in_guest(job).0;
        job.step(Control::IfLive, self.words(&folder, MOST_STACK).iter().chain(command));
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
        let step = job.step_count();
        let (folder, recording) = self.in_guest(job);
        recording.step = step;
        job.control(Control::Recorder, "");
        job.run(self.words(&folder, self.stack_size).iter().chain(command));
        Ok(())
    }

    fn words(&self, folder: &Path, stack_size: u32) -> Vec<OsString> {
        let mut words = Vec::from(["perf", "record", "--no-buildid-cache"].map(OsString::from));
        words.push(format!("--mmap-pages={RING_MIB}M").into());
        words.push(format!("--call-graph=dwarf,{stack_size}").into());
        words.push(format!("--freq={}", self.frequency).into());
        words.extend(self.events.iter().map(|event| format!("--event={}", event.trim()).into()));
        words.extend(["--output".into(), folder.join(DATA).into(), "--".into()]);
        words
    }

    /// The guest's folder for this recording, which `job` fetches. It is out of the program's way.
    fn in_guest<'a>(&self, job: &'a mut Job) -> (PathBuf, &'a mut Recording) {
        let host = self.destination.file().to_owned();
        let is_it =
            |fetch: &Fetch| fetch.host == host && matches!(fetch.purpose, Purpose::Recording(_));
        if !job.fetches.iter().any(is_it) {
            let guest = PathBuf::from(format!("/.perf-regs/{}", job.fetches.len()));
            job.files.folder(&guest);
            let purpose = Purpose::Recording(Recording {
                destination: self.destination.clone(),
                step: 0,
                root: None,
            });
            job.fetches.push(Fetch { guest, host: host.clone(), purpose });
        }
        match job.fetches.iter_mut().find(|fetch| is_it(fetch)) {
            Some(Fetch { guest, purpose: Purpose::Recording(recording), .. }) => {
                (guest.clone(), recording)
            }
            _ => unreachable!("it has just been added"),
        }
    }
}

fn compile(cache: &Cache, abi: &UserAbi, (name, source): (&str, &str)) -> Result<PathBuf> {
    const FLAGS: [&str; 6] = ["-O2", "-Wall", "-Wextra", "-Werror", "-static", "-Wl,--strip-debug"];
    let key =
        Key::default().with(source).with(FLAGS.join(" ")).with(output(abi.gcc().arg("--version"))?);
    let entry = cache.entry(
        &format!("{name}-{}-{}-{}", abi.toolchain, abi.name, key.finish()),
        |entry| {
            fs_err::write(entry.join("main.c"), source)?;
            output(abi.gcc().current_dir(entry).args(FLAGS).args(["-o", name, "main.c"])).map(drop)
        },
    )?;
    Ok(entry.join(name))
}
