//! What `unwind`, `report` and `diff` share: the recording, where its binaries are, and which
//! samples count.

use std::fs::File;
use std::io::{IsTerminal, stdin};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use perf_regs_kernel_build::Cache;
use perf_regs_perf_data::{Destination, KernelFolder};
use perf_regs_record::{Files, convert, is_stream};
use perf_regs_tarball::Tarball;
use perf_regs_unwind::{Error, Measure, Numbers, Options, Times, Unwinder, Weight};
use tempfile::TempDir;

use crate::terminal::printable;

#[derive(clap::Args)]
#[group(skip)]
pub struct Choices {
    /// Look for binaries here: a copy of the recorded machine's files, a build folder or one file;
    /// repeatable
    #[arg(long, value_name = "DIR|TARBALL|FILE")]
    sysroot: Vec<PathBuf>,
    /// perf's build-id cache [default: $PERF_BUILDID_DIR, then ~/.debug]
    #[arg(long, value_name = "DIR")]
    buildid_dir: Option<PathBuf>,
    /// Add a frame for each inlined function, where there is debugging information
    #[arg(long)]
    inline: bool,
    /// What a sample counts for [default: its period, unless all periods are equal]
    #[arg(long, value_enum, ignore_case = true)]
    pub weight: Option<WeightName>,
    /// Weigh stacks by the time that threads waited there, in a recording made with --off-cpu
    #[arg(long, conflicts_with = "event")]
    off_cpu: bool,
    /// The same, and add the time that they ran
    #[arg(long, conflicts_with = "off_cpu")]
    wall: bool,

    /// Keep only this event's samples [default, where they are added up: the first that has any]
    #[arg(long, short, value_name = "NAME", help_heading = "Filters")]
    event: Option<String>,
    /// Keep only these processes, such as 100,102
    #[arg(long, value_name = "PIDS", help_heading = "Filters")]
    pid: Option<Numbers>,
    /// Keep only these threads
    #[arg(long, value_name = "TIDS", help_heading = "Filters")]
    tid: Option<Numbers>,
    /// Keep only the threads with these names, such as gcc,cc1
    #[arg(long, short = 'c', alias = "comms", value_name = "NAMES")]
    #[arg(value_delimiter = ',', help_heading = "Filters")]
    comm: Vec<String>,
    /// Keep only these CPUs, such as 0,2-3
    #[arg(long, short = 'C', value_name = "CPUS", help_heading = "Filters")]
    cpu: Option<Numbers>,
    /// Keep only these times, in seconds as script prints them; either may be left out. Or a part
    /// of the whole, such as 0%-10%
    #[arg(long, value_name = "FROM,TO", help_heading = "Filters")]
    time: Option<Times>,
}

/// A recording that is being read.
pub struct Recording<'a> {
    file: &'a Path,
    pub unwinder: Unwinder,
    /// Where the file of a recorder that was run by hand has become a `perf.data`.
    _scratch: Option<TempDir>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum WeightName {
    /// One
    Samples,
    /// The number of events that it stands for
    Period,
}

impl Choices {
    /// For the recording in `file`.
    pub fn options(&self, file: &Path) -> Result<Options> {
        let others = self.sysroot.iter().filter(|tarball| !tarball.is_file());
        for folder in others.chain(&self.buildid_dir) {
            ensure!(folder.is_dir(), "{} is not a folder: check the path", folder.display());
        }
        let mut options = Options::default();
        options.sysroots = self.sysroot.iter().map(|path| sysroot(path)).collect::<Result<_>>()?;
        options.unpacked_root = self.noted_root(file);
        options.build_id_cache = self.buildid_dir.clone().or(options.build_id_cache);
        options.inline = self.inline;
        options.weight = self.weight.map(|weight| match weight {
            WeightName::Samples => Weight::Samples,
            WeightName::Period => Weight::Period,
        });
        options.measure = match (self.off_cpu, self.wall) {
            (true, _) => Measure::OffCpu,
            (_, true) => Measure::Wall,
            _ => Measure::Events,
        };
        options.event.clone_from(&self.event);
        options.filter.pids.clone_from(&self.pid);
        options.filter.tids.clone_from(&self.tid);
        options.filter.comms.clone_from(&self.comm);
        options.filter.cpus.clone_from(&self.cpu);
        options.filter.times.clone_from(&self.time);
        Ok(options)
    }

