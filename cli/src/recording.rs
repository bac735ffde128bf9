//! What `unwind` and `report` share: the recording, where its binaries are, and which samples count.

use std::cell::OnceCell;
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
use perf_regs_unwind::{Error, Numbers, Options, Times, Unwinder, Weight};

use crate::terminal::printable;

#[derive(clap::Args)]
#[group(skip)]
pub struct Recording {
    /// The recording, or - for standard input
    #[arg(default_value = "perf.data")]
    pub file: PathBuf,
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

    /// Where the file of a recorder that was run by hand becomes a `perf.data`.
    #[arg(skip)]
    scratch: OnceCell<tempfile::TempDir>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum WeightName {
    /// One
    Samples,
    /// The number of events that it stands for
    Period,
}

impl Recording {
    pub fn options(&self) -> Result<Options> {
        let others = self.sysroot.iter().filter(|tarball| !tarball.is_file());
        for folder in others.chain(&self.buildid_dir) {
            ensure!(folder.is_dir(), "{} is not a folder: check the path", folder.display());
        }
        let mut options = Options::default();
        options.sysroots = self.sysroot.iter().map(|path| sysroot(path)).collect::<Result<_>>()?;
        options.unpacked_root = self.noted_root();
        options.build_id_cache = self.buildid_dir.clone().or(options.build_id_cache);
        options.inline = self.inline;
        options.weight = self.weight.map(|weight| match weight {
            WeightName::Samples => Weight::Samples,
            WeightName::Period => Weight::Period,
        });
        options.event.clone_from(&self.event);
        options.filter.pids.clone_from(&self.pid);
        options.filter.tids.clone_from(&self.tid);
        options.filter.comms.clone_from(&self.comm);
        options.filter.cpus.clone_from(&self.cpu);
        options.filter.times.clone_from(&self.time);
        Ok(options)
    }

    /// The root that the recording was made with.
    fn noted_root(&self) -> Option<PathBuf> {
        let root = sysroot(&KernelFolder::beside(&self.file).root()?);
        if let (Err(error), []) = (&root, &self.sysroot[..]) {
            eprintln!(
                "perf-regs: {}. It was this recording's root: give its new place with --sysroot",
                printable(&format!("{error:#}"))
            );
        }
        root.ok()
    }

    /// Opens it. `progress` follows the bytes that are read.
    pub fn open(&self, options: Options, progress: &ProgressBar) -> Result<Unwinder> {
        let watched = |file: File| {
            // A pipe has no length.
            if let Ok(size @ 1..) = file.metadata().map(|metadata| metadata.len()) {
                progress.set_length(size);
                progress.set_style(style("Unwinding {wide_bar} {bytes} of {total_bytes}"));
            }
            progress.wrap_read(file)
        };
        if self.file == Path::new("-") {
            ensure!(
                !stdin().is_terminal(),
                "nothing is piped in: try `perf record -o - --call-graph dwarf PROGRAM | perf-regs unwind -`"
            );
            let input = watched(stdin().as_fd().try_clone_to_owned()?.into());
            return self.named(Unwinder::new(input, options));
        }
        self.named(Unwinder::open_with(self.as_perf_data(&options)?, options, watched))
    }

    fn as_perf_data(&self, options: &Options) -> Result<PathBuf> {
        if !is_stream(&self.file) {
            return Ok(self.file.clone());
        }
        let scratch =
            tempfile::tempdir().context("cannot make a temporary folder: check TMPDIR")?;
        let destination =
            Destination::new(&self.scratch.get_or_init(|| scratch).path().join("perf.data"))?;
        let saved = convert(
            &self.file,
            &destination,
            Files { root: None, sysroots: options.sysroots.clone() },
        )?;
        saved.notes.iter().for_each(|note| eprintln!("perf-regs: {}", printable(note)));
        Ok(saved.file)
    }

    /// Puts the file's name before an error that lacks it.
    pub fn named<T>(&self, result: Result<T, Error>) -> Result<T> {
        match result {
            Err(error @ (Error::Open(..) | Error::Folder(_) | Error::Write(_))) => {
                Err(error.into())
            }
            result => result.with_context(|| self.file.display().to_string()),
        }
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