    /// The root that the recording was made with.
    fn noted_root(&self, file: &Path) -> Option<PathBuf> {
        let root = sysroot(&KernelFolder::beside(file).root()?);
        if let (Err(error), []) = (&root, &self.sysroot[..]) {
            eprintln!(
                "perf-regs: {}. It was this recording's root: give its new place with --sysroot",
                printable(&format!("{error:#}"))
            );
        }
        root.ok()
    }
}

impl<'a> Recording<'a> {
    /// `progress` follows the bytes that are read.
    pub fn open(file: &'a Path, options: Options, progress: &ProgressBar) -> Result<Self> {
        let watched = |file: File| {
            // A pipe has no length.
            if let Ok(size @ 1..) = file.metadata().map(|metadata| metadata.len()) {
                progress.set_length(size);
                progress.set_style(style("Unwinding {wide_bar} {bytes} of {total_bytes}"));
            }
            progress.wrap_read(file)
        };
        let mut scratch = None;
        let unwinder = if file == Path::new("-") {
            ensure!(
                !stdin().is_terminal(),
                "nothing is piped in: try `perf record -o - --call-graph dwarf PROGRAM | perf-regs unwind -`"
            );
            Unwinder::new(watched(stdin().as_fd().try_clone_to_owned()?.into()), options)
        } else if is_stream(file) {
            let folder =
                tempfile::tempdir().context("cannot make a temporary folder: check TMPDIR")?;
            let destination = Destination::new(&scratch.insert(folder).path().join("perf.data"))?;
            let saved = convert(
                file,
                &destination,
                Files { root: None, sysroots: options.sysroots.clone() },
            )?;
            saved.notes.iter().for_each(|note| eprintln!("perf-regs: {}", printable(note)));
            Unwinder::open_with(saved.file, options, watched)
        } else {
            Unwinder::open_with(file, options, watched)
        };
        Ok(Self { file, unwinder: named(file, unwinder)?, _scratch: scratch })
    }

    /// Reads it.
    pub fn read<T>(&mut self, how: impl FnOnce(&mut Unwinder) -> Result<T, Error>) -> Result<T> {
        named(self.file, how(&mut self.unwinder))
    }
}

/// Puts the file's name before an error that lacks it.
fn named<T>(file: &Path, result: Result<T, Error>) -> Result<T> {
    match result {
        Err(error @ (Error::Open(..) | Error::Folder(_) | Error::Write(_))) => Err(error.into()),
        result => result.with_context(|| file.display().to_string()),
    }
}

/// The folder or file `path`, or the folder in which the tarball `path` is unpacked.
pub fn sysroot(path: &Path) -> Result<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // The unwinder reads a compressed module and an APK itself. A damaged tarball may start anyhow.
    let is_read_as_it_is = name.contains(".ko.") || name.ends_with(".apk");
    let is_tarball = || name.contains(".tar") || name.ends_with(".tgz") || Tarball::is_packed(path);
    if path.is_dir() || path.is_file() && (is_read_as_it_is || !is_tarball()) {
        return Ok(path.to_owned());
    }
    let tarball = Cache::open().and_then(|cache| Tarball::open(&cache, path));
    Ok(tarball.with_context(|| format!("cannot use {} as a sysroot", path.display()))?.folder())
}

/// It shows if stderr is a terminal.
pub fn progress_bar() -> ProgressBar {
    let bar = ProgressBar::no_length().with_style(style("Unwinding {bytes}"));
    bar.with_finish(ProgressFinish::AndClear)
}

fn style(template: &'static str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are constants")
}
